"""A worker's counters, one for each of its partitions."""

from functools import partial
from pathlib import Path
from threading import Event

from pcompanion.core.window import Window
from pcompanion.streams.kafka.client.clients import Offsets
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.kafka.workers.backlog import Backlog
from pcompanion.streams.kafka.workers.duties import Duties
from pcompanion.streams.kafka.workers.duty_folders import partition_folder
from pcompanion.streams.kafka.workers.partition_counter import GroupId, Mailbox, run_counter


class Counters:
    def __init__(self, cluster: Cluster, state: Path, group_id: GroupId, backlog: Backlog) -> None:
        self._cluster, self._state, self._group_id, self._backlog = cluster, state, group_id, backlog
        self._duties = Duties(cluster.clients.reconnect)
        self._mailboxes: dict[int, Mailbox] = {}
        self._told: Offsets = {}

    def tell(self, item_ids: list[str], products: Offsets, window: Window) -> None:
        """These items have changed, and the catalog has come to these offsets."""
        is_news, self._told = products != self._told, products
        for mailbox in self._mailboxes.values():
            mailbox.event_days = window.event_days
            if is_news:
                mailbox.changes.put((item_ids, products))

    def follow(self, partitions: set[int]) -> None:
        self._mailboxes = {
            n: self._mailboxes.get(n) or Mailbox(self._group_id, self._told, self._backlog) for n in partitions
        }
        self._duties.want({f"Counting partition {n}": partial(self._count, n, self._mailboxes[n]) for n in partitions})

    def close(self) -> None:
        self._duties.close()

    def _count(self, partition: int, mailbox: Mailbox, stop: Event) -> None:
        run_counter(self._cluster, partition, partition_folder(self._state, partition), mailbox, stop)

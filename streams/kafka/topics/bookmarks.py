"""How far a state folder has read each topic. A bookmark commits with the state that the messages before it made.

A broker that has lost a partition's tail gives those offsets to new messages. So a bookmark also has the latest
timestamp that was read: a later one before it belongs to a message that the folder has never seen.
"""

from collections.abc import Iterable

from confluent_kafka import Message

from pcompanion.core.errors import PCompanionError
from pcompanion.streams.kafka.client.clients import Clients, Offsets, has_reached
from pcompanion.streams.kafka.client.topic_admin import missing, shapes
from pcompanion.streams.state.store import Batch, Store

FACT_PREFIX = "bookmark "


def check_bookmark(clients: Clients, store: Store, topic: str) -> None:
    """Raises if `store` has read messages that `topic` no longer holds. The topic need not exist."""
    if store.fact(FACT_PREFIX + topic) is None:
        return
    if missing(clients, [topic]):
        raise PCompanionError(_describe_lost_messages(store, topic))
    Bookmark(clients, store, topic).valid()


def _describe_lost_messages(store: Store, topic: str) -> str:
    return (
        f"{store.folder} has read messages of {topic} that the broker no longer holds: the topic was deleted, or "
        "has lost messages. Restore the topic. Or empty every worker's state folder, so that the workers rebuild "
        "from what is left, and publish the lost records again."
    )


class Bookmark:
    def __init__(self, clients: Clients, store: Store, topic: str, partitions: Iterable[int] | None = None) -> None:
        self._fact = FACT_PREFIX + topic
        self._identity = shapes(clients, [topic])[0].id
        stored = store.fact(self._fact, {"topic": self._identity, "offsets": {}, "times": {}})
        self.ends = clients.ends(topic)
        self.offsets = {p: stored["offsets"].get(str(p), 0) for p in (self.ends if partitions is None else partitions)}
        self._times: dict[int, int] = {int(partition): time for partition, time in stored["times"].items()}
        self.is_valid = (
            stored["topic"] == self._identity
            and has_reached(self.ends, self.offsets)
            and not self._has_regrown(clients, topic)
        )
        self._refusal = _describe_lost_messages(store, topic)

    def valid(self) -> Bookmark:
        if not self.is_valid:
            raise PCompanionError(self._refusal)
        return self

    def move(self, offsets: Offsets, messages: Iterable[Message], batch: Batch) -> None:
        """The `messages` are those that it passes."""
        self.offsets, times = dict(offsets), self._times
        for message in messages:
            partition, time = message.partition() or 0, message.timestamp()[1]
            if time > times.get(partition, -1):
                times[partition] = time
        batch.set_fact(self._fact, {"topic": self._identity, "offsets": offsets, "times": times})

    def rewind(self, batch: Batch) -> None:
        self._times = {}
        self.move(dict.fromkeys(self.ends, 0), [], batch)

    def _has_regrown(self, clients: Clients, topic: str) -> bool:
        if not any(self.offsets.values()):
            return False
        readable = clients.ends(topic, committed=True)  # a transaction that has lost its end must not be waited for
        ends = {partition: min(offset, readable[partition]) for partition, offset in self.offsets.items()}
        last = clients.last_messages(topic, clients.starts(topic), ends)
        return any(message.timestamp()[1] > self._times.get(partition, -1) for partition, message in last.items())

"""The sessions stage of one partition: a thread with a RocksDB of its own, from the events topic to the edges topic."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from queue import SimpleQueue

from confluent_kafka import Message

from pcompanion.core.days import BEFORE_ALL_DAYS
from pcompanion.core.products import Product
from pcompanion.core.threads import THREADS
from pcompanion.streams.counting.sessions import Sessions
from pcompanion.streams.kafka.client.clients import Offsets, Reader
from pcompanion.streams.kafka.topics.blocks import events_in
from pcompanion.streams.kafka.topics.bookmarks import Bookmark
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.kafka.workers.backlog import PARSING, Backlog
from pcompanion.streams.kafka.workers.duty_folders import discard
from pcompanion.streams.kafka.workers.outbox import Outbox, TakenBack
from pcompanion.streams.kafka.workers.trimming import trim
from pcompanion.streams.state.store import Batch, Store, writing
from pcompanion.streams.state.stored_catalog import StoredCatalog

log = logging.getLogger(__name__)

BATCH_BYTES = 4_000_000  # about 80,000 events
PACE_SECONDS, BACKLOG_PACE_SECONDS = 0.2, 1.5  # a batch has a fixed cost, so events are gathered for this long
PACE_PER_WORK, SLOWEST_PACE_SECONDS = 10, 0.4  # on busy cores, fewer batches leave more time for the lists
BEHIND_BYTES = BATCH_BYTES // 5
TRIM_SECONDS, LOOK_SECONDS = 5, 0.05
# Each batch in hand takes memory, and more of them than cores gain nothing.
_turns = threading.Semaphore(THREADS)

GroupId = Callable[[str], str | None]


class Mailbox:
    """All that passes between a worker's main thread and a counter."""

    def __init__(self, group_id: GroupId, offsets: Offsets, backlog: Backlog) -> None:
        self.group_id, self.offsets = group_id, offsets  # by the worker's catalog; how far the counter has seen that
        self.changes: SimpleQueue[tuple[list[str], Offsets]] = SimpleQueue()  # item ids, and the offsets after them
        self.event_days: tuple[int, ...] = ()  # the whole cluster's, so that an idle partition expires too
        self.backlog = backlog


def run_counter(cluster: Cluster, partition: int, folder: Path, mailbox: Mailbox, stop: threading.Event) -> None:
    try:
        with (
            writing(cluster.settings.model_copy(update={"state": folder}), cluster.id) as store,
            closing(PartitionCounter(cluster, partition, store, mailbox)) as counter,
        ):
            while not stop.is_set():
                stop.wait(counter.step())
    except TakenBack:
        discard(folder)
        raise


class PartitionCounter:
    def __init__(self, cluster: Cluster, partition: int, store: Store, mailbox: Mailbox) -> None:
        self._cluster, self._partition, self._mailbox, self._started = cluster, partition, mailbox, time.monotonic()
        self._variants = StoredCatalog(store)  # only those that this partition has seen, as they were counted
        self._sessions = Sessions(store, self._variants, partition)
        self._bookmark = Bookmark(cluster.clients, store, cluster.events, [partition]).valid()
        self._outbox = Outbox(cluster, partition, self._variants, self._sessions)
        self._unchecked = list(self._variants.items.names)  # also those that the outbox has just read
        self._reader = Reader(cluster.clients, cluster.events, self._bookmark.offsets)
        self._events, self._gathers_until = 0, 0.0
        self._trimmed_for, self._trimmed_at = BEFORE_ALL_DAYS, 0.0

    def step(self) -> float:
        """Returns for how long to rest."""
        self._follow_catalog()
        self._report()
        if self._mailbox.backlog.holds_up(PARSING) and time.monotonic() < self._gathers_until:
            return LOOK_SECONDS
        messages, started = self._reader.take(1, PACE_SECONDS), time.monotonic()
        if messages or self._sessions.window.add_days(self._mailbox.event_days) is not self._sessions.window:
            self._take_turn(messages)
        if sum(map(len, messages)) >= BATCH_BYTES or self._outbox.is_rebuilding:
            return 0
        self._trim()
        self._gathers_until = started + BACKLOG_PACE_SECONDS
        worked = time.monotonic() - started
        return min(max(PACE_SECONDS, PACE_PER_WORK * worked), SLOWEST_PACE_SECONDS) - worked if messages else 0

    def close(self) -> None:
        self._reader.close()

    @property
    def _offset(self) -> int:
        return self._reader.offsets[self._partition]

    def _take_turn(self, messages: list[Message]) -> None:
        """Adds what has come since to the `messages`, and counts them."""
        messages += self._reader.take_bytes(BEHIND_BYTES)
        with (
            self._mailbox.backlog.working(f"counting {self._partition}", sum(map(len, messages)) >= BEHIND_BYTES),
            _turns,
        ):
            messages += self._reader.take_bytes(BATCH_BYTES)
            self._count(messages)

    def _count(self, messages: list[Message]) -> None:
        events = events_in(messages)
        with self._variants.commit() as batch:
            self._group(self._variants.items.lacking(events["item_id"].drop_nulls().unique().to_list()), batch)
            self._sessions.advance(self._mailbox.event_days, batch)
            self._outbox.add(self._sessions.add(events, batch), self._offset, batch)
            self._bookmark.move(self._reader.offsets, messages, batch)
        self._sessions.expire()
        if not self._outbox.is_rebuilding:  # until then the outbox has ids in use too
            self._variants.forget_strays(self._sessions.items_in_use)
        self._events += len(events)

    def _follow_catalog(self) -> None:
        item_ids, self._unchecked = self._unchecked, []
        for _ in range(self._mailbox.changes.qsize()):
            changed, self._mailbox.offsets = self._mailbox.changes.get()
            item_ids += filter(self._variants.items.__contains__, changed)
        if self._regrouped(item_ids):
            old_groups = self._variants.group_of.values.copy()
            with _turns, self._variants.commit() as batch:
                self._group(item_ids, batch)
                for deltas in self._sessions.regroup(old_groups):
                    self._outbox.add(deltas, self._offset, batch)

    def _group(self, item_ids: list[str], batch: Batch) -> None:
        names = self._variants.items.names
        while variants := self._regrouped(item_ids):
            known = len(names)
            self._variants.save(variants, batch)
            item_ids = names[known:]  # a group may itself be a variant

    def _regrouped(self, item_ids: Iterable[str]) -> list[Product]:
        """Those whose group in the worker's catalog is not the one that they are counted under."""
        groups = ((name, self._mailbox.group_id(name)) for name in item_ids)
        return [Product(name, group_id=new) for name, new in groups if new != self._variants.group_id(name)]

    def _report(self) -> None:
        was_rebuilding = self._outbox.is_rebuilding
        self._outbox.reached(self._offset, self._mailbox.offsets)
        if was_rebuilding and not self._outbox.is_rebuilding:
            took = time.monotonic() - self._started
            log.info("Counting partition %d, after replaying %d events in %.1f s.", self._partition, self._events, took)

    def _trim(self) -> None:
        last_expired_day = self._sessions.last_expired_day
        if last_expired_day > self._trimmed_for and time.monotonic() > self._trimmed_at + TRIM_SECONDS:
            trim(self._cluster, self._partition, last_expired_day, self._offset, self._outbox.offset)
            self._trimmed_for = last_expired_day
            self._trimmed_at = time.monotonic()

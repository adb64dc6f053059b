"""Writes one partition's deltas to the edges topic, so that they add up to what its sessions contribute.

One rule survives every failure. For each day in the window:

    the topic up to the folder's bookmark + the blocks that the folder owes = what the folder's sessions contribute

A new owner first fences its predecessors. It then owes the negative of all that the topic holds past its bookmark, and
the deltas of the events that it replays. Once it has come as far as its predecessor, it writes the sum, which is
empty unless the catalog changed meanwhile or a write was cut short. An empty, an old and a current folder are one case.
"""

from msgspec.structs import replace

from pcompanion.core.edges import negated, summed
from pcompanion.core.window import Window
from pcompanion.streams.counting.day_blocks import DayBlocks
from pcompanion.streams.counting.deltas import Deltas
from pcompanion.streams.counting.sessions import Sessions
from pcompanion.streams.kafka.client.clients import Offsets, has_reached, place_of
from pcompanion.streams.kafka.client.sole_writer import SoleWriter
from pcompanion.streams.kafka.client.trouble import KafkaTrouble
from pcompanion.streams.kafka.topics.blocks import edge_blocks, edges_in
from pcompanion.streams.kafka.topics.bookmarks import Bookmark
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.kafka.topics.reports import Counted, Reporter, last_report, this_worker
from pcompanion.streams.state.store import Batch
from pcompanion.streams.state.stored_catalog import StoredCatalog


class TakenBack(KafkaTrouble):
    """The folder rests on something that the topic does not hold. `sole_writer` says how that comes about."""


class Outbox:
    def __init__(self, cluster: Cluster, partition: int, catalog: StoredCatalog, sessions: Sessions) -> None:
        self._cluster, self._partition, self._catalog, self._sessions = cluster, partition, catalog, sessions
        clients = cluster.clients
        self._writer = SoleWriter(clients, f"{cluster.prefix}.count.{partition}", linger_ms=0)
        self._writer.end_hanging(cluster.edges, partition)
        self._writer.end_hanging(cluster.counted, partition)
        self._bookmark = Bookmark(clients, catalog.store, cluster.edges, [partition]).valid()
        last_written = {partition: self.offset - 1}, {partition: self.offset}
        if self.offset > clients.starts(cluster.edges)[partition] and not clients.holds(cluster.edges, *last_written):
            raise TakenBack(f"The broker has taken back a committed write to {cluster.edges}.")
        self._owed, self._reporter = DayBlocks(catalog.store, catalog.items), Reporter(cluster.counted, partition)
        last = last_report(clients, cluster.counted, partition, Counted)
        # A topic that has lost messages must not be waited for.
        events, products = clients.ends(cluster.events)[partition], clients.ends(cluster.products)
        products = {key: min(offset, products[key]) for key, offset in last.products.items()}
        self._report = replace(
            last, worker=this_worker(), events=min(last.events, events), products=products, rebuilt=0
        )
        self._written_window = Window(cluster.settings.window_days).add_runs(last.event_days)
        self._owe_what_others_wrote()

    @property
    def is_rebuilding(self) -> bool:
        return self._report.rebuilt is not None

    @property
    def offset(self) -> int:
        """Of the message after the last."""
        return self._bookmark.offsets[self._partition]

    def add(self, deltas: Deltas, events: int, batch: Batch) -> None:
        """`deltas` bring the counts up to the offset `events`. Kafka commits first, and then the caller's batch."""
        if self.is_rebuilding:
            self._owed.add(deltas, batch)
        elif deltas or self._sessions.window != self._written_window:
            self._report = replace(self._report, events=events)
            self._write(deltas, batch)

    def reached(self, events: int, products: Offsets) -> None:
        """The folder holds all before these offsets."""
        if self.is_rebuilding and (events < self._report.events or not has_reached(products, self._report.products)):
            self._report = replace(self._report, rebuilt=events)
        else:
            self._report = replace(self._report, events=events, products=products)
            if self.is_rebuilding:
                self._pay()
                self._report = replace(self._report, rebuilt=None)
        if self._reporter.is_due(self._report):
            with self._writer.transaction():
                self._reporter.send(self._report, self._writer)

    def _owe_what_others_wrote(self) -> None:
        cluster, sessions, partition = self._cluster, self._sessions, self._partition
        unread = cluster.clients.read(
            cluster.edges, self._bookmark.offsets, {partition: self._bookmark.ends[partition]}
        )
        for messages in unread:
            window = sessions.window.add_runs(self._report.event_days)
            window, deltas = edges_in(messages, self._catalog.items, window)
            with self._catalog.commit() as batch:
                sessions.advance(window.event_days, batch)
                self._owed.add({day: negated(block) for day, block in deltas.items()}, batch)
                self._bookmark.move({partition: place_of(messages[-1])[1] + 1}, messages, batch)

    def _pay(self) -> None:
        days, items = self._owed.days, self._catalog.items
        with self._catalog.commit() as batch:
            for day in sorted(days):
                blocks = (block for _, block in self._owed.read({day}))
                if day > self._sessions.last_expired_day and len(block := summed(blocks, len(items))):
                    self._write({day: block}, batch)
            if self._sessions.window != self._written_window:
                self._write({}, batch)
            self._owed.delete(days, batch)

    def _write(self, deltas: Deltas, batch: Batch) -> None:
        cluster = self._cluster
        writer = self._writer
        window = self._sessions.window
        blocks = edge_blocks(deltas, self._catalog.items, window, cluster.clients.message_bytes)
        self._report = replace(self._report, clock=window.clock, event_days=window.to_runs())
        self._written_window = window
        with writer.transaction():
            for block in blocks:
                block.send(cluster.edges, self._partition, writer)
            self._reporter.send(self._report, writer)
        last = writer.last_delivered[cluster.edges]
        self._bookmark.move({self._partition: place_of(last)[1] + 1}, [last], batch)

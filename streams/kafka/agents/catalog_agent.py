"""Merges the catalog team's updates into whole products. One agent at a time can write."""

from collections import defaultdict
from contextlib import closing
from itertools import chain
from typing import Any

import faust
import msgspec

from pcompanion.core.products import Product, with_implied
from pcompanion.core.rejects import Reject
from pcompanion.formats.product_payloads import parse_message
from pcompanion.streams import meters
from pcompanion.streams.kafka.agents.inheritance import inherit
from pcompanion.streams.kafka.client.clients import committed_offsets, origin, place_of
from pcompanion.streams.kafka.client.group_offsets import warn_of_deleted_messages
from pcompanion.streams.kafka.client.sole_writer import SoleWriter
from pcompanion.streams.kafka.client.stalls import Stalls
from pcompanion.streams.kafka.client.trouble import KafkaTrouble
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.kafka.topics.product_log import Entry, Stamp, entries_in, merged
from pcompanion.streams.kafka.topics.reject_log import send_rejects


class CatalogAgent:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, clients = cluster, cluster.clients
        self._writer = SoleWriter(clients, f"{cluster.prefix}.merge", linger_ms=1)
        self._writer.end_hanging(cluster.products)
        self._writer.end_hanging(cluster.rejects, keep=False)
        cluster.charters.refresh()
        if predecessor := cluster.charters.predecessor():
            inherit(cluster, predecessor, self._writer)
            cluster.charters.set_predecessor("")
        batches = clients.read(cluster.products, {}, clients.ends(cluster.products))
        self._entries = {entry.product.item_id: entry for messages in batches for entry in entries_in(messages)}
        with closing(clients.consumer(cluster.catalog_agents)) as consumer:
            self._merged_up_to = committed_offsets(consumer, cluster.catalog, clients.ends(cluster.catalog))
        start_offsets = clients.starts(cluster.catalog)
        warn_of_deleted_messages(cluster.catalog, self._merged_up_to, start_offsets)
        self._merged_up_to = start_offsets | self._merged_up_to
        self._stalls = Stalls(clients.session_seconds)  # Faust may have to wait for a dead member
        self._changed: dict[str, Entry] = {}
        self._rejects: list[Reject] = []
        self.updates = 0  # since the last commit
        self.unacknowledged: list[faust.EventT] = []

    def take(self, event: faust.EventT) -> None:
        """Its value is a run of one partition's records."""
        records: Any = event.message.value
        for record in records:
            checked = parse_message(record.value, record.key, origin(record.topic, record.partition, record.offset))
            self._rejects += checked.rejects
            self.updates += len(checked.records)
            stamp = Stamp(record.timestamp, record.partition, record.offset)
            for given in checked.records:
                for update in with_implied(given, self._product):
                    item_id = update["item_id"]
                    self._changed[item_id] = self._entries[item_id] = merged(self._entries.get(item_id), update, stamp)
        self.unacknowledged.append(event)

    def commit(self) -> None:
        """Faust may commit its offsets only after the products are committed."""
        if self.unacknowledged:
            self._check_for_gaps()
            with self._writer.transaction():
                for item_id, entry in self._changed.items():
                    self._writer.send(self._cluster.products, msgspec.json.encode(entry), key=item_id)
                send_rejects(self._cluster, self._rejects, self._writer)
            self._writer.confirm()
            for event in self.unacknowledged:
                event.ack()
            meters.note_rejects(self._rejects)
            meters.PRODUCTS.inc(self.updates)
            self._changed, self._rejects, self.updates, self.unacknowledged = {}, [], 0, []

    def check_for_stall(self) -> None:
        """Faust ignores a topic for good if a restarting broker seemed to lack it."""
        clients, topic = self._cluster.clients, self._cluster.catalog
        ends = clients.seen_ends.get(topic, {})
        if not self.unacknowledged and self._stalls.found(self._merged_up_to, ends):
            if clients.holds(topic, self._merged_up_to, ends):
                raise KafkaTrouble(f"Reading {topic} has stalled.")
            self._merged_up_to |= {n: end for n, end in ends.items() if end > self._merged_up_to.get(n, 0)}

    def _product(self, item_id: str) -> Product | None:
        return entry.product if (entry := self._entries.get(item_id)) else None

    def _check_for_gaps(self) -> None:
        """Faust drops what it has fetched around a rebalance, and counts on reading it again. This makes sure."""
        taken: dict[int, set[int]] = defaultdict(set)
        runs: list[Any] = [event.message.value for event in self.unacknowledged]
        for message in chain.from_iterable(runs):
            if message.offset >= self._merged_up_to.get(message.partition, 0):
                taken[message.partition].add(message.offset)
        ends = {partition: max(offsets) + 1 for partition, offsets in taken.items()}
        with_gaps = {n: end for n, end in ends.items() if end - self._merged_up_to.get(n, 0) > len(taken[n])}
        # Compaction and transactions leave gaps too, in which there is nothing to read.
        for messages in self._cluster.clients.read(self._cluster.catalog, self._merged_up_to, with_gaps):
            if skipped := [(n, offset) for n, offset in map(place_of, messages) if offset not in taken[n]]:
                raise KafkaTrouble(f"Faust has skipped {origin(self._cluster.catalog, *skipped[0])}.")
        self._merged_up_to |= ends

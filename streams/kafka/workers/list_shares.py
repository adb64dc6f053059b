"""Writes this worker's share of the lists: those of the products whose hashes fall into its partitions.

Each partition has a writer of its own name, so a worker that has been replaced can overwrite nothing.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import compress, islice
from typing import NamedTuple

import numpy as np

from pcompanion.core.arrays import groups
from pcompanion.core.hashing import partitions_of, stable_hashes
from pcompanion.core.lists import ListChange
from pcompanion.indexer.live_lists import LiveLists
from pcompanion.streams.kafka.client.clients import has_reached
from pcompanion.streams.kafka.client.sole_writer import SoleWriter
from pcompanion.streams.kafka.client.trouble import TROUBLES
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.kafka.topics.reports import Listed, Positions, Reporter
from pcompanion.streams.kafka.workers.duties import Backoff
from pcompanion.streams.state.store import Store, Table
from pcompanion.streams.turns import Turns

log = logging.getLogger(__name__)


class Progress:
    """The positions whose messages have made a version of the inputs that the lists have reached."""

    def __init__(self) -> None:
        self._awaited: tuple[int, Positions] | None = None
        self._reached: Positions = {}

    def update(self, positions: Positions, version: int, version_reached: int) -> Positions:
        """The messages before `positions` have made `version`."""
        if self._awaited and self._awaited[0] <= version_reached:
            self._reached, self._awaited = self._awaited[1], None
        if version <= version_reached:
            self._reached = positions
        self._awaited = self._awaited or (version, positions)
        return self._reached


class Claim(NamedTuple):
    writer: SoleWriter
    ends: Positions  # all that a predecessor can have read or written: with less, lists would go back in time


class Share(NamedTuple):
    writer: SoleWriter
    reporter: Reporter
    ranked: Progress
    swept: Progress


class ListShares:
    def __init__(self, cluster: Cluster, store: Store, lists: LiveLists, turns: Turns) -> None:
        self._cluster, self._store, self._lists, self._turns = cluster, store, lists, turns
        self._threads = ThreadPoolExecutor(cluster.settings.partitions)
        self._claims: dict[int, Future[Claim]] = {}
        self._shares: dict[int, Share] = {}
        self._backoffs = [Backoff(f"Listing partition {n}") for n in range(cluster.settings.partitions)]
        self._tell_lists()

    def follow(self, partitions: set[int], positions: Positions) -> None:
        """Claims new partitions in the background, and takes each up once the worker has caught up for it."""
        if lost := self._shares.keys() - partitions:
            self._shares = {partition: share for partition, share in self._shares.items() if partition not in lost}
            self._tell_lists()
        self._claims = {partition: claim for partition, claim in self._claims.items() if partition in partitions}
        for partition in partitions - self._shares.keys() - self._claims.keys():
            if time.monotonic() >= self._backoffs[partition].next_try:
                self._claims[partition] = self._threads.submit(self._claim, partition)
        if gained := [partition for partition in list(self._claims) if self._take_up(partition, positions)]:
            self._tell_lists()
            self._lists.inherit(self._published(gained))

    def publish(self, changes: Sequence[ListChange], positions: Positions, report: Callable[..., Listed]) -> None:
        """A partition whose write fails is given up, and claimed anew."""
        by_partition: dict[int, list[ListChange]] = defaultdict(list)
        for partition, places in groups(self._homes([product_id for product_id, _ in changes])) if changes else ():
            by_partition[partition] = [changes[place] for place in places.tolist()]
        lists, writes = self._lists, {}
        with self._turns:
            version, ranked_version, swept_version = lists.version, lists.ranked_version, lists.swept_version
        for partition, share in self._shares.items():
            listed = report(
                ranked=share.ranked.update(positions, version, ranked_version),
                swept=share.swept.update(positions, version, swept_version),
            )
            if by_partition[partition] or share.reporter.is_due(listed):
                writes[partition] = self._threads.submit(self._write, share, by_partition[partition], listed)
        for partition, write in writes.items():
            try:
                write.result()
            except TROUBLES as trouble:
                self._backoffs[partition].failed(trouble)
                del self._shares[partition]
                with self._turns:
                    self._tell_lists()

    def close(self) -> None:
        self._threads.shutdown()

    def _claim(self, partition: int) -> Claim:
        cluster, clients = self._cluster, self._cluster.clients
        if self._backoffs[partition].next_try:
            clients.reconnect()
        writer = SoleWriter(clients, f"{cluster.prefix}.list.{partition}", message_max_bytes=cluster.list_bytes)
        writer.end_hanging(cluster.listed, partition)
        writer.end_hanging(cluster.lists, keep=False)  # its readers get only lists, and what differs is written again
        ends = {
            topic: clients.ends(topic, committed=True)
            for topic in (cluster.edges, cluster.products, cluster.rules, cluster.models)
        }
        # Other workers' open transactions may lie before the predecessor's last lists.
        return Claim(writer, ends | {cluster.lists: clients.ends(cluster.lists)})

    def _take_up(self, partition: int, positions: Positions) -> bool:
        if not self._claims[partition].done():
            return False
        try:
            writer, ends = self._claims[partition].result()
        except TROUBLES as trouble:
            self._backoffs[partition].failed(trouble)
            del self._claims[partition]
            return False
        if not all(has_reached(positions[topic], ends[topic]) for topic in ends):
            return False
        del self._claims[partition]
        self._shares[partition] = Share(writer, Reporter(self._cluster.listed, partition), Progress(), Progress())
        log.info("Listing partition %d.", partition)
        return True

    def _write(self, share: Share, changes: list[ListChange], listed: Listed) -> None:
        with share.writer.transaction():
            for product_id, text in changes:
                share.writer.send(self._cluster.lists, text, key=product_id)
            share.reporter.send(listed, share.writer)

    def _published(self, partitions: list[int]) -> Iterator[bytes]:
        rows = self._store.scan(Table.LISTS)
        while part := dict(islice(rows, 10_000)):
            yield from compress(part.values(), np.isin(self._homes([key.decode() for key in part]), partitions))

    def _homes(self, product_ids: list[str]) -> np.ndarray:
        return partitions_of(stable_hashes(product_ids), self._cluster.settings.partitions)

    def _tell_lists(self) -> None:
        self._lists.own(np.isin(np.arange(self._cluster.settings.partitions), list(self._shares)))

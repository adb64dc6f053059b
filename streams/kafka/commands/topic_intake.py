"""Publishes checked records to a cluster's input topics."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec
import polars as pl

from pcompanion.core.catalog import Catalog
from pcompanion.core.events import pseudonymise_events
from pcompanion.core.items import Names
from pcompanion.core.products import Update
from pcompanion.core.rejects import Checked, Reject
from pcompanion.core.rules import RuleChange
from pcompanion.core.sightings import Sighting
from pcompanion.formats.event_payloads import event_payloads
from pcompanion.streams import meters
from pcompanion.streams.admission import AdmittedEvents, Delivery
from pcompanion.streams.kafka.client.senders import Sender
from pcompanion.streams.kafka.client.trouble import KafkaTrouble
from pcompanion.streams.kafka.commands.waiting import wait_for_catalog
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.kafka.topics.input_count_log import InputCountPublisher
from pcompanion.streams.kafka.topics.product_log import NewSightings, read_catalog
from pcompanion.streams.kafka.topics.reject_log import send_rejects
from pcompanion.streams.kafka.topics.reports import read_window
from pcompanion.streams.kafka.topics.rule_log import publish_rules
from pcompanion.streams.state.input_counts import InputCounts
from pcompanion.streams.unknown_ids import UnknownIdQuota

DELIVERY_MS = 60_000
DERIVED_HEADER = ("pcompanion-derived", b"1")  # marks a reader's own refund, which the parser leaves out of its counts


class TopicIntake:
    def __init__(self, cluster: Cluster, delivery_ms: int = DELIVERY_MS) -> None:
        self._cluster, self.rejects_place = cluster, f"the topic {cluster.rejects}"
        self._delivery_ms = delivery_ms
        self._turn = threading.Lock()  # so that a failure is reported to the caller whose records failed
        self._rules_lock = threading.Lock()
        self._connect()

    def add_products(self, updates: Sequence[Update]) -> None:
        with self._publishing() as sender:
            for update in updates:
                sender.send(self._cluster.catalog, msgspec.json.encode(update), key=update["item_id"])

    def add_sightings(self, sightings: Sequence[Sighting]) -> None:
        with self._publishing():
            self._new_sightings.send(sightings)

    def change_rules(self, changes: Sequence[RuleChange]) -> None:
        with self._rules_lock:  # this worker's requests would otherwise fence each other
            publish_rules(self._cluster, changes)

    def add_events(self, events: pl.DataFrame, derived_count: int = 0) -> None:
        """The last `derived_count` events are derived ones."""
        input_count = len(events) - derived_count
        with self._publishing() as sender:
            payloads = event_payloads(pseudonymise_events(events, self._cluster.hash_key))
            for payload in payloads[:input_count]:
                sender.send(self._cluster.clicks, payload)
            for payload in payloads[input_count:]:
                sender.send(self._cluster.clicks, payload, headers=[DERIVED_HEADER])

    def add_rejects(self, rejects: Sequence[Reject]) -> None:
        with self._publishing() as sender:
            send_rejects(self._cluster, rejects, sender)
        meters.note_rejects(rejects)

    def _publish_events(self, admitted: AdmittedEvents) -> None:
        if admitted.rejects:
            self.add_rejects(admitted.rejects)
        if admitted.sightings:  # first, so that the events need no recounting
            self.add_sightings(admitted.sightings)
        if len(admitted.events):
            self.add_events(admitted.events, len(admitted.events) - admitted.input_count)

    @contextmanager
    def _publishing(self) -> Iterator[Sender]:
        with self._turn:
            try:
                yield self._sender
                self._sender.flush()
            except KafkaTrouble:
                self._connect()
                raise

    def _connect(self) -> None:
        self._sender = Sender(self._cluster.clients.producer(delivery_timeout_ms=self._delivery_ms))
        self._new_sightings = NewSightings(self._cluster, self._sender)


class FileTopicIntake(TopicIntake):
    """Also knows what the catalog will be once a worker has applied what it published."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._catalog: Catalog | None = None
        self._updates: list[Update] = []
        self._sightings: set[Sighting] = set()
        self._window = read_window(cluster)
        self._count_publisher = InputCountPublisher(cluster)
        self._quota = UnknownIdQuota(cluster.settings.max_unknown_items, Catalog(Names()))
        self._is_catalog_exact = False

    def admit_events(self, checked: Checked[pl.DataFrame]) -> Delivery:
        """The result is an estimate. The workers' parsers apply their own limit, and count all but skipped events."""
        self._quota.catalog = self.catalog()
        refused_ids = self._quota.reserve(checked.records, checked.sightings, self._window, self._await_catalog)
        admitted = AdmittedEvents(checked, refused_ids)
        self._publish_events(admitted)
        self._count_publisher.add_counts(InputCounts(skipped=admitted.skipped_count))
        with self._publishing() as sender:
            self._count_publisher.publish_total(sender)
        self._window = admitted.advance_window(self._window)
        return admitted.classify_events(self.catalog(), self._window)

    def add_products(self, updates: Sequence[Update]) -> None:
        super().add_products(updates)
        self._updates += updates

    def add_sightings(self, sightings: Sequence[Sighting]) -> None:
        super().add_sightings(sightings)
        self._sightings.update(sightings)

    def catalog(self, exact: bool = False) -> Catalog:
        if exact and not self._is_catalog_exact:
            wait_for_catalog(self._cluster)
            self._is_catalog_exact = True
            self._catalog = None
        if self._catalog is None:
            self._catalog = read_catalog(self._cluster)
        self._catalog.put(self._catalog.after(self._updates), self._sightings)
        self._updates = []
        self._sightings = set()
        return self._catalog

    def _await_catalog(self) -> None:
        """An earlier command may have published products that no worker has merged yet."""
        self._quota.catalog = self.catalog(exact=True)

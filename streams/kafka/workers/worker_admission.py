"""A worker's admission of events, shared by its parser and its POST handler.

A posted event passes both. The handler computes the reply, and counts only what never reaches the clicks topic. The
parser counts everything that does.
"""

import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import polars as pl

from pcompanion.core.catalog import Catalog
from pcompanion.core.items import Names
from pcompanion.core.products import Update
from pcompanion.core.rejects import Checked
from pcompanion.core.window import Window
from pcompanion.streams import meters
from pcompanion.streams.admission import AdmittedEvents, Delivery, Outcome, list_unknown_ids
from pcompanion.streams.kafka.client.clients import Offsets
from pcompanion.streams.kafka.client.senders import Sender
from pcompanion.streams.kafka.client.trouble import TROUBLES, KafkaTrouble
from pcompanion.streams.kafka.commands.topic_intake import TopicIntake
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.kafka.topics.input_count_log import InputCountPublisher
from pcompanion.streams.kafka.topics.reports import read_window
from pcompanion.streams.kafka.workers.catalog_barrier import CatalogBarrier
from pcompanion.streams.state.input_counts import InputCounts
from pcompanion.streams.state.store import Store
from pcompanion.streams.unknown_ids import UnknownIdQuota

PUBLISH_INTERVAL_SECONDS = 0.5
PUBLISH_TIMEOUT_MS = 5_000
# Timeouts of the wait for the catalog. Events are then called unknown, but are never refused for that.
CLASSIFY_TIMEOUT_SECONDS = 3
POST_TIMEOUT_SECONDS = 10
PARSE_TIMEOUT_SECONDS = 120


class WorkerAdmission:
    """The parser starts before the worker has loaded its catalog, so until `update_view` every id seems unknown."""

    def __init__(self, cluster: Cluster, store: Store) -> None:
        self._cluster = cluster
        self._store = store
        self._quota = UnknownIdQuota(cluster.settings.max_unknown_items, Catalog(Names()), store)
        self._publisher = InputCountPublisher(cluster)
        self.barrier = CatalogBarrier(cluster)
        self._lock = threading.Lock()
        self.window = read_window(cluster)  # with the days of all that this worker has parsed or has seen counted
        self._counted_window: Window | None = None
        self._unconfirmed_counts: Counter[str] = Counter()  # events by item id, whose products may be on their way

    @property
    def catalog(self) -> Catalog:
        return self._quota.catalog

    def update_view(self, catalog: Catalog, product_offsets: Offsets, counted_window: Window) -> None:
        self._quota.catalog = catalog
        self.barrier.applied_offsets = product_offsets
        if counted_window is not self._counted_window:
            self._counted_window = counted_window
            with self._lock:
                self.window = self.window.add_days(counted_window.event_days)

    def apply_limit(self, checked: Checked[pl.DataFrame], timeout_seconds: float) -> AdmittedEvents:
        await_catalog = partial(self._require_catalog, timeout_seconds)
        refused_ids = self._quota.reserve(checked.records, checked.sightings, self.window, await_catalog)
        return AdmittedEvents(checked, refused_ids)

    def count_parsed(self, admitted: AdmittedEvents) -> None:
        """Call it once the parser's output is durable."""
        with self._lock:
            self.window = window = admitted.advance_window(self.window)
        is_expired = admitted.find_expired(window)
        expired_count = int(is_expired.sum())
        meters.EVENTS.inc(len(is_expired) - expired_count)
        self.add_counts(InputCounts(skipped=admitted.skipped_count, expired=expired_count))
        event_counts = admitted.input_item_ids.filter(~is_expired).drop_nulls().value_counts()
        if unknown_ids := list_unknown_ids(event_counts["item_id"].to_list(), self.catalog):
            unknown_counts = dict(event_counts.filter(pl.col("item_id").is_in(unknown_ids)).iter_rows())
            with self._lock:
                self._unconfirmed_counts.update(unknown_counts)
                is_full = len(self._unconfirmed_counts) > self._cluster.settings.max_unknown_items
            if is_full:
                self._confirm_unknown_items(self._take_unconfirmed_counts())

    def add_counts(self, counts: InputCounts) -> None:
        meters.add_input_counts(counts)
        self._publisher.add_counts(counts)

    def run_publisher(self, stop: threading.Event) -> None:
        """A duty: it confirms the counts of unknown items, publishes all counts, and saves the quota."""
        sender = Sender(self._cluster.clients.producer(linger_ms=0, delivery_timeout_ms=PUBLISH_TIMEOUT_MS))
        while not stop.wait(PUBLISH_INTERVAL_SECONDS):
            self._persist_counts(sender)
            if event_counts := self._take_unconfirmed_counts():
                try:
                    if self.barrier.wait_for_catalog(CLASSIFY_TIMEOUT_SECONDS):
                        self._confirm_unknown_items(event_counts)
                        event_counts.clear()
                finally:
                    with self._lock:
                        self._unconfirmed_counts.update(event_counts)
                self._persist_counts(sender)

    def close(self) -> None:
        """Call it after the duties have ended. If the brokers are away, the latest counts are lost."""
        self._confirm_unknown_items(self._take_unconfirmed_counts())
        with suppress(*TROUBLES):
            self._persist_counts(Sender(self._cluster.clients.producer(delivery_timeout_ms=PUBLISH_TIMEOUT_MS)))

    def _persist_counts(self, sender: Sender) -> None:
        with self._store.batch() as batch:
            self._quota.save_changes(batch)
        self._publisher.add_counts(meters.take_refused_requests())
        self._publisher.publish_total(sender)

    def _take_unconfirmed_counts(self) -> Counter[str]:
        with self._lock:
            event_counts = self._unconfirmed_counts
            self._unconfirmed_counts = Counter()
        return event_counts

    def _confirm_unknown_items(self, event_counts: Counter[str]) -> None:
        unknown_ids = list_unknown_ids(event_counts, self.catalog)
        self.add_counts(InputCounts(unknown_items=sum(event_counts[item_id] for item_id in unknown_ids)))

    def _require_catalog(self, timeout_seconds: float) -> None:
        if not self.barrier.wait_for_catalog(timeout_seconds):
            raise KafkaTrouble(
                f"Events exceed --max-unknown-items {self._quota.max_id_count}, and wait until this worker has "
                f"applied the products on {self._cluster.catalog}, which may name their items."
            )


class WorkerIntake(TopicIntake):
    """The intake of a worker's HTTP and Python API."""

    def __init__(self, cluster: Cluster, admission: WorkerAdmission, delivery_ms: int) -> None:
        super().__init__(cluster, delivery_ms)
        self._admission = admission
        self._posted_window = admission.window  # also has the days of posted events that are not parsed yet
        self._has_unapplied_products = False

    def add_products(self, updates: Sequence[Update]) -> None:
        super().add_products(updates)
        self._has_unapplied_products = True

    def admit_events(self, checked: Checked[pl.DataFrame]) -> Delivery:
        admission = self._admission
        admitted = admission.apply_limit(checked, POST_TIMEOUT_SECONDS)
        has_new_sightings = any(seen.item_id not in admission.catalog.matcher.sightings for seen in admitted.sightings)
        self._publish_events(admitted)
        admission.add_counts(InputCounts(skipped=admitted.skipped_count))
        window = admitted.advance_window(self._posted_window.add_days(admission.window.event_days))
        self._posted_window = window
        delivery = admitted.classify_events(admission.catalog, window)
        if delivery.count_records(Outcome.UNKNOWN_ITEM) and (self._has_unapplied_products or has_new_sightings):
            timeout_seconds = POST_TIMEOUT_SECONDS if self._has_unapplied_products else CLASSIFY_TIMEOUT_SECONDS
            self._has_unapplied_products = False
            with suppress(*TROUBLES):  # the events are durable, so the request has succeeded
                admission.barrier.wait_for_catalog(timeout_seconds)
            delivery = admitted.classify_events(admission.catalog, window)
        return delivery

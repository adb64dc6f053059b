"""Takes checked records into a state folder."""

import logging
import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from pcompanion.core.arrays import distinct
from pcompanion.core.catalog import Catalog
from pcompanion.core.events import MICROSECONDS_A_DAY, anonymised
from pcompanion.core.hash_key import rehash_sessions
from pcompanion.core.products import Product, Update
from pcompanion.core.rejects import Checked, Reject
from pcompanion.core.rules import RuleChange
from pcompanion.core.sightings import Sighting
from pcompanion.streams import meters
from pcompanion.streams.admission import AdmittedEvents, Delivery, Outcome
from pcompanion.streams.ledger import Ledger
from pcompanion.streams.pipeline import Pipeline
from pcompanion.streams.state import reject_file
from pcompanion.streams.state.input_counts import InputCounts, load_input_counts, save_input_counts
from pcompanion.streams.state.stored_key import open_hash_key
from pcompanion.streams.unknown_ids import UnknownIdQuota

log = logging.getLogger(__name__)


class FolderIntake:
    """Gives records to the ledger and, while serving, tells the pipeline too."""

    def __init__(self, ledger: Ledger, pipeline: Pipeline | None = None) -> None:
        self._ledger, self._pipeline = ledger, pipeline
        self.rejects_place = str(ledger.store.folder / reject_file.NAME)
        self._first_day = math.inf
        self._hash_key = open_hash_key(ledger.store)
        self._quota = UnknownIdQuota(ledger.store.settings.max_unknown_items, ledger.catalog, ledger.store)
        self._unsaved_counts = InputCounts()

    def add_products(self, updates: Sequence[Update]) -> None:
        self._put(self._ledger.catalog.after(updates), [])
        meters.PRODUCTS.inc(len(updates))

    def change_rules(self, changes: Sequence[RuleChange]) -> None:
        self._ledger.change_rules(changes)
        if self._pipeline:
            self._pipeline.rules_changed()

    def admit_events(self, checked: Checked[pl.DataFrame]) -> Delivery:
        """With a pipeline, the caller must call `save_counts` regularly: a commit for each request would be slow."""
        sessions = self._ledger.sessions
        refused_ids = self._quota.reserve(checked.records, checked.sightings, sessions.window, lambda: None)
        admitted = AdmittedEvents(checked, refused_ids)
        if admitted.rejects:
            self.add_rejects(admitted.rejects)
        self.add_sightings(admitted.sightings)  # first, so that the events need no recounting
        if len(admitted.events):
            self.add_events(admitted.events)
        delivery = admitted.classify_events(self._ledger.catalog, sessions.window)
        counts = InputCounts(
            skipped=admitted.skipped_count,
            expired=delivery.count_records(Outcome.EXPIRED),
            unknown_items=delivery.count_records(Outcome.UNKNOWN_ITEM),
        )
        meters.EVENTS.inc(admitted.input_count - counts.expired)
        meters.add_input_counts(counts)
        self._unsaved_counts += counts
        if not self._pipeline:
            self.save_counts()
        return delivery

    def save_counts(self) -> None:
        """Store the input counts and the quota's ids, if they have changed."""
        store = self._ledger.store
        self._unsaved_counts += meters.take_refused_requests()
        with store.batch(is_derived=True) as batch:
            self._quota.save_changes(batch)
            if self._unsaved_counts != InputCounts():
                save_input_counts(load_input_counts(store) + self._unsaved_counts, batch)
        self._unsaved_counts = InputCounts()

    def add_sightings(self, sightings: Sequence[Sighting]) -> None:
        if news := self._ledger.catalog.news_among(sightings):
            self._put([], news)

    def add_events(self, events: pl.DataFrame) -> None:
        events = anonymised(events, self._hash_key)
        first_sold = self._ledger.add_events(events)
        if self._pipeline:
            self._pipeline.counts_changed(distinct(np.concatenate([self._ledger.graph.changed(), first_sold])))
        self._first_day = np.min(events["time"].to_numpy() / MICROSECONDS_A_DAY, initial=self._first_day)

    def add_rejects(self, rejects: Sequence[Reject]) -> None:
        rehash_sessions(rejects, self._hash_key)
        reject_file.append_rejects(self._ledger.store.folder, rejects)
        meters.note_rejects(rejects)

    def catalog(self, exact: bool = False) -> Catalog:
        return self._ledger.catalog

    def tell_of_window(self) -> None:
        if self._first_day < (start := self._ledger.sessions.last_expired_day + 1):
            day, window = np.datetime64(start, "D"), self._ledger.store.settings.window_days
            log.info("Events before %s do not count: the window is %d days (--window-days).", day, window)

    def _put(self, products: list[Product], sightings: list[Sighting]) -> None:
        change = self._ledger.put_products(products, sightings)
        if self._pipeline:
            recounted = self._ledger.graph.changed()
            self._pipeline.catalog_changed(change)
            self._pipeline.counts_changed(recounted)

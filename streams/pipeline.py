"""The last stage, in both modes: changes to catalog, counts and model go in, and changed lists come out."""

import logging
import time
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
from tqdm import tqdm

from pcompanion.core.catalog import CatalogChange
from pcompanion.core.counts import Counts
from pcompanion.core.filters import Filters
from pcompanion.core.lists import Cart, ListChange
from pcompanion.core.threads import THREADS
from pcompanion.indexer.live_lists import LiveLists
from pcompanion.indexer.questions import Questions
from pcompanion.indexer.ranker import PART
from pcompanion.model.weights import Model
from pcompanion.streams import meters
from pcompanion.streams.ledger import Ledger
from pcompanion.streams.state.stored_catalog import StoredCatalog
from pcompanion.streams.state.stored_lists import InvalidationMarker, blocks_of_lists, store_lists
from pcompanion.streams.state.stored_models import store_model, stored_model
from pcompanion.streams.state.summary import Summary
from pcompanion.streams.turns import Turns

log = logging.getLogger(__name__)

SUMMARY_SECONDS = 1
SLICE = THREADS * PART  # lists, for which a question may have to wait
LARGEST_SLICE = 8 * SLICE
# For this long other lists may keep a sweep waiting: one that a swap or a takeover needs, and any other.
OWED_GAP_SECONDS, SWEEP_GAP_SECONDS = 0.25, 1.0
BUSY_SECONDS = 0.5  # after urgent work, in which a sweep leaves all cores but one to the stream
MOST_TIMED = 10_000


class Pipeline:
    def __init__(self, catalog: StoredCatalog, counts: Counts, write: Callable[[Sequence[ListChange]], None]) -> None:
        self.catalog, self.store, self._counts, self._publish = catalog, catalog.store, counts, write
        self.lists = LiveLists(catalog, counts, stored_model(self.store), self.store.settings.list_shape)
        self.lists.rules_changed(catalog.rules)
        self._invalidation_marker = InvalidationMarker(self.store)
        self._marked_invalidation_count = self.lists.invalidation_count
        self.turns = Turns()  # for whoever reads or changes any of it, once there are several threads
        self._unranked: deque[tuple[int, float]] = deque()  # versions of the inputs, and when they came
        self._swap: tuple[int, float] | None = None
        self.inputs = 0  # batches of records taken
        self.summary = self._summary()
        self._summed_up_at = self._swept_at = self._busy_until = -np.inf

    @classmethod
    def on_folder(cls, ledger: Ledger) -> Pipeline:
        """One that makes all lists, and keeps them in the ledger's folder."""
        ledger.graph.changed()  # what has changed so far is left to the first sweep
        pipeline = cls(ledger.catalog, ledger.graph.counts, lambda changes: store_lists(ledger.store, changes))
        pipeline.lists.recall(blocks_of_lists(ledger.store))
        return pipeline

    def catalog_changed(self, change: CatalogChange) -> None:
        self.lists.catalog_changed(change)
        self.lists.counts_changed(change.sales_changed)
        self._note_input()

    def counts_changed(self, items: np.ndarray) -> None:
        self.lists.counts_changed(items)
        self._note_input()

    def rules_changed(self) -> None:
        self.lists.rules_changed(self.catalog.rules)
        self._update_invalidation_marker()

    def put_in_service(self, model: Model) -> None:
        if model.card.name != self.lists.model.card.name:
            store_model(self.store, model)
            self.lists.put_in_service(model)
            self._swap = self.lists.version, time.monotonic()
            log.info("Swapped in the model %s.", model.card.name)

    @property
    def has_work(self) -> bool:
        return self.lists.has_urgent or self.lists.wants_sweep

    def step(self, may_sweep: bool = True, most: int = LARGEST_SLICE) -> None:
        """A short spell of work: a slice of the lists that wait, and a step of the sweep. Each takes its own turn."""
        with self.turns:
            if changes := self.lists.urgent(min(self._slice, most)):
                self._write(changes)
                self._busy_until = time.monotonic() + BUSY_SECONDS
            self._update_invalidation_marker()
        with self.turns:
            gap = OWED_GAP_SECONDS if self.lists.owes_sweep else SWEEP_GAP_SECONDS
            is_sweeps_turn = not self.lists.has_urgent or time.monotonic() > self._swept_at + gap
            if may_sweep and is_sweeps_turn and self.lists.wants_sweep:
                self._write(self.lists.sweep(PART if time.monotonic() < self._busy_until else SLICE))
                self._swept_at = time.monotonic()
            self._measure()
            if time.monotonic() >= self._summed_up_at + SUMMARY_SECONDS:
                self._sum_up()

    def settle(self) -> None:
        """Brings every list up to date."""
        total = int(self.catalog.exists.values.sum())
        with tqdm(desc="Lists", total=total, unit="list", leave=False, disable=None) as bar:
            while self.lists.swept_version < self.lists.version:
                self._write(self.lists.sweep(LARGEST_SLICE))
                bar.update(self.lists.lists_ranked - bar.n)
        self._update_invalidation_marker()
        self._sum_up()

    @property
    def _slice(self) -> int:
        """A pile is ranked in large slices, which is quicker. Else a slice is short, for what may come next."""
        pressing = self.lists.pressing
        return max(min(pressing + PART // 2, 2 * SLICE), pressing // 8, PART)  # those that do not press get a share

    def _write(self, changes: Sequence[ListChange]) -> None:
        if changes:
            self._publish(changes)
            meters.LISTS.inc(len(changes))

    def _update_invalidation_marker(self) -> None:
        """Runs before a change is acknowledged, so that a reader in another process waits for the rewritten lists."""
        if self._marked_invalidation_count != self.lists.invalidation_count:
            self._marked_invalidation_count = self.lists.invalidation_count
            self._invalidation_marker.set()
        if self._invalidation_marker.is_set and not self.lists.may_have_invalid_lists:
            self._invalidation_marker.clear()

    def _note_input(self) -> None:
        self._update_invalidation_marker()
        self.inputs += 1
        if len(self._unranked) < MOST_TIMED:
            self._unranked.append((self.lists.version, time.monotonic()))

    def _measure(self) -> None:
        while self._unranked and self._unranked[0][0] <= self.lists.served_version:
            meters.FRESHNESS.observe(time.monotonic() - self._unranked.popleft()[1])
        if self._swap and self._swap[0] <= self.lists.swept_version:
            meters.SWAPS.observe(time.monotonic() - self._swap[1])
            self._swap = None

    def _summary(self) -> Summary:
        return Summary(
            model=self.lists.model.card.name,
            products=int(np.count_nonzero(self.catalog.exists.values)),
            in_stock=int(np.count_nonzero(self.catalog.available.values)),
            pairs=self._counts.pairs.edges,
            lists_waiting=self.lists.waiting,
        )

    def _sum_up(self) -> None:
        self.summary, self._summed_up_at = self._summary(), time.monotonic()
        if self.summary != Summary.stored_in(self.store):
            self.summary.store_in(self.store)


def rank_cart(catalog: StoredCatalog, counts: Counts, item_ids: Sequence[str], length: int | None) -> Cart:
    """Return what a pipeline on this state answers after a sweep. It writes nothing, so a reader may call it."""
    store = catalog.store
    lists = LiveLists(catalog, counts, stored_model(store), store.settings.list_shape, may_defer_heirs=False)
    lists.rules_changed(catalog.rules)
    return Questions(lists).rank_cart(item_ids, Filters(length=length))

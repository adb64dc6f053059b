"""Keeps every product's list up to date, and says which have changed.

What an input touches directly is ranked again at once. What it does to other lists, through sales, similar
products and types, is caught by a sweep of the whole catalog. After a sweep, the lists are a function of the
counts, the catalog, the rules and the model alone.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from pcompanion.core.arrays import chunks, distinct, where
from pcompanion.core.catalog import DRAFT, Catalog, CatalogChange
from pcompanion.core.counts import Counts
from pcompanion.core.edges import TARGET
from pcompanion.core.hashing import partitions_of
from pcompanion.core.items import Column
from pcompanion.core.lists import ListChange
from pcompanion.core.products import Product
from pcompanion.core.rules import Rule
from pcompanion.core.settings import ListShape
from pcompanion.indexer.eligibility import Eligibility
from pcompanion.indexer.product_types import ProductTypes
from pcompanion.indexer.ranker import PART, Ranker
from pcompanion.indexer.rulebook import Rulebook
from pcompanion.indexer.shown import Shown
from pcompanion.indexer.sources import STEP
from pcompanion.indexer.sweeps import Steps, Sweeps
from pcompanion.indexer.tickets import Tickets
from pcompanion.model.weights import Model

# The lowest ticket is served first: a changed product, the lists that must lose it, then events in their order.
CHANGED_PRODUCT, TOUCHED_LIST = -2, -1
QUICK_START = 100_000  # items
LISTS_PER_CHECK = 50_000  # bounds the temporary arrays
HOPES_PER_PRODUCT = 256  # lists that are ranked at once because it may enter them


class LiveLists:
    def __init__(
        self, catalog: Catalog, counts: Counts, model: Model, shape: ListShape, *, may_defer_heirs: bool = True
    ) -> None:
        self.catalog, self.counts, self.shape = catalog, counts, shape
        self._follow_events(where(catalog.exists.values))
        self.types = ProductTypes(catalog)
        self.shown = Shown(catalog, self.types, shape.length)
        self.model = model
        self.ranker = self._create_ranker(model)
        # Finding the heirs of a large catalog takes long, so the first sweep does it.
        is_large = may_defer_heirs and len(catalog.items) > QUICK_START
        self.ranker.ready(with_heirs=not is_large)
        self._next_ranker: Ranker | None = None
        self._tickets = Tickets(catalog.items)
        self.version = 1  # of the inputs
        self.swept_version = 0
        self._window = counts.recent.window
        self._is_owned = np.ones(1, np.bool_)  # by partition: whether its products' lists are made here
        self._owned_since = self._swapped_at = self.version
        self.lists_ranked = 0
        self._sweeps = Sweeps(self._sweep_steps)
        self._unread: Iterator[Sequence[bytes]] | None = None
        self.invalidation_count = 0  # changes after which a stored list may hold what it must not
        self._sweep_step, self._surveys, self._surveyed_version = STEP, 1, 0 if is_large else self.version
        self._ranked_after = Column(catalog.items, np.int32)  # the latest survey at that time, from 1
        self._rules: Mapping[str, Rule] = {}
        self.rules = Rulebook()
        self.eligibility = Eligibility(catalog, self.types, self.rules)

    def rules_changed(self, rules: Mapping[str, Rule]) -> None:
        self._rules = dict(rules)
        self._follow_rules()

    def counts_changed(self, items: np.ndarray) -> None:
        if len(items) or self._window != self.counts.recent.window:  # a new day ages all sales
            self.version += 1
            self._window = self.counts.recent.window
            self._call(items, self.version)
        if len((change := self._follow_events(items)).adjusted):
            self.catalog_changed(change)

    def catalog_changed(self, change: CatalogChange) -> None:
        if len(change.rewritten) + len(change.adjusted):
            self._follow_catalog(change)
        self._follow_rules()  # in any case: a variant that one names may have found its product

    def _follow_events(self, items: np.ndarray) -> CatalogChange:
        return self.catalog.follow_counts(items, self.counts.have_events(items))

    def _follow_catalog(self, change: CatalogChange) -> None:
        self.version += 1
        self._follow_events(change.rewritten)
        retyped, available = self.types.update(change.rewritten), self.catalog.available.values
        changed = distinct(np.concatenate([change.rewritten, change.adjusted, retyped]))
        self._call(changed, CHANGED_PRODUCT)
        withdrawn = np.concatenate([retyped, changed[~available[changed]]])
        holders = self.shown.holders(withdrawn)
        self._call(holders, TOUCHED_LIST)
        if len(holders) or self.shown.has_list[withdrawn].any() or (len(withdrawn) and self._unread):
            self.invalidation_count += 1
        self._call(self.shown.holders(changed), self.version, is_pressing=False)
        # A best seller's heir could enter most lists. The sweep will see to those of products that sell less.
        hopes = self.shown.holders(self.ranker.sources.follow_catalog(change.rewritten, changed))
        hopes = hopes[np.argsort(-self.counts.sales[hopes], kind="stable")[: HOPES_PER_PRODUCT * len(changed)]]
        self._call(hopes, self.version, is_pressing=False)
        if 0 < len(change.rewritten) <= STEP:  # a whole catalog is left to the sweep
            same_range = self.ranker.same_range(change.rewritten[available[change.rewritten]])
            self._call(same_range, self.version, is_pressing=False)
        if self._next_ranker:
            self._next_ranker.sources.follow_catalog(change.rewritten, changed)

    @contextmanager
    def trying(self, draft: Product) -> Iterator[int]:
        """Gives the number under which a draft product can be ranked for a moment."""
        self.types.prepare_for(draft.type)
        product, rules = np.array([self.catalog.items.number(DRAFT)], np.int32), self.rules
        try:
            with self.catalog.with_draft(draft) as number, self.types.with_draft(product):
                self.ranker.sources.glance_at(product)
                self.rules = Rulebook.of(self._rules, self.catalog, self.types)
                yield number
        finally:
            self.rules = rules
            self.ranker.sources.glance_at(product)

    def put_in_service(self, model: Model) -> None:
        self.version = self._swapped_at = self.version + 1
        self.model, self._next_ranker = model, None
        self._sweeps.start_over()
        if model.card.embedding == self.ranker.model.card.embedding:
            self.ranker.swap(model)
        else:  # the sweep builds its indexes beside the old ones
            self._next_ranker = self._create_ranker(model)

    def own(self, is_owned: np.ndarray) -> None:
        """From now on, only the lists of these partitions are made here. Follow it with `inherit` for new ones."""
        self._is_owned = is_owned
        others = where(~self._owns(slice(None)))
        self._tickets.take_back(others)
        self.shown.forget(others)

    def inherit(self, lists: Iterable[bytes]) -> None:
        """Takes over what another worker wrote. It may have died before it had handled a change."""
        self._restore_lists(lists)
        self.version += 1
        self._owned_since = self.version
        self._sweeps.start_over()
        self._call(where(self.catalog.exists.values & ~self.shown.has_list), self.version)

    def recall(self, blocks: Iterator[Sequence[bytes]]) -> None:
        """Take the stored lists to load as urgent work, so that a start need not wait for a million of them.

        Each block must be as it is stored when it is asked for, since lists are written meanwhile.
        """
        self._unread = blocks

    @property
    def waiting(self) -> int:
        return len(self._tickets.waiting)

    @property
    def pressing(self) -> int:
        """Those that wait for more than a chance to gain a changed product."""
        return self._tickets.pressing

    @property
    def has_urgent(self) -> bool:
        return self.waiting > 0 or self._unread is not None

    @property
    def may_have_invalid_lists(self) -> bool:
        """Whether a list that has not been rewritten yet may hold a deleted, sold-out, blocked or retyped product."""
        return self._unread is not None or self._tickets.lowest <= TOUCHED_LIST

    @property
    def served_version(self) -> int:
        """Every list that inputs up to this version touched directly has been ranked since."""
        return min(self.version, self._tickets.lowest - 1)

    @property
    def ranked_version(self) -> int:
        """The same, once the lists that were inherited have been checked too."""
        return self.served_version if self.swept_version >= self._owned_since else 0

    @property
    def owes_sweep(self) -> bool:
        """Some lists may be another model's, or another worker's, which no backlog should prolong."""
        return self.swept_version < max(self._owned_since, self._swapped_at)

    @property
    def wants_sweep(self) -> bool:
        return self.swept_version < self.version and self._sweeps.is_rested

    def urgent(self, most: int) -> list[ListChange]:
        """Ranks the products that have waited longest, each once however many events touched it."""
        if self._sweeps.goes_first:
            return self.sweep(most)
        if self.invalidation_count or not self.waiting:  # otherwise loading would only delay the queued lists
            self._restore_next_block()
        return self._rank(self._tickets.first(most, self.types.of.values)) if self.waiting else []

    def after_backlog(self) -> None:
        """If most lists wait, the survey goes first. Else the sweep would rank them all a second time."""
        is_swamped = self.waiting > max(2 * STEP, int(self._listed().sum()) // 2)
        if is_swamped and self._swapped_at <= max(self.swept_version, 1):  # a swap's sweep must not be put back
            self._sweeps.jump_the_queue()

    def sweep(self, most: int) -> list[ListChange]:
        """Takes one short step of a sweep."""
        self._sweep_step = most
        return self._sweeps.step()

    def _create_ranker(self, model: Model) -> Ranker:
        return Ranker(self.catalog, self.types, self.counts, model, self.shape, self.catalog.find_ever_sold)

    def _sweep_steps(self) -> Steps:
        while self._unread:
            self._restore_next_block()
            yield []
        if self._next_ranker:
            yield from ([] for _ in self._next_ranker.sources.build())
        version, ranker = self.version, self._next_ranker or self.ranker
        if len(retyped := self.types.reconsider()):
            self._call(self.shown.holders(retyped), TOUCHED_LIST)
            self.ranker.sources.follow_catalog(retyped[:0], retyped)
            self._follow_rules()
        if ranker is not self.ranker or version != self._surveyed_version:
            yield from ([] for _ in ranker.sources.survey())
        self.ranker, self._next_ranker, self._sweeps.goes_first = ranker, None, False
        self._surveys, self._surveyed_version = self._surveys + 1, version
        products = self.types.in_order(where(self._listed()))
        while len(products):
            step, products = np.split(products, [self._sweep_step])
            yield self._rank(step[self._owns(step) & (self._ranked_after.values[step] != self._surveys)])
        self.swept_version = version

    def _restore_next_block(self) -> None:
        if self._unread and (lists := next(self._unread, None)):
            self._restore_lists(lists)
        else:
            self._unread = None

    def _restore_lists(self, lists: Iterable[bytes]) -> None:
        """Load stored lists, and enqueue those that a change invalidated while they were not loaded."""
        products = self.shown.restore(lists)
        exists = self.catalog.exists.values[products]
        self._call(products[~exists], CHANGED_PRODUCT)
        for part in chunks(products[exists], LISTS_PER_CHECK):
            self._call(self.shown.find_invalid_lists(part, self.catalog.available.values, self.rules), TOUCHED_LIST)

    def _listed(self) -> np.ndarray:
        return (self.catalog.exists.values | self.shown.has_list) & self._owns(slice(None))

    def _follow_rules(self) -> None:
        old, self.rules = self.rules, Rulebook.of(self._rules, self.catalog, self.types)
        self.eligibility = Eligibility(self.catalog, self.types, self.rules)
        owners, types, products = self.rules.changes_since(old)
        if len(owners) + len(types) + len(products):
            self.version += 1
            self.invalidation_count += 1
            self._call(owners, CHANGED_PRODUCT)
            self._call(self.shown.holders(products), TOUCHED_LIST)
            self._call(where(np.isin(self.types.of.values, types)), TOUCHED_LIST)
            # A product that is let in again returns at once to the lists of what it was bought with.
            let_in = np.setdiff1d(products, list(self.rules.products))
            self._call(self.counts.edges(let_in)[:, TARGET], self.version)

    def _owns(self, items: np.ndarray | slice) -> np.ndarray:
        return self._is_owned[partitions_of(self.catalog.items.hashes[items], len(self._is_owned))]

    def _call(self, items: np.ndarray, ticket: int, is_pressing: bool = True) -> None:
        self._tickets.give(items[self._owns(items)], ticket, is_pressing)

    def _rank(self, items: np.ndarray) -> list[ListChange]:
        self._tickets.take_back(items)
        self._ranked_after.values[items], self.lists_ranked = self._surveys, self.lists_ranked + len(items)
        exists, model = self.catalog.exists.values[items], self.ranker.model.card.name
        changes, parts = self.shown.withdraw(items[~exists]), chunks(self.types.in_order(items[exists]), PART)
        for products, ranking in zip(parts, self.ranker.rankings(parts, self.rules), strict=True):
            changes += self.shown.update(products, ranking, model)
        return changes

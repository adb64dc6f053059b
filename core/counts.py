"""The window's counts in memory: every pair's, each item's own, and a digest of its edges."""

from collections.abc import Iterable, Sequence
from itertools import starmap

import numpy as np

from pcompanion.core.adjacency import LENGTH, START, Adjacency
from pcompanion.core.arrays import NONE, distinct, groups, where
from pcompanion.core.best import offer
from pcompanion.core.compiled import compiled
from pcompanion.core.edges import (
    CO_PURCHASE,
    OWN_FIELDS,
    REFUNDED,
    REPEATED,
    ROWS_AT_ONCE,
    SOURCE,
    TARGET,
    WEIGHT,
    WEIGHT_UNIT,
    by_source,
    restore_repeats,
)
from pcompanion.core.items import Column, Names
from pcompanion.core.recent import Recent

STRONGEST = 32
RARITY_SALES = 5.0


class Counts:
    def __init__(self, items: Names) -> None:
        self.items, self.pairs, self.recent = items, Adjacency(items), Recent(items)
        self.totals = Column(items, np.int32, shape=(SOURCE,))
        self.revisions = Column(items, np.int32)  # it changes with any of an item's counts
        self._sales = Column(items, np.int32)
        self._refunded_sales = Column(items, np.int32)
        self._rarity = Column(items, np.float64, 1 / np.cbrt(RARITY_SALES))
        self._strongest = Column(items, np.int32, NONE, (2, STRONGEST))
        self._company = Column(items, np.float64)
        self._is_stale = Column(items, np.bool_)

    @property
    def sales(self) -> np.ndarray:
        """For each item, the sessions in which it was bought, without shoppers' repeats."""
        return self._sales.values

    @property
    def refunded_sales(self) -> np.ndarray:
        """For each item, the sessions in which it was purchased and every such purchase was refunded."""
        return self._refunded_sales.values

    @property
    def rarity(self) -> np.ndarray:
        """What a source of candidates multiplies its evidence by, so that best sellers do not take all its places."""
        return self._rarity.values

    def add(self, blocks: Sequence[np.ndarray]) -> np.ndarray:
        """Adds edges in any order, repeated or negative ones too. Returns the items whose edges changed."""
        changes, totals = by_source(blocks, len(self.items)), self.totals.values
        changed = changes.sources
        self.pairs.add(changes, totals)
        # A worker that lags by a whole window may for a moment have a refund without its trimmed purchase.
        self.sales[changed] = np.maximum(totals[changed, CO_PURCHASE], 0)
        self.refunded_sales[changed] = np.maximum(totals[changed, REFUNDED], 0)
        self.rarity[changed] = 1 / np.cbrt(self.sales[changed] + RARITY_SALES)
        self.revisions.values[changed] += 1
        self._is_stale.values[changed] = True
        return changed

    def add_all(self, blocks: Iterable[np.ndarray]) -> np.ndarray:
        """Adds many blocks at a time, since each addition reads all edges of the items that it touches."""
        changed, waiting, rows = np.empty(0, np.int32), list[np.ndarray](), 0
        for block in blocks:
            if rows >= max(ROWS_AT_ONCE, self.pairs.edges // 8):
                changed, waiting, rows = distinct(np.concatenate([changed, self.add(waiting)])), [], 0
            waiting.append(block)
            rows += len(block)
        return np.concatenate([changed, self.add(waiting)]) if waiting else changed

    def add_days(self, blocks: Iterable[tuple[int, np.ndarray]]) -> np.ndarray:
        """As `add_all`, and items' own totals are also noted under their day."""

        def noted(day: int, block: np.ndarray) -> np.ndarray:
            own = block.take(np.flatnonzero(block[:, SOURCE] == block[:, TARGET]), axis=0)
            self.recent.add(day, own[:, SOURCE].copy(), own.take(OWN_FIELDS, axis=1))
            return block

        return self.add_all(starmap(noted, blocks))

    def count_purchases(self, items: np.ndarray) -> np.ndarray:
        """Return the sessions in which each of `items` was bought, shoppers' repeats included."""
        return np.maximum(restore_repeats(self.totals.values[items])[:, CO_PURCHASE], 0)

    def have_events(self, items: np.ndarray) -> np.ndarray:
        return self.totals.values[items][:, [*OWN_FIELDS, REPEATED]].any(axis=1)

    def edges(self, sources: np.ndarray) -> np.ndarray:
        """The edges of these items to others."""
        return self.pairs.of(sources)

    def in_parts(self, sources: np.ndarray) -> list[np.ndarray]:
        """So that a copy of one part's edges is small."""
        edges_so_far = np.cumsum(self.pairs.spans.values[sources, LENGTH])
        return [sources[rows] for _, rows in groups(edges_so_far // (ROWS_AT_ONCE // 4))]

    def strongest(self) -> np.ndarray:
        """For each item, the targets and weights of its heaviest edges."""
        self.digest()
        return self._strongest.values

    def company(self) -> np.ndarray:
        """For each item, the weight of all its edges: about the number of baskets in which it was not alone."""
        self.digest()
        return self._company.values

    def digest(self) -> None:
        """Works out what is left until it is asked for. After this, several threads may read at once."""
        self.recent.digest()
        if len(stale := where(self._is_stale.values)):
            pairs, strongest = self.pairs, self._strongest.values
            _digest(pairs.rows, pairs.spans.values, stale, self.items.hashes, strongest, self._company.values)
            self._is_stale.values[stale] = False


@compiled
def _digest(
    rows: np.ndarray, spans: np.ndarray, items: np.ndarray, hashes: np.ndarray, out: np.ndarray, company: np.ndarray
) -> None:
    targets, weights = np.zeros(STRONGEST, np.int32), np.zeros(STRONGEST, np.float64)
    for item in items:
        held, total, least = np.int64(0), 0, 1
        for row in range(spans[item, START], spans[item, START] + spans[item, LENGTH]):
            total += rows[row, WEIGHT]
            if rows[row, WEIGHT] >= least:
                held = offer(targets, weights, held, rows[row, TARGET], float(rows[row, WEIGHT]), hashes)
                least = int(weights[-1]) if held == STRONGEST else 1
        company[item] = max(total, 0) / WEIGHT_UNIT
        for place in range(STRONGEST):
            out[item, 0, place], out[item, 1, place] = targets[place] if place < held else NONE, weights[place]

"""An edge, or a change to one, is a row of eight int32. An item's edge to itself holds its own totals."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pcompanion.core.arrays import where
from pcompanion.core.compiled import inlined, loop

EDGE_FIELDS = ("target", "co_purchase", "co_view", "purchase_after_view", "weight", "co_cart", "repeated", "source")
TARGET, CO_PURCHASE, CO_VIEW, AFTER_VIEW, WEIGHT, CO_CART, REPEATED, SOURCE = range(8)
# CO_PURCHASE and WEIGHT, which the ranker reads, take at most this many baskets from one shopper.
# REPEATED counts the rest, so the exported co_purchase is CO_PURCHASE + REPEATED.
MAX_BASKETS_PER_PAIR = 2
REFUNDED = AFTER_VIEW  # in an item's own totals, which have no purchase after view: sessions that undid its purchase
OWN_FIELDS = [CO_PURCHASE, CO_VIEW, CO_CART]  # an item's purchases, views and carts
# A basket of n gives each of its pairs a weight of 1 / (n - 1), in fixed point so that sums do not depend on order.
WEIGHT_UNIT = 256
ROWS_AT_ONCE = 2_000_000


class BySource(NamedTuple):
    """One row for each pair, and none that is all zeros."""

    sources: np.ndarray
    starts: np.ndarray  # the source at place p has the rows from starts[p] to starts[p + 1]
    rows: np.ndarray  # without their source


def negated(edges: np.ndarray) -> np.ndarray:
    """Changes them in place."""
    edges[:, CO_PURCHASE:SOURCE] *= -1
    return edges


def restore_repeats(edges: np.ndarray) -> np.ndarray:
    """Make CO_PURCHASE of `edges` the exact count, in place."""
    edges[:, CO_PURCHASE] += edges[:, REPEATED]
    edges[:, REPEATED] = 0
    return edges


def by_source(blocks: Sequence[np.ndarray], items: int) -> BySource:
    """Sums edges that come in any order, by a counting sort."""
    marks = np.zeros(items, np.int32)
    for block in blocks:
        _count_sources(block, marks)
    sources = where(marks != 0)
    starts = np.concatenate([[0], np.cumsum(marks[sources])])
    rows, marks[sources] = np.empty((starts[-1], SOURCE), np.int32), starts[:-1]
    for block in blocks:
        _deal(block, marks, rows)
    marks[sources] = 0
    _sum_repeats(rows, starts, marks)
    return BySource(sources, starts, rows[: starts[-1]])


def summed(blocks: Iterable[np.ndarray], items: int) -> np.ndarray:
    """With one row for each pair. Of many blocks, only some are in memory at a time."""
    waiting, rows = [np.empty((0, len(EDGE_FIELDS)), np.int32)], 0
    for block in blocks:
        if rows > max(ROWS_AT_ONCE, len(waiting[0])):
            waiting, rows = [_summed(waiting, items)], 0
        waiting.append(block)
        rows += len(block)
    return _summed(waiting, items)


def _summed(blocks: Sequence[np.ndarray], items: int) -> np.ndarray:
    sources, starts, rows = by_source(blocks, items)
    return np.column_stack([rows, np.repeat(sources, np.diff(starts))])


@inlined
def is_counted(edges: np.ndarray, row: int) -> bool:
    bits = 0
    for field in range(CO_PURCHASE, SOURCE):
        bits |= edges[row, field]
    return bits != 0


@inlined
def copy_edge(edges: np.ndarray, row: int, into: np.ndarray, place: int) -> None:
    for field in range(SOURCE):
        into[place, field] = edges[row, field]


@inlined
def add_edge(edges: np.ndarray, row: int, into: np.ndarray, place: int) -> None:
    for field in range(CO_PURCHASE, SOURCE):
        into[place, field] += edges[row, field]


@loop
def _count_sources(block: np.ndarray, counts: np.ndarray) -> None:
    for row in range(len(block)):
        counts[block[row, SOURCE]] += 1


@loop
def _deal(block: np.ndarray, places: np.ndarray, rows: np.ndarray) -> None:
    for row in range(len(block)):
        copy_edge(block, row, rows, places[block[row, SOURCE]])
        places[block[row, SOURCE]] += 1


@loop
def _sum_repeats(rows: np.ndarray, starts: np.ndarray, place_of: np.ndarray) -> None:
    """Closes the gaps too. `place_of` is scratch by target, and counts from 1."""
    end = 0
    for source in range(len(starts) - 1):
        first = end
        for row in range(starts[source], starts[source + 1]):
            place = place_of[rows[row, TARGET]]
            if place:
                add_edge(rows, row, rows, place - 1)
            else:
                copy_edge(rows, row, rows, end)
                end += 1
                place_of[rows[row, TARGET]] = end
        starts[source], last, end = first, end, first
        for row in range(first, last):
            place_of[rows[row, TARGET]] = 0
            if is_counted(rows, row):
                copy_edge(rows, row, rows, end)
                end += 1
    starts[-1] = end

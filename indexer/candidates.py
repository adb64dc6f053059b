"""Gathers a product's candidates from every source, with the evidence that was met on the way."""

import threading
from typing import NamedTuple

import numpy as np

from pcompanion.core.adjacency import LENGTH, START
from pcompanion.core.arrays import NONE
from pcompanion.core.best import offer
from pcompanion.core.compiled import inlined, loop
from pcompanion.core.edges import CO_CART, CO_PURCHASE, CO_VIEW, REPEATED, TARGET, WEIGHT, WEIGHT_UNIT
from pcompanion.indexer import lookalikes
from pcompanion.indexer.lookalikes import Holders, Terms
from pcompanion.model.features import Part
from pcompanion.model.text import DIMENSIONS
from pcompanion.model.weights import GRID

LEAST_LIKENESS = 0.25  # the cosine of products with no word in common is chance, and seldom this high
SHARPNESS = 4  # a similar product counts by its cosine to this power
DOUBT = 3  # added to its sales, so that one sold once counts for little
NEIGHBOURS_BY_ID = 4  # on each side

# Each kind of evidence gives so many candidates for each place in a list, in the name of a part.
OWN_WEIGHT, OWN_REPEATS, BROWSED, BORROWED, INHERITED, ALIKE = range(6)
_PER_PLACE = np.array([3, 2, 2, 2, 1, 4])
_PART = np.array([Part.COUNTS, Part.COUNTS, Part.BROWSING, Part.PRODUCT2VEC, Part.PRODUCT2VEC, Part.TITLES], np.int16)


class ShopArrays(NamedTuple):
    """The arrays that compiled loops read. Most have a row for each item."""

    hashes: np.ndarray
    available: np.ndarray
    types: np.ndarray
    given_types: np.ndarray
    vectors: np.ndarray  # in steps of the grid
    sales: np.ndarray
    rarity: np.ndarray
    appeal: np.ndarray
    edges: np.ndarray
    spans: np.ndarray
    strongest: np.ndarray
    heirs: np.ndarray
    terms: Terms
    holders: Holders


class Offer(NamedTuple):
    """Candidates that a part found by itself."""

    part: Part
    items: np.ndarray  # a row for each query, best first, padded with NONE
    most: int  # that are taken from a row


class Gathered(NamedTuple):
    starts: np.ndarray  # query q has the rows from starts[q] to starts[q + 1]
    targets: np.ndarray
    parts: np.ndarray  # that found it
    edge_rows: np.ndarray  # NONE where the query has no edge to it
    borrowed: np.ndarray  # the share of similar products' baskets that hold it
    inherited: np.ndarray  # the share of the query's baskets that hold the products whose heir it is


class _Pool(NamedTuple):
    """Scratch for one query at a time."""

    evidence: np.ndarray  # by item: borrowed, inherited and alike, and zero between queries
    places: np.ndarray  # by item: that of the query's edge to it, perhaps left by an earlier one; its row, from 1
    touched: np.ndarray  # the items with evidence
    best: np.ndarray  # these two by kind
    scores: np.ndarray


_EDGE, _ROW = range(2)
_Race = tuple[np.int64, float]  # how many candidates of a kind are held, and the least score that has a chance
_LEAST = 1e-300
_own = threading.local()


def _pool(items: int, quotas: np.ndarray) -> _Pool:
    """A thread keeps its arrays, since fresh ones for a large catalog would cost more than a list."""
    if len(getattr(_own, "places", ())) < items:
        size = items + items // 8
        _own.evidence, _own.places = np.zeros((size, 3), np.float32), np.zeros((size, 2), np.int32)
        _own.touched = np.empty(3 * size + 1, np.int32)
    shape = len(quotas), quotas.max()
    return _Pool(_own.evidence, _own.places, _own.touched, np.zeros(shape, np.int32), np.zeros(shape))


def gather(shop: ShopArrays, queries: np.ndarray, similar: np.ndarray, offers: list[Offer], length: int) -> Gathered:
    """`similar` holds sold products like each query."""
    quotas = _PER_PLACE * length
    most = len(queries) * (quotas.sum() + sum(one.most for one in offers))
    rows = (np.empty(most, kind) for kind in (np.int32, np.int16, np.int64, np.float32, np.float32))
    found = Gathered(np.zeros(len(queries) + 1, np.int64), *rows)
    offered = np.concatenate([one.items for one in offers], axis=1, dtype=np.int32)
    ends = np.cumsum([one.items.shape[1] for one in offers])
    plan = np.array(
        [(one.part, end - one.items.shape[1], end, one.most) for one, end in zip(offers, ends, strict=True)]
    )
    _gather(shop, _pool(max(len(shop.hashes), 1), quotas), found, queries, similar, quotas, offered, plan)
    return Gathered(found.starts, *(column[: found.starts[-1]] for column in found[1:]))


@inlined
def cosine(vectors: np.ndarray, a: int, b: int) -> float:
    total = np.int32(0)
    for axis in range(DIMENSIONS):
        total = np.int32(total + vectors[a, axis] * vectors[b, axis])
    return float(total / GRID**2)


@loop
def _gather(
    shop: ShopArrays,
    pool: _Pool,
    found: Gathered,
    queries: np.ndarray,
    similar: np.ndarray,
    quotas: np.ndarray,
    offered: np.ndarray,
    plan: np.ndarray,
) -> None:
    evidence, touched, targets = pool.evidence, pool.touched, found.targets
    for place, query in enumerate(queries):
        start = end = found.starts[place]
        own, first, last = _best_of_own(shop, pool, query, quotas), 0, 0
        for kind in range(len(quotas)):
            if kind == BORROWED:
                first, last = last, _borrow(shop, pool, query, similar[place])
            elif kind == INHERITED:
                first, last = last, _inherit(shop, pool, query, targets[start:end], last)
            elif kind == ALIKE:
                first, last = last, _look_alike(shop, pool, query, last)
            held = own[kind] if kind < BORROWED else _best(shop, pool, query, touched[first:last], kind, quotas)
            end = _take(shop, pool, found, query, pool.best[kind, :held], held, np.int64(_PART[kind]), end)
        for step in range(len(plan)):
            part, left, right, most = plan[step, 0], plan[step, 1], plan[step, 2], plan[step, 3]
            end = _take(shop, pool, found, query, offered[place, left:right], most, part, end)
        found.starts[place + 1] = end
        for row in range(start, end):
            item = targets[row]
            found.edge_rows[row], pool.places[item, _ROW] = _edge_to(shop, pool, query, item), 0
            found.borrowed[row], found.inherited[row] = evidence[item, 0], evidence[item, INHERITED - BORROWED]
        for item in touched[:last]:
            evidence[item, 0] = evidence[item, 1] = evidence[item, 2] = 0


@inlined
def _best_of_own(shop: ShopArrays, pool: _Pool, query: int, quotas: np.ndarray) -> tuple[np.int64, np.int64, np.int64]:
    """Of what was bought or browsed with the query, in one pass over its edges. Returns how many each kind holds."""
    edges, start, per_sale = shop.edges, shop.spans[query, START], _per_sale(shop, query)
    heavy = repeated = browsed = np.int64(0), _LEAST
    for step in range(shop.spans[query, LENGTH]):
        row = np.uint64(start + step)
        item = edges[row, TARGET]
        pool.places[np.uint32(item), _EDGE], rarity = step, shop.rarity[np.uint32(item)]
        score = np.float32(edges[row, WEIGHT] * per_sale) * rarity
        heavy = _consider(shop, pool, query, OWN_WEIGHT, quotas, heavy, item, score)
        score = (edges[row, CO_PURCHASE] - 1 + min(edges[row, REPEATED], 2)) * rarity  # the first may be chance
        repeated = _consider(shop, pool, query, OWN_REPEATS, quotas, repeated, item, score)
        score = (edges[row, CO_CART] + edges[row, CO_VIEW] / 8) * rarity
        browsed = _consider(shop, pool, query, BROWSED, quotas, browsed, item, score)
    return heavy[0], repeated[0], browsed[0]


@inlined
def _per_sale(shop: ShopArrays, query: int) -> float:
    return 1 / (shop.sales[query] + 1) / WEIGHT_UNIT


@inlined
def _edge_to(shop: ShopArrays, pool: _Pool, query: int, item: int) -> np.int64:
    step = pool.places[item, _EDGE]
    row = shop.spans[query, START] + step
    return row if step < shop.spans[query, LENGTH] and shop.edges[row, TARGET] == item else np.int64(NONE)


@inlined
def _borrow(shop: ShopArrays, pool: _Pool, query: int, similar: np.ndarray) -> int:
    """Notes what was bought with products like the query. Like the next two, it returns the end of `pool.touched`."""
    strongest, sales, end, trust = shop.strongest, shop.sales, 0, 0.01
    for other in similar:
        likeness = 0.0 if other == NONE else cosine(shop.vectors, query, other)
        if likeness < LEAST_LIKENESS or other == query:
            continue
        share = likeness**SHARPNESS / (sales[other] + DOUBT)
        trust += share * sales[other]
        for rank in range(strongest.shape[2]):
            item = strongest[other, 0, rank]
            if item == NONE:
                break
            end = _note(pool, BORROWED, item, share * strongest[other, 1, rank] / WEIGHT_UNIT, end)
    for item in pool.touched[:end]:
        pool.evidence[item, 0] /= trust
    return end


@inlined
def _inherit(shop: ShopArrays, pool: _Pool, query: int, candidates: np.ndarray, end: int) -> int:
    """Passes the candidates' evidence on to their heirs."""
    for item in candidates:
        edge = _edge_to(shop, pool, query, item)
        estate = (
            np.float32(0 if edge == NONE else shop.edges[edge, WEIGHT] * _per_sale(shop, query))
            + pool.evidence[item, 0]
        )
        for heir in shop.heirs[item]:
            likeness = 0.0 if heir == NONE or estate <= 0 else cosine(shop.vectors, item, heir)
            if likeness >= LEAST_LIKENESS:
                end = _note(pool, INHERITED, heir, likeness**SHARPNESS * estate, end)
    return end


@inlined
def _look_alike(shop: ShopArrays, pool: _Pool, query: int, end: int) -> int:
    """Notes the products that share rare words or phrases with the query."""
    (numbers, weights), holders = shop.terms, shop.holders
    for slot in range(lookalikes.WORDS, lookalikes.SLOTS):
        term, weight = numbers[query, slot], weights[query, slot]
        if term == NONE:
            continue
        if term < len(holders.starts) - 1:
            for row in range(holders.starts[term], holders.starts[term + 1]):
                end = _note(pool, ALIKE, holders.products[row], weight * holders.weights[row], end)
        link = holders.latest[term]
        while link:
            item, its_slot, link = holders.links[link, 0], holders.links[link, 1], holders.links[link, 2]
            if numbers[item, its_slot] == term:  # it may have changed again
                end = _note(pool, ALIKE, item, weight * weights[item, its_slot], end)
    return end


@inlined
def _note(pool: _Pool, kind: int, item: int, evidence: float, end: int) -> int:
    """It does not branch, since whether an item is new cannot be foreseen."""
    before, pool.touched[np.uint64(end)] = pool.evidence[np.uint32(item), kind - BORROWED], item
    pool.evidence[np.uint32(item), kind - BORROWED] = before + evidence
    return end + (before == 0)


@inlined
def _may_hold(shop: ShopArrays, query: int, item: int) -> bool:
    return item != query and shop.available[item] and shop.types[item] != shop.given_types[query]


@inlined
def _consider(
    shop: ShopArrays, pool: _Pool, query: int, kind: int, quotas: np.ndarray, race: _Race, item: int, score: float
) -> _Race:
    if score < race[1] or not _may_hold(shop, query, item):
        return race
    scores = pool.scores[kind, : quotas[kind]]
    held = offer(pool.best[kind, : quotas[kind]], scores, race[0], item, score, shop.hashes)
    return held, scores[-1] if held == len(scores) else _LEAST


@inlined
def _best(shop: ShopArrays, pool: _Pool, query: int, items: np.ndarray, kind: int, quotas: np.ndarray) -> np.int64:
    """Puts the items with the most of one kind of evidence into `pool.best`, and returns how many they are."""
    # Words say nothing of sales, so among look-alikes those that sell come first.
    factors, race = shop.appeal if kind == ALIKE else shop.rarity, (np.int64(0), _LEAST)
    for item in items:
        score = pool.evidence[np.uint32(item), kind - BORROWED] * factors[np.uint32(item)]
        race = _consider(shop, pool, query, kind, quotas, race, item, score)
    return race[0]


@inlined
def _take(
    shop: ShopArrays,
    pool: _Pool,
    found: Gathered,
    query: int,
    items: np.ndarray,
    count: np.int64,
    part: np.int64,
    end: int,
) -> int:
    """Makes candidates of the first `count` items that the query's list may hold. Returns the new end of the rows."""
    places, targets, parts = pool.places, found.targets, found.parts
    for item in items:
        if count > 0 and item != NONE and _may_hold(shop, query, item):
            count -= 1
            if places[item, _ROW] == 0:
                targets[end], parts[end] = item, 0
                end += 1
                places[item, _ROW] = end
            parts[places[item, _ROW] - 1] |= part
    return end

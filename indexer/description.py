"""Turns gathered candidates into the features that the fusion reads."""

from typing import NamedTuple

import numpy as np

from pcompanion.core.arrays import NONE
from pcompanion.core.compiled import inlined, loop, summing
from pcompanion.core.edges import (
    AFTER_VIEW,
    CO_CART,
    CO_PURCHASE,
    CO_VIEW,
    MAX_BASKETS_PER_PAIR,
    REPEATED,
    WEIGHT,
    WEIGHT_UNIT,
)
from pcompanion.indexer import lookalikes
from pcompanion.indexer.candidates import Gathered, ShopArrays
from pcompanion.indexer.dual_space import IN, OUT
from pcompanion.indexer.lookalikes import MARKS, Terms, are_near_copies, mark, overlap
from pcompanion.model import features as f
from pcompanion.model.text import DIMENSIONS
from pcompanion.model.weights import GRID


class Facts(NamedTuple):
    """By item, unless said."""

    totals: np.ndarray
    company: np.ndarray
    all_sales: float
    id_rank: np.ndarray
    prices: np.ndarray
    standings: np.ndarray
    duals: np.ndarray  # in steps of the grid
    dual_inputs: np.ndarray  # by query
    type_bases: np.ndarray  # these three by type
    type_places: np.ndarray
    projectors: np.ndarray


def describe(shop: ShopArrays, facts: Facts, queries: np.ndarray, found: Gathered) -> np.ndarray:
    """A row for each candidate. In memory it lies feature by feature, as the ranker reads it."""
    features = np.zeros((f.FEATURES, len(found.targets)), np.float32)
    _describe_counts(shop, facts, queries, found, features)
    _describe_listing(shop, facts, queries, found, features, np.zeros(MARKS, np.bool_))
    _describe_vectors(shop, facts, queries, found, features, np.zeros(facts.dual_inputs.shape[1], np.float32))
    return features.T


@inlined
def _above(value: float, least: float) -> float:
    """A logarithm that is 0 for no evidence, and starts to rise at `least`."""
    return np.log(np.float32(1 + value / least)) if value > 0 else 0.0


@inlined
def _shared(terms: Terms, a: int, b: int, slot: int) -> float:
    return terms.weights[a, slot] * (terms.numbers[a, slot] == terms.numbers[b, slot])


@loop
def _describe_counts(
    shop: ShopArrays, facts: Facts, queries: np.ndarray, found: Gathered, features: np.ndarray
) -> None:
    edges, sales, company, totals = shop.edges, shop.sales, facts.company, facts.totals
    targets, edge_rows, borrowed, inherited = found.targets, found.edge_rows, found.borrowed, found.inherited
    for place, a in enumerate(queries):
        views, carts = max(totals[a, CO_VIEW], 0) + 5, max(totals[a, CO_CART], 0) + 1
        for row in range(found.starts[place], found.starts[place + 1]):
            b, edge, weight = targets[row], edge_rows[row], 0.0
            if edge != NONE:
                # All repeats together add less than one basket, which orders the pairs that reach the bound.
                repeats = max(edges[edge, REPEATED], 0)
                baskets = max(edges[edge, CO_PURCHASE], 0)
                repeat_credit = repeats / (repeats + MAX_BASKETS_PER_PAIR)
                count = baskets + repeat_credit
                weight = max(edges[edge, WEIGHT], 0) / WEIGHT_UNIT
                weight += repeat_credit * (weight / baskets if baskets else 1)
                features[f.OWN_SHARE, row] = _above(weight / (company[a] + 1), 0.001)
                features[f.OWN_COUNT, row] = _above(count, 1)
                features[f.COUNT_SHARE, row] = _above(count / (sales[a] + 1), 0.005)
                features[f.REVERSE_SHARE, row] = _above(weight / (company[b] + 1), 0.001)
                features[f.VIEW_COUNT, row] = _above(edges[edge, CO_VIEW], 1)
                features[f.VIEW_SHARE, row] = _above(edges[edge, CO_VIEW] / views, 0.01)
                features[f.AFTER_VIEW_SHARE, row] = _above(edges[edge, AFTER_VIEW] / views, 0.005)
                features[f.CART_SHARE, row] = _above(edges[edge, CO_CART] / carts, 0.01)
            by_chance = company[a] * sales[b] / facts.all_sales
            features[f.LIFT, row] = np.log(np.float32((weight + 0.1) / (by_chance + 0.1)))
            features[f.BORROWED, row] = _above(borrowed[row], 0.001)
            features[f.INHERITED, row] = _above(inherited[row], 0.001)


@loop
def _describe_listing(
    shop: ShopArrays, facts: Facts, queries: np.ndarray, found: Gathered, features: np.ndarray, marks: np.ndarray
) -> None:
    terms, types, targets = shop.terms, shop.types, found.targets
    id_rank, prices, standings = facts.id_rank, facts.prices, facts.standings
    for place, a in enumerate(queries):
        start, end = found.starts[place], found.starts[place + 1]
        # This loop has no branches, so that many candidates' rows are fetched at once.
        for row in range(start, end):
            b = targets[row]
            features[f.SAME_TYPE, row] = types[a] == types[b]
            features[f.BRAND, row] = _shared(terms, a, b, lookalikes.BRAND)
            features[f.CATEGORY, row] = _shared(terms, a, b, lookalikes.CATEGORY)
            features[f.FIRST_WORD, row] = _shared(terms, a, b, lookalikes.FIRST_WORD)
            features[f.ID_GAP, row] = np.log(np.float32(max(abs(id_rank[a] - id_rank[b]), 1)))
            price_gap = abs(standings[a, f.PRICE] - standings[b, f.PRICE]) if prices[a] > 0 and prices[b] > 0 else 1
            features[f.PRICE_GAP, row] = _above(price_gap, 0.2)
            for field in range(f.STANDING):
                features[f.TARGET_STANDING + field, row] = standings[b, field]
        mark(terms, marks, a, True)
        for row in range(start, end):
            b = targets[row]
            features[f.WORDS, row] = overlap(terms, marks, a, b, lookalikes.WORDS, lookalikes.PHRASES)
            features[f.PHRASES, row] = overlap(terms, marks, a, b, lookalikes.PHRASES, lookalikes.SLOTS)
            is_copy = types[a] == types[b] and are_near_copies(features[f.WORDS, row], features[f.PHRASES, row])
            features[f.UNBOUGHT_COPY, row] = is_copy and features[f.OWN_COUNT, row] == 0
        mark(terms, marks, a, False)
        for field in range(f.OF_QUERY):
            column, value = features[f.QUERY_STANDING + field, start:end], standings[a, field]
            for row in range(len(column)):
                column[row] = value


@summing
def _describe_vectors(
    shop: ShopArrays, facts: Facts, queries: np.ndarray, found: Gathered, features: np.ndarray, mixed: np.ndarray
) -> None:
    vectors, types, targets, duals, inputs = shop.vectors, shop.types, found.targets, facts.duals, facts.dual_inputs
    bases, places, projectors, strongest = facts.type_bases, facts.type_places, facts.projectors, shop.strongest
    for place, a in enumerate(queries):
        # The mean IN vector of what it was bought with follows a product's first sales, which training has not seen.
        mixed[:], weight = 0, float(WEIGHT_UNIT)
        for rank in range(strongest.shape[2]):
            other, share = strongest[a, 0, rank], np.float32(strongest[a, 1, rank])
            if other != NONE:
                weight += strongest[a, 1, rank]
                for axis in range(len(mixed)):
                    mixed[axis] += share * np.float32(duals[other, IN, axis])
        for row in range(found.starts[place], found.starts[place + 1]):
            b = targets[row]
            a_type, b_type = types[a], types[b]
            lift = company_lift = type_distance = item_distance = likeness = np.float32(0)
            for axis in range(len(mixed)):
                lift += inputs[place, axis] * np.float32(duals[b, OUT, axis])
                company_lift += mixed[axis] * np.float32(duals[b, OUT, axis])
            for axis in range(bases.shape[1]):
                gap = bases[a_type, axis] - places[b_type, axis]
                type_distance += gap * gap
            for axis in range(DIMENSIONS):
                own, its = np.float32(vectors[a, axis]), np.float32(vectors[b, axis])
                gap = own * projectors[b_type, axis] - its
                item_distance, likeness = item_distance + gap * gap, likeness + own * its
            features[f.DUAL, row], features[f.COMPANY_DUAL, row] = lift / GRID, company_lift / (weight * GRID**2)
            features[f.LIKENESS, row], features[f.ITEM_DISTANCE, row] = likeness / GRID**2, item_distance / GRID**2
            features[f.TYPE_DISTANCE, row] = type_distance

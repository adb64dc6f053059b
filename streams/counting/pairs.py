"""The pair counts that sessions contribute, as docs/counts.md defines them."""

import numpy as np
import polars as pl

from pcompanion.core.arrays import distinct
from pcompanion.core.compiled import compiled
from pcompanion.core.edges import (
    AFTER_VIEW,
    CO_CART,
    CO_PURCHASE,
    CO_VIEW,
    REFUNDED,
    SOURCE,
    TARGET,
    WEIGHT,
    WEIGHT_UNIT,
    is_counted,
)
from pcompanion.core.settings import Settings

NEVER_VIEWED, NEVER_BOUGHT = 2**63 - 1, -(2**63)


def compute_pair_weight(basket_size: pl.Expr) -> pl.Expr:
    """Return the WEIGHT that a basket of `basket_size` products gives each of its pairs."""
    return (WEIGHT_UNIT / (basket_size.cast(pl.Int64) - 1).clip(1, WEIGHT_UNIT) + 0.5).cast(pl.Int64)


def count_pairs(visits: pl.DataFrame, items: int, settings: Settings) -> dict[int, np.ndarray]:
    """Each day's edges, summed over its sessions.

    `visits` has a row for each product of a session, as `touches.visits` makes them.
    A session with the sign -1 is taken back.
    """
    basket = ("session", "sign")
    viewed, bought = pl.col("first_view").is_not_null(), pl.col("last_purchase").is_not_null()
    carted = pl.col("first_cart").is_not_null()
    counted = (
        visits.lazy()
        .with_columns(views=viewed.sum().over(basket), purchases=bought.sum().over(basket))
        .with_columns(
            pl.when(pl.col("views") <= settings.max_viewed).then("first_view"),
            # A wholesaler's purchases go, and with them every purchase after a view.
            pl.when(pl.col("purchases") <= settings.max_bought).then("last_purchase"),
            carted=carted & (carted.sum().over(basket) <= settings.max_viewed),
        )
        .filter(viewed | bought | pl.col("carted") | pl.col("is_refunded"))
        .sort(basket)
        .select(
            "day",
            "product",
            "sign",
            "carted",
            "is_refunded",
            pl.col("first_view").fill_null(NEVER_VIEWED),
            pl.col("last_purchase").fill_null(NEVER_BOUGHT),
            weight=compute_pair_weight(pl.col("purchases")),
            basket=pl.struct(basket).rle_id(),
        )
        .cast(pl.Int64)
        .collect()
    )
    days, products, signs, carts, refunds, views, purchases, weights, baskets = (
        one.to_numpy(writable=True) for one in counted
    )
    sizes = np.bincount(baskets)
    starts = np.concatenate([[0], np.cumsum(sizes)])
    edges = np.empty((int(sizes @ sizes), SOURCE + 1), np.int32)
    day_of_edge = np.empty(len(edges), np.int32)
    order = np.argsort((days << 32) + products)
    found = _sum_pairs(
        order,
        days,
        products,
        signs,
        carts,
        refunds,
        views,
        purchases,
        weights,
        baskets,
        starts,
        items,
        edges,
        day_of_edge,
    )
    own_days = distinct(days)
    bounds = np.searchsorted(day_of_edge[:found], own_days.astype(np.int32))
    blocks = np.split(edges[:found], bounds)[1:]
    return {day: block for day, block in zip(own_days.tolist(), blocks, strict=True) if len(block)}


@compiled
def _sum_pairs(
    order: np.ndarray,
    days: np.ndarray,
    products: np.ndarray,
    signs: np.ndarray,
    carted: np.ndarray,
    is_refunded: np.ndarray,
    first_view: np.ndarray,
    last_purchase: np.ndarray,
    weights: np.ndarray,
    baskets: np.ndarray,
    starts: np.ndarray,
    items: int,
    edges: np.ndarray,
    day_of_edge: np.ndarray,
) -> int:
    """Walks the visits by day and product, and sums each product's pairs of that day into rows of `edges`."""
    place_of = np.zeros(items, np.int32)  # of a target among the edges being summed, from 1
    first = end = 0
    for step in range(len(order)):
        a = order[step]
        sign, a_viewed, a_bought = signs[a], first_view[a] != NEVER_VIEWED, last_purchase[a] != NEVER_BOUGHT
        for b in range(starts[baskets[a]], starts[baskets[a] + 1]):
            if place_of[products[b]] == 0:
                for field in range(CO_PURCHASE, SOURCE):
                    edges[end, field] = 0
                edges[end, TARGET], edges[end, SOURCE] = products[b], products[a]
                end += 1
                place_of[products[b]] = end - first
            row = first + place_of[products[b]] - 1
            if a_viewed and first_view[b] != NEVER_VIEWED:
                edges[row, CO_VIEW] += sign
            edges[row, CO_CART] += sign * carted[a] * carted[b]
            if a_bought and last_purchase[b] != NEVER_BOUGHT:
                edges[row, CO_PURCHASE] += sign
                edges[row, WEIGHT] += sign * weights[a]
            elif first_view[a] <= last_purchase[b]:
                edges[row, AFTER_VIEW] += sign
        edges[first + place_of[products[a]] - 1, REFUNDED] += sign * is_refunded[a]
        following = order[min(step + 1, len(order) - 1)]
        if following == a or days[following] != days[a] or products[following] != products[a]:
            for row in range(first, end):
                place_of[edges[row, TARGET]] = 0
                if is_counted(edges, row):
                    for field in range(SOURCE + 1):
                        edges[first, field] = edges[row, field]
                    day_of_edge[first] = days[a]
                    first += 1
            end = first
    return end

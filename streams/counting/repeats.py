"""The bound on one shopper's weight in the ranking, as corrections to the pair counts.

Of a shopper's baskets that hold a pair, only the latest MAX_BASKETS_PER_PAIR count. Each earlier one moves from
CO_PURCHASE to REPEATED, and loses its WEIGHT. The window drops the earliest baskets first, so expiry needs no update.
Likewise only the latest MAX_BASKETS_PER_PAIR refunded purchases of a product count in its REFUNDED.

A frame of purchases has a row for each product of a basket, with the columns user, session, product, day and
is_refunded.
"""

from collections.abc import Iterator
from enum import IntEnum

import numpy as np
import polars as pl

from pcompanion.core.arrays import groups
from pcompanion.core.compiled import compiled
from pcompanion.core.edges import (
    CO_PURCHASE,
    EDGE_FIELDS,
    MAX_BASKETS_PER_PAIR,
    REFUNDED,
    REPEATED,
    SOURCE,
    TARGET,
    WEIGHT,
)
from pcompanion.streams.counting.deltas import Deltas, merge_deltas
from pcompanion.streams.counting.pairs import compute_pair_weight

MAX_SHOPPER_SESSIONS = 200  # with a purchase, in the window
PURCHASE_BATCH_SIZE = 100_000
BASKET = ("user", "session")


class AccountKind(IntEnum):
    """What a user id stands for. The values are stored."""

    SHOPPER = 0
    SHARED = 1  # many customers, such as a till's walk-in account: every basket counts
    AUTOMATED = 2  # one order over and over: every basket is a repeat


def classify_accounts(purchases: pl.DataFrame, max_bought: int) -> pl.DataFrame:
    """Return `user` and `kind` for each user who has more than MAX_SHOPPER_SESSIONS sessions in `purchases`.

    An account is AUTOMATED if one pair, or one product alone, is in over half of its baskets.
    """
    session_count = pl.col("session").n_unique().over("user")
    rows = purchases.with_columns(session_count=session_count).filter(pl.col("session_count") > MAX_SHOPPER_SESSIONS)
    accounts = rows.select("user", kind=pl.lit(int(AccountKind.SHARED), pl.UInt8)).unique("user")
    is_majority = 2 * pl.len() > pl.col("session_count").first()
    common = (
        rows.with_columns(size=pl.len().over(BASKET))
        .filter(pl.col("size") <= max_bought)
        .filter(is_majority.over("user", "product"))
    )
    pairs = common.join(common.select(*BASKET, other="product"), on=BASKET)
    pairs = pairs.filter((pl.col("product") != pl.col("other")) | (pl.col("size") == 1))
    automated = pairs.filter(is_majority.over("user", "product", "other"))["user"].implode()
    return accounts.with_columns(
        kind=pl.when(pl.col("user").is_in(automated)).then(int(AccountKind.AUTOMATED)).otherwise("kind").cast(pl.UInt8)
    )


def prepare_baskets(purchases: pl.DataFrame, accounts: pl.DataFrame, max_bought: int, sign: int = 1) -> pl.DataFrame:
    """Return the rows of `purchases` that may be repeats, with the columns `weight`, `limit` and `sign` added.

    `accounts` has the `kind` of each `user` who is no SHOPPER. With `sign` -1 the corrections are taken back.
    """
    return (
        purchases.lazy()
        .join(accounts.lazy(), on="user", how="left")
        .filter(pl.col("kind").ne_missing(int(AccountKind.SHARED)))
        .with_columns(size=(~pl.col("is_refunded")).sum().over(BASKET))
        .filter((pl.col("size") <= max_bought) | pl.col("is_refunded"))
        .select(
            *BASKET,
            "product",
            "day",
            "is_refunded",
            weight=compute_pair_weight(pl.col("size")),
            limit=pl.when(pl.col("kind") == int(AccountKind.AUTOMATED)).then(0).otherwise(MAX_BASKETS_PER_PAIR),
            sign=sign,
        )
        .filter(pl.len().over("user", "product", "is_refunded") > pl.col("limit"))
        .collect()
    )


def count_repeats(baskets: pl.DataFrame, item_count: int) -> Deltas:
    """Return each day's corrections for the rows of `prepare_baskets`. Products are indexes below `item_count`."""
    is_refunded = baskets["is_refunded"]
    deltas = _count_repeated_pairs(baskets.filter(~is_refunded), item_count)
    return merge_deltas(deltas, _count_repeated_refunds(baskets.filter(is_refunded))) if is_refunded.any() else deltas


def _count_repeated_refunds(refunds: pl.DataFrame) -> Deltas:
    totals = (
        refunds.sort("day", descending=True)
        .filter(pl.int_range(pl.len()).over("user", "sign", "product") >= pl.col("limit"))
        .group_by("day", "product")
        .agg(pl.col("sign").sum())
        .filter(pl.col("sign") != 0)
    )
    edges = np.zeros((len(totals), len(EDGE_FIELDS)), np.int32)
    edges[:, SOURCE] = edges[:, TARGET] = totals["product"]
    edges[:, REFUNDED] = -totals["sign"]
    return {day: edges[indexes] for day, indexes in groups(totals["day"].to_numpy())}


def _count_repeated_pairs(baskets: pl.DataFrame, item_count: int) -> Deltas:
    if baskets.is_empty():
        return {}
    # Baskets of one day and weight are interchangeable, so the result does not depend on the session hashes.
    rows = baskets.sort("user", "sign", "day", "weight", "session", descending=True).select(
        "product",
        "day",
        "weight",
        "limit",
        "sign",
        basket=pl.struct(*BASKET, "sign").rle_id(),
        history=pl.struct("user", "sign").rle_id(),
    )
    products, days, weights, limits, signs, basket_indexes, histories = (
        column.to_numpy(writable=True) for column in rows.cast(pl.Int64)
    )
    basket_starts = np.concatenate([[0], np.cumsum(np.bincount(basket_indexes))])
    order = np.argsort((histories << 32) + products, kind="stable")
    sources, targets = _find_repeats(order, products, limits, histories, basket_indexes, basket_starts, item_count)
    totals = (
        pl.DataFrame(
            {
                "day": days[sources],
                "source": products[sources],
                "target": products[targets],
                "repeated": signs[sources],
                "weight": signs[sources] * weights[sources],
            }
        )
        .group_by("day", "source", "target")
        .sum()
        .filter((pl.col("repeated") != 0) | (pl.col("weight") != 0))
    )
    edges = np.zeros((len(totals), len(EDGE_FIELDS)), np.int32)
    edges[:, SOURCE] = totals["source"]
    edges[:, TARGET] = totals["target"]
    edges[:, REPEATED] = totals["repeated"]
    edges[:, CO_PURCHASE] = -totals["repeated"]
    edges[:, WEIGHT] = -totals["weight"]
    return {day: edges[indexes] for day, indexes in groups(totals["day"].to_numpy())}


def count_all_repeats(purchases: pl.DataFrame, item_count: int, max_bought: int) -> Iterator[tuple[int, np.ndarray]]:
    """Yield days and blocks of corrections for `purchases`, which has every purchase of each of its users."""
    baskets = prepare_baskets(purchases, classify_accounts(purchases, max_bought), max_bought)
    batch_count = len(baskets) // PURCHASE_BATCH_SIZE + 1
    for _, user_baskets in baskets.group_by(pl.col("user") % batch_count):
        yield from count_repeats(user_baskets, item_count).items()


@compiled
def _find_repeats(
    order: np.ndarray,
    products: np.ndarray,
    limits: np.ndarray,
    histories: np.ndarray,
    basket_indexes: np.ndarray,
    basket_starts: np.ndarray,
    item_count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the two row indexes of each repeated pair. `order` goes by history, then product, then latest first."""
    capacity = np.sum((basket_starts[1:] - basket_starts[:-1]) ** 2)
    sources = np.empty(capacity, np.int32)
    targets = np.empty(capacity, np.int32)
    pair_count = 0
    occurrences = np.zeros(item_count, np.int32)  # by target, within the run that `last_run` names
    last_run = np.zeros(item_count, np.int32)
    run = 0
    for step in range(len(order)):
        row = order[step]
        previous = order[step - 1]
        if step == 0 or histories[row] != histories[previous] or products[row] != products[previous]:
            run += 1
        for other in range(basket_starts[basket_indexes[row]], basket_starts[basket_indexes[row] + 1]):
            target = products[other]
            occurrences[target] = occurrences[target] + 1 if last_run[target] == run else 1
            last_run[target] = run
            if occurrences[target] > limits[row]:
                sources[pair_count] = row
                targets[pair_count] = other
                pair_count += 1
    return sources[:pair_count], targets[:pair_count]

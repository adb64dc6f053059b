"""Types that go together in one direction only: a case is for a phone, but a phone is not for a case.

Co-purchases are symmetric, so the direction comes from the order in which shoppers choose or, where that is not
known, from the main product being far dearer while the accessory also sells without it.
"""

import numpy as np
import polars as pl

from pcompanion.core.arrays import NONE, pair_keys, rows_in

FEWEST_BASKETS, MOST_BASKETS, LARGEST_BASKET = 10, 50_000, 12
LEAST_SHARE, LEAST_LIFT = 0.15, 2.0  # of the main product's baskets, for the other to be its accessory
FIRST_SHARE, DEARER, MORE_BASKETS = 0.85, 3.0, 1.3


def backward_types(purchases: pl.DataFrame) -> np.ndarray:
    """Rows of (accessory, main) types. `purchases` has session, type, chosen (a time) and price, in time order."""
    session = pl.col("session")
    choices = (
        purchases.filter(session.rle_id() + MOST_BASKETS > session.rle_id().max())
        .group_by("session", "type")
        .agg(pl.col("chosen").min(), pl.col("price").max())
        .filter(pl.len().over("session") <= LARGEST_BASKET)
    )
    types = choices.group_by("type").agg(baskets=pl.len(), price=pl.col("price").filter(pl.col("price") > 0).median())
    # Only what a shopper came for counts as first: a page may offer a phone's accessories in a fixed order.
    choices = choices.select("session", "type", came_for=pl.col("chosen") == pl.col("chosen").min().over("session"))
    together, before, after = pl.col("together"), pl.col("before"), pl.col("after")
    main_share = together / pl.col("baskets")
    sells_alone = pl.col("baskets_accessory") >= MORE_BASKETS * pl.col("baskets")
    timed = before + after
    is_first = (timed >= FEWEST_BASKETS) & (before >= FIRST_SHARE * timed + 0.5 * timed.sqrt())
    is_either_way = (timed >= FEWEST_BASKETS) & (before < 2 * after)
    is_dearer = (pl.col("price") >= DEARER * pl.col("price_accessory")).fill_null(False)
    return (
        choices.join(choices, on="session", suffix="_accessory")
        .filter(pl.col("type") != pl.col("type_accessory"))
        .group_by("type", "type_accessory")
        .agg(
            together=pl.len(),
            before=(pl.col("came_for") & ~pl.col("came_for_accessory")).sum(),
            after=(pl.col("came_for_accessory") & ~pl.col("came_for")).sum(),
        )
        .join(types, on="type")
        .join(types, left_on="type_accessory", right_on="type", suffix="_accessory")
        .filter(
            together >= FEWEST_BASKETS,
            together - 2 * together.sqrt() >= LEAST_SHARE * pl.col("baskets"),
            main_share >= (LEAST_LIFT * pl.col("baskets_accessory") / choices["session"].n_unique()).clip(0, 0.5),
            is_first | (is_dearer & sells_alone & ~is_either_way),
        )
        .select("type_accessory", "type")
        .sort(pl.all())
        .to_numpy()
    )


def are_among(first: np.ndarray, second: np.ndarray, types: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Whether the types of each first and second product are a row of `pairs`."""
    if not len(pairs):
        return np.zeros(len(first), np.bool_)
    return rows_in(np.sort(pair_keys(*pairs.T)), pair_keys(types[first], types[second])) != NONE

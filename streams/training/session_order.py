"""Orders sessions by start time and content, independently of the session and user hashes.

Those hashes are keyed per state, so an order that used them would give the same events different splits and models.
"""

import numpy as np
import polars as pl

from pcompanion.core.events import NOBODY


def order_sessions(visits: pl.DataFrame, product_hashes: np.ndarray) -> pl.DataFrame:
    """Return `visits` sorted by (start, tie_break, product), with sessions and users renumbered from 1 in that order.

    The new column `tie_break` hashes a session's start, its purchased products, and its occurrence number among the
    sessions with the same start and purchases. Identical baskets therefore fall on both sides of a cut, and a
    basket's `tie_break` does not depend on any different basket.
    """
    sessions = _sort_by_content(visits, product_hashes)
    occurrences = sessions.select(pl.int_range(pl.len()).over("start", "basket_hash")).to_series()
    tie_breaks = _combine_hashes(sessions["basket_hash"].to_numpy(), sessions["start"], occurrences)
    session_numbers = (
        sessions.with_columns(tie_break=tie_breaks)
        .sort("start", "tie_break")
        .select("session", "tie_break", number=pl.int_range(1, pl.len() + 1, dtype=pl.UInt64))
    )
    visits = visits.join(session_numbers, on="session").with_columns(session="number").drop("number")
    visits = visits.sort("session", "product")
    users = visits["user"].filter(visits["user"] != NOBODY).unique(maintain_order=True)
    user_numbers = pl.int_range(1, len(users) + 1, dtype=pl.UInt64, eager=True)
    return visits.with_columns(pl.col("user").replace(users, user_numbers))


def _sort_by_content(visits: pl.DataFrame, product_hashes: np.ndarray) -> pl.DataFrame:
    """Return one row per session, sorted by its purchases, then by all its visits, then by its users' visits.

    The user and session hashes only order sessions that are equal in all three, and hence interchangeable.
    """
    # The product NONE, of a capped session, indexes the appended 0.
    hashes = np.append(product_hashes, np.uint64(0))[visits["product"].to_numpy()]
    visits = visits.select(
        "session",
        "user",
        "start",
        basket_hash=hashes * visits["last_purchase"].is_not_null().to_numpy(),
        visit_hash=_combine_hashes(hashes, *visits.drop("session", "user", "product")),
    )
    session_hashes = visits.select(pl.col("visit_hash").bitwise_xor().over("session")).to_series()
    # A user's identical sessions would cancel under XOR. Sums of 32-bit terms neither cancel nor overflow.
    visits = visits.with_columns(user_term=_combine_hashes(visits["visit_hash"].to_numpy(), session_hashes) >> 32)
    user_hashes = visits.select(pl.when(pl.col("user") != NOBODY).then(pl.sum("user_term").over("user"))).to_series()
    return (
        visits.with_columns(user_hash=_combine_hashes(visits["visit_hash"].to_numpy(), user_hashes))
        .group_by("session")
        .agg(pl.col("start", "user").max(), pl.col("basket_hash", "visit_hash", "user_hash").bitwise_xor())
        .sort("basket_hash", "visit_hash", "user_hash", "user", "session")
    )


def _combine_hashes(hashes: np.ndarray, *columns: pl.Series) -> np.ndarray:
    """Mix each integer column into the uint64 `hashes` with SplitMix64. Model cards store results, so it is fixed."""
    for column in columns:
        hashes = hashes + column.fill_null(0).to_numpy().astype(np.uint64) + 0x9E3779B97F4A7C15
        hashes = (hashes ^ (hashes >> 30)) * 0xBF58476D1CE4E5B9
        hashes = (hashes ^ (hashes >> 27)) * 0x94D049BB133111EB
        hashes ^= hashes >> 31
    return hashes

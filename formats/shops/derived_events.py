"""Events that a reader derives from accepted ones. A rejected record derives none, and is reported once."""

from collections.abc import Callable

import polars as pl

from pcompanion.core.events import DUPLICATE_QUANTITY


class RejectLog:
    """Records which rows `check_events` rejects: it calls its `origin` argument for those rows only."""

    def __init__(self, get_origin: Callable[[int], str]) -> None:
        self._get_origin = get_origin
        self.indexes: set[int] = set()

    def record_reject(self, index: int) -> str:
        self.indexes.add(index)
        return self._get_origin(index)


def build_session_refunds(events: pl.DataFrame) -> pl.DataFrame:
    """Turn checked events into refunds in their `other_session_id`. A refund keeps its quantity."""
    return events.with_columns(
        event=pl.lit("refund", events["event"].dtype),
        session_id="other_session_id",
        order_id=pl.lit(None, pl.String),
        quantity=pl.when(pl.col("event") == "refund").then("quantity").otherwise(DUPLICATE_QUANTITY),
    )

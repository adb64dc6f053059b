"""Receipts that name a till and no shopper.

Tills reuse receipt numbers, and a refund selects purchases by order and user alone. So the till and the UTC day are
the receipt's `user_id`, and a return on a later day needs the `user_id` of the day of its sale.
"""

import polars as pl

from pcompanion.core.errors import PCompanionError
from pcompanion.core.events import CHECKED, TILL_USER_PREFIX, build_receipt_user

# A return whose sale is not in its file is applied to each of this many earlier days, at two refund events a day.
MAX_RETURN_DAYS = 120
MAX_UNMATCHED_RETURNS = 5_000  # in one file

_DAY = pl.col("timestamp").dt.date()
_RECEIPT = ("till", "day", "order_id")


def build_till_user(day: pl.Expr = _DAY) -> pl.Expr:
    return TILL_USER_PREFIX + pl.col("till") + " " + day.cast(pl.String)


def add_receipt_refunds(events: pl.DataFrame) -> pl.DataFrame:
    """Repeat each refund of a till's day for the user that its purchases are stored with since release 0.1.0."""
    refunds = events.filter(pl.col("event") == "refund", pl.col("user_id").str.starts_with(TILL_USER_PREFIX))
    return pl.concat([events, refunds.with_columns(user_id=build_receipt_user())])


class TillReturns:
    """Collects a file's sales and returns, which may be in any order, and matches them at its end."""

    def __init__(self) -> None:
        self._last_origin = ""
        self._sales: list[pl.DataFrame] = []
        self._returns: list[pl.DataFrame] = []

    def add_events(self, events: pl.DataFrame, last_origin: str) -> None:
        """Take checked events with the columns `till`, `is_anonymous`, `is_negative` and `is_stated_return`."""
        self._last_origin = last_origin
        receipts = events.filter(pl.col("till").is_not_null(), pl.col("order_id").is_not_null()).with_columns(day=_DAY)
        is_return = (pl.col("event") == "refund") & (pl.col("is_negative") | pl.col("is_stated_return"))
        is_sale = pl.col("event").is_in(["purchase", "refund"]) & ~is_return  # a voided line shows its receipt too
        self._sales.append(receipts.filter(is_sale).select(*_RECEIPT, "item_id", "user_id"))
        self._returns.append(receipts.filter(is_return))

    def build_refunds(self) -> pl.DataFrame:
        """Return the refunds of other days' and tills' sales. Each row's own event covers its own till and day."""
        if not any(map(len, self._returns)):
            return pl.DataFrame(schema=CHECKED)
        sales = pl.concat(self._sales)
        returns = pl.concat(self._returns).with_row_index("return_index")
        negative_rows = _exclude_new_receipts(returns.filter(~pl.col("is_stated_return")), sales)
        returns = pl.concat([negative_rows, returns.filter("is_stated_return")])
        matched = _match_latest_sales(returns, sales)
        unmatched = returns.filter("is_anonymous").join(matched, on="return_index", how="anti")
        # A return that names a shopper reaches that shopper's sale by its own event, and never another shopper's.
        matched = matched.filter(pl.col("is_anonymous") | pl.col("user_id").str.starts_with(TILL_USER_PREFIX))
        unmatched_negatives = unmatched.filter(~pl.col("is_stated_return"))
        if len(unmatched_negatives) > MAX_UNMATCHED_RETURNS:
            raise PCompanionError(
                f"The table that ends at {self._last_origin} has {len(unmatched_negatives):,} negative rows "
                f"whose sales it lacks; the limit is {MAX_UNMATCHED_RETURNS:,}. No return was applied to another day "
                "or till. Ingest the sales and their returns as one file."
            )
        ages = pl.DataFrame({"age": range(1, MAX_RETURN_DAYS + 1)})
        on_earlier_days = unmatched_negatives.join(ages, how="cross").with_columns(
            user_id=build_till_user(pl.col("day") - pl.duration(days="age"))
        )
        at_any_till = unmatched.filter("is_stated_return").with_columns(user_id=pl.lit(None, pl.String))
        return pl.concat(refunds.select(CHECKED.names()) for refunds in (matched, on_earlier_days, at_any_till))


def _exclude_new_receipts(returns: pl.DataFrame, sales: pl.DataFrame) -> pl.DataFrame:
    """Drop rows whose number their till issued that day: the day has a sale with that number or the one before it."""
    counter = pl.col("order_id").str.extract(r"([0-9]{1,18})$").cast(pl.Int64)
    series = pl.col("order_id").str.replace(r"[0-9]{1,18}$", "")
    return (
        returns.join(sales, on=_RECEIPT, how="anti")
        .with_columns(series=series, counter=counter)
        .join(
            sales.select("till", "day", series=series, counter=counter + 1),
            on=["till", "day", "series", "counter"],
            how="anti",
        )
        .drop("series", "counter")
    )


def _match_latest_sales(returns: pl.DataFrame, sales: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `returns` that have a sale, with that sale's `user_id`.

    Only a stated return matches another till's sale, and only if its own till has none.
    """
    sales = sales.join(returns, on="order_id", how="semi")
    # An empty `item_key` stands for the whole receipt.
    sales = pl.concat([sales.with_columns(item_key="item_id"), sales.with_columns(item_key=pl.lit(""))])
    sales = sales.sort("day", "till", "user_id")
    returns = returns.with_columns(item_key=pl.col("item_id").fill_null("")).drop("user_id").sort("day")

    def join_latest(rows: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
        return rows.join_asof(sales.select(*keys, "day", "user_id"), on="day", by=keys, check_sortedness=False)

    at_own_till = join_latest(returns, ["order_id", "item_key", "till"])
    remaining = at_own_till.filter("is_stated_return", pl.col("user_id").is_null()).drop("user_id")
    return pl.concat([at_own_till, join_latest(remaining, ["order_id", "item_key"])]).drop_nulls("user_id")

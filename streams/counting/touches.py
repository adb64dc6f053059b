"""What is kept of a session's events, and what the session viewed and bought by them.

A touch stands for all events of a session that differ only in time. Merging touches is a set union,
which is why order, batching and duplicates change nothing.
"""

import numpy as np
import polars as pl

from pcompanion.core.arrays import NONE
from pcompanion.core.events import DUPLICATE_QUANTITY, MICROSECONDS_A_DAY, NOBODY, Kind
from pcompanion.core.items import Names

TOUCH = np.dtype(
    [
        ("item", "<i4"),
        ("kind", "u1"),
        ("order", "<u8"),
        ("user", "<u8"),
        ("quantity", "<f8"),  # NaN where absent
        ("first", "<i8"),
        ("last", "<i8"),
    ]
)
FIELDS = ("item", "kind", "order", "user", "quantity", "first", "last")
MOST_TOUCHES = 10_000  # of one kind in a session; the longest real invoices have a tenth of that
_OF_A_KIND = ("session", "kind")


def touches_of(events: pl.DataFrame, items: Names) -> pl.DataFrame:
    """Anonymised events as touches."""
    quantity, numbers = pl.col("quantity").fill_null(np.nan), items.numbers(events["item_id"])
    return events.with_columns(quantity, item=numbers, first="time", last="time").select("session", *FIELDS)


def merged(*touches: pl.DataFrame) -> pl.DataFrame:
    """The union, sorted by session."""
    same = ("session", *FIELDS[:-2])
    return pl.concat(touches).group_by(same).agg(pl.col("first").min(), pl.col("last").max()).sort("session")


def capped(touches: pl.DataFrame) -> pl.DataFrame:
    """Too many touches of a kind become one without an item, which swallows all later ones and keeps their times."""
    if len(touches) <= MOST_TOUCHES and NONE not in touches["item"].to_numpy():
        return touches
    is_capped = touches.select(
        ((pl.len() > MOST_TOUCHES) | (pl.col("item") == NONE).any()).over(_OF_A_KIND)
    ).to_series()
    if not is_capped.any():
        return touches
    blank = {"item": NONE, "order": NOBODY, "user": NOBODY, "quantity": np.nan}
    blanks = (pl.lit(value, touches.schema[name]).alias(name) for name, value in blank.items())
    return merged(touches.filter(~is_capped), touches.filter(is_capped).with_columns(blanks))


def without_capped_ids(events: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """A crawler's million made-up item ids should not be given numbers, only to be swallowed by `capped`."""
    sessions = np.sort(events["session"].to_numpy())
    has_many = (sessions[MOST_TOUCHES:] == sessions[:-MOST_TOUCHES]).any()
    if not has_many and NONE not in stored["item"].to_numpy():
        return events
    full = stored.filter(item=NONE).select(_OF_A_KIND)
    if has_many:
        many = events.filter(pl.len().over("session") > MOST_TOUCHES).group_by(_OF_A_KIND).agg(pl.n_unique("item_id"))
        full = pl.concat([full, many.filter(pl.col("item_id") > MOST_TOUCHES).select(_OF_A_KIND)])
    if full.is_empty():
        return events
    is_full = pl.struct(_OF_A_KIND).is_in(full.to_struct().implode())
    return events.with_columns(item_id=pl.when(~is_full).then("item_id"))


def packed(touches: pl.DataFrame) -> bytes:
    rows = np.empty(len(touches), TOUCH)
    for field in FIELDS:
        rows[field] = touches[field].to_numpy()
    return rows.tobytes()


def unpacked(sessions: np.ndarray, values: list[bytes]) -> pl.DataFrame:
    rows = np.frombuffer(b"".join(values), TOUCH)
    lengths = np.fromiter(map(len, values), np.int64) // TOUCH.itemsize
    columns = {field: rows[field].copy() for field in FIELDS}
    return pl.DataFrame({"session": np.repeat(sessions.astype(np.uint64), lengths), **columns})


def visits(touches: pl.DataFrame, order_refunds: pl.DataFrame, group_of: np.ndarray) -> pl.DataFrame:
    """A row for each product of a session.

    The columns are session, product, first_view, first_cart, last_purchase, is_refunded, user, start, day and sign (1).
    """
    kind = pl.col("kind")
    has_item = pl.col("item") != NONE
    return (
        _mark_purchases(touches, order_refunds, group_of)
        .lazy()
        .with_columns(
            first_view=pl.when(kind == int(Kind.VIEW), has_item).then("first"),
            first_cart=pl.when(kind == int(Kind.CART), has_item).then("first"),
            last_purchase=pl.when("is_bought").then("last"),
        )
        .group_by("session", "product")
        .agg(
            pl.col("first_view", "first_cart").min(),
            pl.col("last_purchase", "user").max(),
            is_refunded=pl.col("is_sale").max(),
            start=pl.col("first").min(),
        )
        .with_columns(pl.col("start").min().over("session"), pl.col("is_refunded") & pl.col("last_purchase").is_null())
        .with_columns(day=pl.col("start") // MICROSECONDS_A_DAY, sign=pl.lit(1, pl.Int8))
        .collect()
    )


def list_shopper_purchases(touches: pl.DataFrame, order_refunds: pl.DataFrame, group_of: np.ndarray) -> pl.DataFrame:
    """Return user, session, product, day and is_refunded for each product that a named user purchased in a session.

    The day is that of the user's first purchase there: a shopper's Kafka partition gets no other events but refunds.
    """
    kinds = touches["kind"].to_numpy()
    touches = touches.filter((touches["user"].to_numpy() != NOBODY) | (kinds == Kind.REFUND))
    return (
        _mark_purchases(touches, order_refunds, group_of)
        .lazy()
        .filter("is_sale")
        .with_columns(day=pl.col("first").min().over("user", "session") // MICROSECONDS_A_DAY)
        .group_by("user", "session", "product", "day")
        .agg(is_refunded=~pl.col("is_bought").any())
        .collect()
    )


def _mark_purchases(touches: pl.DataFrame, order_refunds: pl.DataFrame, group_of: np.ndarray) -> pl.DataFrame:
    """Add the columns `product`, `is_sale` (a purchase of some units) and `is_bought` (a sale, not refunded)."""
    touches = touches.with_row_index("touch")
    items = touches["item"].to_numpy()
    groups = np.full(len(items), NONE, np.int32)
    groups[items != NONE] = group_of[items[items != NONE]]
    kinds = touches["kind"].to_numpy()
    is_sale = (kinds == Kind.PURCHASE) & (items != NONE) & ~(touches["quantity"].to_numpy() <= 0)
    is_bought = is_sale.copy()
    if len(order_refunds):
        is_bought[_undone(touches.filter(is_bought), order_refunds, "order").to_numpy()] = False
    if Kind.REFUND in kinds:
        own_refunds = touches.filter(kinds == Kind.REFUND).with_columns(user=NOBODY)
        is_bought[_undone(touches.filter(is_bought), own_refunds, "session").to_numpy()] = False
        if len(duplicate_refunds := own_refunds.filter(quantity=DUPLICATE_QUANTITY)):
            is_sale[_undone(touches.filter(is_sale), duplicate_refunds, "session").to_numpy()] = False
    return touches.with_columns(product=np.where(groups == NONE, items, groups), is_bought=is_bought, is_sale=is_sale)


def _undone(purchases: pl.DataFrame, refunds: pl.DataFrame, shared: str) -> pl.Series:
    refunds = refunds.filter(pl.col(shared).is_in(purchases[shared].implode()))  # they may be a year's
    if refunds.is_empty():
        return purchases["touch"].clear()
    user, units = pl.col("user_refunded"), pl.col("quantity_refunded")
    refunds = refunds.select(shared, "item", "user", "quantity").unique()
    # Two joins, so that a till's thousands of purchases and refunds do not all meet each other.
    of_an_item = purchases.join(refunds, on=[shared, "item"], suffix="_refunded")
    of_any_item = purchases.join(refunds.filter(item=NONE).drop("item"), on=shared, suffix="_refunded")
    return pl.concat([of_an_item, of_any_item]).filter(
        (user == pl.col("user")) | (user == NOBODY) | (pl.col("user") == NOBODY),
        units.is_nan() | (pl.col("quantity").fill_nan(1) <= units.abs()),
    )["touch"]

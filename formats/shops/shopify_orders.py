"""Shopify's order export. Its lines name no product id, and its refunds no line."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from pcompanion.core.events import CHECKED
from pcompanion.core.rejects import Checked
from pcompanion.formats.layouts import Layout
from pcompanion.formats.shops.derived_events import build_session_refunds
from pcompanion.formats.shops.order_rows import Orders, check_lines, people_unnamed
from pcompanion.formats.shops.payments import FAILED_PATTERN, PENDING_PATTERN, apply_payment_states
from pcompanion.formats.shops.shopify_lines import shopify_line
from pcompanion.formats.shops.shopify_sessions import list_sessions
from pcompanion.formats.tables import Table

UNDONE = ("refunded", "voided")  # financial states
_HEADINGS = {
    "order_id": "name",
    "number": "id",
    "timestamp": "createdat paidat",
    "user_id": "email",
    "status": "financialstatus",
    "cancelled_at": "cancell?edat",
    "title": "lineitemname",
    "line_sku": "lineitemsku",
    "quantity": "lineitemquantity",
    "requires_shipping": "lineitemrequiresshipping",
    "vendor": "vendor",
}
_NUMBER = pl.col("number").str.extract(r"^(\d+)(?:\.0)?$")
_COPY_COLUMNS = ("name", "number", "timestamp", "user_id", "is_reversal")  # the arguments of `list_sessions`
_LINE = {"title": "name", "line_sku": "sku", "requires_shipping": "requires_shipping", "vendor": "vendor"}


def _read(tables: Iterator[Table]) -> Iterator[Checked[pl.DataFrame]]:
    orders = Orders(["number", "status", "cancelled_at"])
    for table in tables:
        lines = orders.filled(table.texts(list(_HEADINGS)), table).with_row_index("row")
        fields = [name for name in _LINE if name in table.columns]
        distinct = lines.select(fields).unique(maintain_order=True)
        read = [shopify_line(dict(zip(map(_LINE.__getitem__, fields), row, strict=True))) for row in distinct.rows()]
        distinct = distinct.with_columns(
            item_id=pl.Series(
                [line.sightings[0].item_id if line.sightings else None for line in read], dtype=pl.String
            ),
            left_out_as=pl.Series([line.left_out_as for line in read], dtype=pl.String),
        )
        lines = lines.join(distinct, on=fields, how="left", nulls_equal=True, maintain_order="left")
        checked = _check_orders(_add_order_fields(lines), table)
        bought = set(checked.records["item_id"].unique())
        sightings = (line.sightings for line in read if line.sightings and line.sightings[0].item_id in bought)
        yield replace(checked, sightings=[seen for some in sightings for seen in some])


def _add_order_fields(lines: pl.DataFrame) -> pl.DataFrame:
    status = pl.col("status").fill_null("")
    is_undone = status.str.to_lowercase().is_in(UNDONE) | pl.col("cancelled_at").is_not_null()
    has_failed = status.str.contains(FAILED_PATTERN) & ~is_undone
    # The number is all that a refund's webhook names. A spreadsheet may have rounded it.
    number = pl.when(~_NUMBER.str.contains(r"^\d{5,}0{6}$")).then(_NUMBER)
    return lines.with_columns(
        name="order_id",
        number=number,
        order_id=pl.coalesce(number, "order_id"),
        user_id=people_unnamed(lines["user_id"]),
        is_reversal=is_undone | has_failed,
        has_failed=has_failed,
        is_pending=status.str.contains(PENDING_PATTERN),
    )


def _check_orders(lines: pl.DataFrame, table: Table) -> Checked[pl.DataFrame]:
    """A reversal refunds its lines in the order's sessions, and the whole order by its id if it has one."""
    lines, other_sessions = _assign_sessions(lines)
    line_events = lines.with_columns(
        pl.when(~pl.col("is_reversal")).then(pl.col("order_id", "quantity")).name.keep(),
        event=pl.when("is_reversal").then(pl.lit("refund")).otherwise(pl.lit("purchase")),
    )
    # Without `user_id`: an id is unique among all shops, and another copy may have another e-mail address.
    order_refunds = (
        lines.filter("is_reversal", pl.col("number").is_not_null(), ~pl.col("is_broken"))
        .unique(["number", "has_failed"], keep="first", maintain_order=True)
        .select("row", "timestamp", "order_id", "has_failed", event=pl.lit("refund"))
    )
    unchecked = pl.concat([line_events, order_refunds], how="diagonal")
    checked = check_lines(unchecked, table, ["copy_index", "is_pending", "has_failed"])
    events = apply_payment_states(checked.records)
    session_refunds = build_session_refunds(events.join(other_sessions, on="copy_index", maintain_order="left_right"))
    records = pl.concat(part.select(CHECKED.names()) for part in (events, session_refunds))
    return replace(checked, records=records, derived_count=len(session_refunds))


def _assign_sessions(lines: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Add `copy_index` and `session_id` to `lines`. Also return each `copy_index` with its `other_session_id`s."""
    copies = lines.select(_COPY_COLUMNS).unique(maintain_order=True)
    arguments = copies.with_columns(pl.col("timestamp").cast(pl.String)).iter_rows()
    sessions = [list_sessions(*row) for row in arguments]
    own_sessions = pl.Series([next(iter(session_ids), None) for session_ids in sessions], dtype=pl.String)
    copies = copies.with_columns(session_id=own_sessions).with_row_index("copy_index")
    other_sessions = pl.DataFrame(
        {
            "copy_index": [index for index, session_ids in enumerate(sessions) for _ in session_ids[1:]],
            "other_session_id": [session_id for session_ids in sessions for session_id in session_ids[1:]],
        },
        {"copy_index": copies["copy_index"].dtype, "other_session_id": pl.String},
    )
    return lines.join(copies, on=_COPY_COLUMNS, how="left", nulls_equal=True, maintain_order="left"), other_sessions


LAYOUT = Layout("shopify-orders", _HEADINGS, _read, required=(("order_id",), ("timestamp",), ("title", "line_sku")))

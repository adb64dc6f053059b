"""Any table with a row for each product of an order, under the headings that shops and tills usually give."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from pcompanion.core.errors import PCompanionError
from pcompanion.core.events import CHECKED
from pcompanion.core.fees import is_fee
from pcompanion.core.rejects import Checked
from pcompanion.core.sightings import Sighting
from pcompanion.formats.layouts import Layout
from pcompanion.formats.shops import headings
from pcompanion.formats.shops.order_rows import Orders, blanked, check_lines, people_unnamed
from pcompanion.formats.shops.payments import FAILED_PATTERN, PAID_PATTERN, PENDING_PATTERN, apply_payment_states
from pcompanion.formats.shops.tills import TillReturns, add_receipt_refunds, build_till_user
from pcompanion.formats.shops.values import NOBODIES, a_text, an_id
from pcompanion.formats.tables import BATCH_ROWS, Table

_IDS = ("item_id", "sku")
_TEXTS = ("title", "type", "category", "brand")
_EVENTS = {
    "view": "view|viewed|viewitem|productview|productviewed|detail",
    "cart": "cart|addtocart|addedtocart|productadded",
    "purchase": "purchase|purchased|buy|order|ordercompleted|transaction|sales?|sold|payment",
    "refund": "refund|refunded|return|returned|cancell?(ed|ation)?",
}
_UNDONE = (
    r"(?i)^(wc-)?(cancell?ed( by .*)?|refund(ed)?|return(ed)?|void(ed)?|trash"
    r"|storniert|(rück)?erstattet|annul[eé]e?|rembours[eé]e?|cancelado|reembolsado|annullato|geannuleerd)$"
)
_STATES = ("order_status", "payment_status", "status", "line_type")
_RETURN_PATTERN = "(?i)^(refund|return)(ed)?$"
_EXTRA_COLUMNS = ("till", "is_pending", "has_failed", "is_stated_return")


def _read(tables: Iterator[Table]) -> Iterator[Checked[pl.DataFrame]]:
    orders = Orders(["order_status", "payment_status", "till"], ["status"])
    till_returns = TillReturns()
    sighted: set[tuple[str | None, ...]] = set()
    for table in tables:
        lines = table.texts(list(headings.ORDER_LINE))
        people = people_unnamed(lines.select(blanked("person", NOBODIES)).to_series())
        lines = orders.filled(
            lines.with_columns(user_id=pl.coalesce(blanked("user_id", NOBODIES), people, "user_id", "person")), table
        )
        lines = lines.with_row_index("row").with_columns(
            blanked("session_id"),
            item_id=pl.coalesce(map(blanked, (*_IDS, "title"))),
            name=pl.coalesce("title", *_IDS),
            event=_event("event" in table.columns),
            is_stated_return=_match_any(("event", "line_type"), _RETURN_PATTERN),
        )
        lines = _add_payment_states(lines)
        if table.columns.keys().isdisjoint([*_IDS, "title"]):
            _check_only_refunds(lines, table)
        is_blank = pl.coalesce(map(blanked, (*_IDS, "title"))).is_null() & pl.col("name").is_not_null()  # such as NONE
        lines = lines.with_columns(left_out_as=pl.when(_are_fees(lines) | is_blank).then("name"))
        checked = check_lines(lines, table, _EXTRA_COLUMNS)
        events = _assign_till_users(_with_returns(apply_payment_states(checked.records)))
        if "till" in table.columns and len(events):
            till_returns.add_events(events, table.origin(table.height - 1))
        records = add_receipt_refunds(events.select(CHECKED.names()))
        sightings = _sightings(lines, events, sighted)
        yield replace(checked, records=records, derived_count=len(records) - len(events), sightings=sightings)
    for refunds in till_returns.build_refunds().iter_slices(BATCH_ROWS):
        records = add_receipt_refunds(refunds)
        yield Checked(records, derived_count=len(records))


def _match_any(column_names: Sequence[str], pattern: str) -> pl.Expr:
    return pl.any_horizontal(pl.col(column_names).str.contains(pattern)).fill_null(False)


def _add_payment_states(lines: pl.DataFrame) -> pl.DataFrame:
    """A payment fails for the whole order, whose lines may have been edited since it was pending."""
    has_failed = (pl.col("event") == "purchase") & _match_any(_STATES, FAILED_PATTERN)
    return lines.with_columns(
        event=pl.when(has_failed).then(pl.lit("refund")).otherwise("event"),
        item_id=pl.when(~has_failed | pl.col("order_id").is_null()).then("item_id"),
        has_failed=has_failed,
        is_pending=_match_any(_STATES, PENDING_PATTERN) & ~_match_any(_STATES, PAID_PATTERN),
    )


def _check_only_refunds(lines: pl.DataFrame, table: Table) -> None:
    if len(sales := lines.filter(pl.col("event") != "refund", ~pl.col("is_broken"))):
        raise PCompanionError(
            f"{table.origin(sales['row'][0])} is no refund, and the table has no column item_id or sku or title. "
            "If one of its columns is that, say so: --column item_id=HEADING"
        )


def _event(is_stated: bool) -> pl.Expr:
    event = pl.lit("purchase")
    if is_stated:
        word = pl.col("event").str.to_lowercase().str.replace_all(r"[\s_-]", "")
        known = (pl.when(word.str.contains(f"^({words})$")).then(pl.lit(kind)) for kind, words in _EVENTS.items())
        event = pl.coalesce(*known, "event")
    is_undone = _match_any(_STATES, _UNDONE)
    return pl.when(is_undone & (event == "purchase")).then(pl.lit("refund")).otherwise(event)


def _are_fees(lines: pl.DataFrame) -> pl.Expr:
    names = list(filter(is_fee, lines["name"].drop_nulls().unique().to_list()))
    kind = pl.coalesce(blanked("type"), blanked("category"))
    doubted = lines.filter(pl.col("name").is_in(names)).select("row", "name", kind)
    return pl.col("row").is_in([row for row, *described in doubted.rows() if is_fee(*described)])


def _assign_till_users(events: pl.DataFrame) -> pl.DataFrame:
    is_anonymous = pl.col("user_id").is_null()
    is_receipt = is_anonymous & pl.col("order_id").is_not_null()
    return events.with_columns(
        user_id=pl.when(is_receipt).then(build_till_user()).otherwise("user_id"), is_anonymous=is_anonymous
    )


def _with_returns(events: pl.DataFrame) -> pl.DataFrame:
    is_negative = pl.col("quantity").fill_null(1) < 0
    is_return = (pl.col("event") == "purchase") & is_negative
    return events.with_columns(
        event=pl.when(is_return).then(pl.lit("refund", events["event"].dtype)).otherwise("event"),
        is_negative=is_negative,
    )


def _sightings(lines: pl.DataFrame, events: pl.DataFrame, sighted: set[tuple[str | None, ...]]) -> list[Sighting]:
    """Of what was sold. A return's line may have a note in place of the name."""
    sold = lines.filter(
        pl.col("item_id").is_in(events["item_id"].drop_nulls().unique().implode()),
        (pl.col("event") != "refund") & (pl.col("title").is_not_null() | (pl.col("event") == "purchase")),
        ~pl.col("quantity").str.starts_with("-").fill_null(False),
        pl.col("left_out_as").is_null() & ~pl.col("is_broken"),
    )
    news = [
        row for row in sold.select(*_IDS, "group_id", *_TEXTS).unique(maintain_order=True).rows() if row not in sighted
    ]
    sighted.update(news)
    return [
        seen for item_id, sku, group_id, *texts in news for seen in _seen(item_id, an_id(sku), an_id(group_id), texts)
    ]


def _seen(item_id: str, sku: str | None, group_id: str | None, texts: list[str | None]) -> Iterator[Sighting]:
    title, kind, category, brand = map(a_text, texts)
    group_id = None if group_id in (item_id, "0") else group_id
    other_ids = (sku,) if sku and sku != item_id else ()
    yield Sighting(item_id, title, kind, category, brand, other_ids, group_id, is_known_by_name=item_id == title)
    if group_id:
        yield Sighting(group_id, title, kind, category, brand)


LAYOUT = Layout(
    "order-lines",
    headings.ORDER_LINE,
    _read,
    required=(("timestamp",), ("order_id", "session_id", "user_id", "person")),
    # Without one of the last three, the rows may as well be views.
    signs=((*_IDS, "title", *_STATES), ("order_id", "event", "quantity")),
)

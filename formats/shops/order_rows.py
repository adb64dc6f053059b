"""What tables of order lines share: cells that only an order's first line has, and the way to checked events."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from pcompanion.core.event_checks import EVENT_READERS, check_events
from pcompanion.core.events import EVENT
from pcompanion.core.rejects import Checked
from pcompanion.formats.shops.derived_events import RejectLog
from pcompanion.formats.shops.values import BLANKS, NOBODIES, unnamed
from pcompanion.formats.tables import Table

_order, _time, _user = pl.col("order_id"), pl.col("timestamp"), pl.col("user_id")


class Orders:
    """Fills in the blanks on an order's later lines, which may be in the next batch."""

    def __init__(self, shared: Sequence[str], inherited: Sequence[str] = ()) -> None:
        self._shared = shared  # fields of the whole order, beside its id, time and shopper
        self._inherited = inherited  # fields of a line, which one without a date takes from above
        self._last_line: list[pl.DataFrame] = []

    def filled(self, lines: pl.DataFrame, table: Table) -> pl.DataFrame:
        is_broken = pl.int_range(pl.len()).is_in(list(table.broken))
        lines = lines.with_columns(blanked("order_id", (*BLANKS, "0")), is_broken=is_broken)
        carried, lines = len(self._last_line), pl.concat([*self._last_line, lines], how="vertical_relaxed")
        if lines["timestamp"].has_nulls():
            # Only a line without a date of its own can be taken to go on from the one above.
            is_bare = _time.is_null() & _order.is_null() & _user.is_null() & ~pl.col("is_broken")
            is_undated = lines["timestamp"].is_null()
            above = pl.when(~is_bare).then(pl.int_range(pl.len())).forward_fill()
            lines = lines.with_columns(pl.col("order_id", "timestamp", "user_id").gather(above))
            lines = lines.with_columns(
                pl.when(_order.is_null()).then(_time).otherwise(_time.forward_fill().over(_order))
            )
            lines = lines.with_columns(
                pl.when(is_undated).then(pl.col(name).forward_fill().over(_order, _time)).otherwise(name)
                for name in self._inherited
            )
        lines = _spread(_spread(lines, ["user_id"], [_order, _time]), self._shared, [_order, _time, _user])
        self._last_line = [lines.tail(1)] if len(lines) else []
        return lines[carried:].with_columns(blanked("user_id", NOBODIES))  # only now: a guest is no blank to fill


def blanked(name: str, blanks: Sequence[str] = BLANKS) -> pl.Expr:
    return pl.when(~pl.col(name).str.to_lowercase().is_in(blanks)).then(name).alias(name)


def people_unnamed(people: pl.Series) -> pl.Series:
    distinct = people.drop_nulls().unique()
    return people.replace_strict(distinct, list(map(unnamed, distinct)), default=None, return_dtype=pl.String)


def check_lines(events: pl.DataFrame, table: Table, extra_columns: Sequence[str]) -> Checked[pl.DataFrame]:
    """Besides the events' fields, `events` has each one's `row` of the table, and `left_out_as` if it is no product.

    The accepted records keep their `extra_columns`.
    """
    is_kept = pl.col("left_out_as").is_null() | pl.col("row").is_in(list(table.broken))
    left_out, events = Counter(events.filter(~is_kept)["left_out_as"]), events.filter(is_kept)
    rows = events["row"]
    broken = {place: table.broken[rows[place]] for place in rows.is_in(list(table.broken)).arg_true()}
    columns = {name: events[name] for name in EVENT_READERS if name in events.columns}
    reject_log = RejectLog(lambda index: table.origin(rows[index]))
    checked = check_events(columns, reject_log.record_reject, broken, table.readers(EVENT_READERS))
    is_accepted = pl.col("event").is_in(EVENT.categories.implode()) & ~pl.int_range(pl.len()).is_in(reject_log.indexes)
    extras = events.select(pl.col(extra_columns).filter(is_accepted))
    return replace(checked, records=checked.records.hstack(extras), left_out=left_out)


def _spread(lines: pl.DataFrame, names: Sequence[str], order: list[pl.Expr]) -> pl.DataFrame:
    """Not from the line above, since a spreadsheet may have sorted them."""
    return lines.with_columns(
        pl.when(_order.is_null()).then(name).otherwise(pl.col(name).forward_fill().backward_fill().over(order))
        for name in names
        if 0 < lines[name].null_count() < len(lines)
    )

"""Columns of raw values as checked events.

Polars converts the values that are spelled in the usual way. Each value that it leaves goes to its field's
reader, which has the last word and names the fault.
"""

import time
from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

from pcompanion.core.checks import MAX_ID_BYTES, Fault, Reader, read_id, read_number, read_text
from pcompanion.core.events import CHECKED, MICROSECONDS_A_DAY
from pcompanion.core.rejects import Checked, EventOrigins, rejected
from pcompanion.core.timestamps import EARLIEST, read_timestamp, usual_iso_times, usual_unix_times

Column = pl.Series | list[Any]  # a Series holds text, integers, datetimes in microseconds, or nested values

_IDS = ("item_id", "session_id", "user_id", "order_id")
EVENT_READERS: Mapping[str, Reader] = {
    "event": lambda value: (read_text(value) or "").lower() or None,
    "timestamp": read_timestamp,
    **dict.fromkeys(_IDS, read_id),
    "quantity": read_number,
}

_time, _event = pl.col("timestamp"), pl.col("event")
_USUAL = [
    pl.when(_event.str.contains("^[a-z_]+$")).then(_event),
    *(pl.when(pl.col(name).str.len_bytes().is_between(1, MAX_ID_BYTES)).then(name) for name in _IDS),
    pl.col("quantity").cast(pl.Int64, strict=False).cast(pl.Float64),
]
_ISO_TIMES, _UNIX_TIMES = usual_iso_times(_time), usual_unix_times(_time)
_stands_alone = (_event == "refund") & pl.col("order_id").is_not_null()
_NEEDS = {
    "event is missing": _event.is_not_null(),
    "timestamp is missing": _time.is_not_null(),
    "timestamp is before the year 1": _time >= EARLIEST,
    "item_id is missing": pl.col("item_id").is_not_null() | _stands_alone,
    "session_id, order_id and user_id are all missing": pl.any_horizontal(pl.col(_IDS[1:]).is_not_null()),
}
_AS_CHECKED = [pl.col(name).cast(dtype, strict=False) for name, dtype in CHECKED.items()]


def check_events(
    columns: Mapping[str, Column],
    origin: Callable[[int], str],
    broken: Mapping[int, str],
    readers: Mapping[str, Reader] = EVENT_READERS,
) -> Checked[pl.DataFrame]:
    """`columns` may lack any field but `event`. `broken` has the cause for each row that did not parse."""
    events, causes = _converted(columns, readers)
    latest = time.time_ns() // 1_000 + MICROSECONDS_A_DAY
    needs = _NEEDS | {"timestamp is more than a day in the future": _time <= latest}
    marked = events.select(*_AS_CHECKED, complete=pl.all_horizontal(needs.values()).fill_null(False))
    complete = marked.drop_in_place("complete")
    if not (causes or broken or marked["event"].has_nulls()) and complete.all():
        return Checked(marked, origins=[EventOrigins(marked["item_id"], origin)])

    other_kind = (marked["event"].is_null() & events["event"].is_not_null()).scatter(list(broken), False)
    refused = (~complete).scatter(sorted(causes.keys() | broken.keys()), True) & ~other_kind
    rejects = []
    rows = refused.arg_true()
    records = zip(*(_values_at(column, rows) for column in columns.values()), strict=True)
    for row, record, met in zip(rows, records, events[rows].select(**needs).iter_rows(), strict=True):
        cause = broken.get(row) or causes.get(row) or list(needs)[met.index(False)]
        rejects.append(rejected(origin(row), cause, dict(zip(columns, record, strict=True))))
    origins = EventOrigins(marked["item_id"].clone().scatter((refused | other_kind).arg_true(), None), origin)
    return Checked(marked.filter(~(refused | other_kind)), rejects, int(other_kind.sum()), origins=[origins])


def _converted(columns: Mapping[str, Column], readers: Mapping[str, Reader]) -> tuple[pl.DataFrame, dict[int, str]]:
    """Every field in its type, null where it is at fault, and the first fault of each row."""
    absent = [None] * len(columns["event"])
    given = pl.DataFrame([_as_series(name, columns.get(name, absent)) for name in readers])
    events = given.select(*_USUAL, timestamp=_usual_times(given["timestamp"]))
    causes: dict[int, str] = {}
    for name, reader in readers.items():
        if events[name].null_count() == given[name].null_count():
            continue
        rows = (events[name].is_null() & given[name].is_not_null()).arg_true()
        values = []
        for row, value in zip(rows.to_list(), _values_at(columns[name], rows), strict=True):
            try:
                values.append(reader(value))
            except Fault as fault:
                values.append(None)
                causes.setdefault(row, f"{name} {fault}")
        events = events.with_columns(events[name].scatter(rows, pl.Series(values, dtype=events[name].dtype)))
    return events, causes


def _values_at(column: Column, rows: pl.Series) -> list[Any]:
    if isinstance(column, list):
        return [column[row] for row in rows.to_list()]
    # As text, because Python's datetime cannot hold the years that get an event rejected.
    return (column[rows].cast(pl.String) if column.dtype == pl.Datetime else column[rows]).to_list()


def _usual_times(times: pl.Series) -> pl.Expr:
    if times.dtype == pl.Datetime:
        return _time.dt.epoch("us")
    return _ISO_TIMES if times.str.contains(":", literal=True).all() else pl.coalesce(_UNIX_TIMES, _ISO_TIMES)


def _as_series(name: str, column: Column) -> pl.Series:
    """The column as text. A value with no plain text of its own becomes "", which no expression accepts."""
    if isinstance(column, pl.Series) and not column.dtype.is_nested():
        return (column if name == "timestamp" and column.dtype == pl.Datetime else column.cast(pl.String)).alias(name)
    if not set(map(type, column)) <= {str, type(None)}:
        column = [v if v is None or type(v) is str else str(v) if type(v) is int else "" for v in column]
    try:
        return pl.Series(name, column, pl.String)
    except UnicodeError:
        return pl.Series(name, [text if text is None or text.isascii() else "" for text in column], pl.String)

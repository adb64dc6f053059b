"""Gives a file's tables the readers for its own way of spelling dates and numbers."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import polars as pl

from pcompanion.core.errors import PCompanionError
from pcompanion.core.event_checks import Column
from pcompanion.formats.dates import IN_DOUBT, Dates
from pcompanion.formats.numbers import Numbers
from pcompanion.formats.tables import Table

_NUMBERS = ("price", "sale_price", "quantity", "stock")


def spelled(
    tables: Iterator[Table], delimiter: str, date_order: str | None, again: Callable[[], Iterable[Table]]
) -> Iterator[Table]:
    """`again` reads the file once more from its start, if it can, for when only a later date settles an early one."""
    dates = Dates(date_order, lambda: (times for table in again() if (times := _times(table)) is not None))
    numbers = Numbers(delimiter)
    for table in tables:
        for name in _NUMBERS:
            if (cells := _if_text(table.columns.get(name))) is not None:
                numbers.learn(cells.drop_nulls().unique())
        if (times := _times(table)) is not None:
            table.columns["timestamp"] = iso = dates.in_iso(times)
            if (row := dates.most_are_in_doubt(iso)) is not None:
                raise PCompanionError(f"{table.origin(row)}: the date {times[row]!r}, like the others, {IN_DOUBT}.")
        yield replace(table, read_timestamp=dates.read, read_number=numbers.read)


def _times(table: Table) -> pl.Series | None:
    """The timestamps, if they are text. The time of day may have a column of its own."""
    if "time" not in table.columns:
        return _if_text(table.columns.get("timestamp"))
    day, time = pl.col("timestamp").cast(pl.String), pl.col("time").cast(pl.String)
    day = day.str.replace(r"[T ]00:00(:00(\.0+)?)?$", "")
    time = time.str.extract(r"(\d\d?:\d\d.*)")  # a workbook's may have a made-up date before it
    joined = pl.when(day.str.contains(r"^[^:]*[-/. ][^:]*$") & time.is_not_null()).then(day + " " + time).otherwise(day)
    return table.texts(["timestamp", "time"]).select(joined).to_series()


def _if_text(column: Column | None) -> pl.Series | None:
    return column if isinstance(column, pl.Series) and column.dtype == pl.String else None

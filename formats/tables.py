"""A batch of a table's rows, whether it came as CSV, as a workbook or as Parquet."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from pcompanion.core.checks import Fault, Reader, read_id, read_number, read_text
from pcompanion.core.event_checks import Column
from pcompanion.core.rejects import Reject, rejected
from pcompanion.core.timestamps import read_timestamp

BATCH_ROWS = 100_000


@dataclass(frozen=True)
class Table:
    columns: dict[str, Column]  # raw values, by field
    origin: Callable[[int], str]
    broken: dict[int, str] = field(default_factory=dict)  # the cause for each row that has no values
    read_timestamp: Reader = read_timestamp  # as this file spells them
    read_number: Reader = read_number
    # By row and field, for the rows in `broken` whose only faults are in cells that a product can do without.
    cell_faults: dict[int, dict[str, Fault]] = field(default_factory=dict)

    @property
    def height(self) -> int:
        return len(next(iter(self.columns.values())))

    def readers(self, plain: Mapping[str, Reader]) -> dict[str, Reader]:
        own: dict[Reader, Reader] = {read_timestamp: self.read_timestamp, read_number: self.read_number}
        return {name: own.get(reader, reader) for name, reader in plain.items()}

    def rows(self) -> Iterator[tuple[str, dict[str, Any]] | Reject]:
        """Each row's origin and values, with a Fault in place of each cell in `cell_faults`."""
        for row, values in enumerate(zip(*map(self.values, self.columns), strict=True)):
            if row in self.cell_faults:
                yield self.origin(row), dict(zip(self.columns, values, strict=True)) | self.cell_faults[row]
            elif row in self.broken:
                yield rejected(self.origin(row), self.broken[row], {})
            else:
                yield self.origin(row), dict(zip(self.columns, values, strict=True))

    def values(self, name: str, rows: list[int] | None = None) -> list[Any]:
        """A column, or some of its rows. A datetime is in microseconds."""
        if isinstance(column := self.columns[name], list):
            return column if rows is None else [column[row] for row in rows]
        column = column if rows is None else column.gather(rows)
        return (column.dt.epoch("us") if column.dtype == pl.Datetime else column).to_list()

    def texts(self, fields: Sequence[str]) -> pl.DataFrame:
        """These fields as text, null where empty or absent. A row with a value that has no text becomes broken."""
        absent = pl.repeat(None, self.height, dtype=pl.String, eager=True)
        return pl.DataFrame({name: self._text(name, self.columns.get(name, absent)) for name in fields})

    def _text(self, name: str, column: Column) -> pl.Series:
        if isinstance(column, pl.Series) and not column.dtype.is_nested():
            return (
                column
                if (name, column.dtype) == ("timestamp", pl.Datetime)
                else column.cast(pl.String).replace("", None)
            )
        texts = []
        for row, value in enumerate(column):
            try:
                texts.append(read_id(value) if name.endswith(("id", "sku")) else _as_text(value))
            except Fault as fault:
                texts.append(None)
                self.broken.setdefault(row, f"{name} {fault}")
        return pl.Series(texts, dtype=pl.String)


@dataclass(frozen=True)
class Header:
    """A row that may name the columns, and the way to read what lies below it."""

    cells: Sequence[str]
    tables: Callable[[Mapping[str, int], bool], Iterator[Table]]  # takes the fields' positions, and `is_ragged`
    delimiter: str = ","


@dataclass(frozen=True)
class Sheet:
    headers: Sequence[Header]  # its first rows, any of which may be the header
    name: str | None = None  # in a workbook


def _as_text(value: Any) -> str | None:
    return read_text(value) if isinstance(value, bytes | None) else str(value)


def line_origin(file: str, lines: Sequence[int], unit: str = "line") -> Callable[[int], str]:
    return lambda row: f"{file}, {unit} {lines[row]}"

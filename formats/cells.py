"""Rows of text cells, from CSV or a workbook, as a table. Rows that cannot be trusted are set aside."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import itemgetter

import polars as pl

from pcompanion.core.checks import NOT_UTF8, Fault
from pcompanion.formats.tables import Table

HEADER_WITHIN = 100  # rows
ROUNDED_ID = r"^\d(?:[.,]\d+)?E\+\d\d$"
_NULLS = ["", "NULL", "null", r"\N"]  # as databases export a missing value
_IDS = ("item_id", "sku", "order_id", "session_id", "group_id")
_ROUNDED = "was rounded by a spreadsheet; format the column as text and export again"
# The columns that every catalog format passes on to the field checks.
_DROPPABLE_FIELDS = {"title", "type", "category", "product_type", "brand", "price", "sale_price", "group_id"}

CellFaults = dict[int, dict[str, Fault]]  # by row and field


@dataclass(frozen=True)
class Rows:
    cells: list[list[str]]
    lines: list[int]  # where each row starts
    broken: dict[int, str]
    is_full: bool = False  # complete rows were left for the next batch


def columns_of(rows: Rows, positions: Mapping[str, int]) -> tuple[pl.DataFrame, CellFaults]:
    """A cell that is not UTF-8 is left empty, and has a fault."""
    columns = {}
    cell_faults: CellFaults = {}
    for name, at in positions.items():
        cells = list(map(itemgetter(at), rows.cells))
        try:
            columns[name] = pl.Series(cells, dtype=pl.String)
        except UnicodeError:
            for row, cell in enumerate(cells):
                if cell.encode(errors="replace").decode() != cell:
                    cell_faults.setdefault(row, {})[name] = Fault(NOT_UTF8)
                    cells[row] = ""
            columns[name] = pl.Series(cells, dtype=pl.String)
    return pl.DataFrame(columns), cell_faults


def table_of(
    cells: pl.DataFrame,
    cell_faults: CellFaults,
    headings: Mapping[str, str],
    origin: Callable[[int], str],
    broken: dict[int, str],
) -> Table:
    cells = cells.select(pl.all().str.strip_chars().fill_null(""))
    # Not every column: the exports that were joined may be of two versions.
    is_header = [pl.col(name).str.strip_chars('\ufeff"') == heading.strip() for name, heading in headings.items()]
    is_total = pl.any_horizontal(pl.all().str.contains(r"^(?i)(grand )?total:?$"))
    for row in cells.select(pl.sum_horizontal(is_header) >= min(2, len(headings))).to_series().arg_true():
        broken.setdefault(row, "the row repeats the header")
    if not cells.is_empty() and _is_total(cells.tail(1), is_total):
        broken.setdefault(len(cells) - 1, "the row is a spreadsheet's total")
    for name in filter(headings.__contains__, _IDS):
        for row in cells[name].str.contains(ROUNDED_ID).arg_true():
            cell_faults.setdefault(row, {})[name] = Fault(_ROUNDED)
    droppable_faults = {
        row: faults for row, faults in cell_faults.items() if row not in broken and faults.keys() <= _DROPPABLE_FIELDS
    }
    for row, faults in cell_faults.items():
        name, fault = next(iter(faults.items()))
        broken.setdefault(row, f"{name} {fault}")
    values = cells.select(pl.col(name).replace([""] if name == "item_id" else _NULLS, None) for name in cells.columns)
    return Table(dict(values.to_dict()), origin, broken, cell_faults=droppable_faults)


def _is_total(last: pl.DataFrame, is_total: pl.Expr) -> bool:
    """Total is also a brand, so the word must stand in place of an id or a date, or beside none."""
    keys = [name for name in last.columns if name in (*_IDS, "id", "handle", "timestamp")]
    has_key = keys and any(last.select(keys).row(0))
    return bool((last.select(keys) if has_key else last).select(is_total).item())

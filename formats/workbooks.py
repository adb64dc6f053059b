"""An Excel workbook (xlsx) as tables of raw values, as if each sheet had been saved as CSV without loss."""

import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO

from pcompanion.core.checks import MAX_RECORD_BYTES, TOO_LARGE
from pcompanion.core.errors import PCompanionError
from pcompanion.core.redaction import redact_emails
from pcompanion.formats.cells import HEADER_WITHIN, Rows, columns_of, table_of
from pcompanion.formats.lines import BATCH_CHARACTERS
from pcompanion.formats.tables import BATCH_ROWS, Header, Sheet, Table, line_origin
from pcompanion.formats.workbook_parts import Cell
from pcompanion.formats.workbook_reader import SheetEntry, WorkbookReader

_MAX_HEADING_LENGTH = 1_000
_POINTER_BYTES = 8
# Here an error value such as #N/A goes to the checks, since an empty cell would clear the field or mean "in stock".
_FIELDS_WITH_ERROR_VALUES = {"price", "sale_price", "in_stock", "availability", "stock", "deleted"}


def visible_sheets(stream: BinaryIO, file: str, progress: Callable[[float], None]) -> Iterator[Sheet]:
    with _readable(file):
        workbook = WorkbookReader(stream, file)
    for entry in workbook.sheets:
        if entry.is_visible:
            name = redact_emails(entry.name[:_MAX_HEADING_LENGTH])
            location = f"{file}, sheet {name}" if len(workbook.sheets) > 1 else file
            yield Sheet(list(_SheetReader(workbook, entry, location, progress).read_headers()), name)


@dataclass(frozen=True)
class _SheetReader:
    workbook: WorkbookReader
    entry: SheetEntry
    location: str
    progress: Callable[[float], None]

    def read_headers(self) -> Iterator[Header]:
        with _readable(self.location):
            for number, cells in self.workbook.read_rows(self.entry, self.location, lambda _: None):
                if number > HEADER_WITHIN:
                    return
                width = max(cells) + 1
                self.workbook.count_expanded_bytes(width * _POINTER_BYTES)
                headings = [self._get_text(cells.get(index))[:_MAX_HEADING_LENGTH] for index in range(width)]
                if any(map(str.strip, headings)):
                    yield Header(headings, partial(self._read_tables, headings, number))

    def _read_tables(
        self, header: Sequence[str], header_number: int, positions: Mapping[str, int], _: bool
    ) -> Iterator[Table]:
        headings = {name: header[index] for name, index in positions.items()}
        indexes = {name: index for index, name in enumerate(positions)}
        for rows in self._read_batches(len(header), header_number, positions):
            origin = line_origin(self.location, rows.lines, "row")
            yield table_of(*columns_of(rows, indexes), headings, origin, rows.broken)

    def _read_batches(self, width: int, header_number: int, positions: Mapping[str, int]) -> Iterator[Rows]:
        """A row has only the cells at `positions`, in that order."""
        columns = [(index, name in _FIELDS_WITH_ERROR_VALUES) for name, index in positions.items()]
        rows = Rows([], [], {})
        batch_length = 0
        with _readable(self.location):
            for number, cells in self.workbook.read_rows(self.entry, self.location, self.progress):
                if number <= header_number:
                    continue
                texts = [self._get_text(cells.get(index), keep_error) for index, keep_error in columns]
                all_texts = (self._get_text(cell) for index, cell in cells.items() if index < width)
                if not any(map(str.strip, texts)) and not any(map(str.strip, all_texts)):
                    continue
                if (row_length := sum(map(len, texts))) > MAX_RECORD_BYTES:
                    rows.broken[len(rows.cells)] = TOO_LARGE
                    texts = [""] * len(texts)
                rows.cells.append(texts)
                rows.lines.append(number)
                batch_length += row_length
                if len(rows.cells) == BATCH_ROWS or batch_length > BATCH_CHARACTERS:
                    yield rows
                    rows = Rows([], [], {})
                    batch_length = 0
        if rows.cells:
            yield rows

    def _get_text(self, cell: Cell | None, keep_error: bool = False) -> str:
        return "" if cell is None or (cell.data_type == "e" and not keep_error) else self.workbook.get_text(cell)


@contextmanager
def _readable(file: str) -> Iterator[None]:
    message = f"{file} is damaged or cut short, and cannot be read as a workbook"
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise PCompanionError(f"{message}: {error}") from error
    except LookupError, TypeError, ValueError, OverflowError:  # their messages may quote a cell
        raise PCompanionError(f"{message}: a part is missing, or a cell's value does not fit its type.") from None

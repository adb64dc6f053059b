"""Lines as CSV rows. A broken row costs its own first line, and reading goes on with the next."""

import csv
from collections.abc import Iterator
from dataclasses import replace

from pcompanion.core.checks import MAX_RECORD_BYTES, TOO_LARGE
from pcompanion.formats.cells import Rows

STRAY_QUOTE = "the row has a stray or unclosed quote"
MAX_LINES_A_ROW, _MAX_CHARACTERS_A_ROW = 10_000, 2 * MAX_RECORD_BYTES  # these bound the search for a closing quote
MAX_BATCH_CELLS = 3_000_000  # each is an object of about 50 bytes
_SECOND_SEARCH = 200  # lines, where a broken row has been searched through already


def split_line(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])


def csv_rows(lines: list[str], first_line: int, delimiter: str, widths: range, more_follow: bool) -> tuple[Rows, int]:
    """The rows, and how many lines they took. A row whose quote is still open waits for the next batch.

    It stops early, with `Rows.is_full`, after MAX_BATCH_CELLS.
    """
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CHARACTERS_A_ROW))
    rows, start, closing_stray, searched = Rows([], [], {}), 0, -1, 0
    cells: list[str]
    cell_count = 0
    while start < len(lines):
        if cell_count > MAX_BATCH_CELLS:
            return replace(rows, is_full=True), start
        line, taken, cause = lines[start], 1, None
        if len(line) > MAX_RECORD_BYTES:
            cells, cause = [], TOO_LARGE
        elif start == closing_stray:
            cells, cause = [], STRAY_QUOTE
        elif '"' not in line:
            cells = line.split(delimiter)
        else:
            cells, taken = _quoted_row(lines, start, delimiter, _SECOND_SEARCH if start < searched else MAX_LINES_A_ROW)
            searched = max(searched, start + taken)
            if not cells and more_follow and start + taken == len(lines):
                break
            if cells and taken > 1 and each_is_a_row(lines[start : start + taken], delimiter, widths[-1]):
                cells, closing_stray = [], start + taken - 1
            if not cells or (taken > 1 and (len(cells) < widths[0] or any(cells[widths[-1] :]))):
                cells, taken, cause = [], 1, STRAY_QUOTE
            elif taken > 1 and sum(map(len, cells)) > MAX_RECORD_BYTES:
                cells, cause = [], TOO_LARGE
        if cause:
            rows.broken[len(rows.cells)] = cause
        if cause or (cells[0].strip() or "".join(cells).strip()):
            rows.cells.append(cells)
            rows.lines.append(first_line + start)
            cell_count += len(cells)
        start += taken
    return rows, start


def _quoted_row(lines: list[str], start: int, delimiter: str, most: int) -> tuple[list[str], int]:
    """The cells, none if the quotes are wrong, and the number of lines read."""
    reader = csv.reader(_lines_ahead(lines, start, most), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return [], reader.line_num


def _lines_ahead(lines: list[str], start: int, most: int) -> Iterator[str]:
    size = 0
    for number in range(start, min(start + most, len(lines))):
        yield lines[number] + "\n"
        if (size := size + len(lines[number])) > _MAX_CHARACTERS_A_ROW:
            return


def each_is_a_row(lines: list[str], delimiter: str, width: int) -> bool:
    """Whether a quoted text of several lines is really whole rows between two stray quotes."""
    widths = [line.count(delimiter) + 1 for line in lines if line.strip()]
    # With few columns and few lines, a real text fits by chance too often.
    return width > 1 and set(widths) == {width} and width + len(widths) > 5

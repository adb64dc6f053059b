"""A CSV file as tables of raw values."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain

from pcompanion.formats.cells import HEADER_WITHIN, Rows, columns_of, table_of
from pcompanion.formats.csv_flawless import flawless_rows
from pcompanion.formats.csv_rows import csv_rows, split_line
from pcompanion.formats.tables import Header, Table, line_origin

_DELIMITERS = ",;\t|"


def csv_headers(top: list[str], batches: Iterator[list[str]], file: str) -> Iterator[Header]:
    """Each of the first lines, split at each delimiter that it has. `batches` starts after `top`."""
    for number, line in enumerate(top[:HEADER_WITHIN], 1):
        for delimiter in sorted(filter(line.__contains__, _DELIMITERS), key=line.count, reverse=True) or ",":
            if "".join(cells := split_line(line, delimiter)).strip():
                below = chain(map(top.__getitem__, [slice(number, None)]), batches)  # copied only if it is read
                yield Header(cells, partial(_tables, below, number + 1, cells, delimiter, file), delimiter)


def _tables(
    batches: Iterator[list[str]],
    first_line: int,
    header: Sequence[str],
    delimiter: str,
    file: str,
    positions: Mapping[str, int],
    is_ragged: bool,
) -> Iterator[Table]:
    width = max(position for position, cell in enumerate(header, 1) if cell.strip())
    widths = range(max(positions.values()) + 1 if is_ragged else width, width + 1)
    headings = {name: header[at] for name, at in positions.items()}
    lines: list[str] = []
    is_full = False
    while (batch := [] if is_full else next(batches, None)) is not None or lines:
        lines += batch or []
        is_full = False
        if flawless := flawless_rows(lines, delimiter, len(header), positions):
            cells, places, used = flawless
            yield table_of(cells, {}, headings, line_origin(file, (places + first_line).to_list()), {})
        else:
            rows, used = csv_rows(lines, first_line, delimiter, widths, more_follow=batch is not None)
            is_full = rows.is_full
            _set_misfits_aside(rows, widths, len(header))
            yield table_of(*columns_of(rows, positions), headings, line_origin(file, rows.lines), rows.broken)
        lines, first_line = lines[used:], first_line + used


def _set_misfits_aside(rows: Rows, widths: range, header_width: int) -> None:
    """Blanks each row that does not fit: its cells may be in the wrong columns, where a user id would be kept."""
    # Empty fields after the last column are harmless where most rows have them; on one row they mean a shift.
    harmless = {header_width, *(usual for usual, _ in Counter(map(len, rows.cells)).most_common(1))}
    for row, cells in enumerate(rows.cells):
        if len(cells) < widths[0]:
            cause = "the row has fewer fields than the header"
        elif len(cells) > widths[-1] and (len(cells) not in harmless or "".join(cells[header_width:]).strip()):
            cause = "the row has more fields than the header; quote text that holds the delimiter"
        else:
            continue
        rows.broken.setdefault(row, cause)
        rows.cells[row] = [""] * widths[-1]

"""Where a batch of lines has no flaw at all, Polars reads it several times as fast as `csv_rows`, to the same cells."""

import io
import re
from collections.abc import Mapping

import polars as pl

from pcompanion.core.checks import MAX_RECORD_BYTES
from pcompanion.formats.csv_rows import MAX_LINES_A_ROW, each_is_a_row

_WIDEST = 300  # columns, for which the pattern of a row is still small
_LONGEST = 100_000  # characters in a line; with longer ones there is little to gain, and much to copy
_text, _first = pl.col("text"), pl.col("first")


def flawless_rows(
    lines: list[str], delimiter: str, width: int, positions: Mapping[str, int]
) -> tuple[pl.DataFrame, pl.Series, int] | None:
    """The fields' cells, each row's first line, and how many lines were taken: the last row may go on."""
    if width > _WIDEST or max(map(len, lines), default=0) > _LONGEST:
        return None
    try:
        rows, used = _joined(pl.DataFrame({"text": pl.Series(lines, dtype=pl.String)}).with_row_index("first"))
    except UnicodeError:
        return None
    mark = re.escape(delimiter)
    rows = rows.filter(~_text.str.contains(rf'^(?:\s*|"")(?:{mark}(?:\s*|""))*$'))
    cell = rf'(?:[^"{mark}\n]*|"(?:[^"]|"")*")'
    fits = _text.str.contains(rf"^{cell}(?:{mark}{cell}){{{width - 1}}}$") & (_text.str.len_bytes() <= MAX_RECORD_BYTES)
    if rows.is_empty() or not rows.select((fits & (pl.col("size") <= MAX_LINES_A_ROW)).all()).item():
        return None
    if any(each_is_a_row(text.split("\n"), delimiter, width) for text in rows.filter(pl.col("size") > 1)["text"]):
        return None
    text, wanted = rows["text"].str.join("\n").cast(pl.Binary).item(), sorted(set(positions.values()))
    # The first line is a spare one, so that a row's first characters cannot be taken for a file's signature.
    source = io.BytesIO(delimiter.join(map(str, range(width))).encode() + b"\n" + text + b"\n")
    cells = pl.read_csv(source, separator=delimiter, infer_schema=False, columns=wanted)
    return pl.DataFrame({name: cells[str(at)] for name, at in positions.items()}), rows["first"].cast(pl.Int64), used


def _joined(lines: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """A row ends with a line after which no quote is open."""
    ends = lines["text"].str.count_matches('"', literal=True).cum_sum() % 2 == 0
    if ends.all():
        return lines.with_columns(size=1), len(lines)
    used = int(ends.arg_true()[-1]) + 1 if ends.any() else 0
    numbered = lines.with_columns(row=ends.shift(1, fill_value=True).cum_sum().set_sorted())[:used]
    rows = numbered.group_by("row", maintain_order=True).agg(_first.first(), _text, size=pl.len())
    return rows.with_columns(_text.list.join("\n")), used

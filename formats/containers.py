"""Whether a file is Parquet, a workbook, XML, JSON or CSV. The content tells, whatever the name."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from pcompanion.core.checks import NOT_UTF8
from pcompanion.core.errors import PCompanionError
from pcompanion.formats.csv_tables import csv_headers
from pcompanion.formats.json_files import Payloads, json_documents, json_lines
from pcompanion.formats.lines import line_batches, text_blocks
from pcompanion.formats.opening import OLD_EXCEL, PARQUET, ZIP, Opened
from pcompanion.formats.recognition import Fit
from pcompanion.formats.shops import google_merchant, snowplow
from pcompanion.formats.tables import Sheet

Progress = Callable[[float], None]
Part = Fit | Iterator[Payloads]
Recognise = Callable[[Iterable[Sheet]], Iterator[Fit]]


def parts_of(source: Opened, file: str, encoding: str | None, progress: Progress, fits: Recognise) -> Iterator[Part]:
    """Its tables, recognised but not yet read, or else its JSON."""
    if source.magic == PARQUET:
        from pcompanion.formats.parquet import parquet_header  # PyArrow is slow to import

        yield from fits([Sheet([parquet_header(source.stream, file, progress)])])
    elif source.magic == ZIP:
        from pcompanion.formats.workbooks import visible_sheets

        yield from fits(visible_sheets(source.stream, file, progress))
    elif source.magic == OLD_EXCEL:
        raise PCompanionError(f"{file} is an .xls workbook, or has a password. Save it as .xlsx or as CSV.")
    else:
        yield from _text_parts(_blocks(source, file, encoding, progress), file, encoding, fits)


def _blocks(source: Opened, file: str, encoding: str | None, progress: Progress) -> Iterator[str]:
    try:
        for block in text_blocks(source.stream, encoding):
            yield block
            progress(source.share_read())
    except UnicodeError as error:
        raise PCompanionError(f"{file} is not in the --encoding that was given: {error}") from error


def _text_parts(blocks: Iterator[str], file: str, encoding: str | None, fits: Recognise) -> Iterator[Part]:
    start = next(blocks, "")
    top = [line.strip() for line in start.split("\n", 1000)[:1000] if line.strip()]
    blocks = chain([start], blocks)
    if not top:
        raise PCompanionError(f"{file} is empty")
    if "\0" in top[0][:1000] or top[0].startswith(("\udcff\udcfe", "\udcfe\udcff")):
        raise PCompanionError(f"{file} is neither Parquet nor a workbook, and {NOT_UTF8}.")
    if top[0].startswith("<"):
        yield from fits([Sheet([google_merchant.feed_header(blocks, file, encoding)])])
    elif _is_a_document(top):
        yield json_documents(blocks, file)
    elif top[0].startswith("{") or snowplow.enriched_line(start.partition("\n")[0].encode(errors="replace")):
        yield json_lines(line_batches(blocks))
    else:
        batches = line_batches(blocks)
        lines = next(batches)
        try:
            yield from fits([Sheet(list(csv_headers(lines, batches, file)))])
        except PCompanionError:
            if not any(line.startswith(('{"', '{ "')) for line in top):
                raise
            yield json_lines(chain([lines], batches))  # below a line that is no record


def _is_a_document(top: list[str]) -> bool:
    """An array, or a record that goes on in the next line."""
    opens_an_array = re.match(r"\[\s*(\{|$|\]$)", top[0]) and not (
        top[0].endswith("]") and top[1:] and top[1][0] == "{"
    )
    return bool(opens_an_array) or top[0] == "{" or (top[0][0] == "{" and bool(top[1:]) and top[1][0] == '"')

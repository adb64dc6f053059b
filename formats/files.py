"""The one way in for events and products: from a file, from a request's body or from Python."""

import math
import time
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pcompanion.core.errors import PCompanionError
from pcompanion.core.rejects import Checked
from pcompanion.formats.containers import Part, Progress, parts_of
from pcompanion.formats.json_files import Payloads, in_slices
from pcompanion.formats.json_records import whole
from pcompanion.formats.kinds import EVENTS, PRODUCTS, Kind
from pcompanion.formats.mix_ups import holds_events, is_a_shops_catalog
from pcompanion.formats.opening import Opened, Source, can_be_read_twice, name_of, opened
from pcompanion.formats.options import Options
from pcompanion.formats.recognition import Fit, best_fit, check_columns
from pcompanion.formats.shops.actions import UNDATED, Arrivals
from pcompanion.formats.spellings import spelled
from pcompanion.formats.tables import Sheet, Table, line_origin


@dataclass
class Reading:
    """One pass over one input."""

    file: str
    kind: Kind
    options: Options
    progress: Progress = lambda share: None
    json_bytes: float = math.inf  # in a batch, roughly at most
    headings: dict[str, str] = field(default_factory=dict)  # of the columns that were taken, by field
    unread_sheets: tuple[str, ...] = ()

    def parts(self, source: Opened) -> Iterator[Part]:
        return parts_of(source, self.file, self.options.encoding, self.progress, self._fits)

    def parse(self, batches: Iterable[Payloads], arrivals: Arrivals, unit: str) -> Iterator[Checked[Any]]:
        only = self._check_format(self.kind.json_formats, "JSON")
        for place, (payloads, numbers) in enumerate(in_slices(batches, self.json_bytes)):
            if place == 0 and holds_events(whole(payloads[0]), self.kind, self.options):
                raise self._mix_up(EVENTS)
            yield self.kind.parse(payloads, line_origin(self.file, numbers, unit), arrivals, only)

    def _fits(self, sheets: Iterable[Sheet]) -> Iterator[Fit]:
        """A workbook's other sheets may hold anything, so only those like the first that fits are read."""
        self._check_format([layout.name for layout in self.kind.layouts], "a table")
        first: Fit | None = None
        misfits: list[Fit] = []
        for sheet in (sheet for sheet in sheets if sheet.headers):
            fit = best_fit(sheet.headers, self.kind, self.options)
            if fit.missing or holds_events(fit.header, self.kind, self.options) or not fit.continues(first, self.kind):
                misfits.append(fit)
                self.unread_sheets += (sheet.name,) if sheet.name else ()
            else:
                fit.check(self.file)
                first, self.headings = first or fit, self.headings | fit.headings
                yield fit
        if first is None:
            if not misfits:
                raise PCompanionError(f"{self.file} is empty")
            closest = min(misfits, key=lambda fit: (len(fit.missing), -len(fit.positions)))
            if holds_events(closest.header, self.kind, self.options):
                raise self._mix_up(EVENTS)
            if self.kind is EVENTS and is_a_shops_catalog(closest.header):
                raise self._mix_up(PRODUCTS)
            closest.check(self.file)

    def _mix_up(self, held: Kind) -> PCompanionError:
        return PCompanionError(f"{self.file} holds {held.noun}s, not {self.kind.noun}s. Give it with {held.flag}.")

    def _check_format(self, possible: Iterable[str], shape: str) -> str | None:
        if (given := self.options.format_among(self.kind.formats)) and given not in possible:
            raise PCompanionError(f"{self.file} is {shape}, and the --format {given} is not.")
        return given


def reading_of(path: str, kind: Kind, options: Options) -> Reading:
    return Reading(name_of(path), kind, options)


def read_file(source: Source, reading: Reading) -> Generator[Checked[Any]]:
    again = partial(_tables, source, replace(reading, progress=lambda share: None))
    with opened(source) as file:
        for part in reading.parts(file):
            if isinstance(part, Fit):
                tables = spelled(part.tables(), part.header.delimiter, reading.options.date_order, again)
                yield from (replace(one, formats=frozenset([part.layout.name])) for one in part.layout.read(tables))
            else:
                yield from reading.parse(part, UNDATED if isinstance(source, str) else _arriving_now(), "line")
    reading.progress(1.0)


def read_alone(source: Source | list[bytes], reading: Reading) -> Iterator[Checked[Any]]:
    """An input without others beside it, so that every named column must be its own. A list holds JSON records."""
    if isinstance(source, list):
        batches = reading.parse([(source, range(1, len(source) + 1))], _arriving_now(), "record")
    else:
        batches = read_file(source, reading)
    for checked in batches:
        check_columns(reading.options, [reading.headings])
        yield checked


def headings_in(path: str, reading: Reading) -> dict[str, str]:
    """Reads no further than the header."""
    with opened(path) as file:
        next(reading.parts(file), None)
    return reading.headings


def _arriving_now() -> Arrivals:
    now = time.time_ns() // 1000
    return Arrivals(lambda _: now)


def _tables(source: Source, reading: Reading) -> Iterator[Table]:
    if can_be_read_twice(source):
        with opened(source) as file:
            for part in reading.parts(file):
                yield from part.tables() if isinstance(part, Fit) else ()

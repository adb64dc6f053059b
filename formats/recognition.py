"""Which row of a table is its header, and which format that header is of."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from pcompanion.core.checks import MAX_ID_BYTES
from pcompanion.core.errors import PCompanionError, UsageError
from pcompanion.core.redaction import is_data_value
from pcompanion.formats.kinds import EVENTS, Kind
from pcompanion.formats.layouts import Layout, plain
from pcompanion.formats.options import Options
from pcompanion.formats.tables import Header, Table

MOST_COLUMNS = 2000  # that are looked at


@dataclass(frozen=True)
class Fit:
    layout: Layout
    header: Header
    positions: dict[str, int]
    missing: list[tuple[str, ...]]

    @property
    def headings(self) -> dict[str, str]:
        return {name: self.header.cells[at].strip() for name, at in self.positions.items()}

    def tables(self) -> Iterator[Table]:
        return self.header.tables(self.positions, self.layout.is_ragged)

    def continues(self, first: Fit | None, kind: Kind) -> bool:
        """Whether it is more of the first sheet. A catalog's may not have fewer columns, as one of categories would."""
        if first is None:
            return True
        own, firsts = ({(name, plain(cell)) for name, cell in fit.headings.items()} for fit in (self, first))
        return self.layout is first.layout and (own >= firsts or (kind is EVENTS and own <= firsts))

    def check(self, file: str) -> None:
        if self.missing:
            cells = [cell[:MAX_ID_BYTES].strip() for cell in self.header.cells[:MOST_COLUMNS]]
            if any(map(is_data_value, cells)):  # a record's values may name a shopper
                raise PCompanionError(
                    f"{file} has no column {' or '.join(self.missing[0])}. Its header row seems to be missing. "
                    f"If it has one, name the column: --column {self.missing[0][0]}=HEADING"
                )
            found = ", ".join(repr(name[:40]) for name in self.header.cells[:20])
            raise PCompanionError(
                f"{file} has no column {' or '.join(self.missing[0])}. Its columns are {found}. "
                f"If one of them is that, say so: --column {self.missing[0][0]}=HEADING"
            )
        cells = list(map(plain, self.header.cells))
        if twice := [name for name, at in self.positions.items() if cells.count(cells[at]) > 1]:
            raise PCompanionError(f"{file} has the column {twice[0]} twice. Remove or rename one.")


def best_fit(headers: Sequence[Header], kind: Kind, options: Options) -> Fit:
    """The first header with the columns of a format. Failing that, the one that comes closest."""
    fits = []
    for header in headers:
        fits.append(fit := _fit(header, kind, options))
        if not fit.missing and len(fit.positions) > 1:  # one column alone may be a title
            return fit
    return min(fits, key=lambda fit: (len(fit.missing), -len(fit.positions), -len(fit.header.cells)))


def check_columns(options: Options, taken: Sequence[Mapping[str, str]]) -> None:
    """Takes the headings that each file's fields were found under. A named column must be among them."""
    used = {(name, plain(heading)) for headings in taken for name, heading in headings.items()}
    for name, heading in options.columns:
        if heading and (name, plain(heading)) not in used:
            raise UsageError(f"--column {name}={heading} fits no file: none is a table with that heading and field.")


def _fit(header: Header, kind: Kind, options: Options) -> Fit:
    """If no layout fits, the lenient one's wants are those to tell of."""
    cells, given = header.cells[:MOST_COLUMNS], options.format_among([layout.name for layout in kind.layouts])
    present = {"", *map(plain, cells)}
    is_mapped = any(plain(heading) in present and name in kind.lenient.headings for name, heading in options.columns)
    lenient = kind.lenient.positions(cells, options.columns)
    for layout in kind.layouts:
        if layout.name == given or not (given or (layout.is_strict and is_mapped)):
            positions = layout.positions(cells, options.columns)
            fit = Fit(layout, header, positions, layout.missing(positions, bool(given)))
            fields = set(layout.gives_way_without)
            if not fit.missing and (given or fields & positions.keys() or not fields & lenient.keys()):
                break
    return fit

"""A tabular format's columns, found by their headings."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pcompanion.core.rejects import Checked
from pcompanion.formats.tables import Table

Groups = tuple[tuple[str, ...], ...]  # one field of each is needed


@dataclass(frozen=True)
class Layout:
    name: str
    headings: Mapping[str, str]  # by field: patterns of `plain` headings, the best first, with spaces between
    read: Callable[[Iterator[Table]], Iterator[Checked[Any]]]
    required: Groups
    signs: Groups = ()  # needed only to recognise the format
    locate: Callable[[Sequence[str]], Mapping[str, int]] | None = None  # finds the columns that no pattern can
    gives_way_without: tuple[str, ...] = ()  # if only the most lenient layout finds any of these, that one is taken
    is_ragged: bool = False  # a row may lack the last columns, if none of them is read
    is_strict: bool = False  # its headings are its fields, and --column is not for it

    def positions(self, header: Sequence[str], named: Sequence[tuple[str, str]] = ()) -> dict[str, int]:
        """Where each field is. No column serves two, unless the user says so."""
        cells = list(map(plain, header))
        own = [(name, plain(heading)) for name, heading in named if name in self.headings]
        found = {name: cells.index(heading) for name, heading in own if heading and heading in cells}
        taken = set(found.values())
        located = self.locate(header) if self.locate else {}
        found |= {name: at for name, at in located.items() if name not in found and at not in taken}
        for name, patterns in self.headings.items():
            if name not in found:
                free = [(at, cell) for at, cell in enumerate(cells) if at not in found.values()]
                if ranks := [(rank, at) for at, cell in free if (rank := _rank(patterns, cell)) is not None]:
                    found[name] = min(ranks)[1]
        return {name: at for name, at in found.items() if (name, "") not in own}

    def missing(self, positions: Mapping[str, int], is_given: bool) -> list[tuple[str, ...]]:
        groups = self.required if is_given else self.required + self.signs
        return [group for group in groups if positions.keys().isdisjoint(group)]


@lru_cache(4096)
def plain(heading: str) -> str:
    """In lower case, and without accents, spaces or marks: `Order #` is `orderno`."""
    letters = unicodedata.normalize("NFKD", heading[:300].replace("#", "no")).casefold()
    return "".join(filter(str.isalnum, letters))


@lru_cache(65536)
def _rank(patterns: str, heading: str) -> int | None:
    return next((rank for rank, pattern in enumerate(patterns.split()) if re.fullmatch(pattern, heading)), None)

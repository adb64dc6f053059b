"""The items of an RSS or Atom feed as tables of raw values, read as they come."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain

import polars as pl

from pcompanion.core.checks import MAX_RECORD_BYTES, MAX_TEXT_LENGTH
from pcompanion.core.event_checks import Column
from pcompanion.formats.tables import BATCH_ROWS, Header, Table, line_origin
from pcompanion.formats.xml_parser import BoundedXmlParser

_ITEMS = ("item", "entry")


def xml_header(blocks: Iterator[str], file: str, encoding: str | None, namespace: str, names: Sequence[str]) -> Header:
    """Columns for these children of an item, its id first. One in the `namespace` wins over the feed's own."""
    return Header(names, partial(_tables, blocks, _Items(file, encoding, namespace, names)))


class _Items(BoundedXmlParser):
    record_name = "an item"
    syntax_error = "it is not well-formed XML, or needs an --encoding"

    def __init__(self, file: str, encoding: str | None, namespace: str, names: Sequence[str]) -> None:
        # With an encoding given, the text has been decoded, and what it declares no longer holds.
        super().__init__(file, encoding and "utf-8")
        self.names = names
        self.rows: list[dict[str, tuple[bool, str]]] = []
        self.lines: list[int] = []
        self._namespace = namespace
        self._scopes: list[frozenset[str]] = [frozenset()]  # for each open element, the prefixes of `namespace`
        self._item: dict[str, tuple[bool, str]] = {}
        self._text = ""
        self._item_depth = 0
        self._item_line = 0
        self._is_child_in_namespace = False

    def start_element(self, name: str, attributes: dict[str, str]) -> None:
        self._text = ""
        self._scopes.append(self._bind_prefixes(attributes) if attributes else self._scopes[-1])
        if not self._item_depth and name in _ITEMS:
            self._item = {}
            self._item_depth = self.depth
            self._item_line = self.line_number
        elif self.depth == self._item_depth + 1:
            self._is_child_in_namespace = self.prefix in self._scopes[-1]

    def add_text(self, text: str) -> None:
        self._text += text[: max(0, MAX_RECORD_BYTES - len(self._text))]

    def end_element(self, name: str) -> None:
        self._scopes.pop()
        if self.depth == self._item_depth:
            self.rows.append(self._item)
            self.lines.append(self._item_line)
            self._item_depth = 0
            self.end_record()
        elif self._item_depth and self.depth == self._item_depth + 1 and name in self.names:
            self._store_child(name)

    def _store_child(self, name: str) -> None:
        if name not in self._item or self._is_child_in_namespace > self._item[name][0]:
            text = self._text.strip()
            if len(text) > MAX_TEXT_LENGTH:  # it is rejected anyway, and every item is held until the end of the feed
                text = text[:MAX_TEXT_LENGTH] + "…"
            self._item[name] = self._is_child_in_namespace, text

    def _bind_prefixes(self, attributes: dict[str, str]) -> frozenset[str]:
        uris = {key[len("xmlns:") :]: uri for key, uri in attributes.items() if key.partition(":")[0] == "xmlns"}
        if not uris:
            return self._scopes[-1]
        return self._scopes[-1].difference(uris).union(prefix for prefix in uris if uris[prefix] == self._namespace)


def _tables(blocks: Iterator[str], items: _Items, positions: Mapping[str, int], _: bool) -> Iterator[Table]:
    """A table clears what it has a column for. So an item without a title, an update, has only its own children."""
    children = {name: items.names[at] for name, at in positions.items()}
    described: set[str] = set()  # the children of titled items, as a table's header would name them
    for block in chain([next(blocks).lstrip()], blocks, [""]):
        items.feed(block.encode(errors="surrogateescape"))
        if len(items.rows) >= BATCH_ROWS or not block:
            described.update(*(row for row in items.rows if "title" in row))
            alike: dict[tuple[int, frozenset[str]], list[int]] = defaultdict(list)
            turns = Counter[object]()  # an id's second item goes into a later table than its first
            for at, row in enumerate(items.rows):
                turns[item_id := row.get(items.names[0], (0, at))[1]] += 1
                alike[turns[item_id], frozenset([items.names[0], *(described if "title" in row else row)])].append(at)
            for (_turn, given), places in sorted(alike.items(), key=lambda one: one[0][0]):
                columns: dict[str, Column] = {
                    name: pl.Series([items.rows[at].get(child, (0, ""))[1] or None for at in places], dtype=pl.String)
                    for name, child in children.items()
                    if child in given
                }
                yield Table(columns, line_origin(items.file, [items.lines[at] for at in places]))
            items.rows, items.lines = [], []

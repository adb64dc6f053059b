"""What catalogs in tables share: the way from rows to checked updates, and types from category paths."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

from pcompanion.core.checks import Fault, Reader, read_text
from pcompanion.core.product_checks import PRODUCT_READERS, check_product_fields
from pcompanion.core.products import Update
from pcompanion.core.rejects import Checked, Reject, sorted_out
from pcompanion.formats.json_records import Record
from pcompanion.formats.layouts import plain
from pcompanion.formats.tables import BATCH_ROWS, Table

Read = Callable[[Iterator[Table]], Iterator[Checked[list[Update]]]]
Row = tuple[str, Record]  # an origin, and values by field
_UNSORTED = ("uncategorized", "uncategorised")
_AVAILABLE = (
    "instock",
    "available",
    "availablefororder",
    "limitedavailability",
    "preorder",
    "backorder",
    "buildtoorder",
)
_UNAVAILABLE = ("outofstock", "soldout", "unavailable", "discontinued", "none")


def row_by_row(record_of: Callable[[Record, Reader], Record]) -> Read:
    """For a format whose every row is one record. `record_of` is also given the file's reader of numbers."""

    def read(tables: Iterator[Table]) -> Iterator[Checked[list[Update]]]:
        for table in tables:
            readers = table.readers(PRODUCT_READERS)
            rows = (
                row if isinstance(row, Reject) else (row[0], record_of(row[1], table.read_number))
                for row in table.rows()
            )
            yield _check_rows(rows, readers)

    return read


def all_at_once(records_of: Callable[[list[Row], Reader], Iterable[Row | Reject]]) -> Read:
    """For a format whose rows refer to each other. Only the few cells that are read are held, as the catalog is."""

    def read(tables: Iterator[Table]) -> Iterator[Checked[list[Update]]]:
        rows: list[Row] = []
        table = None
        for table in tables:
            checked = sorted_out(list(table.rows()))
            rows += checked.records
            yield Checked([], checked.rejects)
        if table:
            records, readers = list(records_of(rows, table.read_number)), table.readers(PRODUCT_READERS)
            _type_by_category([record[1] for record in records if not isinstance(record, Reject)])
            for start in range(0, len(records), BATCH_ROWS):
                yield _check_rows(records[start : start + BATCH_ROWS], readers)

    return read


def _check_rows(rows: Iterable[Row | Reject], readers: Mapping[str, Reader]) -> Checked[list[Update]]:
    results: list[Update | Reject] = []
    for row in rows:
        results += [row] if isinstance(row, Reject) else check_product_fields(row[1], row[0], readers)
    return sorted_out(results)


def is_invalid_text(value: object) -> bool:
    """Such a value must reach the field checks unchanged. Taken for an empty one, it would clear its field."""
    try:
        read_text(value)
    except Fault:
        return True
    return False


def read_availability(value: object) -> object:
    """A preorder or a backorder can be bought. Any other word stays, for the checks to judge."""
    word = plain(value) if isinstance(value, str) else ""
    return word in _AVAILABLE if word in _AVAILABLE + _UNAVAILABLE else value


def number_in(value: object, read_number: Reader) -> float | None:
    """For a cell that only bears on the stock, and is no reason to refuse the product."""
    with suppress(Fault):
        return read_number(value)
    return None


def _type_by_category(records: list[Record]) -> None:
    """A product without a type takes the end of its category's path, unless others' paths go on from there.

    Such a category is a shelf of unlike things, and as a type it would keep them out of each other's lists.
    """
    texts = {record["category"] for record in records if isinstance(record.get("category"), str)}
    paths = {text: tuple(part.strip() for part in text.split(">")) for text in texts}
    shelves = {path[:end] for path in paths.values() for end in range(1, min(len(path), 10))}
    for record in records:
        if "category" in record and not record.get("type") and not is_invalid_text(record["category"]):
            path = paths.get(record["category"]) if isinstance(record["category"], str) else None
            record["type"] = path[-1] if path and path not in shelves and path[-1].lower() not in _UNSORTED else None

"""WooCommerce's product export. Its headings are in the shop's language, but its columns keep their order."""

import html
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from pcompanion.core.checks import Reader
from pcompanion.formats.json_records import Record
from pcompanion.formats.layouts import Layout
from pcompanion.formats.shops.product_rows import Row, all_at_once, is_invalid_text
from pcompanion.formats.shops.values import a_text, an_id

_HEADINGS = {
    "id": "id",
    "kind": "type",
    "sku": "sku",
    "title": "name",
    "published": "published",
    "visibility": "visibilityincatalog(ue)?",
    "in_stock": "instock",
    "sale_price": "saleprice",
    "price": "regularprice",
    "category": "categories",
    "group_id": "parent",
    "brand": "brands",
}
_AFTER_NAME = {"title": 0, "published": 1, "visibility": 3, "in_stock": 10}
_AFTER_WEIGHT = {"sale_price": 6, "price": 7, "category": 8, "group_id": 14}
_UNPUBLISHED = ("0", "false", "-1", "'-1", "2")  # private, a draft, pending


def _locate(header: Sequence[str]) -> dict[str, int]:
    """Weight, length, width and height show the place in any language, by their units in brackets."""
    has_unit = [bool(re.search(r"\([^()]{1,12}\)\s*$", heading)) for heading in header]
    weight = next((at for at in (17, 18, 19) if has_unit[at : at + 4] == [True] * 4), None)
    if weight is None or len(header) <= weight + max(_AFTER_WEIGHT.values()) or "Regular price" in header:
        return {}
    name = 4 if "GTIN" in header[3] else 3
    return (
        {"id": 0, "kind": 1, "sku": 2}
        | {field: name + offset for field, offset in _AFTER_NAME.items()}
        | {field: weight + offset for field, offset in _AFTER_WEIGHT.items()}
    )


def _records(rows: list[Row], _: Reader) -> Iterator[Row]:
    """An item goes by its SKU, or else by its number. Either finds it."""
    skus = {_sku(row.get("sku")) for _, row in rows}
    ids = [_item_id(row, skus) for _, row in rows]
    by_number = {f"id:{_number(row)}": item_id for (_, row), item_id in zip(rows, ids, strict=True)}
    parents = [
        _sku(row.get("group_id")) if "variation" in str(row.get("kind", "variation")).lower() else None
        for _, row in rows
    ]
    parents = [parent and by_number.get(parent, parent.removeprefix("id:")) for parent in parents]
    variations = defaultdict(list)
    for item_id, parent in zip(ids, parents, strict=True):
        variations[parent].append(item_id)
    for (origin, row), item_id, parent in zip(rows, ids, parents, strict=True):
        record = _described(row) | {"item_id": item_id}
        if "id" in row:
            record["alias_ids"] = [number for number in [_number(row)] if number != item_id]
        if parent:
            record["group_id"] = parent
        elif is_invalid_text(row.get("group_id")):
            record["group_id"] = row["group_id"]
        elif "group_id" in row:
            record |= {"group_id": None, "only_variants": variations.get(item_id, [])}
        yield origin, record


def _item_id(row: Record, skus: set[str | None]) -> str | None:
    number = _number(row)
    return _sku(row.get("sku")) or (f"id:{number}" if number and number in skus else number)


def _described(row: Record) -> Record:
    record: Record = {name: _unescaped(row[name]) for name in ("title", "brand") if name in row}
    if "category" in row:
        paths = re.split(r"(?<!\\),", _unescaped(row["category"]) or "")
        record["category"] = max(paths, key=lambda path: path.count(">")).replace("\\,", ",")
    record |= {name: row[name] for name in record if is_invalid_text(row[name])}
    if "price" in row or "sale_price" in row:
        record["price"] = row.get("sale_price") or row.get("price")
    if row.keys() & {"in_stock", "published", "visibility"}:
        in_stock, published, visibility = (
            str(row.get(name)).lower().removesuffix(".0") for name in ("in_stock", "published", "visibility")
        )
        record["in_stock"] = published not in _UNPUBLISHED and visibility != "hidden" and in_stock not in ("0", "false")
    return record


def _number(row: Record) -> str | None:
    return (an_id(row.get("id")) or "").removesuffix(".0") or None


def _sku(value: object) -> str | None:
    """The export puts an apostrophe before what a spreadsheet would take for a formula."""
    return re.sub(r"^'(?=[=+\-@])", "", an_id(value) or "") or None


def _unescaped(value: object) -> str | None:
    return html.unescape(text) if (text := a_text(value)) else None


LAYOUT = Layout(
    "woocommerce",
    _HEADINGS,
    all_at_once(_records),
    required=(("sku", "id"),),
    signs=(("kind", "price"), ("kind", "group_id"), ("price", "group_id", "published")),
    locate=_locate,
    is_ragged=True,  # it is written fifty products at a time, and later ones may add columns
)

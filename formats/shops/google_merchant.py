"""Google Merchant Center's product feeds: RSS or Atom, or a table."""

from collections.abc import Iterator

from pcompanion.core.checks import Reader
from pcompanion.formats.layouts import Layout, plain
from pcompanion.formats.shops.product_rows import Row, all_at_once, is_invalid_text, read_availability
from pcompanion.formats.shops.values import a_text
from pcompanion.formats.tables import Header
from pcompanion.formats.xml_items import xml_header

_NAMESPACE = "http://base.google.com/ns/1.0"
_ATTRIBUTES = {
    "item_id": "id",
    "title": "title",
    "brand": "brand",
    "price": "price",
    "group_id": "item_group_id",
    "availability": "availability",
    "product_type": "product_type",
    "google_category": "google_product_category",
}


def feed_header(blocks: Iterator[str], file: str, encoding: str | None) -> Header:
    return xml_header(blocks, file, encoding, _NAMESPACE, list(_ATTRIBUTES.values()))


def _records(rows: list[Row], _: Reader) -> Iterator[Row]:
    for origin, row in rows:
        if "availability" in row:
            row["in_stock"] = read_availability(row["availability"])
        if "product_type" in row or "google_category" in row:
            paths = (row.get("product_type"), row.get("google_category"))
            row["category"] = next((path for path in paths if a_text(path) or is_invalid_text(path)), None)
        yield origin, row


LAYOUT = Layout(
    "google-merchant",
    {name: f"g?{plain(attribute)}" for name, attribute in _ATTRIBUTES.items()},
    all_at_once(_records),
    required=(("item_id",),),
    signs=(("availability", "group_id", "google_category"),),
    gives_way_without=("title",),
)

"""Any table with a row for each product, under the headings that shops and databases usually give."""

import re
from contextlib import suppress

from pcompanion.core.checks import Fault, Reader, read_boolean
from pcompanion.core.product_checks import PRODUCT_READERS
from pcompanion.formats.json_records import Record
from pcompanion.formats.layouts import Layout
from pcompanion.formats.shops import headings
from pcompanion.formats.shops.product_rows import number_in, read_availability, row_by_row
from pcompanion.formats.shops.values import an_id

# What shop systems call a type, and which says nothing of the goods.
_NO_TYPES = ("simple", "variable", "variation", "configurable", "virtual", "grouped", "product", "sku", "consu")


def product_of(values: Record, read_number: Reader) -> Record:
    """Takes values by the fields of `headings.PRODUCT`."""
    record = {name: value for name, value in values.items() if name in PRODUCT_READERS}
    if str(record.get("type")).lower() in _NO_TYPES:
        record["type"] = None
    if "alias" in values:
        record["alias_ids"] = [an_id(values["alias"])]
    if "in_stock" in record:
        record["in_stock"] = read_availability(record["in_stock"])
    if re.search("[1-9]", str(values.get("deleted_at"))):  # some databases have zeros for never
        record["deleted"] = True
    if record.get("group_id") in (0, "0"):  # as databases say that there is no parent
        record["group_id"] = None
    if "in_stock" not in values and "stock" in values:
        with suppress(Fault):  # a word that says neither leaves the stock as it is
            record["in_stock"] = _has_stock(values.get("stock"), read_number)
    if "is_active" in values:
        with suppress(Fault):
            record["is_discontinued"] = read_boolean(values["is_active"]) is False
    return record


def _has_stock(cell: object, read_number: Reader) -> bool:
    """Shops leave it empty for goods that they do not count."""
    units = number_in(cell, read_number)
    return units > 0 if units is not None else cell is None or read_boolean(read_availability(cell)) is not False


LAYOUT = Layout("product-table", headings.PRODUCT, row_by_row(product_of), required=(("item_id",),))

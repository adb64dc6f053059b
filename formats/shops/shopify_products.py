"""Shopify's product export, under its old or its new headings. A product has a row for each variant and image."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from pcompanion.core.checks import Reader
from pcompanion.core.rejects import Reject, rejected
from pcompanion.formats.json_records import Record
from pcompanion.formats.layouts import Layout
from pcompanion.formats.shops.product_rows import Row, all_at_once, number_in
from pcompanion.formats.shops.shopify_lines import is_false, is_true, sku_of
from pcompanion.formats.shops.values import a_text, an_id

_OPTIONS = ("option1", "option2", "option3")
_HEADINGS = {
    "handle": "(url)?handle",
    "title": "title",
    "type": "type customproducttype",
    "category": "productcategory standard(ized)?producttype",
    "brand": "vendor",
    "tags": "tags",
    "status": "status",
    "published": "published(ononlinestore)?",
    "gift_card": "giftcard",
    **{name: f"{name}value" for name in _OPTIONS},
    "variant_sku": "(variant)?sku",
    "price": "(variant)?price",
    "tracker": "(variant)?inventorytracker",
    "policy": "variantinventorypolicy continuesellingwhenoutofstock",
    "stock": "variantinventoryqty inventoryquantity available.* onhand.*",
}
# Shops that leave Type empty often have a tag such as `Type_Boots`.
_TYPE_TAG = re.compile(r"(?:^|,) *_?(?:(?:product[ _-]?)?type|sub[ _-]?(?:category|dept))[_:=] *([^,]+)", re.IGNORECASE)


def can_be_sold(tracker: Any, policy: Any, units: float | None) -> bool:
    return not tracker or str(policy).lower() == "continue" or is_true(policy) or units is None or units > 0


def _records(rows: list[Row], read_number: Reader) -> Iterator[Row | Reject]:
    products: dict[str | None, list[Row]] = defaultdict(list)
    for row in rows:
        products[an_id(row[1]["handle"], blanks=())].append(row)
    yield from (rejected(origin, "the handle is missing", {}) for origin, _ in products.pop(None, []))
    firsts = {handle: next((row for row in own if row[1].get("title", True)), None) for handle, own in products.items()}
    owners: dict[str, str | None] = {}
    # A SKU that two products have goes to one that is on sale.
    for handle in sorted(products, key=lambda handle: not _is_published((firsts[handle] or products[handle][0])[1])):
        if first := firsts[handle]:
            yield from _product(str(handle), first, products[handle], owners, read_number)
        else:
            yield rejected(products[handle][0][0], "none of the product's rows has a title", {"item_id": handle})


def _product(handle: str, first: Row, rows: list[Row], owners: dict[str, Any], read_number: Reader) -> Iterator[Row]:
    origin, head = first
    variants = [row for _, row in rows if any(row.get(name) for name in (*_OPTIONS, "variant_sku", "price"))]
    stock: dict[str, bool] = defaultdict(bool)  # by variant id; sizes may share one
    shared = []
    for row in variants:
        if (sku := sku_of(row.get("variant_sku"))) and owners.setdefault(sku, handle) != handle:
            shared.append(sku)
        options = " / ".join(str(row[name]) for name in _OPTIONS if row.get(name))
        units = number_in(row.get("stock"), read_number)
        stock[sku if sku and sku != handle and sku not in shared else f"{handle}/{options}"] |= can_be_sold(
            row.get("tracker", True), row.get("policy"), units
        )
    product: Record = {
        "item_id": handle,
        **{name: head[name] for name in ("title", "type", "category", "brand") if name in head},
    }
    if not product.get("type") and (tag := _TYPE_TAG.search(a_text(head.get("tags")) or "")):
        product["type"] = tag[1]
    if "price" in head:
        product["price"] = next((row["price"] for row in variants), None)
    if "variant_sku" in head:
        product |= {"in_stock": _is_published(head)} if head.keys() & {"status", "published", "price"} else {}
        yield origin, product | {"only_variants": list(stock), "alias_ids": shared}
        for variant_id, in_stock in stock.items():
            yield origin, {"item_id": variant_id, "group_id": handle, "in_stock": in_stock}
    elif head.keys() & {"status", "published", "stock"}:
        yield origin, product | {"in_stock": _is_published(head) and any(stock.values() or [True])}
    else:
        yield origin, product


def _is_published(head: Record) -> bool:
    is_active = str(head.get("status") or "active").lower() == "active"
    return is_active and not is_false(head.get("published")) and not is_true(head.get("gift_card"))


LAYOUT = Layout(
    "shopify-products",
    _HEADINGS,
    all_at_once(_records),
    required=(("handle",),),
    signs=(("title", "option1"),),
)

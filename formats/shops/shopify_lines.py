"""An order's lines, the same in Shopify's export and its webhooks, so that the two may overlap."""

import re
from typing import Any

from pcompanion.core.fees import is_fee
from pcompanion.core.matching import VARIANT_MARK
from pcompanion.core.sightings import Sighting
from pcompanion.formats.cells import ROUNDED_ID
from pcompanion.formats.json_records import Record
from pcompanion.formats.shops.actions import Line
from pcompanion.formats.shops.values import a_text, an_id


def sku_of(value: Any) -> str | None:
    """Exports put an apostrophe before some. One that a spreadsheet has rounded says nothing."""
    sku = an_id((an_id(value) or "").strip().removeprefix("'"))
    return None if sku and re.match(ROUNDED_ID, sku) else sku


def is_true(value: Any) -> bool:
    """A spreadsheet saves it in its own language."""
    return str(value).strip().lower() in ("true", "yes", "1", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar")


def is_false(value: Any) -> bool:
    return str(value).strip().lower() in ("false", "no", "0", "falsch", "faux", "falso", "onwaar")


def shopify_line(item: Record) -> Line:
    """Takes a webhook's line item, or as much of one as the export has.

    Neither the SKU nor the name alone is sure to be one product's, so the item's id is made of both.
    """
    name, sku, vendor = (
        a_text(item.get("name") or item.get("title")),
        sku_of(item.get("sku")),
        a_text(item.get("vendor")),
    )
    product_id, variant_id = an_id(item.get("product_id")), an_id(item.get("variant_id"))
    is_typed_in = "vendor" in item and not (sku or vendor or product_id) and is_false(item.get("requires_shipping"))
    is_shipped = bool(sku) and is_true(item.get("requires_shipping"))  # a line has no type to tell by
    if name and (is_fee(name, is_shipped=is_shipped) or is_typed_in or is_true(item.get("gift_card"))):
        return Line((), left_out_as=name)
    item_id = an_id(f"{name} [{sku}]" if name and sku else name, sku, variant_id, product_id)
    if not item_id:
        return Line(())
    title = a_text(item.get("title")) or (name and _product_title(name, vendor))
    group_id = an_id(product_id, title, item_id)
    other_ids = tuple(filter(None, (variant_id, product_id, sku)))
    product = Sighting(group_id or item_id, title, brand=vendor, is_known_by_name=not product_id)
    # The SKU and the variant's id are sighted too, so that a list can be asked for by either.
    variants = [
        Sighting(one, name, other_ids=other_ids, group_id=group_id)
        for one in dict.fromkeys((item_id, sku, variant_id))
        if one and one != group_id
    ]
    return Line([product, *variants] if item_id == group_id else [*variants, product], item.get("quantity"))


def _product_title(name: str, vendor: str | None) -> str:
    """The name ends in the variant's, if the product has variants. Only a catalog can tell for sure."""
    title = name.rpartition(VARIANT_MARK)[0].strip()
    return title if title and title.casefold() != (vendor or "").casefold() else name

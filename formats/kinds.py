"""The two kinds of input, and the formats in which each may come."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pcompanion.core.rejects import Checked
from pcompanion.formats import event_payloads, own_tables, product_payloads
from pcompanion.formats.layouts import Layout
from pcompanion.formats.options import CATALOG_FORMATS, EVENT_FORMATS
from pcompanion.formats.shops import (
    ga4,
    google_merchant,
    order_lines,
    product_table,
    shopify_orders,
    shopify_products,
    snowplow,
    woocommerce,
)
from pcompanion.formats.shops.actions import Arrivals


@dataclass(frozen=True)
class Kind:
    noun: str
    flag: str
    formats: Sequence[str]
    particular: Sequence[Layout]  # in the order in which they are tried
    lenient: Layout  # for a table that is none of those
    json_formats: Sequence[str]
    parse: Callable[[list[bytes], Callable[[int], str], Arrivals, str | None], Checked[Any]]

    @property
    def layouts(self) -> Sequence[Layout]:
        return *self.particular, self.lenient


PRODUCTS = Kind(
    "product",
    "--catalog",
    CATALOG_FORMATS,
    (own_tables.PRODUCTS, shopify_products.LAYOUT, woocommerce.LAYOUT, google_merchant.LAYOUT),
    product_table.LAYOUT,
    product_payloads.FORMATS,
    lambda payloads, origin, _, only: product_payloads.parse_products(payloads, origin, only),
)
EVENTS = Kind(
    "event",
    "--events",
    EVENT_FORMATS,
    (shopify_orders.LAYOUT, ga4.LAYOUT, snowplow.LAYOUT, own_tables.EVENTS),
    order_lines.LAYOUT,
    [event_payloads.OWN, *(tracker.name for tracker in event_payloads.TRACKERS)],
    event_payloads.parse_events,
)

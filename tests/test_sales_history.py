"""Whether a product has ever sold, and how many of its sales in the window were refunded."""

import numpy as np
import pytest
from shops import DAY, NOON, baskets, event, live_shop


def get_sold_ids(shop):
    catalog = shop.ledger.catalog
    products = np.flatnonzero(catalog.exists.values)
    return {catalog.items.names[product] for product in products[catalog.find_ever_sold(products)]}


@pytest.mark.parametrize("catalog_first", [False, True])
def test_refunded_expired_and_variant_sales_count_as_ever_sold_after_a_restart(tmp_path, catalog_first):
    products = [{"item_id": item_id} for item_id in ("refunded", "expired", "late", "viewed", "zero", "today")]
    products.append({"item_id": "small", "group_id": "shirt"})
    with live_shop(tmp_path, window_days=1) as shop:
        shop.stock(*products * catalog_first)
        shop.see(baskets(1, "expired", "small", at=NOON - 5 * DAY))
        shop.see([event("purchase", "refunded"), event("refund", "refunded"), event("view", "viewed")])
        shop.see([event("purchase", "zero", quantity=0), *baskets(1, "today"), *baskets(1, "late", at=NOON - 9 * DAY)])
        shop.stock(*products)
        assert get_sold_ids(shop) == {"refunded", "expired", "late", "shirt", "today"}
    with live_shop(tmp_path) as shop:
        shop.stock({"item_id": "small", "group_id": "coat"}, {"item_id": "large", "group_id": "shirt"})
        assert get_sold_ids(shop) == {"refunded", "expired", "late", "coat", "today"}


def test_refunded_sales_count_sessions_whose_every_purchase_was_undone(tmp_path):
    with live_shop(tmp_path, window_days=1) as shop:
        shop.see([event("purchase", "a", str(order), order_id=str(order)) for order in range(5)])
        shop.see([event("purchase", "a", "0", order_id="second order")])
        shop.see([{"timestamp": NOON, "event": "refund", "order_id": str(order)} for order in range(3)])
        counts = shop.ledger.graph.counts
        item = counts.items.find("a")
        assert (counts.sales[item], counts.refunded_sales[item]) == (3, 2)
        shop.see([event("view", "a", "later", at=NOON + DAY)])
        assert shop.ledger.graph.counts.refunded_sales[item] == 0

"""Orders that release 0.1.0 stored, read again or refunded. The literals are the events that its readers gave."""

import polars as pl
import pytest
from programs import json_lines
from reading import pairs, table, take_in

TIME = "2026-03-01T10:00:00-04:00"
SHOPPER = "39580b4dc3dcb86e"  # of a@example.com
SHOPPER_SESSION = f"shopify 2026 {SHOPPER} #1"
GUEST_SESSION = "shopify 2026-03-01  #1"
SHOPIFY_HEADER = "Name|Email|Id|Financial Status|Created at|Lineitem name"
COUNTED = {("a", "b"): 1}


def store_purchases(shop, session_id, user_id, order_id):
    ids = {"session_id": session_id, "user_id": user_id, "order_id": order_id}
    with pytest.MonkeyPatch.context() as patch:  # the release stored a till's `user_id` as it was given
        patch.setattr("pcompanion.core.events.build_receipt_user", lambda: pl.col("user_id"))
        shop.see([{"timestamp": TIME, "event": "purchase", "item_id": item} | ids for item in "ab"])


def ingest_order(shop, tmp_path, header, cells):
    take_in(shop, [], [table(tmp_path / "orders.csv", header, *(f"{cells}|{TIME}|{item}" for item in "ab"))])
    return pairs(shop)


@pytest.mark.parametrize("statuses", [["refunded"], ["paid", "refunded"], ["pending", "expired"]], ids=" ".join)
@pytest.mark.parametrize(
    ("stored_ids", "cells"),
    [
        ((SHOPPER_SESSION, SHOPPER, "501"), "#1|a@example.com|501"),
        ((SHOPPER_SESSION, SHOPPER, "501"), "#1|a@example.com|"),
        ((SHOPPER_SESSION, SHOPPER, "#1"), "#1|a@example.com|501"),
        ((GUEST_SESSION, None, "501"), "#1||501"),
        ((GUEST_SESSION, None, "#1"), "#1||"),
        ((GUEST_SESSION, None, "#1"), "#1|a@example.com|501"),
    ],
    ids=["same copy", "id lost", "id added", "guest", "resaved", "resaved, then original"],
)
def test_a_shopify_order(shop, tmp_path, stored_ids, cells, statuses):
    store_purchases(shop, *stored_ids)
    for status in statuses:
        # In the one session that both versions use, a stored purchase does not show that it was pending.
        is_counted = status in ("paid", "pending") or (status == "expired" and cells == "#1||")
        assert ingest_order(shop, tmp_path, SHOPIFY_HEADER, f"{cells}|{status}") == (COUNTED if is_counted else {})


def test_a_refund_webhook_reaches_a_stored_order(shop, tmp_path):
    store_purchases(shop, SHOPPER_SESSION, SHOPPER, "501")
    refund = {"order_id": 501, "created_at": TIME, "refund_line_items": [{"quantity": 1, "line_item": {"name": "a"}}]}
    take_in(shop, [], [json_lines(tmp_path / "webhooks", [refund])])
    assert pairs(shop) == {}


def test_a_stored_refund_reaches_an_order_that_is_read_again(shop, tmp_path):
    shop.see([{"timestamp": TIME, "event": "refund", "user_id": SHOPPER, "order_id": "501"}])
    assert ingest_order(shop, tmp_path, SHOPIFY_HEADER, "#1|a@example.com|501|paid") == {}


@pytest.mark.parametrize(
    ("user_id", "heading", "value"), [(SHOPPER, "Email", "a@example.com"), ("at till A 2026-03-01", "Register", "A")]
)
def test_an_order_of_a_plain_table(shop, tmp_path, user_id, heading, value):
    store_purchases(shop, None, user_id, "501")
    header = f"Order|{heading}|Status|Date|SKU"
    for status in ("pending", "failed", "paid"):
        assert ingest_order(shop, tmp_path, header, f"501|{value}|{status}") == COUNTED
    assert ingest_order(shop, tmp_path, header, f"501|{value}|cancelled") == {}


def test_a_later_return_reaches_a_stored_receipt(shop, tmp_path):
    store_purchases(shop, None, "at till A 2026-03-01", "501")
    take_in(shop, [], [table(tmp_path / "returns.csv", "Receipt|Register|Date|SKU|Qty", "501|A|2026-03-09|a|-1")])
    assert pairs(shop) == {}


def test_reading_a_stored_order_again_does_not_raise_the_refund_rate(shop, tmp_path):
    store_purchases(shop, SHOPPER_SESSION, SHOPPER, "501")
    counts = shop.ledger.graph.counts
    for status, expected in (("paid", (1, 0)), ("refunded", (0, 1))):
        ingest_order(shop, tmp_path, SHOPIFY_HEADER, f"#1|a@example.com|501|{status}")
        item = counts.items.find("a")
        assert (counts.sales[item], counts.refunded_sales[item]) == expected

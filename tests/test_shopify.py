import json

import pytest
from garden_shop import (
    FIRST_ORDER,
    HOSE,
    NEW_HEADER,
    NOZZLE,
    OLD_HEADER,
    ON_SALE,
    ORDER_HEADER,
    ORDERS,
    PAIRS,
    PRODUCTS,
    exports,
    refund,
)
from programs import json_lines
from reading import events, offered, pairs, product_for, table, take_in
from shops import live_shop

from pcompanion.formats import lines


@pytest.mark.parametrize("header", [OLD_HEADER, NEW_HEADER], ids=["old", "new"])
@pytest.mark.parametrize("orders_first", [False, True])
def test_the_two_exports_join(tmp_path, header, orders_first):
    products, orders = exports(tmp_path, header)
    with live_shop(tmp_path / "state") as shop:
        take_in(shop, *([[], [orders]] if orders_first else [[products], []]))
    with live_shop(tmp_path / "state") as shop:
        take_in(shop, *([[products], []] if orders_first else [[], [orders]]))
        assert (pairs(shop), offered(shop)) == (PAIRS, ON_SALE)
        lists = shop.settled()
        assert lists.keys() == ON_SALE | {"old-seeds", "rake", "present"}
        assert [lists[item].type for item in ("hose", "nozzle", "seeds")] == ["Hoses", "Nozzles", "Seeds"]
        assert lists["gloves"].type != "Garden"
        assert [product_for(shop, sku) for sku in ("H20", "H50", "007", "SEED")] == ["hose", "hose", "nozzle", "seeds"]


def test_orders_whose_numbers_a_spreadsheet_rounded_go_by_name(tmp_path):
    rows = (ORDERS[0].replace("#1", f"#{n}").replace("501", id_) for n, id_ in enumerate(["5.1E+12", "5123460000000"]))
    order_ids, rejects = events(table(tmp_path / "o.csv", ORDER_HEADER, *rows), "order_id")
    assert (list(filter(None, order_ids)), rejects) == (["#0", "#1"], [])


def copies(folder, status):
    """Of the first order, as an export, as spreadsheets save that, in UTC, whose day is the next, and as a webhook."""
    rows = [row.replace("10:00:00", "22:30:15").replace("paid", status) for row in ORDERS[:2]]
    edits = [("", ""), ("|501", "|5.01E+12"), ("2026-03-14 22:30:15 -0400", "14/03/2026 22:30")]
    edits.append(("2026-03-14 22:30:15 -0400", "2026-03-15T02:30:15Z"))
    files = [
        table(folder / f"{status}{n}", ORDER_HEADER, *(row.replace(*edit) for row in rows))
        for n, edit in enumerate(edits)
    ]
    hook = FIRST_ORDER | {"created_at": "2026-03-14T22:30:15-04:00", "financial_status": status}
    return [*files, json_lines(folder / status, [hook])]


@pytest.mark.parametrize("refunded", range(5))
def test_copies_of_an_order_count_once_and_any_takes_all_back(shop, tmp_path, refunded):
    take_in(shop, [exports(tmp_path)[0]], copies(tmp_path, "paid"))
    assert pairs(shop) == {("hose", "nozzle"): 1}
    take_in(shop, [], [copies(tmp_path, "refunded")[refunded]])
    assert pairs(shop) == {}


@pytest.mark.parametrize("difference", [{"created_at": "2025-12-01T10:00:00Z"}, {"email": "other@example.com"}])
def test_another_stores_order_of_the_same_name_stays_apart(shop, tmp_path, difference):
    other = FIRST_ORDER | {"id": 900} | difference
    take_in(shop, [exports(tmp_path)[0]], [json_lines(tmp_path / "hooks", [FIRST_ORDER, other])])
    assert pairs(shop) == {("hose", "nozzle"): 2}


def test_the_report_names_formats_and_what_was_left_out(shop, tmp_path):
    products, orders = exports(tmp_path)
    assert take_in(shop, [products], [orders]).replace(f"{tmp_path}/", "").splitlines() == [
        "products.csv: 7 products, 9 variants (format: shopify-products)",
        "orders.csv: 13 events, 2 of them refunds of whole orders (format: shopify-orders)",
        "  left out 2 lines: Tip (1), Engraving (1)",
        "  11 of 11 (100%) name a product of the catalog",
    ]


def test_a_line_with_a_fees_name_counts_if_it_has_a_sku_and_is_shipped(shop, tmp_path):
    products, orders = exports(tmp_path)
    rows = (ORDERS[0].replace("Hose - 10 m|H10", line) for line in ("Hose|H10", "Tip|007", "Postage|POST"))
    take_in(shop, [products], [table(orders, ORDER_HEADER, *rows)])
    assert pairs(shop) == {("hose", "nozzle"): 1}


def test_orders_alone_make_the_catalog(shop, tmp_path):
    take_in(shop, [], [exports(tmp_path)[1]])
    assert offered(shop) == {"Hose", "Fern - Nozzle", "Gloves", "Seed mix", "Herb seeds"}
    assert product_for(shop, "Rake") == "Rake"  # it was never sold, so it only has a list of its own
    assert pairs(shop)["Fern - Nozzle", "Hose"] == 2
    assert product_for(shop, "H10") == "Hose"


@pytest.mark.parametrize("batch_rows", [1, 2, 3])
def test_an_order_may_span_batches(tmp_path, monkeypatch, batch_rows):
    orders = exports(tmp_path)[1]
    whole = set(events(orders)[0])
    monkeypatch.setattr(lines, "BATCH_ROWS", batch_rows)
    assert set(events(orders)[0]) == whole
    assert not any("@" in str(row) for row in whole)


def test_a_later_export_takes_back_an_order_and_withdraws_a_variant(shop, tmp_path):
    products, orders = exports(tmp_path)
    take_in(shop, [products], [orders])
    table(orders, ORDER_HEADER, ORDERS[0].replace("paid", "refunded"), ORDERS[1])
    table(products, OLD_HEADER, PRODUCTS[0])  # only the length that is sold out
    take_in(shop, [products], [orders])
    assert (pairs(shop)["hose", "nozzle"], offered(shop)) == (1, ON_SALE - {"hose"})
    shop.stock({"item_id": "H10", "in_stock": True}, {"item_id": "gloves", "in_stock": False})
    assert offered(shop) == ON_SALE - {"gloves"}


@pytest.mark.parametrize(
    ("payload", "count"),
    [
        (FIRST_ORDER, 2),
        (refund(), 2),  # of money alone
        (refund(NOZZLE), 1),
        (FIRST_ORDER | {"refunds": [refund(HOSE)]}, 1),
        (FIRST_ORDER | {"cancelled_at": "2026-03-20T09:00:00Z"}, 1),
        ({"headers": {"X-Shopify-Topic": "orders/cancelled"}, "body": FIRST_ORDER}, 1),
        ({"topic": "checkouts/create", "body": FIRST_ORDER | {"id": 600}}, 2),
    ],
    ids=range(7),
)
def test_webhooks_speak_of_the_exports_orders(shop, tmp_path, payload, count):
    products, orders = exports(tmp_path)
    (tmp_path / "hook.json").write_text(json.dumps(payload, indent=2))
    take_in(shop, [products], [orders, tmp_path / "hook.json"])
    assert pairs(shop) == PAIRS | {("hose", "nozzle"): count}


def test_without_a_catalog_a_webhooks_products_go_by_their_numbers(shop, tmp_path):
    take_in(shop, [], [json_lines(tmp_path / "hooks", [FIRST_ORDER])])
    assert pairs(shop) == {("20", str(2**53 + 1)): 1}
    take_in(shop, [], [exports(tmp_path)[1]])
    assert pairs(shop)["20", str(2**53 + 1)] >= 1
    assert "Hose" not in offered(shop)


def test_a_products_webhooks(shop, tmp_path):
    variant = {"id": 11, "sku": "H10", "price": "19.50", "inventory_policy": "deny", "inventory_quantity": 2}
    product = {"id": 10, "handle": "hose", "title": "Hose", "product_type": "Hoses", "variants": [variant]}

    def deliver(topic, body):
        take_in(shop, [json_lines(tmp_path / "hooks", [{"topic": topic, "body": body}])])
        return offered(shop), shop.settled().keys()

    assert deliver("products/create", product) == ({"hose"}, {"hose"})
    assert [product_for(shop, name) for name in ("10", "11", "H10")] == ["hose"] * 3
    assert deliver("products/update", product | {"status": "draft"}) == (set(), {"hose"})
    assert deliver("products/delete", {"id": 10}) == (set(), set())


HOSE_HOOK = {"id": 10, "handle": "hose", "title": "Hose", "status": "active", "variants": [{"id": 11, "sku": "H10"}]}
DELETION = {"topic": "products/delete", "body": {"id": 10}}


def test_a_deletion_applies_though_an_export_came_after_the_last_webhook(shop, tmp_path):
    products = exports(tmp_path)[0]
    take_in(shop, [products, json_lines(tmp_path / "update", [HOSE_HOOK])])
    take_in(shop, [products], full=True)
    assert offered(shop) == ON_SALE
    take_in(shop, [json_lines(tmp_path / "deletion", [DELETION])])
    assert (offered(shop), product_for(shop, "hose")) == (ON_SALE - {"hose"}, None)
    take_in(shop, [products])
    assert offered(shop) == ON_SALE


def test_a_late_deletion_spares_a_new_product_with_the_same_handle(shop, tmp_path):
    take_in(shop, [json_lines(tmp_path / "hooks", [HOSE_HOOK, HOSE_HOOK | {"id": 12}, DELETION])])
    assert offered(shop) == {"hose"}


def test_a_webhook_of_chosen_fields_keeps_the_others(shop, tmp_path):
    hooks = [
        {"id": 1, "handle": "rake", "variants": [{"id": 2, "price": "14.00"}]},
        {"id": 10, "handle": "hose", "variants": [{"id": 11, "inventory_quantity": 0}]},
    ]
    take_in(shop, [exports(tmp_path)[0], json_lines(tmp_path / "hooks", hooks)])
    records = map(shop.ledger.catalog.records.get, ("rake", "hose"))
    assert [(one.title, one.brand, one.price) for one in records] == [("Rake", "Fern", 14), ("Hose", "Fern", 19.5)]
    assert offered(shop) == ON_SALE - {"hose"}

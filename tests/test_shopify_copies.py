"""Copies of a Shopify order that differ in their identifying fields."""

from itertools import permutations, product

import pytest
from programs import json_lines
from reading import events, pairs, table, take_in

EXPORT_HEADINGS = {"name": "Name", "id": "Id", "email": "Email", "created_at": "Created at"}
CHANGES = {
    "original": {},
    "other e-mail": {"email": "new@example.com"},
    "no e-mail": {"email": None},
    "utc": {"created_at": "2026-03-15T02:30:15Z", "email": None},
    "no name": {"name": None},
    "no name, other e-mail": {"name": None, "email": "new@example.com"},
    "no id": {"id": None},
    "no id, other e-mail": {"id": None, "email": "new@example.com"},
    "resaved": {"id": None, "email": None, "created_at": "2026-03-14 22:30"},
}


def build_order(number, **changes):
    order = {
        "id": 5_000_000_000_001 + number,
        "name": f"#{number}",
        "email": "old@example.com",
        "created_at": "2026-03-14T22:30:15-04:00",
        "financial_status": "paid",
        "line_items": [{"name": f"{item}{number}", "quantity": 1} for item in "ab"],
    }
    return order | changes


def write_export(path, orders):
    header = [*EXPORT_HEADINGS.values(), "Financial Status", "Lineitem name"]
    rows = (
        [*map(order.get, EXPORT_HEADINGS), order["financial_status"], line["name"]]
        for order in orders
        for line in order["line_items"]
    )
    return table(path, header, *rows)


def list_linked_copies():
    """Return the ordered pairs of copies that share the id, or the name and a date."""
    linked = []
    for first, second in permutations(CHANGES.values(), 2):
        either = first | second
        if not ("id" in either and ("name" in either or CHANGES["utc"] in (first, second))):
            linked.append((first, second))
    return linked


@pytest.mark.parametrize("writers", list(product([write_export, json_lines], repeat=2)))
@pytest.mark.parametrize(("second_status", "count"), [("paid", 1), ("refunded", None)])
def test_two_copies_count_once_and_either_refunds_both(shop, tmp_path, writers, second_status, count):
    copies = list_linked_copies()
    for step, (write, status) in enumerate(zip(writers, ("paid", second_status), strict=True)):
        orders = [build_order(n, financial_status=status, **pair[step]) for n, pair in enumerate(copies)]
        assert "rejected" not in take_in(shop, [], [write(tmp_path / "orders", orders)])
    assert pairs(shop) == ({(f"a{n}", f"b{n}"): count for n in range(len(copies))} if count else {})


@pytest.mark.parametrize("write", [write_export, json_lines])
def test_other_orders_of_the_same_name_stay_apart(shop, tmp_path, write):
    last_year = {"created_at": "2025-12-14T22:30:15-04:00"}
    next_week = {"created_at": "2026-03-21T22:30:15-04:00"}
    differences = [
        ({}, {"id": 6_000_000_000_001}),
        ({"email": None}, {"id": 7_000_000_000_002, "email": None}),
        ({"id": None}, {"id": None} | last_year),
        ({"id": None, "email": None}, {"id": None, "email": None} | next_week),
    ]
    for step in range(2):
        orders = [build_order(n, **pair[step]) for n, pair in enumerate(differences)]
        take_in(shop, [], [write(tmp_path / "orders", orders)])
    assert pairs(shop) == {(f"a{n}", f"b{n}"): 2 for n in range(len(differences))}
    refunded = [order | {"financial_status": "refunded"} for order in orders]
    take_in(shop, [], [write(tmp_path / "orders", refunded)])
    assert pairs(shop) == {(f"a{n}", f"b{n}"): 1 for n in range(len(differences))}


def test_a_partial_refund_reaches_an_order_that_a_file_also_gave_without_its_id(shop, tmp_path):
    refund_lines = [{"quantity": 1, "line_item": {"name": "a1"}}]
    refund = {"order_id": build_order(1)["id"], "created_at": "2026-03-20", "refund_line_items": refund_lines}
    export = write_export(tmp_path / "export", [build_order(1, id=None)])
    take_in(shop, [], [export, json_lines(tmp_path / "webhooks", [build_order(1), refund])])
    assert pairs(shop) == {}


@pytest.mark.parametrize("write", [write_export, json_lines])
def test_a_rejected_line_is_reported_once_and_refunds_nothing(tmp_path, write):
    orders = [build_order(1, created_at="2026-03-14T25:00:00Z"), build_order(2)]
    records, rejects = events(write(tmp_path / "orders", orders))
    assert ({record[2] for record in records}, len(rejects)) == ({"a2", "b2"}, 2)
    assert all(record[4] for record in records if record[1] == "purchase")  # the shopper

"""An order's count depends on the set of its payment states, whatever the order of the files."""

from itertools import product

import pytest
from programs import json_lines
from reading import events, pairs, table, take_in

from pcompanion.formats.event_payloads import event_payloads, parse_events
from pcompanion.formats.files import read_file, reading_of
from pcompanion.formats.kinds import EVENTS
from pcompanion.formats.options import Options

TIME = "2026-03-01T10:00:00Z"
STATES = ("pending", "failed", "paid", "cancelled")
SHOPIFY_STATES = {"failed": "expired", "cancelled": "voided"}


def write_table(path, orders, extra_header="", extra_cells=""):
    rows = (f"{number}|{TIME}|{item}{number}|2|{state}{extra_cells}" for number, state in orders for item in "ab")
    return table(path, f"Order|Date|SKU|Qty|Status{extra_header}", *rows)


def write_export(path, orders, id_heading="Id"):
    rows = (
        f"#{number}|a@example.com|{SHOPIFY_STATES.get(state, state)}|{TIME}|{item}{number}|2|{number}"
        for number, state in orders
        for item in "ab"
    )
    return table(path, f"Name|Email|Financial Status|Created at|Lineitem name|Lineitem quantity|{id_heading}", *rows)


def write_webhooks(path, orders):
    bodies = [
        {
            "id": number,
            "name": f"#{number}",
            "created_at": TIME,
            "financial_status": SHOPIFY_STATES.get(state, state),
            "line_items": [{"name": f"{item}{number}", "quantity": 2} for item in "ab"],
        }
        for number, state in orders
    ]
    return json_lines(path, bodies)


WRITERS = {
    "table": write_table,
    "table with shoppers": lambda path, orders: write_table(path, orders, "|Email", "|a@example.com"),
    "table with a till": lambda path, orders: write_table(path, orders, "|Register", "|A"),
    "export": write_export,
    "export without ids": lambda path, orders: write_export(path, orders, "Notes"),
    "webhooks": write_webhooks,
}


def is_counted(states):
    return "cancelled" not in states and ("paid" in states or ("pending" in states and "failed" not in states))


@pytest.mark.parametrize("format_names", [*([name] for name in WRITERS), ["export", "webhooks"]], ids=" and ".join)
def test_every_sequence_of_four_states(shop, tmp_path, format_names):
    sequences = dict(enumerate(product(STATES, repeat=4), 1))
    for step in range(4):
        write = WRITERS[format_names[step % len(format_names)]]
        take_in(shop, [], [write(tmp_path / "orders", [(n, states[step]) for n, states in sequences.items()])])
        expected = {(f"a{n}", f"b{n}"): 1 for n, states in sequences.items() if is_counted(states[: step + 1])}
        assert pairs(shop) == expected


def test_states_survive_as_json_events(shop, tmp_path):
    orders = [(1, "pending"), (2, "pending"), (2, "failed"), (3, "pending"), (3, "failed"), (3, "paid")]
    path = str(write_table(tmp_path / "orders", orders))
    for checked in read_file(path, reading_of(path, EVENTS, Options())):
        shop.see(parse_events(event_payloads(checked.records), str).records)
    assert pairs(shop) == {("a1", "b1"): 1, ("a3", "b3"): 1}


@pytest.mark.parametrize(
    ("header", "cells", "count"),
    [
        ("Order Status", "wc-on-hold", None),
        ("Status", "Pending payment", None),
        ("Order Status|Payment Status", "open|Authorized", None),
        ("Payment Status|Fulfillment Status", "paid|pending", 1),
        ("Status", "processing", 1),
    ],
)
def test_a_table_of_states_alone_fails_a_pending_order(shop, tmp_path, header, cells, count):
    orders = table(tmp_path / "orders", f"Order|Date|SKU|{header}", *(f"1|{TIME}|{item}|{cells}" for item in "ab"))
    take_in(shop, [], [orders])
    assert pairs(shop) == {("a", "b"): 1}
    take_in(shop, [], [table(tmp_path / "states", "Order|Date|Status", "1|2026-03-04|Payment failed")])
    assert pairs(shop).get(("a", "b")) == count


@pytest.mark.parametrize("header", ["Order Status|Payment Status", "Payment Status|Order Status"])
def test_both_status_columns_are_read(tmp_path, header):
    rows = (f"1|{TIME}|a|open|refunded", f"2|{TIME}|a|refunded|open")
    assert events(table(tmp_path / "orders", f"Order|Date|SKU|{header}", *rows), "event") == (["refund"] * 2, [])


def test_a_session_without_an_order_fails_by_line(shop, tmp_path):
    states = ("s1|pending", "s2|pending", "s2|failed")
    rows = (f"{TIME}|purchase|{item}|{state}" for state in states for item in "ab")
    take_in(shop, [], [table(tmp_path / "orders", "Date|Event|SKU|Session ID|Status", *rows)])
    assert pairs(shop) == {("a", "b"): 1}


def test_rejected_and_skipped_rows_do_not_shift_the_states(tmp_path):
    rows = ("never|purchase|a|paid", f"{TIME}|login|b|paid", f"{TIME}|purchase|c|pending", f"{TIME}|purchase|d|paid")
    path = table(tmp_path / "orders", "Order|Qty|Date|Event|SKU|Status", *(f"1|2|{row}" for row in rows))
    records, rejects = events(path)
    assert ([(record[2], record[-1]) for record in records], len(rejects)) == ([("c", 1e-9), ("d", 2)], 1)

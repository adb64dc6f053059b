"""A return on a later day undoes its sale, and no other receipt with the same number."""

import pytest
from reading import events, pairs, table, take_in

from pcompanion.core.errors import PCompanionError
from pcompanion.formats import lines

HEADER = "Receipt|Date|Register|SKU|Qty|Type|Customer ID"


def build_sale(receipt, date, till, other_item, shopper=""):
    """Return a receipt of x and of `other_item`, which identifies the receipt in the counts."""
    return [f"{receipt}|2026-{date}|{till}|{item}|1||{shopper}" for item in ("x", other_item)]


def ingest_rows(shop, tmp_path, rows):
    take_in(shop, [], [table(tmp_path / "receipts.csv", HEADER, *rows)])
    return "".join(sorted(item for item, other_item in pairs(shop) if other_item == "x"))


@pytest.mark.parametrize("step", [1, -1], ids=["sale first", "return first"])
@pytest.mark.parametrize("date", ["03-02", "06-29"])
def test_a_return_in_another_file(shop, tmp_path, step, date):
    sales = [*build_sale(7, "03-01", "A", "a"), *build_sale(7, "03-01", "B", "b"), *build_sale(7, "07-01", "A", "c")]
    returns = [*build_sale(8, date, "A", "d"), f"7|2026-{date}|A|x|-1||"]
    for rows in [sales, returns][::step]:
        remaining = ingest_rows(shop, tmp_path, rows)
    assert remaining == "bcd"


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["7|2026-03-09|A|x|-1||"], "acd"),
        (["7|2026-03-09|B|x|-1||"], "abd"),
        (["7|2026-03-09|C|x|-1||"], "abcd"),
        (["7|2026-03-09|A|x|1|Return|"], "acd"),
        (["7|2026-03-09|C|x|1|Return|"], "abd"),
        (["7|2026-03-09|A|||Refund|"], "acd"),
        (["7|2026-03-09|A|y|1||", "7|2026-03-09|A|x|-1||"], "abcd"),
        (["6|2026-03-09|A|y|1||", "7|2026-03-09|A|x|-1||"], "abcd"),
        (["9|2026-03-01|A|x|2||", "9|2026-03-01|A|e|1||", "9|2026-03-09|A|x|-1||"], "abcde"),
        ([*build_sale(9, "03-01", "A", "e", "ann"), "9|2026-03-09|A|x|-1||"], "abcd"),
        (["7|2026-03-09|A|x|-1||ann"], "acd"),
        ([*build_sale(9, "03-01", "A", "e", "ann"), "9|2026-03-09|A|x|-1||bob"], "abcde"),
    ],
    ids=[
        "latest earlier sale",
        "own till",
        "till without the sale",
        "stated return",
        "stated return at another till",
        "whole receipt",
        "number sold that day",
        "number issued that day",
        "one of two units",
        "sale with a shopper",
        "return with a shopper",
        "return with another shopper",
    ],
)
def test_a_return_in_the_file_of_its_sale(shop, tmp_path, monkeypatch, rows, expected):
    monkeypatch.setattr(lines, "BATCH_ROWS", 4)
    receipts = [("03-20", "A", "d"), ("03-03", "B", "c"), ("03-02", "A", "b"), ("03-01", "A", "a")]
    sales = [row for receipt in receipts for row in build_sale(7, *receipt)]
    assert ingest_rows(shop, tmp_path, [*rows, *sales]) == expected


def test_a_stated_return_in_another_file_applies_at_any_till(shop, tmp_path):
    assert ingest_rows(shop, tmp_path, build_sale(7, "03-01", "A", "a")) == "a"
    assert ingest_rows(shop, tmp_path, ["7|2026-03-09|C|x|1|Return|"]) == ""


def test_a_return_with_a_receipt_number_of_its_own_stays_within_its_day(tmp_path):
    rows = ["R-099|2026-03-09|A|y|1||", "R-100|2026-03-09|A|x|-1||"]
    assert events(table(tmp_path / "receipts.csv", HEADER, *rows), "event") == (["purchase", "refund", "refund"], [])


def test_too_many_returns_without_their_sales_are_refused(tmp_path):
    rows = (f"{receipt}|2026-03-09|A|x|-1||" for receipt in range(1, 5_002))
    with pytest.raises(PCompanionError, match=r"receipts.csv, line 5002 has 5,001 negative rows.*as one file"):
        events(table(tmp_path / "receipts.csv", HEADER, *rows))


def test_a_tills_customers_are_not_bounded_as_one_shopper(shop, tmp_path):
    ingest_rows(shop, tmp_path, [row for receipt in range(1, 31) for row in build_sale(receipt, "03-01", "A", "a")])
    counts = shop.ledger.graph.counts
    assert counts.sales[counts.items.find("x")] == 30

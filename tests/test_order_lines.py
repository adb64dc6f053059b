"""Tables of order lines, and every tabular format as spreadsheets save it."""

import csv
import gzip
import io
import re
from datetime import UTC, date, datetime, time

import garden_shop
import openpyxl
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import events, offered, pairs, products, table, take_in
from shops import ids, live_shop
from test_catalog_formats import WOO, WOO_HEADER

from pcompanion.core.errors import PCompanionError, UsageError
from pcompanion.formats import csv_tables, lines

HEADER = "InvoiceNo|StockCode|Description|Qty|Invoice Date|Customer ID"
LONG = "1234567890123456789"
LINES = [
    f"1|007|Crème jug|1.5|2026-03-14 10:00:00|{LONG}",
    f"1|{LONG}|Cup, blue|2|2026-03-14 10:00:00|{LONG}",
    "2|007|Crème jug|1|2026-03-02 15:30:00|",
]
EXPECTED = [
    (datetime(2026, 3, 14, 10, tzinfo=UTC), "purchase", "007", None, LONG, "1", 1.5),
    (datetime(2026, 3, 14, 10, tzinfo=UTC), "purchase", LONG, None, LONG, "1", 2),
    (datetime(2026, 3, 2, 15, 30, tzinfo=UTC), "purchase", "007", None, None, "2", 1),
]
CLEAN = {
    "order-lines": (events, [HEADER, *LINES]),
    "shopify-orders": (events, [garden_shop.ORDER_HEADER, *(row.replace(" -0400", "") for row in garden_shop.ORDERS)]),
    "shopify-products": (products, [garden_shop.OLD_HEADER, *garden_shop.PRODUCTS]),
    "woocommerce": (products, [WOO_HEADER, *(row.replace("99,5", "99.5") for row in WOO)]),
    "google-merchant": (products, ["id|title|price|availability", "007|Jug|4.50 EUR|in stock"]),
    "product-table": (products, ["SKU|Name|Price", f"{LONG}|Crème jug|4.50"]),
}


def text(rows, **dialect):
    csv.writer(saved := io.StringIO(), **dialect).writerows(rows)
    return saved.getvalue()


def dated(spelling):
    def respell(cell):
        return datetime.fromisoformat(cell).strftime(spelling) if cell.startswith("2026-") else cell

    return lambda rows: text([map(respell, row) for row in rows]).encode()


def workbook(*sheets):
    book = openpyxl.Workbook(write_only=True)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def parquet(rows):
    pl.DataFrame(rows[1:], rows[0], orient="row").write_parquet(saved := io.BytesIO())
    return saved.getvalue()


MESSES = {
    "decimal commas": lambda rows: text(
        [[re.sub(r"^(\d+)\.(\d)", r"\1,\2", cell) for cell in row] for row in rows], delimiter=";"
    ).encode(),
    "tabs and a mark": lambda rows: text(rows, delimiter="\t", lineterminator="\r").encode("utf-8-sig"),
    "title and gaps": lambda rows: text(
        [["Products"], ["Orders", "March"], [], *(one for row in rows for one in (row, [""] * len(row)))]
    ).encode(),
    "capitals, all quoted": lambda rows: text([map(str.upper, rows[0]), *rows[1:]], quoting=csv.QUOTE_ALL).encode(),
    "day first": dated("%d/%m/%Y %H:%M"),
    "month first": dated("%m/%d/%y %I:%M %p"),
    "dots": dated("%d.%m.%y %H:%M:%S"),
    "month's name": dated("%d %B %Y at %H:%M"),
    "gzip": lambda rows: gzip.compress(text(rows).encode()),
    "workbook": lambda rows: workbook([["Notes"]], [["Report"], [], *rows]),
    "gzipped workbook": lambda rows: gzip.compress(workbook(rows)),
    "parquet": parquet,
}


@pytest.mark.parametrize("mess", MESSES)
@pytest.mark.parametrize("name", CLEAN)
def test_a_file_as_it_is_really_saved_gives_the_clean_ones_records(tmp_path, name, mess):
    read, rows = CLEAN[name]
    records, rejects = read(table(tmp_path / "clean", *rows))
    (tmp_path / "messy").write_bytes(MESSES[mess]([row.split("|") for row in rows]))
    assert read(tmp_path / "messy") == (records, [])
    assert records == EXPECTED if name == "order-lines" else records and not rejects


def test_a_workbooks_own_numbers_and_dates_on_two_sheets(tmp_path):
    book = openpyxl.Workbook()
    for sheet, item in ((book.active, 7), (book.create_sheet(), 1.23456789012346e18)):
        sheet.append(["Date", "Time", "Order #", "SKU"])
        sheet.append([date(2026, 3, 2), time(15, 30), 2.0, item])
    book.active["D2"].number_format = "000"
    book.save(tmp_path / "book")
    rows, [(origin, cause)] = events(tmp_path / "book")
    assert rows == [(*EXPECTED[2][:-1], None)]
    assert origin.endswith("sheet Sheet1, row 2")
    assert cause.startswith("sku was rounded by a spreadsheet")


def test_a_date_in_doubt_is_settled_by_a_far_later_one_or_by_the_flag(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BATCH_ROWS", 2)
    rows = ["Order|Item|Date", *["1|Jug|02/03/2026"] * 5]
    with pytest.raises(PCompanionError, match=r"line 2: the date '02/03/2026'.*--date-order dmy or mdy"):
        events(table(tmp_path / "o.csv", *rows))
    assert events(tmp_path / "o.csv", "timestamp", date_order="mdy")[0][0].month == 2
    assert events(table(tmp_path / "o.csv", *rows, "2|Jug|14/03/2026"), "timestamp")[0][0].month == 3


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_needs_its_flag(shop, tmp_path, encoding):
    (path := tmp_path / "o.csv").write_text(text(row.split("|") for row in [HEADER, *LINES]), encoding, newline="")
    assert "--encoding" in take_in(shop, [], [path])
    assert events(path, encoding=encoding) == (EXPECTED, [])


def test_columns_can_be_named_and_a_misspelt_one_stops_everything(shop, tmp_path):
    path = table(tmp_path / "o.csv", "Wann|Kasse|Ware|SKU", "2026-03-01|1|a|x", "2026-03-01|1|b|x")
    columns = [("timestamp", "Wann"), ("order_id", "kasse")]
    with pytest.raises(UsageError, match="--column item_id=Waare fits no file"):
        take_in(shop, [], [path], columns=[*columns, ("item_id", "Waare")])
    assert "item_id=Ware" in take_in(shop, [], [path], columns=[*columns, ("item_id", "Ware")])
    assert pairs(shop) == {("a", "b"): 1}


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["1|D|ann|a||", "1|||b||", "|||c||", "2|D||d||"], ["ab", "ac", "bc"]),
        (["1|D|ann|a||", "1|D|ann|b||", "1|D|bob|c||", "1|D|bob|d||"], ["ab", "cd"]),
        (["|D|ann|a||", "|D|ann|b||", "n/a|D|bob|c||", "n/a|D|Guest|d||", "|D|guest|e||", "|D||f||"], ["ab"]),
        (["1|D|ann|a||", "1|D|guest|b||"], []),
        (["1|D|ann|a||", "2|D|bob|b", "|||c||"], []),
        (["1|D||a||", "1|D||b||", "1|D||c|2|", "1|2026-03-09||c|-2|"], ["ab"]),
        (["1|D||a||", "1|D||b||", "2|D||c||Cancelled", "2|D||d||", "1|2026-03-09||||refunded"], []),
        (["1|D||a||", "1|D||b||", "1|D||Shipping||", "1|D||NONE||", "1|D||Gift card||"], ["ab"]),
    ],
    ids=["later lines", "one number twice", "no number", "a guest", "below a broken row", "a return", "undone", "fees"],
)
def test_baskets(shop, tmp_path, rows, expected):
    header = "Order ID|Date|Customer|Item|Quantity|Order Status"
    take_in(shop, [], [table(tmp_path / "o.csv", header, *(row.replace("|D|", "|2026-03-01|") for row in rows))])
    assert pairs(shop) == dict.fromkeys(map(tuple, expected), 1)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["Timestamp|Event|Order ID|SKU", "2026-03-01|refund|1|b"], [("refund", "b")]),
        (["Order|Date|Item #|SKU", "1|2026-03-01|1|b"], [("purchase", "b")]),
        (["Order|Date|SKU|Status", "1|2026-03-01|a|Cancelled", "1||b|"], [("refund", "a"), ("refund", "b")]),
        (["order_id|Date|item_id|sku|Type", "1|Mar 1, 2026 9:00:00 AM PST|901|b|Refund"], [("refund", "b")]),
        (["Order ID|Date|Status", "2|2026-03-09|refunded"], [("refund", None)]),
    ],
    ids=range(5),
)
def test_headings_that_could_mislead(tmp_path, rows, expected):
    assert [row[1:3] for row in events(table(tmp_path / "o.csv", *rows))[0]] == expected


@pytest.mark.parametrize("heading", ["Product Type", "Category"])
def test_goods_with_a_fees_name_count_if_their_row_says_what_they_are(shop, tmp_path, heading):
    rows = ("c|Chalk|", "t|Tip|Cue tips", "g|Tip|", "POST|Postage|Other", "M|Manual|Misc")
    path = table(tmp_path / "o.csv", f"Order|Date|SKU|Item|{heading}", *(f"1|2026-03-01|{row}" for row in rows))
    take_in(shop, [], [path])
    assert (pairs(shop), offered(shop)) == ({("c", "t"): 1}, {"c", "t"})


def test_two_tills_with_one_receipt_number(shop, tmp_path):
    rows = (f"1|2026-03-01|{till}|{item}" for till, item in ("1a", "1b", "2c"))
    take_in(shop, [], [table(tmp_path / "o.csv", "Receipt|Date|Register|SKU", *rows)])
    assert pairs(shop) == {("a", "b"): 1}


@pytest.mark.parametrize(
    ("undoing", "count"),
    [
        (["01|A|x|1|void|", "01|A|y|1|void|"], 5),
        (["01|A|||void|"], 5),
        (["01|A|x|-1||"], 5),
        (["09|C|z|1||Return"], 6),
    ],
    ids=["void lines", "a void without lines", "a corrected line", "a later return"],
)
def test_undoing_a_receipt_spares_its_number_on_other_days_and_tills(shop, tmp_path, undoing, count):
    sales = [f"7|2026-03-0{day}|{till}|{item}|1||" for day in "123" for till in "AB" for item in "xy"]
    returned = ["7|2026-03-02|B|z|1||"] * ("Return" in undoing[0])
    header = "Receipt|Date|Store|SKU|Qty|Status|Type"
    take_in(shop, [], [table(tmp_path / "o.csv", header, *sales, *returned, *(f"7|2026-03-{row}" for row in undoing))])
    assert pairs(shop) == {("x", "y"): count}


def test_a_sku_that_pandas_made_a_float(tmp_path):
    pl.DataFrame({"order": [1], "date": [date(2026, 3, 1)], "sku": [12.0]}).write_parquet(tmp_path / "o")
    assert events(tmp_path / "o", "item_id") == (["12"], [])


def test_a_column_of_kinds_keeps_views_from_being_purchases(tmp_path):
    rows = (f"1772359200|u|{kind}|a" for kind in ("view", "AddToCart", "transaction", "remove_from_cart"))
    path = table(tmp_path / "o.csv", "event_time|visitor_id|event_type|product_id", *rows)
    assert events(path, "event") == (["view", "cart", "purchase"], [])


def test_orders_never_overwrite_or_revive_a_catalogs_product(shop, tmp_path):
    orders = table(tmp_path / "o.csv", HEADER, *LINES)
    shop.stock({"item_id": "007", "title": "Milk jug"}, {"item_id": LONG, "deleted": True})
    take_in(shop, [], [orders])
    catalog = shop.ledger.catalog
    assert offered(shop) == {"007"}
    assert catalog.texts(catalog.exists.values.nonzero()[0])["title"].to_list() == ["Milk jug"]


def test_ids_that_the_catalog_lacks_are_shown_beside_its_own(shop, tmp_path):
    shop.stock({"item_id": "7", "title": "Jug"})
    report = take_in(shop, [], [table(tmp_path / "o.csv", HEADER, *LINES)])
    assert (
        f"most events name items that the catalog lacks. The events have '007', '{LONG}'; the catalog has '7'" in report
    )


def test_the_two_kinds_of_file_are_not_mixed_up(shop, tmp_path):
    catalog, orders = garden_shop.exports(tmp_path)
    report = take_in(shop, [orders, table(tmp_path / "o.csv", HEADER, *LINES)], [catalog])
    assert (report.count("holds events, not products"), report.count("holds products, not events")) == (2, 1)


@settings(max_examples=200)
@given(
    st.lists(
        st.lists(st.sampled_from(["", "a", " b ", '"c"', '"d,""\n"', '"', 'e"', ' "f"', '""']), min_size=2, max_size=4),
        max_size=4,
    )
)
def test_the_quick_reader_of_csv_agrees_with_the_careful_one(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "agree.csv"
    path.write_text("\n".join(["item_id,title,brand", *map(",".join, rows)]))
    quick = products(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv_tables, "flawless_rows", lambda *_: None)
        assert products(path) == quick


def test_a_product_made_of_orders_is_offered_only_while_the_window_has_its_events(tmp_path):
    def sell(shop, day, *names):
        rows = (f"{day}|{day}|{name}" for name in names)
        take_in(shop, [], [table(tmp_path / "o.csv", "Order ID|Date|Product Name", *rows)])
        return set(ids(shop.at_once()["Rake"]))

    with live_shop(tmp_path / "state", window_days=1) as shop:
        assert sell(shop, "2026-01-01", "Rake", "Gloves") == {"Gloves"}
        assert sell(shop, "2019-01-01", "Rake", "Scythe") == {"Gloves"}
        assert sell(shop, "2026-03-01", "Rake", "Hose") == {"Hose"}
    with live_shop(tmp_path / "state") as shop:
        assert offered(shop) == {"Rake", "Hose"}
        sell(shop, "2026-03-01", "Scythe", "Hose")
        assert set(ids(shop.settled()["Rake"])) == {"Hose", "Scythe"}

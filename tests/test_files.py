import csv
import gzip
import json
import os
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import batches, events, faults, offered, products, take_in, workbook

from pcompanion.core.checks import NOT_UTF8
from pcompanion.core.errors import PCompanionError
from pcompanion.formats import lines
from pcompanion.formats.files import Reading, read_file
from pcompanion.formats.kinds import EVENTS
from pcompanion.formats.options import Options

TEN = datetime(2026, 3, 1, 10, tzinfo=UTC)
HEADER = "timestamp,session_id,event,item_id,quantity\n"
CSV = HEADER + "2026-03-01T10:00:00Z,s1,view,007,\n2026-03-01T10:00:00Z,s1,purchase,é,2.5\n"
JSON_LINES = (
    '{"timestamp": 1772359200, "session_id": "s1", "event": "view", "item_id": "007"}\n'
    '{"timestamp": 1772359200, "session_id": "s1", "event": "purchase", "item_id": "é", "quantity": 2.5}\n'
)
ROWS = [(TEN, "view", "007", "s1", None, None, None), (TEN, "purchase", "é", "s1", None, None, 2.5)]
STRAY = "the row has a stray or unclosed quote"


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(content):
    Path("shop").write_bytes(content.encode() if isinstance(content, str) else content)
    return "shop"


def parquet(**columns):
    rows = len(next(iter(columns.values())))
    usual = {"timestamp": [TEN] * rows, "session_id": ["s1"] * rows, "event": ["view"] * rows, "item_id": ["a"] * rows}
    pq.write_table(pa.table(usual | columns), "shop")
    return "shop"


SAVED_AS = {
    "csv": CSV,
    "json lines": JSON_LINES,
    "json lines from windows": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"),
    "windows": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old mac": CSV.replace("\n", "\r"),
    "tabs": CSV.replace(",", "\t"),
    "semicolons and decimal commas": CSV.replace(",", ";").replace("2.5", "2,5"),
    "titles and empty rows": "[Shop] orders, March\n\nsep=,\n" + CSV.replace("\n", "\n,,,,\n\n"),
    "padded": CSV.replace(",", " , "),
    "headings as typed": CSV.replace(HEADER, " TimeStamp,Session ID,EVENT ,Item_Id,quantity\n"),
    "trailing delimiters": HEADER + CSV.removeprefix(HEADER).replace("\n", ",\n"),
    "database nulls": CSV.replace("007,", "007,NULL"),
    "gzip": gzip.compress(CSV.encode()),
    "json array": "[" + JSON_LINES.replace("}\n{", "},{") + "]",
    "indented json": "\n".join(json.dumps(json.loads(line), indent=2) for line in JSON_LINES.splitlines()),
    "no last line break": CSV.strip(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_way_of_saving_gives_the_same_events(form):
    assert events(saved(SAVED_AS[form])) == (ROWS, [])


@pytest.mark.parametrize("form", ["csv", "json lines", "parquet"])
def test_standard_input_may_be_a_pipe(form, monkeypatch, tmp_path):
    parquet(item_id=["007", "é"], event=["view", "purchase"], quantity=[None, 2.5])
    reading, writing = os.pipe()
    os.write(writing, (tmp_path / "shop").read_bytes() if form == "parquet" else SAVED_AS[form].encode())
    os.close(writing)
    with os.fdopen(reading) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        assert events("-") == (ROWS, [])


@pytest.mark.parametrize(
    "spelling",
    ["2026/03/01 10:00", "1 Mar 2026 10:00", "March 1st, 2026 10:00 AM", "01.03.2026 10:00:00", "01-MAR-2026 11:00+01"],
)
def test_unambiguous_dates_are_read(spelling):
    assert events(saved(f'{HEADER}"{spelling}",s1,view,a,'), "timestamp") == ([TEN], [])


@pytest.mark.parametrize(("other", "month"), [("13/03/2026", 3), ("03/13/2026", 1)])
def test_another_row_settles_day_and_month(other, month):
    times, _ = events(saved(f"{HEADER}01/03/2026 12:30 AM,s1,view,a,\n{other},s1,view,a,"), "timestamp")
    assert times[0] == datetime(2026, month, 4 - month, 0, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("cells", "prices"),
    [
        (["1.234", "79,5", "1.234,50 €"], [1234, 79.5, 1234.5]),
        (["1,234", "$79.50", "1.234"], [1234, 79.5, 1.234]),
        (["1 234,5", "(2)", "3-", "1e3"], [1234.5, -2, -3, 1000]),
        (["1.234", "1,234", "1,2,3", "$", "5"], [5]),
    ],
)
def test_the_column_settles_the_decimal_mark(cells, prices):
    updates, rejects = products(saved("item_id;price\n" + "".join(f"a;{cell}\n" for cell in cells)))
    assert [update["price"] for update in updates] == prices
    assert len(rejects) == len(cells) - len(prices)


@pytest.mark.parametrize("batch_rows", [2, 3, 100])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b"1772359200,s1,view,x,1,2", "the row has more fields than the header; quote text that holds the delimiter"),
        (b"1772359200,s1,view", "the row has fewer fields than the header"),
        (b'1772359200,s1,view,"x,', STRAY),
        (b'1772359200,s1,view,"x"y,', STRAY),
        (b"1772359200,s1,view,\xe9,", f"item_id {NOT_UTF8}"),
        (b"1772359200,s1,vi\xe9w,x,", f"event {NOT_UTF8}"),
        (b"01/03/2026,s1,view,x,", "timestamp could have the day or the month first; give --date-order dmy or mdy"),
        (b"46082,s1,view,x,", "timestamp is a spreadsheet's count of days; format the column as YYYY-MM-DD HH:MM:SS"),
        (HEADER.strip().encode(), "the row repeats the header"),
        pytest.param(b"x" * 2_500_000, "the record is over 1 MB", id="huge"),
    ],
)
def test_a_bad_csv_row_is_refused_alone_with_its_true_line(row, cause, batch_rows, monkeypatch):
    monkeypatch.setattr(lines, "BATCH_ROWS", batch_rows)
    before, after = b'1772359200,s1,view,"a\nb",\n\n', b'\n1772359200,s1,view,c,\n1772359200,s1,view,"d",\n'
    path = saved(HEADER.encode() + before + row + after)
    assert events(path, "item_id") == (["a\nb", "c", "d"], [("shop, line 5", cause)])


def test_two_stray_quotes_do_not_swallow_the_rows_between():
    updates, rejects = products(saved('item_id,title,type\na,"Big,bags\nb,Ball,balls\nc,Pan 12",pans\nd,7" pot,pots\n'))
    assert [update["title"] for update in updates] == ["Ball", '7" pot']
    assert rejects == [("shop, line 2", STRAY), ("shop, line 4", STRAY)]


def test_a_shifted_row_keeps_no_cells_since_one_may_name_the_shopper():
    (batch,) = batches(saved("timestamp,user_id,event,item_id\n1,2,ann,view,a\n"))
    assert [reject.record for reject in batch.rejects] == [{}]


def test_what_a_spreadsheet_did_to_a_catalog_is_refused():
    updates, rejects = products(saved("item_id,price\n4.00638E+12,1\nNULL,2\nTotal,3\n"))
    assert updates == [{"item_id": "NULL", "price": 2.0}]
    assert [origin for origin, _ in rejects] == ["shop, line 2", "shop, line 4"]


def test_json_lines_count_blank_lines_and_survive_a_bad_first_one(monkeypatch):
    monkeypatch.setattr(lines, "BATCH_ROWS", 2)
    assert events(saved("[1]\n" + JSON_LINES + "\n{oops\n")) == (
        ROWS,
        [("shop, line 1", "the record is no JSON object"), ("shop, line 5", "the record is not valid JSON")],
    )


def test_a_catalog_names_only_its_columns():
    expected = [{"item_id": "007", "in_stock": False, "brand": None}, {"item_id": "8", "in_stock": True, "brand": "NA"}]
    assert products(saved("item_id,in_stock,brand,colour\n007,FALSE,,red\n8,yes,NA,\n")) == (expected, [])
    assert products(saved("\n".join(map(json.dumps, expected)))) == (expected, [])
    pq.write_table(pa.Table.from_pylist(expected), "shop")
    assert products("shop") == (expected, [])


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(st.text('ab,;" \né', max_size=8), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_is_read_back(titles, delimiter):
    with Path("shop").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("item_id", "title"), *enumerate(titles)])
    assert products("shop") == ([{"item_id": str(n), "title": t.strip() or None} for n, t in enumerate(titles)], [])


@pytest.mark.parametrize(
    "ids",
    [
        pa.array([7, None], pa.uint8()),
        pa.array([7.0, float("nan")]),
        pa.array(["7", ""]).dictionary_encode(),
        pa.array([Decimal("7.00"), None]),
        pa.array([b"7", None]),
    ],
    ids=lambda ids: str(ids.type),
)
def test_parquet_ids_of_any_type(ids):
    assert events(parquet(user_id=ids), "user_id") == (["7", None], [])


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (pa.array([1772359200], pa.timestamp("s")), TEN),
        (pa.array([1772359200_001], pa.timestamp("ms", "+05:30")), TEN.replace(microsecond=1000)),
        (pa.array([1772359200_000001_999], pa.timestamp("ns", "America/New_York")), TEN.replace(microsecond=1)),
        (pa.array([date(2026, 3, 1)]), TEN.replace(hour=0)),
        (pa.array([1772359200_000]), TEN),
        (pa.array([1772359200.5]), TEN.replace(microsecond=500000)),
    ],
)
def test_parquet_times_of_any_type(times, expected):
    assert events(parquet(timestamp=times), "timestamp") == ([expected], [])


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("item_id", [1.0, 1.5], "is neither text nor a whole number"),
        ("order_id", [None, True], "is neither text nor a number"),
        ("item_id", pa.array([b"a", b"\xe9"]).view(pa.string()), NOT_UTF8),
        ("quantity", [float("nan"), float("inf")], "is not a finite number"),
        ("timestamp", pa.array([0, 2**62], pa.timestamp("ms")), "is more than a day in the future"),
    ],
)
def test_a_bad_parquet_row_is_refused_alone(name, values, cause):
    assert events(parquet(**{name: values}), "event") == (["view"], [("shop, row 2", f"{name} {cause}")])


def test_a_long_file_comes_in_batches_with_progress():
    fractions = []
    read = list(
        read_file(parquet(item_id=["a"] * 124_999 + [None]), Reading("shop", EVENTS, Options(), fractions.append))
    )
    assert [batch.records.height for batch in read] == [100_000, 24_999]
    assert faults(read) == [("shop, row 125000", "item_id is missing")]
    assert (fractions[0], fractions[-1]) == (0.8, 1.0)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \n", "shop is empty"),
        ('[\n  {"item_id": "a"},\n  {"item_id": }\n]', "shop, line 3: the record that starts here is not valid JSON"),
        ("Orders\n" + CSV.replace("timestamp", "when"), "shop has no column timestamp. Its columns are 'when', "),
        (CSV.replace("event", "deed").replace("quantity", "n"), "shop has no column order_id or event or quantity"),
        (gzip.compress(CSV.encode())[:-9], "shop is damaged or cut short"),
        (b"PK\x03\x04 and no more", "shop is damaged or cut short"),
        (b"\xd0\xcf\x11\xe0", "shop is an .xls workbook"),
        (CSV.replace("session_id", "visit"), "shop has no column order_id or session_id or user_id"),
        (CSV.replace("quantity", "Event"), "shop has the column event twice"),
        (CSV.encode("utf-16"), "not UTF-8"),
        (JSON_LINES.encode("utf-16-le"), "not UTF-8"),
        (b"PAR1 and no more", "shop is damaged or cut short"),
    ],
)
def test_an_unusable_file_is_named_with_the_cause(content, message):
    with pytest.raises(PCompanionError, match=message):
        events(saved(content))


@pytest.mark.parametrize(("path", "cause"), [("absent.csv", "No such file"), (".", "Is a directory")])
def test_an_unreadable_file_is_named_with_the_cause(path, cause):
    with pytest.raises(PCompanionError, match=f"Cannot read {path}: {cause}"):
        events(path)


def test_a_later_sheet_with_a_column_more_or_less_is_read_and_any_other_is_named(shop):
    book = workbook(
        "book",
        Notes=["Made on Monday"],
        Jan=["Order ID|Date|SKU|Customer", "1|2026-01-05|a|ann"],
        Feb=["Order ID|Date|SKU|Customer|Qty", "2|2026-02-05|a|bob|1"],
        Mar=["order id|Date|SKU", "3|2026-03-05|a"],
        Wishes=["Customer|Date|Product", "ann|2026-03-05|b"],
        Empty=[],
    )
    report = take_in(shop, [], [book])
    assert report.startswith("book: 3 events")
    assert "not read: 'Notes', 'Wishes'\n" in report


def test_a_catalogs_sheet_of_categories_makes_no_products(shop):
    report = take_in(shop, [workbook("book", Goods=["ID|Name|Price", "1|Jug|4"], Categories=["ID|Name", "7|Kitchen"])])
    assert (offered(shop), "not read: 'Categories'" in report) == ({"1"}, True)


@pytest.mark.parametrize("form", ["[{}]", "{}", "\n{}\n"])
def test_json_events_are_no_catalog_but_a_stock_update_may_name_its_cause(form):
    click = {"timestamp": 1, "event": "view", "item_id": "a", "order_id": "o"}
    with pytest.raises(PCompanionError, match="shop holds events, not products"):
        products(saved(form.format(json.dumps(click, indent=1 if form == "{}" else None))))
    assert products(saved(form.format(json.dumps(click | {"in_stock": False}))))[0][0]["in_stock"] is False

"""Small files that would decode to gigabytes are refused, and files within the limits are read."""

import gzip
import io
import random
import tracemalloc
import zipfile

import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.utils.datetime import MAC_EPOCH
from reading import batches, events, products

from pcompanion.core.errors import PCompanionError
from pcompanion.formats import csv_rows, expansion, workbook_parts
from pcompanion.formats.kinds import PRODUCTS
from pcompanion.formats.parquet_pages import measure_pages

EXPANSION_ERROR = "expands to over .* 250 times its size"
HEADER_ROW = '<row><c t="str"><v>item_id</v></c><c t="str"><v>title</v></c><c t="str"><v>price</v></c></row>'
RELATIONSHIP = '<Relationship Id="{0}" Type="http://example.com/{0}" Target="{1}"/>'


def write_workbook(path, rows, shared_strings="", styles="", sheet_count=1, compression=zipfile.ZIP_DEFLATED):
    relationships = "".join(
        RELATIONSHIP.format(kind, f"{kind}.xml") for kind in ("worksheet", "sharedStrings", "styles")
    )
    sheets = '<sheet name="Goods" r:id="worksheet"/>' * sheet_count
    parts = {
        "_rels/.rels": f"<Relationships>{RELATIONSHIP.format('officeDocument', '/xl/workbook.xml')}</Relationships>",
        "xl/_rels/workbook.xml.rels": f"<Relationships>{relationships}</Relationships>",
        "xl/workbook.xml": f"<workbook><sheets>{sheets}</sheets></workbook>",
        "xl/worksheet.xml": f"<worksheet><sheetData>{HEADER_ROW}{rows}</sheetData></worksheet>",
        "xl/sharedStrings.xml": f"<sst>{shared_strings}</sst>",
        "xl/styles.xml": f"<styleSheet><cellXfs>{styles}</cellXfs></styleSheet>",
    }
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path


def make_oversized_xml(kind):
    filler = "x" * 11_000_000
    return {
        "attribute": f'<a b="{filler}"/>',
        "text": f"<t>{filler}</t>",
        "comment": f"<!--{filler}-->",
        "attributes": "<a " + " ".join(f'a{index}="{filler[:100]}"' for index in range(110_000)) + "/>",
    }[kind]


@pytest.mark.parametrize("kind", ["attribute", "text", "comment", "attributes"])
def test_oversized_xml_is_refused(tmp_path, kind):
    xml = make_oversized_xml(kind)
    (tmp_path / "feed").write_bytes(gzip.compress(f"<rss><item><id>1</id>{xml}</item></rss>".encode(), 1))
    with pytest.raises(PCompanionError, match="feed, line 1: an item, or the XML before it, is over 10 MB"):
        products(tmp_path / "feed")
    with pytest.raises(PCompanionError, match=r"a row, .* is over 10 MB"):
        products(write_workbook(tmp_path / "book", f"<row>{xml}</row>", compression=zipfile.ZIP_STORED))
    with pytest.raises(PCompanionError, match=r"a shared string, .* is over 10 MB"):
        products(write_workbook(tmp_path / "book", "", f"<si>{xml}</si>", compression=zipfile.ZIP_STORED))


def test_a_feed_of_many_large_items_is_read(tmp_path):
    items = "".join(f"<item><id>{index}</id><description>{'x' * 3_000_000}</description></item>" for index in range(5))
    (tmp_path / "feed").write_text(f"<rss>{items}</rss>")
    assert products(tmp_path / "feed") == ([{"item_id": str(index)} for index in range(5)], [])


def test_distinct_xml_names_and_default_attributes_are_refused(tmp_path):
    (tmp_path / "feed").write_text("<rss>" + "".join(f"<item><name{index}/></item>" for index in range(20_000)))
    with pytest.raises(PCompanionError, match="names exceed 100,000 characters"):
        products(tmp_path / "feed")
    (tmp_path / "feed").write_text('<!DOCTYPE rss [<!ATTLIST item a CDATA "b">]><rss/>')
    with pytest.raises(PCompanionError, match="ATTLIST"):
        products(tmp_path / "feed")


@pytest.mark.parametrize("start", [b"item_id,title\n1,", b'{"item_id": "1", "title": "'], ids=["CSV", "JSON"])
def test_a_gzipped_endless_line_is_refused(tmp_path, start):
    (tmp_path / "feed").write_bytes(gzip.compress(start) + gzip.compress(b"x" * 10_000_000) * 200)
    with pytest.raises(PCompanionError, match="500 times its size"):
        products(tmp_path / "feed")


def test_a_gzipped_file_of_identical_records_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(expansion, "EXEMPT_BYTES", 0)
    line = b'{"timestamp": "2026-03-01T10:00:00Z", "session_id": "s", "event": "view", "item_id": "a"}\n'
    compressed = gzip.compress(line * 20_000)
    assert len(line) * 20_000 > expansion.MAX_EXPANSION_RATIO * len(compressed)
    (tmp_path / "feed").write_bytes(compressed)
    assert events(tmp_path / "feed", "item_id") == (["a"] * 20_000, [])


def test_wide_csv_rows_come_in_small_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_rows, "MAX_BATCH_CELLS", 1_000)
    rows = "".join(f'{index},"Tea\ncup"\n' + "ab," * 600 + "\n" for index in range(10))
    (tmp_path / "feed").write_text(f"item_id,title\n{rows}")
    read = batches(tmp_path / "feed", PRODUCTS)
    assert [len(batch.rejects) for batch in read] == [2] * 5
    assert [update["item_id"] for batch in read for update in batch.records] == list("0123456789")


def test_json_with_many_containers_comes_in_small_batches(tmp_path):
    (tmp_path / "feed").write_text(('{"item_id": "a", "note": [' + "{}," * 200_000 + "{}]}\n") * 4)
    assert [len(batch.records) for batch in batches(tmp_path / "feed", PRODUCTS)] == [2, 2]


def test_an_ordinary_compression_ratio_is_accepted(tmp_path, monkeypatch):
    monkeypatch.setattr(expansion, "EXEMPT_BYTES", 0)
    rows = "".join(f"{index},Tennis racket\n" for index in range(5_000))
    (tmp_path / "feed").write_bytes(gzip.compress(f"item_id,title\n{rows}".encode()))
    assert len(products(tmp_path / "feed")[0]) == 5_000


@pytest.mark.parametrize(
    ("make_parts", "message"),
    [
        (lambda: {"rows": f"<row>{'<c/>' * 13_000_000}</row>"}, EXPANSION_ERROR),
        (lambda: {"rows": f"<row>{'<c/>' * 20_000}</row>"}, "row 2 has more than the 16,384 columns"),
        (lambda: {"rows": "<row>" + '<c r="A2"/>' * 20_000 + "</row>"}, "row 2 has more than the 16,384 columns"),
        (lambda: {"rows": '<row><c r="ZZZ2"><v>1</v></c></row>'}, "row 2 has more than the 16,384 columns"),
        (lambda: {"rows": '<row r="2000000000"/>'}, "more than the 1,048,576 rows"),
        (lambda: {"rows": "", "sheet_count": 1_001}, "over 1,000 sheets"),
        (
            lambda: {
                "rows": '<row><c><v>1</v></c><c t="s"><v>0</v></c></row>' * 20_000,
                "shared_strings": f"<si><t>{'x' * 200_000}</t></si>",
            },
            EXPANSION_ERROR,
        ),
    ],
    ids=["ratio", "cells", "repeated cell", "far column", "far row", "sheets", "shared string"],
)
def test_a_workbook_over_a_limit_is_refused(tmp_path, make_parts, message):
    path = write_workbook(tmp_path / "book", **make_parts())
    tracemalloc.start()
    try:
        with pytest.raises(PCompanionError, match=message):
            products(path)
        assert tracemalloc.get_traced_memory()[1] < 100_000_000
    finally:
        tracemalloc.stop()


def test_empty_rows_count_toward_the_row_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook_parts, "MAX_SHEET_ROWS", 1_000)
    with pytest.raises(PCompanionError, match="more than the 1,000 rows"):
        products(write_workbook(tmp_path / "book", '<row r="2"/>' * 1_000))


def test_cell_formats_are_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook_parts, "MAX_METADATA_ELEMENTS", 1_000)
    with pytest.raises(PCompanionError, match="over 1,000 xf elements"):
        products(write_workbook(tmp_path / "book", "", styles="<xf/>" * 1_001))


def test_the_last_cell_of_a_sheet_is_within_the_limits(tmp_path):
    rows = '<row r="1048576"><c r="A1048576"><v>7</v></c><c r="XFD1048576"><v>1</v></c></row>'
    assert products(write_workbook(tmp_path / "book", rows)) == ([{"item_id": "7", "title": None, "price": None}], [])


def test_rich_text_is_joined_without_its_phonetic_guide(tmp_path):
    runs = "<r><t>Tea</t></r> <r><t> cup</t></r><rPh><t>guide</t></rPh>"
    cells = ['<c t="s"><v>0</v></c>', f'<c t="inlineStr"><is>{runs}</is></c>']
    rows = "".join(f"<row><c><f>3+4</f><v>7</v></c>{cell}</row>" for cell in cells)
    updates, _ = products(write_workbook(tmp_path / "book", rows, f"<si>{runs}</si>"))
    assert updates == [{"item_id": "7", "title": "Tea cup", "price": None}] * 2


def test_dates_follow_the_workbooks_epoch(tmp_path):
    book = openpyxl.Workbook()
    book.epoch = MAC_EPOCH
    book.active.append(["timestamp", "event", "item_id", "session_id"])
    book.active.append([44620.5, "view", "a", "s"])
    book.active["A2"].number_format = "dd.mm.yyyy hh:mm"
    book.save(tmp_path / "book")
    assert events(tmp_path / "book", "timestamp")[0][0].isoformat() == "2026-03-01T12:00:00+00:00"


def make_repeated_strings(length, count):
    return pa.DictionaryArray.from_arrays(pa.array([0] * count, pa.int32()), ["x" * length])


def write_parquet(path, titles, **options):
    table = pa.table({"item_id": range(len(titles)), "title": titles})
    pq.write_table(table, path, store_schema=False, compression="zstd", **options)
    return path


DELTA = {"use_dictionary": False, "column_encoding": {"title": "DELTA_BYTE_ARRAY"}}


@pytest.mark.parametrize(
    ("make_titles", "options"),
    [
        (lambda: make_repeated_strings(200_000, 20_000), {}),
        (lambda: make_repeated_strings(200_000, 20_000), {"data_page_version": "2.0", "row_group_size": 200}),
        (lambda: pa.chunked_array([["x" * 200_000] * 10] * 40), DELTA),
        (lambda: pa.chunked_array([["x" * 200_000] * 10] * 40), {"use_dictionary": False}),
        (lambda: pa.chunked_array([pa.array([b"x" * 200_000] * 10, pa.binary(200_000))] * 40), {}),
        (lambda: pa.ListArray.from_arrays([0, 20_000], make_repeated_strings(200_000, 20_000)), {}),
        (lambda: pa.StructArray.from_arrays([make_repeated_strings(200_000, 20_000)], ["text"]), {}),
        (lambda: pa.ListArray.from_arrays([0, 5_000_000], pa.nulls(5_000_000, pa.int8())), {}),
    ],
    ids=["dictionary", "row groups", "delta", "plain", "fixed length", "list", "struct", "null elements"],
)
def test_parquet_over_the_expansion_limit_is_refused_before_decoding(tmp_path, monkeypatch, make_titles, options):
    path = write_parquet(tmp_path / "catalog", make_titles(), **options)
    monkeypatch.delattr(pq.ParquetFile, "iter_batches")
    with pytest.raises(PCompanionError, match=EXPANSION_ERROR):
        products(path)


def test_parquet_with_too_many_list_elements_is_refused(tmp_path):
    titles = pa.ListArray.from_arrays([0, 600_000], pa.nulls(600_000, pa.int8()))
    with pytest.raises(PCompanionError, match=r"catalog, row 1: .* over 500,000 elements"):
        products(write_parquet(tmp_path / "catalog", titles))


def test_one_long_parquet_value_is_rejected_alone(tmp_path):
    [batch] = batches(write_parquet(tmp_path / "catalog", ["x" * 200_000] + ["Cup"] * 2_000), PRODUCTS)
    assert len(batch.records) == 2_000
    assert [reject.cause for reject in batch.rejects] == ["title is over 10,000 characters"]


def measure_first_chunk(stream):
    parquet = pq.ParquetFile(stream)
    chunk = parquet.metadata.row_group(0).column(0)
    return list(measure_pages(stream, chunk, parquet.schema.column(0), lambda _: None))


@pytest.mark.parametrize("compression", ["none", "snappy", "gzip", "brotli", "zstd", "lz4"])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("is_nested", [False, True])
def test_page_sizes_bound_the_decoded_strings(compression, version, is_nested):
    generator = random.Random(0)
    words = ["x" * generator.randrange(2_000) + str(index) for index in range(300)]
    texts = [text for text in generator.choices([*words, None], k=400) for _ in range(generator.choice([1, 1, 20]))]
    expected_bytes = sum(len(text or "") for text in texts)
    table = pa.table({"title": [texts[:100], None, [], texts[100:]] if is_nested else texts})
    path = "title.list.element" if is_nested else "title"
    for options in ({}, {"use_dictionary": False, "column_encoding": {path: "DELTA_BYTE_ARRAY"}}):
        stream = io.BytesIO()
        pq.write_table(table, stream, compression=compression, data_page_version=version, **options)
        pages = measure_first_chunk(stream)
        excess_bytes = sum(page.value_bytes for page in pages) - expected_bytes
        assert 0 <= excess_bytes <= 8 * 2_000 * len(pages)  # a bit-packed run is padded to 8 indexes


def test_page_sizes_of_another_writer():
    stream = io.BytesIO()
    pl.DataFrame({"title": ["x" * 100, "y" * 300] * 4_000}).write_parquet(stream)
    assert sum(page.value_bytes for page in measure_first_chunk(stream)) == 400 * 4_000


def test_a_damaged_page_header_is_reported(tmp_path):
    path = write_parquet(tmp_path / "catalog", ["Cup"])
    path.write_bytes(b"PAR1" + b"\xff" * 8 + path.read_bytes()[12:])
    with pytest.raises(PCompanionError, match="catalog is damaged"):
        products(path)

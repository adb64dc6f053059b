"""WooCommerce, Google Merchant, Debezium, plain tables of products, and --full-catalog."""

import json

import pytest
from programs import json_lines
from reading import offered, product_for, products, table, take_in

from pcompanion.core.errors import PCompanionError
from pcompanion.formats.product_payloads import parse_message

WOO_HEADER = "ID|Type|SKU|Name|Published|Visibility in catalog|In stock?|Sale price|Regular price|Categories|Parent"
WOO = [
    "12|variation|T-S|Tent - Small|1|visible|0||90||id:11",
    "11|variable||Tent|1|visible|1|||Sale, Camp > Tents|",
    "13|variation||Tent - Large|1|visible|backorder|99,5|120||id:11",
    "14|simple, virtual|15|Maps &amp; guides|1|visible|1||5|Books\\, maps|",
    "15|simple||Stove|1|hidden|1||30|Camp|",
    "16|simple|'-PEG|Peg|-1|visible|1||1|Uncategorized|",
]


def translated(row):
    """All 39 columns, under headings of no known language, and an attribute that only later rows would have."""
    cells = [f"Sp{n} (cm)" if 18 <= n < 22 else f"Sp{n}" for n in range(40)] if row is None else [""] * 39
    for place, cell in zip((0, 1, 2, 3, 4, 6, 13, 24, 25, 26, 32), (row or "").split("|"), strict=False):
        cells[place] = cell or cells[place]
    return cells


@pytest.mark.parametrize("rows", [[WOO_HEADER, *WOO], list(map(translated, [None, *WOO]))], ids=["English", "other"])
def test_woocommerce(shop, tmp_path, rows):
    assert "4 products, 2 variants (format: woocommerce)" in take_in(shop, [table(tmp_path / "woo.csv", *rows)])
    records = shop.ledger.catalog.records
    assert offered(shop) == {"11", "15"}
    assert [(records[item].title, records[item].type) for item in ("11", "15", "id:15", "-PEG")] == [
        ("Tent", "Tents"),
        ("Maps & guides", "Books, maps"),
        ("Stove", None),
        ("Peg", None),
    ]
    assert records["13"].price == 99.5
    assert [product_for(shop, name) for name in ("T-S", "12", "13", "14", "15")] == ["11", "11", "11", "15", "15"]


ITEMS = """
<{item}><id>feed:1</id><g:id>007</g:id><title>Café cup</title><g:item_group_id>cup</g:item_group_id>
  <g:shipping><g:price>1.00 EUR</g:price></g:shipping><g:price>4,50 EUR</g:price>
  <g:availability>preorder</g:availability>
  <g:product_type>Home &gt; Cups</g:product_type><g:product_type>Sale</g:product_type></{item}>
<{item}><g:id>8</g:id><g:title><![CDATA[Jug & lid]]></g:title><g:availability>Out of stock</g:availability>
  <g:google_product_category>Kitchen > Jugs</g:google_product_category></{item}>
"""
G = 'xmlns:g="http://base.google.com/ns/1.0"'
RSS = f"<rss {G}><channel><title>Shop</title>{ITEMS.format(item='item')}</channel></rss>"
FEEDS = {
    "rss": RSS.encode(),
    "declared": f'\n<?xml version="1.0" encoding="ISO-8859-1"?>{RSS}'.encode("latin-1"),
    "atom": f'<feed xmlns="http://www.w3.org/2005/Atom" {G}>{ITEMS.format(item="entry")}</feed>'.encode(),
    "tsv": "id\ttitle\titem group id\tprice\tavailability\tbrand\tproduct_type\tgoogle_product_category\n"
    "007\tCafé cup\tcup\t4.50 EUR\tin_stock\t\tHome > Cups\t\n"
    "8\tJug & lid\t\t\tout_of_stock\t\t\tKitchen > Jugs\n".encode(),
}


@pytest.mark.parametrize("form", FEEDS)
def test_google_merchant(tmp_path, form):
    (tmp_path / "feed").write_bytes(FEEDS[form])
    updates, rejects = products(tmp_path / "feed")
    fields = ("item_id", "title", "type", "price", "in_stock", "group_id")
    assert ([tuple(map(update.get, fields)) for update in updates], rejects) == (
        [("007", "Café cup", "Cups", 4.5, True, "cup"), ("8", "Jug & lid", "Jugs", None, False, None)],
        [],
    )


def test_a_feeds_item_without_a_title_changes_only_what_it_names(tmp_path):
    items = [
        {"id": "a", "title": "Cup", "brand": "Acme"},
        {"id": "b", "title": "Jug"},
        {"id": "c", "availability": "out_of_stock"},
        {"id": "d", "price": "2 EUR", "brand": ""},
        {},
    ]
    tags = ("".join(f"<g:{name}>{text}</g:{name}>" for name, text in item.items()) for item in items)
    (tmp_path / "feed").write_text(f"<rss {G}>" + "\n".join(f"<item>{one}</item>" for one in tags) + "</rss>")
    assert products(tmp_path / "feed") == (
        [
            {"item_id": "a", "title": "Cup", "brand": "Acme"},
            {"item_id": "b", "title": "Jug", "brand": None},
            {"item_id": "c", "in_stock": False},
            {"item_id": "d", "price": 2, "brand": None},
        ],
        [(f"{tmp_path}/feed, line 5", "item_id is missing")],
    )


def test_a_feeds_items_of_one_id_keep_their_order(tmp_path):
    whole, update = "<g:id>{}</g:id><title>Cup</title><g:price>{}</g:price>", "<g:id>a</g:id><g:price>2</g:price>"
    items = (whole.format("b", 1), update, whole.format("a", 3))
    (tmp_path / "feed").write_text(f"<rss {G}>" + "".join(f"<item>{one}</item>" for one in items) + "</rss>")
    assert [one["price"] for one in products(tmp_path / "feed")[0] if one["item_id"] == "a"] == [2, 3]


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        (RSS.replace("Café cup", "Cup & saucer"), "line 2: it is not well-formed XML"),
        (RSS[:-10], "not well-formed"),
        (f'<!DOCTYPE rss [<!ENTITY a "b">]>{RSS}', "declares an entity"),
        ("<a>" * 200, "nested over 100 deep"),
    ],
    ids=range(4),
)
def test_a_broken_feed_is_refused_with_its_line(tmp_path, feed, message):
    (tmp_path / "feed").write_text(feed)
    with pytest.raises(PCompanionError, match=message):
        products(tmp_path / "feed")


ROW, GONE = {"id": 7, "name": "Saw", "description": "Sharp"}, {"item_id": "7", "deleted": True}
SAW = {"item_id": "7", "title": "Saw"}
SCHEMA = {"fields": [{"field": "after", "fields": [{"field": "price", "parameters": {"scale": "2"}}]}]}


@pytest.mark.parametrize(
    ("value", "key", "expected"),
    [
        (
            {"op": "r", "after": ROW | {"sku": "S1", "stock": 0}},
            None,
            [SAW | {"in_stock": False, "alias_ids": ("S1",)}],
        ),
        ({"schema": SCHEMA, "payload": {"op": "c", "after": ROW | {"price": "B88="}}}, None, [SAW | {"price": 19.99}]),
        ({"op": "c", "after": ROW | {"price": "19.99"}}, None, [SAW | {"price": 19.99}]),
        (
            {"op": "u", "before": None, "after": ROW | {"name": "__debezium_unavailable_value"}},
            None,
            [{"item_id": "7"}],
        ),
        ({"op": "d", "before": {"id": 7, "name": ""}, "after": None}, None, [GONE]),
        ({"op": "d", "before": None, "after": None}, b'{"schema": {}, "payload": {"id": 7}}', [GONE]),
        (ROW | {"__deleted": "true"}, None, [GONE]),
        ({"item_id": 7, "__op": "d"}, None, [GONE]),
        (None, b'{"id": 7}', [GONE]),
        (None, b"Struct{id=7}", [GONE]),
        ({"schema": {}, "payload": {"ts_ms": 1}}, None, []),
    ],
    ids=range(11),
)
def test_debezium(value, key, expected):
    checked = parse_message(value and json.dumps(value).encode(), key, "here")
    assert (checked.records, checked.rejects) == (expected, [])


def test_a_price_in_base64_without_its_scale_is_rejected_and_the_rest_applied():
    checked = parse_message(json.dumps({"op": "c", "after": ROW | {"price": "B88="}}).encode(), None, "here")
    [reject] = checked.rejects
    assert (checked.records, reject.cause) == ([SAW], "price is not a finite number")
    assert "decimal.handling.mode=string" in reject.record["price"]


def test_a_delete_that_names_no_row_says_so(tmp_path):
    changes = json_lines(tmp_path / "changes", [{"op": "c", "after": ROW}, {"op": "d", "before": None}, None])
    updates, [(origin, cause)] = products(changes)
    assert (updates, origin[-6:]) == ([SAW], "line 2")
    assert cause.startswith("the delete names no row")


@pytest.mark.parametrize(
    "rows",
    [
        ["Item ID|Product Name|Stock|Deleted at", "7|Saw|0|0000-00-00 00:00:00"],
        ["id|name|availability", "7|Saw|sold out"],
        ["SKU|Name|Type|In stock", "7|Saw||no"],
    ],
    ids=range(3),
)
def test_a_plain_table_is_not_taken_for_a_format_that_would_lose_its_columns(tmp_path, rows):
    [update], _ = products(table(tmp_path / "p.csv", *rows))
    assert {name: value for name, value in update.items() if value is not None} == SAW | {"in_stock": False}


@pytest.mark.parametrize(
    ("stock", "expected"),
    [("Sold out", False), ("none", False), ("no", False), ("in stock", True), ("", True), ("ask", None)],
)
def test_a_stock_in_words(tmp_path, stock, expected):
    [update], _ = products(table(tmp_path / "p.csv", "sku|stock|active", f"a|{stock}|true"))
    assert update.get("in_stock") is expected


def test_active_flag_and_stock_from_different_files_both_apply(shop, tmp_path):
    def ingest_rows(header, *rows):
        take_in(shop, [table(tmp_path / "products.csv", header, *rows)])
        return offered(shop)

    assert ingest_rows("sku|name|active", "a|A|true", "b|B|true", "c|C|false") == {"a", "b"}
    assert ingest_rows("sku|stock", "a|0", "b|5", "c|5") == {"b"}
    assert ingest_rows("sku|name|active", "a|A|true", "b|B|false", "c|C|true") == {"c"}


def test_a_table_of_products_under_usual_or_named_headings(tmp_path):
    path = table(tmp_path / "p.csv", "Nr|Product Name|Unit Price|Bestand", "007|Saw|€ 1.234,50|0", delimiter=";")
    expected = {"item_id": "007", "title": "Saw", "price": 1234.5, "in_stock": False}
    assert products(path, columns=[("item_id", "nr")]) == ([expected], [])
    with pytest.raises(PCompanionError, match="--column item_id=HEADING"):
        products(path)


@pytest.mark.parametrize(
    ("rows", "left", "said"),
    [
        (["a|A||1"], {"a"}, "Deleted 3 products"),
        (["a|A||1", "b|B||cheap", "c1|C|c|1"], {"a", "b", "c"}, "Deleted 1 product "),
        (["a|A||1", "b|B"], {"a", "b", "c", "d"}, "--full-catalog deleted nothing"),
        ([], {"a", "b", "c", "d"}, "--full-catalog deleted nothing"),
    ],
    ids=range(4),
)
def test_a_full_catalog_deletes_only_what_it_surely_lacks(shop, tmp_path, rows, left, said):
    header = "item_id|title|group_id|price"
    take_in(shop, [table(tmp_path / "all.csv", header, "a|A||1", "b|B||1", "c1|C|c|1", "c2|C|c|1", "d|D||1")])
    assert said in take_in(shop, [table(tmp_path / "now.csv", header, *rows)], full=True)
    assert shop.settled().keys() == left

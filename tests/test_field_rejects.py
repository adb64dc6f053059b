"""An invalid field of a product is rejected, and the other fields apply."""

import json

import polars as pl
import pytest
from reading import offered, products, table, take_in, workbook

from pcompanion.formats.product_payloads import parse_message

WITHDRAWAL = {"item_id": "a", "in_stock": False}
BAD_PRICE = "price is not a finite number"
LONG_TEXT = "x" * 10_001


def parse_record(record):
    return parse_message(record if isinstance(record, bytes) else json.dumps(record).encode(), None, "offset 0")


def apply_message(shop, record):
    """Applies `record` as a cluster does: checked, published to the catalog topic, and parsed again."""
    for update in parse_record(record).records:
        shop.intake.add_products(parse_record(update).records)


@pytest.mark.parametrize(
    "field", ["title", "type", "category", "brand", "price", "group_id", "alias_ids", "only_variants"]
)
def test_any_invalid_field_is_dropped_alone(field):
    checked = parse_record(WITHDRAWAL | {field: {"a": 1}})
    assert checked.records == [WITHDRAWAL]
    assert [reject.cause.split()[0] for reject in checked.rejects] == [field]


@pytest.mark.parametrize(
    "field",
    [b'"price": NaN', b'"title": NaN', b'"price": ' + b"9" * 5_000, b'"title": "Caf\xe9"', b'"title": "\\ud83d"'],
    ids=["NaN price", "NaN title", "long number", "Latin-1", "half a surrogate pair"],
)
@pytest.mark.parametrize("template", [b"%s", b'{"op": "u", "after": %s}'], ids=["own", "Debezium"])
def test_a_value_that_strict_json_refuses_is_dropped_alone(field, template):
    checked = parse_record(template % (b'{"item_id": "a", "in_stock": false, %s}' % field))
    assert checked.records == [WITHDRAWAL]
    assert [reject.cause.split()[0] for reject in checked.rejects] == [field[1:6].decode()]


def test_each_invalid_field_has_a_reject():
    checked = parse_record(WITHDRAWAL | {"title": [], "price": "N/A"})
    assert [reject.cause for reject in checked.rejects] == ["title is neither text nor a number", BAD_PRICE]


def test_a_record_without_a_valid_change_restores_no_product():
    assert parse_record({"item_id": "a", "price": "N/A"}).records == []


FEED = "<rss><item><id>a</id><availability>out of stock</availability>{}</item></rss>"
WOO = "ID|Type|SKU|Name|In stock?|Regular price|Categories"
CATALOG_WRITERS = {
    "csv": lambda path: table(path, "item_id|in_stock|price", "a|false|N/A"),
    "csv in Latin-1": lambda path: path.write_bytes(b"item_id,in_stock,title\na,false,Caf\xe9\n"),
    "rounded group": lambda path: table(path, "item_id|in_stock|group_id", "a|false|4.00638E+12"),
    "product table": lambda path: table(path, "SKU|Name|Stock|Price", "a|Cup|0|on request"),
    "xlsx error value": lambda path: workbook(path, Goods=["item_id|in_stock|price", "a|false|#N/A"]),
    "parquet": lambda path: pl.DataFrame([WITHDRAWAL | {"price": "N/A"}]).write_parquet(path),
    "merchant price": lambda path: path.write_text(FEED.format("<price>N/A</price>")),
    "merchant category": lambda path: path.write_text(FEED.format(f"<product_type>{LONG_TEXT}</product_type>")),
    "shopify": lambda path: table(path, "Handle|Title|Status|Variant Price", "a|Cup|draft|N/A"),
    "woocommerce price": lambda path: table(path, WOO, "1|simple|a|Cup|0|N/A|Cups"),
    "woocommerce title": lambda path: table(path, WOO, f"1|simple|a|{LONG_TEXT}|0|4|Cups"),
}


@pytest.mark.parametrize("name", CATALOG_WRITERS)
def test_every_format_withdraws_the_product_and_keeps_the_old_value(tmp_path, name):
    CATALOG_WRITERS[name](tmp_path / "catalog")
    [update], [(_, cause)] = products(tmp_path / "catalog")
    assert WITHDRAWAL.items() <= update.items()
    assert cause.split()[0] not in update
    assert None not in update.values()


def test_an_invalid_stock_flag_changes_no_stock_and_offers_no_new_product(shop):
    shop.intake.add_products([{"item_id": "in"}, {"item_id": "out", "in_stock": False}])
    for item_id in ("in", "out", "new"):
        apply_message(shop, {"item_id": item_id, "in_stock": "maybe", "price": 5})
    assert offered(shop) == {"in"}
    assert [product.price for product in shop.ledger.catalog.records.values()] == [5, 5, 5]


def test_an_invalid_deleted_flag_neither_deletes_nor_restores(shop):
    shop.intake.add_products([{"item_id": "live"}, {"item_id": "gone", "deleted": True}])
    for item_id in ("live", "gone", "new"):
        apply_message(shop, {"item_id": item_id, "deleted": "maybe", "price": 5})
    assert offered(shop) == {"live"}


def test_a_full_catalog_applies_the_row_and_deletes_its_former_variants(shop, tmp_path):
    shop.intake.add_products([{"item_id": "a", "price": 4.0}, {"item_id": "a1", "group_id": "a"}, {"item_id": "b"}])
    catalog = table(tmp_path / "catalog", "item_id|in_stock|price", "a|false|N/A")
    assert "Deleted 1 product" in take_in(shop, [catalog], full=True)
    records = shop.ledger.catalog.records
    assert (records["a"].price, records["a"].deleted, records["a1"].deleted) == (4.0, False, True)
    assert offered(shop) == set()


def test_a_full_catalog_with_an_invalid_id_deletes_nothing(shop, tmp_path):
    shop.intake.add_products([{"item_id": "a"}, {"item_id": "b"}])
    (tmp_path / "catalog").write_text('{"item_id": "a"}\n{"item_id": ["b"]}\n')
    assert "deleted nothing" in take_in(shop, [tmp_path / "catalog"], full=True)
    assert offered(shop) == {"a", "b"}

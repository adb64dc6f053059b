"""The Python API, and through it carts, filters, similar products and drafts."""

import numpy as np
import polars as pl
import pytest
from garden_shop import exports
from reading import table, workbook
from shops import baskets, entries, ids

from pcompanion import BlockPair, BlockTypes, PCompanionError, Pin, Shop, UnknownItem, UsageError

KINDS = ("tent", "stove", "lamp", "mat", "mug")
PRODUCTS = [
    {
        "item_id": f"{kind}{n}",
        "title": f"{'Alpine' if n < 2 else 'Plain'} {kind} {n}",
        "type": kind,
        "brand": f"B{n % 3}",
        "price": n or None,
    }
    for kind in KINDS
    for n in range(30)
]
SALES = [
    *baskets(9, "tent0", "mat1"),
    *baskets(9, "stove0", "mug1"),
    *baskets(6, "tent0", "lamp1"),
    *baskets(6, "stove0", "lamp1"),
    *baskets(9, "tent0", "stove2"),
    *baskets(2, "tent0", "mat27"),
]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with Shop(tmp_path_factory.mktemp("api")) as shop:
        assert shop.add_products(PRODUCTS).accepted == 150
        shop.add_events(SALES)
        yield shop


def test_a_cart_puts_first_what_suits_all_of_it_and_leaves_out_what_it_covers(shop):
    cart = shop.cart(["tent0", "stove0", "gone", "tent0"], length=25)
    assert (cart.item_ids, cart.unknown, ids(cart)[0], len(set(ids(cart)))) == (
        ["tent0", "stove0"],
        ["gone"],
        "lamp1",
        25,
    )
    assert {group.type for group in cart.by_type()} == {"lamp", "mat", "mug"}
    assert "covered already" in shop.cart(f"{kind}0" for kind in KINDS).why_empty
    with pytest.raises(UnknownItem, match="'gone'"):
        shop.cart("gone")


def test_a_cart_keeps_each_items_rules(shop):
    rules = [shop.add_rule(BlockPair("stove0", "mat1")), shop.add_rule(Pin("tent0", "mug9"))]
    cart = ids(shop.cart(["tent0", "stove0"]))
    for rule in rules:
        shop.remove_rule(rule)
    assert (cart[0], "mat1" in cart, len(cart)) == ("mug9", False, 10)


@pytest.mark.parametrize(
    ("filters", "passes"),
    [
        ({"types": ["MUG"]}, lambda one: one["type"] == "mug"),
        ({"brands": ["b2"], "exclude_types": ["stove"]}, lambda one: one["brand"] == "B2" and one["type"] != "stove"),
        ({"min_price": 27, "max_price": 28}, lambda one: one["price"] in (27, 28)),
        ({"max_price": 1, "exclude": ["mat1", "gone"]}, lambda one: one["price"] == 1 and one["item_id"] != "mat1"),
        ({}, lambda one: True),
    ],
    ids=range(5),
)
def test_filters_refill_to_the_length(shop, filters, passes):
    possible = {one["item_id"] for one in PRODUCTS if one["type"] != "tent" and passes(one)}
    found = ids(shop.complements("tent0", length=20, **filters))
    assert set(found) <= possible
    assert len(set(found)) == min(20, len(possible))


def test_a_filter_keeps_the_evidence_and_says_when_it_leaves_nothing(shop):
    assert ids(shop.complements("tent0", min_price=20))[0] == "mat27"
    assert "filters" in shop.complements("tent0", brands=["nobody"]).why_empty
    with pytest.raises(UsageError, match="unknown field `type`"):
        shop.complements("tent0", type="mug")
    assert shop.complements("tent0", types="mug").to_frame()["type"].to_list() == ["mug"] * 10


def test_filters_take_numbers_for_ids_and_an_empty_name_for_none(tmp_path):
    with Shop(tmp_path) as shop:
        shop.add_products({"item_id": n, "type": f"t{n}", "price": n} for n in (1, 2, 3))
        for exclude in (2, [2], np.array([2]), pl.Series([2]), {np.int64(2)}):
            assert ids(
                shop.complements(1, exclude=exclude, types=[""], length=np.int64(5), min_price=np.float32(1))
            ) == ["3"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("min_price", -1),
        ("max_price", float("nan")),
        ("max_price", float("inf")),
        ("length", 101),
        ("brands", ["b"] * 1001),
    ],
    ids=range(5),
)
def test_a_filter_out_of_bounds_is_refused(shop, name, value):
    with pytest.raises(UsageError, match=f"^{name}: |finite"):
        shop.similar("tent0", **{name: value})


def test_settings_come_from_the_file_that_the_variable_names(tmp_path, monkeypatch):
    (tmp_path / "c.toml").write_text("list_length = 2")
    monkeypatch.setenv("PCOMPANION_CONFIG", str(tmp_path / "c.toml"))
    with Shop(tmp_path / "s") as shop:
        shop.add_products(PRODUCTS)
        assert len(ids(shop.complements("tent0"))) == 2


def test_similar_products_are_of_its_type(shop):
    similar = shop.similar("tent0", length=29)
    assert ids(shop.similar("tent0", brands=["B1"]))[0] == "tent1"
    assert set(ids(similar)) == {f"tent{n}" for n in range(1, 30)}


def test_search_and_evidence(shop):
    assert [one.item_id for one in shop.search("ALPINE ten")] == ["tent0", "tent1"]
    explained = shop.explain("tent0")
    counts = {entry.product.item_id: (entry.bought_together, entry.product.sales) for entry in explained.entries}
    assert (explained.product.sales, counts["mat1"], counts["lamp1"]) == (26, (9, 9), (6, 12))


def test_a_draft_gets_the_list_that_it_will_have_and_leaves_no_trace(shop):
    def lists():
        return entries({one.item_id: one for one in shop.lists()})

    before, draft = lists(), {"title": "Alpine tent 0 XL", "type": "tent", "brand": "B0"}
    tried = [entry.product.item_id for entry in shop.try_draft(draft).entries]
    shop.add_events(SALES[:1])
    assert (lists(), len(shop.search("xl"))) == (before, 0)
    shop.add_products([draft | {"item_id": "zz"}])
    assert ids(shop.complements("zz")) == tried
    assert "mat1" in tried
    shop.delete_product("zz")
    with pytest.raises(UnknownItem):
        shop.complements("zz")


def test_a_draft_of_a_new_type_keeps_that_types_rules(shop):
    rule = shop.add_rule(BlockTypes("hammock", "mat"))
    types = {entry.product.type for entry in shop.try_draft({"title": "Alpine mat hammock", "type": "hammock"}).entries}
    assert (bool(types), "mat" in types, "why_idle" in shop.rules()[0]) == (True, False, True)
    shop.remove_rule(rule)


def test_files_training_and_failures(tmp_path):
    products, orders = exports(tmp_path)
    with Shop(tmp_path / "s", list_length=2) as shop:
        shop.add_products(products)
        assert shop.add_events(orders).skipped == 2
        assert shop.add_events([{"event": "view"}]).rejects[0].origin == "add_events, record 1"
        assert ids(shop.complements("H10")) == ["nozzle", "gloves"]
        shop.delete_product("hose")
        assert "hose" not in [one.item_id for one in shop.lists()]
        assert "baskets" in shop.train()
        with pytest.raises(PCompanionError, match="Another pcompanion process"):
            Shop(tmp_path / "s")
    with pytest.raises(PCompanionError, match="closed"):
        shop.lists()


def test_a_frames_aliases_are_kept_and_a_products_other_fields_ignored(tmp_path):
    with Shop(tmp_path / "s") as shop:
        shop.add_products(pl.DataFrame({"item_id": ["a", "b"], "alias_ids": [["old"], []]}))
        audit = {"event": "price_changed", "timestamp": "2026-03-01", "user_id": "admin"}
        shop.add_products([{"item_id": "a", "price": 5} | audit])
        assert (shop.complements("old").item_id, shop.explain("a").product.price) == ("a", 5)
        with pytest.raises(UsageError, match="a column that cannot be read"):
            shop.add_products(pl.DataFrame({"item_id": ["c"], "extra": [{}]}))


def test_frames_and_files_are_read_as_the_command_line_reads_them(tmp_path, caplog):
    with Shop(tmp_path / "s") as shop:
        frame = pl.DataFrame({"Artikel": [b"r1", b"b1"], "sku": ["x", "y"], "Art": ["racket", "ball"]})
        for records in (frame, table(tmp_path / "c.csv", "Artikel|sku", "r1|x"), [{"item_id": "x"}]):
            with pytest.raises(UsageError, match="item_id=Artikle fits no file"):
                shop.add_products(records, columns={"item_id": "Artikle"})
        for records in (SALES, pl.DataFrame(SALES)):
            with pytest.raises(PCompanionError, match="add_products holds events"):
                shop.add_products(records)
        with pytest.raises(UsageError, match="Python objects"):
            shop.add_products(pl.DataFrame({"item_id": [object()]}))
        shop.add_products(frame, columns={"item_id": "Artikel", "type": "Art", "sku": ""})
        assert [(one.item_id, one.type) for one in shop.lists()] == [("b1", "ball"), ("r1", "racket")]
        orders = pl.DataFrame(
            {
                "Order": pl.Series([1, 1, 1], dtype=pl.Int128),
                "Date": ["01/02/2026", "01/02/2026", "x"],
                "SKU": ["r1", "b1", "c"],
            }
        )
        receipt = shop.add_events(orders, date_order="dmy")
        assert (receipt.accepted, receipt.rejected, receipt.rejects[0].origin) == (2, 1, "add_events, row 3")
        assert shop.add_events(pl.DataFrame()).accepted == 0
        book = workbook(tmp_path / "book", Notes=["Made on Monday"], Goods=["item_id|title", "r1|Racket"])
        assert (shop.add_products(book).accepted, "not read: Notes" in caplog.text) == (1, True)

"""Which product a sighted item counts under."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcompanion.core.arrays import NONE
from pcompanion.core.catalog import Catalog
from pcompanion.core.fees import is_fee
from pcompanion.core.items import Names
from pcompanion.core.products import Product
from pcompanion.core.sightings import Sighting


def catalog_of(*changes):
    catalog = Catalog(Names())
    for some in changes:
        catalog.put(
            [one for one in some if isinstance(one, Product)], [one for one in some if isinstance(one, Sighting)]
        )
    return catalog


def state(catalog):
    names, groups = catalog.items.names, catalog.group_of.values
    products = catalog.exists.values.nonzero()[0]
    return (
        {names[item]: names[group] for item, group in enumerate(groups) if group != NONE},
        {
            names[n]: (text, catalog.available.values[n])
            for n, text in zip(products, catalog.texts(products).rows(), strict=True)
        },
    )


RANGE = [
    Product("lamp", "Lamp"),
    Product("L1", group_id="lamp"),
    Product("lamp-xl", "Lamp - XL", alias_ids=("L1",)),
    Product("old-rug", "Rug", in_stock=False),
    Product("rug", "Rug"),
    Product("pot-a", "Pot"),
    Product("pot-b", "Pot"),
    Product("vase", "Vase", deleted=True),
]


@pytest.mark.parametrize(
    ("title", "other_ids", "product"),
    [
        ("Vase", ("rug",), "rug"),  # an id counts for more than a name
        ("Lamp - Red", ("L1",), "lamp"),
        ("Lamp - XL - Red", ("L1",), "lamp-xl"),
        ("  LAMP \N{EN DASH} red", ("unknown",), "lamp"),
        ("Rug", (), "rug"),
        ("Vase - Blue", (), "vase"),
        ("Pot", (), None),
        ("Lamp shade", (), None),
    ],
)
def test_by_id_and_else_by_name(title, other_ids, product):
    assert catalog_of(RANGE, [Sighting("x", title, other_ids=other_ids)]).group_id("x") == product


def test_ids_of_one_name_go_by_the_viewed_one_until_a_catalog_has_any():
    seen = [Sighting(item, "Mug", is_known_by_name=True, was_viewed=item == "page") for item in ("1", "2", "page")]
    assert state(catalog_of(seen))[0] == {"1": "page", "2": "page"}
    assert state(catalog_of(seen, [Product("2", "Camp mug")]))[0] == {"1": "2", "page": "2"}


def test_sightings_are_products_until_a_catalog_has_a_fifth_of_them():
    seen = [Sighting(str(n), f"Item {n}") for n in range(10)]
    catalog = catalog_of(seen, [Product("0", "Zero"), Product("new", "New"), Product("9", in_stock=False)])
    products = state(catalog)[1]
    assert len(products) == 11
    assert (products["0"][0][0], products["9"]) == ("Zero", (("Item 9", None, None, None), False))
    catalog.put([Product("1", "One")])
    assert state(catalog)[1].keys() == {"0", "1", "9", "new"}


ids, titles = st.sampled_from("abcdef"), st.sampled_from([None, "P", "p", "P - Q", "R"])
few_ids = st.lists(ids, max_size=2, unique=True).map(tuple)
products = st.builds(
    Product,
    ids,
    titles,
    in_stock=st.booleans(),
    group_id=st.none() | ids,
    deleted=st.booleans(),
    alias_ids=few_ids,
    only_variants=st.none() | few_ids,
)
sightings = st.builds(
    Sighting,
    ids,
    titles,
    other_ids=few_ids,
    group_id=st.none() | ids,
    is_known_by_name=st.booleans(),
    was_viewed=st.booleans(),
)


@settings(max_examples=600)
@given(st.lists(products | sightings | sightings, max_size=12))
def test_the_catalog_does_not_depend_on_the_order_of_arrival(changes):
    latest = {one.item_id: one for one in changes if isinstance(one, Product)}
    at_once = catalog_of([*latest.values(), *(one for one in changes[::-1] if isinstance(one, Sighting))])
    assert state(catalog_of(*([one] for one in changes))) == state(at_once)


@pytest.mark.parametrize(
    "name",
    [
        "Tip",
        "POSTAGE",
        "Express Shipping (2 days)",
        "Shipping & Handling",
        "COD fee",
        "Gift Card - $10",
        "$25 eGift Card",
        "Versandkosten",
    ],
)
def test_fees_are_known_by_their_whole_name(name):
    assert is_fee(name)


@pytest.mark.parametrize(
    "name",
    [
        "Coffee",
        "Tip jar",
        "Felt tip",
        "Shipping box",
        "Gift card holder",
        "Baby carriage",
        "VAT 69",
        "Porto - Tawny",
        "Tip (2 mm)",
    ],
)
def test_goods_with_such_words_are_not(name):
    assert not is_fee(name)


def test_a_catalogs_postage_is_in_no_list_unless_its_type_says_that_it_is_goods():
    products = state(catalog_of([Product("post", "Postage"), Product("tip", "Tip", "cue parts")]))[1]
    assert {item: is_offered for item, (_, is_offered) in products.items()} == {"post": False, "tip": True}


@pytest.mark.parametrize(
    ("name", "kind", "expected"),
    [
        ("Tip", "Cue tips", False),
        ("Playmobil Fee", "Toys > Figures", False),
        ("Shipping - The Game", "Games", False),
        ("Tip", "Tips", True),
        ("Manual", "Other", True),
        ("COD fee", "Shop > Fees & Charges", True),
        ("Discount", "All / Services", True),
        ("Postage", "Royal Mail", True),
        ("Gift Card - $10", "Accessories", True),
    ],
)
def test_a_type_or_category_of_goods_overrules_a_name_that_goods_may_have(name, kind, expected):
    assert is_fee(name, kind) == expected
    for product in (Product("x", name, type=kind), Product("x", name, category=kind)):
        assert state(catalog_of([product]))[1]["x"][1] != expected

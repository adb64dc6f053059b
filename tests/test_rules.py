"""Rules, and the places that new products get."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shops import TENNIS, TENNIS_SALES, baskets, entries, ids, live_shop

from pcompanion import AllowSameType, BlockPair, BlockProduct, BlockTypes, Pin, UsageError
from pcompanion.core.filters import Filters
from pcompanion.core.rules import checked_rule, rule_id
from pcompanion.indexer.questions import Questions


def add(shop, *rules):
    shop.intake.change_rules([(rule_id(rule), rule) for rule in rules])
    return {item: ids(one) for item, one in shop.at_once().items()}


@pytest.fixture
def shop(tmp_path):
    with live_shop(tmp_path, list_length=3) as shop:
        shop.stock(*TENNIS)
        shop.see(TENNIS_SALES + baskets(6, "racket-a", "racket-b"))
        shop.settled()
        yield shop


def test_each_rule_acts_without_a_sweep_and_is_undone_by_its_removal(shop):
    before = entries(shop.settled())
    rules = [Pin("racket-a", "tea", 2), BlockPair("balls-a", "racket-a"), BlockProduct("kettle")]
    lists = add(shop, *rules)
    assert lists["racket-a"][:2] == ["grip", "tea"]
    assert "racket-a" not in lists["balls-a"]
    assert all("kettle" not in one and len(one) == 3 for one in lists.values())
    assert entries(shop.at_once())["racket-a"][1] == ("tea", "tea", "pinned")
    shop.intake.change_rules([(rule_id(rule), None) for rule in rules])
    assert ids(shop.at_once()["tea"])[0] == "kettle"
    assert entries(shop.settled()) == before


def test_the_same_type_only_where_it_is_allowed(shop):
    lists = add(shop, AllowSameType("rackets"))
    assert lists["racket-b"][0] == "racket-a"
    assert "balls-b" not in lists["balls-a"]


def test_a_pin_waits_for_its_variant_and_follows_the_stock(shop):
    add(shop, Pin("tea", "mug-red"))
    for update, is_first in (({"group_id": "mug"}, True), ({"in_stock": False}, False), ({"in_stock": True}, True)):
        shop.stock({"item_id": "mug-red", **update})
        assert (ids(shop.at_once()["tea"])[0] == "mug") == is_first


@pytest.mark.parametrize(
    ("rule", "change"),
    [
        (BlockPair("racket-a", "tea"), {"tea"}),
        (BlockPair("tea", "racket-a"), {"tea"}),
        (BlockPair("tea", "racket-a", one_way=True), set()),
        (BlockPair("kettle-red", "grip-dry", one_way=True), {"grip"}),
        (BlockTypes("balls", "kettles"), {"balls-a", "balls-b"}),
        (BlockTypes("balls", "kettles", one_way=True), set()),
        (BlockProduct("grip-dry"), {"grip"}),
        (AllowSameType("rackets"), {"racket-b"}),
    ],
    ids=lambda value: "+".join(sorted(value)) if isinstance(value, set) else str(value),
)
def test_a_cart_keeps_the_rules_of_all_its_items(tmp_path, rule, change):
    with live_shop(tmp_path) as shop:
        shop.stock(
            *TENNIS, {"item_id": "kettle-red", "group_id": "kettle"}, {"item_id": "grip-dry", "group_id": "grip"}
        )
        add(shop, rule)
        shop.settled()
        cart = Questions(shop.pipeline.lists).rank_cart(["racket-a", "kettle"], Filters())
    assert set(ids(cart)) == {"balls-a", "balls-b", "grip", "tea"} ^ change


PRODUCTS = {f"p{n}": f"t{n % 3}" for n in range(60)}
SALES = [event for n in range(0, 57, 2) for event in baskets(1 + n % 3, f"p{n}", f"p{n + 1}")]
items, types = st.sampled_from(list(PRODUCTS)[:5]), st.sampled_from(["t0", "t1", "t2"])
any_rule = st.one_of(
    st.builds(Pin, items, items, st.sampled_from([1, 2, 3, 50])),
    st.builds(BlockPair, items, items, st.booleans()),
    st.builds(BlockTypes, types, types, st.booleans()),
    st.builds(BlockProduct, items),
    st.builds(AllowSameType, types),
)


def is_blocked(rules, a, b):
    def names(rule, pair):
        named = tuple(getattr(rule, field) for field in rule.__struct_fields__[:2])
        return named == pair or (not rule.one_way and named == pair[::-1])

    return any(
        rule == BlockProduct(b)
        or (isinstance(rule, BlockPair) and names(rule, (a, b)))
        or (isinstance(rule, BlockTypes) and names(rule, (PRODUCTS[a], PRODUCTS[b])))
        for rule in rules
    )


@settings(max_examples=20)
@given(st.lists(any_rule, max_size=8, unique_by=rule_id))
def test_lists_keep_every_rule_stay_full_and_survive_a_restart(tmp_path_factory, rules):
    folder = tmp_path_factory.mktemp("rules")
    with live_shop(folder) as shop:
        shop.stock(*({"item_id": item, "type": kind} for item, kind in PRODUCTS.items()))
        shop.see(SALES)
        shop.settled()
        for rule in rules:
            add(shop, rule)
        lists = shop.settled()
    for a, one in lists.items():
        free = {b for b in PRODUCTS if b != a and not is_blocked(rules, a, b)}
        pinned = {rule.complement_id for rule in rules if isinstance(rule, Pin) and rule.item_id == a} & free
        allowed = pinned | {b for b in free if PRODUCTS[b] != PRODUCTS[a] or AllowSameType(PRODUCTS[a]) in rules}
        assert pinned <= set(ids(one)) <= allowed
        assert len(set(ids(one))) == min(10, len(allowed))
        assert (scores := [entry.score for entry in one.complements]) == sorted(scores, reverse=True)
    with live_shop(folder) as shop:
        assert entries(shop.settled()) == entries(lists)


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"rule": "pin", "item_id": "a"}, "complement_id"),
        ({"rule": "pin", "item_id": 1, "complement_id": "1"}, "one product twice"),
        ({"rule": "block_product", "item_id": "a", "oneway": True}, "unknown field `oneway`"),
        ({"rule": "boost"}, "boost"),
    ],
)
def test_a_wrong_rule_is_refused_with_its_cause(record, cause):
    with pytest.raises(UsageError, match=f"Record 3.*{cause}"):
        checked_rule(record, "Record 3")


@pytest.mark.parametrize(("share", "places"), [(0, 0), (0.1, 1), (0.2, 2)])
def test_new_products_get_their_share_of_a_list_that_sellers_would_fill(tmp_path, share, places):
    with live_shop(tmp_path, new_share=share) as shop:
        others = [
            {"item_id": f"{kind}{n}", "title": f"Fine {kind} {n}", "type": kind}
            for kind in ("ball", "grip")
            for n in range(8)
        ]
        shop.stock({"item_id": "racket", "title": "Racket", "type": "racket"}, *others)
        shop.see(
            [event for one in others if one["item_id"][-1] != "0" for event in baskets(2, "racket", one["item_id"])]
        )
        reasons = [entry.reason for entry in shop.settled()["racket"].complements]
        add(shop, Pin("racket", "ball7", 2))
        assert [entry.reason for entry in shop.at_once()["racket"].complements].count("new") == places
    assert reasons == ["bought_together"] * (10 - places) + ["new"] * places

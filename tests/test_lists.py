from tempfile import TemporaryDirectory

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shops import DAY, NOON, TENNIS, TENNIS_SALES, baskets, entries, event, ids, live_shop

from pcompanion.core.filters import Filters
from pcompanion.core.lists import decode_list
from pcompanion.indexer.questions import Questions
from pcompanion.streams.state.stored_lists import look_up


@pytest.fixture
def shop(tmp_path):
    with live_shop(tmp_path, list_length=3) as shop:
        shop.stock(*TENNIS)
        shop.see(TENNIS_SALES)
        shop.settled()
        shop.published.clear()
        yield shop


def type_of(item, lists):
    return {entry.type for one in lists.values() for entry in one.complements if entry.item_id == item}


def test_what_is_bought_together_comes_first_and_best_sellers_fill_up(shop):
    assert entries(shop.settled())["racket-a"][:2] == [
        ("balls-a", "balls", "bought_together"),
        ("grip", "grips", "bought_together"),
    ]
    assert entries(shop.settled())["kettle"][:2] == [
        ("tea", "tea", "bought_together"),
        ("racket-a", "rackets", "popular"),
    ]


def test_purchases_change_a_list_at_once(shop):
    shop.see(baskets(30, "racket-a", "tea"))
    assert ids(shop.at_once()["racket-a"])[0] == "tea"


def test_a_product_of_the_same_type_is_no_complement(shop):
    shop.see(baskets(50, "racket-a", "racket-b"))
    assert "racket-b" not in ids(shop.settled()["racket-a"])


def test_a_new_product_has_a_list_at_once_and_enters_others(shop):
    shop.stock({"item_id": "new", "title": "Acme pro tennis racket 2", "type": "rackets"})
    lists = entries(shop.at_once())
    assert lists["new"][0] == ("balls-a", "balls", "similar_items_bought_together")
    assert ("new", "rackets", "new") in lists["grip"]


def test_a_type_never_seen_borrows_from_the_most_similar_one(shop):
    shop.stock({"item_id": "padel", "title": "Acme pro padel racket", "type": "padel rackets"})
    assert ids(shop.at_once()["padel"])[0] == "balls-a"


def test_what_changes_nothing_writes_nothing(shop):
    shop.stock(*TENNIS)
    shop.stock({"item_id": "tea", "price": 4.0})
    shop.see(TENNIS_SALES + baskets(1, "kettle", "tea"))
    shop.settled()
    assert shop.published == []


def test_a_restart_writes_nothing(tmp_path):
    with live_shop(tmp_path) as shop:
        shop.stock(*TENNIS)
        shop.see(TENNIS_SALES)
        before = shop.settled()
    with live_shop(tmp_path) as shop:
        assert shop.settled() == before
        assert shop.published == []
    with live_shop(tmp_path, list_length=2) as shop:
        assert {len(one.complements) for one in shop.settled().values()} == {2}
    with live_shop(tmp_path) as shop:
        shop.settled()
        assert shop.published == []


@pytest.mark.parametrize("removal", [{"deleted": True}, {"in_stock": False}])
def test_lists_are_refilled_at_once_and_the_product_can_return(shop, removal):
    before = entries(shop.settled())
    shop.stock({"item_id": "balls-a", **removal})
    lists = shop.at_once()
    assert all(len(one.complements) == 3 and "balls-a" not in ids(one) for one in lists.values())
    assert ("balls-a" in lists) == ("in_stock" in removal)
    assert (("balls-a", None) in shop.published) == ("deleted" in removal)
    shop.stock({"item_id": "balls-a", "in_stock": None})
    assert entries(shop.settled()) == before


def test_a_changed_type_takes_effect_at_once(shop):
    shop.stock({"item_id": "grip", "type": "rackets"})
    lists = shop.at_once()
    assert "grip" not in ids(lists["racket-a"])
    assert "racket-a" not in ids(lists["grip"])
    assert type_of("grip", lists) <= {"rackets"}


def test_events_count_before_their_product_is_in_the_catalog(shop):
    shop.see(baskets(40, "kettle", "mug"))
    assert "mug" not in ids(shop.settled()["kettle"])
    shop.stock({"item_id": "mug", "type": "mugs"})
    assert ids(shop.settled()["kettle"])[0] == "mug"


def test_a_list_forgets_what_has_left_the_window(shop):
    shop.see([event("view", "tea", f"day {day}", NOON + day * DAY) for day in range(30, 365, 30)])  # gaps are capped
    shop.see(baskets(1, "kettle", "grip", at=NOON + 365 * DAY))
    lists = entries(shop.at_once())
    assert lists["kettle"][0] == ("grip", "grips", "bought_together")
    assert all(reason != "bought_together" for _, _, reason in lists["racket-a"])


@pytest.mark.parametrize(
    ("title", "inferred"), [("Nova tennis racket with cover", "rackets"), ("Garden hose, green, 20 m", "hose")]
)
def test_a_missing_type_is_inferred(shop, title, inferred):
    shop.stock({"item_id": "untyped", "title": title})
    shop.see(baskets(20, "kettle", "untyped"))
    assert type_of("untyped", shop.settled()) == {inferred} == {shop.settled()["untyped"].type}


def test_a_product_inferred_to_be_of_the_given_type_is_no_complement(shop):
    shop.stock({"item_id": "untyped", "title": "Nova tennis racket"})
    shop.see(baskets(20, "racket-a", "untyped"))
    assert "untyped" not in ids(shop.settled()["racket-a"])


def test_a_type_that_holds_most_of_the_catalog_is_ignored(tmp_path):
    with live_shop(tmp_path) as shop:
        shop.stock(*(product | {"type": "Default"} for product in TENNIS))
        shop.see(TENNIS_SALES)
        assert entries(shop.settled())["racket-a"][0] == ("balls-a", "ball", "bought_together")


def test_variants_share_one_list_and_are_in_stock_while_any_is(shop):
    shop.stock(*({"item_id": size, "group_id": "shirt", "title": "Tennis shirt", "type": "shirts"} for size in "SM"))
    shop.see(baskets(10, "S", "racket-a") + baskets(10, "M", "racket-a"))
    shop.stock({"item_id": "S", "in_stock": False})
    lists = shop.settled()
    assert ids(lists["racket-a"])[0] == "shirt"
    assert "S" not in lists
    assert decode_list(look_up(shop.store, "S")) == lists["shirt"]
    shop.stock({"item_id": "M", "in_stock": False})
    assert "shirt" not in ids(shop.at_once()["racket-a"])


def test_a_cart_leaves_out_what_it_covers(shop):
    shop.settled()
    cart = Questions(shop.pipeline.lists).rank_cart(["racket-a", "balls-b"], Filters(length=3))
    assert "grip" in ids(cart)
    assert not {entry.type for entry in cart.complements} & {"rackets", "balls"}


def test_a_lone_product_has_an_empty_list(tmp_path):
    with live_shop(tmp_path) as shop:
        shop.stock({"item_id": "only"})
        assert entries(shop.settled()) == {"only": []}


PRODUCTS = st.sampled_from("abcdefgh")
UPDATES = st.fixed_dictionaries(
    {"item_id": PRODUCTS},
    optional={
        "title": st.sampled_from(["red mug", "blue mug", "red tea", "green tea pot", None]),
        "type": st.sampled_from(["x", "y", "z", None]),
        "in_stock": st.sampled_from([True, True, False]),
        "deleted": st.sampled_from([False, False, True]),
    },
)
STEPS = st.lists(UPDATES, min_size=1, max_size=6) | st.lists(PRODUCTS, min_size=1, max_size=4).map(tuple)


def check_promises(lists, products):
    live = {item: product for item, product in products.items() if not product.deleted}
    types = [product.type for product in live.values()]
    assert lists.keys() == live.keys()
    for item, one in lists.items():
        own = live[item].type if 2 * types.count(live[item].type) <= len(live) else None
        allowed = {b for b, other in live.items() if b != item and other.in_stock and (not own or lists[b].type != own)}
        assert set(ids(one)) <= allowed
        yield len(set(ids(one))) == len(one.complements) == min(3, len(allowed))


@settings(max_examples=60)
@given(st.lists(st.tuples(STEPS, st.booleans()), min_size=1, max_size=12))
def test_lists_keep_their_promises_and_do_not_depend_on_history(steps):
    with TemporaryDirectory() as one, TemporaryDirectory() as other, live_shop(one, list_length=3) as shop:
        products, events = shop.ledger.catalog.records, []
        for number, (step, sweep_a_little) in enumerate(steps):
            if isinstance(step, tuple):
                events += baskets(3, *step, at=NOON + number)
                shop.see(events)
            else:
                shop.stock(*step)
            list(check_promises(shop.at_once(), products))
            if sweep_a_little:
                shop.pipeline.lists._rest_until = 0
                shop.pipeline.step()
        assert all(check_promises(shop.settled(), products))
        with live_shop(other, list_length=3) as fresh:
            fresh.see(events[::-1])
            fresh.stock(*map(msgspec.structs.asdict, reversed(products.values())))
            assert entries(fresh.settled()) == entries(shop.settled())

"""What a list holds besides the most likely purchases: variety, ranges, trends and interleaved types."""

from collections import Counter

import pytest
from shops import DAY, NOON, TENNIS, TENNIS_SALES, baskets, entries, event, ids, live_shop

FLAVOURS = ["lemon", "cherry", "mango", "peach", "plum", "lime", "apple", "melon", "grape", "fig", "pear", "kiwi"]
YOGURTS = [{"item_id": name, "title": f"Dale creamy Greek yogurt {name}", "type": "yogurts"} for name in FLAVOURS]
SHELVES = [
    {"item_id": f"{type_} {n}", "title": f"{type_}{n}", "type": type_}
    for type_ in ("jam", "oats", "nuts")
    for n in range(5)
]
SPOON = {"item_id": "spoon", "title": "Spoon", "type": "spoons"}


def stocked(shop):
    """Every yogurt outsells all else in the spoon's baskets, then come jam, oats and nuts."""
    shop.stock(SPOON, *YOGURTS, *SHELVES)
    times = {"yogurts": 12, "jam": 8, "oats": 6, "nuts": 2}
    shop.see(
        [one for product in YOGURTS + SHELVES for one in baskets(times[product["type"]], "spoon", product["item_id"])]
    )
    return shop.settled()["spoon"].complements


def test_a_list_is_not_ten_flavours_of_one_thing(tmp_path):
    with live_shop(tmp_path) as shop:
        found = stocked(shop)
    assert found[0].type == "yogurts"
    assert 3 <= Counter(entry.type for entry in found)["yogurts"] <= 6
    assert [entry.score for entry in found] == sorted((entry.score for entry in found), reverse=True)


@pytest.mark.parametrize(
    ("count", "types"),
    [
        (1, ["yogurts"] * 10),
        (3, (["yogurts", "jam", "oats"] * 4)[:10]),
        (9, (["yogurts", "jam", "oats", "nuts"] * 3)[:10]),
    ],
)
def test_lists_can_be_interleaved_across_types(tmp_path, count, types):
    with live_shop(tmp_path, list_types=count) as shop:
        found = stocked(shop)
    assert [entry.type for entry in found] == types
    assert [entry.score for entry in found] == sorted((entry.score for entry in found), reverse=True)
    with live_shop(tmp_path) as shop:  # the folder remembers the setting
        assert shop.settled()["spoon"].complements == found


def test_other_types_fill_an_interleaved_list(tmp_path):
    with live_shop(tmp_path, list_types=1, list_length=4) as shop:
        shop.stock(*TENNIS)
        shop.see(TENNIS_SALES)
        assert ids(shop.settled()["racket-a"])[:3] == ["balls-a", "balls-b", "grip"]


@pytest.mark.parametrize("together", [0, 20])
def test_another_colour_is_listed_only_if_shoppers_buy_both(tmp_path, together):
    mugs = [{"item_id": colour, "title": f"{colour} spotted enamel camping mug"} for colour in ("red", "blue")]
    with live_shop(tmp_path, list_length=3) as shop:
        shop.stock(*mugs, *TENNIS)
        shop.see(
            TENNIS_SALES + baskets(90, "red", "tea") + baskets(90, "blue", "tea") + baskets(together, "red", "blue")
        )
        assert ("blue" in ids(shop.settled()["red"])) == bool(together)


def test_products_that_share_only_a_brand_are_no_copies(tmp_path):
    with live_shop(tmp_path) as shop:
        shop.stock(*TENNIS, *({"item_id": name, "type": name, "brand": "Optiven"} for name in ("camera", "lens")))
        shop.see(baskets(25, "camera") + baskets(25, "lens") + baskets(25, "tea"))
        assert ids(shop.settled()["camera"])[0] == "lens"


def test_a_new_range_finds_itself_across_types(tmp_path):
    with live_shop(tmp_path) as shop:
        shop.stock(*TENNIS, *SHELVES, {"item_id": "soap", "title": "Fjordblom sea salt soap", "type": "soaps"})
        shop.see(TENNIS_SALES + baskets(1, "soap"))
        shop.settled()
        shop.stock({"item_id": "balm", "title": "Fjordblom sea salt balm", "type": "balms"})
        lists = entries(shop.at_once())
    assert lists["balm"][0] == ("soap", "soaps", "same_range")
    assert lists["soap"][0] == ("balm", "balms", "new")


def test_carts_are_evidence_before_any_purchase(tmp_path):
    with live_shop(tmp_path) as shop:
        shop.stock(*TENNIS)
        shop.see(baskets(2, "grip") + baskets(2, "tea"))
        shop.settled()
        shop.see([event("cart", item, str(n)) for n in range(9) for item in ("kettle", "grip")])
        assert entries(shop.at_once())["kettle"][0] == ("grip", "grips", "browsed_together")


@pytest.mark.parametrize(("earlier", "later"), [("tea", "grip"), ("grip", "tea")])
def test_of_two_equal_complements_the_one_that_sells_now_comes_first(tmp_path, earlier, later):
    with live_shop(tmp_path) as shop:
        shop.stock(*TENNIS)
        shop.see(baskets(9, "kettle", earlier) + baskets(9, "kettle", later, at=NOON + 90 * DAY))
        assert ids(shop.settled()["kettle"])[:2] == [later, earlier]

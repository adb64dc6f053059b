"""What each release stored opens whole. The shop is that of scripts/keep_release.py."""

import json

import pytest
from programs import read_json_lines, run
from released import RELEASES, extract_state, restore_topics
from shops import ids

from pcompanion import Shop, UnknownItem

each_release = pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda path: path.name)


def both_ways(*edges):
    return {(*pair, relation): count for a, b, relation, count in edges for pair in ((a, b), (b, a))}


def edges(tmp_path, *place):
    run("export", "edges", out := tmp_path / "edges.jsonl", *place)
    return {(one["source"], one["target"], one["relation"]): one["count"] for one in read_json_lines(out)}


def check(shop, tmp_path, *place):
    [model] = json.loads(run("models", "--json", *place).stdout)
    assert edges(tmp_path, *place) == both_ways(
        ("racket", "balls", "co_purchase", 24),
        ("kettle", "tea", "co_purchase", 12),
        ("tea", "mug", "co_purchase", 1),
        ("racket", "mug", "co_view", 1),
    )
    day = {"timestamp": "2026-03-01", "event": "purchase"}
    shop.add_events([day | {"order_id": "refunded", "item_id": one} for one in ("racket", "tea")])
    shop.add_events([day | {"order_id": 1, "item_id": "mug"}, day | {"event": "refund", "order_id": 0}])
    # 10 February is 3 days before 1 March in a window of 30, so these expire it and keep 1 March.
    view = {"event": "view", "item_id": "tea"}
    shop.add_events(view | {"timestamp": f"2026-03-{day:02}", "session_id": day} for day in range(2, 30))
    shop.add_products([{"item_id": "junior", "title": "Junior tennis racket", "type": "rackets"}])

    lists = {one.item_id: one for one in shop.lists()}
    assert lists.keys() == {"racket", "junior", "balls", "grip", "kettle", "tea", "mug"}
    assert {one.model for one in lists.values()} == {model["name"]}
    assert (ids(lists["racket"])[0], ids(lists["junior"])[0]) == ("balls", "balls")
    assert ids(lists["kettle"])[:2] == ["racket", "tea"]
    assert not {"grip", "mug"} & {entry for one in lists.values() for entry in ids(one)}
    assert shop.complements("balls-6").item_id == "balls"
    assert shop.explain("racket").product.price == 79
    with pytest.raises(UnknownItem):
        shop.complements("cap")
    assert edges(tmp_path, *place) == both_ways(
        ("racket", "balls", "co_purchase", 23),
        ("kettle", "tea", "co_purchase", 12),
        ("tea", "mug", "co_purchase", 2),
        ("kettle", "mug", "co_purchase", 1),
    )


@each_release
def test_a_released_state_folder_and_its_model(release, tmp_path):
    place = "--state", extract_state(release, tmp_path)
    assert json.loads(run("recommend", "racket", "--json", *place).stdout)["complements"][0]["item_id"] == "balls"
    with Shop(tmp_path / "state") as shop:
        check(shop, tmp_path, *place)


@each_release
def test_a_released_clusters_topics(release, users, tmp_path):
    restore_topics(release, users)
    with Shop(tmp_path / "worker", kafka=users.address, topic_prefix=users.prefix) as shop:
        check(shop, tmp_path, *users.flags)

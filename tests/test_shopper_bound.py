"""One shopper's weight in the ranking is bounded, and the exported counts stay exact."""

from collections import Counter, defaultdict
from itertools import product
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import compute_ages, expected_counts
from shops import DAY, NOON, TENNIS, TENNIS_SALES, edge_counts, event, ids, live_shop

from pcompanion import Shop
from pcompanion.core.edges import CO_PURCHASE, SOURCE, TARGET, WEIGHT
from pcompanion.streams.counting import sessions
from pcompanion.streams.state.store import Table
from pcompanion.streams.training.history import History


def make_orders(user_id, order_count, *item_ids):
    names = [f"{user_id} {item_ids} {number}" for number in range(order_count)]
    return [event("purchase", item_id, name, user_id=user_id) for name in names for item_id in item_ids]


def get_bounded_counts(counts):
    """(count, weight) by pair, each product's pair with itself included."""
    names = counts.items.names
    edges = counts.edges(np.arange(len(names)))
    pairs = {(names[row[SOURCE]], names[row[TARGET]]): (row[CO_PURCHASE], row[WEIGHT]) for row in edges}
    pairs |= {
        (name, name): (row[CO_PURCHASE], row[WEIGHT]) for name, row in zip(names, counts.totals.values, strict=True)
    }
    return {pair: values for pair, values in pairs.items() if any(values)}


def compute_bounded_counts(orders, refunded, groups, window_days):
    """Each shopper's latest two baskets of each pair. Of one day's baskets, the smaller ones come first."""
    ages = compute_ages({day for _, day, _ in orders}, window_days)
    baskets_by_pair = defaultdict(list)
    for number, (user_id, day, item_ids) in enumerate(orders):
        basket = {groups.get(item_id) or item_id for item_id in item_ids}
        if number not in refunded and ages[day] < window_days:
            for pair in product(basket, repeat=2):
                baskets_by_pair[user_id or number, pair].append((day, round(256 / max(len(basket) - 1, 1))))
    counts = Counter()
    weights = Counter()
    for (_, pair), baskets in baskets_by_pair.items():
        for _, weight in sorted(baskets)[-2:]:
            counts[pair] += 1
            weights[pair] += weight
    return {pair: (counts[pair], weights[pair]) for pair in counts}


ITEMS = st.sampled_from("abcd")
ORDERS = st.tuples(st.sampled_from(["u", "u", "v", None]), st.integers(0, 5), st.sets(ITEMS, min_size=1).map(sorted))


@settings(max_examples=60)
@given(st.lists(ORDERS, min_size=6, max_size=16), st.integers(2, 6), st.data())
def test_bounded_counts_equal_the_definition_in_any_order_and_in_training(orders, window_days, data):
    refunded = data.draw(st.sets(st.integers(0, len(orders) - 1), max_size=8))
    events = []
    for number, (user_id, day, item_ids) in enumerate(orders):
        order = {"session": f"s{number}", "at": NOON + day * DAY, "user_id": user_id, "order_id": f"o{number}"}
        events += [event("purchase", item_id, **order) for item_id in item_ids]
        events += [event("refund", None, **order)] * (number in refunded)
    stream = data.draw(st.permutations(events))
    cuts = sorted(data.draw(st.lists(st.integers(0, len(stream)), max_size=4)))
    groups = data.draw(st.dictionaries(ITEMS, st.sampled_from(["G", "H"]), max_size=2))
    regroup_index = data.draw(st.integers(0, len(cuts)))
    expected = compute_bounded_counts(orders, refunded, groups, window_days)
    with (
        TemporaryDirectory() as state_directory,
        patch.object(sessions, "SESSIONS_AT_ONCE", 3),  # a regrouping then takes several parts
        live_shop(state_directory, window_days=window_days) as shop,
    ):
        for index, (start, end) in enumerate(zip([0, *cuts], [*cuts, None], strict=True)):
            shop.see(stream[start:end])
            if index == regroup_index:
                shop.stock(*({"item_id": item_id, "group_id": groups.get(item_id)} for item_id in "abcd"))
        assert get_bounded_counts(shop.ledger.graph.counts) == expected
        assert get_bounded_counts(History.of(shop.ledger.catalog).counts()) == expected
        assert edge_counts(shop.ledger.graph.edges()) == expected_counts(events, window_days, groups=groups)
        refunded_baskets = compute_bounded_counts(orders, set(range(len(orders))) - refunded, groups, window_days)
        expected_refunds = {a: count for (a, b), (count, _) in refunded_baskets.items() if a == b}
        for counts in (shop.ledger.graph.counts, History.of(shop.ledger.catalog).counts()):
            refunds = zip(counts.items.names, counts.refunded_sales, strict=True)
            assert {name: count for name, count in refunds if count} == expected_refunds


@pytest.mark.parametrize("order_count", [100, 1000])
def test_one_shopper_cannot_put_an_unrelated_product_first(shop, order_count):
    shop.stock(*TENNIS)
    shop.see(TENNIS_SALES)
    orders = make_orders("one shopper", order_count, "racket-a", "kettle")
    for start in range(0, len(orders), 150):
        shop.see(orders[start : start + 150])
    assert ids(shop.settled()["racket-a"])[:2] == ["balls-a", "grip"]
    assert edge_counts(shop.ledger.graph.edges())["racket-a", "kettle", "co_purchase"] == order_count


@pytest.mark.parametrize("order_count", [100, 1000])
def test_one_shopper_cannot_demote_a_product_with_refunds(shop, order_count):
    shop.stock(*TENNIS)
    shop.see(TENNIS_SALES)
    purchases = make_orders("one shopper", order_count, "balls-a")
    shop.see(purchases)
    shop.see([purchase | {"event": "refund"} for purchase in purchases])
    assert ids(shop.settled()["racket-a"])[0] == "balls-a"


def test_repeats_order_the_pairs_that_reach_the_bound(shop):
    shop.stock(*({"item_id": name, "type": name} for name in "abcd"))
    shop.see(make_orders("u", 3, "a", "b") + make_orders("u", 30, "a", "c") + make_orders("u", 8, "a", "d"))
    assert ids(shop.settled()["a"]) == ["c", "d", "b"]


def test_account_shared_by_many_customers_counts_in_full(shop):
    for item_ids in ("ab", "cd", "ae", "cd", "f"):
        shop.see(
            [
                one | {"session_id": f"{one['session_id']} {shop.pipeline.inputs}"}
                for one in make_orders("walk-in", 60, *item_ids)
            ]
        )
    for counts in (shop.ledger.graph.counts, History.of(shop.ledger.catalog).counts()):
        bounded = get_bounded_counts(counts)
        assert [bounded[pair][0] for pair in [("a", "b"), ("c", "d"), ("a", "a")]] == [60, 120, 120]


def test_shoppers_leave_the_database_with_their_sessions(tmp_path):
    with live_shop(tmp_path, window_days=1) as shop:
        for day in range(5):
            shop.see([one | {"timestamp": NOON + day * DAY} for one in make_orders(f"user {day}", 3, "a", "b")])
        assert len(list(shop.store.scan(Table.SHOPPERS))) == 2  # the window, and a day more


def test_bound_on_a_shopper_and_sales_history_are_the_same_on_a_cluster(users, tmp_path):
    events = [
        event("purchase", item_id, f"session {number}", NOON + number, user_id="one shopper")
        for number in range(40)
        for item_id in ("racket", "kettle")
    ]
    events += [event("refund", "kettle", f"session {number}") for number in range(30, 40)]
    events += [event("purchase", item_id, f"other {number}") for number in range(5) for item_id in ("racket", "balls")]
    events += [event("purchase", "grip", "returned"), event("refund", "grip", "returned")]
    results = []
    for mode in ({}, {"kafka": users.address, "topic_prefix": users.prefix}):
        with Shop(tmp_path / f"state {len(results)}", **mode) as shop:
            shop.add_products({"item_id": name, "type": name} for name in ("racket", "kettle", "balls", "grip", "bag"))
            shop.add_events(events)
            results.append(
                [
                    (entry.item_id, entry.reason, entry.score)
                    for entry in shop.complements("racket", length=4).complements
                ]
            )
    assert results[0] == results[1]
    assert [item_id for item_id, _, _ in results[0][:2]] == ["balls", "kettle"]
    assert [item_id for item_id, reason, _ in results[0] if reason == "new"] == ["bag"]


def test_bound_counts_a_basket_that_one_batch_refunds_and_orders_again(shop):
    shop.see([event("purchase", "a", name, user_id="u", order_id=name) for name in ("first", "second")])
    shop.see(
        [
            event("refund", "a", None, order_id="first"),
            event("purchase", "a", "first", user_id="u", order_id="replacement"),
            event("purchase", "a", "third", user_id="u"),
        ]
    )
    assert get_bounded_counts(shop.ledger.graph.counts) == {("a", "a"): (2, 512)}

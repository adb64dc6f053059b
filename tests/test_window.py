"""The window caps gaps between event days, so that one event cannot expire a history."""

import time
from functools import reduce
from tempfile import TemporaryDirectory

from hypothesis import given, settings
from hypothesis import strategies as st
from reference import compute_ages, expected_counts
from shops import DAY, NOON, baskets, edge_counts, event, live_shop

from pcompanion.core.window import Window

DAYS = st.lists(st.one_of(st.integers(-5, 60), st.integers(-900, 900)), min_size=1, max_size=40)


def get_counts(shop):
    return edge_counts(shop.ledger.graph.edges())


@given(DAYS, st.integers(1, 60))
def test_window_has_the_defined_ages_in_any_order_of_days(days, window_days):
    window = reduce(lambda window, day: window.add_days([day]), days, Window(window_days))
    expected_ages = {day: age for day, age in compute_ages(set(days), window_days).items() if age < window_days}
    assert {day: window.get_age(day) for day in window.event_days} == expected_ages
    assert {day for day in days if day > window.last_expired_day} == expected_ages.keys()
    assert Window(window_days).add_runs(window.to_runs()) == window


@given(DAYS, st.integers(1, 60), st.integers(-1000, 1000))
def test_last_expired_day_tells_whether_an_event_on_any_day_would_count(days, window_days, day):
    would_count = compute_ages({*days, day}, window_days)[day] < window_days
    assert (day > Window(window_days).add_days(days).last_expired_day) == would_count


@settings(max_examples=25)
@given(st.lists(st.integers(0, 200), min_size=1, max_size=25), st.sampled_from([5, 20, 35]))
def test_counts_of_sparse_days_equal_the_reference_across_a_restart(days, window_days):
    batches = [baskets(1, "a", f"item {day}", at=NOON + day * DAY) for day in days]
    with TemporaryDirectory() as state_directory:
        for half in (batches[::2], batches[1::2]):
            with live_shop(state_directory, window_days=window_days) as shop:
                for batch in half:
                    shop.see(batch)
                counts = get_counts(shop)
    assert counts == expected_counts([one for batch in batches for one in batch], window_days)


def test_one_view_today_keeps_an_old_history_and_its_recent_sales(shop):
    for day in range(30):
        shop.see(baskets(2, "racket", "balls", at=NOON + day * DAY))
    shop.see([event("view", "racket", "today", at=int(time.time()))])
    assert get_counts(shop)["racket", "balls", "co_purchase"] == 60
    counts = shop.ledger.graph.counts
    assert counts.recent.sums()[counts.items.find("racket"), 0, -1] > 45  # at a half-life of 180 days


def test_one_dated_order_keeps_undated_orders(shop):
    shop.see(baskets(50, "racket", "balls", at=0))
    shop.see(baskets(1, "racket", "balls"))
    assert get_counts(shop)["racket", "balls", "co_purchase"] == 51

"""The limit on item ids that events name and no catalog record does."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from programs import eventually, json_lines, read_json_lines, run
from shops import DAY, NOON, TENNIS, baskets, edge_counts, event, live_shop
from test_input_counts import connect_client

from pcompanion.core.items import COPY_ROWS, Column, Names
from pcompanion.formats.event_payloads import parse_events
from pcompanion.streams.admission import OVER_LIMIT_CAUSE, Outcome
from pcompanion.streams.counting.touches import MOST_TOUCHES

LIMIT = 8
LIMIT_FLAGS = ["--max-unknown-items", LIMIT]


@pytest.fixture
def shop(tmp_path):
    with live_shop(tmp_path / "state", max_unknown_items=LIMIT, window_days=3) as opened:
        opened.stock(*TENNIS)
        yield opened


def admit_events(shop, events):
    return shop.intake.admit_events(parse_events([json.dumps(one).encode() for one in events], str))


def build_events(prefix, count, kind="view", at=NOON):
    return [event(kind, f"{prefix}{n}", f"{prefix[:9]} {n}", at) for n in range(count)]


def build_tracker_view(item_id, title):
    properties = {"product_id": item_id, "name": title}
    return {"type": "track", "event": "Product Viewed", "anonymousId": "a", "timestamp": NOON, "properties": properties}


def count_admitted(shop, events):
    return len(events) - len(admit_events(shop, events).rejects)


def expire_first_day(shop):
    admit_events(shop, [event("view", "tea", f"day {n}", NOON + n * DAY) for n in range(1, 6)])


def test_only_events_that_name_a_further_unknown_id_are_rejected(shop):
    assert count_admitted(shop, build_events("x", LIMIT)) == LIMIT
    events = [{"event": "view"}, *baskets(1, "tea", "further", "x0"), event("view", "further", user_id="shopper")]
    delivery = admit_events(shop, events)
    assert delivery.outcomes.tolist() == [
        Outcome.ACCEPTED,
        Outcome.OVER_LIMIT,
        Outcome.UNKNOWN_ITEM,
        Outcome.OVER_LIMIT,
    ]
    assert [(reject.origin, reject.cause) for reject in delivery.rejects] == [(row, OVER_LIMIT_CAUSE) for row in "24"]
    assert "shopper" not in (shop.store.folder / "rejects.jsonl").read_text()
    assert edge_counts(shop.ledger.graph.edges()) == {("tea", "x0", "co_purchase"): 1, ("x0", "tea", "co_purchase"): 1}
    assert "further" not in shop.ledger.items
    assert "further" not in shop.ledger.catalog.sold_item_ids


def test_quota_returns_when_ids_are_catalogued_or_leave_the_window(shop):
    assert count_admitted(shop, build_events("x", 20)) == LIMIT
    shop.stock({"item_id": "x0"}, {"item_id": "variant", "group_id": "x1"}, {"item_id": "y", "alias_ids": ("x2",)})
    assert count_admitted(shop, build_events("second", 20)) == 3
    expire_first_day(shop)
    assert count_admitted(shop, build_events("third", 20, at=NOON + 5 * DAY)) == LIMIT


def test_a_long_id_counts_several_times(shop):
    assert count_admitted(shop, build_events("x" * 999, 9)) == LIMIT // 5


def test_a_purchased_id_keeps_a_quarter_of_its_quota_after_the_window(shop):
    assert count_admitted(shop, build_events("x", 20, "purchase")) == LIMIT
    expire_first_day(shop)
    assert count_admitted(shop, build_events("y", 20, "purchase", NOON + 5 * DAY)) == LIMIT * 3 // 4


def test_expired_purchases_cannot_grow_the_record_of_sales_without_bound(shop):
    expire_first_day(shop)
    for batch_number in range(20):
        admit_events(shop, build_events(f"x{batch_number} ", LIMIT, "purchase", NOON - 50 * DAY))
    assert LIMIT < len(shop.ledger.catalog.sold_item_ids) <= 4 * LIMIT


@pytest.mark.parametrize("title", ["Made up", "Green tea"], ids=["unmatched", "matched by title"])
def test_sightings_are_bounded_and_keep_their_quota(shop, title):
    assert count_admitted(shop, [build_tracker_view(f"x{n}", title) for n in range(20)]) == LIMIT // 2
    assert len(shop.ledger.catalog.matcher.sightings) == LIMIT // 2
    expire_first_day(shop)
    assert count_admitted(shop, build_events("y", 20, at=NOON + 5 * DAY)) == LIMIT // 2


def test_a_shop_without_a_catalog_may_have_four_times_as_many_sighted_products(tmp_path):
    with live_shop(tmp_path / "state", max_unknown_items=LIMIT) as shop:
        views = [build_tracker_view(f"x{n}", f"Product {n}") for n in range(5 * LIMIT)]
        assert [count_admitted(shop, views) for _ in range(2)] == [4 * LIMIT] * 2


def test_a_column_keeps_its_values_and_fill_as_it_grows():
    names = Names()
    columns = {fill: Column(names, np.int32, fill, (32,)) for fill in (0, -1)}
    expected_values = {}
    for size in (3, COPY_ROWS + 1, 3 * COPY_ROWS, 5 * COPY_ROWS):
        names.numbers_of(list(map(str, range(size))))
        expected_values |= {size - 1: size, size // 2: 0}
        for fill, column in columns.items():
            column.values[[size - 1, size // 2]] = [[size], [0]]
            assert column.values[:, -1].tolist() == [expected_values.get(row, fill) for row in range(size)]


def test_the_views_of_a_capped_session_use_no_quota(shop):
    assert not admit_events(shop, [event("view", f"x{n}", "crawler") for n in range(MOST_TOUCHES + 1)]).rejects
    assert count_admitted(shop, build_events("y", 20)) == LIMIT


@settings(max_examples=15)
@given(st.lists(st.lists(st.sampled_from([*"abcdefghijklmn", "tea"]), min_size=1, max_size=12), max_size=5))
def test_the_first_ids_are_admitted_in_any_batching(tmp_path_factory, batches):
    item_ids = [item_id for batch in batches for item_id in batch]
    expected_ids = {"tea", *list(dict.fromkeys(item_id for item_id in item_ids if item_id != "tea"))[:LIMIT]}
    with live_shop(tmp_path_factory.mktemp("state"), max_unknown_items=LIMIT) as shop:
        shop.stock({"item_id": "tea"})
        for batch in batches:
            rejects = admit_events(shop, [event("view", item_id) for item_id in batch]).rejects
            expected_rows = [str(row) for row, item_id in enumerate(batch) if item_id not in expected_ids]
            assert [reject.origin for reject in rejects] == expected_rows


def test_ingest_reports_the_limit_which_holds_across_runs_and_can_be_raised(tmp_path):
    def ingest_events(events, *flags):
        events_path = json_lines(tmp_path / "events.jsonl", events)
        return run("ingest", "--state", tmp_path / "state", "--events", events_path, *flags).stdout

    ingest_events(build_events("x", LIMIT - 1), *LIMIT_FLAGS)
    report = ingest_events(build_events("y", 3), *LIMIT_FLAGS)
    assert "1 event, 2 rejected" in report
    assert f"{OVER_LIMIT_CAUSE} (first: {tmp_path / 'events.jsonl'}, line 2)" in report
    assert [one["record"]["item_id"] for one in read_json_lines(tmp_path / "state/rejects.jsonl")] == ["y1", "y2"]
    assert "rejected" not in ingest_events(build_events("y", 3), "--max-unknown-items", 2 * LIMIT)


def test_a_worker_limits_the_clicks_topic_but_not_events_that_overtake_their_catalog(users):
    users.cluster()
    products = [{"item_id": f"product{n}"} for n in range(3 * LIMIT)]
    users.send("catalog", products)
    users.send("clicks", build_events("product", len(products)) + build_events("x", LIMIT + 2), partition=0)
    rejects = users.topic("rejects")
    with users.worker(*LIMIT_FLAGS) as worker:
        eventually(lambda: len(rejects.read().messages) >= 2)
        assert worker.stop() == 0
    assert sorted((one["record"]["item_id"], one["origin"], one["cause"]) for one in rejects.read().messages) == [
        (f"x{n}", f"{users.prefix}.clicks, partition 0, offset {len(products) + n}", OVER_LIMIT_CAUSE)
        for n in (LIMIT, LIMIT + 1)
    ]
    with users.worker(*LIMIT_FLAGS) as worker:
        status, reply = connect_client(worker)("POST", "/events", baskets(1, "x0", "further", "product0"))
        assert (status, reply["accepted"], reply["unknown_items"]) == (200, 2, 1)
        assert [reject["origin"] for reject in reply["rejects"]] == ["POST /events, record 2"]
        assert users.edges() == {("x0", "product0", "co_purchase"): 1, ("product0", "x0", "co_purchase"): 1}

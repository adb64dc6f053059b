from collections import Counter
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import compute_ages, expected_counts
from shops import DAY, NOON, baskets, checked, edge_counts, event

from pcompanion.core.counts import Counts
from pcompanion.core.edges import CO_CART, SOURCE, TARGET, summed
from pcompanion.core.items import Names
from pcompanion.core.recent import HALF_LIVES
from pcompanion.core.settings import Settings
from pcompanion.streams.counting import touches
from pcompanion.streams.counting.day_blocks import FOLD
from pcompanion.streams.folder_intake import FolderIntake
from pcompanion.streams.ledger import Ledger
from pcompanion.streams.state import stored_catalog
from pcompanion.streams.state.store import Table, reading, writing

MIDNIGHT = NOON + DAY // 2


def count(folder, *batches, **chosen):
    """Applies batches of events or of products, and returns the counts in memory, which the disk must match."""
    chosen = Settings(state=folder, **chosen)
    with writing(chosen) as store:
        ledger = Ledger(store)
        for batch in filter(None, batches):
            if "event" in batch[0]:
                FolderIntake(ledger).add_events(checked(batch))
            else:
                FolderIntake(ledger).add_products(batch)
        in_memory = edge_counts(ledger.graph.edges())
    with reading(chosen) as store:
        assert edge_counts(Ledger(store).graph.edges()) == in_memory
    return in_memory


def both_ways(a, b, relation="co_purchase", times=1):
    return {(a, b, relation): times, (b, a, relation): times}


def test_the_three_relations(tmp_path):
    visit = [
        event("view", "old", at=NOON),
        event("view", "new", at=NOON + 1),
        event("purchase", "new", at=NOON + 2),
        event("purchase", "case", at=NOON + 2),
        event("cart", "gum", at=NOON + 2),
    ]
    assert count(tmp_path, visit) == both_ways("new", "case") | both_ways("old", "new", "co_view") | {
        ("old", "new", "purchase_after_view"): 1,
        ("old", "case", "purchase_after_view"): 1,
    }


def test_a_view_after_the_purchase_is_no_purchase_after_view(tmp_path):
    assert count(tmp_path, [event("purchase", "b", at=NOON), event("view", "a", at=NOON + 1)]) == {}


@pytest.mark.parametrize(
    ("refund", "left"),
    [
        ({}, {}),
        ({"item_id": "c"}, both_ways("a", "b")),
        ({"quantity": -1}, both_ways("a", "b")),
        ({"user_id": "somebody else"}, both_ways("a", "b") | both_ways("a", "c") | both_ways("b", "c")),
    ],
)
@pytest.mark.parametrize("refund_first", [False, True])
def test_a_refund_undoes_its_order_across_a_restart(tmp_path, refund, left, refund_first):
    units = {"a": 2, "b": 3, "c": 1}
    order = [event("purchase", item, order_id="o", user_id="u", quantity=n) for item, n in units.items()]
    refunds = [{"timestamp": NOON + 9 * DAY, "event": "refund", "order_id": "o", **refund}]
    first, second = (refunds, order) if refund_first else (order, refunds)
    count(tmp_path, first)
    assert count(tmp_path, second) == left


def test_a_session_that_crosses_a_limit_gives_back_what_it_gave(tmp_path):
    assert count(tmp_path, [event("view", "a"), event("view", "b")], max_viewed=2) == both_ways("a", "b", "co_view")
    assert count(tmp_path, [event("view", "c")]) == {}


def test_the_kinds_of_session_key_never_collide(tmp_path):
    keys = [{"session_id": "1"}, {"order_id": "1"}, {"user_id": "1"}, {"order_id": "1 2", "user_id": "3"}]
    keys.append({"order_id": "1", "user_id": "2 3"})
    assert count(tmp_path, [event("purchase", str(n), None) | key for n, key in enumerate(keys)]) == {}


def test_a_late_event_can_move_a_session_out_of_the_window(tmp_path):
    after_midnight = [event("purchase", item, at=MIDNIGHT + 5) for item in "ab"]
    assert count(tmp_path, after_midnight, window_days=1) == both_ways("a", "b")
    assert count(tmp_path, [event("cart", "a", at=MIDNIGHT - 5)]) == {}


@pytest.mark.parametrize("catalog_first", [False, True])
def test_variants_count_as_their_product(tmp_path, catalog_first):
    catalog = [{"item_id": size, "group_id": "shirt"} for size in ("S", "M")]
    events = baskets(2, "S", "tie") + baskets(1, "S", "M", "tie")
    batches = (catalog, events) if catalog_first else (events, catalog)
    assert count(tmp_path, *batches) == both_ways("shirt", "tie", times=3)
    assert count(tmp_path, [{"item_id": "M", "deleted": True}]) == both_ways("shirt", "tie", times=3)


def test_expired_days_leave_the_database(tmp_path):
    def rows():
        with reading(Settings(state=tmp_path)) as store:
            return {table: len(list(store.scan(table))) for table in Table}

    def sales(day):
        return [one | {"order_id": one["session_id"]} for one in baskets(20, "a", "b", at=NOON + day * DAY)]

    count(tmp_path, *map(sales, range(5)), window_days=3)
    when_full = rows()
    assert count(tmp_path, *map(sales, range(5, 30))) == both_ways("a", "b", times=60)
    assert rows() == when_full
    assert when_full[Table.SESSIONS] == when_full[Table.ORDERS] == 80  # the window, and a day more


def test_ids_that_only_events_named_are_forgotten_with_them(tmp_path, monkeypatch):
    def day(number):
        crawl = [event("view", f"made up {number} {n}", f"{number} {n // 2}", NOON + number * DAY) for n in range(40)]
        return crawl + baskets(1, "S", "unlisted", at=NOON + number * DAY)

    monkeypatch.setattr(stored_catalog, "FEW_STRAYS", 10)
    count(tmp_path, [{"item_id": "S", "group_id": "shirt"}], window_days=2)
    for first in range(0, 40, 8):
        days = [day(number) for number in range(first, first + 8)]
        assert count(tmp_path, *days) == expected_counts(days[-2] + days[-1], groups={"S": "shirt"})
    with reading(Settings(state=tmp_path)) as store:
        assert len(Ledger(store).items) <= 8 * 40


def test_small_blocks_are_folded(tmp_path):
    trickle = [baskets(1, "a", "b", at=NOON + second) for second in range(FOLD * FOLD + 1)]
    assert count(tmp_path, *trickle) == both_ways("a", "b", times=len(trickle))
    with reading(Settings(state=tmp_path)) as store:
        assert len(list(store.scan(Table.EDGES))) == 2


def test_no_shoppers_id_reaches_the_disk(tmp_path):
    ids = {"session_id": "session-7f3a", "user_id": "user-91bc", "order_id": "order-55de"}
    count(tmp_path, [event("purchase", "visible-item") | ids])
    with reading(Settings(state=tmp_path)) as store:
        stored = b"".join(key + value for table in Table for key, value in store.scan(table))
    assert b"visible-item" in stored
    assert not any(text.encode() in stored for text in ids.values())


ITEMS = st.sampled_from("abcde")


@st.composite
def visits(draw, number):
    """A few events within an hour of some midnight. A named session therefore lasts less than a day."""
    midnight = MIDNIGHT + DAY * draw(st.integers(0, 4))
    session = draw(st.sampled_from([f"s{number}", f"s{number}", None]))
    user, order = draw(st.sampled_from(["u", "v"])), draw(st.sampled_from(["o1", "o2", "o3", None]))
    events = []
    for _ in range(draw(st.integers(1, 8))):
        kind = draw(st.sampled_from(["view"] * 3 + ["purchase"] * 4 + ["cart", "refund"]))
        one = event(kind, draw(ITEMS), session, midnight + draw(st.sampled_from([-3600, -1, 0, 0, 1, 3600])))
        one["quantity"] = draw(st.sampled_from([None, None, 1, 2, 3, 0, -2]))
        one["order_id"] = draw(st.sampled_from([order, order, None]))
        one["user_id"] = draw(st.sampled_from([user, None])) if session or one["order_id"] else user
        if kind == "refund" and one["order_id"] and draw(st.booleans()):
            one["item_id"] = None
        events.append(one)
    return events


@settings(max_examples=150)
@given(st.data())
def test_any_order_batching_duplicates_and_restart_give_the_defined_counts(data):
    events = [one for number in range(data.draw(st.integers(1, 8))) for one in data.draw(visits(number))]
    limits = {name: data.draw(st.integers(1, 5)) for name in ("window_days", "max_viewed", "max_bought")}
    stream = data.draw(st.permutations(events + data.draw(st.lists(st.sampled_from(events), max_size=5))))
    cuts = sorted(data.draw(st.lists(st.integers(0, len(stream)), max_size=5)))
    batches = [stream[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    for item, group in data.draw(st.lists(st.tuples(ITEMS, st.sampled_from(["a", "G", None])), max_size=3)):
        batches.insert(data.draw(st.integers(0, len(batches))), [{"item_id": item, "group_id": group}])
    groups = {one["item_id"]: one["group_id"] for batch in batches for one in batch if "group_id" in one}
    restart = data.draw(st.integers(0, len(batches)))
    with TemporaryDirectory() as folder, patch.object(stored_catalog, "FEW_STRAYS", -99):  # forgets after every batch
        count(folder, *batches[:restart], **limits)
        assert count(folder, *batches[restart:]) == expected_counts(events, groups=groups, **limits)


KINDS = ["purchase", "view", "cart"]


@settings(max_examples=40)
@given(st.lists(st.tuples(st.sampled_from(KINDS), ITEMS, st.integers(0, 29)), min_size=1, max_size=50))
def test_the_rankers_own_evidence_is_as_defined_while_it_streams_and_after_a_restart(rows):
    """Sessions 0 to 29 lie on days 0, 0, 3, 3, 6…"""
    events = [event(kind, item, str(session), NOON + session // 2 * 3 * DAY) for kind, item, session in rows]
    ages = compute_ages({session // 2 * 3 for _, _, session in rows}, window_days=20)
    live = {(kind, item, session) for kind, item, session in rows if ages[session // 2 * 3] < 20}
    recent, carts = np.zeros((5, 3, len(HALF_LIVES))), [(item, n) for kind, item, n in live if kind == "cart"]
    for kind, item, session in live:
        recent["abcde".index(item), KINDS.index(kind)] += 0.5 ** (ages[session // 2 * 3] / np.array(HALF_LIVES))
    together = Counter((a, b) for a, one in carts for b, other in carts if a != b and one == other)
    with TemporaryDirectory() as folder, writing(Settings(state=folder, window_days=20)) as store:
        ledger = Ledger(store)
        FolderIntake(ledger).add_products([{"item_id": item} for item in "abcde"])
        for one in events:
            FolderIntake(ledger).add_events(checked([one]))
            ledger.graph.counts.recent.sums()
        for counts in (ledger.graph.counts, Ledger(store).graph.counts):
            items, names = counts.items.numbers_of(list("abcde")), counts.items.names
            assert counts.recent.sums(items) == pytest.approx(recent, abs=1e-3)
            edges = counts.edges(items)
            assert {(names[row[SOURCE]], names[row[TARGET]]): row[CO_CART] for row in edges if row[CO_CART]} == together


@given(st.integers(0, 2**32), st.integers(1, 60))
def test_the_table_in_memory_holds_the_sum_of_its_deltas(seed, items):
    random, names, expected = np.random.default_rng(seed), Names(map(str, range(items))), Counter()
    counts, added = Counts(names), []
    for size in random.integers(0, 400, 6):
        deltas = random.integers(-1, 2, (size, SOURCE + 1)).astype(np.int32)
        deltas[:, [SOURCE, TARGET]] = random.integers(0, items, (size, 2))
        counts.add([deltas])
        added.append(deltas)
        for target, *values, source in deltas.tolist():
            expected.update({(source, target, field): value for field, value in enumerate(values)})

    def cells(edges):
        assert all(any(values) for _, *values, _ in edges.tolist())
        return {(s, t, field): v for t, *values, s in edges.tolist() for field, v in enumerate(values) if v}

    expected = {cell: value for cell, value in expected.items() if value}
    assert cells(summed(added, len(names))) == expected
    assert cells(counts.edges(np.arange(items))) == {cell: n for cell, n in expected.items() if cell[0] != cell[1]}


@pytest.mark.parametrize("batch_size", [7, 10_000])
@pytest.mark.parametrize(
    ("flood", "left"),
    [
        ("view", both_ways("a", "b")),
        ("cart", both_ways("a", "b") | both_ways("a", "b", "co_view")),
        ("purchase", both_ways("a", "b", "co_view")),
    ],
)
def test_a_flood_in_one_session_is_capped_and_its_other_events_count(tmp_path, monkeypatch, batch_size, flood, left):
    monkeypatch.setattr(touches, "MOST_TOUCHES", 30)
    events = [event(kind, item, at=MIDNIGHT + 5) for kind in ("view", "purchase") for item in "ab"]
    # The day before is the session's day, though only a swallowed event says so.
    events += [event(flood, f"junk{n}", at=MIDNIGHT - (n == 0), order_id=f"o{n}") for n in range(200)]
    batches = [events[start : start + batch_size] for start in range(0, len(events), batch_size)]
    assert count(tmp_path, *batches, window_days=2) == left == expected_counts(events, window_days=2)
    with reading(Settings(state=tmp_path)) as store:
        assert sum(len(value) for _, value in store.scan(Table.SESSIONS)) <= 5 * touches.TOUCH.itemsize
        assert not list(store.scan(Table.ORDERS))
        assert len(Ledger(store).items) < 40
    assert count(tmp_path, [event("view", "a", "later", at=MIDNIGHT + DAY)]) == {}


def test_a_refund_of_long_ago_lasts_as_long_as_its_order(shop):
    shop.see([event("purchase", item, order_id="o") for item in "ab"])
    shop.see([{"timestamp": NOON - 1000 * DAY, "event": "refund", "order_id": "o"}])
    shop.see([event("view", "a", "another", NOON + DAY)])
    shop.stock({"item_id": "a", "group_id": "g"})
    assert edge_counts(shop.ledger.graph.edges()) == {}

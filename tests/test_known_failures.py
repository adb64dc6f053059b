"""Failures that users of similar systems have reported."""

import gc
import json
import shutil
import sys
import time

import faiss
import numpy as np
import polars as pl
import pytest
from busy_shop import command, exported_edges, exported_lists
from programs import LISTENING, eventually, http, json_lines, read_json_lines, running
from shops import DAY, NOON, TENNIS, TENNIS_SALES, baskets, entries, event, ids, live_shop

from pcompanion.streams.state.store import Table

VISIT = [
    event("view", "old", at=NOON),
    event("purchase", "new", at=NOON + 1),
    event("purchase", "case", at=NOON + 2),
    event("view", "late", at=NOON + 3),
]
VISIT_EDGES = {
    ("new", "case", "co_purchase"): 1,
    ("case", "new", "co_purchase"): 1,
    ("old", "late", "co_view"): 1,
    ("late", "old", "co_view"): 1,
    ("old", "new", "purchase_after_view"): 1,
    ("old", "case", "purchase_after_view"): 1,
}


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


def ingest(state, records, *flags, kind="--events"):
    return command("ingest", kind, json_lines(state.with_name("in.jsonl"), records), "--state", state, *flags)


def bought_together(a, b, times):
    return {(a, b, "co_purchase"): times, (b, a, "co_purchase"): times}


def held_by(shop):
    """Every object that the stages keep, however they are arranged."""
    found, waiting = {}, [shop.pipeline]
    while waiting:
        if id(one := waiting.pop()) not in found:
            found[id(one)] = one
            if isinstance(one, dict | list | set | tuple) or type(one).__module__.startswith("pcompanion"):
                waiting += gc.get_referents(one)
    return list(found.values())


def index_entries(shop):
    return sum(one.ntotal for one in held_by(shop) if isinstance(one, faiss.Index))


def test_one_event_dated_next_year_does_not_empty_the_window(state):
    now = int(time.time())
    stray = event("view", "tea", at=now + 366 * DAY)
    assert "1 rejected" in ingest(state, [*baskets(2, "a", "b", at=now - DAY), stray], "--window-days", 30)
    ingest(state, baskets(1, "a", "b", at=now))
    assert exported_edges(state) == bought_together("a", "b", 3)


@pytest.mark.parametrize("in_milliseconds", [("old", "case"), ("new", "late")])
def test_seconds_and_milliseconds_mix_in_one_stream(state, in_milliseconds):
    mixed = [
        one | {"timestamp": one["timestamp"] * (1000 if one["item_id"] in in_milliseconds else 1)} for one in VISIT
    ]
    ingest(state, mixed, "--window-days", 1)
    assert exported_edges(state) == VISIT_EDGES


@pytest.mark.parametrize("batches", [[VISIT[::-1]], [[one] for one in VISIT[::-1]]], ids=["together", "one by one"])
def test_a_sessions_events_may_come_reversed(state, batches):
    with live_shop(state) as shop:
        for batch in batches:
            shop.see(batch)
    assert exported_edges(state) == VISIT_EDGES


def test_what_was_counted_before_a_restart_expires_after_it(state):
    ingest(state, TENNIS, "--window-days", 2, kind="--catalog")
    ingest(state, baskets(5, "kettle", "tea") + baskets(2, "kettle", "grip", at=NOON + DAY))
    assert exported_lists(state)["kettle"][0] == ("tea", "bought_together")
    with live_shop(state) as shop:
        shop.see([event("view", "grip", at=NOON + 2 * DAY)])
        assert [item for item, _, why in entries(shop.settled())["kettle"] if why == "bought_together"] == ["grip"]
    assert exported_edges(state) == bought_together("kettle", "grip", 2)
    ingest(state, [event("view", "grip", "another", at=NOON + 3 * DAY)])
    assert exported_edges(state) == {}


def test_duplicates_inside_one_batch_count_once_also_towards_the_limits(state):
    ingest(state, VISIT * 3, "--max-viewed", 2, "--max-bought", 2)
    assert exported_edges(state) == VISIT_EDGES


def test_an_empty_first_batch_does_no_harm(state):
    with live_shop(state, window_days=1) as shop:
        shop.see([])
        shop.stock()
        assert shop.settled() == {}
    assert exported_edges(state) == exported_lists(state) == {}
    with live_shop(state) as shop:
        shop.stock(*TENNIS)
        shop.see(baskets(2, "kettle", "tea"))  # years before today, which must not have become the clock
        assert entries(shop.settled())["kettle"][0] == ("tea", "tea", "bought_together")
    assert exported_edges(state) == bought_together("kettle", "tea", 2)


@pytest.mark.parametrize("change", [{}, {"title": "Acme padel balls"}, {"type": "padel balls"}], ids=str)
@pytest.mark.parametrize("in_one_batch", [False, True])
def test_a_product_upserted_twice_is_there_once(state, change, in_one_batch):
    first = {"item_id": "twice", "title": "Acme soft tennis balls", "type": "balls"}
    with live_shop(state) as shop:
        shop.stock(*TENNIS)
        shop.see(sales := TENNIS_SALES + baskets(3, "racket-a", "twice"))
        shop.settled()
        for batch in [[first, first | change]] if in_one_batch else [[first], [first | change]]:
            shop.stock(*batch)
            lists = shop.at_once()
        for one in [*lists.values(), *shop.settled().values()]:
            assert len(set(ids(one))) == len(ids(one))
        assert ids(shop.settled()["racket-a"]).count("twice") == 1
        assert shop.settled()["twice"].type == (first | change)["type"]
        with live_shop(state.with_name("once")) as once:
            once.stock(*TENNIS, first | change)
            once.see(sales)
            once.settled()
            assert index_entries(shop) == index_entries(once) > 0
    command("export", "lists", out := state.with_name("lists.jsonl"), "--state", state)
    assert [one["item_id"] for one in read_json_lines(out)].count("twice") == 1


def test_a_product_deleted_and_restored_after_a_restart_has_its_fields_and_counts(state):
    ingest(state, TENNIS, kind="--catalog")
    ingest(state, TENNIS_SALES)
    before = exported_lists(state)
    ingest(state, [{"item_id": "balls-a", "deleted": True}], kind="--catalog")
    assert "Not in the catalog" in command("recommend", "balls-a", "--state", state, status=1)
    ingest(state, [{"item_id": "balls-a"}], kind="--catalog")
    assert exported_lists(state) == before
    assert before["racket-a"][0] == ("balls-a", "bought_together")


# Each product reaches other lists by a path of its own.
PATHS = {"balls-a": "bought_together", "kettle": "popular", "heir": "new", "shirt": "bought_together"}
MORE_PRODUCTS = [
    {"item_id": "heir", "title": "Acme pro tennis racket 2", "type": "rackets"},
    *({"item_id": size, "group_id": "shirt", "title": "Tennis shirt", "type": "shirts"} for size in "SM"),
]
REMOVALS = [{"deleted": True}, {"in_stock": False}]


def hiding(product, removal):
    return [{"item_id": item, **removal} for item in ("SM" if product == "shirt" else [product])]


@pytest.fixture(scope="module", params=["untrained", "trained"])
def tennis_state(request, tmp_path_factory):
    state = tmp_path_factory.mktemp("tennis") / "state"
    ingest(state, TENNIS + MORE_PRODUCTS, kind="--catalog")
    ingest(state, TENNIS_SALES + baskets(6, "S", "racket-a"))
    if request.param == "trained":
        assert "is in service" in command("train", "--state", state)
    else:
        assert set(PATHS.items()) <= {entry for one in exported_lists(state).values() for entry in one}
    return state


@pytest.mark.parametrize("removal", REMOVALS, ids=str)
@pytest.mark.parametrize("product", PATHS)
def test_a_hidden_product_lingers_nowhere(tennis_state, state, product, removal):
    def is_shown(lists):
        return any({product, "S", "M"}.intersection(ids(one)) for one in lists.values())

    def in_a_cart():
        cart = json.loads(command("recommend", "grip", "tea", "--json", "--state", state))
        return product in [entry["item_id"] for entry in cart["complements"]]

    shutil.copytree(tennis_state, state)
    assert in_a_cart()
    with live_shop(state) as shop:
        assert is_shown(shop.settled())
        shop.stock(*hiding(product, removal))
        assert not is_shown(shop.at_once())
        assert not is_shown(shop.settled())
    with live_shop(state) as shop:
        shop.see(baskets(30, "grip", hiding(product, removal)[0]["item_id"]))  # late orders must not bring it back
        assert not is_shown(shop.at_once())
        assert not is_shown(shop.settled())
    assert not in_a_cart()
    exported = exported_lists(state)
    assert product not in {item for one in exported.values() for item, _ in one}
    assert (product in exported) == ("in_stock" in removal)


def test_a_hidden_product_leaves_the_lists_served_over_http(state, tmp_path):
    ingest(state, TENNIS + MORE_PRODUCTS, kind="--catalog")
    ingest(state, TENNIS_SALES + baskets(6, "S", "racket-a"))
    with running(tmp_path / "log", "serve", "--state", state) as server:
        url = server.says(LISTENING)[1]

        def shown():
            answers = [http(f"{url}/complements/{product['item_id']}") for product in TENNIS + MORE_PRODUCTS]
            return {entry["item_id"] for status, one in answers if status == 200 for entry in one["complements"]}

        for product, removal in zip(PATHS, REMOVALS[::-1] * 2, strict=True):
            assert product in shown()
            http(f"{url}/products", hiding(product, removal))
            eventually(lambda product=product: product not in shown())
        statuses = {item: http(f"{url}/complements/{item}")[0] for item in [*PATHS, "S"]}
        assert statuses == {"balls-a": 200, "kettle": 404, "heir": 200, "shirt": 404, "S": 404}


def test_the_state_stops_growing_once_the_window_is_full(state):
    """As under `serve`, with no restart and no compaction on demand. Every day brings pairs never seen before."""
    chance = np.random.default_rng(0)

    def live_through(shop, days):
        for day in days:
            orders = [f"{day} {number}" for number in range(300)]
            shop.see(
                [
                    event("purchase", f"p{item}", order, NOON + day * DAY, order_id=order)
                    for order in orders
                    for item in chance.choice(400, 4, replace=False)
                ]
            )
            shop.settled()
            shop.published.clear()
            yield bytes_on_disk()

    def bytes_on_disk():
        return sum(entry.stat().st_size for entry in (state / "db").glob("*.sst"))

    def rows(shop):
        # The lists' changes are a ring of fixed size, which takes longer to fill.
        return {table: len(list(shop.store.scan(table))) for table in Table if table != Table.CHANGES}

    def bytes_in_memory(shop):
        return sum(
            one.estimated_size() if isinstance(one, pl.DataFrame) else sys.getsizeof(one) for one in held_by(shop)
        )

    with live_shop(state, window_days=3) as shop:
        shop.stock(*({"item_id": f"p{n}", "type": f"t{n % 9}"} for n in range(400)))
        on_disk = max(live_through(shop, range(10)))
        when_full, in_memory = rows(shop), bytes_in_memory(shop)
        list(live_through(shop, range(10, 50)))
        assert rows(shop) == when_full
        assert bytes_in_memory(shop) < 1.2 * in_memory
        eventually(lambda: bytes_on_disk() < 1.5 * on_disk)

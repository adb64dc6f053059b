"""What only a catalog of thousands of products meets: approximate indexes, threads, and changes without a survey."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shops import baskets, entries, ids, live_shop

from benchmarks.generated import Generator
from pcompanion.core.adjacency import MOST_BYTES
from pcompanion.core.arrays import NONE
from pcompanion.core.counts import Counts
from pcompanion.core.edges import CO_VIEW, SOURCE, TARGET, negated
from pcompanion.core.items import Column, Names
from pcompanion.core.rules import BlockProduct
from pcompanion.indexer.numbering import Numbering
from pcompanion.indexer.type_indexes import TypeIndexes
from pcompanion.indexer.vector_indexes import MOST_EXACT, ManyProducts, Points
from pcompanion.model.text import DIMENSIONS, bags_of_words
from pcompanion.model.weights import as_floats, embed, in_steps, on_grid
from pcompanion.streams.state import stored_lists

GENERATOR = Generator(products=10_000, types=4, seed=1)  # the largest type has 4,800
CATALOG, EVENTS = GENERATOR.catalog(), GENERATOR.events(40_000, days=30)
PRODUCTS = CATALOG.to_dicts()
NOW = int(EVENTS["timestamp"].max().timestamp())


@pytest.fixture
def shop(tmp_path):
    with live_shop(tmp_path / "large") as shop:
        shop.stock(*PRODUCTS)
        shop.see(EVENTS)
        shop.settled()
        yield shop


@pytest.fixture
def indexes():
    items = Names(CATALOG["item_id"])
    steps = Column(items, np.int8, shape=(DIMENSIONS,))
    steps.values[:] = in_steps(embed(bags_of_words(CATALOG.select("title")), None), np.int8)
    return TypeIndexes(items, Names(["only"]), steps), as_floats(steps.values)


def place(indexes, products, type_=0):
    indexes.place(np.array(products, np.int32), np.full(len(products), type_, np.int32))


def nearest(indexes, queries, count):
    return indexes.nearest(queries, np.zeros(len(queries), np.int32), count)


def test_a_type_that_grows_large_is_searched_approximately_and_still_finds_its_nearest(indexes):
    (indexes, vectors), random = indexes, np.random.default_rng(0)
    place(indexes, range(MOST_EXACT))
    assert type(indexes._indexes[0]) is Points
    place(indexes, range(MOST_EXACT, len(vectors)))
    assert type(indexes._indexes[0]) is ManyProducts
    queries = on_grid(random.choice(vectors, 200) * random.normal(0.4, 0.6, (200, DIMENSIONS)))
    distances = (vectors**2).sum(axis=1) - 2 * queries @ vectors.T
    found = np.take_along_axis(distances, nearest(indexes, queries, 10), axis=1)
    assert (found <= np.sort(distances, axis=1)[:, 9:10]).mean() >= 0.95


def test_an_approximate_index_takes_inserts_and_deletes_at_once(indexes):
    indexes, vectors = indexes
    place(indexes, range(1, len(vectors)))
    index = indexes._indexes[0]
    place(indexes, [0])
    assert nearest(indexes, vectors[:1], 1).tolist() == [[0]]
    by_distance = np.argsort(-vectors @ vectors[0])
    place(indexes, by_distance[:400], NONE)  # more than a shortlist holds
    found = nearest(indexes, vectors[:1], 10)[0]
    assert set(found) <= set(by_distance[400:450])
    assert indexes._indexes[0] is index


def test_a_new_range_has_lists_at_once_and_enters_others_before_any_survey(shop):
    seller = EVENTS.filter(event="purchase")["item_id"].mode().sort()[0]
    model, before = next(one for one in PRODUCTS if one["item_id"] == seller), shop.settled()
    other_type = next(one["type"] for one in PRODUCTS if one["type"] != model["type"])
    surveyed = shop.pipeline.lists.ranker.sources.standings.by_id
    shop.stock(model | {"item_id": "twin"})
    shop.stock({"item_id": "lamp", "title": "Zorblax quantum lamp", "type": other_type})
    shop.stock({"item_id": "shade", "title": "Zorblax quantum shade", "type": "a new type"})
    lists = shop.at_once()
    assert shop.pipeline.lists.ranker.sources.standings.by_id is surveyed
    assert len(set(ids(lists["twin"])) & set(ids(before[seller]))) >= 3
    assert "shade" in ids(lists["lamp"])
    assert "lamp" in ids(lists["shade"])
    assert {len(one.complements) for one in lists.values()} == {10}


def test_lists_after_single_changes_are_those_of_a_fresh_start(shop, tmp_path):
    gone = [entry.item_id for entry in shop.settled()[PRODUCTS[0]["item_id"]].complements]
    updates = [{"item_id": gone[0], "deleted": True}, *({"item_id": one, "in_stock": False} for one in gone[1:])]
    updates += [PRODUCTS[n] | {"item_id": f"new {n}"} for n in (1, 2, 9000)]
    updates += [{"item_id": PRODUCTS[3]["item_id"], "title": "Another title", "type": PRODUCTS[-1]["type"]}]
    sales = baskets(5, "new 1", "new 9000", at=NOW)
    for number, update in enumerate(updates):
        shop.stock(update)
        shop.see(sales[:number])
        shop.pipeline.lists._sweeps._rest_until = 0
        shop.pipeline.step()
    lists = shop.at_once()
    assert not {entry.item_id for one in lists.values() for entry in one.complements} & set(gone)
    with live_shop(tmp_path / "fresh") as fresh:
        fresh.see(sales)
        fresh.see(EVENTS.reverse())
        fresh.stock(*PRODUCTS[::-1], *updates)
        assert entries(fresh.settled()) == entries(shop.settled())


def test_a_start_serves_changes_before_it_has_read_the_stored_lists_and_misses_none(tmp_path, monkeypatch):
    monkeypatch.setattr(stored_lists, "LISTS_IN_A_BLOCK", 3000)
    with live_shop(tmp_path) as shop:
        shop.stock(*PRODUCTS)
        shop.see(EVENTS)
        before = shop.settled()
    deleted, sold_out, blocked = ids(before[max(before)])[:3]
    with live_shop(tmp_path) as shop:
        shop.stock(PRODUCTS[0] | {"item_id": "new"}, {"item_id": deleted, "deleted": True})
        shop.stock({"item_id": sold_out, "in_stock": False})
        shop.intake.change_rules([("rule", BlockProduct(blocked))])
        assert "new" in shop.at_once()
        for _ in range(4):
            assert shop.pipeline.lists.sweep(1) == []
        lists = shop.at_once()
        assert deleted not in lists
        assert not {deleted, sold_out, blocked} & {entry for one in lists.values() for entry in ids(one)}
        shop.settled()
    with live_shop(tmp_path) as shop:
        shop.settled()
        assert shop.published == []


def test_lists_stay_full_when_all_the_best_sellers_sell_out(shop):
    sources = shop.pipeline.lists.ranker.sources
    gone = {shop.ledger.items.names[number] for number in sources.standings.best_sellers}
    shop.stock(*({"item_id": one, "in_stock": False} for one in gone))
    lists = shop.at_once()
    assert all(len(one.complements) == 10 and not gone.intersection(ids(one)) for one in lists.values())
    assert shop.ledger.catalog.available.values[sources.standings.best_sellers].sum() > 20


def test_after_a_backlog_each_list_is_ranked_once(tmp_path):
    with live_shop(tmp_path) as shop:
        shop.stock(*PRODUCTS)
        shop.see(EVENTS)
        shop.pipeline.lists.after_backlog()
        while shop.pipeline.has_work:
            shop.pipeline.step()
        assert shop.pipeline.lists.swept_version == shop.pipeline.lists.version
        assert shop.pipeline.lists.lists_ranked == len(shop.published) == len(PRODUCTS)


def test_backlogs_that_keep_coming_cannot_keep_a_sweep_from_its_end(shop):
    lists, everything = shop.pipeline.lists, np.arange(len(PRODUCTS), dtype=np.int32)
    swept = lists.swept_version
    for _ in range(40):
        lists.counts_changed(everything)
        lists.after_backlog()
        lists.sweep(500)
    assert lists.swept_version > swept


@settings(max_examples=25)
@given(st.integers(0, 2**32))
def test_edges_take_bounded_room_as_they_come_and_go(seed):
    random, counts, window = np.random.default_rng(seed), Counts(Names(map(str, range(200)))), []
    for size in [*random.integers(1, 3000, 8), 1, 1, 1]:
        block = np.zeros((size, SOURCE + 1), np.int32)
        block[:, CO_VIEW], block[:, [SOURCE, TARGET]] = 1, (200 * random.random((size, 2)) ** 2).astype(np.int32)
        window.append(block)
        counts.add([block, *([negated(window.pop(0))] if len(window) > 3 else [])])
        live = {(a, b) for one in window for a, b in one[:, [SOURCE, TARGET]].tolist() if a != b}
        assert {(a, b) for a, b in counts.edges(np.arange(200))[:, [SOURCE, TARGET]].tolist()} == live
        assert counts.pairs.rows.nbytes <= MOST_BYTES * len(live) == MOST_BYTES * counts.pairs.edges


@given(st.lists(st.lists(st.integers(0, 2**64 - 1) | st.integers(0, 9).map(lambda n: n << 40))))
def test_hashes_are_numbered_in_the_order_in_which_they_come(batches):
    numbering, expected = Numbering(), {}
    for hashes in batches:
        wanted = [expected.setdefault(one, len(expected)) for one in hashes]
        assert numbering.numbers(np.array(hashes, np.uint64)).tolist() == wanted

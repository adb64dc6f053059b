import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array
from shops import TENNIS, TENNIS_SALES, baskets, event, live_shop

from pcompanion.core.arrays import NONE
from pcompanion.indexer.dual_space import IN, OUT
from pcompanion.model import dual
from pcompanion.model.card import Recipe
from pcompanion.model.descent import on_device
from pcompanion.model.labels import Labels
from pcompanion.model.text import bags_of_words
from pcompanion.model.weights import DualWeights, Model, unit
from pcompanion.streams.training.history import History

QUEEN, TWIN, SHEET, TORCH, BATTERY = range(5)
NO_NEIGHBOURS = np.full((5, 1), NONE)


def labels_of(pairs, weights, pmi=0.0):
    pairs = np.array(pairs)
    return Labels(pairs, np.array(weights, float), np.resize(pmi, len(pairs)), pairs[:0], np.empty(0), np.ones(5))


def test_in_times_out_is_the_logarithm_of_the_lift_and_in_vectors_find_substitutes():
    pairs = np.full((5, 5), 20.0)
    pairs[[QUEEN, TWIN], SHEET] = pairs[TORCH, BATTERY] = 400
    texts, ids = pl.DataFrame({"title": [None] * 5}, {"title": pl.String}), np.arange(5, dtype=np.uint64)
    recipe, random = Recipe(shrinkage=0.1), np.random.default_rng(0)
    with on_device("cpu", 0):
        arguments = np.full(5, 500), np.full(5, NONE), csr_array(pairs, dtype=np.float32), recipe, random
        vectors, is_seen = dual.train_dual(bags_of_words(texts), ids, *arguments).embed(bags_of_words(texts), ids)
    lifts = pairs * pairs.sum() / np.outer(pairs.sum(axis=1), pairs.sum(axis=0))
    assert is_seen.all()
    assert vectors[:, IN] @ vectors[:, OUT].T == pytest.approx(np.log(lifts), abs=0.15)
    likeness = unit(vectors[:, IN]) @ unit(vectors[QUEEN, IN])
    assert likeness[TWIN] > 0.9 > 0.5 > likeness[[SHEET, TORCH, BATTERY]].max()


def test_weak_pairs_are_left_out():
    labels = labels_of([(QUEEN, SHEET), (QUEEN, BATTERY)], [3, 2], pmi=[1.0, -0.5])
    pairs = dual.skip_gram_pairs(labels, NO_NEIGHBOURS, Recipe(least_pmi=0), np.random.default_rng(0))
    assert dict(pairs.todok()) == {(QUEEN, SHEET): 3}


def test_a_similar_product_gets_synthetic_pairs():
    neighbours = NO_NEIGHBOURS.copy()
    neighbours[QUEEN] = TWIN
    labels = labels_of([(QUEEN, SHEET)] * 4000, [1] * 4000)
    pairs = dual.skip_gram_pairs(labels, neighbours, Recipe(synthetic_share=0.5), np.random.default_rng(0))
    assert dict(pairs.todok()) == {(QUEEN, SHEET): 4000, (TWIN, SHEET): pytest.approx(1000, rel=0.1)}


def test_a_sample_of_too_many_pairs_keeps_their_weight(monkeypatch):
    monkeypatch.setattr(dual, "MOST_PAIRS", 2000)
    labels = labels_of([(QUEEN, SHEET)] + [(TORCH, BATTERY)] * 20_000, [50] + [0.1] * 20_000)
    pairs = dual.skip_gram_pairs(labels, NO_NEIGHBOURS, Recipe(), np.random.default_rng(0))
    assert dict(pairs.todok()) == {(QUEEN, SHEET): 50, (TORCH, BATTERY): pytest.approx(2000, rel=0.1)}


def pmi_of_pairs(folder, events, products=()):
    with live_shop(folder) as shop:
        shop.stock(*TENNIS, *products)
        shop.see(events)
        history = History.of(shop.ledger.catalog)
    (labels, counts), names = history.labels_and_counts(), np.array(history.catalog.items.names)
    assert np.array_equal(counts.sales, shop.ledger.graph.counts.sales)
    return dict(zip(map(tuple, names[history.products[labels.complements]].tolist()), labels.pmi, strict=True))


def test_pmi_compares_a_pair_with_chance(tmp_path):
    assert pmi_of_pairs(tmp_path, TENNIS_SALES)["racket-a", "grip"] == pytest.approx(np.log(4 * 50 / (13 * 4)))


def test_outliers_teach_nothing_but_still_count(tmp_path):
    shoppers = [one | {"user_id": one["session_id"]} for one in baskets(200, "kettle", "tea")]
    tester = [one | {"user_id": "tester"} for one in baskets(15, "tea", "grip")]
    spares = [{"item_id": f"spare {n}", "type": f"type {n}"} for n in range(30)]
    wholesale = [event("purchase", one["item_id"], "wholesale") for one in spares]
    assert set(pmi_of_pairs(tmp_path, shoppers + tester + wholesale, spares)) == {("kettle", "tea"), ("tea", "kettle")}


def test_guests_under_one_id_are_no_outlier(tmp_path):
    shoppers = [one | {"user_id": one["session_id"]} for one in baskets(50, "kettle", "tea")]
    guests = [one | {"user_id": "guest"} for one in baskets(100, "tea", "grip")]
    assert ("tea", "grip") in pmi_of_pairs(tmp_path, shoppers + guests)


def test_an_automated_account_is_an_outlier_whatever_its_share_of_purchases(tmp_path):
    shoppers = [one | {"user_id": one["session_id"]} for one in baskets(50, "kettle", "tea")]
    script = [one | {"user_id": "script"} for one in baskets(201, "tea", "grip")]
    with live_shop(tmp_path) as shop:
        shop.stock(*TENNIS)
        shop.see(shoppers + script)
        assert len(History.of(shop.ledger.catalog).without_outliers().visits) == len(shoppers)


def test_an_unseen_product_borrows_from_its_most_similar_one(tmp_path):
    with live_shop(tmp_path) as shop:
        shop.stock(*TENNIS, {"item_id": "new", "title": "Acme pro tennis racket 2", "type": "rackets"})
        shop.see(TENNIS_SALES + baskets(9, "racket-b", "tea"))
        history = History.of(shop.ledger.catalog)
    items = history.catalog.items
    seen = items.numbers_of(["racket-a", "racket-b", "grip", "tea"])
    vectors = np.zeros((4, 2, 2), np.float16)
    vectors[:2, IN] = vectors[2:, OUT] = 3 * np.eye(2)  # one racket goes with the grip, the other with the tea
    order = np.argsort(items.hashes[seen])
    weights = DualWeights(np.empty(0, np.uint64), vectors[:0], items.hashes[seen][order], vectors[order])
    sources, new = history.ranker(Model(dual=weights), history.counts()).sources, items.numbers_of(["new"])
    inputs = sources.duals.as_queries(new, sources.space.similar_sold(new), sources.space)
    assert items.names[sources.duals.complements(inputs, 1)[0, 0]] == "grip"

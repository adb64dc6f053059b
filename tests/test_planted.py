"""Every model must pass the same tests, on a shop whose answers are known."""

from collections import defaultdict

import numpy as np
import polars as pl
import pytest
from planted import ADDED, MAIN_OF, RIVAL, planted_shop
from shops import live_shop

from pcompanion.model.one_way import backward_types
from pcompanion.streams.training import contest
from pcompanion.streams.training.history import History
from pcompanion.streams.training.rivals import Rivals

MODELS = ["the whole", "P-Companion", "dual embeddings", "Product2vec"]


@pytest.fixture(scope="module", params=["times", "prices"])
def listed_types(request, tmp_path_factory):
    """By model and type, the types in its products' lists. A tenth of the products have never been seen."""
    products, events = planted_shop(has_times=request.param == "times", has_prices=request.param == "prices")
    unseen = {product["item_id"] for product in products[::10]}
    with live_shop(tmp_path_factory.mktemp("planted")) as shop:
        shop.stock(*products)
        shop.see([one for one in events if one["item_id"] not in unseen])
        model, history = contest.train(shop.store, seed=0).winner, History.of(shop.ledger.catalog)
    ranker, queries = history.ranker(model, history.counts()), np.sort(history.products)
    found, names = ranker.sources.candidates(queries), np.array(history.types.names.names)[history.types.of.values]
    lists = {name: lists(queries, found) for name, lists in Rivals(ranker.sources).alone.items()}
    by_type = defaultdict(lambda: defaultdict(list))
    for name, rows in (lists | {"the whole": ranker.rank(queries).targets}).items():
        for query, row in zip(queries, rows, strict=True):
            by_type[name][names[query]].append(names[row].tolist())
    return by_type


@pytest.mark.parametrize("model", MODELS)
def test_it_recovers_the_complements(listed_types, model):
    places = 1 if model == "P-Companion" else 5  # it takes three types in turn, and most types have one complement
    for type_, lists in listed_types[model].items():
        assert np.isin([one[:places] for one in lists], ADDED[type_]).mean() >= 0.9, type_


@pytest.mark.parametrize("model", MODELS)
def test_it_does_not_take_substitutes_for_complements(listed_types, model):
    for type_, lists in listed_types[model].items():
        assert not any(type_ in one or one[0] == RIVAL.get(type_) for one in lists), type_


@pytest.mark.parametrize("model", MODELS)
def test_one_way_pairs_stay_one_way(listed_types, model):
    places = {"the whole": 10, "P-Companion": 1}.get(model, 5)
    for accessory, main in MAIN_OF.items():
        assert all(one[0] == accessory for one in listed_types[model][main])
        assert np.mean([main in one[:places] for one in listed_types[model][accessory]]) <= 0.1


def backward(first_share=None, main_price=10.0, accessories_alone=0):
    """Type 0 and type 1 are bought together 200 times."""
    rows = []
    for session in range(200):
        gap = 0 if first_share is None else 1 if session < 200 * first_share else -1
        rows += [(session, 0, 0, main_price), (session, 1, gap, 10.0)]
    rows += [(200 + session, 1, 0, 10.0) for session in range(accessories_alone)]
    return backward_types(pl.DataFrame(rows, ["session", "type", "chosen", "price"], orient="row")).tolist()


@pytest.mark.parametrize(
    ("signs", "is_one_way"),
    [
        ({}, False),
        ({"first_share": 0.95}, True),
        ({"first_share": 0.75}, False),
        ({"main_price": 500.0}, False),
        ({"accessories_alone": 1000}, False),
        ({"main_price": 500.0, "accessories_alone": 100}, True),
        ({"first_share": 0.5, "main_price": 500.0, "accessories_alone": 1000}, False),
    ],
)
def test_a_direction_comes_from_the_order_of_choices_or_else_from_price_and_sales(signs, is_one_way):
    assert backward(**signs) == ([[1, 0]] if is_one_way else [])


def test_accessories_that_are_always_added_in_one_order_still_go_with_each_other():
    rows = [(session, place, place, 10.0) for session in range(200) for place in range(3)]
    purchases = pl.DataFrame(rows, ["session", "type", "chosen", "price"], orient="row")
    assert backward_types(purchases).tolist() == [[1, 0], [2, 0]]

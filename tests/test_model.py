import itertools
import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
import torch
from msgspec.structs import replace as amended
from shops import TENNIS, TENNIS_SALES, baskets, entries, event, ids, live_shop

from pcompanion.core.arrays import NONE
from pcompanion.core.errors import PCompanionError
from pcompanion.core.hashing import stable_hash
from pcompanion.core.settings import ListShape
from pcompanion.demo.shop import generate_shop
from pcompanion.indexer.product_types import ProductTypes
from pcompanion.indexer.ranker import Ranker
from pcompanion.model.companion import Companion, random_companion
from pcompanion.model.descent import hinge
from pcompanion.model.fusion import PRIOR, untrained_fusion
from pcompanion.model.product2vec import Product2vec, attend
from pcompanion.model.text import DIMENSIONS, bags_of_words, word_directions, words_of
from pcompanion.model.weights import Model, embed, unit
from pcompanion.streams.state.stored_models import stored_model
from pcompanion.streams.training import contest
from pcompanion.streams.training.history import History

SHOP = generate_shop(seed=3)
TYPES = sorted(SHOP.complement_types, key=stable_hash)  # the order of the model's rows
PRODUCTS = {product["item_id"]: product for product in SHOP.products}


@pytest.fixture(scope="module")
def trained_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    with live_shop(folder) as shop:
        shop.stock(*SHOP.products)
        shop.see(SHOP.events)
        shop.pipeline.put_in_service(contest.train(shop.store, seed=0).winner)
        shop.settled()
    return folder


@pytest.fixture
def shop(trained_folder, tmp_path):
    with live_shop(shutil.copytree(trained_folder, tmp_path / "state")) as shop:
        yield shop


def test_the_hinge_pulls_complements_in_and_pushes_others_out():
    origin, near, far = torch.zeros(1), torch.tensor([0.5]), torch.tensor([2.0])
    losses = [hinge(origin, other, label).item() for label in (1, -1) for other in (origin, near, far)]
    assert losses == [0, 0.25, 4, 2, 1.75, 0]


def test_attention_favours_the_likest_neighbour_and_ignores_padding():
    neighbours = torch.tensor([[[1.0, 0], [0, 1], [9, 9]]])
    mixed = attend(torch.tensor([[np.log(3), 0]]).float(), neighbours, torch.tensor([[True, True, False]]))
    assert mixed[0].tolist() == pytest.approx([0.75, 0.25])


def test_serving_embeds_as_torch_does():
    torch.manual_seed(0)
    texts = pl.DataFrame({"title": [product["title"] for product in SHOP.products]})
    bags = bags_of_words(texts)
    network = Product2vec(word_directions(bags.words) * np.linspace(0.2, 1, len(bags.words))[:, None])
    torch.nn.init.normal_(network.third.weight, std=0.1)
    network(bags.matrix)  # gives the batch normalisation something to fold in
    expected = network.eval()(bags.matrix).detach().numpy()
    assert embed(bags, network.weights(bags.words)) == pytest.approx(expected, abs=1 / 256)


def test_serving_measures_the_distances_that_training_does():
    random = np.random.default_rng(0)
    weights = random_companion(np.arange(3), np.zeros((3, DIMENSIONS)), random)
    a, b = unit(random.normal(size=(2, DIMENSIONS))).astype(np.float32)
    item_distance = np.square(a * weights.projectors()[2] - b).sum()
    type_distance = np.square(weights.complementary_bases()[1] - weights.as_complement[2]).sum()
    loss = Companion(weights).eval()(torch.tensor(a), torch.tensor(1), torch.tensor(b), torch.tensor(2), 1)
    assert loss.item() == pytest.approx(0.8 * item_distance + 0.2 * type_distance, rel=1e-4)


def labelled(folder, events):
    with live_shop(folder) as shop:
        shop.stock(*TENNIS)
        shop.see(events)
        history = History.of(shop.ledger.catalog)
    labels, names = history.labels_and_counts()[0], np.array(history.catalog.items.names)[history.products]
    return ({tuple(pair) for pair in names[pairs].tolist()} for pairs in (labels.complements, labels.substitutes))


def test_a_pair_is_no_complement_where_views_outweigh_purchases(tmp_path):
    def viewed(times, *items):
        return [event("view", item, f"{items} {n}") for n in range(times) for item in items]

    rivals = baskets(1, "tea", "grip") + viewed(20, "tea", "grip") + baskets(10, "grip")
    complements, _ = labelled(tmp_path, TENNIS_SALES + viewed(2, "racket-a", "balls-a") + rivals)
    assert ("racket-a", "balls-a") in complements
    assert ("tea", "grip") not in complements


def test_complements_stay_complements_when_shoppers_compare_before_each_purchase(tmp_path):
    rackets, balls = ["racket-a", "racket-b"], ["balls-a", "balls-b"]
    events = []
    for n, bought in enumerate(list(itertools.product(rackets, balls)) * 5):
        events += [event("view", item, str(n)) for item in rackets + balls]
        events += [event("purchase", item, str(n)) for item in bought]
    complements, substitutes = labelled(tmp_path, events)
    assert complements == {*itertools.product(rackets, balls), *itertools.product(balls, rackets)}
    assert substitutes == {*itertools.permutations(rackets), *itertools.permutations(balls)}


def test_the_type_transition_alone_recovers_the_planted_complements(shop):
    weights, types = stored_model(shop.store).companion, np.array(TYPES)
    distances = np.square(weights.complementary_bases()[:, None] - weights.as_complement).sum(axis=2)
    np.fill_diagonal(distances, np.inf)
    for type_, nearest in zip(types, types[np.argsort(distances)[:, 0]], strict=True):
        assert nearest in SHOP.complement_types[type_]


def test_the_projection_alone_finds_the_brand_that_shoppers_prefer(shop):
    ledger, model = shop.ledger, stored_model(shop.store)
    types = ProductTypes(ledger.catalog)
    space, matches = Ranker(ledger.catalog, types, ledger.graph.counts, model, ListShape(10)).ready().sources.space, []
    for item_id, product in PRODUCTS.items():
        for type_ in SHOP.complement_types[product["type"]]:
            projector = model.companion.projectors()[TYPES.index(type_)]
            query = space.vectors([ledger.items.number(item_id)]) * projector
            [[found]] = space.in_stock.nearest(query, np.array([types.names.number(type_)]), 1)
            assert found != NONE
            matches.append(PRODUCTS[ledger.items.names[found]]["brand"] == product["brand"])
    assert np.mean(matches) > 0.8


def test_a_new_product_gets_complements_and_enters_lists_with_no_training(shop):
    shop.settled()
    new = SHOP.new_product
    shop.stock(new)
    lists = shop.at_once()
    assert {entry.type for entry in lists[new["item_id"]].complements[:6]} <= SHOP.complement_types[new["type"]]
    holders = {PRODUCTS[item]["type"] for item, one in lists.items() if new["item_id"] in ids(one)}
    assert holders and holders <= SHOP.complement_types[new["type"]]


def test_only_planted_types_are_called_complementary(trained_folder, tmp_path):
    with live_shop(shutil.copytree(trained_folder, tmp_path / "state"), list_length=100) as shop:
        found = {(one.type, entry.type, entry.reason) for one in shop.settled().values() for entry in one.complements}
    verdicts = [b in SHOP.complement_types[a] for a, b, reason in found if reason == "complementary_type"]
    assert len(verdicts) > 20
    assert all(verdicts)
    assert "popular" in {reason for _, _, reason in found}


def test_a_threshold_chooses_the_types_that_are_interleaved(trained_folder, tmp_path):
    with live_shop(shutil.copytree(trained_folder, tmp_path / "state"), type_threshold=1) as shop:
        lists = [[entry.type for entry in one.complements] for one in shop.settled().values() if one.type == "phones"]
    assert len(lists) == 12
    assert all(set(types[:3]) == SHOP.complement_types["phones"] and types[3:] == types[:-3] for types in lists)


def test_a_type_that_the_model_never_saw_gets_complements(shop):
    shop.stock({"item_id": "padel", "title": "Voltara Strike Padel Racket", "type": "padel rackets"})
    found = [entry.type for entry in shop.at_once()["padel"].complements]
    assert len(found) == 10
    assert set(found[:5]) <= SHOP.complement_types["tennis rackets"] | {"tennis rackets"}


def test_a_new_product2vec_is_built_beside_the_old_while_the_catalog_changes(shop, tmp_path):
    model, gone = stored_model(shop.store), SHOP.products[0]["item_id"]
    with live_shop(tmp_path / "other") as other:
        other.stock(*SHOP.products)
        other.see(SHOP.events)
        other.settled()
        other.pipeline.put_in_service(model)
        other.pipeline.step()
        for one in (shop, other):
            one.stock(SHOP.new_product, {"item_id": gone, "deleted": True})
        assert other.at_once()[SHOP.new_product["item_id"]].model == "untrained"
        assert entries(other.settled()) == entries(shop.settled())


def test_a_stored_model_loads_whole_and_a_later_format_is_refused(shop):
    data = stored_model(shop.store).to_bytes()
    assert Model.from_bytes(data).to_bytes() == data
    later = safetensors.numpy.save(safetensors.numpy.load(data) | {"format": np.array([99])})
    with pytest.raises(PCompanionError, match="format 99"):
        Model.from_bytes(later)


def test_a_pair_that_is_often_bought_leads_though_the_fusion_ignores_counts(shop):
    model = stored_model(shop.store)
    blind = replace(model, card=amended(model.card, name="blind"), fusion=untrained_fusion(0 * PRIOR))
    phone, beans = (
        next(one for one in PRODUCTS if PRODUCTS[one]["type"] == kind) for kind in ("phones", "coffee beans")
    )
    shop.pipeline.put_in_service(blind)
    shop.see(baskets(200, phone, beans, at=int(SHOP.events["timestamp"].max().timestamp())))
    assert ids(shop.settled()[phone])[0] == beans


def test_a_trade_mark_is_no_part_of_a_word():
    assert pl.select(words_of(pl.lit("Ramp™ Covers®"))).item().to_list() == ["ramp", "cover"]

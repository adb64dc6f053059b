"""Which model is in service: the contest, fine-tunes, tuning and rollbacks."""

import json
import logging
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from msgspec.structs import replace as amended
from planted import ADDED, planted_shop
from programs import LISTENING, eventually, http, run, running
from shops import DAY, NOON, TENNIS, TENNIS_SALES, baskets, ids, live_shop

from pcompanion.model.card import Recipe
from pcompanion.model.fusion import PRIOR, untrained_fusion
from pcompanion.model.weights import Model
from pcompanion.streams.state.store import Table
from pcompanion.streams.state.stored_models import KEPT, store_model, stored_cards, stored_model
from pcompanion.streams.training import contest, tuning
from pcompanion.streams.training.history import History

PRODUCTS, EVENTS = planted_shop(has_times=True, has_prices=True)
LATER = NOON + 30 * DAY


@pytest.fixture(scope="module")
def trained_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    with live_shop(folder) as shop:
        shop.stock(*PRODUCTS)
        shop.see(EVENTS)
        shop.pipeline.put_in_service(contest.train(shop.store, seed=0).winner)
        shop.settled()
    return folder


@pytest.fixture
def folder(trained_folder, tmp_path):
    return shutil.copytree(trained_folder, tmp_path / "state")


@pytest.fixture
def shop(folder):
    with live_shop(folder) as shop:
        yield shop


def new_habit(count, first_day=LATER):
    """Sauces now go with straps."""
    sauces, straps = ([one["item_id"] for one in PRODUCTS if one["type"] == type_] for type_ in ("sauces", "straps"))
    pairs = zip(*(np.random.default_rng(n).choice(ids, count) for n, ids in enumerate([sauces, straps])), strict=True)
    return [one for n, pair in enumerate(pairs) for one in baskets(1, *map(str, pair), at=first_day + n)]


@pytest.fixture
def always_wins(monkeypatch):
    monkeypatch.setattr(contest, "judge", lambda *_: np.ones(1))


def test_a_fine_tune_needs_a_new_basket(shop, always_wins):
    shop.stock({"item_id": PRODUCTS[0]["item_id"], "in_stock": False})
    assert "no basket has come" in contest.train(shop.store, seed=1, fine_tune=True).message
    shop.see(new_habit(10))
    assert contest.train(shop.store, seed=1, fine_tune=True).winner


def test_a_fine_tune_starts_from_the_model_in_service_and_touches_no_index(shop, always_wins):
    shop.see(new_habit(10))
    old, new = stored_model(shop.store), contest.train(shop.store, seed=1, fine_tune=True).winner
    changed = {name for name, array in new.arrays().items() if not np.array_equal(array, old.arrays()[name])}
    assert {"companion.projection", "companion.as_query"} <= changed
    assert all(name.startswith("companion.") for name in changed)
    assert np.corrcoef(old.companion.as_query.ravel(), new.companion.as_query.ravel())[0, 1] > 0.8
    indexes = dict(shop.pipeline.lists.ranker.sources.space.in_stock._indexes)
    shop.pipeline.put_in_service(new)
    assert {one.model for one in shop.settled().values()} == {new.card.name}
    assert shop.pipeline.lists.ranker.sources.space.in_stock._indexes == indexes
    assert (new.card.kind, stored_model(shop.store).card.parent) == ("fine-tuned", old.card.name)


def test_the_same_seed_gives_the_same_weights(shop, always_wins):
    shop.see(new_habit(10))
    first, second = (contest.train(shop.store, seed=1, fine_tune=True).winner for _ in range(2))
    assert np.array_equal(first.companion.projection, second.companion.projection)


@pytest.mark.parametrize("first_day", [LATER, NOON - 30 * DAY], ids=["later", "loaded afterwards"])
def test_the_embeddings_are_trained_again_once_many_baskets_are_new(shop, always_wins, monkeypatch, first_day):
    monkeypatch.setattr(contest.Trainer, "trained", lambda *_: stored_model(shop.store))
    shop.see(new_habit(300, first_day))
    assert contest.train(shop.store, seed=1, fine_tune=True).winner.card.kind == "fine-tuned"
    shop.see(new_habit(1500, first_day))
    card = contest.train(shop.store, seed=1, fine_tune=True).winner.card
    assert (card.kind, card.embedding) == ("trained", card.name)


def test_neither_model_has_learnt_from_the_baskets_that_judge_them(shop):
    shop.see(new_habit(1500, NOON - 30 * DAY))  # the latest 15% now reach back into what was learnt
    serving = stored_model(shop.store).card
    known, held_out = contest.held_out_split(History.of(shop.ledger.catalog), serving)
    assert held_out.baskets == serving.verdict.baskets
    assert held_out.moments.row(0) > serving.learnt_until == known.moments.row(-1)
    assert not set(known.visits["session"]) & set(held_out.visits["session"])


@pytest.mark.parametrize(("is_first", "verdict"), [(False, "stays in service"), (True, "still come from the counts")])
def test_a_worse_model_stays_out_of_service(shop, monkeypatch, is_first, verdict):
    model, perverse = stored_model(shop.store), untrained_fusion(-PRIOR)
    monkeypatch.setattr(contest.Trainer, "trained", lambda *_: replace(model, fusion=perverse))
    monkeypatch.setattr(contest, "stored_model", lambda _: Model() if is_first else model)
    outcome = contest.train(shop.store, seed=0)
    assert outcome.winner is None
    assert verdict in outcome.message
    assert "the new model scored" in outcome.message


def test_no_model_is_replaced_without_baskets_to_judge_on(shop):
    teas = [one["item_id"] for one in PRODUCTS if one["type"] == "teas"]
    shop.see(baskets(700, *teas[:2], at=LATER))
    outcome = contest.train(shop.store, seed=0, fine_tune=True)
    assert outcome.winner is None
    assert "could be judged" in outcome.message


def test_a_restart_changes_no_list_after_products_were_deleted(folder):
    with live_shop(folder) as shop:
        shop.stock(*({"item_id": one["item_id"], "deleted": True} for one in PRODUCTS[::5]))
        before = shop.settled()
    with live_shop(folder) as shop:
        assert shop.settled() == before


def test_a_shop_whose_rehearsals_teach_nothing_still_gets_a_model(tmp_path):
    with live_shop(tmp_path) as shop:
        shop.stock(*TENNIS)
        shop.see(baskets(22, "racket-a", "racket-b") + baskets(8, "kettle", "tea", at=LATER))
        assert contest.train(shop.store, seed=0).winner


def test_weights_that_are_not_numbers_change_nothing(shop, always_wins, monkeypatch):
    monkeypatch.setattr("pcompanion.streams.training.trainer.FINE_TUNING_RATE", 1e30)
    shop.see(new_habit(10))
    outcome = contest.train(shop.store, seed=0, fine_tune=True)
    assert outcome.winner is None
    assert "not numbers" in outcome.message


def test_a_training_that_crashes_changes_nothing(folder, tmp_path):
    flags = "--state", folder, "--fine-tune-seconds", 0.5, "--device", "abacus"
    before = run("models", "--state", folder).stdout
    with running(tmp_path / "log", "serve", *flags) as server:
        url = server.says(LISTENING)[1]
        server.says("The fine-tune failed, and the model in service stays: Cannot train on the device 'abacus'")
        assert http(f"{url}/complements/{PRODUCTS[0]['item_id']}")[1]["model"] in before
    assert run("models", "--state", folder).stdout == before


def test_another_device_trains_as_well(folder, always_wins):
    """Without a GPU, the processor under another name takes the same path."""
    with live_shop(folder, device="cuda" if torch.cuda.is_available() else "cpu:0") as shop:
        shop.pipeline.put_in_service(contest.train(shop.store, seed=0).winner)
        after = shop.settled()
    assert not torch.cuda.is_available() or torch.cuda.max_memory_allocated() > 1e6
    assert np.mean([one.complements[0].type in ADDED[one.type] for one in after.values()]) > 0.95


def test_tuning_keeps_its_best_trial_and_later_models_inherit_it(shop, always_wins, monkeypatch, caplog):
    bad = Recipe(least_pmi=1, shrinkage=10, synthetic_share=0.5, negatives=2)
    model = stored_model(shop.store)
    store_model(shop.store, replace(model, card=amended(model.card, name="badly set", recipe=bad)))
    monkeypatch.setattr(contest.Trainer, "trained", lambda *_: model)
    bonuses, judge = iter([0, 0, 1, 0]), tuning.judge  # on this shop all recipes do about as well
    monkeypatch.setattr(tuning, "judge", lambda *arguments: judge(*arguments).sum() + next(bonuses))
    with caplog.at_level(logging.INFO, tuning.log.name):
        tuned = contest.train(shop.store, seed=0, trials=4).winner
    scores, settings = zip(*(record.args[2:] for record in caplog.records if "Trial" in record.msg), strict=True)
    assert len(set(scores)) == 4
    assert "shrinkage 10," in settings[0]
    assert f"shrinkage {tuned.card.recipe.shrinkage:.3g}," in settings[2]
    store_model(shop.store, tuned)
    assert contest.train(shop.store, seed=0).winner.card.recipe == tuned.card.recipe


def with_successors(folder, *names):
    """Each has the weights of the first model. Returns that one's name."""
    with live_shop(folder) as shop:
        first = model = stored_model(shop.store)
        for name in names:
            model = replace(model, card=amended(model.card, name=name, parent=model.card.name))
            shop.pipeline.put_in_service(model)
        shop.settled()
    return first.card.name


def test_models_are_listed_and_each_rollback_goes_one_further_back(folder):
    first = with_successors(folder, "second", "third")
    listed = json.loads(run("models", "--json", "--state", folder).stdout)
    assert [(one["name"], one["in_service"]) for one in listed] == [("third", True), ("second", False), (first, False)]
    assert f"{listed[2]['verdict']['score']:.5f}" in run("models", "--state", folder).stdout
    for name in ("second", first):
        assert f"*  {name}" in run("models", "--rollback", "--state", folder).stdout
    assert json.loads(run("recommend", PRODUCTS[0]["item_id"], "--json", "--state", folder).stdout)["model"] == first
    assert "*  untrained" in run("models", "--rollback", "--state", folder).stdout
    shown = json.loads(run("recommend", PRODUCTS[0]["item_id"], "--json", "--state", folder).stdout)
    assert shown["model"] == "untrained"
    assert "come from the counts" in run("models", "--rollback", "--state", folder, status=1).stderr
    assert f"*  {first}" in run("models", "--rollback", first, "--state", folder).stdout
    assert "not among those kept" in run("models", "--rollback", "fourth", "--state", folder, status=1).stderr


def test_a_running_server_rolls_back(folder, tmp_path):
    first = with_successors(folder, "second", "third")
    with running(tmp_path / "log", "serve", "--state", folder) as server:
        url = server.says(LISTENING)[1]
        assert f"*  {first}" in run("models", "--rollback", first, "--state", folder).stdout
        eventually(lambda: http(f"{url}/complements/{PRODUCTS[0]['item_id']}")[1]["model"] == first)
        run("models", "--rollback", "--state", folder)
        eventually(lambda: http(f"{url}/complements/{PRODUCTS[0]['item_id']}")[1]["model"] == "untrained")


def test_only_the_last_models_are_kept(folder):
    names = [f"m{number}" for number in range(KEPT + 1)]
    with_successors(folder, *names)
    with live_shop(folder) as shop:
        assert [card.name for card in stored_cards(shop.store)] == names[1:]
        assert [key.decode() for key, _ in shop.store.scan(Table.MODEL)] == names[1:]


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        ([], "there are 0"),
        (baskets(19, "tea", "kettle"), "there are 19"),
        (baskets(50, "balls-a", "balls-b"), "one type"),
    ],
)
def test_too_little_to_learn_from_is_said(tmp_path, events, cause):
    with live_shop(tmp_path) as shop:
        shop.stock(*TENNIS)
        shop.see(events)
        outcome = contest.train(shop.store, seed=0)
    assert outcome.winner is None
    assert cause in outcome.message


def test_a_shop_with_bare_ids_trains(tmp_path):
    with live_shop(tmp_path) as shop:
        shop.stock(*({"item_id": product["item_id"]} for product in TENNIS))
        shop.see(TENNIS_SALES)
        shop.pipeline.put_in_service(contest.train(shop.store, seed=0).winner)
        assert ids(shop.settled()["kettle"])[0] == "tea"

"""The statistical test that decides whether a model goes into service."""

from dataclasses import replace

import numpy as np
import pytest
from shops import DAY, NOON, TENNIS, baskets, event, live_shop

from pcompanion.model.card import UNTRAINED, Card
from pcompanion.model.fusion import PRIOR, untrained_fusion
from pcompanion.model.weights import Model
from pcompanion.streams.training import contest, fine_tune_job
from pcompanion.streams.training.fine_tuner import FineTuner
from pcompanion.streams.training.history import History


def load_held_out(state_directory, events):
    with live_shop(state_directory) as shop:
        shop.stock(*TENNIS)
        shop.see(events)
        history = History.of(shop.ledger.catalog)
    return history, history.truth(0 * history.sales, np.empty((0, 2), np.int32))


def test_both_directions_of_a_pair_are_one_observation(tmp_path):
    events = baskets(1, "kettle", "tea") + baskets(1, "racket-a", "grip") + baskets(1, "racket-b", "balls-b")
    history, truth = load_held_out(tmp_path, events)
    assert len(truth.queries) == 6
    assert contest.estimate_standard_error(history, truth, np.ones(6)) == pytest.approx(np.sqrt(3 * 2**2))


def test_a_pair_is_distributed_over_its_baskets_by_their_weights(tmp_path):
    events = [
        *baskets(1, "kettle", "tea", at=NOON),
        *baskets(1, "kettle", "tea", "grip", at=NOON + 1),
        *baskets(1, "kettle", "grip", at=NOON + 2),
    ]
    history, truth = load_held_out(tmp_path, events)
    kettle, tea = history.catalog.items.numbers_of(["kettle", "tea"])
    pair_values = 3.0 * ((truth.queries == kettle) & (truth.targets == tea))
    assert history.sum_by_basket(truth, pair_values) == pytest.approx([2, 1])


def test_repeated_baskets_are_separate_observations(tmp_path):
    """Each of 100 baskets contributes +2 or -2, so the standard error of the sum is 2 * sqrt(100)."""
    history, truth = load_held_out(tmp_path, baskets(45, "kettle", "tea") + baskets(55, "racket-a", "grip"))
    signs = np.where(np.isin(truth.queries, history.catalog.items.numbers_of(["kettle", "tea"])), 1, -1)
    assert contest.estimate_standard_error(history, truth, signs * truth.baskets) == pytest.approx(20)


def test_a_worse_first_model_loses_even_if_few_products_sell(tmp_path, monkeypatch):
    inverted = replace(Model(), fusion=untrained_fusion(-PRIOR))
    monkeypatch.setattr(contest.Trainer, "trained", lambda *_: inverted)
    with live_shop(tmp_path) as shop:
        shop.stock(*TENNIS)
        shop.see(baskets(200, "kettle", "tea", at=NOON - DAY))
        outcome = contest.train(shop.store, seed=0)
    assert outcome.winner is None
    assert "still come from the counts" in outcome.message


def generate_shopper_events(basket_count, start):
    """Return baskets of a kettle and tea, one per minute, each with its own user."""
    return [
        purchase | {"user_id": f"shopper {start} {index}"}
        for index in range(basket_count)
        for purchase in baskets(1, "kettle", "tea", at=start + 60 * index)
    ]


def generate_outlier_events(basket_count, start):
    """Return baskets of one user, who always chooses a racket before a grip."""
    return [
        event("purchase", item_id, f"outlier {index}", start + 60 * index + offset, user_id="outlier")
        for index in range(basket_count)
        for offset, item_id in enumerate(["racket-a", "grip"])
    ]


def test_an_outlier_does_not_make_a_pair_one_way(tmp_path):
    outlier_events = generate_outlier_events(30, NOON)
    anonymous_events = [purchase | {"user_id": None} for purchase in outlier_events]
    shopper_events = generate_shopper_events(200, NOON)
    assert len(load_held_out(tmp_path / "many users", shopper_events + anonymous_events)[0].backward) == 1
    assert len(load_held_out(tmp_path / "one user", shopper_events + outlier_events)[0].backward) == 0


def test_an_outlier_does_not_decide_the_verdict(tmp_path, monkeypatch):
    judged_queries = set()

    def record_queries(_, truth):
        judged_queries.update(truth.queries.tolist())
        return np.ones(len(truth.queries))

    monkeypatch.setattr(contest.Trainer, "trained", lambda *_: Model())
    monkeypatch.setattr(contest, "judge", record_queries)
    with live_shop(tmp_path) as shop:
        shop.stock(*TENNIS)
        shop.see(generate_shopper_events(400, NOON - DAY) + generate_outlier_events(40, NOON))
        contest.train(shop.store, seed=0)
        assert {shop.ledger.catalog.items.names[query] for query in judged_queries} == {"kettle", "tea"}


@pytest.fixture
def rolled_back_shop(tmp_path):
    with live_shop(tmp_path) as shop:
        shop.stock(*TENNIS)
        shop.see(generate_shopper_events(23, NOON))
        shop.pipeline.put_in_service(Model(Card(name="first", parent=UNTRAINED)))
        shop.pipeline.put_in_service(Model())
        yield shop


def test_a_lower_score_does_not_undo_a_rollback_to_the_untrained_model(rolled_back_shop, monkeypatch):
    candidate = Model(Card(name="candidate"))
    monkeypatch.setattr(contest.Trainer, "trained", lambda *_: candidate)
    # With 3 held-out baskets the tolerance of a first model covers any difference.
    monkeypatch.setattr(contest, "judge", lambda ranker, _: np.array([1, 0.9 if ranker.model is candidate else 1]))
    assert contest.train(rolled_back_shop.store, seed=0, fine_tune=True).winner is None
    assert contest.train(rolled_back_shop.store, seed=0).winner is not None


def test_training_keeps_its_interval_after_a_rollback_to_the_untrained_model(rolled_back_shop, monkeypatch):
    started_jobs = []
    monkeypatch.setattr(FineTuner, "_start", lambda _, flags: started_jobs.append(flags))
    fine_tuner = FineTuner(rolled_back_shop.pipeline, rolled_back_shop.pipeline.put_in_service, fine_tune_job)
    fine_tuner.tick()
    fine_tuner.poll()
    assert started_jobs == []
    fine_tuner._last_start -= rolled_back_shop.store.settings.fine_tune_seconds
    fine_tuner.tick()
    fine_tuner.poll()
    assert started_jobs == [[fine_tune_job.CAN_WAIT]]

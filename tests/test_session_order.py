"""Training does not depend on the session and user hashes, which differ between states."""

import tarfile
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace as amended
from shops import DAY, NOON, TENNIS, baskets, event, live_shop

from pcompanion.model.card import Card
from pcompanion.streams.state.stored_models import stored_model
from pcompanion.streams.training import contest
from pcompanion.streams.training.history import History

ITEM_IDS = [product["item_id"] for product in TENNIS]
RELEASED_STATE = Path(__file__).parent / "releases" / "0.1.0" / "state.tar.xz"


def generate_events(seed, id_prefix):
    """Return 150 sessions on two start times, with repeated baskets, repeated users, guests and shared devices."""
    rng = Random(seed)
    events = []
    for session_number in range(150):
        session_id = f"{id_prefix} session {session_number}"
        start = NOON + DAY * rng.randrange(2)
        user_id = rng.choice([None, f"{id_prefix} user {rng.randrange(40)}"])
        for item_id in rng.sample(ITEM_IDS[:5], rng.choice([1, 2, 2, 2, 3])):
            events.append(event("purchase", item_id, session_id, start, user_id=user_id))
        if rng.random() < 0.3:
            events.append(event("view", ITEM_IDS[5], session_id, start + 1))
        if rng.random() < 0.1:
            second_user_id = f"{id_prefix} user {rng.randrange(40)}"
            events.append(event("purchase", ITEM_IDS[6], session_id, start + 2, user_id=second_user_id))
    return events


def load_history(state_directory, events):
    with live_shop(state_directory) as shop:
        shop.stock(*TENNIS)
        shop.see(events)
        return History.of(shop.ledger.catalog)


@pytest.mark.parametrize("seed", range(5))
def test_renaming_sessions_and_users_gives_the_same_history(tmp_path, seed):
    first, second = (load_history(tmp_path / prefix, generate_events(seed, prefix)) for prefix in "ab")
    assert first.baskets > 100
    assert first.visits.equals(second.visits)
    assert first.moments.equals(second.moments)


def test_renumbering_keeps_users_and_guests_apart(tmp_path):
    events = generate_events(0, "a")
    visits = load_history(tmp_path, events).visits
    expected_sizes = pl.DataFrame(events)["user_id"].drop_nulls().unique_counts().sort()
    assert visits.filter(pl.col("user") != 0)["user"].unique_counts().sort().equals(expected_sizes)


def test_renaming_sessions_and_users_gives_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr("pcompanion.streams.training.trainer.REHEARSAL_CUTS", (0.8,))  # for speed
    monkeypatch.setattr("pcompanion.model.fusion_network.STEPS", 50)
    models = []
    for prefix in "ab":
        trainer = contest.Trainer(
            contest.held_out_split(load_history(tmp_path / prefix, generate_events(0, prefix)), Card())[0],
            np.random.default_rng(0),
        )
        with contest.on_device("cpu", seed=0):
            models.append(trainer.trained(Card().recipe))
    assert models[0].to_bytes() == models[1].to_bytes()


def test_identical_baskets_with_one_start_fall_on_both_sides_of_a_cut(tmp_path):
    history = load_history(tmp_path, baskets(400, "kettle", "tea") + baskets(400, "racket-a", "grip"))
    earlier, _ = history.split(400)
    assert earlier.sales[history.catalog.items.find("tea")] == pytest.approx(200, abs=30)


def test_further_baskets_with_the_same_start_do_not_change_earlier_tie_breaks(tmp_path):
    events = baskets(30, "kettle", "tea") + baskets(30, "racket-a", "grip")
    further_events = baskets(10, "tea", "kettle") + baskets(10, "racket-b", "grip")
    before = load_history(tmp_path / "before", events).moments
    after = load_history(tmp_path / "after", events + further_events).moments
    assert len(after) == 80
    assert set(before.rows()) < set(after.rows())


@pytest.fixture
def released_shop(tmp_path):
    """Its model learnt from 32 of 37 baskets, which all start at the same time."""
    with tarfile.open(RELEASED_STATE) as archive:
        archive.extractall(tmp_path, filter="data")
    with live_shop(tmp_path / "state") as shop:
        yield shop


@pytest.fixture
def judged_models(released_shop, monkeypatch):
    """Skips training, gives all models the same score, and records the card names of the judged models."""
    model = stored_model(released_shop.store)
    candidate = replace(model, card=amended(model.card, name="candidate"))
    names = []

    def record_model(ranker, truth):
        names.append(ranker.model.card.name)
        return np.ones(len(truth.queries))

    monkeypatch.setattr(contest.Trainer, "trained", lambda *_: candidate)
    monkeypatch.setattr(contest.Trainer, "with_companion", lambda *_: candidate)
    monkeypatch.setattr(contest, "judge", record_model)
    return names


def test_a_released_model_is_not_fine_tuned_without_new_baskets(released_shop):
    assert "no basket has come" in contest.train(released_shop.store, seed=0, fine_tune=True).message


def test_a_released_model_is_judged_only_on_baskets_after_its_last_start(released_shop, judged_models):
    parent = stored_model(released_shop.store).card
    released_shop.see(baskets(4, "kettle", "tea", at=parent.learnt_until[0] + 1))
    card = contest.train(released_shop.store, seed=0, fine_tune=True).winner.card
    assert judged_models == ["candidate", parent.name]
    assert (card.parent, card.tie_break) == (parent.name, "content")
    assert (card.baskets, card.verdict.baskets) == (37, 4)


def test_a_released_model_without_later_baskets_can_be_replaced(released_shop, judged_models):
    parent = stored_model(released_shop.store).card
    released_shop.see(baskets(4, "kettle", "tea", at=parent.learnt_until[0]))
    card = contest.train(released_shop.store, seed=0, fine_tune=True).winner.card
    assert judged_models == ["candidate", "untrained"]
    assert (card.kind, card.parent, card.tie_break) == ("trained", parent.name, "content")
    assert (card.baskets, card.verdict.baskets) == (35, 6)

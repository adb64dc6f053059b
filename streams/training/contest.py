"""Trains a model on all but the latest baskets, and judges it on those against the model in service."""

import logging
import secrets
import time
from dataclasses import dataclass, replace

import numpy as np
from msgspec.structs import replace as amended

from pcompanion.model.card import UNTRAINED, Card, Verdict
from pcompanion.model.descent import on_device
from pcompanion.model.truth import Truth
from pcompanion.model.weights import Model
from pcompanion.streams.state.store import Store
from pcompanion.streams.state.stored_catalog import StoredCatalog
from pcompanion.streams.state.stored_models import stored_cards, stored_model
from pcompanion.streams.training.history import History
from pcompanion.streams.training.trainer import NothingToLearn, Trainer, judge
from pcompanion.streams.training.tuning import tuned

log = logging.getLogger(__name__)

FEWEST_BASKETS, SHOWN_PAIRS = 20, 5
HELD_OUT_SHARE, MOST_HELD_OUT = 0.15, 1000
STALE_SHARE = 0.2  # of the baskets: when so many are newer than the embeddings, those are trained again
MAX_TIE_BREAK = 2**64 - 1
TOLERATED_STANDARD_ERRORS = 2


@dataclass(frozen=True)
class Outcome:
    """What came of a training."""

    message: str
    winner: Model | None = None


def train(store: Store, seed: int, fine_tune: bool = False, trials: int = 0) -> Outcome:
    """A fine-tune keeps the embeddings and the fusion unless they are stale. `trials` search for a better recipe."""
    with on_device(store.settings.device, seed):
        serving = stored_model(store)
        # After a rollback to the untrained model, background training must beat it like any other model.
        is_first = serving.card.name == UNTRAINED and not (fine_tune and stored_cards(store))
        history = History.of(StoredCatalog(store))
        try:
            return _contest(serving, is_first, history, np.random.default_rng(seed), fine_tune, trials)
        except NothingToLearn as cause:
            return Outcome(f"Nothing was trained: {cause}. {_unchanged(serving)}")


def held_out_split(history: History, opponent: Card) -> tuple[History, History]:
    """The baskets to learn from, and the latest ones, which the model `opponent` has not learnt from either."""
    if history.baskets < FEWEST_BASKETS:
        raise NothingToLearn(
            f"it needs {FEWEST_BASKETS} baskets of two or more catalog products in the window, "
            f"and there are {history.baskets}"
        )
    cut = max(history.baskets - _get_held_out_size(history), _count_learnt_baskets(history, opponent))
    if cut == history.baskets:
        raise NothingToLearn("no basket is later than those that the model in service has learnt from")
    return history.split(cut)


def estimate_standard_error(held_out: History, truth: Truth, pair_differences: np.ndarray) -> float:
    """Return the standard error of the sum of `pair_differences`, under the hypothesis that both models are equal.

    The independent observations are baskets. Pairs and queries are not: one basket gives both (a, b) and (b, a).
    """
    return float(np.linalg.norm(held_out.sum_by_basket(truth, pair_differences)))


def _get_held_out_size(history: History) -> int:
    return min(int(HELD_OUT_SHARE * history.baskets), MOST_HELD_OUT)


def _count_learnt_baskets(history: History, card: Card) -> int:
    """Return the length of the shortest prefix of `history` that holds every basket that `card` may have learnt."""
    start, tie_break = card.learnt_until
    return history.baskets_until((start, tie_break if card.tie_break == "content" else MAX_TIE_BREAK))


def _choose_opponent(serving: Model, history: History) -> Model:
    """Return `serving`, or the untrained model if too few baskets are known to be unseen by `serving`.

    A card with session tie-breaks does not tell which of the baskets with its last start were learnt. In an undated
    shop those are all baskets, so the model would either stay for good or be scored on its own training data.
    """
    card = serving.card
    learnt_count = _count_learnt_baskets(history, card)
    ambiguous_count = learnt_count - history.baskets_until((card.learnt_until[0] - 1, MAX_TIE_BREAK))
    unseen_count = history.baskets - learnt_count
    if card.tie_break == "session" and ambiguous_count > 1 and 2 * unseen_count < _get_held_out_size(history):
        return Model()
    return serving


def _contest(
    serving: Model, is_first: bool, history: History, random: np.random.Generator, fine_tune: bool, trials: int
) -> Outcome:
    opponent = _choose_opponent(serving, history)
    known, held_out = held_out_split(history, opponent.card)
    trainer = Trainer(known, random)
    old = serving.card
    is_against_counts = opponent.card.name == UNTRAINED
    if fine_tune and not _has_new_baskets(old, history):
        # Else luck alone would swap the model, again and again, and push the earlier ones out.
        raise NothingToLearn("no basket has come since the model in service was made")
    test_history = history.get_tail_without_outliers(known.baskets)
    truth = test_history.truth(known.sales, known.backward)
    if not is_first and not len(truth.queries):
        raise NothingToLearn("the latest baskets hold no complements in stock, on which a new model could be judged")
    _tell_of_directions(known)
    name = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{secrets.token_hex(2)}"
    card = amended(old, name=name, parent=old.name, baskets=known.baskets, learnt_until=known.moments.row(-1))
    card = amended(card, tie_break="content")
    if fine_tune and not is_against_counts and not _is_stale(old, known):
        model, card = trainer.with_companion(serving), amended(card, kind="fine-tuned")
    else:
        recipe = tuned(trainer, old.recipe, trials) if trials else old.recipe
        model = trainer.trained(recipe)
        card = amended(card, kind="trained", recipe=recipe, embedding=name, embedding_until=card.learnt_until)
        card = amended(card, embedding_baskets=known.baskets)
    if not all(np.isfinite(array).all() for array in model.arrays().values()):
        return Outcome(f"The training gave weights that are not numbers. {_unchanged(serving)}")

    counts = trainer.finish()
    new, rival = (judge(known.ranker(one, counts), truth) for one in (model, opponent))
    verdict = Verdict(held_out.baskets, float(new.sum()), float(rival.sum()))
    figures = (
        f"On the latest {verdict.baskets:,} baskets the new model scored {verdict.score:.5f}, "
        f"and {'the counts alone' if is_against_counts else 'the old one'} {verdict.parent_score:.5f}."
    )
    # A tie goes to the new model. In a small shop counts find all that there is, so against them noise is a tie too.
    tolerance = TOLERATED_STANDARD_ERRORS * estimate_standard_error(test_history, truth, new - rival) if is_first else 0
    if verdict.score >= verdict.parent_score - tolerance:
        if verdict.score < verdict.parent_score:
            figures += " On so few that is a tie, which goes to the model."
        return Outcome(
            f"The model {name} is in service. {figures}", replace(model, card=amended(card, verdict=verdict))
        )
    return Outcome(f"{_unchanged(serving)} {figures}")


def _tell_of_directions(known: History) -> None:
    if len(backward := known.backward):
        names = known.types.names.names
        shown = [f"{names[accessory]!r} for {names[main]!r}" for accessory, main in backward[:SHOWN_PAIRS]]
        log.info("Pairs of types that go one way only: %d, such as %s.", len(backward), ", ".join(shown))


def _has_new_baskets(card: Card, history: History) -> bool:
    """Return whether `history` differs from the one that `card` was made from, in size or at the end of training."""
    if history.baskets != card.baskets + card.verdict.baskets:
        return True
    start, tie_break = history.moments.row(card.baskets - 1)
    return bool(start != card.learnt_until[0] or (card.tie_break == "content" and tie_break != card.learnt_until[1]))


def _is_stale(card: Card, known: History) -> bool:
    """By newer baskets, or by older ones that were loaded since.

    A session tie-break in `embedding_until` is uniform too, so it selects about the right share of tied baskets.
    """
    seen = min(known.baskets_until(card.embedding_until), card.embedding_baskets)
    return known.baskets - seen >= STALE_SHARE * known.baskets


def _unchanged(serving: Model) -> str:
    name = serving.card.name
    return "Lists still come from the counts." if name == UNTRAINED else f"The model {name} stays in service."

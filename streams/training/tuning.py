"""`train --tune`: Optuna searches for the recipe that does best on purchases held out from its training."""

import logging
from dataclasses import replace

import numpy as np
import optuna
from msgspec.structs import asdict
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from pcompanion.model.card import Recipe
from pcompanion.model.fusion_network import fit_fusion
from pcompanion.streams.training.trainer import Trainer, judge

log = logging.getLogger(__name__)

SPACE: dict[str, BaseDistribution] = {
    "dimensions": CategoricalDistribution([16, 32, 64, 128]),
    "negatives": IntDistribution(2, 100, log=True),
    "shrinkage": FloatDistribution(0.1, 10, log=True),
    "least_pmi": FloatDistribution(-3, 1),
    "synthetic_share": FloatDistribution(0, 0.5),
}
RANDOM_TRIALS = 5


def tuned(trainer: Trainer, start: Recipe, trials: int) -> Recipe:
    """The first trial is `start`. None sees the baskets on which the result will be judged."""
    early, later = trainer.rehearsal(0.7)
    lessons, held_out = later.split(later.baskets // 2)
    model, seed = early.networks(start), int(trainer.random.integers(2**32))
    truth = held_out.truth(early.history.sales + lessons.sales, early.history.backward)

    def score(recipe: Recipe) -> float:
        early.random = np.random.default_rng(seed)  # so that trials differ by their recipes, and less by luck
        ranker = early.ranker(replace(model, dual=early.dual(recipe)))
        fusion = fit_fusion(early.examples_from(ranker, lessons), early.random)
        ranker.swap(replace(ranker.model, fusion=fusion))
        return float(judge(ranker, truth).sum())

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.enqueue_trial(asdict(start))
    for number in range(1, trials + 1):
        trial = study.ask(SPACE)
        study.tell(trial, value := score(Recipe(**trial.params)))
        settings = ", ".join(f"{name} {setting:.3g}" for name, setting in trial.params.items())
        log.info("Trial %d of %d scored %.5f: %s.", number, trials, value, settings)
    return Recipe(**study.best_params)

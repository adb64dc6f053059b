"""Trains on a shop's earlier baskets, and measures the product, its parts and the baselines on the later ones."""

from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np
from tqdm import tqdm

from pcompanion.core.arrays import NONE, chunks
from pcompanion.core.errors import PCompanionError
from pcompanion.indexer.ranker import Ranker
from pcompanion.indexer.shown import REASONS
from pcompanion.indexer.sources import STEP, Candidates
from pcompanion.model.card import Card, Recipe
from pcompanion.model.descent import on_device
from pcompanion.model.features import NO_PART, Part
from pcompanion.model.figures import Figures, figures
from pcompanion.model.fusion import FusionWeights
from pcompanion.model.fusion_network import fit_fusion
from pcompanion.model.truth import Truth
from pcompanion.model.weights import Model
from pcompanion.streams.state.stored_catalog import StoredCatalog
from pcompanion.streams.training.contest import FEWEST_BASKETS, held_out_split
from pcompanion.streams.training.history import History
from pcompanion.streams.training.rivals import Rivals
from pcompanion.streams.training.trainer import NothingToLearn, Trainer

TEST_SHARE, WARM_SALES, SAMPLES = 0.2, 20, 4
PRODUCT, UNTRAINED_PRODUCT = "pcompanion", "pcompanion, untrained"
LEFT_OUT = {
    "counts": Part.COUNTS,
    "P-Companion": Part.TYPE_TRANSITION | Part.PROJECTION,
    "its projection": Part.PROJECTION,
    "dual embeddings": Part.DUAL_EMBEDDINGS,
    "Product2vec": Part.PRODUCT2VEC | Part.PROJECTION,  # which projects Product2vec's vectors
    "titles": Part.TITLES,
    # Four parts read a product's text and stand in for each other, so these two rows show what the others bring.
    "titles and dual": Part.TITLES | Part.DUAL_EMBEDDINGS,
    "those and Product2vec": Part.TITLES | Part.DUAL_EMBEDDINGS | Part.PRODUCT2VEC | Part.PROJECTION,
    "ids and prices": Part.IDS_AND_PRICES,
    "trends": Part.TRENDS,
    "views and carts": Part.BROWSING,
}

BySegment = dict[str, Figures]


class Segment(msgspec.Struct):
    queries: int
    pairs: int


class Entry(msgspec.Struct):
    item_id: str
    title: str
    type: str
    reason: str
    bought_later: bool


class Sample(msgspec.Struct):
    segment: str
    item_id: str
    title: str
    type: str
    complements: list[Entry]


class Evaluation(msgspec.Struct):
    products: int
    train_baskets: int
    test_baskets: int
    test_starts: datetime
    segments: dict[str, Segment]
    recommenders: dict[str, BySegment]
    without: dict[str, BySegment]
    samples: list[Sample]


def evaluate(catalog: StoredCatalog, seed: int) -> Evaluation:
    history, random = History.of(catalog), np.random.default_rng(seed)
    if history.baskets < (fewest := round(FEWEST_BASKETS / (1 - TEST_SHARE))):
        raise PCompanionError(
            f"Cannot evaluate: it needs {fewest} baskets of two or more catalog products in the window, "
            f"and there are {history.baskets}."
        )
    earlier, test = history.split(history.baskets - int(TEST_SHARE * history.baskets))
    earlier = earlier.hiding(random)
    truth = test.truth(earlier.sales, earlier.backward)
    if not len(truth.queries):
        raise PCompanionError(
            "Cannot evaluate: no later basket holds two products of different types that are in stock."
        )
    with on_device(history.settings.device, seed):
        model, reduced = _models(Trainer(held_out_split(earlier, Card())[0], random))
    counts, queries = earlier.counts(), np.unique(truth.queries)
    ranker = earlier.ranker(model, counts)
    lists, without = _lists(ranker, earlier.ranker(Model(), counts), reduced, queries)

    sales, types, in_stock = earlier.sales[queries], history.types.of.values, history.catalog.available.values.sum()
    masks = {
        "all": sales >= 0,
        "warm": sales >= WARM_SALES,
        "rare": (sales > 0) & (sales < WARM_SALES),
        "new": sales == 0,
    }
    masks = {segment: mask for segment, mask in masks.items() if mask.any()}

    def measured(rows: np.ndarray) -> BySegment:
        return {name: figures(truth, queries[mask], rows[mask], types, int(in_stock)) for name, mask in masks.items()}

    return Evaluation(
        products=len(history.products),
        train_baskets=earlier.baskets,
        test_baskets=test.baskets,
        test_starts=datetime.fromtimestamp(0, UTC) + timedelta(microseconds=test.moments["start"][0]),
        segments={
            name: Segment(int(mask.sum()), int(truth.baskets[np.isin(truth.queries, queries[mask])].sum()))
            for name, mask in masks.items()
        },
        recommenders={name: measured(rows) for name, rows in lists.items()},
        without={name: measured(rows) for name, rows in without.items()},
        samples=[
            _sample(segment, query, ranker, truth)
            for segment, mask in list(masks.items())[1:]
            for query in random.permutation(queries[mask])[:SAMPLES]
        ],
    )


def _models(trainer: Trainer) -> tuple[Model, dict[str, FusionWeights]]:
    """The model that `train` would make, and its fusion learnt again without each part."""
    try:
        examples, model = trainer.examples(Recipe()), trainer.networks(Recipe())
    except NothingToLearn as cause:
        raise PCompanionError(f"Cannot evaluate: {cause}.") from None
    seed = trainer.random.integers(2**32)  # the same for all, so that they differ by their parts, and less by luck
    fusions = {
        name: fit_fusion(examples, np.random.default_rng(seed), parts)
        for name, parts in (LEFT_OUT | {PRODUCT: NO_PART}).items()
        if parts != Part.BROWSING or (examples.parts & parts.value).any()
    }
    return replace(model, fusion=fusions.pop(PRODUCT)), fusions


def _lists(
    ranker: Ranker, untrained: Ranker, reduced: dict[str, FusionWeights], queries: np.ndarray
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Each recommender's lists, and the product's without each part."""
    rivals, whole, without = Rivals(ranker.sources), defaultdict(list), defaultdict(list)
    others = {f"{name} alone": lists for name, lists in rivals.alone.items()} | rivals.baselines
    for step in tqdm(chunks(queries, STEP), "Lists", leave=False, disable=None):
        found = ranker.sources.candidates(step)
        whole[PRODUCT].append(_picked(ranker, found, ranker.scores(found), NO_PART))
        whole[UNTRAINED_PRODUCT].append(untrained.rank(step).targets)
        for name, lists in others.items():
            whole[name].append(lists(step, found))
        for name, fusion in reduced.items():
            without[name].append(_picked(ranker, found, fusion.scores(found.features), LEFT_OUT[name]))
    return _joined(whole), _joined(without)


def _picked(ranker: Ranker, found: Candidates, scores: np.ndarray, without: Part) -> np.ndarray:
    picks = ranker.pick(found, scores * (found.parts & ~without.value != 0))
    return np.append(found.targets, NONE)[picks.rows]


def _joined(steps: dict[str, list[np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate(parts) for name, parts in steps.items()}


def _sample(segment: str, query: int, ranker: Ranker, truth: Truth) -> Sample:
    catalog, types, ranking = ranker.sources.catalog, ranker.sources.types, ranker.rank(np.array([query], np.int32))
    bought = truth.targets[truth.queries == query]

    def named(item: int) -> tuple[str, str, str]:
        item_id = catalog.items.names[item]
        return item_id, catalog.texts(np.array([item]))["title"][0] or item_id, types.names.names[types.of.values[item]]

    entries = zip(ranking.targets[0].tolist(), ranking.reasons[0].tolist(), strict=True)
    complements = [Entry(*named(item), REASONS[reason], item in bought) for item, reason in entries if item != NONE]
    return Sample(segment, *named(query), complements)

"""Makes a model from a history."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pcompanion.core.arrays import NONE, chunks, distinct
from pcompanion.core.counts import Counts
from pcompanion.indexer.ranker import Ranker
from pcompanion.indexer.sources import STEP
from pcompanion.indexer.space import Space
from pcompanion.indexer.transitions import model_rows
from pcompanion.model.card import Recipe
from pcompanion.model.companion import FINE_TUNING_RATE, LEARNING_RATE, random_companion, train_companion
from pcompanion.model.dual import skip_gram_pairs, train_dual
from pcompanion.model.features import FEATURES
from pcompanion.model.fusion_network import Examples, fit_fusion
from pcompanion.model.labels import Labels, similar_products
from pcompanion.model.one_way import are_among
from pcompanion.model.product2vec import train_product2vec
from pcompanion.model.text import Bags, bags_of_words
from pcompanion.model.truth import Truth
from pcompanion.model.weights import DualWeights, Model
from pcompanion.streams.training.history import History

LATER_SHARE, MOST_LATER_BASKETS = 0.2, 25_000
REHEARSAL_CUTS = (0.8, 0.68, 0.56, 0.74)  # a small shop needs several to give the fusion enough examples
ENOUGH_PURCHASES, MOST_QUERIES = 150_000, 12_000


class NothingToLearn(Exception):
    pass


def judge(ranker: Ranker, truth: Truth) -> np.ndarray:
    """The score of its lists, with one term for each pair of `truth`."""
    queries = np.unique(truth.queries)
    lists = np.concatenate([ranker.rank(step).targets for step in chunks(queries, STEP) or [queries]])
    return truth.scores(queries, lists)


@dataclass
class Trainer:
    history: History
    random: np.random.Generator

    def trained(self, recipe: Recipe) -> Model:
        # The rehearsals come first, so that their counts are gone before those of the whole history are made.
        fusion = fit_fusion(self.examples(recipe), self.random)
        return replace(self.networks(recipe), fusion=fusion)

    def networks(self, recipe: Recipe) -> Model:
        types = self.history.types.of.values[self.history.products]
        product2vec = train_product2vec(self._bags, self._neighbours, types, self.random)
        return self.with_companion(Model(product2vec=product2vec, dual=self.dual(recipe)))

    def dual(self, recipe: Recipe) -> DualWeights:
        history, products = self.history, self.history.products
        pairs = skip_gram_pairs(self._labels, self._neighbours, recipe, self.random)
        ids, given_types = history.catalog.items.hashes[products], history.types.given.values[products]
        return train_dual(self._bags, ids, self._labels.sales, given_types, pairs, recipe, self.random)

    def with_companion(self, model: Model) -> Model:
        """Trains the type transition and the projection, from where the model has them. This is a fine-tune."""
        history, products, labels = self.history, self.history.products, self._labels
        space = Space(history.catalog, history.types, model.product2vec)
        for rows in chunks(np.arange(len(products)), 32 * STEP):
            space.embed(products[rows], replace(self._bags, matrix=self._bags.matrix[rows]))
        type_of, hashes, centres = history.types.of.values[products], history.types.names.hashes, space.type_centres()
        # Types without a complement get no row, and borrow one when serving.
        types = distinct(type_of[labels.complements.ravel()])
        types = types[np.argsort(hashes[types])]
        if old := model.companion:
            kept = model_rows(old, hashes[types], centres[types])
            start = replace(old, as_query=old.as_query[kept], as_complement=old.as_complement[kept])
        else:
            start = random_companion(hashes[types], centres[types], self.random)
        start = replace(start, types=hashes[types], centres=centres[types], backward=hashes[history.backward])
        vectors, rows = space.vectors(products), model_rows(start, hashes, centres)[type_of]
        rate = FINE_TUNING_RATE if old else LEARNING_RATE
        return replace(model, companion=train_companion(start, vectors, rows, labels, self.random, rate))

    def examples(self, recipe: Recipe) -> Examples:
        """From rehearsals, whose networks have not seen the later baskets: else the fusion would overrate them."""
        none = Examples(np.empty((0, FEATURES), np.float32), np.empty(0, np.int16), np.empty(0), np.empty(0))
        return Examples(*map(np.concatenate, zip(none, *self._rehearsed(recipe), strict=True)))

    def _rehearsed(self, recipe: Recipe) -> Iterator[Examples]:
        purchases = 0
        for share in REHEARSAL_CUTS:
            early, later = self.rehearsal(share)
            try:
                model = early.networks(recipe)
            except NothingToLearn:
                continue
            yield early.examples_from(early.history.ranker(model, early.finish()), later)
            if (purchases := purchases + later.sales.sum()) >= ENOUGH_PURCHASES:
                break

    def rehearsal(self, share: float) -> tuple[Trainer, History]:
        """A trainer of about that share of the baskets, in which some products are hidden, and the next baskets."""
        baskets = self.history.baskets
        later = min(int(LATER_SHARE * baskets), MOST_LATER_BASKETS)
        early, rest = self.history.split(baskets - round(later * (1 - share) / LATER_SHARE))
        return Trainer(early.hiding(self.random), self.random), rest.split(later)[0]

    def examples_from(self, ranker: Ranker, later: History) -> Examples:
        later = later.without_outliers()
        truth, types = later.truth(self.history.sales, self.history.backward), self.history.types.of.values
        chances = later.chances()
        queries = np.flatnonzero(chances).astype(np.int32)
        if len(queries) > MOST_QUERIES:
            queries = self.random.choice(queries, MOST_QUERIES, replace=False, p=chances[queries] / chances.sum())
        found = map(ranker.sources.candidates, chunks(queries, STEP) or [queries])
        steps = [(*one[1:-1], np.ascontiguousarray(one.features)) for one in found]  # training draws whole rows
        del found, ranker
        a, b, parts, features = map(np.concatenate, zip(*steps, strict=True))
        rows = truth.rows_of(a, b)
        outcomes = np.append(truth.worths(rows[rows != NONE]), 0)[rows]
        is_backward = are_among(a, b, types, self.history.backward)
        return Examples(features, parts, np.where(is_backward, 0, chances[a]), outcomes)

    def ranker(self, model: Model) -> Ranker:
        return self.history.ranker(model, self._labels_and_counts[1])

    def finish(self) -> Counts:
        """Lets go of all but the counts, which a ranker needs. The labels take as much memory as it does."""
        counts = self._labels_and_counts[1]
        for name in ("_labels_and_counts", "_bags", "_neighbours"):
            self.__dict__.pop(name, None)
        return counts

    @cached_property
    def _labels_and_counts(self) -> tuple[Labels, Counts]:
        return self.history.labels_and_counts()

    @property
    def _labels(self) -> Labels:
        if not len((labels := self._labels_and_counts[0]).complements):
            raise NothingToLearn("no earlier basket holds complements, only products of one type or substitutes")
        return labels

    @cached_property
    def _bags(self) -> Bags:
        return bags_of_words(self.history.catalog.texts(self.history.products))

    @cached_property
    def _neighbours(self) -> np.ndarray:
        return similar_products(self._labels, self._bags, self.history.types.of.values[self.history.products])

"""The lists that each part of the model would make alone, and those of the usual baselines.

All get the same help: they keep the product's rules on type and stock, and best sellers fill a short list.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import polars as pl

from pcompanion.core.arrays import NONE, where
from pcompanion.core.edges import CO_PURCHASE, SOURCE, TARGET
from pcompanion.indexer.dual_space import MOST_FOUND
from pcompanion.indexer.sources import Candidates, Sources
from pcompanion.indexer.standings import fillers, places_within
from pcompanion.model import features as f
from pcompanion.model.features import Part
from pcompanion.model.one_way import are_among

PAPER_TYPES = 3


class Rivals:
    def __init__(self, sources: Sources) -> None:
        self._sources, self._length = sources, sources.shape.length

    @property
    def alone(self) -> dict[str, Callable[[np.ndarray, Candidates], np.ndarray]]:
        return {
            "P-Companion": self._companion,
            "dual embeddings": self._dual,
            "Product2vec": lambda queries, found: self._by_feature(queries, found, Part.PRODUCT2VEC, f.BORROWED),
            "titles": lambda queries, found: self._by_feature(queries, found, Part.TITLES, f.WORDS),
        }

    @property
    def baselines(self) -> dict[str, Callable[[np.ndarray, Candidates], np.ndarray]]:
        return {"counts": self._counts, "best sellers": lambda queries, _: self._in_order(queries, queries[:, None])}

    def _companion(self, queries: np.ndarray, _: Candidates) -> np.ndarray:
        """As in the paper: the products nearest to the projection, interleaved across the nearest types."""
        types = self._sources.shape.types or PAPER_TYPES
        nearest = self._sources.projected(queries, types, self._length)[1]
        return self._in_order(queries, nearest.transpose(0, 2, 1).reshape(len(queries), -1))

    def _dual(self, queries: np.ndarray, _: Candidates) -> np.ndarray:
        duals, space = self._sources.duals, self._sources.space
        inputs = duals.as_queries(queries, space.similar_sold(queries), space)
        return self._in_order(queries, duals.complements(inputs, MOST_FOUND))

    def _by_feature(self, queries: np.ndarray, found: Candidates, part: Part, feature: int) -> np.ndarray:
        values = found.features[:, feature] * (found.parts & part.value != 0)
        return self._lists(queries, found.queries, found.targets, values)

    def _counts(self, queries: np.ndarray, _: Candidates) -> np.ndarray:
        edges = self._sources.counts.edges(queries)
        a, b, types = edges[:, SOURCE], edges[:, TARGET], self._sources.types.of.values
        # Backward pairs are not in the test, so they should not take the baseline's places.
        is_backward = are_among(a, b, types, self._sources.transitions.backward)
        return self._lists(queries, a, b, edges[:, CO_PURCHASE] * ~is_backward)

    def _in_order(self, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
        values = np.tile(np.arange(rows.shape[1], 0, -1), len(queries))
        return self._lists(queries, np.repeat(queries, rows.shape[1]), rows.ravel(), values)

    def _lists(self, queries: np.ndarray, a: np.ndarray, b: np.ndarray, values: np.ndarray) -> np.ndarray:
        """For each of the sorted `queries`, the b with the highest values above 0. Ties go to the better seller."""
        sources, sellers, has_value = self._sources, self._best_sellers, (values > 0) & (b != NONE)
        a = np.concatenate([a[has_value], np.repeat(queries, len(sellers))])
        b = np.concatenate([b[has_value], np.tile(sellers, len(queries))])
        values = np.concatenate([values[has_value], np.zeros(len(queries) * len(sellers))])
        may_hold = (a != b) & sources.catalog.available.values[b]
        may_hold &= sources.types.of.values[b] != sources.types.given.values[a]
        best = (
            pl.DataFrame({"a": a, "b": b, "value": values, "sales": sources.counts.sales[b]})
            .filter(may_hold)
            .sort("value", "sales", "b", descending=True)
            .unique(["a", "b"], keep="first", maintain_order=True)
            .with_columns(place=pl.int_range(pl.len()).over("a"))
            .filter(pl.col("place") < self._length)
        )
        lists = np.full((len(queries), self._length), NONE, np.int32)
        lists[np.searchsorted(queries, best["a"].to_numpy()), best["place"].to_numpy()] = best["b"].to_numpy()
        return lists

    @cached_property
    def _best_sellers(self) -> np.ndarray:
        sources = self._sources
        stocked = where(sources.catalog.available.values)
        by_sales = stocked[np.argsort(-sources.counts.sales[stocked], kind="stable")]
        return fillers(by_sales, places_within(sources.types.of.values[by_sales]), self._length)

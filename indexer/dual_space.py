"""Every product's dual embeddings, and a Faiss index that finds OUT vectors for an IN vector."""

import faiss
import numpy as np

from pcompanion.core.arrays import NONE
from pcompanion.core.items import Column, Names
from pcompanion.indexer.space import Space
from pcompanion.indexer.vector_indexes import Points
from pcompanion.model.text import Bags
from pcompanion.model.weights import DualWeights, as_floats, in_steps, on_grid

IN, OUT = range(2)
INDEXED = 4096  # of the best sellers: a rare product's OUT vector is weak, and other sources find it
SHARPNESS = 12  # its words already say much, so it borrows much only from a product that is nearly the same
MOST_FOUND = 96  # from 100 on, Faiss breaks ties by the batch


class DualSpace:
    def __init__(self, items: Names, weights: DualWeights | None) -> None:
        self._items, self._weights = items, weights
        self._dimensions = weights.word_vectors.shape[2] if weights else 0
        self.steps = Column(items, np.int16, shape=(2, self._dimensions))
        self._is_seen = Column(items, np.bool_)

    def forget(self, products: np.ndarray) -> None:
        """Counts still name a deleted product, so it must look as it would after a restart."""
        self.steps.values[products], self._is_seen.values[products] = 0, False

    def embed(self, products: np.ndarray, bags: Bags) -> None:
        if self._weights:
            vectors, self._is_seen.values[products] = self._weights.embed(bags, self._items.hashes[products])
            self.steps.values[products] = in_steps(vectors, np.int16)

    def index(self, by_appeal: np.ndarray, priors: np.ndarray) -> None:
        """IN · OUT is the logarithm of a lift. One more dimension adds that of the product's prior to it."""
        members = by_appeal[: INDEXED if self._weights else 0]
        points = np.column_stack([as_floats(self.steps.values[members, OUT]), on_grid(np.log(priors[members]))])
        self._index = Points(points, members, faiss.IndexFlatIP(self._dimensions + 1))

    def as_queries(self, products: np.ndarray, similar: np.ndarray, space: Space) -> np.ndarray:
        """IN vectors. A product that training did not see borrows from the most `similar` one that it did."""
        inputs = as_floats(self.steps.values[products, IN])
        may_lend = (similar != NONE) & self._is_seen.values[similar]
        rows = np.flatnonzero(~self._is_seen.values[products] & may_lend.any(axis=1))
        lenders = similar[rows, may_lend[rows].argmax(axis=1)]
        likeness = (space.vectors(products[rows]) * space.vectors(lenders)).sum(axis=1)
        share = np.clip(likeness, 0, 1)[:, None] ** SHARPNESS
        inputs[rows] = on_grid((1 - share) * inputs[rows] + share * as_floats(self.steps.values[lenders, IN]))
        return inputs

    def complements(self, inputs: np.ndarray, count: int) -> np.ndarray:
        """For each IN vector the likeliest products, padded with NONE."""
        return self._index.nearest(np.column_stack([inputs, np.ones(len(inputs), np.float32)]), min(count, MOST_FOUND))

"""The model's type transition and projection, laid over the catalog's present types."""

import numpy as np

from pcompanion.core.arrays import NONE, rows_in
from pcompanion.core.items import Names
from pcompanion.indexer.vector_indexes import Points
from pcompanion.model.text import DIMENSIONS
from pcompanion.model.weights import CompanionWeights, on_grid


def model_rows(weights: CompanionWeights, hashes: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Each type's row in the model. A type that it has never seen borrows the row of the one most like it."""
    rows = rows_in(weights.types, hashes)
    if (unknown := rows == NONE).any():
        rows[unknown] = Points(weights.centres, np.arange(len(weights.types))).nearest(centres[unknown], 1)[:, 0]
    return rows


class Transitions:
    """The arrays have a row for each type number. Before training, no type complements any other."""

    def __init__(
        self, weights: CompanionWeights | None, type_names: Names, in_stock: np.ndarray, centres: np.ndarray
    ) -> None:
        self.bases = self.places = np.zeros((len(type_names), 1), np.float32)  # γ and φᶜ
        self.projectors = np.ones((len(type_names), DIMENSIONS), np.float32)
        self.in_stock = in_stock
        self.backward = np.empty((0, 2), np.int32)
        on_offer, hashes = np.empty(0, np.int32), type_names.hashes
        if weights:
            rows, order = model_rows(weights, hashes, centres), np.argsort(hashes)
            arrays = (weights.complementary_bases(), weights.as_complement, weights.projectors())
            self.bases, self.places, self.projectors = (on_grid(array[rows]) for array in arrays)
            backward = rows_in(hashes[order], weights.backward)
            self.backward, on_offer = order[backward[(backward != NONE).all(axis=1)]], in_stock
        self._on_offer = Points(self.places[on_offer], on_offer)

    def complementary_types(self, types: np.ndarray, excluded: np.ndarray, count: int) -> np.ndarray:
        """For each of `types`, the nearest `count` in stock other than the `excluded` one, padded with NONE."""
        distinct, rows = np.unique(types, return_inverse=True)
        nearest = self._on_offer.nearest(self.bases[distinct], count + 1)[rows]
        kept = np.argsort(nearest == excluded[:, None], axis=1, kind="stable")[:, :count]
        return np.take_along_axis(nearest, kept, axis=1)

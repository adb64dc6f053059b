"""Faiss indexes that give labels: an exact one, and an approximate one for many products."""

import faiss
import numpy as np

from pcompanion.core.arrays import NONE
from pcompanion.core.best import offer
from pcompanion.core.compiled import compiled
from pcompanion.core.items import Column, Names
from pcompanion.model.text import DIMENSIONS
from pcompanion.model.weights import GRID, as_floats

MOST_EXACT = 4096  # products; from about here on the approximate search is the quicker
SAMPLE, ROUNDS = 1024, 8  # for the quantiser's training
SHORTLIST, SHORTLIST_AMONG = 16, 32_768  # times as many as are wanted; among more, it grows by their cube root

# Queries times dimensions from which Faiss multiplies matrices. On one thread that pays far sooner than it assumes.
faiss.cvar.distance_compute_blas_threshold = 2048


def one_thread() -> None:
    """Faiss's own threads would only spin, on cores that the stream needs. The setting is each caller's own."""
    faiss.omp_set_num_threads(1)


class Points:
    def __init__(self, points: np.ndarray, labels: np.ndarray, index: faiss.Index | None = None) -> None:
        self._index = index or faiss.IndexFlatL2(points.shape[1])
        self._labels = np.array([NONE], np.int32)  # the last is for Faiss's -1, which is no match
        self.add(points, labels)

    def __len__(self) -> int:
        return len(self._labels) - 1

    @property
    def labels(self) -> np.ndarray:
        return self._labels[self._labels != NONE]

    def add(self, points: np.ndarray, labels: np.ndarray) -> None:
        one_thread()
        self._index.add(points)
        self._labels = np.concatenate([self._labels[:-1], labels, [NONE]], dtype=np.int32)

    def nearest(self, queries: np.ndarray, count: int) -> np.ndarray:
        """For each query, the labels of the nearest points, padded with NONE."""
        one_thread()
        return self._labels[self._index.search(queries, count)[1]]


class ManyProducts(Points):
    """Scans codes of 32 bytes, and measures only a shortlist exactly.

    Inverted lists and graphs miss too many: a projected query lies far from all products, and so near to many clusters.
    """

    def __init__(self, items: Names, vectors: Column, products: np.ndarray) -> None:
        self._items, self._vectors, points = items, vectors, as_floats(vectors.values[products])
        # The vectors are of length 1, so inner products rank as distances do, and suffer less from the quantiser.
        index = faiss.IndexPQFastScan(DIMENSIONS, DIMENSIONS // 2, 4, faiss.METRIC_INNER_PRODUCT)
        index.pq.cp.niter = ROUNDS
        one_thread()
        index.train(points[:SAMPLE])
        super().__init__(points, products, index)
        self.removed = 0

    def remove(self, products: np.ndarray) -> None:
        """Their codes stay, and take places on shortlists."""
        if len(products):
            self._labels[np.isin(self._labels, products)] = NONE
            self.removed += len(products)

    def nearest(self, queries: np.ndarray, count: int) -> np.ndarray:
        reach = SHORTLIST * max(len(self) / SHORTLIST_AMONG, 1) ** (1 / 3)
        # A whole range may have been removed, and all of it be nearer than what is left.
        shortlists = super().nearest(queries, round(reach * count) + self.removed)
        steps = (queries * GRID).astype(np.int32)
        return _nearest_of(shortlists, steps, self._vectors.values, self._items.hashes, count)


@compiled
def _nearest_of(
    shortlists: np.ndarray, queries: np.ndarray, vectors: np.ndarray, hashes: np.ndarray, count: int
) -> np.ndarray:
    found, scores = np.full((len(queries), count), NONE, np.int32), np.zeros(count)
    for query in range(len(queries)):
        held, best = np.int64(0), found[query]
        for item in shortlists[query]:
            if item != NONE:
                distance = np.int32(0)
                for axis in range(DIMENSIONS):
                    gap = np.int32(queries[query, axis] - vectors[item, axis])
                    distance = np.int32(distance + gap * gap)
                held = offer(best, scores, held, item, -float(distance), hashes)
    return found

"""A Faiss index for each product type."""

from collections.abc import Iterator

import numpy as np

from pcompanion.core.arrays import NONE, groups
from pcompanion.core.items import Column, Names
from pcompanion.core.threads import side_by_side
from pcompanion.indexer.vector_indexes import MOST_EXACT, ManyProducts, Points
from pcompanion.model.text import DIMENSIONS
from pcompanion.model.weights import as_floats, on_grid, unit

MOST_REMOVED = 512  # products whose codes an approximate index carries along
BUILT_AT_ONCE = 32_768  # products, before the stream gets its turn


class TypeIndexes:
    """Faiss breaks ties by position. So an index takes products at once, and `tidy` later orders them by their ids."""

    def __init__(self, items: Names, type_names: Names, vectors: Column) -> None:
        self._items, self._type_names, self._vectors = items, type_names, vectors
        self.home = Column(items, np.int32, NONE)  # the type in whose index a product is
        self.centres = Column(type_names, np.float32, shape=(DIMENSIONS,))  # as of an index's last building
        self.types = np.empty(0, np.int32)  # that have products, in an order that does not depend on their arrival
        self._indexes: dict[int, Points] = {}
        self._untidy: set[int] = set()

    def place(self, products: np.ndarray, types: np.ndarray) -> None:
        """Puts products, with their present vectors, into these types' indexes. NONE takes one out."""
        home, nobody = self.home.values, products[:0]
        leaving, coming = ({key: products[rows] for key, rows in groups(keys)} for keys in (home[products], types))
        home[products], anew = types, {}
        for type_ in (leaving.keys() | coming.keys()) - {NONE}:
            index, gone, new = self._indexes.get(type_), leaving.get(type_, nobody), coming.get(type_, nobody)
            if index and _may_change(index, len(gone), len(new)):
                if isinstance(index, ManyProducts):
                    index.remove(gone)
                index.add(as_floats(self._vectors.values[new]), new)
                self._untidy.add(type_)
            else:
                anew[type_] = np.concatenate([np.setdiff1d(index.labels, gone, True) if index else nobody, new])
        self._build(anew)

    def tidy(self) -> Iterator[None]:
        """Builds anew those that have changed so far."""
        waiting = set(self._untidy)
        while waiting := waiting & self._untidy:
            members, size = {}, 0
            while waiting and size < BUILT_AT_ONCE:
                index = self._indexes[type_ := waiting.pop()]
                members[type_], size = index.labels, size + len(index)
            self._build(members)
            if size >= BUILT_AT_ONCE:
                yield

    def nearest(self, queries: np.ndarray, types: np.ndarray, count: int) -> np.ndarray:
        """For each query, the nearest products of its type, padded with NONE."""
        found = np.full((len(queries), count), NONE, np.int32)
        for type_, rows in groups(types):
            if index := self._indexes.get(type_):
                found[rows] = index.nearest(queries[rows], count)
        return found

    def _build(self, members: dict[int, np.ndarray]) -> None:
        hashes, vectors = self._items.hashes, self._vectors.values
        ordered = {type_: own[np.argsort(hashes[own])] for type_, own in members.items() if len(own)}
        large = [type_ for type_, own in ordered.items() if len(own) > MOST_EXACT]
        are_same_types = ordered.keys() == members.keys() & self._indexes.keys()
        built = side_by_side(lambda type_: ManyProducts(self._items, self._vectors, ordered[type_]), large)
        for type_ in members:
            self._indexes.pop(type_, None)
            self._untidy.discard(type_)
        for type_, own in ordered.items():
            self.centres.values[type_] = centre(vectors[own])
            if len(own) <= MOST_EXACT:
                self._indexes[type_] = Points(as_floats(vectors[own]), own)
        self._indexes.update(zip(large, built, strict=True))
        if not are_same_types:
            types = np.fromiter(self._indexes, np.int32)
            self.types = types[np.argsort(self._type_names.hashes[types])]


def _may_change(index: Points, gone: int, new: int) -> bool:
    """Otherwise it is built anew, which for an exact one is quick."""
    if isinstance(index, ManyProducts):
        return index.removed + gone <= MOST_REMOVED and new < len(index)
    return not gone and len(index) + new <= MOST_EXACT


def centre(vectors: np.ndarray) -> np.ndarray:
    return on_grid(unit(vectors.sum(axis=0, dtype=np.int64)))

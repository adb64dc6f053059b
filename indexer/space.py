"""Every product's Product2vec vector, and the per-type indexes over them."""

from collections.abc import Iterator

import numpy as np

from pcompanion.core.arrays import NONE, groups, where
from pcompanion.core.catalog import Catalog
from pcompanion.core.counts import Counts
from pcompanion.core.items import Column
from pcompanion.indexer.product_types import ProductTypes, are_of
from pcompanion.indexer.type_indexes import BUILT_AT_ONCE, TypeIndexes, centre
from pcompanion.indexer.vector_indexes import Points
from pcompanion.model.text import DIMENSIONS, Bags
from pcompanion.model.weights import Product2vecWeights, as_floats, embed, in_steps

SIMILAR = 12


class Space:
    def __init__(self, catalog: Catalog, types: ProductTypes, weights: Product2vecWeights | None) -> None:
        self._catalog, self._types, self._weights = catalog, types, weights
        self.steps = Column(catalog.items, np.int8, shape=(DIMENSIONS,))  # no axis holds half of a vector's length
        self.in_stock = TypeIndexes(catalog.items, types.names, self.steps)  # searched for complements
        self._sold = TypeIndexes(catalog.items, types.names, self.steps)  # for products whose purchases can be borrowed
        self._is_unindexed = Column(catalog.items, np.bool_)

    def vectors(self, products: np.ndarray | int) -> np.ndarray:
        return as_floats(self.steps.values[products])

    def forget(self, products: np.ndarray) -> None:
        self.steps.values[products], self._is_unindexed.values[products] = 0, True

    def embed(self, products: np.ndarray, bags: Bags) -> None:
        self.steps.values[products] = in_steps(embed(bags, self._weights), np.int8)

    def index(self, products: np.ndarray, sales: np.ndarray) -> None:
        """Brings the indexes into line with these products' vectors, types, stock and sales."""
        is_unindexed, types = self._is_unindexed.values[products], self._types.of.values[products]
        for indexes, belongs in (
            (self.in_stock, self._catalog.available.values[products]),
            (self._sold, sales[products] > 0),
        ):
            homes = np.where(belongs, types, NONE)
            has_moved = is_unindexed | (homes != indexes.home.values[products])
            indexes.place(products[has_moved], homes[has_moved])
        self._is_unindexed.values[products] = False

    def index_all(self, counts: Counts) -> Iterator[None]:
        """Afterwards no index depends on the order in which its products came."""
        items = self._types.in_order(np.arange(len(self._catalog.items), dtype=np.int32))
        types = self._types.of.values[items]
        for part in np.split(items, np.unique(np.searchsorted(types, types[BUILT_AT_ONCE::BUILT_AT_ONCE]))):
            self.index(part, counts.sales)
            if len(items) > BUILT_AT_ONCE:
                yield
        yield from self.in_stock.tidy()
        yield from self._sold.tidy()

    def similar_sold(self, products: np.ndarray) -> np.ndarray:
        """The sold products most like each of these, padded with NONE. It may be among them itself.

        They are of its own type or, if nothing of that has sold, of the type that is most like it.
        """
        vectors, types, sold = self.vectors(products), self._types.of.values[products], self._sold
        if (lost := ~np.isin(types, sold.types)).any():
            types[lost] = Points(sold.centres.values[sold.types], sold.types).nearest(vectors[lost], 1)[:, 0]
        return sold.nearest(vectors, types, SIMILAR)

    def type_centres(self) -> np.ndarray:
        """For each type number, the mean vector of its products in stock, or of all if none is."""
        stocked, types = self.in_stock.types, self._types.of.values
        centres = np.zeros_like(self.in_stock.centres.values)
        centres[stocked] = self.in_stock.centres.values[stocked]
        sold_out = where((types != NONE) & ~are_of(types, stocked))
        for type_, rows in groups(types[sold_out]):
            centres[type_] = centre(self.steps.values[sold_out[rows]])
        return centres

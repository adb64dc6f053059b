"""The catalog's text in one table, for searching and filtering."""

import numpy as np
import polars as pl

from pcompanion.core.arrays import NONE, where
from pcompanion.core.catalog import Catalog
from pcompanion.core.items import Column
from pcompanion.indexer.product_types import ProductTypes


class Directory:
    def __init__(self, catalog: Catalog, types: ProductTypes) -> None:
        self._catalog, self._types, self._revision = catalog, types, 0
        self._listed_types = Column(catalog.items, np.int32, NONE)
        self._rows = self._rows_of(np.empty(0, np.int32))

    @property
    def rows(self) -> pl.DataFrame:
        """`item`, and in lower case its `brand` and all its `text`. It follows changes when it is needed."""
        catalog, types = self._catalog, self._types.of.values
        is_old = (catalog.revised_in.values > self._revision) | (types != self._listed_types.values)
        if is_old.any():
            kept = self._rows.filter(~is_old[self._rows["item"].to_numpy()])
            self._rows = pl.concat([kept, self._rows_of(where(is_old & catalog.exists.values))], rechunk=True)
            self._revision, self._listed_types.values[:] = catalog.revision, types
        return self._rows

    def _rows_of(self, products: np.ndarray) -> pl.DataFrame:
        ids = pl.Series(list(map(self._catalog.items.names.__getitem__, products.tolist())), dtype=pl.String)
        types = pl.Series(self._types.names.names, dtype=pl.String).gather(self._types.of.values[products])
        text = pl.concat_str(ids, "title", "brand", types, separator=" ", ignore_nulls=True)
        texts = self._catalog.texts(products)
        return texts.select(pl.col("brand").str.to_lowercase(), item=products, text=text.str.to_lowercase())

    def search(self, words: str) -> np.ndarray:
        """The products whose text has all of them."""
        holds = (pl.col("text").str.contains(word, literal=True) for word in words.lower().split())
        return self.rows.filter(True, *holds)["item"].to_numpy()

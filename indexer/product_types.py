"""Each product's type: the given one, or an inferred one where there is none or it says nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import numpy.typing as npt
import polars as pl

from pcompanion.core.arrays import NONE, where
from pcompanion.core.catalog import Catalog
from pcompanion.core.items import Column, Names
from pcompanion.indexer.guesser import TypeGuesser


def are_of(types: np.ndarray, wanted: npt.ArrayLike) -> np.ndarray:
    """`np.isin` for type numbers, NONE among them, but quicker."""
    wanted = np.asarray(wanted, np.int32)
    is_wanted = np.zeros(max(types.max(initial=0), wanted.max(initial=0)) + 2, np.bool_)
    is_wanted[wanted] = True
    return is_wanted[types] if len(wanted) else np.zeros(len(types), np.bool_)


class ProductTypes:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.names = Names()
        self.of = Column(catalog.items, np.int32, NONE)  # NONE for an item that is no product
        self.given = Column(catalog.items, np.int32, NONE)  # NONE where the type is inferred
        self._stated = Column(catalog.items, np.int32, NONE)
        self._sizes = Column(self.names, np.int64)  # by the stated type
        self._catch_all = NONE  # the type that holds over half the catalog
        self._guesses_are_old = False
        self.update(where(catalog.exists.values))

    def update(self, products: np.ndarray) -> np.ndarray:
        """Types products that came, went or changed. Returns all whose type changed, which may be others too."""
        exists, stated = self._catalog.exists.values, self._stated.values
        present = products[exists[products]]
        before, stated[products] = stated[products], NONE
        stated[present] = self.names.numbers(self._catalog.texts(present)["type"])
        sizes = self._sizes.values
        for types, change in ((before, -1), (stated[products], 1)):
            np.add.at(sizes, types[types != NONE], change)
        catch_all = int(sizes.argmax()) if 2 * sizes.max(initial=0) > np.count_nonzero(exists) else NONE
        if catch_all != self._catch_all or 10 * len(products) > len(exists):
            self._catch_all = catch_all
            return self._type_all()
        self._guesses_are_old |= len(products) > 0
        return self._type(products)

    def prepare_for(self, stated: str | None) -> TypeGuesser | None:
        """Whatever typing a draft would learn from the catalog must be learnt before the draft is in it."""
        return self._guesser if not stated or NONE != self._catch_all == self.names.find(stated) else None

    @contextmanager
    def with_draft(self, draft: np.ndarray) -> Iterator[None]:
        """Types one product for a while, and no other anew. A name that only it has is forgotten again."""
        known = len(self.names)
        self._stated.values[draft] = self.names.numbers(self._catalog.texts(draft)["type"])
        try:
            self._type(draft)
            yield
        finally:
            for column in (self._stated, self.given, self.of):
                column.values[draft] = NONE
            self.__dict__.pop("_in_use", None)
            self.names.shorten(known)

    def number(self, name: str) -> int:
        """NONE unless some product has the type."""
        number = self.names.find(name)
        return number if number != NONE and number in self._in_use else NONE

    def in_order(self, products: np.ndarray) -> np.ndarray:
        """Products of a type search the same indexes, so together they need few searches."""
        return products[np.argsort(self.of.values[products], kind="stable")]

    def reconsider(self) -> np.ndarray:
        """Infers types anew from the catalog as it now stands. Returns the products whose type changed."""
        return self._type_all() if self._guesses_are_old else np.empty(0, np.int32)

    @cached_property
    def _in_use(self) -> set[int]:
        return set((where(np.bincount(self.of.values + 1)) - 1).tolist())

    @cached_property
    def _guesser(self) -> TypeGuesser:
        products = where(self._catalog.exists.values)
        is_given = pl.Series(self.given.values[products] != NONE)
        return TypeGuesser(self._catalog.texts(products).with_columns(pl.when(is_given).then("type").alias("type")))

    def _type_all(self) -> np.ndarray:
        self.__dict__.pop("_guesser", None)
        self._guesses_are_old = False
        return self._type(np.arange(len(self._catalog.items), dtype=np.int32))

    def _type(self, products: np.ndarray) -> np.ndarray:
        stated, old_given = self._stated.values[products], self.given.values[products]
        given = np.where(stated == self._catch_all, NONE, stated)
        self.given.values[products] = given
        types, untyped = given.copy(), (given == NONE) & self._catalog.exists.values[products]
        if untyped.any():
            types[untyped] = self.names.numbers(self._guesser.guess(self._catalog.texts(products[untyped])))
        changed = products[(types != self.of.values[products]) | (given != old_given)]
        self.of.values[products] = types
        self.__dict__.pop("_in_use", None)
        return changed

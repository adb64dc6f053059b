"""The lists that readers have now, kept in brief, so that a list is written only when it changes."""

from collections.abc import Iterable
from itertools import islice

import msgspec
import numpy as np
import polars as pl

from pcompanion.core.arrays import NONE
from pcompanion.core.catalog import Catalog
from pcompanion.core.items import Column, Names
from pcompanion.core.list_frames import frame_of, lines_of_lists
from pcompanion.core.lists import Complement, ListChange, ProductList, timestamp
from pcompanion.core.threads import one_ahead
from pcompanion.indexer.holding import rows_holding
from pcompanion.indexer.product_types import ProductTypes
from pcompanion.indexer.ranker import Ranking, Reason
from pcompanion.indexer.rulebook import Rulebook

REASONS = [reason.name.lower() for reason in Reason]


class Shown:
    def __init__(self, catalog: Catalog, types: ProductTypes, length: int) -> None:
        self._items, self._types, self._length = catalog.items, types, length
        self._mentioned = catalog.mentioned
        self._targets = Column(catalog.items, np.int32, NONE, (length,))
        self._notes = Column(catalog.items, np.int32, NONE, (length,))  # an entry's type and reason in one
        self._own_types = Column(catalog.items, np.int32, NONE)
        self._model_names = Names()
        self._models = Column(catalog.items, np.int32, NONE)

    @property
    def has_list(self) -> np.ndarray:
        return self._models.values != NONE

    def holders(self, products: np.ndarray) -> np.ndarray:
        """The products whose lists hold any of these."""
        return rows_holding(self._targets.values, products)

    def restore(self, lists: Iterable[bytes]) -> np.ndarray:
        """Load stored lists, and return their products."""
        restored = [np.empty(0, np.int32)]
        for found in one_ahead(frame_of, lines_of_lists(lists)):
            items = self._items.numbers_of(found["item_id"].to_list(), reusing=False)
            restored.append(items)
            kept = found["complements"].list.head(self._length)
            entries = kept.explode(empty_as_null=False).struct.unnest()
            rows, places = np.nonzero(np.arange(self._length) < kept.list.len().to_numpy()[:, None])
            targets = self._items.numbers(entries["item_id"], reusing=False)
            notes = _notes(self._types.names.find_all(entries["type"]), Names(REASONS).find_all(entries["reason"]))
            self._targets.values[items[rows], places], self._notes.values[items[rows], places] = targets, notes
            self._own_types.values[items] = self._types.names.find_all(found["type"])
            self._mentioned.values[items] = self._mentioned.values[targets] = True
            # One that is too long differs, as if another model had made it.
            fits = pl.col("complements").list.len() <= self._length
            models = found.select(pl.when(fits).then("model").otherwise(pl.lit("?")))
            self._models.values[items] = self._model_names.numbers(models.to_series())
        return np.concatenate(restored)

    def find_invalid_lists(self, products: np.ndarray, available: np.ndarray, rules: Rulebook) -> np.ndarray:
        """Return those of the existing `products` whose lists have an outdated type or an ineligible entry."""
        types = self._types.of.values
        rows, positions = np.nonzero(self._targets.values[products] != NONE)
        queries = products[rows]
        targets = self._targets.values[queries, positions]
        notes = self._notes.values[queries, positions]
        reasons = notes % (len(REASONS) + 1) - 1
        is_invalid = ~available[targets] | (notes != _notes(types[targets], reasons))
        barred_types = rules.barred_types(self._types.given.values[queries])
        is_invalid |= (types[targets] == barred_types) & (reasons != Reason.PINNED)
        if rules.blocks:
            is_invalid |= rules.are_blocked(queries, targets, types)
        return np.union1d(queries[is_invalid], products[self._own_types.values[products] != types[products]])

    def forget(self, items: np.ndarray) -> None:
        self._targets.values[items] = self._notes.values[items] = self._models.values[items] = NONE

    def withdraw(self, items: np.ndarray) -> list[ListChange]:
        items = items[self._models.values[items] != NONE]
        self.forget(items)
        return [(self._items.names[item], None) for item in items.tolist()]

    def update(self, products: np.ndarray, ranking: Ranking, model: str) -> list[ListChange]:
        """Returns the lists that differ from those shown in more than their scores."""
        targets, types, model_number = ranking.targets, self._types.of.values, self._model_names.number(model)
        notes = np.where(targets == NONE, NONE, _notes(types[targets], ranking.reasons))
        differs = ((targets != self._targets.values[products]) | (notes != self._notes.values[products])).any(axis=1)
        differs |= self._models.values[products] != model_number
        differs |= self._own_types.values[products] != types[products]
        products = products[differs]
        own_types = self._own_types.values[products] = types[products]
        self._targets.values[products], self._notes.values[products] = targets[differs], notes[differs]
        self._models.values[products] = model_number

        ids, type_names, now = self._items.names, self._types.names.names, timestamp()
        complements = complements_in(Ranking(*(column[differs] for column in ranking)), ids, self._types)
        return [
            (ids[product], msgspec.json.encode(ProductList(ids[product], type_names[own_type], own, model, now)))
            for product, own_type, own in zip(products.tolist(), own_types.tolist(), complements, strict=True)
        ]


def complements_in(ranking: Ranking, ids: list[str], types: ProductTypes) -> list[list[Complement]]:
    is_filled = ranking.targets != NONE
    targets, scores, reasons = (column[is_filled] for column in ranking)
    entries = map(
        Complement,
        map(ids.__getitem__, targets.tolist()),
        map(types.names.names.__getitem__, types.of.values[targets].tolist()),
        _rounded(scores).tolist(),
        map(REASONS.__getitem__, reasons.tolist()),
        strict=False,
    )
    return [list(islice(entries, length)) for length in is_filled.sum(axis=1).tolist()]


def _notes(types: np.ndarray, reasons: np.ndarray) -> np.ndarray:
    return (types + 1) * (len(REASONS) + 1) + reasons + 1


def _rounded(scores: np.ndarray) -> np.ndarray:
    """To four significant digits."""
    scale = 10.0 ** np.minimum(3 - np.floor(np.log10(np.maximum(scores, 1e-30))), 22)
    return np.rint(scores * scale) / scale

"""Lists that are ranked when asked for: a cart's, a filtered one, a draft product's, and similar products."""

from collections.abc import Sequence

import msgspec
import numpy as np
import polars as pl

from pcompanion.core.arrays import NONE, where
from pcompanion.core.errors import UnknownItem, UsageError
from pcompanion.core.filters import Filters
from pcompanion.core.lists import Cart, Complement, timestamp
from pcompanion.core.products import Product
from pcompanion.indexer.directory import Directory
from pcompanion.indexer.live_lists import LiveLists
from pcompanion.indexer.product_types import are_of
from pcompanion.indexer.shown import complements_in

MOST_IN_A_CART = 100


class Found(msgspec.Struct):
    entries: list[Complement]
    why_empty: str | None


class Questions:
    """Nothing else may use the lists meanwhile."""

    def __init__(self, lists: LiveLists) -> None:
        self._lists, self._catalog, self._types = lists, lists.catalog, lists.types
        self.directory = Directory(self._catalog, self._types)

    def product(self, item_id: str) -> int:
        if (number := self._catalog.product_number(item_id)) == NONE:
            raise UnknownItem(item_id)
        return number

    def rank_cart(self, item_ids: Sequence[str], filters: Filters) -> Cart:
        """Unknown `item_ids` are listed in the result. If all are unknown, raise `UnknownItem`."""
        if not 0 < len(item_ids) <= MOST_IN_A_CART:
            raise UsageError(f"A cart must have from 1 to {MOST_IN_A_CART} items.")
        numbers = {item_id: self._catalog.product_number(item_id) for item_id in item_ids}
        unknown = [item_id for item_id, number in numbers.items() if number == NONE]
        if not (products := list(dict.fromkeys(number for number in numbers.values() if number != NONE))):
            raise UnknownItem(*unknown)
        found = self.complements(products, filters, is_cart=True)
        product_ids = [self._catalog.items.names[product] for product in products]
        return Cart(
            product_ids, unknown, found.entries, self._lists.ranker.model.card.name, timestamp(), found.why_empty
        )

    def complements(self, products: Sequence[int], filters: Filters, is_cart: bool = False) -> Found:
        queries, rules, types = np.unique(np.array(products, np.int32)), self._lists.rules, self._types.of.values
        # An inferred type bars nothing from a product's own list, but a cart with one has no need of a second.
        covered = rules.barred_types(types if is_cart else self._types.given.values)[queries]
        in_stock, unblocked = self._catalog.available.values.copy(), rules.left_for(queries, types)
        in_stock[queries] = False
        of_other_types, wanted = ~are_of(types, covered), self._passing(filters)
        allowed = in_stock & unblocked & wanted & of_other_types
        may_pin = allowed if is_cart else wanted
        pins = [pin for query in queries.tolist() for pin in rules.pins.get(query, ()) if may_pin[pin[1]]]
        length = filters.length or self._lists.shape.length
        ranking = self._lists.ranker.rank_together(queries, allowed, length).with_pins(0, pins)
        entries = complements_in(ranking, self._catalog.items.names, self._types)[0]
        stages = [
            (in_stock, "No other product is in stock."),
            (of_other_types, "All other products in stock are of a type that is covered already."),
            (unblocked, "Rules block all that could go with it."),
            (wanted, "Nothing that could go with it passes the filters."),
        ]
        return Found(entries, None if entries else _first_to_leave_none(stages))

    def similar(self, product: int, filters: Filters) -> Found:
        """Of its own type, by Product2vec."""
        space, types = self._lists.ranker.sources.space, self._types.of.values
        peers = self._catalog.available.values & (types == types[product])
        peers[product] = False
        unblocked = self._lists.rules.left_for(np.array([product]), types)
        wanted = self._passing(filters)
        others = where(peers & unblocked & wanted)
        cosines = space.vectors(others) @ space.vectors(product)
        best = np.lexsort((self._catalog.items.hashes[others], -cosines))[: filters.length or self._lists.shape.length]
        names, type_name = self._catalog.items.names, self._types.names.names[types[product]]
        entries = [Complement(names[others[row]], type_name, round(float(cosines[row]), 4), "similar") for row in best]
        stages = [
            (peers, "No other product of its type is in stock."),
            (unblocked, "Rules block all other products of its type."),
            (wanted, "No other product of its type passes the filters."),
        ]
        return Found(entries, None if entries else _first_to_leave_none(stages))

    def draft(self, product: Product) -> tuple[str, Found]:
        """Its type and its list, were it added. No other list sees it."""
        with self._lists.trying(product) as number:
            return self._types.names.names[self._types.of.values[number]], self.complements([number], Filters())

    def _passing(self, filters: Filters) -> np.ndarray:
        catalog, types = self._catalog, self._types.of.values
        prices, passing = catalog.prices.values, np.ones(len(types), np.bool_)
        if filters.types:
            passing &= are_of(types, self._type_numbers(filters.types))
        if filters.exclude_types:
            passing &= ~are_of(types, self._type_numbers(filters.exclude_types))
        if filters.brands:
            brands = [brand.lower() for brand in filters.brands]
            branded = self.directory.rows.filter(pl.col("brand").is_in(brands))["item"].to_numpy()
            passing &= np.bincount(branded, minlength=len(types)) > 0
        if filters.min_price is not None:
            passing &= (prices > 0) & (prices >= filters.min_price)
        if filters.max_price is not None:
            passing &= (prices > 0) & (prices <= filters.max_price)
        passing[[number for number in map(catalog.product_number, filters.exclude) if number != NONE]] = False
        return passing

    def _type_numbers(self, names: Sequence[str]) -> list[int]:
        wanted = {name.lower() for name in names}
        return [number for number, name in enumerate(self._types.names.names) if name.lower() in wanted]


def _first_to_leave_none(stages: list[tuple[np.ndarray, str]]) -> str:
    left = np.logical_and.accumulate([mask for mask, _ in stages]).any(axis=1)
    return stages[int(left.argmin())][1]

"""Checks a stored list against the current catalog and rules, since it is rewritten only after they have changed."""

from pcompanion.core.arrays import NONE
from pcompanion.core.catalog import Catalog
from pcompanion.core.lists import Complement, ProductList, decode_list
from pcompanion.indexer.product_types import ProductTypes
from pcompanion.indexer.rulebook import Rulebook

MAX_CACHED_HASHES = 100_000


class Eligibility:
    """Any thread may use it without the pipeline's lock. Build a new one after each change to the catalog or rules.

    It holds views of the columns, because `Column.values` may reallocate, which only the lock's holder may do.
    """

    def __init__(self, catalog: Catalog, types: ProductTypes, rules: Rulebook) -> None:
        self._find_item = catalog.items.find
        self._exists = catalog.exists.values.data
        self._available = catalog.available.values.data
        self._types = types.of.values.data
        self._given_types = types.given.values.data
        self._type_names = types.names.names
        self._rules = rules
        self._servable_hashes: set[int] = set()  # a check costs twice as much as reading the list

    def is_servable(self, list_json: bytes) -> bool:
        """Return whether a stored list has entries, and all of them are eligible."""
        if (list_hash := hash(list_json)) in self._servable_hashes:
            return True
        stored = decode_list(list_json)
        eligible = self.find_eligible_entries(stored)
        if not eligible or len(eligible) < len(stored.complements):
            return False
        if len(self._servable_hashes) >= MAX_CACHED_HASHES:
            self._servable_hashes.clear()
        self._servable_hashes.add(list_hash)
        return True

    def find_eligible_entries(self, stored: ProductList) -> list[Complement] | None:
        """Return the entries that may still be served, or None if the list's own product is gone or retyped.

        Inferred types are not compared with the stored ones: workers may infer different ones until a full refresh.
        """
        find_item = self._find_item
        available = self._available
        given_types = self._given_types
        item_count = len(available)
        product = find_item(stored.item_id)
        if not (0 <= product < item_count and self._exists[product]):
            return None
        own_type = given_types[product]
        if own_type != NONE and self._type_names[own_type] != stored.type:
            return None
        rules = self._rules
        has_blocks = rules.blocks
        barred_type = NONE if own_type in rules.same_types else own_type
        return [
            entry
            for entry in stored.complements
            if 0 <= (target := find_item(entry.item_id)) < item_count
            and available[target]
            and ((given_type := given_types[target]) == NONE or self._type_names[given_type] == entry.type)
            and (self._types[target] != barred_type or entry.reason == "pinned")
            and not (has_blocks and rules.is_blocked(product, target, self._types))
        ]

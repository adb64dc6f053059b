"""The rules, laid over the catalog as it now stands."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pcompanion.core.arrays import NONE, pair_keys, rows_in
from pcompanion.core.catalog import Catalog
from pcompanion.core.rules import AllowSameType, BlockPair, BlockProduct, BlockTypes, Pin, Rule
from pcompanion.indexer.product_types import ProductTypes, are_of

Pair = tuple[int, int]
_SECOND = 2**32 - 1


@dataclass
class Rulebook:
    """In numbers of products and types. A rule about what the catalog lacks waits until it is there."""

    pins: dict[int, list[Pair]] = field(default_factory=dict)  # by product: positions and complements, in order
    pairs: set[Pair] = field(default_factory=set)
    type_pairs: set[Pair] = field(default_factory=set)
    products: set[int] = field(default_factory=set)
    same_types: set[int] = field(default_factory=set)
    idle: dict[str, str] = field(default_factory=dict)  # by rule id: why it does nothing at present
    pin_ids: dict[Pair, str] = field(default_factory=dict)

    @classmethod
    def of(cls, rules: Mapping[str, Rule], catalog: Catalog, types: ProductTypes) -> Rulebook:
        book, pins = cls(), defaultdict(list)
        for name, rule in sorted(rules.items()):
            numbers = book._numbers(name, rule, catalog, types)
            match rule, numbers:
                case Pin() | BlockPair(), [a, b] if a == b:
                    book.idle[name] = "Both are variants of one product."
                case Pin(position=position), [item, complement]:
                    if book.pin_ids.setdefault((item, complement), name) == name:
                        pins[item].append((position, complement))
                case BlockPair(one_way=one_way), [a, b]:
                    book.pairs |= {(a, b)} if one_way else {(a, b), (b, a)}
                case BlockTypes(one_way=one_way), [a, b]:
                    book.type_pairs |= {(a, b)} if one_way else {(a, b), (b, a)}
                case BlockProduct(), [item]:
                    book.products.add(item)
                case AllowSameType(), [type_]:
                    book.same_types.add(type_)
        book._keep_possible(pins, catalog, types)
        return book

    @property
    def blocks(self) -> bool:
        return bool(self.pairs or self.type_pairs or self.products)

    def is_blocked(self, query: int, target: int, types: Sequence[int]) -> bool:
        """`are_blocked` for one pair, without NumPy's overhead for each call."""
        return (
            target in self.products or (query, target) in self.pairs or (types[query], types[target]) in self.type_pairs
        )

    def are_blocked(self, queries: np.ndarray, targets: np.ndarray, types: np.ndarray) -> np.ndarray:
        pairs, type_pairs = self._keys
        blocked = np.isin(targets, _array(self.products)) | (rows_in(pairs, pair_keys(queries, targets)) != NONE)
        return blocked | (rows_in(type_pairs, pair_keys(types[queries], types[targets])) != NONE)

    def left_for(self, queries: np.ndarray, types: np.ndarray) -> np.ndarray:
        """For each item, whether no rule keeps it from any of these products."""
        pairs, type_pairs = self._keys
        left = ~are_of(types, type_pairs[np.isin(type_pairs >> 32, types[queries])] & _SECOND)
        left[pairs[np.isin(pairs >> 32, queries)] & _SECOND] = left[_array(self.products)] = False
        return left

    @cached_property
    def _keys(self) -> list[np.ndarray]:
        """The pairs of products and of types, each as one sorted number."""
        return [
            np.sort(pair_keys(*np.array(list(pairs), np.int64).reshape(-1, 2).T))
            for pairs in (self.pairs, self.type_pairs)
        ]

    def barred_types(self, given: np.ndarray) -> np.ndarray:
        """For each item, the type that its list may not hold."""
        return np.where(are_of(given, _array(self.same_types)), NONE, given) if self.same_types else given

    def changes_since(self, old: Rulebook) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The products and the types whose own lists are concerned, and the products blocked or let in again."""
        owners = {item for item in self.pins.keys() | old.pins.keys() if self.pins.get(item) != old.pins.get(item)}
        owners |= {item for item, _ in self.pairs ^ old.pairs}
        types = {type_ for type_, _ in self.type_pairs ^ old.type_pairs} | (self.same_types ^ old.same_types)
        return _array(owners), _array(types), _array(self.products ^ old.products)

    def _numbers(self, name: str, rule: Rule, catalog: Catalog, types: ProductTypes) -> list[int]:
        numbers = []
        for field_name in rule.__struct_fields__:
            if isinstance(value := getattr(rule, field_name), str):
                is_item = field_name.endswith("_id")
                number = catalog.product_number(value) if is_item else types.number(value)
                if number == NONE:
                    self.idle[name] = f"The catalog has no {'product' if is_item else 'type'} {value!r}."
                    return []
                numbers.append(number)
        return numbers

    def _keep_possible(self, pins: Mapping[int, list[Pair]], catalog: Catalog, types: ProductTypes) -> None:
        items, complements = np.array(list(self.pin_ids), np.int32).reshape(-1, 2).T
        blocked = self.are_blocked(items, complements, types.of.values)
        for name, is_blocked, is_offered in zip(
            self.pin_ids.values(), blocked, catalog.available.values[complements], strict=True
        ):
            if is_blocked or not is_offered:
                self.idle[name] = "Another rule blocks it." if is_blocked else "The complement is out of stock."
        for item, own in pins.items():
            possible = [pin for pin in own if self.pin_ids[item, pin[1]] not in self.idle]
            self.pins[item] = sorted(possible, key=lambda pin: pin[0])


def _array(numbers: Iterable[int]) -> np.ndarray:
    return np.fromiter(numbers, np.int64)

"""Finds the product of each item that no catalog record describes: by its other ids, or else by its name.

The matches are a function of the records and the sightings, whichever came first. To keep them so, each item notes
the keys that its match may depend on, and is matched again when anything under one of them changes.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache

from pcompanion.core.products import Product
from pcompanion.core.sightings import Sighting

ID, TITLE, SIGHTED_NAME = "i", "t", "s"  # a key's first letter
VARIANT_MARK, MOST_CUTS, MOST_PARENTS = " - ", 3, 8
Standings = dict[str, int]  # by product: 2 on sale, 1 out of stock, 0 deleted


class Matcher:
    def __init__(self, records: Mapping[str, Product], variants: Mapping[str, set[str]]) -> None:
        self._records, self._variants = records, variants
        self.sightings: dict[str, Sighting] = {}
        self.matches: dict[str, str] = {}  # only of items that no catalog gave, and that are not their own product
        self.uncatalogued: set[str] = set()  # sighted items whose product no catalog gave
        self._holders: dict[str, set[str]] = defaultdict(set)
        self._askers: dict[str, set[str]] = defaultdict(set)

    def update(self, replaced: list[tuple[Product | None, Product]], sightings: list[Sighting]) -> dict[str, str]:
        """Takes records that have been replaced, and new sightings. Gives each affected item's former product."""
        keys: set[str] = set()
        items = {alias for pair in replaced for record in pair if record for alias in record.alias_ids}
        if sightings and not self.sightings:  # titles are indexed only once somebody may ask for one
            self.sightings[sightings[0].item_id] = sightings[0]
            for record in self._records.values():
                self._hold(record.item_id, (), self._keys_of(record))
        for old, new in replaced if items or self._holders or self.sightings else ():
            keys |= self._hold(new.item_id, self._keys_of(old), self._keys_of(new))
            for name in {name for one in (old, new) if one for name in (one.item_id, one.product_id)}:
                keys.update([ID + name], self._keys_of(self._records.get(name)))
        for seen in sightings:
            keys |= self._hold(seen.item_id, _name_keys(self.sightings.get(seen.item_id)), _name_keys(seen))
            self.sightings[seen.item_id] = seen
            items.add(seen.item_id)
        for item in items:
            for key in self._wanted_by(item):
                self._askers[key].add(item)
        return self._match(keys | {ID + item for item in items})

    def is_catalogued(self, item: str) -> bool:
        return bool(self._variants.get(item)) or (item in self._records and self._records[item].is_described)

    def is_alias(self, item_id: str) -> bool:
        """Whether a record has it among its `alias_ids`."""
        return bool(self._holders.get(ID + item_id))

    def _hold(self, item: str, old: Iterable[str], new: Iterable[str]) -> set[str]:
        old, new = set(old), set(new)
        for key in old - new:
            self._holders[key].discard(item)
        for key in new:
            self._holders[key].add(item)
        return old | new

    def _keys_of(self, record: Product | None) -> list[str]:
        if record is None:
            return []
        titles = [TITLE + _plain(record.title)] if record.title and self.sightings else []
        return titles + [ID + alias for alias in record.alias_ids]

    def _wanted_by(self, item: str) -> Iterator[str]:
        seen = self.sightings.get(item) or Sighting(item)
        yield from (ID + name for name in (item, *seen.other_ids, seen.group_id) if name)
        yield from _title_keys(seen)
        yield from _name_keys(seen) if seen.is_known_by_name else ()

    def _match(self, keys: set[str]) -> dict[str, str]:
        search = _Search(self, self._records, self._holders)
        former: dict[str, str] = {}
        done: set[str] = set()
        while items := self._asking(keys) - done:
            done, keys = done | items, set()
            for item in items:
                old, was_lacking = self.matches.get(item, item), item in self.uncatalogued
                if (product := item if self.is_catalogued(item) else search.product_of(item)) != item:
                    self.matches[item] = product
                else:  # and not before: other threads read the matches
                    self.matches.pop(item, None)
                is_lacking = item in self.sightings and not self.is_catalogued(product)
                (self.uncatalogued.add if is_lacking else self.uncatalogued.discard)(item)
                if (old, was_lacking) != (product, is_lacking):
                    former[item] = old
                    keys.add(ID + item)
        return former

    def _asking(self, keys: set[str]) -> set[str]:
        """What befalls an item also concerns those of the same name."""
        namesakes = {name for key in keys if key[0] == ID for name in _name_keys(self.sightings.get(key[1:]))}
        return {item for key in keys | namesakes for item in self._askers.get(key, ())}


class _Search:
    """One round of matching. It remembers what it looks up, since thousands of items may share a key."""

    def __init__(self, matcher: Matcher, records: Mapping[str, Product], holders: Mapping[str, set[str]]) -> None:
        self._sightings, self._is_catalogued = matcher.sightings, matcher.is_catalogued
        self._records, self._holders = records, holders
        self._under: Callable[[str], tuple[Standings, str | None]] = cache(self._products_under)
        self._namesake: Callable[[str], str | None] = cache(self._best_namesake)

    def product_of(self, item: str) -> str:
        trail = [item]
        while not (found := self._in_catalog(item)):
            seen = self._sightings.get(item) or Sighting(item)
            if not seen.group_id or len(trail) == MOST_PARENTS:
                names = _name_keys(seen) if seen.is_known_by_name else []
                return (names and self._namesake(names[0])) or item
            if seen.group_id in trail:
                return min(trail[trail.index(seen.group_id) :])
            trail.append(item := seen.group_id)
        return found

    def _in_catalog(self, item: str) -> str | None:
        if self._is_catalogued(item):
            return self._product_id(item)
        seen = self._sightings.get(item) or Sighting(item)
        titled = [found for found in map(self._under, _title_keys(seen)) if found[0]]
        for name in (item, *seen.other_ids):
            owners, sole = self._under(ID + name)
            if len(owners) > 1:  # a shared SKU, which the name may settle
                sole = next(filter(None, (_sole(_both(owners, products)) for products, _ in titled)), sole)
            if sole:
                return sole
        return titled[0][1] if titled else None

    def _products_under(self, key: str) -> tuple[Standings, str | None]:
        itself = [key[1:]] if key[0] == ID and self._is_catalogued(key[1:]) else []
        standings: Standings = {}
        for item in (*itself, *self._holders.get(key, ())):
            record = self._records.get(item) or Product(item)
            standing = 0 if record.deleted else 1 + record.is_on_sale
            standings[record.product_id] = max(standing, standings.get(record.product_id, 0))
        return standings, _sole(standings)

    def _best_namesake(self, key: str) -> str | None:
        """The catalog's product that was sighted under this name, or else the item that stands for all of the name."""
        namesakes = [self._sightings[item] for item in self._holders.get(key, ())]
        if catalogued := set(filter(None, (self._in_catalog(seen.item_id) for seen in namesakes))):
            return catalogued.pop() if len(catalogued) == 1 else None
        return min(namesakes, key=lambda seen: (seen.is_known_by_name, not seen.was_viewed, seen.item_id)).item_id

    def _product_id(self, item: str) -> str:
        return self._records[item].product_id if item in self._records else item


def _sole(standings: Standings) -> str | None:
    """The one product that stands best. Between equals, nothing is guessed."""
    top = max(standings.values(), default=0)
    best = [product for product, standing in standings.items() if standing == top]
    return best[0] if len(best) == 1 else None


def _both(one: Standings, other: Standings) -> Standings:
    fewer, more = sorted((one, other), key=len)
    return {product: standing for product, standing in fewer.items() if product in more}


def _title_keys(seen: Sighting) -> list[str]:
    """The whole name, and then without the variant's part, which titles themselves may seem to have."""
    parts = _plain(seen.title).rsplit(VARIANT_MARK, MOST_CUTS) if seen.title else []
    return [TITLE + VARIANT_MARK.join(parts[:end]) for end in range(len(parts), 0, -1)]


def _name_keys(seen: Sighting | None) -> list[str]:
    return [SIGHTED_NAME + _plain(seen.title)] if seen and seen.title and not seen.group_id else []


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("\N{EN DASH}", "-").split())

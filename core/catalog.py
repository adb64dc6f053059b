"""The catalog as it now stands: items, and the products that they are variants of."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import attrgetter, itemgetter

import numpy as np
import polars as pl

from pcompanion.core.arrays import NONE, where
from pcompanion.core.checks import MAX_ID_BYTES
from pcompanion.core.fees import is_fee
from pcompanion.core.items import Column, Names
from pcompanion.core.matching import Matcher
from pcompanion.core.products import Product, Update, updated, with_implied
from pcompanion.core.sightings import Sighting, fuller

TEXT_FIELDS = ("title", "type", "category", "brand")
_TEXTS_OF, _PRICE_OF = attrgetter(*TEXT_FIELDS), attrgetter("price")
# Once a catalog has this share of the sighted items, it is the shop's range, and what it lacks is no longer sold.
CATALOGUED_SHARE = 0.2
DRAFT = "~" * (MAX_ID_BYTES + 1)  # no real id, and late in their order, as a new product's tends to be


@dataclass(frozen=True)
class CatalogChange:
    rewritten: np.ndarray  # products that came, went or changed their text
    adjusted: np.ndarray  # products that only changed their price, or went in or out of stock
    rematched: list[str] = field(default_factory=list)  # items that may have a new product, though no new record
    # Products for which `find_ever_sold` has changed.
    sales_changed: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))


class Catalog:
    def __init__(self, items: Names) -> None:
        self.items = items
        self.records: dict[str, Product] = {}
        self.group_of = Column(items, np.int32, NONE)
        self.exists = Column(items, np.bool_)
        self.available = Column(items, np.bool_)  # exists, is in stock, and is no fee
        self._is_unseen = Column(items, np.bool_)  # it has no event in the window
        self.prices = Column(items, np.float64)  # 0 where unknown
        self.mentioned = Column(items, np.bool_)  # by a record, a sighting or a list, and not by events alone
        self._variants: dict[str, set[str]] = defaultdict(set)
        self._texts: dict[int, tuple[str | None, ...]] = {}
        self.matcher = Matcher(self.records, self._variants)
        self.sold_item_ids: set[str] = set()  # of every purchase ever accepted, also a refunded or an expired one
        self._is_sold_item = Column(items, np.bool_)  # the mentioned items among those
        self._is_sold_product = Column(items, np.bool_)
        self.revision = 0  # of the products' texts
        self.revised_in = Column(items, np.int32)

    def put(
        self, records: Iterable[Product], sightings: Iterable[Sighting] = (), sold_item_ids: Collection[str] = ()
    ) -> CatalogChange:
        replaced = [(self._replace(record), record) for record in records]
        news, took_sightings = self.news_among(sightings), self._takes_sightings
        rematched = self.matcher.update(replaced, news)
        item_ids = [*(new.item_id for _, new in replaced), *(seen.item_id for seen in news), *sorted(rematched)]
        groups = list(map(self.group_id, item_ids))
        numbers = self.items.numbers_of(item_ids, reusing=False)
        group_numbers = [self.items.number(group) if group else NONE for group in groups]
        self.group_of.values[numbers] = group_numbers
        self.mentioned.values[numbers] = self.mentioned.values[[one for one in group_numbers if one != NONE]] = True
        touched = [*item_ids, *filter(None, groups), *(old.product_id for old, _ in replaced if old)]
        touched += sorted(self.matcher.uncatalogued) if took_sightings != self._takes_sightings else []
        self.sold_item_ids.update(sold_item_ids)
        rewritten, adjusted = self._describe(dict.fromkeys(touched))
        return CatalogChange(rewritten, adjusted, list(rematched), self._update_sold([*touched, *sold_item_ids]))

    def find_ever_sold(self, products: np.ndarray) -> np.ndarray:
        """Return, for each index in `products`, whether a purchase of it or of a variant was ever accepted."""
        return self._is_sold_product.values[products]

    def follow_counts(self, items: np.ndarray, have_events: np.ndarray) -> CatalogChange:
        """Nothing but its events says that a product made of them is sold, so it is offered only while it has some."""
        moved = items[self._is_unseen.values[items] == have_events] if self.matcher.uncatalogued else items[:0]
        self._is_unseen.values[moved] ^= True
        names = dict.fromkeys(map(self.items.names.__getitem__, moved.tolist()))
        return CatalogChange(*self._describe(list(filter(self._is_made_of_events, names))))

    def after(self, updates: Iterable[Update]) -> list[Product]:
        """The whole products that these updates make."""
        products: dict[str, Product] = {}

        def record_of(item_id: str) -> Product | None:
            return products.get(item_id) or self.records.get(item_id)

        for given in updates:
            for update in with_implied(given, record_of):
                products[update["item_id"]] = updated(record_of(update["item_id"]), update)
        return list(products.values())

    def news_among(self, sightings: Iterable[Sighting]) -> list[Sighting]:
        """Those that say more than is known."""
        known = self.matcher.sightings
        best: dict[str, Sighting] = {}
        for seen in sightings:
            best[seen.item_id] = fuller(best.get(seen.item_id) or known.get(seen.item_id) or seen, seen)
        return [seen for item_id, seen in best.items() if seen != known.get(item_id)]

    def group_id(self, item_id: str) -> str | None:
        """The product that this item counts under, unless it is its own."""
        record = self.records.get(item_id)
        return (record and record.group_id) or self.matcher.matches.get(item_id)

    def product_number(self, item_id: str) -> int:
        """Of the product with this id, or else of this variant's. NONE if there is none."""
        numbers = (self.items.find(name) for name in (item_id, self.group_id(item_id)) if name)
        return next((number for number in numbers if number != NONE and self.exists.values[number]), NONE)

    def items_of(self, product_id: str) -> set[str]:
        return {product_id, *self._variants.get(product_id, ())}

    @contextmanager
    def with_draft(self, draft: Product) -> Iterator[int]:
        """For a while it exists, out of stock and under a number of its own, and no record or match knows of it."""
        number = self.items.number(DRAFT)
        self._texts[number] = tuple(getattr(draft, name) for name in TEXT_FIELDS)
        self.exists.values[number], self.prices.values[number] = True, max(draft.price or 0, 0)
        try:
            yield number
        finally:
            del self._texts[number]
            self.exists.values[number], self.prices.values[number] = False, 0

    def has(self, item_id: str) -> bool:
        """Whether a catalog record names this item's product, deleted or not."""
        product_id = self.group_id(item_id) or item_id
        return product_id in self.records or self.matcher.is_catalogued(product_id)

    def title(self, product: int) -> str | None:
        return self._texts[product][0]

    def texts(self, products: np.ndarray) -> pl.DataFrame:
        """Title, type, category and brand, a row for each of these existing products."""
        rows = list(map(self._texts.__getitem__, products.tolist()))
        return pl.DataFrame(
            pl.Series(name, list(map(itemgetter(place), rows)), pl.String) for place, name in enumerate(TEXT_FIELDS)
        )

    @property
    def _takes_sightings(self) -> bool:
        """Whether sighted items that no catalog gave are products."""
        return len(self.matcher.uncatalogued) > (1 - CATALOGUED_SHARE) * len(self.matcher.sightings)

    def _update_sold(self, item_ids: list[str]) -> np.ndarray:
        """Apply a sale or a regrouping of `item_ids`. Return the products whose `find_ever_sold` has changed."""
        items = np.fromiter(map(self.items.find, self.sold_item_ids.intersection(item_ids)), np.int32)
        items = items[items != NONE]
        items = items[self.mentioned.values[items]]  # any other index may be reused for another id
        if not len(items):
            return items
        self._is_sold_item.values[items] = True
        sold_items = where(self._is_sold_item.values)
        groups = self.group_of.values[sold_items]
        is_sold_product = np.zeros(len(self.items), np.bool_)
        is_sold_product[np.where(groups == NONE, sold_items, groups)] = True
        changed = where(is_sold_product != self._is_sold_product.values)
        self._is_sold_product.values[changed] ^= True
        return changed

    def _is_made_of_events(self, product_id: str) -> bool:
        return product_id in self.matcher.uncatalogued and product_id not in self.records

    def _replace(self, record: Product) -> Product | None:
        if (old := self.records.get(record.item_id)) and old.group_id:
            self._variants[old.group_id].discard(old.item_id)
        if record.group_id:
            self._variants[record.group_id].add(record.item_id)
        self.records[record.item_id] = record
        return old

    def _describe(self, product_ids: Collection[str]) -> tuple[np.ndarray, np.ndarray]:
        numbers = self.items.numbers_of(list(product_ids), reusing=False)
        is_rewritten, exists, available, prices = [], [], [], []
        for product_id, number in zip(product_ids, numbers.tolist(), strict=True):
            members = self._members(product_id)
            text = self._text(product_id, members) if members else None
            is_rewritten.append(self._texts.pop(number, None) != text)
            if text:
                self._texts[number] = text
            exists.append(text is not None)
            is_offered = text is not None and _is_in_stock(members) and not _is_a_fee(*text[:3])
            available.append(
                is_offered and not (self._is_made_of_events(product_id) and self._is_unseen.values[number])
            )
            prices.append(max(next(filter(None, map(_PRICE_OF, members)), 0), 0))
        is_adjusted = (self.available.values[numbers] != available) | (self.prices.values[numbers] != prices)
        self.exists.values[numbers], self.available.values[numbers] = exists, available
        self.prices.values[numbers], is_new_text = prices, np.array(is_rewritten, np.bool_)
        self.revision += any(is_rewritten)
        self.revised_in.values[numbers[is_new_text]] = self.revision
        return numbers[is_new_text], numbers[is_adjusted & ~is_new_text]

    def _text(self, product_id: str, members: list[Product]) -> tuple[str | None, ...]:
        texts = list(map(_TEXTS_OF, members))
        if (seen := self.matcher.sightings.get(product_id)) and not any(member.title for member in members):
            texts.append(_TEXTS_OF(seen))
        return texts[0] if len(texts) == 1 else tuple(next(filter(None, one), None) for one in zip(*texts, strict=True))

    def _members(self, product_id: str) -> list[Product]:
        """The product's own record, then its variants by id: the first with a field gives it to the product."""
        if product_id in self.matcher.matches:
            return []
        own, variant_ids = self.records.get(product_id), self._variants.get(product_id, set())
        if self._is_made_of_events(product_id) and self._takes_sightings:
            return [Product(product_id)]
        if own and own.only_variants is not None:
            variant_ids = variant_ids.intersection(own.only_variants)
            if own.deleted or (variant_ids and all(self.records[item_id].deleted for item_id in variant_ids)):
                return []
        members = [own] if own and own.product_id == product_id and not own.deleted else []
        if variant_ids:
            members += [one for one in map(self.records.__getitem__, sorted(variant_ids)) if not one.deleted]
        return members


def _is_in_stock(members: list[Product]) -> bool:
    """While any variant is. A record that names its variants can also withdraw them all."""
    if len(members) == 1:
        return members[0].is_on_sale
    if members[0].only_variants is not None and not (members[0].group_id or members[0].is_on_sale):
        return False
    return any(member.is_on_sale for member in [member for member in members if member.group_id] or members)


def _is_a_fee(title: str | None, type_: str | None, category: str | None) -> bool:
    return bool(title and is_fee(title, type_ or category))

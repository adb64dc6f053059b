"""A state folder's catalog and rules, and its numbering of item ids, which everything else that it stores refers to."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain

import msgspec
import numpy as np

from pcompanion.core.arrays import where
from pcompanion.core.catalog import Catalog, CatalogChange
from pcompanion.core.items import Names
from pcompanion.core.products import Product
from pcompanion.core.rules import RuleChange, decode_rule
from pcompanion.core.sightings import Sighting
from pcompanion.streams.state.store import Batch, Store, Table

FEW_STRAYS = 1000


def stored_names(store: Store) -> Names:
    names: list[str] = []
    for key, value in store.scan(Table.NAMES):
        first, part = int.from_bytes(key[:4]), msgspec.json.decode(value)
        names[first : first + len(part)] = part
    return Names(names)


class StoredCatalog(Catalog):
    def __init__(self, store: Store, items: Names | None = None) -> None:
        super().__init__(stored_names(store) if items is None else items)
        self.store, self._saved_items = store, len(self.items)
        product, sighting = msgspec.json.Decoder(Product).decode, msgspec.json.Decoder(Sighting).decode
        self.put(
            (product(value) for _, value in store.scan(Table.PRODUCTS)),
            (sighting(value) for _, value in store.scan(Table.SIGHTINGS)),
            [key.decode() for key, _ in store.scan(Table.SOLD)],
        )
        self.rules = {key.decode(): decode_rule(value) for key, value in store.scan(Table.RULES)}

    def save_rules(self, changes: Iterable[RuleChange], batch: Batch) -> None:
        for name, rule in changes:
            if rule:
                self.rules[name] = rule
                batch.put(Table.RULES, name.encode(), msgspec.json.encode(rule))
            else:
                self.rules.pop(name, None)
                batch.delete(Table.RULES, name.encode())

    def save(
        self,
        products: Iterable[Product],
        batch: Batch,
        sightings: Iterable[Sighting] = (),
        sold_item_ids: Iterable[str] = (),
    ) -> CatalogChange:
        latest = {product.item_id: product for product in products}
        news = [product for product in latest.values() if product != self.records.get(product.item_id)]
        for product in news:
            batch.put(Table.PRODUCTS, product.item_id.encode(), msgspec.json.encode(product))
        sightings = self.news_among(sightings)
        for seen in sightings:
            batch.put(Table.SIGHTINGS, seen.item_id.encode(), msgspec.json.encode(seen))
        first_sold_ids = set(sold_item_ids) - self.sold_item_ids
        for item_id in first_sold_ids:
            batch.put(Table.SOLD, item_id.encode(), b"")
        change = self.put(news, sightings, first_sold_ids)
        for item_id in change.rematched:  # for readers, which load no catalog
            batch.put(Table.MATCHES, item_id.encode(), self.matcher.matches.get(item_id, "").encode())
        return change

    def forget_strays(self, *in_use: Callable[[], Iterable[np.ndarray]]) -> None:
        """Frees the numbers of ids that no record mentions, and that have left the window: a crawler's, say.

        Finding those that are `in_use` takes a scan, so it is done only when the strays have doubled, or have
        grown by a quarter of `max_unknown_items`.
        """
        is_kept = self.mentioned.values.copy()
        last_count = self.store.fact("strays", 0)
        allowed_growth = min(last_count, self.store.settings.max_unknown_items // 4) + FEW_STRAYS
        if self.items.in_use - np.count_nonzero(is_kept) > last_count + allowed_growth:
            for numbers in chain.from_iterable(scan() for scan in in_use):
                is_kept[numbers] = True
            with self.commit() as batch:
                self.items.free(where(~is_kept))
                batch.set_fact("strays", self.items.in_use - int(np.count_nonzero(self.mentioned.values)))

    @contextmanager
    def commit(self) -> Iterator[Batch]:
        """A batch that also holds the ids numbered since the last."""
        with self.store.batch() as batch:
            yield batch
            if unsaved := self.items.names[self._saved_items :]:
                batch.put(Table.NAMES, self._saved_items.to_bytes(4), msgspec.json.encode(unsaved))
                self._saved_items = len(self.items)
            while self.items.renamed:
                number = self.items.renamed.pop()
                batch.put(Table.NAMES, number.to_bytes(4) + b"r", msgspec.json.encode([self.items.names[number]]))

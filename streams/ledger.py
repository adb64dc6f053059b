"""Everything that the shop has told us, kept in step: catalog, sessions and counts commit together."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from pcompanion.core.catalog import CatalogChange
from pcompanion.core.events import list_sold_item_ids
from pcompanion.core.products import Product
from pcompanion.core.rules import RuleChange
from pcompanion.core.sightings import Sighting
from pcompanion.streams.counting.graph import catalog_and_graph
from pcompanion.streams.counting.sessions import Sessions
from pcompanion.streams.state.store import Store


class Ledger:
    def __init__(self, store: Store) -> None:
        self.store, (self.catalog, self.graph) = store, catalog_and_graph(store)
        self.items, self.sessions = self.catalog.items, Sessions(store, self.catalog)
        self.expired_sessions = 0

    def put_products(
        self, products: Iterable[Product], sightings: Iterable[Sighting] = (), sold_item_ids: Iterable[str] = ()
    ) -> CatalogChange:
        """Counts change too, where variants are regrouped."""
        old_groups = self.catalog.group_of.values.copy()
        with self.catalog.commit() as batch:
            change = self.catalog.save(products, batch, sightings, sold_item_ids)
            for deltas in self.sessions.regroup(old_groups):
                self.graph.add(deltas, self.sessions.window, batch)
        return change

    def change_rules(self, changes: Iterable[RuleChange]) -> None:
        with self.catalog.commit() as batch:
            self.catalog.save_rules(changes, batch)

    def add_events(self, events: pl.DataFrame) -> np.ndarray:
        """Takes anonymised events. Returns the products that they are the first sale of."""
        with self.catalog.commit() as batch:
            change = self.catalog.save([], batch, sold_item_ids=list_sold_item_ids(events))
            deltas = self.sessions.add(events, batch)
            self.graph.add(deltas, self.sessions.window, batch)
        self.expired_sessions += self.sessions.expire()
        self.graph.tidy()
        self.catalog.forget_strays(self.sessions.items_in_use, self.graph.items_in_use)
        return change.sales_changed

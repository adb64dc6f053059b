"""Each keeps one thing in a state folder as a whole topic has it: first up to the topic's end, then as it grows."""

import time
from abc import ABC, abstractmethod
from contextlib import closing
from threading import Event
from typing import NamedTuple, TypeVar

import numpy as np
from confluent_kafka import Message
from tqdm import tqdm

from pcompanion.core.catalog import CatalogChange
from pcompanion.model.weights import Model
from pcompanion.streams.counting.graph import Graph
from pcompanion.streams.counting.sessions import Sessions
from pcompanion.streams.kafka.client.clients import Offsets, Reader, lag, place_of
from pcompanion.streams.kafka.client.topic_admin import configs
from pcompanion.streams.kafka.client.trouble import KafkaTrouble
from pcompanion.streams.kafka.topics.blocks import edges_in, events_in
from pcompanion.streams.kafka.topics.bookmarks import Bookmark
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.kafka.topics.list_log import list_change
from pcompanion.streams.kafka.topics.model_log import ModelPieces, kept_models
from pcompanion.streams.kafka.topics.product_log import catalog_in, decode_legacy_rules
from pcompanion.streams.kafka.topics.rule_log import END_OF_BATCH, decode_rule_changes
from pcompanion.streams.state.store import Store, Table
from pcompanion.streams.state.stored_catalog import StoredCatalog
from pcompanion.streams.state.stored_lists import store_lists
from pcompanion.streams.state.stored_models import store_serialized_model, stored_model

READ_BYTES = 4_000_000

News = TypeVar("News")


class Follower[News](ABC):
    def __init__(self, cluster: Cluster, topic: str, offsets: Offsets) -> None:
        self._clients, self.topic = cluster.clients, topic
        self._reader = Reader(cluster.clients, topic, offsets)
        self.offsets = self._reader.offsets
        self.is_behind = False
        self._taken: list[Message] = []

    def copy(self, committed: bool = True) -> None:
        """For one that is not going to follow."""
        with closing(self):
            self.catch_up(committed)

    def catch_up(self, committed: bool = True, stop: Event | None = None) -> None:
        ends = self._clients.ends(self.topic, committed)
        with tqdm(desc=self.topic, total=lag(self.offsets, ends), leave=False, disable=None) as bar:
            for messages in self._reader.until(ends, READ_BYTES):
                self._apply(messages)
                if stop and stop.is_set():
                    raise KafkaTrouble(f"It was stopped while reading {self.topic}.")
                bar.update(bar.total - lag(self.offsets, ends) - bar.n)

    def wait(self, timeout: float) -> None:
        """For something that the next `poll` will apply. It touches no state."""
        self._taken = self._taken or self._reader.take_bytes(READ_BYTES, timeout)
        self.is_behind = sum(map(len, self._taken)) >= READ_BYTES // 2

    def poll(self) -> News | None:
        self.wait(0)
        messages, self._taken = self._taken, []
        return self._apply(messages) if messages else None

    def close(self) -> None:
        self._reader.close()

    @abstractmethod
    def _apply(self, messages: list[Message]) -> News: ...


class ProductNews(NamedTuple):
    item_ids: list[str]
    change: CatalogChange
    has_rules: bool


class Products(Follower[ProductNews]):
    def __init__(self, cluster: Cluster, catalog: StoredCatalog) -> None:
        self._catalog, self._bookmark = catalog, Bookmark(cluster.clients, catalog.store, cluster.products).valid()
        super().__init__(cluster, cluster.products, self._bookmark.offsets)

    def _apply(self, messages: list[Message]) -> ProductNews:
        products, sightings, sold_item_ids = catalog_in(messages)
        with self._catalog.commit() as batch:
            self._bookmark.move(self.offsets, messages, batch)
            change = self._catalog.save(products, batch, sightings, sold_item_ids)
            self._catalog.save_rules(rules := decode_legacy_rules(messages), batch)
        return ProductNews([*(product.item_id for product in products), *change.rematched], change, bool(rules))


class Rules(Follower[bool]):
    """Applies whole batches only. `Products` must catch up first, since these rules override its legacy ones."""

    def __init__(self, cluster: Cluster, catalog: StoredCatalog) -> None:
        self._catalog = catalog
        self._bookmark = Bookmark(cluster.clients, catalog.store, cluster.rules).valid()
        self._pending_messages: list[Message] = []
        super().__init__(cluster, cluster.rules, self._bookmark.offsets)

    def _apply(self, messages: list[Message]) -> bool:
        """Returns whether a batch was applied."""
        complete_messages: list[Message] = []
        for message in messages:
            self._pending_messages.append(message)
            if message.key() == END_OF_BATCH:
                complete_messages += self._pending_messages
                self._pending_messages = []
        if complete_messages:
            partition, last_offset = place_of(complete_messages[-1])
            with self._catalog.commit() as batch:
                self._bookmark.move({partition: last_offset + 1}, complete_messages, batch)
                self._catalog.save_rules(decode_rule_changes(complete_messages), batch)
        return bool(complete_messages)


class Edges(Follower[np.ndarray]):
    """Deltas must be added exactly once, so the bookmark and the blocks commit together."""

    def __init__(self, cluster: Cluster, catalog: StoredCatalog, graph: Graph | None = None) -> None:
        self._catalog = catalog
        self._bookmark = Bookmark(cluster.clients, catalog.store, cluster.edges).valid()
        self.graph = graph or Graph(catalog.store, catalog.items)
        super().__init__(cluster, cluster.edges, self._bookmark.offsets)

    def _apply(self, messages: list[Message]) -> np.ndarray:
        """Returns the items whose counts changed."""
        window, deltas = edges_in(messages, self._catalog.items, self.graph.window)
        with self._catalog.commit() as batch:
            self.graph.add(deltas, window, batch)
            self._bookmark.move(self.offsets, messages, batch)
        self.graph.tidy()
        self._catalog.forget_strays(self.graph.items_in_use)
        return self.graph.changed()


class Events(Follower[None]):
    """Every partition's sessions, uncounted: training counts for itself."""

    def __init__(self, cluster: Cluster, catalog: StoredCatalog) -> None:
        self._catalog, self._sessions = catalog, Sessions(catalog.store, catalog)
        self._bookmark = Bookmark(cluster.clients, catalog.store, cluster.events).valid()
        super().__init__(cluster, cluster.events, self._bookmark.offsets)

    def _apply(self, messages: list[Message]) -> None:
        with self._catalog.commit() as batch:
            self._sessions.keep(events_in(messages), batch)
            self._bookmark.move(self.offsets, messages, batch)
        self._sessions.expire()
        self._catalog.forget_strays(self._sessions.items_in_use)


class Models(Follower[bool]):
    def __init__(self, cluster: Cluster, store: Store, with_earlier: bool = False) -> None:
        self._store, self._pieces = store, ModelPieces(cluster)
        offsets = [] if with_earlier else list(kept_models(cluster).values())
        super().__init__(cluster, cluster.models, {0: max(offsets, default=0)})

    def poll_model(self) -> Model | None:
        """Return the model in service if one has arrived. Raises DamagedModelError if it is damaged."""
        return stored_model(self._store) if self.poll() else None

    def _apply(self, messages: list[Message]) -> bool:
        """Returns whether they complete a model."""
        has_new_model = False
        for card, data in self._pieces.join_pieces(messages):
            store_serialized_model(self._store, card, data)
            has_new_model = True
        return has_new_model


class Lists(Follower[None]):
    """The topic says what readers have. Every worker keeps all of it, to answer over HTTP and to inherit."""

    def __init__(self, cluster: Cluster, store: Store) -> None:
        self._store, self._bookmark = store, Bookmark(cluster.clients, store, cluster.lists)
        self._patience = int(configs(cluster.clients, [cluster.lists])[0]["delete.retention.ms"]) / 2000
        self._in_touch_at = store.fact("in_touch_at", 0)
        if not self._bookmark.is_valid or self.may_have_missed_tombstones(self._in_touch_at):
            with store.batch() as batch:
                for key, _ in store.scan(Table.LISTS):
                    batch.delete(Table.LISTS, key)
                self._bookmark.rewind(batch)
        super().__init__(cluster, cluster.lists, self._bookmark.offsets)

    def may_have_missed_tombstones(self, since: float) -> bool:
        return time.time() - since > max(self._patience, 60)

    def note_in_touch(self, at: float) -> None:
        """For the next start."""
        if at > self._in_touch_at + self._patience / 100 and not self.is_behind:
            self._in_touch_at = at
            with self._store.batch() as batch:
                batch.set_fact("in_touch_at", at)

    def _apply(self, messages: list[Message]) -> None:
        store_lists(self._store, list(map(list_change, messages)))
        with self._store.batch() as batch:
            self._bookmark.move(self.offsets, messages, batch)

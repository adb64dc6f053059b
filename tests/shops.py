"""Small shops, and the real pipeline to put them through."""

import json
from contextlib import contextmanager

import polars as pl

from pcompanion.core.lists import decode_list
from pcompanion.core.settings import Settings
from pcompanion.formats.event_payloads import parse_events
from pcompanion.streams.folder_intake import FolderIntake
from pcompanion.streams.ledger import Ledger
from pcompanion.streams.pipeline import Pipeline
from pcompanion.streams.state.store import writing
from pcompanion.streams.state.stored_lists import blocks_of_lists, store_lists, stored_lists

DAY = 86_400
NOON = 1_700_049_600  # 2023-11-15T12:00:00Z

TENNIS = [
    {"item_id": "racket-a", "title": "Acme pro tennis racket", "type": "rackets"},
    {"item_id": "racket-b", "title": "Bolt junior tennis racket", "type": "rackets"},
    {"item_id": "balls-a", "title": "Acme tennis balls", "type": "balls"},
    {"item_id": "balls-b", "title": "Bolt clay tennis balls", "type": "balls"},
    {"item_id": "grip", "title": "Dry overgrip", "type": "grips"},
    {"item_id": "kettle", "title": "Steel kettle", "type": "kettles"},
    {"item_id": "tea", "title": "Green tea", "type": "tea"},
]


def event(kind, item, session="s", at=NOON, **fields):
    return {"timestamp": at, "event": kind, "item_id": item, "session_id": session, **fields}


def baskets(times, *items, at=NOON):
    return [event("purchase", item, f"{'+'.join(items)} {at} {n}", at) for n in range(times) for item in items]


TENNIS_SALES = baskets(9, "racket-a", "balls-a") + baskets(4, "racket-a", "grip") + baskets(12, "kettle", "tea")


def checked(events):
    return parse_events([json.dumps(one).encode() for one in events], str).records


def edge_counts(frames):
    return {(a, b, relation): count for frame in frames for a, b, relation, count in frame.iter_rows()}


class LiveShop:
    def __init__(self, store):
        self.store, self.published = store, []
        self.ledger = Ledger(store)
        self.pipeline = Pipeline(self.ledger.catalog, self.ledger.graph.counts, self._write)
        self.pipeline.lists.recall(blocks_of_lists(store))
        self.intake = FolderIntake(self.ledger, self.pipeline)

    def _write(self, changes):
        self.published.extend(changes)
        store_lists(self.store, changes)

    def stock(self, *updates):
        self.intake.add_products(updates)

    def see(self, events):
        self.intake.add_events(events if isinstance(events, pl.DataFrame) else checked(events))

    def at_once(self):
        """The lists without any sweep."""
        while self.pipeline.lists.has_urgent:
            self.pipeline.step(may_sweep=False)
        return self._lists()

    def settled(self):
        self.pipeline.settle()
        return self._lists()

    def _lists(self):
        return {one.item_id: one for one in map(decode_list, stored_lists(self.store))}


@contextmanager
def live_shop(folder, **settings):
    with writing(Settings(state=folder, **settings)) as store:
        yield LiveShop(store)


def ids(one):
    return [entry.item_id for entry in one.complements]


def entries(lists):
    return {item: [(e.item_id, e.type, e.reason) for e in one.complements] for item, one in lists.items()}

"""The graph stage: each day's deltas go to RocksDB, and their sum over the window stays in memory."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import numpy as np
import polars as pl

from pcompanion.core.arrays import where
from pcompanion.core.counts import Counts
from pcompanion.core.edges import CO_PURCHASE, EDGE_FIELDS, SOURCE, TARGET, WEIGHT, negated, restore_repeats
from pcompanion.core.items import Column, Names
from pcompanion.core.threads import pool
from pcompanion.core.window import Window
from pcompanion.streams.counting.day_blocks import DayBlocks
from pcompanion.streams.counting.deltas import Deltas
from pcompanion.streams.state.store import Batch, Store
from pcompanion.streams.state.stored_catalog import StoredCatalog, stored_names
from pcompanion.streams.state.stored_window import load_window, save_window


class Graph:
    def __init__(self, store: Store, items: Names) -> None:
        self._store = store
        self.window = load_window(store)
        self._last_expired_day = self.window.last_expired_day
        self._blocks = DayBlocks(store, items)
        self._counts, self._adder = Counts(items), ThreadPoolExecutor(1)
        self._counts.add_days(self._blocks.read({day for day in self._blocks.days if day > self._last_expired_day}))
        self._counts.recent.advance(self.window)
        self._jobs: deque[Future[Any]] = deque()
        self._has_changed = Column(items, np.bool_)

    @property
    def counts(self) -> Counts:
        """Once all that was given has been added."""
        self._wait()
        return self._counts

    def changed(self) -> np.ndarray:
        """The items whose counts have changed since the last call. It waits as `counts` does."""
        self._wait()
        items = where(self._has_changed.values)
        self._has_changed.values[items] = False
        return items

    def add(self, deltas: Deltas, window: Window, batch: Batch) -> None:
        """Takes days that are in `window`. They are added in memory while the caller goes on."""
        if window != self.window:
            self.window = window
            save_window(window, batch)
        self._wait()
        self._jobs.append(self._adder.submit(lambda: self._note(self._counts.add_days(deltas.items()))))
        self._blocks.add(deltas, batch)

    def tidy(self) -> None:
        """Subtracts and deletes the days that have left the window. It follows the commit of an `add`."""
        last_expired_day = self.window.last_expired_day
        expired = {day for day in self._blocks.days if day <= last_expired_day}
        if counted := {day for day in expired if day > self._last_expired_day}:
            self._note(self.counts.add_all(negated(block) for _, block in self._blocks.read(counted)))
        self._last_expired_day = last_expired_day
        self._jobs.append(self._adder.submit(self._counts.recent.advance, self.window))
        with self._store.batch() as batch:
            self._blocks.delete(expired, batch)
        self._blocks.fold()

    def items_in_use(self) -> Iterator[np.ndarray]:
        return (block[:, [SOURCE, TARGET]] for _, block in self._blocks.read(self._blocks.days))

    def _wait(self) -> None:
        while self._jobs:
            self._jobs.popleft().result()

    def _note(self, changed: np.ndarray) -> None:
        self._has_changed.values[changed] = True

    def edges(self) -> Iterator[pl.DataFrame]:
        """Every count as source, target, relation and count, sorted by ids."""
        names = pl.Series(self.counts.items.names, dtype=pl.String)
        by_name = names.arg_sort().to_numpy().astype(np.int32)
        rank = np.argsort(by_name)
        for part in self.counts.in_parts(by_name):
            edges = restore_repeats(self.counts.edges(part))
            edges = edges[np.argsort((rank[edges[:, SOURCE]] << 32) + rank[edges[:, TARGET]])]
            rows, relations = np.nonzero(edges[:, CO_PURCHASE:WEIGHT])
            yield pl.DataFrame(
                {
                    "source": names.gather(edges[rows, SOURCE]),
                    "target": names.gather(edges[rows, TARGET]),
                    "relation": pl.Series(EDGE_FIELDS[CO_PURCHASE:WEIGHT]).gather(relations),
                    "count": edges[rows, CO_PURCHASE + relations].astype(np.int64),
                }
            )


def catalog_and_graph(store: Store) -> tuple[StoredCatalog, Graph]:
    """They load side by side: the one needs the interpreter, and the other hardly does."""
    graph = pool.submit(Graph, store, items := stored_names(store))
    try:
        return StoredCatalog(store, items), graph.result()
    finally:
        wait([graph])  # the store must outlast it

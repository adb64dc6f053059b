"""All edges in one array, each item's side by side, with a little room behind them.

An item that outgrows its room moves to the array's end. When that is full, all close up in place, so that there is
never a second copy. With an eighth to spare in both, an edge of 28 bytes takes at most about 36.
"""

import numpy as np

from pcompanion.core.arrays import where
from pcompanion.core.compiled import inlined, loop
from pcompanion.core.edges import SOURCE, TARGET, BySource, add_edge, copy_edge, is_counted
from pcompanion.core.items import Column, Names

START, LENGTH, ROOM = range(3)
SPARE = 8
MOST_BYTES = 37  # for an edge, beyond which the room of expired ones is given back


class Adjacency:
    def __init__(self, items: Names) -> None:
        self.rows = np.empty((0, SOURCE), np.int32)  # it may move in memory, so keep no view of it across an `add`
        self.spans = Column(items, np.int64, shape=(3,))
        self.edges = self._end = 0

    def add(self, changes: BySource, totals: np.ndarray) -> None:
        """It uses `changes` up. Items' edges to themselves go to `totals`."""
        spans, sources, unknown = self.spans.values, changes.sources, np.zeros(len(changes.sources), np.int64)
        self.edges -= _add_to_known(self.rows, spans, totals, changes, unknown, np.zeros(len(spans), np.int32))
        self.edges += int(unknown.sum())
        lengths = spans[sources, LENGTH] + unknown
        has_outgrown = lengths > spans[sources, ROOM]
        rooms = lengths[has_outgrown] + lengths[has_outgrown] // SPARE
        if self._end + rooms.sum() > len(self.rows) or self.rows.nbytes > MOST_BYTES * self.edges:
            all_lengths = spans[:, LENGTH].copy()
            all_lengths[sources] = lengths
            self._close_up(spans, all_lengths)
        else:
            self._place(spans, sources[has_outgrown], rooms, self._end)
        _append(self.rows, spans, changes, unknown)

    def of(self, sources: np.ndarray) -> np.ndarray:
        spans = self.spans.values[sources]
        edges = np.empty((spans[:, LENGTH].sum(), SOURCE + 1), np.int32)
        _copy_out(self.rows, spans, sources.astype(np.int32), edges)
        return edges

    def _close_up(self, spans: np.ndarray, lengths: np.ndarray) -> None:
        items = where(lengths > 0)
        items = items[np.argsort(spans[items, START], kind="stable")]
        rooms = lengths[items] + lengths[items] // SPARE
        size = int(rooms.sum()) * (SPARE + 1) // SPARE
        self.rows.resize((max(size, len(self.rows)), SOURCE), refcheck=False)
        spans[lengths == 0] = 0
        self._place(spans, items, rooms, 0)
        self.rows.resize((size, SOURCE), refcheck=False)

    def _place(self, spans: np.ndarray, items: np.ndarray, rooms: np.ndarray, start: int) -> None:
        _move_all(self.rows.reshape(-1), spans, items, start + np.cumsum(rooms) - rooms)
        spans[items, ROOM], self._end = rooms, start + int(rooms.sum())


@loop
def _add_to_known(
    rows: np.ndarray, spans: np.ndarray, totals: np.ndarray, changes: BySource, unknown: np.ndarray, row_of: np.ndarray
) -> int:
    """Leaves each source's `unknown` changes first among its rows. Returns how many edges have come to nothing.

    `row_of` is scratch by target, and counts from 1.
    """
    deltas, ended = changes.rows, 0
    for place, source in enumerate(changes.sources):
        first, last = changes.starts[place], changes.starts[place + 1]
        for delta in range(first, last):
            row_of[deltas[delta, TARGET]] = delta + 1
        if row_of[source]:
            add_edge(deltas, row_of[source] - 1, totals, source)
            row_of[source] = 0
        start = spans[source, START]
        end = start + spans[source, LENGTH]
        for row in range(end - 1, start - 1, -1):
            found = row_of[np.uint32(rows[row, TARGET])]
            if found:
                row_of[rows[row, TARGET]] = 0
                add_edge(deltas, found - 1, rows, row)
                if not is_counted(rows, row):
                    end, ended = end - 1, ended + 1
                    copy_edge(rows, end, rows, row)
        spans[source, LENGTH] = end - start
        for delta in range(first, last):
            if row_of[deltas[delta, TARGET]]:
                row_of[deltas[delta, TARGET]] = 0
                copy_edge(deltas, delta, deltas, first + unknown[place])
                unknown[place] += 1
    return ended


@loop
def _append(rows: np.ndarray, spans: np.ndarray, changes: BySource, counts: np.ndarray) -> None:
    for place, source in enumerate(changes.sources):
        first, end = changes.starts[place], spans[source, START] + spans[source, LENGTH]
        for step in range(counts[place]):
            copy_edge(changes.rows, first + step, rows, end + step)
        spans[source, LENGTH] += counts[place]


@loop
def _move_all(words: np.ndarray, spans: np.ndarray, items: np.ndarray, starts: np.ndarray) -> None:
    """The items keep their order, so none is overwritten if those that move down go first, and the rest last first."""
    for place in range(len(items)):
        if starts[place] < spans[items[place], START]:
            _move(words, spans, items[place], starts[place])
    for place in range(len(items) - 1, -1, -1):
        if starts[place] > spans[items[place], START]:
            _move(words, spans, items[place], starts[place])


@inlined
def _move(words: np.ndarray, spans: np.ndarray, item: int, start: int) -> None:
    old, new, count = SOURCE * spans[item, START], SOURCE * start, SOURCE * spans[item, LENGTH]
    if new < old:
        for word in range(count):
            words[np.uint64(new + word)] = words[np.uint64(old + word)]
    else:
        for word in range(count - 1, -1, -1):
            words[np.uint64(new + word)] = words[np.uint64(old + word)]
    spans[item, START] = start


@loop
def _copy_out(rows: np.ndarray, spans: np.ndarray, sources: np.ndarray, edges: np.ndarray) -> None:
    end = 0
    for place, source in enumerate(sources):
        for row in range(spans[place, START], spans[place, START] + spans[place, LENGTH]):
            copy_edge(rows, row, edges, end)
            edges[end, SOURCE] = source
            end += 1

"""Changes to the counts in RocksDB, as blocks under their day. A write for each pair would be 100 times slower."""

from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np

from pcompanion.core.edges import summed
from pcompanion.core.items import Names
from pcompanion.streams.counting.deltas import Deltas, compressed, expanded
from pcompanion.streams.state.store import Batch, Store, Table, day_key, day_of

FOLD = 8  # this many blocks of a day and a level become one of the next level
MOST_FOLDED, TOP = 250_000, 255  # a block of more rows stays as it is, since the stream waits for a fold


class DayBlocks:
    def __init__(self, store: Store, items: Names) -> None:
        self._store, self._items = store, items
        self._piles: dict[tuple[int, int], list[bytes]] = defaultdict(list)  # keys, by day and level
        self._serial = 0
        for key, _ in store.scan(Table.EDGES):
            self._piles[day_of(key), key[4]].append(key)
            self._serial = max(self._serial, int.from_bytes(key[5:]))

    @property
    def days(self) -> set[int]:
        return {day for day, _ in self._piles}

    def add(self, deltas: Deltas, batch: Batch) -> None:
        for day, block in deltas.items():
            self._put(day, 0, block, batch)

    def read(self, days: Collection[int]) -> Iterator[tuple[int, np.ndarray]]:
        return ((day, self._block(key)) for (day, _), keys in self._piles.items() if day in days for key in keys)

    def delete(self, days: Collection[int], batch: Batch) -> None:
        for pile in [pile for pile in self._piles if pile[0] in days]:
            for key in self._piles.pop(pile):
                batch.delete(Table.EDGES, key)

    def fold(self) -> None:
        """Sums blocks that have piled up, which keeps the disk small and the start quick."""
        while full := [pile for pile, keys in self._piles.items() if len(keys) >= FOLD and pile[1] != TOP]:
            with self._store.batch() as batch:
                for (day, level), keys in [(pile, self._piles.pop(pile)) for pile in full]:
                    block = summed(map(self._block, keys), len(self._items))
                    for key in keys:
                        batch.delete(Table.EDGES, key)
                    if len(block):
                        self._put(day, level + 1, block, batch)

    def _put(self, day: int, level: int, block: np.ndarray, batch: Batch) -> None:
        self._serial += 1
        level = TOP if len(block) > MOST_FOLDED else level
        key = day_key(day) + bytes([level]) + self._serial.to_bytes(8)
        batch.put(Table.EDGES, key, compressed(block))
        self._piles[day, level].append(key)

    def _block(self, key: bytes) -> np.ndarray:
        return expanded(self._store.get(Table.EDGES, key) or b"")

"""Small numbers for millions of 64-bit hashes. A dict would take ten times the memory, and the time."""

import numpy as np

from pcompanion.core.arrays import NONE
from pcompanion.core.compiled import loop


class Numbering:
    def __init__(self) -> None:
        self.count = 0
        self._hashes, self._table = np.empty(0, np.uint64), np.empty(0, np.int32)

    def numbers(self, hashes: np.ndarray) -> np.ndarray:
        """One that is new gets the next."""
        if (most := self.count + len(hashes)) >= len(self._hashes):
            known, size = self._hashes[: self.count], 2 ** most.bit_length()
            self._hashes, self._table, self.count = np.empty(size, np.uint64), np.full(2 * size, NONE, np.int32), 0
            self.numbers(known)
        numbers = np.empty(len(hashes), np.int32)
        self.count = _look_up(self._table, self._hashes, self.count, hashes, numbers)
        return numbers


@loop
def _look_up(table: np.ndarray, known: np.ndarray, count: int, hashes: np.ndarray, numbers: np.ndarray) -> int:
    for row, wanted in enumerate(hashes):
        slot = np.int64(wanted) & (len(table) - 1)
        while table[slot] != NONE and known[table[slot]] != wanted:
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] == NONE:
            table[slot], known[count] = count, wanted
            count += 1
        numbers[row] = table[slot]
    return count

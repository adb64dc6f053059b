"""Each item's own purchases, views and carts, with older days counting for less."""

from collections import defaultdict

import numpy as np

from pcompanion.core.compiled import loop
from pcompanion.core.items import Column, Names
from pcompanion.core.window import Window

PURCHASES, VIEWS, CARTS = range(3)
HALF_LIVES = (2, 7, 30, 180)  # in days
_UNIT = 2**16  # fixed point, so that sums do not depend on order
_MOST_PIECES = 32


class Recent:
    def __init__(self, items: Names) -> None:
        self.window = Window(length_days=1)  # without event days, so every age is 0
        self._days: dict[int, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)
        self._sums = Column(items, np.int64, shape=(3, len(HALF_LIVES)))
        self._are_sums_old = True

    def add(self, day: int, items: np.ndarray, changes: np.ndarray) -> None:
        """`changes` has a column for each of purchases, views and carts."""
        pieces = self._days[day]
        pieces.append((items, changes))
        if len(pieces) > _MOST_PIECES:
            distinct, rows = np.unique(np.concatenate([piece[0] for piece in pieces]), return_inverse=True)
            summed = np.zeros((len(distinct), 3), np.int32)
            np.add.at(summed, rows, np.concatenate([piece[1] for piece in pieces]))
            pieces[:] = [(distinct, summed)]
        if not self._are_sums_old:
            self._sum_up(day, items, changes)

    def advance(self, window: Window) -> None:
        if window != self.window:
            self.window = window
            self._are_sums_old = True
            for day in [day for day in self._days if day <= window.last_expired_day]:
                del self._days[day]

    def sums(self, items: np.ndarray | slice = slice(None)) -> np.ndarray:
        """By item, kind and half-life. They are exact, and so is any sum of them."""
        self.digest()
        return np.maximum(self._sums.values[items], 0) / _UNIT

    def digest(self) -> None:
        if self._are_sums_old:
            self._sums.values[:], self._are_sums_old = 0, False
            for day, pieces in self._days.items():
                for piece in pieces:
                    self._sum_up(day, *piece)

    def _sum_up(self, day: int, items: np.ndarray, changes: np.ndarray) -> None:
        weights = np.rint(_UNIT * 0.5 ** (self.window.get_age(day) / np.array(HALF_LIVES))).astype(np.int64)
        if weights.any():
            _add_weighted(self._sums.values, items, changes, weights)


@loop
def _add_weighted(sums: np.ndarray, items: np.ndarray, changes: np.ndarray, weights: np.ndarray) -> None:
    for row, item in enumerate(items):
        for kind in range(3):
            for life in range(len(HALF_LIVES)):
                sums[item, kind, life] += changes[row, kind] * weights[life]

"""Finds items in a table that has a row for each, such as their lists."""

import numpy as np

from pcompanion.core.arrays import where
from pcompanion.core.compiled import loop


def rows_holding(table: np.ndarray, items: np.ndarray) -> np.ndarray:
    """The table is padded with NONE."""
    is_wanted, holds = np.zeros(len(table) + 1, np.bool_), np.zeros(len(table), np.bool_)
    if len(items):
        is_wanted[items + 1] = True
        _find(table, is_wanted, holds)
    return where(holds)


@loop
def _find(table: np.ndarray, is_wanted: np.ndarray, holds: np.ndarray) -> None:
    for row in range(len(table)):
        found = False
        for column in range(table.shape[1]):
            found |= is_wanted[np.uint32(table[row, column] + 1)]
        holds[row] = found

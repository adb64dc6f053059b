"""How a product that has hardly sold enters other lists: as the heir of better sellers that are like it."""

import numpy as np

from pcompanion.core.arrays import NONE
from pcompanion.core.best import offer
from pcompanion.core.compiled import loop
from pcompanion.core.items import Column, Names
from pcompanion.indexer.candidates import LEAST_LIKENESS, cosine
from pcompanion.indexer.holding import rows_holding
from pcompanion.indexer.sales_record import FEW_SALES

HEIRS = 2


class Heirs:
    def __init__(self, items: Names) -> None:
        self._items = items
        self.of = Column(items, np.int32, NONE, (HEIRS,))
        self._claims = Column(items, np.float64, shape=(HEIRS,))

    def admit(self, newcomers: np.ndarray, similar: np.ndarray, vectors: np.ndarray, sales: np.ndarray) -> None:
        """Each newcomer lays claim to its `similar` products. The likest and least sold hold the places."""
        _admit(self.of.values, self._claims.values, newcomers, similar, vectors, sales, self._items.hashes)

    def dismiss(self, products: np.ndarray) -> None:
        heirs, claims = self.of.values, self._claims.values
        heirs[products], claims[products] = NONE, 0
        rows = rows_holding(heirs, products)
        gone = np.isin(heirs[rows], products)
        heirs[rows], claims[rows] = np.where(gone, NONE, heirs[rows]), np.where(gone, 0, claims[rows])
        order = np.argsort(-claims[rows], axis=1, kind="stable")
        heirs[rows], claims[rows] = (np.take_along_axis(table[rows], order, axis=1) for table in (heirs, claims))


@loop
def _admit(
    heirs: np.ndarray,
    claims: np.ndarray,
    newcomers: np.ndarray,
    similar: np.ndarray,
    vectors: np.ndarray,
    sales: np.ndarray,
    hashes: np.ndarray,
) -> None:
    for place, newcomer in enumerate(newcomers):
        for elder in similar[place]:
            if elder != NONE and sales[elder] > 2 * sales[newcomer]:
                likeness, held, is_heir = cosine(vectors, newcomer, elder), np.int64(0), False
                for heir in heirs[elder]:
                    held += heir != NONE
                    is_heir |= heir == newcomer
                if likeness >= LEAST_LIKENESS and not is_heir:
                    claim = likeness / (1 + sales[newcomer] / FEW_SALES)
                    offer(heirs[elder], claims[elder], held, newcomer, claim, hashes)

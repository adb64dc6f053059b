"""The pairs that shoppers went on to buy, against which lists are learnt and judged."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from pcompanion.core.arrays import NONE


@dataclass(frozen=True)
class Truth:
    """The arrays have a row for each ordered pair."""

    queries: np.ndarray
    targets: np.ndarray
    baskets: np.ndarray
    weights: np.ndarray  # a basket of n gives 1 / (n - 1), so that every purchase counts once
    sales: np.ndarray  # of the target, earlier ones included

    @property
    def specific_weights(self) -> np.ndarray:
        """Best sellers would be bought anyway, so finding one says little about a list."""
        return self.weights / np.sqrt(np.maximum(self.sales, 1))

    def worths(self, found: np.ndarray) -> np.ndarray:
        """What finding each pair is worth. Over the `found` ones, half of all worth goes by each kind of weight."""
        plain, specific = self.weights, self.specific_weights
        return (plain + specific * plain[found].sum() / max(specific[found].sum(), 1e-9)) / 2

    def rows_of(self, queries: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The row of each of these pairs, or NONE."""
        own = pl.DataFrame({"a": self.queries, "b": self.targets}).with_row_index("row").cast(pl.Int32)
        asked = pl.DataFrame({"a": queries, "b": targets}).cast(pl.Int32)
        return asked.join(own, on=["a", "b"], how="left", maintain_order="left")["row"].fill_null(NONE).to_numpy()

    def places_in(self, queries: np.ndarray, lists: np.ndarray) -> np.ndarray:
        """Where its query's list has each pair's target, from 0, or infinity. `lists` has a row for each query."""
        rows = self.rows_of(np.repeat(queries, lists.shape[1]), lists.ravel()).reshape(lists.shape)
        places = np.full(len(self.queries), np.inf)
        places[rows[rows != NONE]] = np.nonzero(rows != NONE)[1]
        return places

    def scores(self, queries: np.ndarray, lists: np.ndarray) -> np.ndarray:
        """The share of all worth that the lists hold, less for low places, split by pair."""
        worths = self.worths(np.ones(len(self.queries), np.bool_))
        return worths / np.log2(self.places_in(queries, lists) + 2) / max(worths.sum(), 1e-9)

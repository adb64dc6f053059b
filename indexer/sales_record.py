"""What the window's net sales do not tell: whether a product is new, and how often it is refunded."""

from collections.abc import Callable

import numpy as np

from pcompanion.core.counts import Counts

FEW_SALES = 5  # with this many, a product has evidence of its own
REFUND_RATE_SMOOTHING = 3  # unrefunded sales added to the denominator, so that one refund proves little

EverSoldLookup = Callable[[np.ndarray], np.ndarray]


class SalesRecord:
    def __init__(self, counts: Counts, find_ever_sold: EverSoldLookup | None) -> None:
        """`find_ever_sold` is None for `counts` as of an earlier cut, into which it would leak later sales."""
        self._counts = counts
        self._find_ever_sold = find_ever_sold

    def find_new(self, products: np.ndarray) -> np.ndarray:
        """Return, for each of `products`, whether it has never been purchased."""
        is_new = (self._counts.sales[products] == 0) & (self._counts.refunded_sales[products] == 0)
        return is_new & ~self._find_ever_sold(products) if self._find_ever_sold else is_new

    def find_cold_start(self, products: np.ndarray) -> np.ndarray:
        """Return, for each of `products`, whether it is new or has only its first few sales in the window."""
        sales = self._counts.sales[products]
        has_few_sales = (sales > 0) & (sales + self._counts.refunded_sales[products] < FEW_SALES)
        return has_few_sales | self.find_new(products)

    def compute_refund_factors(self, products: np.ndarray) -> np.ndarray:
        """Return the score multiplier for each of `products`: 0.98 at a refund rate of 10%, and 0.13 at 80%.

        It is flat at low rates, since the counts already exclude refunded purchases.
        """
        refunded = self._counts.refunded_sales[products]
        rates = refunded / (refunded + self._counts.sales[products] + REFUND_RATE_SMOOTHING)
        return np.square(1 - np.square(rates))

"""How each product sells, and how that compares with the whole shop and with the products listed next to it."""

from bisect import bisect_left

import numpy as np
import polars as pl

from pcompanion.core.arrays import NONE, distinct, where
from pcompanion.core.catalog import Catalog
from pcompanion.core.counts import Counts
from pcompanion.core.edges import OWN_FIELDS, WEIGHT, WEIGHT_UNIT
from pcompanion.core.items import Column, Names
from pcompanion.core.recent import CARTS, PURCHASES, VIEWS
from pcompanion.indexer.sales_record import SalesRecord
from pcompanion.model import features as f

NEARBY = 32  # products on each side, in the order of ids
MONTH = 2  # of the half-lives
BEST_SELLERS_OF_TYPE = 3


class Standings:
    """What depends on the whole shop is as of the last `survey`, and moves in steps, so that lists seldom flicker."""

    def __init__(self, catalog: Catalog, counts: Counts, type_names: Names, sales_record: SalesRecord) -> None:
        self._sales_record = sales_record
        self._catalog, self._counts = catalog, counts
        self.appeal = Column(catalog.items, np.float64)  # about its share of the next purchases, less for refunds
        self.mild_appeal = Column(catalog.items, np.float64)
        self.best_of_type = Column(type_names, np.int32, NONE, (BEST_SELLERS_OF_TYPE,))
        self.id_rank = Column(catalog.items, np.int32)
        self.by_id = np.empty(0, np.int32)
        self._nearby = Column(catalog.items, np.float32, shape=(2,))
        self._features = Column(catalog.items, np.float32, shape=(f.STANDING,))
        self._revisions = Column(catalog.items, np.int32, NONE)  # of the counts from which its features were made
        self._window = counts.recent.window
        self._sorted_revision = NONE

    def _sort_ids(self) -> None:
        """Shops number their products in sequence, so neighbours by id are often of one range and one age."""
        products = where(self._catalog.exists.values)
        self.by_id = products[pl.Series(self._catalog.items.names, dtype=pl.String).gather(products).arg_sort()]
        self.id_rank.values[self.by_id] = np.arange(len(products))

    def survey(self, types: np.ndarray, length: int) -> None:
        if self._sorted_revision != self._catalog.revision:
            self._sort_ids()
        self._revisions.values[:], self._sorted_revision = NONE, self._catalog.revision
        products, prices = self.by_id, self._catalog.prices.values
        totals, recent = self._totals(products), self._counts.recent.sums(products)
        self._recent_shares = _stepped((recent.sum(axis=0) + 1) / (totals.sum(axis=0)[:, None] + 1))
        self.all_sales = float(_stepped(totals[:, PURCHASES].sum() + 1))
        known_prices = prices[products][prices[products] > 0]
        self._usual_price = _stepped(np.median(known_prices.clip(1e-9, 1e12))) if len(known_prices) else 1.0

        sales, lately = totals[:, PURCHASES], recent[:, PURCHASES]
        appeal = (lately[:, MONTH] / self._recent_shares[PURCHASES, MONTH] + sales + 1) / 2
        self._all_appeal = _stepped(appeal.sum() + 1)
        self._set_appeal(products, appeal)
        expected = _sum_nearby(sales) * self._recent_shares[PURCHASES, -1]
        self._nearby.values[products, 0] = _sum_nearby(sales == 0) / _sum_nearby(np.ones(len(sales)))
        self._nearby.values[products, 1] = np.log((_sum_nearby(lately[:, -1]) + 1) / (expected + 1))

        stocked = products[self._catalog.available.values[products]]
        self.by_appeal = stocked[np.lexsort((self._catalog.items.hashes[stocked], -self.appeal.values[stocked]))]
        places = places_within(types[self.by_appeal])
        top = places < BEST_SELLERS_OF_TYPE
        self.best_of_type.values[:] = NONE
        self.best_of_type.values[types[self.by_appeal[top]], places[top]] = self.by_appeal[top]
        self.best_sellers = fillers(self.by_appeal, places, length)

    def admit(self, products: np.ndarray, types: np.ndarray, length: int) -> None:
        """Makes do for products that came or changed since the last survey."""
        self._revisions.values[products], has_fillers = NONE, np.isin(self.best_sellers, products).any()
        products, names = products[self._catalog.exists.values[products]], self._catalog.items.names
        by_id, named = self.by_id.data, names.__getitem__
        places = np.array([bisect_left(by_id, names[one], key=named) for one in products.tolist()], np.int32)
        self.id_rank.values[products] = places
        self._nearby.values[products] = self._nearby.values[self.beside(products, 0)[:, 0]]
        self._set_appeal(products, (self._counts.sales[products] + 1) / 2)
        stocked = products[self._catalog.available.values[products]]
        self.by_appeal = np.concatenate([self.by_appeal, stocked[~np.isin(stocked, self.by_appeal, kind="table")]])
        if has_fillers or len(self.best_sellers) <= 2 * length:  # else lists might come out short
            stocked = self.by_appeal[self._catalog.available.values[self.by_appeal]]
            self.best_sellers = fillers(stocked, places_within(types[stocked]), length)

    def beside(self, products: np.ndarray, reach: int) -> np.ndarray:
        """For each, the products around it in the order of ids. In an empty catalog a draft has only itself."""
        places = self.id_rank.values[products, None] + np.arange(-reach, reach + 1)
        return (self.by_id if len(self.by_id) else products).take(places, mode="clip")

    def features(self, products: np.ndarray) -> np.ndarray:
        """A row for every item. These products' are as of now."""
        made_from, revisions = self._revisions.values, self._counts.revisions.values
        if self._window != self._counts.recent.window:
            made_from[:] = NONE
            self._window = self._counts.recent.window
        if len(old := distinct(products[made_from[products] != revisions[products]])):
            self._features.values[old] = self._of(old)
            made_from[old] = revisions[old]
        return self._features.values

    def _set_appeal(self, products: np.ndarray, purchases: np.ndarray) -> None:
        appeal = purchases / self._all_appeal * self._sales_record.compute_refund_factors(products)
        self.appeal.values[products] = appeal
        self.mild_appeal.values[products] = appeal**0.125

    def _of(self, products: np.ndarray) -> np.ndarray:
        totals, prices = self._totals(products), self._catalog.prices.values[products]
        trends = np.log((self._counts.recent.sums(products) + 1) / (totals[:, :, None] * self._recent_shares + 1))
        standing, usual = np.empty((len(products), f.STANDING), np.float32), self._usual_price
        standing[:, [f.SALES, f.VIEWS, f.CARTS]] = np.log1p(totals)
        standing[:, f.COMPANY] = np.log1p(self._counts.company()[products])
        weights = np.maximum(self._counts.totals.values[products, WEIGHT], 0) / WEIGHT_UNIT
        standing[:, f.SMALL_BASKETS] = np.log((weights + 0.5) / (totals[:, PURCHASES] + 2))
        standing[:, f.UNSOLD] = totals[:, PURCHASES] == 0
        standing[:, f.PRICE] = (np.log(np.where(prices > 0, prices, usual)) - np.log(usual)).clip(-7, 7)
        standing[:, [f.UNSOLD_NEARBY, f.TREND_NEARBY]] = self._nearby.values[products]
        standing[:, f.TRENDS :] = np.column_stack(
            [trends[:, PURCHASES], trends[:, VIEWS, : f.VIEW_TRENDS], trends[:, CARTS, 1]]
        )
        return standing

    def _totals(self, products: np.ndarray) -> np.ndarray:
        return np.maximum(self._counts.totals.values[products][:, OWN_FIELDS], 0).astype(np.int64)


def _stepped(values: np.ndarray) -> np.ndarray:
    """To the nearest eighth of a doubling."""
    return 2 ** (np.rint(8 * np.log2(values)) / 8)


def _sum_nearby(values: np.ndarray) -> np.ndarray:
    sums, places = np.concatenate([[0], np.cumsum(values)]), np.arange(len(values))
    return sums[np.minimum(places + NEARBY + 1, len(values))] - sums[np.maximum(places - NEARBY, 0)]


def fillers(ranked: np.ndarray, places_in_type: np.ndarray, length: int) -> np.ndarray:
    """The first of `ranked` that suffice to fill any list, whichever type and product it must leave out."""
    return ranked[places_in_type <= length][: 2 * length + 2]


def places_within(keys: np.ndarray) -> np.ndarray:
    """How many earlier entries have the same key."""
    return pl.DataFrame({"key": keys}).select(pl.int_range(pl.len()).over("key")).to_series().to_numpy()

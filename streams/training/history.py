"""The stored sessions in time order, to be counted as of any cut: the live counts already hold the latest purchases."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl
from tqdm import tqdm

from pcompanion.core.arrays import where
from pcompanion.core.catalog import Catalog
from pcompanion.core.counts import Counts
from pcompanion.core.edges import CO_PURCHASE, SOURCE, TARGET, WEIGHT, WEIGHT_UNIT
from pcompanion.core.events import NOBODY
from pcompanion.core.settings import Settings
from pcompanion.core.window import Window
from pcompanion.indexer.product_types import ProductTypes
from pcompanion.indexer.ranker import Ranker
from pcompanion.model.card import Moment
from pcompanion.model.labels import Labels, label_pairs
from pcompanion.model.one_way import are_among, backward_types
from pcompanion.model.truth import Truth
from pcompanion.model.weights import Model
from pcompanion.streams.counting.pairs import count_pairs
from pcompanion.streams.counting.repeats import BASKET, AccountKind, classify_accounts, count_all_repeats
from pcompanion.streams.counting.sessions import Sessions
from pcompanion.streams.state.stored_catalog import StoredCatalog
from pcompanion.streams.training.session_order import order_sessions

HIDDEN_SHARE = 0.1
VISITS_AT_ONCE = 100_000
IS_BOUGHT = pl.col("last_purchase").is_not_null()


@dataclass(frozen=True)
class History:
    """Time is told in baskets: sessions that bought two or more catalog products."""

    settings: Settings
    catalog: Catalog
    types: ProductTypes
    products: np.ndarray  # by the hashes of their ids
    visits: pl.DataFrame  # with sessions and users numbered by `order_sessions`, not hashed
    moments: pl.DataFrame  # the start and the tie-break of each basket

    @classmethod
    def of(cls, catalog: StoredCatalog) -> History:
        settings, products = catalog.store.settings, where(catalog.exists.values)
        is_bought = IS_BOUGHT & pl.col("product").is_in(pl.Series(products).implode())
        is_basket, is_first = pl.col("is_basket"), pl.col("session").is_first_distinct()
        visits = (
            order_sessions(Sessions(catalog.store, catalog).history(), catalog.items.hashes)
            .with_columns(is_basket=is_bought.sum().over("session").is_between(2, settings.max_bought))
            .with_columns(baskets_before=(is_basket & is_first).cum_sum().cast(pl.Int32) - is_basket)
        )
        moments = visits.filter(is_basket & is_first).select("start", "tie_break")
        by_hash = products[np.argsort(catalog.items.hashes[products])]
        return cls(settings, catalog, ProductTypes(catalog), by_hash, visits.drop("tie_break"), moments)

    @property
    def baskets(self) -> int:
        return len(self.moments)

    def baskets_until(self, moment: Moment) -> int:
        start = pl.col("start")
        tie_break = pl.col("tie_break")
        return len(self.moments.filter((start < moment[0]) | ((start == moment[0]) & (tie_break <= moment[1]))))

    def split(self, cut: int) -> tuple[History, History]:
        """The first `cut` baskets, and the rest. Sessions without a basket go with the next one."""
        before, moments = pl.col("baskets_before"), self.moments
        row = self.visits["baskets_before"].search_sorted(cut, side="left")
        return (
            replace(self, visits=self.visits[:row], moments=moments[:cut]),
            replace(self, visits=self.visits[row:].with_columns(before - cut), moments=moments[cut:]),
        )

    def hiding(self, random: np.random.Generator) -> History:
        """As if a tenth of the products were new, and nobody had seen them yet."""
        hidden = random.choice(self.products, int(HIDDEN_SHARE * len(self.products)), replace=False)
        return replace(self, visits=self.visits.filter(~pl.col("product").is_in(pl.Series(hidden).implode())))

    def without_outliers(self) -> History:
        return replace(self, visits=self.visits.filter(~self._is_outlier()))

    def get_tail_without_outliers(self, cut: int) -> History:
        """Return the part after `cut` baskets, without the sessions that are outliers in the whole history."""
        tail = self.split(cut)[1]
        return replace(tail, visits=tail.visits.filter(~self._is_outlier().tail(len(tail.visits))))

    @cached_property
    def sales(self) -> np.ndarray:
        products = self.visits.filter(IS_BOUGHT)["product"].to_numpy()
        return np.bincount(products, minlength=len(self.catalog.items))

    @cached_property
    def backward(self) -> np.ndarray:
        """Rows of two types, of which the first goes with the second, but not the second with the first."""
        is_in_catalog = pl.col("product").is_in(pl.Series(self.products).implode())
        bought = self.visits.filter(IS_BOUGHT, is_in_catalog, ~self._is_outlier())
        products = bought["product"].to_numpy()
        return backward_types(
            bought.select(
                "session",
                chosen=pl.min_horizontal("first_cart", "last_purchase"),
                type=self.types.of.values[products],
                price=self.catalog.prices.values[products],
            )
        )

    def chances(self) -> np.ndarray:
        """For each product, the baskets that hold it."""
        products = self.visits.filter(IS_BOUGHT & pl.col("is_basket"))["product"].to_numpy()
        return np.bincount(products, minlength=len(self.catalog.items)) * self.catalog.exists.values

    def counts(self) -> Counts:
        return self._counted(pl.repeat(True, len(self.visits), eager=True), Counts(self.catalog.items))

    def labels_and_counts(self) -> tuple[Labels, Counts]:
        """The labels leave out what outliers bought. The counts are whole, as the live ones are."""
        is_outlier, types, products = self._is_outlier(), self.types, self.products
        counts = self._counted(~is_outlier, Counts(self.catalog.items))
        labels = label_pairs(counts, products, types.of.values[products], types.given.values[products], self.backward)
        return labels, self._counted(is_outlier, counts)

    def truth(self, earlier_sales: np.ndarray, backward: np.ndarray) -> Truth:
        """The co-purchases that a list may hold."""
        edges, types, given = self.counts().edges(self.products), self.types.of.values, self.types.given.values
        a, b = edges[:, SOURCE], edges[:, TARGET]
        may_hold = self.catalog.available.values[b] & (types[b] != given[a]) & ~are_among(a, b, types, backward)
        edges = edges[may_hold & (edges[:, WEIGHT] > 0)]
        a, b, weights = edges[:, SOURCE], edges[:, TARGET], edges[:, WEIGHT] / WEIGHT_UNIT
        return Truth(a, b, edges[:, CO_PURCHASE], weights, (earlier_sales + self.sales)[b])

    def sum_by_basket(self, truth: Truth, pair_values: np.ndarray) -> np.ndarray:
        """Distribute each pair's value over the baskets that hold the pair, by their weights, and sum per basket.

        `pair_values` has one element for each pair of `truth`. Baskets without a non-zero value are omitted.
        """
        pairs = pl.DataFrame({"product": truth.queries, "target": truth.targets, "value": pair_values})
        purchases = (
            self.visits.filter(IS_BOUGHT)
            .select("session", "product", size=pl.len().over("session"))
            .filter(pl.col("size").is_between(2, self.settings.max_bought))
        )
        weight = 1 / (pl.col("size") - 1)
        return (
            purchases.join(pairs.filter(pl.col("value") != 0), on="product")
            .join(purchases, left_on=["session", "target"], right_on=["session", "product"], how="semi")
            .with_columns(pl.col("value") * weight / weight.sum().over("product", "target"))
            .group_by("session")
            .agg(pl.sum("value"))
            .sort("session")["value"]
            .to_numpy()
        )

    def ranker(self, model: Model, counts: Counts) -> Ranker:
        return Ranker(self.catalog, self.types, counts, model, self.settings.list_shape).ready()

    def _counted(self, wanted: pl.Series, counts: Counts) -> Counts:
        starts = self.visits["session"].ne_missing(self.visits["session"].shift()).arg_true().cast(pl.Int64).to_numpy()
        bounds = [*starts[np.flatnonzero(np.diff(starts // VISITS_AT_ONCE, prepend=-1))].tolist(), len(wanted)]

        purchases = self.visits.filter(wanted, IS_BOUGHT | pl.col("is_refunded"), pl.col("user") != NOBODY)
        purchases = purchases.select(*BASKET, "product", "day", "is_refunded")

        def blocks() -> Iterator[tuple[int, np.ndarray]]:
            for start, end in tqdm(list(pairwise(bounds)), "Counts", leave=False, disable=None):
                sessions = self.visits[start:end].filter(wanted[start:end])
                yield from count_pairs(sessions, len(counts.items), self.settings).items()
            yield from count_all_repeats(purchases, len(counts.items), self.settings.max_bought)

        counts.add_days(blocks())
        counts.recent.advance(Window(self.settings.window_days).add_days(self.visits["day"].unique()))
        return counts

    def _is_outlier(self) -> pl.Series:
        """For each visit, whether its session or its shopper bought far more than others do."""
        sessions = self.visits.filter(IS_BOUGHT).group_by("session").agg(pl.col("user").max(), size=pl.len())
        users = sessions.filter(pl.col("user") != NOBODY).group_by("user").agg(pl.col("size").sum())
        large = sessions.filter(pl.col("size") > 1).filter(_IS_LARGE)
        heavy = sessions.join(users.filter(_IS_HEAVY), on="user", how="semi")
        # With a third of all purchases, only automated accounts are outliers: guests may share any other id.
        if 3 * heavy["size"].sum() >= sessions["size"].sum():
            purchases = self.visits.lazy().filter(IS_BOUGHT).select(*BASKET, "product")
            accounts = classify_accounts(
                purchases.join(heavy.lazy(), on="session", how="semi").collect(), self.settings.max_bought
            )
            heavy = heavy.join(accounts.filter(kind=int(AccountKind.AUTOMATED)), on="user", how="semi")
        return self.visits["session"].is_in(pl.concat([large, heavy])["session"].implode())


# Tukey's fences. Shoppers differ far more than baskets do, so theirs is drawn on logarithms.
_LOW, _MEDIAN, _HIGH = (pl.col("size").quantile(share) for share in (0.25, 0.5, 0.75))
_IS_LARGE = pl.col("size") > pl.max_horizontal(_HIGH + 1.5 * (_HIGH - _LOW), 3 * _MEDIAN, 20)
_IS_HEAVY = pl.col("size") > pl.max_horizontal(_HIGH * (_HIGH / _LOW) ** 2, 10 * _MEDIAN)

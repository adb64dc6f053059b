"""Everything that finds and describes candidates under one model, kept in step with the catalog and the counts."""

from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

import numpy as np
import polars as pl

from pcompanion.core.arrays import NONE, chunks, where
from pcompanion.core.catalog import Catalog
from pcompanion.core.counts import Counts
from pcompanion.core.settings import ListShape
from pcompanion.core.threads import THREADS, side_by_side
from pcompanion.indexer.candidates import NEIGHBOURS_BY_ID, Offer, ShopArrays, gather
from pcompanion.indexer.description import Facts, describe
from pcompanion.indexer.dual_space import DualSpace
from pcompanion.indexer.heirs import Heirs
from pcompanion.indexer.holding import rows_holding
from pcompanion.indexer.lookalikes import Lookalikes, terms_of
from pcompanion.indexer.product_types import ProductTypes
from pcompanion.indexer.sales_record import SalesRecord
from pcompanion.indexer.space import Space
from pcompanion.indexer.standings import Standings
from pcompanion.indexer.transitions import Transitions
from pcompanion.indexer.type_indexes import BUILT_AT_ONCE
from pcompanion.model.features import Part
from pcompanion.model.text import bags_of_words
from pcompanion.model.weights import CompanionWeights, Model, on_grid

STEP = 1024  # products handled before the stream gets its turn
TYPES, NEAREST_OF_TYPE = 6, 3
DUALS_PER_PLACE = 3
# Taking stock passes over the catalog. It is done at once where that is small, or a twentieth has changed.
SMALL_CATALOG, PRODUCTS_PER_CHANGE = 2048, 20


class Candidates(NamedTuple):
    starts: np.ndarray  # query q has the rows from starts[q] to starts[q + 1]
    queries: np.ndarray
    targets: np.ndarray
    parts: np.ndarray  # that found it
    features: np.ndarray


class Scope(NamedTuple):
    """What lists may hold."""

    allowed: np.ndarray  # by item
    barred_types: np.ndarray  # by query: its own type, or NONE
    fillers: np.ndarray  # best sellers, for where nothing else is found
    most_fillers: int
    length: int


class Sources:
    """Run `build` and `survey` first. They yield between steps, so a live stream need not wait for them."""

    def __init__(
        self,
        catalog: Catalog,
        types: ProductTypes,
        counts: Counts,
        model: Model,
        shape: ListShape,
        sales_record: SalesRecord,
    ) -> None:
        self.catalog, self.types, self.counts, self.shape = catalog, types, counts, shape
        self.sales_record = sales_record
        self._companion = model.companion
        self.space, self.duals = Space(catalog, types, model.product2vec), DualSpace(catalog.items, model.dual)
        self.lookalikes = Lookalikes(catalog)
        self.standings = Standings(catalog, counts, types.names, sales_record)
        self._heirs = Heirs(catalog.items)
        self._came_in_survey: list[np.ndarray] | None = None
        self._has_stock, self._changes = False, 0  # products that have changed since it was taken

    def build(self) -> Iterator[None]:
        for products in chunks(where(self.catalog.exists.values), 4 * THREADS * STEP):
            self._read(products)
            yield

    def survey(self) -> Iterator[None]:
        """Catches up with what depends on the whole catalog and its sales."""
        yield from self.take_stock()
        heirs, self._came_in_survey = Heirs(self.catalog.items), []
        newcomers = self._select_cold_start(where(self.catalog.exists.values))
        for products in chunks(self.types.in_order(newcomers), 4 * STEP):
            yield
            self._admit(heirs, products)
        for products in self._came_in_survey:
            heirs.dismiss(products)
            self._admit(heirs, products)
        self._heirs, self._came_in_survey = heirs, None

    def take_stock(self) -> Iterator[None]:
        """The survey's first part, without which nothing can be ranked."""
        standings, self._changes = self.standings, 0
        yield from self.space.index_all(self.counts)
        self.swap(self._companion)
        self.lookalikes.survey()
        if self._has_stock and len(standings.by_id) > BUILT_AT_ONCE:
            yield
        standings.survey(self.types.of.values, self.shape.length)
        self.duals.index(standings.by_appeal, standings.appeal.values * self.counts.rarity)
        self._has_stock = True

    def swap(self, companion: CompanionWeights | None) -> None:
        """No vector and no index of products changes."""
        self._companion = companion
        self.transitions = Transitions(
            companion, self.types.names, self.space.in_stock.types, self.space.type_centres()
        )

    def follow_catalog(self, rewritten: np.ndarray, changed: np.ndarray) -> np.ndarray:
        """Embeds and indexes at once. Returns the products that the `changed` ones are now heirs of."""
        self._read(rewritten)
        self._changes += len(changed)
        if not self._has_stock:  # it is still being built
            self.space.index(changed, self.counts.sales)
            return changed[:0]
        if len(self.standings.by_id) <= SMALL_CATALOG + PRODUCTS_PER_CHANGE * self._changes:
            for _ in self.take_stock():
                pass
        else:
            self._make_do(rewritten, changed, may_be_found=True)
        if self._came_in_survey is not None:
            self._came_in_survey.append(changed)
        self._heirs.dismiss(changed)
        self._admit(self._heirs, changed)
        return rows_holding(self._heirs.of.values, changed)

    def glance_at(self, products: np.ndarray) -> None:
        """Follows a draft's coming or going. It is never in stock, so no other list sees it."""
        self._read(products)
        self._make_do(products, products, may_be_found=False)

    def settle(self) -> None:
        """After this, several threads may ask for candidates at once."""
        self.counts.digest()
        self.standings.features(np.empty(0, np.int32))

    def projected(self, queries: np.ndarray, types: int, each: int) -> tuple[np.ndarray, np.ndarray]:
        """P-Companion's answer: each query's complementary types, and the nearest products of each of them."""
        own, given = self.types.of.values[queries], self.types.given.values[queries]
        chosen = self.transitions.complementary_types(own, given, types)
        points = on_grid(self.space.vectors(queries)[:, None] * self.transitions.projectors[chosen])
        nearest = self.space.in_stock.nearest(points.reshape(-1, points.shape[2]), chosen.ravel(), each)
        return chosen, nearest.reshape(len(queries), types, each)

    @property
    def usual_scope(self) -> Scope:
        length = self.shape.length
        return Scope(
            self.catalog.available.values, self.types.given.values, self.standings.best_sellers, length, length
        )

    def candidates(self, queries: np.ndarray, scope: Scope | None = None) -> Candidates:
        scope = scope or self.usual_scope
        shop, similar = self._shop(scope), self.space.similar_sold(queries)
        dual_inputs = self.duals.as_queries(queries, similar, self.space)
        found = gather(shop, queries, similar, self._offers(queries, dual_inputs, scope), scope.length)
        facts = Facts(
            totals=self.counts.totals.values,
            company=self.counts.company(),
            all_sales=self.standings.all_sales,
            id_rank=self.standings.id_rank.values,
            prices=self.catalog.prices.values,
            standings=self.standings.features(np.concatenate([queries, found.targets])),
            duals=self.duals.steps.values,
            dual_inputs=dual_inputs,
            type_bases=self.transitions.bases,
            type_places=self.transitions.places,
            projectors=self.transitions.projectors,
        )
        features = describe(shop, facts, queries, found)
        return Candidates(found.starts, np.repeat(queries, np.diff(found.starts)), found.targets, found.parts, features)

    def _offers(self, queries: np.ndarray, dual_inputs: np.ndarray, scope: Scope) -> list[Offer]:
        standings, length, interleaved = self.standings, scope.length, self.shape.types
        each = max(NEAREST_OF_TYPE, ceil(length / interleaved) if interleaved else 0)
        types, nearest = self.projected(queries, max(TYPES, interleaved), each)
        best_of_types = np.where(types.T[:, :, None] == NONE, NONE, standings.best_of_type.values[types.T])
        whole = {
            Part.PROJECTION: nearest.reshape(len(queries), types.shape[1] * each),
            Part.TYPE_TRANSITION: np.concatenate(best_of_types, axis=1),
            Part.IDS_AND_PRICES: standings.beside(queries, NEIGHBOURS_BY_ID),
        }
        duals = DUALS_PER_PLACE * length  # twice as many are sought, since some will be of the query's own type
        return [
            *(Offer(part, items, items.shape[1]) for part, items in whole.items()),
            Offer(Part.DUAL_EMBEDDINGS, self.duals.complements(dual_inputs, 2 * duals), duals),
            Offer(Part.BEST_SELLERS, np.tile(scope.fillers, (len(queries), 1)), scope.most_fillers),
        ]

    def _shop(self, scope: Scope) -> ShopArrays:
        counts = self.counts
        return ShopArrays(
            hashes=self.catalog.items.hashes,
            available=scope.allowed,
            types=self.types.of.values,
            given_types=scope.barred_types,
            vectors=self.space.steps.values,
            sales=counts.sales,
            rarity=counts.rarity,
            appeal=self.standings.mild_appeal.values,
            edges=counts.pairs.rows,
            spans=counts.pairs.spans.values,
            strongest=counts.strongest(),
            heirs=self._heirs.of.values,
            terms=self.lookalikes.terms,
            holders=self.lookalikes.holders,
        )

    def _read(self, products: np.ndarray) -> None:
        def read(part: np.ndarray) -> pl.DataFrame:
            bags = bags_of_words(texts := self.catalog.texts(part))
            self.space.embed(part, bags)
            self.duals.embed(part, bags)
            return terms_of(texts)

        for source in (self.space, self.duals, self.lookalikes):
            source.forget(products)
        parts = chunks(products[self.catalog.exists.values[products]], 4 * STEP)
        for part, terms in zip(parts, side_by_side(read, parts), strict=True):
            self.lookalikes.read(part, terms)

    def _make_do(self, rewritten: np.ndarray, changed: np.ndarray, may_be_found: bool) -> None:
        """Gives changed products what they need until the next survey, at a cost that goes by their number."""
        self.space.index(changed, self.counts.sales)
        self.lookalikes.admit(rewritten, may_be_found)
        self.standings.admit(changed, self.types.of.values, self.shape.length)
        transitions = self.transitions
        if len(transitions.bases) != len(self.types.names) or transitions.in_stock is not self.space.in_stock.types:
            self.swap(self._companion)

    def _select_cold_start(self, products: np.ndarray) -> np.ndarray:
        return products[self.catalog.available.values[products] & self.sales_record.find_cold_start(products)]

    def _admit(self, heirs: Heirs, products: np.ndarray) -> None:
        sales = self.counts.sales
        parts = chunks(self._select_cold_start(products), STEP)
        for part, similar in zip(parts, side_by_side(self.space.similar_sold, parts), strict=True):
            heirs.admit(part, similar, self.space.steps.values, sales)

"""Ranks a product's complements under one model, from the catalog and the counts as they now stand."""

from collections.abc import Iterator
from enum import IntEnum
from itertools import chain
from typing import NamedTuple

import numpy as np

from pcompanion.core.arrays import NONE, chunks, where
from pcompanion.core.catalog import Catalog
from pcompanion.core.counts import Counts
from pcompanion.core.settings import ListShape
from pcompanion.core.threads import side_by_side
from pcompanion.indexer.lookalikes import is_near_copy
from pcompanion.indexer.newcomers import make_room, places_for
from pcompanion.indexer.picks import Picks, Scored, interleaved, varied
from pcompanion.indexer.product_types import ProductTypes
from pcompanion.indexer.rulebook import Rulebook
from pcompanion.indexer.sales_record import EverSoldLookup, SalesRecord
from pcompanion.indexer.sources import Candidates, Scope, Sources
from pcompanion.model import features as f
from pcompanion.model.one_way import are_among
from pcompanion.model.weights import BOUNDARY, Model

# What is left of the score of a main product in its accessory's list, and of a near-copy that was never bought with
# the query though both have enough sales. For newer copies the fusion learns what this shop's customers do.
BACKWARD, SHUNNED_COPY, ENOUGH_SALES = 0.001, 0.05, 20
SAME_RANGE, WELL_BORROWED = 0.25, 3.0  # a cosine of titles, and a feature that means one basket in fifty
# From this many purchases on, a pair is worth at least so much for each thousandth of the query's baskets. That is
# about a third of what a fusion gives where it has met such pairs.
PROOF, PROVEN_WORTH = 9, 0.003
WELL_INHERITED = 3.9  # as a feature: one basket in twenty
MIN_LEADING_REFUND_FACTOR = 0.5  # below it, a product gets no turn when types are interleaved
FILLERS_PER_PLACE = 5  # under filters, which few candidates of the other sources may pass
PART = 256  # lists for a thread; their candidates fit into its cache
LIFTED = 0.2  # a type without complements also has some within the boundary, but with no lift


class Reason(IntEnum):
    BOUGHT_TOGETHER = 0
    SIMILAR_ITEMS_BOUGHT_TOGETHER = 1
    COMPLEMENTARY_TYPE = 2
    NEW = 3
    POPULAR = 4
    SAME_RANGE = 5
    BROWSED_TOGETHER = 6
    PINNED = 7


class Ranking(NamedTuple):
    """A row for each query. A short list is padded with the target NONE."""

    targets: np.ndarray
    scores: np.ndarray
    reasons: np.ndarray

    def with_pins(self, row: int, pins: list[tuple[int, int]]) -> Ranking:
        """Puts complements at their positions in one list, or last. A pin takes the score of the entry below it."""
        length, positions = self.targets.shape[1], dict[int, int]()
        for position, complement in sorted(pins, key=lambda pin: pin[0]):
            positions.setdefault(complement, position)
        columns = (column[row].tolist() for column in self)
        entries = [one for one in zip(*columns, strict=True) if one[0] != NONE and one[0] not in positions]
        while entries and len(entries) + len(positions) > length:  # a newcomer keeps its place while it can
            sellers = [place for place, one in enumerate(entries) if one[2] != Reason.NEW and place]
            del entries[sellers[-1] if sellers else -1]
        place = -1
        for complement, position in list(positions.items())[:length]:
            place = min(max(place + 1, position - 1), len(entries))
            score = entries[min(place, len(entries) - 1)][1] if entries else 1.0
            entries.insert(place, (complement, score, Reason.PINNED))
        for column, values in zip(self, zip(*entries, strict=True), strict=False):
            column[row, : len(values)] = values
        return self


class Ranker:
    def __init__(
        self,
        catalog: Catalog,
        types: ProductTypes,
        counts: Counts,
        model: Model,
        shape: ListShape,
        find_ever_sold: EverSoldLookup | None = None,
    ) -> None:
        """Without `find_ever_sold`, as in training and evaluation, only `counts` say which products have sold."""
        self.model = model
        self._sales_record = SalesRecord(counts, find_ever_sold)
        self.sources = Sources(catalog, types, counts, model, shape, self._sales_record)

    def ready(self, with_heirs: bool = True) -> Ranker:
        """Builds and surveys in one go."""
        for _ in chain(self.sources.build(), self.sources.survey() if with_heirs else self.sources.take_stock()):
            pass
        return self

    def swap(self, model: Model) -> None:
        """Takes a model with the same embeddings."""
        self.model = model
        self.sources.swap(model.companion)

    def rank(self, queries: np.ndarray) -> Ranking:
        parts = list(self.rankings(chunks(queries, PART) or [queries], Rulebook()))
        return Ranking(*map(np.concatenate, zip(*parts, strict=True)))

    def rankings(self, parts: list[np.ndarray], rules: Rulebook) -> Iterator[Ranking]:
        """Later ones are made meanwhile, so nothing that they read may change until the last has been taken."""
        self.sources.settle()
        scope = self.sources.usual_scope
        scope = scope._replace(barred_types=rules.barred_types(scope.barred_types))
        return side_by_side(lambda queries: self._rank(queries, rules, scope), parts)

    def _rank(self, queries: np.ndarray, rules: Rulebook, scope: Scope) -> Ranking:
        found, types = self.sources.candidates(queries, scope), self.sources.types.of.values
        scores = self.scores(found)
        if rules.blocks:
            scores[rules.are_blocked(found.queries, found.targets, types)] = 0
        ranking = self._ranking(found, self.pick(found, scores))
        for row in where(ranking.targets[:, -1] == NONE) if rules.blocks else ():
            self._refill(ranking, row, queries[row], rules, scope.barred_types[queries[row]])
        for row in where(np.isin(queries, list(rules.pins))) if rules.pins else ():
            ranking.with_pins(row, rules.pins[queries[row]])
        return ranking

    def rank_together(self, queries: np.ndarray, allowed: np.ndarray, length: int) -> Ranking:
        """One list, of the `allowed` items. An item's scores add up, and the highest gives its reason."""
        by_appeal, no_types = self.sources.standings.by_appeal, np.full(len(allowed), NONE, np.int32)
        fillers = by_appeal[allowed[by_appeal]][: FILLERS_PER_PLACE * length]
        found = self.sources.candidates(queries, Scope(allowed, no_types, fillers, len(fillers), length))
        scores = self._discounted(found, self.scores(found))
        order = np.lexsort((self.sources.catalog.items.hashes[found.queries], -scores, found.targets))
        firsts = np.flatnonzero(np.diff(found.targets[order], prepend=NONE))
        merged = Candidates(np.array([0, len(firsts)]), *(column[order[firsts]] for column in found[1:]))
        sums = np.add.reduceat(scores[order], firsts) if len(firsts) else scores
        return self._ranking(merged, self._pick(merged, sums, length))

    def same_range(self, products: np.ndarray) -> np.ndarray:
        """The products whose titles are much like any of these."""
        found = self.sources.candidates(products)
        return found.targets[found.features[:, f.WORDS] >= SAME_RANGE]

    def scores(self, found: Candidates) -> np.ndarray:
        """The fusion's, but no less than a pair's own purchases prove.

        A fusion that has only met weak counts, or purchases that follow views, does not know what strong ones mean.
        """
        scores = self.model.fusion.scores(found.features)
        self._remove_cold_start_boost(found, scores)
        if self.model.companion:  # untrained, it puts such pairs first anyway
            rows = np.flatnonzero(found.features[:, f.OWN_COUNT] > np.log1p(PROOF))
            counts, shares = np.expm1(
                [found.features[rows, f.OWN_COUNT], found.features[rows, f.OWN_SHARE]], dtype=np.float64
            )
            sales = self.sources.counts.sales[found.targets[rows]]
            proven = PROVEN_WORTH * shares * (1 - np.sqrt(PROOF / counts)) / np.sqrt(np.sqrt(sales + 5.0))
            scores[rows] = np.maximum(scores[rows], proven)
        return scores

    def pick(self, found: Candidates, scores: np.ndarray) -> Picks:
        return self._pick(found, self._discounted(found, scores), self.sources.shape.length)

    def _remove_cold_start_boost(self, found: Candidates, scores: np.ndarray) -> None:
        """A model learns `UNSOLD` from new products, but it is also set after refunds and after sales expire."""
        rows = np.flatnonzero(found.features[:, f.TARGET_STANDING + f.UNSOLD])
        if len(rows := rows[~self._sales_record.find_new(found.targets[rows])]):
            features = found.features[rows]
            features[:, f.TARGET_STANDING + f.UNSOLD] = 0
            scores[rows] = np.minimum(scores[rows], self.model.fusion.scores(features))

    def _refill(self, ranking: Ranking, row: int, query: int, rules: Rulebook, barred_type: int) -> None:
        """The rules have struck out too many of its candidates, so they are sought among the rest."""
        types, stocked = self.sources.types.of.values, self.sources.standings.by_appeal
        is_out = ~rules.left_for(np.array([query]), types)[stocked] | (types[stocked] == barred_type)
        rest = stocked[~is_out & (stocked != query) & self.sources.catalog.available.values[stocked]]
        if len(rest) > np.count_nonzero(ranking.targets[row] != NONE):
            allowed = np.isin(np.arange(len(types)), rest)
            refilled = self.rank_together(np.array([query], np.int32), allowed, ranking.targets.shape[1])
            for column, values in zip(ranking, refilled, strict=True):
                column[row] = values[0]

    def _ranking(self, found: Candidates, picks: Picks) -> Ranking:
        filled = picks.rows != NONE
        targets, reasons = np.full_like(picks.rows, NONE), np.zeros_like(picks.rows)
        targets[filled] = found.targets[picks.rows[filled]]
        reasons[filled] = self._reasons(found.features[picks.rows[filled]], targets[filled])
        return Ranking(targets, picks.scores, reasons)

    def _are_backward(self, found: Candidates) -> np.ndarray:
        return are_among(found.queries, found.targets, self.sources.types.of.values, self.sources.transitions.backward)

    def _discounted(self, found: Candidates, scores: np.ndarray) -> np.ndarray:
        scores = scores * self._sales_record.compute_refund_factors(found.targets)
        scores[self._are_backward(found)] *= BACKWARD
        scores[self._shunned_copies(found)] *= SHUNNED_COPY
        return scores

    def _pick(self, found: Candidates, scores: np.ndarray, length: int) -> Picks:
        sources, shape, features = self.sources, self.sources.shape, found.features
        hashes, types = sources.catalog.items.hashes, sources.types.of.values[found.targets]
        is_inferred = sources.types.given.values[found.targets] == NONE
        scored = Scored(found.starts, found.targets, scores, hashes[found.targets], types, is_inferred)
        if shape.types or shape.type_threshold:
            may_lead = (features[:, f.TYPE_DISTANCE] <= (shape.type_threshold or np.inf)) & ~self._are_backward(found)
            may_lead &= self._sales_record.compute_refund_factors(found.targets) >= MIN_LEADING_REFUND_FACTOR
            picks = interleaved(scored, may_lead, shape.types or length, length)
        else:
            is_of_a_kind = (features[:, f.SAME_TYPE] > 0) | (is_inferred & (features[:, f.PHRASES] > 0))
            picks = varied(scored, is_of_a_kind & (features[:, f.OWN_COUNT] > 0), sources.lookalikes.terms, length)
        if shape.new_share and len(scores):
            places = places_for(hashes[found.queries.take(found.starts[:-1], mode="clip")], shape.new_share, length)
            is_new = self._sales_record.find_new(found.targets)
            make_room(picks, scored, is_new, features[:, f.INHERITED] >= WELL_INHERITED, places)
        return picks

    def _shunned_copies(self, found: Candidates) -> np.ndarray:
        """Their rows. They may be of any type, since catalogs file colours apart."""
        features, sales = found.features, self.sources.counts.sales
        copies = np.flatnonzero(is_near_copy(features[:, f.WORDS], features[:, f.PHRASES]))
        chances = np.minimum(sales[found.queries[copies]], sales[found.targets[copies]])
        return copies[(features[copies, f.OWN_COUNT] == 0) & (chances >= ENOUGH_SALES)]

    def _reasons(self, features: np.ndarray, targets: np.ndarray) -> np.ndarray:
        borrowed = np.maximum(features[:, f.BORROWED], features[:, f.INHERITED])
        has_maker = features[:, f.BRAND] + features[:, f.FIRST_WORD] > 0  # else a shared colour would make a range
        first_that_holds = [
            (Reason.BOUGHT_TOGETHER, features[:, f.OWN_COUNT] > 0),
            (Reason.NEW, self._sales_record.find_new(targets)),
            (Reason.SIMILAR_ITEMS_BOUGHT_TOGETHER, borrowed >= WELL_BORROWED),
            (Reason.SAME_RANGE, features[:, f.WORDS] >= np.where(has_maker, SAME_RANGE, 2 * SAME_RANGE)),
            (Reason.COMPLEMENTARY_TYPE, (features[:, f.TYPE_DISTANCE] < BOUNDARY) & (features[:, f.DUAL] > LIFTED)),
            (Reason.BROWSED_TOGETHER, features[:, f.CART_SHARE] + features[:, f.VIEW_SHARE] > 1),
            (Reason.SIMILAR_ITEMS_BOUGHT_TOGETHER, (borrowed > 0) | (features[:, f.DUAL] > 1)),
        ]
        reasons, conditions = zip(*first_that_holds, strict=True)
        return np.select(conditions, reasons, Reason.POPULAR)

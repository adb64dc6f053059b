"""Which pairs are complements, and which are substitutes, from the three counts.

The paper drops every co-purchase that was ever co-viewed, which on a real clickstream leaves almost none.
Here a pair is a substitute only if it is bought together far less often than its views together would suggest.
"""

from dataclasses import dataclass
from functools import cached_property

import faiss
import numpy as np
import polars as pl
from scipy.sparse import csr_array

from pcompanion.core.arrays import NONE, groups
from pcompanion.core.counts import Counts
from pcompanion.core.edges import AFTER_VIEW, CO_PURCHASE, CO_VIEW, SOURCE, TARGET, WEIGHT, WEIGHT_UNIT
from pcompanion.model.one_way import are_among
from pcompanion.model.text import Bags
from pcompanion.model.weights import unit

NEIGHBOURS = 5
MIN_VIEWS = 2
FACTORS = 32


@dataclass(frozen=True)
class Labels:
    """Products are rows of the arrays that the labels were made from."""

    complements: np.ndarray  # (query, complement)
    weights: np.ndarray  # in which a large basket counts for less
    pmi: np.ndarray  # the logarithm of how much more often than by chance they were bought together
    substitutes: np.ndarray  # (viewed, preferred)
    substitute_strengths: np.ndarray
    sales: np.ndarray

    @cached_property
    def strengths(self) -> np.ndarray:
        """Best sellers are in every basket: left whole, they would be all that a hinge loss learns."""
        return self.weights / np.sqrt(np.maximum(self.sales[self.complements[:, 1]], 1))


def label_pairs(
    counts: Counts, products: np.ndarray, types: np.ndarray, given_types: np.ndarray, backward: np.ndarray
) -> Labels:
    """`given_types` is NONE where the type of one of `products` is inferred. `backward` types are no complements."""
    row_of = np.full(len(counts.items), NONE, np.int32)
    row_of[products] = np.arange(len(products))
    totals, partners = counts.totals.values[products], np.zeros(len(products))
    sales, views = totals[:, CO_PURCHASE], totals[:, CO_VIEW]
    # Shoppers view complements together too, and then buy each at its usual rate. Of substitutes they buy one.
    conversion = np.minimum((sales + 1) / (views + 1), 1)

    def sorted_out(sources: np.ndarray) -> tuple[np.ndarray, ...]:
        edges = counts.edges(sources)
        edges = edges[row_of[edges[:, TARGET]] != NONE]
        pairs = np.column_stack([row_of[edges[:, SOURCE]], row_of[edges[:, TARGET]]])
        (a, b), viewed = pairs.T, edges[:, CO_VIEW] + edges[:, AFTER_VIEW]
        is_rival = edges[:, CO_PURCHASE] < 0.5 * viewed * conversion[a] * conversion[b]
        same_type = (given_types[a] == given_types[b]) & (given_types[a] != NONE)
        is_substitute = (viewed >= MIN_VIEWS) & (is_rival | same_type)
        is_complement = (edges[:, WEIGHT] > 0) & ~is_substitute & ~same_type & ~are_among(a, b, types, backward)
        # Shoppers also browse across types without buying, so two known types must agree.
        is_substitute &= same_type | (given_types[a] == NONE) | (given_types[b] == NONE)
        partners[:] += np.bincount(a, edges[:, CO_PURCHASE], len(products))
        bought = edges[is_complement]
        return pairs[is_complement], *bought[:, [CO_PURCHASE, WEIGHT]].T, pairs[is_substitute], viewed[is_substitute]

    parts = map(sorted_out, counts.in_parts(products) or [products])
    complements, together, weights, substitutes, viewed = map(np.concatenate, zip(*parts, strict=True))
    shares = weights / WEIGHT_UNIT
    return Labels(
        complements,
        # The plain count is steadier than the weight, but belongs to the largest baskets. This lies between them.
        np.sqrt(shares * together * shares.sum() / max(together.sum(), 1)),
        np.log(together * partners.sum() / (partners[complements[:, 0]] * partners[complements[:, 1]])),
        substitutes,
        viewed / np.sqrt(views[substitutes[:, 1]] + 1),
        sales,
    )


def similar_products(labels: Labels, bags: Bags, types: np.ndarray) -> np.ndarray:
    """Each product's most similar ones, padded with NONE.

    Substitutes come first. Shops with orders only have none, so the rest are products of the same type
    with like text and like purchases.
    """
    purchases, texts = _purchase_profiles(labels).astype(np.float32), bags.text_vectors()
    found = [
        pl.DataFrame(
            {"a": labels.substitutes[:, 0], "b": labels.substitutes[:, 1], "rank": -labels.substitute_strengths}
        )
    ]
    for _, members in groups(types):
        members, profiles = members.astype(np.int32), np.column_stack([texts[members], purchases[members]])
        _, nearest = faiss.knn(profiles, profiles, min(NEIGHBOURS + 1, len(members)), faiss.METRIC_INNER_PRODUCT)
        rows, ranks = np.indices(nearest.shape).reshape(2, -1)
        found.append(pl.DataFrame({"a": members[rows], "b": members[nearest.ravel()], "rank": ranks.astype(float)}))
    best = (
        pl.concat(found)
        .filter(pl.col("a") != pl.col("b"))
        .sort("rank", "a", "b")
        .unique(["a", "b"], keep="first", maintain_order=True)
        .with_columns(place=pl.int_range(pl.len()).over("a"))
        .filter(pl.col("place") < NEIGHBOURS)
    )
    neighbours = np.full((len(types), NEIGHBOURS), NONE)
    neighbours[best["a"].to_numpy(), best["place"].to_numpy()] = best["b"].to_numpy()
    return neighbours


def _purchase_profiles(labels: Labels) -> np.ndarray:
    """Low-rank rows of the complement matrix: near for products bought with the same things, short for rare ones."""
    size, (a, b) = len(labels.sales), labels.complements.T
    matrix = csr_array((np.sqrt(labels.strengths / np.sqrt(labels.sales[a])), (a, b)), shape=(size, size))
    basis = np.random.default_rng(0).normal(size=(size, min(FACTORS, size)))
    for _ in range(3):  # subspace iteration
        basis = np.linalg.qr(matrix.T @ (matrix @ basis)).Q
    return unit(matrix @ basis) * (labels.sales / (labels.sales + 5))[:, None]

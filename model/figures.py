"""How good a recommender's lists are, by the pairs that shoppers went on to buy. docs/evaluating.md defines them."""

import msgspec
import numpy as np

from pcompanion.core.arrays import NONE
from pcompanion.model.truth import Truth

TOP_TYPES = 3


class Figures(msgspec.Struct):
    hit_at: list[float]  # for K from 1 to the lists' length
    type_hit_at_3: float
    recall: float
    specific_recall: float
    score: float
    coverage: float
    diversity: float


def figures(truth: Truth, queries: np.ndarray, lists: np.ndarray, types: np.ndarray, in_stock: int) -> Figures:
    """Over the pairs of the sorted `queries`. `lists` has a row for each of them, and `types` for each item."""
    asked = np.isin(truth.queries, queries)
    places = truth.places_in(queries, lists)[asked]
    baskets, weights, specific = truth.baskets[asked], truth.weights[asked], truth.specific_weights[asked]
    listed_types = np.where(lists == NONE, NONE, types[lists])
    is_first_of_type = ~np.tril(listed_types[:, :, None] == listed_types[:, None, :], -1).any(axis=2) & (lists != NONE)
    top_types = np.where(is_first_of_type & (is_first_of_type.cumsum(axis=1) <= TOP_TYPES), listed_types, NONE)
    rows = np.searchsorted(queries, truth.queries[asked])
    has_type = (top_types[rows] == types[truth.targets[asked], None]).any(axis=1)
    recall, specific_recall = (float(np.average(np.isfinite(places), weights=one)) for one in (weights, specific))
    return Figures(
        hit_at=[float(np.average(places <= place, weights=baskets)) for place in range(lists.shape[1])],
        type_hit_at_3=float(np.average(has_type, weights=baskets)),
        recall=recall,
        specific_recall=specific_recall,
        score=(recall * specific_recall) ** 0.5,
        coverage=len(np.unique(lists[lists != NONE])) / in_stock,
        diversity=float(is_first_of_type.sum(axis=1).mean()),
    )

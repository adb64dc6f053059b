"""Dual embeddings (arXiv 2211.14982): skip-gram with negative sampling on pairs bought together.

As in fastText, a product's vector is the sum of its words' vectors and one of its own.
"""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array, hstack
from torch import Tensor, nn
from torch.nn.functional import embedding, embedding_bag, softplus

from pcompanion.core.arrays import NONE
from pcompanion.model.card import Recipe
from pcompanion.model.descent import array, descend
from pcompanion.model.labels import Labels
from pcompanion.model.text import Bags
from pcompanion.model.weights import DualWeights

FEWEST_SALES, MOST_PRODUCTS = 3, 200_000  # for a vector of its own
HALF_TRUST_SALES = 20
MOST_PAIRS = 4_000_000
BATCH_PAIRS, BATCH_QUERIES, SHARED_NEGATIVES = 32_768, 512, 2000
EPOCHS, FEWEST_STEPS, MOST_STEPS = 10, 150, 1200
LEARNING_RATE = 1e-2


def skip_gram_pairs(labels: Labels, neighbours: np.ndarray, recipe: Recipe, random: np.random.Generator) -> csr_array:
    """The weight of each (query, complement), without weak pairs and with synthetic ones from similar products."""
    kept = labels.pmi >= recipe.least_pmi
    pairs, weights = _thinned(labels.complements[kept], labels.weights[kept], random)
    # If a sheet goes with a queen mattress, it goes with a twin mattress too.
    chosen = np.flatnonzero(random.random(len(pairs)) < recipe.synthetic_share)
    synthetic, rows, side = pairs[chosen], np.arange(len(chosen)), random.integers(2, size=len(chosen))
    synthetic[rows, side] = neighbours[synthetic[rows, side], random.integers(neighbours.shape[1], size=len(chosen))]
    is_pair = (synthetic != NONE).all(axis=1) & (synthetic[:, 0] != synthetic[:, 1])
    pairs, weights = np.concatenate([pairs, synthetic[is_pair]]), np.concatenate([weights, weights[chosen[is_pair]]])
    return csr_array((weights.astype(np.float32), tuple(pairs.T)), shape=(len(neighbours),) * 2)


def _thinned(pairs: np.ndarray, weights: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Of too many pairs, a sample of the light ones stands for all of them."""
    least = weights.min(initial=1)
    while np.minimum(weights / least, 1).sum() > MOST_PAIRS:
        least *= 1.5
    kept = random.random(len(weights)) < weights / least
    return pairs[kept], np.maximum(weights[kept], least)


def train_dual(
    bags: Bags,
    ids: np.ndarray,
    sales: np.ndarray,
    given_types: np.ndarray,
    pairs: csr_array,
    recipe: Recipe,
    random: np.random.Generator,
) -> DualWeights:
    """All arguments have a row for each product. `ids` are hashes, in rising order."""
    uses = bags.matrix.sum(axis=0)
    words = np.flatnonzero(uses > 1)
    known = np.sort(np.argsort(-sales, kind="stable")[: min(np.count_nonzero(sales >= FEWEST_SALES), MOST_PRODUCTS)])
    # A term moves the faster the more it tells: a rare word, or the id of a product with many sales.
    rates = np.concatenate([np.log1p(len(ids) / uses[words]) / 5, (sales / (sales + HALF_TRUST_SALES))[known]])
    own = diags_array(np.ones(len(ids))).tocsc()[:, known]
    terms = csr_array(hstack([bags.evened()[:, words], own]) @ diags_array(rates), dtype=np.float32)
    sides = nn.ParameterList(0.03 * torch.randn(len(rates), recipe.dimensions) for _ in ("in", "out"))

    def vectors(side: int, products: np.ndarray) -> Tensor:
        rows = terms[products]
        columns, starts = torch.tensor(rows.indices).long(), torch.tensor(rows.indptr[:-1]).long()
        return embedding_bag(columns, sides[side], starts, mode="sum", per_sample_weights=torch.tensor(rows.data))

    as_query, as_target = pairs.sum(axis=1), pairs.sum(axis=0) / max(pairs.sum(), 1e-9)
    queries = np.flatnonzero(as_query)
    per_epoch = min(max(pairs.nnz // BATCH_PAIRS, len(queries) // BATCH_QUERIES, 1), max(len(queries), 1))
    batches, shift = _batches(queries, per_epoch, random), np.log(recipe.negatives)
    # A batch shares its negatives, each weighted to stand for its share of them all. Best sellers are always among
    # them: drawn by chance, their noise would drown the small lifts that decide a list.
    odds = np.minimum(as_target * SHARED_NEGATIVES, 1)

    def loss() -> Tensor:
        batch, negatives = next(batches), np.flatnonzero(random.random(len(odds)) < odds)
        bought = pairs[batch].tocoo()
        targets, places = np.unique(np.concatenate([negatives, bought.col]), return_inverse=True)
        inputs, outputs = vectors(0, batch), embedding(torch.tensor(places), vectors(1, targets))
        # With the shift, a dot product comes to be the logarithm of the pair's lift.
        near = (embedding(torch.tensor(bought.row).long(), inputs) * outputs[len(negatives) :]).sum(dim=1) - shift
        far = inputs @ outputs[: len(negatives)].T - shift
        may_pair = (given_types[batch, None] != given_types[negatives]) | (given_types[negatives] == NONE)
        by_chance = (
            softplus(far) * torch.tensor(may_pair) @ torch.tensor(as_target[negatives] / odds[negatives]).float()
        )
        return (
            torch.tensor(bought.data) @ softplus(-near) + recipe.negatives * torch.tensor(as_query[batch]) @ by_chance
        )

    if len(queries) and len(rates):
        penalty = {"weight_decay": 2 * recipe.shrinkage / per_epoch, "decoupled_weight_decay": False}
        steps = int(np.clip(EPOCHS * per_epoch, FEWEST_STEPS, MOST_STEPS))
        descend(sides, loss, steps, LEARNING_RATE, "Dual embeddings", [{"params": list(sides), **penalty}])
    learnt = (np.stack([array(side) for side in sides], axis=1) * rates[:, None, None]).astype(np.float16)
    return DualWeights(bags.words[words], learnt[: len(words)], ids[known], learnt[len(words) :])


def _batches(queries: np.ndarray, per_epoch: int, random: np.random.Generator) -> Iterator[np.ndarray]:
    while True:
        yield from np.array_split(random.permutation(queries), per_epoch)

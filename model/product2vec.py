"""Product2vec (section 4.1 of the P-Companion paper): from a product's text to a vector near its substitutes'."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn.functional import normalize

from pcompanion.core.arrays import NONE
from pcompanion.model.descent import array, descend, hinge
from pcompanion.model.labels import NEIGHBOURS
from pcompanion.model.text import DIMENSIONS, Bags
from pcompanion.model.weights import Product2vecWeights

BATCH = 256
EPOCHS, FEWEST_STEPS, MOST_STEPS = 5, 60, 1500
LEARNING_RATE = 1e-3
TEXT_PULL = 2.0


class Product2vec(nn.Module):
    def __init__(self, word_vectors: np.ndarray) -> None:
        super().__init__()
        self.words = nn.EmbeddingBag.from_pretrained(torch.tensor(word_vectors).float(), freeze=False, mode="sum")
        self.first, self.second, self.third = (nn.Linear(DIMENSIONS, DIMENSIONS) for _ in range(3))
        self.norm = nn.BatchNorm1d(DIMENSIONS)
        # Training starts from the plain text vector.
        nn.init.zeros_(self.third.weight)
        nn.init.zeros_(self.third.bias)

    def forward(self, bags: csr_array) -> Tensor:
        """Equation 1, added to its input."""
        features = normalize(self.words(torch.tensor(bags.indices).long(), torch.tensor(bags.indptr[:-1]).long()))
        hidden = torch.tanh(self.second(torch.tanh(self.norm(self.first(features)))))
        return normalize(features + self.third(hidden))

    @torch.no_grad()
    def weights(self, words: np.ndarray) -> Product2vecWeights:
        first = nn.utils.fuse_linear_bn_eval(self.first.eval(), self.norm.eval())
        layers = (first, self.second, self.third)
        return Product2vecWeights(
            words,
            array(self.words.weight),
            array(torch.stack([layer.weight.T for layer in layers])),
            array(torch.stack([layer.bias for layer in layers])),
        )


def attend(products: Tensor, neighbours: Tensor, present: Tensor) -> Tensor:
    """Equation 2: each product's neighbours, averaged with attention."""
    likeness = torch.einsum("pd,pnd->pn", products, neighbours).masked_fill(~present, -torch.inf)
    return torch.einsum("pn,pnd->pd", likeness.softmax(dim=1), neighbours)


def train_product2vec(
    bags: Bags, neighbours: np.ndarray, types: np.ndarray, random: np.random.Generator
) -> Product2vecWeights:
    word_vectors = bags.word_vectors()
    network = Product2vec(word_vectors)
    text_vectors = bags.text_vectors()
    anchors = np.flatnonzero(neighbours[:, 0] != NONE)
    by_type = np.argsort(types, kind="stable")
    type_start, type_size = np.searchsorted(types[by_type], types)[:, None], np.bincount(types)[types, None]

    def loss() -> Tensor:
        """Equation 3, and a pull towards the text. Without that pull and the negatives from a product's own type,
        each type shrinks to a point, and the projection has no brand or model left to match."""
        products = random.choice(anchors, BATCH)
        near, far = neighbours[products], random.integers(len(types), size=(BATCH, NEIGHBOURS))
        far[::2] = by_type[type_start[products[::2]] + far[::2] % type_size[products[::2]]]
        vectors = network(bags.matrix[np.column_stack([products, near, far]).ravel()]).view(BATCH, -1, DIMENSIONS)
        own, near_vectors, far_vectors = vectors.split([1, NEIGHBOURS, NEIGHBOURS], dim=1)
        own = own[:, 0]
        similar = attend(own, near_vectors, torch.tensor(near != NONE))
        unlike = normalize(attend(own, far_vectors, torch.ones(far.shape, dtype=torch.bool)))
        drift = hinge(own, torch.tensor(text_vectors[products]), 1)
        return (hinge(own, similar, 1) + hinge(own, unlike, -1) + TEXT_PULL * drift).mean()

    if len(anchors) and len(bags.words):
        steps = int(np.clip(EPOCHS * len(anchors) / BATCH, FEWEST_STEPS, MOST_STEPS))
        descend(network, loss, steps, LEARNING_RATE, "Product2vec")
    return network.weights(bags.words)

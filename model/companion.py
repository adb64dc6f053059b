"""Type transition and item projection, trained jointly (sections 4.2 to 4.4 of the P-Companion paper)."""

from dataclasses import fields, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, embedding

from pcompanion.model.descent import array, descend, hinge
from pcompanion.model.labels import Labels
from pcompanion.model.text import DIMENSIONS
from pcompanion.model.weights import CompanionWeights

TYPE_DIMENSIONS = 64
ITEM_SHARE = 0.8  # the paper's α
DROPOUT = 0.1
BATCH, LARGEST_BATCH = 1024, 4096
TYPES_PER_DECOY, MOST_DECOYS = 100, 512
EPOCHS, FEWEST_STEPS, MOST_STEPS = 10, 200, 2000
LEARNING_RATE, FINE_TUNING_RATE = 1e-2, 2e-3


class Companion(nn.Module):
    def __init__(self, start: CompanionWeights) -> None:
        super().__init__()
        self._start = start
        names = [one.name for one in fields(start) if one.name not in ("types", "centres", "backward")]
        self.arrays = nn.ParameterDict({name: torch.tensor(getattr(start, name)).float() for name in names})

    def complementary_base(self, types: Tensor) -> Tensor:
        """Equations 4 and 5."""
        w = self.arrays
        hidden = torch.relu(embedding(types, w["as_query"]) @ w["encoder"] + w["encoder_bias"])
        return dropout(hidden, DROPOUT, self.training) @ w["decoder"] + w["decoder_bias"]

    def forward(self, query: Tensor, query_type: Tensor, target: Tensor, target_type: Tensor, label: Tensor) -> Tensor:
        """Equation 9, the joint loss."""
        w = self.arrays
        complement_type = embedding(target_type, w["as_complement"])
        projected = query * (complement_type @ w["projection"] + w["projection_bias"])  # equation 7
        item_loss = hinge(projected, target, label)
        type_loss = hinge(self.complementary_base(query_type), complement_type, label)
        return (ITEM_SHARE * item_loss + (1 - ITEM_SHARE) * type_loss).mean()

    def decoy_loss(self, query_type: Tensor, decoys: Tensor) -> Tensor:
        """Equation 6 for the nearest of some random types. Among thousands, a single one is too easy a negative."""
        bases, places = self.complementary_base(query_type), embedding(decoys, self.arrays["as_complement"])
        with torch.no_grad():
            nearest = (places.square().sum(dim=1) - 2 * bases @ places.T).argmin(dim=1)
        return (1 - ITEM_SHARE) * hinge(bases, embedding(nearest, places), -1).mean() / 2

    def weights(self) -> CompanionWeights:
        return replace(self._start, **{name: array(values) for name, values in self.arrays.items()})


def random_companion(types: np.ndarray, centres: np.ndarray, random: np.random.Generator) -> CompanionWeights:
    def normal(*shape: int, scale: float = TYPE_DIMENSIONS**-0.5) -> np.ndarray:
        return random.normal(0, scale, shape).astype(np.float32)

    full, half = TYPE_DIMENSIONS, TYPE_DIMENSIONS // 2
    return CompanionWeights(
        types,
        centres,
        as_query=normal(len(centres), full),
        as_complement=normal(len(centres), full),
        encoder=normal(full, half),
        encoder_bias=np.zeros(half, np.float32),
        decoder=normal(half, full),
        decoder_bias=np.zeros(full, np.float32),
        projection=normal(full, DIMENSIONS),
        projection_bias=np.ones(DIMENSIONS, np.float32),
        backward=np.empty((0, 2), np.uint64),
    )


def train_companion(
    start: CompanionWeights,
    vectors: np.ndarray,
    types: np.ndarray,
    labels: Labels,
    random: np.random.Generator,
    learning_rate: float,
) -> CompanionWeights:
    """`types` gives each product's row in the arrays of `start`. Product2vec's `vectors` stay as they are."""
    network, vector_of, type_of = Companion(start), torch.as_tensor(vectors), torch.tensor(types).long()
    cumulative = np.cumsum(labels.strengths)
    batch = int(np.clip(len(start.types) // 8, BATCH, LARGEST_BATCH))
    decoys = min(len(start.types) // TYPES_PER_DECOY, MOST_DECOYS)
    label = torch.tensor([1, -1]).repeat_interleave(batch)
    substitutes = min(batch // 8, len(labels.substitutes))

    def loss() -> Tensor:
        complements = labels.complements[np.searchsorted(cumulative, random.uniform(0, cumulative[-1], batch))]
        # Substitutes are the paper's negatives. Most shops have too few, so the rest are pairs met by chance:
        # one pair's query with another's complement.
        negatives = np.column_stack([complements[:, 0], np.roll(complements[:, 1], 1)])
        negatives[:substitutes] = random.choice(labels.substitutes, substitutes)
        a, b = torch.tensor(np.concatenate([complements, negatives])).long().T
        joint = network(vector_of[a], type_of[a], vector_of[b], type_of[b], label)
        if decoys < 2:
            return joint
        return joint + network.decoy_loss(type_of[a[:batch]], torch.randint(len(start.types), (decoys,)))

    steps = int(np.clip(EPOCHS * len(cumulative) / batch, FEWEST_STEPS, MOST_STEPS))
    descend(network, loss, steps, learning_rate, "P-Companion")
    return network.weights()

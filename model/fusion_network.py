"""Learns the fusion by Poisson regression, from candidates and what was bought afterwards."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pcompanion.model.descent import array, descend
from pcompanion.model.features import NO_PART, Part, features_of
from pcompanion.model.fusion import HIDDEN, PRIOR, FusionWeights, untrained_fusion

BATCH, STEPS, LEARNING_RATE = 2048, 1200, 1e-2
DECAY, DECAY_PURCHASES = 6.0, 1000  # that weight decay suits so many purchases, and more need less


class Examples(NamedTuple):
    """In `chances` later baskets of its query, each candidate brought the worth `outcomes`."""

    features: np.ndarray
    parts: np.ndarray  # that found it
    chances: np.ndarray
    outcomes: np.ndarray


def fit_fusion(examples: Examples, random: np.random.Generator, without: Part = NO_PART) -> FusionWeights:
    """The `without` parts give it neither candidates nor features."""
    features, parts, chances, outcomes = examples
    is_found = (parts & ~without.value) != 0
    chances, outcomes = chances * is_found, outcomes * is_found
    is_heard = ~np.isin(np.arange(len(PRIOR)), features_of(without))
    prior = PRIOR * is_heard
    if not outcomes.any():
        return untrained_fusion(prior)
    # Most candidates have few chances and no outcome, so rows are drawn by how much they can teach.
    exposure = chances**0.7
    odds = (outcomes / outcomes.sum() + exposure / exposure.sum()) / 2
    drawn = random.choice(len(odds), (STEPS, BATCH), p=odds)
    usual = features[drawn[:25].ravel()].astype(np.float64)
    centre, spread = usual.mean(axis=0), usual.std(axis=0)
    scale = np.where(is_heard & (spread > 1e-6), 1 / (spread + 0.02), 0)
    level = np.log(outcomes.sum() / (chances @ np.exp(features @ prior)))
    shortage = DECAY_PURCHASES / max(outcomes.sum(), 1)
    decay = DECAY * shortage ** (0.8 if shortage < 1 else 0.25)  # much more would leave only the prior
    noise = min(0.3 * decay**0.5, 0.7)  # in the inputs, it keeps a small shop's network from learning single baskets

    network, batches = _Network(len(prior)), iter(drawn)
    centre_, scale_, prior_ = (torch.tensor(values).float() for values in (centre, scale, prior))

    def loss() -> Tensor:
        rows = next(batches)
        raw = torch.tensor(features[rows])
        inputs = (raw - centre_) * scale_ + noise * (scale_ > 0) * torch.randn_like(raw)
        log_rate = network(inputs) + raw @ prior_ + level
        tries, worth = torch.tensor(np.stack([chances[rows], outcomes[rows]]) / (odds[rows] * outcomes.sum())).float()
        # Past e³ the exponential goes on as a line, so that one wild row cannot overflow.
        rate = log_rate.clamp(max=3).exp() * (1 + torch.relu(log_rate - 3))
        return (tries * rate - worth * log_rate).mean()

    descend(network, loss, STEPS, LEARNING_RATE, "Fusion", network.decaying(decay), steepest=1.0)
    linear, hidden = array(network.linear.weight)[0] * scale, array(network.hidden.weight).T * scale[:, None]
    arrays = (
        np.stack([features.min(axis=0), features.max(axis=0)]),
        linear + prior,
        hidden,
        array(network.hidden.bias) - centre @ hidden,
        array(network.output.weight)[0],
        array(network.linear.bias) - centre @ linear + level,
    )
    return FusionWeights(*(np.ascontiguousarray(values, np.float32) for values in arrays))


class _Network(nn.Module):
    """What training adds to the prior."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.linear, self.hidden = nn.Linear(features, 1), nn.Linear(features, HIDDEN)
        self.output = nn.Linear(HIDDEN, 1, bias=False)
        for values in (self.linear.weight, self.linear.bias):
            nn.init.zeros_(values)
        nn.init.normal_(self.output.weight, std=0.01)

    def forward(self, inputs: Tensor) -> Tensor:
        return (self.linear(inputs) + self.output(torch.relu(self.hidden(inputs))))[:, 0]

    def decaying(self, decay: float) -> list[dict[str, object]]:
        weights = [self.linear.weight, self.hidden.weight, self.hidden.bias, self.output.weight]
        return [{"params": weights, "weight_decay": decay}, {"params": [self.linear.bias]}]

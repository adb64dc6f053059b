"""What is known about a model without its weights."""

from typing import Literal

import msgspec

UNTRAINED = "untrained"
# A basket's sort key: its start in µs, then a uniform 64-bit tie-break, since a file of dates gives many one start.
Moment = tuple[int, int]
BEFORE_ALL = (-(2**62), 0)


class Recipe(msgspec.Struct, frozen=True):
    """The settings of the dual embeddings, which `train --tune` searches. Successors inherit them."""

    dimensions: int = 64
    negatives: int = 30  # for each pair
    shrinkage: float = 1.0  # the penalty on their squares
    least_pmi: float = -1.5  # pairs below it are left out
    synthetic_share: float = 0.05


class Verdict(msgspec.Struct, frozen=True):
    """How a model and its parent did on the latest baskets, which neither had learnt from."""

    baskets: int = 0
    score: float = 0.0
    parent_score: float = 0.0


class Card(msgspec.Struct, frozen=True):
    name: str = UNTRAINED
    parent: str | None = None  # the model that it beat
    kind: Literal["trained", "fine-tuned"] = "trained"
    baskets: int = 0  # that it learnt from
    learnt_until: Moment = BEFORE_ALL  # the last of them
    embedding: str = UNTRAINED  # the model with which its indexed vectors were trained
    embedding_baskets: int = 0  # that model's `baskets` and `learnt_until`
    embedding_until: Moment = BEFORE_ALL
    recipe: Recipe = Recipe()
    verdict: Verdict = Verdict()
    # What the tie-break of `learnt_until` hashes. Release 0.1.0 used the session id, an order that cannot be rebuilt.
    tie_break: Literal["session", "content"] = "session"

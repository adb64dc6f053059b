"""The best few of many items, inside compiled loops."""

import numpy as np

from pcompanion.core.compiled import inlined


@inlined
def offer(
    items: np.ndarray, scores: np.ndarray, held: np.int64, item: int | np.int32, score: float, hashes: np.ndarray
) -> np.int64:
    """Puts `item` in its place among the `held` best so far, if it has one. Returns how many are held now.

    Callers start from np.int64(0): for a literal 0, Numba would compile a second copy.
    """
    if held < len(items):
        held += 1
    elif not _is_better(item, score, items[-1], scores[-1], hashes):
        return held
    place, one = np.uint64(held - 1), np.uint64(1)  # unsigned, since a signed index is first checked for its sign
    while place > 0 and _is_better(item, score, items[place - one], scores[place - one], hashes):
        items[place], scores[place] = items[place - one], scores[place - one]
        place -= one
    items[place], scores[place] = item, score
    return held


@inlined
def _is_better(item: int | np.int32, score: float, other: int, other_score: float, hashes: np.ndarray) -> bool:
    return score > other_score or (score == other_score and hashes[item] < hashes[other])

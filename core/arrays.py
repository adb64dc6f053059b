"""What NumPy lacks, or does slowly, for arrays of item numbers."""

from itertools import pairwise

import numpy as np
import numpy.typing as npt

NONE = -1  # in an array of item or type numbers


def where(mask: npt.ArrayLike) -> np.ndarray:
    """The numbers of the rows that are true."""
    return np.flatnonzero(mask).astype(np.int32)


def distinct(numbers: np.ndarray) -> np.ndarray:
    """As `np.unique`, whose hash table is many times slower than this sort."""
    numbers = np.sort(numbers)
    return numbers[np.concatenate([[True], numbers[1:] != numbers[:-1]])[: len(numbers)]]


def chunks(numbers: np.ndarray, size: int) -> list[np.ndarray]:
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]


def groups(keys: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each distinct key, with the positions that hold it."""
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    starts = np.flatnonzero(np.diff(keys, prepend=keys[:1] - 1))
    bounds = pairwise([*starts.tolist(), len(keys)])
    return [(key, order[start:end]) for key, (start, end) in zip(keys[starts].tolist(), bounds, strict=True)]


def rows_in(known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where the sorted `known` has each of `wanted`, or NONE."""
    places = np.searchsorted(known, wanted)
    return np.where(places < np.searchsorted(known, wanted, side="right"), places, NONE)


def pair_keys(firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Each pair as one number, which sorts as the pairs do."""
    return (firsts.astype(np.int64) << 32) + seconds

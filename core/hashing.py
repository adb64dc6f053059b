"""The one hash that is stored or picks a partition. XXH3 is fixed by its specification, so it never changes."""

from collections.abc import Iterable

import numpy as np
from xxhash import xxh3_64_intdigest


def stable_hash(text: str) -> int:
    return xxh3_64_intdigest(text.encode())


def stable_hashes(texts: Iterable[str]) -> np.ndarray:
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, texts)), np.uint64)


def partitions_of(hashes: np.ndarray, partitions: int) -> np.ndarray:
    """Each partition has a range of hashes."""
    return ((hashes >> 32) * partitions >> 32).astype(np.int32)


def hash_keys(*hashes: np.ndarray) -> list[bytes]:
    """Return a storage key for each row of the uint64 columns `hashes`. Big-endian, so keys sort as hashes do."""
    return np.column_stack(hashes).astype(">u8").view(f"V{8 * len(hashes)}").ravel().tolist()

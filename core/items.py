"""Item ids as small numbers, so that everything known about items can be held in arrays."""

import math
from collections.abc import Callable, Iterable
from itertools import filterfalse, repeat

import numpy as np
import numpy.typing as npt
import polars as pl

from pcompanion.core.arrays import NONE, where
from pcompanion.core.hashing import stable_hash, stable_hashes

FEW_NAMES = 2000
COPY_ROWS = 4096
LARGE_ARRAY_BYTES = 1 << 20
MAX_MMAP_THRESHOLD_BYTES = 32 << 20  # glibc serves any larger request with mmap; see mallopt(3)
FREE = ""  # the name of a number that may be given out again


class Names:
    """Numbers names in the order in which they are first met."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names = list(names)
        self._numbers = {name: number for number, name in enumerate(self.names) if name != FREE}
        self._free = [number for number, name in enumerate(self.names) if name == FREE]
        self.renamed: list[int] = []  # numbers freed or given out again, for whoever stores the names
        self._hashes = Column(self, np.uint64)
        self._hashed = 0

    def __len__(self) -> int:
        return len(self.names)

    def __contains__(self, name: str) -> bool:
        return name in self._numbers

    def number(self, name: str) -> int:
        number = self._numbers.setdefault(name, len(self.names))
        if number == len(self.names):
            self.names.append(name)
        return number

    def find(self, name: str) -> int:
        return self._numbers.get(name, NONE)

    def numbers_of(self, names: list[str], reusing: bool = True) -> np.ndarray:
        """Unlike `number`, it may give freed numbers out again."""
        numbers, give = self._found(names), self._reused if reusing else self.number
        new = where(numbers == NONE)
        numbers[new] = [give(names[place]) for place in new.tolist()]
        return numbers

    def numbers(self, names: pl.Series, reusing: bool = True) -> np.ndarray:
        return once_each(names, lambda some: self.numbers_of(some, reusing), NONE)

    def lacking(self, names: Iterable[str]) -> list[str]:
        return list(filterfalse(self._numbers.__contains__, names))

    def find_all(self, names: pl.Series) -> np.ndarray:
        return once_each(names, self._found, NONE)

    def free(self, numbers: np.ndarray) -> None:
        for number in numbers.tolist():
            if self._numbers.pop(self.names[number], None) is not None:
                self.names[number] = FREE
                self._free.append(number)
                self.renamed.append(number)

    def shorten(self, length: int) -> None:
        """Takes back the latest numbers, which nothing may still refer to."""
        for name in self.names[length:]:
            del self._numbers[name]
        del self.names[length:]
        self._hashed = min(self._hashed, length)

    @property
    def in_use(self) -> int:
        return len(self._numbers)

    @property
    def hashes(self) -> np.ndarray:
        """Ties are broken by these: unlike the numbers, they do not depend on the order of arrival."""
        hashes = self._hashes.values
        if (hashed := self._hashed) < len(hashes):
            hashes[hashed:], self._hashed = stable_hashes(self.names[hashed:]), len(hashes)
        return hashes

    def _found(self, names: list[str]) -> np.ndarray:
        return np.fromiter(map(self._numbers.get, names, repeat(NONE)), np.int32, len(names))

    def _reused(self, name: str) -> int:
        if not self._free or name in self._numbers:
            return self.number(name)
        number = self._numbers[name] = self._free.pop()
        self.names[number], self._hashes.values[number] = name, stable_hash(name)
        self.renamed.append(number)
        return number


def once_each(names: pl.Series, number: Callable[[list[str]], np.ndarray], for_null: int) -> np.ndarray:
    """Numbers a column by its distinct names. A short one is spared Polars' fixed costs, which a live stream feels."""
    if len(names) > FEW_NAMES:
        unique = names.drop_nulls().unique(maintain_order=True)
        numbers = pl.Series(number(unique.to_list()))
        return names.replace_strict(unique, numbers, default=for_null, return_dtype=numbers.dtype).to_numpy(
            writable=True
        )
    listed = names.to_list()
    present = number([name for name in listed if name is not None])
    found = np.full(len(listed), for_null, present.dtype)
    found[[name is not None for name in listed]] = present
    return found


class Column:
    """An array with a row for every name, which grows as names are added."""

    def __init__(self, names: Names, dtype: npt.DTypeLike, fill: float = 0, shape: tuple[int, ...] = ()) -> None:
        self._names, self._fill = names.names, fill
        self._array = np.full((0, *shape), fill, dtype)

    @property
    def values(self) -> np.ndarray:
        size, old = len(self._names), self._array
        if size > len(old):
            grown = _allocate_zeros(size + size // 8, old.shape[1:], old.dtype)
            if self._fill:
                grown[len(old) :] = self._fill
            # Pages of zeros cost nothing until they are written, and many columns are written only for products.
            for start in range(0, len(old), COPY_ROWS):
                rows = old[start : start + COPY_ROWS]
                if rows.any():
                    grown[start : start + len(rows)] = rows
            self._array = grown  # only now, since another thread may be reading
        return self._array[:size]


def _allocate_zeros(row_count: int, row_shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """A large array gets a mapping of its own. In glibc's heap its pages would be written, and kept once freed."""
    row_bytes = dtype.itemsize * math.prod(row_shape)
    is_large = row_count * row_bytes >= LARGE_ARRAY_BYTES
    capacity = max(row_count, MAX_MMAP_THRESHOLD_BYTES // row_bytes + 1) if is_large else row_count
    return np.zeros((capacity, *row_shape), dtype)[:row_count]

"""Puts idle cores to work on compiled loops and searches, which leave the interpreter to other threads."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise
from typing import TypeVar

Part = TypeVar("Part")
Result = TypeVar("Result")

THREADS = min(os.cpu_count() or 1, 8)  # more would only wait for the interpreter
pool = ThreadPoolExecutor(THREADS, "helper")  # its work must not wait for other work of its own


def one_ahead[Part, Result](work: Callable[[Part], Result], parts: Iterable[Part]) -> Iterator[Result]:
    """Works on each part while the caller takes the result before it, and fetches the next."""
    started = chain((pool.submit(work, part) for part in parts), [None])
    return (one.result() for one, _ in pairwise(started) if one)


def side_by_side[Part, Result](work: Callable[[Part], Result], parts: Sequence[Part]) -> Iterator[Result]:
    """The results in order. A single part stays in this thread."""
    return pool.map(work, parts) if len(parts) > 1 else map(work, parts)

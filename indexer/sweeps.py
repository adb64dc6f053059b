"""The pace of sweeps: short steps, a rest after each whole sweep, and a new start when that saves work."""

import time
from collections.abc import Callable, Iterator

from pcompanion.core.lists import ListChange

SHORTEST_REST, REST_PER_WORK = 0.2, 3  # a busy shop spends at most a quarter of its time on sweeps
MOST_NEW_STARTS = 3  # of one sweep: it must come to an end under any load

Steps = Iterator[list[ListChange]]


class Sweeps:
    def __init__(self, begin: Callable[[], Steps]) -> None:
        self._begin, self._new_starts = begin, 0
        self._under_way: Steps | None = None
        self._seconds = self._rest_until = 0.0
        self.goes_first = False  # before the lists that wait

    @property
    def is_rested(self) -> bool:
        return time.monotonic() >= self._rest_until

    def start_over(self) -> None:
        self._under_way, self._rest_until, self.goes_first = None, 0.0, False

    def jump_the_queue(self) -> None:
        if self._new_starts < MOST_NEW_STARTS:
            self.start_over()
            self._new_starts, self.goes_first = self._new_starts + 1, True

    def step(self) -> list[ListChange]:
        started = time.monotonic()
        self._under_way = self._under_way or self._begin()
        changes = next(self._under_way, None)
        self._seconds += time.monotonic() - started
        if changes is None:
            self._rest_until = time.monotonic() + max(SHORTEST_REST, REST_PER_WORK * self._seconds)
            self._under_way, self._seconds, self._new_starts = None, 0.0, 0
        return changes or []

"""Whether a worker's stages are behind. While one is, batches grow and lists coalesce."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf

LINGER_SECONDS = 0.25  # in which the next stage, or the next batch, takes over
PARSING = "parsing"


class Backlog:
    """Any thread may use it."""

    def __init__(self) -> None:
        self._until: dict[str, float] = {}  # by stage

    @contextmanager
    def working(self, stage: str, is_behind: bool) -> Iterator[None]:
        """Around a stage's work on a batch."""
        if is_behind:
            self._until[stage] = inf
        try:
            yield
        finally:
            if is_behind:
                self._until[stage] = time.monotonic() + LINGER_SECONDS

    def holds_up(self, stage: str) -> bool:
        return time.monotonic() < self._until.get(stage, 0)

    @property
    def is_on(self) -> bool:
        return any(map(self.holds_up, list(self._until)))

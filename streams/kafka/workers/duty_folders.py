"""The folders of a worker's duties. One whose duty has gone to another worker is kept for a day, in case it returns."""

import shutil
import time
from pathlib import Path

from pcompanion.streams.state.permissions import DUTIES

KEPT_SECONDS, LOOK_SECONDS = 86_400, 60
TRAINING = "training"


def partition_folder(state: Path, partition: int) -> Path:
    return state / DUTIES / f"partition-{partition}"


def training_folder(state: Path) -> Path:
    return state / DUTIES / TRAINING


def discard(folder: Path) -> None:
    """It is moved first, since half a RocksDB would not open."""
    moved = folder.with_name(f"discarded-{folder.name}")
    shutil.rmtree(moved, ignore_errors=True)
    if folder.exists():
        shutil.rmtree(folder.rename(moved))


class Attic:
    def __init__(self, state: Path) -> None:
        self._state, self._looked_at = state, 0.0
        self._unused_since: dict[Path, float] = {}

    def tidy(self, partitions: set[int], leads: bool) -> None:
        if (now := time.monotonic()) < self._looked_at + LOOK_SECONDS:
            return
        used = {partition_folder(self._state, n) for n in partitions} | (
            {training_folder(self._state)} if leads else set()
        )
        unused = set((self._state / DUTIES).glob("*")) - used
        self._unused_since, self._looked_at = {folder: self._unused_since.get(folder, now) for folder in unused}, now
        for folder, since in self._unused_since.items():
            if now > since + KEPT_SECONDS:
                discard(folder)

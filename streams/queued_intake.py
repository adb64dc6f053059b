"""Lets other threads hand records to the one that runs the pipeline."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, Queue
from typing import Any

import polars as pl

from pcompanion.core.errors import PCompanionError
from pcompanion.core.products import Update
from pcompanion.core.rejects import Checked, Reject
from pcompanion.core.rules import RuleChange
from pcompanion.streams.admission import Delivery
from pcompanion.streams.folder_intake import FolderIntake
from pcompanion.streams.turns import Turns

LOOK_SECONDS = 0.1
SAVE_INTERVAL_SECONDS = 0.2


class QueuedIntake:
    def __init__(self, intake: FolderIntake) -> None:
        self._intake, self.rejects_place = intake, intake.rejects_place
        # Not a SimpleQueue, whose `get` waits for ever if its timeout passes during a signal handler.
        self._jobs: Queue[tuple[Callable[[], Any], Future[Any]]] = Queue()
        self._is_closed = threading.Event()
        self._next_save_time = 0.0

    def add_products(self, updates: Sequence[Update]) -> None:
        self._wait_for(lambda: self._intake.add_products(updates))

    def change_rules(self, changes: Sequence[RuleChange]) -> None:
        self._wait_for(lambda: self._intake.change_rules(changes))

    def admit_events(self, checked: Checked[pl.DataFrame]) -> Delivery:
        return self._wait_for(lambda: self._intake.admit_events(checked))

    def add_rejects(self, rejects: Sequence[Reject]) -> None:
        self._wait_for(lambda: self._intake.add_rejects(rejects))

    def run_waiting(self, timeout: float, turns: Turns) -> None:
        with suppress(Empty):
            for _ in range(max(1, self._jobs.qsize())):
                job, done = self._jobs.get(timeout=timeout)
                with turns:
                    result = job()
                done.set_result(result)
        if time.monotonic() >= self._next_save_time:
            self._save_counts()

    def close(self) -> None:
        self._is_closed.set()
        self._save_counts()

    def _save_counts(self) -> None:
        self._next_save_time = time.monotonic() + SAVE_INTERVAL_SECONDS
        with suppress(PCompanionError):  # on a full disk, a 404 must not stop a server that can still serve lists
            self._intake.save_counts()

    def _wait_for[Result](self, job: Callable[[], Result]) -> Result:
        done: Future[Result] = Future()
        self._jobs.put((job, done))
        while not self._is_closed.is_set():
            with suppress(TimeoutError):
                return done.result(LOOK_SECONDS)
        raise PCompanionError("The server is stopping. Send the records again: duplicates change nothing.")

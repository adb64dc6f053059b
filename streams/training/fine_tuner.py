"""Runs the periodic training in a process of its own, so that the stream neither waits for it nor loads torch."""

import logging
import math
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from types import ModuleType
from typing import IO

from pcompanion.core.settings import Settings
from pcompanion.model.weights import Model
from pcompanion.streams.pipeline import Pipeline
from pcompanion.streams.state.stored_models import stored_cards
from pcompanion.streams.training.fine_tune_job import CAN_WAIT

log = logging.getLogger(__name__)

FIRST_MODEL_SECONDS = 60  # a shop that has never had a model tries this often


def tick_seconds(settings: Settings) -> float:
    """How often a timer should call `FineTuner.tick`: a whole fraction of the period."""
    return settings.fine_tune_seconds / math.ceil(settings.fine_tune_seconds / FIRST_MODEL_SECONDS)


class FineTuner:
    def __init__(self, pipeline: Pipeline, deliver: Callable[[Model], object], job: ModuleType) -> None:
        """`job` is the module that the process runs."""
        self._job = job.__name__
        self._pipeline, self._deliver, self._settings = pipeline, deliver, pipeline.store.settings
        self._ticked = threading.Event()
        self._running: tuple[subprocess.Popen[bytes], IO[bytes]] | None = None
        self._last_start, self._inputs_seen = time.monotonic(), -1

    def tick(self) -> None:
        """May be called from any thread."""
        self._ticked.set()

    def poll(self) -> None:
        """Starts a training that is due, and delivers the winner of one that has ended. It never waits."""
        if self._running:
            if self._running[0].poll() is not None:
                self._collect(*self._running)
        elif self._ticked.is_set():
            self._ticked.clear()
            waited = time.monotonic() - self._last_start + tick_seconds(self._settings) / 2
            has_had_model = bool(stored_cards(self._pipeline.store))  # also after a rollback to the untrained one
            is_due = waited >= self._settings.fine_tune_seconds or not has_had_model
            if is_due and self._pipeline.inputs != self._inputs_seen:
                self._start([CAN_WAIT] if has_had_model else [])

    def try_again(self) -> None:
        """The next that is due will run even if nothing new has come. May be called from any thread."""
        self._inputs_seen = -1

    def close(self) -> None:
        if self._running:
            process, output = self._running
            if process.poll() != 0:
                self.try_again()
            process.kill()
            process.communicate()
            output.close()
            self._running = None

    def _start(self, flags: list[str]) -> None:
        self._last_start, self._inputs_seen = time.monotonic(), self._pipeline.inputs
        log.info("Training in the background.")
        output = tempfile.TemporaryFile()  # noqa: SIM115
        # Settings come through the pipe, and a core is left to the stream.
        environment = {name: value for name, value in os.environ.items() if not name.upper().startswith("PCOMPANION_")}
        environment.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) - 1)))
        command = [sys.executable, "-P", "-m", self._job, *flags]
        # A group of its own keeps Ctrl-C from it. In a session of its own, Linux would ignore its low priority.
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, env=environment, process_group=0)
        self._running = process, output
        assert process.stdin
        process.stdin.write(self._settings.for_child() + b"\n")
        process.stdin.flush()

    def _collect(self, process: subprocess.Popen[bytes], output: IO[bytes]) -> None:
        output.seek(0)
        message, winner = output.readline().decode().strip(), output.read()
        self.close()
        if process.returncode:
            log.error(
                "The fine-tune failed, and the model in service stays: %s", message or f"status {process.returncode}"
            )
        elif not winner:
            log.info(message)
        elif (model := Model.from_bytes(winner)).card.parent == self._pipeline.lists.model.card.name:
            log.info(message)
            self._deliver(model)
        else:
            log.info("The fine-tune is dropped: the model that it was judged against has been replaced.")

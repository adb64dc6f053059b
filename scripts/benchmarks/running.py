"""Runs the program as its users do, and prints figures."""

import re
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import psutil
from fleet import PROGRAM, Broken, until

NO_FINE_TUNES = ["--fine-tune-seconds", "1e9"]


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_bytes / 1e9:.2f} GB"


@dataclass
class Running:
    process: subprocess.Popen[bytes]
    log: Path

    def check(self) -> None:
        if self.process.poll() is not None:
            raise Broken(f"{self.process.args!r} has ended:\n{self.log.read_text()[-3000:]}")

    def wait_for(self, words: str) -> None:
        until(f"the words {words!r}", lambda: self.check() or words in self.log.read_text())  # type: ignore[func-returns-value]

    @property
    def port(self) -> int:
        self.wait_for("Listening")
        return int(re.findall(r"Listening on \S+:(\d+)", self.log.read_text())[0])

    @property
    def memory(self) -> int:
        return psutil.Process(self.process.pid).memory_info().rss


def tell(what: str, *figures: object) -> None:
    print(f"  {what:<58}", *figures, flush=True)


def percentiles(seconds: Sequence[float]) -> str:
    median, high, most = 1000 * np.quantile(seconds, [0.5, 0.99, 1])
    return f"median {median:.1f} ms, p99 {high:.1f}, longest {most:.1f}, of {len(seconds):,}"


def run(*arguments: object) -> Cost:
    """Its memory is sampled: the system's own peak would start from that of this process."""
    with TemporaryFile() as errors:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen([*PROGRAM, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=errors)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
        if process.returncode:
            errors.seek(0)
            raise Broken(f"pcompanion {arguments[0]} failed: {errors.read().decode()}")
        return Cost(time.perf_counter() - started, peak)


@contextmanager
def running(command: Sequence[object], folder: Path) -> Iterator[Running]:
    with (log := folder / "output.log").open("w") as output:
        # In a session of its own, as a service is. Else Linux would weigh its threads' priorities against the broker's.
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, start_new_session=True)
    try:
        yield Running(process, log)
    finally:
        process.kill()
        process.wait()


def serve(*arguments: object) -> list[object]:
    return [*PROGRAM, "serve", *NO_FINE_TUNES, *arguments]

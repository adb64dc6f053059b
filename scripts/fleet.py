"""A broker and workers on this machine, to be started, paused and killed."""

import json
import shutil
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer
from local_kafka import local_kafka

PROGRAM = [sys.executable, "-P", "-m", "pcompanion"]
QUICK_RESTART = {"broker.session.timeout.ms": 3000, "broker.heartbeat.interval.ms": 500}
PATIENCE = 300  # seconds; a bound on hanging


class Broken(Exception):
    """The product did not keep a promise."""


def until(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not holds():
        if time.monotonic() > deadline:
            raise Broken(f"Waited {PATIENCE} s for {what}.")
        time.sleep(0.05)


class Fleet:
    def __init__(self, folder: Path, flags: Sequence[str]) -> None:
        self.folder, self._flags, self._broker_stack = folder, flags, ExitStack()
        self.broker = self._broker_stack.enter_context(local_kafka(folder / "broker", 0, QUICK_RESTART))
        self.workers: dict[str, subprocess.Popen[bytes]] = {}
        self._log_starts: dict[str, int] = {}

    def start(self, name: str) -> None:
        with self._log(name).open("ab") as log:
            self._log_starts[name] = log.tell()
            command = [*PROGRAM, "serve", "--kafka", self.broker.address, "--state", str(self.folder / name)]
            self.workers[name] = subprocess.Popen([*command, *self._flags], stdout=log, stderr=log)

    def said(self, name: str) -> str:
        """Since its last start."""
        return self._log(name).read_bytes()[self._log_starts[name] :].decode()

    def wait_until_up(self, *names: str) -> None:
        def are_up() -> bool:
            self.check()
            return all("partitions:" in self.said(name) for name in names)

        until("workers to start", are_up)

    def kill(self, name: str) -> None:
        process = self.workers.pop(name)
        process.kill()
        process.wait()

    def stop(self, name: str) -> None:
        self.wait_until_up(name)
        process = self.workers.pop(name)
        process.terminate()
        if status := process.wait():
            raise Broken(f"SIGTERM ended {name} with status {status}:\n{self.said(name)[-3000:]}")

    def wipe(self, name: str) -> None:
        shutil.rmtree(self.folder / name, ignore_errors=True)

    @contextmanager
    def paused(self, name: str) -> Iterator[None]:
        self.workers[name].send_signal(signal.SIGSTOP)
        yield
        self.workers[name].send_signal(signal.SIGCONT)

    def restart_broker(self, how: signal.Signals, down_seconds: float) -> None:
        self.broker.process.send_signal(how)
        self._broker_stack.close()
        time.sleep(down_seconds)
        port = int(self.broker.address.rpartition(":")[2])
        self.broker = self._broker_stack.enter_context(local_kafka(self.folder / "broker", port, QUICK_RESTART))

    def check(self) -> None:
        for name, process in self.workers.items():
            if process.poll() is not None:
                raise Broken(f"{name} ended by itself with status {process.returncode}:\n{self.said(name)[-3000:]}")

    def run(self, *arguments: object) -> str:
        done = subprocess.run([*PROGRAM, *map(str, arguments)], capture_output=True, text=True, timeout=PATIENCE)
        if done.returncode:
            raise Broken(f"pcompanion {arguments[0]} failed: {done.stderr}")
        return done.stdout

    def close(self) -> None:
        for name in list(self.workers):
            self.kill(name)
        self._broker_stack.close()

    def _log(self, name: str) -> Path:
        return self.folder / f"{name}.log"


class LiveTopic:
    """The lists as a plain consumer of the recommendations topic has them."""

    def __init__(self, address: str) -> None:
        settings = {"bootstrap.servers": address, "group.id": uuid.uuid4().hex, "auto.offset.reset": "earliest"}
        self._consumer = Consumer(settings | {"isolation.level": "read_committed", "log_level": 0})
        self._consumer.subscribe(["pcompanion.recommendations"])
        self.texts: dict[str, bytes | None] = {}

    def read(self, wait_seconds: float = 0.05) -> None:
        while messages := self._consumer.consume(10_000, wait_seconds):
            self.texts.update(((m.key() or b"").decode(), m.value()) for m in messages if not m.error())

    def lists(self) -> dict[str, Any]:
        self.read()
        return {item: json.loads(text) for item, text in self.texts.items() if text}

    def close(self) -> None:
        self._consumer.close()


@contextmanager
def fleet_of(workers: int, folder: Path, flags: Sequence[str]) -> Iterator[Fleet]:
    with closing(Fleet(folder, flags)) as fleet:
        for number in range(workers):
            fleet.start(f"worker{number}")
        fleet.wait_until_up(*fleet.workers)
        yield fleet

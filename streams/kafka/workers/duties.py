"""A worker's threads. Each starts over after trouble with Kafka, which is as safe as a restart."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial

from pcompanion.streams.kafka.client.trouble import TROUBLES, cause_of

log = logging.getLogger(__name__)

SHORTEST_WAIT, LONGEST_WAIT, RECOVERED_SECONDS = 0.5, 8, 30

Duty = Callable[[threading.Event], None]  # it returns soon after the event is set


class Backoff:
    def __init__(self, name: str) -> None:
        self._name, self._wait, self.next_try = name, SHORTEST_WAIT, 0.0

    def failed(self, trouble: BaseException) -> float:
        """Returns for how long to wait."""
        is_new = time.monotonic() > self.next_try + RECOVERED_SECONDS
        self._wait = SHORTEST_WAIT if is_new else min(2 * self._wait, LONGEST_WAIT)
        self.next_try = time.monotonic() + self._wait
        log.warning("%s will try again in %g s: %s", self._name, self._wait, cause_of(trouble))
        return self._wait


def keep_trying(name: str, duty: Duty, stop: threading.Event, recover: Callable[[], None] = lambda: None) -> None:
    backoff = Backoff(name)
    while not stop.is_set():
        try:
            duty(stop)
            return
        except TROUBLES as trouble:
            if not stop.is_set() and not stop.wait(backoff.failed(trouble)):
                recover()


class Duties:
    """Runs the duties that are wanted now, each under its name, and never two of one name at a time."""

    def __init__(self, recover: Callable[[], None]) -> None:
        self._recover = recover
        self._running: dict[str, tuple[threading.Thread, threading.Event]] = {}
        self._failure: Exception | None = None

    def want(self, duties: Mapping[str, Duty]) -> None:
        """It never waits. A failure that trying again would not mend is raised here."""
        if self._failure:
            raise self._failure
        for name, (thread, stop) in list(self._running.items()):
            if name not in duties:
                stop.set()
            if not thread.is_alive():
                del self._running[name]
        for name in duties.keys() - self._running.keys():
            stop = threading.Event()
            thread = threading.Thread(target=partial(self._run, name, duties[name], stop), name=name)
            self._running[name] = thread, stop
            thread.start()

    def close(self) -> None:
        for _, stop in self._running.values():
            stop.set()
        for thread, _ in self._running.values():
            thread.join()

    def _run(self, name: str, duty: Duty, stop: threading.Event) -> None:
        try:
            keep_trying(name, duty, stop, self._recover)
        except Exception as failure:
            self._failure = failure

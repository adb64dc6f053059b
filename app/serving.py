"""`serve`: the engine and its HTTP front, until a signal stops them."""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from pcompanion.backends import Backend
from pcompanion.streams.engine import Engine
from pcompanion.web.server import listening

log = logging.getLogger(__name__)

STOP_SECONDS = 20
# Every request, and every turn of Faust's loop, waits this long for the interpreter; by default 5 ms.
SWITCH_SECONDS = 0.0001
ENGINE_NICENESS = 10  # its many threads would else leave readers too small a share of busy cores

Beside = Callable[[Engine, str], AbstractContextManager[None]]  # is given the address too


def serve(backend: Backend, beside: Beside = lambda *_: nullcontext()) -> None:
    stop = threading.Event()

    def on_signal(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once, which loses nothing
        # In a thread, since the signal may have interrupted a holder of the event's lock.
        threading.Thread(target=_stop, args=(stop,), daemon=True).start()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, on_signal)
    sys.setswitchinterval(SWITCH_SECONDS)
    with listening(backend.settings) as (front, url):
        if sys.platform == "linux":  # where it applies to this thread and those that it starts, and so not to HTTP's
            os.nice(ENGINE_NICENESS)

        @contextmanager
        def both(engine: Engine) -> Iterator[None]:
            with front(engine), beside(engine, url):
                yield

        backend.serve(both, stop)


def _stop(stop: threading.Event) -> None:
    """It gives up in the end, since Kafka's clients wait a long time for a broker that is down."""
    stop.set()
    time.sleep(STOP_SECONDS)
    log.error("Could not stop cleanly within %d s. Nothing is lost: the next start resumes.", STOP_SECONDS)
    os._exit(1)

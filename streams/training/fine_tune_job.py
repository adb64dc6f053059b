"""The process that `FineTuner` starts. It reads settings, and writes a line about the outcome and then any winner."""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from pcompanion.core.errors import PCompanionError
from pcompanion.core.settings import Settings
from pcompanion.streams.state.store import Store, reading

CAN_WAIT = "--can-wait"  # for idle cores. A first model cannot, since a busy machine might never have one


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns when the parent's end of the pipe closes, however it died
    os._exit(1)


def run(whole_state: Callable[[Settings], AbstractContextManager[Store]]) -> None:
    settings = Settings.model_validate_json(sys.stdin.buffer.readline())
    logging.disable()  # the parent logs the outcome; librdkafka's lines would need its filters
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if CAN_WAIT in sys.argv:
        os.nice(10)
        if sys.platform == "linux":  # where a merely nice process keeps a waking thread of the stream from its core
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    from pcompanion.streams.training.contest import train  # loads torch, which takes seconds

    try:
        with whole_state(settings) as store:
            outcome = train(store, seed=time.time_ns() % 2**32, fine_tune=True)
    except PCompanionError as error:
        print(error)
        sys.exit(1)
    sys.stdout.buffer.write(outcome.message.encode() + b"\n" + (outcome.winner.to_bytes() if outcome.winner else b""))


if __name__ == "__main__":
    run(reading)

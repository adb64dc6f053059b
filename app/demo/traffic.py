"""`demo --serve`: shoppers who keep coming while the console is open."""

import sys
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import count

import polars as pl

from pcompanion.core.errors import PCompanionError
from pcompanion.core.rejects import Checked
from pcompanion.demo.shop import generate_shop
from pcompanion.streams.engine import Engine

SESSIONS_AT_ONCE, PAUSE_SECONDS = 5, 0.4


@contextmanager
def traffic(engine: Engine, url: str) -> Iterator[None]:
    stop = threading.Event()
    threading.Thread(target=_shop_on, args=(engine, stop), daemon=True).start()
    print(f"\n4. The console is at {url}, with live traffic. Ctrl-C ends it.", flush=True)
    if sys.stdout.isatty():
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
    try:
        yield
    finally:
        stop.set()


def _shop_on(engine: Engine, stop: threading.Event) -> None:
    """The shop's past visits come again, as new ones."""
    visits = generate_shop().events.drop_nulls("session_id").partition_by("session_id")
    with suppress(PCompanionError):  # the server is stopping
        for start in count(step=SESSIONS_AT_ONCE):
            some = pl.concat(visits[(start + n) % len(visits)] for n in range(SESSIONS_AT_ONCE))
            anew = pl.col("session_id", "order_id") + f" again {start}"
            engine.intake.admit_events(Checked(some.with_columns(anew, timestamp=datetime.now(UTC))))
            if stop.wait(PAUSE_SECONDS):
                return

"""The window's event days in a state directory."""

from pcompanion.core.window import Window
from pcompanion.streams.state.store import Batch, Store

EVENT_DAYS = "event_days"


def load_window(store: Store) -> Window:
    return Window(store.settings.window_days).add_runs(store.fact(EVENT_DAYS, []))


def save_window(window: Window, batch: Batch) -> None:
    batch.set_fact(EVENT_DAYS, window.to_runs())

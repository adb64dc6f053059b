"""How a running shop is doing, for the console and for Prometheus."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily

from pcompanion.replies import Health, model_records
from pcompanion.streams import meters
from pcompanion.streams.engine import Engine
from pcompanion.streams.state.stored_models import stored_cards
from pcompanion.streams.state.summary import bytes_in
from pcompanion.streams.status import Lag

PATIENCE_SECONDS, REST_PER_WORK, SHORTEST_REST, STALE_SECONDS = 2, 5, 0.5, 30


class Watch:
    """Lags take a cluster a while, and for ever in an outage, so they are measured aside, and only when asked for."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._measuring = engine, threading.Lock()
        self._lags: list[Lag] | None = None
        self._state_bytes, self._measured_at, self._next_at = 0, 0.0, 0.0

    def health(self) -> Health:
        if time.monotonic() >= self._next_at and self._measuring.acquire(blocking=False):
            (thread := threading.Thread(target=self._measure, daemon=True)).start()
            thread.join(PATIENCE_SECONDS)
        summary, cards = self._engine.pipeline.summary, stored_cards(self._engine.pipeline.store)[::-1]
        return Health(
            summary.model,
            summary.products,
            summary.in_stock,
            summary.pairs,
            self._state_bytes,
            self._lags if time.monotonic() < self._measured_at + STALE_SECONDS else None,
            events=int(meters.total(meters.EVENTS)[""]),
            lists_written=int(meters.total(meters.LISTS)[""]),
            freshness_seconds=meters.total(meters.FRESHNESS, "_sum")[""],
            freshness_count=int(meters.total(meters.FRESHNESS, "_count")[""]),
            rejects={cause: int(count) for cause, count in meters.total(meters.REJECTS).items()},
            latest_rejects=list(meters.LATEST_REJECTS)[::-1],
            models=model_records(cards),
            skipped=int(meters.total(meters.SKIPPED_EVENTS)[""]),
            expired=int(meters.total(meters.EXPIRED_EVENTS)[""]),
            unknown_items=int(meters.total(meters.UNKNOWN_ITEM_EVENTS)[""]),
            refused_requests=dict(meters.count_refused_requests()),
        )

    def metrics(self) -> bytes:
        return generate_latest(meters.REGISTRY) + generate_latest(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        health = self.health()
        for name, meaning, value in (
            ("products", "Products in the catalog", health.products),
            ("products_in_stock", "Products that lists may hold", health.in_stock),
            ("pairs", "Ordered pairs with any count", health.pairs),
            ("state_bytes", "Size of the state folder", health.state_bytes),
        ):
            yield GaugeMetricFamily(f"pcompanion_{name}", meaning, value)
        model = GaugeMetricFamily("pcompanion_model_info", "The model in service", labels=["model"])
        model.add_metric([health.model], 1)
        waiting = GaugeMetricFamily("pcompanion_lag", "What waits for a stage", labels=["stage", "unit"])
        seconds = GaugeMetricFamily("pcompanion_lag_seconds", "For how long the oldest has waited", labels=["stage"])
        for lag in health.lags or ():
            waiting.add_metric([lag.stage, lag.unit], lag.waiting)
            seconds.add_metric([lag.stage], lag.seconds or 0)
        yield from (model, waiting, seconds)

    def _measure(self) -> None:
        started = time.monotonic()
        with suppress(Exception):  # the worker says itself what is wrong with the brokers
            self._state_bytes = bytes_in(self._engine.pipeline.store.folder)
            self._lags, self._measured_at = self._engine.lags(), time.monotonic()
        self._next_at = time.monotonic() + min(max(SHORTEST_REST, REST_PER_WORK * (time.monotonic() - started)), 10)
        self._measuring.release()

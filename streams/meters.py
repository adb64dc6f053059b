"""What this process has done since it started, as Prometheus counts it."""

import collections
import threading
from collections import deque
from collections.abc import Sequence
from http import HTTPStatus

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, disable_created_metrics

from pcompanion.core.rejects import Reject
from pcompanion.streams.state.input_counts import InputCounts

disable_created_metrics()
REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)
_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(f"pcompanion_{name}", meaning, labels, registry=REGISTRY)


def _histogram(name: str, meaning: str) -> Histogram:
    return Histogram(f"pcompanion_{name}_seconds", meaning, buckets=_SECONDS, registry=REGISTRY)


EVENTS = _counter("events", "Events accepted")
SKIPPED_EVENTS = _counter("skipped_events", "Events of other kinds, and lines that are no products")
EXPIRED_EVENTS = _counter("expired_events", "Events dated before the window")
UNKNOWN_ITEM_EVENTS = _counter("unknown_item_events", "Accepted events whose item the catalog lacks")
PRODUCTS = _counter("product_updates", "Catalog records accepted")
REJECTS = _counter("rejects", "Records refused", "cause")
LISTS = _counter("lists_written", "Lists that changed")
REQUESTS = _counter("http_requests", "HTTP requests answered", "status")
FRESHNESS = _histogram(
    "freshness", "From a change of the counts or the catalog until the lists that it touched are made"
)
SWAPS = _histogram("model_swap", "From a model's going into service until it has made every list")
LATEST_REJECTS: deque[Reject] = deque(maxlen=20)
_taken_refusals: collections.Counter[int] = collections.Counter()
_taken_refusals_lock = threading.Lock()


def note_rejects(rejects: Sequence[Reject]) -> None:
    for reject in rejects:
        REJECTS.labels(reject.cause).inc()
    LATEST_REJECTS.extend(rejects)


def add_input_counts(counts: InputCounts) -> None:
    """`refused_requests` is ignored, since REQUESTS counts those."""
    SKIPPED_EVENTS.inc(counts.skipped)
    EXPIRED_EVENTS.inc(counts.expired)
    UNKNOWN_ITEM_EVENTS.inc(counts.unknown_items)


def count_refused_requests() -> collections.Counter[int]:
    """By HTTP status."""
    counts = {int(status): int(count) for status, count in sorted(total(REQUESTS).items())}
    return collections.Counter({status: count for status, count in counts.items() if status >= HTTPStatus.BAD_REQUEST})


def take_refused_requests() -> InputCounts:
    """Return the refusals since the last call, for the caller to store."""
    with _taken_refusals_lock:
        new_refusals = count_refused_requests() - _taken_refusals
        _taken_refusals.update(new_refusals)
    return InputCounts(refused_requests=dict(new_refusals))


def total(metric: Counter | Histogram, suffix: str = "_total") -> dict[str, float]:
    """By the value of its label, or under "" if it has none."""
    samples = (sample for family in metric.collect() for sample in family.samples if sample.name.endswith(suffix))
    return {"".join(sample.labels.values()): sample.value for sample in samples}

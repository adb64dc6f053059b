"""How a state folder or a cluster is doing. It waits for nothing, and loads neither counts nor model."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import date

import msgspec

from pcompanion.core.days import date_of
from pcompanion.core.settings import Settings
from pcompanion.streams.state.input_counts import load_input_counts
from pcompanion.streams.state.reject_file import kept_rejects
from pcompanion.streams.state.store import is_in_use, reading
from pcompanion.streams.state.stored_window import load_window
from pcompanion.streams.state.summary import Summary, bytes_in


class Lag(msgspec.Struct):
    stage: str
    waiting: int
    unit: str
    seconds: float | None = None  # for which the oldest has waited


class Partition(msgspec.Struct):
    partition: int
    worker: str | None
    state: str
    worker_bytes: int


class Status(msgspec.Struct):
    place: str
    running: int  # processes that write
    clock: date | None
    window_days: int
    model: str | None
    products: int | None
    in_stock: int | None
    pairs: int | None
    state_bytes: int
    lags: list[Lag]
    partitions: list[Partition]
    rejects: dict[str, int]
    # The fields of InputCounts, since the state or the cluster was created.
    skipped: int
    expired: int
    unknown_items: int
    refused_requests: dict[int, int]


def sizes_of(summary: Summary | None) -> tuple[int | None, int | None, int | None]:
    return (summary.products, summary.in_stock, summary.pairs) if summary else (None, None, None)


def folder_status(settings: Settings) -> Status:
    with reading(settings) as store:
        summary = Summary.stored_in(store)
        return Status(
            f"{store.folder}, a worker's folder; --kafka shows its cluster"
            if store.fact("cluster")
            else str(store.folder),
            int(is_in_use(store.folder)),
            date_of(load_window(store).clock),
            store.settings.window_days,
            summary.model if summary else None,
            *sizes_of(summary),
            state_bytes=bytes_in(store.folder),
            lags=[Lag("rank", summary.lists_waiting, "lists")] if summary else [],
            partitions=[],
            rejects=by_cause(kept_rejects(store.folder)),
            **msgspec.structs.asdict(load_input_counts(store)),
        )


class _Reject(msgspec.Struct, gc=False):
    cause: str


def by_cause(rejects: Iterable[bytes]) -> dict[str, int]:
    causes: Counter[str] = Counter()
    decode = msgspec.json.Decoder(_Reject).decode
    for reject in rejects:
        with suppress(msgspec.DecodeError):  # a line that is being written
            causes[decode(reject).cause] += 1
    return dict(causes.most_common())

"""What becomes of each checked event: it is accepted, has expired, or exceeds the limit on unknown item ids."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import filterfalse
from typing import Any

import numpy as np
import polars as pl

from pcompanion.core.arrays import distinct
from pcompanion.core.catalog import Catalog
from pcompanion.core.events import MICROSECONDS_A_DAY
from pcompanion.core.rejects import Checked, EventOrigins, Reject, rejected
from pcompanion.core.window import Window

OVER_LIMIT_CAUSE = "item_id is in no catalog, and the limit on such ids (--max-unknown-items) is reached"
DERIVED_ORIGIN = "an event derived from earlier records"


class Outcome(IntEnum):
    ACCEPTED = 0
    UNKNOWN_ITEM = 1  # accepted too
    EXPIRED = 2  # delivered all the same: a purchase marks its item as sold, and a refund undoes purchases
    OVER_LIMIT = 3


@dataclass(frozen=True)
class Delivery:
    """The result of delivering a batch of checked records."""

    outcomes: np.ndarray  # an Outcome for each record, other than the derived ones
    rejects: list[Reject] = field(default_factory=list)  # one for each OVER_LIMIT, in order

    @classmethod
    def accept_all(cls, record_count: int) -> Delivery:
        return cls(np.full(record_count, Outcome.ACCEPTED, np.uint8))

    def count_records(self, *outcomes: Outcome) -> int:
        return sum(int(np.count_nonzero(self.outcomes == outcome)) for outcome in outcomes)

    def split_records(self, record_counts: Iterable[int]) -> list[Delivery]:
        """Return the results of the consecutive batches that were delivered as one."""
        parts = []
        start = 0
        reject_start = 0
        for record_count in record_counts:
            outcomes = self.outcomes[start : start + record_count]
            reject_count = int(np.count_nonzero(outcomes == Outcome.OVER_LIMIT))
            parts.append(Delivery(outcomes, self.rejects[reject_start : reject_start + reject_count]))
            start += record_count
            reject_start += reject_count
        return parts


class AdmittedEvents:
    """A batch of checked events, without those that name one of `refused_ids`."""

    def __init__(self, checked: Checked[pl.DataFrame], refused_ids: Collection[str]) -> None:
        self.events = checked.records
        self.sightings = checked.sightings
        self.skipped_count = count_skipped(checked)
        self._is_refused = np.zeros(checked.accepted_count, np.bool_)
        self._limit_rejects: list[Reject] = []
        if refused_ids:
            is_refused = self.events["item_id"].is_in(list(refused_ids)).fill_null(False).to_numpy()
            self._is_refused = is_refused[: checked.accepted_count]
            refused_events = self.events.head(checked.accepted_count).filter(self._is_refused)
            self._limit_rejects = _build_rejects(refused_events, checked.origins)
            self.events = self.events.filter(~is_refused)
            self.sightings = [seen for seen in self.sightings if seen.item_id not in refused_ids]
        self.input_count = checked.accepted_count - len(self._limit_rejects)  # later `events` are derived ones
        self.rejects = checked.rejects + self._limit_rejects
        self._days = (self.events["timestamp"].dt.epoch("us") // MICROSECONDS_A_DAY).to_numpy()

    @property
    def input_item_ids(self) -> pl.Series:
        return self.events["item_id"].head(self.input_count)

    def advance_window(self, window: Window) -> Window:
        return window.add_days(distinct(self._days).tolist())

    def find_expired(self, window: Window) -> np.ndarray:
        """Return a mask over the input events. `window` must include their days: one may expire another."""
        return self._days[: self.input_count] <= window.last_expired_day

    def classify_events(self, catalog: Catalog, window: Window) -> Delivery:
        """`catalog` must include `sightings`, and `window` the days of `events`."""
        item_ids = self.input_item_ids
        admitted = np.full(len(item_ids), Outcome.ACCEPTED, np.uint8)
        if unknown_ids := list_unknown_ids(item_ids.drop_nulls().unique().to_list(), catalog):
            admitted[item_ids.is_in(unknown_ids).fill_null(False).to_numpy()] = Outcome.UNKNOWN_ITEM
        admitted[self.find_expired(window)] = Outcome.EXPIRED
        outcomes = np.full(len(self._is_refused), Outcome.OVER_LIMIT, np.uint8)
        outcomes[~self._is_refused] = admitted
        return Delivery(outcomes, self._limit_rejects)


def merge_event_batches(batches: Sequence[Checked[pl.DataFrame]]) -> Checked[pl.DataFrame]:
    """The input events keep their order, and all derived ones follow them."""
    input_events = [checked.records.head(checked.accepted_count) for checked in batches]
    derived_events = [checked.records.tail(checked.derived_count) for checked in batches if checked.derived_count]
    return Checked(
        pl.concat(input_events + derived_events),
        [reject for checked in batches for reject in checked.rejects],
        skipped=sum(map(count_skipped, batches)),
        sightings=[seen for checked in batches for seen in checked.sightings],
        origins=[origins for checked in batches for origins in checked.origins],
        derived_count=sum(map(len, derived_events)),
    )


def count_skipped(checked: Checked[Any]) -> int:
    return checked.skipped + checked.left_out.total()


def list_unknown_ids(item_ids: Iterable[str], catalog: Catalog) -> list[str]:
    """Return those that belong to no product of `catalog`. Where none was given, sightings stand for its records.

    Another thread may be changing `catalog`.
    """
    unknown_ids = list(filterfalse(catalog.has, filterfalse(catalog.records.__contains__, item_ids)))
    unsighted_ids = list(filterfalse(catalog.matcher.sightings.__contains__, unknown_ids))
    return unknown_ids if len(unsighted_ids) == len(unknown_ids) or has_given_products(catalog) else unsighted_ids


def has_given_products(catalog: Catalog) -> bool:
    """Whether the shop has sent a catalog. `records` is copied, since another thread may be changing it."""
    return any(record.is_described for record in list(catalog.records.values()))


def _build_rejects(events: pl.DataFrame, origins: Sequence[EventOrigins]) -> list[Reject]:
    """`events` are all events of their items, so an item's n-th event has that item's n-th origin."""
    item_ids = events["item_id"].unique().implode()
    origins_by_item: dict[str, list[str]] = defaultdict(list)
    for row_item_ids, get_origin in reversed(origins):
        rows = row_item_ids.is_in(item_ids).arg_true().reverse()
        for row, item_id in zip(rows.to_list(), row_item_ids.gather(rows).to_list(), strict=True):
            origins_by_item[item_id].append(get_origin(row))
    rejects = []
    for record in events.with_columns(pl.col("timestamp").dt.to_string("iso:strict")).iter_rows(named=True):
        remaining = origins_by_item[record["item_id"]]
        rejects.append(rejected(remaining.pop() if remaining else DERIVED_ORIGIN, OVER_LIMIT_CAUSE, record))
    return rejects

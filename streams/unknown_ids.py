"""Bounds the memory that goes to item ids which events name and no catalog record does.

Each such id uses part of a quota, in proportion to the memory that it takes: while it has an event in the window, and
permanently if it was purchased or has a sighting, since the catalog keeps those. In a shop without a catalog, sighted
items are the products, and get a larger allowance.
"""

import threading
from collections.abc import Callable, Iterable, Sequence
from itertools import filterfalse

import msgspec
import polars as pl

from pcompanion.core.catalog import Catalog
from pcompanion.core.events import MICROSECONDS_A_DAY
from pcompanion.core.sightings import Sighting
from pcompanion.core.window import Window
from pcompanion.streams.admission import has_given_products
from pcompanion.streams.counting.touches import MOST_TOUCHES
from pcompanion.streams.state.store import Batch, Store, Table, day_key, day_of

# Costs are in fractions of an id that has an event in the window.
ID_COST = 4
SOLD_ID_COST = 1  # once it has left the window
SIGHTING_COST = 4  # in addition to its id's
SIGHTED_PRODUCT_COST = 1  # in a shop without a catalog, in place of all three
BYTES_PER_ID = 250  # each full multiple of this length costs as much as one more id


class UnknownIdQuota:
    """Any thread may use it. It only looks keys up in `catalog`, which another thread may be changing."""

    def __init__(self, max_id_count: int, catalog: Catalog, store: Store | None = None) -> None:
        """`store` has the ids that `save_changes` wrote."""
        self.catalog = catalog
        self.max_id_count = max_id_count
        self._lock = threading.Lock()
        self._last_days = {key.decode(): day_of(value) for key, value in store.scan(Table.UNKNOWN_IDS)} if store else {}
        self._unsaved_ids: set[str] = set()
        self._usage = 0  # at least the true cost, which `_recount` finds
        self._has_given_products = False
        self._counted_catalog: Catalog | None = None
        self._counted_version: tuple[int, ...] | None = None  # of window and catalog; None after a reservation

    def reserve(
        self, events: pl.DataFrame, sightings: Sequence[Sighting], window: Window, await_catalog: Callable[[], None]
    ) -> set[str]:
        """Reserve quota for the ids of checked `events` and `sightings`. Return those for which none is left.

        Before any is refused, `await_catalog` must return only once `catalog` has all records that were sent before.
        """
        if not self._has_given_products and has_given_products(self.catalog):
            with self._lock:
                self._has_given_products = True
                self._counted_catalog = None
        last_days = self._find_last_days(events, window)
        new_sightings = {
            seen.item_id: seen
            for seen in sightings
            if seen.item_id not in self.catalog.matcher.sightings and not self._is_named(seen.item_id)
        }
        if not (last_days or new_sightings):
            return set()
        with self._lock:
            if not self._has_given_products:
                last_days = {name: day for name, day in last_days.items() if name not in new_sightings}
            if self._counted_catalog is not self.catalog:
                self._recount(window)
            costs = self._compute_costs(last_days, new_sightings)
            if self._has_quota(sum(costs.values())):
                return self._charge_costs(costs, last_days)
        await_catalog()
        with self._lock:
            self._recount(window)
            costs = self._compute_costs(last_days, new_sightings)
            return self._charge_costs({name: costs[name] for name in filterfalse(self._is_named, costs)}, last_days)

    def save_changes(self, batch: Batch) -> None:
        with self._lock:
            for item_id in self._unsaved_ids:
                if item_id in self._last_days:
                    batch.put(Table.UNKNOWN_IDS, item_id.encode(), day_key(self._last_days[item_id]))
                else:
                    batch.delete(Table.UNKNOWN_IDS, item_id.encode())
            self._unsaved_ids.clear()

    def _find_last_days(self, events: pl.DataFrame, window: Window) -> dict[str, int]:
        """Return the latest event day of each unknown id, in the order of first occurrence."""
        item_ids = events["item_id"].drop_nulls().unique().to_list()
        if not (unknown_ids := self._list_charged(item_ids)):
            return {}
        day = pl.col("timestamp").dt.epoch("us") // MICROSECONDS_A_DAY
        # A refund is stored even if it is dated before the window.
        day = pl.when(event="refund").then(day.clip(lower_bound=window.clock)).otherwise(day)
        unknown_events = _drop_capped_views(events).filter(pl.col("item_id").is_in(unknown_ids))
        last_days = unknown_events.group_by("item_id", maintain_order=True).agg(day=day.max())
        return dict(zip(last_days["item_id"].to_list(), last_days["day"].to_list(), strict=True))

    def _compute_costs(self, last_days: dict[str, int], new_sightings: dict[str, Sighting]) -> dict[str, int]:
        costs = {name: 0 if name in self._last_days else _compute_cost(name, ID_COST) for name in last_days}
        for item_id, seen in new_sightings.items():
            costs[item_id] = costs.get(item_id, 0) + self._compute_sighting_cost(seen)
        return costs

    def _charge_costs(self, costs: dict[str, int], last_days: dict[str, int]) -> set[str]:
        """An id that already has an index is never refused: another worker, or an earlier release, admitted it."""
        refused_ids = set()
        for item_id, cost in costs.items():
            if cost and not self._has_quota(cost) and not self._is_held(item_id):
                refused_ids.add(item_id)
                continue
            if cost:
                self._usage += cost
                self._counted_version = None
            day = last_days.get(item_id)
            if day is not None and day > self._last_days.get(item_id, day - 1):
                self._last_days[item_id] = day
                self._unsaved_ids.add(item_id)
        return refused_ids

    def _recount(self, window: Window) -> None:
        """Release the ids that have been catalogued or have expired. It takes a scan, unless nothing has changed."""
        catalog = self.catalog
        version = window.last_expired_day, len(catalog.records), catalog.revision
        if catalog is self._counted_catalog and version == self._counted_version:
            return
        self._counted_catalog = catalog
        self._counted_version = version
        # Sessions are stored until the day after they expire.
        live_ids = self._list_charged(name for name, day in self._last_days.items() if day >= window.last_expired_day)
        for item_id in self._last_days.keys() - live_ids:
            del self._last_days[item_id]
            self._unsaved_ids.add(item_id)
        sold_ids = self._list_charged(filterfalse(self._last_days.__contains__, list(catalog.sold_item_ids)))
        sightings = catalog.matcher.sightings.copy()
        self._usage = (
            sum(_compute_cost(item_id, ID_COST) for item_id in live_ids)
            + sum(_compute_cost(item_id, SOLD_ID_COST) for item_id in sold_ids)
            + sum(self._compute_sighting_cost(sightings[item_id]) for item_id in self._list_unnamed(sightings))
        )

    def _compute_sighting_cost(self, seen: Sighting) -> int:
        cost = SIGHTING_COST if self._has_given_products else SIGHTED_PRODUCT_COST
        return cost * (1 + len(msgspec.json.encode(seen)) // BYTES_PER_ID)

    def _has_quota(self, cost: int) -> bool:
        return self._usage + cost <= ID_COST * self.max_id_count

    def _is_held(self, item_id: str) -> bool:
        return item_id in self._last_days or item_id in self.catalog.items

    def _list_charged(self, item_ids: Iterable[str]) -> list[str]:
        """Return those that have a cost besides that of a sighting."""
        if not self._has_given_products:
            item_ids = filterfalse(self.catalog.matcher.sightings.__contains__, item_ids)
        return self._list_unnamed(item_ids)

    def _list_unnamed(self, item_ids: Iterable[str]) -> list[str]:
        return list(filterfalse(self._is_named, filterfalse(self.catalog.records.__contains__, item_ids)))

    def _is_named(self, item_id: str) -> bool:
        """A match by title does not name an id: any number of ids may have one product's title."""
        matcher = self.catalog.matcher
        return item_id in self.catalog.records or matcher.is_catalogued(item_id) or matcher.is_alias(item_id)


def _compute_cost(item_id: str, base_cost: int) -> int:
    return base_cost + len(item_id.encode()) // BYTES_PER_ID * ID_COST


def _drop_capped_views(events: pl.DataFrame) -> pl.DataFrame:
    """The ids of a session with over MOST_TOUCHES viewed items are never stored, so they need no quota."""
    if len(events) <= MOST_TOUCHES:
        return events
    is_view = (pl.col("event") == "view") & pl.col("session_id").is_not_null()
    long_sessions = events.filter(is_view).filter(pl.len().over("session_id") > MOST_TOUCHES)
    capped = long_sessions.filter(pl.col("item_id").n_unique().over("session_id") > MOST_TOUCHES)["session_id"]
    return events.filter(~(is_view & pl.col("session_id").is_in(capped.unique().implode())))

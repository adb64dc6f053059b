"""The sessions stage: events in, changes to the pair counts out.

It emits what a session contributes after a batch minus what it contributed before, so refunds, limits and
late events are all just negative deltas.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice

import numpy as np
import polars as pl

from pcompanion.core.arrays import NONE, distinct, groups, where
from pcompanion.core.catalog import Catalog
from pcompanion.core.days import BEFORE_ALL_DAYS, UNDATED_DAY
from pcompanion.core.events import MICROSECONDS_A_DAY, NOBODY, Kind
from pcompanion.core.hashing import hash_keys, partitions_of
from pcompanion.streams.counting.deltas import Deltas, merge_deltas
from pcompanion.streams.counting.pairs import count_pairs
from pcompanion.streams.counting.shoppers import Shoppers
from pcompanion.streams.counting.touches import (
    TOUCH,
    capped,
    list_shopper_purchases,
    merged,
    packed,
    touches_of,
    unpacked,
    visits,
    without_capped_ids,
)
from pcompanion.streams.state.store import Batch, Store, Table, day_key
from pcompanion.streams.state.stored_window import load_window, save_window

SESSIONS_AT_ONCE = 20_000
# A refund may be dated before its purchase, so it is kept for this long after it leaves the window.
REFUND_GRACE_DAYS = 365


class Sessions:
    def __init__(self, store: Store, catalog: Catalog, partition: int | None = None) -> None:
        """With a `partition`, only its own sessions are counted, and only its own shoppers' repeats."""
        self._partition = partition
        self._shoppers = Shoppers(store, catalog.items)
        self._store, self._catalog = store, catalog
        self.window = load_window(store)
        self._order_refunds = self._stored_refunds()
        self._expired_until_day = BEFORE_ALL_DAYS

    @property
    def last_expired_day(self) -> int:
        return self.window.last_expired_day

    def advance(self, event_days: Iterable[int], batch: Batch) -> None:
        if (window := self.window.add_days(event_days)) is not self.window:
            self.window = window
            save_window(window, batch)

    def add(self, events: pl.DataFrame, batch: Batch) -> Deltas:
        """Takes anonymised events."""
        old_refunds = self._order_refunds
        stored, touches = self.keep(events, batch)
        group_of = self._catalog.group_of.values
        deltas = self._difference(visits(stored, old_refunds, group_of), self._visits(touches))
        if not _has_users(stored, touches):
            return deltas
        before = self._list_purchases(stored, old_refunds, group_of)
        after = self._list_purchases(touches, self._order_refunds, group_of)
        load_purchases = partial(self._load_purchases, group_of=group_of)
        return merge_deltas(deltas, self._shoppers.apply_changes(before, after, load_purchases, batch))

    def keep(self, events: pl.DataFrame, batch: Batch) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Stores events without counting them. Returns the touches of their sessions, before and after."""
        self.advance((events["time"] // MICROSECONDS_A_DAY).unique(), batch)
        is_refund = events["session"].to_numpy() == NOBODY
        refunds, events = (
            (events.filter(is_refund), events.filter(~is_refund)) if is_refund.any() else (events[:0], events)
        )
        stored = self._load(
            distinct(np.concatenate([events["session"].to_numpy(), self._sessions_of(refunds["order"].to_numpy())]))
        )
        self._keep_refunds(refunds, batch)
        touches = capped(merged(stored, touches_of(without_capped_ids(events, stored), self._catalog.items)))
        self._save(touches, stored, batch)
        return stored, touches

    def regroup(self, old_groups: np.ndarray) -> Iterator[Deltas]:
        """Deltas that count events under their products by the catalog, where `old_groups` had them elsewhere."""
        moved = where(old_groups != self._catalog.group_of.values[: len(old_groups)])
        for touches in self._scan() if len(moved) else ():
            touches = touches.filter(pl.col("item").is_in(pl.Series(moved).implode()).any().over("session"))
            deltas = self._difference(visits(touches, self._order_refunds, old_groups), self._visits(touches))
            yield merge_deltas(deltas, self._regroup_repeats(touches, old_groups)) if _has_users(touches) else deltas

    def history(self) -> pl.DataFrame:
        """The visits of every session in the window."""
        parts = [self._visits(touches) for touches in (self._load(np.empty(0, np.uint64)), *self._scan())]
        return pl.concat(parts).filter(pl.col("day") > self.last_expired_day)

    def items_in_use(self) -> Iterator[np.ndarray]:
        for touches in chain([self._order_refunds], self._scan()):
            yield touches.filter(pl.col("item") != NONE)["item"].to_numpy()

    def expire(self) -> int:
        """Deletes the sessions that have left the window, and returns how many.

        A session outlives the window by a day, in case it goes on after midnight.
        """
        if self._expired_until_day == self.last_expired_day:
            return 0
        self._expired_until_day = self.last_expired_day
        deleted = 0
        old_days = self._store.scan(Table.SESSION_DAYS, end=day_key(self.last_expired_day))
        while rows := _take_sessions(old_days):
            touches = self._load(distinct(np.frombuffer(b"".join(value for _, value in rows), "<u8")))
            ended = touches.filter(_LAST_DAY.over("session") < self.last_expired_day)
            with self._store.batch() as batch:
                for key, _ in rows:
                    batch.delete(Table.SESSION_DAYS, key)
                for key in hash_keys(ended["session"].unique().to_numpy()):
                    batch.delete(Table.SESSIONS, key)
                    deleted += 1
                for key in _order_keys(ended):
                    batch.delete(Table.ORDERS, key)
                self._shoppers.remove_sessions(ended.filter(pl.col("user") != NOBODY).select("user", "session"), batch)
        self._expire_refunds()
        if deleted:
            self._store.flush()
        return deleted

    def _expire_refunds(self) -> None:
        """One whose order is still kept stays: without it, a purchase that was never counted would seem to be."""
        forgotten = 0
        with self._store.batch() as batch:
            for key, _ in self._store.scan(Table.REFUNDS, end=day_key(self.last_expired_day - REFUND_GRACE_DAYS)):
                if key.startswith(day_key(UNDATED_DAY)):  # its order may be of any day
                    continue
                if not len(self._sessions_of(np.frombuffer(key[4:], TOUCH)["order"])):
                    batch.delete(Table.REFUNDS, key)
                    forgotten += 1
        if forgotten:
            self._order_refunds = self._stored_refunds()

    def _visits(self, touches: pl.DataFrame) -> pl.DataFrame:
        return visits(touches, self._order_refunds, self._catalog.group_of.values)

    def _difference(self, before: pl.DataFrame, after: pl.DataFrame) -> Deltas:
        both = pl.concat([before.with_columns(-pl.col("sign")), after]).filter(pl.col("day") > self.last_expired_day)
        return count_pairs(self._select_owned(both, "session"), len(self._catalog.items), self._store.settings)

    def _select_owned(self, rows: pl.DataFrame, hash_column: str) -> pl.DataFrame:
        if self._partition is None:
            return rows
        is_owned = partitions_of(rows[hash_column].to_numpy(), self._store.settings.partitions) == self._partition
        return rows if is_owned.all() else rows.filter(is_owned)

    def _list_purchases(self, touches: pl.DataFrame, order_refunds: pl.DataFrame, group_of: np.ndarray) -> pl.DataFrame:
        purchases = list_shopper_purchases(touches, order_refunds, group_of)
        return self._select_owned(purchases.filter(pl.col("day") > self.last_expired_day), "user")

    def _load_purchases(self, sessions: np.ndarray, group_of: np.ndarray) -> pl.DataFrame:
        return self._list_purchases(self._load(sessions), self._order_refunds, group_of)

    def _regroup_repeats(self, touches: pl.DataFrame, old_groups: np.ndarray) -> Deltas:
        """`touches` is one part of a scan in the order of hashes, so the sessions before it are regrouped already."""
        new_groups = self._catalog.group_of.values

        def load_purchases(sessions: np.ndarray) -> pl.DataFrame:
            is_regrouped = sessions < touches["session"][0]
            regrouped = self._load_purchases(sessions[is_regrouped], new_groups)
            return pl.concat([regrouped, self._load_purchases(sessions[~is_regrouped], old_groups)])

        before = self._list_purchases(touches, self._order_refunds, old_groups)
        after = self._list_purchases(touches, self._order_refunds, new_groups)
        return self._shoppers.apply_changes(before, after, load_purchases, batch=None)

    def _load(self, sessions: np.ndarray) -> pl.DataFrame:
        return unpacked(sessions, [value or b"" for value in self._store.get_many(Table.SESSIONS, hash_keys(sessions))])

    def _scan(self) -> Iterator[pl.DataFrame]:
        rows = self._store.scan(Table.SESSIONS)
        while part := dict(islice(rows, SESSIONS_AT_ONCE)):
            yield unpacked(np.frombuffer(b"".join(part), ">u8"), list(part.values()))

    def _save(self, touches: pl.DataFrame, stored: pl.DataFrame, batch: Batch) -> None:
        touches = touches.filter(_LAST_DAY.over("session") >= self.last_expired_day)
        sessions = touches.group_by("session", maintain_order=True).agg(day=_LAST_DAY, size=pl.len())
        ends = (sessions["size"].cast(pl.Int64).cum_sum() * TOUCH.itemsize).to_list()
        values = packed(touches)
        for key, start, end in zip(hash_keys(sessions["session"].to_numpy()), [0, *ends], ends, strict=False):
            batch.put(Table.SESSIONS, key, values[start:end])
        if NONE in touches["item"].to_numpy():  # a cap may have swallowed orders
            for key in _order_keys(stored.join(sessions, on="session", how="semi")):
                batch.delete(Table.ORDERS, key)
        for key in _order_keys(touches):
            batch.put(Table.ORDERS, key, b"")
        # Expiry finds a session under the day of its last event.
        moved = sessions.join(stored.group_by("session").agg(day=_LAST_DAY), on=["session", "day"], how="anti")
        hashes = moved["session"].to_numpy()
        for day, rows in groups(moved["day"].to_numpy()):
            batch.put(
                Table.SESSION_DAYS, day_key(day) + hash_keys(hashes[rows[:1]])[0], hashes[rows].astype("<u8").tobytes()
            )

    def _sessions_of(self, orders: np.ndarray) -> np.ndarray:
        ranges = [(order, order + b"\xff" * 9) for order in hash_keys(distinct(orders))]
        found = [key[8:] for start, end in ranges for key, _ in self._store.scan(Table.ORDERS, start, end)]
        return np.frombuffer(b"".join(found), ">u8").astype(np.uint64)

    def _keep_refunds(self, refunds: pl.DataFrame, batch: Batch) -> None:
        if refunds.is_empty():
            return
        refunds = touches_of(refunds, self._catalog.items)
        for row in np.frombuffer(packed(refunds), TOUCH):
            batch.put(Table.REFUNDS, day_key(row["last"] // MICROSECONDS_A_DAY) + row.tobytes(), b"")
        known, is_concerned = self._order_refunds, pl.col("order").is_in(refunds["order"].implode())
        concerned = pl.concat([known.filter(is_concerned), refunds]).unique()
        self._order_refunds = pl.concat([known.filter(~is_concerned), concerned], rechunk=True)

    def _stored_refunds(self) -> pl.DataFrame:
        return unpacked(np.array([NOBODY]), [b"".join(key[4:] for key, _ in self._store.scan(Table.REFUNDS))])


_LAST_DAY = pl.col("last").max() // MICROSECONDS_A_DAY


def _has_users(*frames: pl.DataFrame) -> bool:
    return any((touches["user"].to_numpy() != NOBODY).any() for touches in frames)


def _order_keys(touches: pl.DataFrame) -> list[bytes]:
    orders = touches.filter(pl.col("order") != NOBODY, kind=int(Kind.PURCHASE)).select("order", "session").unique()
    return hash_keys(orders["order"].to_numpy(), orders["session"].to_numpy())


def _take_sessions(days: Iterator[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    rows, sessions = [], 0
    while sessions < SESSIONS_AT_ONCE and (row := next(days, None)):
        rows.append(row)
        sessions += len(row[1]) // 8
    return rows

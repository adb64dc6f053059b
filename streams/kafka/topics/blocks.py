"""The internal events and edges topics carry blocks of rows, with the item ids that the rows refer to.

A quiet shop's blocks have one row each, so a block costs few bytes, and a million are read in seconds.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl
from confluent_kafka import Message

from pcompanion.core.arrays import where
from pcompanion.core.compiled import loop
from pcompanion.core.days import BEFORE_ALL_DAYS
from pcompanion.core.edges import EDGE_FIELDS, SOURCE, TARGET
from pcompanion.core.events import MICROSECONDS_A_DAY, NOBODY, Kind
from pcompanion.core.hashing import partitions_of
from pcompanion.core.items import Names
from pcompanion.core.window import DayRuns, Window
from pcompanion.streams.counting.deltas import Deltas, compressed, expanded
from pcompanion.streams.kafka.client.senders import Sender

EVENT = np.dtype(
    [("session", "<u8"), ("kind", "u1"), ("time", "<i8"), ("order", "<u8"), ("user", "<u8"), ("quantity", "<f8")]
)
EVENT_BYTES, EDGE_BYTES = 64, 5  # what a row usually takes; a block that comes out too large is halved
_NO_EDGES = np.empty((0, len(EDGE_FIELDS)), np.int32)


class Block(NamedTuple):
    last_day: int  # the message's key, by which the topic is trimmed
    value: bytes

    def send(self, topic: str, partition: int, sender: Sender) -> None:
        sender.send(topic, self.value, key=str(self.last_day), partition=partition)


class _Events(msgspec.Struct, array_like=True, gc=False):
    item_ids: list[str | None]  # one for each row
    rows: bytes
    has_keyed_hashes: bool = False  # as in topic format 5


class _Edges(msgspec.Struct, array_like=True, gc=False):
    clock: int
    item_ids: list[str]  # a row's source and target are places in this list
    runs: list[tuple[int, int]]  # a day, and how many of the rows have it
    rows: bytes
    event_days: DayRuns = []  # of the writer's window. A block of topic format 5 has none, and no field REPEATED


_decode_events, _decode_edges = msgspec.msgpack.Decoder(_Events).decode, msgspec.msgpack.Decoder(_Edges).decode


def event_blocks(events: pl.DataFrame, partitions: int, size: int) -> Iterator[tuple[int, Block]]:
    """Anonymised events by their session's partition, and a purchase also by its user's. A refund goes to all."""
    rows = np.empty(len(events), EVENT)
    for field in EVENT.names or ():
        rows[field] = events[field].to_numpy()
    item_ids = events["item_id"].to_numpy()
    session_partitions = partitions_of(rows["session"], partitions)
    user_partitions = np.where(rows["user"] == NOBODY, session_partitions, partitions_of(rows["user"], partitions))
    is_refund = rows["kind"] == Kind.REFUND

    def block(own: np.ndarray, start: int, end: int) -> Block:
        places = own[start:end]
        value = msgspec.msgpack.encode(
            _Events(item_ids[places].tolist(), rows[places].tobytes(), has_keyed_hashes=True)
        )
        return Block(int(rows["time"][places].max() // MICROSECONDS_A_DAY), value)

    for partition in range(partitions):
        own = where((session_partitions == partition) | (user_partitions == partition) | is_refund)
        for one in _fitting(partial(block, own), 0, len(own), size // EVENT_BYTES, size):
            yield partition, one


def events_in(messages: Iterable[Message]) -> pl.DataFrame:
    blocks = [_decode_events(message.value() or b"") for message in messages]
    rows = np.frombuffer(b"".join(block.rows for block in blocks), EVENT)
    item_ids = pl.Series(list(chain.from_iterable(block.item_ids for block in blocks)), dtype=pl.String)
    return pl.DataFrame({"item_id": item_ids, **{field: rows[field].copy() for field in EVENT.names or ()}})


def has_keyed_hashes(message: Message) -> bool:
    return _decode_events(message.value() or b"").has_keyed_hashes


def edge_blocks(deltas: Deltas, items: Names, window: Window, size: int) -> list[Block]:
    """Without deltas there is still a block, which carries the window."""
    event_days = window.to_runs()
    days, bounds = np.array(list(deltas), np.int64), np.cumsum([0, *map(len, deltas.values())])
    pieces, places = list(deltas.values()), np.zeros(len(items), np.int32)

    def block(start: int, end: int) -> Block:
        lengths = np.diff(bounds.clip(start, end))
        within = (pieces[n][max(start - bounds[n], 0) : end - bounds[n]] for n in where(lengths))
        part, is_named = np.concatenate([_NO_EDGES, *within]), np.zeros(len(items), np.bool_)
        _mark_ends(part, is_named)
        named = where(is_named)
        places[named] = np.arange(len(named))
        _renumber(part, places)
        runs = list(zip(days[lengths > 0].tolist(), lengths[lengths > 0].tolist(), strict=True))
        item_ids = list(map(items.names.__getitem__, named.tolist()))
        edges = _Edges(window.clock, item_ids, runs, compressed(part), event_days)
        return Block(max((day for day, _ in runs), default=BEFORE_ALL_DAYS), msgspec.msgpack.encode(edges))

    return list(_fitting(block, 0, int(bounds[-1]), size // EDGE_BYTES, size)) or [block(0, 0)]


def edges_in(messages: Sequence[Message], items: Names, window: Window) -> tuple[Window, Deltas]:
    """The window after these messages, and their deltas for the days that are then in the window."""
    blocks = [_decode_edges(message.value() or b"") for message in messages]
    window = window.add_runs({run for block in blocks for run in block.event_days})
    window = window.add_days({block.clock for block in blocks} | {day for block in blocks for day, _ in block.runs})
    by_day = defaultdict(list)
    for block in blocks:
        if any(day > window.last_expired_day for day, _ in block.runs):
            rows, start = expanded(block.rows, has_repeated=bool(block.event_days)), 0
            _renumber(rows, items.numbers_of(block.item_ids))
            for day, length in block.runs:
                by_day[day].append(rows[start : (start := start + length)])
    return window, {
        day: parts[0] if len(parts) == 1 else np.concatenate(parts)
        for day, parts in by_day.items()
        if day > window.last_expired_day
    }


def last_day_of(message: Message) -> int:
    return int(message.key() or b"")


@loop
def _mark_ends(edges: np.ndarray, is_named: np.ndarray) -> None:
    for row in range(len(edges)):
        is_named[edges[row, SOURCE]] = is_named[edges[row, TARGET]] = True


@loop
def _renumber(edges: np.ndarray, numbers: np.ndarray) -> None:
    for row in range(len(edges)):
        edges[row, SOURCE], edges[row, TARGET] = numbers[edges[row, SOURCE]], numbers[edges[row, TARGET]]


def _fitting(block: Callable[[int, int], Block], first: int, last: int, rows: int, size: int) -> Iterator[Block]:
    for start in range(first, last, rows):
        end = min(start + rows, last)
        if len((one := block(start, end)).value) <= size or end - start == 1:
            yield one
        else:
            yield from _fitting(block, start, end, (end - start + 1) // 2, size)

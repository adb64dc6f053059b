"""What trackers and webhooks share: one action of a shopper names several items, and makes an event of each."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import polars as pl

from pcompanion.core.checks import Fault
from pcompanion.core.days import UNDATED_DAY
from pcompanion.core.event_checks import EVENT_READERS, Column, check_events
from pcompanion.core.events import CHECKED, MICROSECONDS_A_DAY
from pcompanion.core.fees import is_fee
from pcompanion.core.rejects import Checked, rejected
from pcompanion.core.sightings import Sighting
from pcompanion.core.timestamps import read_timestamp
from pcompanion.formats.json_records import Record
from pcompanion.formats.shops.derived_events import RejectLog, build_session_refunds
from pcompanion.formats.shops.values import a_text, an_id
from pcompanion.formats.tables import Table

ONLY_SHOWN = "items that were only shown"


class Line(NamedTuple):
    sightings: Sequence[Sighting]  # the first is the item's own; none if the line names no item
    quantity: Any = None
    left_out_as: str | None = None  # its name, if it is no product


@dataclass(slots=True)
class Action:
    event: str | None  # None for another kind
    timestamp: Any = None
    lines: Sequence[Line] = ()  # a refund without any is of the whole order
    order: str | None = None
    user: str | None = None  # the shop's own id. Not a browser's, since a refund comes from another browser
    visitor: str | None = None
    visit: str | None = None  # among that visitor's
    session: str | None = None  # if the source has a key of its own
    other_sessions: Sequence[str] = ()  # where another copy of the action may be; its lines are refunded there
    quantity: float | None = None  # of a refund without lines


@dataclass(frozen=True)
class Tracker:
    name: str
    recognises: Callable[[Record], bool]
    actions: Callable[[Record], Iterable[Action]]


@dataclass(frozen=True)
class Arrivals:
    """Trackers may leave the time to whoever receives the event."""

    time_of: Callable[[int], int]  # a payload, in microseconds


# A file has none. The first day of 1970 is the same for every copy of it, and cannot move the window past real events.
UNDATED = Arrivals(lambda _: UNDATED_DAY * MICROSECONDS_A_DAY)


def line_of(ids: Iterable[Any], name: Any, quantity: Any = None, **described: Any) -> Line:
    """An item goes by the first of its ids, or else by its name."""
    title, known = a_text(name), list(dict.fromkeys(filter(None, map(an_id, ids))))
    if title and is_fee(title, described.get("category")):
        return Line((), left_out_as=title)
    item_id = known[0] if known else an_id(title)
    return Line([Sighting(item_id, title, other_ids=tuple(known[1:]), **described)] if item_id else (), quantity)


def check_actions(
    actions: Mapping[int, Sequence[Action]], origin: Callable[[int], str], arrivals: Arrivals | None = None
) -> Checked[pl.DataFrame]:
    """Takes the actions of each payload, by its row."""
    wanted = [(row, action) for row, some in actions.items() for action in some if action.event]
    if arrivals is UNDATED and any(action.timestamp is not None for _, action in wanted):
        arrivals = None
    events, rows, left_out = [], [], Counter[str]()
    other_sessions: list[Sequence[str]] = []
    for row, action in wanted:
        time = arrivals.time_of(row) if arrivals and action.timestamp is None else action.timestamp
        session = action.session or _session(action, time)
        for line in action.lines or [Line((), action.quantity)]:
            if line.left_out_as:
                left_out[line.left_out_as] += 1
                continue
            item_id = line.sightings[0].item_id if line.sightings else None
            # A line that names no item must not pass for a refund of the whole order.
            order = action.order if item_id or not action.lines else None
            events.append((action.event, time, item_id, session, action.user, order, line.quantity))
            rows.append(row)
            other_sessions.append(action.other_sessions)
    columns: dict[str, Column] = {name: [event[at] for event in events] for at, name in enumerate(EVENT_READERS)}
    reject_log = RejectLog(lambda index: origin(rows[index]))
    checked = check_events(columns, reject_log.record_reject, {})
    records = _append_session_refunds(checked.records, other_sessions, reject_log.indexes)
    refused = {reject.origin for reject in checked.rejects}
    accepted = (action for row, action in wanted if not refused or origin(row) not in refused)
    return replace(
        checked,
        records=records,
        derived_count=len(records) - len(checked.records),
        skipped=sum(len(some) or 1 for some in actions.values()) - len(wanted),
        sightings=list(dict.fromkeys(seen for one in accepted for seen in _sightings(one))),
        left_out=left_out,
    )


def _append_session_refunds(
    events: pl.DataFrame, other_sessions: Sequence[Sequence[str]], rejected_indexes: set[int]
) -> pl.DataFrame:
    """`other_sessions` has an entry for each event before the checks, and `events` only those that were accepted."""
    if not any(other_sessions):
        return events
    accepted = [session_ids for index, session_ids in enumerate(other_sessions) if index not in rejected_indexes]
    indexes = [index for index, session_ids in enumerate(accepted) for _ in session_ids]
    copies = events[indexes].with_columns(other_session_id=pl.Series(chain.from_iterable(accepted), dtype=pl.String))
    return pl.concat([events, build_session_refunds(copies).select(CHECKED.names())])


def check_table(
    table: Table, actions_of: Callable[[Record], Iterable[Action]], rows: list[int] | None = None
) -> Checked[pl.DataFrame]:
    """If only some `rows` are given, the rest are of other kinds."""
    wanted = [row for row in (range(table.height) if rows is None else rows) if row not in table.broken]
    values = zip(*(table.values(name, wanted) for name in table.columns), strict=True)
    records = (dict(zip(table.columns, row, strict=True)) for row in values)
    actions = {}
    for row, record in zip(wanted, records, strict=True):
        try:
            actions[row] = list(actions_of(record))
        except Fault as fault:
            table.broken[row] = str(fault)
    checked = check_actions(actions, table.origin)
    others = table.height - len(actions) - len(table.broken)
    rejects = [rejected(table.origin(row), cause, {}) for row, cause in table.broken.items()]
    return replace(checked, rejects=rejects + checked.rejects, skipped=checked.skipped + others)


def _sightings(action: Action) -> Iterable[Sighting]:
    """A view of a bare id may be a crawler's, and makes no product."""
    is_bought = action.event == "purchase"
    lines = () if action.event == "refund" else action.lines
    return (seen for line in lines for seen in line.sightings if is_bought or seen.title)


def _session(action: Action, time: Any) -> str | None:
    """Without a visit, a visitor's sessions are by order and day, as a user's are."""
    if action.visit:
        return f"{action.visitor or action.user or ''} {action.visit}"
    try:
        day = action.visitor and (read_timestamp(time) or 0) // MICROSECONDS_A_DAY
    except Fault:  # the checks name it
        day = None
    return f"{action.visitor} {day} {action.order or ''}" if action.visitor else None

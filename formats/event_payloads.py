"""Events as JSON, one record a payload: a Kafka message, an HTTP body or a line of a file."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import attrgetter

import msgspec
import polars as pl

from pcompanion.core.checks import Fault
from pcompanion.core.event_checks import EVENT_READERS, Column, check_events
from pcompanion.core.rejects import Checked
from pcompanion.formats.json_records import all_decoded, record_type, salvaged, whole
from pcompanion.formats.shops import ga4, segment, shopify_webhooks, snowplow
from pcompanion.formats.shops.actions import UNDATED, Action, Arrivals, check_actions

OWN = "events"
TRACKERS = (ga4.TRACKER, snowplow.TRACKER, segment.TRACKER, shopify_webhooks.TRACKER)

_Event = record_type(EVENT_READERS, None)
_decode_event = msgspec.json.Decoder(_Event, float_hook=float).decode


def parse_events(
    payloads: Sequence[bytes | None],
    origin: Callable[[int], str],
    arrivals: Arrivals | None = None,
    only: str | None = None,
) -> Checked[pl.DataFrame]:
    """Each payload is in the format that its own fields show, unless `only` one is allowed."""
    events, broken = all_decoded(payloads, _decode_event)
    for row in broken:
        events[row] = _Event(**salvaged(payloads[row], EVENT_READERS))
    if only == OWN:
        return _check(events, origin, broken)
    # Only a record that cannot be one of ours is read a second time.
    doubted = [
        row
        for row, event in enumerate(events)
        if (event.item_id is None and (event.order_id is None or event.event is None)) or only
    ]
    actions, formats = _tracked({row: payloads[row] for row in doubted}, only, broken)
    if not actions:
        return _check(events, origin, broken)
    rest = [row for row in range(len(events)) if row not in actions]
    causes = {place: broken[row] for place, row in enumerate(rest) if row in broken}
    own = _check([events[row] for row in rest], lambda place: origin(rest[place]), causes)
    tracked = check_actions(actions, origin, None if arrivals is UNDATED and len(own.records) else arrivals)
    return replace(
        tracked,
        records=pl.concat([own.records, tracked.records]),
        rejects=own.rejects + tracked.rejects,
        skipped=own.skipped + tracked.skipped,
        formats=own.formats | formats,
        origins=own.origins + tracked.origins,
    )


def event_payloads(events: pl.DataFrame) -> list[bytes]:
    texts = events.with_columns(pl.col("timestamp").dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ"))
    columns = (texts[name].to_list() for name in EVENT_READERS)
    return list(map(msgspec.json.Encoder().encode, map(_Event, *columns, strict=False)))


def _check(events: list[object], origin: Callable[[int], str], broken: dict[int, str]) -> Checked[pl.DataFrame]:
    columns: dict[str, Column] = {name: list(map(attrgetter(name), events)) for name in EVENT_READERS}
    checked = check_events(columns, origin, broken)
    return replace(checked, formats=frozenset([OWN] * bool(len(checked.records))))


def _tracked(
    payloads: dict[int, bytes | None], only: str | None, broken: dict[int, str]
) -> tuple[dict[int, list[Action]], set[str]]:
    """Adds to `broken` the rows that a tracker cannot read."""
    actions, formats = {}, set()
    for row, payload in payloads.items():
        record = whole(payload) or snowplow.enriched_line(payload)
        for tracker in TRACKERS if record else ():
            if tracker.name == only or (not only and tracker.recognises(record)):
                try:
                    actions[row] = list(tracker.actions(record))
                    formats.add(tracker.name)
                except Fault as fault:
                    broken[row] = str(fault)
                break
    return actions, formats

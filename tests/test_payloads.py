import json
from datetime import UTC, datetime, timedelta

import msgspec
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcompanion.core.checks import NOT_UTF8
from pcompanion.core.events import CHECKED
from pcompanion.core.hashing import stable_hash
from pcompanion.formats.event_payloads import event_payloads, parse_events
from pcompanion.formats.product_payloads import parse_message

TEN = datetime(2026, 3, 1, 10, tzinfo=UTC)  # Unix time 1772359200
EVENT = {"timestamp": "2026-03-01T10:00:00Z", "session_id": "s1", "event": "view", "item_id": "r1"}
seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def event(**changes):
    return json.dumps(EVENT | changes).encode()


def parse_product(payload, key, origin):
    checked = parse_message(payload, key, origin)
    (result,) = checked.records + checked.rejects
    return result


def parse(*payloads):
    return parse_events(payloads, lambda row: f"offset {row}")


def test_spellings_of_a_time_mix_in_one_batch():
    times = {
        "2026-03-01T10:00:00": TEN,
        "2026-03-01 11:00:00+01:00": TEN,
        "2026-03-01 05:00:00 -0500": TEN,
        "2026-03-01 10:00:00+00": TEN,
        "2026-03-01 10:00:00 UTC": TEN,
        "2026-03-01t10:00z": TEN,
        "20260301T100000Z": TEN,
        "2026-03-01T10:00:00.1234569999Z": TEN.replace(microsecond=123456),
        "2026-03-01T10:00:00,5": TEN.replace(microsecond=500000),
        "2026-03-01": TEN.replace(hour=0),
        "20260301": TEN.replace(hour=0),
        "2026-03-01-05:00": TEN.replace(hour=5),
        1772359200: TEN,
        "1772359200": TEN,
        1772359200.000001: TEN.replace(microsecond=1),
        1772359200123: TEN.replace(microsecond=123000),
        "1772359200123456": TEN.replace(microsecond=123456),
        1772359200123456789: TEN.replace(microsecond=123456),
        "1.7723592e12": TEN,
        0: datetime(1970, 1, 1, tzinfo=UTC),
    }
    assert parse(*(event(timestamp=time) for time in times)).records["timestamp"].to_list() == list(times.values())


def test_ids_are_text():
    ids = [123, "123", "007", 10**30, 12.0, " É ", "é" * 500]
    records = parse(*(event(item_id=item) for item in ids)).records
    assert records["item_id"].to_list() == ["123", "123", "007", "1" + "0" * 30, "12", " É ", "é" * 500]


BAD_EVENTS = [
    (event(item_id=True), "item_id is neither text nor a number"),
    (event(user_id={"email": "a@example.com"}), "user_id is neither text nor a number"),
    (event(item_id=1.5), "item_id is neither text nor a whole number"),
    (event(item_id=1e17), "item_id is a floating-point number too large to be exact"),
    (event(item_id="é" * 501), "item_id is over 1,000 bytes"),
    (event(item_id=""), "item_id is missing"),
    (event(event="refund", item_id=None), "item_id is missing"),
    (event(event=" "), "event is missing"),
    (event(session_id=""), "session_id, order_id and user_id are all missing"),
    (event(timestamp=None), "timestamp is missing"),
    (event(timestamp=True), "timestamp is neither an ISO 8601 time nor a Unix time"),
    (event(timestamp="26-03-01T10:00:00Z"), "timestamp is neither an ISO 8601 time nor a Unix time"),
    (event(timestamp="2026-02-30T10:00:00Z"), "timestamp is a date or a time that does not exist"),
    (event(timestamp=10**40), "timestamp is more than a day in the future"),
    (event(timestamp=-1e300), "timestamp is before the year 1"),
    (event(quantity="two"), "quantity is not a finite number"),
    (event(quantity=True), "quantity is not a finite number"),
    (event(quantity=float("nan")), "quantity is not a finite number"),
    (event(quantity=7).replace(b"7", b"1e999"), "quantity is not a finite number"),
    (event()[:-5], "the record is not valid JSON"),
    (event() + event(), "the record is not valid JSON"),
    (event(event="search")[:-5], "the record is not valid JSON"),
    (event().replace(b"r1", b"\xe9"), f"the record {NOT_UTF8}"),
    (b"[1]", "the record is no JSON object"),
    (b'{"extra":' + b"[" * 100_000, "the record is nested too deeply"),
    (event(extra="x" * 1_000_000), "the record is over 1 MB"),
    (None, "the record is empty"),
]


@pytest.mark.parametrize(("payload", "cause"), BAD_EVENTS, ids=[cause for _, cause in BAD_EVENTS])
def test_a_bad_event_is_refused_alone(payload, cause):
    checked = parse(event(item_id="a"), payload, event(item_id="b"))
    assert checked.records["item_id"].to_list() == ["a", "b"]
    assert [(reject.origin, reject.cause) for reject in checked.rejects] == [("offset 1", cause)]
    assert checked.skipped == 0


@pytest.mark.parametrize("field", ["timestamp", "session_id", "quantity"])
def test_nesting_near_the_interpreters_limit_is_refused(field):
    nested = [event(**{field: "?"}).replace(b'"?"', b"[" * depth + b"]" * depth) for depth in range(850, 1000)]
    assert len(parse(*nested).rejects) == 150


def test_the_future_ends_a_day_ahead():
    soon, late = ((datetime.now(UTC) + timedelta(hours=hours)).isoformat() for hours in (23, 25))
    checked = parse(event(timestamp=soon), event(timestamp=late))
    assert [reject.origin for reject in checked.rejects] == ["offset 1"]


def test_other_kinds_are_skipped_whatever_they_lack():
    checked = parse(b'{"event": "Search"}', event(event="login", timestamp="?", item_id={}), event(event=" Cart "))
    assert (checked.records["event"].to_list(), checked.rejects, checked.skipped) == (["cart"], [], 2)


def test_a_refund_by_order_needs_no_item_or_session():
    checked = parse(b'{"timestamp": 1772359200, "event": "refund", "order_id": 5, "quantity": "-2"}')
    assert checked.records.rows() == [(TEN, "refund", None, None, None, "5", -2.0)]


def test_no_payloads_give_an_empty_frame():
    assert parse().records.schema == CHECKED


@pytest.mark.parametrize("end", [None, -1])
def test_a_reject_names_no_shopper(end):
    payload = event(timestamp="soon", user_id="ann", email="ann@example.com", customer={"item_id": "ann"})[:end]
    (reject,) = parse(payload).rejects
    assert reject.record == EVENT | {"timestamp": "xxxx…", "session_id": f"{stable_hash('s1'):016x}"}


def test_a_reject_fits_16_kb():
    fields = ("item_id", "title", "type", "category", "brand", "price", "in_stock", "group_id", "deleted")
    reject = parse_product(json.dumps(dict.fromkeys(fields, "\x01" * 5_000)).encode(), None, "\x01" * 5_000)
    assert tuple(reject.record) == fields
    assert len(msgspec.json.encode(reject)) <= 16_000


ids = st.text(min_size=1, max_size=8)
checked_events = st.tuples(
    st.datetimes(max_value=datetime(2025, 1, 1), timezones=st.just(UTC)),
    st.sampled_from(["view", "cart", "purchase", "refund"]),
    ids,
    ids,
    st.none() | ids,
    st.none() | ids,
    st.none() | st.floats(allow_nan=False, allow_infinity=False),
)


@seeded
@given(st.lists(checked_events, max_size=5))
def test_published_events_come_back_the_same(rows):
    payloads = event_payloads(pl.DataFrame(rows, schema=CHECKED, orient="row"))
    assert parse(*payloads).records.rows() == rows
    assert all(None not in json.loads(payload).values() for payload in payloads)


anything = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.lists(st.integers())
changed_events = st.dictionaries(st.sampled_from(CHECKED.names()), anything, max_size=2).map(lambda new: event(**new))


@seeded
@given(st.lists(changed_events | st.binary(max_size=20), min_size=1, max_size=6))
def test_each_payload_has_one_fate_whatever_its_neighbours(payloads):
    together, alone = parse(*payloads), [parse(payload) for payload in payloads]
    assert together.records.height + len(together.rejects) + together.skipped == len(payloads)
    assert together.records.equals(pl.concat(one.records for one in alone))
    assert [reject.cause for reject in together.rejects] == [reject.cause for one in alone for reject in one.rejects]


def test_an_update_holds_only_what_the_record_named():
    payload = b'{"item_id": 7, "in_stock": "No", "price": "79", "title": 1984, "brand": "", "type": null, "x": 1}'
    assert parse_product(payload, b"7", "here") == {
        "item_id": "7",
        "in_stock": False,
        "price": 79.0,
        "title": "1984",
        "brand": None,
        "type": None,
    }


def test_a_tombstone_deletes_the_item_of_its_key():
    assert parse_product(None, "é7".encode(), "here") == {"item_id": "é7", "deleted": True}
    assert parse_product(None, None, "here").cause == "item_id is missing"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"in_stock": "maybe"}, "in_stock is neither true nor false"),
        ({"price": "inf"}, "price is not a finite number"),
        ({"title": "x" * 10_001}, "title is over 10,000 characters"),
        ({"category": ["a"]}, "category is neither text nor a number"),
        ({"item_id": ""}, "item_id is missing"),
    ],
)
def test_a_bad_product_is_refused(changes, cause):
    assert parse_product(json.dumps({"item_id": "r1"} | changes).encode(), None, "here").cause == cause

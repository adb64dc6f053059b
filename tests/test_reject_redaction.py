"""No reject or error message keeps an e-mail address, or a shopper's id from another column."""

import json
from itertools import combinations

import msgspec
import pytest
from reading import batches, events, table, take_in

from pcompanion.core.errors import PCompanionError, UsageError
from pcompanion.core.events import Kind
from pcompanion.core.rejects import Reject, rejected, scrub_stored_reject
from pcompanion.core.rules import checked_rule
from pcompanion.formats.event_payloads import parse_events
from pcompanion.formats.product_payloads import parse_message

EMAIL = "ann.lee@example.com"
EVENT = {
    "timestamp": "2026-03-01T10:00:00Z",
    "event": "purchase",
    "item_id": "r1",
    "order_id": "o1",
    "user_id": "cust-8841",
    "quantity": "two",
}


def encode_rejects(record):
    return msgspec.json.encode(parse_events([json.dumps(record).encode()], str).rejects).decode()


@pytest.mark.parametrize("field", ["timestamp", "item_id", "order_id", "session_id", "quantity"])
@pytest.mark.parametrize(
    "value", [EMAIL, f"Ann Lee <{EMAIL}>", "?to=ann.lee%40example.com", "x" * 190 + EMAIL], ids=range(4)
)
def test_an_address_in_any_field_is_redacted(field, value):
    rejects = encode_rejects(EVENT | {field: value})
    assert "cause" in rejects
    assert "ann" not in rejects.lower()


@pytest.mark.parametrize("user_id", ["cust-8841", "88410077"])
@pytest.mark.parametrize("field", ["timestamp", "event", "quantity"])
def test_a_user_id_in_a_typed_field_is_masked(field, user_id):
    reject = rejected("line 2", "cause", EVENT | {field: user_id, "user_id": None})
    assert "8841" not in str(reject.record)
    assert (reject.record["item_id"], reject.record["order_id"]) == ("r1", "o1")


@pytest.mark.parametrize("shift", range(1, len(EVENT)))
def test_shifted_columns_keep_no_user_id(shift):
    values = list(EVENT.values())
    record = dict(zip(EVENT, values[shift:] + values[:shift], strict=True))
    assert "8841" not in str(rejected("line 2", "cause", record).record)


@pytest.mark.parametrize("field", ["item_id", "order_id"])
def test_a_copy_of_the_user_id_is_masked(field):
    assert "8841" not in encode_rejects(EVENT | {field: "cust-8841/3"})


def test_a_reject_keeps_what_identifies_the_record():
    [reject] = json.loads(encode_rejects(EVENT))
    expected = {"timestamp": "2026-03-01T10:00:00Z", "event": "purchase", "item_id": "r1", "order_id": "o1"}
    assert reject["record"] == expected | {"quantity": "xxx…"}


@pytest.mark.parametrize("timestamp", ["2026-02-30T10:00:00Z", "01/03/2026 10:00 PM", "31 Feb 2026", 1772359200, "N/A"])
def test_a_timestamp_is_kept(timestamp):
    assert rejected("line 2", "cause", {"timestamp": timestamp}).record == {"timestamp": timestamp}


@pytest.mark.parametrize("kind", Kind.__members__)
def test_every_event_kind_is_kept(kind):
    assert rejected("line 2", "cause", {"event": kind}).record == {"event": kind}


def test_a_product_keeps_all_but_addresses():
    payload = json.dumps({"item_id": "r1", "title": "Cups @ home", "brand": EMAIL, "price": "call us"}).encode()
    [reject] = parse_message(payload, None, "offset 0").rejects
    assert reject.record == {"item_id": "r1", "title": "Cups @ home", "brand": "<e-mail>…", "price": "call us"}


def test_an_address_in_the_origin_is_redacted(tmp_path):
    [batch] = batches(table(tmp_path / f"orders {EMAIL} .csv", list(EVENT), list(EVENT.values())))
    assert batch.rejects[0].origin.endswith("/orders <e-mail>… .csv, line 2")


def test_a_file_without_a_header_is_refused_without_its_values(tmp_path):
    with pytest.raises(PCompanionError, match="header row seems to be missing") as error:
        events(table(tmp_path / "orders", f"2026-03-01|o1|r1|cust-8841|{EMAIL}"))
    assert "8841" not in str(error.value)
    assert EMAIL not in str(error.value)


def test_the_report_quotes_no_address_from_the_item_column(shop, tmp_path):
    shop.intake.add_products([{"item_id": "r1", "title": "Racket"}])
    log = table(tmp_path / "log", "timestamp|event|item_id|user_id", f"2026-03-01|view|{EMAIL}|r1")
    report = take_in(shop, logs=[log])
    assert "The events have <e-mail>…" in report
    assert EMAIL not in report


def test_an_invalid_rule_is_refused_without_an_address():
    with pytest.raises(UsageError, match="Invalid value <e-mail>…"):
        checked_rule({"rule": EMAIL}, "Record 1")


def test_a_stored_reject_is_scrubbed():
    record = {"timestamp": "cust-8841", "event": "view", "item_id": "r1", "session_id": "0123456789abcdef"}
    stored = Reject(f"book, sheet {EMAIL}, row 2", "timestamp is missing", record | {"order_id": EMAIL})
    expected_record = record | {"timestamp": "xxxx-9999…", "order_id": "<e-mail>…"}
    assert scrub_stored_reject(stored) == Reject("book, sheet <e-mail>…, row 2", stored.cause, expected_record)
    assert stored.record["order_id"] == EMAIL


def test_scrubbing_is_idempotent():
    for fields in combinations([*EVENT, "session_id"], 2):
        for value in (EMAIL, "cust-8841", "2026-03-01", "y" * 199 + "…", "{…}", 7):
            reject = scrub_stored_reject(Reject(f"{EMAIL}, line 2", "cause", EVENT | dict.fromkeys(fields, value)))
            assert scrub_stored_reject(reject) == reject

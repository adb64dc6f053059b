"""JSON may be nested 1,000 levels deep, on any interpreter."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import events, products, table
from shops import event

from pcompanion.core.errors import PCompanionError
from pcompanion.core.json_depth import is_too_deep
from pcompanion.formats.event_payloads import parse_events
from pcompanion.formats.product_payloads import parse_message

TOO_DEEP = "the record is nested too deeply"


def nest_record(record, depth):
    return json.dumps(record)[:-1] + ', "note": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}"


@pytest.mark.parametrize(("depth", "expected_causes"), [(1_000, []), (1_001, [TOO_DEEP]), (5_000, [TOO_DEEP])])
def test_messages_and_files_share_the_limit(tmp_path, depth, expected_causes):
    event_json = nest_record(event("view", "a"), depth)
    product_json = nest_record({"item_id": "a"}, depth)
    for checked in (parse_events([event_json.encode()], str), parse_message(product_json.encode(), None, "offset 0")):
        assert [reject.cause for reject in checked.rejects] == expected_causes
        assert len(checked.records) == 1 - len(expected_causes)
    for template in ("{}\n", "[{}]"):
        (tmp_path / "file").write_text(template.format(event_json))
        assert [cause for _, cause in events(tmp_path / "file")[1]] == expected_causes


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.text('[]{}"\\a', max_size=8), st.sampled_from([999, 1_000, 1_001]))
def test_brackets_and_escapes_in_strings_do_not_count(text, depth):
    string = json.dumps(text)
    payload = f"[{string}," * depth + string + "]" * depth
    assert is_too_deep(payload.encode()) == (depth > 1_000)


def test_json_inside_a_cell_or_a_string_has_the_same_limit(tmp_path):
    record = {"derived_tstamp": "2026-03-01", "domain_userid": "u", "unstruct_event": nest_record({"a": 1}, 1_001)}
    path = table(tmp_path / "events", list(record), list(record.values()))
    assert [cause for _, cause in events(path)[1]] == [TOO_DEEP]
    assert [reject.cause for reject in parse_events([json.dumps(record).encode()], str).rejects] == [TOO_DEEP]


def test_many_siblings_are_not_deep():
    assert not is_too_deep(json.dumps([{"a": []}] * 5_000).encode())


@pytest.mark.parametrize("end", ["", ",\n"])
def test_an_array_cut_off_between_records_is_refused(tmp_path, end):
    (tmp_path / "catalog").write_text('[\n{"item_id": "a"}' + end)
    with pytest.raises(PCompanionError, match="catalog is truncated"):
        products(tmp_path / "catalog")

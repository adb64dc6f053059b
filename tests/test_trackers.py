"""GA4, Segment and Snowplow. In each, a shopper looks at two kites, buys one with a line, and may get a refund."""

import json
import os

import polars as pl
import pytest
from garden_shop import FIRST_ORDER, HOSE, refund
from hypothesis import given, settings
from hypothesis import strategies as st
from programs import json_lines
from reading import events, offered, pairs, product_for, table, take_in
from shops import DAY, NOON

from pcompanion.formats.event_payloads import parse_events
from pcompanion.formats.product_payloads import parse_products

STORY = [("view", ["red"], 0), ("view", ["blue"], 1), ("cart", ["blue"], 2), ("purchase", ["blue", "line"], 3)]
REFUND = ("refund", [], 5 * DAY)
GA4 = {"view": "view_item", "cart": "add_to_cart"}
SEGMENT = {"view": "Product Viewed", "cart": "product added", "purchase": "Order Completed", "refund": "Order Refunded"}
SNOWPLOW = {"view": "product_view", "cart": "add_to_cart", "purchase": "transaction"}
ECOMMERCE = "com.snowplowanalytics.snowplow.ecommerce"


def browser(kind):
    return "back office" if kind == "refund" else "browser"


def order(kind):
    return "T1" if kind in ("purchase", "refund") else None


def bigquery(kind, items, second):
    return {
        "event_name": GA4.get(kind, kind),
        "event_timestamp": (NOON + second) * 10**6,
        "user_pseudo_id": browser(kind),
        "event_params": [{"key": "ga_session_id", "value": {"string_value": None, "int_value": 5}}],
        "ecommerce": {"transaction_id": order(kind) or "(not set)"},
        "items": [item if isinstance(item, dict) else {"item_id": item, "item_name": item.title()} for item in items],
    }


def protocol(kind, items, second):
    parameters = {"session_id": 5, "transaction_id": order(kind), "items": [{"item_id": item} for item in items]}
    event = {"name": GA4.get(kind, kind), "params": parameters}
    return {
        "client_id": browser(kind),
        "timestamp_micros": (NOON + second) * 10**6,
        "events": [event, {"name": "login"}],
    }


def segment(kind, items, second):
    products = [{"product_id": item, "sku": f"sku-{item}"} for item in items]
    properties = {"order_id": order(kind), "products": products} if order(kind) else products[0]
    call = {"type": "track", "event": SEGMENT[kind], "anonymousId": browser(kind), "properties": properties}
    return call | {"timestamp": NOON + second, "context": {"sessionId": 5}}


def entities(kind, items):
    money = {"refund" if kind == "refund" else "transaction": [{"transaction_id": "T1"}]} if order(kind) else {}
    return {"product": [{"id": item} for item in items]} | money


def snowplow(kind, items, second):
    prefix = ECOMMERCE.replace(".", "_")
    contexts = {name: entities(kind, items).get(name) for name in ("product", "transaction", "refund")}
    return {
        "event": "unstruct",
        "derived_tstamp": NOON + second,
        "domain_sessionid": browser(kind),
        f"unstruct_event_{prefix}_snowplow_ecommerce_action_1": {"type": SNOWPLOW.get(kind, kind)},
        **{f"contexts_{prefix}_{name}_1": value for name, value in contexts.items()},
    }


def enriched(kind, items, second):
    def described(name, data):
        return {"schema": f"iglu:{ECOMMERCE}/{name}/jsonschema/1-0-0", "data": data}

    cells = [""] * 131
    cells[3] = cells[124] = str(NOON + second)
    cells[52] = json.dumps(
        {"data": [described(name, one) for name, some in entities(kind, items).items() for one in some]}
    )
    cells[58] = json.dumps({"data": described("snowplow_ecommerce_action", {"type": SNOWPLOW.get(kind, kind)})})
    cells[123] = browser(kind)
    return "\t".join(cells) + "\n"


def as_csv(path, records):
    rows = (
        [json.dumps(value) if isinstance(value, dict | list) else value for value in one.values()] for one in records
    )
    table(path, list(records[0]), *rows)


def as_parquet(path, records):
    pl.DataFrame(records).write_parquet(path)


FORMS = {
    "ga4 json": (bigquery, json_lines),
    "ga4 parquet": (bigquery, as_parquet),
    "ga4 csv": (bigquery, as_csv),
    "ga4 protocol": (protocol, json_lines),
    "segment calls": (segment, json_lines),
    "segment batch": (segment, lambda path, calls: path.write_text(json.dumps({"batch": calls}))),
    "snowplow json": (snowplow, json_lines),
    "snowplow csv": (snowplow, as_csv),
    "snowplow parquet": (snowplow, as_parquet),
    "snowplow enriched": (enriched, lambda path, lines: path.write_text("".join(lines))),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_tells_the_same_story(shop, tmp_path, form):
    record, write = FORMS[form]
    write(tmp_path / "log", [record(*step) for step in STORY])
    report = take_in(shop, [], [tmp_path / "log"])
    assert "5 events" in report
    assert f"(format: {form.split()[0]})" in report
    assert (pairs(shop), pairs(shop, "co_view")) == ({("blue", "line"): 1}, {("blue", "red"): 1})
    assert pairs(shop, "purchase_after_view") == {("red", "blue"): 1, ("red", "line"): 1}
    write(tmp_path / "log", [record(*STORY[0]), record(*REFUND)])
    take_in(shop, [], [tmp_path / "log"])
    assert pairs(shop) == {}


def test_ga4_buys_under_another_id_and_lists_what_was_only_shown(shop, tmp_path):
    shown = [{"item_id": name, "item_name": name.title(), "item_list_index": "2"} for name in ("red", "green")]
    bought = [{"item_id": number, "item_name": name, "quantity": 1} for number, name in ((91, "Blue"), (92, "Line"))]
    story = [("view", ["blue"], 0), ("view", shown, 1), ("cart", [*shown, bought[0]], 2), ("purchase", bought, 3)]
    log = json_lines(tmp_path / "log", [bigquery(*step) for step in story])
    assert [(row[1], row[2]) for row in events(log)[0]] == [
        ("view", "blue"),
        ("cart", "91"),
        ("purchase", "91"),
        ("purchase", "92"),
    ]
    take_in(shop, [], [log])
    assert (pairs(shop), pairs(shop, "purchase_after_view")) == ({("92", "blue"): 1}, {})
    assert offered(shop) == {"blue", "92"}
    assert (product_for(shop, "91"), product_for(shop, "red")) == ("blue", "red")


@pytest.mark.parametrize("order_id", ["7", "", "undefined"])
def test_a_repeated_or_empty_order_id_keeps_shoppers_apart(shop, tmp_path, order_id):
    calls = [
        {
            "event": "Order Completed",
            "anonymousId": name,
            "timestamp": NOON,
            "properties": {"orderId": order_id, "products": [{"sku": sku} for sku in skus]},
        }
        for name, skus in (("one", "ab"), ("other", "cd"))
    ]
    take_in(shop, [], [json_lines(tmp_path / "log", calls)])
    assert pairs(shop) == {("a", "b"): 1, ("c", "d"): 1}


def test_goods_with_a_fees_name_count_if_they_have_a_category(shop, tmp_path):
    call = segment(*STORY[3])
    call["properties"]["products"] += [
        {"id": "port", "name": "Porto", "category": "Wine"},
        {"id": "p", "name": "Porto"},
    ]
    take_in(shop, [], [json_lines(tmp_path / "log", [call])])
    assert pairs(shop).keys() == {("blue", "line"), ("blue", "port"), ("line", "port")}


def test_a_refund_whose_line_names_nothing_does_not_undo_the_order(shop, tmp_path):
    partial = segment(*REFUND)
    partial["properties"]["products"] = [{"quantity": 1}]
    assert "item_id is missing" in take_in(shop, [], [json_lines(tmp_path / "log", [segment(*STORY[3]), partial])])
    assert pairs(shop) == {("blue", "line"): 1}


UNDATED = segment("purchase", ["a", "b"], 0) | {"timestamp": None, "context": {}}


def test_a_file_without_times_counts_once_however_often_it_is_copied(shop, tmp_path):
    for written_at in (NOON, NOON + DAY):
        os.utime(log := json_lines(tmp_path / "log", [UNDATED]), (written_at, written_at))
        take_in(shop, [], [log])
        assert pairs(shop) == {("a", "b"): 1}


def test_a_file_without_times_counts_beside_a_dated_one(shop, tmp_path):
    take_in(shop, [], [json_lines(tmp_path / "old", [segment(*STORY[3])]), json_lines(tmp_path / "log", [UNDATED])])
    assert pairs(shop) == {("blue", "line"): 1, ("a", "b"): 1}


@pytest.mark.parametrize("step", [1, -1], ids=["after it", "before it"])
def test_a_files_refund_without_a_time_takes_a_dated_order_back(shop, tmp_path, step):
    logs = [
        json_lines(tmp_path / "sale", [segment(*STORY[3])]),
        json_lines(tmp_path / "log", [segment(*REFUND) | {"timestamp": None}]),
    ]
    view = {"event": "view", "session_id": "s", "item_id": "x"}
    for day, log in enumerate(logs[::step]):
        said = take_in(shop, [], [log, json_lines(tmp_path / "view", [view | {"timestamp": NOON + day * DAY}])])
        assert ("dated 1 January 1970" in said) == (log.name == "log")
    assert pairs(shop) == {}


@pytest.mark.parametrize(
    "dated", [segment(*STORY[1]), {"timestamp": NOON, "event": "view", "session_id": "s", "item_id": "x"}]
)
def test_among_a_files_dated_events_one_without_a_time_is_rejected(tmp_path, dated):
    log = json_lines(tmp_path / "log", [UNDATED, dated])
    assert {cause for _, cause in events(log)[1]} == {"timestamp is missing"}


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(inner, (*path, key))


def with_value(record, path, value):
    if not path:
        return value
    copy = record.copy()
    copy[path[0]] = with_value(record[path[0]], path[1:], value)
    return copy


WHOLE = [
    *(record(*STORY[3]) for record in (bigquery, protocol, segment, snowplow)),
    {"topic": "orders/updated", "body": FIRST_ORDER | {"refunds": [refund(HOSE)]}},
    {"id": 1, "handle": "h", "status": "active", "variants": [{"id": 2, "sku": "s", "inventory_quantity": 1}]},
    {
        "schema": {"fields": [{"field": "price", "parameters": {"scale": 1}}]},
        "payload": {"op": "u", "after": {"id": 1, "price": "AQ==", "stock": 1, "active": 1}},
    },
]
ODD = [None, True, -1, 1e300, 10**40, "", "x" * 20_000, [], [None], [[]], {}, {"a": {}}]


@settings(max_examples=500)
@given(st.sampled_from([(one, path) for one in WHOLE for path in places(one)]), st.sampled_from(ODD))
def test_a_record_of_any_shape_leaves_its_neighbours_alone(place, value):
    payload = json.dumps(with_value(*place, value)).encode()
    view = json.dumps(segment(*STORY[0])).encode()
    assert "red" in parse_events([payload, view], str).records["item_id"]
    assert parse_products([payload, b'{"item_id": "a"}'], str).records[-1] == {"item_id": "a"}

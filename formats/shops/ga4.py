"""Google Analytics 4: rows of the BigQuery export, and requests of the Measurement Protocol."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from pcompanion.core.rejects import Checked
from pcompanion.formats.json_records import Record
from pcompanion.formats.layouts import Layout, plain
from pcompanion.formats.shops.actions import ONLY_SHOWN, Action, Line, Tracker, check_table, line_of
from pcompanion.formats.shops.values import a_shopper, a_text, an_id, an_object, at, entries, parsed
from pcompanion.formats.tables import Table

_EVENTS = {"view_item": "view", "add_to_cart": "cart", "purchase": "purchase", "refund": "refund"}
_COLUMNS = ("event_name", "event_timestamp", "user_pseudo_id", "user_id", "event_params", "ecommerce", "items")
_NESTED = _COLUMNS[-3:]


def _recognises(record: Record) -> bool:
    is_request = "events" in record and any(name in record for name in ("client_id", "app_instance_id"))
    return is_request or ("event_name" in record and "event_timestamp" in record)


def _actions(record: Record) -> Iterator[Action]:
    user = a_shopper(record.get("user_id"))
    visitor = a_shopper(*map(record.get, ("user_pseudo_id", "client_id", "app_instance_id")))
    for name, time, parameters in _request(record) if "events" in record else [_row(record)]:
        event = _EVENTS.get(a_text(name) or "")
        lines = _lines(entries(parameters.get("items")), event) if event else []
        order, visit = an_id(parameters.get("transaction_id")), an_id(parameters.get("session_id"))
        yield Action(event, time, lines, order, user, visitor, visit if visitor or user else None)


def _request(body: Record) -> Iterator[tuple[Any, Any, Record]]:
    for event in entries(body["events"]):
        parameters = an_object(event.get("params"))
        times = (part.get("timestamp_micros") for part in (event, parameters, body))
        yield event.get("name"), next(filter(None, times), None), parameters


def _row(row: Record) -> tuple[Any, Any, Record]:
    parameters, ecommerce, items = (_unwrapped(row.get(name), name) for name in _NESTED)
    values = {a_text(one.get("key")): one.get("value") for one in entries(parameters)}

    def value(key: str) -> str | None:
        return an_id(*(at(values.get(key), f"{kind}_value") for kind in ("string", "int", "double")))

    order = an_id(at(ecommerce, "transaction_id"), value("transaction_id"))
    named = {"transaction_id": order, "session_id": value("ga_session_id"), "items": items}
    return row.get("event_name"), row.get("event_timestamp"), named


def _unwrapped(value: Any, name: str) -> Any:
    """In CSV a nested value is JSON, which BigQuery's console puts under the column's name."""
    value = parsed(value)
    return value.get(name, value) if isinstance(value, dict) else value


def _lines(items: list[Record], event: str) -> list[Line]:
    """Some shops' tags send, with a view or a cart, the whole list on the page. Only its choice has a quantity."""
    lines = [_line(item, event) for item in items]
    is_listed = [
        item.get("quantity") is None and an_id(item.get("item_list_index"), item.get("index")) is not None
        for item in items
    ]
    has_choice = any(item.get("quantity") is not None for item in items)
    if event in ("view", "cart") and len(items) > 1 and (has_choice or sum(is_listed) > 1):
        return [line._replace(left_out_as=ONLY_SHOWN) if line.quantity is None else line for line in lines]
    return lines


def _line(item: Record, event: str) -> Line:
    return line_of(
        [item.get("item_id")],
        item.get("item_name"),
        item.get("quantity"),
        category=a_text(item.get("item_category")),
        brand=a_text(item.get("item_brand")),
        is_known_by_name=True,
        was_viewed=event == "view",
    )


def _read(tables: Iterator[Table]) -> Iterator[Checked[pl.DataFrame]]:
    for table in tables:
        rows = table.texts(["event_name"]).to_series().is_in(list(_EVENTS)).arg_true().to_list()
        yield check_table(table, _actions, rows)


TRACKER = Tracker("ga4", _recognises, _actions)
LAYOUT = Layout(
    "ga4",
    {name: plain(name) for name in _COLUMNS},
    _read,
    required=(("event_name",), ("event_timestamp",), ("items",), ("user_pseudo_id", "user_id")),
)

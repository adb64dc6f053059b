"""Snowplow's enriched e-commerce events: as a warehouse's table, as JSON, or as the pipeline's own lines."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from pcompanion.core.checks import MAX_RECORD_BYTES
from pcompanion.formats.json_records import Record
from pcompanion.formats.layouts import Layout, plain
from pcompanion.formats.shops.actions import Action, Line, Tracker, check_table, line_of
from pcompanion.formats.shops.values import a_shopper, a_text, an_id, at, entries, parsed

_EVENTS = {"product_view": "view", "add_to_cart": "cart", "transaction": "purchase", "refund": "refund"}
# A schema's name, in a column's heading or in an Iglu address.
_SCHEMA = re.compile(
    r"(?:snowplow_ecommerce_(action)|ecommerce[_/](product|transaction|refund|user)|(client_session))(?:_\d|/json)"
)
_LINE_WIDTH = 131
_PLACES = {"collector_tstamp": 3, "event": 5, "user_id": 12, "domain_userid": 15, "contexts": 52, "unstruct_event": 58}
_PLACES |= {"ti_orderid": 67, "ti_sku": 68, "ti_name": 69, "ti_category": 70, "ti_quantity": 72}
_PLACES |= {"domain_sessionid": 123, "derived_tstamp": 124}


def enriched_line(payload: bytes | None) -> Record:
    """Empty if the payload is none."""
    if not payload or len(payload) > MAX_RECORD_BYTES or payload.count(b"\t") != _LINE_WIDTH - 1:
        return {}
    cells = payload.decode(errors="surrogateescape").split("\t")
    return {name: cells[place] or None for name, place in _PLACES.items()} if cells[3][:4].isdigit() else {}


def _actions(record: Record) -> Iterator[Action]:
    parts = _entities(record)

    def first(schema: str, *names: str) -> Any:
        return next((one[name] for one in parts[schema] for name in names if one.get(name) is not None), None)

    event, lines = _EVENTS.get(a_text(first("action", "type")) or ""), list(map(_line, parts["product"]))
    order = an_id(first("refund", "transaction_id"), first("transaction", "transaction_id"), record.get("ti_orderid"))
    if record.get("event") == "transaction_item":  # of the older trackers
        product = {name: record.get(f"ti_{name}") for name in ("name", "category", "quantity")}
        event, lines = "purchase", [_line(product | {"id": record.get("ti_sku")})]
    yield Action(
        event,
        record.get("derived_tstamp") or record.get("collector_tstamp"),
        lines,
        order,
        a_shopper(record.get("user_id"), first("user", "id")),
        a_shopper(record.get("domain_userid"), first("client_session", "userId", "user_id")),
        an_id(record.get("domain_sessionid"), first("client_session", "sessionId", "session_id")),
    )


def _line(product: Record) -> Line:
    described = {name: a_text(product.get(name)) for name in ("category", "brand")}
    return line_of([product.get("id")], product.get("name"), product.get("quantity"), **described)


def _entities(record: Record) -> dict[str, list[Record]]:
    """By schema. A warehouse has a column for each, and the pipeline two that describe themselves."""
    named: list[tuple[Any, Any]] = [(key, parsed(value)) for key, value in record.items() if value and _schema(key)]
    for key in ("unstruct_event", "contexts"):
        named += [(one.get("schema"), one.get("data")) for one in entries(at(parsed(record.get(key)), "data"))]
    found: dict[str, list[Record]] = defaultdict(list)
    for key, value in named:
        found[_schema(a_text(key) or "")] += entries(value)
    return found


@lru_cache(4096)
def _schema(key: str) -> str:
    found = _SCHEMA.search(key.lower())
    return "".join(found.groups("")) if found else ""


def _locate(header: Sequence[str]) -> dict[str, int]:
    """Each version of a schema may have a column."""
    found = {heading: position for position, heading in enumerate(header) if _schema(heading)}
    actions = [position for heading, position in found.items() if _schema(heading) == "action"]
    return found | ({"action": actions[0]} if actions else {})


TRACKER = Tracker("snowplow", lambda record: "collector_tstamp" in record or "derived_tstamp" in record, _actions)
LAYOUT = Layout(
    "snowplow",
    {name: plain(name) for name in _PLACES},
    lambda tables: (check_table(table, _actions) for table in tables),
    required=(("derived_tstamp", "collector_tstamp"), ("action", "unstruct_event", "ti_sku")),
    locate=_locate,
)

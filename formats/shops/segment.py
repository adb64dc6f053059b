"""Segment's e-commerce events, singly or in a batch. RudderStack sends the same."""

from collections.abc import Iterator

from pcompanion.formats.json_records import Record
from pcompanion.formats.layouts import plain
from pcompanion.formats.shops.actions import Action, Line, Tracker, line_of
from pcompanion.formats.shops.values import a_shopper, a_text, an_id, an_object, at, entries

_CANCELLATIONS = ("ordercancelled", "ordercanceled")
_EVENTS = {
    **dict.fromkeys(("productviewed", "viewedproduct"), "view"),  # the second is the first version's name
    **dict.fromkeys(("productadded", "addedproduct"), "cart"),
    **dict.fromkeys(("ordercompleted", "completedorder"), "purchase"),
    **dict.fromkeys(("orderrefunded", "refundedorder", *_CANCELLATIONS), "refund"),
}


def _recognises(record: Record) -> bool:
    is_call = record.keys() & {"userId", "anonymousId", "messageId"} and record.keys() & {"type", "properties"}
    return (
        bool(is_call)
        or isinstance(record.get("batch"), list)
        or (record.get("type") == "track" and "properties" in record)
    )


def _actions(record: Record) -> Iterator[Action]:
    for call in entries(record["batch"]) if "batch" in record else [record]:
        name = plain(a_text(call.get("event")) or "")
        properties = an_object(call.get("properties"))
        event, products = _EVENTS.get(name), entries(properties.get("products"))
        if event in ("view", "cart") and not products:
            products = [properties]
        times = map(call.get, ("timestamp", "originalTimestamp", "sentAt", "receivedAt"))
        time = next(filter(None, times), None)
        yield Action(
            event,
            f"{time}-01-01" if isinstance(time, str) and len(time) == 4 else time,  # in ISO 8601, a year
            [] if name in _CANCELLATIONS or not event else list(map(_line, products)),
            an_id(properties.get("order_id"), properties.get("orderId")),
            a_shopper(call.get("userId")),
            a_shopper(call.get("anonymousId")),
            an_id(at(call, "context", "sessionId"), properties.get("session_id")),
        )


def _line(product: Record) -> Line:
    return line_of(
        map(product.get, ("product_id", "productId", "id", "sku")),
        product.get("name"),
        product.get("quantity"),
        category=a_text(product.get("category")),
        brand=a_text(product.get("brand")),
    )


TRACKER = Tracker("segment", _recognises, _actions)

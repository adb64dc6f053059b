"""Shopify's webhooks for orders, refunds and products: a bare body, or a delivery with its `topic` and `body`."""

import re
from collections.abc import Iterator

from pcompanion.formats.json_records import Record, whole
from pcompanion.formats.shops.actions import Action, Line, Tracker
from pcompanion.formats.shops.payments import FAILED_PATTERN, PENDING_PATTERN, PENDING_QUANTITY
from pcompanion.formats.shops.shopify_lines import is_true, shopify_line, sku_of
from pcompanion.formats.shops.shopify_orders import UNDONE
from pcompanion.formats.shops.shopify_products import can_be_sold
from pcompanion.formats.shops.shopify_sessions import list_sessions
from pcompanion.formats.shops.values import a_shopper, a_text, an_id, an_object, at, entries, unnamed

NAME, TOPIC_HEADER = "shopify-webhooks", "x-shopify-topic"
_TEXTS = {"title": "title", "brand": "vendor"}


def recognises(record: Record) -> bool:
    topic, body = _opened(record)
    return bool(topic) or "line_items" in body or "refund_line_items" in body or {"handle", "variants"} <= body.keys()


def products(record: Record) -> list[Record]:
    """The product goes by its handle, as in the export.

    Its number is a variant that stands for all of it, because a deletion names nothing but the number.
    """
    topic, body = _opened(record)
    number, variants = an_id(body.get("id")), entries(body.get("variants"))
    if topic == "products/delete":
        return [{"item_id": number, "deleted": True, "only_variants": []}]
    if "variants" not in body or "line_items" in body:
        return []
    handle = an_id(body.get("handle"), number)
    # A webhook may be set to send only some fields, and the others keep their values.
    product: Record = {"item_id": handle} | {ours: body[theirs] for ours, theirs in _TEXTS.items() if theirs in body}
    if variants and "price" in variants[0]:
        product["price"] = variants[0]["price"]
    if any("sku" in one for one in variants):
        product["alias_ids"] = [name for one in variants for name in (an_id(one.get("id")), sku_of(one.get("sku")))]
    if body.keys() & {"status", "published_at"} or any("inventory_quantity" in one for one in variants):
        product |= {"in_stock": _is_on_sale(body, variants), "only_variants": [number] * (number != handle)}
    # The export may have given these from columns that the webhook lacks.
    product |= {"type": kind} if (kind := a_text(body.get("product_type"))) else {}
    product |= {"category": path} if (path := a_text(at(body, "category", "full_name"))) else {}
    stand_in: Record = {"item_id": number, "group_id": handle, "in_stock": True, "only_variants": []}
    return [product, stand_in] if number and number != handle else [product]


def _is_on_sale(body: Record, variants: list[Record]) -> bool:
    is_published = body.get("status") in ("active", None) and body.get("published_at", True) is not None
    in_stock = any(
        can_be_sold(one.get("inventory_management", True), one.get("inventory_policy"), _units(one)) for one in variants
    )
    return is_published and in_stock and not is_true(body.get("gift_card"))


def _actions(record: Record) -> Iterator[Action]:
    topic, body = _opened(record)
    if "refund_line_items" in body:
        yield _refund(body, an_id(body.get("order_id")))
    # Carts, checkouts, draft orders and fulfilments have line items too.
    elif topic.startswith("orders/") if topic else any(name in body for name in ("order_number", "financial_status")):
        if "line_items" in body:
            yield from _order(body, topic)
    elif not topic and "line_items" in body and "token" not in body and "status" not in body:
        yield from _order(body, topic)


def _order(order: Record, topic: str) -> Iterator[Action]:
    number = an_id(order.get("id"))
    name = an_id(order.get("name"))
    time = order.get("processed_at") or order.get("created_at")
    email = a_shopper(order.get("email"), order.get("contact_email"), at(order, "customer", "email"))
    user = email and unnamed(email)
    status = a_text(order.get("financial_status")) or ""
    is_undone = bool(topic == "orders/cancelled" or order.get("cancelled_at") or status.lower() in UNDONE)
    has_failed = not is_undone and bool(re.match(FAILED_PATTERN, status))
    sessions = list_sessions(name, number, time, user, is_undone or has_failed)
    session = next(iter(sessions), None)
    lines = list(map(shopify_line, entries(order["line_items"])))
    if re.match(PENDING_PATTERN, status):
        lines = [line if line.quantity == 0 else line._replace(quantity=PENDING_QUANTITY) for line in lines]
    if not has_failed:
        other_sessions = () if is_undone else sessions[1:]
        yield Action("purchase", time, lines, number or name, user, session=session, other_sessions=other_sessions)
    if is_undone or has_failed:
        quantity = PENDING_QUANTITY if has_failed else None
        if number:  # without a user: an id is unique among all shops, and a copy may have another e-mail address
            yield Action("refund", time, order=number, quantity=quantity)
        if session and (goods := [Line(line.sightings, quantity) for line in lines if line.sightings]):
            yield Action("refund", time, goods, session=session, other_sessions=sessions[1:])
    if not is_undone:
        yield from (_refund(refund, number or name) for refund in entries(order.get("refunds")))


def _refund(refund: Record, order: str | None) -> Action:
    """One without lines gives back money or shipping, and no goods."""
    lines = [
        shopify_line(an_object(one.get("line_item")))._replace(quantity=one.get("quantity"))
        for one in entries(refund.get("refund_line_items"))
    ]
    return Action("refund" if lines else None, refund.get("processed_at") or refund.get("created_at"), lines, order)


def _opened(record: Record) -> tuple[str, Record]:
    headers = {name.lower(): value for part in entries(record.get("headers")) for name, value in part.items()}
    topic, body = a_text(record.get("topic") or headers.get(TOPIC_HEADER)), record.get("body")
    body = whole(body.encode()) if isinstance(body, str) else body
    return (topic or "", body) if isinstance(body, dict) else ("", record)


def _units(variant: Record) -> float | None:
    units = variant.get("inventory_quantity")
    return units if isinstance(units, int | float) else None


TRACKER = Tracker(NAME, recognises, _actions)

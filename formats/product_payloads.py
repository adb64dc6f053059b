"""Products as JSON, one record a payload: a Kafka message, an HTTP body or a line of a file."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import msgspec

from pcompanion.core.checks import NOT_UTF8, Fault
from pcompanion.core.product_checks import JSON_ONLY_READERS, PRODUCT_READERS, check_product_fields
from pcompanion.core.products import Update
from pcompanion.core.rejects import Checked, Reject, rejected, sorted_out
from pcompanion.formats.json_records import Record, decode_leniently, decoded, record_type, salvaged, whole
from pcompanion.formats.shops import debezium, shopify_webhooks

OWN = "products"
FORMATS = (OWN, debezium.NAME, shopify_webhooks.NAME)

_Product = record_type([*PRODUCT_READERS, *JSON_ONLY_READERS], msgspec.UNSET)
_decode_product = msgspec.json.Decoder(_Product, float_hook=float).decode
_FLATTENED = re.compile(rb'"__(deleted|op)"')  # by Debezium, from a table that has our field's name


def parse_message(payload: bytes | None, key: bytes | None, origin: str) -> Checked[list[Update]]:
    """A payload of None is a Kafka tombstone, which deletes the item that its key names."""
    if payload is None:
        return sorted_out(check_product_fields({"item_id": debezium.id_in(key) or key, "deleted": True}, origin))
    return sorted_out(_parse(payload, key, origin, None)[1])


def parse_products(
    payloads: Sequence[bytes], origin: Callable[[int], str], only: str | None = None
) -> Checked[list[Update]]:
    """Each payload is in the format that its own fields show, unless `only` one is allowed."""
    parsed = [_parse(payload, None, origin(row), only) for row, payload in enumerate(payloads)]
    return replace(
        sorted_out([result for _, results in parsed for result in results]),
        skipped=sum(not results for _, results in parsed),
        formats=frozenset(name for name, _ in parsed if name),
    )


def _parse(payload: bytes, key: bytes | None, origin: str, only: str | None) -> tuple[str, list[Update | Reject]]:
    if payload.strip() == b"null":  # a tombstone, as tools print one, without its key
        return "", []
    try:
        own = _decode_own_fields(payload)
        is_own = "item_id" in own and not _FLATTENED.search(payload)
        name, records = (OWN, [own]) if only == OWN or (is_own and not only) else _foreign(payload, key, only)
    except UnicodeError:  # in a webhook's body that is itself given as text
        return "", [rejected(origin, f"the record {NOT_UTF8}", {})]
    except Fault as fault:
        return "", [rejected(origin, str(fault), salvaged(payload, PRODUCT_READERS))]
    return name, [result for record in (records if name else [own]) for result in check_product_fields(record, origin)]


def _decode_own_fields(payload: bytes) -> Record:
    try:
        fields = msgspec.structs.asdict(decoded(payload, _decode_product))
    except Fault:
        if not (record := decode_leniently(payload)):
            raise
        return {name: record[name] for name in _Product.__struct_fields__ if name in record}
    return {name: value for name, value in fields.items() if value is not msgspec.UNSET}


def _foreign(payload: bytes, key: bytes | None, only: str | None) -> tuple[str, list[Record]]:
    record = whole(payload) or decode_leniently(payload)
    if only == debezium.NAME or (not only and debezium.recognises(record)):
        return debezium.NAME, debezium.products(record, key)
    if only or shopify_webhooks.recognises(record):
        return shopify_webhooks.NAME, shopify_webhooks.products(record)
    return "", []

"""A catalog record as an update, and a reject for each field that cannot be used."""

from collections.abc import Mapping
from typing import Any

from pcompanion.core.checks import Fault, Reader, read_boolean, read_id, read_ids, read_number, read_text
from pcompanion.core.products import AVAILABILITY_FIELDS, REJECTED_FIELDS, Update
from pcompanion.core.rejects import FieldReject, Reject, rejected

PRODUCT_READERS: Mapping[str, Reader] = {
    "item_id": read_id,
    "title": read_text,
    "type": read_text,
    "category": read_text,
    "brand": read_text,
    "price": read_number,
    "in_stock": read_boolean,
    "group_id": read_id,
    "deleted": read_boolean,
}
# No table of pcompanion's own records has these.
JSON_ONLY_READERS: Mapping[str, Reader] = {
    **dict.fromkeys(("alias_ids", "only_variants", REJECTED_FIELDS), read_ids),
    "is_discontinued": read_boolean,
}


def check_product(record: Mapping[str, Any], origin: str) -> Update | Reject:
    """All or nothing: any invalid field rejects `record`."""
    return check_product_fields(record, origin)[0]


def check_product_fields(
    record: Mapping[str, Any], origin: str, readers: Mapping[str, Reader] = PRODUCT_READERS
) -> list[Update | Reject]:
    """Returns a reject for each invalid field, then an update of the valid ones, if they change an item."""
    update: Update = {}
    causes: dict[str, str] = {}
    for name, reader in (*readers.items(), *JSON_ONLY_READERS.items()):
        if name in record:
            if isinstance(value := record[name], Fault):
                causes[name] = f"{name} {value}"
                continue
            try:
                update[name] = reader(value)
            except Fault as fault:
                causes[name] = f"{name} {fault}"
    if not causes and update.get("item_id"):
        return [update]

    known = {name: record[name] for name in readers if name in record}
    if not update.get("item_id"):
        return [rejected(origin, causes.get("item_id", "item_id is missing"), known)]
    first = rejected(origin, next(iter(causes.values())), known)
    field_rejects = [FieldReject(first.origin, cause, first.record) for cause in causes.values()]
    if len(update) == 1:  # an id alone would create the product, or restore a deleted one
        return [first, *field_rejects[1:]]
    if unknown_flags := tuple(name for name in AVAILABILITY_FIELDS if name in causes):
        update[REJECTED_FIELDS] = unknown_flags
    return [*field_rejects, update]

"""Debezium's change events of a table of products, with or without Kafka Connect's schema, whole or flattened."""

import re
from base64 import b64decode
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any

from pcompanion.core.checks import NUMBER, Fault, read_number
from pcompanion.formats.json_records import Record, whole
from pcompanion.formats.shops import product_table
from pcompanion.formats.shops.values import an_id, at, entries

NAME = "debezium"
_UNCHANGED = "__debezium_unavailable_value"  # a long value that Postgres did not log again
_NO_ROW = "the delete names no row: `before` is null, and there is no message key. Set REPLICA IDENTITY on the table"
_NO_SCALE = "no number. For a decimal in base64, send the schema or set decimal.handling.mode=string"
_TRUNCATED = "a truncation is not applied; ingest the new catalog with --full-catalog"


def recognises(record: Record) -> bool:
    is_envelope = "op" in record and any(name in record for name in ("before", "after", "source"))
    return is_envelope or {"schema", "payload"} <= record.keys() or "__deleted" in record or "__op" in record


def products(record: Record, key: bytes | None) -> list[Record]:
    """Empty for a heartbeat, a change of schema or the like."""
    change = record.get("payload", record)
    if not isinstance(change, dict) or change.get("op") == "m" or ("ts_ms" in change and len(change) == 1):
        return []
    if "op" not in change and any(name in change for name in ("ddl", "data_collections")):
        return []
    if change.get("op") == "t":
        raise Fault(_TRUNCATED)
    row = _values(change.get("after") or change.get("before") if "op" in change else change)
    if change.get("op") == "d" or change.get("__deleted") in ("true", True) or change.get("__op") == "d":
        if not (item_id := an_id(row.get("item_id")) or id_in(key)):
            raise Fault(_NO_ROW)
        return [{"item_id": item_id, "deleted": True}]
    product = product_table.product_of(row, read_number)
    if "price" in product:
        product["price"] = _price(product["price"], record.get("schema"))
    return [product]


def id_in(key: bytes | None) -> str | None:
    """A message's key holds the row's primary key, as JSON or as Connect's text for a struct."""
    if key and (struct := re.fullmatch(rb"Struct\{\w+=([^,]*)\}", key)):
        return an_id(struct[1])
    columns = whole(key) if key and key.startswith(b"{") else {}
    columns = columns.get("payload", columns)
    return an_id(_values(columns).get("item_id"), *columns.values()) if isinstance(columns, dict) else None


def _values(row: Any) -> Record:
    if not isinstance(row, dict):
        return {}
    return {name: row[column] for name, column in _columns(tuple(row)).items() if row[column] != _UNCHANGED}


@lru_cache(64)
def _columns(names: tuple[str, ...]) -> dict[str, str]:
    own = [name for name in names if not name.startswith("__")]
    return {name: own[position] for name, position in product_table.LAYOUT.positions(own).items()}


def _price(value: Any, schema: Any) -> Any:
    """By default a decimal comes as bytes in base64, with its scale in the schema. Without that it is rejected."""
    prices = (field for field in _fields(schema) if "price" in _columns((str(field.get("field")),)))
    encoded, scale = value, at(next(prices, None), "parameters", "scale")
    if isinstance(value, dict):  # of a column without a fixed scale
        if value.get("value") is None:  # some other object, which must not clear the price
            return value
        encoded, scale = value.get("value"), value.get("scale")
    if not isinstance(encoded, str) or (scale is None and NUMBER.fullmatch(encoded)):
        return encoded
    with suppress(ValueError, TypeError, ArithmeticError):
        return Decimal(int.from_bytes(b64decode(encoded[:100], validate=True), signed=True)).scaleb(-int(str(scale)))
    return _NO_SCALE


def _fields(schema: Any) -> list[Record]:
    top = entries(at(schema, "fields"))
    return top + [field for part in top for field in entries(part.get("fields"))]

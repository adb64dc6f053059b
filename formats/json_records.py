"""One JSON payload as a record, or the reason why it is none."""

import codecs
import json
import math
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from pcompanion.core.checks import MAX_ID_BYTES, MAX_RECORD_BYTES, NOT_UTF8, TOO_LARGE, Fault
from pcompanion.core.json_depth import MAX_JSON_DEPTH, TOO_DEEP, is_too_deep

Record = dict[str, Any]

# With the hook, 1e999 is an infinite value of its field rather than an error of the whole record.
_decode_whole = msgspec.json.Decoder(Record, float_hook=float).decode
_NOT_FINITE = re.compile(rb'"(quantity|price)": ?-?(?:NaN|Infinity)')
_SCALAR_FIELD = re.compile(rb'"(\w{1,10})"\s*:\s*("[^"\\]*"|[-+.\w]+)\s*(?=[,}]|$)')


def record_type(fields: Iterable[str], absent: Any) -> Any:
    """Unknown fields are skipped unread, and known ones may hold anything: judging them is the checks' job."""
    return msgspec.defstruct("Record", [(name, Any, absent) for name in fields], omit_defaults=True, gc=False)


def whole(payload: bytes | None) -> Record:
    """Every field, or none if the payload is broken."""
    try:
        return decoded(payload, _decode_whole)
    except Fault:
        return {}


def all_decoded(payloads: Sequence[Any], decode: Callable[[bytes], Any]) -> tuple[list[Any], dict[int, str]]:
    """The records, with None for each that is broken, and why those are."""
    # Most batches have no fault, and need no loop.
    with suppress(msgspec.DecodeError, UnicodeError, TypeError):
        max_length = max(map(len, payloads), default=0)
        if max_length <= MAX_JSON_DEPTH or (max_length <= MAX_RECORD_BYTES and not any(map(is_too_deep, payloads))):
            return list(map(decode, payloads)), {}
    records, broken = [], {}
    for row, payload in enumerate(payloads):
        try:
            records.append(decoded(payload, decode))
        except Fault as fault:
            records.append(None)
            broken[row] = str(fault)
    return records, broken


def decoded(payload: bytes | None, decode: Callable[[bytes], Any]) -> Any:
    if not payload:
        raise Fault("the record is empty")
    if len(payload) > MAX_RECORD_BYTES:
        raise Fault(TOO_LARGE)
    if is_too_deep(payload):
        raise Fault(TOO_DEEP)
    try:
        return decode(payload.removeprefix(codecs.BOM_UTF8))
    except msgspec.ValidationError:
        is_object = payload.lstrip().startswith(b"{")
        raise Fault(
            "the record has a number too long to read" if is_object else "the record is no JSON object"
        ) from None
    except msgspec.DecodeError, UnicodeError:
        if not_finite := _NOT_FINITE.search(payload):  # Python's json module writes these
            raise Fault(f"{not_finite[1].decode()} is not a finite number") from None
        is_utf8 = payload.decode(errors="ignore").encode() == payload
        raise Fault("the record is not valid JSON" if is_utf8 else f"the record {NOT_UTF8}") from None


def decode_leniently(payload: bytes) -> Record:
    """Decodes an object whose syntax is sound but for some values: NaN, a huge number, text that is not UTF-8.

    Those values are left for the field checks to reject. Any other invalid `payload` gives an empty record.
    """
    if len(payload) <= MAX_RECORD_BYTES and not is_too_deep(payload):
        with suppress(ValueError):
            record = json.loads(payload.decode("utf-8-sig", errors="surrogateescape"), parse_int=_parse_integer)
            return record if isinstance(record, dict) else {}
    return {}


def _parse_integer(digits: str) -> float:
    return int(digits) if len(digits) <= MAX_ID_BYTES else math.inf


def salvaged(payload: bytes | None, fields: Iterable[str]) -> dict[str, Any]:
    """The known fields that a broken record still shows. It stops at a nested object, whose fields are not ours."""
    top_level = (payload or b"")[:16_000].partition(b"{")[2].partition(b"{")[0]
    record = {}
    for name, value in _SCALAR_FIELD.findall(top_level):
        if name.decode() in fields:
            with suppress(msgspec.DecodeError, UnicodeError):
                record[name.decode()] = msgspec.json.decode(value)
    return record

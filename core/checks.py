"""One field's value as its type, whatever carried it. Each reader gives None for an empty value, or raises Fault."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from uuid import UUID

import msgspec

MAX_RECORD_BYTES = 1_000_000
MAX_ID_BYTES = 1_000
MAX_IDS_BYTES = 300_000  # of a list, so that a whole product fits into one Kafka message
MAX_TEXT_LENGTH = 10_000
TOO_LARGE = "the record is over 1 MB"
NOT_UTF8 = "is not UTF-8; send it as UTF-8, or give the file's --encoding, such as windows-1252 or utf-16"
NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
_EXACT_FLOATS = 2**53  # beyond this a float has lost an id's last digits
_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0"), False
)

Reader = Callable[[Any], Any]


class Fault(Exception):
    """A value cannot be used. The message follows the field's name in a reject's cause, and holds no value.

    A format passes an instance in place of a value that it could not decode, so that only that field is rejected.
    """


def read_id(value: Any) -> str | None:
    if isinstance(value, float | Decimal):
        if not math.isfinite(value) or value != int(value):
            raise Fault("is neither text nor a whole number")
        if isinstance(value, float) and abs(value) >= _EXACT_FLOATS:
            raise Fault("is a floating-point number too large to be exact")
        value = int(value)
    text = _as_text(value)
    if len(text.encode()) > MAX_ID_BYTES:
        raise Fault(f"is over {MAX_ID_BYTES:,} bytes")
    return text or None


def read_ids(value: Any) -> tuple[str, ...] | None:
    if value is not None and not isinstance(value, list | tuple):
        raise Fault("is not a list")
    if len(msgspec.json.encode(ids := tuple(dict.fromkeys(filter(None, map(read_id, value or ())))))) > MAX_IDS_BYTES:
        raise Fault(f"is over {MAX_IDS_BYTES:,} bytes")
    return None if value is None else ids


def read_text(value: Any) -> str | None:
    text = _as_text(value).replace("\N{NO-BREAK SPACE}", " ").strip()
    if len(text) > MAX_TEXT_LENGTH:
        raise Fault(f"is over {MAX_TEXT_LENGTH:,} characters")
    return text or None


def read_number(value: Any) -> float | None:
    text = spelling(value)
    if not text:
        return None
    if not NUMBER.fullmatch(text) or not math.isfinite(number := float(text)):
        raise Fault("is not a finite number")
    return number


def read_boolean(value: Any) -> bool | None:
    text = spelling(value).lower()
    if text and text not in _BOOLEANS:
        raise Fault("is neither true nor false")
    return _BOOLEANS.get(text)


def spelling(value: Any) -> str:
    if isinstance(value, dict | list):
        raise Fault("is an object or a list")
    return "" if value is None else str(value).strip()


def _as_text(value: Any) -> str:
    if value is None:
        return ""
    try:
        if type(value) is str:
            value.encode()  # a file's undecodable bytes arrive as lone surrogates
            return value
        if type(value) is bytes:
            return value.decode()
    except UnicodeError:
        raise Fault(NOT_UTF8) from None
    if isinstance(value, float) and not math.isfinite(value):
        raise Fault("is not a finite number")
    if type(value) not in (int, float, Decimal, UUID):
        raise Fault("is neither text nor a number")
    return str(value)

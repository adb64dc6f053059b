"""Values from records of somebody else's making, which may have any shape."""

from contextlib import suppress
from typing import Any

import msgspec

from pcompanion.core.checks import Fault, read_id, read_text
from pcompanion.core.hashing import stable_hash
from pcompanion.core.json_depth import TOO_DEEP, is_too_deep
from pcompanion.formats.json_records import Record

# What stands in for an id. Taken for one, it would make one order, or one shopper, of many.
BLANKS = ("(not set)", "undefined", "null", "none", "nan", "n/a", "#n/a", "-", "--", "?", "unknown")
NOBODIES = (
    *BLANKS,
    "0",
    "-1",
    "na",
    "guest",
    "anonymous",
    "walk-in",
    "walk in",
    "walk-in customer",
    "cash",
    "gast",
    "laufkundschaft",
)


def at(record: Any, *path: str) -> Any:
    for name in path:
        record = record.get(name) if isinstance(record, dict) else None
    return record


def parsed(value: Any) -> Any:
    """A table has a nested value as JSON. Raises Fault if that is nested too deeply."""
    if isinstance(value, str) and is_too_deep(value.encode(errors="replace")):
        raise Fault(TOO_DEEP)
    with suppress(msgspec.DecodeError, UnicodeError):
        return msgspec.json.decode(value) if isinstance(value, str) else value


def entries(value: Any) -> list[Record]:
    """A list's objects. One object counts as a list of it, and anything else in a list as an empty one."""
    values = value if isinstance(value, list) else [value] * isinstance(value, dict)
    return [one if isinstance(one, dict) else {} for one in values]


def an_object(value: Any) -> Record:
    """The first of its `entries`, or an empty one."""
    return next(iter(entries(value)), {})


def an_id(*values: Any, blanks: tuple[str, ...] = BLANKS) -> str | None:
    """The first that is one."""
    for value in values:
        try:
            if value is not None and (text := read_id(value)) and text.lower() not in blanks and not text.isspace():
                return text
        except Fault:
            continue
    return None


def a_text(value: Any) -> str | None:
    try:
        return text if value is not None and (text := read_text(value)) and text.lower() not in BLANKS else None
    except Fault:
        return None


def a_shopper(*values: Any) -> str | None:
    return an_id(*values, blanks=NOBODIES)


def unnamed(person: str) -> str:
    """An id for an address or a name, neither of which should reach a topic."""
    return f"{stable_hash(person.strip().lower()):016x}"

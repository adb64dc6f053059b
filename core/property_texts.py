"""Kafka's properties as users write them: in flags, in a variable and in the TOML file."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pcompanion.core.errors import UsageError

PROPERTY_NAME = re.compile(r"[a-z_]+(\.[\w-]+)*")


def merged_properties(sources: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """Key by key, and in order of rank, which also settles a property that is given under two of its names."""
    merged: dict[str, str] = {}
    for place, source in sources.items():
        for name, value in _properties(source.get("kafka_properties", {}), place):
            merged.pop(name, None)
            merged[name] = value
    return merged


def _properties(given: object, place: str) -> Iterable[tuple[str, str]]:
    """From a table, a JSON object or KEY=VALUE lines. No message repeats a value, or what may be one."""
    if isinstance(given, str) and given.lstrip().startswith("{"):
        try:
            given = json.loads(given)
        except ValueError as error:
            raise UsageError(f"{place} is not valid JSON: {error}") from None
    match given:
        case dict():
            return _flattened(given, place)
        case str():
            return _assignments(given.splitlines(), place)
        case list():
            return _assignments(map(str, given), place)
    raise UsageError(f"kafka_properties in {place} must be a table.")


def _assignments(lines: Iterable[str], place: str) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(lines, 1):
        name, equals, value = map(str.strip, line.partition("="))
        if equals and PROPERTY_NAME.fullmatch(name):
            yield name, value
        elif line.strip() and not name.startswith(("#", "!")):
            raise UsageError(f"Entry {number} of {place} is not KEY=VALUE, such as security.protocol=SSL.")


def _flattened(table: Mapping[str, object], place: str, prefix: str = "") -> Iterator[tuple[str, str]]:
    """TOML makes nested tables of a dotted key that is not quoted."""
    for key, value in table.items():
        if not PROPERTY_NAME.fullmatch(name := prefix + key):
            raise UsageError(f"A Kafka property in {place} has a malformed name. Names look like security.protocol.")
        if isinstance(value, dict):
            yield from _flattened(value, place, f"{name}.")
        elif isinstance(value, str | int | float):
            yield name, value if isinstance(value, str) else json.dumps(value)
        else:
            raise UsageError(f"The Kafka property {name} in {place} must be text, a number or a boolean.")

"""What checking a batch of records gives: the usable ones, and the refused ones with their place and cause."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

import msgspec

from pcompanion.core.checks import MAX_ID_BYTES, Fault
from pcompanion.core.hashing import stable_hash
from pcompanion.core.redaction import ELLIPSIS, redact_emails, redact_record
from pcompanion.core.sightings import Sighting

if TYPE_CHECKING:
    import polars as pl

Records = TypeVar("Records")

# JSON spends at most 6 bytes on a character, so nine fields and an origin of these lengths stay under 16,000 bytes.
_VALUE_LENGTH = 200
_ORIGIN_LENGTH = 600
_SCANNED_LENGTH = 2 * MAX_ID_BYTES  # redaction precedes truncation, which could cut off the @ of an address


class Reject(msgspec.Struct, frozen=True):
    origin: str
    cause: str  # the same words for the same fault, so that rejects can be counted by it
    record: dict[str, Any]


class FieldReject(Reject, frozen=True):
    """The reject of one field. Its record is already counted, as an update or as a plain Reject."""


class EventOrigins(NamedTuple):
    """Locates accepted events, which the limit on unknown item ids may still reject."""

    item_ids: pl.Series  # by input row; null unless the row was accepted
    get_origin: Callable[[int], str]


@dataclass(frozen=True)
class Checked[Records]:
    records: Records
    rejects: list[Reject] = field(default_factory=list)
    skipped: int = 0  # records of other kinds
    sightings: list[Sighting] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)  # entries that are no products, by name
    formats: frozenset[str] = frozenset()  # that the records were recognised to be in
    origins: list[EventOrigins] = field(default_factory=list, compare=False)
    derived_count: int = 0  # the last so many records are a reader's own refunds, which reports leave out

    @property
    def accepted_count(self) -> int:
        return len(cast(Sized, self.records)) - self.derived_count


def sorted_out[Records](results: list[Records | Reject]) -> Checked[list[Records]]:
    rejects = [result for result in results if isinstance(result, Reject)]
    return Checked([result for result in results if not isinstance(result, Reject)], rejects)


def rejected(origin: str, cause: str, record: Mapping[str, Any]) -> Reject:
    """A reject that is safe to store, given a record of the contract's fields: short, and naming no shopper."""
    values = {name: _to_scalar(value) for name, value in record.items() if value not in (None, "")}
    redacted = {name: _truncate_value(value) for name, value in redact_record(values).items()}
    if "session_id" in values:
        redacted["session_id"] = f"{stable_hash(str(values['session_id'])):016x}"
    return Reject(redact_emails(_encodable(origin))[-_ORIGIN_LENGTH:], cause, redacted)


def scrub_stored_reject(reject: Reject) -> Reject:
    """Redacts a reject that was stored without redaction. Pure and idempotent; the `session_id` hash is unchanged."""
    record = dict(reject.record) | redact_record(reject.record)
    record.pop("user_id", None)
    return Reject(redact_emails(reject.origin), redact_emails(reject.cause), record)


def _to_scalar(value: Any) -> Any:
    if isinstance(value, dict | list):  # anything may be inside
        return "{…}" if isinstance(value, dict) else "[…]"
    if (isinstance(value, int) and abs(value) < 2**63) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return ELLIPSIS if isinstance(value, Fault) else _encodable(value)[:_SCANNED_LENGTH]


def _truncate_value(value: Any) -> Any:
    return value[: _VALUE_LENGTH - 1] + ELLIPSIS if isinstance(value, str) and len(value) > _VALUE_LENGTH else value


def _encodable(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value).encode(errors="replace").decode()

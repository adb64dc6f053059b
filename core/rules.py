"""A merchandiser's rules, as data."""

from collections.abc import Mapping
from numbers import Integral
from typing import Annotated, get_args

import msgspec

from pcompanion.core.errors import UsageError
from pcompanion.core.redaction import redact_emails

MOST_RULES = 10_000
Name = Annotated[str, msgspec.Meta(min_length=1, max_length=1000)]


class _Rule(msgspec.Struct, frozen=True, tag_field="rule", forbid_unknown_fields=True):
    pass


class Pin(_Rule, frozen=True, tag="pin"):
    """Puts a complement into a product's list, while it is in stock and not blocked."""

    item_id: Name
    complement_id: Name
    position: Annotated[int, msgspec.Meta(ge=1, le=100)] = 1


class BlockPair(_Rule, frozen=True, tag="block_pair"):
    """Keeps two products out of each other's lists; if `one_way`, only the complement out of the item's."""

    item_id: Name
    complement_id: Name
    one_way: bool = False


class BlockTypes(_Rule, frozen=True, tag="block_types"):
    """The same for all products of two types."""

    type: Name
    complement_type: Name
    one_way: bool = False


class BlockProduct(_Rule, frozen=True, tag="block_product"):
    """Keeps a product out of every list. It keeps its own."""

    item_id: Name


class AllowSameType(_Rule, frozen=True, tag="allow_same_type"):
    """Lets products of a type into each other's lists."""

    type: Name


Rule = Pin | BlockPair | BlockTypes | BlockProduct | AllowSameType
RuleChange = tuple[str, Rule | None]  # a rule's id, and None if it is removed

_KINDS = ", ".join(str(kind.__struct_config__.tag) for kind in get_args(Rule))
decode_rule = msgspec.json.Decoder(Rule).decode


def rule_id(rule: Rule) -> str:
    """By what it is about, so that sending a rule again changes it, and makes no second one."""
    from pcompanion.core.hashing import stable_hash  # loads NumPy, for which `recommend` should not wait

    names = [value for value in msgspec.to_builtins(rule).values() if isinstance(value, str)]
    return f"{stable_hash(msgspec.json.encode(names).decode()):016x}"


def as_name(value: object) -> object:
    """Ids may be whole numbers, as anywhere else."""
    return str(value) if isinstance(value, Integral | str) and not isinstance(value, bool) else value


def checked_rule(record: object, origin: str) -> Rule:
    """What a rule was listed with is ignored."""
    record = msgspec.to_builtins(record) if isinstance(record, _Rule) else record
    if isinstance(record, Mapping):
        record = {
            name: as_name(value) if name.endswith("_id") else value
            for name, value in record.items()
            if name not in ("id", "titles", "why_idle")
        }
    try:
        rule: Rule = msgspec.convert(record, Rule)
    except msgspec.ValidationError as error:
        raise UsageError(f"{origin} is no rule: {redact_emails(str(error))}. The kinds are {_KINDS}.") from None
    if isinstance(rule, Pin | BlockPair) and rule.item_id == rule.complement_id:
        raise UsageError(f"{origin} names one product twice.")
    return rule

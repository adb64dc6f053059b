"""A finished list, as users read it."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    import polars as pl


class Complement(msgspec.Struct, gc=False):
    item_id: str
    type: str
    score: float
    reason: str


class TypeGroup(msgspec.Struct):
    type: str
    complements: list[Complement]


class _Views:
    __slots__ = ()
    complements: list[Complement]

    def to_frame(self) -> pl.DataFrame:
        from pcompanion.core.list_frames import frame_of_entries  # `recommend` should not wait for Polars

        return frame_of_entries(map(msgspec.structs.astuple, self.complements))

    def by_type(self) -> list[TypeGroup]:
        """The type with the best entry comes first."""
        types = dict.fromkeys(entry.type for entry in self.complements)
        return [TypeGroup(name, [entry for entry in self.complements if entry.type == name]) for name in types]


class ProductList(msgspec.Struct, _Views, omit_defaults=True, gc=False):
    item_id: str
    type: str
    complements: list[Complement]
    model: str
    as_of: str
    why_empty: str | None = None
    groups: list[TypeGroup] | None = None


class Cart(msgspec.Struct, _Views, omit_defaults=True):
    item_ids: list[str]
    unknown: list[str]  # items that the catalog lacks, and that were left aside
    complements: list[Complement]
    model: str
    as_of: str
    why_empty: str | None = None
    groups: list[TypeGroup] | None = None


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


# A product's id and its list as JSON, or None once the product is deleted.
ListChange = tuple[str, bytes | None]

decode_list = msgspec.json.Decoder(ProductList).decode


def change_text(product_id: str, text: bytes | None) -> bytes:
    """A changed list as those who follow the changes get it."""
    return text or msgspec.json.encode({"item_id": product_id, "deleted": True})

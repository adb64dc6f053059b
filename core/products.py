"""A catalog item, and what an update does to it."""

from collections.abc import Callable
from typing import Any

import msgspec

# `item_id` and the fields that the record named, checked. A field left out is absent, a cleared one None.
Update = dict[str, Any]
AVAILABILITY_FIELDS = ("in_stock", "deleted")
# The key under which an update lists its rejected AVAILABILITY_FIELDS. `with_implied` resolves and removes it.
REJECTED_FIELDS = "rejected_fields"


class Product(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    item_id: str
    title: str | None = None
    type: str | None = None
    category: str | None = None
    brand: str | None = None
    price: float | None = None
    in_stock: bool = True
    group_id: str | None = None
    deleted: bool = False
    alias_ids: tuple[str, ...] = ()  # other ids under which events may name it
    only_variants: tuple[str, ...] | None = None  # if given, other items of its group have no say in the product
    is_discontinued: bool = False  # a product table marks it inactive, which is independent of its stock

    @property
    def is_on_sale(self) -> bool:
        return self.in_stock and not self.is_discontinued

    @property
    def is_described(self) -> bool:
        """Whether a catalog gave it. An update of stock or price, or a deletion, does not say what an item is."""
        return bool(self.title or self.group_id or self.type or self.category or self.brand)

    @property
    def product_id(self) -> str:
        """The id under which this item is counted and listed."""
        return self.group_id or self.item_id


def changes_of(update: Update) -> dict[str, Any]:
    """The fields that an update sets. Any record but a deletion brings a deleted product back."""
    changes = update | {"deleted": bool(update.get("deleted"))}
    if "in_stock" in changes:
        changes["in_stock"] = changes["in_stock"] is not False
    if "is_discontinued" in changes:
        changes["is_discontinued"] = bool(changes["is_discontinued"])
    if "alias_ids" in changes:
        changes["alias_ids"] = changes["alias_ids"] or ()
    return changes


def with_implied(update: Update, record_of: Callable[[str], Product | None]) -> list[Update]:
    """A variant that names `only_variants` stands for its whole product, so deleting it that way deletes both."""
    if REJECTED_FIELDS in update:
        update = _resolve_rejected_fields(update, record_of(update["item_id"]))
    if not update.get("deleted") or update.get("only_variants") is None:
        return [update]
    variant = record_of(update["item_id"])
    if not (variant and variant.group_id):
        return [update]
    product = record_of(variant.group_id) or Product(variant.group_id)  # on Kafka it may wait in another partition
    others = (record_of(item_id) for item_id in product.only_variants or () if item_id != variant.item_id)
    if any(other and other.only_variants is not None for other in others):  # a successor has taken the product's id
        return [update]
    return [update, {"item_id": product.item_id, "deleted": True}]


def _resolve_rejected_fields(update: Update, product: Product | None) -> Update:
    """A rejected `in_stock` or `deleted` keeps its value, and never puts a new item on offer by default."""
    resolved = dict(update)
    rejected_fields = resolved.pop(REJECTED_FIELDS) or ()
    is_new = product is None or product.deleted
    if "in_stock" in rejected_fields and is_new and not update.get("deleted"):
        resolved["in_stock"] = False
    if "deleted" in rejected_fields and is_new:
        resolved["deleted"] = True
    return resolved


def updated(product: Product | None, update: Update) -> Product:
    return msgspec.structs.replace(product or Product(update["item_id"]), **changes_of(update))

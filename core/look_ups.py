"""Finds an item's stored list, which needs no model."""

from collections.abc import Callable


def list_for(
    item_id: str, group_of: Callable[[str], str | None], list_of: Callable[[str], bytes | None]
) -> bytes | None:
    """Asking for a variant gives its product's list."""
    if text := list_of(item_id):
        return text
    return list_of(group_id) if (group_id := group_of(item_id)) else None

"""Reads the recommendations topic, to which others can write too."""

import msgspec
from confluent_kafka import Message

from pcompanion.core.json_depth import is_too_deep
from pcompanion.core.lists import ListChange, decode_list


def list_change(message: Message) -> ListChange:
    """Whatever is not the list of the product that its key names counts as no list."""
    product_id, text = (message.key() or b"").decode(errors="replace"), message.value()
    try:
        return product_id, text if text and not is_too_deep(text) and decode_list(text).item_id == product_id else None
    except msgspec.DecodeError, UnicodeError:
        return product_id, None

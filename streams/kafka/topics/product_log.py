"""The internal products topic: whole products, so that compaction loses no field; sightings; first sales."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
from confluent_kafka import Message
from xxhash import xxh3_128_digest

from pcompanion.core.catalog import Catalog
from pcompanion.core.items import Names
from pcompanion.core.products import Product, Update, changes_of
from pcompanion.core.rules import RuleChange
from pcompanion.core.sightings import Sighting
from pcompanion.streams.kafka.client.senders import Sender
from pcompanion.streams.kafka.topics.cluster import Cluster

# These start a key, as no item id in UTF-8 can.
SIGHTING = b"\xff"
RULE = b"\xfe"
SOLD = b"\xfc"
MOST_REMEMBERED = 200_000  # sightings


class Stamp(NamedTuple):
    """Of a catalog message."""

    milliseconds: int
    partition: int
    offset: int

    def follows(self, other: Stamp) -> bool:
        """By place within a partition, and by time across them. A message that is read again does not follow itself."""
        if self.partition != other.partition:
            return self > other
        # Offsets begin again in a topic that was made anew.
        return self.offset > other.offset or self.milliseconds > other.milliseconds


class Entry(msgspec.Struct, frozen=True, gc=False):
    product: Product
    stamps: dict[str, Stamp]  # of the message that last set each field


_decode_entry, _decode_sighting = msgspec.json.Decoder(Entry).decode, msgspec.json.Decoder(Sighting).decode
_decode_rule_change = msgspec.json.Decoder(RuleChange).decode


def entries_in(messages: Iterable[Message]) -> list[Entry]:
    return [_decode_entry(message.value() or b"") for message in messages if not _is(message, SIGHTING, RULE, SOLD)]


def catalog_in(messages: Sequence[Message]) -> tuple[list[Product], list[Sighting], list[str]]:
    """The products, the sightings, and the ids of items that have sold."""
    sightings = [_decode_sighting(message.value() or b"") for message in messages if _is(message, SIGHTING)]
    sold_item_ids = [(message.value() or b"").decode() for message in messages if _is(message, SOLD)]
    return [entry.product for entry in entries_in(messages)], sightings, sold_item_ids


def read_catalog(cluster: Cluster) -> Catalog:
    catalog, clients = Catalog(Names()), cluster.clients
    for messages in clients.read(cluster.products, {}, clients.ends(cluster.products, committed=True)):
        catalog.put(*catalog_in(messages))
    return catalog


class NewSightings:
    """Sends a sighting once, and not with every event. If its sender fails, some were not sent: make a new one.

    Anybody may send them, without a transaction: neither their order nor a repeat matters. Compaction drops repeats.
    """

    def __init__(self, cluster: Cluster, sender: Sender) -> None:
        self._topic, self._sender = cluster.products, sender
        self._sent: set[Sighting] = set()

    def send(self, sightings: Iterable[Sighting]) -> None:
        if len(self._sent) > MOST_REMEMBERED:
            self._sent.clear()
        new = set(sightings) - self._sent
        for value in map(msgspec.json.encode, new):
            self._sender.send(self._topic, value, key=SIGHTING + xxh3_128_digest(value))
        self._sent |= new


class FirstSalePublisher:
    """Records that an item has sold, once for each item. As with `NewSightings`, make a new one if `sender` fails."""

    def __init__(self, cluster: Cluster, sender: Sender) -> None:
        self._topic = cluster.products
        self._sender = sender
        self._sent_item_ids: set[str] = set()

    def publish_sales(self, item_ids: Iterable[str]) -> None:
        new_item_ids = set(item_ids) - self._sent_item_ids
        for value in map(str.encode, new_item_ids):
            self._sender.send(self._topic, value, key=SOLD + value)
        self._sent_item_ids |= new_item_ids


def decode_legacy_rules(messages: Iterable[Message]) -> list[RuleChange]:
    """Topic format 5 stored rules here. `rule_log` stores them now."""
    return [_decode_rule_change(message.value() or b"") for message in messages if _is(message, RULE)]


def _is(message: Message, *marks: bytes) -> bool:
    return (message.key() or b"").startswith(marks)


def merged(entry: Entry | None, update: Update, stamp: Stamp) -> Entry:
    """Field by field, the later message wins."""
    entry = entry or Entry(Product(update["item_id"]), {})
    changes = {
        name: value
        for name, value in changes_of(update).items()
        if name != "item_id" and (name not in entry.stamps or stamp.follows(entry.stamps[name]))
    }
    return Entry(msgspec.structs.replace(entry.product, **changes), entry.stamps | dict.fromkeys(changes, stamp))

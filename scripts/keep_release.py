"""Has this release store a small shop in both modes, and keeps the result for tests/test_releases.py."""

import gzip
import tarfile
import tempfile
from contextlib import chdir
from importlib.metadata import version
from pathlib import Path

import msgspec
from local_kafka import local_kafka

from pcompanion import BlockProduct, Pin, Shop
from pcompanion.core.settings import Settings
from pcompanion.streams.kafka.client.clients import Clients, place_of

INTERNAL, PARTITIONS, WINDOW_DAYS = "pcompanion.internal.", 2, 30
TOPICS = ("settings", "events", "edges", "products", "rules", "models", "counted", "listed", "input-counts")
PRODUCTS: list[dict[str, object]] = [
    {"item_id": "racket", "title": "Pro tennis racket", "type": "rackets", "price": 79},
    {"item_id": "balls-3", "group_id": "balls", "title": "Tennis balls", "type": "balls"},
    {"item_id": "balls-6", "group_id": "balls", "title": "Tennis balls", "type": "balls"},
    {"item_id": "grip", "title": "Dry tennis overgrip", "type": "grips", "in_stock": False},
    {"item_id": "kettle", "title": "Steel tea kettle", "type": "kettles"},
    {"item_id": "tea", "title": "Green tea", "type": "teas"},
    {"item_id": "mug", "title": "Tea mug", "type": "mugs"},
    {"item_id": "cap", "title": "Sun cap", "type": "caps", "deleted": True},
]
BASKETS = [("racket", "balls-3"), ("kettle", "tea"), ("racket", "balls-6")] * 12
ORDER_LINES = "Order ID,Date,Product Name\nnamed,2026-03-01,Green tea\nnamed,2026-03-01,Tea mug\n"


def fill(shop: Shop) -> None:
    early, day = {"timestamp": "2026-02-10"}, {"timestamp": "2026-03-01"}
    shop.add_products(PRODUCTS)
    shop.add_events(early | {"event": "view", "session_id": "s", "item_id": one} for one in ("racket", "mug"))
    shop.add_events([day | {"event": "refund", "order_id": "refunded"}])
    for order, basket in enumerate(BASKETS):
        shop.add_events(day | {"event": "purchase", "order_id": order, "item_id": one} for one in basket)
    (lines := Path("lines.csv")).write_text(ORDER_LINES)
    shop.add_events(lines)
    shop.add_rule(Pin("kettle", "racket"))
    shop.add_rule(BlockProduct("mug"))
    shop.status()  # waits for the records
    print(shop.train())
    shop.status()


def keep_folder(target: Path) -> None:
    with Shop("state", window_days=WINDOW_DAYS) as shop:
        fill(shop)
    with tarfile.open(target, "w:xz") as archive:
        # RocksDB's own diary describes the machine.
        archive.add("state", filter=lambda member: None if "/LOG" in member.name else member)


def keep_topics(target: Path) -> None:
    with local_kafka(Path("broker")) as broker:
        with Shop("worker", kafka=broker.address, partitions=PARTITIONS, window_days=WINDOW_DAYS) as shop:
            fill(shop)
        clients = Clients(Settings(kafka=broker.address))
        messages = [
            (name, place_of(message)[0], message.key(), message.value())
            for name in TOPICS
            for batch in clients.read(INTERNAL + name, {}, clients.ends(INTERNAL + name))
            for message in batch
        ]
    target.write_bytes(gzip.compress(msgspec.msgpack.encode(messages)))


if __name__ == "__main__":
    (kept := Path(__file__).resolve().parents[1] / "tests" / "releases" / version("pcompanion")).mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        keep_folder(kept / "state.tar.xz")
        keep_topics(kept / "topics.msgpack.gz")

"""A fresh broker with a shop's records in its input topics, and the lists that come out of it."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

import polars as pl
from confluent_kafka import OFFSET_END, Consumer, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from fleet import PATIENCE, Broken
from local_kafka import local_kafka

from benchmarks.running import Running
from benchmarks.shop import Shop
from pcompanion.core.settings import Settings
from pcompanion.model.weights import Model
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.kafka.topics.model_log import publish_model

CLICKS, CATALOG, LISTS = (f"pcompanion.{name}" for name in ("clicks", "catalog", "recommendations"))
PARTITIONS, QUIET_SECONDS = 4, 10
Record = tuple[str | None, str]  # its key, and its JSON


@contextmanager
def filled_broker(shop: Shop) -> Iterator[str]:
    with local_kafka(shop.new_folder()) as broker:
        admin = AdminClient({"bootstrap.servers": broker.address})
        compacted = {"cleanup.policy": "compact", "message.timestamp.type": "LogAppendTime"}
        topics = [
            NewTopic(name, PARTITIONS, config={} if name == CLICKS else compacted) for name in (CLICKS, CATALOG, LISTS)
        ]
        for created in admin.create_topics(topics).values():
            created.result()
        del admin
        sender = producer(broker.address, linger_ms=50)
        for topic, table in ((CATALOG, shop.catalog()), (CLICKS, shop.events())):
            for part in table.iter_slices(50_000):
                for key, text in records(part):
                    sender.produce(topic, text, key)
                sender.flush()
        del sender
        yield broker.address


def put_in_service(address: str, model: Model) -> None:
    publish_model(Cluster(Settings(kafka=address), create=True), model, only_after_parent=False)


def producer(address: str, linger_ms: int = 5) -> Producer:
    settings = {"linger.ms": linger_ms, "partitioner": "murmur2_random", "compression.type": "lz4", "log_level": 0}
    return Producer({"bootstrap.servers": address, **settings})


def records(table: pl.DataFrame) -> list[Record]:
    """Events are keyed by their session, which Kafka Streams needs and pcompanion does not."""
    key = pl.coalesce("session_id", "order_id", "user_id") if "event" in table.columns else pl.col("item_id")
    texts = table.with_columns(pl.col(pl.Datetime("us", "UTC")).dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ")).write_ndjson()
    return list(zip(table.select(key).to_series(), texts.split("\n"), strict=False))


class ListReader:
    """A plain consumer of what is committed."""

    def __init__(self, address: str, offset: int = OFFSET_END) -> None:
        settings = {"group.id": "bench", "enable.auto.commit": False, "fetch.queue.backoff.ms": 10, "log_level": 0}
        self._consumer = Consumer({"bootstrap.servers": address, "isolation.level": "read_committed", **settings})
        starts = self.ends() if offset == OFFSET_END else [offset] * PARTITIONS
        self._consumer.assign([TopicPartition(LISTS, partition, start) for partition, start in enumerate(starts)])

    def ends(self) -> list[int]:
        return [self._consumer.get_watermark_offsets(TopicPartition(LISTS, n))[1] for n in range(PARTITIONS)]

    def take(self, seconds: float) -> list[Message]:
        return [message for message in self._consumer.consume(10_000, seconds) if not message.error()]

    def close(self) -> None:
        self._consumer.close()


def wait_for_quiet(address: str, program: Running, seconds: float = QUIET_SECONDS) -> None:
    with closing(ListReader(address)) as reader:
        ends, since = reader.ends(), time.monotonic()
        while time.monotonic() < since + (seconds if any(ends) else PATIENCE):
            program.check()
            time.sleep(0.5)
            if (latest := reader.ends()) != ends:
                ends, since = latest, time.monotonic()
    if not any(ends):
        raise Broken(f"No list came in {PATIENCE} s:\n{program.log.read_text()[-3000:]}")


def last_lists(address: str) -> tuple[list[bytes], float]:
    """Each product's, and when the last of them reached the broker."""
    latest, last = dict[bytes | None, bytes | None](), 0
    with closing(ListReader(address, 0)) as reader:
        while messages := reader.take(2):
            latest.update((message.key(), message.value()) for message in messages)
            last = max(last, *(message.timestamp()[1] for message in messages))
    return list(filter(None, latest.values())), last / 1000

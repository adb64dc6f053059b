"""The people around a cluster. Their producers and consumers are plain ones, as users would write them."""

import json
import uuid
from contextlib import contextmanager
from itertools import count

from confluent_kafka import Consumer, Producer
from confluent_kafka.admin import AdminClient, NewTopic
from programs import read_json_lines, run, running

from pcompanion.core.settings import Settings
from pcompanion.streams.kafka.topics.cluster import Cluster


def done(futures):
    for future in futures.values():
        future.result()


class Topic:
    def __init__(self, address, name):
        self.messages, self.latest = [], {}
        self._consumer = Consumer(
            {"bootstrap.servers": address, "group.id": uuid.uuid4().hex, "auto.offset.reset": "earliest"}
        )
        self._consumer.subscribe([name])

    def read(self):
        for message in self._consumer.consume(10_000, 0.05):
            if not message.error():
                self.messages.append(message.value() and json.loads(message.value()))
                self.latest[(message.key() or b"").decode(errors="replace")] = self.messages[-1]
        return self

    def ids(self, item):
        return [entry["item_id"] for entry in (self.read().latest.get(item) or {}).get("complements", [])]


class Users:
    def __init__(self, address, folder):
        self.address, self.folder, self.prefix = address, folder, f"t{uuid.uuid4().hex[:8]}"
        self.flags = ["--kafka", address, "--topic-prefix", self.prefix]
        self.admin, self._logs = AdminClient({"bootstrap.servers": address}), count()

    def send(self, topic, records, codec="none", **options):
        producer = Producer({"bootstrap.servers": self.address, "compression.type": codec, "message.max.bytes": 10**8})
        for record in records:
            key = record["item_id"] if topic == "catalog" and isinstance(record, dict) else None
            value = json.dumps(record) if isinstance(record, dict) else record
            producer.produce(f"{self.prefix}.{topic}", value, **{"key": key} | options)
        assert producer.flush(30) == 0

    def topic(self, name):
        return Topic(self.address, f"{self.prefix}.{name}")

    def run(self, *arguments, **options):
        return run(*arguments, *self.flags, **options)

    def start(self, *arguments):
        return running(self.folder / f"log{next(self._logs)}", *arguments, *self.flags)

    @contextmanager
    def worker(self, *arguments, state="worker"):
        with self.start("serve", "--state", self.folder / state, *arguments) as worker:
            worker.says("Reading")
            yield worker

    def cluster(self, **settings):
        return Cluster(Settings(kafka=self.address, topic_prefix=self.prefix, **settings), create=True)

    def make_anew(self, topic, partitions):
        done(self.admin.delete_topics([topic]))
        done(self.admin.create_topics([NewTopic(topic, partitions, config={"cleanup.policy": "compact"})]))

    def status(self):
        return json.loads(self.run("status", "--json").stdout)

    def exported(self, what):
        self.run("export", what, self.folder / "export.jsonl")
        return read_json_lines(self.folder / "export.jsonl")

    def edges(self):
        return {(edge["source"], edge["target"], edge["relation"]): edge["count"] for edge in self.exported("edges")}

    def entries(self):
        return {
            one["item_id"]: [(entry["item_id"], entry["type"], entry["reason"]) for entry in one["complements"]]
            for one in self.exported("lists")
        }

"""Looks keys up in a compacted topic. Kafka has no index of them, so a partition is read backwards from its end."""

from aiokafka.partitioner import murmur2
from confluent_kafka import Message

from pcompanion.streams.kafka.client.clients import Clients

FIRST_STRETCH = 4000  # offsets; each further one doubles what has been read


class Newest:
    def __init__(self, clients: Clients, topic: str) -> None:
        self._clients, self._topic, self._ends = clients, topic, clients.ends(topic)
        self._read_from = dict(self._ends)
        self._messages: dict[bytes, Message] = {}

    def under(self, key: bytes) -> Message | None:
        partition = (murmur2(key) & 0x7FFFFFFF) % len(self._ends)
        while key not in self._messages and (end := self._read_from[partition]):
            self._read_back(partition, max(0, end - max(FIRST_STRETCH, self._ends[partition] - end)))
        return self._messages.get(key)

    def _read_back(self, partition: int, start: int) -> None:
        older = self._clients.latest(self._topic, {partition: self._read_from[partition]}, {partition: start})
        self._messages, self._read_from[partition] = older | self._messages, start

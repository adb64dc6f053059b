"""Consumer group offsets whose metadata is the id of the topic that they were read from.

A broker drops a topic's offsets when the topic is deleted. But a running consumer continues at its old offset in a
replacement of the same name, and commits there. The topic id shows that such an offset is stale.
"""

import logging
from collections.abc import Iterable, Mapping

from confluent_kafka import Consumer, TopicPartition

from pcompanion.streams.kafka.client.clients import STALL_SECONDS, Clients, Offsets, origin
from pcompanion.streams.kafka.client.topic_admin import shapes

log = logging.getLogger(__name__)


def warn_of_deleted_messages(topic: str, read_offsets: Offsets, start_offsets: Offsets) -> None:
    """Log each partition of `topic` whose retention has passed the offset that its group had read to."""
    for partition, offset in read_offsets.items():
        if offset < start_offsets.get(partition, 0):
            log.warning(
                "The broker deleted up to %d messages from %s, before any worker had read them. "
                "Publish again those that should count.",
                start_offsets[partition] - offset,
                origin(topic, partition, offset),
            )


class GroupOffsets:
    def __init__(self, clients: Clients, topic: str) -> None:
        """Create it before the consumer subscribes, so that `topic_id` is never newer than what the consumer read."""
        self._topic = topic
        [shape] = shapes(clients, [topic])
        self.topic_id = shape.id
        self._partitions = range(shape.partitions)

    def get_offsets(self, consumer: Consumer, partitions: Iterable[int]) -> Offsets:
        """Omits partitions without an offset, and those with a stale one."""
        committed = self._fetch_committed(consumer, partitions)
        return {entry.partition: entry.offset for entry in committed if entry.offset >= 0 and not self._is_stale(entry)}

    def commit_offsets(self, consumer: Consumer, offsets: Mapping[int, int]) -> None:
        entries = [TopicPartition(self._topic, partition, offsets[partition], self.topic_id) for partition in offsets]
        if entries:
            consumer.commit(offsets=entries, asynchronous=False)

    def reset_stale_offsets(self, consumer: Consumer) -> None:
        """The broker accepts this only while the group has no members."""
        committed = self._fetch_committed(consumer, self._partitions)
        self.commit_offsets(consumer, {entry.partition: 0 for entry in committed if self._is_stale(entry)})

    def _fetch_committed(self, consumer: Consumer, partitions: Iterable[int]) -> list[TopicPartition]:
        requested = [TopicPartition(self._topic, partition) for partition in partitions]
        return consumer.committed(requested, STALL_SECONDS) if requested else []

    def _is_stale(self, entry: TopicPartition) -> bool:
        """An offset without metadata comes from release 0.1.0 or from an operator's reset."""
        return bool(entry.metadata) and entry.metadata != self.topic_id

"""Which partitions are this worker's. A consumer group decides, and nothing is read through it."""

import logging
import time

from confluent_kafka import OFFSET_END, Consumer, TopicPartition

from pcompanion.streams.kafka.client.clients import is_record
from pcompanion.streams.kafka.topics.cluster import Cluster

log = logging.getLogger(__name__)


class Membership:
    def __init__(self, cluster: Cluster) -> None:
        self._partitions: set[int] = set()
        self._told: set[int] | None = None
        self.last_in_touch = time.time()
        # Sticky, so that a join or a death moves no more partitions than it must.
        self._consumer = cluster.clients.consumer(cluster.workers, partition_assignment_strategy="cooperative-sticky")
        self._consumer.subscribe([cluster.events], on_assign=self._gain, on_revoke=self._lose, on_lost=self._lose)

    def partitions(self) -> set[int]:
        """Call it often: that is what keeps the worker in the group."""
        if message := self._consumer.poll(0):
            is_record(message)
        if self._consumer.memberid():
            self.last_in_touch = time.time()
        return set(self._partitions)

    def close(self) -> None:
        self._consumer.close()

    def _gain(self, consumer: Consumer, places: list[TopicPartition]) -> None:
        consumer.incremental_assign([TopicPartition(place.topic, place.partition, OFFSET_END) for place in places])
        consumer.pause(places)
        self._partitions |= {place.partition for place in places}
        if self._partitions != self._told:
            self._told = set(self._partitions)
            log.info(
                "This worker's partitions: %s.",
                ", ".join(map(str, sorted(self._partitions))) or "none, so it stands by",
            )

    def _lose(self, _: Consumer, places: list[TopicPartition]) -> None:
        self._partitions -= {place.partition for place in places}

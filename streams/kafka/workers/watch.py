"""Notices while a worker runs that Kafka is away or back, or that its topics or list settings have changed."""

import logging
import threading

from confluent_kafka import KafkaException

from pcompanion.streams.kafka.client.topic_admin import missing, shapes
from pcompanion.streams.kafka.client.trouble import NO_ANSWER, KafkaTrouble
from pcompanion.streams.kafka.topics.charter import FORMAT
from pcompanion.streams.kafka.topics.cluster import Cluster

log = logging.getLogger(__name__)

LOOK_SECONDS = 3


class TopicWatch:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._clients = cluster, cluster.clients
        self._names = cluster.topic_names
        self._read = [cluster.clicks, cluster.catalog, *cluster.followed]
        self._first = shapes(self._clients, self._names)
        self._change = ""
        self._is_answered = True

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(LOOK_SECONDS) and not self._change:
            was_answered, self._is_answered = self._is_answered, False
            try:
                self._change = self._look()
            except KafkaException as error:
                if error.args[0].code() not in NO_ANSWER:
                    raise
                raise KafkaTrouble(f"No Kafka broker answers at {self._clients.servers}.") from error
            self._is_answered = True
            if not was_answered:
                log.info("Kafka answers again.")
        stop.wait()

    def check(self) -> None:
        """Starting over makes the checks of a start."""
        if self._change:
            raise KafkaTrouble(self._change)

    def _look(self) -> str:
        if changed := self._changed_topics():
            return f"The topic {changed[0]} has been deleted, or given more partitions."
        self._cluster.charters.refresh()
        if (charter := self._cluster.charters.charter()) and charter.format != FORMAT:
            return f"The cluster has been migrated to topic format {charter.format}."
        if self._cluster.charters.inputs() != self._cluster.inputs:
            return "The cluster's input topics have changed."
        if self._cluster.charters.list_settings() != self._cluster.list_settings:
            return "The cluster's list settings have changed."
        return ""

    def _changed_topics(self) -> list[str]:
        if absent := missing(self._clients, self._names):
            return absent
        for name in self._read:  # by which their consumers can tell that they have stalled
            self._clients.ends(name, committed=True)
        latest = shapes(self._clients, self._names)
        resizable = self._cluster.clicks, self._cluster.rejects  # librdkafka picks up their new partitions
        return [
            name
            for name, first, now in zip(self._names, self._first, latest, strict=True)
            if first.id != now.id or (first.partitions != now.partitions and name not in resizable)
        ]

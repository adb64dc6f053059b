"""The internal, compacted topic of input counts: each writer's running total under its own key."""

import secrets
import threading

import msgspec

from pcompanion.streams.kafka.client import topic_admin
from pcompanion.streams.kafka.client.senders import Sender
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.state.input_counts import InputCounts


class InputCountPublisher:
    """A message holds the total so far, so a repeated or a failed one does no harm. Any thread may add counts."""

    def __init__(self, cluster: Cluster) -> None:
        self._topic = cluster.input_counts
        self._key = secrets.token_hex(8)
        self._lock = threading.Lock()
        self._total = InputCounts()
        self._published_total = self._total

    def add_counts(self, counts: InputCounts) -> None:
        with self._lock:
            self._total += counts

    def publish_total(self, sender: Sender) -> None:
        if (total := self._total) != self._published_total:
            sender.send(self._topic, msgspec.json.encode(total), key=self._key)
            sender.flush()
            self._published_total = total


def read_input_counts(cluster: Cluster) -> InputCounts:
    """A cluster of an earlier release lacks the topic until a writer starts."""
    clients = cluster.clients
    if topic_admin.missing(clients, [cluster.input_counts]):
        return InputCounts()
    messages = clients.latest(cluster.input_counts, clients.ends(cluster.input_counts)).values()
    return sum((msgspec.json.decode(message.value() or b"", type=InputCounts) for message in messages), InputCounts())

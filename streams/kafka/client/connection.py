"""How to reach the brokers: confluent-kafka's clients, set up once."""

import logging
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from pcompanion.core.errors import UsageError
from pcompanion.core.settings import Settings
from pcompanion.streams.kafka.client.first_contact import make_contact
from pcompanion.streams.kafka.client.properties import by_main_names, number, properties_of

CONNECT_SECONDS = 10
SESSION_SECONDS = 6  # how long a dead worker keeps its partitions; brokers allow no less by default
HEARTBEAT_SECONDS = 1
BACK_OFF_SECONDS = 2  # the longest pause between tries of a broker that is down
MESSAGE_BYTES = 500_000  # half of what a broker takes by default
# librdkafka's complaints repeat the value, which may be a secret in the wrong place.
QUOTED_VALUE = re.compile(r'(?s)(?<=value) ".*?(?= for configuration property|$)|(?<=mechanism): .*')

Client = TypeVar("Client")


class Connection:
    def __init__(self, settings: Settings) -> None:
        self.servers, self._given = settings.kafka, properties_of(settings)
        self.message_bytes = min(MESSAGE_BYTES, number(self._given, "message.max.bytes", 2 * MESSAGE_BYTES) // 2)
        self.session_seconds = number(self._given, "session.timeout.ms", 1000 * SESSION_SECONDS) / 1000
        is_verbose = "debug" in self._given or "log_level" in self._given
        self._common: dict[str, Any] = {
            "bootstrap.servers": self.servers,
            "logger": logging.getLogger("librdkafka.verbose" if is_verbose else "librdkafka"),
            "log_level": 7 if "debug" in self._given else 3,  # errors; its warnings are about retries that succeed
            "allow.auto.create.topics": False,  # the broker would give a deleted topic its own defaults
            "topic.metadata.refresh.interval.ms": 10_000,  # a restarting broker may seem to lack a topic
            # Going back to the bootstrap servers whenever all brokers are down would reset the back-off each time.
            "metadata.recovery.strategy": "none",
            "reconnect.backoff.max.ms": max(1000 * BACK_OFF_SECONDS, number(self._given, "reconnect.backoff.ms", 0)),
        }
        if self._given:  # some are checked only by the kind of client that uses them
            self.producer(bootstrap_servers="")
            self.consumer("unused", bootstrap_servers="").close()
        make_contact(self._common | self._given, CONNECT_SECONDS)
        self.reconnect()

    @property
    def admin(self) -> AdminClient:
        self._admin.poll(0)  # its log lines would pile up unseen
        return self._admin

    def reconnect(self) -> None:
        """An admin client that sat idle through an outage can wait a minute for a coordinator that is back."""
        self._admin = AdminClient(self._common | self._given)

    def producer(self, **settings: Any) -> Producer:
        # murmur2 is what Java's producers use, and all writers of a compacted topic must agree.
        defaults = {"enable.idempotence": True, "partitioner": "murmur2_random", "compression.type": "lz4"}
        config: dict[str, Any] = self._common | defaults | _dotted(settings) | self._given
        if "transactional.id" in config:
            # librdkafka refuses timeouts that outlast the transaction, and the user's are meant for all producers.
            longest = number(config, "transaction.timeout.ms", 60_000)
            for name in config.keys() & {"message.timeout.ms", "socket.timeout.ms"}:
                config[name] = min(number(config, name, 0) or longest, longest)
        return _client(Producer, config)

    def consumer(self, group: str, **settings: Any) -> Consumer:
        defaults = {
            "group.id": group,
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "isolation.level": "read_committed",
            "session.timeout.ms": 1000 * SESSION_SECONDS,
            "heartbeat.interval.ms": 1000 * HEARTBEAT_SECONDS,
            "fetch.wait.max.ms": 100,
            "fetch.queue.backoff.ms": 10,  # the default second stalls a fast consumer
        }
        return _client(Consumer, self._common | defaults | _dotted(settings) | self._given)


def _client[Client](kind: Callable[[dict[str, Any]], Client], config: dict[str, Any]) -> Client:
    try:
        return kind(config)
    except KafkaException as error:
        complaint = re.sub(r"^Failed to create \w+: ", "", QUOTED_VALUE.sub("", error.args[0].str()))
        raise UsageError(f"Kafka's client refuses its properties: {complaint}") from None


def _dotted(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Callbacks, such as error_cb and on_commit, keep their names."""
    return by_main_names(
        {name if callable(value) else name.replace("_", "."): value for name, value in settings.items()}
    )

"""What each topic must be like: missing ones are made so, and one that would lose data stops the start."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic, ResourceType

from pcompanion.core.errors import PCompanionError
from pcompanion.streams.kafka.client.clients import Clients
from pcompanion.streams.kafka.client.connection import CONNECT_SECONDS
from pcompanion.streams.kafka.client.trouble import KafkaTrouble

log = logging.getLogger(__name__)

COMPACTED = {"cleanup.policy": "compact"}
# Retention goes by the time of writing, and the window by the time of the events. So workers trim these themselves.
TRIMMED = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
LARGEST = "max.message.bytes"


@dataclass(frozen=True)
class Topic:
    name: str
    partitions: int
    needs: dict[str, str] = field(default_factory=dict)  # of which LARGEST is a least value
    likes: dict[str, str] = field(default_factory=dict)  # set on creation, and then the operator's


class Shape(NamedTuple):
    id: str  # it changes when a topic is deleted and made again
    partitions: int


def create(clients: Clients, topics: Sequence[Topic], validate_only: bool = False) -> None:
    """Makes those that are missing, with the cluster's default replication, or only raises if the broker would not."""
    admin = clients.admin
    names = missing(clients, [topic.name for topic in topics])
    new = [NewTopic(t.name, t.partitions, config=t.likes | t.needs) for t in topics if t.name in names]
    for name, created in (admin.create_topics(new, validate_only=validate_only) if new else {}).items():
        try:
            created.result()
        except KafkaException as error:
            if error.args[0].retriable() or error.args[0].code() < 0:  # below 0 are the client's own, as timeouts
                raise
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise PCompanionError(f"Cannot create the topic {name}: {error.args[0].str()}") from error
        if not validate_only:
            clients.ends(name)  # brokers hear of a topic a moment after its creation is acknowledged


def check(clients: Clients, topics: Sequence[Topic]) -> None:
    if not topics:
        return
    found = clients.admin.list_topics(timeout=CONNECT_SECONDS).topics
    if unheard_of := [topic.name for topic in topics if topic.name not in found]:
        raise KafkaTrouble(f"The broker has not heard of the topic {unheard_of[0]} yet.")
    for topic, config in zip(topics, configs(clients, [topic.name for topic in topics]), strict=True):
        if (partitions := len(found[topic.name].partitions)) != topic.partitions:
            raise PCompanionError(
                f"The topic {topic.name} has {partitions} partitions, and must have {topic.partitions}. "
                "If it was deleted and the broker made it again, stop all workers and delete it once more. If it was "
                "given partitions, start a new cluster under another --topic-prefix, and publish the records again."
            )
        if unmet := _unmet(topic, config):
            raise PCompanionError(
                f"The topic {topic.name} has {_spelled({name: config[name] for name in unmet})}, which would lose "
                f"data. Mend it with: {mending_command(clients, topic.name, unmet)}"
            )


def mending_command(clients: Clients, name: str, config: dict[str, str]) -> str:
    return (
        f"kafka-configs.sh --bootstrap-server {clients.servers} --alter --topic {name} --add-config {_spelled(config)}"
    )


def mend(clients: Clients, topic: Topic, validate_only: bool = False) -> None:
    """For a topic that somebody else may have made, such as a consumer by merely asking for it."""
    if unmet := _unmet(topic, configs(clients, [topic.name])[0]):
        if not validate_only:
            log.info("Setting %s on %s.", _spelled(unmet), topic.name)
        entries = [ConfigEntry(*entry, incremental_operation=AlterConfigOpType.SET) for entry in unmet.items()]
        admin, resource = clients.admin, ConfigResource(ResourceType.TOPIC, topic.name, incremental_configs=entries)
        admin.incremental_alter_configs([resource], validate_only=validate_only)[resource].result()


def missing(clients: Clients, names: Sequence[str]) -> list[str]:
    existing = list_topic_names(clients)
    return [name for name in names if name not in existing]


def list_topic_names(clients: Clients) -> set[str]:
    return set(clients.admin.list_topics(timeout=CONNECT_SECONDS).topics)


def configs(clients: Clients, names: Sequence[str]) -> list[dict[str, str]]:
    admin, resources = clients.admin, [ConfigResource(ResourceType.TOPIC, name) for name in names]
    answers = admin.describe_configs(resources)
    return [{name: entry.value for name, entry in answers[resource].result().items()} for resource in resources]


def shapes(clients: Clients, names: Sequence[str]) -> list[Shape]:
    admin = clients.admin
    answers = admin.describe_topics(TopicCollection(list(names)), request_timeout=CONNECT_SECONDS)
    return [Shape(str(one.topic_id), len(one.partitions)) for one in (answers[name].result() for name in names)]


def _unmet(topic: Topic, config: dict[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in topic.needs.items()
        if (int(config[name]) < int(value) if name == LARGEST else config[name] != value)
    }


def _spelled(config: dict[str, str]) -> str:
    return ",".join(f"{name}={value}" for name, value in config.items())

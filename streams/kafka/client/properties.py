"""The user's librdkafka properties: each under one name, and none that would make counts or lists wrong."""

import re
from collections.abc import Mapping
from typing import Any

from pcompanion.core.errors import UsageError
from pcompanion.core.settings import Settings

Properties = dict[str, str]

# Given two names of one property, librdkafka may take either.
ALIASES = {
    "auto.commit.enable": "enable.auto.commit",
    "compression.codec": "compression.type",
    "delivery.timeout.ms": "message.timeout.ms",
    "max.in.flight.requests.per.connection": "max.in.flight",
    "max.partition.fetch.bytes": "fetch.message.max.bytes",
    "message.send.max.retries": "retries",
    "metadata.broker.list": "bootstrap.servers",
    "queue.buffering.max.ms": "linger.ms",
    "request.required.acks": "acks",
    "sasl.mechanisms": "sasl.mechanism",
    "sasl.oauthbearer.client.credentials.client.id": "sasl.oauthbearer.client.id",
    "sasl.oauthbearer.client.credentials.client.secret": "sasl.oauthbearer.client.secret",
}
TOPIC_PREFIX = re.compile(r"^(topic\.(?!metadata\.|blacklist))+")  # librdkafka reads topic.acks as acks

_GROUPS = "the workers rely on how their groups share out and hand over partitions"
_OFFSETS = "an offset is committed only once its records are durable"
# Why each is ours, and then the spellings of the value that every client uses, where there is one.
FIXED: dict[str, tuple[str, ...]] = {
    "acks": ("a write counts only once every replica has it", "all", "-1"),
    "auto.offset.reset": ("a new group must read what came before it", "earliest", "smallest", "beginning"),
    "bootstrap.servers": ("--kafka names the brokers",),
    "enable.auto.commit": (_OFFSETS, "false"),
    "enable.auto.offset.store": (_OFFSETS, "true"),
    "enable.idempotence": ("a retry must neither repeat nor reorder messages", "true"),
    "enable.partition.eof": ("some readers stop at a partition's end, and others must not",),
    "group.id": ("each stage has its own group, named after --topic-prefix",),
    "group.instance.id": (_GROUPS,),
    "group.protocol": (_GROUPS, "classic"),
    "group.protocol.type": (_GROUPS, "consumer"),
    "group.remote.assignor": (_GROUPS,),
    "isolation.level": ("aborted records must not count", "read_committed"),
    "offset.store.method": ("workers and commands learn each other's offsets from the broker", "broker"),
    "partition.assignment.strategy": (_GROUPS,),
    "partitioner": ("readers find a key's partition by murmur2", "murmur2_random"),
    "transactional.id": ("the workers fence each other by ids of their own",),
}
# confluent-kafka takes these itself, and wants Python objects for them.
NOT_TEXT = re.compile(r"logger|on_\w+|[\w.]+_cb|default\.topic\.config|delivery\.report\.only\.error")
SECRET = re.compile(r"password|passphrase|secret|\.pem$|\.config$")
ANOTHER_PROPERTY = re.compile(r"[\s,;][a-z]+(\.[a-z]+)+\s*=")


def properties_of(settings: Settings) -> Properties:
    """What the user adds to our clients' properties. The values are in the clear: never log them."""
    given = by_main_names({name: value.get_secret_value() for name, value in settings.kafka_properties.items()})
    if given.get("bootstrap.servers") == settings.kafka:
        given.pop("bootstrap.servers", None)
    for name, value in given.items():
        _check(name, value)
    # librdkafka would ignore them, and connect in plain text.
    if "security.protocol" not in given and (unused := [name for name in given if name.startswith(("ssl.", "sasl."))]):
        raise UsageError(
            f"The Kafka property {unused[0]} needs security.protocol too: SSL, SASL_SSL or SASL_PLAINTEXT."
        )
    return {name: value for name, value in given.items() if name not in FIXED}


def by_main_names(properties: Mapping[str, Any]) -> dict[str, Any]:
    """Of two names for one property, the later wins."""
    names = (TOPIC_PREFIX.sub("", name) for name in properties)
    return {ALIASES.get(name, name): value for name, value in zip(names, properties.values(), strict=True)}


def number(properties: Properties, name: str, default: int) -> int:
    try:
        return int(properties.get(name, default))
    except ValueError:
        raise UsageError(f"The Kafka property {name} must be a whole number.") from None


def protocol(properties: Properties) -> str:
    return properties.get("security.protocol", "PLAINTEXT").upper()


def hosts_and_ports(servers: str) -> list[str]:
    """librdkafka also takes the protocol before each, as some hosted services write it."""
    return [server.rpartition("://")[2] for server in servers.replace(",", " ").split()]


def _check(name: str, value: str) -> None:
    if name in FIXED:
        reason, *ours = FIXED[name]
        if value.lower() not in ours:
            allowed = f"can only be {ours[0]}" if ours else "cannot be set"
            raise UsageError(f"The Kafka property {name} {allowed}: {reason}.")
    if NOT_TEXT.fullmatch(name):
        raise UsageError(f"The Kafka property {name} cannot be set: it belongs to the program.")
    # A password that has run into a user's or a client's name would be logged with it.
    if not SECRET.search(name) and ANOTHER_PROPERTY.search(value):
        raise UsageError(f"The value of the Kafka property {name} holds another property. Give one a flag or a line.")

"""The internal rules topic: one compacted partition, in which each request's changes are one transaction.

All writers share one transactional id, so transactions never interleave, and a new writer aborts that of a dead one.
A transaction ends with a message keyed END_OF_BATCH, because a consumer is not told where transactions end.
The topic is separate from the products topic so that an open transaction blocks no product.

Topic format 5 stored rules in the products topic. Those still count, unless this topic has the same rule id.
"""

import random
import time
from collections.abc import Iterable, Sequence

import msgspec
from confluent_kafka import Message

from pcompanion.core.rules import Rule, RuleChange
from pcompanion.streams.kafka.client.clients import Clients
from pcompanion.streams.kafka.client.sole_writer import SoleWriter
from pcompanion.streams.kafka.client.topic_admin import missing
from pcompanion.streams.kafka.client.trouble import TROUBLES, KafkaTrouble, cause_of
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.kafka.topics.product_log import decode_legacy_rules

END_OF_BATCH = b"end"  # a rule id has 16 hexadecimal digits
MAX_RETRY_DELAY_SECONDS = 1.0
TIMEOUT_MS = 10_000

_decode_rule_change = msgspec.json.Decoder(RuleChange).decode


def publish_rules(cluster: Cluster, changes: Sequence[RuleChange]) -> None:
    """Publishes all of `changes` or none. It retries for TIMEOUT_MS, since concurrent writers fence each other."""
    retry_deadline = time.monotonic() + TIMEOUT_MS / 1000
    while True:
        try:
            return _write_batch(cluster, _open_writer(cluster), changes)
        except TROUBLES as error:
            if time.monotonic() >= retry_deadline:
                raise KafkaTrouble(f"Cannot write the rules to {cluster.rules}: {cause_of(error)}") from error
            time.sleep(random.uniform(0, MAX_RETRY_DELAY_SECONDS))


def copy_rules(cluster: Cluster, source_prefix: str) -> int:
    """Copies the rules of the cluster `source_prefix` whose ids `cluster` has never stored. Returns their number."""
    source_rules = read_rules(cluster.clients, source_prefix)
    writer = _open_writer(cluster)  # fences first, so that no write falls between the read and the copy
    stored_rules = read_rules(cluster.clients, cluster.prefix)
    changes = [(rule_id, rule) for rule_id, rule in source_rules.items() if rule and rule_id not in stored_rules]
    _write_batch(cluster, writer, changes)
    return len(changes)


def read_rules(clients: Clients, prefix: str) -> dict[str, Rule | None]:
    """The rules of the cluster `prefix` by id, with None for a removed one."""
    rules: dict[str, Rule | None] = {}
    for name, decode_changes in (("products", decode_legacy_rules), ("rules", decode_rule_changes)):
        topic = f"{prefix}.internal.{name}"
        if not missing(clients, [topic]):  # format 5 has no rules topic
            for messages in clients.read(topic, {}, clients.ends(topic, committed=True)):
                rules.update(decode_changes(messages))
    return rules


def decode_rule_changes(messages: Iterable[Message]) -> list[RuleChange]:
    return [_decode_rule_change(message.value() or b"") for message in messages if message.key() != END_OF_BATCH]


def _open_writer(cluster: Cluster) -> SoleWriter:
    writer = SoleWriter(cluster.clients, f"{cluster.prefix}.rules", TIMEOUT_MS // 1000)
    writer.end_hanging(cluster.rules, keep=False)  # what hangs may be part of a batch
    return writer


def _write_batch(cluster: Cluster, writer: SoleWriter, changes: Sequence[RuleChange]) -> None:
    """A removal is not a tombstone, which compaction could delete before a stopped worker has read it."""
    with writer.transaction():
        for change in changes:
            writer.send(cluster.rules, msgspec.json.encode(change), key=change[0])
        writer.send(cluster.rules, b"", key=END_OF_BATCH)
    writer.confirm()

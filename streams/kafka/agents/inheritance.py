"""A cluster that is founded on another's catalog topic inherits what the input topics lack.

That is the fields that compaction took from products, the sightings of posted and ingested events, and the rules.
"""

import logging
from contextlib import closing

from confluent_kafka import KafkaException

from pcompanion.streams.kafka.client.group_offsets import GroupOffsets
from pcompanion.streams.kafka.client.sole_writer import SoleWriter
from pcompanion.streams.kafka.client.topic_admin import missing
from pcompanion.streams.kafka.client.trouble import cause_of
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.kafka.topics.predecessor import INSTEAD
from pcompanion.streams.kafka.topics.product_log import RULE, SIGHTING, SOLD
from pcompanion.streams.kafka.topics.rule_log import copy_rules

log = logging.getLogger(__name__)

MESSAGES_AT_ONCE = 5000


def inherit(cluster: Cluster, predecessor: str, writer: SoleWriter) -> None:
    """Copies the keys that the products topic lacks, so it overwrites nothing and may be repeated."""
    clients = cluster.clients
    if missing(clients, [source := f"{predecessor}.internal.products"]):
        log.warning("Nothing is inherited from the cluster %s, which is gone. %s", predecessor, INSTEAD)
        return
    rule_count = copy_rules(cluster, predecessor)  # before the products that they block
    theirs = clients.latest(source, clients.ends(source, committed=True))
    lacking = theirs.keys() - clients.latest(cluster.products, clients.ends(cluster.products)).keys()
    products = {key for key in lacking if not key.startswith((RULE, SIGHTING, SOLD))}
    if products and (doubt := _doubt(cluster, predecessor)):
        log.warning("No products are inherited from the cluster %s: %s Publish the whole catalog.", predecessor, doubt)
        lacking -= products
    keys = sorted((key for key in lacking if not key.startswith(RULE)), reverse=True)
    for start in range(0, len(keys), MESSAGES_AT_ONCE):
        with writer.transaction():
            for key in keys[start : start + MESSAGES_AT_ONCE]:
                writer.send(cluster.products, theirs[key].value(), key=key)
    writer.confirm()
    log.info("Inherited %d products, sightings and rules from the cluster %s.", len(keys) + rule_count, predecessor)


def _doubt(cluster: Cluster, predecessor: str) -> str | None:
    """Why its products may be ones that are gone. Kafka drops offsets with their topic, and after a week unused."""
    group_offsets = GroupOffsets(cluster.clients, cluster.catalog)
    with closing(cluster.clients.consumer(f"{predecessor}.merge")) as consumer:
        try:
            if group_offsets.get_offsets(consumer, cluster.clients.ends(cluster.catalog)):
                return None
        except KafkaException as error:
            return f"{cause_of(error)}."
    return f"it read an earlier topic named {cluster.catalog}, or has not run for a long time."

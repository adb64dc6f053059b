"""Deletes the start of a partition's events and edges once it has left the window, however long ago it was written."""

from collections.abc import Iterator
from contextlib import closing
from itertools import takewhile

import polars as pl
from confluent_kafka import Message

from pcompanion.core.days import UNDATED_DAY
from pcompanion.core.events import MICROSECONDS_A_DAY, NOBODY
from pcompanion.streams.counting.sessions import REFUND_GRACE_DAYS
from pcompanion.streams.kafka.client.clients import place_of
from pcompanion.streams.kafka.client.senders import Sender
from pcompanion.streams.kafka.topics.blocks import event_blocks, events_in, last_day_of
from pcompanion.streams.kafka.topics.cluster import Cluster


def trim(cluster: Cluster, partition: int, last_expired_day: int, events_end: int, edges_end: int) -> None:
    """The ends are how far the partition's owner has come."""
    clients = cluster.clients
    # A session outlives the window by a day.
    for messages in _expired(cluster, cluster.events, partition, events_end, last_expired_day - 1):
        _write_refunds_again(cluster, partition, events_in(messages), last_expired_day - REFUND_GRACE_DAYS)
        if not clients.trim(cluster.events, partition, place_of(messages[-1])[1] + 1):
            return
    # The last block stays, for its window.
    for messages in _expired(cluster, cluster.edges, partition, edges_end - 1, last_expired_day):
        if not clients.trim(cluster.edges, partition, place_of(messages[-1])[1] + 1):
            return


def _expired(cluster: Cluster, topic: str, partition: int, end: int, last_day: int) -> Iterator[list[Message]]:
    with closing(cluster.clients.read(topic, cluster.clients.starts(topic), {partition: end})) as batches:
        for messages in batches:
            if expired := list(takewhile(lambda message: last_day_of(message) <= last_day, messages)):
                yield expired
            if len(expired) < len(messages):
                return


def _write_refunds_again(cluster: Cluster, partition: int, events: pl.DataFrame, first_day: int) -> None:
    """Refunds by order are remembered for longer than the window, so they move to the log's end."""
    day = pl.col("time") // MICROSECONDS_A_DAY
    refunds = events.filter((day >= first_day) | (day == UNDATED_DAY), session=NOBODY).unique()
    if len(refunds):
        sender = Sender(cluster.clients.producer())
        for _, block in event_blocks(refunds, 1, cluster.clients.message_bytes):
            block.send(cluster.events, partition, sender)
        sender.flush()

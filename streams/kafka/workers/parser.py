"""The parse stage: clicks are checked, anonymised and regrouped by session, so their producers need no key."""

import threading
from contextlib import closing
from dataclasses import replace
from itertools import filterfalse

import polars as pl
from confluent_kafka import Consumer, KafkaException, Message, TopicPartition

from pcompanion.core.events import anonymised, list_sold_item_ids
from pcompanion.core.rejects import Checked
from pcompanion.formats.event_payloads import parse_events
from pcompanion.formats.shops.actions import Arrivals
from pcompanion.streams import meters
from pcompanion.streams.admission import AdmittedEvents, merge_event_batches
from pcompanion.streams.kafka.client.clients import Offsets, is_end, is_record, lag, origin, place_of, places
from pcompanion.streams.kafka.client.group_offsets import GroupOffsets, warn_of_deleted_messages
from pcompanion.streams.kafka.client.senders import Sender
from pcompanion.streams.kafka.client.stalls import Stalls
from pcompanion.streams.kafka.client.trouble import KafkaTrouble
from pcompanion.streams.kafka.commands.topic_intake import DERIVED_HEADER
from pcompanion.streams.kafka.topics.blocks import event_blocks
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.kafka.topics.product_log import FirstSalePublisher, NewSightings
from pcompanion.streams.kafka.topics.reject_log import send_rejects
from pcompanion.streams.kafka.workers.backlog import PARSING, Backlog
from pcompanion.streams.kafka.workers.worker_admission import PARSE_TIMEOUT_SECONDS, WorkerAdmission

BATCH, BATCH_SECONDS, IDLE_SECONDS = 20_000, 0.12, 0.3


def run_parser(cluster: Cluster, backlog: Backlog, admission: WorkerAdmission, stop: threading.Event) -> None:
    """Commits after its output is durable. A crash between the two repeats events, which changes no count."""
    sender = Sender(cluster.clients.producer(linger_ms=0))
    positions: Offsets = {}
    stalls, sightings = Stalls(), NewSightings(cluster, sender)
    first_sales = FirstSalePublisher(cluster, sender)

    group_offsets = GroupOffsets(cluster.clients, cluster.clicks)

    def take_up(consumer: Consumer, topic_partitions: list[TopicPartition]) -> None:
        positions.update(_assign_partitions(cluster, consumer, group_offsets, topic_partitions))

    with closing(cluster.clients.consumer(cluster.parsers, enable_partition_eof=True)) as consumer:
        consumer.subscribe([cluster.clicks], on_assign=take_up, on_revoke=lambda *_: positions.clear())
        is_committed = True
        while not stop.is_set():
            first = consumer.poll(IDLE_SECONDS)
            arrived = [] if first is None else [first, *consumer.consume(BATCH - 1, BATCH_SECONDS)]
            before, messages = dict(positions), _records(arrived, positions)
            positions.update(_moved(consumer, positions))
            if lag(before, positions) > len(messages):  # librdkafka passes over what retention deleted, and is silent
                warn_of_deleted_messages(cluster.clicks, before, cluster.clients.starts(cluster.clicks))
            if messages:
                with backlog.working(PARSING, len(messages) > BATCH // 2):
                    admitted = admission.apply_limit(_parse_messages(cluster, messages), PARSE_TIMEOUT_SECONDS)
                    _pass_on(cluster, admitted, sender, sightings, first_sales)
                    sender.flush()
                    admission.count_parsed(admitted)
                is_committed = False
            if len(messages) < BATCH // 2 and stalls.found(
                positions, cluster.clients.seen_ends.get(cluster.clicks, {})
            ):
                raise KafkaTrouble(f"Reading {cluster.clicks} has stalled.")
            is_committed = is_committed or _commit(consumer, group_offsets)


def _assign_partitions(
    cluster: Cluster, consumer: Consumer, group_offsets: GroupOffsets, topic_partitions: list[TopicPartition]
) -> Offsets:
    """Returns the first offsets to read. A group has none before its first worker, nor after a week without one."""
    starts = cluster.clients.starts(cluster.clicks)
    offsets = {topic_partition.partition: 0 for topic_partition in topic_partitions}
    offsets |= group_offsets.get_offsets(consumer, offsets)
    warn_of_deleted_messages(cluster.clicks, offsets, starts)
    offsets = {partition: max(offset, starts.get(partition, 0)) for partition, offset in offsets.items()}
    consumer.assign(places(cluster.clicks, offsets))
    return offsets


def _records(messages: list[Message], positions: Offsets) -> list[Message]:
    """The rest are errors, or say where a partition ends, past any markers of transactions."""
    for message in (others := list(filter(Message.error, messages))):
        partition, offset = place_of(message)
        if is_end(message) and partition in positions:
            positions[partition] = offset
        elif not is_end(message):
            is_record(message)
    return [message for message in messages if not message.error()] if others else messages


def _moved(consumer: Consumer, positions: Offsets) -> Offsets:
    read = {place.partition: place.offset for place in consumer.position(consumer.assignment())}
    return {partition: max(offset, read.get(partition, 0)) for partition, offset in positions.items()}


def _commit(consumer: Consumer, group_offsets: GroupOffsets) -> bool:
    positions = consumer.position(consumer.assignment())
    offsets = {position.partition: position.offset for position in positions if position.offset >= 0}
    try:
        group_offsets.commit_offsets(consumer, offsets)
    except KafkaException:
        return False
    return True


def _parse_messages(cluster: Cluster, messages: list[Message]) -> Checked[pl.DataFrame]:
    derived_messages = list(filter(_is_derived, filter(Message.headers, messages)))
    if not derived_messages:
        return _parse_payloads(cluster, messages)
    derived = _parse_payloads(cluster, derived_messages)
    batches = [replace(derived, derived_count=len(derived.records), origins=[])]
    if input_messages := list(filterfalse(_is_derived, messages)):
        batches.append(_parse_payloads(cluster, input_messages))
    return merge_event_batches(batches)


def _is_derived(message: Message) -> bool:
    return DERIVED_HEADER in (message.headers() or ())


def _parse_payloads(cluster: Cluster, messages: list[Message]) -> Checked[pl.DataFrame]:
    return parse_events(
        list(map(Message.value, messages)),
        lambda row: origin(cluster.clicks, *place_of(messages[row])),
        Arrivals(lambda row: 1000 * messages[row].timestamp()[1]),
    )


def _pass_on(
    cluster: Cluster, admitted: AdmittedEvents, sender: Sender, sightings: NewSightings, first_sales: FirstSalePublisher
) -> None:
    sightings.send(admitted.sightings)
    send_rejects(cluster, admitted.rejects, sender)
    meters.note_rejects(admitted.rejects)
    events, size = anonymised(admitted.events, cluster.hash_key), cluster.clients.message_bytes
    first_sales.publish_sales(list_sold_item_ids(events))
    for partition, block in event_blocks(events, cluster.settings.partitions, size):
        block.send(cluster.events, partition, sender)

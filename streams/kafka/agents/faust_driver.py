"""Faust's aiokafka driver, with what it gets wrong for us overridden. Check these when its pinned version moves."""

import asyncio
import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import faust
from aiokafka import AIOKafkaClient, AIOKafkaConsumer
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from faust.transport.consumer import RecordMap
from faust.transport.drivers import aiokafka as driver
from faust.types import TP

from pcompanion.core.settings import Settings
from pcompanion.streams.kafka.agents.faust_credentials import faust_credentials
from pcompanion.streams.kafka.client.connection import BACK_OFF_SECONDS, HEARTBEAT_SECONDS, SESSION_SECONDS
from pcompanion.streams.kafka.client.properties import Properties, hosts_and_ports, number, properties_of

logging.getLogger(__name__).setLevel(logging.WARNING)  # Faust's classes log here once they are subclassed

FIRST_PAUSE_SECONDS = 0.1
RECORDS_AT_ONCE = 5000


def _back_off(client: AIOKafkaClient) -> None:
    """aiokafka would try a broker that is down forty times a second. Now it pauses longer after each failure."""
    connect, pauses = client._get_conn, dict[object, float]()

    async def get_conn(node_id: object, **options: Any) -> Any:
        if pause := pauses.get(node_id, 0):
            await asyncio.sleep(pause)
        if connection := await connect(node_id, **options):
            pauses.pop(node_id, None)
        else:
            pauses[node_id] = min(2 * pause or FIRST_PAUSE_SECONDS, BACK_OFF_SECONDS)
        return connection

    client._get_conn = get_conn


def _prevent_topic_creation(client: AIOKafkaClient) -> None:
    """aiokafka lets the broker create each topic that a metadata request names, so it now requests all topics."""
    update_metadata = client._metadata_update
    client._metadata_update = lambda metadata, _topics: update_metadata(metadata, None)


def _commit_with_topic_id(consumer: AIOKafkaConsumer, topic_id: str) -> None:
    """Faust commits empty metadata, and `GroupOffsets` needs the topic's id there."""
    commit = consumer.commit
    metadata = f"{topic_id}\0"  # confluent-kafka reads metadata as a C string, and writes its own with the terminator

    async def commit_offsets(offsets: Mapping[Any, Any]) -> None:
        await commit({partition: (entry.offset, metadata) for partition, entry in offsets.items()})

    consumer.commit = commit_offsets


def _contains_abort_marker(_: PartitionRecords, batch: Iterable[Any]) -> bool:
    """Compaction can leave a transaction's marker without its record, and aiokafka would fail there on every try."""
    return any(ControlRecord.parse(record.key) == ABORT_MARKER for record in batch)


PartitionRecords._contains_abort_marker = _contains_abort_marker


class _CommittedThread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: Any) -> Any:
        # Faust has no setting for this short of running its own transactions, and would apply aborted updates.
        consumer = super()._create_worker_consumer(transport)
        consumer._isolation_level = "read_committed"
        _back_off(consumer._client)
        _prevent_topic_creation(consumer._client)
        _commit_with_topic_id(consumer, transport.topic_id)
        return consumer

    async def getmany(self, active_partitions: set[TP] | None, timeout: float) -> RecordMap:
        # Faust turns its loop several times for each record, which beside busy threads takes most of a millisecond.
        # So all that was fetched from a partition travels as the value of its last record.
        fetched = await super().getmany(active_partitions, timeout)
        return {place: [replace(records[-1], key=None, value=records)] for place, records in fetched.items() if records}

    async def seek_to_committed(self) -> Mapping[TP, int]:
        # Faust rewinds by this after it has dropped a fetch, and aiokafka leaves a partition without a commit alone.
        consumer = self._ensure_consumer()

        async def seek() -> Mapping[TP, int]:
            committed = await consumer.seek_to_committed()
            if untouched := [place for place, offset in committed.items() if not offset or offset < 0]:
                await consumer.seek_to_beginning(*untouched)
            return committed

        return await self.call_thread(seek)

    async def on_thread_stop(self) -> None:
        # aiokafka lets this escape while the broker is down, and Faust would wait for the thread for ever.
        with suppress(asyncio.CancelledError):
            await super().on_thread_stop()


class _CommittedConsumer(driver.Consumer):
    def _new_consumer_thread(self) -> _CommittedThread:
        return _CommittedThread(self, loop=self.loop, beacon=self.beacon)

    def _new_offset(self, tp: TP) -> int | None:
        # Faust commits past only one gap in the offsets at a time, and compaction and transactions leave thousands.
        # The agent acknowledges in order, so the highest offset is safe.
        self._acked_index.pop(tp, None)
        acknowledged = self._acked.pop(tp, None)
        return max(acknowledged) + 1 if acknowledged else None

    async def _add_gap(self, tp: TP, offset_from: int, offset_to: int) -> None:
        """Gaps need no record here."""


class _CommittedTransport(driver.Transport):
    Consumer = _CommittedConsumer
    topic_id: str


def make_app(group: str, settings: Settings, folder: Path, topic_id: str) -> faust.App:
    """An app on the running event loop, for the one input topic with the id `topic_id`."""
    assert settings.kafka
    app = faust.App(
        group,
        broker=[f"kafka://{server}" for server in hosts_and_ports(settings.kafka)],
        broker_credentials=faust_credentials(settings),  # for its producer too
        env={},  # else other programs' variables, such as BROKER_URL, would replace these settings
        loop=asyncio.get_running_loop(),
        key_serializer="raw",
        value_serializer="raw",  # Faust would drop what it cannot decode
        datadir=folder,  # it makes one, though it keeps nothing there
        web_enabled=False,
        topic_allow_declare=False,
        broker_max_poll_records=RECORDS_AT_ONCE,
        broker_commit_interval=0.2,
        stream_recovery_delay=0,
        stream_wait_empty=False,
        **_tuning(properties_of(settings)),
    )
    transport = _CommittedTransport(app.conf.broker, app, loop=app.loop)
    transport.topic_id = topic_id
    app.transport = transport
    return app


def _tuning(properties: Properties) -> dict[str, Any]:
    """The properties that a hosted service may insist on. The rest tune librdkafka alone."""
    session = number(properties, "session.timeout.ms", 1000 * SESSION_SECONDS) / 1000
    tuning: dict[str, Any] = {
        "broker_session_timeout": session,
        "broker_heartbeat_interval": number(properties, "heartbeat.interval.ms", 1000 * HEARTBEAT_SECONDS) / 1000,
        # Faust's defaults, unless a session is longer. A request to join may wait for a whole rebalance.
        "broker_rebalance_timeout": max(60, session),
        "broker_request_timeout": max(60, session) + 30,
    }
    if client_id := properties.get("client.id"):
        tuning["broker_client_id"] = client_id
    if longest_pause := number(properties, "max.poll.interval.ms", 0):
        tuning["broker_max_poll_interval"] = longest_pause / 1000
    for name in ("connections.max.idle.ms", "metadata.max.age.ms"):
        if milliseconds := number(properties, name, 0):
            tuning |= {f"{client}_{name.replace('.', '_')}": milliseconds for client in ("consumer", "producer")}
    return tuning

"""Where the client libraries need our care: their fatal errors, endless waits and borrowed settings."""

import asyncio
import struct
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from aiokafka.consumer.fetcher import READ_COMMITTED, PartitionRecords
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.structs import TopicPartition
from confluent_kafka import KafkaError, Producer
from confluent_kafka.admin import NewTopic
from kafka_users import done
from mock_kafka import PRODUCE, mock_kafka

from pcompanion.core.settings import Settings
from pcompanion.core.sightings import Sighting
from pcompanion.streams.kafka.agents.faust_driver import make_app
from pcompanion.streams.kafka.client import topic_admin
from pcompanion.streams.kafka.client.clients import Clients
from pcompanion.streams.kafka.client.newest import FIRST_STRETCH, Newest
from pcompanion.streams.kafka.client.sole_writer import SoleWriter
from pcompanion.streams.kafka.client.trouble import KafkaTrouble
from pcompanion.streams.kafka.commands.topic_intake import TopicIntake


@pytest.fixture
def broker():
    with mock_kafka() as broker:
        broker.create("topic")
        yield broker


@pytest.fixture
def clients(broker):
    return Clients(Settings(kafka=broker.address))


def test_posting_goes_on_after_a_fatal_error_and_sends_each_sighting_once(broker, clients):
    intake = TopicIntake(SimpleNamespace(clients=clients, products="topic", rejects="rejects"))
    first, second = Sighting("a", "Racket"), Sighting("b", "Balls")
    intake.add_sightings([first])
    intake.add_sightings([first])
    broker.refuse_next(PRODUCE, KafkaError.OUT_OF_ORDER_SEQUENCE_NUMBER)
    with pytest.raises(KafkaTrouble, match=r"(?i)sequence|has failed"):
        intake.add_sightings([second])
    intake.add_sightings([second])
    assert clients.ends("topic") == {0: 2}


@pytest.mark.parametrize("flushes", [True, False])
def test_a_fenced_writer_is_in_trouble_that_may_pass(broker, clients, flushes):
    writer = SoleWriter(clients, "writer")
    broker.refuse_next(PRODUCE, KafkaError.INVALID_PRODUCER_EPOCH)
    with pytest.raises(KafkaTrouble, match=r"(?i)fenced|epoch|taken it over|has failed"), writer.transaction():
        writer.send("topic", b"value")
        if flushes:
            writer.flush()


def test_a_commit_gives_up_when_its_coordinator_is_away(broker, clients):
    def write():
        with writer.transaction():
            writer.send("topic", b"value")
            writer.flush()
            broker.go_down()

    writer = SoleWriter(clients, "writer", seconds=2)
    with pytest.raises(KafkaTrouble, match="does not answer"):
        ThreadPoolExecutor(1).submit(write).result(30)


def test_a_topic_that_the_broker_has_yet_to_hear_of_is_trouble_that_may_pass(clients):
    with pytest.raises(KafkaTrouble, match="topic new"):
        topic_admin.check(clients, [topic_admin.Topic("new", 1)])


def test_other_programs_variables_do_not_reach_faust(broker, monkeypatch, tmp_path):
    async def configured():
        return make_app("group", Settings(kafka=broker.address), tmp_path, "topic-id").conf

    monkeypatch.setenv("BROKER_URL", f"redis://{broker.address}/0")
    monkeypatch.setenv("APP_VERSION", "1.4.2")
    monkeypatch.setenv("CONSUMER_AUTO_OFFSET_RESET", "latest")
    conf = asyncio.run(configured())
    assert (list(map(str, conf.broker)), conf.consumer_auto_offset_reset) == ([f"kafka://{broker.address}"], "earliest")


def test_faust_passes_a_marker_that_compaction_has_emptied():
    offset, transactional_control, producer = 5, 0x30, 7
    body = struct.pack(">hiqqqhii", transactional_control, 0, -1, 0, producer, 0, -1, 0)
    batch = MemoryRecords(struct.pack(">qiibI", offset, 9 + len(body), 0, 2, 0) + body)
    records = PartitionRecords(TopicPartition("catalog", 0), batch, [], offset, None, None, False, READ_COMMITTED)
    assert (list(records), records.next_fetch_offset) == ([], offset + 1)


def test_the_newest_message_of_a_key_is_found_however_far_back(users):
    done(users.admin.create_topics([NewTopic(f"{users.prefix}.keys", 2)]))
    producer, expected = Producer({"bootstrap.servers": users.address, "partitioner": "murmur2"}), {}
    for number in range(10 * FIRST_STRETCH):
        key = b"%d" % (number % 7 if number % 2 else number // 3000 + 10)  # some recur to the end, and some stop
        expected[key] = None if key == b"12" else b"%d" % number
        producer.produce(f"{users.prefix}.keys", expected[key], key=key)
    assert producer.flush(30) == 0
    newest = Newest(Clients(Settings(kafka=users.address)), f"{users.prefix}.keys")
    assert {key: newest.under(key).value() for key in reversed(expected)} == expected
    assert newest.under(b"absent") is None

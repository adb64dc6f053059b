import socket
import subprocess
import sys
from pathlib import Path

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource

BROKER = [sys.executable, Path(__file__).parents[1] / "scripts" / "broker"]


def test_readers_see_only_committed_transactions(kafka):
    producer = Producer({"bootstrap.servers": kafka, "transactional.id": "broker-test"})
    producer.init_transactions(60)
    for value, end in ((b"aborted", producer.abort_transaction), (b"committed", producer.commit_transaction)):
        producer.begin_transaction()
        producer.produce("broker-test", value)
        producer.flush(60)
        end(60)
    reader = Consumer({"bootstrap.servers": kafka, "group.id": "broker-test", "isolation.level": "read_committed"})
    reader.assign([TopicPartition("broker-test", 0, 0)])
    first = reader.poll(60)
    reader.close()
    assert first.value() == b"committed"


def test_retention_and_topic_creation_are_as_users_meet_them(kafka):
    admin = AdminClient({"bootstrap.servers": kafka})
    (described,) = admin.describe_configs([ConfigResource("broker", "1")]).values()
    settings = described.result(60)
    assert settings["log.retention.hours"].value == "168"
    assert settings["log.retention.ms"].value is None
    assert settings["auto.create.topics.enable"].value == "true"


def test_the_script_names_what_is_missing(tmp_path):
    bare = {"PATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    result = subprocess.run([*BROKER, "--port", "0"], env=bare, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert result.stderr.startswith("Kafka needs Java 25 or later and Maven")


def test_the_script_refuses_a_port_in_use():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        result = subprocess.run([*BROKER, "--port", port], capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert result.stderr.startswith(f"Cannot listen on port {port}")

"""A one-node Apache Kafka in KRaft mode, run from its jars on loopback."""

import socket
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from java_tools import find_java_tool
from kafka_jars import BrokerError, class_path

LOOPBACK = "127.0.0.1"
CLUSTER_ID = "cGNvbXBhbmlvbi1rYWZrYQ"
STARTED = "Kafka Server started"
START_SECONDS = 120
STOP_SECONDS = 20

# Only what one node needs, and what makes it quick to start. Retention and topic creation keep Kafka's defaults.
ONE_NODE = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "4",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "4",
    "group.initial.rebalance.delay.ms": "0",
}
LOGGING = [
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",  # says STARTED
]


@dataclass(frozen=True)
class Broker:
    address: str
    process: subprocess.Popen[bytes]
    log: Path

    def failure(self, what_happened: str) -> BrokerError:
        return BrokerError(f"Kafka {what_happened}. Its log ends:\n{self.log.read_text()[-3000:]}")


@contextmanager
def local_kafka(folder: Path, port: int = 0, extra: Mapping[str, object] | None = None) -> Iterator[Broker]:
    """A broker that is ready for clients. It keeps its topics in `folder`; port 0 is any free one.

    The `extra` settings win over ours, but their `listeners` open beside the plain one.
    """
    port, controller_port = free_ports(port, 0)
    jars = class_path()
    java = [str(find_java_tool("java")), "-Xmx1g", "-cp", jars, *LOGGING]
    settings = _write_settings(folder.resolve(), port, controller_port, extra or {})
    _format_storage(java, settings)
    log = folder / "broker.log"
    with log.open("wb") as output:
        process = subprocess.Popen([*java, "kafka.Kafka", settings], stdout=output, stderr=output)
    try:
        broker = Broker(f"{LOOPBACK}:{port}", process, log)
        _wait_until_started(broker)
        yield broker
    finally:
        _stop(process)


def free_ports(*wanted: int) -> list[int]:
    """The ports asked for, with a distinct free one for each 0."""
    if not wanted:
        return []
    try:
        with socket.create_server((LOOPBACK, wanted[0])) as held:
            return [held.getsockname()[1], *free_ports(*wanted[1:])]
    except (OSError, OverflowError) as error:
        raise BrokerError(f"Cannot listen on port {wanted[0]}: {error}") from error


def _write_settings(folder: Path, port: int, controller_port: int, extra: Mapping[str, object]) -> Path:
    listeners = f"PLAINTEXT://{LOOPBACK}:{port},CONTROLLER://{LOOPBACK}:{controller_port}"
    settings = {
        **ONE_NODE,
        "controller.quorum.voters": f"1@{LOOPBACK}:{controller_port}",
        "log.dirs": (folder / "topics").as_posix(),
        **extra,
        "listeners": f"{listeners},{extra['listeners']}" if "listeners" in extra else listeners,
    }
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "server.properties"
    # Java reads properties as Latin-1, with escapes for other letters.
    path.write_text("".join(f"{key}={value}\n" for key, value in settings.items()), "latin-1", "backslashreplace")
    return path


def _format_storage(java: list[str], settings: Path) -> None:
    options = ["--ignore-formatted", "--cluster-id", CLUSTER_ID, "--config", str(settings)]
    tool = subprocess.run([*java, "kafka.tools.StorageTool", "format", *options], capture_output=True, text=True)
    if tool.returncode:
        raise BrokerError(f"Kafka could not format {settings.parent}:\n{tool.stdout}{tool.stderr}")


def _wait_until_started(broker: Broker) -> None:
    deadline = time.monotonic() + START_SECONDS
    while STARTED not in broker.log.read_text():
        if broker.process.poll() is not None:
            raise broker.failure("stopped while starting")
        if time.monotonic() > deadline:
            raise broker.failure(f"did not start in {START_SECONDS} s")
        time.sleep(0.1)


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()

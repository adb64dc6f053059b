"""The broker of local_kafka.py, from Apache's image through testcontainers."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager

from docker.errors import DockerException
from kafka_jars import KAFKA_VERSION
from local_kafka import CLUSTER_ID, LOOPBACK, ONE_NODE, START_SECONDS, STARTED, free_ports
from testcontainers.core.container import DockerContainer
from testcontainers.core.docker_client import DockerClient
from testcontainers.core.wait_strategies import LogMessageWaitStrategy

IMAGE = f"apache/kafka:{KAFKA_VERSION}"


def engine_answers() -> bool:
    try:
        with closing(DockerClient().client) as client:
            return bool(client.ping())
    except DockerException, OSError:
        return False


def image_variables(settings: Mapping[str, str]) -> dict[str, str]:
    """Broker settings under the names by which the image takes them."""
    return {"KAFKA_" + key.upper().replace(".", "_"): value for key, value in settings.items()}


@contextmanager
def docker_kafka() -> Iterator[str]:
    """Yields the broker's address. testcontainers' own KafkaContainer runs only Confluent's images."""
    (port,) = free_ports(0)
    # With one port inside and out, the advertised address also leads the broker to itself, as transactions need.
    settings = ONE_NODE | {
        "listeners": f"PLAINTEXT://:{port},CONTROLLER://{LOOPBACK}:9093",
        "advertised.listeners": f"PLAINTEXT://{LOOPBACK}:{port}",
        "controller.quorum.voters": f"1@{LOOPBACK}:9093",
        "log.dirs": "/var/lib/kafka/data",
    }
    container = DockerContainer(IMAGE, env=image_variables(settings) | {"CLUSTER_ID": CLUSTER_ID})
    # with_bind_ports would publish on every interface. This mapping goes to Docker as it is.
    container.ports[f"{port}/tcp"] = (LOOPBACK, port)  # type: ignore[assignment]
    with container.waiting_for(LogMessageWaitStrategy(STARTED).with_startup_timeout(START_SECONDS)):
        yield f"{LOOPBACK}:{port}"

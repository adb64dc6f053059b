"""The leader's fine-tune, in a process of its own. It learns from a copy of every partition's sessions."""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import KafkaException

from pcompanion.core.settings import Settings
from pcompanion.streams.kafka.client.trouble import KafkaTrouble, cause_of
from pcompanion.streams.kafka.commands import replica
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.kafka.workers.duty_folders import training_folder
from pcompanion.streams.state.store import Store
from pcompanion.streams.training.fine_tune_job import run


@contextmanager
def _whole_state(settings: Settings) -> Iterator[Store]:
    assert settings.state
    try:
        with replica.for_training(Cluster(settings, create=False), training_folder(settings.state)) as store:
            yield store
    except KafkaException as error:
        raise KafkaTrouble(cause_of(error)) from error


if __name__ == "__main__":
    run(_whole_state)

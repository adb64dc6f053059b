"""Checks a worker's state directory before the worker writes to its cluster, so that a refusal changes nothing."""

from tempfile import TemporaryFile

from pcompanion.streams.kafka.client.topic_admin import missing
from pcompanion.streams.kafka.topics.bookmarks import check_bookmark
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.kafka.workers.duty_folders import partition_folder
from pcompanion.streams.state.store import writing


def check_state_directory(cluster: Cluster) -> None:
    """Raises if the directory is unwritable, is in use, has another owner, or has read messages that are lost."""
    state_directory = cluster.settings.state
    assert state_directory
    if not state_directory.is_file() and not (state_directory / "db").exists():
        # Opening a store would bind it to `cluster.id`, which is only a proposal until the cluster exists.
        state_directory.mkdir(0o700, parents=True, exist_ok=True)
        TemporaryFile(dir=state_directory).close()
        return
    with writing(cluster.settings, cluster.id) as store:
        for topic in (cluster.products, cluster.rules, cluster.edges):
            check_bookmark(cluster.clients, store, topic)
        if missing(cluster.clients, [cluster.events]):  # otherwise each counter checks its own partition
            _check_partition_directories(cluster)


def _check_partition_directories(cluster: Cluster) -> None:
    assert cluster.settings.state
    for partition in range(cluster.settings.partitions):
        if (directory := partition_folder(cluster.settings.state, partition)).exists():
            with writing(cluster.settings.model_copy(update={"state": directory}), cluster.id) as store:
                check_bookmark(cluster.clients, store, cluster.events)

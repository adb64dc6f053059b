"""Restores what a release stored, from tests/releases."""

import gzip
import tarfile
from pathlib import Path

import msgspec

RELEASES = Path(__file__).parent / "releases"


def extract_state(release, directory):
    with tarfile.open(release / "state.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory / "state"


def restore_topics(release, users):
    """Return a current Cluster that only served to create the topics, whose settings the release's then replace."""
    cluster = users.cluster(partitions=2)
    settings_topic = cluster.charters.topic.name
    assert cluster.clients.trim(settings_topic, 0, cluster.clients.ends(settings_topic)[0])
    messages = msgspec.msgpack.decode(gzip.decompress((release / "topics.msgpack.gz").read_bytes()))
    for name, partition, key, value in messages:
        value = value.replace(b"pcompanion.", f"{users.prefix}.".encode()) if name == "settings" else value
        users.send(f"internal.{name}", [value], key=key, partition=partition)
    return cluster

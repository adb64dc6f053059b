"""Writes the rejects topic."""

from collections.abc import Sequence

import msgspec

from pcompanion.core.hash_key import rehash_sessions
from pcompanion.core.rejects import Reject
from pcompanion.streams.kafka.client.senders import Sender
from pcompanion.streams.kafka.topics.cluster import Cluster


def send_rejects(cluster: Cluster, rejects: Sequence[Reject], sender: Sender) -> None:
    rehash_sessions(rejects, cluster.hash_key)
    for reject in rejects:
        sender.send(cluster.rejects, msgspec.json.encode(reject))

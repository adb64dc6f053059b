"""Events can overtake their products, which pass through the catalog agent and the products topic."""

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

from pcompanion.streams.kafka.client.clients import Offsets, has_reached
from pcompanion.streams.kafka.commands.waiting import poll_group
from pcompanion.streams.kafka.topics.cluster import Cluster

POLL_SECONDS = 0.02


class CatalogBarrier:
    """Waits until this worker's catalog has all records and sightings that were published before. Any thread may."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._merged_offsets: Offsets = {}  # of the catalog topic
        self.applied_offsets: Offsets | None = None  # of the products topic; None until the worker has loaded it
        self._is_closed = False

    def close(self) -> None:
        self._is_closed = True

    def wait_for_catalog(self, timeout_seconds: float) -> bool:
        """Return False on a timeout, or if the barrier is closed meanwhile."""
        deadline = time.monotonic() + timeout_seconds
        cluster = self._cluster
        clients = cluster.clients

        def wait_until(condition: Callable[[], bool]) -> bool:
            while not condition():
                if self._is_closed or time.monotonic() > deadline:
                    return False
                time.sleep(POLL_SECONDS)
            return True

        catalog_ends = clients.ends(cluster.catalog, committed=True)
        if not has_reached(self._merged_offsets, catalog_ends):
            with closing(poll_group(cluster, cluster.catalog_agents, cluster.catalog, catalog_ends)) as polls:
                if not wait_until(partial(next, polls)):
                    return False
            self._merged_offsets = catalog_ends
        if not wait_until(lambda: not cluster.charters.predecessor()):  # the worker's watch refreshes the charters
            return False
        product_ends = clients.ends(cluster.products)
        return wait_until(lambda: self.applied_offsets is not None and has_reached(self.applied_offsets, product_ends))

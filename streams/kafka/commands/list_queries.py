"""Reads lists from a cluster, once its workers have handled all that was published before."""

from collections.abc import Iterator
from contextlib import closing

from pcompanion.core.lists import ListChange
from pcompanion.core.look_ups import list_for
from pcompanion.streams.kafka.client.clients import Reader
from pcompanion.streams.kafka.client.newest import Newest
from pcompanion.streams.kafka.commands.waiting import wait_for_lists
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.kafka.topics.list_log import list_change
from pcompanion.streams.kafka.topics.product_log import entries_in, read_catalog

SWEEP_SECONDS = 1  # a large, busy shop's sweeps take too long for `recommend` to wait for


def lists(cluster: Cluster) -> Iterator[bytes]:
    wait_for_lists(cluster)
    latest = cluster.clients.latest(cluster.lists, cluster.clients.ends(cluster.lists))
    yield from (text for key in sorted(latest) if (text := list_change(latest[key])[1]))


def find_list(cluster: Cluster, item_id: str) -> bytes | None:
    wait_for_lists(cluster, SWEEP_SECONDS)
    products, lists = Newest(cluster.clients, cluster.products), Newest(cluster.clients, cluster.lists)

    def group_of(item_id: str) -> str | None:
        found = products.under(item_id.encode())
        given = None if found is None else entries_in([found])[0].product.group_id
        return given or read_catalog(cluster).group_id(item_id)

    def list_of(product_id: str) -> bytes | None:
        found = lists.under(product_id.encode())
        return None if found is None else list_change(found)[1]

    return list_for(item_id, group_of, list_of)


def follow(cluster: Cluster) -> Iterator[ListChange]:
    with closing(Reader(cluster.clients, cluster.lists, cluster.clients.ends(cluster.lists))) as reader:
        while True:
            yield from map(list_change, reader.take(1000, 0.1))

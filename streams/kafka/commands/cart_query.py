"""Ranks a cart from a temporary copy of a cluster's catalog, counts and model."""

from collections.abc import Sequence

from pcompanion.core.lists import Cart
from pcompanion.streams import pipeline
from pcompanion.streams.kafka.commands.replica import open_replica
from pcompanion.streams.kafka.commands.waiting import wait_for_counts
from pcompanion.streams.kafka.topics import followers
from pcompanion.streams.kafka.topics.cluster import Cluster


def rank_cart(cluster: Cluster, item_ids: Sequence[str], length: int | None) -> Cart:
    wait_for_counts(cluster)
    with open_replica(cluster) as catalog:
        followers.Products(cluster, catalog).copy(committed=False)
        followers.Rules(cluster, catalog).copy()
        edges = followers.Edges(cluster, catalog)
        edges.copy(committed=False)
        followers.Models(cluster, catalog.store).copy()
        return pipeline.rank_cart(catalog, edges.graph.counts, item_ids, length)

"""A cluster's status, from its topics' ends, its groups' offsets and its workers' last reports."""

import time
from contextlib import closing

import msgspec

from pcompanion.core.days import date_of
from pcompanion.streams.kafka.client.clients import Offsets, committed_offsets, lag
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.kafka.topics.input_count_log import read_input_counts
from pcompanion.streams.kafka.topics.model_log import kept_models, name_in_service
from pcompanion.streams.kafka.topics.reports import AGAIN_SECONDS, Counted, Listed, last_reports
from pcompanion.streams.status import Lag, Partition, Status, by_cause, sizes_of

MOST_REJECTS = 100_000  # of each partition: a broken producer should not keep `status` from answering


def cluster_lags(cluster: Cluster) -> list[Lag]:
    return _lags(cluster, *_reports(cluster))


def cluster_status(cluster: Cluster) -> Status:
    clients, (counted, listed) = cluster.clients, _reports(cluster)
    lags = _lags(cluster, counted, listed)
    running, ends = cluster.members(), clients.ends(cluster.rejects, committed=True)
    rejects = clients.read(cluster.rejects, {n: max(0, end - MOST_REJECTS) for n, end in ends.items()}, ends)
    return Status(
        f"{cluster.prefix} at {clients.servers}",
        running,
        date_of(max(report.clock for report in counted)),
        cluster.settings.window_days,
        name_in_service(kept_models(cluster)),
        *sizes_of(max(listed, key=lambda report: report.at).summary),
        state_bytes=sum({report.worker: report.state_bytes for report in listed}.values()),
        lags=lags,
        partitions=[_partition(n, *reports, running) for n, reports in enumerate(zip(counted, listed, strict=True))],
        rejects=by_cause(message.value() or b"" for messages in rejects for message in messages),
        **msgspec.structs.asdict(read_input_counts(cluster)),
    )


def _reports(cluster: Cluster) -> tuple[list[Counted], list[Listed]]:
    clients, partitions = cluster.clients, cluster.settings.partitions
    counted = last_reports(clients, cluster.counted, partitions, Counted)
    return counted, last_reports(clients, cluster.listed, partitions, Listed)


def _lags(cluster: Cluster, counted: list[Counted], listed: list[Listed]) -> list[Lag]:
    def listed_up_to(stage: str, topic: str) -> Offsets:
        positions = [getattr(report, stage).get(topic, {}) for report in listed]
        return {n: min(offsets.get(n, 0) for offsets in positions) for n in range(len(listed))}

    return [
        _group_lag(cluster, "parse", cluster.parsers, cluster.clicks, "events"),
        _group_lag(cluster, "merge", cluster.catalog_agents, cluster.catalog, "products"),
        _lag(cluster, "count", cluster.events, dict(enumerate(map(_position, counted))), "blocks of events"),
        _lag(cluster, "index", cluster.products, listed_up_to("ranked", cluster.products), "products"),
        _lag(cluster, "rank", cluster.edges, listed_up_to("ranked", cluster.edges), "blocks of edges"),
        _lag(cluster, "sweep", cluster.edges, listed_up_to("swept", cluster.edges), "blocks of edges"),
    ]


def _position(report: Counted) -> int:
    return report.events if report.rebuilt is None else report.rebuilt


def _partition(number: int, counted: Counted, listed: Listed, running: int) -> Partition:
    silence = time.time() - min(counted.at, listed.at)
    if not counted.worker:
        state = "never owned"
    elif not running:
        state = "silent"
    elif counted.rebuilt is not None and time.time() - counted.at < 3 * AGAIN_SECONDS:
        state = "rebuilding"
    else:
        state = "working" if silence < 3 * AGAIN_SECONDS else "silent"
    return Partition(number, counted.worker or None, state, listed.state_bytes)


def _group_lag(cluster: Cluster, stage: str, group: str, topic: str, unit: str) -> Lag:
    with closing(cluster.clients.consumer(group)) as consumer:
        return _lag(cluster, stage, topic, committed_offsets(consumer, topic, cluster.clients.ends(topic)), unit)


def _lag(cluster: Cluster, stage: str, topic: str, handled: Offsets, unit: str) -> Lag:
    clients, waiting, first_times = cluster.clients, 0, []
    starts = clients.starts(topic)
    for partition, end in clients.ends(topic, committed=True).items():
        start = {partition: max(starts[partition], handled.get(partition, 0))}
        with closing(clients.read(topic, start, {partition: end})) as batches:
            if first := next(batches, None):  # otherwise only the markers of transactions are left
                waiting += lag(start, {partition: end})
                first_times.append(first[0].timestamp()[1] / 1000)
    return Lag(stage, waiting, unit, round(max(0, time.time() - min(first_times)), 1) if first_times else 0)

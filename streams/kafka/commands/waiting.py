"""Commands that read a cluster first wait, stage by stage, until the workers have handled all that came before."""

import logging
import math
import time
from collections.abc import Callable, Generator
from contextlib import closing

import msgspec

from pcompanion.core.errors import PCompanionError
from pcompanion.streams.kafka.client.clients import Offsets, Reader, has_reached, place_of
from pcompanion.streams.kafka.client.group_offsets import GroupOffsets
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.kafka.topics.reports import Counted, Listed, Positions, last_reports

log = logging.getLogger(__name__)

NO_WORKER_SECONDS, PATIENCE_SECONDS = 30, 2


def wait_for_records(cluster: Cluster) -> None:
    """Until the internal topics hold all that the input topics hold now, up to any producer's open transaction."""
    inputs = [(cluster.parsers, cluster.clicks), (cluster.catalog_agents, cluster.catalog)]
    for group, topic, ends in [(group, topic, cluster.clients.ends(topic, committed=True)) for group, topic in inputs]:
        _wait_for_group(cluster, group, topic, ends)
    _wait_for_inheritance(cluster)


def wait_for_catalog(cluster: Cluster) -> None:
    ends = cluster.clients.ends(cluster.catalog, committed=True)
    _wait_for_group(cluster, cluster.catalog_agents, cluster.catalog, ends)
    _wait_for_inheritance(cluster)


def wait_for_counts(cluster: Cluster) -> None:
    wait_for_records(cluster)
    events, products = cluster.clients.ends(cluster.events), cluster.clients.ends(cluster.products)

    def is_done(partition: int, report: Counted) -> bool:
        is_counted = report.events >= events[partition] and has_reached(report.products, products)
        return is_counted and report.rebuilt is None

    _wait_for_reports(cluster, cluster.counted, Counted, is_done, cluster.events)


def wait_for_lists(cluster: Cluster, sweep_seconds: float = math.inf) -> None:
    """Until the lists that the records touch are out, and for at most `sweep_seconds` more until all are."""
    wait_for_counts(cluster)
    records = {topic: cluster.clients.ends(topic) for topic in (cluster.edges, cluster.products)}
    records[cluster.rules] = cluster.clients.ends(cluster.rules, committed=True)
    models = {cluster.models: cluster.clients.ends(cluster.models, committed=True)}
    ranked_at: dict[int, float] = {}

    def is_done(partition: int, report: Listed) -> bool:
        if report.list_settings < cluster.list_settings.changes:
            return False
        if not (_covers(report.ranked, records) and _covers(report.swept, models)):
            return False
        waited = time.monotonic() - ranked_at.setdefault(partition, time.monotonic())
        return _covers(report.swept, records) or waited > sweep_seconds

    _wait_for_reports(cluster, cluster.listed, Listed, is_done, cluster.lists)


def _covers(positions: Positions, ends: Positions) -> bool:
    return all(has_reached(positions.get(topic, {}), offsets) for topic, offsets in ends.items())


def _wait_for_inheritance(cluster: Cluster) -> None:
    patience = _Patience(cluster, cluster.products)
    while cluster.charters.predecessor():
        patience.check()
        time.sleep(0.1)
        cluster.charters.refresh()


def poll_group(cluster: Cluster, group: str, topic: str, ends: Offsets) -> Generator[bool]:
    """Yield, each time it is asked, whether `group` has handled all messages of `topic` before `ends`."""
    group_offsets = GroupOffsets(cluster.clients, topic)
    previous_offsets = None
    with closing(cluster.clients.consumer(group)) as consumer:
        while True:
            offsets = group_offsets.get_offsets(consumer, ends)
            if offsets != previous_offsets:
                is_done = not cluster.clients.holds(topic, offsets, ends)
                previous_offsets = offsets
            yield is_done


def _wait_for_group(cluster: Cluster, group: str, topic: str, ends: Offsets) -> None:
    patience = _Patience(cluster, topic)
    with closing(poll_group(cluster, group, topic, ends)) as polls:
        while not next(polls):
            patience.check()
            time.sleep(0.1)


def _wait_for_reports[Report: (Counted, Listed)](
    cluster: Cluster, topic: str, kind: type[Report], is_done: Callable[[int, Report], bool], subject: str
) -> None:
    clients, patience = cluster.clients, _Patience(cluster, subject)
    ends = clients.ends(topic, committed=True)
    waited_for = dict(enumerate(last_reports(clients, topic, len(ends), kind)))
    with closing(Reader(clients, topic, ends, wait_ms=50)) as reader:
        while waited_for := {n: report for n, report in waited_for.items() if not is_done(n, report)}:
            patience.check()
            for message in reader.take(1000, 0.1):
                if (partition := place_of(message)[0]) in waited_for:
                    waited_for[partition] = msgspec.json.decode(message.value() or b"", type=kind)


class _Patience:
    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster, self._topic, self._has_told = cluster, topic, False
        self._started = self._worker_seen = time.monotonic()

    def check(self) -> None:
        now = time.monotonic()
        if now < self._worker_seen + 1:
            return
        if self._cluster.members():
            self._worker_seen = now
        elif now - self._worker_seen > NO_WORKER_SECONDS:
            raise PCompanionError(
                f"There is work on {self._topic} that no worker has done, and none is running. "
                f"Start one: {self._cluster.how_to_serve}"
            )
        if not self._has_told and now - self._started > PATIENCE_SECONDS:
            log.info("Waiting for the workers to catch up with %s.", self._topic)
            self._has_told = True

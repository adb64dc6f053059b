"""What a partition's owner tells readers, `status` and its successor. A report commits with what it speaks of.

Owners repeat their reports, which is also how an idle one learns that it has been fenced.
"""

import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec

from pcompanion.core.days import BEFORE_ALL_DAYS
from pcompanion.core.window import DayRuns, Window
from pcompanion.streams.kafka.client.clients import Clients, Offsets
from pcompanion.streams.kafka.client.senders import Sender
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.state.summary import Summary

AGAIN_SECONDS = 5
SOONEST_SECONDS = 0.1  # for a report that has no other message to travel with

Positions = dict[str, Offsets]  # by topic


def this_worker() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


class _Report(msgspec.Struct, frozen=True):
    worker: str = ""
    at: float = 0  # set on sending


class Counted(_Report, frozen=True):
    """The edges topic holds the counts of the partition's events up to `events`, grouped by these `products`."""

    events: int = 0
    products: Offsets = {}
    clock: int = BEFORE_ALL_DAYS
    event_days: DayRuns = []  # of the window that the partition's last block of edges carries
    rebuilt: int | None = None  # how far a new owner has read, until it has reached `events`


class Listed(_Report, frozen=True):
    ranked: Positions = {}  # the lists that the messages before these touched directly are out
    swept: Positions = {}  # and so are all others
    summary: Summary | None = None
    state_bytes: int = 0
    list_settings: int = 0  # how many changes to them the worker has taken up


class Reporter:
    def __init__(self, topic: str, partition: int) -> None:
        self._topic, self._partition = topic, partition
        self._last: Counted | Listed | None = None
        self._sent_at = -float(AGAIN_SECONDS)

    def is_due(self, report: Counted | Listed) -> bool:
        return time.monotonic() - self._sent_at >= (AGAIN_SECONDS if report == self._last else SOONEST_SECONDS)

    def send(self, report: Counted | Listed, sender: Sender) -> None:
        sender.send(
            self._topic,
            msgspec.json.encode(msgspec.structs.replace(report, at=time.time())),
            key="report",
            partition=self._partition,
        )
        self._last, self._sent_at = report, time.monotonic()


def last_report[Report: (Counted, Listed)](clients: Clients, topic: str, partition: int, kind: type[Report]) -> Report:
    message = clients.last_message(topic, partition)
    return kind() if message is None else msgspec.json.decode(message.value() or b"", type=kind)


def last_reports[Report: (Counted, Listed)](
    clients: Clients, topic: str, partitions: int, kind: type[Report]
) -> list[Report]:
    with ThreadPoolExecutor(8) as threads:
        return list(threads.map(lambda partition: last_report(clients, topic, partition, kind), range(partitions)))


def read_window(cluster: Cluster) -> Window:
    """Return the window after the events that have been counted."""
    reports = last_reports(cluster.clients, cluster.counted, cluster.settings.partitions, Counted)
    return Window(cluster.settings.window_days).add_runs(run for report in reports for run in report.event_days)

"""`serve --kafka`: one worker of a group.

Every worker follows the whole catalog, graph and model, and all lists. It parses its share of the clicks, and for each
of its partitions counts the sessions and makes the lists. This thread does the following and the lists.
"""

import logging
import threading
import time
from contextlib import ExitStack, closing
from functools import partial

from pcompanion.core.lists import ListChange
from pcompanion.core.settings import REMEMBERED, Settings
from pcompanion.streams.counting.graph import catalog_and_graph
from pcompanion.streams.engine import Engine, Front
from pcompanion.streams.kafka.agents.faust_credentials import faust_credentials
from pcompanion.streams.kafka.client.clients import has_reached
from pcompanion.streams.kafka.client.open_files import allow_many_open_files
from pcompanion.streams.kafka.client.trouble import KafkaTrouble
from pcompanion.streams.kafka.commands import replica
from pcompanion.streams.kafka.commands.status import cluster_lags
from pcompanion.streams.kafka.commands.waiting import wait_for_lists
from pcompanion.streams.kafka.topics import followers
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.kafka.topics.reports import Listed, this_worker
from pcompanion.streams.kafka.workers.backlog import Backlog
from pcompanion.streams.kafka.workers.counters import Counters
from pcompanion.streams.kafka.workers.duties import Duties, Duty, keep_trying
from pcompanion.streams.kafka.workers.duty_folders import Attic
from pcompanion.streams.kafka.workers.leader import Leader
from pcompanion.streams.kafka.workers.list_shares import ListShares
from pcompanion.streams.kafka.workers.membership import Membership
from pcompanion.streams.kafka.workers.model_recovery import republish_lost_model
from pcompanion.streams.kafka.workers.parser import run_parser
from pcompanion.streams.kafka.workers.preflight import check_state_directory
from pcompanion.streams.kafka.workers.watch import TopicWatch
from pcompanion.streams.kafka.workers.worker_admission import WorkerAdmission, WorkerIntake
from pcompanion.streams.pipeline import SLICE, Pipeline
from pcompanion.streams.state.store import Store, writing
from pcompanion.streams.state.summary import bytes_in

log = logging.getLogger(__name__)

IDLE_SECONDS, BUSY_SECONDS, MEASURE_SECONDS = 0.05, 3, 30
LEADING_PARTITION = 0
ANSWER_MS = 10_000  # for which a request waits for the brokers
REST_PER_WORK, LONGEST_REST = 19, 3  # under backlog the lists coalesce, and take a twentieth of the time


def serve(settings: Settings, front: Front, stop: threading.Event) -> None:
    """Runs until `stop` is set."""
    faust_credentials(settings)  # refuses what Faust cannot honour, before anything is created
    allow_many_open_files()

    def start_worker(stop: threading.Event) -> None:
        nonlocal settings
        cluster = Cluster(settings, create=True, is_worker=True, preflight=check_state_directory)
        # Starting over must not undo another worker's change.
        settings = settings.model_copy(update={"previous_inputs": None})
        settings.model_fields_set.difference_update(REMEMBERED)
        _run_worker(cluster, front, stop)

    keep_trying("The worker", start_worker, stop)
    log.info("Stopped.")


def _run_worker(cluster: Cluster, front: Front, stop: threading.Event) -> None:
    with writing(cluster.settings, cluster.id) as store, ExitStack() as stack:
        republish_lost_model(cluster, store)
        worker = Worker(cluster, store, stack, stop)
        stack.enter_context(front(worker.engine))
        log.info("Reading %s and %s, writing %s.", cluster.clicks, cluster.catalog, cluster.lists)
        while not stop.is_set():
            worker.step()


class Worker:
    def __init__(self, cluster: Cluster, store: Store, stack: ExitStack, stop: threading.Event) -> None:
        """Catches up before it joins the group, so that no partition waits for it."""
        # Leaving the group comes last of all, once nothing is being written.
        joined = stack.enter_context(ExitStack())
        self._admission = stack.enter_context(closing(WorkerAdmission(cluster, store)))
        self._duties = stack.enter_context(closing(Duties(cluster.clients.reconnect)))
        stack.callback(self._admission.barrier.close)  # before the duties, which may be waiting at it
        self._backlog = Backlog()
        self._watch, self._attic = TopicWatch(cluster), Attic(store.folder)
        self._always: dict[str, Duty] = {
            "Parsing": partial(run_parser, cluster, self._backlog, self._admission),
            "Publishing input counts": self._admission.run_publisher,
            "The worker's watch": self._watch.run,
        }
        self._duties.want(self._always)
        self._store, (catalog, graph) = store, catalog_and_graph(store)
        self._products = stack.enter_context(closing(followers.Products(cluster, catalog)))
        self._rules = stack.enter_context(closing(followers.Rules(cluster, catalog)))
        self._edges = stack.enter_context(closing(followers.Edges(cluster, catalog, graph)))
        self._models = stack.enter_context(closing(followers.Models(cluster, store)))
        self._lists = stack.enter_context(closing(followers.Lists(cluster, store)))
        self._followers = self._products, self._rules, self._edges, self._models, self._lists
        for follower in self._followers:
            follower.catch_up(stop=stop)
        self._admission.update_view(catalog, dict(self._products.offsets), graph.window)
        self._changes: list[ListChange] = []
        self._pipeline = Pipeline(catalog, self._edges.graph.counts, self._changes.extend)
        self._shares = stack.enter_context(
            closing(ListShares(cluster, store, self._pipeline.lists, self._pipeline.turns))
        )
        self._counters = stack.enter_context(closing(Counters(cluster, store.folder, catalog.group_id, self._backlog)))
        self._leader = stack.enter_context(closing(Leader(cluster, self._pipeline)))
        self._membership = joined.enter_context(closing(Membership(cluster)))
        self._listed, self._state_bytes = partial(Listed, this_worker(), list_settings=cluster.list_settings.changes), 0
        self._rest_until = self._measured_at = self._worked_at = 0.0
        self._has_work, self._has_backlog, self._stored_up_to = True, False, dict(self._lists.offsets)
        self.engine = Engine(
            self._pipeline,
            WorkerIntake(cluster, self._admission, ANSWER_MS),
            lags=partial(cluster_lags, cluster),
            catch_up=partial(self._catch_up, cluster),
            train=lambda seed: replica.train(cluster, seed, 0),
        )

    def step(self) -> None:
        self._watch.check()
        if self._lists.may_have_missed_tombstones(self._membership.last_in_touch):
            raise KafkaTrouble("It has been out of touch for too long to trust its copy of the lists.")
        self._lists.note_in_touch(self._membership.last_in_touch)
        partitions = self._membership.partitions()
        had_backlog, self._has_backlog = self._has_backlog, (is_backlog := self._backlog.is_on)
        may_rank = not is_backlog or time.monotonic() >= self._rest_until
        self._edges.wait(0 if (may_rank and self._has_work) or self._lists.is_behind else self._patience)
        self._products.wait(0)
        with (
            self._backlog.working("following", self._edges.is_behind or self._products.is_behind),
            self._pipeline.turns,
        ):
            has_few_products = self._read()
            positions = {follower.topic: dict(follower.offsets) for follower in self._followers}
            self._shares.follow(partitions, positions)
            if had_backlog and not is_backlog:
                self._pipeline.lists.after_backlog()
        self._duties.want(self._always)
        self._counters.follow(partitions)
        self._leader.follow(leads := LEADING_PARTITION in partitions)
        self._attic.tidy(partitions, leads)

        started = time.monotonic()
        if not is_backlog:
            self._pipeline.step()
        elif may_rank or has_few_products:
            self._pipeline.step(may_rank and self._pipeline.lists.owes_sweep, most=SLICE)
        with self._pipeline.turns:
            self._has_work = self._pipeline.has_work
        if started > self._measured_at + MEASURE_SECONDS:
            self._state_bytes, self._measured_at = bytes_in(self._store.folder), started
        del positions[self._lists.topic]
        report = partial(self._listed, summary=self._pipeline.summary, state_bytes=self._state_bytes)
        self._shares.publish(self._changes, positions, report)
        self._worked_at = started if self._changes else self._worked_at
        self._changes.clear()
        if may_rank:
            self._rest_until = time.monotonic() + min(REST_PER_WORK * (time.monotonic() - started), LONGEST_REST)

    @property
    def _patience(self) -> float:
        """New counts end the wait, but a new product does not."""
        return IDLE_SECONDS if time.monotonic() < self._worked_at + BUSY_SECONDS else 2 * IDLE_SECONDS

    def _catch_up(self, cluster: Cluster) -> None:
        """From another thread."""
        wait_for_lists(cluster)
        ends, deadline = cluster.clients.ends(cluster.lists, committed=True), time.monotonic() + ANSWER_MS / 1000
        while not has_reached(self._stored_up_to, ends) and time.monotonic() < deadline:
            time.sleep(IDLE_SECONDS)

    def _read(self) -> bool:
        """Returns whether rules or a few products came, whose lists should not wait for a backlog."""
        if (changed := self._edges.poll()) is not None:
            self._pipeline.counts_changed(changed)
        if products := self._products.poll():
            self._pipeline.catalog_changed(products.change)
            if products.has_rules:
                self._pipeline.rules_changed()
        if has_new_rules := self._rules.poll():
            self._pipeline.rules_changed()
        self._counters.tell(
            products.item_ids if products else [], dict(self._products.offsets), self._edges.graph.window
        )
        self._admission.update_view(self._pipeline.catalog, dict(self._products.offsets), self._edges.graph.window)
        if model := self._models.poll_model():
            self._pipeline.put_in_service(model)
        self._lists.poll()
        self._stored_up_to = dict(self._lists.offsets)
        return bool(has_new_rules) or (products is not None and 0 < len(products.item_ids) <= SLICE)

"""A partition's counter on a real broker, driven step by step through takeovers, crashes and trimming."""

import random
import threading
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest
from programs import eventually
from reference import expected_counts
from shops import DAY, NOON, baskets, checked, edge_counts, event

from pcompanion.core.errors import PCompanionError
from pcompanion.core.events import anonymised
from pcompanion.streams.kafka.client.senders import Sender
from pcompanion.streams.kafka.client.topic_admin import shapes
from pcompanion.streams.kafka.client.trouble import TROUBLES
from pcompanion.streams.kafka.topics import followers
from pcompanion.streams.kafka.topics.blocks import event_blocks
from pcompanion.streams.kafka.topics.bookmarks import Bookmark
from pcompanion.streams.kafka.topics.reports import Counted, last_report
from pcompanion.streams.kafka.workers import partition_counter
from pcompanion.streams.kafka.workers.backlog import Backlog
from pcompanion.streams.kafka.workers.outbox import TakenBack
from pcompanion.streams.kafka.workers.partition_counter import Mailbox, PartitionCounter, run_counter
from pcompanion.streams.state import stored_catalog
from pcompanion.streams.state.store import Table, reading, writing
from pcompanion.streams.state.stored_catalog import StoredCatalog


class Partition:
    """A cluster of one partition, whose owner changes when the test says so."""

    def __init__(self, users, **settings):
        self.groups = {}
        self.cluster, self._folder = users.cluster(partitions=1, **settings), users.folder
        self._sender, self.mailbox, self.events = (
            Sender(self.cluster.clients.producer()),
            Mailbox(self.groups.get, {}, Backlog()),
            [],
        )

    def settings(self, folder):
        return self.cluster.settings.model_copy(update={"state": self._folder / folder})

    def publish(self, events):
        self.events += events
        for _, block in event_blocks(anonymised(checked(events), self.cluster.hash_key), 1, 100_000):
            block.send(self.cluster.events, 0, self._sender)
        self._sender.flush()

    def regroup(self, item, group):
        self.groups[item] = group
        self.mailbox.changes.put(([item], {}))

    @contextmanager
    def owner(self, folder):
        with (
            writing(self.settings(folder), self.cluster.id) as store,
            closing(PartitionCounter(self.cluster, 0, store, self.mailbox)) as owner,
        ):
            yield owner

    def work(self, owner):
        for _ in range(200):
            owner.step()
            report = last_report(self.cluster.clients, self.cluster.counted, 0, Counted)
            is_done = report.events == self.cluster.clients.ends(self.cluster.events)[0] and report.rebuilt is None
            if is_done and not owner._outbox.is_rebuilding:
                return
        raise AssertionError("it never caught up")

    def edges(self):
        with writing(self.settings("reader"), self.cluster.id) as store:
            follower = followers.Edges(self.cluster, StoredCatalog(store))
            follower.copy(committed=False)
            return edge_counts(follower.graph.edges())

    def expected(self):
        groups = self.groups
        return expected_counts(self.events, self.cluster.settings.window_days, groups=groups)


class Crash(Exception):
    pass


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    monkeypatch.setattr(partition_counter, "PACE_SECONDS", 0.02)
    monkeypatch.setattr(stored_catalog, "FEW_STRAYS", -99)  # forgets after every batch
    monkeypatch.setattr(partition_counter, "TRIM_SECONDS", 0)


def visits(choose, day):
    events = []
    for _ in range(15):
        session, at = f"{day} {choose.randrange(6)}", NOON + day * DAY + choose.randrange(3600)
        kind, order = choose.choice(["view", "purchase", "purchase"]), f"o{choose.randrange(40)}"
        events.append(event(kind, choose.choice("abcdef"), session, at, order_id=order))
    events += [event("view", f"stray {choose.random()}", one["session_id"], one["timestamp"]) for one in events[:3]]
    return [*events, {"timestamp": NOON + day * DAY, "event": "refund", "order_id": f"o{choose.randrange(40)}"}]


@pytest.mark.parametrize("seed", range(2))
def test_counts_are_exact_whichever_folder_takes_over_after_whichever_crash(users, monkeypatch, seed):
    def crash(bookmark, *arguments, move=Bookmark.move):
        if "events" in bookmark._fact:  # after Kafka's commit and before RocksDB's
            raise Crash
        move(bookmark, *arguments)

    choose, partition = random.Random(seed), Partition(users, window_days=4)
    for day in range(9):
        partition.publish(visits(choose, day) + visits(choose, max(0, day - 1)))
        partition.regroup(choose.choice("abcdef"), choose.choice(["G", "a", None]))
        with partition.owner(choose.choice(["one", "two", f"empty {day}"])) as owner:
            partition.work(owner)
            assert partition.edges() == partition.expected()
            partition.regroup(choose.choice("abcdef"), choose.choice(["G", "a", None]))
            partition.publish(visits(choose, day))
            with monkeypatch.context() as patch, pytest.raises(Crash):
                patch.setattr(Bookmark, "move", crash)
                partition.work(owner)


def test_an_owner_that_wakes_after_a_takeover_writes_nothing(users):
    partition = Partition(users)
    with partition.owner("paused") as paused:
        partition.work(paused)
        partition.publish(baskets(3, "a", "b"))
        with partition.owner("successor") as successor:
            partition.work(successor)
        with pytest.raises(TROUBLES):
            for _ in range(200):
                paused.step()
    assert partition.edges() == {("a", "b", "co_purchase"): 3, ("b", "a", "co_purchase"): 3}


def test_a_folder_that_comes_back_replays_only_what_it_missed(users, caplog):
    partition = Partition(users)
    caplog.set_level("INFO", "pcompanion")
    for folder, times in (("first", 50), ("second", 4), ("first", 0)):
        with partition.owner(folder) as owner:
            if times:
                partition.work(owner)
                partition.publish(baskets(times, "a", folder))
            partition.work(owner)
    assert [record.args[1] for record in caplog.records if "Counting" in record.msg] == [0, 100, 8]
    assert partition.edges() == partition.expected()


def test_a_write_that_the_broker_takes_back_is_counted_again(users):
    partition = Partition(users)
    with partition.owner("only") as owner:
        partition.work(owner)
        writer = owner._outbox._writer
        real = writer.producer
        writer.producer = SimpleNamespace(
            begin_transaction=real.begin_transaction,
            produce=real.produce,
            commit_transaction=lambda _: (real.flush(), real.abort_transaction()),
        )
        partition.publish(baskets(3, "a", "b"))
        while not owner._events:
            owner.step()
    assert partition.edges() == {}
    with pytest.raises(TakenBack):
        run_counter(partition.cluster, 0, partition.settings("only").state, partition.mailbox, threading.Event())
    with partition.owner("only") as owner:
        partition.work(owner)
    assert partition.edges() == partition.expected() != {}


@pytest.mark.parametrize("topic", ["events", "edges"])
def test_a_lost_tail_is_noticed_after_the_topic_has_regrown(users, topic):
    partition = Partition(users)
    clients, topic = partition.cluster.clients, getattr(partition.cluster, topic)
    partition.publish(baskets(3, "a", "b"))
    with partition.owner("first") as owner:
        partition.work(owner)
    # New messages take the old ones' offsets, and the folder is told that it is the same topic.
    end = clients.ends(topic)[0]
    users.make_anew(topic, 1)
    eventually(lambda: clients.ends(topic) == {0: 0})
    users.send(topic.removeprefix(f"{users.prefix}."), [b"new"] * (end + 1), key="0")
    with writing(partition.settings("first"), partition.cluster.id) as store, store.batch() as batch:
        fact = f"bookmark {topic}"
        batch.set_fact(fact, store.fact(fact) | {"topic": shapes(clients, [topic])[0].id})
    for _ in range(2):
        with pytest.raises(PCompanionError, match=f"{topic} that the broker no longer holds"), partition.owner("first"):
            pass


def test_expiry_on_an_idle_partition(users):
    partition = Partition(users, window_days=3)
    clients, cluster = partition.cluster.clients, partition.cluster
    partition.publish(baskets(3, "a", "b"))
    with partition.owner("idle") as owner:
        partition.work(owner)
        partition.mailbox.event_days = tuple(range(NOON // DAY + 1, NOON // DAY + 5))  # of other partitions
        partition.work(owner)
    with reading(partition.settings("idle")) as store:
        assert not list(store.scan(Table.SESSIONS))
    assert partition.edges() == {}
    assert clients.starts(cluster.events) == clients.ends(cluster.events) == {0: 1}


def test_topics_stop_growing_once_the_window_is_full_and_still_rebuild_it(users):
    def sizes():
        topics, clients = (partition.cluster.events, partition.cluster.edges), partition.cluster.clients
        return [sum(map(len, clients.read(topic, {}, clients.ends(topic)))) for topic in topics]

    partition, seen = Partition(users, window_days=3), []
    partition.publish([{"timestamp": NOON, "event": "refund", "order_id": "refunded long before"}])
    with partition.owner("first") as owner:
        for day in range(12):
            partition.publish(baskets(2, "a", "b", at=NOON + day * DAY))
            partition.work(owner)
            seen.append(sizes())
    assert all(events <= 5 and edges <= 3 for events, edges in seen[5:])
    partition.publish([one | {"order_id": "refunded long before"} for one in baskets(1, "a", "c", at=NOON + 11 * DAY)])
    with partition.owner("empty") as owner:
        partition.work(owner)
    assert partition.edges() == {("a", "b", "co_purchase"): 6, ("b", "a", "co_purchase"): 6}

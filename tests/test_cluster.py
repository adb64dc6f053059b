"""The internal topics on a real broker: their settings, their conflicts, and the models that they carry."""

import json
import resource
import socket
import tempfile
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions, NewTopic
from kafka_users import done
from programs import PATIENCE, eventually, running
from shops import NOON, TENNIS, TENNIS_SALES
from synthetic_models import make_model

from pcompanion.core.errors import PCompanionError
from pcompanion.core.settings import Settings
from pcompanion.model.card import UNTRAINED
from pcompanion.streams.kafka.agents.catalog_agent import CatalogAgent
from pcompanion.streams.kafka.client import stalls
from pcompanion.streams.kafka.client.clients import Reader
from pcompanion.streams.kafka.client.connection import SESSION_SECONDS
from pcompanion.streams.kafka.client.sole_writer import SoleWriter
from pcompanion.streams.kafka.client.topic_admin import configs
from pcompanion.streams.kafka.client.trouble import KafkaTrouble
from pcompanion.streams.kafka.commands import replica
from pcompanion.streams.kafka.topics import followers
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.kafka.topics.model_log import kept_models, name_in_service, publish_model
from pcompanion.streams.kafka.workers import duty_folders, parser
from pcompanion.streams.kafka.workers.backlog import Backlog
from pcompanion.streams.kafka.workers.worker import serve
from pcompanion.streams.kafka.workers.worker_admission import WorkerAdmission
from pcompanion.streams.state.store import Table, writing
from pcompanion.streams.state.stored_lists import store_lists
from pcompanion.streams.state.stored_models import KEPT, stored_model


def configure(users, topic, name, value):
    entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
    done(users.admin.incremental_alter_configs([ConfigResource("topic", topic, incremental_configs=[entry])]))


def refusal(users):
    try:
        users.cluster()
    except PCompanionError as error:
        return str(error)


@pytest.mark.parametrize(
    ("topic", "name", "value", "right"),
    [
        ("events", "retention.ms", "604800000", "-1"),
        ("edges", "cleanup.policy", "compact", "delete"),
        ("products", "cleanup.policy", "delete", "compact"),
        ("models", "max.message.bytes", "100000", "1000000"),
    ],
)
def test_an_internal_topic_that_would_lose_data_stops_the_start(users, topic, name, value, right):
    topic = getattr(users.cluster(), topic)
    configure(users, topic, name, value)
    assert f"--topic {topic} --add-config {name}={right}" in eventually(lambda: refusal(users))
    configure(users, topic, name, right)
    eventually(lambda: not refusal(users))


def test_added_partitions_stop_the_start(users):
    done(users.admin.create_partitions([NewPartitions(users.cluster().events, 6)]))
    eventually(lambda: refusal(users))
    assert "has 6 partitions, and must have 4" in users.run("serve", "--state", users.folder / "w", status=1).stderr


def test_a_lists_topic_that_has_grown_stops_the_start_until_it_is_made_anew(users):
    done(users.admin.create_partitions([NewPartitions(lists := users.cluster().lists, 6)]))
    assert "has grown from 4 to 6 partitions" in eventually(lambda: refusal(users))
    users.make_anew(lists, 6)
    eventually(lambda: not refusal(users))


@pytest.mark.parametrize("name", ["partitions", "window_days", "max_viewed", "max_bought"])
def test_a_setting_that_differs_from_the_stored_one_stops_the_start(users, name):
    users.cluster(**{name: 2})
    assert getattr(users.cluster().settings, name) == 2
    with pytest.raises(PCompanionError, match=r"2, not 3\. Leave the setting out"):
        users.cluster(**{name: 3})


def test_a_cluster_keeps_each_list_setting_until_one_that_writes_to_it_is_given_another(users):
    def shape(**given):
        return Cluster(Settings(kafka=users.address, topic_prefix=users.prefix, **given), False).settings.list_shape

    users.cluster(list_length=20)
    users.cluster(new_share=0.25)
    assert shape(list_length=5) == (5, 0, 0, 0.25)
    assert shape() == (20, 0, 0, 0.25)
    with writing(Settings(state=users.folder, list_length=20), "a cluster"):
        pass
    with writing(Settings(state=users.folder), "a cluster") as store:
        assert store.settings.list_length == 10


@pytest.mark.parametrize(
    ("config", "lag", "is_warned"),
    [
        ({}, "604800000", False),
        ({"min.compaction.lag.ms": "1000"}, "1000", False),
        ({"max.compaction.lag.ms": "1000"}, "0", True),  # the broker refuses a least lag above the most
    ],
)
def test_a_catalog_topic_that_others_made_gets_a_compaction_lag_or_a_warning(users, caplog, config, lag, is_warned):
    catalog, clicks = f"{users.prefix}.catalog", f"{users.prefix}.clicks"
    compacted = NewTopic(catalog, 1, config={"cleanup.policy": "compact"} | config)
    done(users.admin.create_topics([compacted, NewTopic(clicks, 1)]))
    clients = users.cluster().clients
    eventually(lambda: configs(clients, [catalog])[0]["min.compaction.lag.ms"] == lag)
    assert (f"--topic {catalog} --add-config min.compaction.lag.ms=" in caplog.text) == is_warned
    assert configs(clients, [clicks])[0]["message.timestamp.type"] == "CreateTime"


def test_another_format_stops_the_start(users):
    done(users.admin.create_topics([NewTopic(f"{users.prefix}.internal.settings", 1)]))
    users.send("internal.settings", [{"format": 99, "id": "x", "settings": {}}])
    assert "has topic format 99" in refusal(users)


def test_a_folder_that_is_ahead_of_a_deleted_topic_stops_the_start(users):
    with users.worker() as worker:
        users.send("catalog", TENNIS)
        users.send("clicks", TENNIS_SALES)
        users.entries()
        assert worker.stop() == 0
    done(users.admin.delete_topics([edges := f"{users.prefix}.internal.edges"]))
    eventually(lambda: edges not in users.admin.list_topics().topics)
    assert f"lacks the topic {edges}" in users.run("status", status=1).stderr
    assert "empty every worker's state" in users.run("serve", "--state", users.folder / "worker", status=1).stderr
    with users.worker(state="emptied"):
        assert users.edges()["tea", "kettle", "co_purchase"] == 12


def test_a_backfill_is_kept_from_when_it_was_published(users):
    cluster = users.cluster()
    users.send("clicks", TENNIS_SALES[:1], timestamp=1000 * NOON)
    [[stored]] = cluster.clients.read(cluster.clicks, {}, cluster.clients.ends(cluster.clicks))
    assert json.loads(stored.value()) == TENNIS_SALES[0]
    assert stored.timestamp()[1] > 1000 * (NOON + 365 * 86_400)


def test_the_lists_topic_takes_the_longest_list_that_the_settings_allow(users):
    cluster = users.cluster()
    users.cluster(list_length=100)
    eventually(lambda: int(configs(cluster.clients, [cluster.lists])[0]["max.message.bytes"]) > 100 * 6 * 11_000)


def test_a_copy_of_the_lists_that_may_have_missed_tombstones_is_read_afresh(users):
    cluster = users.cluster()
    with writing(Settings(state=users.folder), cluster.id) as store:
        store_lists(store, [("deleted while the worker was away", b"{}")])
        followers.Lists(cluster, store).copy()
        assert not list(store.scan(Table.LISTS))


def test_serve_waits_for_a_broker_that_is_down_and_stops_when_told(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with running(tmp_path / "log", "serve", "--kafka", address, "--state", tmp_path / "w") as worker:
            worker.says(f"will try again in 0.5 s: No Kafka broker answers at {address}")
            assert worker.stop() == 0


def test_a_worker_raises_its_limit_of_open_files(tmp_path):
    (stopped := threading.Event()).set()
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (512, limits[1]))
    try:
        serve(Settings(kafka="never reached", state=tmp_path), None, stopped)
        assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] > 512
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def received(users, cluster):
    with writing(Settings(state=users.folder), cluster.id) as store:
        followers.Models(cluster, store).copy()
        return stored_model(store)


def test_a_large_model_arrives_whole_or_not_at_all(users):
    cluster, large = users.cluster(), make_model(30_000_000, "large")
    assert publish_model(cluster, large, only_after_parent=True)
    dying = SoleWriter(cluster.clients, f"{users.prefix}.models")
    dying.producer.begin_transaction()
    dying.send(cluster.models, b"half", key="unfinished 0 8")
    dying.flush()
    assert received(users, cluster).to_bytes() == large.to_bytes()
    assert publish_model(cluster, make_model(800, "next", "large"), only_after_parent=True)
    assert received(users, cluster).card.name == "next"


def test_the_topic_keeps_the_last_models_and_each_rollback_goes_one_further_back(users):
    cluster, names = users.cluster(), [f"m{number}" for number in range(KEPT + 2)]
    for parent, name in zip([UNTRAINED, *names], names, strict=False):
        assert publish_model(cluster, make_model(800, name, parent), only_after_parent=True)
    assert [card.name for card in replica.cards(cluster)] == names[2:]
    assert [replica.roll_back(cluster, None) for _ in range(KEPT - 1)] == names[-2:1:-1]
    assert received(users, cluster).to_bytes() == make_model(800, "m2", "m1").to_bytes()
    assert not publish_model(cluster, make_model(800, "a fine-tune of the last", names[-1]), only_after_parent=True)
    with pytest.raises(PCompanionError, match="'m1' is not among those kept"):
        replica.roll_back(cluster, None)
    assert replica.roll_back(cluster, UNTRAINED) == received(users, cluster).card.name == UNTRAINED
    assert publish_model(cluster, make_model(800, "a new first"), only_after_parent=True)


def test_of_two_fine_tunes_of_one_model_only_the_first_counts(users):
    cluster = users.cluster()
    assert publish_model(cluster, make_model(800, "first"), only_after_parent=True)
    assert not publish_model(cluster, make_model(800, "a paused leader's"), only_after_parent=True)
    assert name_in_service(kept_models(cluster)) == received(users, cluster).card.name == "first"


def test_the_catalog_agent_notices_a_record_that_faust_skipped(users):
    def delivered(offset):
        message = {"topic": "t", "partition": 0, "offset": offset, "timestamp": 1, "key": None}
        message = SimpleNamespace(value=[SimpleNamespace(value=json.dumps(TENNIS[offset]).encode(), **message)])
        return SimpleNamespace(message=message, ack=lambda: acknowledged.append(offset))

    agent, acknowledged = CatalogAgent(users.cluster()), []
    users.send("catalog", TENNIS, partition=0)
    agent.take(delivered(0))
    agent.commit()
    agent.take(delivered(2))
    with pytest.raises(KafkaTrouble, match="partition 0, offset 1"):
        agent.commit()
    assert acknowledged == [0]


def test_the_folder_of_a_duty_is_kept_for_a_day_after_it_has_gone(tmp_path, monkeypatch):
    def left_at(seconds, *duties):
        monkeypatch.setattr(duty_folders, "time", SimpleNamespace(monotonic=lambda: seconds))
        folders.tidy(*duties)
        return {path.name for path in (tmp_path / "duties").iterdir()}

    for folder in (
        duty_folders.partition_folder(tmp_path, 0),
        duty_folders.partition_folder(tmp_path, 1),
        duty_folders.training_folder(tmp_path),
    ):
        folder.mkdir(parents=True)
    folders, everything = duty_folders.Attic(tmp_path), {"partition-0", "partition-1", "training"}
    assert left_at(100, {0, 1}, True) == left_at(200, {1}, False) == left_at(86_000, {1}, False) == everything
    assert left_at(87_000, {1}, False) == {"partition-1"}


def test_a_reader_whose_consumer_has_stalled_opens_another(users, monkeypatch):
    monkeypatch.setattr(stalls, "STALLED_SECONDS", 0.2)
    cluster = users.cluster()
    with closing(Reader(cluster.clients, cluster.clicks, {0: 0})) as reader:
        reader._consumer.pause(reader._consumer.assignment())
        users.send("clicks", TENNIS_SALES[:1], partition=0)
        assert not reader.take(1, 1)
        cluster.clients.ends(cluster.clicks, committed=True)  # as a worker's watch does
        assert json.loads(eventually(lambda: reader.take(1, 0.1))[0].value()) == TENNIS_SALES[0]


def run_parser_alone(cluster, directory, stop):
    with writing(cluster.settings.model_copy(update={"state": directory / "parser"}), cluster.id) as store:
        parser.run_parser(cluster, Backlog(), WorkerAdmission(cluster, store), stop)


def test_a_parser_whose_consumer_has_stalled_gives_up_its_turn(users, monkeypatch):
    def assign_paused(cluster, consumer, *arguments, assign_partitions=parser._assign_partitions):
        offsets = assign_partitions(cluster, consumer, *arguments)
        consumer.pause(consumer.assignment())
        return offsets

    monkeypatch.setattr(stalls, "STALLED_SECONDS", 0.2)
    monkeypatch.setattr(parser, "_assign_partitions", assign_paused)
    cluster, stop = users.cluster(), threading.Event()
    users.send("clicks", TENNIS_SALES)
    cluster.clients.ends(cluster.clicks, committed=True)
    (bound := threading.Timer(PATIENCE, stop.set)).start()
    with pytest.raises(KafkaTrouble, match="has stalled"):
        run_parser_alone(cluster, users.folder, stop)
    bound.cancel()


def test_clicks_that_were_deleted_unread_are_reported_without_offsets_and_while_running(users, monkeypatch, caplog):
    def delete_before(offset):
        done(users.admin.delete_records([TopicPartition(cluster.clicks, 0, offset)]))

    def overtaken_once(consumer, group_offsets, commit=parser._commit):
        if cluster.clients.ends(cluster.clicks)[0] == 10:
            consumer.pause(consumer.assignment())
            users.send("clicks", TENNIS_SALES[10:20], partition=0)
            delete_before(17)
            consumer.resume(consumer.assignment())
        return commit(consumer, group_offsets)

    def reported():
        return [record.args[0] for record in caplog.records if "The broker deleted" in record.msg]

    monkeypatch.setattr(parser, "_commit", overtaken_once)
    cluster, stop = users.cluster(), threading.Event()
    users.send("clicks", TENNIS_SALES[:10], partition=0)
    delete_before(3)
    (parsing := threading.Thread(target=run_parser_alone, args=(cluster, users.folder, stop))).start()
    try:
        eventually(lambda: len(reported()) > 1)
    finally:
        stop.set()
        parsing.join()
    assert reported() == [3, 7]


def test_a_fine_tune_that_is_killed_leaves_no_temporary_folder(users, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(users.folder))
    with replica.for_training(users.cluster(), users.folder / "training"):
        assert [path.name for path in users.folder.iterdir()] == ["training"]


def test_the_catalog_agent_notices_that_faust_delivers_nothing(users, monkeypatch):
    monkeypatch.setattr(stalls, "STALLED_SECONDS", -SESSION_SECONDS)
    cluster = users.cluster()
    agent = CatalogAgent(cluster)
    users.send("catalog", TENNIS)
    cluster.clients.ends(cluster.catalog, committed=True)
    with pytest.raises(KafkaTrouble, match="has stalled"):
        eventually(agent.check_for_stall)

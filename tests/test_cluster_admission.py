"""Which starts a cluster refuses, and that a refused start leaves Kafka unchanged."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka.admin import NewTopic
from kafka_users import done
from programs import eventually, json_lines
from shops import TENNIS

from pcompanion import Shop
from pcompanion.core.errors import PCompanionError
from pcompanion.core.settings import Settings
from pcompanion.streams.kafka.client.clients import Clients
from pcompanion.streams.kafka.client.topic_admin import TRIMMED
from pcompanion.streams.kafka.topics import charter
from pcompanion.streams.kafka.topics.bookmarks import Bookmark
from pcompanion.streams.kafka.topics.charter import FORMAT, Inputs
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.kafka.workers.duty_folders import partition_folder
from pcompanion.streams.kafka.workers.watch import TopicWatch
from pcompanion.streams.state.store import writing


def make_settings(users, **settings):
    return Settings(kafka=users.address, topic_prefix=users.prefix, **settings)


def make_input_settings(users, shop_name):
    return {f"{kind}_topic": f"{users.prefix}.{shop_name}.{kind}" for kind in ("clicks", "catalog")}


def get_end_offsets(users):
    """Of every topic with the test's prefix."""
    clients = Clients(make_settings(users))
    return {name: clients.ends(name) for name in users.admin.list_topics().topics if name.startswith(users.prefix)}


def assert_start_is_refused(users, message, state_directory, **settings):
    end_offsets = get_end_offsets(users)
    with pytest.raises((PCompanionError, OSError), match=message):
        Shop(state_directory, kafka=users.address, topic_prefix=users.prefix, list_length=7, **settings).close()
    assert get_end_offsets(users) == end_offsets


def test_another_shops_input_topics_are_refused_by_every_command(users, tmp_path):
    users.cluster()
    other_inputs = make_input_settings(users, "other")
    assert_start_is_refused(users, "its own --topic-prefix", tmp_path / "state", **other_inputs)
    assert_start_is_refused(users, "its own --topic-prefix", tmp_path / "state", previous_inputs="a,b", **other_inputs)
    end_offsets = get_end_offsets(users)
    catalog_file = json_lines(tmp_path / "products.jsonl", TENNIS)
    result = users.run("ingest", "--catalog", catalog_file, "--catalog-topic", other_inputs["catalog_topic"], status=1)
    assert f"--previous-inputs {users.prefix}.clicks,{users.prefix}.catalog" in result.stderr
    with pytest.raises(PCompanionError, match="its own --topic-prefix"):
        Cluster(make_settings(users, clicks_topic=other_inputs["clicks_topic"]), create=False)
    assert get_end_offsets(users) == end_offsets


@pytest.mark.parametrize("cluster_exists", [False, True])
def test_only_one_of_two_concurrent_starts_sets_the_input_topics(users, cluster_exists):
    previous_inputs = str(users.cluster().inputs) if cluster_exists else None
    barrier = threading.Barrier(2)

    def start_worker(shop_name):
        settings = make_settings(users, previous_inputs=previous_inputs, **make_input_settings(users, shop_name))
        return Cluster(settings, create=True, is_worker=True, preflight=lambda _: barrier.wait(60))

    with ThreadPoolExecutor(2) as executor:
        starts = {shop_name: executor.submit(start_worker, shop_name) for shop_name in ("first", "second")}
    [loser] = [shop_name for shop_name, start in starts.items() if start.exception()]
    assert "its own --topic-prefix" in str(starts.pop(loser).exception())
    [winner] = starts.values()
    assert users.cluster().inputs == winner.result().inputs
    assert not [name for name in get_end_offsets(users) if f".{loser}." in name]


def test_previous_inputs_moves_a_cluster_and_its_running_workers_to_new_topics(users):
    original = users.cluster()
    watch = TopicWatch(original)
    new_inputs = make_input_settings(users, "new")
    settings = make_settings(users, previous_inputs=str(original.inputs), **new_inputs)
    with pytest.raises(PCompanionError, match="giving `serve` --previous-inputs"):
        Cluster(settings, create=True)
    for _ in range(2):  # a restart with the same settings is accepted
        Cluster(settings, create=True, is_worker=True)
    assert users.cluster().inputs == Inputs(*new_inputs.values())
    assert "input topics have changed" in watch._look()
    copied_settings = settings.model_copy(update=make_input_settings(users, "other"))
    with pytest.raises(PCompanionError, match="its own --topic-prefix"):
        Cluster(copied_settings, create=True, is_worker=True)


def test_the_last_inputs_message_of_a_released_cluster_counts(users):
    done(users.admin.create_topics([NewTopic(f"{users.prefix}.internal.settings", 1, config=TRIMMED)]))
    users.send("internal.settings", [{"format": FORMAT, "id": "x", "settings": Settings().to_store()}])
    inputs = [{"clicks": f"{users.prefix}.{name}", "catalog": f"{users.prefix}.catalog"} for name in ("a", "b")]
    users.send("internal.settings", inputs, key="inputs")
    assert users.cluster().clicks == f"{users.prefix}.b"


@pytest.mark.parametrize(("owner", "message"), [(None, "embedded mode"), ("other-id", "another Kafka cluster")])
def test_an_unusable_state_directory_creates_no_topics(users, tmp_path, owner, message):
    with writing(Settings(state=tmp_path), owner):
        assert_start_is_refused(users, "Another pcompanion process", tmp_path)
    assert_start_is_refused(users, message, tmp_path)
    assert_start_is_refused(users, "is a file", tmp_path / "db" / "CURRENT")
    assert_start_is_refused(users, "Not a directory", tmp_path / "db" / "CURRENT" / "state")


def test_a_port_in_use_and_bad_keys_create_no_topics(users, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = users.run("serve", "--state", tmp_path, "--port", listener.getsockname()[1], status=1)
    assert "Cannot listen" in result.stderr
    assert "three different keys" in users.run("serve", "--state", tmp_path, "--read-key", "x", status=2).stderr
    assert not get_end_offsets(users)


def test_a_bad_hash_key_file_creates_no_topics(users, tmp_path):
    (key_file := tmp_path / "key").write_text("too short")
    assert_start_is_refused(users, "needs at least 32", tmp_path / "state", hash_key_file=key_file)


def test_a_misconfigured_or_uncreatable_topic_creates_no_other_topics(users, tmp_path):
    colliding_name = f"{users.prefix}_clicks"  # Kafka treats "_" and "." as the same character
    done(users.admin.create_topics([NewTopic(colliding_name, 1)]))
    assert_start_is_refused(users, f"Cannot create the topic {users.prefix}.clicks", tmp_path)
    done(users.admin.create_topics([NewTopic(edges_topic := f"{users.prefix}.internal.edges", 4)]))
    eventually(lambda: edges_topic in users.admin.list_topics().topics)
    assert_start_is_refused(users, "which would lose data", tmp_path, clicks_topic=colliding_name)


@pytest.mark.parametrize("topic_name", ["edges", "events"])
def test_a_refused_worker_does_not_recreate_a_deleted_internal_topic(users, tmp_path, topic_name):
    cluster = users.cluster()
    topic = getattr(cluster, topic_name)
    with writing(Settings(state=tmp_path), cluster.id):
        pass
    directory = partition_folder(tmp_path, 1) if topic_name == "events" else tmp_path
    with writing(Settings(state=directory), cluster.id) as store, store.batch() as batch:
        Bookmark(cluster.clients, store, topic).move({1: 1}, [], batch)
    done(users.admin.delete_topics([topic]))
    eventually(lambda: topic not in users.admin.list_topics().topics)
    assert_start_is_refused(users, "--window-days 365, not 7", tmp_path, window_days=7)
    assert_start_is_refused(users, f"has read messages of {topic}", tmp_path)


def test_a_running_worker_notices_that_a_later_release_has_migrated_its_cluster(users, monkeypatch):
    watch = TopicWatch(cluster := users.cluster())
    assert not watch._look()
    monkeypatch.setattr(charter, "FORMAT", FORMAT + 1)
    cluster.charters.raise_format()
    assert f"topic format {FORMAT + 1}" in watch._look()

"""A request's rules reach every reader of a cluster entirely or not at all."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import msgspec
import pytest
from kafka_users import Users
from local_kafka import local_kafka
from programs import eventually
from shops import TENNIS, live_shop

from pcompanion.core.rules import BlockPair, BlockProduct, rule_id
from pcompanion.core.settings import Settings
from pcompanion.streams.kafka.agents.catalog_agent import CatalogAgent
from pcompanion.streams.kafka.client.sole_writer import SoleWriter
from pcompanion.streams.kafka.client.trouble import KafkaTrouble
from pcompanion.streams.kafka.commands import replica
from pcompanion.streams.kafka.commands.topic_intake import TopicIntake
from pcompanion.streams.kafka.topics import followers, rule_log
from pcompanion.streams.kafka.topics.product_log import RULE
from pcompanion.streams.state.store import writing
from pcompanion.streams.state.stored_catalog import StoredCatalog


def make_rules(count, id_bytes=4, seed=0):
    rng = random.Random(seed)
    rules = [BlockPair(rng.randbytes(id_bytes).hex(), rng.randbytes(id_bytes).hex()) for _ in range(count)]
    return {rule_id(rule): rule for rule in rules}


def publish_rules(cluster, rules):
    TopicIntake(cluster).change_rules(list(rules.items()))


def read_worker_rules(cluster, state_directory):
    with writing(Settings(state=state_directory), cluster.id) as store:
        catalog = StoredCatalog(store)
        followers.Products(cluster, catalog).copy()
        followers.Rules(cluster, catalog).copy()
        return catalog.rules


def interrupt_writer(monkeypatch, message_count, interrupt):
    """Calls `interrupt` once the broker has acknowledged `message_count` messages of a batch."""
    sent_topics = []

    def send(writer, topic, *arguments, send=SoleWriter.send, **options):
        send(writer, topic, *arguments, **options)
        sent_topics.append(topic)
        if len(sent_topics) == message_count:
            writer.flush()
            interrupt()

    monkeypatch.setattr(SoleWriter, "send", send)


def test_a_broker_that_is_killed_during_a_batch_keeps_none_of_it_through_compaction(tmp_path, monkeypatch):
    def is_compacted():
        publish_rules(cluster, {})  # only closed segments are compacted, and a write closes one
        batches = cluster.clients.read(cluster.rules, {}, first_batch_end)
        return not any(message.key() == rule_log.END_OF_BATCH for messages in batches for message in messages)

    earlier_rules = make_rules(3, seed=1)
    rules = make_rules(9000)
    with local_kafka(tmp_path / "kafka") as broker, monkeypatch.context() as patch:
        cluster = Users(broker.address, tmp_path).cluster(partitions=1)
        publish_rules(cluster, earlier_rules)
        first_batch_end = cluster.clients.ends(cluster.rules)
        patch.setattr(rule_log, "TIMEOUT_MS", 5000)
        interrupt_writer(patch, 1010, broker.process.kill)
        with pytest.raises(KafkaTrouble, match="Cannot write the rules"):
            publish_rules(cluster, dict.fromkeys(earlier_rules) | rules)
    eager_compaction = {"log.cleaner.backoff.ms": 100, "log.cleaner.min.cleanable.ratio": 0, "log.roll.ms": 100}
    with local_kafka(tmp_path / "kafka", int(broker.address.rpartition(":")[2]), eager_compaction):
        cluster.clients.reconnect()
        assert cluster.clients.ends(cluster.rules)[0] > 1010
        assert read_worker_rules(cluster, tmp_path / "worker") == earlier_rules
        eventually(is_compacted)
        assert read_worker_rules(cluster, tmp_path / "new-worker") == earlier_rules
        publish_rules(cluster, rules)
        assert read_worker_rules(cluster, tmp_path / "worker") == earlier_rules | rules


def test_a_worker_that_dies_during_a_batch_leaves_no_rule_and_blocks_nothing(users, tmp_path, monkeypatch):
    def kill_worker():
        raise SystemExit

    cluster = users.cluster()
    monkeypatch.setattr(rule_log, "TIMEOUT_MS", 600_000)  # the transaction stays open throughout the test
    interrupt_writer(monkeypatch, 50, kill_worker)
    with pytest.raises(SystemExit):
        publish_rules(cluster, make_rules(100))
    users.send("internal.products", [{"product": TENNIS[0], "stamps": {}}], key=TENNIS[0]["item_id"])
    assert cluster.clients.ends(cluster.products, committed=True) == cluster.clients.ends(cluster.products)
    assert rule_log.read_rules(cluster.clients, cluster.prefix) == read_worker_rules(cluster, tmp_path / "w") == {}
    publish_rules(cluster, later_rules := make_rules(2, seed=1))
    assert rule_log.read_rules(cluster.clients, cluster.prefix) == later_rules
    assert read_worker_rules(cluster, tmp_path / "w") == later_rules


def test_a_ten_megabyte_batch_is_applied_at_once_even_across_a_restart(users, tmp_path):
    cluster = users.cluster()
    publish_rules(cluster, rules := make_rules(10_000, id_bytes=240))
    for poll_until_applied in (False, True):
        with writing(Settings(state=tmp_path), cluster.id) as store:
            catalog = StoredCatalog(store)
            with closing(followers.Rules(cluster, catalog)) as follower:
                while not (catalog.rules if poll_until_applied else follower.offsets[0]):
                    follower.wait(1)
                    follower.poll()
                assert catalog.rules == (rules if poll_until_applied else {})


def test_concurrent_batches_of_several_workers_all_arrive(users):
    cluster = users.cluster()
    batches = [make_rules(500, seed=seed) for seed in range(3)]
    with ThreadPoolExecutor(len(batches)) as executor:
        list(executor.map(publish_rules, [cluster] * len(batches), batches))
    assert rule_log.read_rules(cluster.clients, cluster.prefix) == batches[0] | batches[1] | batches[2]


def test_every_reader_merges_the_rules_of_format_5_with_later_changes(users, tmp_path):
    cluster = users.cluster()
    legacy_rules = {rule_id(rule): rule for rule in map(BlockProduct, ("grip", "tea"))}
    for change in legacy_rules.items():
        users.send("internal.products", [msgspec.json.encode(change)], key=RULE + change[0].encode())
    kept_id, removed_id = legacy_rules
    new_rule = BlockProduct("kettle")
    publish_rules(cluster, {removed_id: None, rule_id(new_rule): new_rule})
    expected = {kept_id: legacy_rules[kept_id], rule_id(new_rule): new_rule}
    assert read_worker_rules(cluster, tmp_path / "worker") == expected

    replica.back_up(cluster, tmp_path / "backup")
    with live_shop(tmp_path / "backup") as shop:
        assert shop.ledger.catalog.rules == expected

    second_cluster = Users(users.address, tmp_path).cluster(catalog_topic=cluster.catalog)
    publish_rules(second_cluster, {kept_id: None})
    CatalogAgent(second_cluster)  # inherits
    assert read_worker_rules(second_cluster, tmp_path / "second") == {rule_id(new_rule): new_rule}

"""Topics that are deleted or replaced under a running worker."""

import asyncio
import threading
from contextlib import closing, nullcontext

from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewTopic
from kafka_users import done
from programs import LISTENING, eventually, http
from reference import expected_counts
from shops import TENNIS, TENNIS_SALES, baskets, event

from pcompanion.model.weights import Model
from pcompanion.streams.kafka.agents import faust_driver
from pcompanion.streams.kafka.agents.catalog_agent import CatalogAgent
from pcompanion.streams.kafka.client.group_offsets import GroupOffsets
from pcompanion.streams.kafka.client.topic_admin import configs
from pcompanion.streams.kafka.topics.model_log import kept_models, publish_model
from pcompanion.streams.kafka.workers.worker import serve


def test_a_worker_recreates_deleted_topics_and_is_not_ready_meanwhile(users):
    cluster = users.cluster(partitions=2)
    with users.worker() as worker:
        url = worker.says(LISTENING)[1]
        users.send("catalog", TENNIS)
        assert http(f"{url}/events", TENNIS_SALES)[0] == 200
        assert users.edges() == expected_counts(TENNIS_SALES)
        events = list(TENNIS_SALES)
        for topics in ([cluster.clicks], [cluster.rejects, cluster.counted, cluster.listed]):
            done(users.admin.delete_topics(topics))
            eventually(lambda: http(f"{url}/health/ready")[0] == 503)
            eventually(lambda: http(f"{url}/health/ready")[0] == 200)
            new_events = baskets(3, "grip", f"item-{len(events)}")
            assert http(f"{url}/events", [*new_events, event("view", "tea", at="never")])[0] == 200
            events += new_events
            assert users.edges() == expected_counts(events)
        assert "grip" in users.entries()
    assert len(cluster.clients.ends(cluster.clicks)) == 2
    assert configs(cluster.clients, [cluster.clicks])[0]["message.timestamp.type"] == "LogAppendTime"


def test_offsets_that_were_reached_in_a_replaced_topic_skip_nothing_in_its_replacement(users):
    cluster = users.cluster(partitions=1)
    groups = {cluster.clicks: cluster.parsers, cluster.catalog: cluster.catalog_agents}
    old_offsets = {topic: GroupOffsets(cluster.clients, topic) for topic in groups}
    for topic in groups:
        users.make_anew(topic, 1)
    users.send("catalog", TENNIS)
    users.send("clicks", TENNIS_SALES, key="any")
    for topic, group in groups.items():  # as a consumer does that has not noticed the replacement
        with closing(cluster.clients.consumer(group)) as consumer:
            old_offsets[topic].commit_offsets(consumer, {0: 5})
    with users.worker():
        assert users.edges() == expected_counts(TENNIS_SALES)
        assert users.entries().keys() == {product["item_id"] for product in TENNIS}
    for topic, group in groups.items():  # both consumers commit with the id of the topic that they read
        with closing(cluster.clients.consumer(group)) as consumer:
            assert GroupOffsets(cluster.clients, topic).get_offsets(consumer, [0]) == cluster.clients.ends(topic)
            assert old_offsets[topic].get_offsets(consumer, [0]) == {}


def test_faust_does_not_make_the_broker_create_a_missing_topic(users, tmp_path):
    async def request_metadata(topic):
        app = faust_driver.make_app(users.prefix, users.cluster().settings, tmp_path, "topic-id")
        client = app.consumer._thread._create_worker_consumer(app.transport)._client
        await client.bootstrap()
        await client.set_topics([topic])
        await client.close()

    asyncio.run(request_metadata(missing_topic := f"{users.prefix}.missing"))
    done(users.admin.create_topics([NewTopic(missing_topic, 3)]))  # fails if the topic exists
    eventually(lambda: missing_topic in users.admin.list_topics().topics)
    assert len(users.admin.list_topics().topics[missing_topic].partitions) == 3


def test_a_worker_publishes_its_stored_model_to_a_models_topic_that_was_deleted(users, tmp_path):
    def start_and_stop_worker():
        stop = threading.Event()
        serve(cluster.settings, lambda _: nullcontext(stop.set()), stop)

    cluster = users.cluster(state=tmp_path, partitions=1)
    publish_model(cluster, model := Model(), only_after_parent=False)
    start_and_stop_worker()
    done(users.admin.delete_topics([cluster.models]))
    eventually(lambda: cluster.models not in users.admin.list_topics().topics)
    start_and_stop_worker()
    assert list(kept_models(cluster)) == [model.card.name]


def test_catalog_updates_that_retention_deleted_unread_are_reported(users, caplog):
    done(users.admin.create_topics([NewTopic(f"{users.prefix}.catalog", 1)]))  # not compacted
    cluster = users.cluster()
    users.send("catalog", TENNIS)
    with closing(cluster.clients.consumer(cluster.catalog_agents)) as consumer:
        consumer.commit(offsets=[TopicPartition(cluster.catalog, 0, 2)], asynchronous=False)
    assert cluster.clients.trim(cluster.catalog, 0, 6)
    CatalogAgent(cluster)
    assert f"deleted up to 4 messages from {cluster.catalog}, partition 0, offset 2" in caplog.text

"""One worker, on a real broker."""

import json
import re
import signal
import time
from itertools import count

import polars as pl
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import ConfigResource, NewTopic
from kafka_users import Users, done
from programs import LISTENING, eventually, http, json_lines, run
from reference import expected_counts
from shops import DAY, NOON, TENNIS, TENNIS_SALES, baskets, edge_counts, entries, event, live_shop

from pcompanion.demo.shop import generate_shop


def test_a_shop_gives_the_same_edges_and_lists_as_embedded_through_crashes(users, tmp_path):
    shop = generate_shop(seed=1, sessions=1500)
    events = (
        shop.events.with_columns(pl.col("timestamp").dt.epoch("s")).sample(fraction=1, shuffle=True, seed=0).to_dicts()
    )
    with live_shop(tmp_path / "embedded", window_days=30) as embedded:
        embedded.stock(*shop.products)
        embedded.see(events)
        lists = entries(embedded.settled())
    catalog, first = json_lines(tmp_path / "p.jsonl", shop.products), json_lines(tmp_path / "e.jsonl", events[::3])
    users.run("ingest", "--catalog", catalog, "--events", first, "--window-days", 30, "--partitions", 3)
    with users.worker() as worker:
        live = users.topic("recommendations")
        eventually(lambda: live.read().latest)
        users.send("clicks", events[1::3])
        worker.stop(signal.SIGKILL)
    with users.worker() as worker:
        users.send("clicks", events[2::3] + events[::3])
        assert users.edges() == expected_counts(events, window_days=30)
        assert users.entries() == lists
        users.run("backup", tmp_path / "backup")
        assert worker.stop() == 0
    with live_shop(tmp_path / "backup") as restored:
        assert entries(restored.at_once()) == lists
        assert edge_counts(restored.ledger.graph.edges()) == expected_counts(events, window_days=30)
    eventually(lambda: all(live.ids(item) == [entry[0] for entry in lists[item]] for item in lists))
    with users.worker(state="empty disk"):
        users.send("catalog", [{"item_id": "last", "type": "last", "in_stock": False}])
        assert users.entries().keys() == {*lists, "last"}
        as_of = {item: one["as_of"] for item, one in live.read().latest.items()}
        assert all(one["as_of"] == as_of[one["item_id"]] for one in users.exported("lists") if one["item_id"] != "last")
    assert "--window-days 30, not 7" in users.run("recommend", "last", "--window-days", 7, status=1).stderr
    assert "Kafka cluster" in run("ingest", "--state", tmp_path / "worker", "--catalog", catalog, status=1).stderr


def test_the_catalog_and_bad_records_on_topics_that_existed_before(users):
    sizes = {"clicks": 5, "catalog": 2, "recommendations": 3, "rejects": 1}
    for created in users.admin.create_topics(
        [NewTopic(f"{users.prefix}.{name}", n) for name, n in sizes.items()]
    ).values():
        created.result()
    for product, codec in zip(TENNIS, ["gzip", "snappy", "lz4", "zstd"] * 2, strict=False):
        users.send("catalog", [product | {"notes": "compressible " * 50}], codec)
    users.send("catalog", [b"\xff not json"], partition=1)
    for key in (b"\xff", "tea", "nobody"):
        users.send("recommendations", [{"smoke": "test"}], key=key)
    users.send("clicks", [b"{broken", event("view", "tea", at="never", user_id="u-secret"), *TENNIS_SALES], partition=4)
    with users.worker(), users.start("tail") as tail:
        live, rejects = users.topic("recommendations"), users.topic("rejects")
        eventually(lambda: live.ids("racket-a")[:2] == ["balls-a", "grip"])
        eventually(lambda: len(rejects.read().messages) == 3)
        assert {f"{users.prefix}.clicks, partition 4, offset {n}" for n in (0, 1)} < {
            r["origin"] for r in rejects.messages
        }
        assert "u-secret" not in str(rejects.messages)

        users.send("catalog", [{"item_id": "new", "title": "Acme pro tennis racket 2", "type": "rackets"}])
        assert eventually(lambda: live.ids("new"))[0] == "balls-a"
        users.send("catalog", [{"item_id": "balls-a", "in_stock": False}])
        eventually(lambda: "balls-a" not in live.ids("racket-a"))
        assert live.ids("balls-a")[0] == "racket-a"
        users.send("catalog", [None], key="grip")
        eventually(lambda: live.read().latest["grip"] is None)
        assert "Not in the catalog" in users.run("recommend", "grip", status=1).stderr
        users.send("catalog", [{"item_id": "grip"}])
        first = json.loads(users.run("recommend", "racket-a", "--json").stdout)["complements"][0]
        assert (first["item_id"], first["type"]) == ("grip", "grips")
        tail.says('{"item_id":"grip","type":"grips","complements"')

        producer = Producer({"bootstrap.servers": users.address, "transactional.id": users.prefix})
        producer.init_transactions()
        # The markers of transactions leave gaps between offsets, as compaction does.
        for item, end in (("kept", producer.commit_transaction), ("aborted", producer.abort_transaction)) * 20:
            producer.begin_transaction()
            producer.produce(f"{users.prefix}.catalog", json.dumps({"item_id": item}), item)
            producer.produce(f"{users.prefix}.clicks", json.dumps(event("view", item)))
            producer.flush()
            end()
        producer.begin_transaction()
        producer.produce(f"{users.prefix}.clicks", json.dumps(event("view", "still open")))
        producer.flush()
        assert users.entries().keys() & {"kept", "aborted", "nobody"} == {"kept"}
        assert [lag["waiting"] for lag in users.status()["lags"]] == [0] * 6
    topic = ConfigResource("topic", f"{users.prefix}.recommendations")
    assert users.admin.describe_configs([topic])[topic].result()["cleanup.policy"].value == "compact"


def test_models_swap_in_while_events_flow(users):
    with users.worker("--fine-tune-seconds", 1) as worker:
        live, seconds = users.topic("recommendations"), count(1)
        users.send("catalog", TENNIS)
        # Every model gets the latest baskets right, so each fine-tune ties and goes into service.
        users.send("clicks", baskets(400, "kettle", "tea", at=NOON - DAY) + baskets(300, "racket-a", "balls-a"))

        def models_named():
            users.send("clicks", baskets(1, "racket-a", "balls-a", at=NOON + next(seconds)))
            time.sleep(0.5)  # a fine-tune waits for an idle core
            return list(dict.fromkeys(one["model"] for one in live.read().messages if one["model"] != "untrained"))

        eventually(lambda: len(models_named()) >= 2)
        assert worker.stop() == 0
    name = users.run("train").stdout.split()[2]
    with users.worker(state="empty disk"):
        assert {one["model"] for one in users.exported("lists")} == {name}


def test_a_fenced_worker_starts_over_and_loses_nothing(users):
    with users.worker() as worker:
        users.send("catalog", TENNIS)
        assert users.entries()["tea"][0][2] != "bought_together"
        for name in ("merge", *(f"{stage}.{n}" for stage in ("count", "list") for n in range(4))):
            intruder = {"bootstrap.servers": users.address, "transactional.id": f"{users.prefix}.{name}"}
            Producer(intruder).init_transactions()
        users.send("clicks", TENNIS_SALES)
        users.send("catalog", [{"item_id": "grip", "deleted": True}])
        lists = users.entries()
        assert lists["tea"][0] == ("kettle", "kettles", "bought_together")
        assert "grip" not in lists
        for duty in ("Merging the catalog", "Counting partition 3", "Listing partition 3"):
            worker.says(f"{duty} will try again")
        assert worker.stop() == 0


def test_the_catalog_and_the_lists_topic_may_be_deleted_under_a_running_worker(users):
    with users.worker() as worker:
        users.send("catalog", TENNIS)
        users.entries()
        for topic in (f"{users.prefix}.catalog", f"{users.prefix}.recommendations"):
            done(users.admin.delete_topics([topic]))
            worker.says(rf"(?s){topic} has been deleted.*Reading \S+ and")
        users.send("catalog", [{"item_id": "tea", "deleted": True}])
        assert users.entries().keys() == {product["item_id"] for product in TENNIS} - {"tea"}
        assert len(set(re.findall(LISTENING, worker.log.read_text()))) == 1


def test_list_settings_change_under_a_worker_and_a_second_cluster_inherits_what_the_inputs_lack(users, tmp_path):
    def bare(lists):
        return {item: [entry[0] for entry in entries] for item, entries in lists.items()}

    orders = tmp_path / "orders.csv"
    lines = [f"{n},2023-11-15,{name}" for n in range(1, 6) for name in (TENNIS[0]["title"], TENNIS[-1]["title"])]
    orders.write_text("\n".join(["Order ID,Date,Product name", *lines]))
    done(users.admin.create_topics([NewTopic(catalog := f"{users.prefix}.catalog", 1)]))
    with users.worker("--list-length", 4) as worker:
        users.send("catalog", TENNIS)
        assert max(map(len, users.entries().values())) == 4
        rule = [{"rule": "block_product", "item_id": "grip"}]
        assert http(f"{worker.says(LISTENING)[1]}/rules", rule)[0] < 300
        users.run("ingest", "--events", orders, "--list-length", 2)
        lists, edges = bare(users.entries()), users.edges()
        assert max(map(len, lists.values())) == 2
        assert edges[TENNIS[0]["item_id"], TENNIS[-1]["item_id"], "co_purchase"] == 5
        assert worker.stop() == 0
    # All that compaction leaves of a product is its last update.
    done(users.admin.delete_records([TopicPartition(catalog, 0, len(TENNIS))]))
    second = Users(users.address, tmp_path / "second")
    second.folder.mkdir()
    inputs = {"clicks_topic": f"{users.prefix}.clicks", "catalog_topic": catalog}
    second.cluster(list_length=2, window_days=90, **inputs)
    users.send("catalog", [{"item_id": product["item_id"], "in_stock": True} for product in TENNIS])
    with second.worker():
        assert second.edges() == edges
        assert bare(second.entries()) == lists
    assert not any("grip" in entries for entries in lists.values())

    users.make_anew(catalog, 1)
    users.send("catalog", [{"item_id": "grip", "type": "grips"}, {"item_id": "bat", "type": "bats"}])
    third = Users(users.address, second.folder)
    with third.worker("--catalog-topic", catalog, state="third"):
        assert {"grip": ["bat"], "bat": []}.items() <= bare(third.entries()).items()


def test_reading_a_cluster_that_was_never_set_up(users):
    assert "no pcompanion topics" in users.run("recommend", "tea", status=1).stderr


def test_oversized_and_deep_records_are_refused_and_the_stream_goes_on(users):
    roomy = {"max.message.bytes": str(50_000_000)}
    topics = [NewTopic(f"{users.prefix}.{name}", 1, config=roomy) for name in ("clicks", "catalog")]
    for created in users.admin.create_topics(topics).values():
        created.result()
    hostile = [b'{"item_id": "x", "title": "' + b"x" * 20_000_000 + b'"}', b'{"item_id":' + b"[" * 100_000]
    with users.worker():
        for topic, records in (("catalog", TENNIS), ("clicks", TENNIS_SALES)):
            users.send(topic, hostile + records)
        assert users.entries()["tea"][0] == ("kettle", "kettles", "bought_together")
        assert users.status()["rejects"] == {"the record is over 1 MB": 2, "the record is nested too deeply": 2}


def test_status_shows_what_waits_while_no_worker_runs(users):
    users.cluster()
    users.send("catalog", TENNIS)
    users.send("clicks", TENNIS_SALES)
    status = users.status()
    assert {lag["stage"]: lag["waiting"] for lag in status["lags"] if lag["waiting"]} == {"parse": 50, "merge": 7}
    assert (status["running"], status["clock"], status["model"]) == (0, None, "untrained")
    assert "never owned" in users.run("status").stdout

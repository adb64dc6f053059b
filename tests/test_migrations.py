"""The migration mechanism, and the steps from release 0.1.0. test_releases.py checks that each release opens whole."""

import json
from contextlib import closing
from itertools import count

import pytest
from kafka_users import Users
from programs import eventually, read_json_lines, run
from released import RELEASES, extract_state, restore_topics
from shops import edge_counts, live_shop
from xxhash import xxh3_64_intdigest

from pcompanion.core.errors import PCompanionError
from pcompanion.core.migrations import StoredFormat
from pcompanion.core.settings import Settings
from pcompanion.streams import state_migration
from pcompanion.streams.kafka.client.clients import Clients
from pcompanion.streams.kafka.client.trouble import KafkaTrouble
from pcompanion.streams.kafka.topics.blocks import events_in
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.state.store import FORMAT, TABLE_PREFIXES, Store, Table, reading, writing

FIRST_RELEASE = RELEASES / "0.1.0"
UNKEYED_ORDER_HASH = xxh3_64_intdigest(b"refunded")  # an order id of scripts/keep_release.py


class Crash(Exception):
    pass


def read_rows(state_directory):
    with reading(Settings(state=state_directory), as_stored=True) as store:
        return {table + key: value for table in TABLE_PREFIXES for key, value in store.scan(table)}


def has_unkeyed_hash(state_directory):
    rows = b"".join(key + value for key, value in read_rows(state_directory).items())
    return UNKEYED_ORDER_HASH.to_bytes(8, "little") in rows


def get_counts(state_directory):
    with live_shop(state_directory) as shop:
        return edge_counts(shop.ledger.graph.edges())


def test_plan_runs_the_remaining_steps_and_refuses_other_versions():
    stored_format = StoredFormat("test", 7, {2: "from 2", 5: "from 5"})
    assert stored_format.plan_migration(2, "It") == [("from 2", 5), ("from 5", 7)]
    assert stored_format.plan_migration(5, "It") == [("from 5", 7)]
    assert stored_format.plan_migration(7, "It") == []
    for version, advice in ((3, "No release wrote"), (8, "Upgrade pcompanion")):
        with pytest.raises(PCompanionError, match=f"It has test format {version}.*{advice}"):
            stored_format.plan_migration(version, "It")


def test_state_migration_resumes_after_a_crash_before_any_commit(tmp_path, monkeypatch):
    expected = get_counts(extract_state(FIRST_RELEASE, tmp_path))
    assert expected["racket", "balls", "co_purchase"] == 24
    monkeypatch.setattr(state_migration, "SESSIONS_AT_ONCE", 15)
    open_batch = Store.batch
    for crash_index in count():
        state_directory = extract_state(FIRST_RELEASE, tmp_path / str(crash_index))

        def crash(store, *arguments, indexes=count(), crash_index=crash_index, **options):  # noqa: B008
            if next(indexes) == crash_index:
                raise Crash
            return open_batch(store, *arguments, **options)

        try:
            with monkeypatch.context() as patch:
                patch.setattr(Store, "batch", crash)
                with writing(Settings(state=state_directory)):
                    break
        except Crash:
            assert get_counts(state_directory) == expected
            assert not has_unkeyed_hash(state_directory)
    assert crash_index > 8


def test_state_migration_removes_unkeyed_hashes_and_redacts_rejects(tmp_path):
    state_directory = extract_state(FIRST_RELEASE, tmp_path)
    record = {"order_id": "shopper@example.com", "session_id": "00000000000000ff", "item_id": "racket"}
    reject = {"origin": "orders.csv, line 2", "cause": "timestamp is missing", "record": record}
    (state_directory / "rejects.jsonl").write_text(json.dumps(reject) + '\n{"torn')
    assert has_unkeyed_hash(state_directory)
    run("recommend", "racket", "--list-length", 1, "--state", state_directory, "--hash-key-file", tmp_path / "key")
    assert not has_unkeyed_hash(state_directory)
    rows = read_rows(state_directory)
    assert rows[b"fformat"] == b"%d" % FORMAT
    assert (tmp_path / "key").read_bytes().strip() not in rows[b"fhash_key"]
    assert json.loads(rows[b"flist_settings"])["list_length"] == 10
    assert {key[1:] for key in rows if key[:1] == Table.SOLD} >= {b"racket", b"balls-3", b"tea"}
    [migrated] = read_json_lines(state_directory / "rejects.jsonl")
    assert {name for name in record if migrated["record"][name] == record[name]} == {"item_id"}


def test_invalid_key_file_is_refused_before_a_released_state_changes(tmp_path):
    state_directory = extract_state(FIRST_RELEASE, tmp_path)
    released_rows = read_rows(state_directory)
    (tmp_path / "key").write_text("short")
    settings = Settings(state=state_directory, hash_key_file=tmp_path / "key")
    with pytest.raises(PCompanionError, match="needs at least 32"), writing(settings):
        pass
    assert read_rows(state_directory) == released_rows


def test_backup_copies_a_released_state_without_migrating_it(tmp_path):
    state_directory = extract_state(FIRST_RELEASE, tmp_path)
    released_rows = read_rows(state_directory)
    run("backup", tmp_path / "copy", "--state", state_directory)
    assert read_rows(state_directory) == read_rows(tmp_path / "copy") == released_rows
    assert get_counts(tmp_path / "copy")["racket", "balls", "co_purchase"] == 24


def test_released_worker_directory_is_cleared_for_a_rebuild(tmp_path):
    settings = Settings(state=tmp_path)
    with writing(settings, "cluster id") as store, store.batch() as batch:
        batch.put(b"s", b"session", b"touches")
        batch.set_fact("bookmark edges", {})
        batch.set_fact("format", 4)
    (tmp_path / "duties" / "partition-0").mkdir(parents=True)
    with pytest.raises(PCompanionError, match="Start the worker"), reading(settings):
        pass
    with writing(settings, "cluster id"):
        pass
    assert read_rows(tmp_path).keys() == {b"fformat", b"fsettings", b"fcluster"}
    assert not (tmp_path / "duties").exists()


def test_topic_migration_waits_for_old_workers_resumes_and_fences_the_old_release(users, monkeypatch, tmp_path):
    def read_events():
        batches = clients.read(topics.events, {}, clients.ends(topics.events))
        return events_in(message for messages in batches for message in messages).unique()

    def crash_at_events(self, topic, *arguments, trim=Clients.trim):
        if topic == topics.events:
            raise Crash
        return trim(self, topic, *arguments)

    topics = restore_topics(FIRST_RELEASE, users)
    clients = topics.clients
    settings = Settings(kafka=users.address, topic_prefix=users.prefix)
    released_events = read_events()
    second_cluster = Users(users.address, tmp_path).cluster(clicks_topic=topics.clicks)
    assert UNKEYED_ORDER_HASH in released_events["order"].to_list()
    with closing(clients.consumer(topics.parsers)) as old_worker:
        old_worker.subscribe([topics.clicks])
        eventually(lambda: old_worker.poll(0.1) or old_worker.assignment())
        with pytest.raises(KafkaTrouble, match="workers of an earlier release"):
            Cluster(settings, create=True)
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(Clients, "trim", crash_at_events)
        Cluster(settings, create=True)
    topics.charters.refresh()
    assert topics.charters.charter().format == 6  # release 0.1.0 reads this one, and refuses
    with pytest.raises(PCompanionError, match=r"topic format 5.*which migrates it"):
        Cluster(settings, create=False)

    cluster = Cluster(settings, create=True)
    assert Cluster(settings, create=False).settings.window_days == 30
    assert cluster.hash_key.fingerprint == second_cluster.hash_key.fingerprint  # each reads the other's pseudonyms
    migrated_events = read_events()
    assert len(migrated_events) == len(released_events)
    for column in ("session", "order"):
        assert set(migrated_events[column]) == set(cluster.hash_key.rehash(released_events[column].to_numpy()))

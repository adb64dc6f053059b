"""Shoppers' ids are hashed under a secret, which may be held outside the state."""

import json
import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka_users import Users
from polars.testing import assert_frame_equal
from programs import read_json_lines, run
from shops import checked, edge_counts, event, live_shop
from xxhash import xxh3_64_intdigest

from pcompanion import Shop
from pcompanion.core.errors import PCompanionError
from pcompanion.core.events import anonymised, pseudonymise_events
from pcompanion.core.hash_key import HashKey
from pcompanion.formats.event_payloads import event_payloads, parse_events
from pcompanion.streams.state.store import Table

SHOPPER = "shopper@example.com"
IDS = {"session": "session-7f3a", "user_id": SHOPPER, "order_id": "order-55de"}
BOUGHT_TOGETHER = {("a", "b", "co_purchase"): 1, ("b", "a", "co_purchase"): 1}


def read_rows(shop, *tables):
    return b"".join(key + value for table in tables or Table for key, value in shop.store.scan(table))


def list_unkeyed_hashes():
    hashes = [xxh3_64_intdigest(text.encode()) for text in (SHOPPER, IDS["order_id"], "s" + IDS["session"])]
    return [value.to_bytes(8, byte_order) for value in hashes for byte_order in ("little", "big")]


def test_guessed_id_is_not_found_in_a_state_and_two_states_hash_it_differently(tmp_path):
    stored_sessions = []
    for name in ("first", "second"):
        with live_shop(tmp_path / name) as shop:
            shop.see([event("purchase", "a", **IDS)])
            assert not any(guess in read_rows(shop) for guess in list_unkeyed_hashes())
            stored_sessions.append(read_rows(shop, Table.SESSIONS))
    assert len(set(stored_sessions)) == 2


@pytest.mark.parametrize("is_given_from_the_start", [True, False])
def test_key_file_holds_the_secret_outside_the_state(tmp_path, is_given_from_the_start):
    state_directory = tmp_path / "state"
    key_file = tmp_path / "hash.key"
    with live_shop(state_directory, hash_key_file=key_file if is_given_from_the_start else None) as shop:
        shop.see([event("purchase", "a", **IDS)])
    with live_shop(state_directory, hash_key_file=key_file) as shop:
        shop.see([event("purchase", "b", **IDS)])
        assert edge_counts(shop.ledger.graph.edges()) == BOUGHT_TOGETHER
    secret = key_file.read_bytes().strip()
    assert stat.S_IMODE(key_file.stat().st_mode) == 0o600
    # Compression could split the secret, so pieces of it are sought.
    pieces = [secret[start : start + 16] for start in range(0, len(secret), 16)]
    files = [path.read_bytes() for path in state_directory.rglob("*") if path.is_file()]
    assert not any(piece in content for piece in pieces for content in files)
    run("export", "edges", tmp_path / "edges.jsonl", "--state", state_directory)  # readers need no key
    assert len(read_json_lines(tmp_path / "edges.jsonl")) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "Cannot read the hash key file"), ("short", "needs at least 32"), ("x" * 40, "was hashed with the key")],
)
def test_missing_or_other_key_is_refused(tmp_path, content, message):
    with live_shop(tmp_path / "state", hash_key_file=tmp_path / "hash.key"):
        pass
    with pytest.raises(PCompanionError, match="Give that file as --hash-key-file"), live_shop(tmp_path / "state"):
        pass
    if content:
        (tmp_path / "other.key").write_text(content)
    with (
        pytest.raises(PCompanionError, match=message),
        live_shop(tmp_path / "state", hash_key_file=tmp_path / "other.key"),
    ):
        pass


OPTIONAL_IDS = st.sampled_from([None, "1", "2", "hash:0:1"])
EVENTS = st.builds(
    event,
    st.sampled_from(["view", "cart", "purchase", "refund"]),
    st.just("item"),
    OPTIONAL_IDS,
    user_id=OPTIONAL_IDS,
    order_id=OPTIONAL_IDS,
)


@given(st.lists(EVENTS, max_size=8), st.integers(0, 8))
def test_published_pseudonyms_count_as_the_raw_ids_do(events, raw_count):
    key = HashKey("secret")
    raw = checked(events)
    payloads = event_payloads(raw[:raw_count]) + event_payloads(pseudonymise_events(raw[raw_count:], key))
    assert_frame_equal(anonymised(parse_events(payloads, str).records, key), anonymised(raw, key))


def test_cluster_topics_hold_no_raw_id_and_posted_events_join_produced_ones(users, tmp_path):
    key_file = tmp_path / "hash.key"
    with Shop(tmp_path / "worker", kafka=users.address, topic_prefix=users.prefix, hash_key_file=key_file) as shop:
        shop.add_events([event("purchase", "a", **IDS), event("purchase", "a", **IDS) | {"timestamp": "soon"}])
        (tmp_path / "events.jsonl").write_text(json.dumps(event("view", "a", **IDS)))
        users.run("ingest", "--events", tmp_path / "events.jsonl", "--hash-key-file", key_file)
        shop.status()
        cluster = users.cluster(hash_key_file=key_file)
        published = b"".join(
            message.value() or b""
            for topic in cluster.topic_names
            for messages in cluster.clients.read(topic, {}, cluster.clients.ends(topic, committed=True))
            for message in messages
        )
        session_hash = f"{xxh3_64_intdigest(IDS['session'].encode()):016x}"
        secrets = [SHOPPER, IDS["session"], session_hash, key_file.read_text().strip()]
        assert b'"purchase"' in published
        assert not any(secret in published for secret in [*map(str.encode, secrets), *list_unkeyed_hashes()])
        users.send("clicks", [event("purchase", "b", **IDS)])
        assert users.edges() == BOUGHT_TOGETHER


def test_second_cluster_takes_the_hash_key_of_the_first_on_its_clicks_topic(users, tmp_path):
    first_cluster = users.cluster()
    second_cluster = Users(users.address, tmp_path).cluster(clicks_topic=first_cluster.clicks)
    assert second_cluster.hash_key.fingerprint == first_cluster.hash_key.fingerprint

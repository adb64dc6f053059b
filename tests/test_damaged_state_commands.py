"""Each command refuses a damaged state with status 1, and the recovery that it advises works."""

import shutil
import signal

import pytest
from busy_shop import command, exported_edges
from damage import find_newest_file, flip_byte, read_all_files, truncate_file
from programs import LISTENING, http, json_lines, run, running
from shops import TENNIS, TENNIS_SALES, baskets, event

from pcompanion import PCompanionError, Shop
from pcompanion.core.settings import Settings
from pcompanion.streams.state.store import Table, writing
from pcompanion.streams.state.stored_lists import LISTS_ARE_BEHIND, store_lists

ORDER_COUNT = 200
KETTLE_AND_TEA = ("kettle", "tea", "co_purchase")


def ingest_records(state_directory, catalog=(), events=()):
    catalog_path = json_lines(state_directory.with_name("catalog.jsonl"), catalog or TENNIS[:1])
    events_path = json_lines(state_directory.with_name("events.jsonl"), events or TENNIS_SALES[:1])
    command("ingest", "--catalog", catalog_path, "--events", events_path, "--state", state_directory)


@pytest.fixture(scope="module")
def ingested_state(tmp_path_factory):
    """Two tables, of which the newer has a deletion and more sales. A backup lies beside it."""
    state_directory = tmp_path_factory.mktemp("shop") / "state"
    ingest_records(state_directory, TENNIS, TENNIS_SALES)
    command("backup", state_directory.with_name("backup"), "--state", state_directory)
    ingest_records(state_directory, [{"item_id": "grip", "deleted": True}], baskets(20, "kettle", "tea"))
    return state_directory


def assert_all_commands_refuse(state_directory, damaged_path):
    output_path = state_directory.with_name("output.jsonl")
    events_path = json_lines(state_directory.with_name("more.jsonl"), TENNIS_SALES)
    files_before = read_all_files(state_directory)
    for arguments in (
        ["export", "edges", output_path],
        ["export", "lists", output_path],
        ["backup", output_path],
        ["recommend", "racket-a"],
        ["status"],
        ["models"],
        ["models", "--rollback"],
        ["tail"],
        ["train"],
        ["ingest", "--events", events_path],
    ):
        message = command(*arguments, "--state", state_directory, status=1)
        assert damaged_path.name in message
        assert "To recover" in message
    with pytest.raises(PCompanionError, match=damaged_path.name):
        Shop(state_directory)
    assert not output_path.exists()
    assert read_all_files(state_directory) == files_before


@pytest.mark.parametrize("has_record", [True, False], ids=["current", "release 0.1.0"])
@pytest.mark.parametrize("pattern", ["*.sst", "MANIFEST-*"])
def test_a_truncated_table_or_manifest_is_refused_and_a_backup_restores(ingested_state, tmp_path, pattern, has_record):
    state_directory = shutil.copytree(ingested_state, tmp_path / "state")
    if not has_record:
        (state_directory / "db" / "ACKNOWLEDGED").unlink()
    truncate_file(damaged_path := find_newest_file(state_directory, pattern), -60)
    assert_all_commands_refuse(state_directory, damaged_path)

    state_directory.rename(tmp_path / "damaged")
    command("backup", state_directory, "--state", ingested_state.with_name("backup"))
    ingest_records(state_directory, events=baskets(20, "kettle", "tea"))
    assert exported_edges(state_directory)[KETTLE_AND_TEA] == 20


def test_a_flipped_wal_byte_after_a_kill_is_refused_and_the_earlier_orders_are_salvaged(tmp_path):
    state_directory = tmp_path / "state"
    orders = [[event("purchase", item, f"order {n}") for item in ("kettle", "tea")] for n in range(ORDER_COUNT)]
    with running(tmp_path / "log", "serve", "--state", state_directory) as server:
        url = server.says(LISTENING)[1]
        assert all(http(f"{url}/events", order)[0] == 200 for order in orders)
        server.stop(signal.SIGKILL)
    assert exported_edges(state_directory)[KETTLE_AND_TEA] == ORDER_COUNT
    wal_path = find_newest_file(state_directory, "*.log")
    flip_byte(wal_path, wal_path.stat().st_size // 4)
    assert wal_path.name in run("serve", "--state", state_directory, status=1).stderr
    assert_all_commands_refuse(state_directory, wal_path)

    salvaged = tmp_path / "salvaged"
    command("backup", salvaged, "--salvage", "--state", state_directory)
    salvaged_count = exported_edges(salvaged)[KETTLE_AND_TEA]
    assert 0 < salvaged_count < ORDER_COUNT
    ingest_records(salvaged, TENNIS, [one for order in orders[salvaged_count:] for one in order])
    assert exported_edges(salvaged)[KETTLE_AND_TEA] == ORDER_COUNT


def test_lists_lost_from_the_end_of_the_wal_are_recomputed(ingested_state, tmp_path):
    source = shutil.copytree(ingested_state, tmp_path / "source")
    with writing(Settings(state=source)) as store:
        with store.batch() as batch:
            batch.set_fact(LISTS_ARE_BEHIND, True)
            batch.delete(Table.LISTS, b"kettle")
        store_lists(store, [("kettle", b"lost")])
        state_directory = shutil.copytree(source, tmp_path / "state")
    truncate_file(find_newest_file(state_directory, "*.log"), -3)
    assert "tea" in command("recommend", "kettle", "--state", state_directory)


def test_stale_lists_are_not_served_when_damage_prevents_their_update(ingested_state, tmp_path):
    state_directory = shutil.copytree(ingested_state, tmp_path / "state")
    with writing(Settings(state=state_directory)) as store, store.batch() as batch:
        batch.set_fact(LISTS_ARE_BEHIND, True)
        for number in range(100):  # blocks that `recommend` itself does not read
            batch.put(Table.SESSIONS, bytes([number]), bytes(range(256)) * 20)
    table_path = find_newest_file(state_directory, "*.sst")
    flip_byte(table_path, table_path.stat().st_size // 2)
    assert table_path.name in command("recommend", "kettle", "--state", state_directory, status=1)

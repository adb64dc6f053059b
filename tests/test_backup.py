import shutil
import subprocess
import sys
import tracemalloc

import pytest
from busy_shop import DAYS, WINDOW, BusyShop, exported_lists, holds_state
from programs import LISTENING, PROGRAM, eventually, http, run, running
from test_store import WRITER

from pcompanion.core.errors import PCompanionError, UsageError
from pcompanion.core.settings import Settings
from pcompanion.streams.state.backup import BYTES_AT_ONCE, back_up
from pcompanion.streams.state.store import Table, reading, writing


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return BusyShop(tmp_path_factory.mktemp("shop"))


def rows(state):
    with reading(Settings(state=state)) as store:
        return {table: list(store.scan(table)) for table in Table}


def test_a_copy_has_every_row_and_needs_nothing_of_its_source(shop, tmp_path):
    source = shutil.copytree(shop.undisturbed, tmp_path / "source")
    source.chmod(0o750)
    run("backup", copy := tmp_path / "copy", "--state", source)
    shutil.rmtree(source)
    assert list(tmp_path.iterdir()) == [copy]
    assert copy.stat().st_mode & 0o777 == 0o700
    assert rows(copy) == rows(shop.undisturbed)
    shop.assert_ingest_mends(copy)


def test_a_copy_is_one_instant_of_a_writer_that_flushes_and_compacts(tmp_path):
    source, instants = tmp_path / "source", set()
    with subprocess.Popen([sys.executable, "-P", "-c", WRITER, source]) as writer:
        try:
            eventually((source / "full").exists)
            for _ in range(15):
                back_up(Settings(state=source), tmp_path / "copy")
                with reading(Settings(state=tmp_path / "copy")) as store:
                    instants.add(latest := store.fact("serial"))
                    serials = sorted(int.from_bytes(value[:8]) for _, value in store.scan(Table.LISTS))
                assert serials == list(range(latest - 199, latest + 1))
                shutil.rmtree(tmp_path / "copy")
        finally:
            writer.kill()
    assert len(instants) > 1


def test_a_copy_of_a_running_server_has_what_was_acknowledged_and_the_lists_for_it(shop, tmp_path):
    source = tmp_path / "source"
    with running(tmp_path / "log", "serve", "--state", source, "--window-days", WINDOW) as server:
        url = server.says(LISTENING)[1]
        http(f"{url}/products", shop.catalog)
        for days, events in enumerate(shop.days, 1):
            http(f"{url}/events", events)
            back_up(Settings(state=source), tmp_path / f"copy-{days}")
        assert all(shop.days_in(tmp_path / f"copy-{days}") == days for days in range(1, DAYS + 1))
        assert exported_lists(tmp_path / f"copy-{DAYS}") == shop.lists


def test_a_copy_made_before_an_ingest_has_ranked_anything_gets_its_lists(shop, tmp_path):
    source = tmp_path / "source"
    waits_for_input = [*shop.ingest[:-1], "-", "--state", source]
    with subprocess.Popen([*PROGRAM, *map(str, waits_for_input)], stdin=subprocess.PIPE) as ingest:
        try:
            eventually(lambda: holds_state(source) and shop.days_in(source) == DAYS)
            back_up(Settings(state=source), tmp_path / "copy")
        finally:
            ingest.kill()
    assert rows(tmp_path / "copy")[Table.LISTS] == []
    assert exported_lists(tmp_path / "copy") == shop.lists


def test_rows_are_copied_a_few_at_a_time(tmp_path):
    with writing(Settings(state=tmp_path / "source")) as store, store.batch() as batch:
        for number in range(100):
            batch.put(Table.EDGES, bytes([number]), bytes(BYTES_AT_ONCE // 10))
    tracemalloc.start()
    try:
        back_up(Settings(state=tmp_path / "source"), tmp_path / "copy")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 3 * BYTES_AT_ONCE
    assert rows(tmp_path / "copy") == rows(tmp_path / "source")


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("file", "exists already"),
        ("empty", "exists already"),
        ("dangling", "exists already"),
        ("source", "inside the state"),
        ("source/copy", "inside the state folder"),
        ("link/db/copy", "inside the state folder"),
        ("absent/copy", "absent/copy: No such file"),
    ],
)
def test_a_wrong_target_is_refused_and_nothing_changes(tmp_path, target, cause):
    with writing(source := Settings(state=tmp_path / "source")):
        pass
    (tmp_path / "file").touch()
    (tmp_path / "empty").mkdir()
    (tmp_path / "dangling").symlink_to("nowhere")
    (tmp_path / "link").symlink_to("source")
    before = set(tmp_path.rglob("*"))
    with pytest.raises(PCompanionError, match=cause):
        back_up(source, tmp_path / target)
    assert set(tmp_path.rglob("*")) == before


def test_a_workers_folder_is_refused(tmp_path):
    with writing(worker := Settings(state=tmp_path / "worker"), cluster="some cluster"):
        pass
    with pytest.raises(UsageError, match="--kafka"):
        back_up(worker, tmp_path / "copy")

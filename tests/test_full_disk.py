"""A limit on the size of files stands for a full disk: it needs no privilege, and also cuts a write short."""

import os
import random
import resource
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager

import pytest
from busy_shop import DAYS, WINDOW, BusyShop, command, exported_lists
from programs import LISTENING, PATIENCE, http, json_lines, read_json_lines, run, running
from shops import event

from pcompanion.core.errors import PCompanionError
from pcompanion.core.settings import Settings
from pcompanion.streams.state.backup import back_up

CAUSE = "File too large"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return BusyShop(tmp_path_factory.mktemp("shop"))


@contextmanager
def room_for(size):
    """Holds for this process, and for those that it starts."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("size", [0, 100, 5_000, *random.Random(0).sample(range(10_000, 200_000), 3)])
def test_an_ingest_that_runs_out_of_room_says_so_and_can_be_repeated(shop, tmp_path, size):
    state = tmp_path / "state"
    with room_for(size):
        assert f"{state}: {CAUSE}" in command(*shop.ingest, state, status=1)
    shop.assert_ingest_mends(state)


def test_counts_can_be_exported_while_there_is_no_room(shop, tmp_path):
    state = tmp_path / "state"
    with room_for(150_000):
        assert f"{state}: {CAUSE}" in run(*shop.ingest, state, status=1).stderr
        assert 0 < shop.days_in(state) < DAYS


def test_a_full_disk_is_not_reported_as_damage(shop, tmp_path):
    state = shutil.copytree(shop.undisturbed, tmp_path / "state")
    with room_for(0):
        output = command(*shop.ingest, state, status=1)
    assert f"{state}: {CAUSE}" in output
    assert "damaged" not in output


def test_reading_needs_no_room_in_the_temporary_folder(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "cannot be written to"))
    assert exported_lists(shop.undisturbed) == shop.lists


def test_serve_acknowledges_only_what_it_stored_and_stops(shop, tmp_path):
    state, acknowledged = tmp_path / "state", 0
    with room_for(150_000), running(tmp_path / "log", "serve", "--state", state, "--window-days", WINDOW) as server:
        url = server.says(LISTENING)[1]
        http(f"{url}/products", [product for product in shop.catalog if product["group_id"]])
        while (answer := http(f"{url}/events", shop.days[acknowledged]))[0] == 200:
            acknowledged += 1
        assert answer[0] == 503
        assert server.process.wait(PATIENCE) == 1
    assert f"{state}: {CAUSE}" in server.log.read_text()
    assert "Traceback" not in server.log.read_text()
    assert shop.days_in(state) >= acknowledged > 0
    shop.assert_ingest_mends(state)


@pytest.mark.parametrize("what", ["lists", "edges"])
@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.parquet"])
def test_an_export_that_does_not_fit_leaves_the_earlier_one(shop, tmp_path, what, name):
    (out := tmp_path / name).write_text("earlier")
    with room_for(3_000):
        assert f"{out}: {CAUSE}" in command("export", what, out, "--state", shop.undisturbed, status=1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_backup_that_does_not_fit_leaves_nothing(shop, tmp_path):
    with room_for(100_000), pytest.raises(PCompanionError, match=f"{tmp_path}.*: {CAUSE}"):
        back_up(Settings(state=shop.undisturbed), tmp_path / "copy")
    assert not list(tmp_path.iterdir())


def test_lists_can_be_read_while_there_is_no_room_to_bring_them_up_to_date(shop, tmp_path, caplog):
    state = shutil.copytree(shop.undisturbed, tmp_path / "state")
    with room_for(100_000):
        command(*shop.ingest, state, status=1)
    with room_for(1_000):
        assert shop.lists["p0"][0][0] in command("recommend", "p0", "--state", state)
    assert "out of date" in caplog.text


def test_a_kernel_runs_though_its_compiled_code_cannot_be_cached(tmp_path):
    code = "import numpy as np; from pcompanion.indexer.holding import rows_holding as find; "
    code += "print(find(np.array([[1], [0]], np.int32), np.array([0], np.int32)))"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    with room_for(1_000):
        assert subprocess.check_output([sys.executable, "-BPc", code], env=environment, text=True) == "[1]\n"
    assert not list(tmp_path.rglob("*.nbc"))


def test_rejects_that_do_not_fit_leave_no_half_line(tmp_path):
    events = [event("view", "a"), *(event("view", "a", at="never") for _ in range(1_000))]
    ingest = "ingest", "--events", json_lines(tmp_path / "events.jsonl", events), "--state", tmp_path / "state"
    rejects = tmp_path / "state" / "rejects.jsonl"
    with room_for(100_001):
        assert f"{rejects}: {CAUSE}" in command(*ingest, status=1)
    kept = len(read_json_lines(rejects))
    command(*ingest)
    assert len(read_json_lines(rejects)) == kept + 1_000

"""`kill -9` at any moment leaves a state that opens, and ingesting again gives exact counts and lists."""

import os
import random
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException

import pytest
from busy_shop import DAYS, PRODUCTS, WINDOW, BusyShop, command, exported_lists, holds_state
from programs import LISTENING, eventually, http, json_lines, read_json_lines, running
from rocksdict import Options, Rdict
from shops import TENNIS, TENNIS_SALES

from pcompanion.core.durable import append_lines


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return BusyShop(tmp_path_factory.mktemp("shop"))


def remains_of_kills(process, state):
    """Freezes the process at random moments, and copies its folder: that is what a kill just then would leave."""
    chance, remains = random.Random(0), {}
    while True:
        time.sleep(chance.uniform(0, 0.004))
        os.kill(process.pid, signal.SIGSTOP)
        if os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT).si_code != os.CLD_STOPPED:
            return list(remains.values())
        files = frozenset((path, path.stat().st_size) for path in state.rglob("*"))
        if files and files not in remains:
            remains[files] = shutil.copytree(state, state.with_name(f"remains-{len(remains)}"))
        os.kill(process.pid, signal.SIGCONT)


def test_an_ingest_may_be_killed_at_any_moment(shop, tmp_path):
    with running(tmp_path / "log", *shop.ingest, tmp_path / "state") as ingest:
        remains = remains_of_kills(ingest.process, tmp_path / "state")
        assert ingest.process.wait() == 0
    days_seen = set()
    for state in remains[:: 1 + len(remains) // 16]:
        if holds_state(state):
            days_seen.add(days := shop.days_in(state))
            lists = exported_lists(state)
            assert days == 0 or lists.keys() == shop.lists.keys()
            assert days < DAYS or lists == shop.lists
        shop.assert_ingest_mends(state)
    assert days_seen - {0, DAYS}, "no moment fell among the events"


@pytest.mark.parametrize("lost", [[], ["CURRENT", "*.log"]], ids=["empty database", "half a database"])
def test_a_folder_that_was_never_finished_holds_no_state_until_the_next_ingest(shop, tmp_path, lost):
    state = tmp_path / "state"
    Rdict(str(state / "db"), Options(raw_mode=True)).close()
    for path in [path for pattern in lost for path in (state / "db").glob(pattern)]:
        path.unlink()
    for verb in (["recommend", "p0"], ["export", "edges", tmp_path / "edges.csv"], ["train"]):
        assert "There is no state" in command(*verb, "--state", state, status=1)
    shop.assert_ingest_mends(state)  # with its own window, which `train` must not have fixed at the default


def test_a_training_may_be_killed_at_any_moment(tmp_path, monkeypatch):
    def models(state):
        command("export", "lists", tmp_path / "lists.jsonl", "--state", state)
        return tuple(one["model"] for one in read_json_lines(tmp_path / "lists.jsonl"))

    state = tmp_path / "state"
    catalog, events = json_lines(tmp_path / "catalog", TENNIS), json_lines(tmp_path / "events", TENNIS_SALES)
    command("ingest", "--catalog", catalog, "--events", events, "--state", state)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # frozen so often, threads would mostly wait for each other
    with running(tmp_path / "log", "train", "--state", state) as train:
        remains = remains_of_kills(train.process, state)
        name = train.says(r"The model (\S+) is in service")[1]
    assert set(map(models, remains)) == {("untrained",) * len(TENNIS), (name,) * len(TENNIS)}


def test_what_serve_acknowledged_survives_kills_in_mid_request(shop, tmp_path):
    state, chance, acknowledged = tmp_path / "state", random.Random(0), []

    def send_the_rest(url):
        with suppress(OSError, HTTPException):
            for day in shop.days[len(acknowledged) :]:
                assert http(f"{url}/events", day)[0] == 200
                acknowledged.append(day)

    for days in (2, 5):
        with (
            ThreadPoolExecutor() as pool,
            running(tmp_path / "log", "serve", "--state", state, "--window-days", WINDOW) as server,
        ):
            url = server.says(LISTENING)[1]
            assert http(f"{url}/products", shop.catalog)[1]["accepted"] == PRODUCTS
            sending = pool.submit(send_the_rest, url)
            eventually(lambda days=days: len(acknowledged) >= days)
            time.sleep(chance.uniform(0, 0.02))
            server.stop(signal.SIGKILL)
            sending.result()
        assert shop.days_in(state) - len(acknowledged) in (0, 1)
    assert "p0" in command("recommend", "p1", "--json", "--state", state)
    shop.assert_ingest_mends(state)


@pytest.mark.parametrize("whole", [b"", b"one\n"])
def test_half_a_line_does_not_spoil_the_next(tmp_path, whole):
    (path := tmp_path / "lines").write_bytes(whole + b"tw")
    append_lines(path, b"three\n")
    assert path.read_bytes() == whole + b"three\n"

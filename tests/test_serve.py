"""`serve` in the embedded mode."""

import json
import signal

import pytest
from programs import LISTENING, eventually, http, json_lines, read_json_lines, run, running
from shops import NOON, TENNIS, TENNIS_SALES, baskets, event


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    with running(folder / "log", "serve", "--state", folder / "state") as server:
        url = server.says(LISTENING)[1]
        assert http(f"{url}/products", TENNIS) == (200, {"accepted": 7, "skipped": 0, "rejects": []})
        eventually(lambda: http(f"{url}/complements/tea")[0] == 200)
        yield url, folder / "state"
        assert server.stop() == 0


def test_posted_events_reach_the_list_and_its_readers(served, tmp_path):
    url, state = served
    http(f"{url}/events", baskets(5, "kettle", "grip"))
    eventually(lambda: http(f"{url}/complements/kettle")[1]["complements"][0]["reason"] == "bought_together")
    assert (
        json.loads(run("recommend", "kettle", "--json", "--state", state).stdout)["complements"][0]["item_id"] == "grip"
    )
    run("export", "edges", tmp_path / "edges.jsonl", "--state", state)
    edge = {"source": "kettle", "target": "grip", "relation": "co_purchase", "count": 5}
    assert edge in read_json_lines(tmp_path / "edges.jsonl")


def test_a_second_writer_is_told_why_it_cannot_start(served, tmp_path):
    events = json_lines(tmp_path / "events.jsonl", TENNIS_SALES)
    assert "Another pcompanion process" in run("ingest", "--state", served[1], "--events", events, status=1).stderr


def test_tail_prints_changes_and_deletions(served, tmp_path):
    url, state = served
    with running(tmp_path / "tail", "tail", "--state", state) as tail:
        names = (f"gid://shop/Product/{n}" for n in range(10_000))
        eventually(lambda: http(f"{url}/products", {"item_id": next(names)}) and "gid://" in tail.log.read_text())
        assert http(f"{url}/complements/gid://shop/Product/0")[1]["item_id"] == "gid://shop/Product/0"
        http(f"{url}/products", {"item_id": "gid://shop/Product/0", "deleted": True})
        tail.says('{"item_id":"gid://shop/Product/0","deleted":true}')
        assert tail.stop(signal.SIGINT) == 0


def test_bad_requests_are_refused_with_their_cause(served):
    url, state = served
    status, result = http(f"{url}/events", [event("view", "tea"), event("view", "tea", at="never")])
    assert (status, result["accepted"], result["rejects"][0]["origin"]) == (200, 1, "POST /events, record 2")
    assert read_json_lines(state / "rejects.jsonl") == result["rejects"]
    assert http(f"{url}/events", b"{broken")[0] == 422
    assert http(f"{url}/events", b"[{broken")[0] == 400
    assert http(f"{url}/events", [0] * 100_001)[0] == 413
    assert http(f"{url}/events", event("view", "tea"), **{"Content-Type": "text/plain"})[0] == 415
    assert http(f"{url}/complements/tea", Host="shop.example")[0] == 400
    assert http(f"{url}/complements/nothing")[0] == 404


def test_it_trains_by_itself_and_what_it_acknowledged_survives_a_kill(tmp_path):
    state = tmp_path / "state"
    with running(tmp_path / "log", "serve", "--state", state, "--fine-tune-seconds", 0.5) as server:
        url = server.says(LISTENING)[1]
        http(f"{url}/products", TENNIS)
        http(f"{url}/events", TENNIS_SALES)
        name = server.says(r"Swapped in the model (\S+)\.")[1]
        eventually(lambda: http(f"{url}/complements/tea")[1]["model"] == name)
        http(f"{url}/events", baskets(3, "tea", "grip", at=NOON + 1))
        server.stop(signal.SIGKILL)
    run("export", "edges", tmp_path / "edges.csv", "--state", state)
    assert "tea,grip,co_purchase,3" in (tmp_path / "edges.csv").read_text()

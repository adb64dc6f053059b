"""The HTTP API of the embedded mode: its guards, limits, stream and metrics."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from itertools import permutations
from pathlib import Path

import pytest
from programs import PATIENCE, eventually, run, running
from prometheus_client.parser import text_string_to_metric_families
from shops import TENNIS, TENNIS_SALES, event

from pcompanion.core.rules import MOST_RULES

KEYS = {role: f"{role}-key-of-enough-length" for role in ("read", "event", "admin")}
KEY_FLAGS = [part for role, key in KEYS.items() for part in (f"--{role}-key", key)]


class Client:
    def __init__(self, port):
        self.port = port

    @contextmanager
    def open(self, method, path, body=None, **headers):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as connection:
            data = body if isinstance(body, bytes | None) else json.dumps(body)
            connection.request(method, path, data, {"Content-Type": "application/json"} | headers)
            with connection.getresponse() as response:
                yield response

    def __call__(self, *arguments, **headers):
        with self.open(*arguments, **headers) as response:
            text = response.read().decode()
        return response.status, json.loads(text) if "json" in response.headers["content-type"] else text

    def metrics(self):
        families = text_string_to_metric_families(self("GET", "/metrics")[1])
        return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}


@contextmanager
def server(folder, *flags):
    with running(folder / "log", "serve", "--state", folder / "state", *flags) as process:
        yield Client(int(process.says(r"Listening on http://[\d.]+:(\d+)")[1]))
        assert process.stop() == 0
        assert "Traceback" not in process.log.read_text()


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    with server(tmp_path_factory.mktemp("http")) as ask:
        ask("POST", "/products", TENNIS)
        ask("POST", "/events", TENNIS_SALES)
        eventually(lambda: ask("GET", "/complements/racket-a")[1]["complements"][0]["item_id"] == "balls-a")
        yield ask


def next_event(stream):
    lines = []
    while not any(line.startswith("data") for line in lines):
        lines = list(iter(lambda: stream.readline().decode().strip(), ""))
    return dict(line.split(": ", 1) for line in lines)


def test_lists_carts_and_their_refusals(ask):
    status, grouped = ask("GET", "/complements/racket-a?type=balls&type=grips&group=type")
    assert (status, [(one["type"], len(one["complements"])) for one in grouped["groups"]]) == (
        200,
        [("balls", 2), ("grips", 1)],
    )
    assert ask("GET", "/cart?item_id=racket-a&item_id=balls-a&length=1")[1]["complements"][0]["item_id"] == "grip"
    assert ask("GET", "/similar/tea")[1]["why_empty"] == "No other product of its type is in stock."
    assert ask("GET", "/complements/tea?length=many")[1]["detail"].startswith("length: ")
    assert ask("GET", "/complements/tea?maxprice=5")[1]["detail"].startswith("'maxprice' is no parameter")
    wrong = ["length=0", "min_price=-1", "max_price=inf", "min_price=2&max_price=1", "item_id=tea&" * 100]
    assert {ask("GET", f"/cart?item_id=tea&{query}")[0] for query in wrong} == {400}
    unknown = ["/complements/x", "/similar/x", "/cart?item_id=x", "/products/x"]
    assert [ask("GET", path)[0] for path in unknown] + [
        ask("DELETE", f"/{name}/x")[0] for name in ("products", "rules")
    ] == [404] * 6


def test_rules_can_be_listed_and_posted_back(ask):
    blocks = [{"rule": "block_types", "type": "tea", "complement_type": one["type"], "one_way": True} for one in TENNIS]
    assert ask("POST", "/rules", [*blocks, {"rule": "pin"}])[1]["detail"].startswith("Record 8")
    assert ask("GET", "/rules") == (200, [])
    ask("POST", "/rules", [*blocks, {"rule": "block_product", "item_id": 404}])
    rules = ask("GET", "/rules")[1]
    assert [rule["why_idle"] for rule in rules if "why_idle" in rule] == ["The catalog has no product '404'."]
    assert ask("POST", "/rules", rules) == (200, rules)
    assert eventually(lambda: ask("GET", "/complements/tea")[1].get("why_empty")).startswith("Rules block")
    assert {ask("DELETE", f"/rules/{rule['id']}")[0] for rule in rules} == {200}


def test_the_stream_gives_changes_and_resumes(ask):
    with ask.open("GET", "/changes?item_id=gid://mug/1") as stream:
        start = stream.readline().decode().removeprefix("id: ").strip()
        ask("POST", "/products", {"item_id": "gid://mug/1"})
        assert json.loads(next_event(stream)["data"])["complements"]
    assert ask("DELETE", "/products/gid://mug/1") == (200, {"deleted": ["gid://mug/1"]})
    eventually(lambda: ask("GET", "/complements/gid://mug/1")[0] == 404)
    with ask.open("GET", "/changes?item_id=gid://mug/1", **{"Last-Event-ID": start}) as stream:
        assert json.loads(next_event(stream)["data"]) == {"item_id": "gid://mug/1", "deleted": True}
    with ask.open("GET", "/changes", **{"Last-Event-ID": "another-1"}) as stream:
        assert next_event(stream)["event"] == "missed"


def test_streams_are_limited_and_a_reader_that_stops_holds_nobody_up(tmp_path):
    with server(tmp_path) as ask, ExitStack() as stack:
        stuck = stack.enter_context(socket.socket())
        stuck.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stuck.connect(("127.0.0.1", ask.port))
        stuck.sendall(b"GET /changes HTTP/1.1\r\nHost: localhost\r\n\r\n")
        stuck.recv(1)
        streams = [stack.enter_context(ask.open("GET", "/changes?item_id=last")) for _ in range(64)]
        assert [stream.status for stream in streams] == [200] * 63 + [429]
        ask("POST", "/products", [{"item_id": f"{n:0900}", "type": f"t{n % 5}"} for n in range(1500)])  # 15 MB of lists
        eventually(lambda: ask.metrics()["pcompanion_lists_written_total",] >= 1500)
        ask("POST", "/products", {"item_id": "last"})
        assert json.loads(next_event(streams[0])["data"])["item_id"] == "last"
        stack.close()

        def is_free():
            with ask.open("GET", "/changes") as stream:
                return stream.status == 200

        eventually(is_free)


def test_requests_that_are_taken_together_each_get_their_own_answer(ask):
    def post(n):
        records = [event("view", "tea", f"s{n}")] * (n % 3) + [event("view", "tea", at="never")] * (n % 50 == 0)
        return ask("POST", "/events", b"[{" if n == 7 else records)

    before = ask.metrics()
    with ThreadPoolExecutor(20) as threads:
        answers = list(threads.map(post, range(1, 121)))
    assert answers.pop(6)[0] == 400
    expected = [(n % 3, int(n % 50 == 0)) for n in range(1, 121) if n != 7]
    assert [(body["accepted"], len(body["rejects"])) for _, body in answers] == expected
    after = ask.metrics()
    assert after["pcompanion_events_total",] - before["pcompanion_events_total",] == sum(n for n, _ in expected)
    assert after["pcompanion_rejects_total", "timestamp is neither an ISO 8601 time nor a Unix time"] == 2
    assert min(after[f"pcompanion_{name}",] for name in ("state_bytes", "freshness_seconds_count", "pairs")) > 0


def test_events_are_no_products(ask):
    status, refusal = ask("POST", "/products", event("view", "clicked"))
    assert (status, "holds events" in refusal["detail"], ask("GET", "/products/clicked")[0]) == (400, True, 404)


def test_a_trackers_events_count_against_the_limit_and_a_reply_has_only_the_first_rejects(tmp_path):
    def order(lines, at):
        properties = {"order_id": "o", "products": [{"sku": "a"}] * lines}
        return {"type": "track", "event": "Order Completed", "userId": "u", "timestamp": at, "properties": properties}

    with server(tmp_path) as ask:
        assert ask("POST", "/events", [order(50_001, "2026-03-01")] * 2)[0] == 413
        status, receipt = ask("POST", "/events", [order(1, "never")] * 1500)
        assert (status, receipt["rejected"], len(receipt["rejects"])) == (422, 1500, 1000)
        assert len((tmp_path / "state" / "rejects.jsonl").read_text().splitlines()) == 1500


def test_as_many_rules_as_there_may_be_can_be_posted_as_they_are_listed(tmp_path):
    with server(tmp_path) as ask:
        ask("POST", "/products", [{"item_id": n, "title": f"{'Long title ' * 20}{n}"} for n in range(101)])
        pairs = [{"rule": "block_pair", "item_id": a, "complement_id": b} for a, b in permutations(range(101), 2)]
        listed = ask("POST", "/rules", pairs[:MOST_RULES])[1]
        assert (len(listed), ask("POST", "/rules", listed)) == (MOST_RULES, (200, listed))


def test_another_site_can_change_nothing(ask):
    elsewhere = {"Origin": "http://shop.example"}
    assert ask("DELETE", "/products/tea", **elsewhere)[0] == ask("POST", "/rules", [], Origin="null")[0] == 403
    assert ask("POST", "/rules", [], Origin=f"http://127.0.0.1:{ask.port}")[0] == 200
    assert ask("POST", "/rules", [], **{"Content-Type": "text/plain"})[0] == 415
    with ask.open("GET", "/", **elsewhere) as page:
        assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
        assert "access-control-allow-origin" not in page.headers
    assert ask("POST", "/events", b"[" + b"0," * 3_000_000 + b"0]")[0] == 413


@pytest.mark.parametrize("header", ["Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP"])
def test_without_keys_nothing_comes_through_a_proxy(ask, header):
    statuses = [
        ask(*request, **{header: "x"})[0] for request in (("DELETE", "/products/tea"), ("GET", "/complements/tea"))
    ]
    assert statuses == [403, 403]


@pytest.mark.parametrize("path", ["/health/live", "/health/ready"])
def test_monitors_may_probe_with_head(ask, path):
    with ask.open("HEAD", path) as response:
        assert (response.status, response.read()) == (200, b"")


def test_a_head_that_never_ends_is_cut_off(ask):
    with socket.create_connection(("127.0.0.1", ask.port), PATIENCE) as connection:
        connection.sendall(b"GET /health/live HTTP/1.1\r\nX-Long: " + b"x" * 65_000)
        assert connection.recv(100).startswith(b"HTTP/1.1 400")


def test_each_key_opens_its_own_routes(tmp_path):
    routes = [
        ("GET", "/health/ready", {None, *KEYS}),
        ("GET", "/complements/x", {"read", "admin"}),
        ("GET", "/metrics", {"read", "admin"}),
        ("POST", "/events", {"event", "admin"}),
        ("POST", f"/events?key={KEYS['event']}", {None, "event", "admin"}),
        ("POST", f"/products?key={KEYS['admin']}", {"admin"}),
        *(
            (method, path, {"admin"})
            for method, path in (("GET", "/rules"), ("GET", "/status"), ("DELETE", "/products/x"))
        ),
    ]
    with server(tmp_path, *KEY_FLAGS, "--log-format", "json") as ask:
        for method, path, roles in routes:
            statuses = {
                role: ask(method, path, [], Authorization=f"Bearer {KEYS.get(role)}", Via="proxy")[0]
                for role in (None, *KEYS)
            }
            assert {role for role, status in statuses.items() if status not in (401, 403)} == roles, path
    lines = list(map(json.loads, (tmp_path / "log").read_text().splitlines()))
    assert (lines[0]["level"], lines[0]["event"]) == ("info", "Listening on %s")


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--host", "0.0.0.0"], "Others can reach 0.0.0.0"),
        (KEY_FLAGS[:2], "Keys go together"),
        ([*KEY_FLAGS[:-1], "hunter2"], "16 or more"),
    ],
    ids=range(3),
)
def test_an_open_address_needs_three_good_keys(tmp_path, flags, said):
    refusal = run("serve", "--state", tmp_path, *flags, status=2).stderr
    assert said in refusal
    assert "hunter2" not in refusal


def test_schemathesis_finds_no_server_error(tmp_path):
    with server(tmp_path) as ask:
        ask("POST", "/products", TENNIS)
        checks = "not_a_server_error,response_schema_conformance"
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"http://127.0.0.1:{ask.port}/openapi.json"]
        command += [
            "--checks",
            checks,
            "--exclude-path",
            "/changes",
            "--phases",
            "coverage,fuzzing",
            "--seed",
            "1",
            "-n",
            "20",
        ]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout

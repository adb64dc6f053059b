"""A record over 1 MB or nested thousands deep is refused alone, an endless session is capped, and memory stays low."""

import json
import re
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path

import pytest
from busy_shop import exported_edges
from programs import LISTENING, PROGRAM, http, read_json_lines, running
from shops import NOON, event

from pcompanion.streams.state.summary import bytes_in

MEGABYTE, HUGE, ALLOWANCE = "x" * 10**6, 300, 150  # the sizes are in MB
TOO_LARGE, TOO_DEEP = "the record is over 1 MB", "the record is nested too deeply"
BOUGHT_TOGETHER = {("a", "b", "co_purchase"): 1, ("b", "a", "co_purchase"): 1}
FIRST, LAST, STRAY = (json.dumps(event("purchase", item)) for item in "abc")
OPEN = STRAY[:-1] + ', "note": '
LARGE, DEEP = f'{OPEN}"{MEGABYTE}"}}', OPEN + "[" * 100_000 + "]" * 100_000 + "}"
HEADER, ROW = "timestamp,event,session_id,item_id,note\n", f"{NOON},purchase,s,"
JSON_LINES = [f'{FIRST}\n{LARGE}\n{DEEP}\n{OPEN}"', *[MEGABYTE] * HUGE, f'"}}\n{LAST}\n']
CSV = [f"{HEADER}{ROW}a,\n{ROW}c,{MEGABYTE}\n{ROW}c,", *[MEGABYTE] * HUGE, f"\n{ROW}b,\n"]
# A child's peak memory starts at its parent's, so the parent must be small.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1000)
"""


def peak_of_ingest(folder, pieces, piped=False):
    path = folder / "events"
    command = [sys.executable, "-c", METER, *PROGRAM, "ingest", "--state", folder / "state", "--events"]
    if not piped:
        with path.open("w") as file:
            file.writelines(pieces)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "-" if piped else path], **pipes) as meter:
        meter.stdin.writelines(pieces if piped else [])
        printed = meter.communicate()[0]
    path.unlink(missing_ok=True)
    assert meter.returncode == 0
    assert exported_edges(folder / "state") == BOUGHT_TOGETHER
    return int(printed.split()[-1])


def causes(folder):
    return [reject["cause"] for reject in read_json_lines(folder / "state" / "rejects.jsonl")]


@pytest.fixture(scope="module")
def usual_peak(tmp_path_factory):
    """The lower of two, as the first may have to compile."""
    return min(peak_of_ingest(tmp_path_factory.mktemp("usual"), [f"{FIRST}\n{LAST}\n"]) for _ in range(2))


@pytest.mark.parametrize(
    ("pieces", "piped", "expected"),
    [
        (JSON_LINES, False, [TOO_LARGE, TOO_DEEP, TOO_LARGE]),
        (JSON_LINES, True, [TOO_LARGE, TOO_DEEP, TOO_LARGE]),
        (CSV, False, [TOO_LARGE, TOO_LARGE]),
    ],
    ids=["JSON Lines", "standard input", "CSV"],
)
def test_in_a_file(tmp_path, usual_peak, pieces, piped, expected):
    assert peak_of_ingest(tmp_path, pieces, piped) < usual_peak + ALLOWANCE
    assert causes(tmp_path) == expected


def test_a_csv_row_that_keeps_opening_quotes(tmp_path, usual_peak):
    pieces = [f'{HEADER}{ROW}a,\n{ROW}c,"\n', *[f'",{MEGABYTE[:500_000]},"\n'] * (2 * HUGE), f"{ROW}b,\n"]
    assert peak_of_ingest(tmp_path, pieces) < usual_peak + ALLOWANCE


def test_over_http(tmp_path):
    def peak():
        return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) // 1000

    with running(tmp_path / "log", "serve", "--state", tmp_path / "state") as server:
        url = server.says(LISTENING)[1]
        http(f"{url}/events", FIRST.encode())
        usual = peak()
        assert http(f"{url}/events", DEEP.encode())[0] == 422
        assert http(f"{url}/events", f"[{DEEP}]".encode())[0] == 400
        connection = HTTPConnection(url.removeprefix("http://"))
        body = (piece.encode() for piece in [f'{OPEN}"', *[MEGABYTE] * HUGE, '"}'])
        connection.request("POST", "/events", body, {"Content-Type": "application/json"})
        assert connection.getresponse().status == 413
        connection.close()
        assert http(f"{url}/events", f"[{LARGE},{LAST}]".encode())[1]["accepted"] == 1
        assert peak() < usual + ALLOWANCE
    assert causes(tmp_path) == [TOO_DEEP, TOO_LARGE]
    assert exported_edges(tmp_path / "state") == BOUGHT_TOGETHER


def test_a_session_of_a_million_events_is_capped(tmp_path, usual_peak):
    flood = (f"{NOON},view,s,made-up-{n},\n" for n in range(1_000_000))
    assert peak_of_ingest(tmp_path, [HEADER, f"{ROW}a,\n", *flood, f"{ROW}b,\n"]) < usual_peak + 2 * ALLOWANCE
    assert bytes_in(tmp_path / "state") < 1_000_000

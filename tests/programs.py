"""Runs `pcompanion` as users do, and waits for what it should bring about."""

import json
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

PROGRAM = [sys.executable, "-P", "-m", "pcompanion"]
PATIENCE = 180  # seconds; a bound on hanging, not a measure of speed
LISTENING = r"Listening on (\S+)"


def run(*arguments, status=0, **options):
    done = subprocess.run([*PROGRAM, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def eventually(look):
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


class Running:
    def __init__(self, process, log):
        self.process, self.log = process, log

    def says(self, pattern):
        def look():
            is_alive, found = self.process.poll() is None, re.search(pattern, self.log.read_text())
            assert found or is_alive, self.log.read_text()
            return found

        return eventually(look)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)


@contextmanager
def running(log, *arguments):
    with log.open("w") as output:
        # In a session of its own, as a service is. Else other tests would starve its engine and its fine-tunes.
        command = [*PROGRAM, *map(str, arguments)]
        process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
    try:
        yield Running(process, log)
    finally:
        process.kill()
        process.wait()
        print(log.read_text()[-5000:])


def http(url, body=None, **headers):
    data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
    try:
        response = build_opener(ProxyHandler({})).open(
            Request(url, data, {"Content-Type": "application/json"} | headers)
        )
    except HTTPError as error:
        return error.code, error.read().decode()
    return response.status, json.load(response)


def json_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]

import json
import subprocess
import sys

from programs import eventually

from pcompanion.core.rejects import Reject
from pcompanion.core.settings import Settings
from pcompanion.streams.state import reject_file
from pcompanion.streams.state.store import Table, reading, writing

WRITER = """
import itertools, os, sys
import json
from pcompanion.streams.state.store import writing
from pcompanion.core.rejects import Reject
from pcompanion.streams.state import reject_file
from pcompanion.core.settings import Settings
from pcompanion.streams.state.store import Table, writing

with writing(Settings(state=sys.argv[1])) as store:
    for serial in itertools.count(1):
        with store.batch() as batch:
            batch.put(Table.LISTS, (serial % 200).to_bytes(2), serial.to_bytes(8) + os.urandom(20_000))
            batch.set_fact("serial", serial)
        if serial % 50 == 0:
            store.flush()
        if serial == 200:
            open(sys.argv[1] + "/full", "w").close()
"""


def test_a_reader_beside_a_flushing_writer_misses_no_commit(tmp_path):
    def assert_whole(store):
        latest = store.fact("serial")
        serials = sorted(int.from_bytes(value[:8]) for _, value in store.scan(Table.LISTS))
        assert serials == list(range(latest - 199, latest + 1))

    with subprocess.Popen([sys.executable, "-P", "-c", WRITER, tmp_path]) as writer:
        try:
            eventually((tmp_path / "full").exists)
            for _ in range(100):
                with reading(Settings(state=tmp_path)) as store:
                    assert_whole(store)
                    store.catch_up()
                    assert_whole(store)
        finally:
            writer.kill()


def test_the_rejects_take_bounded_room_and_the_latest_stay(tmp_path, monkeypatch):
    monkeypatch.setattr(reject_file, "MOST_BYTES", 1000)
    for number in range(200):
        reject_file.append_rejects(tmp_path, [Reject(f"line {number}", "a cause", {})])
    origins = [json.loads(line)["origin"] for line in reject_file.kept_rejects(tmp_path)]
    assert origins == [f"line {number}" for number in range(200 - len(origins), 200)]
    assert 1000 < sum(path.stat().st_size for path in tmp_path.iterdir()) < 2200


def test_a_new_state_folder_is_its_owners_alone(tmp_path):
    with writing(Settings(state=tmp_path / "shop")) as store:
        assert store.folder.stat().st_mode & 0o077 == 0

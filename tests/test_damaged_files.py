"""Whatever file of a state is damaged, the store gives the same rows, or refuses and changes nothing."""

import re
import shutil
import subprocess
from random import Random

import pytest
from damage import find_newest_file, flip_byte, read_all_files, truncate_file

from pcompanion.core.errors import DamagedStateError, PCompanionError
from pcompanion.core.settings import Settings
from pcompanion.streams.state.backup import salvage_state
from pcompanion.streams.state.store import Table, reading, writing

KEY_COUNT = 50
COMMITS_PER_STAGE = 30
FILE_PATTERNS = [
    "*.log",
    "*.log",
    "*.sst",
    "*.sst",
    "MANIFEST-*",
    "MANIFEST-*",
    "CURRENT",
    "OPTIONS-*",
    "*.json",
    "ACK*",
]
TRIAL_COUNT = 24


def make_commit(number):
    """The key that commit `number` writes, its value, and the key that it deletes."""
    random = Random(number)
    written, deleted = random.sample(range(KEY_COUNT), 2)
    return bytes([written]), random.randbytes(random.choice([20, 200, 4000])), bytes([deleted])


def compute_expected_rows(commit_count):
    rows = {}
    for written, value, deleted in map(make_commit, range(commit_count)):
        rows[written] = value
        rows.pop(deleted, None)
    return commit_count, rows


def write_commits(store, count=COMMITS_PER_STAGE):
    first = store.fact("commit_count", 0)
    for number in range(first, first + count):
        written, value, deleted = make_commit(number)
        with store.batch() as batch:
            batch.put(Table.SESSIONS, written, value)
            batch.delete(Table.SESSIONS, deleted)
            batch.set_fact("commit_count", number + 1)


def read_rows(store):
    return store.fact("commit_count", 0), dict(store.scan(Table.SESSIONS))


def load_rows(state_directory, open_store=reading, **options):
    with open_store(Settings(state=state_directory), **options) as store:
        return read_rows(store)


def build_states(root, cluster=None):
    """By name, directories that all hold 3 stages of commits. A copy of an open one is what `kill -9` leaves."""
    settings = Settings(state=root / "closed")
    with writing(settings, cluster) as store:
        write_commits(store)
    with writing(settings, cluster) as store:
        write_commits(store)
        shutil.copytree(settings.state, root / "killed during a flush")
        store._db.flush()
        write_commits(store)
        shutil.copytree(settings.state, root / "killed")
    # The earlier MANIFEST and WAL, with the next WAL and a table that the MANIFEST does not list yet.
    for pattern in ("*.log", "*.sst", "ACKNOWLEDGED"):
        for path in (root / "killed" / "db").glob(pattern):
            shutil.copy(path, root / "killed during a flush" / "db")
    return {path.name: path for path in root.iterdir()}


EXPECTED_ROWS = compute_expected_rows(3 * COMMITS_PER_STAGE)
each_ending = pytest.mark.parametrize("ending", ["closed", "killed", "killed during a flush"])
with_and_without_record = pytest.mark.parametrize("has_record", [True, False], ids=["current", "release 0.1.0"])


@pytest.fixture(scope="module")
def states(tmp_path_factory):
    return build_states(tmp_path_factory.mktemp("states"))


def copy_state(source, target, has_record=True):
    shutil.rmtree(target, ignore_errors=True)
    return shutil.copytree(source, target, ignore=None if has_record else shutil.ignore_patterns("ACKNOWLEDGED"))


def damage_random_file(state_directory, random):
    paths = [path for pattern in FILE_PATTERNS for path in sorted((state_directory / "db").glob(pattern))]
    path = random.choice(paths)
    size = path.stat().st_size
    kind = random.choice(["flip", "flip", "truncate", "truncate", "delete"]) if size else "delete"
    if kind == "delete":
        path.unlink()
        return path, kind
    offset = random.choice([random.randrange(size), random.randrange(max(size - 100, 0), size)])
    if kind == "flip":
        flip_byte(path, offset, random.choice([0xFF, 1 << random.randrange(8)]))
    else:
        truncate_file(path, offset)
    return path, kind


def is_refused(state_directory, damaged_path, open_store):
    """Asserts that the rows are the expected ones otherwise."""
    files_before = read_all_files(state_directory)
    try:
        assert load_rows(state_directory, open_store) == EXPECTED_ROWS
    except DamagedStateError as error:
        is_unknown_wal = damaged_path.suffix == ".log" and not damaged_path.exists() and "*.log" in str(error)
        assert damaged_path.name in str(error) or is_unknown_wal
        assert read_all_files(state_directory) == files_before
        return True
    return False


@each_ending
@with_and_without_record
def test_random_damage_gives_the_same_rows_or_a_refusal_that_changes_nothing(states, tmp_path, ending, has_record):
    assert load_rows(copy_state(states[ending], tmp_path / "state", has_record), writing) == EXPECTED_ROWS
    refusal_count = 0
    for seed in range(TRIAL_COUNT):
        state_directory = copy_state(states[ending], tmp_path / "state", has_record)
        last_wal_path = find_newest_file(state_directory, "*.log")
        path, kind = damage_random_file(state_directory, Random(f"{ending} {has_record} {seed}"))
        print(seed, kind, path.name)
        if not has_record and path == last_wal_path and kind != "flip" and any(path.parent.glob("*.log")):
            continue  # the files are those of an earlier crash
        is_refused(state_directory, path, reading)
        refusal_count += is_refused(state_directory, path, writing)
    assert refusal_count > TRIAL_COUNT // 4


@each_ending
def test_salvage_gives_the_rows_of_an_earlier_commit_or_refuses(states, tmp_path, ending):
    commit_counts = set()
    for seed in range(TRIAL_COUNT // 2):
        state_directory = copy_state(states[ending], tmp_path / "state")
        path, _ = damage_random_file(state_directory, Random(seed))
        files_before = read_all_files(state_directory)
        try:
            salvage_state(Settings(state=state_directory), tmp_path / f"salvaged-{seed}")
        except PCompanionError as error:
            assert "No consistent state can be salvaged" in str(error)
            assert path.suffix != ".log"
            assert not (tmp_path / f"salvaged-{seed}").exists()
        else:
            commit_count, rows = load_rows(tmp_path / f"salvaged-{seed}")
            assert (commit_count, rows) == compute_expected_rows(commit_count)
            commit_counts.add(commit_count)
        assert read_all_files(state_directory) == files_before
    assert len(commit_counts) > 1


@with_and_without_record
def test_a_corrupt_length_in_the_last_wal_block_is_not_taken_for_a_torn_write(tmp_path, has_record):
    with writing(Settings(state=tmp_path / "source")) as store:
        write_commits(store, 3)
        state_directory = copy_state(store.folder, tmp_path / "state", has_record)
    wal_path = find_newest_file(state_directory, "*.log")
    flip_byte(wal_path, 5, 0x40)  # the high byte of the first record's length
    assert is_refused(state_directory, wal_path, reading)
    assert is_refused(state_directory, wal_path, writing)


@pytest.mark.parametrize("pattern", ["*.log", "MANIFEST-*"])
def test_a_record_type_on_which_rocksdb_loops_is_refused(states, tmp_path, pattern):
    state_directory = copy_state(states["killed"], tmp_path / "state")
    path = find_newest_file(state_directory, pattern)
    second_record_offset = 7 + int.from_bytes(path.read_bytes()[4:6], "little")
    flip_byte(path, second_record_offset + 6, 4)  # a full record becomes a recyclable one
    assert is_refused(state_directory, path, writing)
    if pattern == "*.log":
        assert load_rows(state_directory, salvage=True) == compute_expected_rows(2 * COMMITS_PER_STAGE + 1)


def test_a_table_with_corrupt_properties_is_named_and_no_other(states, tmp_path):
    state_directory = copy_state(states["killed"], tmp_path / "state")
    intact_path, path = sorted((state_directory / "db").glob("*.sst"))
    flip_byte(path, path.read_bytes().rindex(b"key.largest.seqno"))
    with pytest.raises(DamagedStateError, match=path.name) as refusal:
        load_rows(state_directory)
    assert intact_path.name not in str(refusal.value)


def test_a_deleted_wal_is_named(states, tmp_path):
    state_directory = copy_state(states["killed"], tmp_path / "state")
    wal_path = find_newest_file(state_directory, "*.log")
    wal_path.unlink()
    with pytest.raises(DamagedStateError, match=f"{wal_path} is missing"):
        load_rows(state_directory)


@pytest.mark.parametrize("content", [None, b"", b"MANIFEST-999999\n"])
def test_the_advised_command_repairs_current(states, tmp_path, content):
    state_directory = copy_state(states["killed"], tmp_path / "the state")
    current_path = state_directory / "db" / "CURRENT"
    current_path.unlink()
    if content is not None:
        current_path.write_bytes(content)
    with pytest.raises(DamagedStateError) as refusal:
        load_rows(state_directory, writing)
    subprocess.run(["sh", "-c", re.search("`(echo .*?)`", str(refusal.value))[1]], check=True)
    assert load_rows(state_directory, writing) == EXPECTED_ROWS


@pytest.mark.parametrize(
    ("has_record", "tear"),
    [(True, "truncated"), (False, "truncated"), (True, "zeros"), (True, "garbage"), (True, "recyclable type")],
)
def test_a_torn_last_write_is_harmless(tmp_path, has_record, tear):
    with writing(Settings(state=tmp_path / "source")) as store:
        write_commits(store)
        before_write = copy_state(store.folder, tmp_path / "before", has_record)
        with store.batch(is_derived=True) as batch:
            batch.put(Table.SESSIONS, b"never acknowledged", Random(0).randbytes(40_000))
        wal_data = find_newest_file(store.folder, "*.log").read_bytes()
    wal_size = find_newest_file(before_write, "*.log").stat().st_size
    for size in [wal_size + 3, wal_size + 7, *Random(0).sample(range(wal_size, len(wal_data)), 3), len(wal_data) - 1]:
        state_directory = copy_state(before_write, tmp_path / "state")
        tails = {"truncated": b"", "zeros": bytes(len(wal_data) - size), "garbage": Random(size).randbytes(500)}
        tails["recyclable type"] = bytes([5]) * 500
        find_newest_file(state_directory, "*.log").write_bytes(wal_data[:size] + tails[tear])
        with reading(Settings(state=state_directory)) as reader:
            for _ in range(2):
                reader.catch_up()
                assert read_rows(reader) == compute_expected_rows(COMMITS_PER_STAGE)
            with writing(Settings(state=state_directory)) as store:
                for commit_count in range(COMMITS_PER_STAGE + 1, COMMITS_PER_STAGE + 4):
                    write_commits(store, 1)
                    reader.catch_up()
                    assert read_rows(reader) == compute_expected_rows(commit_count)


@pytest.mark.parametrize("byte_count", [1, 60, 512])
def test_a_torn_last_sector_loses_no_acknowledged_commit(states, tmp_path, byte_count):
    state_directory = copy_state(states["killed"], tmp_path / "state")
    truncate_file(find_newest_file(state_directory, "*.log"), -byte_count)
    assert load_rows(state_directory) == EXPECTED_ROWS
    assert load_rows(state_directory, writing) == EXPECTED_ROWS


@pytest.mark.parametrize("pattern", ["*.log", "*.sst", "MANIFEST-*"])
def test_a_following_reader_refuses_damage_to_what_it_has_not_read_yet(tmp_path, pattern):
    settings = Settings(state=tmp_path)
    with writing(settings) as store, reading(settings) as reader:
        reader.catch_up()
        write_commits(store)
        if pattern != "*.log":
            store._db.flush()
        path = find_newest_file(tmp_path, pattern)
        truncate_file(path, -600 if pattern == "*.log" else -60)
        with pytest.raises(DamagedStateError, match=path.name):
            reader.catch_up()


@each_ending
def test_a_workers_copy_opens_as_of_an_earlier_commit_or_is_moved_aside(tmp_path, caplog, ending):
    """The offsets commit with the rows, so a worker reads from the topics whatever followed that commit."""
    (tmp_path / "states").mkdir()
    source = build_states(tmp_path / "states", "cluster id")[ending]
    rebuild_count = 0
    for seed in range(TRIAL_COUNT // 2):
        state_directory = copy_state(source, tmp_path / "state")
        damage_random_file(state_directory, Random(seed))
        files_before = read_all_files(state_directory / "db")
        caplog.clear()
        commit_count, rows = load_rows(state_directory, writing, cluster="cluster id")
        assert (commit_count, rows) == compute_expected_rows(commit_count)
        if commit_count == 0:
            rebuild_count += 1
            [quarantine_directory] = state_directory.glob("damaged-db-*")
            assert str(quarantine_directory) in caplog.text
            assert sorted(read_all_files(quarantine_directory).values()) == sorted(files_before.values())
    assert rebuild_count


def test_a_worker_does_not_move_a_damaged_embedded_state_aside(states, tmp_path):
    state_directory = copy_state(states["closed"], tmp_path / "state")
    table_path = find_newest_file(state_directory, "*.sst")
    truncate_file(table_path, -1)
    assert is_refused(state_directory, table_path, lambda settings: writing(settings, "cluster id"))

"""Read-only opens that prove that a state's RocksDB holds every commit. They change no file.

A read-only open verifies the MANIFEST's checksums and that each listed table has its size. Two more checks cover what
RocksDB accepts silently. Each write takes one sequence number, so the writes in the tables plus those replayed from
the WALs must equal the last sequence number, and that number must reach the one that was acknowledged.
"""

import errno
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rocksdict import DBRecoveryMode, Rdict, ReadOptions

from pcompanion.core.errors import DamagedStateError, PCompanionError
from pcompanion.streams.state import database_files as files
from pcompanion.streams.state.commit_record import CommitRecord, get_commit_record_path, read_commit_record
from pcompanion.streams.state.rocks import (
    find_unreadable_tables,
    open_read_only,
    open_tables_only,
    rocksdb_errors,
    scratch_folder,
)

OPEN_ATTEMPTS = 100
SCAN_READAHEAD_BYTES = 2 << 20


def has_database(state_directory: Path) -> bool:
    """False only if no writer got as far as creating one. RocksDB would replace one that has lost CURRENT."""
    has_data_files = (
        files.list_wal_paths(state_directory)
        or files.list_table_paths(state_directory)
        or get_commit_record_path(state_directory).exists()
    )
    # CURRENT is checked last, since a writer creates it before those files.
    return bool(has_data_files) or files.get_current_path(state_directory).exists()


def open_verified(state_directory: Path) -> Rdict:
    """Open the state as it stands now. A failure counts only if no writer changed the set of files meanwhile."""
    for _ in range(OPEN_ATTEMPTS):
        file_set = files.get_file_set(state_directory)
        try:
            return _open_and_verify(state_directory)
        except PCompanionError, FileNotFoundError:
            if files.get_file_set(state_directory) == file_set:
                raise
    raise PCompanionError(
        f"Cannot open {state_directory}: its files keep changing. Try again when less is being written."
    )


def verify_all_blocks(state_directory: Path) -> None:
    """Also verify the checksum of every table block. A writer does so first, since its open deletes files."""
    read_options = ReadOptions()
    read_options.fill_cache(False)  # type: ignore[call-arg]  # the stub lacks the parameter
    read_options.set_readahead_size(SCAN_READAHEAD_BYTES)
    cursor = open_verified(state_directory).iter(read_options)
    cursor.seek_to_first()
    while cursor.valid():
        cursor.next()
    with rocksdb_errors(f"Cannot read {state_directory}", state_directory):
        cursor.status()


def open_intact_prefix(state_directory: Path) -> Rdict:
    """Open the state as of the last commit before any that is lost."""
    _verify_current_file(state_directory)
    tables = _open_verified_tables(state_directory, keeps_files_open=True)
    database = _open_wal_prefixes(state_directory)
    return tables if _count_skipped_writes(database, tables.latest_sequence_number()) else database


def _open_wal_prefixes(state_directory: Path) -> Rdict:
    """Replay copies of the WALs that end before any record on which RocksDB would loop."""
    with rocksdb_errors(f"Cannot open {state_directory}", state_directory), scratch_folder() as wal_directory:
        for path in files.list_wal_paths(state_directory):
            Path(wal_directory, path.name).write_bytes(path.read_bytes()[: files.find_recyclable_record(path)])
        return open_read_only(state_directory, DBRecoveryMode.point_in_time(), wal_directory)


def _open_and_verify(state_directory: Path) -> Rdict:
    """Lower bounds are read before the open, so that a writer's further commits can only help to meet them."""
    _verify_current_file(state_directory)
    record = read_commit_record(state_directory)
    if record:
        expected_sequence_number = record.sequence_number
        recovery_mode = DBRecoveryMode.point_in_time()  # whatever follows the acknowledged commits may be torn
    else:
        expected_sequence_number = files.read_largest_table_sequence_number(state_directory)
        recovery_mode = DBRecoveryMode.tolerate_corrupted_tail_records()  # only an incomplete last record may be
    flushed_sequence_number = _open_verified_tables(state_directory).latest_sequence_number()
    if record and files.find_recyclable_wal_records(state_directory):  # a torn write's bytes may have that type
        database = _open_wal_prefixes(state_directory)
    else:
        with _check_log_files(state_directory, *files.list_wal_paths(state_directory)):
            database = open_read_only(state_directory, recovery_mode)
    skipped_write_count = _count_skipped_writes(database, flushed_sequence_number)
    lost_write_count = skipped_write_count + max(expected_sequence_number - database.latest_sequence_number(), 0)
    if lost_write_count:
        suspects = _list_suspects(state_directory, record, flushed_sequence_number)
        if skipped_write_count or not record:
            suspects.append(f"a write-ahead log {files.get_database_directory(state_directory)}/*.log is missing")
        causes = ", or ".join(suspects)
        raise DamagedStateError(state_directory, f"{lost_write_count:,} committed writes are lost, because {causes}")
    if not record:
        _verify_wal_files(state_directory)
    return database


def _open_verified_tables(state_directory: Path, keeps_files_open: bool = False) -> Rdict:
    with _check_log_files(state_directory, files.get_manifest_path(state_directory)):
        return open_tables_only(state_directory, keeps_files_open)


def _verify_current_file(state_directory: Path) -> None:
    current_path = files.get_current_path(state_directory)
    manifest_path = files.get_manifest_path(state_directory)
    if manifest_path != current_path and manifest_path.exists():
        return
    manifest_names = sorted(path.name for path in current_path.parent.glob("MANIFEST-*"))
    if not manifest_names:
        missing_path = current_path.with_name("MANIFEST-*") if manifest_path == current_path else manifest_path
        raise DamagedStateError(state_directory, f"{missing_path} is missing")
    repair_command = f"echo {manifest_names[-1]} > {shlex.quote(str(current_path))}"
    raise DamagedStateError(
        state_directory, f"{current_path} is missing or corrupt, which `{repair_command}` repairs without loss"
    )


def _count_skipped_writes(database: Rdict, flushed_sequence_number: int) -> int:
    """A read-only instance replays all WALs into one memtable."""
    replayed_count = database.property_int_value("rocksdb.num-entries-active-mem-table") or 0
    return max(database.latest_sequence_number() - flushed_sequence_number - replayed_count, 0)


def _verify_wal_files(state_directory: Path) -> None:
    """What can be told of the last WAL without a commit record."""
    directory = files.get_database_directory(state_directory)
    # RocksDB writes OPTIONS once the first WAL exists, and never deletes the last WAL.
    was_opened = any(directory.glob("OPTIONS-*")) or files.list_table_paths(state_directory)
    wal_paths = files.list_wal_paths(state_directory)
    if was_opened and not wal_paths:
        raise DamagedStateError(state_directory, f"the write-ahead log {directory}/*.log is missing")
    for path in wal_paths:
        if files.has_corrupt_record_length(path):
            raise DamagedStateError(state_directory, f"{path} has a record with a corrupt length")


def _list_suspects(state_directory: Path, record: CommitRecord | None, flushed_sequence_number: int) -> list[str]:
    suspects = []
    has_unlisted_table = files.read_largest_table_sequence_number(state_directory) > flushed_sequence_number
    if has_unlisted_table:
        suspects.append(f"{files.get_manifest_path(state_directory)} is truncated or corrupt")
    if record and not (recorded_path := files.get_wal_path(state_directory, record.wal_number)).exists():
        suspects.append(f"{recorded_path} is missing")
    return suspects + [f"{path} is truncated or corrupt" for path in files.list_wal_paths(state_directory)]


@contextmanager
def _check_log_files(state_directory: Path, *paths: Path) -> Iterator[None]:
    """Surrounds an open that reads the WALs or the MANIFEST in `paths`. RocksDB's errors do not always name a file."""
    for path in paths:
        if (offset := files.find_recyclable_record(path)) is not None:
            raise DamagedStateError(state_directory, f"{path} has a record with a corrupt type at offset {offset}")
    with rocksdb_errors(f"Cannot open {state_directory}", state_directory):
        try:
            yield
        except Exception as error:
            if _is_environment_failure(error):
                raise
            # An error about a table's properties names the MANIFEST in place of the table.
            table_paths = (
                [] if ".sst" in str(error) else find_unreadable_tables(files.list_table_paths(state_directory))
            )
            names = " and ".join(map(str, [*table_paths, *paths]))
            raise DamagedStateError(state_directory, f"while reading {names}, RocksDB reports: {error}") from error


def _is_environment_failure(error: Exception) -> bool:
    """Such as a lack of space, permission or file descriptors, reported by Python, rocksdict or RocksDB."""
    message = str(error)
    if isinstance(error, OSError) or "(os error " in message:
        return True
    return message.startswith("IO error") and os.strerror(errno.ENOENT) not in message

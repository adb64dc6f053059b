"""Opening a state folder's RocksDB, alone or beside its writer, and saying what went wrong."""

import errno
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from rocksdict import AccessType, BlockBasedOptions, DBCompressionType, DBRecoveryMode, Options, Rdict

from pcompanion.core.errors import DamagedStateError, PCompanionError
from pcompanion.core.temporary_directory import SHARED_MEMORY_DIRECTORY
from pcompanion.streams.state.database_files import get_database_directory

FEW_OPEN_FILES = 20  # the least that RocksDB accepts
NO_ROOM = [os.strerror(number) for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


@contextmanager
def open_alone(folder: Path) -> Iterator[Rdict]:
    options = _options()
    # By default a write or a flush waits for background work to catch up, which on a full disk it never does.
    options.set_level_zero_slowdown_writes_trigger(2**30)
    options.set_level_zero_stop_writes_trigger(2**30)
    options.set_soft_pending_compaction_bytes_limit(0)
    options.set_hard_pending_compaction_bytes_limit(0)
    options.set_max_write_buffer_number(16)
    options.set_max_log_file_size(1 << 20)  # of RocksDB's own diary, which would grow for as long as `serve` runs
    with rocksdb_errors(f"Cannot open {folder}", folder):
        db = _open_database(folder, options, AccessType.read_write())
    try:
        yield db
    except BaseException:
        with suppress(Exception):  # after a failed write it fails too, and would hide the cause
            db.close()
        raise
    with rocksdb_errors(f"Cannot write to {folder}", folder):
        db.close()  # flushes, so that readers have no log to replay


def open_read_only(state_directory: Path, recovery_mode: DBRecoveryMode, wal_directory: str = "") -> Rdict:
    """By default the WALs are those beside the tables."""
    options = _options()
    options.set_wal_dir(wal_directory)
    options.set_wal_recovery_mode(recovery_mode)
    return _open_database(state_directory, options, AccessType.read_only())


def open_tables_only(state_directory: Path, keeps_files_open: bool = False) -> Rdict:
    """Open read-only and replay no WAL, which gives the state as of the last flush."""
    options = _options()
    if not keeps_files_open:
        options.set_max_open_files(FEW_OPEN_FILES)
        options.set_skip_stats_update_on_db_open(True)
    with scratch_folder() as empty_directory:
        options.set_wal_dir(empty_directory)
        return _open_database(state_directory, options, AccessType.read_only())


def open_secondary(state_directory: Path) -> Rdict:
    # RocksDB needs the directory only to start its info log. Removing it at once leaves nothing behind after a kill.
    with rocksdb_errors(f"Cannot open {state_directory}", state_directory), scratch_folder() as log_directory:
        return _open_database(state_directory, _options(), AccessType.secondary(log_directory))


def find_unreadable_tables(table_paths: list[Path]) -> list[Path]:
    """rocksdict opens a single table only to ingest it, which for an intact one fails later, with another error."""
    unreadable_paths = []
    with scratch_folder() as directory, closing(Rdict(directory, _options())) as scratch_database:
        for path in table_paths:
            try:
                scratch_database.ingest_external_file([str(path)])
            except Exception as error:
                if "External file version not found" not in str(error):
                    unreadable_paths.append(path)
    return unreadable_paths


def _open_database(state_directory: Path, options: Options, access_type: AccessType) -> Rdict:
    # Unless the column family is named, rocksdict takes its options from the OPTIONS file.
    return Rdict(str(get_database_directory(state_directory)), options, {"default": options}, access_type)


def scratch_folder() -> TemporaryDirectory[str]:
    try:
        return TemporaryDirectory(prefix="pcompanion-")
    except OSError:  # the usual place may be on the disk that is full
        return TemporaryDirectory(prefix="pcompanion-", dir=SHARED_MEMORY_DIRECTORY)


def _options() -> Options:
    options = Options(raw_mode=True)
    options.create_if_missing(True)
    options.set_compression_type(DBCompressionType.lz4())
    tables = BlockBasedOptions()
    tables.set_bloom_filter(10, False)  # most sessions that are looked up are new
    options.set_block_based_table_factory(tables)
    options.set_memtable_whole_key_filtering(True)
    options.set_memtable_prefix_bloom_ratio(0.02)
    options.set_max_open_files(-1)  # a reader holds its files open, so the writer's compactions cannot take them away
    options.set_write_buffer_size(32 << 20)
    options.add_compact_on_deletion_collector_factory(1000, 100, 0.0)  # so that expired days leave the disk
    options.set_keep_log_file_num(2)
    return options


@contextmanager
def rocksdb_errors(doing: str, state_directory: Path) -> Iterator[None]:
    try:
        yield
    except DamagedStateError:
        raise
    except Exception as error:  # rocksdict raises nothing more specific
        if str(error).startswith("Corruption"):
            raise DamagedStateError(state_directory, f"RocksDB reports: {error}") from error
        if cause := next((words for words in NO_ROOM if words in str(error)), None):
            advice = "What was stored is safe. Make room, and run the command again."
            raise PCompanionError(f"{doing}: {cause}. {advice}") from error
        raise PCompanionError(f"{doing}: {error}") from error

"""A state folder: one RocksDB, in which a key's first byte names its table. docs/formats.md lists them."""

import logging
import os
import string
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from enum import Enum
from itertools import batched
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec
from filelock import FileLock, Timeout
from rocksdict import Rdict, WriteBatch, WriteOptions

from pcompanion.core.errors import DamagedStateError, PCompanionError, UsageError
from pcompanion.core.settings import REMEMBERED, Settings
from pcompanion.streams.state.commit_record import CommitRecorder, get_commit_record_path
from pcompanion.streams.state.database_files import find_recyclable_wal_records, get_database_directory
from pcompanion.streams.state.integrity import has_database, open_intact_prefix, open_verified, verify_all_blocks
from pcompanion.streams.state.permissions import PRIVATE_DIRECTORY_MODE, make_state_private
from pcompanion.streams.state.reader import SecondaryReader
from pcompanion.streams.state.rocks import open_alone, rocksdb_errors

log = logging.getLogger(__name__)

FORMAT = 5
MIGRATED_FROM = "migrated_from"  # a fact, during a migration: the format that the tables still have
DELETE_BATCH_SIZE = 100_000
# Deleting this key, which no table has, pads the WAL by a sector after each acknowledged commit. A torn last sector
# then holds none of that commit.
WAL_PADDING_KEY = bytes(512)


class FolderInUse(PCompanionError):
    pass


class Table(bytes, Enum):
    FACTS = b"f"
    NAMES = b"n"
    PRODUCTS = b"p"
    SIGHTINGS = b"g"
    MATCHES = b"a"
    SOLD = b"b"
    UNKNOWN_IDS = b"k"
    RULES = b"u"
    SESSIONS = b"S"
    SESSION_DAYS = b"D"
    ORDERS = b"O"
    REFUNDS = b"R"
    SHOPPERS = b"H"
    EDGES = b"E"
    MODEL = b"m"
    LISTS = b"l"
    CHANGES = b"c"


# The first bytes of every format's keys.
TABLE_PREFIXES = [letter.encode() for letter in string.ascii_letters]


def day_key(day: int) -> bytes:
    """Four bytes that sort as the days do, those before 1970 included."""
    return (int(day) + 2**31).to_bytes(4)


def day_of(key: bytes) -> int:
    return int.from_bytes(key[:4]) - 2**31


class Batch:
    """Writes that land together or not at all."""

    def __init__(self) -> None:
        self.writes = WriteBatch(raw_mode=True)

    def put(self, table: bytes, key: bytes, value: bytes) -> None:
        self.writes.put(table + key, value)

    def delete(self, table: bytes, key: bytes) -> None:
        self.writes.delete(table + key)

    def set_fact(self, name: str, value: object) -> None:
        self.put(Table.FACTS, name.encode(), msgspec.json.encode(value))


class Store:
    def __init__(self, db: Rdict, folder: Path, settings: Settings, is_a_copy: bool = False) -> None:
        """A copy of a cluster's topics may lose its last commits in a power cut: it reads them again."""
        self._db, self.folder, self.settings, self._is_a_copy = db, folder, settings, is_a_copy
        self._commit_recorder: CommitRecorder | None = None
        self._secondary_reader = SecondaryReader(folder)

    def get(self, table: Table, key: bytes) -> bytes | None:
        with rocksdb_errors(f"Cannot read {self.folder}", self.folder):
            return self._db.get(table + key)

    def get_many(self, table: Table, keys: list[bytes]) -> list[bytes | None]:
        with rocksdb_errors(f"Cannot read {self.folder}", self.folder):
            found: Any = self._db.get([table + key for key in keys])
        return found

    def scan(self, table: bytes, start: bytes = b"", end: bytes | None = None) -> Iterator[tuple[bytes, bytes]]:
        """The table's rows in order, from the key `start` up to, but without, the key `end`."""
        stop = _end_of(table) if end is None else table + end
        cursor = self._db.iter()
        cursor.seek(table + start)
        while cursor.valid() and (key := cursor.key()) < stop:
            yield key[1:], cursor.value()
            cursor.next()
        with rocksdb_errors(f"Cannot read {self.folder}", self.folder):
            cursor.status()  # a failed read would otherwise look like the table's end

    def fact(self, name: str, default: Any = None) -> Any:
        value = self.get(Table.FACTS, name.encode())
        return default if value is None else msgspec.json.decode(value)

    @contextmanager
    def batch(self, is_derived: bool = False) -> Iterator[Batch]:
        """Commits on leaving, durably unless it is a copy. Reads do not see the batch before that.

        `is_derived` marks rows that are recomputed after a crash, or are only statistics.
        Losing them from the WAL's tail is not damage.
        """
        batch = Batch()
        yield batch
        if not batch.writes.is_empty():
            options = WriteOptions()
            options.sync = not self._is_a_copy  # rocksdict holds the interpreter while it waits
            with rocksdb_errors(f"Cannot write to {self.folder}", self.folder):
                self._db.write(batch.writes, options)
                if self._commit_recorder and not is_derived:
                    self._commit_recorder.record_commit(self._db.latest_sequence_number())
                    self._db.delete(WAL_PADDING_KEY)

    @contextmanager
    def record_commits(self) -> Iterator[None]:
        """Keep the commit record up to date, by which the next open detects lost commits."""
        self._commit_recorder = CommitRecorder(self.folder, self._db.latest_sequence_number())
        with closing(self._commit_recorder):
            try:
                yield
            finally:
                self._commit_recorder = None

    def clear_table(self, table: bytes) -> None:
        """Delete every row of `table`, in several commits."""
        for keys in batched((key for key, _ in self.scan(table)), DELETE_BATCH_SIZE, strict=False):
            with self.batch() as batch:
                for key in keys:
                    batch.delete(table, key)

    def flush(self) -> None:
        """Writes recent deletions out, upon which RocksDB reclaims the room in the background."""
        with rocksdb_errors(f"Cannot write to {self.folder}", self.folder):
            self._db.flush(wait=False)

    def compact(self) -> None:
        """Reclaims the room of all deleted rows now."""
        with rocksdb_errors(f"Cannot write to {self.folder}", self.folder):
            self._db.compact_range(None, None)

    def catch_up(self) -> None:
        """Lets a reader see what the writer has committed since."""
        self._db = self._secondary_reader.catch_up()


@contextmanager
def writing(settings: Settings, cluster: str | None = None) -> Iterator[Store]:
    """Opens or makes the state folder, for this process alone. A worker names its `cluster`."""
    folder = _folder(settings)
    if folder.is_file():
        raise UsageError(f"{folder} is a file, and --state needs a folder.")
    folder.mkdir(PRIVATE_DIRECTORY_MODE, parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / "lock", timeout=0.2))  # outlasts a look by `is_in_use`
        except Timeout:
            raise FolderInUse(
                f"Another pcompanion process is using {folder}. Only one may write to a state folder: "
                "stop it first, or send the records to it. `recommend`, `export` and `tail` work meanwhile."
            ) from None
        _verify_before_writing(folder, is_a_copy=cluster is not None)
        make_state_private(folder)
        store = Store(stack.enter_context(open_alone(folder)), folder, settings, is_a_copy=cluster is not None)
        if store.fact("format") is None:
            with store.batch() as batch:
                batch.set_fact("format", FORMAT)
                batch.set_fact("settings", settings.to_store())
                batch.set_fact("cluster", cluster)
        if (maker := store.fact("cluster")) != cluster:
            owner = f"a worker of {'another' if cluster else 'a'} Kafka cluster" if maker else "the embedded mode"
            raise PCompanionError(f"{folder} holds other state: it was made by {owner}. Give another --state folder.")
        if cluster is None:  # a worker's commits are not synced, so none is acknowledged
            stack.enter_context(store.record_commits())
        _adopt_stored_settings(store)
        if _needs_migration(store):
            _import_migration().migrate_state(store)
        if cluster is None:  # a cluster keeps its own, for all workers
            with store.batch() as batch:
                batch.set_fact("list_settings", store.settings.model_dump(include=set(REMEMBERED)))
        yield store


@contextmanager
def reading(settings: Settings, as_stored: bool = False, salvage: bool = False) -> Iterator[Store]:
    """The state as it stands now, whether or not another process is writing to it.

    A state of an earlier release is migrated first, unless it is read `as_stored`.
    With `salvage`, it is the state as of the last commit before any damage.
    """
    with _open_for_reading(settings, salvage) as store:
        if as_stored or not _needs_migration(store):
            yield store
            return
        if store.fact("cluster"):
            raise PCompanionError(f"{store.folder} is a worker's state of an earlier release. Start the worker on it.")
    try:
        with writing(settings.without_list_settings()):
            pass
    except FolderInUse:
        raise PCompanionError(
            f"{settings.state} must be migrated to state format {FORMAT}, and another process is using it. "
            "Stop that process if it is of an earlier release. Otherwise wait until it has migrated the state."
        ) from None
    with _open_for_reading(settings, salvage) as store:
        yield store


@contextmanager
def _open_for_reading(settings: Settings, salvage: bool) -> Iterator[Store]:
    folder = _folder(settings)
    if not has_database(folder):
        raise _no_state(folder)
    store = Store(open_intact_prefix(folder) if salvage else open_verified(folder), folder, settings)
    try:
        if store.fact("format") is None:  # the first writer has got no further
            raise DamagedStateError(folder, "no commit precedes the damage") if salvage else _no_state(folder)
        _adopt_stored_settings(store)
        yield store
    finally:
        del store._db, store._secondary_reader  # `close` would try to flush, which a reader may not


def is_in_use(folder: Path) -> bool:
    try:
        with FileLock(folder / "lock", blocking=False):
            return False
    except Timeout:
        return True


def _verify_before_writing(state_directory: Path, is_a_copy: bool) -> None:
    """A worker's copy can lose any unsynced write in a power cut, so a damaged one is moved aside and rebuilt."""
    try:
        if has_database(state_directory):
            verify_all_blocks(state_directory)
            for wal_path, offset in find_recyclable_wal_records(state_directory).items():
                os.truncate(wal_path, offset)  # verified to follow the last acknowledged commit
    except DamagedStateError as error:
        if not is_a_copy or get_commit_record_path(state_directory).exists():  # only the embedded mode has one
            raise
        make_state_private(state_directory)
        quarantine_directory = state_directory / f"damaged-db-{time.time_ns()}"
        get_database_directory(state_directory).rename(quarantine_directory)
        log.warning(
            "The state in %s is damaged: %s. It is being rebuilt from the topics. You may delete %s, its old files.",
            state_directory,
            error.cause,
            quarantine_directory,
        )


def _no_state(folder: Path) -> PCompanionError:
    return PCompanionError(f"There is no state in {folder}. Run `pcompanion ingest --state {folder} ...` first.")


def _end_of(table: bytes) -> bytes:
    return bytes([table[0] + 1])


def _folder(settings: Settings) -> Path:
    if settings.state is None:
        raise UsageError("Give --state DIR, the folder in which pcompanion keeps its state.")
    return settings.state


def _needs_migration(store: Store) -> bool:
    return store.fact("format") != FORMAT or store.fact(MIGRATED_FROM) is not None


def _import_migration() -> ModuleType:
    """A migration recounts, so it needs the stages above this module. Importing them takes about a second."""
    from pcompanion.streams import state_migration

    return state_migration


def _adopt_stored_settings(store: Store) -> None:
    if (stored_format := store.fact("format")) != FORMAT:  # planning raises for a format that no release wrote
        _import_migration().STATE_FORMAT.plan_migration(stored_format, str(store.folder))
    store.settings = store.settings.with_stored(store.fact("settings"), str(store.folder))
    given, remembered = store.settings.model_fields_set, store.fact("list_settings", {})
    store.settings = store.settings.model_copy(update={name: remembered[name] for name in remembered.keys() - given})

"""A verified view of a state's RocksDB, which can follow the writer of another process."""

from contextlib import suppress
from pathlib import Path

from rocksdict import Rdict

from pcompanion.core.errors import PCompanionError
from pcompanion.streams.state.commit_record import read_commit_record
from pcompanion.streams.state.database_files import FileSet, find_recyclable_wal_records, get_file_set
from pcompanion.streams.state.integrity import open_verified
from pcompanion.streams.state.rocks import open_secondary, rocksdb_errors


class SecondaryReader:
    """A secondary instance skips missing tables silently, so it only follows the WAL of a verified set of files."""

    def __init__(self, state_directory: Path) -> None:
        self._state_directory = state_directory
        self._secondary: Rdict | None = None
        self._file_set: FileSet | None = None

    def catch_up(self) -> Rdict:
        """Return a database that has every commit acknowledged before this call."""
        record = read_commit_record(self._state_directory)
        if (secondary := self._replay_wal(record.sequence_number if record else 0)) is not None:
            return secondary
        self._secondary = None
        self._file_set = get_file_set(self._state_directory)
        verified = open_verified(self._state_directory)
        if find_recyclable_wal_records(self._state_directory):
            return verified
        with suppress(PCompanionError):  # it rejects a torn write, and fails during a flush. The next call retries
            self._secondary = open_secondary(self._state_directory)
        return verified

    def _replay_wal(self, expected_sequence_number: int) -> Rdict | None:
        if self._secondary is None:
            return None
        try:
            with rocksdb_errors(f"Cannot read {self._state_directory}", self._state_directory):
                self._secondary.try_catch_up_with_primary()
        except PCompanionError:  # `open_verified` decides whether this is damage
            return None
        is_complete = self._secondary.latest_sequence_number() >= expected_sequence_number
        return self._secondary if is_complete and get_file_set(self._state_directory) == self._file_set else None

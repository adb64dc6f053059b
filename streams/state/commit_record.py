"""The file `db/ACKNOWLEDGED`: a lower bound on the RocksDB sequence number that the state must reach.

RocksDB treats a truncated WAL or MANIFEST as a torn write, and opens without the lost commits. This file tells the two
apart. It is written after the commit is durable, so a crash can leave it too low but never too high.
"""

import os
import struct
import time
import zlib
from pathlib import Path
from typing import NamedTuple

from pcompanion.core.durable import replacing
from pcompanion.core.errors import DamagedStateError
from pcompanion.streams.state.database_files import (
    get_database_directory,
    get_file_number,
    get_file_size,
    get_wal_path,
    list_wal_paths,
)

FILE_NAME = "ACKNOWLEDGED"
READ_ATTEMPTS = 5
READ_RETRY_SECONDS = 0.02
_FIELDS = struct.Struct("<QQ")


class CommitRecord(NamedTuple):
    sequence_number: int
    wal_number: int  # of the WAL that received the commit, so that an error can name a deleted one

    def encode(self) -> bytes:
        fields = _FIELDS.pack(*self)
        return fields + zlib.crc32(fields).to_bytes(4, "little")


def get_commit_record_path(state_directory: Path) -> Path:
    return get_database_directory(state_directory) / FILE_NAME


def read_commit_record(state_directory: Path) -> CommitRecord | None:
    """Return None if there is no file: release 0.1.0 and Kafka workers write none."""
    path = get_commit_record_path(state_directory)
    for _ in range(READ_ATTEMPTS):
        try:
            data = path.read_bytes()
        except FileNotFoundError:
            return None
        if len(data) >= _FIELDS.size and (record := CommitRecord(*_FIELDS.unpack_from(data))).encode() == data:
            return record
        time.sleep(READ_RETRY_SECONDS)  # a read that overlaps the writer's `pwrite` is not atomic
    raise DamagedStateError(state_directory, f"{path} fails its checksum")


class CommitRecorder:
    """Overwrites the record in place, which needs no disk space and fits in one sector. Only `close` syncs it."""

    def __init__(self, state_directory: Path, sequence_number: int) -> None:
        self._state_directory = state_directory
        self._wal_path = get_wal_path(state_directory, 0)
        self._wal_size = 0
        path = get_commit_record_path(state_directory)
        with replacing(path) as file:
            file.write(self._encode_record(sequence_number))
        self._descriptor = os.open(path, os.O_WRONLY)

    def record_commit(self, sequence_number: int) -> None:
        os.pwrite(self._descriptor, self._encode_record(sequence_number), 0)

    def close(self) -> None:
        try:
            os.fsync(self._descriptor)
        finally:
            os.close(self._descriptor)

    def _encode_record(self, sequence_number: int) -> bytes:
        """One `stat` per commit: only a WAL that has not grown can have been replaced before the commit."""
        wal_size = get_file_size(self._wal_path)
        if wal_size <= self._wal_size:
            self._wal_path = max(list_wal_paths(self._state_directory), key=get_file_number, default=self._wal_path)
            wal_size = get_file_size(self._wal_path)
        self._wal_size = wal_size
        return CommitRecord(sequence_number, get_file_number(self._wal_path)).encode()

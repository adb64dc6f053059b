"""The files of a state directory's RocksDB, and the few facts that are read from them without RocksDB."""

import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

WAL_BLOCK_BYTES = 32_768
TABLE_TRAILER_BYTES = 4096  # holds the properties block, which is not compressed
_WAL_HEADER = struct.Struct("<IHB")  # masked CRC32C, payload length, record type
_RECYCLABLE_RECORD_TYPES = frozenset({5, 6, 7, 8, 11})
# The property `rocksdb.key.largest.seqno`, whose first word is prefix-compressed. Its value is a varint.
_LARGEST_SEQUENCE_NUMBER = re.compile(rb"key\.largest\.seqno([\x80-\xff]{0,9}[\x00-\x7f])")

FileSet = tuple[frozenset[str], str, int]


def get_database_directory(state_directory: Path) -> Path:
    return state_directory / "db"


def get_current_path(state_directory: Path) -> Path:
    return get_database_directory(state_directory) / "CURRENT"


def get_manifest_path(state_directory: Path) -> Path:
    """The file that CURRENT names. It is CURRENT itself if that is missing or names no MANIFEST."""
    current_path = get_current_path(state_directory)
    with suppress(FileNotFoundError):
        if match := re.fullmatch(rb"(MANIFEST-\d+)\n", current_path.read_bytes()):
            return current_path.with_name(match[1].decode())
    return current_path


def get_wal_path(state_directory: Path, wal_number: int) -> Path:
    return get_database_directory(state_directory) / f"{wal_number:06}.log"


def get_file_number(path: Path) -> int:
    return int(path.stem)


def get_file_size(path: Path) -> int:
    """Return 0 for a file that RocksDB has deleted."""
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def list_wal_paths(state_directory: Path) -> list[Path]:
    return _list_numbered_paths(state_directory, "log")


def list_table_paths(state_directory: Path) -> list[Path]:
    return _list_numbered_paths(state_directory, "sst")


def get_file_set(state_directory: Path) -> FileSet:
    """A value that changes with every flush, compaction, deletion and reopening by the writer."""
    manifest_path = get_manifest_path(state_directory)
    return frozenset(_list_file_names(state_directory)), manifest_path.name, get_file_size(manifest_path)


def read_largest_table_sequence_number(state_directory: Path) -> int:
    """Over all complete table files, including those that the MANIFEST does not list."""
    largest = 0
    for path in list_table_paths(state_directory):
        with suppress(FileNotFoundError), path.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - TABLE_TRAILER_BYTES, 0))
            for varint in _LARGEST_SEQUENCE_NUMBER.findall(file.read())[-1:]:
                largest = max(largest, sum((byte & 0x7F) << 7 * index for index, byte in enumerate(varint)))
    return largest


def find_recyclable_record(log_path: Path) -> int | None:
    """Return the offset of the first record of a WAL or MANIFEST whose type says that the file is recycled.

    No file is, so the type is corrupt. RocksDB 9.8 loops forever on such a record, before it verifies the checksum.
    """
    with suppress(FileNotFoundError), log_path.open("rb") as file:
        block_offset = 0
        while block := file.read(WAL_BLOCK_BYTES):
            for offset, _, _, record_type in _parse_record_headers(block):
                if record_type in _RECYCLABLE_RECORD_TYPES:
                    return block_offset + offset
            if len(block) < WAL_BLOCK_BYTES:  # what a writer appends next would not start at a block boundary
                break
            block_offset += WAL_BLOCK_BYTES
    return None


def find_recyclable_wal_records(state_directory: Path) -> dict[Path, int]:
    """Return the result of `find_recyclable_record` for each WAL that has one."""
    paths = list_wal_paths(state_directory)
    return {path: offset for path in paths if (offset := find_recyclable_record(path)) is not None}


def has_corrupt_record_length(wal_path: Path) -> bool:
    """Whether a record extends past the end of the file although its checksum matches a shorter payload.

    RocksDB takes any such record in the last block for a torn write, and drops it with all that follow.
    """
    with wal_path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 1, 0) // WAL_BLOCK_BYTES * WAL_BLOCK_BYTES)
        block = file.read(WAL_BLOCK_BYTES)
    for offset, checksum, length, _ in _parse_record_headers(block):
        payload_offset = offset + _WAL_HEADER.size
        if payload_offset + length > len(block):
            return _has_prefix_with_checksum(block[payload_offset - 1 :], checksum)  # it covers the type too
    return False


def _parse_record_headers(block: bytes) -> Iterator[tuple[int, int, int, int]]:
    """Yield each record's offset, checksum, payload length and type."""
    offset = 0
    while offset + _WAL_HEADER.size <= len(block):
        checksum, length, record_type = _WAL_HEADER.unpack_from(block, offset)
        yield offset, checksum, length, record_type
        offset += _WAL_HEADER.size + length


def _has_prefix_with_checksum(data: bytes, masked_checksum: int) -> bool:
    rotated = (masked_checksum - 0xA282EAD8) % 2**32
    expected = (rotated >> 17 | rotated << 15) % 2**32 ^ 0xFFFFFFFF
    register = 0xFFFFFFFF
    for byte in data:
        register ^= byte
        for _ in range(8):
            register = register >> 1 ^ (register & 1) * 0x82F63B78
        if register == expected:
            return True
    return False


def _list_numbered_paths(state_directory: Path, extension: str) -> list[Path]:
    names = [name for name in _list_file_names(state_directory) if re.fullmatch(rf"[0-9]+\.{extension}", name)]
    return [get_database_directory(state_directory) / name for name in sorted(names)]


def _list_file_names(state_directory: Path) -> list[str]:
    try:
        return [path.name for path in get_database_directory(state_directory).iterdir()]
    except FileNotFoundError, NotADirectoryError:
        return []

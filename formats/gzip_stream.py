"""Decompresses a gzip stream within the expansion limit."""

import gzip
import io
from collections.abc import Buffer
from typing import BinaryIO, cast

from pcompanion.formats.expansion import check_expansion

MAX_GZIP_RATIO = 500  # deflate reaches 413 on one line of over 16 bytes that is repeated


def open_gzip(compressed: BinaryIO, file: str) -> io.BufferedReader:
    return io.BufferedReader(_LimitedGzipReader(compressed, file))


class _CountingReader:
    """Counts the bytes read, since a pipe has no position."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.byte_count = 0

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        self.byte_count += len(data)
        return data


class _LimitedGzipReader(io.RawIOBase):
    def __init__(self, compressed: BinaryIO, file: str) -> None:
        self._file = file
        self._compressed = _CountingReader(compressed)
        self._decompressed = gzip.GzipFile(fileobj=cast(BinaryIO, self._compressed), mode="rb")
        self._byte_count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        size = self._decompressed.readinto(buffer)
        self._byte_count += size
        check_expansion(
            self._file, self._compressed.byte_count, self._byte_count, "Decompress it first.", MAX_GZIP_RATIO
        )
        return size

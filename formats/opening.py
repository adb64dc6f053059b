"""A file, standard input or what is in memory, as a stream of bytes. A gzipped file is unpacked."""

import gzip
import io
import os
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO

import polars as pl

from pcompanion.core.errors import PCompanionError, UsageError
from pcompanion.formats.gzip_stream import open_gzip

PARQUET, ZIP, OLD_EXCEL, GZIP = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b"
Source = str | bytes | pl.DataFrame  # a file's path, a text file's content, or a table


@dataclass(frozen=True)
class Opened:
    stream: BinaryIO
    magic: bytes  # its first four bytes, or none if it may only be text
    share_read: Callable[[], float]


def name_of(path: str) -> str:
    return "standard input" if path == "-" else path


def can_be_read_twice(source: Source) -> bool:
    return not isinstance(source, str) or (source != "-" and Path(source).is_file())


def opened(source: Source) -> AbstractContextManager[Opened]:
    if isinstance(source, str):
        return _opened_file(source)
    stream, magic = (io.BytesIO(source), b"") if isinstance(source, bytes) else (_as_parquet(source), PARQUET)
    return nullcontext(Opened(stream, magic, lambda: 0))


def _as_parquet(frame: pl.DataFrame) -> BinaryIO:
    if objects := [name for name, dtype in frame.schema.items() if dtype == pl.Object]:
        raise UsageError(f"The column {objects[0]} holds Python objects. Make it text, or drop it.")
    frame = frame.cast({pl.Int128: pl.String, pl.UInt128: pl.String})  # which PyArrow cannot read
    try:
        frame.write_parquet(stream := io.BytesIO(), compression="uncompressed", statistics=False)
    except pl.exceptions.PolarsError as error:
        raise UsageError(f"The frame has a column that cannot be read: {error}") from error
    return stream


@contextmanager
def _opened_file(path: str) -> Iterator[Opened]:
    """Failures to read, until it is left, are given their cause."""
    try:
        with ExitStack() as stack:
            raw = stack.enter_context(open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-"))
            size = os.fstat(raw.fileno()).st_size if raw.seekable() else 0
            stream: Any = stack.enter_context(open_gzip(raw, name_of(path))) if raw.peek(2).startswith(GZIP) else raw
            magic = stream.peek(4)[:4]
            if magic in (PARQUET, ZIP) and (stream is not raw or not size):  # their index is at the end
                shutil.copyfileobj(stream, stream := stack.enter_context(TemporaryFile()))
            yield Opened(stream, magic, lambda: min(1.0, raw.tell() / size) if size else 0)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise PCompanionError(f"{name_of(path)} is damaged or cut short, and cannot be unpacked: {error}") from error
    except OSError as error:
        raise PCompanionError(f"Cannot read {name_of(path)}: {error.strerror or error}") from error

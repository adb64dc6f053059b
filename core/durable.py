"""Files that are whole, or grow by whole lines, whatever cuts a write short."""

import mmap
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from pcompanion.core.errors import PCompanionError

PRIVATE_FILE_MODE = 0o600


def append_lines(path: Path, lines: bytes) -> None:
    """Returns once the lines are durable. Only one process may append at a time. A new file is private."""
    try:
        _drop_half_line(path)  # which a kill may have left
        with open(path, "ab", opener=partial(os.open, mode=PRIVATE_FILE_MODE)) as file:
            file.write(lines)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        with suppress(OSError):
            _drop_half_line(path)
        raise PCompanionError(f"Cannot write {path}: {error.strerror}") from error


def _drop_half_line(path: Path) -> None:
    with suppress(FileNotFoundError), path.open("r+b") as file:
        if file.seek(0, os.SEEK_END):
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
                end = text.rfind(b"\n") + 1
            file.truncate(end)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once it is whole."""
    target = path.resolve()  # a link keeps pointing at the export
    # Not tempfile, whose files only their owner may read.
    draft = target.with_name(f".pcompanion-{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())  # else a power cut could leave a part under the final name
        draft.replace(target)
    except OSError as error:
        raise PCompanionError(f"Cannot write {path}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def sync_directory(directory: Path) -> None:
    """Make the entries of `directory` durable."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

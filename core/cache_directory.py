"""Chooses the directory of Numba's cache. Numba unpickles and runs what it finds there, so it must be private."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path
from tempfile import TemporaryFile

from pcompanion.core.temporary_directory import SHARED_MEMORY_DIRECTORY

_ROOT_USER_ID = 0
_WRITABLE_BY_OTHERS = stat.S_IWGRP | stat.S_IWOTH


def find_cache_directory() -> Path | None:
    """Creates and returns the first candidate that is writable and safe. None means that nothing can be cached."""
    name = _hash_installation()
    # The operator chose NUMBA_CACHE_DIR, and whoever can write to __pycache__ can replace the bytecode anyway.
    for trusted_directory in filter(None, [os.environ.get("NUMBA_CACHE_DIR"), Path(__file__).with_name("__pycache__")]):
        with suppress(OSError):
            return _create_writable_directory(Path(trusted_directory, f"pcompanion-{name}").absolute())
    for parent in _list_untrusted_parents():
        with suppress(OSError):
            parent.mkdir(mode=0o700, exist_ok=True)
            directory = parent.resolve() / f"pcompanion-{os.geteuid()}-{name}"
            if all(map(_is_protected, directory.parents)) and _is_private(_create_writable_directory(directory)):
                return directory
    return None


def _hash_installation() -> str:
    """Changes with any installed file. Numba checks only a function's own file, and not those whose code it inlines."""
    records = "".join(distribution.read_text("RECORD") or "" for distribution in distributions(name="pcompanion"))
    return hashlib.sha256(records.encode()).hexdigest()[:16]


def _list_untrusted_parents() -> Iterator[Path]:
    if os.name != "posix":  # the checks need POSIX owners and modes
        return
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (Path's may raise)
    for parent in (user_cache, os.environ.get("TMPDIR", ""), "/tmp", SHARED_MEMORY_DIRECTORY):
        if Path(parent).is_absolute():
            yield Path(parent)


def _create_writable_directory(directory: Path) -> Path:
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    TemporaryFile(dir=directory).close()
    return directory


def _is_protected(directory: Path) -> bool:
    """Whether other users are unable to rename or replace this user's entries in `directory`."""
    status = directory.lstat()
    has_safe_mode = not status.st_mode & _WRITABLE_BY_OTHERS or bool(status.st_mode & stat.S_ISVTX)
    return status.st_uid in (_ROOT_USER_ID, os.geteuid()) and has_safe_mode


def _is_private(directory: Path) -> bool:
    status = directory.lstat()
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and not status.st_mode & _WRITABLE_BY_OTHERS

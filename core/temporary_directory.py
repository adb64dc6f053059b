"""Provides a temporary directory in a read-only container, where only shared memory is writable."""

import os
import tempfile

SHARED_MEMORY_DIRECTORY = "/dev/shm"


def ensure_temporary_directory() -> None:
    """Sets TMPDIR, which libraries and child processes read too, if `tempfile` finds no writable directory."""
    try:
        tempfile.gettempdir()
    except FileNotFoundError:
        os.environ["TMPDIR"] = SHARED_MEMORY_DIRECTORY

"""Keeps other users out of a state directory, which may have been created beforehand with any mode."""

import logging
import stat
from pathlib import Path

from pcompanion.streams.state import reject_file
from pcompanion.streams.state.database_files import get_database_directory

log = logging.getLogger(__name__)

DUTIES = "duties"  # the subdirectory of a worker's state that holds its partitions and its training copy
PRIVATE_DIRECTORY_MODE = 0o700
GROUP_AND_OTHER_BITS = stat.S_IRWXG | stat.S_IRWXO


def make_state_private(state_directory: Path) -> None:
    """The entries are private by themselves, since the directory may be another user's, as a mounted volume is."""
    if not state_directory.stat().st_mode & stat.S_ISVTX:  # one like /tmp is shared on purpose
        _restrict_to_owner(state_directory)
    database_directory = get_database_directory(state_directory)
    database_directory.mkdir(PRIVATE_DIRECTORY_MODE, exist_ok=True)
    names = ("lock", DUTIES, reject_file.NAME, reject_file.OLDER_NAME)
    for path in (database_directory, *(state_directory / name for name in names)):
        if not _restrict_to_owner(path) and state_directory.stat().st_mode & GROUP_AND_OTHER_BITS:
            log.warning("Other users may read %s, and its mode cannot be changed. Run `chmod go=` as its owner.", path)


def _restrict_to_owner(path: Path) -> bool:
    """Return whether `path` is now private or absent."""
    try:
        mode = stat.S_IMODE(path.stat().st_mode)
        if mode & GROUP_AND_OTHER_BITS:
            path.chmod(mode & ~GROUP_AND_OTHER_BITS)
    except FileNotFoundError:
        return True
    except OSError:  # another owner, or a file system without modes
        return False
    return True

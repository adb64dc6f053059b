"""A copy of a state folder as it stood at one instant, made beside whatever is writing to it."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from pcompanion.core.durable import sync_directory
from pcompanion.core.errors import DamagedModelError, DamagedStateError, PCompanionError, UsageError
from pcompanion.core.settings import Settings
from pcompanion.streams.state.store import TABLE_PREFIXES, Store, reading, writing

log = logging.getLogger(__name__)

BYTES_AT_ONCE = 4 << 20


def back_up(settings: Settings, target: Path, salvage: bool = False) -> None:
    """A RocksDB checkpoint can be made only by the writer's process, so the rows are copied from a reader.

    They include the mark that lists are behind, upon which the copy's first use brings them up to date.
    A state of an earlier release is copied in its format, so that a backup is never changed by being restored.
    """
    with reading(settings, as_stored=True, salvage=salvage) as source:
        if source.fact("cluster"):
            raise UsageError(f"{source.folder} is a Kafka worker's folder. Its state is in the cluster: use --kafka.")
        if target.resolve().is_relative_to(source.folder.resolve()):
            raise UsageError(f"{target} is inside the state folder {source.folder}. Give a place outside it.")
        with new_folder(source.settings, target) as copy:
            _copy_rows(source, copy)
        _report_damaged_model(source)


def salvage_state(settings: Settings, target: Path) -> None:
    """Copy a damaged state as of the last commit before the damage. The source is not changed."""
    try:
        back_up(settings, target, salvage=True)
    except DamagedStateError as error:
        raise PCompanionError(
            f"No consistent state can be salvaged: {error.cause}. Restore a backup, or ingest all records into an "
            "empty directory."
        ) from error
    log.warning("%s lacks every commit that followed the damage. Ingest those records again.", target)


def _report_damaged_model(source: Store) -> None:
    """The copy is still made, since its records are intact and a rollback repairs it."""
    from pcompanion.streams.state.stored_models import stored_model  # loads Numba

    try:
        stored_model(source)
    except DamagedModelError as error:
        log.warning("%s This applies to the copy too.", error)


@contextmanager
def new_folder(settings: Settings, target: Path) -> Iterator[Store]:
    """An empty state folder, which gets its name only once it is filled and on disk."""
    if os.path.lexists(target):
        raise PCompanionError(f"{target} exists already, and a backup overwrites nothing. Give a new name.")
    try:
        with TemporaryDirectory(prefix=".pcompanion-", suffix=".tmp", dir=target.parent) as hidden:
            draft = Path(hidden, target.name)
            with writing(settings.model_copy(update={"state": draft})) as store:
                yield store
            sync_directory(draft)
            draft.rename(target)  # fails if anything but an empty folder has taken the name meanwhile
        sync_directory(target.parent)
    except OSError as error:
        raise PCompanionError(f"Cannot write {target}: {error.strerror}") from error


def _copy_rows(source: Store, copy: Store) -> None:
    for table in TABLE_PREFIXES:
        for rows in _portions(source.scan(table)):
            with copy.batch() as batch:
                for key, value in rows:
                    batch.put(table, key, value)


def _portions(rows: Iterator[tuple[bytes, bytes]]) -> Iterator[list[tuple[bytes, bytes]]]:
    portion, size = [], 0
    for key, value in rows:
        portion.append((key, value))
        size += len(key) + len(value)
        if size >= BYTES_AT_ONCE:
            yield portion
            portion, size = [], 0
    yield portion

"""A state folder's rejects, as JSON Lines. A broken producer must not fill the disk that the counts are on."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from pcompanion.core.durable import append_lines, replacing

NAME, OLDER_NAME = "rejects.jsonl", "rejects.1.jsonl"
MOST_BYTES = 100_000_000


def append_rejects(folder: Path, rejects: Sequence[msgspec.Struct]) -> None:
    with suppress(FileNotFoundError):  # users may delete it at any time
        if (folder / NAME).stat().st_size >= MOST_BYTES:
            (folder / NAME).replace(folder / OLDER_NAME)
    append_lines(folder / NAME, msgspec.json.Encoder().encode_lines(rejects))


def rewrite_rejects[Reject](
    state_directory: Path, reject_type: type[Reject], convert: Callable[[Reject], Reject]
) -> None:
    """Replace each stored reject by `convert(reject)`. A line that is no reject, such as a torn one, is dropped."""
    for path in filter(Path.exists, (state_directory / OLDER_NAME, state_directory / NAME)):
        with path.open("rb") as lines, replacing(path) as converted:
            os.fchmod(converted.fileno(), 0o600)
            for line in lines:
                with suppress(msgspec.DecodeError, UnicodeError):
                    converted.write(msgspec.json.encode(convert(msgspec.json.decode(line, type=reject_type))) + b"\n")


def kept_rejects(folder: Path) -> Iterator[bytes]:
    for name in (OLDER_NAME, NAME):
        with suppress(FileNotFoundError), (folder / name).open("rb") as lines:
            yield from lines

"""A text file in blocks and in lines, both of bounded size."""

import io
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from pcompanion.core.checks import MAX_RECORD_BYTES
from pcompanion.formats.tables import BATCH_ROWS

_BLOCK_CHARACTERS, BATCH_CHARACTERS = 1_000_000, 32_000_000


def text_blocks(stream: BinaryIO, encoding: str | None) -> Iterator[str]:
    """Bytes that cannot be decoded stay, so that only their record is refused."""
    text = io.TextIOWrapper(stream, encoding=encoding or "utf-8", errors="surrogateescape")
    block = text.read(_BLOCK_CHARACTERS).removeprefix("\ufeff")
    while block:
        if encoding:
            block.encode(errors="surrogateescape")  # a few codecs give halves of characters, which are no text
        yield block
        block = text.read(_BLOCK_CHARACTERS)
    text.detach()


def line_batches(blocks: Iterable[str]) -> Iterator[list[str]]:
    """Lines without their ends. One that is over the limit loses its middle, and stays over it."""
    lines: list[str] = []
    rest, size = "", 0
    for block in blocks:
        *whole, rest = (rest[: MAX_RECORD_BYTES + 1] + block).split("\n")
        lines += whole
        size += len(block)
        while len(lines) >= BATCH_ROWS or (lines and size > BATCH_CHARACTERS):
            yield lines[:BATCH_ROWS]
            lines, size = lines[BATCH_ROWS:], 0
    if lines := lines + [rest] * bool(rest):
        yield lines

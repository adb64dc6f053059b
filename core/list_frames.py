"""Finished lists as columns."""

import io
from collections.abc import Iterable, Iterator
from itertools import islice

import polars as pl

_ENTRY = pl.Struct({"item_id": pl.String(), "type": pl.String(), "score": pl.Float64(), "reason": pl.String()})
LISTS = pl.Schema(
    {
        "item_id": pl.String(),
        "type": pl.String(),
        "complements": pl.List(_ENTRY),
        "model": pl.String(),
        "as_of": pl.String(),
    }
)
LISTS_AT_ONCE = 50_000


def lines_of_lists(lists: Iterable[bytes]) -> Iterator[bytes]:
    """Blocks of JSON Lines. Another writer of the topic may have put line breaks between a list's fields."""
    remaining = (text.replace(b"\n", b"") for text in lists)
    while chunk := list(islice(remaining, LISTS_AT_ONCE)):
        yield b"\n".join([*chunk, b""])


def frame_of(lines: bytes) -> pl.DataFrame:
    return pl.read_ndjson(io.BytesIO(lines), schema=LISTS)


def frame_of_entries(rows: Iterable[tuple[object, ...]]) -> pl.DataFrame:
    return pl.DataFrame(list(rows), dict(_ENTRY), orient="row")

"""Lists and edges as JSON Lines, CSV or Parquet, by the file's extension."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import polars as pl

from pcompanion.core.durable import replacing
from pcompanion.core.errors import UsageError
from pcompanion.core.list_frames import LISTS, frame_of, lines_of_lists
from pcompanion.formats.csv_escaping import encode_text_fields

_EDGES = pl.Schema({"source": pl.String(), "target": pl.String(), "relation": pl.String(), "count": pl.Int64()})


def export_format(path: Path) -> str:
    extension = path.suffix.lower()
    if extension not in (".jsonl", ".csv", ".parquet"):
        raise UsageError(f"Cannot tell what to write to {path}: the name must end in .jsonl, .csv or .parquet")
    return extension


def write_edges(frames: Iterable[pl.DataFrame], path: Path) -> int:
    extension, rows = export_format(path), 0

    def counted() -> Iterator[pl.DataFrame]:
        nonlocal rows
        for frame in frames:
            rows += frame.height
            yield frame.select(_EDGES.names()).cast(_EDGES)

    with replacing(path) as file:
        _write(counted(), _EDGES.to_frame(), extension, file)
    return rows


def write_lists(lists: Iterable[bytes], path: Path) -> int:
    extension, count = export_format(path), 0

    def chunks() -> Iterator[bytes]:
        nonlocal count
        for lines in lines_of_lists(lists):
            count += lines.count(b"\n")
            yield lines

    with replacing(path) as file:
        frames = map(frame_of, chunks())
        if extension == ".jsonl":
            file.writelines(chunks())
        elif extension == ".csv":
            _write(map(_entries, frames), _entries(LISTS.to_frame()), extension, file)
        else:
            _write(frames, LISTS.to_frame(), extension, file)
    return count


def _entries(lists: pl.DataFrame) -> pl.DataFrame:
    entry = pl.col("complements").struct
    ranked = lists.with_columns(rank=pl.int_ranges(1, pl.col("complements").list.len() + 1))
    return ranked.explode("complements", "rank", empty_as_null=True).select(
        "item_id",
        "rank",
        entry.field("item_id").alias("complement_id"),
        entry.field("type", "score", "reason"),
        "model",
        "as_of",
    )


def _write(frames: Iterable[pl.DataFrame], empty: pl.DataFrame, extension: str, file: BinaryIO) -> None:
    if extension == ".parquet":
        import pyarrow.parquet as pq  # slow to import

        with pq.ParquetWriter(file, empty.to_arrow().schema, compression="zstd") as writer:
            for frame in frames:
                writer.write_table(frame.to_arrow())
    elif extension == ".csv":
        empty.write_csv(file)
        for frame in frames:
            encode_text_fields(frame).write_csv(file, include_header=False, quote_style="never")
    else:
        for frame in frames:
            frame.write_ndjson(file)

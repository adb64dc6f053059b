"""Changes to the counts, and their form in RocksDB and in Kafka."""

import numpy as np
import pyarrow as pa

from pcompanion.core.compiled import loop
from pcompanion.core.edges import EDGE_FIELDS, REPEATED

_FIELDS, _TILE = len(EDGE_FIELDS), 512  # a tile of rows stays in the cache


Deltas = dict[int, np.ndarray]  # by day


def merge_deltas(first: Deltas, second: Deltas) -> Deltas:
    """Return the rows of both, by day. A pair may then have two rows in a day."""
    return first | {day: np.concatenate([first[day], rows]) if day in first else rows for day, rows in second.items()}


def compressed(rows: np.ndarray) -> bytes:
    """The size, then Zstandard of the rows' bytes laid out by position in the row: most of those runs are zeros."""
    planes = np.empty((4 * len(EDGE_FIELDS), len(rows)), np.uint8)
    _to_planes(np.ascontiguousarray(rows, np.int32).ravel(), planes)
    return planes.size.to_bytes(8) + pa.compress(planes.ravel(), "zstd", asbytes=True)


def expanded(value: bytes, has_repeated: bool = True) -> np.ndarray:
    """Blocks of topic format 5 lack the field REPEATED, which is then 0."""
    planes = np.frombuffer(pa.decompress(memoryview(value)[8:], int.from_bytes(value[:8]), "zstd"), np.uint8)
    if not has_repeated:
        planes = np.insert(planes.reshape(4 * (_FIELDS - 1), -1), [4 * REPEATED] * 4, 0, axis=0).ravel()
    rows = np.empty((len(planes) // (4 * len(EDGE_FIELDS)), len(EDGE_FIELDS)), np.int32)
    _from_planes(planes.reshape(4 * len(EDGE_FIELDS), -1), rows.ravel())
    return rows


@loop
def _to_planes(cells: np.ndarray, planes: np.ndarray) -> None:
    for start in range(0, planes.shape[1], _TILE):
        for field in range(_FIELDS):
            column = cells[start * _FIELDS + field :]
            for byte in range(4):
                plane = planes[4 * field + byte, start : start + _TILE]
                for row in range(len(plane)):
                    plane[row] = column[row * _FIELDS] >> 8 * byte


@loop
def _from_planes(planes: np.ndarray, cells: np.ndarray) -> None:
    for start in range(0, planes.shape[1], _TILE):
        for field in range(_FIELDS):
            column, first, end = cells[start * _FIELDS + field :], 4 * field, start + _TILE
            a, b = planes[first, start:end], planes[first + 1, start:end]
            c, d = planes[first + 2, start:end], planes[first + 3, start:end]
            for row in range(len(a)):
                column[row * _FIELDS] = a[row] | b[row] << 8 | c[row] << 16 | d[row] << 24

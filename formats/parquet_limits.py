"""Refuses a Parquet file that would decode to too much, and sizes the batches of any other."""

from collections.abc import Collection
from functools import partial
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from pcompanion.core.errors import PCompanionError
from pcompanion.formats.expansion import check_expansion
from pcompanion.formats.parquet_pages import SHORT_VALUE_BYTES, measure_pages
from pcompanion.formats.tables import BATCH_ROWS

EXEMPT_BYTES_PER_ROW = 1_000  # sorted or constant columns take almost no space, and are harmless in batches
MAX_LIST_ELEMENTS = 500_000  # in one batch
_BATCH_BYTES = 64_000_000
_NESTED_BATCH_ROWS = 10_000  # a tracker's row takes kilobytes
_ARROW_ELEMENT_BYTES = 12  # a list element's levels, and its offset or number
_PYTHON_ELEMENT_BYTES = 256  # the same as objects, so that an average batch has half of MAX_LIST_ELEMENTS at most
_REMEDY = "Shorten its values, or write it as CSV or JSON Lines."


def choose_batch_size(parquet: pq.ParquetFile, stream: BinaryIO, file: str, column_names: Collection[str]) -> int:
    """Returns how many rows to decode at once. Raises if these columns exceed the expansion limit."""
    check_size = partial(check_expansion, file, stream.seek(0, 2), remedy=_REMEDY)
    leaf_indexes = [
        index
        for index in range(parquet.metadata.num_columns)
        if any(f"{parquet.schema.column(index).path}.".startswith(f"{name}.") for name in column_names)
    ]
    is_nested = any(pa.types.is_nested(field.type) for field in parquet.schema_arrow if field.name in column_names)
    batch_size = _NESTED_BATCH_ROWS if is_nested else BATCH_ROWS
    total_bytes = 0
    total_rows = 0
    for row_group in map(parquet.metadata.row_group, range(parquet.num_row_groups)):
        row_count = max(row_group.num_rows, 1)
        total_rows += row_count
        check_size(total_rows)
        resident_bytes = 0  # that no batch size can divide
        row_bytes = 1.0
        for index in leaf_indexes:
            column = parquet.schema.column(index)
            pages = []
            for page in measure_pages(stream, row_group.column(index), column, check_size):
                total_bytes += max(page.value_bytes, page.buffer_bytes)
                check_size(total_bytes - EXEMPT_BYTES_PER_ROW * total_rows)
                pages.append(page)
            resident_bytes += max((page.buffer_bytes for page in pages), default=0)
            if column.max_repetition_level:  # one row may hold all values of the chunk
                value_bytes = sum(page.value_bytes for page in pages)
                value_count = sum(page.value_count for page in pages)
                resident_bytes += value_bytes + _ARROW_ELEMENT_BYTES * max(value_count - row_count, 0)
                row_bytes += (value_bytes + _PYTHON_ELEMENT_BYTES * value_count) / row_count
            elif pages:  # a few rows may hold all bytes of a page
                resident_bytes += max(0, *(page.value_bytes - SHORT_VALUE_BYTES * page.value_count for page in pages))
                row_bytes += max(page.value_bytes / max(page.value_count, 1) for page in pages)
            check_size(resident_bytes)
        batch_size = min(batch_size, max(1, int(_BATCH_BYTES / row_bytes)))
    return batch_size


def check_list_elements(batch: pa.RecordBatch, location: str) -> None:
    if sum(map(_count_list_elements, batch.columns)) > MAX_LIST_ELEMENTS:
        raise PCompanionError(
            f"{location}: the lists of the {batch.num_rows:,} rows from here have over {MAX_LIST_ELEMENTS:,} elements."
        )


def _count_list_elements(values: pa.Array) -> int:
    if pa.types.is_struct(values.type):
        return sum(map(_count_list_elements, values.flatten()))
    if pa.types.is_nested(values.type):
        return len(values.values) + _count_list_elements(values.values)
    return 0

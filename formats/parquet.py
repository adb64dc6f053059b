"""A Parquet file as tables of raw values."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import BinaryIO

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from pcompanion.core.errors import PCompanionError
from pcompanion.core.event_checks import Column
from pcompanion.core.events import MICROSECONDS_A_DAY
from pcompanion.formats.parquet_limits import check_list_elements, choose_batch_size
from pcompanion.formats.tables import Header, Table

_TICKS_A_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


def parquet_header(stream: BinaryIO, file: str, progress: Callable[[float], None]) -> Header:
    with _readable(file):
        parquet = pq.ParquetFile(stream)
        return Header(parquet.schema_arrow.names, partial(_tables, parquet, stream, file, progress))


def _tables(
    parquet: pq.ParquetFile,
    stream: BinaryIO,
    file: str,
    progress: Callable[[float], None],
    positions: Mapping[str, int],
    _: bool,
) -> Iterator[Table]:
    fields, done = {name: parquet.schema_arrow.field(at) for name, at in positions.items()}, 0
    column_names = list({one.name: None for one in fields.values()})
    try:
        batch_size = choose_batch_size(parquet, stream, file, column_names)
    except (pa.ArrowException, ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise PCompanionError(
            f"{file} is damaged or cut short, and cannot be read as Parquet: a page is invalid."
        ) from error
    with _readable(file):
        for batch in parquet.iter_batches(batch_size, columns=column_names):
            check_list_elements(batch, _origin(file, done)(0))
            yield Table({name: _column(batch[one.name]) for name, one in fields.items()}, _origin(file, done))
            done += batch.num_rows
            progress(done / parquet.metadata.num_rows)


@contextmanager
def _readable(file: str) -> Iterator[None]:
    try:
        yield
    except pa.ArrowException as error:
        raise PCompanionError(f"{file} is damaged or cut short, and cannot be read as Parquet: {error}") from error


def _origin(file: str, rows_before: int) -> Callable[[int], str]:
    return lambda row: f"{file}, row {rows_before + row + 1}"


def _column(values: pa.Array) -> Column:
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if pa.types.is_timestamp(values.type):  # stored in UTC, whatever zone it names
        return _datetimes(pl.Series(values.cast(pa.int64())), _TICKS_A_DAY[values.type.unit])
    if pa.types.is_date(values.type):
        return _datetimes(pl.Series(values.cast(pa.date32()).cast(pa.int32())), 1)
    if pa.types.is_integer(values.type) or pa.types.is_struct(values.type) or _is_list(values.type):
        return pl.Series(values)
    if values.type in (pa.string(), pa.large_string(), pa.string_view()):
        try:
            values.validate(full=True)
        except pa.ArrowInvalid:  # as bytes, only the rows that are not UTF-8 are refused
            return values.cast(pa.large_binary()).to_pylist()
        return pl.Series(values)
    # Pandas writes NaN for a missing value.
    return [None if value != value else value for value in values.to_pylist()]


def _is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind))


def _datetimes(ticks: pl.Series, ticks_a_day: int) -> Column:
    if ticks_a_day > MICROSECONDS_A_DAY:
        return (ticks // (ticks_a_day // MICROSECONDS_A_DAY)).cast(pl.Datetime("us"))
    # A wild value must stay wild, and not wrap round to a likely one.
    far = 10**7 * ticks_a_day
    return (ticks.cast(pl.Int64).clip(-far, far) * (MICROSECONDS_A_DAY // ticks_a_day)).cast(pl.Datetime("us"))

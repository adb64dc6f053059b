"""Measures the pages of a Parquet column chunk without decoding their values.

The footer's sizes do not tell: they leave out what dictionary, delta and run-length encoding save. Field ids and
constants are those of parquet.thrift in the Apache Parquet format.
"""

import io
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from pcompanion.formats.parquet_encodings import read_thrift_struct, sum_delta_integers, sum_dictionary_lengths

SHORT_VALUE_BYTES = 64  # if a dictionary has no longer value, its indexes are not decoded

_DATA_PAGE = 0
_DICTIONARY_PAGE = 2
_DATA_PAGE_V2 = 3
_DETAILS_FIELD_IDS = {_DATA_PAGE: 5, _DICTIONARY_PAGE: 7, _DATA_PAGE_V2: 8}  # by page type
_DICTIONARY_ENCODINGS = (2, 8)
_RLE = 3
_DELTA_BYTE_ARRAY = 7
_CODECS = {"SNAPPY": "snappy", "GZIP": "gzip", "BROTLI": "brotli", "ZSTD": "zstd", "LZ4": "lz4_raw"}


class PageSize(NamedTuple):
    value_count: int  # with nulls; 0 for a dictionary page
    buffer_bytes: int  # decompressed
    value_bytes: int  # decoded, at most


class _PageHeader:
    def __init__(self, fields: dict[int, Any]) -> None:
        self.page_type: int = fields[1]
        self.uncompressed_bytes: int = fields[2]
        self.compressed_bytes: int = fields[3]
        self.details: dict[int, Any] = fields.get(_DETAILS_FIELD_IDS.get(self.page_type, 0), {})
        self.value_count: int = self.details.get(1, 0)
        self.encoding: int | None = self.details.get(4 if self.page_type == _DATA_PAGE_V2 else 2)
        if min(self.uncompressed_bytes, self.compressed_bytes, self.value_count) < 0:
            raise ValueError("a page header has a negative size")


def measure_pages(stream: BinaryIO, chunk: Any, column: Any, check_size: Callable[[int], None]) -> Iterator[PageSize]:
    """`chunk` and `column` are PyArrow's metadata and schema. `check_size` is called before each allocation."""
    offset = chunk.data_page_offset
    if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < offset:
        offset = chunk.dictionary_page_offset
    lengths = np.zeros(0, np.int64)
    max_length = 0
    remaining_count = chunk.num_values
    while remaining_count > 0:
        stream.seek(offset)
        header = _PageHeader(read_thrift_struct(stream))
        offset = stream.tell() + header.compressed_bytes
        check_size(max(header.uncompressed_bytes, header.compressed_bytes, 8 * header.value_count))
        is_byte_array = column.physical_type == "BYTE_ARRAY"
        if header.page_type == _DICTIONARY_PAGE:
            if is_byte_array:
                lengths = _read_lengths(_read_values(stream, header, chunk, column), header.value_count)
                max_length = int(lengths.max(initial=0))
            yield PageSize(0, header.uncompressed_bytes, 0)
            continue

        if not is_byte_array:
            value_bytes = header.value_count * max(column.length, 0)
        elif header.encoding in _DICTIONARY_ENCODINGS and max_length <= SHORT_VALUE_BYTES:
            value_bytes = header.value_count * max_length
        elif header.encoding in _DICTIONARY_ENCODINGS:
            value_bytes = sum_dictionary_lengths(
                _read_values(stream, header, chunk, column), header.value_count, lengths
            )
        elif header.encoding == _DELTA_BYTE_ARRAY:
            prefix_bytes = sum_delta_integers(_read_values(stream, header, chunk, column), header.value_count)
            value_bytes = prefix_bytes + header.uncompressed_bytes
        else:
            value_bytes = header.uncompressed_bytes
        remaining_count -= header.value_count
        yield PageSize(header.value_count, header.uncompressed_bytes, value_bytes)


def _read_values(stream: BinaryIO, header: _PageHeader, chunk: Any, column: Any) -> BinaryIO:
    """Returns the decompressed page, positioned after its repetition and definition levels."""
    data = stream.read(header.compressed_bytes)
    if header.page_type == _DATA_PAGE_V2:  # its levels are not compressed
        level_bytes = header.details[5] + header.details[6]
        if not 0 <= level_bytes <= header.uncompressed_bytes:
            raise ValueError("a page header has an invalid size of levels")
        compression = chunk.compression if header.details.get(7, True) else "UNCOMPRESSED"
        return io.BytesIO(_decompress(data[level_bytes:], compression, header.uncompressed_bytes - level_bytes))
    page = io.BytesIO(_decompress(data, chunk.compression, header.uncompressed_bytes))
    if header.page_type == _DATA_PAGE:
        for max_level, encoding_field_id in ((column.max_repetition_level, 4), (column.max_definition_level, 3)):
            if max_level and header.details[encoding_field_id] == _RLE:
                page.seek(int.from_bytes(page.read(4), "little"), 1)
            else:
                page.seek((header.value_count * max_level.bit_length() + 7) // 8, 1)
    return page


def _decompress(data: bytes, compression: str, size: int) -> bytes:
    if compression == "UNCOMPRESSED" or not size:
        return data
    if compression in _CODECS:
        return bytes(pa.decompress(data, size, _CODECS[compression], asbytes=True))
    return _decompress_hadoop_lz4(data, size)  # PyArrow has no name for this codec


def _decompress_hadoop_lz4(data: bytes, size: int) -> bytes:
    """Hadoop puts both sizes before each block. Other writers give the same codec id to one bare block."""
    frames = io.BytesIO(data)
    blocks = []
    while sizes := frames.read(8):
        block = frames.read(int.from_bytes(sizes[4:]))
        blocks.append((block, int.from_bytes(sizes[:4])))
    if sum(block_size for _, block_size in blocks) != size:
        blocks = [(data, size)]
    return b"".join(_decompress(block, "LZ4", block_size) for block, block_size in blocks)


def _read_lengths(page: BinaryIO, value_count: int) -> np.ndarray:
    """Returns the lengths of a dictionary's values, each of which follows its length."""
    data = page.read()
    lengths = np.zeros(value_count, np.int64)
    offset = 0
    for index in range(value_count):
        lengths[index] = length = int.from_bytes(data[offset : offset + 4], "little")
        offset += 4 + length
        if offset > len(data):
            raise ValueError("a dictionary page is truncated")
    return lengths

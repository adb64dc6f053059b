"""Decoders for the three integer encodings that tell how large a Parquet page's values are. PyArrow exposes none."""

from typing import Any, BinaryIO

import numpy as np

_MAX_STRUCT_DEPTH = 10
_THRIFT_TRUE = 1
_THRIFT_FALSE = 2
_THRIFT_INTEGERS = (4, 5, 6)
_THRIFT_BINARY = 8
_THRIFT_STRUCT = 12
_BIT_VALUES = 1 << np.arange(32, dtype=np.int64)


def read_thrift_struct(stream: BinaryIO, depth: int = 0) -> dict[int, Any]:
    """Returns the fields of a page header, by id, from Thrift's compact protocol. Binary fields are skipped."""
    fields: dict[int, Any] = {}
    field_id = 0
    while header := stream.read(1)[0]:
        id_delta, field_type = divmod(header, 16)
        field_id = field_id + id_delta if id_delta else _read_zigzag(stream)
        if field_id in fields:
            raise ValueError("a page header repeats a field")
        if field_type in (_THRIFT_TRUE, _THRIFT_FALSE):
            fields[field_id] = field_type == _THRIFT_TRUE
        elif field_type in _THRIFT_INTEGERS:
            fields[field_id] = _read_zigzag(stream)
        elif field_type == _THRIFT_BINARY:
            stream.seek(_read_varint(stream), 1)
        elif field_type == _THRIFT_STRUCT and depth < _MAX_STRUCT_DEPTH:
            fields[field_id] = read_thrift_struct(stream, depth + 1)
        else:
            raise ValueError("a page header has a field of an unknown type")
    return fields


def sum_dictionary_lengths(stream: BinaryIO, value_count: int, lengths: np.ndarray) -> int:
    """Returns the total of `lengths` over at most `value_count` indexes in the RLE and bit-packing hybrid encoding."""
    bit_width = int.from_bytes(stream.read(1))
    total = 0
    while value_count > 0 and (header := _read_varint(stream)) > 1:
        run_length, is_bit_packed = divmod(header, 2)
        if is_bit_packed:
            count = min(8 * run_length, value_count)
            indexes = _unpack_bits(stream.read(run_length * bit_width), bit_width, count)
            total += int(lengths.take(indexes, mode="clip").sum())
        else:
            count = min(run_length, value_count)
            index = int.from_bytes(stream.read((bit_width + 7) // 8), "little")
            total += count * int(lengths[index])
        value_count -= count
    return total


def sum_delta_integers(stream: BinaryIO, max_count: int) -> int:
    """Returns the total of at most `max_count` 32-bit lengths in the DELTA_BINARY_PACKED encoding."""
    block_size = _read_varint(stream)
    miniblock_count = _read_varint(stream)
    remaining_count = min(_read_varint(stream), max_count) - 1
    value = _read_zigzag(stream)
    total = max(value, 0)
    while remaining_count > 0:
        if not block_size or block_size % (32 * miniblock_count):
            raise ValueError("a delta-encoded page has an invalid block size")
        min_delta = _read_zigzag(stream)
        bit_widths = stream.read(miniblock_count)
        if len(bit_widths) < miniblock_count:
            raise ValueError("a delta-encoded page is truncated")
        miniblock_size = block_size // miniblock_count
        for bit_width in bit_widths:
            if (count := min(miniblock_size, remaining_count)) <= 0:
                break
            deltas = _unpack_bits(stream.read(miniblock_size * bit_width // 8), bit_width, count) + min_delta
            values = (value + deltas.cumsum()).astype(np.uint32)  # deltas wrap around
            value = int(values[-1])
            total += int(values.sum())
            remaining_count -= count
    return total


def _unpack_bits(data: bytes, bit_width: int, count: int) -> np.ndarray:
    if bit_width > len(_BIT_VALUES):
        raise ValueError("a page has an invalid bit width")
    bits = np.unpackbits(np.frombuffer(data, np.uint8), count=count * bit_width, bitorder="little")
    return np.einsum("ij,j->i", bits.reshape(count, bit_width), _BIT_VALUES[:bit_width])


def _read_varint(stream: BinaryIO) -> int:
    """Returns 0 at the end of `stream`."""
    value = 0
    for shift in range(0, 70, 7):
        byte = int.from_bytes(stream.read(1))
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
    raise ValueError("an integer is over 10 bytes long")


def _read_zigzag(stream: BinaryIO) -> int:
    value = _read_varint(stream)
    return (value >> 1) ^ -(value & 1)

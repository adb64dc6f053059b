"""The records of a JSON file, as payloads with their line numbers: one a line, or indented, or in an array."""

import json
import re
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

import numpy as np

from pcompanion.core.checks import MAX_RECORD_BYTES
from pcompanion.core.errors import PCompanionError
from pcompanion.core.json_depth import MAX_JSON_DEPTH
from pcompanion.formats.lines import BATCH_CHARACTERS
from pcompanion.formats.tables import BATCH_ROWS

Payloads = tuple[list[bytes], Sequence[int]]

_BATCH_CONTAINERS = 250_000  # objects and arrays: 3 bytes of JSON may become an event or a reject
_BETWEEN = re.compile(r"[\s,\[\]]*")
_skim = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode  # only to find where a record ends


def json_lines(batches: Iterator[list[str]]) -> Iterator[Payloads]:
    first = 1
    for lines in batches:
        numbers = [number for number, line in enumerate(lines, first) if line and not line.isspace()]
        yield [_as_bytes(lines[number - first]) for number in numbers], numbers
        first += len(lines)


def json_documents(blocks: Iterator[str], file: str) -> Iterator[Payloads]:
    """After a broken record nothing says where the next begins, so the file is refused from there on."""
    payloads: list[bytes] = []
    numbers: list[int] = []
    text, start, line, size = "", 0, 1, 0
    open_array_count = 0
    while True:
        begin = between.end() if (between := _BETWEEN.match(text, start)) else start
        open_array_count += text.count("[", start, begin) - text.count("]", start, begin)
        line, start = line + text.count("\n", start, begin), begin
        try:
            end = _skim(text, start)[1]
        except json.JSONDecodeError, RecursionError:
            if len(text) - start <= MAX_RECORD_BYTES and (block := next(blocks, None)):
                text, start = text[start:] + block, 0
                continue
            yield payloads, numbers
            if start < len(text):
                raise PCompanionError(
                    f"{file}, line {line}: the record that starts here is not valid JSON, is over 1 MB, or is nested "
                    f"over {MAX_JSON_DEPTH:,} levels deep. Nothing after it was read."
                ) from None
            if open_array_count > 0:
                raise PCompanionError(f"{file} is truncated: its JSON array is not closed at line {line}.") from None
            return
        payloads.append(_as_bytes(text[start:end]))
        numbers.append(line)
        line, size, start = line + text.count("\n", start, end), size + end - start, end
        if len(payloads) == BATCH_ROWS or size > BATCH_CHARACTERS:
            yield payloads, numbers
            payloads, numbers, size = [], [], 0


def in_slices(batches: Iterable[Payloads], most_bytes: float) -> Iterator[Payloads]:
    """None is empty, and none has over `most_bytes` after its first record, or far over _BATCH_CONTAINERS."""
    for payloads, numbers in batches:
        slice_bytes = min(most_bytes, _estimate_slice_bytes(payloads))
        sizes, start = list(accumulate(map(len, payloads))), 0
        while start < len(payloads):
            end = min(start + BATCH_ROWS, bisect(sizes, sizes[start] + slice_bytes))
            yield payloads[start:end], numbers[start:end]
            start = end


def _estimate_slice_bytes(payloads: list[bytes]) -> float:
    """Returns how many bytes of `payloads` hold _BATCH_CONTAINERS on average."""
    joined = np.frombuffer(b"".join(payloads), np.uint8)  # NumPy counts several times as fast as bytes.count
    container_count = int(np.count_nonzero(joined == ord("{")) + np.count_nonzero(joined == ord("[")))
    return len(joined) * _BATCH_CONTAINERS / max(container_count, 1)


def _as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")

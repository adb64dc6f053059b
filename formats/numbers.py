"""Numbers as spreadsheets spell them. What one value leaves open, the others in its file may settle."""

import re
from collections.abc import Iterable
from functools import lru_cache

from pcompanion.core.checks import Fault, read_number

_CURRENCY = r"(?:[$€£¥₹₺₽₩]|[A-Z]{3})"
_DECORATION = re.compile(
    rf"(?<![\d.,]){_CURRENCY}\s?(?=[\d-])|(?<=\d)\s?{_CURRENCY}$|(?<=\d)[\s'\u2019](?=\d{{3}}(?!\d))"
)
_NEGATIVE = re.compile(r"^(?:\((.+)\)|(.+)-|\N{MINUS SIGN}(.+))$")
_EITHER_MARK = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_WITH_MARK = {
    ".": re.compile(r"[+-]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?"),
    ",": re.compile(r"[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?"),
}


class Numbers:
    def __init__(self, delimiter: str) -> None:
        self._delimiter = delimiter
        self._decimal_marks: set[str] = set()
        self._read_text = lru_cache(4096)(self._number)

    def learn(self, cells: Iterable[str]) -> None:
        self._read_text.cache_clear()
        for cell in cells:
            if len(marks := _possible_marks(_bare(cell))) == 1:
                self._decimal_marks |= marks

    def read(self, value: object) -> float | None:
        return self._read_text(value) if isinstance(value, str) else read_number(value)

    def _number(self, value: str) -> float | None:
        bare = _bare(value)
        marks = _possible_marks(bare)
        if _EITHER_MARK.fullmatch(bare):
            # Semicolons are the sign of a country where 1.234 may be over a thousand.
            marks = self._decimal_marks or ({"."} if "." in bare and self._delimiter != ";" else marks)
            if len(marks) > 1:
                raise Fault("could have a decimal mark or a thousands mark; write numbers like 1234.5")
        if marks == {","}:
            return read_number(bare.replace(".", "").replace(",", "."))
        return read_number(bare.replace(",", "") if marks and bare else value)


def _bare(number: str) -> str:
    return _DECORATION.sub("", _NEGATIVE.sub(r"-\1\2\3", number))


def _possible_marks(number: str) -> set[str]:
    return {mark for mark, pattern in _WITH_MARK.items() if pattern.fullmatch(number)}

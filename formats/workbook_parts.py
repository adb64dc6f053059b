"""Parsers for the XML parts of an xlsx workbook (ECMA-376, SpreadsheetML)."""

from array import array
from typing import NamedTuple

from openpyxl.utils import column_index_from_string

from pcompanion.formats.xml_parser import BoundedXmlParser

MAX_SHEET_ROWS = 1_048_576  # Excel's own limits
MAX_SHEET_COLUMNS = 16_384
MAX_METADATA_ELEMENTS = 200_000  # sheets, relationships or formats in one part; Excel allows 65,490 cell formats
_METADATA_ATTRIBUTES = {"Id", "Type", "Target", "id", "name", "state", "date1904", "numFmtId", "formatCode"}


class Cell(NamedTuple):
    data_type: str
    style_index: str
    value: str


class MetadataParser(BoundedXmlParser):
    """Collects the attributes of the elements with the given parent and name."""

    def __init__(self, file: str, *paths: tuple[str, str]) -> None:
        super().__init__(file)
        self.elements: dict[tuple[str, str], list[dict[str, str]]] = {path: [] for path in paths}
        self._ancestors = [""]

    def start_element(self, name: str, attributes: dict[str, str]) -> None:
        if (elements := self.elements.get((self._ancestors[-1], name))) is not None:
            unprefixed = {key.rpartition(":")[2]: value for key, value in attributes.items()}
            elements.append({key: unprefixed[key] for key in _METADATA_ATTRIBUTES & unprefixed.keys()})
            if len(elements) > MAX_METADATA_ELEMENTS:
                self.raise_error(f"it has over {MAX_METADATA_ELEMENTS:,} {name} elements")
        self._ancestors.append(name)

    def end_element(self, name: str) -> None:
        self._ancestors.pop()
        self.end_record()


class _TextParser(BoundedXmlParser):
    """Collects the text of `v` and `t` elements, without phonetic guides."""

    def __init__(self, file: str) -> None:
        super().__init__(file)
        self.text_parts: list[str] = []
        self._is_in_value = False
        self._is_in_phonetic_guide = False

    def start_element(self, name: str, attributes: dict[str, str]) -> None:
        if name == "rPh":
            self._is_in_phonetic_guide = True
        self._is_in_value = name in ("v", "t") and not self._is_in_phonetic_guide

    def end_element(self, name: str) -> None:
        self._is_in_value = False
        if name == "rPh":
            self._is_in_phonetic_guide = False

    def add_text(self, text: str) -> None:
        if self._is_in_value:
            self.text_parts.append(text)

    def pop_text(self) -> str:
        text = "".join(self.text_parts)
        self.text_parts.clear()
        return text


class SharedStrings(_TextParser):
    """Holds the strings in one buffer, which is never larger than their XML."""

    record_name = "a shared string"

    def __init__(self, file: str) -> None:
        super().__init__(file)
        self._buffer = bytearray()
        self._offsets = array("I", [0])

    def end_element(self, name: str) -> None:
        super().end_element(name)
        if name == "si":
            self._buffer += self.pop_text().replace("x005F_", "").encode()  # _x005F_ is an escaped underscore
            self._offsets.append(len(self._buffer))
            self.end_record()

    def get_string(self, index: int) -> str:
        return self._buffer[self._offsets[index] : self._offsets[index + 1]].decode()


class SheetParser(_TextParser):
    """Collects the rows that have a value: their numbers, and their cells by column index."""

    record_name = "a row"

    def __init__(self, file: str) -> None:
        super().__init__(file)
        self.row_number = 0
        self.is_finished = False  # what follows the last row is not needed
        self._rows: list[tuple[int, dict[int, Cell]]] = []
        self._cells: dict[int, Cell] = {}
        self._cell_attributes: dict[str, str] = {}
        self._row_count = 0
        self._cell_count = 0
        self._column_number = 0

    def pop_rows(self) -> list[tuple[int, dict[int, Cell]]]:
        rows = self._rows
        self._rows = []
        return rows

    def start_element(self, name: str, attributes: dict[str, str]) -> None:
        if name == "c":
            self._cell_attributes = attributes
            self._cell_count += 1
            letters = attributes.get("r", "").strip("$0123456789")
            self._column_number = column_index_from_string(letters) if letters else self._column_number + 1
            if self._column_number > MAX_SHEET_COLUMNS or self._cell_count > MAX_SHEET_COLUMNS:
                self.raise_error(
                    f"row {self.row_number} has more than the {MAX_SHEET_COLUMNS:,} columns that Excel allows"
                )
        elif name == "row":
            self.row_number = int(float(attributes["r"])) if "r" in attributes else self.row_number + 1
            self._row_count += 1
            self._cell_count = 0
            self._column_number = 0
            if self.row_number > MAX_SHEET_ROWS or self._row_count > MAX_SHEET_ROWS:
                self.raise_error(f"it has more than the {MAX_SHEET_ROWS:,} rows that Excel allows. Save it as CSV")
        else:
            super().start_element(name, attributes)

    def end_element(self, name: str) -> None:
        if name == "c":
            if self.text_parts:
                attributes = self._cell_attributes
                cell = Cell(attributes.get("t", "n"), attributes.get("s", "0"), self.pop_text())
                self._cells[self._column_number - 1] = cell
        elif name == "row":
            if self._cells:
                self._rows.append((self.row_number, self._cells))
                self._cells = {}
            self.end_record()
        elif name == "sheetData":
            self.is_finished = True
        else:
            super().end_element(name)

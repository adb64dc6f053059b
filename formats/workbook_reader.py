"""Streams the cells of an xlsx workbook as text, in bounded memory.

openpyxl's own reader builds a tree of each row and of every other part before it can be checked, so only its
conversions of dates and number formats are used.
"""

import posixpath
import re
import zipfile
from collections.abc import Callable, Iterator
from datetime import datetime, time
from typing import BinaryIO, NamedTuple

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel, from_ISO8601

from pcompanion.core.errors import PCompanionError
from pcompanion.formats.expansion import check_expansion
from pcompanion.formats.workbook_parts import Cell, MetadataParser, SharedStrings, SheetParser
from pcompanion.formats.xml_parser import BoundedXmlParser

MAX_SHARED_BYTES = 500_000_000  # of the parts besides the sheets, which are held in memory
MAX_SHEETS = 1_000
_BLOCK_BYTES = 262_144
_MAX_FORMAT_LENGTH = 255  # as in Excel
_EXACT_BELOW = 10**15  # Excel keeps 15 digits


class SheetEntry(NamedTuple):
    name: str
    path: str
    is_visible: bool


class _NumberFormat(NamedTuple):
    is_date: bool = False
    is_duration: bool = False
    padded_width: int = 0  # 3 for the format 000, which shows 7 as 007


class WorkbookReader:
    def __init__(self, stream: BinaryIO, file: str) -> None:
        self._file = file
        self._file_bytes = stream.seek(0, 2)
        self._archive = zipfile.ZipFile(stream)
        self._expanded_bytes = 0
        self._shared_bytes = 0
        if not any(name.startswith("xl/") for name in self._archive.namelist()):
            raise PCompanionError(f"{file} is a zip archive, and no Excel workbook. Unpack it, or save it as .xlsx.")
        self._check_expansion(sum(part.file_size for part in self._archive.infolist()))

        workbook_path = dict(self._read_relationships("").values())["officeDocument"]
        relationships = self._read_relationships(workbook_path)
        sheets, properties = self._read_metadata(workbook_path, ("sheets", "sheet"), ("workbook", "workbookPr"))
        if len(sheets) > MAX_SHEETS:
            raise PCompanionError(f"{file} has over {MAX_SHEETS:,} sheets. Save those that matter as CSV.")
        self.sheets = [
            SheetEntry(sheet["name"], relationships[sheet["id"]][1], sheet.get("state", "visible") == "visible")
            for sheet in sheets
            if sheet.get("id") and relationships[sheet["id"]][0] == "worksheet"
        ]
        is_1904 = any(element.get("date1904") in ("1", "true") for element in properties)
        self._epoch = MAC_EPOCH if is_1904 else WINDOWS_EPOCH

        existing_paths = set(self._archive.namelist())
        paths = {kind: path for kind, path in relationships.values() if path in existing_paths}
        self._formats = self._read_number_formats(paths["styles"]) if "styles" in paths else []
        self._strings = SharedStrings(f"{file}, shared strings")
        if "sharedStrings" in paths:
            self._parse_shared_part(paths["sharedStrings"], self._strings)

    def read_rows(
        self, sheet: SheetEntry, location: str, progress: Callable[[float], None]
    ) -> Iterator[tuple[int, dict[int, Cell]]]:
        """Yields the number and the cells of each row that has a value."""
        parser = SheetParser(location)
        part_bytes = self._archive.getinfo(sheet.path).file_size
        with self._archive.open(sheet.path) as part:
            while block := part.read(_BLOCK_BYTES):  # to the end, where the checksum is verified
                self.count_expanded_bytes(len(block))
                if not parser.is_finished:
                    parser.feed(block)
                    yield from parser.pop_rows()
                    progress(part.tell() / part_bytes)
        if not parser.is_finished:
            parser.feed(b"")

    def get_text(self, cell: Cell) -> str:
        """The value as it would be saved in CSV without loss."""
        match cell.data_type:
            case "s":
                text = self._strings.get_string(int(cell.value))
                self.count_expanded_bytes(len(text))
                return text
            case "n":
                return self._format_number(cell)
            case "b":
                return str(bool(int(cell.value)))
            case "d":
                return _format_time(from_ISO8601(cell.value))
        return cell.value

    def count_expanded_bytes(self, byte_count: int) -> None:
        """Sheets may share a part and cells a string, so the sizes that the archive declares are no upper bound."""
        self._expanded_bytes += byte_count
        self._check_expansion(self._expanded_bytes)

    def _check_expansion(self, expanded_bytes: int) -> None:
        check_expansion(self._file, self._file_bytes, expanded_bytes, "Save it as CSV.")

    def _format_number(self, cell: Cell) -> str:
        number = float(cell.value) if re.search("[.eE]", cell.value) else int(cell.value)
        style_index = int(cell.style_index or 0)
        number_format = self._formats[style_index] if style_index < len(self._formats) else _NumberFormat()
        if number_format.is_date:
            try:
                return _format_time(from_excel(number, self._epoch, number_format.is_duration))
            except OverflowError, ValueError:
                return "#VALUE!"
        if isinstance(number, float):
            if abs(number) >= _EXACT_BELOW:
                return f"{number:.14E}"
            if not number.is_integer():
                return str(number)
        return str(int(number)).zfill(number_format.padded_width)

    def _read_relationships(self, source_path: str) -> dict[str, tuple[str, str]]:
        """Returns the type and the target path of each relationship of a part, by id."""
        directory, name = posixpath.split(source_path)
        path = posixpath.join(directory, "_rels", f"{name}.rels")
        [elements] = self._read_metadata(path, ("Relationships", "Relationship"))
        return {
            element["Id"]: (
                posixpath.basename(element["Type"]),
                posixpath.normpath(posixpath.join(directory, element["Target"])).lstrip("/"),
            )
            for element in elements
        }

    def _read_number_formats(self, path: str) -> list[_NumberFormat]:
        """Returns the number format of each cell style."""
        custom_formats, styles = self._read_metadata(path, ("numFmts", "numFmt"), ("cellXfs", "xf"))
        codes = BUILTIN_FORMATS | {int(element["numFmtId"]): element["formatCode"] for element in custom_formats}
        formats = {format_id: _parse_number_format(code[:_MAX_FORMAT_LENGTH]) for format_id, code in codes.items()}
        return [formats.get(int(style.get("numFmtId", 0)), _NumberFormat()) for style in styles]

    def _read_metadata(self, path: str, *element_paths: tuple[str, str]) -> list[list[dict[str, str]]]:
        parser = MetadataParser(f"{self._file}, {path}", *element_paths)
        self._parse_shared_part(path, parser)
        return list(parser.elements.values())

    def _parse_shared_part(self, path: str, parser: BoundedXmlParser) -> None:
        self._shared_bytes += self._archive.getinfo(path).file_size
        if self._shared_bytes > MAX_SHARED_BYTES:
            raise PCompanionError(f"{self._file} unpacks to over {MAX_SHARED_BYTES:,} bytes of text. Save it as CSV.")
        with self._archive.open(path) as part:
            while block := part.read(_BLOCK_BYTES):
                parser.feed(block)
        parser.feed(b"")


def _parse_number_format(code: str) -> _NumberFormat:
    padded_width = len(code) if re.fullmatch("00+", code) else 0
    return _NumberFormat(is_date_format(code), is_timedelta_format(code), padded_width)


def _format_time(value: object) -> str:
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat()
    return str(value)

"""A streaming XML parser whose memory is bounded whatever the input."""

from typing import NoReturn
from xml.parsers import expat

from pcompanion.core.errors import PCompanionError

MAX_XML_DEPTH = 100
MAX_XML_RECORD_BYTES = 10_000_000  # from the end of one record to the end of the next
MAX_XML_NAME_CHARACTERS = 100_000  # of all distinct element and attribute names, which Expat keeps until the end


class BoundedXmlParser:
    """A subclass handles elements, and calls `end_record` after each unit of data.

    Expat's namespace processing is off, because it copies the namespace URI into every name that uses it.
    """

    record_name = "an element"
    syntax_error = "it is not well-formed XML"

    def __init__(self, file: str, encoding: str | None = None) -> None:
        self.file = file
        self.depth = 0
        self.prefix = ""  # of the current element
        self._pending_bytes = 0
        self._names: dict[str, str] = {}
        self._parser = expat.ParserCreate(encoding, intern=self._names)
        self._parser.buffer_text = True
        self._parser.SetReparseDeferralEnabled(False)  # it would hold back complete records, which count as pending
        self._parser.StartElementHandler = self._handle_start
        self._parser.EndElementHandler = self._handle_end
        self._parser.CharacterDataHandler = self.add_text
        self._parser.EntityDeclHandler = lambda *_: self.raise_error("it declares an entity, which is not supported")
        self._parser.AttlistDeclHandler = lambda *_: self.raise_error("it declares an attribute list (ATTLIST)")

    @property
    def line_number(self) -> int:
        return self._parser.CurrentLineNumber

    def feed(self, block: bytes) -> None:
        """An empty `block` ends the document."""
        self._pending_bytes += len(block)
        try:
            self._parser.Parse(block, not block)
        except expat.ExpatError as error:
            self.raise_error(f"{self.syntax_error} ({expat.ErrorString(error.code)})")
        except ValueError, LookupError:  # an unknown encoding, or a handler's; the message may quote the content
            self.raise_error(f"{self.syntax_error} (an invalid value or encoding)")
        if self._pending_bytes > MAX_XML_RECORD_BYTES:
            self.raise_error(f"{self.record_name}, or the XML before it, is over {MAX_XML_RECORD_BYTES // 10**6} MB")
        if sum(map(len, self._names)) > MAX_XML_NAME_CHARACTERS:
            self.raise_error(f"its element and attribute names exceed {MAX_XML_NAME_CHARACTERS:,} characters")

    def start_element(self, name: str, attributes: dict[str, str]) -> None:
        """`name` has no prefix."""

    def end_element(self, name: str) -> None:
        """`depth` still includes the element."""

    def add_text(self, text: str) -> None:
        """One text node may come in several calls."""

    def end_record(self) -> None:
        self._pending_bytes = 0

    def raise_error(self, cause: str) -> NoReturn:
        raise PCompanionError(f"{self.file}, line {self.line_number}: {cause}.") from None

    def _handle_start(self, tag: str, attributes: dict[str, str]) -> None:
        self.depth += 1
        if self.depth > MAX_XML_DEPTH:
            self.raise_error(f"it is nested over {MAX_XML_DEPTH} deep")
        self.prefix, _, name = tag.rpartition(":")
        self.start_element(name, attributes)

    def _handle_end(self, tag: str) -> None:
        self.end_element(tag.rpartition(":")[2])
        self.depth -= 1

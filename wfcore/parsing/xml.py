"""XML bytes to a tree of elements that know their position."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from xml.sax import SAXParseException
from xml.sax.handler import ContentHandler
from xml.sax.xmlreader import AttributesImpl

from wfcore.problems import Position, Problem
from wfcore.values.limits import Limits

_DECLARED_ENCODING = re.compile(
    rb"""\A((?:\xef\xbb\xbf)?<\?xml[^>]{0,200}?)\sencoding\s*=\s*["']([\w.:-]{1,60})["']"""
)
# Sound definitions need more bytes than this for each element, and a tree of bare ones would take gigabytes.
_LEAST_BYTES_PER_ELEMENT = 16
_HINTS = {
    "not well-formed (invalid token)": (
        "; write & as &amp; and < as &lt;, put values in straight quotes with 'single' ones inside,"
        " and save the file as UTF-8 or declare its encoding"
    ),
    "undefined entity": "; only &amp; &lt; &gt; &quot; &apos; and numeric references such as &#160; exist",
    "junk after document element": "; a file holds one <workflow>, with all its tasks inside",
    "syntax error": "; a definition begins with <workflow> or <task>",
    "no element found": "; the file holds no <workflow> or <task>",
    "unclosed token": "; the tag, quote or comment that begins here has no end",
    "XML or text declaration not at start of entity": "; nothing, not even a blank line, may come before <?xml",
    "encoding specified in XML declaration is incorrect": "; the file is saved in another one",
}


class Unreadable(Exception):
    """A problem past which nothing more is checked."""

    def __init__(self, message: str, line: int = 1, column: int = 1) -> None:
        self.problem = Problem(message, line, column)


class Element:
    __slots__ = ("attributes", "children", "column", "line", "tag", "text", "text_line")

    def __init__(self, tag: str, attributes: dict[str, str], line: int, column: int) -> None:
        self.tag = tag
        self.attributes = attributes
        self.line = line
        self.column = column
        self.children: list[Element] = []
        self.text = ""
        self.text_line = line

    def get(self, attribute: str, default: str = "") -> str:
        return self.attributes.get(attribute, default)

    def position(self, *, of_text: bool = False) -> Position:
        """That of its text is that of the first line that has any."""
        if not of_text:
            return Position(self.line, self.column)
        blank = self.text.count("\n", 0, len(self.text) - len(self.text.lstrip()))
        return Position(self.line, self.column, self.text_line + blank)

    def all(self, tag: str) -> "list[Element]":
        return [child for child in self.children if child.tag == tag]

    def one_or_empty(self, tag: str) -> "Element":
        return self.one(tag) or Element(tag, {}, self.line, self.column)

    def one(self, tag: str) -> "Element | None":
        for child in self.children:
            if child.tag == tag:
                return child
        return None


class _TreeBuilder(ContentHandler):
    def __init__(self, limits: Limits) -> None:
        from defusedxml.expatreader import create_parser

        super().__init__()
        self.parser = create_parser(forbid_dtd=True)
        self.parser.setContentHandler(self)
        self.document = Element("", {}, 1, 1)
        self._open: list[tuple[Element, list[str]]] = [(self.document, [])]
        self._most_levels = limits.definition_depth
        self._most_elements = limits.definition_size // _LEAST_BYTES_PER_ELEMENT
        self._elements = 0
        self._has_mark = False

    def read(self, content: bytes | str) -> None:
        self._has_mark = isinstance(content, bytes) and content.startswith(
            (BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE)
        )
        self.parser.feed(content)
        self.parser.close()

    def position(self) -> tuple[int, int]:
        line, column = self.parser.getLineNumber() or 1, self.parser.getColumnNumber() or 0
        # Expat counts a byte-order mark as a column, and editors do not.
        return line, max(column, 1) if line == 1 and self._has_mark else column + 1

    def innermost(self) -> Element:
        return self._open[-1][0]

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        if len(self._open) > self._most_levels:
            raise Unreadable(f"nested deeper than the limit of {self._most_levels} levels", *self.position())
        self._elements += 1
        if self._elements > self._most_elements:
            raise Unreadable(f"more elements than the limit of {self._most_elements:,}", *self.position())
        element = Element(name, dict(attrs.items()), *self.position())
        self.innermost().children.append(element)
        self._open.append((element, []))

    def endElement(self, name: str) -> None:
        element, pieces = self._open.pop()
        element.text = "".join(pieces)

    def characters(self, content: str) -> None:
        element, pieces = self._open[-1]
        if not pieces:
            element.text_line = self.parser.getLineNumber() or 1
        pieces.append(content)


def as_bytes(text: str) -> bytes:
    """Text is already decoded, so whatever encoding it declares no longer holds."""
    return _DECLARED_ENCODING.sub(rb"\1", text.removeprefix("\ufeff").encode(errors="surrogatepass"))


def read_tree(source: bytes, limits: Limits) -> Element:
    """The root element. Raises `Unreadable`."""
    from defusedxml import DefusedXmlException

    if len(source) > limits.definition_size:
        raise Unreadable(f"the definition is larger than the limit of {limits.definition_size:,} bytes")
    if b"<" not in source:
        hint = "; pass the file's content, not its name" if source.endswith(b".xml") else ""
        raise Unreadable(f"not XML: a definition begins with <workflow> or <task>{hint}")
    builder = _TreeBuilder(limits)
    try:
        builder.read(_as_declared(source))
    except SAXParseException as error:
        cause, unclosed = error.getMessage(), builder.innermost()
        hint = _HINTS.get(cause, "")
        if cause in ("mismatched tag", "no element found") and unclosed.tag:
            hint = f"; <{unclosed.tag:.80}> from line {unclosed.line} needs its </{unclosed.tag:.80}>"
        raise Unreadable(f"not valid XML: {cause}{hint}", *builder.position()) from None
    except DefusedXmlException:
        raise Unreadable("a DTD or entity declaration is not allowed", *builder.position()) from None
    except (LookupError, ValueError) as error:
        raise Unreadable(f"the declared encoding cannot be used: {error}") from None
    return builder.document.children[0]


def _as_declared(source: bytes) -> bytes | str:
    """Expat lacks multi-byte encodings such as Shift_JIS, so Python decodes what is declared."""
    declared = _DECLARED_ENCODING.match(source)
    if declared is None:
        return source
    encoding, line = declared[2].decode(), 1
    try:
        if declared[0].decode(encoding).removeprefix("\ufeff").startswith("<?xml"):
            return source.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line += source.count(b"\n", 0, error.start)
    raise Unreadable(f"the file is not saved in {encoding}, the encoding that it declares", line)

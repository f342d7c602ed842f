"""XML bytes to a tree of elements that know their position."""

import re
from xml.sax import SAXParseException
from xml.sax.handler import ContentHandler
from xml.sax.xmlreader import AttributesImpl

from wfcore.limits import Limits
from wfcore.problems import Problem

_DECLARED_ENCODING = re.compile(rb"""\A(<\?xml[^>]*?)\s+encoding\s*=\s*["']([\w.:-]+)["']""")
_HINTS = {
    "not well-formed (invalid token)": (
        "; write & as &amp; and < as &lt;, use straight quotes, and save the file as UTF-8 or declare its encoding"
    ),
    "undefined entity": "; only &amp; &lt; &gt; &quot; &apos; and numeric references exist",
    "junk after document element": "; several tasks need a <workflow> around them",
}


class Unreadable(Exception):
    def __init__(self, message: str, line: int = 1, column: int = 1) -> None:
        self.problem = Problem(message, line, column)


class Element:
    __slots__ = ("attributes", "children", "column", "line", "tag", "text")

    def __init__(self, tag: str, attributes: dict[str, str], line: int, column: int) -> None:
        self.tag = tag
        self.attributes = attributes
        self.line = line
        self.column = column
        self.children: list[Element] = []
        self.text = ""

    def get(self, attribute: str, default: str = "") -> str:
        return self.attributes.get(attribute, default)

    def all(self, tag: str) -> "list[Element]":
        return [child for child in self.children if child.tag == tag]

    def one(self, tag: str) -> "Element | None":
        for child in self.children:
            if child.tag == tag:
                return child
        return None


class _TreeBuilder(ContentHandler):
    def __init__(self, most_levels: int) -> None:
        from defusedxml.expatreader import create_parser

        super().__init__()
        self.parser = create_parser(forbid_dtd=True)
        self.parser.setContentHandler(self)
        self.document = Element("", {}, 1, 1)
        self._open: list[tuple[Element, list[str]]] = [(self.document, [])]
        self._most_levels = most_levels

    def position(self) -> tuple[int, int]:
        return self.parser.getLineNumber() or 1, (self.parser.getColumnNumber() or 0) + 1

    def innermost(self) -> Element:
        return self._open[-1][0]

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        if len(self._open) > self._most_levels:
            raise Unreadable(f"nested deeper than the limit of {self._most_levels} levels", *self.position())
        element = Element(name, dict(attrs.items()), *self.position())
        self.innermost().children.append(element)
        self._open.append((element, []))

    def endElement(self, name: str) -> None:
        element, pieces = self._open.pop()
        element.text = "".join(pieces)

    def characters(self, content: str) -> None:
        self._open[-1][1].append(content)


def as_bytes(text: str) -> bytes:
    """Text is already decoded, so whatever encoding it declares no longer holds."""
    return _DECLARED_ENCODING.sub(rb"\1", text.removeprefix("\ufeff").encode(errors="surrogatepass"))


def read_tree(source: bytes, limits: Limits) -> Element:
    """The root element. Raises `Unreadable`."""
    from defusedxml import DefusedXmlException

    if len(source) > limits.definition_size:
        raise Unreadable(f"the definition is larger than the limit of {limits.definition_size:,} bytes")
    builder = _TreeBuilder(limits.definition_depth)
    declared = _DECLARED_ENCODING.match(source)
    try:
        # Expat lacks multi-byte encodings such as Shift_JIS, so Python decodes what is declared.
        builder.parser.feed(source.decode(declared[2].decode()) if declared else source)
        builder.parser.close()
    except SAXParseException as error:
        cause, unclosed = error.getMessage(), builder.innermost()
        hint = _HINTS.get(cause, "")
        if cause in ("mismatched tag", "no element found") and unclosed.tag:
            hint = f"; <{unclosed.tag}> from line {unclosed.line} is not closed"
        position = error.getLineNumber() or 1, (error.getColumnNumber() or 0) + 1
        raise Unreadable(f"not valid XML: {cause}{hint}", *position) from None
    except DefusedXmlException:
        raise Unreadable("a DTD or entity declaration is not allowed", *builder.position()) from None
    except UnicodeDecodeError as error:
        line = source.count(b"\n", 0, error.start) + 1
        raise Unreadable(
            f"the file is not in {error.encoding}, the encoding that it declares", line
        ) from None
    except (LookupError, ValueError) as error:
        raise Unreadable(f"the declared encoding cannot be used: {error}") from None
    return builder.document.children[0]

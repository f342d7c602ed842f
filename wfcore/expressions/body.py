"""Templates as the body of a request, escaped for its content type."""

import json
import re
from datetime import datetime
from typing import Literal, TypeAlias

from wfcore.expressions.budget import Run, as_json, as_text
from wfcore.expressions.errors import ExpressionError
from wfcore.expressions.lookups import Scopes
from wfcore.expressions.markup import SURROGATE, markup_text
from wfcore.expressions.template import Template
from wfcore.expressions.url import form_encoded, percent_encoded
from wfcore.expressions.writer import Hole, Writer
from wfcore.values import Value

_Format: TypeAlias = Literal["json", "form", "markup", "text"]

_INFERRED_TYPES = {
    "json": "application/json",
    "markup": "application/xml",
    "text": "text/plain; charset=utf-8",
}
# "[ALERT] …" is prose: in JSON, no word but these three can follow a bracket.
_JSON_START = re.compile(r"\{|\[(?!(?!true|false|null)[^\W\d])")
_QUOTE_OR_ESCAPE = re.compile(r'"|\\.?', re.DOTALL)


def _media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def _format_of(content_type: str) -> _Format:
    media_type = _media_type(content_type)
    if media_type.endswith(("json", "jsonl")):
        return "json"
    if media_type.endswith(("/xml", "+xml", "/html")):
        return "markup"
    return "form" if media_type == "application/x-www-form-urlencoded" else "text"


class _BodyWriter(Writer):
    """Without a content type, the first thing written decides the format."""

    def __init__(self, run: Run, content_type: str | None, lone: bool) -> None:
        super().__init__(run)
        self.format = None if content_type is None else _format_of(content_type)
        self._lone = lone
        self._in_string = False
        self._after_backslash = False

    def literal(self, text: str) -> None:
        if self.format is None and (start := text.lstrip()):
            self.format = (
                "json" if _JSON_START.match(start) else "markup" if start.startswith("<?xml") else "text"
            )
        self.write(text)
        if self.format == "json" and text:
            marks = _QUOTE_OR_ESCAPE.findall(text, int(self._after_backslash))
            self._in_string ^= marks.count('"') % 2 == 1
            self._after_backslash = marks[-1:] == ["\\"]

    def value(self, value: Value, hole: Hole) -> None:
        if self.format is None and hole.last_filter != "safe":
            is_json = self._lone and (type(value) is not str or hole.last_filter == "tojson")
            self.format = "json" if is_json else "text"
        if hole.last_filter == "safe":
            self.literal(value)
        elif self.format == "json":
            self.write(self._json(value, hole))
        elif self.format == "markup":
            self.write(markup_text(self.run, value, hole))
        elif self.format != "form" or hole.last_filter == "urlencode":
            super().value(value, hole)
        elif self._lone and type(value) is dict:
            self.write(form_encoded(self.run, value.items()))
        else:
            self.write(percent_encoded(self.run, as_text(self.run, value)))

    def _json(self, value: Value, hole: Hole) -> str:
        if self._after_backslash:
            raise ExpressionError(
                f"{hole.path} follows a backslash in the JSON body; write \\\\ for a backslash"
            )
        if self._in_string:
            return as_json(self.run, as_text(self.run, value))[1:-1]
        return as_text(self.run, value) if hole.last_filter == "tojson" else as_json(self.run, value)


def _check_json(body: str) -> None:
    try:
        json.loads(body, parse_int=len, parse_float=len)
    except json.JSONDecodeError as error:
        raise ExpressionError(
            f"the body is not valid JSON: {error}; if it is something else, say so in a Content-Type header"
        ) from None
    except RecursionError:
        raise ExpressionError("the JSON body is nested too deeply") from None


def render_body(
    template: Template, scopes: Scopes, now: datetime, content_type: str | None
) -> tuple[str, str]:
    """The body, which always encodes as UTF-8, and its content type: the one given, else the one inferred."""
    writer = template.write_to(
        _BodyWriter(Run(now, template.bounds), content_type, template.lone is not None), scopes
    )
    body = writer.written()
    if content_type is None:
        content_type = _INFERRED_TYPES[writer.format or "text"]
    if body and _media_type(content_type).endswith(("/json", "+json")):
        _check_json(body)
    if not body.isascii() and SURROGATE.search(body):
        raise ExpressionError("the body holds a lone surrogate, which UTF-8 cannot carry")
    return body, content_type

"""Templates as HTML or XML, and as the one line of a header."""

import html
import re
from datetime import datetime

from wfcore.expressions.budget import Run, as_text
from wfcore.expressions.lookups import Scopes
from wfcore.expressions.template import Template
from wfcore.expressions.writer import Hole, Writer
from wfcore.values import Value

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]+")
SURROGATE = re.compile("[\ud800-\udfff]")


def markup_text(run: Run, value: Value, hole: Hole) -> str:
    text = as_text(run, value)
    return text if hole.last_filter in ("safe", "escape", "e") else html.escape(text)


class _MarkupWriter(Writer):
    def value(self, value: Value, hole: Hole) -> None:
        self.write(markup_text(self.run, value, hole))


def _readable(text: str) -> str:
    """No encoding carries a lone surrogate, and a mail with a gap is better than no mail."""
    return text if text.isascii() else SURROGATE.sub("\ufffd", text)


def one_line(text: str) -> str:
    return _readable(_CONTROLS.sub(" ", text)).strip()


def render_html(template: Template, scopes: Scopes, now: datetime) -> str:
    """Every value is escaped, unless its `{{ }}` ends in `| safe`."""
    return _readable(template.write_to(_MarkupWriter(Run(now, template.bounds)), scopes).written())


def render_line(template: Template, scopes: Scopes, now: datetime) -> str:
    """Each run of line breaks and control characters becomes a space, and the ends are trimmed."""
    return one_line(template.text(scopes, now))

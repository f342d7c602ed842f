"""What a command did, carried across its redirect and shown once.

It travels in a cookie, so no address can make a message, and any process can show it.
"""

import json
import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, NamedTuple
from urllib.parse import unquote, urlsplit

from flask import Response, g, request

from wfcore_adapters.console.protection import cookie_scope, owner_mark

_COOKIE = "wfcore_console_report"
_SECONDS_KEPT = 60
# By default nginx takes 4 kB of headers in all.
_LARGEST_COOKIE = 2400
_LARGEST_REPORT = 2**20
_LONGEST_TEXT = 300
_MOST_CASES = 256


class Line(NamedTuple):
    """One message, and the names of the cases that it is about."""

    text: str
    tone: Literal["good", "warn", "bad"] = "good"
    cases: Sequence[str] = ()


class CommandReport(NamedTuple):
    lines: list[Line]
    command: str
    spent_form: str | None
    """The address of the page whose form for `command` has done its job, so that its draft can go."""


def send(response: Response, lines: Sequence[Line]) -> None:
    """For the page that `response` redirects to. What a cookie cannot hold is counted instead of named."""
    spent = None if any(line.tone == "bad" for line in lines) else _here()
    head = [owner_mark(), unquote(urlsplit(response.location).path), request.form.get("command", ""), spent]
    most = _MOST_CASES
    while True:
        packed = urlsafe_b64encode(zlib.compress(json.dumps([*head, _shortened(lines, most)]).encode()))
        if len(packed) <= _LARGEST_COOKIE or most == 1:
            break
        most = most * 3 // 4
    response.set_cookie(_COOKIE, packed.decode(), max_age=_SECONDS_KEPT, **cookie_scope())


def received() -> CommandReport | None:
    """The report that is meant for this person and this page."""
    with suppress(KeyError, ValueError, TypeError, zlib.error):
        text = zlib.decompressobj().decompress(urlsafe_b64decode(request.cookies[_COOKIE]), _LARGEST_REPORT)
        owner, page, command, spent, lines = json.loads(text)
        if (owner, page, request.method) == (owner_mark(), _here(), "GET"):
            g.report_shown = True
            return CommandReport([Line(*line) for line in lines], command, spent)
    return None


def forget_shown(response: Response) -> Response:
    if "report_shown" in g:
        response.delete_cookie(_COOKIE, **cookie_scope())
    return response


def _here() -> str:
    return request.script_root + request.path


def _shortened(lines: Sequence[Line], most: int) -> list[Line]:
    def names(cases: Sequence[str]) -> list[str]:
        rest = [f"and {len(cases) - most} more"] if len(cases) > most else []
        return [*map(_short, cases[:most]), *rest]

    shown = [Line(_short(text), tone, names(cases)) for text, tone, cases in lines[: most + 1]]
    if left := sum(len(line.cases) for line in lines[most + 1 :]):
        shown.append(Line(f"And {left} more, for other reasons.", "bad"))
    return shown


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"

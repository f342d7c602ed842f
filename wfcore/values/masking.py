"""Hides secrets and sensitive inputs in text that people or logs will see."""

import html
import json
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import takewhile
from typing import Any
from urllib.parse import quote, quote_plus

from wfcore.values import Value
from wfcore.values.json_text import decimal_text, to_json

MASK = "***"

_URL = re.compile(r"(?<=[A-Za-z0-9])://[^\s\"<>]*+")
_CREDENTIALS = re.compile(r"^://[^/?#]*@")
# Anything shorter would be found inside ordinary words and numbers.
_DISTINCTIVE_LENGTH = 4
_OWN_CODES = frozenset(
    {"error", "failed", "timeout", "reply_lost", "worker_lost", "unreachable", "configuration", "expression"}
    | {"limit", "unexpected_result", "loop_limit", "timer_timeout", "bad_param", "bad_result", "bad_request"}
    | {"bad_address", "restored"}
)
LONGEST_MESSAGE = 2000
_LONGEST_EXCERPTED_TEXT = 10_000
_UNFINISHED_HOST = re.compile(r"(?<=://)[^\s/]+\Z")
_WITHOUT_TEXT = frozenset({int, float, Decimal, bool, type(None)})


def texts_in(value: Value) -> Iterator[str]:
    """Every text and number in `value`, as it would be typed."""
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from texts_in(member)
    elif value is not None and not isinstance(value, bool):
        yield decimal_text(value) if isinstance(value, Decimal) else str(value)


def _spellings(secret: str) -> set[str]:
    raw = secret.encode(errors="surrogatepass")
    escaped = json.dumps(secret)[1:-1]
    encoded = {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    return {
        secret,
        " ".join(secret.split()),
        repr(secret)[1:-1],
        repr(f'"{secret}')[2:-1],  # Within text that has both kinds of quotes, its own are escaped.
        html.escape(secret),
        escaped,
        escaped.replace("/", "\\/"),
        json.dumps(secret, ensure_ascii=False)[1:-1],
        *encoded,
        *(re.sub("%..", lambda code: code[0].lower(), form) for form in encoded),
    }


def _mask_url(found: re.Match[str]) -> str:
    address, mark, _query = _CREDENTIALS.sub(f"://{MASK}@", found[0]).partition("?")
    return f"{address}?{MASK}" if mark else address


def _copy(value: Value, urls: bool) -> Value:
    """With no secret to look for, only containers and texts with a URL are worth a call."""
    if isinstance(value, dict):
        copy: Any = value.copy()
        members: Iterable[tuple[object, Value]] = value.items()
    elif isinstance(value, list):
        copy, members = value.copy(), enumerate(value)
    else:
        return _URL.sub(_mask_url, value) if urls and isinstance(value, str) else value
    for key, member in members:
        kind = type(member)
        if ("://" in member) if kind is str else kind not in _WITHOUT_TEXT:
            copy[key] = _copy(member, urls)
    return copy


def _beginning(value: Value, room: list[int]) -> Value:
    """About as much as fills `room`. No text is cut, since half a secret is not recognised."""
    room[0] -= 2
    if isinstance(value, dict | list):
        members = takewhile(lambda _: room[0] > 0, value)
        if isinstance(value, list):
            elements = [_beginning(each, room) for each in members]
            return elements if len(elements) == len(value) else [*elements, "…"]
        kept = [(_beginning(key, room), _beginning(value[key], room)) for key in members]
        return dict(kept if len(kept) == len(value) else [*kept, ("…", "…")])
    if (length := len(str(value))) > _LONGEST_EXCERPTED_TEXT:
        value = f"({length:,} characters)"
    room[0] -= len(str(value))
    return value


class Masker:
    """Masks the given texts, as typed or encoded, and the credentials and query of any URL."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        forms = {form for secret in secrets if secret.strip() for form in _spellings(secret)}
        self._forms = sorted(forms, key=lambda form: (-len(form), form))

    def text(self, text: str) -> str:
        text = self._hide(text)
        return _URL.sub(_mask_url, text) if "://" in text else text

    def code(self, code: str) -> str:
        """An error's code. A status or a code of the engine's holds no secret, even where it equals one."""
        return code if len(code) < _DISTINCTIVE_LENGTH or code in _OWN_CODES else self._hide(code)

    def value(self, value: Value, *, urls: bool = True) -> Value:
        """A masked copy. Without `urls` only the given texts go, as suits data that is still to be used."""
        if not self._forms:
            return _copy(value, urls)
        if isinstance(value, str):
            return self.text(value) if urls else self._hide(value)
        if isinstance(value, dict):
            return {self._hide(key): self.value(member, urls=urls) for key, member in value.items()}
        if isinstance(value, list):
            return [self.value(element, urls=urls) for element in value]
        return MASK if next(texts_in(value), None) in self._forms else value

    def found_in(self, value: Value) -> tuple[str, ...]:
        """Those of its texts that hold a secret, for another instance to mask."""
        texts = dict.fromkeys(texts_in(value)) if self._forms else ()
        return tuple(text for text in texts if self._hide(text) != text)

    def excerpt(self, value: Value) -> str:
        """Its beginning as masked JSON, for a message, at a cost that does not depend on its size."""
        return to_json(self.value(_beginning(value, [LONGEST_MESSAGE])))

    def _hide(self, text: str) -> str:
        for form in self._forms:
            if form not in text:
                continue
            if len(form) >= _DISTINCTIVE_LENGTH:
                text = text.replace(form, MASK)
            else:
                text = re.sub(rf"(?<!\w){re.escape(form)}(?!\w)", MASK, text)
        return text


def shorten(text: str) -> str:
    """Cuts a message to a length that people read. Mask first: half a secret is not recognised."""
    if len(text) <= LONGEST_MESSAGE:
        return text
    return _UNFINISHED_HOST.sub("", text[: LONGEST_MESSAGE - 1]) + "…"  # It may be half of a login.

"""Attributes whose template gives a key: a wait's `key`, and an action's `queue_key`."""

from datetime import datetime

from wfcore.checking import types
from wfcore.checking.flow import Flow
from wfcore.checking.needs import only
from wfcore.expressions import ExpressionError, Scopes, Template, render_text
from wfcore.parsing import Element, Reader
from wfcore.values.keys import key_text

_KEY = only("a number, or text that is not empty", types.TEXTS | types.NUMBERS, key_text)


def read_key(reader: Reader, element: Element, attribute: str) -> Template | None:
    key = reader.attribute_template(element, attribute)
    if key and key.constant is not None:
        reader.value(element, attribute, key_text)
    return key


def trace_key(flow: Flow, key: Template | None, attribute: str) -> None:
    if key and key.lone:
        flow.require(key, _KEY, attribute)
    else:
        flow.value(key, refuses_null=True)


def render_key(key: Template, scopes: Scopes, now: datetime, attribute: str) -> str:
    try:
        return key_text(key.evaluate(scopes, now) if key.lone else render_text(key, scopes, now))
    except ValueError as error:
        raise ExpressionError(f"{attribute}: {error}") from None

"""Checks a caller's arguments before a transaction opens, so that a wrong one can never harm an instance."""

import sys
from collections.abc import Collection, Iterable, Mapping
from typing import Any, TypeVar

from wfcore import Limits, WfcoreError
from wfcore.python.vocabulary import Signal
from wfcore.values import BadValue, Value, Variables, to_value, to_variables
from wfcore.values.keys import key_text
from wfcore.values.records import Named
from wfcore.values.times import Micros, parse_duration
from wfcore_adapters.engine.repository.base import is_storable
from wfcore_adapters.engine.repository.instances import Origin
from wfcore_adapters.engine.runtime.starting import checked_name
from wfcore_adapters.errors import ConfigurationError, InvalidInput

T = TypeVar("T")


def of_type(value: T, kind: Any, name: str, wanted: str, error: type[WfcoreError] = InvalidInput) -> T:
    """The message shows only the value's type, since the value may be a secret."""
    if not isinstance(value, kind):
        raise error(f"{name} must be {wanted}, not {'None' if value is None else type(value).__name__}")
    return value


def text(value: str, name: str) -> str:
    return of_type(value, str, name, "text")


def flag(value: bool, name: str) -> bool:
    """The text `false` from a form would count as true."""
    return of_type(value, bool, name, "True or False")


def many(values: Iterable[T], name: str) -> list[T]:
    """Text or a mapping in place of a list would be taken letter by letter, or key by key."""
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InvalidInput(f"{name} must be a list, not {type(values).__name__}")
    return list(values)


def role_names(roles: Collection[str] | None) -> list[str] | None:
    return None if roles is None else [text(role, "a role") for role in many(roles, "roles")]


def whole_number(value: int, name: str, least: int, error: type[WfcoreError] = InvalidInput) -> int:
    if type(value) is not int or not least <= value < 2**31:
        raise error(f"{name} must be a whole number from {least} to {2**31 - 1:,}, not {value!r:.80}")
    return value


def count(value: int | None, name: str) -> int | None:
    """None is no bound."""
    return None if value is None else whole_number(value, name, 1)


def one_more(limit: int | None, after: str | None) -> int | None:
    """How many rows to ask for, so as to know whether a page follows."""
    if after is not None and not is_storable(after):
        raise InvalidInput("after must be the `next` of an earlier page")
    return None if limit is None else whole_number(limit, "limit", 1) + 1


def key(value: object, limits: Limits) -> str:
    try:
        return key_text(data(value, "key", limits))
    except ValueError as problem:
        raise InvalidInput(str(problem)) from None


def actor(name: str | None) -> str | None:
    return checked_name(name, "actor", "user:3")


def origin(starter: str | None, labels: Mapping[str, str] | None) -> Origin:
    if labels is not None and not isinstance(labels, Mapping):
        raise InvalidInput("labels must be a mapping such as {'tenant': 'north'}")
    for name, value in (labels or {}).items():
        checked_name("" if name is None else name, "a label's name", "tenant")
        checked_name("" if value is None else value, f"the label {name}", "north")
    return Origin(actor(starter), dict(labels or {}), traceparent=_traceparent())


def _traceparent() -> str | None:
    """The caller's. A host that has not imported OpenTelemetry has no span, and is spared the import."""
    if "opentelemetry.trace" not in sys.modules:
        return None
    from wfcore_adapters.telemetry import trace_headers

    return trace_headers().get("traceparent")


def duration(value: object, name: str, error: type[WfcoreError] = InvalidInput) -> Micros:
    try:
        return parse_duration(value)
    except ValueError as problem:
        raise error(f"{name}: {problem}") from None


def data(value: object, name: str, limits: Limits) -> Value:
    try:
        return to_value(value, name, limits)
    except BadValue as problem:
        raise InvalidInput(str(problem)) from None


def variables(values: Named | None, name: str, limits: Limits) -> Variables:
    try:
        return to_variables(values, name, limits)
    except BadValue as problem:
        raise InvalidInput(str(problem)) from None


def option(value: T, kind: object, name: str, wanted: str = "a function") -> T:
    """For what an engine is set up with."""
    return of_type(value, kind, name, wanted, ConfigurationError)


def signal_name(given: str | Signal[Any], what: str) -> str:
    if isinstance(given, Signal) and "*" in given.name:
        raise InvalidInput(f"the signal {given.name!r} stands for many; name one with signal[part]")
    return given.name if isinstance(given, Signal) else text(given, what)

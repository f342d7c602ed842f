"""What is known when a workflow is translated: literals, and what its module holds."""

import ast
import builtins
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, EnumType
from types import MappingProxyType, ModuleType
from typing import Any, Final
from uuid import UUID

from wfcore.python import shapes, vocabulary
from wfcore.python.body import FunctionBody
from wfcore.python.declarations import mark_of
from wfcore.python.markup import Term, literal
from wfcore.values import BadValue, is_storable, to_value
from wfcore.values.records import is_model, stored_fields
from wfcore.values.times import duration_text, micros_in

UNKNOWN: Final = object()
"""What is known only when the workflow runs."""

_CONSTRUCTORS = (Decimal, UUID, date, datetime, time, timedelta, vocabulary.Secret, vocabulary.Signal)
_CONTAINERS: dict[type, Any] = {ast.List: list, ast.Tuple: tuple, ast.Set: set}


def known(body: FunctionBody, node: ast.expr) -> Any:
    match node:
        case ast.Constant():
            return node.value
        case ast.Name() if not body.has(node.id):
            return _in_module(body, node.id)
        case ast.Attribute() if (owner := known(body, node.value)) is not UNKNOWN:
            return _attribute(body, node, owner)
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.List() | ast.Tuple() | ast.Set() if not isinstance(getattr(node, "ctx", None), ast.Store):
            members = [known(body, each) for each in node.elts]
            with suppress(TypeError):
                return (
                    UNKNOWN if any(each is UNKNOWN for each in members) else _CONTAINERS[type(node)](members)
                )
        case ast.Call() if any((made := known(body, node.func)) is each for each in _CONSTRUCTORS):
            return _constructed(body, node, made)
    return UNKNOWN


def _in_module(body: FunctionBody, name: str) -> object:
    function: Any = body.source.function
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    if name in cells:
        with suppress(ValueError):  # It may still be empty.
            return cells[name].cell_contents
    return function.__globals__.get(name, vars(builtins).get(name, UNKNOWN))


def _attribute(body: FunctionBody, node: ast.Attribute, owner: object) -> object:
    """Of a module, a class or a frozen record. Any other object may be settings, whose secrets must not be stored."""
    kind: Any = type(owner)
    is_field = (node.attr in (stored_fields(kind) or ()) and _is_frozen(kind)) or node.attr in getattr(
        kind, "_fields", ()
    )
    if issubclass(kind, ModuleType | type) or is_field:  # `isinstance` would wake a lazy object.
        if not hasattr(owner, node.attr):
            body.refuse(node, f"`{ast.unparse(node.value)}` has no attribute `{node.attr}`")
        return getattr(owner, node.attr)
    # A step that is a method of some client of the host's.
    return getattr(owner, node.attr) if mark_of(getattr(kind, node.attr, None)) else UNKNOWN


def _constructed(body: FunctionBody, node: ast.Call, kind: Any) -> object:
    given = [known(body, each) for each in node.args]
    named = {each.arg or "": known(body, each.value) for each in node.keywords}
    if any(each is UNKNOWN for each in (*given, *named.values())):
        return UNKNOWN
    try:
        return kind(*given, **named)
    except (ArithmeticError, TypeError, ValueError) as error:
        body.refuse(node, f"`{ast.unparse(node)}` raises {type(error).__name__}")


def _is_frozen(kind: Any) -> bool:
    """A record that can change is more likely the host's settings than a constant."""
    if is_model(kind):
        return bool(kind.model_config.get("frozen"))
    # Frozen dataclasses and attrs classes refuse this too, which those that only validate do not.
    return kind.__delattr__ is not object.__delattr__


def _is_constant(value: object) -> bool:
    kind: Any = type(value)
    if kind in (dict, MappingProxyType) or issubclass(kind, list | tuple | set | frozenset):
        members: Any = value
        return all(map(_is_constant, members.values() if isinstance(value, Mapping) else members))
    if (fields := stored_fields(kind)) is not None and not isinstance(value, Enum):
        return _is_frozen(kind) and all(_is_constant(getattr(value, name)) for name in fields)
    return is_storable(kind) and not issubclass(kind, Mapping)


def _why_no_constant(written: str, kind: type) -> str:
    if kind.__module__ == "logging":
        return "a workflow does not log, and its history shows what it did; move this into a step"
    if issubclass(kind, EnumType):
        return f"a workflow cannot go through an enum's class; make list({written}) a constant of the module"
    if kind.__module__ == "builtins" and kind not in (*_CONTAINERS.values(), dict):
        return f"`{written}` cannot be stored; move this into a step"
    advice = "read it in a step, or name a setting as flow.Secret and base= do"
    return f"`{written}` is no constant, and may hold a secret that must not be stored; {advice}"


def term_of(body: FunctionBody, node: ast.expr, value: object) -> Term:
    if not _is_constant(value):
        body.refuse(node, _why_no_constant(ast.unparse(node), type(value)))
    for cause in shapes.unstorable(shape := shapes.shape_of_value(value)):
        body.refuse(node, f"a workflow cannot hold `{ast.unparse(node)}`: it has {cause}")
    try:
        code, level = literal(to_value(value, f"`{ast.unparse(node)}`"))
    except BadValue as problem:
        body.needs_step(node, f"a workflow cannot hold {problem}")
    return Term(code, shape, level, is_sure=True)


def fixed(body: FunctionBody, node: ast.expr | None) -> Any:
    """For an option that cannot vary from one instance to the next."""
    value = None if node is None else known(body, node)
    if node is not None and value is UNKNOWN:
        body.refuse(node, f"`{ast.unparse(node)}` must be a literal, or a constant of the module")
    return value


def attribute_text(value: object) -> str | None:
    """An option as XML has it."""
    if isinstance(value, list | tuple):
        return ",".join(str(attribute_text(each)) for each in value) or None
    if isinstance(value, timedelta):
        return duration_text(micros_in(value)) if value >= timedelta() else str(value)
    return (
        None
        if value is None
        else str(value).lower()
        if isinstance(value, bool)
        else str(getattr(value, "value", value))
    )


def option(body: FunctionBody, node: ast.expr | None) -> str | None:
    return attribute_text(fixed(body, node))

"""Annotations as declarations: a workflow's `<input>`s, a `<signal>` and a form's `<field>`s."""

import ast
from collections.abc import Callable, Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, Literal, get_origin

from wfcore.python import constants, records, shapes
from wfcore.python.body import FunctionBody
from wfcore.python.constants import UNKNOWN
from wfcore.python.markup import Tag
from wfcore.python.shapes import Shape, TypeForm
from wfcore.values import hints

_DEEPEST_FIELDS = 5
_TYPES: dict[type, str] = {
    str: "string", int: "integer", float: "number", Decimal: "decimal", bool: "boolean", date: "date",
    datetime: "datetime", timedelta: "number", list: "list", tuple: "list", set: "list", dict: "object",
}  # fmt: skip


def shape_in(function: Callable[..., Any], annotation: object) -> Shape:
    """Of an annotation in that function's signature."""
    return shapes.shape_of(hints.annotation_in(function, annotation))


def check_storable(body: FunctionBody, node: ast.AST, shape: Shape, holder: str) -> None:
    for problem in shapes.unstorable(shape):
        body.refuse(node, f"{holder} has {problem}")


def type_name(shape: Shape) -> str | None:
    """None unless all that it may be, apart from None, is stored as one type."""
    names = set(map(_type_name, shapes.present(shape)))
    return names.pop() if len(names) == 1 else None


def _type_name(form: TypeForm) -> str | None:
    if form.is_enum:
        return type_name(shapes.of(*(type(each.value) for each in shapes.members_of(form))))
    return "object" if form.is_record else _TYPES.get(form.kind, "string" if shapes.is_text(form) else None)


def declared(
    body: FunctionBody,
    node: ast.AST,
    tag: str,
    name: str,
    shape: Shape,
    default: object = UNKNOWN,
    depth: int = 0,
) -> Tag:
    """It describes as much as XML can, so that a start from the command line or from JSON is converted too."""
    forms, kind, inner = shapes.present(shape), type_name(shape), shape
    if TypeForm(Exception) in shape:
        body.refuse(node, f"the annotation of `{name}` names something that is not defined at run time")
    if not depth:
        check_storable(body, node, shape, f"the annotation of `{name}`")
    if len(forms) == 1 and kind == "list" and not forms[0].is_fixed and not forms[0].elements >= shapes.NONE:
        inner = forms[0].elements
    element = body.element(node, tag, _fields(body, node, inner, depth), name=name, type=kind)
    element.attributes |= {
        "of": type_name(inner) if inner is not shape and not element.children else None,
        "nullable": "true" if shape >= shapes.NONE or (kind is None and default is not UNKNOWN) else None,
        "default": None
        if default is UNKNOWN
        else constants.term_of(body, ast.copy_location(ast.Name(name), node), default).template,
    }
    return element


def _fields(body: FunctionBody, node: ast.AST, shape: Shape, depth: int) -> Iterator[Tag]:
    forms = shapes.present(shape)
    if len(forms) == 1 and forms[0].is_record and depth < _DEEPEST_FIELDS:
        members = hints.fields_of(forms[0].annotation)
        for name, each in forms[0].fields().items():
            default = UNKNOWN if members[name].required else records.default_of(forms[0].kind, name)
            yield declared(
                body,
                node,
                "field",
                name,
                shapes.ANY if TypeForm(Exception) in each else each,
                default,
                depth + 1,
            )


def form_fields(body: FunctionBody, node: ast.AST, kind: Any) -> Iterator[Tag]:
    forms = shapes.present(shapes.shape_of(kind))
    if len(forms) != 1 or not forms[0].is_record:
        body.refuse(node, "a form is a dataclass, an attrs class or a pydantic model")
    members = hints.fields_of(forms[0].annotation)
    for name, shape in forms[0].fields().items():
        is_optional = shape >= shapes.NONE
        if records.default_of(forms[0].kind, name) not in (UNKNOWN, None):
            body.refuse(
                node, f"the form's field `{name}` has a default; make it required, or optional with None"
            )
        if any(get_origin(each) is Literal for each in hints.members_of(members[name].annotation)):
            body.refuse(
                node, f"a form cannot hold the field `{name}` to a Literal; use outcomes=, or a plain type"
            )
        if unfit := [
            each for each in shapes.present(shape) if each.is_enum or each.is_record or each.kind is timedelta
        ]:
            body.refuse(
                node,
                f"a form cannot hold the field `{name}` to {shapes.name_of(unfit[0])}; give it a plain type",
            )
        yield body.element(
            node, "field", name=name, type=type_name(shape), required=None if is_optional else "true"
        )

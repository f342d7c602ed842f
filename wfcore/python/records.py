"""Fields, positions and keys: reading them, and building records."""

import ast
import dataclasses
import inspect
from collections.abc import Iterator, Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import attrs

from wfcore.problems import did_you_mean
from wfcore.python import constants, operators, shapes, texts
from wfcore.python.body import FunctionBody
from wfcore.python.constants import UNKNOWN
from wfcore.python.markup import Level, Term
from wfcore.python.shapes import Shape, TypeForm
from wfcore.values import hints, to_value

_EMPTY = (list, dict, set, frozenset, tuple)
_IN_DATE = {"year": ":4", "month": "5:7", "day": "8:"}


def attribute(body: FunctionBody, node: ast.Attribute, owner: Term) -> Term:
    forms, name = shapes.present(owner.shape), node.attr
    if len(forms) == 1 and (special := _of_no_record(owner, forms[0], name)):
        return special
    fields = [form.fields() if form.is_record else {} for form in forms]
    # Where only some have it, the checker sees to it that a test has ruled the others out.
    for form, own in zip(forms, fields, strict=True):
        if form.kind in (object, Exception):
            advice = (
                "annotate the step or parameter that it comes from, with names that are defined at run time"
            )
            body.refuse(node, f"the type of `{ast.unparse(node.value)}` is not known; {advice}")
        if name not in own and (hasattr(form.kind, name) or not any(name in each for each in fields)):
            if hasattr(form.kind, name):
                body.needs_step(node, f"`{name}` is no stored field of {form.kind.__name__}, but code")
            body.refuse(node, f"{form.kind.__name__} has no field `{name}`{did_you_mean(name, own)}")
    shape = shapes.joined(*(each[name] for each in fields if name in each))
    return Term(f"{owner.within(Level.ATOM)}.{name}", shape, is_sure=owner.is_sure)


def _of_no_record(owner: Term, form: TypeForm, name: str) -> Term | None:
    if form.is_enum and name == "value":
        values = shapes.joined(*(shapes.shape_of_value(each.value) for each in shapes.members_of(form)))
        return owner._replace(shape=values)
    if form.is_enum and name == "name":
        return texts.by_member(
            owner, {str(to_value(each, "")): each.name for each in shapes.members_of(form)}
        )
    if form.kind is timedelta and name == "days":
        return operators.whole_days(owner)
    if form.kind in (date, datetime) and name in _IN_DATE:
        day = operators.micros(owner).filtered("as_date", shapes.TEXT)
        return Term(f"({day.code})[{_IN_DATE[name]}]", shapes.TEXT).filtered("int", shapes.INT)
    if form.kind is tuple and name in (fields := form.fields()):
        return Term(
            f"{owner.within(Level.ATOM)}[{list(fields).index(name)}]", fields[name], is_sure=owner.is_sure
        )
    return None


def position(owner: Term, at: int) -> Term:
    """One that is known to be there."""
    shape = shapes.joined(*(_member(form, at) for form in shapes.present(owner.shape)))
    return Term(f"{owner.within(Level.ATOM)}[{at}]", shape, is_sure=owner.is_sure)


def _member(form: TypeForm, key: object) -> Shape:
    if form.is_fixed and type(key) is int and -len(form.parts) <= key < len(form.parts):
        return form.parts[key]
    if form.kind is dict:
        return form.fields().get(key, form.parts[1]) if type(key) is str else form.parts[1]
    return form.elements


def subscript(body: FunctionBody, node: ast.Subscript) -> Term:
    if isinstance(node.slice, ast.Slice):
        bounds = [node.slice.lower, node.slice.upper, node.slice.step]
        owner, *given = body.values(node, [node.value, *filter(None, bounds)])
        codes = [given.pop(0).code if each else "" for each in bounds]
        forms = shapes.present(operators.visited(body, node, owner).shape)
        shape = shapes.joined(
            *(shapes.holding(tuple, each.elements) if each.is_fixed else frozenset({each}) for each in forms)
        )
        return Term(f"{owner.within(Level.ATOM)}[{':'.join(codes if codes[2] else codes[:2])}]", shape)
    owner, key = body.values(node, [node.value, node.slice])
    forms = shapes.present(operators.visited(body, node, owner).shape)
    key = as_key(body, node, key) if any(form.kind is dict for form in forms) else key
    key = key.filtered("int", shapes.INT) if TypeForm(bool) in key.shape else key
    shape = shapes.joined(*(_member(form, constants.known(body, node.slice)) for form in forms))
    return Term(f"{owner.within(Level.ATOM)}[{key.code}]", shape)


def as_key(body: FunctionBody, node: ast.AST, key: Term) -> Term:
    for form in shapes.present(shapes.as_values(key.shape)):
        if form.kind not in (str, object):
            body.refuse(
                node, f"in a workflow, the keys of a dict are text, not {shapes.name_of(form)}; use str()"
            )
    return key


def object_of(members: Mapping[str, Term], shape: Shape) -> Term:
    code = "{" + ", ".join(f"{name!r}: {each.code}" for name, each in members.items()) + "}"
    return Term(code, shape, is_sure=all(each.is_sure for each in members.values()))


def pairs_of(pairs: list[tuple[Term, Term]]) -> Term:
    """A dict."""
    code = "{" + ", ".join(f"{key.code}: {each.code}" for key, each in pairs) + "}"
    keys, values = (shapes.joined(*(pair[at].shape for pair in pairs)) for at in (0, 1))
    return Term(
        code, shapes.holding(dict, keys, values), is_sure=all(each.is_sure for pair in pairs for each in pair)
    )


def list_of(terms: list[Term], shape: Shape) -> Term:
    return Term(
        f"[{', '.join(each.code for each in terms)}]", shape, is_sure=all(each.is_sure for each in terms)
    )


def default_of(kind: Any, name: str) -> object:
    """`UNKNOWN` if the field has none, or one that its class works out each time."""
    default: Any = UNKNOWN
    factory = None
    if hints.is_pydantic(kind):
        field = kind.__pydantic_fields__[name]
        factory, default = field.default_factory, UNKNOWN if field.is_required() else field.default
    elif attrs.has(kind):
        default = attrs.fields_dict(kind)[name].default
        factory = getattr(default, "factory", None)
    elif dataclasses.is_dataclass(kind):
        field = kind.__dataclass_fields__[name]
        factory, default = field.default_factory, field.default
    else:
        default = getattr(kind, "_field_defaults", {}).get(name, UNKNOWN)
    if factory not in (None, dataclasses.MISSING):
        return factory() if factory in _EMPTY else UNKNOWN
    return UNKNOWN if default is attrs.NOTHING or default is dataclasses.MISSING else default


def _code_in(kind: Any) -> Iterator[str]:
    """What runs when one is made, apart from storing its arguments."""
    yield from (
        each for each in ("__post_init__", "__attrs_post_init__", "__attrs_init__") if hasattr(kind, each)
    )
    if hints.is_pydantic(kind):
        hooks, fields = kind.__pydantic_decorators__, kind.__pydantic_fields__.values()
        is_checked = hooks.field_validators or hooks.model_validators or any(each.metadata for each in fields)
        config = getattr(kind, "model_config", {})
        if (
            is_checked
            or getattr(kind, "__pydantic_post_init__", None)
            or any(key.startswith("str_") or key == "use_enum_values" for key in config)
        ):
            yield "validators"
        if any(each.validation_alias for each in fields) and not (
            config.get("populate_by_name") or config.get("validate_by_name")
        ):
            yield "a conversion of aliases"
    elif attrs.has(kind):
        yield from (
            "validators or converters" for each in attrs.fields(kind) if each.validator or each.converter
        )
    elif (
        dataclasses.is_dataclass(kind)
        and inspect.getattr_static(kind, "__init__").__code__.co_filename != "<string>"
    ):
        yield "an __init__ of its own"


def _with_fields(
    body: FunctionBody, node: ast.Call, form: TypeForm, given: Mapping[str, Term]
) -> dict[str, Term]:
    """By field, for arguments by their names."""
    kind, fields, members = hints.origin_of(form.annotation), form.fields(), {}
    if code := next(_code_in(kind), None):
        body.needs_step(node, f"{kind.__name__} has {code}, which a workflow cannot run")
    names = {each.argument: name for name, each in hints.fields_of(form.annotation).items() if name in fields}
    for argument, term in given.items():
        if argument not in names:
            body.refuse(node, f"{kind.__name__} has no field `{argument}`{did_you_mean(argument, fields)}")
        name, wanted = names[argument], fields[names[argument]]
        survives(body, node, term, wanted, f"the field `{name}`")
        members[name] = _validated(body, node, term, wanted, name) if hints.is_pydantic(kind) else term
    return members


def _validated(body: FunctionBody, node: ast.Call, term: Term, wanted: Shape, name: str) -> Term:
    """pydantic converts a value to its field's type."""
    if not (converted := next(_converted(term.shape, wanted), None)):
        return term
    kinds = [each.kind for each in shapes.present(wanted)]
    if kinds not in ([float], [Decimal]):
        given = shapes.name_of(converted)
        body.refuse(
            node, f"pydantic would convert {given} for the field `{name}`; give it the field's own type"
        )
    if kinds == [float]:
        number = term.filtered("float", wanted)
    else:
        number = texts.text_of(body, node, term).filtered("decimal", wanted)
    is_given = Term(f"{term.within(Level.SUM)} != null", shapes.BOOL, Level.COMPARISON)
    null = Term("null", shapes.NONE)
    return operators.either(is_given, number, null) if term.shape >= null.shape else number


def _converted(given: Shape, wanted: Shape) -> Iterator[TypeForm]:
    for form in shapes.present(given) if not wanted >= shapes.ANY else ():
        same = next((each for each in wanted if each.kind is form.kind), None)
        if same is None and not (form.is_record or shapes.as_values(frozenset({form})) <= wanted):
            yield form
        elif same and form.parts:
            yield from _converted(
                *(each.parts[1] if each.kind is dict else each.elements for each in (form, same))
            )


def build(body: FunctionBody, node: ast.Call, form: TypeForm) -> Term:
    kind, fields = hints.origin_of(form.annotation), hints.fields_of(form.annotation)
    positional = [each.argument for each in fields.values() if each.argument]
    if len(node.args) > len(positional):
        body.refuse(node, f"{kind.__name__} takes at most {len(positional)} arguments")
    if node.args and form.kind is not dict:
        positional = list(hints.signature_of(kind).parameters)
    arguments = [*positional[: len(node.args)], *(each.arg or "" for each in node.keywords)]
    terms = body.values(node, [*node.args, *(each.value for each in node.keywords)])
    given, members = _with_fields(body, node, form, dict(zip(arguments, terms, strict=True))), {}
    for name in form.fields():
        if name in given:
            members[name] = given[name]
        elif (default := default_of(kind, name)) is not UNKNOWN:
            members[name] = constants.term_of(body, node, default)
        elif fields[name].required or form.kind is not dict:
            body.refuse(
                node, f"{kind.__name__} needs its field `{name}` here: it has no default that is fixed"
            )
    shape = frozenset({form})
    return list_of(list(members.values()), shape) if form.kind is tuple else object_of(members, shape)


def replaced(body: FunctionBody, node: ast.Call) -> Term:
    """`dataclasses.replace` and `attrs.evolve`."""
    if len(node.args) != 1:
        body.refuse(node, f"`{ast.unparse(node.func)}` takes one record, and its new fields by name")
    record, *terms = body.values(node, [*node.args, *(each.value for each in node.keywords)])
    given, members = dict(zip((each.arg or "" for each in node.keywords), terms, strict=True)), {}
    for form in shapes.present(record.shape):
        if not form.is_record:
            body.refuse(node, f"{shapes.name_of(form)} is no record")
        members = _with_fields(body, node, form, given)
    return record.filtered("updated", record.shape, object_of(members, shapes.ANY))


def survives(body: FunctionBody, node: ast.AST, term: Term, wanted: Shape, taker: str) -> None:
    """Refuses a value whose type the annotation at its destination would not bring back."""
    for form in shapes.lost_in(term.shape, wanted):
        name = shapes.name_of(form)
        body.refuse(
            node,
            f"{taker} needs an annotation that tells a stored {name} from other values, such as {name} alone",
        )

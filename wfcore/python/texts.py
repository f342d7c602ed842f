"""Values as text: `str`, f-strings, and the templates of elements and attributes."""

import ast
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial

from wfcore.python import constants, shapes, vocabulary
from wfcore.python.body import FunctionBody
from wfcore.python.markup import Level, Term, as_prose, is_plain, literal
from wfcore.values import to_value

_CONVERSIONS: dict[int, Callable[[object], str]] = {ord("s"): str, ord("r"): repr}


def text_of(body: FunctionBody, node: ast.AST, term: Term, convert: Callable[[object], str] = str) -> Term:
    """As `str`, `repr` or `format` would give it."""
    forms = shapes.present(term.shape)
    if [form.kind for form in forms] == [vocabulary.Error] and convert is not repr:
        return Term(f"{term.code}.message", shapes.TEXT, is_sure=True)
    if len(forms) == 1 and forms[0].is_enum:
        members = shapes.members_of(forms[0])
        if convert is repr or any(convert(each) != str(each.value) for each in members):
            return by_member(
                term, {str(to_value(each, "")): convert(each) for each in members} | {"None": "None"}
            )
    elif unfit := [
        form for form in forms if not (shapes.is_kept(form) or (shapes.is_text(form) and convert is not repr))
    ]:
        advice = "; use flow.strftime, or" if unfit[0].kind in shapes.TIMES[:1] else ", so"
        body.refuse(
            node,
            f"a workflow does not know the text of a {shapes.name_of(unfit[0])}{advice} move this into a step",
        )
    if convert is not repr and term.shape and all(map(shapes.is_text, term.shape)):
        return term._replace(shape=shapes.TEXT)
    return term.filtered("repr" if convert is repr else "str", shapes.TEXT)


def by_member(term: Term, table: dict[str, str]) -> Term:
    """Looks a text up by an enum's value."""
    return Term(f"{literal(table)[0]}[{term.filtered('str', shapes.TEXT).code}]", shapes.TEXT)


def formatted(body: FunctionBody, node: ast.AST, term: Term, spec: Term) -> Term:
    for form in shapes.present(term.shape):
        if form.kind in shapes.TIMES[:2]:
            body.refuse(node, f"a workflow cannot format a {shapes.name_of(form)}; use flow.strftime")
        if form.kind not in (*shapes.SCALARS, object):
            body.needs_step(node, f"a workflow cannot format a {shapes.name_of(form)}")
    return term.filtered("format", shapes.TEXT, spec)


def _hole(body: FunctionBody, part: ast.FormattedValue, *, leaves_null: bool) -> Term:
    def value() -> Term:
        term = body.value(part.value)
        if part.conversion == ord("a"):
            body.needs_step(part, "a workflow has no !a")
        return term if part.conversion < 0 else text_of(body, part, term, _CONVERSIONS[part.conversion])

    if spec := part.format_spec:
        return formatted(body, part, *body.in_order(part, [value, partial(body.value, spec)]))
    term = value()
    kinds = {form.kind for form in (shapes.present(term.shape) if leaves_null else term.shape)}
    return term if kinds <= {str, int} else text_of(body, part, term, format)


def _parts(body: FunctionBody, node: ast.JoinedStr, *, leaves_null: bool = False) -> Iterator[str | Term]:
    holes = [each for each in node.values if isinstance(each, ast.FormattedValue)]
    terms = iter(body.in_order(node, [partial(_hole, body, each, leaves_null=leaves_null) for each in holes]))
    for each in node.values:
        yield str(each.value) if isinstance(each, ast.Constant) else next(terms)


def _joined(parts: list[str | Term]) -> Term:
    terms = [Term(repr(each), shapes.TEXT) if isinstance(each, str) else each for each in parts]
    if len(terms) == 1 and terms[0].shape == shapes.TEXT:
        return terms[0]
    codes = [each.within(Level.PRODUCT) for each in terms]
    return Term(" ~ ".join([*codes, "''", "''"][: max(len(codes), 2)]), shapes.TEXT, Level.JOINED)


def f_string(body: FunctionBody, node: ast.JoinedStr) -> Term:
    return _joined(list(_parts(body, node)))


def template_of(term: Term) -> str:
    """For a `<param>` and its like. Fixed text stands as it is, where it can."""
    if term.is_sure and term.shape == shapes.TEXT and term.code[0] in "'\"":
        text = term.code[1:-1]
        if text and repr(text) == term.code and "\\" not in text and text == text.strip() and is_plain(text):
            return text
    return term.template


def template(body: FunctionBody, node: ast.expr | None) -> str | None:
    """For a value or a duration. None for an option that is left out."""
    value = None if node is None else constants.known(body, node)
    if node is None or value is None:
        return None
    return constants.attribute_text(value) if isinstance(value, timedelta) else template_of(body.value(node))


def prose(body: FunctionBody, node: ast.expr | None) -> str | None:
    """For text in a mail, a URL and the like. The holes of an f-string stay values, and are escaped for their place."""
    value = None if node is None else constants.known(body, node)
    if node is None or value is None or type(value) is str:
        return value and as_prose(value)
    if not isinstance(node, ast.JoinedStr):
        return body.value(node).template
    parts = list(_parts(body, node, leaves_null=True))
    if len(parts) == 1:
        return _joined(parts).template
    return "".join(as_prose(each) if isinstance(each, str) else each.template for each in parts)

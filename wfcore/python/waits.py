"""Waiting for a time, a signal or a person, and reading the time."""

import ast
import functools
from collections.abc import Callable
from datetime import date, datetime
from typing import Any

from wfcore.definition import DISCARD
from wfcore.python import actions, constants, inputs, shapes, texts, vocabulary
from wfcore.python.arguments import Arguments
from wfcore.python.body import FunctionBody
from wfcore.python.markup import Tag, Term, as_prose
from wfcore.python.shapes import Shape
from wfcore.scheduling import SCHEDULED_AT


def sleep(body: FunctionBody, node: ast.Call, into: str | None) -> Term:
    given = Arguments(body, node, vocabulary.sleep)
    return _pause(body, node, given, {"for": texts.template(body, given.get("duration"))})


def sleep_until(body: FunctionBody, node: ast.Call, into: str | None) -> Term:
    given = Arguments(body, node, vocabulary.sleep_until)
    time = body.value(given.nodes["time"])
    if time.shape >= shapes.of(date) and not given.get("zone"):
        body.refuse(node, 'a date begins at another time in each zone; name one, as in zone="Europe/Berlin"')
    return _pause(body, node, given, {"until": time.code})


def _pause(body: FunctionBody, node: ast.Call, given: Arguments, end: dict[str, str | None]) -> Term:
    body.task(
        node, "wait", constants.option(body, given.get("name")) or "sleep", **end, **given.templates("zone")
    )
    return Term("null", shapes.NONE, is_sure=True)


def _waiting(
    body: FunctionBody,
    node: ast.Call,
    given: Arguments,
    kind: str,
    about: str,
    children: list[Tag],
    into: str | None,
    shape: Shape,
    **attributes: str | None,
) -> Term:
    """A wait for a signal, or a human task."""
    attributes |= given.templates("timeout", "zone") | given.options("sensitive")
    if closing := given.get("on_close"):
        handler = actions.handler_call(body, _as_call(body, closing))
        attributes["on_close"], children = handler.about, [*children, *handler.children]
    task = body.task(node, kind, constants.option(body, given.get("name")) or about, children, **attributes)
    into = task.attributes["into"] = into or body.temporary(str(task.attributes["id"]))
    if attributes["timeout"] is None:
        return Term(into, shape, is_sure=True)
    tasks, _ = body.apart(lambda: body.give(node, into, Term("null", shapes.NONE, is_sure=True)))
    task.children.append(body.element(node, "on_timeout", tasks))
    return Term(into, shape | shapes.NONE, is_sure=True)


def _as_call(body: FunctionBody, handler: ast.expr) -> ast.Call:
    if (
        isinstance(handler, ast.Call)
        and handler.args
        and constants.known(body, handler.func) is functools.partial
    ):
        return ast.copy_location(ast.Call(handler.args[0], handler.args[1:], handler.keywords), handler)
    return ast.copy_location(ast.Call(handler, [], []), handler)


def signal_in(body: FunctionBody, callee: ast.expr) -> vocabulary.Signal[Any] | None:
    """If the callee is a signal's `wait`."""
    if not isinstance(callee, ast.Attribute) or callee.attr != "wait":
        return None
    found = constants.known(
        body, callee.value.value if isinstance(callee.value, ast.Subscript) else callee.value
    )
    return found if isinstance(found, vocabulary.Signal) else None


def wait(body: FunctionBody, node: ast.Call, signal: vocabulary.Signal[Any], into: str | None) -> Term:
    assert isinstance(node.func, ast.Attribute)
    owner, (start, star, end) = node.func.value, signal.name.partition("*")
    if bool(star) is not isinstance(owner, ast.Subscript):
        body.refuse(node, "a signal is awaited as signal[part].wait() if its name has a *, and only then")
    part = (
        texts.text_of(body, owner, body.value(owner.slice)).template
        if isinstance(owner, ast.Subscript)
        else ""
    )
    shape = shapes.BOOL if signal.type is None else shapes.shape_of(signal.type)
    element = inputs.declared(
        body, node, "signal", signal.name, shape, True if signal.type is None else constants.UNKNOWN
    )
    if body.unit.signals.setdefault(signal.name, (signal.type, element))[0] != signal.type:
        body.refuse(node, f"two signals are both named `{signal.name}`, with different types")
    given = Arguments(body, node, signal.wait)
    name = as_prose(start) + part + as_prose(end)
    about = f"wait_{start or end}".rstrip(":._-")
    return _waiting(body, node, given, "wait", about, [], into, shape, signal=name, **given.templates("key"))


def ask(body: FunctionBody, node: ast.Call, into: str | None) -> Term:
    given = Arguments(body, node, vocabulary.ask)
    form = constants.fixed(body, given.get("form"))
    children = [
        body.element(node, tag, (), text) for tag, text in given.prose("title", "description").items() if text
    ]
    children += inputs.form_fields(body, node, form) if form else ()
    answer: Any = vocabulary.Answer
    attributes = given.prose("role", "assignee", "exclude") | given.options("outcomes")
    about = into if into and into != DISCARD else "ask"
    return _waiting(
        body,
        node,
        given,
        "human",
        about,
        children,
        into,
        shapes.shape_of(answer[form or object]),
        **attributes,
    )


def now(body: FunctionBody, node: ast.Call, into: str | None) -> Term:
    """It is read once, since an expression may be evaluated again later."""
    Arguments(body, node, vocabulary.now)
    into = into or body.temporary("now")
    body.give(node, into, Term("now", shapes.of(datetime), is_sure=True))
    return Term(into, shapes.of(datetime), is_sure=True)


def scheduled_at(body: FunctionBody, node: ast.Call, into: str | None) -> Term:
    if body.name or "timer" not in body.unit.workflow.options:
        body.refuse(node, "flow.scheduled_at() is for the body of a workflow that has a timer=")
    return Term(SCHEDULED_AT, shapes.of(datetime), is_sure=True)


def by_calendar(
    function: Callable[..., object], body: FunctionBody, node: ast.Call, into: str | None
) -> Term:
    """One of the filters for times, whose arguments have the same names."""
    given = Arguments(body, node, function, ahead=False).nodes
    named = dict(zip(given, body.values(node, given.values()), strict=True))
    time = named.pop("day" if function is vocabulary.at_time else "time")
    results = {vocabulary.at_time: shapes.of(datetime), vocabulary.strftime: shapes.TEXT}
    is_date = any(form.kind is not datetime for form in shapes.present(time.shape))
    if is_date and function in (vocabulary.plus, vocabulary.minus):  # Hours would make a time of it.
        moved = time.filtered(function.__name__, time.shape, **named)
        return Term(f"({moved.code})[:10]", time.shape)
    return time.filtered(function.__name__, results.get(function, time.shape), **named)

"""Calls that reach outside: steps, webhooks, mail and other workflows, with their options and their retries."""

import ast
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple

from wfcore.definition import DISCARD
from wfcore.python import arguments, constants, inputs, operators, records, shapes, texts, vocabulary
from wfcore.python.arguments import Arguments
from wfcore.python.body import FunctionBody
from wfcore.python.declarations import StepMark, Workflow, mark_of
from wfcore.python.markup import Tag, Term, as_prose
from wfcore.python.shapes import Shape
from wfcore.values.hints import signature_of


class Action(NamedTuple):
    kind: str
    about: str
    attributes: dict[str, str | None]
    children: list[Tag]
    shape: Shape
    options: Mapping[str, ast.expr] = MappingProxyType({})
    """The arguments of flow's own functions, which have the options among them."""
    field: str = ""
    """The one of its outputs that the call gives, if not all."""


def check_awaiting(body: FunctionBody, node: ast.Call, *, is_async: bool) -> None:
    """`FunctionBody.awaited` has None for the call that a lambda stands for, which cannot be awaited there."""
    awaited, name = body.awaited.get(node, False), ast.unparse(node.func)
    if is_async and awaited is False:
        body.refuse(node, f"`{name}` is async, so it must be awaited, in an `async def`")
    if awaited and not is_async:
        body.refuse(node, f"`{name}` is not async; call it without `await`")


def params_for(
    body: FunctionBody, node: ast.Call, function: Callable[..., Any], *, partly: bool = False
) -> list[Tag]:
    signature = signature_of(function)
    given = arguments.bound(body, node, signature, partly=partly)
    others = next((each for each in signature.parameters.values() if each.kind is each.VAR_KEYWORD), None)
    params = []
    for (name, argument), term in zip(given.items(), body.values(node, given.values()), strict=True):
        parameter = signature.parameters.get(name, others)
        wanted = inputs.shape_in(function, parameter.annotation) if parameter else shapes.ANY
        records.survives(body, argument, term, wanted, f"the parameter `{name}` of `{function.__name__}`")
        params.append(body.element(argument, "param", (), texts.template_of(term), name=name))
    return params


def result_of(function: Callable[..., Any]) -> Shape:
    return inputs.shape_in(function, signature_of(function).return_annotation)


def step(body: FunctionBody, node: ast.Call, function: Any) -> Action | None:
    """None unless the function is a step."""
    if not isinstance(declared := mark_of(function), StepMark):
        return None
    if body.unit.steps.setdefault(declared.name, function) != function:
        body.refuse(
            node, f"two functions are both the step `{declared.name}`; give one of them another name="
        )
    # A handler's `Step` is no argument. The checker finds any other that is missing.
    params = params_for(body, node, function, partly=True)
    options = {
        name: constants.attribute_text(value) for name, value in declared.options.items() if name != "name"
    }
    return Action("call", declared.name, {"handler": declared.name, **options}, params, result_of(function))


def _members(body: FunctionBody, node: ast.expr | None) -> Iterator[tuple[ast.expr, ast.expr]]:
    """The keys and values of a dict whose keys are in the source, or in a constant."""
    if node and isinstance(value := constants.known(body, node), dict):
        yield from (
            (ast.copy_location(ast.Constant(key), node), ast.copy_location(ast.Constant(each), node))
            for key, each in value.items()
        )
    elif isinstance(node, ast.Dict) and all(node.keys):
        yield from zip(filter(None, node.keys), node.values, strict=True)
    elif node:
        body.refuse(node, "write this as a dict with its keys, such as {'name': value}")


def _texts(body: FunctionBody, node: ast.AST, given: dict[str, str | None]) -> list[Tag]:
    return [body.element(node, tag, (), text) for tag, text in given.items() if text is not None]


def _webhook(body: FunctionBody, node: ast.Call) -> Action:
    given = Arguments(body, node, vocabulary.webhook)
    children = [body.element(node, "url", (), texts.prose(body, given.get("url")), **given.options("base"))]
    children += _texts(body, node, given.options("method"))
    for key, value in _members(body, given.get("headers")):
        secret = constants.known(body, value)
        is_secret = isinstance(secret, vocabulary.Secret)
        text = as_prose(secret.prefix) if is_secret else texts.prose(body, value)
        children.append(
            body.element(
                key,
                "header",
                (),
                text,
                name=constants.option(body, key),
                secret=secret.setting if is_secret else None,
            )
        )
    for key, value in _members(body, given.get("fields")):
        children.append(
            body.element(
                key, "field", (), texts.template_of(body.value(value)), name=constants.option(body, key)
            )
        )
    children += _texts(body, node, given.prose("body"))
    # Named by its method and the first word of its path.
    word = re.search(r"(?<![/:])/([A-Za-z]\w*)", str(children[0].text))
    about = f"{given.options('method')['method'] or 'post'}_{word[1]}".lower() if word else "webhook"
    attributes, shape = given.options("sign", "accept"), shapes.shape_of(vocabulary.Reply)
    return Action("webhook", about, attributes, children, shape, given.nodes)


def handler_call(body: FunctionBody, call: ast.expr) -> Action:
    """A step that a task calls on the side."""
    found = step(body, call, constants.known(body, call.func)) if isinstance(call, ast.Call) else None
    return found or body.refuse(call, "this must be the call of one step")


def _email(body: FunctionBody, node: ast.Call) -> Action:
    given = Arguments(body, node, vocabulary.email)
    children = _texts(body, node, {"from": texts.prose(body, given.get("sender"))})
    children += _texts(body, node, given.prose("to", "cc", "bcc", "reply_to", "subject", "body", "html"))
    for name, work in _members(body, given.get("attachments")):
        making = body.without_tasks(work, partial(handler_call, body, arguments.as_call(body, work)[0]))
        children.append(
            body.element(
                work, "attachment", making.children, name=texts.prose(body, name), handler=making.about
            )
        )
    return Action("email", "email", {}, children, shapes.shape_of(vocabulary.Sent), given.nodes)


def _start(body: FunctionBody, node: ast.Call, *, waits: bool) -> Action:
    given = Arguments(body, node, vocabulary.start, ahead=False)
    call = given.nodes["call"]
    if not isinstance(call, ast.Call) or not isinstance(other := constants.known(body, call.func), Workflow):
        body.refuse(call, "this must be the call of a workflow, such as ship(order)")
    if body.unit.children.setdefault(other.name, other) is not other:
        body.refuse(
            call, f"two functions are both the workflow `{other.name}`; give one of them another name="
        )
    children = params_for(body, call, other.source.function)
    children += _texts(body, node, given.templates("ref"))
    attributes = {"workflow": other.name, "wait": "true" if waits else None}
    shape = result_of(other.source.function) if waits else shapes.TEXT
    return Action("start", other.name, attributes, children, shape, given.nodes, "" if waits else "instance")


_KINDS: dict[object, Callable[[FunctionBody, ast.Call], Action]] = {
    vocabulary.webhook: _webhook,
    vocabulary.email: _email,
    vocabulary.start: partial(_start, waits=False),
    vocabulary.child: partial(_start, waits=True),
}


def is_action(function: object) -> bool:
    return isinstance(mark_of(function), StepMark) or any(
        function is each for each in (*_KINDS, vocabulary.action)
    )


def _read(body: FunctionBody, node: ast.expr) -> Action:
    """With the options of a `flow.action` around it."""
    function, options = constants.known(body, node.func) if isinstance(node, ast.Call) else None, {}
    if isinstance(node, ast.Call) and function is vocabulary.action:
        options = Arguments(body, node, vocabulary.action, ahead=False).nodes
        inner = options["call"]
        is_awaited = isinstance(inner, ast.Await) or body.awaited.get(node, False)
        node = inner.value if isinstance(inner, ast.Await) else inner
        body.awaited[node] = is_awaited
        function = constants.known(body, node.func) if isinstance(node, ast.Call) else None
    if not isinstance(node, ast.Call) or not is_action(function) or function is vocabulary.action:
        body.refuse(node, "this must be the call of one step, webhook, mail or other workflow")
    check_awaiting(body, node, is_async=inspect.iscoroutinefunction(function))
    action = step(body, node, function) or _KINDS[function](body, node)
    if action.kind == "call":
        inputs.check_storable(body, node, action.shape, f"the result of the step `{action.about}`")
    return action._replace(options={**action.options, **options})


def _inner(body: FunctionBody, work: ast.expr, into: str, *given: Term) -> Tag:
    """The action in an `<undo>` or a `<verify>`."""
    call, aliases = arguments.as_call(body, work, *given)
    with body.aliasing(aliases):
        task, result = body.without_tasks(work, lambda: _element(body, call, _read(body, call), into))
    if into not in (DISCARD, result.code):
        body.refuse(work, "a check has no expect, verify or undo of its own, and is no start")
    return task


def _element(body: FunctionBody, node: ast.AST, action: Action, into: str | None) -> tuple[Tag, Term]:
    options = action.options
    name = body.new_id(constants.option(body, options.get("name")) or action.about)
    # Until the result has passed its test, the author's variable keeps its value.
    is_held = (
        "expect" in options or "verify" in options or ("undo" in options if into == DISCARD else action.field)
    )
    into = body.temporary(name) if into is None or is_held else into
    result = Term(f"{into}.{action.field}" if action.field else into, action.shape, is_sure=True)
    own = {
        each: constants.option(body, options.get(each))
        for each in ("timeout", "idempotent", "queue", "sensitive")
    }
    own["queue_key"] = texts.template(body, options.get("queue_key"))
    attributes = action.attributes | {key: value for key, value in own.items() if value is not None}
    children = [*action.children, *_clauses(body, options, into, result)]
    return body.element(node, "task", children, type=action.kind, id=name, **attributes, into=into), result


def _clauses(body: FunctionBody, options: Mapping[str, ast.expr], into: str, result: Term) -> Iterator[Tag]:
    def test(work: ast.expr) -> str:
        return operators.truth(
            body, work, body.without_tasks(work, partial(arguments.called, body, work, result))
        ).code

    if expect := options.get("expect"):
        yield body.element(expect, "expect", test=test(expect))
    if verify := options.get("verify"):
        found = test(work) if (work := options.get("found")) else f"{into} != null"
        yield body.element(verify, "verify", [_inner(body, verify, into)], test=found)
    elif work := options.get("found"):
        body.refuse(work, "`found` judges what `verify` gives, and there is none")
    if undo := options.get("undo"):
        yield body.element(undo, "undo", [_inner(body, undo, DISCARD, result)])


def translate(body: FunctionBody, node: ast.Call, into: str | None) -> Term:
    task, result = _element(body, node, _read(body, node), into)
    body.tasks.append(task)
    retried(body, node)
    return result


def retried(body: FunctionBody, node: ast.AST) -> None:
    """Gives the last task a retry of its own, so that no `except` within a `flow.retry` comes before it."""
    if body.retry:
        task = body.tasks.pop()
        children = [body.element(node, "try", [task]), body.retry]
        body.task(node, "try_catch", f"retry_{task.attributes['id']}", children)

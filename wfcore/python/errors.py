"""`try`, `except` and `raise`."""

import ast
import inspect
from functools import partial
from typing import Any

from wfcore.python import arguments, constants, operators, records, shapes, texts, vocabulary
from wfcore.python.body import FunctionBody
from wfcore.python.declarations import Raisable
from wfcore.python.markup import Level, Tag, Term

ERROR = Term("error", shapes.shape_of(vocabulary.Error), is_sure=True)

_RAISE = inspect.Signature(
    [
        inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None)
        for name in ("message", "code")
    ]
)


def attempt(body: FunctionBody, node: ast.Try) -> None:
    if node.finalbody:
        advice = (
            "give the step an undo with flow.action, and use flow.on_cancel for what must run on cancelling"
        )
        body.refuse(
            node.finalbody[0],
            f"a workflow has no `finally`, since an error that nothing catches waits for review; {advice}",
        )
    if node.orelse:
        body.refuse(
            node.orelse[0],
            "a workflow has no `else` on a `try`; put this after it, and leave the `except` with a jump",
        )
    tasks = body.block(node, partial(body.run, node.body))
    taken: set[object] = set()
    catches = [_catch(body, each, taken) for each in node.handlers]
    body.task(node, "try_catch", f"try_{first_action(tasks)}", [body.element(node, "try", tasks), *catches])


def first_action(tasks: list[Tag]) -> str:
    """To name a block by."""
    waiting = tasks[::-1]
    while waiting:
        element = waiting.pop()
        if element.attributes.get("type") in ("call", "webhook", "email", "start", "run", "wait", "human"):
            return str(element.attributes["id"])
        waiting += element.children[::-1]
    return "block"


def _catch(body: FunctionBody, node: ast.ExceptHandler, taken: set[object]) -> Tag:
    written: Any = constants.fixed(body, node.type)
    listed = written if isinstance(written, tuple) else [written]
    kinds = {each if inspect.isclass(each) else None for each in listed}
    if not kinds or kinds - {vocabulary.Failed, vocabulary.Unknown}:
        advice = "write `except flow.Failed as error`, and tell errors apart by error.code"
        body.refuse(node, f"a step's exception arrives as flow.Failed, whatever its class; {advice}")
    if kinds <= taken:
        body.refuse(
            node, "an earlier `except` takes these errors already; tell them apart by error.code in that one"
        )
    taken |= kinds

    def handle() -> None:
        # Another block's error would hide this one.
        inner = (each for statement in node.body for each in ast.walk(statement))
        is_hidden = any(isinstance(each, ast.Try) or getattr(each, "arg", None) == "when" for each in inner)
        outer, body.error = body.error, body.kept(node, ERROR._replace(is_sure=not is_hidden), "error")
        with body.aliasing({node.name: body.error} if node.name else {}):
            body.run(node.body)
        body.error = outer

    when = (
        None if len(kinds) == 2 else "error.unknown" if vocabulary.Unknown in kinds else "not error.unknown"
    )
    return body.element(node, "catch", body.apart(handle)[0], when=when)


def throw(body: FunctionBody, node: ast.Raise) -> None:
    raised = node.exc
    if raised is None or (isinstance(raised, ast.Name) and body.has(raised.id)):
        error = body.error if raised is None else body.value(raised)
        if error is None or error.shape - ERROR.shape - shapes.NONE:
            body.refuse(node, "only an error that an `except` has taken can be raised again")
        body.task(node, "fail", "raise", error=error.code, final="true")
        return
    call = raised if isinstance(raised, ast.Call) else ast.copy_location(ast.Call(raised, [], []), raised)
    kind = constants.known(body, call.func)
    if not (inspect.isclass(kind) and issubclass(kind, Raisable)):
        body.refuse(node, "a workflow raises only flow.Fail, such as flow.Fail('never paid', code='unpaid')")
    if (
        sum(
            "__init__" in vars(each) or "__str__" in vars(each)
            for each in kind.__mro__
            if issubclass(each, Raisable)
        )
        > 1
    ):
        body.refuse(
            node, f"{kind.__name__} has code of its own, which a workflow cannot run; raise flow.Fail"
        )
    given = arguments.bound(body, call, _RAISE)
    terms = dict(zip(given, body.values(call, given.values()), strict=True))
    message = texts.text_of(body, call, terms["message"]) if "message" in terms else None
    code = constants.known(body, given["code"]) if "code" in given else None
    usual = str(kind.code or kind.__name__)
    code = usual if code is None else code if code is constants.UNKNOWN else str(code)
    is_word = isinstance(code, str) and code.replace("-", "_").replace(".", "_").replace("_", "").isalnum()
    if is_word and message and (text := texts.template_of(message)) != message.template:
        body.task(
            node,
            "fail",
            f"raise_{code}",
            [body.element(node, "message", (), text)],
            code=str(code),
            final="true",
        )
        return
    if isinstance(code, str):
        named = constants.term_of(body, call, code or kind.__name__)
    else:
        is_given = Term(f"{terms['code'].within(Level.SUM)} != null", shapes.BOOL, Level.COMPARISON)
        written = texts.text_of(body, call, terms["code"])
        has_text = Term(f"{written.within(Level.SUM)} != ''", shapes.BOOL, Level.COMPARISON)
        written = operators.either(has_text, written, constants.term_of(body, call, kind.__name__))
        named = operators.either(is_given, written, constants.term_of(body, call, usual))
    error = records.object_of({"message": message or Term("''", shapes.TEXT), "code": named}, shapes.ANY)
    body.task(node, "fail", f"raise_{code}" if is_word else "raise", error=error.code, final="true")

"""A call's arguments by the names of the parameters."""

import ast
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import get_args

from wfcore.problems import did_you_mean
from wfcore.python import constants, texts
from wfcore.python.body import FunctionBody
from wfcore.python.declarations import mark_of
from wfcore.python.markup import Term
from wfcore.values.hints import signature_of


def refuse_stars(body: FunctionBody, node: ast.Call) -> None:
    if any(isinstance(each, ast.Starred) for each in node.args) or any(
        not each.arg for each in node.keywords
    ):
        body.refuse(node, "a workflow cannot unpack arguments with * or **; name each one")


def bound(
    body: FunctionBody, node: ast.Call, signature: inspect.Signature, *, partly: bool = False
) -> dict[str, ast.expr]:
    """In the order in which they are written."""
    refuse_stars(body, node)
    named = {each.arg or "": each.value for each in node.keywords}
    try:
        found = (signature.bind_partial if partly else signature.bind)(*node.args, **named).arguments
    except TypeError as error:
        body.refuse(node, f"`{ast.unparse(node.func)}`: {error}")
    names = {id(value): name for name, value in found.items()}
    if any(id(each) not in names for each in node.args):
        body.refuse(
            node, f"`{ast.unparse(node.func)}` has *args, which a workflow cannot fill; give it a list"
        )
    return {names[id(each)]: each for each in node.args} | named


def as_call(body: FunctionBody, work: ast.expr, *given: Term) -> tuple[ast.expr, dict[str, Term]]:
    """A function that is passed on, as the expression that calling it amounts to, with the aliases for that."""
    if isinstance(work, ast.Lambda):
        own = work.args
        names = [each.arg for each in (*own.posonlyargs, *own.args)]
        if len(names) != len(given) or own.vararg or own.kwarg or own.kwonlyargs or own.defaults:
            body.refuse(
                work, f"this lambda must take exactly {len(given)} plain parameter{'s' * (len(given) != 1)}"
            )
        expression = work.body
    else:
        names = [f"<argument {at}>" for at in range(len(given))]
        operands: list[ast.expr] = [ast.copy_location(ast.Name(name, ast.Load()), work) for name in names]
        expression = ast.copy_location(ast.Call(work, operands, []), work)
    body.awaited[expression] = None
    return expression, dict(zip(names, given, strict=True))


def called(body: FunctionBody, work: ast.expr, *given: Term, into: str | None = None) -> Term:
    expression, aliases = as_call(body, work, *given)
    with body.aliasing(aliases):
        return body.value(expression, into)


class Arguments:
    """Those of one of flow's own functions. Steps among them are translated `ahead`, in Python's order."""

    def __init__(
        self, body: FunctionBody, node: ast.Call, function: Callable[..., object], *, ahead: bool = True
    ) -> None:
        self._body = body
        signature = signature_of(function)
        given = bound(body, node, signature)
        known = [name for each in signature.parameters.values() for name in _names_of(each)]
        for name in given.keys() - known:
            body.refuse(
                given[name], f"`{ast.unparse(node.func)}` has no option `{name}`{did_you_mean(name, known)}"
            )
        self.nodes = {name: each for name, each in given.items() if not _is_none(each)}
        for name, parameter in signature.parameters.items():
            if parameter.default is parameter.empty and name in given.keys() - self.nodes.keys():
                body.refuse(given[name], f"`{ast.unparse(node.func)}` needs its `{name}`, and not None")
        for each in self.nodes.values() if ahead else ():
            for part in _parts(each):
                if _calls_out(body, part):
                    body.ready[part] = body.kept(part, body.value(part))

    def get(self, name: str) -> ast.expr | None:
        return self.nodes.get(name)

    def options(self, *names: str) -> dict[str, str | None]:
        return {name: constants.option(self._body, self.get(name)) for name in names}

    def templates(self, *names: str) -> dict[str, str | None]:
        return {name: texts.template(self._body, self.get(name)) for name in names}

    def prose(self, *names: str) -> dict[str, str | None]:
        return {name: texts.prose(self._body, self.get(name)) for name in names}


def _names_of(parameter: inspect.Parameter) -> Iterable[str]:
    """`**options` is annotated with a `TypedDict`."""
    is_many = parameter.kind is parameter.VAR_KEYWORD
    return get_args(parameter.annotation)[0].__annotations__ if is_many else [parameter.name]


def _is_none(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


def _parts(node: ast.expr) -> Iterator[ast.expr]:
    """The values within what is taken apart as it is written."""
    if isinstance(node, ast.JoinedStr | ast.Dict):
        yield from (part for each in node.values for part in _parts(each))
    elif not isinstance(node, ast.Lambda):
        yield node.value if isinstance(node, ast.FormattedValue) else node


def _calls_out(body: FunctionBody, node: ast.expr) -> bool:
    """Whether it calls a step or a subflow."""
    callees = (each.func for each in ast.walk(node) if isinstance(each, ast.Call))
    return any(
        (isinstance(each, ast.Name) and body.function_named(each.id)) or mark_of(constants.known(body, each))
        for each in callees
    )

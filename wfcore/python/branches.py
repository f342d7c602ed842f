"""Subflows, and branches that run side by side."""

import ast
import inspect
from functools import partial

from wfcore.definition import DISCARD
from wfcore.python import actions, arguments, constants, records, shapes, texts
from wfcore.python.body import RESULT, Function, FunctionBody, syntax_of
from wfcore.python.declarations import Source
from wfcore.python.markup import Tag, Term

_Parameter = inspect.Parameter


def _signature(body: FunctionBody, node: ast.Call, function: Function) -> inspect.Signature:
    """The defaults are syntax."""
    own = function.args
    if own.vararg or own.kwarg:
        body.refuse(node, "a subflow cannot have *args or **kwargs")
    positional = [*own.posonlyargs, *own.args]
    defaults = [*[None] * (len(positional) - len(own.defaults)), *own.defaults, *own.kw_defaults]
    kinds = [_Parameter.POSITIONAL_OR_KEYWORD] * len(positional) + [_Parameter.KEYWORD_ONLY] * len(
        own.kwonlyargs
    )
    parameters = zip([*positional, *own.kwonlyargs], kinds, defaults, strict=True)
    return inspect.Signature(
        [
            _Parameter(each.arg, kind, default=default or _Parameter.empty)
            for each, kind, default in parameters
        ]
    )


def run_subflow(body: FunctionBody, node: ast.Call, called: Source | Function, into: str | None) -> Term:
    """A `flow.subflow`, or a function that the workflow defines. Each retry around a call makes one of its own."""
    unit, key = body.unit, (called, body.retry)
    source, syntax = (called, syntax_of(called)) if isinstance(called, Source) else (body.source, called)
    actions.check_awaiting(body, node, is_async=isinstance(syntax, ast.AsyncFunctionDef))
    signature = _signature(body, node, syntax)
    given = arguments.bound(body, node, signature)
    terms = dict(zip(given, body.values(node, given.values()), strict=True))
    if is_new := key not in unit.subflows:
        outer = None if isinstance(called, Source) else body.outer or body
        taken = {each.name for each, _ in unit.subflows.values()}
        name = unit.unused("subflow", syntax.name.strip("_") or "subflow", taken.__contains__)
        unit.subflows[key] = type(body)(unit, source, syntax, name, outer), None
    inner, element = unit.subflows[key]
    if element is None and not is_new:
        body.refuse(node, f"`{syntax.name}` leads back to itself, which a subflow may not; write a loop")
    for name in [each for each in signature.parameters if each not in terms]:
        default = signature.parameters[name].default
        terms[name] = constants.term_of(inner, default, constants.fixed(inner.outer or inner, default))
    for name, term in terms.items():
        inner.learn(name, term.shape)
    if is_new:
        inner.retry = body.retry
        unit.subflows[key] = inner, inner.element(inner.node, "subflow", inner.whole(), id=inner.name)
    terms |= {name: body.captured(node, name) for name in sorted(inner.captures)}
    params = [
        body.element(node, "param", (), texts.template_of(term), name=body.stored(name))
        for name, term in terms.items()
    ]
    task = body.task(node, "run", inner.name, params, subflow=inner.name)
    into = task.attributes["into"] = into or body.temporary(str(task.attributes["id"]))
    return Term(into, inner.variable(RESULT).shape, is_sure=True)


def side_by_side(body: FunctionBody, node: ast.Call, into: str | None, *, is_race: bool) -> Term:
    arguments.refuse_stars(body, node)
    if node.keywords or len(node.args) < 2:
        body.refuse(node, "this takes two or more branches, and nothing else; for a list, use flow.each")
    about = "race" if is_race else "parallel"
    names = [
        DISCARD if into == DISCARD else body.temporary(f"{about}_{at + 1}") for at in range(len(node.args))
    ]
    if is_race and into != DISCARD:
        body.assign(node, [(name, Term("null", shapes.NONE)) for name in names])
    branches, results = list[Tag](), list[Term]()

    def branch(work: ast.expr, name: str) -> None:
        # A loser's step may yet succeed, and must not give the branch a result.
        term = arguments.called(body, work, into=None if is_race and name != DISCARD else name)
        body.give(work, name, term)
        results.append(Term(name, term.shape | shapes.NONE if is_race else term.shape, is_sure=True))

    for work, name in zip(node.args, names, strict=True):
        branches.append(body.element(work, "branch", body.block(work, partial(branch, work, name))))
    body.task(node, "parallel", about, branches, join="first" if is_race else None)
    if into == DISCARD:
        return Term("null", shapes.NONE, is_sure=True)
    return records.list_of(results, shapes.tuple_of(each.shape for each in results))

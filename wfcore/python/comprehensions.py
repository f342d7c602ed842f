"""Comprehensions. One without steps stays an expression, and any other becomes a `for_each`."""

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from wfcore.definition import DISCARD
from wfcore.python import constants, operators, records, shapes, vocabulary
from wfcore.python.arguments import Arguments
from wfcore.python.body import FunctionBody, negated
from wfcore.python.markup import Level, Term


class Items(NamedTuple):
    """What a `for` goes through. With `options`, they are independent, as `flow.each` says."""

    term: Term
    options: dict[str, str | None] | None


def is_each(body: FunctionBody, node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and constants.known(body, node.func) is vocabulary.each


def items_of(body: FunctionBody, node: ast.expr) -> Items:
    options = None
    if isinstance(node, ast.Call) and is_each(body, node):
        given = Arguments(body, node, vocabulary.each, ahead=False)
        node, options = given.nodes["items"], given.options("concurrency", "pause_after")
    body.iterated.add(node)
    return Items(operators.as_list(body, node, body.value(node)), options)


def unpacked(body: FunctionBody, target: ast.expr, term: Term) -> list[tuple[ast.Name, Term]]:
    """What each name in a target stands for."""
    if isinstance(target, ast.Name):
        return [(target, term)]
    if not isinstance(target, ast.Tuple | ast.List) or any(
        isinstance(each, ast.Starred) for each in target.elts
    ):
        body.refuse(target, "a workflow unpacks only into plain names, and without *")
    count, forms = len(target.elts), shapes.present(operators.visited(body, target, term).shape)
    if not all(form.is_fixed and len(form.parts) == count for form in forms):
        term = term.filtered(
            "unpack", shapes.holding(list, shapes.elements_of(term.shape)), Term(str(count), shapes.INT)
        )
    return [
        pair
        for at, each in enumerate(target.elts)
        for pair in unpacked(body, each, records.position(term, at))
    ]


def _item(body: FunctionBody, target: ast.expr, items: Term) -> tuple[str, dict[str, Term], Term | None]:
    """The variable for an element, what the target's names stand for, and a test that fails if they do not fit."""
    wanted = (
        "_".join(each.id for each in ast.walk(target) if isinstance(each, ast.Name)).strip("_<>") or "item"
    )
    is_free = not body.has(wanted) and wanted not in body.comprehended and body.stored(wanted) == wanted
    name = wanted if is_free and wanted not in body.unit.names else body.fresh(wanted)
    pairs = unpacked(body, target, Term(name, shapes.elements_of(items.shape), is_sure=True))
    unsure = [term for _, term in pairs if not term.is_sure]
    aliases = {each.id: term for each, term in pairs if each.id != DISCARD}
    return name, aliases, records.list_of(unsure, shapes.ANY) if unsure else None


def _round(
    body: FunctionBody, loop: ast.comprehension, items: Term, inner: Callable[[], Term]
) -> tuple[str, Term | None, Term]:
    """An item's variable, the test that it must pass, and what is made of it."""
    if loop.is_async:
        body.needs_step(loop.iter, "a workflow has no `async for`")
    name, aliases, fits = _item(body, loop.target, items)
    tests: list[Callable[[], Term]] = [lambda: fits] if fits else []
    tests += [partial(operators.condition, body, each) for each in loop.ifs]
    body.comprehended.append(name)
    with body.aliasing(aliases):
        test = operators.in_turn(body, loop.iter, tests, is_and=True) if tests else None
        tasks, made = body.apart(inner)
    body.comprehended.pop()
    if test:
        body.guarded(loop.iter, test, tasks)
    else:
        body.add(tasks)
    return name, test, made


def _written(name: str, items: Term, test: Term | None, element: Term) -> Term:
    condition = f" if {test.within(Level.OR)}" if test else ""
    code = f"[{element.code} for {name} in {items.within(Level.OR)}{condition}]"
    return Term(code, shapes.holding(list, element.shape))


def _for_each(
    body: FunctionBody,
    node: ast.AST,
    name: str,
    items: Items,
    tasks: Callable[[], object],
    collect: Term,
    into: str | None,
) -> Term:
    # In a plain comprehension, an item that waits for review holds the later ones back.
    options = {"pause_after": "1"} if items.options is None else items.options
    into = into or body.temporary(f"{name}_results")
    attributes = {"items": items.term.code, "as": name, **options, "collect": collect.code, "into": into}
    body.task(node, "for_each", f"each_{name}", body.block(node, tasks), **attributes)
    return Term(into, shapes.holding(list, collect.shape), is_sure=True)


def comprehension(
    body: FunctionBody,
    loops: Sequence[ast.comprehension],
    element: Callable[[], Term],
    into: str | None = None,
) -> Term:
    loop, rest = loops[0], loops[1:]
    items = items_of(body, loop.iter)
    inner = partial(comprehension, body, rest, element) if rest else element
    tasks, (name, test, made) = body.apart(partial(_round, body, loop, items.term, inner))
    shape = made.shape if rest else shapes.holding(list, made.shape)
    if not tasks:
        whole = _written(name, items.term, test, made)
        return whole.filtered("flatten", shape) if rest else whole
    add = partial(body.add, tasks)
    if not (rest or test):
        return _for_each(body, loop.iter, name, items, add, made, into)
    some = made if rest else records.list_of([made], shape)
    collect = operators.either(test, some, Term("[]", shapes.NEVER)) if test else some
    return _for_each(body, loop.iter, name, items, add, collect, None).filtered("flatten", shape)


def search(body: FunctionBody, node: ast.GeneratorExp, function: str, *default: Term) -> Term:
    """`any`, `all` or `next` of a generator, which goes no further than it must."""
    [loop, *rest] = node.generators
    if rest:
        body.refuse(
            node, f"{function}() takes a generator with one `for` here; nest it, or make a list of it"
        )
    items = items_of(body, loop.iter)
    inner = (
        partial(body.value, node.elt) if function == "next" else partial(operators.condition, body, node.elt)
    )
    tasks, (name, test, made) = body.apart(partial(_round, body, loop, items.term, inner))
    if not tasks:
        shape = (
            shapes.joined(made.shape, *(each.shape for each in default))
            if function == "next"
            else shapes.BOOL
        )
        return _written(name, items.term, test, made).filtered(function, shape, *default)
    if function == "next":
        body.refuse(node, "next() cannot call steps in a workflow; write a `for` with a `break`")
    found = made if function == "any" else negated(made)
    ends = f"{test.within(Level.AND)} and {found.within(Level.AND)}" if test else found.code

    def add() -> None:
        body.add(tasks)
        body.task(node, "break", "found", when=ends)

    # The item that breaks off leaves null.
    results = _for_each(body, node, name, items, add, Term("true", shapes.BOOL), None)
    return Term(
        f"null {'in' if function == 'any' else 'not in'} {results.code}", shapes.BOOL, Level.COMPARISON, True
    )

"""An expression, by its kind. The tasks that it needs are added first, and a `Term` stands for the rest."""

import ast
import inspect
from collections.abc import Callable, Mapping
from functools import partial
from types import MethodDescriptorType
from typing import Any

from wfcore.python import (
    actions,
    branches,
    comprehensions,
    constants,
    functions,
    operators,
    records,
    shapes,
    texts,
    vocabulary,
    waits,
)
from wfcore.python.arguments import Arguments, refuse_stars
from wfcore.python.body import FunctionBody, negated
from wfcore.python.constants import UNKNOWN
from wfcore.python.declarations import Source, Workflow, mark_of
from wfcore.python.markup import Term

_NOTHING = Term("null", shapes.NONE, is_sure=True)
_NOT_HERE: dict[type, str] = {
    ast.NamedExpr: "a workflow has := only at the start of the test of an `if` or `while`; assign before this",
    ast.Lambda: "a lambda can only be given to flow's own functions, or as a key; use `def` for anything else",
    ast.GeneratorExp: "a generator cannot be stored or passed on; write a list comprehension",
    ast.SetComp: "a set has no order that lasts; write a list comprehension, or move this into a step",
    ast.Set: "a set has no order that lasts; write a list, or move this into a step",
    ast.Starred: "a workflow unpacks with * only within a list or a tuple",
}
_INSTEAD = {
    **dict.fromkeys(
        ("time", "time_ns", "monotonic", "perf_counter"), "use flow.now(), whose answer is stored"
    ),
    **dict.fromkeys(("map", "filter"), "write a comprehension"),
    "sleep": "use flow.sleep(), which survives a restart",
    **dict.fromkeys(("gather", "create_task", "wait"), "use flow.parallel(), flow.race() or flow.each()"),
    "isinstance": "compare a field that tells the classes apart, or move this into a step",
    **dict.fromkeys(("set", "frozenset"), "use a list, or move this into a step"),
}
_CLOCKS = ("now", "utcnow", "today", "localtime", "localdate")
_STANDARD = (None, "builtins", "datetime", "time", "asyncio.tasks")


def value(body: FunctionBody, node: ast.expr, into: str | None) -> Term:
    if node in body.ready:
        return body.ready[node]
    if (constant := constants.known(body, node)) is not UNKNOWN:
        return constants.term_of(body, node, constant)
    match node:
        case ast.Name() if not body.has(node.id):
            body.refuse(node, f"the name `{node.id}` is not defined by the time that the engine is made")
        case ast.Name() if body.function_named(node.id):
            body.refuse(node, f"`{node.id}` is a function, which can be called but not stored")
        case ast.Name():
            return body.read(node)
        case ast.Attribute():
            return records.attribute(body, node, body.value(node.value))
        case ast.Subscript():
            return records.subscript(body, node)
        case ast.Await():
            body.awaited[node.value] = True
            if not isinstance(node.value, ast.Call):
                body.refuse(
                    node, "a workflow awaits a step where it calls it; see flow.parallel() for several"
                )
            return body.value(node.value, into)
        case ast.Call():
            return _call(body, node, into)
        case ast.JoinedStr():
            return texts.f_string(body, node)
        case ast.BinOp():
            return operators.calculate(body, node, node.op, *body.values(node, [node.left, node.right]))
        case ast.UnaryOp(op=ast.Not()):
            return negated(operators.condition(body, node.operand))
        case ast.UnaryOp():
            return operators.signed(body, node, body.value(node.operand))
        case ast.Compare():
            return operators.compare(body, node)
        case ast.BoolOp():
            operands = [partial(body.value, each) for each in node.values]
            return operators.in_turn(body, node, operands, is_and=isinstance(node.op, ast.And))
        case ast.IfExp():
            test = operators.condition(body, node.test)
            (first, then), (second, otherwise) = (
                body.apart(partial(body.value, each)) for each in (node.body, node.orelse)
            )
            body.guarded(node, test, first, second)
            return operators.either(test, then, otherwise)
        case ast.List() | ast.Tuple():
            return _sequence(body, node)
        case ast.Set() if node in body.searched:
            return _sequence(body, node)
        case ast.Dict():
            return _dict(body, node)
        case ast.ListComp():
            return comprehensions.comprehension(body, node.generators, partial(body.value, node.elt), into)
        case ast.GeneratorExp() if node in body.consumed:
            return comprehensions.comprehension(body, node.generators, partial(body.value, node.elt))
        case ast.DictComp():
            pair = ast.copy_location(ast.Tuple([node.key, node.value], ast.Load()), node)
            return functions.dict_of(
                body, node, comprehensions.comprehension(body, node.generators, partial(body.value, pair))
            )
    return body.refuse(
        node, _NOT_HERE.get(type(node), "a workflow has no such expression; move this into a step")
    )


def _sequence(body: FunctionBody, node: ast.List | ast.Tuple | ast.Set) -> Term:
    stars = {each.value for each in node.elts if isinstance(each, ast.Starred)}
    operands = [each.value if isinstance(each, ast.Starred) else each for each in node.elts]
    body.iterated.update(stars)
    terms = body.values(node, operands)
    if not stars:
        positions = [each.shape for each in terms]
        shape = (
            shapes.tuple_of(positions)
            if isinstance(node, ast.Tuple)
            else shapes.holding(list, shapes.joined(*positions))
        )
        return records.list_of(terms, shape)
    whole, *parts = [
        operators.as_list(body, each, term)
        if each in stars
        else records.list_of([term], shapes.holding(list, term.shape))
        for each, term in zip(operands, terms, strict=True)
    ]
    for part in parts:
        whole = operators.binary(whole, "+", part, shapes.joined(whole.shape, part.shape))
    return (
        whole._replace(shape=shapes.holding(tuple, shapes.elements_of(whole.shape)))
        if isinstance(node, ast.Tuple)
        else whole
    )


def _dict(body: FunctionBody, node: ast.Dict) -> Term:
    terms = iter(
        body.values(
            node, [each for pair in zip(node.keys, node.values, strict=True) for each in pair if each]
        )
    )
    parts: list[list[tuple[Term, Term]] | Term] = [[]]
    for key in node.keys:
        if key is None:
            parts += [functions.dict_of(body, node, next(terms)), []]
        elif isinstance(parts[-1], list):
            parts[-1].append((records.as_key(body, key, next(terms)), next(terms)))
    whole, *rest = [
        records.pairs_of(each) if isinstance(each, list) else each for each in filter(None, parts)
    ] or [records.pairs_of([])]
    for part in rest:
        whole = operators.calculate(body, node, ast.BitOr(), whole, part)
    return whole


def _require(body: FunctionBody, node: ast.Call, into: str | None) -> Term:
    given = Arguments(body, node, vocabulary.require, ahead=False)
    test = operators.condition(body, given.nodes["condition"])
    message = body.without_tasks(node, partial(texts.template, body, given.get("message")))
    children = [body.element(node, "message", (), message)] if message else []
    code = constants.option(body, given.get("code"))
    body.task(node, "fail", f"require_{code or ''}".rstrip("_"), children, code=code, when=negated(test).code)
    return _NOTHING


def _bare(function: Callable[[], object], body: FunctionBody, node: ast.Call, into: str | None) -> Term:
    """`stop` and `compensate`, which are tasks of the same names."""
    Arguments(body, node, function)
    body.task(node, function.__name__, function.__name__)
    if function is vocabulary.compensate:
        actions.retried(body, node)
    return _NOTHING


_CALENDAR = (
    vocabulary.plus,
    vocabulary.minus,
    vocabulary.plus_business_days,
    vocabulary.at_time,
    vocabulary.strftime,
)
_SPELLINGS: Mapping[object, Callable[[FunctionBody, ast.Call, str | None], Term]] = {
    vocabulary.ask: waits.ask,
    vocabulary.now: waits.now,
    vocabulary.parallel: partial(branches.side_by_side, is_race=False),
    vocabulary.race: partial(branches.side_by_side, is_race=True),
    vocabulary.require: _require,
    vocabulary.scheduled_at: waits.scheduled_at,
    vocabulary.sleep: waits.sleep,
    vocabulary.sleep_until: waits.sleep_until,
    **{each: partial(_bare, each) for each in (vocabulary.stop, vocabulary.compensate)},
    **{each: partial(waits.by_calendar, each) for each in _CALENDAR},
}


def _call(body: FunctionBody, node: ast.Call, into: str | None) -> Term:
    refuse_stars(body, node)
    callee = node.func
    function = constants.known(body, callee)
    own = body.function_named(callee.id) if isinstance(callee, ast.Name) else None
    if isinstance(subflow := own or mark_of(function), Source | ast.FunctionDef | ast.AsyncFunctionDef):
        return branches.run_subflow(body, node, subflow, into)
    if actions.is_action(function):
        return actions.translate(body, node, into)
    if function is UNKNOWN or _is_among(function, _SPELLINGS, functions.FUNCTIONS):
        actions.check_awaiting(body, node, is_async=False)
    if signal := waits.signal_in(body, callee):
        return waits.wait(body, node, signal, into)
    if _is_among(function, _SPELLINGS):
        return _SPELLINGS[function](body, node, into)
    if _is_among(function, functions.FUNCTIONS):
        return functions.FUNCTIONS[function](body, node)
    if isinstance(function, MethodDescriptorType) and function.__objclass__ is str and node.args:
        # As in key=str.lower.
        callee = ast.copy_location(ast.Attribute(node.args[0], function.__name__, ast.Load()), node)
        node, function = ast.copy_location(ast.Call(callee, node.args[1:], node.keywords), node), UNKNOWN
    if function is UNKNOWN and isinstance(callee, ast.Attribute):
        return functions.method(body, node, callee)
    if function is UNKNOWN:
        body.value(callee)
    forms = shapes.present(shapes.shape_of(function)) if inspect.isclass(function) else []
    if forms and forms[0].annotation is not None:
        return records.build(body, node, forms[0])
    return body.refuse(node, _why_not(ast.unparse(callee), function))


def _is_among(function: object, *tables: Mapping[Any, object]) -> bool:
    """By identity, since it need not be hashable."""
    return any(function is each for table in tables for each in table)


def _why_not(written: str, function: object) -> str:
    name, module = getattr(function, "__name__", ""), getattr(function, "__module__", None)
    if isinstance(function, Workflow):
        return f"calling `{written}` starts nothing; write flow.child({written}(…)) to wait for it, or flow.start(…)"
    if module == vocabulary.__name__:
        place = (
            "a `for` or a comprehension"
            if name == "each"
            else "a decorator"
            if name == "on_cancel"
            else "a `with`"
        )
        return f"flow.{name} belongs in {place}"
    if name in _CLOCKS:  # Whichever library it is from.
        return f"a workflow cannot call `{written}`; {_INSTEAD['time']}"
    if module in _STANDARD and name in _INSTEAD:
        return f"a workflow cannot call `{written}`; {_INSTEAD[name]}"
    return f"a workflow cannot call `{written}`, as it is never run itself; move this into a step"

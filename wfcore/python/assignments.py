"""Assigning to names, and the few changes in place that amount to that."""

import ast
from functools import partial

from wfcore.definition import DISCARD
from wfcore.python import comprehensions, functions, operators, records, shapes, sharing
from wfcore.python.body import FunctionBody
from wfcore.python.markup import Term

_CHANGING = ("append", "extend", "update")
_ALSO_CHANGING = (
    "add",
    "clear",
    "discard",
    "insert",
    "pop",
    "popitem",
    "remove",
    "reverse",
    "setdefault",
    "sort",
)


def variable_for(body: FunctionBody, target: ast.Name) -> str:
    if target.id in body.aliases or target.id in body.functions:
        body.refuse(target, f"`{target.id}` stands for something else here; assign to another name")
    return body.stored(target.id)


def bind(body: FunctionBody, target: ast.expr, term: Term, *also: tuple[str, Term]) -> None:
    """As one task, which assigns all or nothing."""
    if not isinstance(target, ast.Name):
        # Each part must be read before any name changes.
        is_one_of_them = any(
            isinstance(each, ast.Name) and body.stored(each.id) in term.code for each in ast.walk(target)
        )
        if is_one_of_them or not term.code.replace(".", "").isidentifier():
            also = ((name := body.temporary("whole"), term), *also)
            term = Term(name, term.shape, is_sure=True)
    values = []
    for each, part in comprehensions.unpacked(body, target, term):
        body.learn(each.id, part.shape)
        if (name := variable_for(body, each)) != part.code and (name != DISCARD or not part.is_sure):
            values.append((name, part))
    first = also[:1] if also and also[0][0] == term.code else ()
    if values := [*first, *values, *also[len(first) :]]:
        body.assign(target, values, about=values[len(first)][0] if values[len(first) :] else None)


def assign(body: FunctionBody, uses: sharing.Uses, targets: list[ast.expr], value: ast.expr) -> None:
    [first, *others] = targets
    if isinstance(first, ast.Subscript) and not others:
        term, key = body.values(first, [value, first.slice])
        _put(body, uses, first, key, term)
        return
    for target in targets:
        if isinstance(target, ast.Attribute | ast.Subscript):
            body.refuse(
                target,
                "a workflow changes no field in place; use dataclasses.replace, or move this into a step",
            )
    term = body.value(
        value, variable_for(body, first) if isinstance(first, ast.Name) and not others else None
    )
    if others:
        body.assign(first, [(name := body.temporary("value"), term)])
        term = Term(name, term.shape, is_sure=True)
    for target in targets:
        bind(body, target, term)


def _put(body: FunctionBody, uses: sharing.Uses, target: ast.Subscript, key: Term, term: Term) -> None:
    sharing.check_change(body, uses, target.value)
    owner = body.value(target.value)
    if any(form.kind is not dict for form in shapes.present(owner.shape)):
        body.refuse(target, "a workflow assigns to a key of a dict, but not into a list; build a new list")
    member = records.pairs_of([(records.as_key(body, target, key), term)])
    bind(body, target.value, operators.calculate(body, target, ast.BitOr(), owner, member))


def augment(body: FunctionBody, uses: sharing.Uses, node: ast.AugAssign) -> None:
    target = node.target
    if isinstance(target, ast.Attribute):
        body.refuse(
            target, "a workflow changes no field in place; use dataclasses.replace, or move this into a step"
        )
    if isinstance(target, ast.Subscript):
        key = body.ready[target.slice] = body.kept(target, body.value(target.slice))
    old, operand = body.values(node, [target, node.value])
    if any(form.kind in (list, dict, set) for form in old.shape):
        sharing.check_change(body, uses, target)
        operand = operators.as_list(body, node, operand) if isinstance(node.op, ast.Add) else operand
    elif _may_change(node.op, old, operand) and not sharing.is_scalar(body, uses, target):
        plain = f"{ast.unparse(target)} = {ast.unparse(ast.BinOp(target, node.op, node.value))}"
        sharing.check_change(body, uses, target, f"as its type is not known, write `{plain}`")
    term = operators.calculate(body, node, node.op, old, operand)
    if isinstance(target, ast.Subscript):
        _put(body, uses, target, key, term)
    else:
        bind(body, target, term)


def _may_change(operator: ast.operator, old: Term, operand: Term) -> bool:
    """Whether a value of unknown type is changed in place, should it be a list."""
    extends = isinstance(operator, ast.Add) and any(form.kind in (list, object) for form in operand.shape)
    return old.shape >= shapes.ANY and (extends or isinstance(operator, ast.Mult))


def change(body: FunctionBody, uses: sharing.Uses, node: ast.expr) -> bool:
    """Whether the statement is a method that changes a variable's list or dict."""
    callee = node.func if isinstance(node, ast.Call) else None
    if not (isinstance(node, ast.Call) and isinstance(callee, ast.Attribute)):
        return False
    if callee.attr not in (*_CHANGING, *_ALSO_CHANGING) or not _is_variable(body, callee.value):
        return False
    if callee.attr not in _CHANGING or len(node.args) != 1 or node.keywords:
        body.refuse(
            node,
            f"of the changes in place, a workflow has {', '.join(_CHANGING)} and d[key] = value; assign a new value",
        )
    name = sharing.check_change(body, uses, callee.value)
    if isinstance(lazy := node.args[0], ast.GeneratorExp) and any(lazy in use.around for use in uses[name]):
        body.refuse(lazy, f"this generator would see `{name}` change as it goes; write a `for`")
    if callee.attr != "append":
        body.iterated.update(node.args)
        body.consumed.update(node.args)
    owner, given = body.in_order(node, [partial(body.value, each) for each in (callee.value, *node.args)])
    if any(
        form.kind is not (dict if callee.attr == "update" else list) for form in shapes.present(owner.shape)
    ):
        body.needs_step(
            node,
            f"a workflow has `{callee.attr}` only for a plain {'dict' if callee.attr == 'update' else 'list'}",
        )
    if callee.attr == "update":
        term = operators.calculate(body, node, ast.BitOr(), owner, functions.dict_of(body, node, given))
    else:
        more = (
            records.list_of([given], shapes.holding(list, given.shape))
            if callee.attr == "append"
            else operators.as_list(body, node, given)
        )
        term = operators.binary(owner, "+", more, shapes.joined(owner.shape, more.shape))
    bind(body, callee.value, term)
    return True


def _is_variable(body: FunctionBody, node: ast.expr) -> bool:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return isinstance(node, ast.Name) and body.has(node.id)

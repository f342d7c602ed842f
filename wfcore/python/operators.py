"""Arithmetic, comparisons and truth, where the stored values alone would not give Python's result."""

import ast
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial

from wfcore.python import shapes
from wfcore.python.body import FunctionBody, negated
from wfcore.python.markup import Level, Term
from wfcore.python.shapes import Shape, TypeForm
from wfcore.values.times import DAY

_SYMBOLS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**",
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.In: "in",
    ast.NotIn: "not in", ast.Is: "==", ast.IsNot: "!=",
}  # fmt: skip
_ON_TIMES: dict[tuple[type, str, type], type] = {
    (datetime, "+", timedelta): datetime, (timedelta, "+", datetime): datetime, (datetime, "-", timedelta): datetime,
    (date, "+", timedelta): date, (timedelta, "+", date): date, (date, "-", timedelta): date,
    (datetime, "-", datetime): timedelta, (date, "-", date): timedelta,
    (timedelta, "+", timedelta): timedelta, (timedelta, "-", timedelta): timedelta,
    (timedelta, "*", int): timedelta, (int, "*", timedelta): timedelta, (timedelta, "//", int): timedelta,
    (timedelta, "//", timedelta): int, (timedelta, "/", timedelta): float,
}  # fmt: skip


def binary(left: Term, symbol: str, right: Term, shape: Shape) -> Term:
    if symbol == "**":  # Jinja groups it otherwise than Python.
        return Term(f"{left.within(Level.FILTERED)} ** {right.within(Level.FILTERED)}", shape, Level.SIGN)
    level = Level.SUM if symbol in "+-" else Level.PRODUCT
    return Term(f"{left.within(level)} {symbol} {right.within(level + 1)}", shape, level)


def micros(term: Term) -> Term:
    return term.filtered("micros", shapes.INT)


def whole_days(duration: Term) -> Term:
    return binary(micros(duration), "//", Term(str(DAY), shapes.INT), shapes.INT)


def as_number(term: Term) -> Term:
    """To the checker, a boolean is no number."""
    shape = shapes.as_values(term.shape)
    if TypeForm(bool) not in shape:
        return term._replace(shape=shape)
    return term.filtered("int", shapes.INT) if shape <= shapes.of(bool, int) else term._replace(shape=shape)


def calculate(body: FunctionBody, node: ast.AST, operator: ast.operator, left: Term, right: Term) -> Term:
    kinds = {form.kind for each in (left, right) for form in shapes.present(each.shape)}
    if isinstance(operator, ast.BitOr) and kinds <= {dict}:
        return left.filtered("updated", shapes.joined(left.shape, right.shape), right)
    if (symbol := _SYMBOLS.get(type(operator))) is None:
        body.needs_step(node, "a workflow has no such operator")
    left, right = as_number(left), as_number(right)
    pairs = [(one, other) for one in shapes.present(left.shape) for other in shapes.present(right.shape)]
    if len(pairs) == 1 and (kind := _ON_TIMES.get((pairs[0][0].kind, symbol, pairs[0][1].kind))):
        result = binary(_for_times(left, kind), symbol, _for_times(right, kind), shapes.of(kind))
        return result.filtered(f"as_{kind.__name__}", result.shape) if kind in shapes.TIMES else result
    results = [_result(one, symbol, other) for one, other in pairs]
    for (one, other), found in zip(pairs, results, strict=True):
        if found is None and one.kind is str and symbol == "%":
            body.refuse(node, "a workflow does not format with %; use an f-string")
        if found is None:
            body.needs_step(
                node, f"a workflow has no {symbol} for {shapes.name_of(one)} and {shapes.name_of(other)}"
            )
    shape = shapes.joined(*filter(None, results))
    if pairs and not shape:
        body.refuse(
            node, f"Python has no {symbol} for a Decimal and a float; write the float as Decimal('…')"
        )
    if (
        symbol == "**" and TypeForm(int) in shape and not right.code.isdecimal()
    ):  # The exponent may be negative.
        shape |= shapes.of(float)
    return binary(left, symbol, right, shape)


def _for_times(term: Term, result: type) -> Term:
    if TypeForm(int) in term.shape:
        return term
    if result is date and TypeForm(timedelta) in term.shape:  # Python leaves out the rest.
        return binary(whole_days(term), "*", Term(str(DAY), shapes.INT), shapes.INT)
    return micros(term)


def _result(one: TypeForm, symbol: str, other: TypeForm) -> Shape | None:
    kinds = {one.kind, other.kind}
    if object in kinds:
        return shapes.ANY if shapes.is_kept(one) and shapes.is_kept(other) else None
    if kinds >= {float, Decimal}:  # As in Python, that raises.
        return shapes.NEVER
    if kinds <= set(shapes.NUMBERS):
        kind = Decimal if Decimal in kinds else float if float in kinds or symbol == "/" else int
        return shapes.of(kind)
    if symbol == "*" and int in kinds:
        one = other = other if one.kind is int else one
    elif symbol != "+":
        return None
    if one.kind is not other.kind or one.kind not in (str, list, tuple):
        return None
    return (
        shapes.TEXT
        if one.kind is str
        else shapes.holding(one.kind, shapes.joined(one.elements, other.elements))
    )


def signed(body: FunctionBody, node: ast.UnaryOp, term: Term) -> Term:
    term = as_number(term)
    for form in shapes.present(term.shape):
        if isinstance(node.op, ast.Invert) or form.kind not in (*shapes.NUMBERS, timedelta, object):
            body.needs_step(node, f"a workflow has no such operator for {shapes.name_of(form)}")
    return Term("-+"[isinstance(node.op, ast.UAdd)] + term.within(Level.ATOM), term.shape, Level.SIGN)


def truth(body: FunctionBody, node: ast.AST, term: Term) -> Term:
    for form in shapes.present(term.shape):
        if not shapes.keeps_truth(form):
            advice = "compare it with `is None` or `==`"
            body.refuse(
                node, f"a workflow cannot tell whether a {shapes.name_of(form)} counts as true; {advice}"
            )
    return term


def condition(body: FunctionBody, node: ast.expr) -> Term:
    return truth(body, node, body.value(node))


def in_turn(body: FunctionBody, node: ast.AST, makers: Sequence[Callable[[], Term]], *, is_and: bool) -> Term:
    """`and` or `or`. The steps of an operand run only if those before it have not decided."""
    first = makers[0]()
    if len(makers) == 1:
        return first
    tasks, rest = body.apart(partial(in_turn, body, node, makers[1:], is_and=is_and))
    body.guarded(node, truth(body, node, first) if is_and else negated(truth(body, node, first)), tasks)
    word, level = ("and", Level.AND) if is_and else ("or", Level.OR)
    # A record, being true, never decides an `and`.
    decided = (
        frozenset(form for form in first.shape if not form.is_record) if is_and else first.shape - shapes.NONE
    )
    code = f"{first.within(level)} {word} {rest.within(level)}"
    return Term(code, shapes.joined(decided, rest.shape), level, first.is_sure and rest.is_sure)


def either(test: Term, then: Term, otherwise: Term) -> Term:
    code = f"{then.within(Level.OR)} if {test.within(Level.OR)} else {otherwise.code}"
    is_sure = test.is_sure and then.is_sure and otherwise.is_sure
    return Term(code, shapes.joined(then.shape, otherwise.shape), Level.CONDITION, is_sure)


def ordered(body: FunctionBody, node: ast.AST, terms: Sequence[Term]) -> list[Term]:
    """What stands for each where they are put in order."""
    together = shapes.joined(*(each.shape for each in terms))
    if shapes.present(together) == [TypeForm(datetime)]:  # As text, a fraction of a second would come first.
        return list(map(micros, terms))
    if not shapes.is_ordered_as_stored(together):
        names = " and ".join(map(shapes.name_of, shapes.present(together)))
        body.needs_step(node, f"a workflow cannot put values of {names} in order")
    return list(terms)


def compare(body: FunctionBody, node: ast.Compare) -> Term:
    operands = [node.left, *node.comparators]
    if isinstance(node.ops[-1], ast.In | ast.NotIn):
        body.iterated.add(operands[-1])
        body.searched.add(operands[-1])
    terms = body.values(node, operands[:2])
    terms += [body.without_tasks(each, partial(body.value, each)) for each in operands[2:]]
    links = [_link(body, node, *each) for each in zip(terms, node.ops, terms[1:], strict=False)]
    if len(links) == 1:
        return links[0]
    return Term(" and ".join(each.within(Level.AND) for each in links), shapes.BOOL, Level.AND)


def _link(body: FunctionBody, node: ast.Compare, left: Term, operator: ast.cmpop, right: Term) -> Term:
    symbol, other = _SYMBOLS[type(operator)], right.shape
    is_sure = left.is_sure and right.is_sure and symbol in ("==", "!=")
    if isinstance(operator, ast.Is | ast.IsNot):
        if right.code in ("true", "false"):
            test = f"{left.within(Level.FILTERED)} is {'not ' * (symbol == '!=')}{right.code}"
            return Term(f"({test})", shapes.BOOL, Level.ATOM, is_sure)
        forms = shapes.present(shapes.joined(left.shape, other))
        if "null" not in (left.code, right.code) and (len(forms) > 1 or not all(f.is_enum for f in forms)):
            body.refuse(
                node, "in a workflow, `is` is for None, True, False and the members of one enum; use =="
            )
    elif symbol in ("in", "not in"):
        other = shapes.elements_of(searched(body, node, right).shape)
    elif symbol not in ("==", "!="):
        left, right = ordered(body, node, [left, right])
        other = shapes.NEVER
    if pair := shapes.unlike(left.shape, other):
        names = " with ".join(map(shapes.name_of, pair))
        body.refuse(
            node, f"a workflow cannot compare {names}; compare their fields, or move this into a step"
        )
    code = f"{left.within(Level.SUM)} {symbol} {right.within(Level.SUM)}"
    return Term(code, shapes.BOOL, Level.COMPARISON, is_sure)


def searched(body: FunctionBody, node: ast.AST, term: Term) -> Term:
    """For what has a length and members, in whatever order."""
    term = term._replace(shape=shapes.as_values(term.shape))
    for form in shapes.present(term.shape):
        if form.kind not in (list, tuple, set, dict, str, object):
            body.needs_step(node, f"a workflow cannot look into a {shapes.name_of(form)}")
    return term


def visited(body: FunctionBody, node: ast.AST, term: Term) -> Term:
    """For what a loop goes through."""
    if any(form.kind is set for form in term.shape):
        body.refuse(node, "a set has no order that lasts; use sorted()")
    return searched(body, node, term)


def as_list(body: FunctionBody, node: ast.AST, term: Term) -> Term:
    shape = shapes.holding(list, shapes.elements_of(visited(body, node, term).shape))
    is_one = all(form.kind in (list, tuple) for form in shapes.present(term.shape))
    return term._replace(shape=shape) if is_one else term.filtered("list", shape)

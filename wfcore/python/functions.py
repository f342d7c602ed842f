"""Python's built-in functions, and the methods of its values, as far as a workflow has them."""

import ast
import dataclasses
import math
import typing
from collections.abc import Callable, Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial, reduce
from typing import TypeAlias

import attrs

from wfcore.expressions.python import TEXT_METHODS
from wfcore.python import arguments, comprehensions, constants, operators, records, shapes, texts
from wfcore.python.body import FunctionBody
from wfcore.python.markup import Level, Term
from wfcore.python.shapes import Shape, TypeForm
from wfcore.values.hints import signature_of
from wfcore.values.times import micros_in

Translate: TypeAlias = Callable[[FunctionBody, ast.Call], Term]

_UNITS = ("days", "seconds", "microseconds", "milliseconds", "minutes", "hours", "weeks")
_INSTEAD = {
    "format": "use an f-string",
    **dict.fromkeys(("strftime", "isoformat"), "use flow.strftime"),
}


def _operands(
    body: FunctionBody, node: ast.Call, least: int, most: int, *keywords: str, consumes: bool = False
) -> tuple[list[Term], dict[str, Term]]:
    """A function that `consumes` its first argument takes a generator there. A `key` is left to the caller."""
    arguments.refuse_stars(body, node)
    if not least <= len(node.args) <= most or any(each.arg not in keywords for each in node.keywords):
        body.needs_step(node, f"a workflow has no `{ast.unparse(node.func)}` with these arguments")
    if consumes and node.args:
        body.iterated.add(node.args[0])
        body.consumed.add(node.args[0])
    named = {each.arg or "": each.value for each in node.keywords if each.arg != "key"}
    operands = [*node.args, *named.values()]
    if operands and isinstance(operands[0], ast.GeneratorExp):  # Python runs it after all other arguments.
        others = [partial(body.without_tasks, each, partial(body.value, each)) for each in operands[1:]]
        *terms, first = body.in_order(node, [*others, partial(body.value, operands[0])])
        terms.insert(0, first)
    else:
        terms = body.values(node, operands)
    return terms[: len(node.args)], dict(zip(named, terms[len(node.args) :], strict=True))


def _needing(body: FunctionBody, node: ast.Call, term: Term, *kinds: type) -> Term:
    term = term._replace(shape=shapes.as_values(term.shape))
    for form in shapes.present(term.shape):
        if form.kind not in (*kinds, object):
            body.needs_step(node, f"a workflow has no `{ast.unparse(node.func)}` for {shapes.name_of(form)}")
    return term


def _whole(shape: Shape) -> Shape:
    """A boolean's arithmetic gives an integer."""
    return frozenset(TypeForm(int) if form.kind is bool else form for form in shape)


def _conversion(name: str, result: type, *kinds: type) -> Translate:
    def translate(body: FunctionBody, node: ast.Call) -> Term:
        [term], _ = _operands(body, node, 1, 1)
        return _needing(body, node, term, *shapes.NUMBERS, *kinds).filtered(name, shapes.of(result))

    return translate


def _text(convert: Callable[[object], str], body: FunctionBody, node: ast.Call) -> Term:
    return texts.text_of(body, node, _operands(body, node, 1, 1)[0][0], convert)


def _abs(body: FunctionBody, node: ast.Call) -> Term:
    term = _needing(body, node, _operands(body, node, 1, 1)[0][0], *shapes.NUMBERS, timedelta)
    return term.filtered("abs", _whole(term.shape))


def _round(body: FunctionBody, node: ast.Call) -> Term:
    [number, *places], named = _operands(body, node, 1, 2, "ndigits")
    number, places = _needing(body, node, number, *shapes.NUMBERS), [*places, *named.values()]
    return number.filtered("round", _whole(number.shape) if places else shapes.INT, *places)


def _sum(body: FunctionBody, node: ast.Call) -> Term:
    [terms, *start], named = _operands(body, node, 1, 2, "start", consumes=True)
    start, terms = [*start, *named.values()], operators.as_list(body, node, terms)
    every = shapes.joined(
        shapes.elements_of(terms.shape), *(each.shape for each in start or [Term("0", shapes.INT)])
    )
    return terms.filtered("sum", _whole(_needing(body, node, Term("", every), *shapes.NUMBERS).shape), *start)


def _sort_key(body: FunctionBody, node: ast.expr) -> Term:
    if isinstance(node, ast.Tuple):
        parts = [operators.ordered(body, node, [each])[0] for each in body.values(node, node.elts)]
        return records.list_of(parts, shapes.ANY)
    return operators.ordered(body, node, [body.value(node)])[0]


def _with_keys(body: FunctionBody, node: ast.Call, elements: Term) -> tuple[Term, dict[str, Term]]:
    """The list, and the key of each element if it is not its own."""
    if not any(form.kind is set for form in elements.shape):  # Being put in order, a set is fine here.
        elements = operators.as_list(body, node, elements)
    key = next((each.value for each in node.keywords if each.arg == "key"), None)
    key = key if key and constants.known(body, key) is not None else None
    shape = shapes.elements_of(operators.searched(body, node, elements).shape)
    if key is None and shapes.is_ordered_as_stored(shape):
        return elements, {}
    if key and any(form.kind is set for form in elements.shape):
        body.refuse(
            node, "a set has no order that lasts, so equal keys would have none; sort it without a key first"
        )
    source, target = (ast.copy_location(ast.Name("<each>", ast.Load()), node) for _ in range(2))
    body.ready[source] = elements._replace(shape=shapes.holding(list, shape))

    def key_of_item() -> Term:
        expression, aliases = arguments.as_call(body, key, body.value(target)) if key else (target, {})
        with body.aliasing(aliases):
            return _sort_key(body, expression)

    loop = ast.comprehension(target, source, [], 0)
    tasks, keys = body.apart(partial(comprehensions.comprehension, body, [loop], key_of_item))
    if tasks and isinstance(node.args[0], ast.GeneratorExp):
        body.refuse(node, "the key's steps would take turns with this generator; write a list comprehension")
    body.add(tasks)
    return elements, {"keys": keys}


def _sorted(body: FunctionBody, node: ast.Call) -> Term:
    [given], named = _operands(body, node, 1, 1, "key", "reverse", consumes=True)
    elements, keys = _with_keys(body, node, given)
    return elements.filtered(
        "sorted", shapes.holding(list, shapes.elements_of(elements.shape)), **keys, **named
    )


def _extreme(name: str, body: FunctionBody, node: ast.Call) -> Term:
    given, named = _operands(body, node, 1, 100, "key", "default", consumes=len(node.args) == 1)
    together = records.list_of(given, shapes.holding(list, shapes.joined(*(each.shape for each in given))))
    elements, keys = _with_keys(body, node, given[0] if len(given) == 1 else together)
    shape = shapes.joined(shapes.elements_of(elements.shape), *(each.shape for each in named.values()))
    return elements.filtered(name, shape, **keys, **named)


def _search(name: str, body: FunctionBody, node: ast.Call) -> Term:
    first, is_next = next(iter(node.args), None), name == "next"
    if isinstance(first, ast.GeneratorExp) and len(node.args) <= 1 + is_next and not node.keywords:
        default = [body.without_tasks(each, partial(body.value, each)) for each in node.args[1:]]
        return comprehensions.search(body, first, name, *default)
    if is_next:
        body.refuse(node, "in a workflow, next() takes a generator that is written in its place")
    [elements], _ = _operands(body, node, 1, 1, consumes=True)
    operators.truth(body, node, Term("", shapes.elements_of(operators.searched(body, node, elements).shape)))
    return elements.filtered("list", shapes.ANY).filtered(name, shapes.BOOL)


def _sequence(kind: type, body: FunctionBody, node: ast.Call) -> Term:
    given, _ = _operands(body, node, 0, 1, consumes=True)
    term = operators.as_list(body, node, given[0]) if given else records.list_of([], shapes.NEVER)
    return term._replace(shape=shapes.holding(kind, shapes.elements_of(term.shape)))


def dict_of(body: FunctionBody, node: ast.AST, pairs: Term) -> Term:
    """From pairs, or from a dict."""
    if all(form.kind is dict for form in shapes.present(pairs.shape)):
        return pairs
    pair = Term("", shapes.elements_of(operators.visited(body, node, pairs).shape))
    keys = records.as_key(body, node, records.position(pair, 0))
    return pairs.filtered("dict", shapes.holding(dict, keys.shape, records.position(pair, 1).shape))


def _dict(body: FunctionBody, node: ast.Call) -> Term:
    given, named = _operands(body, node, 0, 1, *(each.arg or "" for each in node.keywords), consumes=True)
    if "key" in (each.arg for each in node.keywords) or (given and named):
        body.refuse(node, "write this dict with { }")
    shape = shapes.holding(dict, shapes.TEXT, shapes.joined(*(each.shape for each in named.values())))
    return dict_of(body, node, given[0]) if given else records.object_of(named, shape)


def _only_iterated(body: FunctionBody, node: ast.Call) -> None:
    if node not in body.iterated:
        body.refuse(
            node, f"`{ast.unparse(node.func)}` gives no list, and cannot be stored; put list() around it"
        )


def _range(body: FunctionBody, node: ast.Call) -> Term:
    _only_iterated(body, node)
    bounds = [
        operators.as_number(_needing(body, node, each, int, bool)) for each in _operands(body, node, 1, 3)[0]
    ]
    return Term(f"range({', '.join(each.code for each in bounds)})", shapes.holding(list, shapes.INT))


def _paired(name: str, body: FunctionBody, node: ast.Call) -> Term:
    """`enumerate`, `zip` and `reversed`."""
    _only_iterated(body, node)
    count = len(node.args) if name == "zip" else 1
    body.iterated.update(node.args[:count])
    given, named = _operands(body, node, 1, count + (name == "enumerate"), "start", "strict")
    first, *lists = [operators.as_list(body, node, each) for each in given[:count]]
    elements = [shapes.elements_of(each.shape) for each in (first, *lists)]
    if name == "reversed":
        return first.filtered("reverse", first.shape)
    shape = shapes.holding(list, shapes.tuple_of(elements if name == "zip" else [shapes.INT, *elements]))
    return first.filtered(name, shape, *lists, *given[count:], **named)


def _len(body: FunctionBody, node: ast.Call) -> Term:
    body.iterated.update(node.args)
    return operators.searched(body, node, _operands(body, node, 1, 1)[0][0]).filtered("length", shapes.INT)


def _timedelta(body: FunctionBody, node: ast.Call) -> Term:
    given, named = _operands(body, node, 0, len(_UNITS), *_UNITS)
    parts = [
        operators.binary(
            _needing(body, node, term, int),
            "*",
            Term(str(micros_in(timedelta(**{unit: 1}))), shapes.INT),
            shapes.INT,
        )
        for unit, term in (dict(zip(_UNITS, given, strict=False)) | named).items()
    ]
    total = reduce(lambda left, right: operators.binary(left, "+", right, shapes.INT), parts)
    return total.filtered("as_timedelta", shapes.of(timedelta))


FUNCTIONS: Mapping[object, Translate] = {
    abs: _abs,
    attrs.evolve: records.replaced,
    bool: lambda body, node: operators.truth(body, node, _operands(body, node, 1, 1)[0][0]).filtered(
        "bool", shapes.BOOL
    ),
    dataclasses.replace: records.replaced,
    Decimal: _conversion("decimal", Decimal, str),
    dict: _dict,
    float: _conversion("float", float, str),
    format: lambda body, node: texts.formatted(body, node, *_operands(body, node, 2, 2)[0]),
    int: _conversion("int", int, str),
    len: _len,
    math.ceil: _conversion("ceil", int),
    math.floor: _conversion("floor", int),
    range: _range,
    round: _round,
    sorted: _sorted,
    sum: _sum,
    timedelta: _timedelta,
    typing.cast: lambda body, node: body.value(arguments.bound(body, node, signature_of(typing.cast))["val"]),
    **{each: partial(_text, each) for each in (str, repr)},
    **{each: partial(_sequence, each) for each in (list, tuple)},
    **{each: partial(_extreme, each.__name__) for each in (min, max)},
    **{each: partial(_search, each.__name__) for each in (any, all, next)},
    **{each: partial(_paired, each.__name__) for each in (enumerate, zip, reversed)},
}


def method(body: FunctionBody, node: ast.Call, callee: ast.Attribute) -> Term:
    """Of text, a dict, a decimal, a duration, a date or a time."""
    arguments.refuse_stars(body, node)
    name = callee.attr
    if name == "join":
        body.iterated.update(node.args)
        body.consumed.update(node.args)
    owner, *terms = body.values(node, [callee.value, *node.args, *(each.value for each in node.keywords)])
    given, named = (
        terms[: len(node.args)],
        dict(zip((each.arg or "" for each in node.keywords), terms[len(node.args) :], strict=True)),
    )
    forms = shapes.present(shapes.as_values(owner.shape))
    kinds = {form.kind for form in forms} - {object}
    keys, values = (
        shapes.joined(*(form.parts[at] if form.kind is dict else shapes.ANY for form in forms))
        for at in (0, 1)
    )
    if name in TEXT_METHODS and kinds <= {str}:
        return owner.filtered(name, _of_text(name), *given, **named)
    if name == "join" and kinds <= {str} and len(given) == len(terms) == 1:
        _needing(body, node, Term("", shapes.elements_of(given[0].shape)), str)
        return operators.as_list(body, node, given[0]).filtered("join", shapes.TEXT, owner)
    if name in ("keys", "values", "items") and kinds <= {dict} and not terms:
        _only_iterated(body, node)
        return owner.filtered(
            name,
            shapes.holding(list, {"keys": keys, "values": values}.get(name, shapes.tuple_of([keys, values]))),
        )
    if name == "get" and kinds <= {dict} and 1 <= len(given) == len(terms) <= 2:
        shape = shapes.joined(values, given[1].shape if given[1:] else shapes.NONE)
        return owner.filtered("get", shape, records.as_key(body, node, given[0]), *given[1:])
    if name == "copy" and kinds <= {list, dict} and not terms:
        return owner
    if name == "quantize" and kinds <= {Decimal, int}:
        return owner.filtered(name, shapes.of(Decimal), *given, **named)
    if name == "total_seconds" and kinds <= {timedelta}:
        return owner.filtered("float", shapes.of(float))
    if name == "isoformat" and kinds <= {date} and not terms:
        return owner._replace(shape=shapes.TEXT)
    if name == "date" and kinds <= {datetime} and not terms:
        return operators.micros(owner).filtered("as_date", shapes.of(date))
    if name == "weekday" and kinds <= {date, datetime} and not terms:  # Day 0 was a Thursday.
        return Term(f"({operators.whole_days(owner).code} + 3) % 7", shapes.INT, Level.PRODUCT)
    owners = " or ".join(map(shapes.name_of, forms))
    advice = _INSTEAD.get(name, "move this into a step")
    return body.refuse(node, f"a workflow cannot call the method `{name}` of {owners}; {advice}")


def _of_text(name: str) -> Shape:
    if "split" in name:
        return shapes.holding(list, shapes.TEXT)
    is_test = name.startswith("is") or name.endswith("with")
    return shapes.BOOL if is_test else shapes.INT if name in ("count", "find") else shapes.TEXT

"""Reads one expression or template for its type, and for what its tests say about the variables."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TypeAlias, cast

from jinja2 import nodes

from wfcore.checking import filters, formats, narrowing, operations, python, types
from wfcore.checking.findings import Absence, Finds, Site, Weight
from wfcore.checking.narrowing import Keep
from wfcore.checking.needs import only
from wfcore.checking.scope import Scope
from wfcore.checking.types import (
    ANY,
    BOOLEAN,
    INTEGER,
    INTEGERS,
    LISTS,
    MISSING,
    NEVER,
    NUMBERS,
    OBJECTS,
    TEXT,
    TEXTS,
    Type,
    ValueKind,
)
from wfcore.expressions import Expression, Template
from wfcore.expressions.syntax import COMPARISON_SYMBOLS, COMPREHENSION, path_of

Facts: TypeAlias = Mapping[str, Type]
"""Types that go before the scope's: what tests have said, and the names of a template's loops."""
Sides: TypeAlias = tuple[Facts | None, Facts | None]
"""What is known where a test holds, and where it does not. None for what cannot be."""

_INTEGER, _NUMBER, _TEXT = only("an integer", INTEGERS), only("a number", NUMBERS), only("text", TEXTS)
_BOUND, _SEQUENCE = only("an integer", INTEGERS | {ValueKind.NULL}), only("a list or text", LISTS | TEXTS)
_COLLECTION = only("a list, an object or text", LISTS | OBJECTS | TEXTS)
_LOOP = types.record(
    dict.fromkeys(("index", "index0", "revindex", "revindex0", "length"), INTEGER)
    | {"first": BOOLEAN, "last": BOOLEAN}
)
_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_DEFAULTS = ("default", "d")
_MAY_FIND_NOTHING = ("first", "last", "min", "max")


class Reading:
    def __init__(
        self, source: Expression | Template, scope: Scope, findings: Finds, refuses_null: bool = False
    ) -> None:
        self.against_null = ""
        """Why null is refused, if the text is no mail, URL or header."""
        self._source = source
        self._scope = scope
        self._findings = findings
        self._refuses_null = refuses_null
        self._types: dict[int, Type] = {}  # By node, so that narrowing reads none twice.
        self._local: set[str] = set()

    def value(self, facts: Facts) -> Type:
        source = self._source
        if isinstance(source, Expression):
            return self._value(source.tree or _path(source.source), facts)
        if source.lone:
            return self._insert(source.tree[0].nodes[0] if source.tree else _path(source.lone.source), facts)
        self._body(source.tree, facts)
        return TEXT

    def test(self, facts: Facts) -> Sides:
        self._local.update(facts)
        assert isinstance(self._source, Expression)
        return self._test(self._source.tree or _path(self._source.source), facts)

    def _site(self, node: nodes.Node) -> Site:
        return Site(self._findings, self._source.at, (node.lineno or 1) - 1)

    # Values

    def _value(self, node: nodes.Node, facts: Facts, covered: bool = False) -> Type:
        """Only a `covered` one may be missing."""
        found = self._types[id(node)] = self._infer(node, facts, covered)
        return found

    def _infer(self, node: nodes.Node, facts: Facts, covered: bool) -> Type:
        match node:
            case nodes.Name():
                return self._name(node, facts, covered)
            case nodes.Const():
                return types.type_of(node.value)
            case nodes.Getattr() | nodes.Getitem():
                return self._look_up(node, facts, covered)
            case nodes.Filter() if node.name == COMPREHENSION:
                return self._comprehension(node, facts)
            case nodes.Filter():
                return self._filter(node, facts, covered)
            case nodes.And() | nodes.Or() | nodes.Not() | nodes.Compare() | nodes.Test():
                self._test(node, facts, leaves_right=True)
                return self._types[id(node)]
            case nodes.BinExpr():
                left, right = self._value(node.left, facts), self._value(node.right, facts)
                found = operations.calculate(
                    self._site(node), node.operator, left, right, partial(path_of, node)
                )
                if node.operator == "%" and ValueKind.TEXT in left.kinds:
                    formats.fill_from(self._site(node), path_of(node), left, right)
                    self._write(node.right, right)
                return types.bounded(found)
            case nodes.Neg(node=nodes.Const(value=number)) if type(number) is int:
                return types.type_of(-number)
            case nodes.UnaryExpr():
                found = self._value(node.node, facts)
                self._site(node).fit(found, _NUMBER, "the value", path_of(node))
                return (
                    types.plain(*found.kinds & NUMBERS)
                    if found.kinds & NUMBERS and not found.is_unknown
                    else ANY
                )
            case nodes.CondExpr():
                sides = zip(
                    self._test(node.test, facts), (node.expr1, node.expr2 or nodes.Const("")), strict=True
                )
                return types.union(
                    self._value(side, known, covered) for known, side in sides if known is not None
                )
            case nodes.Concat():
                for part in node.nodes:
                    self._write(part, self._value(part, facts))
                return TEXT
            case nodes.List() | nodes.Tuple():
                return types.bounded(types.tuple_of([self._value(each, facts) for each in node.items]))
            case nodes.Dict():
                return types.bounded(self._object(node, facts))
        assert isinstance(node, nodes.Call), "the compiler allows nothing else"
        for argument in node.args:
            self._site(node).fit(self._value(argument, facts), _INTEGER, path_of(argument), "range")
        return types.list_of(INTEGER)

    def _name(self, node: nodes.Name, facts: Facts, covered: bool) -> Type:
        name, scope, findings = node.name, self._scope, self._findings
        if name in ("null", "now"):
            return types.NULL if name == "null" else types.DATETIME
        findings.read.add(name)
        found = facts[name] if name in facts else scope.read(name)
        if not found.may_be_missing:
            return found
        is_certain = MISSING in (found, scope.known(name).type)
        at, from_handler = self._source.at.problem("", (node.lineno or 1) - 1), scope.handler_may_give(name)
        findings.found.append(Absence(name, at, findings.task, is_certain, covered, from_handler, scope.open))
        return found if covered else narrowing.defined(found) if found.possible else ANY

    def _look_up(self, node: nodes.Getattr | nodes.Getitem, facts: Facts, covered: bool) -> Type:
        site = self._site(node)
        if (key := _key_of(node)) is not None:
            return operations.member(
                site, self._value(node.node, facts, covered), key, partial(path_of, node), covered=covered
            )
        assert isinstance(node, nodes.Getitem)
        if not isinstance(node.arg, nodes.Slice):
            owner, index = self._value(node.node, facts, covered), self._value(node.arg, facts, covered)
            return operations.element(site, owner, index, partial(path_of, node), covered=covered)
        owner = self._value(node.node, facts, covered)
        site.fit(owner, _SEQUENCE, path_of(node.node), "a slice")
        for bound in filter(None, (node.arg.start, node.arg.stop, node.arg.step)):
            site.fit(self._value(bound, facts, covered), _BOUND, path_of(bound), "a slice")
        return filters.sliced(owner) | narrowing.undefined(owner)

    def _object(self, node: nodes.Dict, facts: Facts) -> Type:
        fields, rest = dict[str, Type](), NEVER
        for pair in node.items:
            self._site(node).fit(self._value(pair.key, facts), _TEXT, path_of(pair.key), "a key")
            if isinstance(pair.key, nodes.Const):
                fields[str(pair.key.value)] = self._value(pair.value, facts)
            else:
                rest |= self._value(pair.value, facts)
        return types.record(
            {name: each | rest for name, each in fields.items()}, rest if rest.kinds else MISSING
        )

    def _filter(self, node: nodes.Filter, facts: Facts, covered: bool) -> Type:
        assert node.node is not None
        is_default, may_find_nothing = node.name in _DEFAULTS, covered and node.name in _MAY_FIND_NOTHING
        value = self._value(node.node, facts, is_default or may_find_nothing)
        given, named = self._arguments(node, facts, covered and is_default)
        call = self._site(node), node.name, path_of(node), value, given, named
        if self._source.bounds.python and node.name in python.RULES:
            found = python.filtered(*call)
        else:
            found = filters.filtered(*call, self._refuses_null)
        return types.bounded(found | MISSING if may_find_nothing else found if found.kinds else ANY)

    def _comprehension(self, node: nodes.Filter, facts: Facts) -> Type:
        assert node.node is not None
        target, test, element = node.args
        name, collection = str(cast(nodes.Const, target).value), self._value(node.node, facts)
        self._site(node).fit(collection, _COLLECTION, path_of(node.node), "a comprehension")
        each = operations.visited(collection)
        self._local.add(name)
        kept = self._test(test, {**facts, name: each})[0] if each.kinds else None
        return types.list_of(NEVER if kept is None else types.bounded(self._value(element, kept)))

    def _arguments(
        self, node: nodes.Filter | nodes.Test, facts: Facts, covered: bool = False
    ) -> tuple[list[Type], dict[str, Type]]:
        named = {
            str(each.key): self._value(each.value, facts, covered)
            for each in node.kwargs
            if isinstance(each, nodes.Keyword)
        }
        return [self._value(each, facts, covered) for each in node.args], named

    # Tests

    def _test(self, node: nodes.Node, facts: Facts, leaves_right: bool = False) -> Sides:
        """With `leaves_right`, the last operand of `and` or `or` is a value, and no condition."""
        refuses_null = self._refuses_null
        self._refuses_null &= leaves_right
        if isinstance(node, nodes.And | nodes.Or):
            holds, fails = self._logic(node, facts, leaves_right)
        elif isinstance(node, nodes.Not):
            fails, holds = self._test(node.node, facts)
        elif isinstance(node, nodes.Compare):
            holds, fails = self._compare(node, facts)
        elif isinstance(node, nodes.Test):
            value = self._value(node.node, facts, node.name in ("defined", "undefined"))
            keeps = filters.tested(
                self._site(node), node.name, path_of(node), value, *self._arguments(node, facts)
            )
            holds, fails = (self._narrow(node.node, keep, facts) for keep in keeps)
        else:
            value = self._value(node, facts)
            is_stale = value.is_unknown and self._scope.handler_may_give(path_of(node))
            if not is_stale and any(str(each).lower() == "false" for each in value.literals):
                fix = "write {{ false }} where it is given, or compare it with =="
                self._site(node).report(
                    Weight.MISTAKE, f"{path_of(node)} is the text 'false', which counts as true; {fix}"
                )
            holds, fails = (self._narrow(node, keep, facts) for keep in (narrowing.truthy, narrowing.falsy))
        if isinstance(node, nodes.Not | nodes.Compare | nodes.Test):
            self._types[id(node)] = (NEVER if holds is None else types.TRUE) | (
                NEVER if fails is None else types.FALSE
            )
        self._refuses_null = refuses_null
        return holds, fails

    def _logic(self, node: nodes.And | nodes.Or, facts: Facts, leaves_right: bool) -> Sides:
        is_and, sides = isinstance(node, nodes.And), self._test(node.left, facts)
        goes_on, decided = sides if is_and else _swapped(sides)
        found = (narrowing.falsy if is_and else narrowing.truthy)(self._types[id(node.left)])
        sides = None, None
        if goes_on is not None:
            if leaves_right:
                self._value(node.right, goes_on)
            else:
                sides = self._test(node.right, goes_on)
            found |= self._types[id(node.right)]
        self._types[id(node)] = found
        return (sides[0], _either(decided, sides[1])) if is_and else (_either(decided, sides[0]), sides[1])

    def _compare(self, node: nodes.Compare, facts: Facts) -> Sides:
        left, left_type = node.expr, self._value(node.expr, facts)
        for link in node.ops:
            symbol, right_type = COMPARISON_SYMBOLS[link.op], self._value(link.expr, facts)
            keeps = filters.comparison(self._site(node), symbol, path_of(node), left_type, right_type)
            if len(node.ops) > 1:
                left_type = right_type
            elif isinstance(left, nodes.Const) and symbol in _MIRRORED:
                mirrored = [narrowing.compared(_MIRRORED[symbol], left_type, each) for each in (True, False)]
                return self._narrow(link.expr, mirrored[0], facts), self._narrow(
                    link.expr, mirrored[1], facts
                )
            elif isinstance(left, nodes.Const) and type(left.value) is str and right_type.kinds == OBJECTS:
                present = [
                    narrowing.by_member(left.value, keep) for keep in (narrowing.defined, narrowing.undefined)
                ]
                holds, fails = (self._narrow(link.expr, keep, facts) for keep in present)
                return (holds, fails) if symbol == "in" else (fails, holds)
            else:
                return self._narrow(left, keeps[0], facts), self._narrow(left, keeps[1], facts)
        return facts, facts

    def _narrow(self, node: nodes.Node, keep: Keep, facts: Facts) -> Facts | None:
        if isinstance(node, nodes.Name) and node.name not in ("null", "now"):
            name = node.name
            before = facts[name] if name in facts else self._scope.read(name)
            if not (found := keep(before if before != MISSING else self._types[id(node)])).kinds:
                return None
            implied = {} if name in self._local else self._scope.implied(name, keep)
            return {**implied, **facts, name: found}
        if isinstance(node, nodes.Getattr | nodes.Getitem) and (key := _key_of(node)) is not None:
            if self._types[id(node.node)].member(key).possible:
                return self._narrow(node.node, narrowing.by_member(key, keep), facts)
        elif isinstance(node, nodes.Filter) and node.name in _DEFAULTS and node.node and not node.kwargs:
            fallback, also_if_false = [*(self._types[id(each)] for each in node.args), None, None][:2]
            if also_if_false in (None, types.TRUE):
                keep = narrowing.by_default(fallback or types.type_of(""), also_if_false is not None, keep)
                return self._narrow(node.node, keep, facts)
        return facts if keep(self._types[id(node)]).kinds else None

    # Text

    def _body(self, body: Sequence[nodes.Node], facts: Facts | None) -> None:
        for node in body if facts is not None else ():
            assert facts is not None
            if isinstance(node, nodes.Output):
                self._body(node.nodes, facts)
            elif isinstance(node, nodes.For):
                self._loop(node, facts)
            elif isinstance(node, nodes.If):
                rest: Facts | None = facts
                for branch in (node, *node.elif_):
                    holds, rest = (None, None) if rest is None else self._test(branch.test, rest)
                    self._body(branch.body, holds)
                self._body(node.else_, rest)
            elif not isinstance(node, nodes.TemplateData):
                self._insert(node, facts)

    def _loop(self, node: nodes.For, facts: Facts) -> None:
        site, collection = self._site(node), self._value(node.iter, facts)
        site.fit(collection, _COLLECTION, path_of(node.iter), "a loop")
        each = operations.visited(collection)
        each = each if each.kinds else ANY
        names = [target.name for target in node.target.find_all(nodes.Name)]
        bound = {node.target.name: each} if isinstance(node.target, nodes.Name) else {}
        if names:
            site.fit(each, only("a list", LISTS), "an element", "several names (for an object, add | items)")
            positions = each.positions if each.positions and len(each.positions) == len(names) else None
            bound = dict(
                zip(names, positions or [each.elements if each.element else ANY] * len(names), strict=True)
            )
        self._local.update(bound, ["loop"])
        self._findings.given |= {
            name: site.at for name in ("loop", *bound) if name not in self._findings.given
        }
        self._findings.read.update(bound, ["loop"])
        inner = {**facts, **bound}
        chosen = self._test(node.test, inner)[0] if node.test else inner
        self._body(node.body, chosen and {**chosen, "loop": _LOOP})
        self._body(node.else_, facts)

    def _insert(self, node: nodes.Node, facts: Facts) -> Type:
        found = self._value(node, facts)
        self._write(node, found)
        return found

    def _write(self, node: nodes.Node, found: Type) -> None:
        if self._refuses_null:
            operations.write_without_null(self._site(node), found, partial(path_of, node), self.against_null)


def _path(source: str) -> nodes.Expr:
    name, *keys = source.strip().split(".")
    node: nodes.Expr = nodes.Name(name, "load")
    for key in keys:
        node = nodes.Getattr(node, key, "load")
    return node


def _key_of(node: nodes.Getattr | nodes.Getitem) -> str | None:
    if isinstance(node, nodes.Getattr):
        return node.attr
    return node.arg.value if isinstance(node.arg, nodes.Const) and type(node.arg.value) is str else None


def _either(one: Facts | None, other: Facts | None) -> Facts | None:
    if one is None or other is None:
        return other if one is None else one
    return {name: one[name] | other[name] for name in one if name in other}


def _swapped(sides: Sides) -> Sides:
    return sides[1], sides[0]

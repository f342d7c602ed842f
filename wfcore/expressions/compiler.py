"""Jinja's expression nodes to closures."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from jinja2 import nodes

from wfcore.expressions import lookups, python
from wfcore.expressions.arithmetic import NUMBERS, SMALL, need_number, negate
from wfcore.expressions.budget import Meter, join_as_text
from wfcore.expressions.comparing import COMPARISONS
from wfcore.expressions.errors import ExpressionError, NullInText, Undefined, need_text
from wfcore.expressions.exactness import in_range
from wfcore.expressions.filters.predicates import TESTS
from wfcore.expressions.filters.registry import CALL_STEPS, FILTERS, check_call
from wfcore.expressions.filters.times import current_time
from wfcore.expressions.lookups import Evaluate, Scopes
from wfcore.expressions.operators import OPERATORS, bounded_range
from wfcore.expressions.syntax import COMPARISON_SYMBOLS, COMPREHENSION, path_of
from wfcore.problems import did_you_mean
from wfcore.values import Value

MAX_NESTING = 100
_UNMETERED_STEPS = 20
_DEFAULTS = ("default", "d")
_MAY_BE_UNDEFINED = (*_DEFAULTS, "first", "last", "min", "max")


class Compiler:
    """Compiles the expressions of one source, and keeps count of what they will need."""

    def __init__(self, *, is_python: bool = False) -> None:
        self._is_python = is_python
        self.steps = 0
        """What it costs to pass once through all that was compiled, whatever the values."""
        self.names: set[str] = set()
        self._needs_meter = False
        self._nesting = 0

    @property
    def metered(self) -> bool:
        return self._needs_meter or self.steps > _UNMETERED_STEPS

    def compile(self, node: nodes.Node) -> Evaluate:
        self.steps += 1
        self._nesting += 1
        try:
            if self._nesting > MAX_NESTING:
                raise ExpressionError(f"nested too deeply: the limit is {MAX_NESTING} levels")
            return self._node(node)
        except ExpressionError as error:
            error.line = error.line or (node.lineno or 1) - 1
            raise
        finally:
            self._nesting -= 1

    def condition(self, node: nodes.Node) -> Evaluate:
        """A test writes nothing, so it may make text of null wherever it stands."""
        test = self.compile(node)

        def evaluate(scopes: Scopes, meter: Meter) -> Value:
            if not meter.refuses_null:
                return test(scopes, meter)
            meter.refuses_null = False
            try:
                return test(scopes, meter)
            finally:
                meter.refuses_null = True

        return evaluate

    def _node(self, node: nodes.Node) -> Evaluate:
        match node:
            case nodes.Name():
                return self._name(node.name)
            case nodes.Const():
                return _constant(in_range(node.value) if type(node.value) in NUMBERS else node.value)
            case nodes.Getattr():
                return lookups.member(self.compile(node.node), node.attr, path_of(node))
            case nodes.Getitem():
                return self._subscript(node)
            case nodes.And() | nodes.Or():
                left, right = self.compile(node.left), self.compile(node.right)
                if isinstance(node, nodes.And):
                    return lambda scopes, meter: left(scopes, meter) and right(scopes, meter)
                return lambda scopes, meter: left(scopes, meter) or right(scopes, meter)
            case nodes.BinExpr():
                return self._arithmetic(node)
            case nodes.Compare():
                return self._comparison(node)
            case nodes.Filter() if node.name == COMPREHENSION:
                elements = self._comprehension(node)
                return lambda scopes, meter: list(elements(scopes, meter))
            case nodes.Filter() if self._is_python and node.name in python.FILTERS:
                return self._python_filter(node)
            case nodes.Filter() | nodes.Test():
                return self._filter_or_test(node)
            case nodes.Not():
                operand = self.compile(node.node)
                return lambda scopes, meter: not operand(scopes, meter)
            case nodes.UnaryExpr() if self._is_python:
                return self._apply(node, python.OPERATORS[f"unary {node.operator}"], [node.node])
            case nodes.UnaryExpr():
                sign = negate if isinstance(node, nodes.Neg) else lambda meter, value: need_number(value)
                return self._apply(node, sign, [node.node])
            case nodes.CondExpr():
                test, then = self.condition(node.test), self.compile(node.expr1)
                otherwise = self.compile(node.expr2) if node.expr2 else _constant("")
                return lambda scopes, meter: (
                    then(scopes, meter) if test(scopes, meter) else otherwise(scopes, meter)
                )
            case nodes.Concat() if self._is_python:
                return self._apply(node, python.concatenated, node.nodes)
            case nodes.Concat():
                return self._apply(node, lambda meter, *parts: join_as_text(meter, list(parts)), node.nodes)
            case nodes.List() | nodes.Tuple():
                return self._apply(node, lambda meter, *elements: list(elements), node.items)
            case nodes.Dict():
                return self._apply(
                    node, _object, [part for pair in node.items for part in (pair.key, pair.value)]
                )
            case nodes.Call():
                return self._call(node)
        raise ExpressionError("syntax error: a slice must stand alone in its brackets")

    def _name(self, name: str) -> Evaluate:
        if name == "null":
            return _constant(None)
        if name == "now":
            self._needs_meter = True
            return lambda scopes, meter: current_time(meter)
        self.names.add(name)
        return lookups.variable(name)

    def _subscript(self, node: nodes.Getitem) -> Evaluate:
        if isinstance(node.arg, nodes.Slice):
            bounds = [bound or nodes.Const(None) for bound in (node.arg.start, node.arg.stop, node.arg.step)]
            return self._apply(node, lookups.sliced, [node.node, *bounds])
        owner, key, path = self.compile(node.node), self.compile(node.arg), path_of(node)
        if type(literal := _literal(node.arg)) is str:
            return lookups.member(owner, literal, path)

        def evaluate(scopes: Scopes, meter: Meter) -> Value:
            value, wanted = owner(scopes, meter), key(scopes, meter)
            meter.read(wanted)
            return lookups.element(value, wanted, path)

        return evaluate

    def _arithmetic(self, node: nodes.BinExpr) -> Evaluate:
        self.steps += 3
        left, right = self.compile(node.left), self.compile(node.right)
        operate, literal = (
            (python.OPERATORS if self._is_python else OPERATORS)[node.operator],
            _literal(node.right),
        )
        if node.operator in ("+", "-") and type(literal) is int and literal < SMALL:
            # Counting up or down is the commonest expression of all.
            change = literal if node.operator == "+" else -literal

            def count(scopes: Scopes, meter: Meter) -> Value:
                value = left(scopes, meter)
                if type(value) is int and value.bit_length() < 64:
                    return value + change
                return _located(node, operate, meter, value, literal)

            return count
        short_and_exact = node.operator in ("-", "//") or (node.operator == "**" and type(literal) is int)
        self._needs_meter |= not short_and_exact
        return lambda scopes, meter: _located(node, operate, meter, left(scopes, meter), right(scopes, meter))

    def _comparison(self, node: nodes.Compare) -> Evaluate:
        self.steps += 2 * len(node.ops)
        first = self.compile(node.expr)
        comparisons = python.COMPARISONS if self._is_python else COMPARISONS
        links = [(comparisons[COMPARISON_SYMBOLS[link.op]], self.compile(link.expr)) for link in node.ops]
        # Against a literal, the work is no more than one pass over the other side.
        self._needs_meter |= not all(isinstance(link.expr, nodes.Const) for link in node.ops)

        def evaluate(scopes: Scopes, meter: Meter) -> bool:
            left = first(scopes, meter)
            for holds, operand in links:
                right = operand(scopes, meter)
                if not _located(node, holds, meter, left, right):
                    return False
                left = right
            return True

        return evaluate

    def _call(self, node: nodes.Call) -> Evaluate:
        if isinstance(node.node, nodes.Name) and node.node.name == "range":
            if _keywords(node) or not 1 <= len(node.args) <= 3:
                raise ExpressionError("range takes a stop, or a start, a stop and perhaps a step")
            return self._apply(node, bounded_range, node.args)
        name = getattr(node.node, "attr", None) or getattr(node.node, "name", "")
        hint = f"; use the filter: … | {name}" if name in FILTERS else did_you_mean(name, ["range"])
        raise ExpressionError(f"{path_of(node.node)} cannot be called, only range can{hint}")

    def _filter_or_test(self, node: nodes.Filter | nodes.Test) -> Evaluate:
        assert node.node is not None, "only {% filter %} has a filter without a value"
        is_filter, keywords = isinstance(node, nodes.Filter), _keywords(node)
        check_call("filter" if is_filter else "test", node.name, list(map(_literal, node.args)), keywords)
        if node.name in (_DEFAULTS if is_filter else ("defined", "undefined")):
            value, answer = self._optional(node.node), node.name == "defined"
            if is_filter:
                return self._default(
                    value, dict(zip(("default_value", "boolean"), node.args, strict=False)) | keywords
                )
            return lambda scopes, meter: (value(scopes, meter) is not _UNDEFINED) is answer
        function = (FILTERS if is_filter else TESTS)[node.name]
        if keywords:
            function = partial(_with_keywords, function, tuple(keywords))
        return self._apply(node, function, [node.node, *node.args, *keywords.values()])

    def _python_filter(self, node: nodes.Filter) -> Evaluate:
        assert node.node is not None
        function, keywords, source = python.FILTERS[node.name], _keywords(node), node.node
        if keywords:
            function = partial(_with_keywords, function, tuple(keywords))
        if not (
            node.name in python.LAZY and isinstance(source, nodes.Filter) and source.name == COMPREHENSION
        ):
            return self._apply(node, function, [source, *node.args, *keywords.values()])
        operands = [self._comprehension(source), *map(self.compile, [*node.args, *keywords.values()])]
        return lambda scopes, meter: _located(
            node, function, meter, *[each(scopes, meter) for each in operands]
        )

    def _comprehension(self, node: nodes.Filter) -> Evaluate:
        """It gives a generator."""
        if not self._is_python:
            raise ExpressionError("a comprehension needs the Python dialect; use the filters map and select")
        assert node.node is not None
        source, before, self._needs_meter = self.compile(node.node), self.steps, True
        name, test, element = _literal(node.args[0]), self.condition(node.args[1]), self.compile(node.args[2])
        steps = self.steps - before

        def kept(values: list[Value], scopes: Scopes, meter: Meter) -> Iterator[Value]:
            own: dict[str, Value] = {}
            inner = (own, *scopes)
            for own[name] in values:
                meter.spend(steps)
                if test(inner, meter):
                    yield element(inner, meter)

        return lambda scopes, meter: kept(
            _located(node, lookups.elements_of, meter, source(scopes, meter)), scopes, meter
        )

    def _optional(self, node: nodes.Expr) -> Evaluate:
        """Gives `_UNDEFINED` where a look-up finds nothing. Calculating with a gap stays an error."""
        value = self.compile(node)
        looks_up = isinstance(node, nodes.Name | nodes.Getattr | nodes.Getitem | nodes.CondExpr)
        if not looks_up and not (isinstance(node, nodes.Filter) and node.name in _MAY_BE_UNDEFINED):
            return value

        def evaluate(scopes: Scopes, meter: Meter) -> Value:
            try:
                return value(scopes, meter)
            except Undefined:
                meter.spend(10)
                return _UNDEFINED

        return evaluate

    def _default(self, value: Evaluate, arguments: dict[str, nodes.Expr]) -> Evaluate:
        fallback = self.compile(arguments.get("default_value", nodes.Const("")))
        also_if_false = self.compile(arguments.get("boolean", nodes.Const(False)))

        def evaluate(scopes: Scopes, meter: Meter) -> Value:
            found = value(scopes, meter)
            if found is _UNDEFINED or (not found and also_if_false(scopes, meter)):
                return fallback(scopes, meter)
            return found

        return evaluate

    def _apply(
        self, node: nodes.Node, function: Callable[..., Value], operands: Sequence[nodes.Node]
    ) -> Evaluate:
        self.steps += CALL_STEPS
        self._needs_meter = True
        compiled = [self.compile(operand) for operand in operands]
        if len(compiled) == 1:
            only = compiled[0]
            return lambda scopes, meter: _located(node, function, meter, only(scopes, meter))
        return lambda scopes, meter: _located(
            node, function, meter, *[each(scopes, meter) for each in compiled]
        )


_UNDEFINED = object()


def _located(node: nodes.Node, function: Callable[..., Value], meter: Meter, *operands: Value) -> Value:
    """Calls the function, and says in its errors where they arose."""
    try:
        return function(meter, *operands)
    except Undefined as error:
        raise error.within(path_of(node)) from None
    except NullInText as error:
        raise _null_among(node, operands, error.value) from None
    except ExpressionError as error:
        raise ExpressionError(f"{path_of(node)}: {error}") from None


def _null_among(node: nodes.Node, operands: Iterable[Value], refused: Value) -> NullInText:
    """Names the operand that was refused, such as the second in `'Dear ' ~ name`."""
    parts = [
        part.value if isinstance(part, nodes.Keyword | nodes.Pair) else part
        for part in node.iter_child_nodes()
    ]
    for part, value in zip(parts, operands, strict=False):
        if value is refused:
            return NullInText(value, path_of(part))
        members = value.values() if type(value) is dict else value if type(value) is list else ()
        if any(member is refused for member in members):
            if isinstance(part, nodes.List | nodes.Tuple | nodes.Dict):
                return _null_among(part, members, refused)
            return NullInText(value, path_of(part))
    return NullInText([], path_of(parts[0]))


def _constant(value: Value) -> Evaluate:
    return lambda scopes, meter: value


def _literal(node: nodes.Node) -> Value:
    return node.value if isinstance(node, nodes.Const) else None


def _object(meter: Meter, *keys_and_values: Value) -> Value:
    return dict(zip(map(need_text, keys_and_values[::2]), keys_and_values[1::2], strict=True))


def _keywords(node: nodes.Filter | nodes.Test | nodes.Call) -> dict[str, nodes.Expr]:
    if node.dyn_args or node.dyn_kwargs:
        raise ExpressionError("arguments cannot be unpacked with * or **")
    keywords = {keyword.key: keyword.value for keyword in node.kwargs if isinstance(keyword, nodes.Keyword)}
    if len(keywords) < len(node.kwargs):
        raise ExpressionError("an argument is given twice")
    return keywords


def _with_keywords(
    function: Callable[..., Value], names: tuple[str, ...], meter: Meter, *operands: Value
) -> Value:
    return function(meter, *operands[: -len(names)], **dict(zip(names, operands[-len(names) :], strict=True)))

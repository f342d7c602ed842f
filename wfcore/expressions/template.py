"""Compiled expressions and templates. Jinja is imported by the first source that needs its parser."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any, TypeAlias, TypeVar, cast

from attrs import field, frozen

from wfcore.expressions import lookups
from wfcore.expressions.budget import DEFAULT_BOUNDS, UNMETERED, Bounds, Meter
from wfcore.expressions.errors import EXHAUSTED, ExpressionError, exhausted
from wfcore.expressions.lookups import Evaluate, Scopes
from wfcore.expressions.writer import Emit, Hole, Writer
from wfcore.problems import NOWHERE, Position
from wfcore.values import Value

_NewIn: TypeAlias = Callable[[Value], Value]
_Compiled = TypeVar("_Compiled")
_Writer = TypeVar("_Writer", bound=Writer)

_LONGEST_REMEMBERED = 200
_JINJA_SYNTAX = re.compile(r"\{[{%#]")
_PLAIN_PATH = re.compile(
    r"(?!(?:now|null|not|[nN]one|[tT]rue|[fF]alse)\b)[a-zA-Z_]\w*(?:\.[a-zA-Z_]\w*){0,7}", re.ASCII
)


@frozen
class Expression:
    """Two are equal when their sources are."""

    source: str
    bounds: Bounds = field(eq=False, repr=False)
    _evaluate: Evaluate = field(eq=False, repr=False)
    _metered: bool = field(eq=False, repr=False)
    tree: Any = field(default=None, eq=False, repr=False)
    """Jinja's node. A bare path such as `order.id` has none."""
    at: Position = field(default=NOWHERE, eq=False, repr=False)

    def placed(self, at: Position) -> "Expression":
        return Expression(self.source, self.bounds, self._evaluate, self._metered, self.tree, at)

    def evaluate(self, scopes: Scopes, now: datetime, new_in: _NewIn | None = None) -> Value:
        """`new_in` leaves out of a result what it shares with a stored value, which is not measured again."""
        try:
            if not self._metered:
                return self._evaluate(scopes, UNMETERED)
            meter = Meter(now, self.bounds)
            result = self._evaluate(scopes, meter)
            if type(result) is list or type(result) is dict:
                meter.admit(new_in(result) if new_in else result)
            return result
        except EXHAUSTED as error:
            raise exhausted(error) from None

    def holds(self, scopes: Scopes, now: datetime) -> bool:
        return bool(self.evaluate(scopes, now))

    def __reduce__(self) -> tuple[object, ...]:
        return _unpickled, (compile_expression, self.source, self.bounds, self.at)


@frozen
class Template:
    """Two are equal when their sources are."""

    source: str
    bounds: Bounds = field(eq=False, repr=False)
    constant: str | None = field(eq=False, repr=False)
    """The trimmed text, if it has no Jinja syntax."""
    lone: Expression | None = field(eq=False, repr=False)
    """The expression, if the template is exactly one `{{ }}`."""
    _emit: Emit = field(eq=False, repr=False)
    outline: str = field(default="", eq=False, repr=False)
    """The author's text as it is laid out, with marks for the tags. It shows the indentation."""
    tree: Sequence[Any] = field(default=(), eq=False, repr=False)
    """Jinja's nodes, if it needed the parser."""
    at: Position = field(default=NOWHERE, eq=False, repr=False)

    def placed(self, at: Position) -> "Template":
        return Template(
            self.source, self.bounds, self.constant, self.lone, self._emit, self.outline, self.tree, at
        )

    def evaluate(self, scopes: Scopes, now: datetime, new_in: _NewIn | None = None) -> Value:
        """Exactly one `{{ }}` keeps its value's type; all else is text."""
        lone = self.lone
        return self.text(scopes, now) if lone is None else lone.evaluate(scopes, now, new_in)

    def text(self, scopes: Scopes, now: datetime) -> str:
        if self.constant is not None:
            return self.constant
        return self.write_to(Writer(Meter(now, self.bounds)), scopes).written()

    def value_within(self, meter: Meter, scopes: Scopes = ()) -> Value:
        """Like `evaluate`, but `meter` pays for the work and for the size, unless it is plain text."""
        if self.constant is not None:
            return self.constant
        try:
            value = (
                self.lone._evaluate(scopes, meter)
                if self.lone
                else self.write_to(Writer(meter), scopes).written()
            )
            meter.read_all(value)
        except EXHAUSTED as error:
            raise exhausted(error) from None
        return value

    def write_to(self, writer: _Writer, scopes: Scopes) -> _Writer:
        try:
            self._emit(scopes, writer)
        except EXHAUSTED as error:
            raise exhausted(error) from None
        return writer

    def __reduce__(self) -> tuple[object, ...]:
        return _unpickled, (compile_template, self.source, self.bounds, self.at)


def _unpickled(
    make: Callable[..., Expression | Template], source: str, bounds: Bounds, at: Position
) -> object:
    return make(source, bounds).placed(at)


def compile_expression(source: str, bounds: Bounds = DEFAULT_BOUNDS) -> Expression:
    """Raises `ExpressionError` for all that can be known to be wrong without the values."""
    return _compile(source, bounds, _expression)


def compile_template(source: str, bounds: Bounds = DEFAULT_BOUNDS) -> Template:
    """Raises `ExpressionError` for all that can be known to be wrong without the values."""
    return _compile(source, bounds, _template)


@lru_cache(maxsize=1024)
def _remembered(build: Callable[[str, str, Bounds], object], source: str, bounds: Bounds) -> object:
    """Large definitions repeat their short sources, and what is compiled is immutable."""
    return build(source, source.strip(), bounds)


def _compile(source: str, bounds: Bounds, build: Callable[[str, str, Bounds], _Compiled]) -> _Compiled:
    try:
        if len(source) > _LONGEST_REMEMBERED:
            return build(source, source.strip(), bounds)
        return cast(_Compiled, _remembered(build, source, bounds))
    except EXHAUSTED as error:
        raise exhausted(error) from None
    except ExpressionError as error:
        error.line += source.count("\n", 0, len(source) - len(source.lstrip()))
        raise


def _plain_path(text: str) -> Evaluate | None:
    """Most sources are a bare `order.id`, which needs no parser."""
    if not _PLAIN_PATH.fullmatch(text):
        return None
    path, *keys = text.split(".")
    evaluate = lookups.variable(path)
    for key in keys:
        path = f"{path}.{key}"
        evaluate = lookups.member(evaluate, key, path)
    return evaluate


def _expression(source: str, text: str, bounds: Bounds) -> Expression:
    if look_up := _plain_path(text):
        return Expression(source, bounds, look_up, False)

    from wfcore.expressions.compiler import Compiler
    from wfcore.expressions.syntax import parse_expression

    compiler, tree = Compiler(is_python=bounds.python), parse_expression(text)
    return Expression(source, bounds, compiler.compile(tree), compiler.metered, tree)


def _template(source: str, text: str, bounds: Bounds) -> Template:
    if not _JINJA_SYNTAX.search(text):
        return Template(source, bounds, text, None, lambda scopes, writer: writer.literal(text), source)
    inside = text[2:-2].strip()
    if text.startswith("{{") and text.endswith("}}") and (look_up := _plain_path(inside)):
        lone = Expression(inside, bounds, look_up, False)
        return Template(source, bounds, None, lone, Hole(inside).emitter(look_up))

    from wfcore.expressions.compiler import Compiler
    from wfcore.expressions.statements import compile_body
    from wfcore.expressions.syntax import parse_template

    compiler = Compiler(is_python=bounds.python)
    body, outline = parse_template(text)
    emit, value = compile_body(compiler, body)
    whole = Expression(inside, bounds, value, compiler.metered) if value else None
    return Template(source, bounds, None, whole, emit, source[: source.index(text[0])] + outline, body)

"""Jinja's statement nodes to closures that feed a `Writer`."""

from collections.abc import Sequence

from jinja2 import nodes

from wfcore.expressions.compiler import MAX_NESTING, Compiler
from wfcore.expressions.errors import ExpressionError
from wfcore.expressions.lookups import Evaluate, Scopes, elements_of
from wfcore.expressions.syntax import path_of
from wfcore.expressions.writer import Emit, Hole, Writer
from wfcore.values import Value, kind_of

_WRITE_STEPS = 2


def compile_body(compiler: Compiler, body: Sequence[nodes.Node]) -> tuple[Emit, Evaluate | None]:
    """What writes the template and, if it is exactly one `{{ }}`, what evaluates that."""
    node = _lone_expression(body)
    if node is None:
        return _block(compiler, body, 0), None
    value = compiler.compile(node)
    return _block(compiler, body, 0) if isinstance(node, nodes.CondExpr) else _insertion(node, value), value


def _lone_expression(body: Sequence[nodes.Node]) -> nodes.Expr | None:
    if len(body) != 1 or not isinstance(body[0], nodes.Output) or len(body[0].nodes) != 1:
        return None
    return None if isinstance(body[0].nodes[0], nodes.TemplateData) else body[0].nodes[0]


def _block(compiler: Compiler, body: Sequence[nodes.Node], nesting: int) -> Emit:
    """A block pays for its own nodes each time that it is entered."""
    if nesting > MAX_NESTING:
        raise ExpressionError(f"nested too deeply: the limit is {MAX_NESTING} levels")
    outer_steps, compiler.steps = compiler.steps, 1
    flat = [part for node in body for part in (node.nodes if isinstance(node, nodes.Output) else [node])]
    parts = [_statement(compiler, node, nesting + 1) for node in flat]
    steps, compiler.steps = compiler.steps + _WRITE_STEPS * len(parts), outer_steps

    def emit(scopes: Scopes, writer: Writer) -> None:
        writer.meter.spend(steps)
        for part in parts:
            part(scopes, writer)

    return emit


def _statement(compiler: Compiler, node: nodes.Node, nesting: int) -> Emit:
    if isinstance(node, nodes.TemplateData):
        text = node.data
        return lambda scopes, writer: writer.literal(text)
    if isinstance(node, nodes.For):
        return _loop(compiler, node, nesting)
    if isinstance(node, nodes.If):
        branches = [
            (compiler.condition(branch.test), _block(compiler, branch.body, nesting))
            for branch in (node, *node.elif_)
        ]
        return _choice(branches, _block(compiler, node.else_, nesting))
    if isinstance(node, nodes.CondExpr):
        # Each side is a hole of its own, so that `a | safe if c else b` trusts only `a`.
        branches = [(compiler.condition(node.test), _block(compiler, [node.expr1], nesting))]
        return _choice(branches, _block(compiler, [node.expr2 or nodes.Const("")], nesting))
    return _insertion(node, compiler.compile(node))


def _insertion(node: nodes.Node, value: Evaluate) -> Emit:
    return Hole(path_of(node), node.name if isinstance(node, nodes.Filter) else None).emitter(value)


def _choice(branches: list[tuple[Evaluate, Emit]], otherwise: Emit) -> Emit:
    def emit(scopes: Scopes, writer: Writer) -> None:
        for test, block in branches:
            if test(scopes, writer.meter):
                return block(scopes, writer)
        return otherwise(scopes, writer)

    return emit


def _targets(node: nodes.For) -> list[str]:
    targets = node.target.items if isinstance(node.target, nodes.Tuple) else [node.target]
    names = [target.name for target in targets if isinstance(target, nodes.Name)]
    if node.recursive or len(names) < len(targets):
        raise ExpressionError("a loop takes plain names and cannot be recursive", node.lineno - 1)
    if reserved := sorted({"loop", "now", "null"}.intersection(names)):
        raise ExpressionError(f"{reserved[0]} cannot be the name of a loop's variable", node.lineno - 1)
    return names


def _position(index: int, length: int) -> Value:
    return {
        "index": index + 1,
        "index0": index,
        "revindex": length - index,
        "revindex0": length - index - 1,
        "first": index == 0,
        "last": index == length - 1,
        "length": length,
    }


def _loop(compiler: Compiler, node: nodes.For, nesting: int) -> Emit:
    names, unpacks, path = _targets(node), isinstance(node.target, nodes.Tuple), path_of(node.iter)
    source, before = compiler.compile(node.iter), compiler.steps
    test = compiler.condition(node.test) if node.test else None
    round_steps = compiler.steps - before + len(names) + 1
    body = _block(compiler, node.body, nesting)
    wants_position = "loop" in compiler.names
    round_steps += 3 * wants_position
    otherwise = _block(compiler, node.else_, nesting)

    def bind(scope: dict[str, Value], element: Value) -> None:
        if not unpacks:
            scope[names[0]] = element
        elif type(element) is list and len(element) == len(names):
            scope.update(zip(names, element, strict=True))
        else:
            raise ExpressionError(
                f"{path}: each element must be a list of {len(names)}; for an object, add | items"
            )

    def emit(scopes: Scopes, writer: Writer) -> None:
        meter = writer.meter
        collection = source(scopes, meter)
        if type(collection) not in (list, dict, str):
            raise ExpressionError(f"{path}: cannot loop over {kind_of(collection)}")
        elements = elements_of(meter, collection)
        meter.spend(8 + len(elements) * round_steps)
        scope: dict[str, Value] = {}
        inner = (scope, *scopes)
        if test:
            candidates, elements = elements, []
            for element in candidates:
                bind(scope, element)
                if test(inner, meter):
                    elements.append(element)
        for index, element in enumerate(elements):
            bind(scope, element)
            if wants_position:
                scope["loop"] = _position(index, len(elements))
            body(inner, writer)
        if not elements:
            otherwise(scopes, writer)

    return emit

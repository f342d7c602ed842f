"""From a workflow's function to a definition."""

import ast
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, TypeAlias

from attrs import asdict, evolve, frozen
from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from wfcore.definition import DISCARD, Definition, SourcePlace, located
from wfcore.problems import Problem, did_you_mean
from wfcore.python import actions, constants, expressions, inputs, sharing, statements, vocabulary
from wfcore.python.body import Function, FunctionBody, Unit, Untranslatable, syntax_of
from wfcore.python.constants import UNKNOWN, attribute_text
from wfcore.python.declarations import Workflow
from wfcore.python.markup import Tag, Term, as_prose
from wfcore.python.shapes import Shape
from wfcore.tasks import parse
from wfcore.values.limits import DEFAULT_LIMITS, Limits

Located: TypeAlias = tuple[tuple[str, Problem], ...]
"""Problems, each with its Python file."""

_MOST_PASSES = 12


@frozen
class Translation:
    definition: Definition
    steps: Mapping[str, Callable[..., object]]
    children: Mapping[str, Workflow[..., Any]]
    """The workflows that it starts."""


class _Body(FunctionBody):
    @cached_property
    def _uses(self) -> sharing.Uses:
        return sharing.uses_in(self)

    def value(self, node: ast.expr, into: str | None = None) -> Term:
        return expressions.value(self, node, into)

    def run(self, nodes: Sequence[ast.stmt]) -> None:
        for each in nodes:
            statements.run(self, self._uses, each)


def translate(workflow: Workflow[..., Any], limits: Limits = DEFAULT_LIMITS) -> Result[Translation, Located]:
    """Its definition, or the first thing in it that a workflow cannot say. `wfcore.check` is still to be asked."""
    source, known = workflow.source, dict[tuple[str, str], Shape]()
    try:
        for _ in range(_MOST_PASSES):
            unit = Unit(workflow, known)
            root = _workflow(_Body(unit, source, syntax_of(source), ""))
            if not unit.has_grown:
                break
        else:
            raise Untranslatable(
                root.origin, "a variable's value nests deeper with each round; move this into a step"
            )
    except Untranslatable as refusal:
        return Failure((located([refusal.origin], "", Problem(str(refusal))),))
    except RecursionError:
        return Failure(
            (located([SourcePlace(source.file, source.line, 1)], "", Problem("it is nested too deeply")),)
        )
    lines, origins = zip(*root.lines(), strict=True)
    parsed = parse("\n".join(lines) + "\n", limits)
    if not is_successful(parsed):
        return Failure(tuple(dict.fromkeys(located(origins, source.file, each) for each in parsed.failure())))
    return Success(Translation(evolve(parsed.unwrap(), origins=origins), unit.steps, unit.children))


def _workflow(body: FunctionBody) -> Tag:
    unit, node = body.unit, body.node
    options: Mapping[str, Any] = unit.workflow.options
    children = _inputs(body)
    inputs.check_storable(body, node, actions.result_of(body.source.function), "the workflow's result")
    review = {name: attribute_text(options.get(name)) for name in ("owner", "deputy", "escalate_after")}
    review["next_step"] = as_prose(options.get("next_step", "")) or None
    if any(review.values()):
        children.append(body.element(node, "review", **review))
    if timer := options.get("timer"):
        children.append(
            body.element(
                node, "timer", **{name: attribute_text(each) for name, each in asdict(timer).items()}
            )
        )
    cancelling = _take_functions(body)
    tasks = body.whole()
    tasks += [_on_cancel(body, each) for each in cancelling]
    children += [element for _, element in unit.signals.values()]
    children += [*tasks, *filter(None, (element for _, element in unit.subflows.values()))]
    own = {name: attribute_text(options.get(name)) for name in ("title", "on_error", "idempotent")}
    return body.element(
        node, "workflow", children, id=unit.workflow.name, **own, strict="true", dialect="python"
    )


def _inputs(body: FunctionBody) -> list[Tag]:
    workflow, elements = body.unit.workflow, []
    given, parameters = workflow.options.get("sensitive", ()), workflow.signature.parameters
    for name in (sensitive := [given] if isinstance(given, str) else given):
        if name not in parameters:
            body.refuse(
                body.node, f"sensitive: there is no parameter {name!r}{did_you_mean(name, parameters)}"
            )
    for node in (
        each for each in ast.walk(body.node.args) if isinstance(each, ast.arg) and each.arg in parameters
    ):
        name, parameter = node.arg, parameters[node.arg]
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            body.refuse(node, "a workflow cannot have *args or **kwargs; take a list or a dict")
        if body.stored(name) != name or name == DISCARD:
            body.refuse(
                node, f"the name `{name}` has a meaning of its own in a definition; rename this parameter"
            )
        if parameter.annotation is parameter.empty:
            body.refuse(
                node, f"the parameter `{name}` needs an annotation, by which its value is stored and checked"
            )
        shape = inputs.shape_in(body.source.function, parameter.annotation)
        body.learn(name, shape)
        default = UNKNOWN if parameter.default is parameter.empty else parameter.default
        elements.append(inputs.declared(body, node, "input", name, shape, default))
        elements[-1].attributes["sensitive"] = "true" if name in sensitive else None
    return elements


def _take_functions(body: FunctionBody) -> list[Function]:
    """Notes those that the workflow defines. Returns the one for `flow.on_cancel`."""
    cancelling: list[Function] = []
    for node in body.node.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            body.definitions.add(node)
            decorators = [constants.known(body, each) for each in node.decorator_list]
            if len(decorators) == 1 and decorators[0] is vocabulary.on_cancel and not cancelling:
                cancelling.append(node)
            elif decorators:
                body.refuse(
                    node,
                    "within a workflow, the only decorator is flow.on_cancel, once; declare steps in the module",
                )
            elif body.has(node.name):
                body.refuse(
                    node, f"the name `{node.name}` is used for something else too; rename this function"
                )
            else:
                body.functions[node.name] = node
    return cancelling


def _on_cancel(body: FunctionBody, node: Function) -> Tag:
    """It runs in the instance's own scope, at any time. So a variable may still be without its first, fixed value."""
    inner = _Body(body.unit, body.source, node, "<on cancel>", body)
    for statement in reversed(body.node.body[: body.node.body.index(node)]):
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            [target, *_] = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            if (
                isinstance(target, ast.Name)
                and (first := constants.known(body, statement.value)) is not UNKNOWN
            ):
                inner.fallbacks[target.id] = constants.term_of(body, statement.value, first)
    return inner.element(node, "on_cancel", inner.apart(partial(inner.run, node.body))[0])

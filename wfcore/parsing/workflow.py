"""`parse`: the `<workflow>` element, and the checks that need all of it."""

from datetime import UTC, datetime
from graphlib import CycleError, TopologicalSorter
from hashlib import sha256
from typing import Any, cast

from attrs import evolve
from returns.result import Failure, Result, Success

from wfcore.definition import Definition, Tasks
from wfcore.expressions import ExpressionError, compile_template
from wfcore.fields import Field
from wfcore.limits import DEFAULT_LIMITS, Limits
from wfcore.parsing.grammar import ANY_TASKS, REVIEW, SOME_TASKS, shape
from wfcore.parsing.reader import Reader
from wfcore.parsing.xml import Element, Unreadable, as_bytes, read_tree
from wfcore.problems import Problem, Problems
from wfcore.tasks import TASK_TYPES
from wfcore.tasks.root import Root
from wfcore.timers import Timer
from wfcore.times import MINUTE
from wfcore.values import BadValue

WORKFLOW = shape(
    "id title? on_error? idempotent?",
    input=("*", shape("name type? default? sensitive?")),
    review=("?", REVIEW),
    timer=("?", shape("cron? zone? retries? retry_after? timeout? catch_up?")),
    on_cancel=("?", shape(task=ANY_TASKS)),
    subflow=("*", shape("id", task=SOME_TASKS)),
    task=SOME_TASKS,
)

_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)


def parse(source: bytes | str, limits: Limits = DEFAULT_LIMITS) -> Result[Definition, Problems]:
    """A definition from a file's content, or every problem in it, in the file's order."""
    source = as_bytes(source) if isinstance(source, str) else bytes(source)
    reader = Reader(TASK_TYPES)
    try:
        definition = _workflow(_as_workflow(read_tree(source, limits)), reader, source, limits)
    except Unreadable as unreadable:
        return Failure(Problems([unreadable.problem]))
    except RecursionError:
        return Failure(Problems([Problem("nested deeper than Python's recursion limit allows", 1, 1)]))
    if reader.problems:
        return Failure(Problems(sorted(reader.problems, key=lambda problem: (problem.line, problem.column))))
    return Success(definition)


def _as_workflow(root: Element) -> Element:
    for name in list(root.attributes):  # What editors add to find the schema.
        if name.partition(":")[0] == "xmlns" or (name.lower().endswith("schemalocation") and ":" in name):
            del root.attributes[name]
    if root.tag == "task":
        workflow = Element("workflow", {"id": root.get("id") or "task"}, root.line, root.column)
        workflow.children.append(root)
        return workflow
    if root.tag != "workflow":
        raise Unreadable(
            f"the root element must be <workflow> or <task>, not <{root.tag}>", root.line, root.column
        )
    return root


def _workflow(element: Element, reader: Reader, source: bytes, limits: Limits) -> Definition:
    reader.check(element, WORKFLOW)
    workflow_id = reader.value(element, "id", _workflow_id) or ""
    reader.idempotent = reader.flag(element, "idempotent")
    inputs = tuple(_input(child, reader) for child in reader.distinct(element, "input"))
    root = reader.tasks[""] = Root(element, reader)
    subflows = _subflows(element, reader)
    return Definition(
        id=workflow_id,
        version=sha256(source).hexdigest()[:16],
        title=element.get("title", workflow_id),
        source=source,
        limits=limits,
        inputs=inputs,
        sensitive=frozenset(declared.name for declared in inputs if declared.sensitive),
        fails_on_error=reader.choice(element, "on_error", ("review", "fail")) == "fail",
        timer=_timer(element, inputs, reader),
        root=root,
        subflows=subflows,
        tasks=reader.tasks,
        successors=reader.successors,
        handler_uses=tuple(reader.handler_uses),
    )


def _workflow_id(text: str) -> str:
    if not 0 < len(text) <= 200 or not f"_{text}".replace("-", "").replace(".", "").isidentifier():
        raise ValueError(f"{text!r:.80} is not a workflow id (up to 200 letters, digits, _, - and .)")
    return text


def _input(element: Element, reader: Reader) -> Field:
    declared = reader.field(element, required="default" not in element.attributes)
    if declared.required:
        return declared
    try:
        default = compile_template(element.get("default")).evaluate(({},), _ANY_TIME)
        if default != compile_template(element.get("default")).evaluate(
            ({},), _ANY_TIME.replace(2001, 2, 3, 4, 5)
        ):
            raise BadValue("a default is fixed, so it cannot use now")
        return evolve(declared, default=declared.convert(default))
    except (BadValue, ExpressionError) as error:
        reader.problem(element, f"default: {error}")
        return declared


def _subflows(element: Element, reader: Reader) -> dict[str, Tasks]:
    subflows: dict[str, Tasks] = {}
    for child in element.all("subflow"):
        reader.subflow = reader.value(child, "id", _workflow_id) or ""
        if reader.subflow in subflows:
            reader.problem(child, f"there is already a <subflow> with the id {reader.subflow!r}")
        subflows[reader.subflow] = reader.body(child)
    calls: dict[str | None, dict[str | None, Element]] = {}
    for call, caller in reader.subflow_calls:
        called = call.get("subflow").strip()
        calls.setdefault(caller, {})[called] = call
        if called not in subflows and "subflow" in call.attributes:
            reader.problem(call, f"there is no <subflow> {called!r}{reader.hint(called, list(subflows))}")
    try:
        TopologicalSorter(calls).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        reader.problem(calls[cycle[-2]][cycle[-1]], f"subflows may not recurse: {' runs '.join(cycle)}")
    return subflows


def _timer(workflow: Element, inputs: tuple[Field, ...], reader: Reader) -> Timer | None:
    element = workflow.one("timer")
    if element is None:
        return None
    for declared in inputs:
        if declared.required:
            reader.problem(element, f"a timer gives no inputs, so the input {declared.name} needs a default")
    retry_after = reader.duration(element, "retry_after")
    return Timer(
        cron=reader.value(element, "cron", _cron),
        zone=reader.value(element, "zone", _zone) or "UTC",
        retries=reader.integer(element, "retries", 0),
        retry_after=MINUTE if retry_after is None else retry_after,
        timeout=reader.duration(element, "timeout", positive=True),
        catch_up=cast(Any, reader.choice(element, "catch_up", ("once", "all", "none")) or "once"),
    )


def _cron(text: str) -> str:
    try:
        if Timer(text).next_time(_ANY_TIME) is None:
            raise ValueError("it never fires")
    except ValueError as error:
        raise ValueError(f"{text!r:.80} is not a schedule: {error}") from None
    return text


def _zone(text: str) -> str:
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(text).key
    except (LookupError, ValueError, OSError):
        raise ValueError(f"{text!r:.80} is not a time zone such as Europe/Berlin") from None

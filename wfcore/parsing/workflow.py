"""`parse`: the `<workflow>` element, and the checks that need all of it."""

from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, cast

from attrs import evolve
from returns.result import Failure, Result, Success

from wfcore.definition import Definition
from wfcore.expressions import ExpressionError
from wfcore.expressions.errors import Undefined
from wfcore.fields import Field
from wfcore.limits import DEFAULT_LIMITS, Limits
from wfcore.parsing.grammar import WORKFLOW
from wfcore.parsing.reader import Reader
from wfcore.parsing.subflows import read_subflows
from wfcore.parsing.xml import Element, Unreadable, as_bytes, read_tree
from wfcore.problems import Problem, Problems
from wfcore.tasks import TASK_TYPES
from wfcore.tasks.root import Root
from wfcore.timers import Timer
from wfcore.times import MINUTE
from wfcore.values import BadValue

_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)
_OTHER_TIME = datetime(2001, 2, 3, 4, 5, 6, tzinfo=UTC)


def parse(source: bytes | str, limits: Limits = DEFAULT_LIMITS) -> Result[Definition, Problems]:
    """A definition from a file's content, or every problem in it, in the file's order."""
    source = as_bytes(source) if isinstance(source, str) else bytes(source)
    reader = Reader(TASK_TYPES)
    try:
        definition = _workflow(_as_workflow(read_tree(source, limits)), reader, source, limits)
    except Unreadable as unreadable:
        return Failure(Problems([*reader.findings.in_order(), unreadable.problem]))
    except RecursionError:
        return Failure(Problems([Problem("nested deeper than Python's recursion limit allows", 1, 1)]))
    problems = reader.findings.in_order()
    return Failure(problems) if problems else Success(definition)


def _as_workflow(root: Element) -> Element:
    for name in list(root.attributes):  # What editors add to find the schema.
        if name.partition(":")[0] == "xmlns" or (name.lower().endswith("schemalocation") and ":" in name):
            del root.attributes[name]
    if root.tag == "task":
        name = (
            root.get("id") if root.get("id").isidentifier() else "task"
        )  # The task reports a bad id itself.
        workflow = Element("workflow", {"id": name[:200]}, root.line, root.column)
        workflow.children.append(root)
        return workflow
    if root.tag != "workflow":
        raise Unreadable(
            f"the root element must be <workflow> or <task>, not <{root.tag:.80}>", root.line, root.column
        )
    return root


def _workflow(element: Element, reader: Reader, source: bytes, limits: Limits) -> Definition:
    reader.form.check(element, WORKFLOW)
    workflow_id = reader.flow_id(element)
    reader.idempotent = reader.flag(element, "idempotent")
    inputs = tuple(_input(child, reader) for child in reader.distinct(element, "input"))
    root = reader.tasks[""] = Root(element, reader)
    subflows = read_subflows(element, reader)
    return Definition(
        id=workflow_id,
        version=sha256(source).hexdigest()[:16],
        title=element.get("title", workflow_id),
        source=source,
        limits=limits,
        inputs=inputs,
        sensitive=frozenset(declared.name for declared in inputs if declared.sensitive),
        fails_on_error=element.get("on_error").strip() == "fail",
        timer=_timer(element, inputs, reader),
        root=root,
        subflows=subflows,
        tasks=reader.tasks,
        successors=reader.successors,
        handler_uses=tuple(reader.handler_uses),
    )


def _input(element: Element, reader: Reader) -> Field:
    declared = reader.field(element, required="default" not in element.attributes)
    template = reader.attribute_template(element, "default")
    if template is None:
        return declared
    try:
        default = template.evaluate(({},), _ANY_TIME)
        if default != template.evaluate(({},), _OTHER_TIME):
            raise BadValue("it is fixed, so it cannot use now")
        return evolve(declared, default=declared.convert(default))
    except Undefined as error:
        reader.problem(element, f"default: it is fixed, so it cannot use other values ({error})")
    except (BadValue, ExpressionError) as error:
        reader.problem(element, f"default: {error}")
    return declared


def _timer(workflow: Element, inputs: tuple[Field, ...], reader: Reader) -> Timer | None:
    element = workflow.one("timer")
    if element is None:
        return None
    for declared in inputs:
        if declared.required:
            reader.problem(
                element, f"a timer gives no inputs, so the input {declared.name:.80} needs a default"
            )
    retry_after = reader.duration(element, "retry_after")
    return Timer(
        cron=reader.value(element, "cron", _cron),
        zone=reader.value(element, "zone", _zone) or "UTC",
        retries=reader.integer(element, "retries", 0),
        retry_after=MINUTE if retry_after is None else retry_after,
        timeout=reader.duration(element, "timeout", positive=True),
        catch_up=cast(Any, element.get("catch_up", "once").strip()),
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
    except (
        LookupError,
        ValueError,
        OSError,
        ImportError,
        TypeError,
    ):  # The name is looked up as a file's path.
        raise ValueError(f"{text!r:.80} is not a time zone such as Europe/Berlin") from None

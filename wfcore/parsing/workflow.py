"""The `<workflow>` element, and the checks that need all of it."""

from hashlib import sha256

from returns.result import Failure, Result, Success

from wfcore.definition import ById, Definition
from wfcore.parsing.grammar import WORKFLOW
from wfcore.parsing.inputs import Declarations
from wfcore.parsing.reader import Readable, Reader
from wfcore.parsing.subflows import read_subflows
from wfcore.parsing.timer import has_scheduled_at, read_timer
from wfcore.parsing.xml import Element, Unreadable, as_bytes, read_tree
from wfcore.problems import Problem, Problems
from wfcore.values.limits import Limits


def read_definition(
    source: bytes | str, limits: Limits, reader: Reader, root_type: type[Readable]
) -> Result[Definition, Problems]:
    source = as_bytes(source) if isinstance(source, str) else bytes(source)
    try:
        definition = _workflow(_as_workflow(read_tree(source, limits)), reader, root_type, source, limits)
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
        # The task reports a bad id itself.
        name = root.get("id") if root.get("id").isidentifier() else "task"
        workflow = Element("workflow", {"id": name[:200]}, root.line, root.column)
        workflow.children.append(root)
        return workflow
    if root.tag != "workflow":
        raise Unreadable(
            f"the root element must be <workflow> or <task>, not <{root.tag:.80}>", root.line, root.column
        )
    return root


def _workflow(
    element: Element, reader: Reader, root_type: type[Readable], source: bytes, limits: Limits
) -> Definition:
    reader.form.check(element, WORKFLOW)
    workflow_id = reader.flow_id(element)
    reader.idempotent = reader.flag(element, "idempotent")
    is_python = element.get("dialect").strip() == "python"
    reader.bounds = reader.bounds._replace(python=is_python)
    declarations = Declarations(reader, limits)
    inputs = declarations.inputs(element)
    reader.sensitive_inputs = frozenset(declared.name for declared in inputs if declared.sensitive)
    root = reader.tasks[""] = reader.read(root_type, element, "")
    subflows = read_subflows(element, reader)
    return Definition(
        id=workflow_id,
        version=sha256(source).hexdigest()[:16],
        title=element.get("title", workflow_id),
        source=source,
        limits=limits,
        inputs=inputs,
        signals=declarations.signals(element),
        awaited=frozenset(reader.awaited),
        sensitive_signals=frozenset(reader.sensitive_signals),
        keyed=frozenset(reader.keyed),
        strict=reader.flag(element, "strict"),
        is_python=is_python,
        sensitive=reader.sensitive_inputs,
        fails_on_error=element.get("on_error").strip() == "fail",
        timer=read_timer(element, inputs, reader),
        has_scheduled_at=has_scheduled_at(element),
        root=root,
        subflows=ById(subflows),
        tasks=ById(reader.tasks),
        successors=ById(reader.successors),
        handler_uses=tuple(reader.handler_uses),
        setting_uses=tuple(reader.setting_uses),
        queues=frozenset(reader.queues),
        repeats=any(task.repeats for task in reader.tasks.values()),
    )

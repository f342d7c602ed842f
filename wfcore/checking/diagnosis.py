"""From a finished walk to problems and warnings."""

from collections import Counter
from collections.abc import Iterator
from typing import TypeAlias

from attrs import evolve, frozen

from wfcore.checking.findings import Absence, Finding, Weight
from wfcore.checking.flow import Flow
from wfcore.checking.host import Host
from wfcore.checking.scope import UNKNOWN_OUTPUTS, Scope, Variable
from wfcore.checking.types import ANY, union
from wfcore.definition import Definition
from wfcore.problems import NOWHERE, Problem, Problems, suggestion
from wfcore.values.spelling import Spellings

_WORDS = ("now", "null", "none", "true", "false")
_MOST_REPORTED = 10_000

Weighed: TypeAlias = tuple[Weight, Problem]


@frozen
class Diagnosis:
    """Each in the file's order. A workflow with `problems` should not be run."""

    problems: Problems
    warnings: Problems


def check(definition: Definition, host: Host | None = None) -> Diagnosis:
    """Finds the mistakes that parsing cannot: in the flow of variables, in their types, and against the `host`."""
    flow = Flow(definition, host or Host())
    try:
        flow.walk()
        _read_review_hints(flow)
    except RecursionError:
        return Diagnosis(Problems(), Problems([Problem("it is nested too deeply to be checked", 1, 1)]))
    refused = {Weight.MISTAKE, Weight.DOUBT} if definition.strict else {Weight.MISTAKE}
    found = {*_found(flow), *_against_host(flow), *_in_vain(flow)}
    problems = {problem for weight, problem in found if weight in refused}
    return Diagnosis(_in_order(problems), _in_order({problem for _, problem in found} - problems))


def _in_order(problems: set[Problem]) -> Problems:
    return Problems(
        sorted(problems, key=lambda each: (each.line, each.column, each.message))[:_MOST_REPORTED]
    )


def _read_review_hints(flow: Flow) -> None:
    """They are rendered wherever a task beneath them fails, and stay empty if that cannot be done."""
    holders = [task for task in flow.definition.tasks.values() if task.review and any(task.review[3:])]
    if not holders:
        return
    everything, mark = Scope({}, open=not flow.definition.strict), len(flow.findings.found)
    for name, seen in flow.ever.items():
        everything.write(name, Variable(union(seen), 1))
    if flow.met_unknown_outputs:
        everything.write(UNKNOWN_OUTPUTS, Variable(ANY, -1))
    flow.scope = everything
    for task in holders:
        assert task.review is not None
        for template in (task.review.next_step, task.review.target_id, task.review.state):
            flow.value(template)
    late = flow.findings.found[mark:]
    flow.findings.found[mark:] = [
        each for each in late if isinstance(each, Absence) or each.weight is Weight.MISTAKE
    ]


def _found(flow: Flow) -> Iterator[Weighed]:
    findings = flow.findings
    absences = {each for each in findings.found if isinstance(each, Absence)}
    yield from ((each.weight, each.problem) for each in findings.found if isinstance(each, Finding))
    unknown = {each.name for each in absences if each.name not in findings.given}
    known = Spellings([*findings.given, *_WORDS] if unknown else ())
    meant = {name: known.meant_by(name) for name in unknown}
    for each in sorted(absences, key=lambda each: (each.at.line, each.at.column, each.name)):
        if weighed := _weigh(flow, each, meant.get(each.name)):
            yield weighed[0], evolve(each.at, message=f"{each.name} {weighed[1]}")
    # A name that nothing reads, beside one that is read, was probably meant to change that one.
    unread = [name for name, at in findings.given.items() if at is not NOWHERE and name not in findings.read]
    # Python has linters for that.
    if unread := [
        name for name in unread if not (flow.is_named_after_task(name) or flow.definition.is_python)
    ]:
        read = Spellings((findings.read | {each.name for each in flow.definition.inputs}) - unknown)
        for name in unread:
            if other := read.meant_by(name):
                yield (
                    Weight.REMARK,
                    findings.given[name].problem(f"{name} is given, but never read; did you mean {other!r}?"),
                )


def _weigh(flow: Flow, read: Absence, meant: str | None) -> tuple[Weight, str] | None:
    is_given = read.name in flow.findings.given
    if meant:
        is_sure = (flow.definition.inputs and not read.covered) or not (read.from_start or read.from_handler)
        way_out = " If a handler gives it, name it in that handler's return type" if read.from_handler else ""
        return (
            Weight.MISTAKE if is_sure else Weight.DOUBT,
            f"is not defined; did you mean {meant!r}?{way_out}",
        )
    if read.from_handler or (read.covered and (is_given or read.from_start)):
        return None
    if not read.certain:
        # A translation's own variables are read only under the condition that gave them.
        is_guarded = flow.definition.is_python and read.name.startswith("_")
        return None if is_guarded else (Weight.DOUBT, f"may be missing here; {flow.findings.advice.missing}")
    weight = Weight.REMARK if read.covered else Weight.DOUBT if read.from_start else Weight.MISTAKE
    if is_given:
        return weight, "is not defined here: it is given later, on another path, or in an item or subflow"
    advice = (
        "; if it is a start value, declare it as an <input>"
        if flow.definition.strict or read.from_start
        else ""
    )
    return weight, f"is not defined{flow.findings.hint(read.name, flow.findings.given) or advice}"


def _against_host(flow: Flow) -> Iterator[Weighed]:
    definition, host = flow.definition, flow.host
    is_complete = all(use.handler in host.handlers for use in definition.handler_uses)
    registered = Spellings(() if is_complete else host.handlers)
    for use in definition.handler_uses:
        if signature := host.handlers.get(use.handler):
            for message in signature.misfits(use.handler, use.params, use.offered):
                yield Weight.MISTAKE, Problem(message, use.line, use.column)
        elif meant := registered.meant_by(use.handler):
            message = f"the handler {use.handler!r} is not registered; did you mean {meant!r}?"
            yield Weight.REMARK, Problem(message, use.line, use.column)
    uses = [(name, task) for task in definition.tasks.values() if (name := getattr(task, "queue", None))]
    counts = Counter(name for name, _ in uses)
    spellings = Spellings({*host.queues, *counts})
    for name, task in uses:
        meant = None if name in host.queues else spellings.meant_by(name) or suggestion(name, host.queues)
        if meant and (meant in host.queues or counts[meant] >= counts[name]):
            yield Weight.REMARK, task.at.problem(f"the queue {name!r} has no limits; did you mean {meant!r}?")


def _in_vain(flow: Flow) -> Iterator[Weighed]:
    definition = flow.definition
    for task in flow.passed_over.values():
        if task.id not in flow.reached:
            yield Weight.REMARK, task.at.problem(f"the task {task.id} can never run")
    for when, holds in flow.conditions.values():
        if not holds:
            yield Weight.REMARK, when.at.problem(f"{when.source:.80} can never apply")
    run = {getattr(task, "subflow", None) for task in definition.tasks.values()}
    for name, tasks in definition.subflows.items():
        if name not in run:
            yield Weight.REMARK, tasks[0].at.problem(f"no task runs the subflow {name}")
    for signal in definition.signals:
        if signal.names not in definition.awaited and not any(map(signal.names.meets, definition.awaited)):
            yield Weight.REMARK, signal.at.problem(f"no wait takes the signal {str(signal.names)!r}")

"""What the checker finds ahead of a running instance, with its variables as they are or as someone would make them."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain
from types import MappingProxyType
from typing import NamedTuple, TypeAlias

from returns.result import Failure, Result, Success

from wfcore.checking import Flow, Host, Signature
from wfcore.checking.findings import Absence, Finding, Weight
from wfcore.checking.flow import Point
from wfcore.checking.handlers import outputs_of
from wfcore.checking.types import ANY, Type, type_of
from wfcore.definition import Definition, Task
from wfcore.interpreter import outputs
from wfcore.interpreter.inspection import masker
from wfcore.interpreter.run import Run
from wfcore.problems import quoted
from wfcore.state import ROOT, Frame, Phase, State
from wfcore.tasks.compensate import CompensateTask
from wfcore.tasks.doubts import DoubtingTask
from wfcore.values import BadValue, Value, Variables
from wfcore.values.masking import shorten
from wfcore.values.spelling import is_near_miss
from wfcore.values.times import ANY_TIME

Handlers: TypeAlias = Mapping[str, Signature]
NO_HANDLERS: Handlers = MappingProxyType({})
_ROOM = 400  # How much of a large variable is looked at.


class Outlook(NamedTuple):
    absences: tuple[Absence, ...]
    """Of the reads that nothing covers."""
    mistakes: tuple[tuple[str, str], ...]
    """Each with its task."""
    doubts: tuple[tuple[str, str], ...] = ()

    def missed(self) -> dict[str, str]:
        """The variables that no path gives, each with a task that reads it."""
        return {
            each.name: each.task for each in reversed(self.absences) if each.certain and not each.from_handler
        }


def outlook(
    definition: Definition, state: State, handlers: Handlers, silent: Collection[str] = ()
) -> Outlook:
    """For all of the instance. The handlers of the tasks `silent` give nothing, unless their results are known."""
    run = Run(definition, state, ANY_TIME)
    if not state.frames:
        run.add(Frame(ROOT, 0, definition.root.id, Phase.READY))
    # Of the items at one task, one stands for all.
    items = {(each.task, each.phase): each for each in state.frames.values() if each.item and not each.live}
    views = [_look(run, frame, handlers, frozenset(silent)) for frame in (run.peek(ROOT), *items.values())]
    return Outlook(*(tuple(chain(*part)) for part in zip(*views, strict=True)))


def needed_outputs(definition: Definition, state: State, entry: str, handlers: Handlers) -> dict[str, str]:
    """What later tasks would miss if the task of this `CreateReviewEntry.id` were confirmed, each with its reader."""
    return _harm(definition, state, entry, {}, handlers, confirmed=True).missed()


def judge_change(
    definition: Definition,
    state: State,
    entry: str | None,
    values: Variables,
    handlers: Handlers,
    *,
    confirmed: bool = False,
) -> Result[None, str]:
    """Whether the tasks ahead can work with a repair or, for an `entry`, with corrections or confirmed outputs."""
    harm = _harm(definition, state, entry, values, handlers, confirmed=confirmed)
    reasons = [f"the task {task} would fail: {message}" for task, message in harm.mistakes]
    if definition.strict and not confirmed:
        reasons += _slips(definition, state, values)
    if confirmed and (missed := harm.missed()):
        listed = ", ".join(f"{name} (for {task})" for name, task in sorted(missed.items()))
        reasons.insert(
            0,
            f"later tasks read outputs of this one, so give these: {listed} (null stands for one that is not known)",
        )
    return (
        Failure(shorten(masker(definition, state, entry or "").text("; ".join(reasons))))
        if reasons
        else Success(None)
    )


def _slips(definition: Definition, state: State, values: Variables) -> Iterator[str]:
    """A new name is allowed, since a later version may need it."""
    for name in values.keys() - state.context.keys():
        meant = next((each for each in state.context if is_near_miss(name, each)), None)
        if meant and not re.search(rb"\b%b\b" % re.escape(name.encode()), definition.source):
            yield f"the workflow has no variable {quoted(name)}; did you mean {quoted(meant)}?"


def _harm(
    definition: Definition,
    state: State,
    entry: str | None,
    values: Variables,
    handlers: Handlers,
    *,
    confirmed: bool,
) -> Outlook:
    """What is found with the change, and not without it."""
    run = Run(definition, state, ANY_TIME)
    frame = run.frame_named(entry) if entry else run.find(ROOT)
    # Where the change itself is wrong, the step refuses it and says why.
    with suppress(BadValue):
        if frame is not None:
            before = _look(run, frame, handlers, exact=confirmed)
            (outputs.give if confirmed else outputs.correct)(run, frame, values)
            look = partial(_look, run, run.peek(frame.id), handlers, exact=confirmed, confirmed=confirmed)
            # A reviewer who does not know an output gives null, and the task that needs it then stops for review.
            known = {name: type_of for name in values if not (confirmed and values[name] is None)}
            unknown: dict[str, Callable[[Value], Type]] = dict.fromkeys(values, _any)
            after = look(changed=unknown | known)
            # What any value would meet is the workflow's mistake, and must not keep a reviewer from going on.
            unknown |= dict.fromkeys(_outputs_of(run.tasks[frame.task], handlers) if confirmed else (), _any)
            anyway = look(changed=unknown) if after.mistakes or after.doubts else after
            mistakes = [each for each in after.mistakes if each not in (*before.mistakes, *anyway.mistakes)]
            if confirmed:  # That another path, such as a catch, would give a fitting value is no help.
                doubted = {task for task, _ in (*before.doubts, *anyway.doubts)}
                mistakes += [each for each in after.doubts if each[0] not in doubted]
            return Outlook(_newly_absent(before, after, values), tuple(mistakes))
    return Outlook((), ())


def _any(_: Value) -> Type:
    return ANY


def _outputs_of(task: Task, handlers: Handlers) -> list[str]:
    """Those that are known. Unless a confirmation gives them, variables of those names keep their old values."""
    signature = handlers.get(getattr(task, "handler", ""))
    return [name for each in outputs_of(task, signature.result if signature else ANY) for name in each.types]


def _newly_absent(before: Outlook, after: Outlook, given: Collection[str]) -> tuple[Absence, ...]:
    """What was sure to be there is needed, even if another path would still give it."""
    doubtful, past_help = {each.name for each in before.absences}, {*before.missed(), *given}
    return tuple(
        each._replace(certain=each.certain or each.name not in doubtful)
        for each in after.absences
        if each.name not in past_help
    )


def _look(
    run: Run,
    focus: Frame,
    handlers: Handlers,
    silent: frozenset[str] = frozenset(),
    *,
    exact: bool = False,
    changed: Mapping[str, Callable[[Value], Type]] = MappingProxyType({}),
    confirmed: bool = False,
) -> Outlook:
    """Unless values are `exact`, only their kinds count, so that most instances share one answer."""
    towards = {each.parent: each for each in (focus, *run.ancestors(focus))}

    def points(frame: Frame) -> Iterator[Point]:
        task, seen = run.tasks[frame.task], outputs.seen_by(run, frame)
        own = seen[0] if len(seen) == len(run.scopes(frame)) else {**seen[1], **seen[0]}
        is_past = frame.phase is Phase.ENDED or (confirmed and frame.id == focus.id)
        absent = dict.fromkeys(changed if confirmed and frame.id == focus.id else ())
        stale = (
            task.into if confirmed and frame.id == focus.id else None
        )  # It is what the task was to assign.
        variables = tuple(
            (name, changed[name](value) if name in changed else type_of(value, exact=exact, room=_ROOM))
            for name, value in {**absent, **(seen[0] if is_past else own)}.items()
            if name in changed or name != stale
        )
        is_inside = (
            frame.phase is Phase.RUNNING
            and frame.count
            and not isinstance(task, DoubtingTask | CompensateTask)
        )
        yield Point(frame.task, "confirmed" if is_past else "inside" if is_inside else "before", variables)
        if is_inside:
            for child in filter(None, [towards.get(frame.id)]) if task.holds_items else run.children(frame):
                yield from () if child.withdrawn else points(child)

    used = {
        use.handler: handlers[use.handler] for use in run.definition.handler_uses if use.handler in handlers
    }
    return _walk(run.definition, tuple(used.items()), tuple(points(run.peek(ROOT))), silent)


@lru_cache(maxsize=64)
def _walk(
    definition: Definition,
    handlers: tuple[tuple[str, Signature], ...],
    points: tuple[Point, ...],
    silent: frozenset[str],
) -> Outlook:
    flow = Flow(definition, Host(handlers=dict(handlers)), points)
    flow.silent_handlers = silent
    with suppress(RecursionError):
        flow.walk()
    found = dict.fromkeys(flow.findings.found)
    faults = [each for each in found if isinstance(each, Finding)]
    return Outlook(
        tuple(each for each in found if isinstance(each, Absence) and not each.covered),
        tuple((each.task, each.problem.message) for each in faults if each.weight is Weight.MISTAKE),
        tuple((each.task, each.problem.message) for each in faults if each.weight is Weight.DOUBT),
    )

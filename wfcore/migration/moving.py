"""Moving an instance to another version of its workflow."""

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime

from attrs import evolve
from returns.result import Failure, Result, Success

from wfcore.definition import Definition
from wfcore.history import Kind, Record
from wfcore.interpreter.inspection import masker
from wfcore.interpreter.step import Transition
from wfcore.migration.course import places
from wfcore.migration.outlook import NO_HANDLERS, Handlers
from wfcore.migration.surprises import OTHER_TARGET, attempts_by_task, check_of, surprises
from wfcore.state import Caught, Frame, Phase, State, Undo
from wfcore.tasks.reminders import count_reminders
from wfcore.values import BadValue, Variables, copy_of, kind_of, size_of, to_value
from wfcore.values.masking import shorten, texts_in


def migrate(
    old: Definition,
    new: Definition,
    state: State,
    now: datetime,
    *,
    actor: str | None = None,
    context: Mapping[str, object] | None = None,
    accept: Collection[str] = (),
    handlers: Handlers = NO_HANDLERS,
) -> Result[Transition, tuple[str, ...]]:
    """The instance on `new`, with `context` in place of its own, or why it cannot move.

    Every live task must keep its id, its type and its place. A change that would not take effect as written is a
    reason too, unless `accept` names its task or variable.
    """
    if old.id != new.id:
        return Failure((f"{new.id} is another workflow than {old.id}",))
    if state.status.finished:
        return Failure((f"the instance is finished ({state.status})",))
    try:
        values = _context_for(old, new, state, context)
        size = size_of(values, new.limits)
    except BadValue as problem:
        return Failure((masker(old, state).text(str(problem)),))
    reasons = [*dict.fromkeys(_misfits(old, new, state))]
    reasons += [
        f"the input {each.name} is required, and the instance has none"
        for each in new.inputs
        if each.name not in values
    ]
    if state.timer and new.timer is None:
        reasons.append("the instance is a timer's run, and the workflow no longer has a <timer>")
    reasons = reasons or [
        reason for name, reason in surprises(old, new, state, values, handlers) if name not in accept
    ]
    if reasons:
        return Failure(tuple(reasons))
    unmarked = [
        name
        for name in sorted({*old.sensitive, *state.sensitive})
        if name in old.sensitive - new.sensitive or values.get(name) != state.context.get(name)
    ]
    moved = evolve(
        state,
        version=new.version,
        context=values,
        context_size=size,
        corrections=state.corrections + 1,
        frames=state.frames.updated(
            {
                key: _carried_over(old, new, frame)
                for key, frame in state.frames.items()
                if frame.attempts or frame.carried or frame.undo
            }
        ),
        undos=state.undos.updated(
            {key: _owed_anew(old, new, undo) for key, undo in state.undos.items() if undo.question}
        ),
        former_secrets=(*state.former_secrets, *texts_in([state.context.get(name) for name in unmarked])),
    )
    changed = [
        name for name in values | state.context if repr(values.get(name)) != repr(state.context.get(name))
    ]
    rewritten = f", with {', '.join(changed)} rewritten" if changed and context is not None else ""
    line = f"Moved from version {old.version} to {new.version}{rewritten}"
    return Success(Transition(moved, (), (Record(now, Kind.MIGRATED, shorten(line), actor=actor),), ()))


def _context_for(
    old: Definition, new: Definition, state: State, given: Mapping[str, object] | None
) -> Variables:
    """With the defaults of new inputs, and converted where an input's type or value has changed. Raises `BadValue`."""
    values = to_value(state.context if given is None else given, "the variables", new.limits)
    if type(values) is not dict:
        raise BadValue(f"the variables must be a mapping of names to values, not {kind_of(values)}")
    types = {each.name: (each.type, each.fields, each.element) for each in old.inputs}
    for each in new.inputs:
        if each.name not in values and not each.required:
            values[each.name] = copy_of(each.default)
        elif each.name in values and (
            types.get(each.name) != (each.type, each.fields, each.element)
            or state.context.get(each.name) != values[each.name]
        ):
            values[each.name] = each.convert(values[each.name], new.limits)
    return values


def _misfits(old: Definition, new: Definition, state: State) -> Iterator[str]:
    """Why the state cannot run on `new` at all."""
    frames = state.frames.values()
    running = {frame.task for frame in frames if frame.phase is Phase.RUNNING}
    all_attempts = [each for frame in frames for each in attempts_by_task(frame).items()]
    # Where there is an entry, a person may decide that it goes to the new target.
    frozen = {task for task, each in all_attempts if (each.doubt or each.postponements) and not each.entry}
    frozen |= {frame.task for frame in frames if frame.action}
    needed = {
        *(frame.task for frame in frames),
        *dict(all_attempts),
        *(
            each.ending.first_task
            for each in frames
            if isinstance(each.ending, Caught) and each.ending.first_task
        ),
        *(undo.task for undo in state.undos.values()),
    }
    written = {each.partition(".")[0] for each in needed if each.partition(".")[0] in new.tasks}
    rearranged = {each for each in written if count_reminders(old, each) != count_reminders(new, each)}
    yield from (f"the task {each} is live, and has gained or lost an <after>" for each in sorted(rearranged))
    for task_id in sorted(each for each in needed if each.partition(".")[0] not in rearranged):
        was, now_is = old.tasks[task_id], new.tasks.get(task_id)
        before, after = (str(places(each).get(task_id)) for each in (old, new))
        if now_is is None:
            yield f"the task {task_id.partition('.')[0]} no longer exists"
        elif was.type != now_is.type:
            yield f"the task {task_id} was a {was.type} and is now a {now_is.type}"
        elif before != after:
            yield f"the task {task_id} has moved from {before} to {after}"
        elif task_id in running and was.signature() != now_is.signature():
            yield f"the task {task_id} is under way, and has changed in kind"
        elif task_id in frozen and was.target() != now_is.target():
            yield OTHER_TARGET.format(task_id)


def _carried_over(old: Definition, new: Definition, frame: Frame) -> Frame:
    all_attempts = attempts_by_task(frame)
    for task, attempts in all_attempts.items():
        if old.tasks[task].target() != new.tasks[task].target():  # Its next request needs a key of its own.
            attempts = evolve(attempts, request=None, digest="", taken=False, details=None)
        all_attempts[task] = (
            attempts if check_of(old, task) == check_of(new, task) else evolve(attempts, question=None)
        )
    own, undo = all_attempts.pop(frame.task, None), frame.undo and _owed_anew(old, new, frame.undo)
    return evolve(frame, attempts=own, carried=None if frame.carried is None else all_attempts, undo=undo)


def _owed_anew(old: Definition, new: Definition, undo: Undo) -> Undo:
    return undo if check_of(old, undo.task) == check_of(new, undo.task) else evolve(undo, question=None)

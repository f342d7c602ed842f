"""Where a migrated instance would not do what its new definition says."""

import re
from collections.abc import Iterator
from itertools import takewhile

from attrs import evolve

from wfcore.definition import Definition, Task
from wfcore.migration.course import CONTINGENT, Course, course, within
from wfcore.migration.outlook import Handlers, Outlook, outlook
from wfcore.state import Attempts, Frame, State
from wfcore.tasks.action import ActionTask
from wfcore.tasks.call import CallTask
from wfcore.tasks.root import RootTask
from wfcore.tasks.set_var import SetVarTask
from wfcore.tasks.subflow import RunTask
from wfcore.tasks.try_catch import TryCatchTask
from wfcore.values import Variables

OTHER_TARGET = "the task {} may have taken effect, and would be repeated to another target"


def surprises(
    old: Definition, new: Definition, state: State, values: Variables, handlers: Handlers
) -> Iterator[tuple[str, str]]:
    """Each reason, after the name under which it can be accepted."""
    before, after = course(old, state), course(new, state)
    frames = state.frames.values()
    owed = {
        undo.task
        for undo in (*state.undos.values(), *(each.undo for each in frames))
        if undo and undo.request is not None
    }
    for task_id in sorted({*after.under_way, *owed}):
        was, how = old.tasks[task_id].used_on_entry(), "is owed" if task_id in owed else "is under way"
        for name in (
            name for name, value in new.tasks[task_id].used_on_entry().items() if value != was[name]
        ):
            task = new.tasks[task_id].name
            yield task, f"the task {task} {how}, so the change to its {name} would have no effect"
    doubted = {
        task for frame in frames for task, attempts in attempts_by_task(frame).items() if attempts.doubt
    }
    for task_id in sorted({*doubted, *owed, *(frame.task for frame in frames if frame.action)}):
        if old.tasks[task_id].target() != new.tasks[task_id].target():
            yield task_id, OTHER_TARGET.format(task_id)
        elif check_of(old, task_id) not in (None, check_of(new, task_id)):
            yield task_id, f"the <verify> of {task_id} has changed, and would see the variables of today"
    for task_id in sorted({*after.under_way, *owed}) if new.is_python else ():
        if not _is_the_same_call(old, new, task_id):
            advice = 'give it a name="…" in both versions, or accept it'
            yield (
                task_id,
                f"the task {task_id} is one of several such calls, and cannot be told from the others; {advice}",
            )
    if state.timer and old.timer and new.timer and old.timer.timeout != new.timer.timeout:
        yield "timer", "the timer's run is under way, so the change to its timeout would have no effect"
    for task_id in sorted(set(_skipped(old, new, before, after))):
        yield task_id, f"the task {task_id} would be skipped, since the instance is past its place"
    for task_id in sorted((after.ahead.keys() & before.behind.keys()) - before.ahead.keys()):
        yield task_id, f"the task {task_id} has run, and would run again in its new place"
    for task_id in sorted(after.behind.keys() & before.behind.keys()):
        if after.behind[task_id].sensitive and not before.behind[task_id].sensitive:
            yield task_id, f"the task {task_id} has given its outputs, which would stay unmasked"
    # What the old version awaited from a handler will still come, if all of those are still there.
    keeps_handlers = all(
        each in after.ahead for each, task in before.ahead.items() if isinstance(task, CallTask)
    )
    unchanged = [each for each, task in new.tasks.items() if task == old.tasks.get(each)]
    had, will = (
        outlook(old, state, handlers, old.tasks),
        outlook(new, evolve(state, context=values), handlers, unchanged),
    )
    excused = {each.name for each in had.absences if keeps_handlers or not each.certain}
    for name, task_id in missed_by(new, will, certain=False).items():
        if name not in excused:
            yield name, f"the task {task_id} will miss the variable {name}"
    for task_id, message in dict.fromkeys(each for each in will.mistakes if each not in had.mistakes):
        yield task_id, f"the task {task_id} will fail: {message}"
    for _, kept in state.signals.items():
        if (
            (payload := new.payload_of(kept.name))
            and payload != old.payload_of(kept.name)
            and not payload.fits(kept.payload)
        ):
            yield (
                kept.name,
                f"the signal {kept.name} is kept with a payload that is not as it is now declared",
            )


def missed_by(definition: Definition, found: Outlook, *, certain: bool) -> dict[str, str]:
    """A handler will not stand in for a variable that a `set_var` makes."""
    made = {
        name
        for task in definition.tasks.values()
        if isinstance(task, SetVarTask)
        for name, _ in task.variables
    }
    counted = (each for each in reversed(found.absences) if each.certain or not certain)
    return {each.name: each.task for each in counted if each.name in made or not each.from_handler}


def _skipped(old: Definition, new: Definition, before: Course, after: Course) -> Iterator[str]:
    for task_id, task in after.behind.items():
        only_holds_others = isinstance(task, RunTask) or any(
            body.slot not in CONTINGENT for body in task.bodies()
        )
        if task_id not in before.behind and not only_holds_others:
            yield task_id
    # An undo is noted as its action succeeds, and only for the blocks that may then ask for it.
    for block in after.under_way.values():
        if isinstance(block, RootTask | TryCatchTask) and block.compensates:
            was_owed = getattr(old.tasks[block.id], "compensates", False)
            for task in within(new, [block], CONTINGENT).values():
                undo = task.undo if isinstance(task, ActionTask) and task.id in before.behind else None
                if undo and not (was_owed and undo.id in old.tasks):
                    yield undo.id


def check_of(definition: Definition, task_id: str) -> object:
    task = definition.tasks[task_id]
    return (task.check, task.found) if isinstance(task, ActionTask) and task.check else None


def attempts_by_task(frame: Frame) -> dict[str, Attempts]:
    return {**(frame.carried or {}), **({frame.task: frame.attempts} if frame.attempts else {})}


def _is_the_same_call(old: Definition, new: Definition, task_id: str) -> bool:
    """A translation numbers tasks of one name in their order. So all up to this one must be as they were."""
    name = re.sub(r"_\d+$", "", task_id)
    if _is_block(old.tasks[task_id]) or not any(f"{name}_2" in each.tasks for each in (old, new)):
        return True
    earlier, now_earlier = (
        [
            *takewhile(task_id.__ne__, (key for key, task in each.tasks.items() if not _is_block(task))),
            task_id,
        ]
        for each in (old, new)
    )
    alike = [each for each in earlier if re.sub(r"_\d+$", "", each) == name]
    return earlier == now_earlier and all(old.tasks[each] == new.tasks[each] for each in alike)


def _is_block(task: Task) -> bool:
    """It is known by what is live within it."""
    return any(body.slot not in CONTINGENT for body in task.bodies())

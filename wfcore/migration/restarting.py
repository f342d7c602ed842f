"""A new instance that begins at a chosen task, with the variables of a finished one."""

from collections.abc import Mapping
from datetime import datetime

from attrs import evolve
from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from wfcore.definition import Definition
from wfcore.interpreter.behaviour import task_at
from wfcore.interpreter.inspection import masker
from wfcore.interpreter.run import Run
from wfcore.interpreter.start import start
from wfcore.migration.course import Place, places
from wfcore.migration.outlook import NO_HANDLERS, Handlers, outlook
from wfcore.migration.surprises import missed_by
from wfcore.problems import Problem, Problems, did_you_mean
from wfcore.state import Frame, Phase, State


def start_at(
    old: Definition,
    definition: Definition,
    finished: State,
    now: datetime,
    *,
    instance_id: str,
    task: str,
    values: Mapping[str, object] | None = None,
    handlers: Handlers = NO_HANDLERS,
) -> Result[State, Problems]:
    """Like `start`: its first `step` sets it going. `finished` ran on `old`, and `values` go over its variables."""
    if not finished.status.finished:
        return _refused(f"the instance {finished.id} is not finished")
    if task not in (written := [each for each in places(definition) if "." not in each]):
        return _refused(f"the workflow has no task {task!r:.80}{did_you_mean(task, written)}")
    started = start(evolve(definition, strict=False), instance_id, {**finished.context, **(values or {})})
    if not is_successful(started):
        return started
    sensitive = tuple(sorted({*finished.sensitive, *old.sensitive}))
    state = evolve(started.unwrap(), sensitive=sensitive, former_secrets=finished.former_secrets)
    path, step_id = list[Place](), task
    while step_id:
        path.append(place := places(definition)[step_id])
        if place.holder is None:
            return _refused(f"the task {task} lies in {place}; choose the task that runs it")
        step_id = place.holder.id
    run = Run(definition, state, now)
    frame = run.add(Frame(run.next_serial(), 0, definition.root.id))
    for place in reversed(path):
        frame.phase = Phase.RUNNING
        if (
            child := task_at(run, frame).enter_at(run, frame, place.body, place.body.tasks[place.position])
        ) is None:
            return _refused(f"the task {task} lies in {place}, which cannot be entered in the middle")
        frame = child
    run.agenda[:] = [frame.id, *(each for each in run.agenda if task_at(run, run.peek(each)).is_aside)]
    run.flush()
    state = run.freeze()
    found = outlook(definition, state, handlers)
    missed = missed_by(definition, found, certain=True)
    reasons = [f"the task {task_id} would miss the variable {name}" for name, task_id in missed.items()]
    reasons += [f"the task {task_id} would fail: {message}" for task_id, message in found.mistakes]
    return _refused(*map(masker(definition, state).text, reasons)) if reasons else Success(state)


def _refused(*reasons: str) -> Result[State, Problems]:
    return Failure(Problems(map(Problem, reasons)))

"""The variables that an instance's remaining tasks read, and that nothing will have given them."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from attrs import fields

from wfcore.definition import Definition, Task
from wfcore.expressions import Expression, Template
from wfcore.interpreter import outputs
from wfcore.interpreter.run import Run
from wfcore.migration.course import CONTINGENT, places
from wfcore.state import Phase, State
from wfcore.tasks.action import ActionTask
from wfcore.tasks.call import CallTask
from wfcore.tasks.for_each import ForEachTask
from wfcore.tasks.set_var import SetVarTask
from wfcore.tasks.subflow import RunTask
from wfcore.values.times import ANY_TIME

# These are evaluated once the task, or what it holds, has given its outputs.
_AFTERWARDS = ("expect", "found", "collect", "retry", "catch_when")
_ANY_NAME = "*"
"""Among the known names, it says that a handler may have given others."""


def missed_variables(
    definition: Definition, state: State, may_give_any: Callable[[Task], bool]
) -> dict[str, str]:
    """Each with a task that needs it. What a handler returns is unknown, so the caller judges that."""
    reading, run = _Reading(definition, may_give_any), Run(definition, state, ANY_TIME)
    if not state.frames:
        reading.task(definition.root, set(state.context))
    gained: defaultdict[int, set[str]] = defaultdict(set)  # By scope.
    # Children have higher ids, so the rest of an inner body comes before that of an outer one.
    frames = {(frame.task, frame.phase): frame for frame in state.frames.values()}.values()
    for frame in sorted(frames, key=lambda frame: -frame.id):
        task, place = definition.tasks[frame.task], places(definition).get(frame.task)
        known = {name for scope in outputs.seen_by(run, frame) for name in scope} | gained[frame.scope]
        reading.task(task, known, under_way=frame.phase is Phase.RUNNING)
        for later in place.body.tasks[place.position + 1 :] if place else ():
            reading.task(later, known)
        if isinstance(holder := place and place.holder, ForEachTask):
            reading.need(holder, _names_in(holder.collect), known)
        gained[frame.scope] |= known
    return reading.missed


class _Reading:
    def __init__(self, definition: Definition, may_give_any: Callable[[Task], bool]) -> None:
        self.missed: dict[str, str] = {}
        self._subflows = dict(definition.subflows)
        self._may_give_any = may_give_any
        # A handler will not stand in for what the definition itself says where it comes from.
        self._declared = {
            name for task in definition.tasks.values() for name in (*task.assigns(), *task.outputs)
        }

    def need(self, task: Task, names: Iterable[str], known: set[str]) -> None:
        for name in sorted(set(names) - known - {"error"}):
            if _ANY_NAME not in known or name in self._declared:
                self.missed.setdefault(name, task.name)

    def task(self, task: Task, known: set[str], *, under_way: bool = False) -> None:
        """Adds what it gives to `known`."""
        if isinstance(task, SetVarTask):  # Each of its variables sees those before it.
            for name, value in task.variables:
                self.need(task, _names_in(value), known)
                known.add(name)
            return
        parts = {
            each.name: _names_in(getattr(task, each.name))
            for each in fields(type(task))
            if each.name != "review"
        }
        self.need(task, (name for part in parts if part not in _AFTERWARDS for name in parts[part]), known)
        known.update(
            task.outputs, [_ANY_NAME] if isinstance(task, CallTask) and self._may_give_any(task) else ()
        )
        # An item's variables end with it, and an action's own tests may name whatever its handler gives.
        inner = set(known) if task.holds_items else known
        if isinstance(task, ActionTask) and _calls_a_handler(task):
            inner = known | {_ANY_NAME}
        inner.update(task.assigns())
        for body in task.bodies():
            if body.slot in CONTINGENT or not under_way or body.slot in ("while", "for_each"):
                seen = set(inner) if body.slot in CONTINGENT and body.slot != "verify" else inner
                for each in body.tasks:
                    self.task(each, seen)
        if isinstance(task, RunTask) and not under_way:
            params = {name for name, _ in task.params}
            # Once, or nested ones would take exponential time.
            for each in self._subflows.pop(task.subflow, ()):
                self.task(each, params)
        self.need(task, (name for part in _AFTERWARDS for name in parts.get(part, ())), inner)


def _calls_a_handler(task: ActionTask[Any]) -> bool:
    return isinstance(task, CallTask) or isinstance(task.check, CallTask)


def _names_in(part: object) -> list[str]:
    if isinstance(part, Template | Expression):
        return _required(part)
    return [name for each in part for name in _names_in(each)] if isinstance(part, tuple) else []


@lru_cache(maxsize=4096)
def _required(compiled: Template | Expression) -> list[str]:
    from wfcore.expressions.names import required_names  # It imports Jinja.

    return list(required_names(compiled))

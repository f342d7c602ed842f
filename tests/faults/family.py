"""Parents and the children that they wait for, judged by the stored instances and their histories."""

import re
from collections import defaultdict
from dataclasses import dataclass

from faults.dice import require
from support.random_workflows import AWAITED
from wfcore import Status
from wfcore.history import Kind
from wfcore.hosting import failure_in
from wfcore.state import ROOT, Cancelling, Phase, frame_of
from wfcore.tasks.child import ChildTask

_ENDING = re.compile(rf"(?:{'|'.join(AWAITED)}) (\d+) (?:was )?(completed|stopped|failed|cancelled)")


@dataclass(eq=False)
class Child:
    id: str
    parent: str
    start: object
    """The action that made it."""


def _is_ending(state):
    root = state.frames.get(ROOT)
    return root is None or root.ending or isinstance(root.notes, Cancelling)


class Family:
    def __init__(self, dice, flow, world, state_of):
        self._dice, self._world, self._state_of = dice, world, state_of
        self._tasks = {name: task for name, task in flow.first.tasks.items() if isinstance(task, ChildTask)}
        self._restarted = flow.restarted
        self._children = {}
        self._awaited = {}
        """The children of whose end their parents have not heard."""
        self._failed = set()
        self._results = defaultdict(list)

    def born(self, child_id, awaited_by):
        parent, _, action_id = awaited_by.partition(".")
        start = self._world.attempt(parent, action_id)
        name = f"{start.label} of {parent}"
        twins = [each for each in self._of(parent) if frame_of(each.start.id) == frame_of(start.id)]
        twins += [
            each for each in self._children.values() if each.start.idempotency_key == start.idempotency_key
        ]
        require(not twins, f"one attempt of {name} has two children")
        self._awaited[child_id] = self._children[child_id] = Child(child_id, parent, start)
        self._dice.counts["seen: child of a later attempt" if start.attempt > 1 else "seen: child"] += 1

    def _of(self, parent):
        return [each for each in self._awaited.values() if each.parent == parent]

    def _frame(self, child):
        frame = self._state_of(child.parent).frames.get(frame_of(child.start.id))
        return frame if frame and frame.task == child.start.task else None

    # After every commit

    def read_history(self, instance_id, records):
        for record in records:
            if record.kind is Kind.CANCEL and record.actor.startswith("instance:"):
                self._check_cause(instance_id)
            elif (record.task or "").partition("[")[0] in self._tasks:
                self._follow_task(instance_id, record)

    def _check_cause(self, child_id):
        if child := self._awaited.get(child_id):
            withdrawn = self._frame(child).withdrawn
            require(
                withdrawn or self._tasks[child.start.task].time_allowed,
                f"{child_id} is cancelled for nothing",
            )
            self._dice.counts[f"seen: child {'withdrawn' if withdrawn else 'timed out'}"] += 1

    def _follow_task(self, parent, record):
        own = [each for each in self._of(parent) if each.start.label == record.task]
        if record.code == "timer_timeout":  # It does not stay for the end of a child that it has cancelled.
            for child in own:
                if not self._frame(child) and _is_ending(self._state_of(child.id)):
                    del self._awaited[child.id]
        elif record.kind is Kind.SUCCEEDED and record.message == "Confirmed by a reviewer":
            self._results[parent, record.task].append(None)
            for child in own:  # On the reviewer's word, it is no longer waited for.
                if not self._frame(child):
                    del self._awaited[child.id]
        elif record.code == "unexpected_result":
            require(own, f"{record.task} of {parent} hears again of a child's end")
            self._results[parent, record.task].append(self._state_of(own[0].id).result)
            del self._awaited[own[0].id]
        elif record.kind in (Kind.SUCCEEDED, Kind.FAILED) and (ending := _ENDING.search(record.message)):
            child = self._children[ending[1]]
            require(
                (child.parent, child.start.label) == (parent, record.task), f"{child.id} is another's child"
            )
            # A restart sends the same request again, under the same key, unless that has failed.
            is_repeat = child.start.task in self._restarted and child not in self._failed
            require(child in own or is_repeat, f"{record.task} of {parent} hears again of a child's end")
            self._awaited.pop(child.id, None)
            self._check_ending(child, record, ending[2])
        else:
            require(
                record.kind is not Kind.SUCCEEDED, f"{record.task} of {parent} succeeds without a child's end"
            )

    def _check_ending(self, child, record, status):
        state, name = self._state_of(child.id), f"{record.task} of {child.parent}"
        failure = failure_in(state)
        agrees = state.status == status and (record.kind is Kind.FAILED) == bool(failure)
        require(agrees, f"{name} has {record.kind}, and its child is {state.status}")
        if failure:
            self._failed.add(child)
            timed_out = record.code == "timeout" and self._tasks[child.start.task].time_allowed
            require(
                record.code == failure.code or timed_out, f"{name} fails with {record.code}, unlike its child"
            )
        else:
            self._results[child.parent, record.task].append(state.result)
        self._dice.counts[f"seen: parent hears {status}"] += 1

    def check_parents(self, touched):
        for child in self._awaited.values():
            if child.id in touched or child.parent in touched:
                require(
                    self._frame(child), f"{child.start.label} of {child.parent} has left {child.id} behind"
                )

    def check_result(self, parent, action):
        """The call that follows a child passes on what the parent's variables hold of it."""
        if heard := getattr(action, "params", {}).get("heard"):
            task, result = heard
            given = self._results[parent, action.label.replace(action.task, task)]
            require(
                result in given, f"{task} of {parent} has the result {result}, and its children gave {given}"
            )
            self._dice.counts["seen: child's result used"] += 1

    # Once nothing is left to do

    def check_at_rest(self, states):
        waiting = {}
        for state in states:
            for _, frame in state.frames.items():
                if frame.task in self._tasks and frame.phase is not Phase.ERROR:
                    waiting[state.id, frame.id] = frame
        for child in self._awaited.values():
            state = self._state_of(child.id)
            if not state.status.finished and (
                frame := waiting.pop((child.parent, frame_of(child.start.id)), None)
            ):
                is_wanted = not (frame.withdrawn or self._tasks[frame.task].time_allowed)
                require(is_wanted or _is_ending(state), f"{child.id} runs on, though its wait is over")
                self._dice.counts["seen: child in review"] += state.status is Status.ACTIVE_WITH_ERRORS
        for (parent, _), frame in waiting.items():
            require(False, f"{frame.task} of {parent} waits for ever, with no child that runs")

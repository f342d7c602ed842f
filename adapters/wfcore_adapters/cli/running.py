"""`wfcore run`: one instance from its start, as far as it gets by itself."""

import logging
import sys
from collections.abc import Collection
from typing import Any, NamedTuple

import click

from wfcore import UNFINISHED, Status, TaskStatus
from wfcore.effects import task_of
from wfcore.hosting import timeline
from wfcore.values.json_text import to_json
from wfcore_adapters.cli.base import Command
from wfcore_adapters.cli.instances import details, start_options, started
from wfcore_adapters.cli.output import cell, say, say_block, say_json, tell, wants_json
from wfcore_adapters.cli.working import lacking, logging_to_stderr, stop_on_signals
from wfcore_adapters.engine.calls.instances import Instance
from wfcore_adapters.engine.facade import Engine

_POLL_SECONDS = 0.1
_WORTH_MENTIONING_SECONDS = 5
_MOST_NAMED = 5


class _Halt(NamedTuple):
    """Why there is no more to do here."""

    well: bool
    remarks: list[str]
    only_for_signal: bool = False


@click.command(cls=Command)
@start_options
def run(**given: Any) -> None:
    """Start a workflow, and work until it ends or needs a person.

    WORKFLOW is a file to deploy, or a deployed workflow's id. Whatever else is due in the database is done too. Exits
    with 1 if the instance has failed, was cancelled, needs a review or cannot go on.
    """
    engine, instance_id = started(**given, sends=True)
    instance, halt = _work_on(engine, instance_id)
    records = engine.history(instance_id)
    if wants_json():
        say_json(details(instance) | {"history": records})
    else:
        say_block(timeline(records))
        say("", f"The instance {instance.id} is {instance.status}.")
        if instance.masked_result is not None:
            say(f"Result: {to_json(instance.masked_result)}")
    (tell if wants_json() else say)(*halt.remarks)
    sys.exit(0 if halt.well else 1)


def _work_on(engine: Engine, instance_id: str) -> tuple[Instance, _Halt]:
    mentioned = None
    with logging_to_stderr(logging.ERROR), stop_on_signals() as stop:
        while True:
            engine.run_due(stop_event=stop)
            instance = engine.instance(instance_id)
            if halt := _halt(engine, instance):
                return instance, halt
            if stop.is_set():
                return instance, _Halt(False, ["Interrupted. `wfcore worker` or `cron-resume` takes it on."])
            if instance.resume_at and instance.resume_at != mentioned:
                mentioned = instance.resume_at
                if (mentioned - instance.updated_at).total_seconds() >= _WORTH_MENTIONING_SECONDS:
                    tell(f"{instance.id} waits until {cell(mentioned)}. Ctrl-C leaves it to a worker.")
            stop.wait(_POLL_SECONDS)


def _halt(engine: Engine, instance: Instance) -> _Halt | None:
    """Asked right after a pass, so an action that is out and not begun is held up by something."""
    reviews = [f"wfcore review show {entry_id}" for entry_id in instance.open_reviews]
    remarks = [f"It needs a review: {_some(reviews)}"] if reviews else []
    if instance.status.finished:
        return _Halt(instance.status in (Status.COMPLETED, Status.STOPPED) and not reviews, remarks)
    if instance.processing:
        return None
    statuses = set(instance.tasks.values())
    executing, unplanned = TaskStatus.EXECUTING in statuses, instance.resume_at is None
    if executing and (obstacle := _obstacle(engine, instance)):
        return _Halt(False, [*remarks, obstacle])
    live = {
        label: _type_of(instance, label)
        for label, status in instance.tasks.items()
        if status is TaskStatus.WAITING
    }
    waiting = [label for label, kind in live.items() if kind == "wait"]
    below = _halts_of_children(engine, instance) if "start" in live.values() else []
    if executing or len(waiting) + len(below) < len(live):  # A retry is planned, or a child goes on.
        return None
    remarks += [f"In a child: {remark}" for halt in below for remark in halt.remarks][:_MOST_NAMED]
    if people := [f"wfcore tasks show {task.id}" for task in engine.tasks.list(instance_id=instance.id)]:
        remarks.append(f"It waits for a person: {_some(people)}")
    if waiting and unplanned:
        remarks.append(f"It waits for a signal, at {_some(waiting)}: wfcore signal {instance.id} NAME")
    only_for_signal = statuses <= {TaskStatus.WAITING} and all(halt.only_for_signal for halt in below)
    well = not reviews and all(halt.well for halt in below)
    return _Halt(well, remarks, only_for_signal) if unplanned or not only_for_signal else None


def _halts_of_children(engine: Engine, instance: Instance) -> list[_Halt]:
    """Up to the first that goes on."""
    halts: list[_Halt] = []
    for status in UNFINISHED:
        for child in engine.instances(parent=instance.id, status=status, limit=None):
            if (halt := _halt(engine, child)) is None:
                return halts
            halts.append(halt)
    return halts


def _obstacle(engine: Engine, instance: Instance) -> str | None:
    used = {use.handler for use in instance.definition.handler_uses}
    if missing := [name for name in engine.missing_handlers() if name in used]:
        return lacking(missing)
    paused = [queue.name for queue in engine.queues.list() if queue.paused and queue.waiting]
    if paused and instance.resume_at is None:
        return f"Actions wait in a paused queue: wfcore queues resume {paused[0]}"
    for name in sorted(instance.definition.queues) if instance.resume_at is None else ():
        if any(key.paused and key.waiting for key in engine.queues.keys(name)):
            return f"Actions wait under a paused key: wfcore queues keys {name}"
    return None


def _type_of(instance: Instance, label: str) -> str | None:
    task = instance.definition.tasks.get(task_of(label))
    return task.type if task else None


def _some(names: Collection[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(list(names)[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")

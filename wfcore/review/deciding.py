"""Carries a command out on an entry and, where it moves the task, on the instance."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from attrs import evolve, frozen
from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from wfcore import events
from wfcore.definition import Definition
from wfcore.history import Kind, Record
from wfcore.interpreter.inspection import is_sensitive, masker, shown_outputs, variables_at
from wfcore.interpreter.step import Transition, step
from wfcore.migration import NO_HANDLERS, Handlers, judge_change, migrate
from wfcore.review.commands import (
    Claim,
    Command,
    ConfirmEntry,
    DiscardEntry,
    Handover,
    Note,
    ReleaseEntry,
    RequestCorrection,
    admission,
    completeness,
)
from wfcore.review.corrections import steps_of
from wfcore.review.entry import EntryStatus, LogLine, Resolution, ReviewEntry
from wfcore.review.loops import Loop, effectiveness, loops_around
from wfcore.review.roles import spelling
from wfcore.state import State
from wfcore.values import BadValue, Variables, to_value
from wfcore.values.masking import MASK


@frozen
class Decision:
    """Store `entry` first, then treat `transition` like any step's: its effects may change the entry again."""

    entry: ReviewEntry
    transition: Transition


def decide(
    definition: Definition,
    state: State,
    entry: ReviewEntry,
    command: Command,
    now: datetime,
    *,
    newest: Definition | None = None,
    handlers: Handlers = NO_HANDLERS,
    roles: Collection[str] = (),
) -> Result[Decision, str]:
    """What a command leads to, or why it is refused. With `newest`, a release first migrates the instance.

    `roles` are the known ones, by which a handover's spelling is checked.
    """
    for check in (
        admission(entry, command.name, command.actor, command.revision),
        completeness(command),
        spelling(command.role if isinstance(command, Handover) else None, roles),
    ):
        if not is_successful(check):
            return Failure(check.failure())
    before = state
    history: tuple[Record, ...] = ()
    if newest is not None and newest.version != definition.version:
        # The reviewer decides where this task goes, but a check at a new target says nothing about the old one.
        accept = [] if getattr(command, "verify", False) else [entry.task_id]
        moved = migrate(definition, newest, state, now, actor=command.actor, accept=accept, handlers=handlers)
        if not is_successful(moved):
            return Failure(f"the instance cannot move to the newest definition: {'; '.join(moved.failure())}")
        state, history = moved.unwrap().state, moved.unwrap().history
    current = newest or definition
    event = None if entry.left_behind else _event(entry, command)
    transition = step(current, state, now, [event]) if event else Transition(state, (), (), ())
    if transition.refused:
        return Failure(transition.refused[0].reason)
    if isinstance(event, events.Confirm) or (isinstance(event, events.Release) and event.set):
        confirmed = isinstance(event, events.Confirm)
        values = to_value(
            event.outputs if isinstance(event, events.Confirm) else event.set, "values", current.limits
        )
        judged = judge_change(current, state, event.id, values, handlers, confirmed=confirmed)
        if not is_successful(judged):
            return Failure(judged.failure())

    hide = masker(current, transition.state, entry.effect_id)
    changes, details = _changes(entry, command, now)
    if isinstance(command, ReleaseEntry):
        old = variables_at(definition, before, entry.effect_id) if command.set else {}
        new = to_value(command.set, "set", current.limits)
        if not is_successful(aimed := _aim(new, old, loops_around(definition, before, entry.effect_id))):
            return Failure(aimed.failure())
        details["set"] = {
            name: {"old": MASK, "new": MASK}
            if is_sensitive(current, state, name)
            else {"old": old.get(name), "new": value}
            for name, value in new.items()
        }
        details["version"] = changes["version"] = current.version
    elif isinstance(command, ConfirmEntry) and command.outputs:
        try:  # On an entry that was left behind they go to the log alone, so no step has checked them.
            given = to_value(command.outputs, "outputs", current.limits)
            details["outputs"] = shown_outputs(current, entry.task, given)
        except BadValue as problem:
            return Failure(str(problem))
    changes |= {
        name: hide.text(changes[name]) for name in changes.keys() & {"state", "target_id", "next_step"}
    }
    line = LogLine(now, command.name, command.actor, hide.text(command.note), hide.value(details))
    closed = changes.get("status") is EntryStatus.CLOSED
    due_at = None if closed else now + entry.escalate_after
    entry = evolve(entry, **changes, due_at=due_at, overdue=False, log=(*entry.log, line))
    if event is None:
        message = f"{command.name.replace('_', ' ').capitalize()}: {line.note}".removesuffix(": ")
        history = (Record(now, Kind.REVIEW, message, entry.task, None, command.actor),)
    return Success(Decision(entry, evolve(transition, history=(*history, *transition.history))))


def _aim(changed: Variables, variables: Variables, loops: list[Loop]) -> Result[None, str]:
    """Refuses corrections that would be logged as made, and miss what the task reads."""
    for name in sorted(changed.keys() - variables.keys()):
        if (holder := steps_of(name)[0]) in variables:
            return Failure(
                f"{name!r:.80} would be a new variable; to change a part of {holder}, set it whole"
            )
    return effectiveness(changed, variables, loops)


def _event(entry: ReviewEntry, command: Command) -> events.Event | None:
    match command:
        case ReleaseEntry():
            return events.Release(
                entry.effect_id, command.set, command.checked, command.actor, verify=command.verify
            )
        case ConfirmEntry():
            return events.Confirm(entry.effect_id, command.outputs, command.note, command.actor)
        case DiscardEntry():
            return events.Discard(entry.effect_id, command.note, command.actor)
    return None


def _changes(entry: ReviewEntry, command: Command, now: datetime) -> tuple[dict[str, Any], Variables]:
    """The entry's new fields, and the details for its log."""
    held: dict[str, Any] = {"assignee": command.actor}
    match command:
        case Claim():
            status: EntryStatus = (
                entry.status if entry.status is EntryStatus.RELEASED else EntryStatus.IN_REVIEW
            )
            return held | {"status": status}, {}
        case Note():
            given = {"state": command.state, "target_id": command.target_id, "next_step": command.next_step}
            given = {name: text for name, text in given.items() if text is not None}
            return dict(given), given
        case RequestCorrection():
            next_step = f"{command.note} (in {command.where})" if command.where else command.note
            changes = held | {"status": EntryStatus.CORRECTION_REQUIRED, "next_step": next_step}
            return changes, {"where": command.where} if command.where else {}
        case Handover():
            taken_up = command.to and entry.status is EntryStatus.NEW
            status = EntryStatus.IN_REVIEW if taken_up else entry.status
            owner = command.role or entry.owner
            details = {"from": entry.assignee, "to": command.to, "role": owner}
            details |= {"from_role": entry.owner} if owner != entry.owner else {}
            return {"assignee": command.to, "owner": owner, "status": status}, details
        case ReleaseEntry():
            changes = held | {"status": EntryStatus.RELEASED, "resent_at": now, "unknown": False}
            return changes, {"checked": command.checked, "record_version": command.record_version}
        case ConfirmEntry() | DiscardEntry():
            resolution = Resolution.CONFIRMED if isinstance(command, ConfirmEntry) else Resolution.DISCARDED
            return held | {"status": EntryStatus.CLOSED, "resolution": resolution}, {}

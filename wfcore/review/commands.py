"""What a person can do with an entry, and when each command fits."""

from collections.abc import Mapping
from typing import ClassVar, TypeAlias

from attrs import Factory, frozen
from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from wfcore.review.entry import EntryStatus, Resolution, ReviewEntry


@frozen(kw_only=True)
class _Command:
    name: ClassVar[str]
    actor: str
    note: str = ""
    revision: int | None = None  # Of the entry as the person saw it. A command on a changed one is refused.


@frozen(kw_only=True)
class Claim(_Command):
    name = "claim"


@frozen(kw_only=True)
class Note(_Command):
    """Adds to the log, and updates those of the three business fields that are given."""

    name = "note"
    state: str | None = None
    target_id: str | None = None
    next_step: str | None = None


@frozen(kw_only=True)
class RequestCorrection(_Command):
    """`note` says what must be fixed, and `where` in which system or record."""

    name = "request_correction"
    where: str = ""


@frozen(kw_only=True)
class Handover(_Command):
    """To a person, to another owning role, or both."""

    name = "handover"
    to: str | None = None
    role: str | None = None


@frozen(kw_only=True)
class ReleaseEntry(_Command):
    name = "release"
    set: Mapping[str, object] = Factory(dict)
    checked: bool = False
    verify: bool = False
    record_version: str | None = None


@frozen(kw_only=True)
class ConfirmEntry(_Command):
    name = "confirm"
    outputs: Mapping[str, object] = Factory(dict)


@frozen(kw_only=True)
class DiscardEntry(_Command):
    """`note` is the reason."""

    name = "discard"


Command: TypeAlias = Claim | Note | RequestCorrection | Handover | ReleaseEntry | ConfirmEntry | DiscardEntry

_LONGEST_NOTE = 10_000
NAMES = ("claim", "note", "request_correction", "handover", "release", "confirm", "discard")


def permission(entry: ReviewEntry, name: str, actor: str) -> Result[None, str]:
    """Whether the command of that name fits the entry now, and if not, why."""
    if not entry.is_open:
        closer = entry.assignee if entry.resolution in (Resolution.CONFIRMED, Resolution.DISCARDED) else None
        return Failure(f"the entry is closed ({entry.resolution}{f' by {closer}' if closer else ''})")
    if name in ("note", "handover"):
        return Success(None)
    if entry.status is EntryStatus.RELEASED and not entry.left_behind:
        releaser = line.actor if (line := entry.last("release")) else entry.assignee
        return Failure(f"the entry is already released, by {releaser}, and awaits its result")
    if entry.assignee not in (None, actor):
        return Failure(f"{entry.assignee} holds the entry; it needs a handover first")
    if entry.left_behind and name in ("release", "request_correction"):
        return Failure(
            "the workflow has gone on without this task, so the entry can only be confirmed or discarded"
        )
    return Success(None)


def admission(entry: ReviewEntry, name: str, actor: str, revision: int | None) -> Result[None, str]:
    """`permission`, for someone who saw the entry at `revision`."""
    allowed = permission(entry, name, actor)
    if is_successful(allowed) and revision not in (None, entry.revision):
        last = entry.log[-1]
        change = f"{last.action} by {last.actor}" if last.actor else last.action
        return Failure(f"the entry has changed meanwhile ({change})")
    return allowed


def completeness(command: Command) -> Result[None, str]:
    """Whether the command says all that it must, whatever its entry."""
    if len(command.note) > _LONGEST_NOTE:
        return Failure(f"a note may have at most {_LONGEST_NOTE:,} characters")
    match command:
        case DiscardEntry() if not command.note.strip():
            return Failure("discarding needs a reason")
        case ReleaseEntry(checked=True) if not command.note.strip():
            return Failure("a checked release needs a note: say what you checked, and where")
        case ConfirmEntry() if command.note.isspace():
            return Failure("the note is blank: say what you checked, and where")
        case RequestCorrection() if not command.note.strip():
            return Failure("a request for correction must say what is to be fixed")
        case Handover() if not (command.to or command.role):
            return Failure("a handover must name the new owner")
        case Note(state=None, target_id=None, next_step=None) if not command.note.strip():
            return Failure("the note is empty")
    return Success(None)


def fitting(entry: ReviewEntry, actor: str) -> tuple[str, ...]:
    """The names of the commands that are of use to this person now."""
    held = entry.assignee == actor and entry.status is not EntryStatus.CORRECTION_REQUIRED
    allowed = (name for name in NAMES if is_successful(permission(entry, name, actor)))
    return tuple(name for name in allowed if not (held and name == "claim"))


def is_releasable_in_group(entry: ReviewEntry, actor: str) -> bool:
    """An unknown outcome is checked case by case."""
    return not entry.unknown and "release" in fitting(entry, actor)


def settlement(
    entry: ReviewEntry,
    result: bool | Mapping[str, object],
    actor: str,
    note: str,
    revision: int | None = None,
) -> Result[Command, str]:
    """The command for what the target says of an unknown outcome: False if nothing took effect."""
    if entry.is_open and not entry.unknown:
        return Failure("its outcome is not unknown")
    if result is not False:
        return Success(
            ConfirmEntry(actor=actor, note=note, revision=revision, outputs={} if result is True else result)
        )
    return Success(
        DiscardEntry(actor=actor, note=note, revision=revision)
        if entry.left_behind
        else ReleaseEntry(actor=actor, note=note, revision=revision, checked=True)
    )

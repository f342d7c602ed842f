"""What a host tells the interpreter."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Literal, TypeAlias

from attrs import Factory, field, frozen

from wfcore.values.times import Micros, duration_text

LossCode: TypeAlias = Literal["timeout", "reply_lost", "worker_lost"]


@frozen
class Begun:
    """A worker has claimed the action. Its timeout starts, and a withdrawal now awaits it."""

    id: str


@frozen
class Heartbeat:
    """The begun action lives, so its timeout starts again. `details`, unless None, go to its later attempts."""

    id: str
    details: object = field(default=None, repr=False)


@frozen
class Succeeded:
    """`sensitive` holds texts within the outputs that people must not be shown."""

    id: str
    outputs: Mapping[str, object] = Factory(dict)
    message: str = ""
    sensitive: tuple[str, ...] = field(default=(), kw_only=True, repr=False)


@frozen
class Failed:
    """`unknown` says that the action may have taken effect all the same.

    With it, `answered` says that the target itself reported the error, as with HTTP 500, so that a retry may
    send the request again. `wfcore.repeats` has the rule.
    """

    id: str
    message: str = ""
    code: str = "error"
    retry_after: timedelta | None = field(default=None, kw_only=True)
    unknown: bool = field(default=False, kw_only=True)
    answered: bool = field(default=False, kw_only=True)


@frozen
class Postponed:
    """Not finished yet: the action runs again `after` this long."""

    id: str
    message: str = ""
    after: timedelta = timedelta(seconds=60)


@frozen
class GivenBack(Postponed):
    """The worker never began it. Unlike a handler's postponement, this does not turn a completion down."""

    after: timedelta = timedelta()


@frozen
class Lost:
    """No outcome came, so the action may or may not have taken effect."""

    id: str
    code: LossCode
    message: str = ""

    @classmethod
    def timed_out(cls, action_id: str, timeout: Micros) -> "Lost":
        return cls(action_id, "timeout", f"No outcome within {duration_text(timeout)}")


@frozen
class Signal:
    """A repeat of an `id` is ignored. A host that sees to that itself spares the state with `keep_id=False`."""

    name: str
    payload: object = None
    id: str | None = None
    actor: str | None = None
    keep_id: bool = field(default=True, kw_only=True)


@frozen
class Deliver:
    """Hands a message to the wait that `Listen.id` names. If this is refused, the message is not taken.

    Alone in its step, it comes before every deadline from `published_at` on, and leaves those to the next step.
    """

    id: str
    published_at: datetime
    payload: object = None
    actor: str | None = None


@frozen
class Wake:
    """The child of the `StartWorkflow` with this id has finished. One that comes without cause does no harm."""

    id: str


@frozen
class Complete:
    """Completes the human task that `OpenHumanTask.id` names. A sole outcome may be left out."""

    id: str
    outcome: str | None = None
    data: Mapping[str, object] = Factory(dict)
    actor: str | None = None


@frozen
class Assign:
    """Changes who holds the human task that `OpenHumanTask.id` names. `to` is who takes over a delegated one."""

    id: str
    command: Literal["claim", "give_back", "delegate"]
    actor: str
    to: str | None = None
    note: str = ""


@frozen
class Cancel:
    reason: str = ""
    actor: str | None = None


@frozen
class Release:
    """Runs the task in error again. Like the next two, it takes the `CreateReviewEntry.id`.

    An unknown outcome needs `checked`, a person's word, or `verify`, which leaves the word to its `<verify>`.
    """

    id: str
    set: Mapping[str, object] = Factory(dict)
    checked: bool = False
    actor: str | None = None
    verify: bool = field(default=False, kw_only=True)


@frozen
class Confirm:
    """The task in error counts as succeeded, with these outputs."""

    id: str
    outputs: Mapping[str, object] = Factory(dict)
    note: str = ""
    actor: str | None = None


@frozen
class Discard:
    """Drops the innermost item around the task in error or, outside any, cancels the instance."""

    id: str
    reason: str = ""
    actor: str | None = None


@frozen
class SetVariables:
    """A person's repair of the context. No task runs because of it."""

    values: Mapping[str, object]
    note: str = ""
    actor: str | None = None


@frozen
class Hold:
    """The state is from a backup, so each unsafe action may have been done since. `on=False` ends the hold."""

    on: bool = True
    actor: str | None = None


Outcome: TypeAlias = Succeeded | Failed | Postponed | Lost
Event: TypeAlias = (
    Begun
    | Heartbeat
    | Outcome
    | Signal
    | Deliver
    | Wake
    | Complete
    | Assign
    | Cancel
    | Release
    | Confirm
    | Discard
    | SetVariables
    | Hold
)


@frozen
class KeptOutcome:
    """An outcome that came while its instance could not take it."""

    at: datetime
    outcome: Outcome

"""A parsed workflow, as frozen data. `parsing` makes it, and `interpreter` runs it."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import ClassVar, NamedTuple, NoReturn, TypeAlias, TypeVar

from attrs import field, frozen

from wfcore.expressions import Template
from wfcore.problems import NOWHERE, Position, Problem
from wfcore.scheduling import SCHEDULED_AT, Timer
from wfcore.values.fields import Field
from wfcore.values.limits import Limits
from wfcore.values.times import Micros, iso_text

T = TypeVar("T")

DISCARD = "_"
"""As a task's `into`, it keeps nothing."""

Tasks: TypeAlias = tuple["Task", ...]
Named: TypeAlias = tuple[tuple[str, Template], ...]
"""Templates with their names, such as a task's `<param>`s."""


class Body(NamedTuple):
    """Tasks that another task holds. `slot` is their element's name; `caption` says when they run."""

    slot: str
    tasks: Tasks
    caption: str = ""


class HandlerUse(NamedTuple):
    """A place that calls a handler, so that a host can check its `<param>`s before anything runs."""

    handler: str
    params: tuple[str, ...]
    offered: tuple[str, ...]
    line: int
    column: int


class SettingUse(NamedTuple):
    """A setting of the host's, and the attribute that names it: `base`, `secret` or `sign`."""

    name: str
    attribute: str


class SignalNames(NamedTuple):
    """All that begin with `start` and end with `end`. Without an `end`, only `start` itself."""

    start: str
    end: str | None = None

    @classmethod
    def of(cls, declared: str) -> "SignalNames":
        start, star, end = declared.partition("*")
        return cls(start, end if star else None)

    def __str__(self) -> str:
        return self.start if self.end is None else f"{self.start}*{self.end}"

    def covers(self, other: "SignalNames") -> bool:
        if self.end is None:
            return self == other
        rest = other.start[len(self.start) :] if other.end is None else other.end
        return other.start.startswith(self.start) and rest.endswith(self.end)

    def meets(self, other: "SignalNames") -> bool:
        """Whether some name is among both."""
        if self.end is None or other.end is None:
            return self.covers(other) or other.covers(self)
        starts = self.start.startswith(other.start) or other.start.startswith(self.start)
        return starts and (self.end.endswith(other.end) or other.end.endswith(self.end))


class DeclaredSignal(NamedTuple):
    names: SignalNames
    payload: Field
    at: Position


class ReviewSettings(NamedTuple):
    """A `<review>` element. What it leaves out comes from the next one further out."""

    owner: str | None
    deputy: str | None
    escalate_after: Micros | None
    next_step: Template | None
    target_id: Template | None
    state: Template | None


@frozen(kw_only=True)
class Task:
    """One `<task>`. Each type adds its fields in a module of `wfcore.tasks`."""

    type: ClassVar[str]
    output_suffixes: ClassVar[tuple[str, ...]] = ()
    holds_items: ClassVar[bool] = False
    takes_return: ClassVar[bool] = False
    is_loop: ClassVar[bool] = False
    is_aside: ClassVar[bool] = False
    """Whether it runs beside the work, which its errors do not hold up."""

    id: str
    at: Position = field(default=NOWHERE, eq=False, repr=False)
    review: ReviewSettings | None = None
    sensitive: bool = False
    is_check: bool = False
    """Whether it stands in a `<verify>`."""
    into: str | None = None
    """The one variable that takes all its outputs."""
    outputs: tuple[str, ...] = field(init=False)

    @outputs.default
    def _named_after_it(self) -> tuple[str, ...]:
        return () if self.into else tuple([f"{self.id}_{each}" for each in self.output_suffixes])

    def output(self, suffix: str) -> str:
        """The variable of a task that has only this output."""
        return self.into or f"{self.id}_{suffix}"

    @property
    def name(self) -> str:
        """What users see. A part of a task that has a frame of its own, such as `each.collect`, goes by the task."""
        return self.id.partition(".")[0]

    @property
    def repeats(self) -> bool:
        """Whether it, or a task within it, may give outputs more than once to the same scope."""
        return False

    def bodies(self) -> Sequence[Body]:
        return ()

    def as_written(self) -> "tuple[Task, Sequence[Body]]":
        """For a diagram: the task that the author wrote here, with all the bodies in its element."""
        return self, self.bodies()

    def signature(self) -> object:
        """What must stay the same for an instance to migrate while this task is under way."""
        return None

    def used_on_entry(self) -> Mapping[str, object]:
        """By attribute, what it has already acted on once it is under way, so that a change would have no effect."""
        return {}

    def target(self) -> object:
        """Where its request goes, as far as that is fixed text and so no part of what it renders."""
        return None


class SourcePlace(NamedTuple):
    file: str
    line: int
    column: int


def located(origins: Sequence[SourcePlace], file: str, problem: Problem) -> tuple[str, Problem]:
    if not origins:
        return file, problem
    origin = origins[min(problem.line or 1, len(origins)) - 1]
    return origin.file, Problem(problem.message, origin.line, origin.column)


class ById(dict[str, T]):
    """A dict that cannot be changed. Unlike a `MappingProxyType`, it can be pickled."""

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("a definition cannot be changed")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[object, ...]:
        return ById, (dict(self),)


@frozen
class Definition:
    """Made by `parse`. `version` is a hash of `source`; equal sources give equal definitions."""

    id: str
    version: str
    title: str = field(eq=False)
    source: bytes = field(eq=False, repr=False)
    limits: Limits = field(repr=False)
    inputs: tuple[Field, ...] = field(eq=False, repr=False)
    signals: tuple[DeclaredSignal, ...] = field(eq=False, repr=False)
    awaited: frozenset[SignalNames] = field(eq=False, repr=False)
    sensitive_signals: frozenset[SignalNames] = field(eq=False, repr=False)
    keyed: frozenset[SignalNames] = field(eq=False, repr=False)
    """Those of the awaited names that a wait has a key for."""
    strict: bool = field(eq=False, repr=False)
    is_python: bool = field(eq=False, repr=False)
    """Whether it has `dialect="python"`."""
    sensitive: frozenset[str] = field(eq=False, repr=False)
    fails_on_error: bool = field(eq=False, repr=False)
    timer: Timer | None = field(eq=False, repr=False)
    has_scheduled_at: bool = field(eq=False, repr=False)
    """Whether it has a timer, and no variable of its own by that name."""
    root: Task = field(eq=False, repr=False)
    subflows: Mapping[str, Tasks] = field(eq=False, repr=False)
    tasks: Mapping[str, Task] = field(eq=False, repr=False)
    successors: Mapping[str, Task] = field(eq=False, repr=False)
    handler_uses: tuple[HandlerUse, ...] = field(eq=False, repr=False)
    setting_uses: tuple[SettingUse, ...] = field(eq=False, repr=False)
    queues: frozenset[str] = field(eq=False, repr=False)
    repeats: bool = field(eq=False, repr=False)
    origins: Sequence[SourcePlace] = field(default=(), eq=False, repr=False)
    """For one that was translated in this process, where each line of `source` comes from."""

    def located(self, file: str, problem: Problem) -> tuple[str, Problem]:
        """A problem of its source, in the file that the author wrote."""
        return located(self.origins, file, problem)

    def timer_values(self, stands_for: datetime) -> dict[str, str]:
        """The start values of a run that stands for this time."""
        return {SCHEDULED_AT: iso_text(stands_for)} if self.has_scheduled_at else {}

    def inputs_for(self, given: Collection[str]) -> tuple[Field, ...]:
        """For a start with values of these names. A strict workflow takes `scheduled_at` without declaring it."""
        if self.has_scheduled_at and self.strict and SCHEDULED_AT in given:
            return (*self.inputs, Field(SCHEDULED_AT, "datetime", required=True))
        return self.inputs

    def payload_of(self, name: str) -> Field | None:
        """By the declaration of that very name, else the first that covers it."""
        wanted = SignalNames(name)
        fitting = [each for each in self.signals if each.names.covers(wanted)]
        return min(fitting, key=lambda each: each.names != wanted).payload if fitting else None

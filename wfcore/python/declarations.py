"""What an author declares outside a workflow's body: workflows, steps, subflows and timers."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from functools import cached_property
from types import FunctionType
from typing import Any, Generic, Literal, NamedTuple, NoReturn, ParamSpec, TypedDict, TypeVar

from attrs import frozen

from wfcore.problems import Refused
from wfcore.values.hints import annotation_in, signature_of, without_notes

P = ParamSpec("P")
R_co = TypeVar("R_co", covariant=True)

Duration = str | float | timedelta

_MARK = "__wfcore_declared__"


class Source(NamedTuple):
    """A function as it was written. `text` is None if that cannot be had."""

    function: FunctionType
    text: str | None
    file: str
    line: int


class StepOptions(TypedDict, total=False):
    name: str
    timeout: Duration
    idempotent: bool
    queue: str
    sensitive: bool
    transactional: bool


@frozen
class Timer:
    """As `<timer>`."""

    cron: str | None = None
    zone: str | None = None
    catch_up: Literal["once", "all", "none"] | None = None
    retries: int | None = None
    retry_after: Duration | None = None
    timeout: Duration | None = None
    unknown: Literal["repeat"] | None = None


class WorkflowOptions(TypedDict, total=False):
    name: str
    title: str
    on_error: Literal["review", "fail"]
    idempotent: bool
    owner: str
    deputy: str
    escalate_after: Duration
    next_step: str
    sensitive: Sequence[str]
    timer: Timer
    max_rounds: int


class StepMark(NamedTuple):
    name: str
    options: StepOptions


def mark(function: Callable[..., object], declared: StepMark | Source) -> None:
    """A step or subflow stays the function that it is. A decorator that uses `functools.wraps` keeps the mark."""
    setattr(function, _MARK, declared)


def mark_of(thing: object) -> StepMark | Source | None:
    return getattr(thing, _MARK, None) if inspect.isfunction(thing) or inspect.ismethod(thing) else None


class Run(str, Generic[R_co]):
    """An instance's id, which knows the type of its result."""

    __slots__ = ("workflow",)

    workflow: "Workflow[..., R_co]"

    def __reduce__(self) -> tuple[object, ...]:
        return str, (str(self),)


@frozen
class Call(Generic[R_co]):
    """A workflow with its inputs. Nothing has started."""

    workflow: "Workflow[..., R_co]"
    inputs: Mapping[str, object]


class Workflow(Generic[P, R_co]):
    def __init__(self, source: Source, options: WorkflowOptions) -> None:
        self.source = source
        self.options = options
        self.name = options.get("name", source.function.__name__)
        self.signature = signature_of(source.function)
        self.__doc__ = source.function.__doc__

    def __repr__(self) -> str:
        return f"<Workflow {self.name}>"

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Call[R_co]:
        return Call(self, self.signature.bind(*args, **kwargs).arguments)

    @cached_property
    def result_type(self) -> Any:
        found = annotation_in(self.source.function, self.signature.return_annotation)
        return Any if isinstance(found, Exception) else without_notes(found)

    def run(self, instance_id: str) -> Run[R_co]:
        """For an id or `ref` that was kept as plain text."""
        run: Run[R_co] = Run(instance_id)
        run.workflow = self
        return run


class Raisable(Exception):
    """What a workflow may `raise`."""

    code: str | None = None


def outside(name: str) -> NoReturn:
    raise Refused(
        f"flow.{name} has a meaning only in the body of a workflow, which is translated and never run"
    )

"""Workflows as Python functions: all that their authors write. `wfcore.python` translates them."""

import inspect
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, Protocol, TypeVar, Unpack, overload

from wfcore.python.declarations import (
    Call,
    Run,
    Source,
    StepMark,
    StepOptions,
    Timer,
    Workflow,
    WorkflowOptions,
    mark,
)
from wfcore.python.vocabulary import (
    Answer,
    Error,
    Failed,
    Reply,
    Secret,
    Sent,
    Signal,
    Unknown,
    action,
    after,
    ask,
    at_time,
    child,
    compensate,
    each,
    email,
    minus,
    now,
    on_cancel,
    parallel,
    plus,
    plus_business_days,
    race,
    require,
    restart,
    retry,
    review,
    scheduled_at,
    sleep,
    sleep_until,
    start,
    stop,
    strftime,
    webhook,
)
from wfcore_adapters.errors import ConfigurationError
from wfcore_adapters.performers.handler_api import Fail, Postpone, current_step

__all__ = [
    "Answer", "Call", "Error", "Fail", "Failed", "Postpone", "Reply", "Run", "Secret", "Sent", "Signal", "Timer",
    "Unknown", "Workflow", "action", "after", "ask", "at_time", "child", "compensate", "current_step", "each",
    "email", "minus", "now", "on_cancel", "parallel", "plus", "plus_business_days", "race", "require", "restart",
    "retry", "review", "scheduled_at", "sleep", "sleep_until", "start", "step", "stop", "strftime", "subflow",
    "webhook", "workflow",
]  # fmt: skip

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., object])


class _WorkflowDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> Workflow[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Workflow[P, R]: ...


@overload
def workflow(function: Callable[P, Coroutine[Any, Any, R]], /) -> Workflow[P, R]: ...
@overload
def workflow(function: Callable[P, R], /) -> Workflow[P, R]: ...
@overload
def workflow(**options: Unpack[WorkflowOptions]) -> _WorkflowDecorator: ...
def workflow(function: Any = None, /, **options: Unpack[WorkflowOptions]) -> Any:
    """The function is translated, and never run. Calling the workflow binds its inputs, for `engine.start`."""

    def declare(function: Any) -> Workflow[..., Any]:
        return Workflow(_source_of(function), options)

    _check_options("workflow", options, WorkflowOptions)
    return declare if function is None else declare(function)


@overload
def step(function: F, /) -> F: ...
@overload
def step(**options: Unpack[StepOptions]) -> Callable[[F], F]: ...
def step(function: Any = None, /, **options: Unpack[StepOptions]) -> Any:
    """A function that a workflow may call. Anywhere else it is the plain function."""

    def declare(function: F) -> F:
        _check_function("step", function)
        mark(function, StepMark(options.get("name", function.__name__), options))
        return function

    _check_options("step", options, StepOptions)
    return declare if function is None else declare(function)


def subflow(function: F, /) -> F:
    """A part of a workflow, written like one. It is translated with each workflow that calls it."""
    mark(function, _source_of(function))
    return function


def _check_options(decorator: str, given: Any, known: Any) -> None:
    if unknown := sorted(given.keys() - known.__annotations__.keys()):
        raise ConfigurationError(
            f"flow.{decorator} has no option {unknown[0]!r}, only {', '.join(known.__annotations__)}"
        )


def _check_function(decorator: str, function: object) -> None:
    if not inspect.isfunction(function):
        raise ConfigurationError(
            f"flow.{decorator} decorates a function, and takes its options by name, not {function!r:.80}"
        )


def _source_of(function: Any) -> Source:
    """Read at once, since the file may be replaced before an engine is made."""
    _check_function("workflow", function)
    code = inspect.unwrap(function).__code__
    try:
        lines, first = inspect.getsourcelines(function)
    except OSError:
        return Source(function, None, code.co_filename, code.co_firstlineno)
    return Source(function, "".join(lines), code.co_filename, first)

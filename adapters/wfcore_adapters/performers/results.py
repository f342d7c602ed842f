"""Turns what a handler returned or raised into an outcome."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from returns.io import IOResult
from returns.pipeline import is_successful
from returns.result import Result
from returns.unsafe import unsafe_perform_io

from wfcore import CallHandler, Failed, GivenBack, Limits, Outcome, Postponed, Succeeded
from wfcore.repeats import Verdict, with_verdict
from wfcore.replies import handler_returned
from wfcore.values import BadValue, is_small_and_flat, to_value
from wfcore_adapters.performers.exceptions import verdict_of_exception
from wfcore_adapters.performers.handler_api import Done, Fail, Postpone, delay


class NotBegun(Postpone):
    """The worker, not the handler, puts the action off."""


def outcome_of_error(action_id: str, error: BaseException) -> Failed | Postponed:
    """Only Ctrl-C passes through: on the main thread it is meant for the program, not for the task."""
    if isinstance(error, KeyboardInterrupt) and threading.current_thread() is threading.main_thread():
        raise error
    name = type(error).__name__
    try:
        message = str(error)
    except Exception:  # A broken `__str__` must not cost the outcome.
        message = ""
    failure = Failed(action_id, message or name, name)
    try:  # A subclass may have set these attributes to anything.
        if isinstance(error, Postpone):
            return (GivenBack if isinstance(error, NotBegun) else Postponed)(
                action_id, message, delay(error.after)
            )
        if isinstance(error, Fail):
            code, wait = str(error.code or name), error.retry_after
            failure = Failed(
                action_id, message or code, code, retry_after=None if wait is None else delay(wait)
            )
    except ValueError as problem:
        failure = Failed(action_id, f"{name}: {message} ({problem})", "bad_result")
    try:
        return with_verdict(failure, verdict_of_exception(error))
    except Exception:  # An exception that cannot be read does not say that nothing happened.
        return with_verdict(failure, Verdict.NO_ANSWER)


@contextmanager
def before_sending() -> Iterator[None]:
    """Whatever is raised in here, even a timeout, is a plain failure: the action itself has not begun."""
    try:
        yield
    except BaseException as error:
        outcome = outcome_of_error("", error)
        if isinstance(outcome, Postponed):
            raise
        raise Fail(outcome.message, outcome.code, outcome.retry_after, unknown=False) from error


def checked_outcome(action_id: str, given: object) -> Outcome:
    """What a performer returned, if the core can take it. Otherwise nobody knows what it did."""
    if not isinstance(given, Outcome) or given.id != action_id:
        wrong = f"an outcome with the action's id, not {type(given).__name__}"
    elif not isinstance(given.message, str) or not isinstance(getattr(given, "code", ""), str):
        wrong = "a message and a code that are text"
    elif isinstance(given, Succeeded) and not isinstance(given.outputs, Mapping):
        wrong = "outputs that are a mapping"
    elif not isinstance(
        getattr(given, "after", getattr(given, "retry_after", None) or timedelta()), timedelta
    ):
        wrong = "a delay that is a timedelta"
    else:
        return given
    return Failed(action_id, f"the performer must return {wrong}", "bad_result", unknown=True)


def unwrap(result: Any) -> object:
    """The value inside a `returns` success. Raises a failure, and a returned `Fail` or `Postpone`."""
    kind = type(result)  # `isinstance` would wake a lazy object, which may raise.
    if issubclass(kind, Result | IOResult):
        succeeded = is_successful(result)
        inner: Any = result.unwrap() if succeeded else result.failure()
        inner = unsafe_perform_io(inner) if issubclass(kind, IOResult) else inner
        if succeeded:
            return unwrap(inner)
        raise inner if isinstance(inner, BaseException) else Fail(str(inner), "error")
    if issubclass(kind, Fail | Postpone):
        raise result
    return result


def outcome_of_result(call: CallHandler, result: object, limits: Limits) -> Outcome:
    """Raises what the result stands for if that is no success."""
    if is_small_and_flat(result if type(result) is dict else {"": result}, limits):
        return handler_returned(call, result.copy() if type(result) is dict else result)
    result, message = unwrap(result), ""
    try:
        if isinstance(result, Done):
            message, result = str(result.message or ""), result.outputs
        if isinstance(result, Outcome):  # As an attrs instance, even a `Failed` would pass for outputs.
            advice = "return the outputs or Done, or raise Fail or Postpone"
            undone = isinstance(result, Postponed) or (isinstance(result, Failed) and not result.unknown)
            return _bad_result(
                call, f"the core's event {type(result).__name__}; {advice}", unknown=not undone
            )
        value = to_value(result, "result", limits)
    except BaseException as error:  # Reading a result runs the host's code, such as a property.
        cause = outcome_of_error(call.id, error).message
        if not isinstance(error, BadValue):
            cause = f"reading it raised {type(error).__name__}: {cause}"
        return _bad_result(call, f"this: {cause}", unknown=True)
    return handler_returned(call, value, message)


def _bad_result(call: CallHandler, what: str, *, unknown: bool) -> Failed:
    message = f"handler {call.handler!r} ran, but cannot return {what}"
    return Failed(call.id, message, "bad_result", unknown=unknown)

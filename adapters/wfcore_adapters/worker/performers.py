"""Performs a claimed job, whatever its kind. Nothing here raises: every ending is an outcome."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from datetime import timedelta
from functools import partial, wraps
from typing import Any, TypeAlias

from attrs import evolve

from wfcore import (
    CallHandler,
    CallWebhook,
    Definition,
    Failed,
    Outcome,
    SendMail,
    StartWorkflow,
    Succeeded,
)
from wfcore.codec.records import load_record
from wfcore.effects import Attachment
from wfcore.masking import Masker
from wfcore_adapters.errors import ConfigurationError, StoreError
from wfcore_adapters.performers.handlers import Handler, Step
from wfcore_adapters.performers.parameters import is_async
from wfcore_adapters.performers.results import outcome_of_error
from wfcore_adapters.runtime.commit import Commit
from wfcore_adapters.runtime.jobs import Notice
from wfcore_adapters.runtime.rows import Origin
from wfcore_adapters.runtime.runtime import Runtime, log
from wfcore_adapters.runtime.starting import definition_to_start, start_instance
from wfcore_adapters.worker.flights import Flight

Around: TypeAlias = Callable[[], AbstractContextManager[object]]
SendWebhook: TypeAlias = Callable[[CallWebhook], Outcome]
SendEmail: TypeAlias = Callable[[SendMail, Step], Outcome]


class Performers:
    def __init__(
        self, runtime: Runtime, around: Around | None, webhook: SendWebhook, mail: SendEmail
    ) -> None:
        self.handlers: dict[str, Handler] = {}
        self._runtime = runtime
        self._around = around
        self._webhook = webhook
        self._mail = mail

    def handler_for(self, name: str, function: Callable[..., object]) -> Handler:
        wrapped = _within(self._around, function) if self._around and callable(function) else function
        return Handler(name, wrapped, self._runtime.limits)

    def make_attachment(self, attachment: Attachment, step: Step) -> bytes | str:
        return self.handlers[attachment.handler].make_file(attachment.params, step)

    def is_async(self, flight: Flight) -> bool:
        return type(flight.work) is CallHandler and self.handlers[flight.work.handler].is_async

    def perform(self, flight: Flight) -> Outcome:
        work = flight.work
        try:
            if isinstance(work, CallHandler):
                handler = self.handlers[work.handler]
                step = _step_of(flight) if handler.wants_step else None
                return handler.perform(work, step, partial(_keep_traceback, flight))
            if isinstance(work, CallWebhook):
                outcome = self._webhook(evolve(work, timeout=_with_time_to_report(work.timeout)))
            elif isinstance(work, SendMail):
                outcome = self._mail(
                    evolve(work, timeout=_with_time_to_report(work.timeout)), _step_of(flight)
                )
            elif isinstance(work, StartWorkflow):
                return self._start(work, _step_of(flight))
            else:
                return self._deliver(work)
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                raise
            return outcome_of_error(flight.key[1], error)
        if isinstance(outcome, Outcome) and outcome.id == work.id:
            return outcome
        wrong = f"the performer must return an outcome with the action's id, not {type(outcome).__name__}"
        return Failed(work.id, wrong, "bad_result", unknown=True)

    async def perform_async(self, flight: Flight) -> Outcome:
        work = flight.work
        assert isinstance(work, CallHandler)
        handler = self.handlers[work.handler]
        step = _step_of(flight) if handler.wants_step else None
        return await handler.perform_async(work, step, partial(_keep_traceback, flight))

    def _start(self, action: StartWorkflow, step: Step) -> Outcome:
        origin = Origin(f"instance:{step.instance_id}", dict(step.labels))

        def start(commit: Commit) -> str:
            definition, key = definition_to_start(commit, action.workflow), action.idempotency_key
            return start_instance(
                commit, definition, action.params, origin, ref=action.ref, idempotency_key=key
            )

        try:
            started = self._runtime.command(start)
        except StoreError as error:
            # As with a lost worker, it may have happened, and its key makes a repeat safe.
            return Failed(action.id, str(error), "worker_lost", unknown=True)
        return Succeeded(
            action.id, {f"{action.task}_instance": started}, f"Started {action.workflow} {started}"
        )

    def _deliver(self, notice: Notice) -> Outcome:
        outcome: Outcome = Succeeded(notice.id)
        for subscriber in self._runtime.subscribers.get(notice.kind, ()):
            try:
                result = (_within(self._around, subscriber) if self._around else subscriber)(notice)
                if inspect.iscoroutine(result):
                    import asyncio

                    asyncio.run(result)
            except Exception as error:
                outcome = Failed(notice.id, Masker().text(f"{type(error).__name__}: {error}"))
                log.warning(
                    "a subscriber failed on %s for %s: %s", notice.kind, notice.subject, outcome.message
                )
        return outcome


def check_params(definitions: Mapping[str, Definition], handlers: Mapping[str, Handler]) -> None:
    """Raises `ConfigurationError` for each `<param>` that does not fit one of these handlers."""
    problems = [
        f"{place}:{use.line}:{use.column}: {misfit}"
        for place, definition in definitions.items()
        for use in definition.handler_uses
        if use.handler in handlers
        for misfit in handlers[use.handler].misfits(use.params, use.offered)
    ]
    if problems:
        raise ConfigurationError("\n".join(problems))


def _step_of(flight: Flight) -> Step:
    row, action = flight.instance, flight.work
    assert row is not None
    assert not isinstance(action, Notice)
    labels = load_record(row.origin, Origin).labels
    return Step(row.id, row.workflow, row.ref, labels, action.task, action.attempt, action.idempotency_key)


def _with_time_to_report(timeout: timedelta) -> timedelta:
    """A performer that gives up first can still say that nothing was sent, which spares a review."""
    return timeout - min(timeout / 20, timedelta(seconds=1))


def _keep_traceback(flight: Flight, error: BaseException) -> None:
    """It is logged with the outcome, where the instance's sensitive inputs are known."""
    import traceback

    flight.traceback = "".join(traceback.format_exception(error)).rstrip()


def _within(around: Around, function: Callable[..., Any]) -> Callable[..., Any]:
    """The host's context manager sees what the function raises, so it can roll back."""

    @wraps(function)
    def plain(*args: Any, **kwargs: Any) -> Any:
        with around():
            return function(*args, **kwargs)

    @wraps(function)
    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        with around():
            return await function(*args, **kwargs)

    return awaiting if is_async(function) else plain

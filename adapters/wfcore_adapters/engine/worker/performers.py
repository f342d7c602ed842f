"""Performs a claimed job, whatever its kind. Nothing here raises: every ending is an outcome."""

import inspect
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from contextvars import ContextVar
from datetime import timedelta
from functools import partial
from typing import Any, TypeAlias

from attrs import evolve

from wfcore import (
    Action,
    Attachment,
    CallHandler,
    CallWebhook,
    Failed,
    GivenBack,
    Lost,
    Outcome,
    Postponed,
    SendMail,
    StartWorkflow,
    Succeeded,
    WfcoreError,
)
from wfcore.checking.needs import async_refusal
from wfcore.effects import is_transactional
from wfcore.hosting import Notice, masker, printable
from wfcore.values.masking import Masker, shorten
from wfcore.values.times import HOUR
from wfcore_adapters.engine.repository import InstanceRow
from wfcore_adapters.engine.repository.instances import Origin, origin_of
from wfcore_adapters.engine.repository.lanes import HandlerCall
from wfcore_adapters.engine.runtime.failures import StoreFailed
from wfcore_adapters.engine.runtime.runtime import Runtime
from wfcore_adapters.engine.runtime.shared import log
from wfcore_adapters.engine.worker import children
from wfcore_adapters.engine.worker.gate import is_still_wanted
from wfcore_adapters.engine.worker.jobs import ClaimedJob, not_begun
from wfcore_adapters.engine.worker.pulses import JobLink
from wfcore_adapters.engine.worker.transactions import TransactionFactory, Transactions
from wfcore_adapters.errors import StoreError, Unprocessable
from wfcore_adapters.performers.handler_api import CURRENT_STEP, Fail, Step, linked
from wfcore_adapters.performers.handlers.context import ContextFactory, Manager, in_context
from wfcore_adapters.performers.handlers.handler import Handler
from wfcore_adapters.performers.handlers.parameters import is_async
from wfcore_adapters.performers.results import NotBegun, checked_outcome, outcome_of_error
from wfcore_adapters.stores.port import Lock

SendWebhook: TypeAlias = Callable[[CallWebhook], Outcome]
SendEmail: TypeAlias = Callable[[SendMail, Step], Outcome]


_Span: TypeAlias = AbstractContextManager[Callable[[Outcome], Outcome]]
_NO_SPAN: _Span = nullcontext(lambda outcome: outcome)


_PERFORMING: ContextVar[ClaimedJob] = ContextVar("wfcore_job")
_LONGEST_ROLLOUT = HOUR
_LEFT_FOR = timedelta(seconds=10)
_DEAD_CHILD_PAUSE = timedelta(minutes=10)
_START_TRIES_SECONDS = 5
_START_PAUSE_SECONDS = 0.05


class Performers:
    def __init__(
        self,
        runtime: Runtime,
        context: ContextFactory | None,
        webhook: SendWebhook,
        mail: SendEmail,
        transaction: TransactionFactory | None,
    ) -> None:
        self.transactions = Transactions(runtime, transaction, context)
        self.handlers = runtime.handlers
        self._accepted: dict[HandlerCall, bool] = {}
        self._runtime = runtime
        self._context = context
        self._webhook = webhook
        self._mail = mail

    def add(self, handlers: Mapping[str, Handler]) -> None:
        self.handlers.update(handlers)
        self._accepted = {}

    def accepts(self, call: HandlerCall) -> bool:
        """In a rolling deploy, an action with other params is left to a worker whose handler takes them."""
        accepted = self._accepted
        if call not in accepted:
            handler = self.handlers.get(call.handler)
            accepted[call] = handler is not None and (
                call.params is None or not handler.misfits(call.params, call.offered)
            )
        return accepted[call]

    def handler_for(self, name: str, function: Callable[..., object]) -> Handler:
        if self._context and callable(function):
            function = in_context(partial(_unless_entered, self._context), function, self._refuse_if_unwanted)
        return Handler(name, function, self._runtime.limits)

    def _refuse_if_unwanted(self) -> None:
        job = _PERFORMING.get(None)
        if job and not is_transactional(job.work) and not is_still_wanted(self._runtime, job):
            raise NotBegun("Nothing was done, because the action's time ran out in around_handler", 0)

    def make_attachment(self, attachment: Attachment, step: Step) -> bytes | str:
        return self.handlers[attachment.handler].make_file(attachment.params, step)

    def is_async(self, job: ClaimedJob) -> bool:
        work = job.work
        if type(work) is CallHandler:
            return self.handlers[work.handler].is_async and not work.transactional
        return type(work) is Notice and any(map(is_async, self._runtime.subscribers.get(work.channel, ())))

    def perform(self, job: ClaimedJob) -> Outcome:
        work, row = job.work, job.instance
        if isinstance(work, Notice):
            return self._delivered(work, [self._notify(each, work) for each in self._subscribers(work)])
        assert row is not None
        _PERFORMING.set(job)
        token = CURRENT_STEP.set(partial(self._step, job, row, work))
        try:
            with self._span(job, row, work) as ended:
                return ended(self._to_report(job, row, self._perform(job, row, work)))
        finally:
            CURRENT_STEP.reset(token)

    async def perform_async(self, job: ClaimedJob) -> Outcome:
        work, row = job.work, job.instance
        if isinstance(work, Notice):
            return await self._deliver_async(work)
        assert row is not None
        assert isinstance(work, CallHandler)
        _PERFORMING.set(job)
        CURRENT_STEP.set(partial(self._step, job, row, work))
        handler = self.handlers[work.handler]
        with self._span(job, row, work) as ended:
            try:
                step = self._step(job, row, work) if handler.wants_step else None
            except Fail as error:
                outcome: Outcome = outcome_of_error(work.id, error)
            else:
                outcome = await handler.perform_async(work, step, partial(_keep_traceback, job))
            return ended(self._to_report(job, row, outcome))

    def _span(self, job: ClaimedJob, row: InstanceRow, action: Action) -> _Span:
        if telemetry := self._runtime.telemetry:
            started_in = (origin_of(row) or Origin()).traceparent
            return telemetry.action(row.workflow, row.id, action, started_in, partial(self._masker, job))
        return _NO_SPAN

    def _perform(self, job: ClaimedJob, row: InstanceRow, action: Action) -> Outcome:
        try:
            if isinstance(action, CallHandler):
                if action.transactional:
                    return self._call_in_transaction(job, row, action)
                handler = self.handlers[action.handler]
                step = self._step(job, row, action) if handler.wants_step else None
                return handler.perform(action, step, partial(_keep_traceback, job))
            if isinstance(action, StartWorkflow):
                return self._start(job, action, row)
            timeout = _with_time_to_report(action.timeout)
            if isinstance(action, CallWebhook):
                action = telemetry.traced(action) if (telemetry := self._runtime.telemetry) else action
                return checked_outcome(action.id, self._webhook(evolve(action, timeout=timeout)))
            return checked_outcome(
                action.id, self._mail(evolve(action, timeout=timeout), self._step(job, row, action))
            )
        except BaseException as error:
            outcome = outcome_of_error(action.id, error)
            if isinstance(outcome, Failed) and not isinstance(error, Fail):
                # A host's performer that raises, say on a read timeout, may well have sent its request.
                _keep_traceback(job, error)
                return evolve(outcome, unknown=True)
            return outcome

    def _call_in_transaction(self, job: ClaimedJob, row: InstanceRow, call: CallHandler) -> Outcome:
        handler, step = self.handlers[call.handler], _step_of(row, call)
        if handler.is_async:  # The checker has not seen a workflow that another process deployed.
            return Failed(call.id, async_refusal(call.handler), "configuration")

        def run(connection: Callable[[], object]) -> Outcome:
            linked(step, JobLink(self._runtime, job, connection))
            CURRENT_STEP.set(lambda: step)
            outcome = handler.perform(call, step, partial(_keep_traceback, job))
            return self._to_report(job, row, outcome) if isinstance(outcome, Succeeded) else outcome

        return self.transactions.perform(job, call, run)

    def _step(self, job: ClaimedJob, row: InstanceRow, action: Action) -> Step:
        return linked(_step_of(row, action), JobLink(self._runtime, job))

    def _to_report(self, job: ClaimedJob, row: InstanceRow, outcome: Outcome) -> Outcome:
        if isinstance(outcome, Succeeded) and not outcome.message:
            return outcome
        # An `on_close` handler that fails only leaves its task open.
        misfit = (
            isinstance(outcome, Failed)
            and outcome.code == "bad_param"
            and not getattr(job.work, "offered", None)
        )
        if misfit and self._is_being_replaced(row):
            return GivenBack(outcome.id, "Left for a worker with the newer handler", _LEFT_FOR)
        secrets, definition = self._runtime.secrets, self._runtime.catalog.loaded[row.version]
        hide = partial(secrets.hide, definition)
        job.traceback = hide(job.traceback)
        if isinstance(outcome, Failed):
            return evolve(
                outcome, message=hide(outcome.message), code=secrets.hide_in_code(definition, outcome.code)
            )
        message = hide(outcome.message)
        return outcome if message == outcome.message else evolve(outcome, message=message)

    def _is_being_replaced(self, row: InstanceRow) -> bool:
        """Whether the instance runs a version that has lately replaced this engine's own file."""
        own = self._runtime.catalog.own.get(row.workflow)
        if own is None or own.version == row.version:
            return False
        with suppress(StoreError):
            age = self._runtime.read(
                lambda commit: commit.repo.time_as_newest(row.workflow, row.version, commit.time)
            )
            return age is not None and age < _LONGEST_ROLLOUT
        return True

    def _masker(self, job: ClaimedJob) -> Masker | None:
        """Masking needs the state. If that is not in memory, a span goes without its text rather than wait."""
        cached = self._runtime.cache.get().get(job.key[0])
        state = cached.stored.state if cached else None
        return masker(self._runtime.catalog.loaded[state.version], state, job.key[1]) if state else None

    def _start(self, job: ClaimedJob, action: StartWorkflow, row: InstanceRow) -> Outcome:
        """In real time it keeps trying for a while, and then it goes back."""
        parent = _origin(row)
        origin = Origin(f"instance:{row.id}", parent.labels, traceparent=parent.traceparent)
        start = partial(children.start, action=action, parent_id=row.id, origin=origin)
        until, in_doubt = min(job.launched_at + _START_TRIES_SECONDS, job.begin_by), False
        pause = _START_PAUSE_SECONDS
        while True:
            try:
                return self._runtime.short_command(start)
            except StoreError as error:
                may_pass = isinstance(error, StoreFailed) and error.failure.transient
                in_doubt |= isinstance(error, StoreFailed) and error.failure.in_doubt
                if not may_pass or time.monotonic() >= until:
                    if may_pass and not in_doubt:
                        return not_begun(job, f"the store failed: {error}")
                    # As with a lost worker, it may have happened.
                    return Lost(action.id, "worker_lost", str(error))
            except Unprocessable as fault:
                if not action.wait:
                    return outcome_of_error(action.id, fault)
                return Postponed(action.id, f"Its child is a dead letter: {fault}", _DEAD_CHILD_PAUSE)
            except WfcoreError as error:
                return outcome_of_error(action.id, error)
            time.sleep(pause)
            pause = min(2 * pause, 1)

    # Notices

    def _subscribers(self, notice: Notice) -> list[Callable[[Notice], Any]]:
        if action := notice.wakes:
            return [lambda _: self._runtime.short_command(partial(children.wake_parent, action=action))]
        subscribers = self._runtime.subscribers.get(notice.kind, [])
        return [in_context(self._context, each) for each in subscribers] if self._context else subscribers

    def _notify(self, subscriber: Callable[[Notice], Any], notice: Notice) -> str | None:
        """Returns why it failed, if it did."""
        try:
            result = subscriber(notice)
            if inspect.iscoroutine(result):
                import asyncio

                asyncio.run(result)
        except BaseException as error:
            return self._failure(notice, error)
        return None

    async def _deliver_async(self, notice: Notice) -> Outcome:
        import asyncio

        failures: list[str | None] = []
        try:
            for subscriber in self._subscribers(notice):
                try:
                    if is_async(subscriber):
                        await subscriber(notice)
                    else:
                        failures.append(await asyncio.to_thread(self._notify, subscriber, notice))
                except (Exception, SystemExit) as error:
                    failures.append(await asyncio.to_thread(self._failure, notice, error))
        except asyncio.CancelledError:
            failures.append("it was cancelled")
        return self._delivered(notice, failures)

    def _failure(self, notice: Notice, error: BaseException) -> str:
        """A subscriber can read the instance, so its error may quote a sensitive input."""
        name, text = type(error).__name__, outcome_of_error(notice.id, error).message
        try:
            live = self._runtime.read(lambda commit: commit.one(notice.instance_id, Lock.NONE))
        except WfcoreError:
            return name
        text = masker(live.definition, live.state).text(self._runtime.secrets.hide(live.definition, text))
        return shorten(f"{name}: {text}")

    def _delivered(self, notice: Notice, failures: list[str | None]) -> Outcome:
        outcome: Outcome = Succeeded(notice.id)
        for failure in filter(None, failures):
            log.warning(
                "a subscriber failed on %s for %s: %s", notice.kind, notice.subject, printable(failure)
            )
            outcome = Failed(notice.id, failure)
        return outcome


def _unless_entered(around_handler: ContextFactory) -> Manager:
    """For a transactional call it has been entered already, around the transaction."""
    job = _PERFORMING.get(None)
    return nullcontext() if job and is_transactional(job.work) else around_handler()


def _origin(row: InstanceRow) -> Origin:
    origin = origin_of(row)
    if origin is None:  # Without its labels, a handler could act for the wrong tenant.
        raise Fail("the instance's stored actor and labels cannot be read", "damaged")
    return origin


def _step_of(row: InstanceRow, action: Action) -> Step:
    place = row.id, row.workflow, row.ref, _origin(row).labels, action.task
    return Step(*place, action.attempt, action.idempotency_key, details=action.details)


def _with_time_to_report(timeout: timedelta) -> timedelta:
    """A performer that gives up first can still say that nothing was sent, which spares a review."""
    return timeout - min(timeout / 20, timedelta(seconds=1))


def _keep_traceback(job: ClaimedJob, error: BaseException) -> None:
    """It is logged with the outcome, where the instance's sensitive inputs are known."""
    import traceback

    job.traceback = "".join(traceback.format_exception(error)).rstrip()

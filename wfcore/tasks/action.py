"""What all actions share: asking, and judging the outcome. `doubts` takes over where that is unknown."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import partial
from typing import Any, ClassVar, Generic, TypeAlias, cast

from attrs import evolve, fields, fields_dict, frozen

from wfcore.checking import handlers, types
from wfcore.checking.flow import Flow
from wfcore.checking.handlers import Outputs
from wfcore.checking.types import Type
from wfcore.definition import Body
from wfcore.effects import Action, UpdateReviewEntry
from wfcore.events import Failed, Outcome, Postponed, Succeeded
from wfcore.expressions import Expression, ExpressionError, Scopes
from wfcore.history import Kind
from wfcore.interpreter import asking, errors, outputs, withdrawal
from wfcore.interpreter.asking import R
from wfcore.interpreter.run import Run
from wfcore.parsing import ONE_TASK, TASK, Element, Reader, reads, shape
from wfcore.repeats import Verdict, verdict_of
from wfcore.state import Frame, TaskStatus
from wfcore.tasks import verifying
from wfcore.tasks.compensate import owe
from wfcore.tasks.doubts import DoubtingTask, read_inner
from wfcore.tasks.keys import trace_key
from wfcore.values import BadValue
from wfcore.values.times import Micros, delay_of, micros_in, to_timedelta

ACTION = TASK.extended(
    "timeout? idempotent?=true|false queue? queue_key? into? sensitive?=true|false",
    expect=("?", shape("test")),
    verify=("?", shape("test", task=ONE_TASK)),
    undo=("?", shape(task=ONE_TASK)),
)

EffectHead: TypeAlias = tuple[str, str, tuple[int, ...], int, str, timedelta, str | None]
"""The fields that every action's effect begins with."""


def _timeout(reader: Reader, element: Element) -> timedelta:
    return to_timedelta(reader.duration(element, "timeout", positive=True) or asking.DEFAULT_TIMEOUT)


@frozen(kw_only=True)
class ActionTask(DoubtingTask, Generic[R]):
    """A type of action says how to `render` its request, and which `effect` carries that."""

    live_status = TaskStatus.EXECUTING
    output_types: ClassVar[Mapping[str, Type]] = {}
    """By their suffixes."""
    may_lend_request: ClassVar[bool] = False

    timeout: timedelta = reads(_timeout)
    expect: Expression | None = reads(Reader.child_expression, "expect", "test")
    undo: DoubtingTask | None = reads(read_inner, "undo")

    @property
    def repeats(self) -> bool:
        return self.expect is not None or self.is_check or self.is_undo

    @property
    def only_reads(self) -> bool:
        return False

    def render(self, scopes: Scopes, now: datetime) -> R:
        """What is sent. It is stored, so it holds only plain values."""
        raise NotImplementedError

    def effect(self, head: EffectHead, request: R) -> Action:
        raise NotImplementedError

    def with_secrets(self, run: Run, frame: Frame, effect: Action) -> Action:
        """For a target that can be told what is sensitive."""
        return effect

    def only_accepted(self, outcome: Succeeded) -> bool:
        """Whether the target has only promised to do the work."""
        return False

    def bodies(self) -> list[Body]:
        inner = (("verify", self.check, "if unknown"), ("undo", self.undo, "undo"))
        return [Body(slot, (task,), caption) for slot, task, caption in inner if task]

    def used_on_entry(self) -> Mapping[str, object]:
        own = (each.name for each in fields(type(self)) if each.name not in fields_dict(ActionTask))
        return {"request": [getattr(self, name) for name in own], "queue_key": self.queue_key}

    def action_timeout(self) -> Micros:
        return micros_in(self.timeout)

    # Checking

    def trace_request(self, flow: Flow) -> None:
        raise NotImplementedError

    def possible_outputs(self, flow: Flow) -> list[Outputs]:
        """For a type whose outputs are named after it."""
        if self.into:
            return [Outputs({self.into: types.record(self.output_types)})]
        return [Outputs({f"{self.id}_{name}": each for name, each in self.output_types.items()})]

    def trace(self, flow: Flow) -> None:
        scope, possible, check = (
            flow.scope,
            self.possible_outputs(flow),
            cast("ActionTask[Any] | None", self.check),
        )

        def after_a_check() -> None:
            if check:
                handlers.give_one_of(flow, check, check.possible_outputs(flow), perhaps=True)

        def render() -> None:
            self.trace_request(flow)
            trace_key(flow, self.queue_key, "queue_key")

        def ask() -> None:
            """A later attempt sees what an earlier one was refused for, and what its check gave."""
            if self.expect:
                handlers.give_one_of(flow, self, possible, perhaps=True)
            after_a_check()
            render()
            handlers.set_aside(flow, self, possible)

        if self.expect or check:
            scope.path(ask)
        else:
            render()
        handlers.set_aside(flow, self, possible)

        def answered() -> None:
            handlers.give_one_of(flow, self, possible)
            if self.expect:
                scope.follow(flow.test(self.expect)[0])

        if check and (found := self.found):
            by_check = scope.path(partial(flow.task, check), lambda: scope.follow(flow.test(found)[0]))
            scope.follow(scope.path(after_a_check, answered), by_check)
        else:
            answered()
        self.trace_confirmed(flow)

    def trace_confirmed(self, flow: Flow) -> None:
        if self.undo:
            with flow.scope.logging() as written:
                flow.scope.path(partial(flow.task, self.undo))
            flow.note_undone(written)

    # Asking

    def _ask(self, run: Run, frame: Frame) -> None:
        if run.held and not self.is_safe_after_restore and not (frame.attempts and frame.attempts.held):
            self._hold(run, frame)
            return
        if frame.carried and frame.attempts and self.only_reads:  # A restart is there to read afresh.
            frame.attempts = evolve(frame.attempts, taken=False)
        place = frame.undo.place if frame.undo else "" if self.is_check else asking.place(run, frame, self.id)
        queue = (self._guarded(run, frame) or self).queue if self.is_check else self.queue
        queue_key = frame.attempts.queue_key if queue and frame.attempts else None

        lent = run.lends_params and self.may_lend_request

        def render(now: datetime) -> R:
            """A request that is sent again as it was is not rendered, and so keeps its queue's key."""
            nonlocal queue_key
            request = self._request(run, frame, now)
            queue_key = queue and self._queue_key_for(run, frame, now)
            return request

        try:
            action, number, key, request = asking.ask(run, frame, render, place, lent)
        except ExpressionError as problem:
            self._failed(run, frame, errors.error_from(run, frame, problem))
            return
        if self.check and frame.attempts and not (frame.attempts.question or frame.undo):
            frame.attempts = evolve(frame.attempts, question=self.question(run, frame))
        if queue and frame.attempts and frame.attempts.queue_key != queue_key:
            frame.attempts = evolve(frame.attempts, queue_key=queue_key)
        effect = self.effect((action, self.id, frame.item, number, key, self.timeout, queue), request)
        after_loss = frame.attempts is not None and frame.attempts.follows_lost_worker
        if self.idempotent or after_loss or queue_key:
            effect = evolve(effect, safe=self.idempotent, after_loss=after_loss, queue_key=queue_key)
        run.effects.append(asking.with_details(frame, self.with_secrets(run, frame, effect)))
        if not (frame.attempts and frame.attempts.postponements):
            run.log(Kind.STARTED, frame)

    def on_due(self, run: Run, frame: Frame) -> None:
        run.schedule(frame)

    def _request(self, run: Run, frame: Frame, now: datetime) -> R:
        if undo := frame.undo:
            if undo.request is not None:
                return cast(R, undo.request)
            # Today's variables may belong to another round or item, so only a reviewer's correction is trusted.
            if not (frame.attempts and frame.attempts.entry and undo.corrections != run.corrections):
                raise ExpressionError(undo.problem)
        if self.is_check:
            return cast(R, verifying.request(run, run.peek(frame.parent), self.render, now))
        return self.render(outputs.seen_by(run, frame), now)

    # Outcomes

    def on_outcome(self, run: Run, frame: Frame, outcome: Outcome) -> None:
        if frame.attempts and frame.attempts.digest:  # Format 1 left earlier outputs in place when it asked.
            outputs.set_aside(run, frame, self)
        outcome = self.judge(run, outcome)
        if isinstance(outcome, Succeeded):
            self._answered(run, frame, outcome)
        elif isinstance(outcome, Postponed):
            frame.due = asking.postpone(run, frame, outcome)
            if frame.withdrawn:
                withdrawal.reported(run, frame)
        else:
            error = errors.failure_of(run, frame, outcome)
            wait = delay_of(outcome.retry_after) if isinstance(outcome, Failed) else 0
            if verdict_of(outcome) is Verdict.REFUSED:
                self._failed(run, frame, error, wait)
            else:
                if outcome.code == "worker_lost" and frame.attempts and not frame.attempts.doubt:
                    frame.attempts = evolve(frame.attempts, lost=outcome.id)
                self._lost(run, frame, error, wait)

    def _answered(self, run: Run, frame: Frame, outcome: Succeeded) -> None:
        try:
            given = asking.merge_outputs(run, frame, outcome)
            agreed = self.expect is None or self.expect.holds(run.scopes(frame), run.now)
        except (BadValue, ExpressionError) as problem:
            # It has taken effect, and nobody knows with what result.
            self._lost(run, frame, errors.error_from(run, frame, problem), 0)
            return
        if self.expect and not agreed:
            message = f"The result is not as agreed: {self.expect.source} does not hold"
            self._failed(run, frame, errors.task_error(run, frame, "unexpected_result", message))
            return
        if self.is_check:
            run.log(Kind.SUCCEEDED, frame, outcome.message)
            self._report_check(run, frame, list(given))
            return
        attempts = frame.attempts
        if attempts and attempts.entry and self.expect is None and self.only_accepted(outcome):
            run.effects.append(UpdateReviewEntry(attempts.entry, "accepted"))
            frame.attempts = evolve(attempts, entry=None)
        self._succeeded(run, frame, outcome.message)

    def _succeeded(self, run: Run, frame: Frame, message: str) -> None:
        frame.last_step, frame.undo = run.label(frame) if frame.item else self.id, None
        if self.undo:
            owe(run, frame, self.undo)
        run.succeed(frame, message)

    def on_confirm(self, run: Run, frame: Frame) -> None:
        self._succeeded(run, frame, "Confirmed by a reviewer")

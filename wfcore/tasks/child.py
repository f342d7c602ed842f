"""`start` with `wait="true"`: a child, whose end is the task's outcome.

The action starts the child or finds it, and reports how it stands. While the child runs no action is out, so it
holds no worker. A `Wake`, the timeout or a withdrawal asks again, the last two with the word to cancel the child.
"""

from collections.abc import Mapping
from datetime import timedelta
from functools import partial
from types import MappingProxyType

from attrs import evolve, frozen

from wfcore.checking import types
from wfcore.checking.flow import Flow
from wfcore.checking.handlers import Outputs
from wfcore.effects import StartWorkflow, UpdateReviewEntry
from wfcore.events import Failed, Outcome, Postponed, Succeeded
from wfcore.history import Kind
from wfcore.interpreter import asking, entries, errors
from wfcore.interpreter.behaviour import ACCEPTED, Acceptance
from wfcore.interpreter.run import Run
from wfcore.parsing import Element, Reader, reads
from wfcore.parsing.reader import Readable
from wfcore.state import NO_ATTEMPTS, Frame, Notes, Phase, TaskError, TaskStatus
from wfcore.tasks.action import EffectHead
from wfcore.tasks.start import StartRequest, StartTask
from wfcore.values.times import Micros, duration_text, to_timedelta


@frozen
class Awaiting(Notes):
    """For as long as a child may be running. `child` is None until an attempt has reported it."""

    child: str | None
    expires: Micros | None = None
    cancel: str | None = None  # Why it is to be cancelled.
    cancelled: bool = False
    woken: bool = False  # Since the attempt that is out was asked for, whose answer may thus be out of date.

    @property
    def winds_up(self) -> bool:
        return self.cancel is not None


def _awaiting(frame: Frame) -> Awaiting | None:
    return frame.notes if isinstance(frame.notes, Awaiting) else None


@frozen(kw_only=True)
class ChildTask(StartTask):
    notes_type = Awaiting
    output_types = MappingProxyType({"instance": types.TEXT, "status": types.TEXT, "result": types.ANY})
    output_suffixes = tuple(output_types)

    timeout: timedelta = reads(lambda *_: to_timedelta(asking.DEFAULT_TIMEOUT))
    """Of one attempt. The attribute is the child's `time_allowed`."""
    time_allowed: Micros | None = reads(Reader.duration, "timeout", positive=True)

    @classmethod
    def variant(cls, element: Element) -> type[Readable]:
        return cls if element.get("wait").strip() == "true" else StartTask

    def check_form(self, element: Element, reader: Reader) -> None:
        super().check_form(element, reader)
        if verify := element.one("verify"):
            reader.problem(
                verify, "a start that waits needs no <verify>: the engine knows what became of its child"
            )

    def signature(self) -> object:
        return "waits"

    def used_on_entry(self) -> Mapping[str, object]:
        request = [self.workflow, self.ref, self.params]
        return {"request": request, "timeout": self.time_allowed, "queue_key": self.queue_key}

    def possible_outputs(self, flow: Flow) -> list[Outputs]:
        if self.is_check:
            flow.site(self.at).fault("a <verify> cannot wait for a child", certain=True)
        return [Outputs({self.into: types.ANY})] if self.into else super().possible_outputs(flow)

    def status(self, frame: Frame) -> TaskStatus | None:
        notes = _awaiting(frame)
        may_run = not notes.cancelled if notes else frame.timeout_at is not None
        if may_run and frame.withdrawn:
            return None  # Or a timer's timeout would drop it, and leave the child running.
        return TaskStatus.WAITING if notes and notes.child else TaskStatus.EXECUTING

    # Asking

    def effect(self, head: EffectHead, request: StartRequest) -> StartWorkflow:
        return evolve(super().effect(head, request), wait=True)

    def _ask(self, run: Run, frame: Frame) -> None:
        notes = _awaiting(frame)
        if notes:  # The request stays as it is: no correction reaches a child that runs.
            attempts, frame.due = frame.attempts or NO_ATTEMPTS, None
            frame.attempts = evolve(
                attempts, corrections=run.corrections, postponements=attempts.postponements or 1
            )
        if notes is None or not (notes.child or notes.cancel):
            super()._ask(run, frame)
            return
        if notes.expires is not None and notes.expires <= run.time and not notes.cancel:
            notes = evolve(notes, cancel=f"{run.label(frame)} of {run.state.id} has timed out")
        frame.notes = evolve(notes, woken=False)
        action, number, key, request = asking.ask(run, frame, partial(self._request, run, frame))
        # Outside its queue, which limits starts and must not hold an end back.
        look = self.effect((action, self.id, frame.item, number, key, self.timeout, None), request)
        run.effects.append(evolve(look, safe=True, child=notes.child, cancel=notes.cancel))

    def on_wake(self, run: Run, frame: Frame) -> Acceptance:
        if frame.phase is Phase.RUNNING:
            frame = run.edit(frame.id)
            if frame.action:
                frame.notes = evolve(_awaiting(frame) or Awaiting(None), woken=True)
            elif _awaiting(frame):
                self._ask(run, frame)
        return ACCEPTED

    def on_due(self, run: Run, frame: Frame) -> None:
        if _awaiting(frame):
            self._ask(run, frame)
        else:
            super().on_due(run, frame)

    def on_hold(self, run: Run, frame: Frame) -> None:
        """A child that is known was restored with its parent."""
        if not ((notes := _awaiting(frame)) and (notes.child or notes.cancel)):
            super().on_hold(run, frame)

    # Outcomes

    def on_outcome(self, run: Run, frame: Frame, outcome: Outcome) -> None:
        notes = _awaiting(frame)
        if isinstance(outcome, Succeeded) and f"{self.id}_status" not in outcome.outputs:
            self._runs(run, frame, notes or Awaiting(None), outcome)
        elif isinstance(outcome, Succeeded | Failed):
            self._ended(run, frame, notes, outcome)
        elif frame.withdrawn and (notes or not isinstance(outcome, Postponed)):
            frame.notes = self._to_cancel(run, frame, notes or Awaiting(None))
            frame.due = asking.postpone(
                run, frame, outcome if isinstance(outcome, Postponed) else Postponed(outcome.id)
            )
        else:
            if not isinstance(outcome, Postponed):  # It was lost, perhaps after the child had started.
                frame.notes = notes or Awaiting(None)
            super().on_outcome(run, frame, outcome)

    def _runs(self, run: Run, frame: Frame, notes: Awaiting, outcome: Succeeded) -> None:
        if notes.child is None:
            run.log(Kind.NOTE, frame, outcome.message)
            expires = None if self.time_allowed is None else run.time + self.time_allowed
            notes = evolve(notes, child=str(outcome.outputs.get(f"{self.id}_instance")), expires=expires)
        frame.attempts = evolve(
            (frame.attempts or NO_ATTEMPTS).without_doubt(), losses=0, postponements=0, lost=None
        )
        frame.notes = notes = evolve(notes, cancelled=notes.cancel is not None)
        if frame.withdrawn and not notes.cancelled:
            frame.notes = self._to_cancel(run, frame, notes)
            self._ask(run, frame)
        elif notes.woken:
            self._ask(run, frame)
        elif not notes.cancelled:
            frame.due = notes.expires

    def _ended(self, run: Run, frame: Frame, notes: Awaiting | None, outcome: Succeeded | Failed) -> None:
        frame.notes = None
        frame.attempts = evolve((frame.attempts or NO_ATTEMPTS).without_doubt(), postponements=0)
        if isinstance(outcome, Succeeded):
            if self.into:
                result = f"{self.id}_result"
                outcome = evolve(outcome, outputs={result: outcome.outputs.get(result)})
            self._answered(run, frame, outcome)
            return
        error = errors.failure_of(run, frame, outcome)
        if notes and notes.cancel and not frame.withdrawn:
            late = f"The child did not finish within {duration_text(self.time_allowed or 0)}. {error.message}"
            error = errors.task_error(run, frame, "timeout", late)
        if outcome.unknown:  # What a child has left in doubt, another would do again.
            frame.attempts = evolve(frame.attempts, unknown=error)
        self._failed(run, frame, error)

    def _failed(self, run: Run, frame: Frame, error: TaskError, wait: Micros = 0) -> None:
        attempts = frame.attempts
        if attempts and not (
            attempts.doubt or _awaiting(frame)
        ):  # A new request has a new key, and so a new child.
            frame.attempts = evolve(attempts, request=None, taken=False)
        super()._failed(run, frame, error, wait)

    # Withdrawal

    def _to_cancel(self, run: Run, frame: Frame, notes: Awaiting) -> Awaiting:
        return evolve(notes, cancel=notes.cancel or f"{run.label(frame)} of {run.state.id} was withdrawn")

    def outlasts_withdrawal(self, frame: Frame) -> bool:
        return _awaiting(frame) is not None

    def interrupt(self, run: Run, frame: Frame, error: TaskError | None) -> None:
        notes = _awaiting(frame)
        if error:  # The timer's next attempt goes on with the same child.
            frame.notes = notes or (None if frame.timeout_at is None else Awaiting(None))
        elif notes and frame.timeout_at is None:
            if frame.phase is Phase.ERROR:
                entries.unpark(run, frame, by_reviewer=False)
            if frame.attempts and frame.attempts.entry:
                run.effects.append(UpdateReviewEntry(frame.attempts.entry, "withdrawn"))
                frame.attempts = evolve(frame.attempts, entry=None)
            run.drop_action(frame)
            frame.phase, frame.notes = Phase.RUNNING, self._to_cancel(run, frame, notes)
            self._ask(run, frame)

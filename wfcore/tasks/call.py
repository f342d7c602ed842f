"""`call`: one of the host's handlers.

What a transactional one writes commits only with its success. So however else it ends, it has done nothing.
"""

from datetime import datetime, timedelta

from attrs import evolve, frozen

from wfcore.checking import handlers
from wfcore.checking.flow import Flow
from wfcore.checking.needs import async_refusal
from wfcore.definition import Named
from wfcore.effects import WAIT_FOR_TRANSACTION, CallHandler
from wfcore.events import Outcome
from wfcore.expressions import Scopes
from wfcore.history import Kind
from wfcore.interpreter.asking import DEFAULT_TIMEOUT
from wfcore.interpreter.behaviour import NOT_CURRENT, Acceptance
from wfcore.interpreter.run import Run
from wfcore.parsing import NAMED_TEXT, Element, Reader, reads
from wfcore.state import NO_ATTEMPTS, Frame, TaskError
from wfcore.tasks.action import ACTION, ActionTask, EffectHead
from wfcore.tasks.base import evaluate_all
from wfcore.tasks.doubts import read_idempotent
from wfcore.values import Variables
from wfcore.values.times import SECOND, Micros, micros_in, to_timedelta

# It holds locks for that long: on SQLite, the one that every writer needs.
_TRANSACTION_TIMEOUT = 10 * SECOND
# From its third attempt on it runs alone, so only a handler that kills its own worker gets this far.
_MOST_LOSSES_IN_A_ROW = 10


def _timeout(reader: Reader, element: Element) -> timedelta:
    default = _TRANSACTION_TIMEOUT if reader.flag(element, "transactional") else DEFAULT_TIMEOUT
    return to_timedelta(reader.duration(element, "timeout", positive=True) or default)


def _is_safe_to_repeat(reader: Reader, element: Element) -> bool:
    return reader.flag(element, "transactional") or read_idempotent(reader, element)


@frozen(kw_only=True)
class CallTask(ActionTask[Variables]):
    type = "call"
    shape = ACTION.extended("handler transactional?=true|false", param=("*", NAMED_TEXT))
    output_suffixes = ("result",)
    may_lend_request = True

    handler: str = reads(Reader.uses_handler, "handler")
    params: Named = reads(Reader.params)
    transactional: bool = reads(Reader.flag, "transactional")
    timeout: timedelta = reads(_timeout)
    idempotent: bool = reads(_is_safe_to_repeat)

    def check_form(self, element: Element, reader: Reader) -> None:
        if self.transactional and (verify := element.one("verify")):
            reader.problem(
                verify, "a transactional call never has an unknown outcome, so it needs no <verify>"
            )

    def target(self) -> object:
        return self.handler

    def action_timeout(self) -> Micros:
        return micros_in(self.timeout + WAIT_FOR_TRANSACTION if self.transactional else self.timeout)

    def trace_request(self, flow: Flow) -> None:
        handlers.trace_params(flow, self.handler, self.params)
        if self.transactional and self.is_check:
            flow.site(self.at).fault("a check only reads, so it cannot be transactional", certain=True)
        signature = flow.host.handlers.get(self.handler)
        if self.transactional and signature and signature.is_async:
            flow.site(self.at).fault(async_refusal(self.handler), certain=True)

    def possible_outputs(self, flow: Flow) -> list[handlers.Outputs]:
        return handlers.outputs_of(self, handlers.result_of(flow, self.handler))

    def render(self, scopes: Scopes, now: datetime) -> Variables:
        return evaluate_all(self.params, scopes, now) if self.params else {}

    def effect(self, head: EffectHead, request: Variables) -> CallHandler:
        return CallHandler(
            *head, self.handler, request, whole=self.into is not None, transactional=self.transactional
        )

    def on_late_outcome(self, run: Run, frame: Frame, outcome: Outcome) -> Acceptance:
        return NOT_CURRENT if self.transactional else super().on_late_outcome(run, frame, outcome)

    def _lost(self, run: Run, frame: Frame, error: TaskError, wait: Micros) -> None:
        attempts = frame.attempts or NO_ATTEMPTS
        if not self.transactional:
            super()._lost(run, frame, error, wait)
        elif error.code == "worker_lost" and attempts.losses < _MOST_LOSSES_IN_A_ROW and not frame.withdrawn:
            run.log(Kind.NOTE, frame, f"{error.message}. Nothing was written, so it is repeated")
            frame.attempts = evolve(attempts, losses=attempts.losses + 1, number=attempts.number + 1)
            self._ask(run, frame)
        else:
            self._failed(run, frame, error, wait)

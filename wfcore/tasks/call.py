"""`call`: one of the host's handlers."""

from datetime import datetime

from attrs import frozen

from wfcore.checking import handlers
from wfcore.checking.flow import Flow
from wfcore.definition import Named
from wfcore.effects import CallHandler
from wfcore.expressions import Scopes
from wfcore.parsing import NAMED_TEXT, Reader, reads
from wfcore.tasks.action import ACTION, ActionTask, EffectHead
from wfcore.tasks.base import evaluate_all
from wfcore.values import Variables


@frozen(kw_only=True)
class CallTask(ActionTask[Variables]):
    type = "call"
    shape = ACTION.extended("handler", param=("*", NAMED_TEXT))
    output_suffixes = ("result",)

    handler: str = reads(Reader.uses_handler, "handler")
    params: Named = reads(Reader.params)

    def target(self) -> object:
        return self.handler

    def trace_request(self, flow: Flow) -> None:
        handlers.trace_params(flow, self.handler, self.params)

    def possible_outputs(self, flow: Flow) -> list[handlers.Outputs]:
        return handlers.outputs_of(self, handlers.result_of(flow, self.handler))

    def render(self, scopes: Scopes, now: datetime) -> Variables:
        return evaluate_all(self.params, scopes, now) if self.params else {}

    def effect(self, head: EffectHead, request: Variables) -> CallHandler:
        return CallHandler(*head, self.handler, request, whole=self.into is not None)

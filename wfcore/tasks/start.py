"""`start`: an independent instance of another workflow."""

from datetime import datetime
from typing import TypedDict

from attrs import frozen

from wfcore.definition import Named
from wfcore.effects import StartWorkflow
from wfcore.expressions import Scopes, Template
from wfcore.parsing import NAMED_TEXT, TEXT, Reader, reads
from wfcore.tasks.action import ACTION, ActionTask, EffectHead
from wfcore.tasks.base import evaluate_all
from wfcore.tasks.doubts import read_idempotent
from wfcore.values import Variables


class StartRequest(TypedDict):
    ref: str | None
    params: Variables


@frozen(kw_only=True)
class StartTask(ActionTask[StartRequest]):
    type = "start"
    shape = ACTION.extended("workflow", ref=("?", TEXT), param=("*", NAMED_TEXT))
    output_suffixes = ("instance",)

    idempotent: bool = reads(read_idempotent, harmless=True)
    workflow: str = reads(lambda reader, element: reader.word(element, "workflow") or "")
    ref: Template | None = reads(Reader.child_template, "ref")
    params: Named = reads(Reader.params)

    @property
    def is_safe_after_restore(self) -> bool:
        """Its key was in the store, and is lost with the instance that it started."""
        return self.is_check

    def target(self) -> object:
        return self.workflow

    def render(self, scopes: Scopes, now: datetime) -> StartRequest:
        ref = self.ref.text(scopes, now) if self.ref else None
        return {"ref": ref or None, "params": evaluate_all(self.params, scopes, now)}

    def effect(self, head: EffectHead, request: StartRequest) -> StartWorkflow:
        return StartWorkflow(*head, self.workflow, request["ref"], request["params"])

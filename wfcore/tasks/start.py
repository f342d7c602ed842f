"""`start`: an independent instance of another workflow."""

from datetime import datetime
from types import MappingProxyType
from typing import TypedDict

from attrs import evolve, frozen

from wfcore.checking import declared, types
from wfcore.checking.findings import Weight
from wfcore.checking.flow import Flow
from wfcore.definition import Definition, Named
from wfcore.effects import Action, StartWorkflow
from wfcore.expressions import Scopes, Template
from wfcore.interpreter.run import Run
from wfcore.parsing import NAMED_TEXT, TEXT, Reader, reads
from wfcore.state import Frame
from wfcore.tasks.action import ACTION, ActionTask, EffectHead
from wfcore.tasks.base import evaluate_all
from wfcore.tasks.doubts import read_idempotent
from wfcore.values import Variables
from wfcore.values.spelling import is_near_miss


class StartRequest(TypedDict):
    ref: str | None
    params: Variables


@frozen(kw_only=True)
class StartTask(ActionTask[StartRequest]):
    type = "start"
    shape = ACTION.extended("workflow wait?=true|false", ref=("?", TEXT), param=("*", NAMED_TEXT))
    output_types = MappingProxyType({"instance": types.TEXT})
    output_suffixes = tuple(output_types)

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

    def trace_request(self, flow: Flow) -> None:
        flow.value(self.ref)
        given, known, site = flow.values(self.params), flow.host.workflows, flow.site(self.at)
        child = flow.definition if self.workflow == flow.definition.id else known.get(self.workflow)
        if child:
            self._trace_inputs(flow, child, given)
        elif self.workflow not in known:
            others = (name for name in known if name != flow.definition.id)
            meant = next((name for name in others if is_near_miss(self.workflow, name)), None)
            weight = (
                Weight.MISTAKE if meant else Weight.DOUBT if flow.host.has_all_workflows else Weight.REMARK
            )
            hint = f"; did you mean {meant!r}?" if meant else flow.findings.hint(self.workflow, known)
            where = "" if meant or flow.host.has_all_workflows else " among these"
            site.report(weight, f"there is no workflow {self.workflow!r}{where}{hint}")

    def _trace_inputs(self, flow: Flow, child: Definition, given: dict[str, types.Type]) -> None:
        inputs = {each.name: each for each in child.inputs_for(given)}
        absent = [name for name in inputs if name not in given]
        for name, template in self.params:
            site = flow.site(template.at)
            if name in inputs:
                site.fit(given[name], declared.need_of(inputs[name]), name, f"the workflow {child.id!r}")
            elif child.strict or any(is_near_miss(name, each) for each in absent):
                site.report(
                    Weight.MISTAKE,
                    f"the workflow {child.id!r} has no input {name!r}{flow.findings.hint(name, absent)}",
                )
        for name in absent:
            if inputs[name].required:
                flow.site(self.at).report(
                    Weight.MISTAKE, f"the workflow {child.id!r} needs the input {name!r}"
                )

    def render(self, scopes: Scopes, now: datetime) -> StartRequest:
        ref = self.ref.text(scopes, now) if self.ref else None
        return {"ref": ref or None, "params": evaluate_all(self.params, scopes, now)}

    def effect(self, head: EffectHead, request: StartRequest) -> StartWorkflow:
        return StartWorkflow(*head, self.workflow, request["ref"], request["params"])

    def with_secrets(self, run: Run, frame: Frame, effect: Action) -> Action:
        assert isinstance(effect, StartWorkflow)
        return evolve(effect, sensitive=run.masker(frame).found_in(effect.params))

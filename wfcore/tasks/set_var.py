"""`set_var`: variables, all or nothing."""

from functools import partial

from attrs import frozen

from wfcore.checking.flow import Flow
from wfcore.definition import Named
from wfcore.expressions import ExpressionError, Scopes
from wfcore.interpreter import outputs
from wfcore.interpreter.run import Run
from wfcore.parsing import NAMED_TEXT, TASK, Element, Reader, reads
from wfcore.state import Frame
from wfcore.tasks.base import TaskType
from wfcore.values import BadValue, Value, Variables


def _variables(reader: Reader, element: Element) -> Named:
    return tuple(
        (reader.name(var, "name", variable=True), reader.template(var)) for var in element.all("var")
    )


def _new_in(run: Run, scopes: Scopes, name: str, value: Value) -> Value:
    return run.differences(value, next((scope[name] for scope in scopes if name in scope), None))[0]


@frozen(kw_only=True)
class SetVarTask(TaskType):
    type = "set_var"
    shape = TASK.extended(var=("+", NAMED_TEXT))

    variables: Named = reads(_variables)

    def trace(self, flow: Flow) -> None:
        for name, template in self.variables:
            flow.set({name: flow.value(template)}, template.at._replace(text_line=0))

    def enter(self, run: Run, frame: Frame) -> None:
        try:
            self._assign(run, frame, measures_all=False)
        except (BadValue, ExpressionError):
            # Which limit it meets first must not depend on what values share, which a reload changes.
            self._assign(run, frame, measures_all=True)
        run.succeed(frame)

    def _assign(self, run: Run, frame: Frame, *, measures_all: bool) -> None:
        values: Variables = {}
        scopes = run.scopes(frame)
        if len(self.variables) > 1:
            scopes = (values, *scopes)
        for name, template in self.variables:
            new_in = None if measures_all else partial(_new_in, run, scopes, name)
            values[name] = template.evaluate(scopes, run.now, new_in)
        run.assign(frame, values)
        outputs.disown(run, frame, values)

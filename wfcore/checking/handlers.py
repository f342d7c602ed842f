"""A handler's call within a walk: its params against its signature, and its result as outputs."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from wfcore.checking.flow import Flow
from wfcore.checking.types import ANY, MISSING, NULLS, OBJECTS, VALUES, Type, record
from wfcore.definition import Named, Task
from wfcore.problems import NOWHERE, Position


class Outputs(NamedTuple):
    """One set of outputs that a task may give. Unless it `is_complete`, there may be any others."""

    types: Mapping[str, Type]
    is_complete: bool = True


def trace_params(
    flow: Flow, handler: str, params: Named, offered: Mapping[str, Type] | None = None, at: Position = NOWHERE
) -> None:
    """`offered` are for the parameters of those names, if it has them."""
    signature = flow.host.handlers.get(handler)
    given = {
        name: (found, at) for name, found in (offered or {}).items() if signature and name in signature.params
    }
    given |= {name: (flow.value(template), template.at) for name, template in params}
    for name, (found, place) in given.items() if signature else ():
        if need := signature and signature.params.get(name, signature.others):
            flow.site(place).fit(found, need, name, f"the handler {handler!r}")


def result_of(flow: Flow, handler: str) -> Type:
    return signature.result if (signature := flow.host.handlers.get(handler)) else ANY


def outputs_of(task: Task, result: Type) -> list[Outputs]:
    """As `wfcore.replies.handler_returned` makes them."""
    if task.into:
        return [Outputs({task.into: result})]
    if result.is_unknown:
        return [Outputs({f"{task.id}_result": ANY}, is_complete=False)]
    found = [Outputs(variant.fields, variant.rest == MISSING) for variant in result.variants]
    if (other := result.only(VALUES - OBJECTS - NULLS)).kinds:
        found.append(Outputs({f"{task.id}_result": other}))
    return [*found, Outputs({})] if result.kinds & NULLS or not found else found


def give_one_of(flow: Flow, task: Task, possible: list[Outputs], *, perhaps: bool = False) -> None:
    def give(outputs: Outputs) -> None:
        if not outputs.is_complete:
            flow.give_unknown(task)
        flow.give(outputs.types, task.at, perhaps=perhaps)

    if len(possible) == 1:
        give(possible[0])
    elif flow.scope.live:
        flow.either(*(partial(give, each) for each in possible))


def give_own(flow: Flow, task: Task, by_suffix: Mapping[str, Type]) -> None:
    """As `wfcore.interpreter.outputs.give_own`."""
    given = {task.output(suffix): each for suffix, each in by_suffix.items()}
    flow.give({task.into: record(by_suffix)} if task.into and len(by_suffix) > 1 else given, task.at)


def set_aside(flow: Flow, task: Task, possible: list[Outputs]) -> None:
    """As the interpreter does once the task is entered."""
    flow.take_away(task.outputs)
    if flow.scope.repeats or task.repeats:
        names = {name for each in possible for name in each.types}
        flow.take_away(names | {task.into} if task.into else names, perhaps=True)

"""The task types. Each module holds one type's form, parsing and behaviour; a line here registers it."""

from collections.abc import Mapping
from types import MappingProxyType

from wfcore.definition import Task
from wfcore.tasks import (
    call,
    choice,
    compensate,
    email,
    endings,
    for_each,
    human,
    parallel,
    sequence,
    set_var,
    start,
    subflow,
    try_catch,
    wait,
    webhook,
    while_loop,
)

_REGISTRY: tuple[type[Task], ...] = (
    call.Call,
    webhook.Webhook,
    email.Email,
    start.Start,
    set_var.SetVar,
    sequence.Sequence,
    choice.Choice,
    while_loop.While,
    parallel.Parallel,
    for_each.ForEach,
    subflow.RunSubflow,
    endings.Return,
    endings.Stop,
    endings.Fail,
    compensate.Compensate,
    try_catch.TryCatch,
    wait.Wait,
    human.Human,
)

TASK_TYPES: Mapping[str, type[Task]] = MappingProxyType({task.type: task for task in _REGISTRY})

"""The language. Each module holds one task type: its fields, its form and its behaviour."""

from collections.abc import Mapping
from types import MappingProxyType

from returns.result import Result

from wfcore.definition import Definition
from wfcore.expressions.budget import bounds_for
from wfcore.parsing.reader import Reader
from wfcore.parsing.workflow import read_definition
from wfcore.problems import Problems
from wfcore.tasks.base import TaskType
from wfcore.tasks.call import CallTask
from wfcore.tasks.child import ChildTask
from wfcore.tasks.choice import ChoiceTask
from wfcore.tasks.compensate import CompensateTask
from wfcore.tasks.email import EmailTask
from wfcore.tasks.endings import FailTask, ReturnTask, StopTask
from wfcore.tasks.for_each import ForEachTask
from wfcore.tasks.human import PersonTask
from wfcore.tasks.jumps import BreakTask, ContinueTask
from wfcore.tasks.parallel import ParallelTask
from wfcore.tasks.reminders import with_reminders
from wfcore.tasks.root import RootTask
from wfcore.tasks.sequence import SequenceTask
from wfcore.tasks.set_var import SetVarTask
from wfcore.tasks.subflow import RunTask
from wfcore.tasks.try_catch import TryCatchTask
from wfcore.tasks.wait import WaitTask
from wfcore.tasks.webhook import WebhookTask
from wfcore.tasks.while_loop import WhileTask
from wfcore.values.limits import DEFAULT_LIMITS, Limits

_REGISTRY: tuple[type[TaskType], ...] = (
    CallTask, WebhookTask, EmailTask, ChildTask, SetVarTask, SequenceTask, ChoiceTask, WhileTask, ParallelTask,
    ForEachTask, RunTask, ReturnTask, StopTask, BreakTask, ContinueTask, FailTask, CompensateTask, TryCatchTask,
    WaitTask, PersonTask,
)  # fmt: skip

TASK_TYPES: Mapping[str, type[TaskType]] = MappingProxyType({task.type: task for task in _REGISTRY})


def parse(
    source: bytes | str, limits: Limits = DEFAULT_LIMITS, *, stored: bool = False
) -> Result[Definition, Problems]:
    """A definition from a file's content, or every problem in it, in the file's order.

    With `stored`, for a version that instances already run, it takes all that any earlier release took.
    """
    reader = Reader(TASK_TYPES, with_reminders, bounds_for(limits), stored=stored)
    return read_definition(source, limits, reader, RootTask)

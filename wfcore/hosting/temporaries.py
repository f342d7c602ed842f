"""The variables that the translation of a Python workflow makes up, and what people are shown in their place."""

import re

from wfcore.definition import Definition, Task
from wfcore.tasks.set_var import SetVarTask
from wfcore.values import Variables

_TEMPORARY = re.compile(r"(?<![\w.'\"])_\w*")


class Temporaries:
    """Without a definition, or with one in another dialect, there are none."""

    def __init__(self, definition: Definition | None = None) -> None:
        self._tasks = definition.tasks if definition and definition.is_python else {}
        self._givers = {task.into: task.name for task in self._tasks.values() if task.into != "_"}

    def __contains__(self, name: str) -> bool:
        return bool(self._tasks) and name.startswith("_")

    def label(self, name: str) -> str:
        """`_charge` as "result of charge". Any other name stays."""
        return f"result of {self._givers[name]}" if name in self and name in self._givers else name

    def spelled_out(self, expression: str) -> str:
        return _TEMPORARY.sub(lambda found: self.label(found[0]), expression)

    def occur_in(self, expression: str) -> bool:
        return any(name in self for name in _TEMPORARY.findall(expression))

    def left_out_of(self, variables: Variables, reader: Task | None = None) -> Variables:
        """Those that `reader` uses stay. The rest are spent, or copies that a correction would change in vain."""
        # A task's repr has the source of each of its expressions, whatever its type.
        read = set(re.findall(r"\w+", repr(reader))) - {reader.into} if reader and self._tasks else set()
        return {name: value for name, value in variables.items() if name not in self or name in read}

    def are_all_set_by(self, task_id: str) -> bool:
        """Whether the task is only the translation's own bookkeeping."""
        task = self._tasks.get(task_id)
        return isinstance(task, SetVarTask) and all(name in self for name, _ in task.variables)

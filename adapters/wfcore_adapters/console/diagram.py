"""A workflow as nested boxes, each marked with how far one instance has come."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from wfcore import Definition, Kind, Record, Status, Task, Tasks, TaskStatus
from wfcore.effects import task_of

_MOST_BOXES = 400
# Each level costs width on the page, and frames on Python's stack in the template.
_DEEPEST = 12
_SIDE_BY_SIDE = ("when", "branch", "try")
_CAPTIONS = {
    "when": "If {}",
    "otherwise": "Otherwise",
    "branch": "At the same time",
    "for_each": "For each {}",
    "while": "While {}",
    "catch": "If that fails",
    "on_timeout": "If time runs out",
    "after": "Meanwhile, {}",
    "verify": "Check, if the outcome is unknown",
    "undo": "To undo it",
    "on_cancel": "If it is cancelled",
}
_TYPES = {
    "call": "Action",
    "webhook": "Request",
    "email": "Email",
    "human": "Task for a person",
    "set_var": "Sets values",
    "choice": "Decision",
    "for_each": "For each item",
    "while": "Loop",
    "try_catch": "Guarded",
    "break": "Ends the loop",
    "continue": "Skips to the next",
    "run": "Subflow",
    "fail": "Check",
    "start": "Starts a workflow",
}
_MARK_AFTER = {
    Kind.SUCCEEDED: "done",
    Kind.LEFT: "done",
    Kind.FAILED: "failed",
    Kind.WITHDRAWN: "withdrawn",
    Kind.ENTERED: "entered",
}


class Column(NamedTuple):
    """Boxes that run one after another. `omitted` counts those for which the page has no room."""

    caption: str
    boxes: list["Box"]
    omitted: int


class Box(NamedTuple):
    """`mark` is `done`, `live`, `failed`, `withdrawn`, or empty for a task that is not known to have run."""

    name: str
    kind: str
    mark: str
    counts: Mapping[TaskStatus, int]
    lanes: list[Column]
    side_by_side: bool


def diagram(
    definition: Definition, live: Mapping[str, TaskStatus], records: Iterable[Record], status: Status
) -> list[Column]:
    """The workflow itself, then its `<on_cancel>` and subflows. `records` may be just the history's end."""
    drawing = _Drawing(live, records, status)
    lanes = [
        drawing.lane(_CAPTIONS.get(body.slot, ""), body.tasks, 0)
        for body in definition.root.bodies()
        if body.tasks
    ]
    return lanes + [drawing.lane(f"Subflow {name}", tasks, 0) for name, tasks in definition.subflows.items()]


def _caption(slot: str, caption: str) -> str:
    if slot == "catch" and (when := caption.removeprefix("catch")):
        return f"If that fails, and{when}"
    return _CAPTIONS.get(slot, "{}").format(caption)


class _Drawing:
    def __init__(self, live: Mapping[str, TaskStatus], records: Iterable[Record], status: Status) -> None:
        self._live: defaultdict[str, Counter[TaskStatus]] = defaultdict(Counter)
        for (name, state), count in Counter((task_of(label), each) for label, each in live.items()).items():
            self._live[name][state] = count
        self._logged = {
            task_of(record.task): _MARK_AFTER[record.kind]
            for record in records
            if record.task and record.kind in _MARK_AFTER
        }
        self._finished = status.finished
        self._room = _MOST_BOXES

    def lane(self, caption: str, tasks: Tasks, depth: int) -> Column:
        boxes = []
        for task in tasks:
            if not self._room or depth > _DEEPEST:
                break
            self._room -= 1
            boxes.append(self._box(task, depth))
        # What lies before a task that has begun is done, even where the history at hand does not reach back to it.
        reached = max((index for index, box in enumerate(boxes) if box.mark), default=0)
        boxes[:reached] = [box._replace(mark=box.mark or "done") for box in boxes[:reached]]
        return Column(caption, boxes, len(tasks) - len(boxes))

    def _box(self, task: Task, depth: int) -> Box:
        task, written = task.as_written()
        bodies = [body for body in written if body.tasks]
        lanes = [self.lane(_caption(body.slot, body.caption), body.tasks, depth + 1) for body in bodies]
        kind = _TYPES.get(task.type, task.type.capitalize())
        side_by_side = bool(bodies) and bodies[0].slot in _SIDE_BY_SIDE
        return Box(task.name, kind, self._mark(task, lanes), self._live[task.name], lanes, side_by_side)

    def _mark(self, task: Task, lanes: list[Column]) -> str:
        if live := self._live[task.name]:
            return "failed" if live[TaskStatus.ERROR] else "live"
        inner = [box for lane in lanes for box in lane.boxes]
        if any(box.mark == "live" or box.counts for box in inner):
            return "live"
        logged = self._logged.get(task.name, "")
        if logged == "entered" or (not logged and any(box.mark for box in inner)):
            return "withdrawn" if self._finished else "live"
        return logged

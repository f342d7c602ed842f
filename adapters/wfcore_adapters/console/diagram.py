"""A workflow as nested boxes, each marked with how far one instance has come."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from wfcore import Definition, Kind, Record, Task, Tasks
from wfcore.effects import task_of
from wfcore.hosting import Standing, Temporaries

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
    Kind.ENTERED: "withdrawn",  # Unless it is left later, or is still under way.
}
_ENDINGS = {"done": "done", "timed_out": "timed out", "failed": "failed", "withdrawn": "not finished"}
_PAUSES = ("queue_paused", "key_paused", "target_paused")
_LIVE = {
    "running": "running",
    "abandoned": "its worker is gone",
    "worker": "waiting for a worker",
    "queue_full": "waiting in its queue",
    "retry": "waiting for a retry",
    "review": "failed",
    "signal": "waiting for a signal",
    "person": "waiting for a person",
    "check": "being checked",
    "child": "waiting for a child",
} | dict.fromkeys(_PAUSES, "waiting: queue paused")


class Column(NamedTuple):
    """Boxes that run one after another. `omitted` counts those for which the page has no room."""

    caption: str
    boxes: list["Box"]
    omitted: int


class Box(NamedTuple):
    """`mark` is how it looks, and `state` what it says. Both are empty for a task that is not known to have run."""

    name: str
    kind: str
    mark: str
    state: str
    lanes: list[Column]
    side_by_side: bool


def diagram(definition: Definition, standing: Standing, records: Sequence[Record]) -> list[Column]:
    """The workflow itself, then its `<on_cancel>` and subflows. `records` may be just the history's end."""
    drawing = _Drawing(standing, records, Temporaries(definition))
    lanes = [
        drawing.lane(_CAPTIONS.get(body.slot, ""), body.tasks, 0)
        for body in definition.root.bodies()
        if body.tasks
    ]
    return lanes + [drawing.lane(f"Subflow {name}", tasks, 0) for name, tasks in definition.subflows.items()]


def _last_marks(records: Sequence[Record]) -> dict[str, str]:
    """By task with its item, how its latest run has ended."""
    marks: dict[str, str] = {}
    for record in records:
        if record.task is None:
            continue
        if record.is_timeout:
            marks[record.task] = "timed_out"
        elif record.kind is Kind.STARTED:
            marks.pop(record.task, None)
        elif record.kind in _MARK_AFTER and (record.kind, marks.get(record.task)) != (Kind.LEFT, "timed_out"):
            marks[record.task] = _MARK_AFTER[record.kind]
    return marks


class _Drawing:
    def __init__(self, standing: Standing, records: Sequence[Record], temporaries: Temporaries) -> None:
        self._blocks, self._temporaries = standing.blocks, temporaries
        self._live = defaultdict[str, Counter[str]](Counter)
        for step in standing.steps:
            if step.kind != "reminder":
                self._live[task_of(step.task)][step.kind] += step.count
        self._ended = defaultdict[str, Counter[str]](Counter)
        for label, mark in _last_marks(records).items():
            self._ended[task_of(label)][mark] += 1
        self._per_item = {task_of(record.task) for record in records if record.task and "[" in record.task}
        self._is_cut = not records or records[0].kind is not Kind.INSTANCE_STARTED
        self._room = _MOST_BOXES

    def lane(self, caption: str, tasks: Tasks, depth: int, in_live_loop: bool = False) -> Column:
        boxes, drawn = [], self._drawn(tasks)
        for task in drawn:
            if not self._room or depth > _DEEPEST:
                break
            self._room -= 1
            boxes.append(self._box(task, depth, in_live_loop))
        # What lies before a task that has begun is over, though nothing here says how it ended.
        if self._is_cut:
            reached = max((index for index, box in enumerate(boxes) if box.mark), default=0)
            boxes[:reached] = [
                box if box.mark else box._replace(mark="done", state="passed") for box in boxes[:reached]
            ]
        return Column(caption, boxes, len(drawn) - len(boxes))

    def _drawn(self, tasks: Tasks) -> list[Task]:
        """Bookkeeping is left out, unless the instance stands at it."""
        return [
            each for each in tasks if self._live[each.name] or not self._temporaries.are_all_set_by(each.id)
        ]

    def _caption(self, slot: str, caption: str) -> str:
        caption = self._temporaries.spelled_out(caption)
        if self._temporaries.occur_in(caption):  # Such as the counter of a plain `for`.
            return ""
        if slot == "catch" and (when := caption.removeprefix("catch")):
            return f"If that fails, and{when}"
        return _CAPTIONS.get(slot, "{}").format(caption)

    def _box(self, task: Task, depth: int, in_live_loop: bool) -> Box:
        task, written = task.as_written()
        bodies = [body for body in written if self._drawn(body.tasks)]
        goes_on = in_live_loop or (task.is_loop and task.name in self._blocks)
        lanes = [
            self.lane(self._caption(body.slot, body.caption), body.tasks, depth + 1, goes_on)
            for body in bodies
        ]
        kind = _TYPES.get(task.type, task.type.capitalize())
        side_by_side = bool(bodies) and bodies[0].slot in _SIDE_BY_SIDE
        return Box(task.name, kind, *self._mark(task.name, lanes, in_live_loop), lanes, side_by_side)

    def _mark(self, name: str, lanes: list[Column], in_live_loop: bool) -> tuple[str, str]:
        live, ended = self._live[name], self._ended[name]
        counts = name in self._per_item or live.total() > 1
        if name in self._blocks and not (live or ended["timed_out"]):
            inner = [box for lane in lanes for box in lane.boxes]
            moving = any(box.mark == "live" for box in inner)
            if not moving and any(box.mark in ("failed", "held") for box in inner):
                return "held", self._blocks[name] or "held up"
            return "live", self._blocks[name] or "under way"
        # While a task is live, its other marks may be those of the very runs that are.
        shown = [
            mark
            for mark in _ENDINGS
            if ended[mark] and (not live or (counts and mark in ("done", "timed_out")))
        ]
        phrases = [
            f"{'at least ' * self._is_cut}{ended[mark]:,} " * counts + _ENDINGS[mark] for mark in shown
        ]
        phrases += [f"{count:,} " * counts + _LIVE.get(kind, "waiting") for kind, count in live.items()]
        if live:
            mark = "failed" if live["review"] else "held" if any(live[each] for each in _PAUSES) else "live"
        else:
            mark = "partly" if shown == ["done"] and in_live_loop else shown[-1] if shown else ""
        return mark, ", ".join(phrases)

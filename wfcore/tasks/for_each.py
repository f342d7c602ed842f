"""`for_each`: a body per element, each in a scope of its own.

Elements and results wait in the state's `items` table, under the id of their item's frame, and the task itself
keeps only counters. So an item costs the same however many there are.
"""

from collections.abc import Mapping

from attrs import evolve, frozen

from wfcore.checking import handlers, types
from wfcore.checking.flow import Flow, Traceable
from wfcore.checking.needs import only
from wfcore.checking.scope import Changes, Variable
from wfcore.definition import Body, Tasks
from wfcore.expressions import Expression, ExpressionError
from wfcore.history import Kind
from wfcore.interpreter import outputs
from wfcore.interpreter.behaviour import Behaviour
from wfcore.interpreter.run import Run
from wfcore.parsing import SOME_TASKS, TASK, Element, Reader, reads
from wfcore.problems import counted
from wfcore.state import Ending, Frame, Notes
from wfcore.tasks.base import TaskType
from wfcore.values import Value, kind_of, size_of

# Each result counts as null from the start, since that is what a discarded item leaves.
_SIZE_OF_NO_RESULT = size_of([None])
_A_LIST = only("a list", types.LISTS)
_COLLECTED = "<collected>"  # Where the checker keeps the type of an item's result.


@frozen
class ItemCounts(Notes):
    started: int
    parked: int  # In error.
    in_a_row: int  # Of those, how many fell into error since an item last finished.
    streak: int  # Numbers those rows.
    size: int  # Of the results so far.


@frozen(kw_only=True)
class ForEachTask(TaskType):
    type = "for_each"
    notes_type = ItemCounts
    shape = TASK.extended("items as? concurrency? collect? pause_after? into?", task=SOME_TASKS)
    holds_items = is_loop = True
    output_suffixes = ("results",)

    items: Expression = reads(Reader.required_expression, "items")
    variable: str = reads(Reader.name, "as", "item", variable=True)
    concurrency: int = reads(Reader.count, "concurrency", 1)
    pause_after: int = reads(Reader.count, "pause_after", 20)
    body: Tasks = reads(Reader.loop_body)
    collect: Expression | None = reads(Reader.expression, "collect")

    def check_form(self, element: Element, reader: Reader) -> None:
        words = element.get("items").split()
        if len(words) == 3 and words[1] == "in":
            meant = f'items="{words[2]:.80}" as="{words[0]:.80}"'
            reader.problem(element, f"items: is the list alone; write {meant}")
        if self.into and "collect" not in element.attributes:
            reader.problem(element, "into: takes the results, so it needs collect")
        if self.collect and self.body:
            last = CollectTask(id=f"{self.id}.collect", result=self.collect)
            reader.tasks[last.id] = reader.successors[self.body[-1].id] = last

    def bodies(self) -> list[Body]:
        return [Body("for_each", self.body, f"{self.variable} in {self.items.source}")]

    def signature(self) -> object:
        return self.variable, self.collect is None

    def used_on_entry(self) -> Mapping[str, object]:
        return {"items": self.items}

    def trace(self, flow: Flow) -> None:
        scope, assigned, results = flow.scope, Changes(), [types.NEVER]
        element = flow.require(self.items, _A_LIST, "items").elements
        handlers.set_aside(flow, self, [])
        variables = {self.variable: element if element.kinds else types.ANY}

        def one_item() -> None:
            flow.give({f"{self.id}_index": types.INTEGER}, self.at, own=True)
            with flow.looping() as jumps:
                flow.tasks(self.body)
            if self.collect:
                flow.task(flow.definition.tasks[f"{self.id}.collect"])
            result = flow.scope.own(_COLLECTED).type.without(types.ValueKind.MISSING)
            results.append(result | types.NULL if jumps.breaks or jumps.continues else result)

        def all_items(carried: Changes) -> Changes:
            with scope.beside(carried):  # Even one at a time, since an item in error goes on later.
                assigned.update(flow.item(variables, self.at, one_item))
            return assigned

        has_items = element.kinds or not scope.live
        if not scope.live:  # An item is under way, and others may follow.
            flow.item({}, self.at, one_item)
            scope.live = True
        flow.settle(self.id, all_items)
        for name, variable in assigned.items() if has_items else ():
            scope.assign(name, variable, perhaps=True)
        if self.collect:  # An item that a reviewer discards leaves null.
            collected = types.bounded(types.list_of(results[-1] | types.SELDOM_NULL))
            handlers.give_own(flow, self, {"results": collected})

    def enter(self, run: Run, frame: Frame) -> None:
        elements = self.items.evaluate(outputs.seen_by(run, frame), run.now)
        if type(elements) is not list:
            raise ExpressionError(f"items must be a list, but {self.items.source} is {kind_of(elements)}")
        size_of(elements, run.definition.limits)
        size = size_of([None] * len(elements), run.definition.limits) if self.collect else 0
        run.log(Kind.ENTERED, frame, counted(len(elements), "item"))
        run.reserve(frame, len(elements))
        run.items = run.items.updated(dict(enumerate(elements, frame.first)))
        frame.notes = ItemCounts(started=0, parked=0, in_a_row=0, streak=1, size=size)
        self.proceed(run, frame)

    def proceed(self, run: Run, frame: Frame) -> None:
        if frame.ending:
            return
        notes = frame.noted(ItemCounts)
        index = notes.started
        if index == frame.count:
            if not frame.live:
                self._finish(run, frame)
            return
        free = self.concurrency - (frame.live - notes.parked)
        paused = notes.in_a_row >= self.pause_after and frame.live
        if free <= 0 or paused or (run.timer and run.timer.halted):
            return
        frame.notes = ItemCounts(index + 1, notes.parked, notes.in_a_row, notes.streak, notes.size)
        if free > 1:
            run.nudge(frame)
        item = run.spawn(frame, self.body[0], index)
        item.item = (*frame.item, index)
        run.give_scope(item, {self.variable: run.items[item.id], f"{self.id}_index": index})
        run.items = run.items.updated({}, [item.id])

    def child_ended(self, run: Run, frame: Frame, child: Frame) -> None:
        _end_streak(frame)
        run.nudge(frame)

    def child_in_error(self, run: Run, frame: Frame, child: Frame, change: int, by_reviewer: bool) -> None:
        parked = bool(child.errors + change) - bool(child.errors)
        child.errors += change
        notes = frame.noted(ItemCounts)
        frame.notes = evolve(notes, parked=notes.parked + parked)
        if parked > 0 and child.streak != notes.streak:
            child.streak, in_a_row = notes.streak, notes.in_a_row + 1
            frame.notes = evolve(frame.notes, in_a_row=in_a_row)
            if in_a_row == self.pause_after and notes.started < frame.count:
                run.log(Kind.NOTE, frame, f"Paused: {in_a_row} items in a row fell into error")
        elif by_reviewer and child.streak == notes.streak:
            _end_streak(frame)
        run.nudge(frame)

    def on_dropped(self, run: Run, frame: Frame) -> None:
        self._take_items(run, frame)

    def on_cleared(self, run: Run, frame: Frame, ending: Ending) -> None:
        self._finish(run, frame)

    def _finish(self, run: Run, frame: Frame) -> None:
        found = self._take_items(run, frame)
        if self.collect:
            results = [
                found.get(key) for key in range(frame.first, frame.first + frame.noted(ItemCounts).started)
            ]
            outputs.give_own(run, frame, {"results": results})
        run.leave(frame)

    def _take_items(self, run: Run, frame: Frame) -> dict[int, Value]:
        found = dict(run.items.between(frame.first, frame.first + frame.count))
        run.items = run.items.updated({}, found)
        return found


def _end_streak(loop: Frame) -> None:
    if (notes := loop.noted(ItemCounts)).in_a_row:
        loop.notes = evolve(notes, in_a_row=0, streak=notes.streak + 1)


@frozen(kw_only=True)
class CollectTask(Traceable, Behaviour):
    """An item's last task, so that an error in `collect` is retried and reviewed for that item alone."""

    type = "collect"

    result: Expression

    def trace(self, flow: Flow) -> None:
        flow.scope.write(_COLLECTED, Variable(flow.value(self.result)))

    def enter(self, run: Run, frame: Frame) -> None:
        result = self.result.evaluate(run.scopes(frame), run.now)
        loop = run.edit(frame.parent)
        notes = loop.noted(ItemCounts)
        size = notes.size + size_of([result], run.definition.limits) - _SIZE_OF_NO_RESULT
        run.require_room(size)
        loop.notes = ItemCounts(notes.started, notes.parked, notes.in_a_row, notes.streak, size)
        run.items = run.items.updated({frame.id: result})
        outputs.pass_on_sensitivity(run, frame, run.tasks[self.name].output("results"), result)
        run.advance(frame)

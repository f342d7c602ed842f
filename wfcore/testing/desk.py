"""What a host keeps for people beside the state: review entries and open human tasks."""

from datetime import datetime

from wfcore.effects import (
    Action,
    CloseHumanTask,
    CreateReviewEntry,
    Effect,
    OpenHumanTask,
    UpdateReviewEntry,
    task_label,
)
from wfcore.review import ReviewEntry, escalate, follow, open_entry
from wfcore.review.commands import Command, obstacle
from wfcore.state import State, frame_of


class Desk:
    def __init__(self) -> None:
        self.human_tasks: dict[str, OpenHumanTask] = {}
        self._entries: dict[str, ReviewEntry] = {}
        self._ids_by_label: dict[str, list[str]] = {}
        self._compensating: dict[int, str] = {}  # By an undo's frame: the label of its `compensate`.

    def follow(self, effect: Effect, state: State, now: datetime) -> None:
        if isinstance(effect, OpenHumanTask):
            self.human_tasks[effect.id] = effect
        elif isinstance(effect, CloseHumanTask):
            del self.human_tasks[effect.id]
        elif isinstance(effect, UpdateReviewEntry):
            self.keep(follow(self._entry(effect.id, now), effect, now))
        elif isinstance(effect, Action | CreateReviewEntry):
            frame = state.frames.get(frame_of(effect.id))
            if frame and frame.undo:
                holder = state.frames[frame.parent]
                self._compensating[frame.id] = task_label(holder.task, holder.item)
            if isinstance(effect, CreateReviewEntry):
                entry = open_entry(effect, state, None, now)
                self.keep(entry)
                for label in filter(None, (entry.task, self._compensating.get(frame_of(effect.id)))):
                    self._ids_by_label.setdefault(label, []).append(effect.id)

    def keep(self, entry: ReviewEntry) -> None:
        self._entries[entry.effect_id] = entry

    def entries(self, now: datetime) -> list[ReviewEntry]:
        return [self._entry(effect_id, now) for effect_id in self._entries]

    def entry_for(self, label: str, command: Command, now: datetime) -> ReviewEntry | None:
        """The task's oldest entry that the command fits, else its newest, which will say why not."""
        entries = [self._entry(effect_id, now) for effect_id in self._ids_by_label.get(label, ())]
        fitting = (entry for entry in entries if not obstacle(entry, command.name, command.actor))
        return next(fitting, entries[-1]) if entries else None

    def human_task(self, label: str) -> OpenHumanTask | None:
        return next((task for task in self.human_tasks.values() if task.task == label), None)

    def _entry(self, effect_id: str, now: datetime) -> ReviewEntry:
        """Escalates on reading: that moves no instance, so the clock need not stop for it."""
        entry = self._entries[effect_id]
        while entry.due_at is not None and entry.due_at <= now:
            entry = self._entries[effect_id] = escalate(entry, now if entry.overdue else entry.due_at)
        return entry

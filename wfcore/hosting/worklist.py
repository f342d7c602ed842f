"""What a host keeps for people beside the state: review entries, open human tasks, and notices about them."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any, Literal, TypeAlias, get_args

from attrs import asdict, evolve, field, frozen
from returns.pipeline import is_successful

from wfcore.effects import (
    AssignHumanTask,
    CloseHumanTask,
    CreateReviewEntry,
    Effect,
    InstanceFinished,
    OpenHumanTask,
    ReopenHumanTask,
    UpdateReviewEntry,
)
from wfcore.history import Record
from wfcore.hosting.answers import Submission
from wfcore.review import ReviewEntry, escalate, follow, open_entry, record_id, record_late_result
from wfcore.state import State
from wfcore.tasks.responsibility import permission
from wfcore.values.fields import Field

NoticeKind: TypeAlias = Literal["task_opened", "review_opened", "review_overdue", "instance_finished"]
NOTICE_KINDS: tuple[NoticeKind, ...] = get_args(NoticeKind)
CHILD_ENDED = "child_ended"


@frozen(kw_only=True)
class HumanTask:
    """An open human task. `message` says why its `on_close` handler turned the last completion down."""

    id: str
    instance_id: str
    workflow: str
    ref: str | None
    task: str
    role: str | None
    title: str
    description: str
    outcomes: tuple[str, ...]
    fields: tuple[Field, ...]
    created_at: datetime
    due_at: datetime | None
    message: str = ""
    assignee: str | None = None
    """While there is one, nobody else can complete it."""
    excluded: tuple[str, ...] = ()
    answer: Submission | None = None
    """The last completion, which the `on_close` handler is checking or has turned down."""
    being_checked: bool = False

    @property
    def effect_id(self) -> str:
        """The id by which the interpreter knows it."""
        return self.id[len(self.instance_id) + 1 :]

    def concerns(self, roles: Collection[str]) -> bool:
        """Whether a person with these roles may complete it. A task without a role is everyone's."""
        return self.role is None or self.role in roles

    def allows(self, command: Literal["complete", "claim", "give_back", "delegate"], actor: str) -> bool:
        """Whether it takes that command from this actor. Roles are the host's to check."""
        return not self.being_checked and is_successful(
            permission(command, actor, self.assignee, self.excluded)
        )


@frozen
class Notice:
    """Something that a host may want to tell people. It can arrive more than once, with the same `id`."""

    id: str
    kind: NoticeKind
    at: datetime
    instance_id: str
    workflow: str
    ref: str | None
    subject: str
    """The id of the human task, the review entry or the instance."""
    summary: str
    """The task's title, the entry's error or the instance's status."""
    roles: tuple[str, ...] = ()
    """Who is responsible."""
    failures: int = 0
    """How often a subscriber has raised on it."""
    wakes: str | None = field(default=None, repr=False)
    """Only in the engine's own notices, which no subscriber gets: the action that waits for the instance."""

    @property
    def channel(self) -> str:
        return CHILD_ENDED if self.wakes else self.kind


class Worklist:
    """Follows effects. A host puts the stored records that `needs` names in first, and writes the changed ones."""

    def __init__(self) -> None:
        self.entries: dict[str, ReviewEntry] = {}
        self.changed_entries: dict[str, ReviewEntry] = {}
        self.tasks: dict[str, HumanTask | None] = {}
        """None for one that has closed."""
        self.notices: list[Notice] = []
        """Without their ids, which the host gives them."""

    def needs(self, instance_id: str, effects: Iterable[Effect]) -> tuple[list[str], list[str]]:
        """The ids of the entries and of the tasks that these effects change, and that are not here."""
        new, entries, tasks = set[str](), set[str](), set[str]()
        for effect in effects:
            if isinstance(effect, CreateReviewEntry | OpenHumanTask):
                new.add(effect.id)
            elif (
                isinstance(effect, UpdateReviewEntry | AssignHumanTask | ReopenHumanTask)
                and effect.id not in new
            ):
                needed = entries if isinstance(effect, UpdateReviewEntry) else tasks
                needed.add(record_id(instance_id, effect.id))
        return sorted(entries.difference(self.entries)), sorted(tasks.difference(self.tasks))

    def follow(self, effect: Effect, state: State, ref: str | None, now: datetime) -> None:
        match effect:
            case InstanceFinished(status):
                self._notify("instance_finished", state, ref, status.value, now)
            case CreateReviewEntry():
                self._announce(open_entry(effect, state, ref, now), "review_opened", now)
            case UpdateReviewEntry():
                entry = follow(self.entries[record_id(state.id, effect.id)], effect, now)
                self.put(entry)
                if effect.cause:
                    self._announce(entry, "review_opened", now)
            case OpenHumanTask():
                shown: dict[str, Any] = asdict(effect, recurse=False) | {"id": record_id(state.id, effect.id)}
                task = HumanTask(
                    **shown, instance_id=state.id, workflow=state.workflow, ref=ref, created_at=now
                )
                self.tasks[task.id] = task
                self._notify("task_opened", task, ref, task.title, now, task.role)
            case AssignHumanTask():
                if still_open := self.tasks.get(record_id(state.id, effect.id)):
                    self.tasks[still_open.id] = evolve(still_open, assignee=effect.assignee)
            case ReopenHumanTask():
                if still_open := self.tasks.get(record_id(state.id, effect.id)):
                    self.tasks[still_open.id] = evolve(
                        still_open, message=effect.message, being_checked=False
                    )
            case CloseHumanTask():
                self.tasks[record_id(state.id, effect.id)] = None

    def put(self, entry: ReviewEntry) -> None:
        self.entries[entry.id] = self.changed_entries[entry.id] = entry

    def await_check(self, task: HumanTask, answer: Submission) -> None:
        self.tasks[task.id] = evolve(task, answer=answer, being_checked=True, message="")

    def escalate_if_due(self, entry: ReviewEntry, now: datetime) -> None:
        if entry.due_at is not None and entry.due_at <= now:
            self._announce(escalate(entry, now), "review_overdue", now, entry.deputy)

    def add_late_result(self, instance_id: str, line: Record) -> None:
        """Shows a line of `late_result` on its task's entries, all of which must be here."""
        about = (instance_id, line.task)
        own = [each for each in self.entries.values() if (each.instance_id, each.task) == about]
        # Where all are closed, whoever closed the latest should still be able to see that they were wrong.
        latest = sorted(own, key=lambda entry: entry.created_at)[-1:]
        for entry in [entry for entry in own if entry.is_open] or latest:
            self.put(record_late_result(entry, line.message, line.at))

    def _announce(
        self, entry: ReviewEntry, kind: NoticeKind, now: datetime, deputy: str | None = None
    ) -> None:
        self.put(entry)
        self._notify(kind, entry, entry.ref, entry.error, now, entry.owner, deputy)

    def _notify(
        self,
        kind: NoticeKind,
        about: State | ReviewEntry | HumanTask,
        ref: str | None,
        summary: str,
        now: datetime,
        *roles: str | None,
    ) -> None:
        instance_id = about.id if isinstance(about, State) else about.instance_id
        responsible = tuple(filter(None, roles))
        self.notices.append(
            Notice("", kind, now, instance_id, about.workflow, ref, about.id, summary, responsible)
        )

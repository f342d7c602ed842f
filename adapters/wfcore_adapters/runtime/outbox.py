"""Turns a commit's effects into rows: jobs, review entries, human tasks and notices."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, TypeVar, assert_never

from attrs import evolve

import wfcore
from wfcore import Action, Effect, review
from wfcore.codec.records import dump_action, dump_record, load_record
from wfcore.review import ReviewEntry
from wfcore.times import Micros
from wfcore_adapters.runtime import jobs
from wfcore_adapters.runtime.job_rows import JobRows
from wfcore_adapters.runtime.jobs import JobKey, Notice, NoticeKind
from wfcore_adapters.runtime.rows import HumanTask, entry_row, human_task_row
from wfcore_adapters.runtime.unprocessable import Unprocessable
from wfcore_adapters.stores.port import Change, Delete, Put, Transaction
from wfcore_adapters.stores.tables import ENTRIES, HUMAN_TASKS, SUBSCRIPTIONS, InstanceRow

if TYPE_CHECKING:
    from wfcore_adapters.runtime.commit import Live
    from wfcore_adapters.runtime.runtime import Runtime

T = TypeVar("T")

_ACTIONS = (wfcore.CallHandler, wfcore.CallWebhook, wfcore.SendMail, wfcore.StartWorkflow)


def read_body(instance_id: str, body: str, kind: type[T]) -> T:
    try:
        return load_record(body, kind)
    except Exception as error:
        raise Unprocessable(instance_id, f"a stored {kind.__name__} cannot be read") from error


class Outbox:
    """It has no reference to its commit: a cycle would leave every round's states to the garbage collector."""

    def __init__(self, runtime: Runtime, tx: Transaction, time: Micros, now: datetime) -> None:
        self._runtime = runtime
        self._tx = tx
        self._time = time
        self._now = now
        self._subscribed: set[str] | None = None
        self.lanes: set[str] = set()
        """Where this commit has left jobs waiting."""
        self._reset()

    def _reset(self) -> None:
        self.asked: dict[JobKey, tuple[Live, Action]] = {}
        """The actions that this commit's steps asked for, and that no worker has claimed."""
        self._job_rows = JobRows(self._time)
        self._entries: dict[str, ReviewEntry] = {}
        self._changed_entries: dict[str, ReviewEntry] = {}
        self._tasks: dict[str, HumanTask | None] = {}

    def take(self, live: Live, effects: Sequence[Effect]) -> None:
        instance_id = live.row.id
        if len(effects) > 2:
            updates = (effect for effect in effects if isinstance(effect, wfcore.UpdateReviewEntry))
            self.entries([review.entry_id(instance_id, effect.id) for effect in updates])
        for effect in effects:
            if isinstance(effect, _ACTIONS):
                self.asked[instance_id, effect.id] = live, effect
            elif isinstance(effect, wfcore.DropAction):
                self.finish_job((instance_id, effect.id))
            elif isinstance(effect, wfcore.ScheduleResume):
                pass  # The instance's row takes the time from its state.
            elif isinstance(effect, wfcore.InstanceFinished):
                self.notify(live.row, "instance_finished", instance_id, effect.status.value)
            elif isinstance(effect, wfcore.CreateReviewEntry | wfcore.UpdateReviewEntry):
                self._review(live, effect)
            elif isinstance(effect, wfcore.OpenHumanTask | wfcore.ReopenHumanTask | wfcore.CloseHumanTask):
                self._human_task(live.row, effect)
            else:
                assert_never(effect)

    # Jobs

    def finish_job(self, key: JobKey, *, held: bool = False) -> None:
        """`held` says that this commit's worker holds the job, outside any named queue."""
        if self.asked.pop(key, None) is None:
            self._job_rows.finish(key, held)

    def claim_job(self, key: JobKey, worker: str) -> None:
        """One that this commit asked for must not be of a named queue."""
        self._job_rows.claim(key, worker, is_new=self.asked.pop(key, None) is not None)

    def notify(
        self, row: InstanceRow, kind: NoticeKind, subject: str, summary: str, *roles: str | None
    ) -> None:
        if self._subscribed is None:
            self._subscribed = {
                *self._runtime.subscribers,
                *(each.kind for each in self._tx.find(SUBSCRIPTIONS)),
            }
        if kind in self._subscribed:
            notice = Notice(
                id=jobs.NOTICE_PREFIX + self._runtime.new_id(self._time),
                kind=kind,
                at=self._now,
                instance_id=row.id,
                workflow=row.workflow,
                ref=row.ref,
                subject=subject,
                summary=summary,
                roles=tuple(role for role in roles if role),
            )
            self._wait((row.id, notice.id), jobs.notice_lane(kind), None, dump_record(notice))

    def _wait(self, key: JobKey, lane: str, queue: str | None, body: str) -> None:
        self.lanes.add(lane)
        self._job_rows.wait(key, lane, queue, body)

    # Review entries

    def entries(self, entry_ids: Sequence[str]) -> dict[str, ReviewEntry]:
        """Those that exist, as this commit has them, among others. Their instances must be locked."""
        missing = [entry_id for entry_id in entry_ids if entry_id not in self._entries]
        for row in self._tx.get(ENTRIES, missing):
            self._entries[row.id] = read_body(row.instance_id, row.body, ReviewEntry)
        return self._entries

    def put_entry(self, entry: ReviewEntry) -> None:
        self._entries[entry.id] = self._changed_entries[entry.id] = entry

    def _review(self, live: Live, effect: wfcore.CreateReviewEntry | wfcore.UpdateReviewEntry) -> None:
        row, now = live.row, self._now
        if isinstance(effect, wfcore.CreateReviewEntry):
            entry = review.open_entry(effect, live.state, row.ref, now)
        else:
            entry_id = review.entry_id(row.id, effect.id)
            if entry_id not in self.entries([entry_id]):
                raise Unprocessable(row.id, f"its review entry {entry_id} is missing from the store")
            entry = review.follow(self._entries[entry_id], effect, now)
        self.put_entry(entry)
        if effect.cause:
            self.notify(row, "review_opened", entry.id, entry.error, entry.owner)

    # Human tasks

    def _human_task(
        self, row: InstanceRow, effect: wfcore.OpenHumanTask | wfcore.ReopenHumanTask | wfcore.CloseHumanTask
    ) -> None:
        task_id = f"{row.id}.{effect.id}"
        if isinstance(effect, wfcore.CloseHumanTask):
            self._tasks[task_id] = None
        elif isinstance(effect, wfcore.ReopenHumanTask):
            stored = (
                read_body(row.id, each.body, HumanTask) for each in self._tx.get(HUMAN_TASKS, [task_id])
            )
            if task := self._tasks.get(task_id) or next(stored, None):
                self._tasks[task_id] = evolve(task, message=effect.message)
        else:
            self._tasks[task_id] = HumanTask(
                id=task_id,
                instance_id=row.id,
                workflow=row.workflow,
                ref=row.ref,
                task=effect.task,
                role=effect.role,
                title=effect.title,
                description=effect.description,
                outcomes=effect.outcomes,
                fields=effect.fields,
                created_at=self._now,
                due_at=effect.due_at,
            )
            self.notify(row, "task_opened", task_id, effect.title, effect.role)

    def changes(self) -> list[Change]:
        """All that has gathered, which is then forgotten."""
        for key, (live, action) in self.asked.items():
            lane = jobs.lane_of(action, key[0], wide=len(live.state.frames) > jobs.WIDE)
            self._wait(key, lane, action.queue, dump_action(action))
        changes = self._job_rows.changes()
        if self._changed_entries:
            changes.append(Put(ENTRIES, [entry_row(entry) for entry in self._changed_entries.values()]))
        if tasks := self._tasks:
            changes.append(Put(HUMAN_TASKS, [human_task_row(task) for task in tasks.values() if task]))
            changes.append(
                Delete(HUMAN_TASKS, ("id",), [(name,) for name, task in tasks.items() if not task])
            )
        self._reset()
        return changes

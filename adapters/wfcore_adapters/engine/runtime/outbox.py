"""Gathers a commit's effects as jobs, review entries, human tasks and notices."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from attrs import define, evolve

from wfcore import (
    Action,
    CallHandler,
    CallWebhook,
    Definition,
    DropAction,
    Effect,
    InstanceFinished,
    Listen,
    Record,
    ScheduleResume,
    SendMail,
    StartWorkflow,
    State,
    StopListening,
    Transition,
    dump_effect,
)
from wfcore.codec import Stored, dump_record
from wfcore.hosting import Draft, Worklist
from wfcore.review import ReviewEntry
from wfcore.values.times import Micros
from wfcore_adapters.engine.repository import InstanceRow, Repository
from wfcore_adapters.engine.repository.instances import awaited_by
from wfcore_adapters.engine.repository.jobs import NOTICE_PREFIX, JobChanges, JobKey
from wfcore_adapters.engine.repository.lanes import WIDE, lane_of, notice_lane, queue_key_of
from wfcore_adapters.engine.repository.tickets import Line
from wfcore_adapters.engine.runtime.exchange import Exchange
from wfcore_adapters.engine.runtime.shared import Shared
from wfcore_adapters.errors import Unprocessable

_ACTIONS = (CallHandler, CallWebhook, SendMail, StartWorkflow)
_LISTENING = (Listen, StopListening)


@define(eq=False)
class Live:
    """An instance that a commit has opened. `row` and `stored` are as the store has them."""

    row: InstanceRow
    definition: Definition
    stored: Stored | None
    latest: Stored | Draft | Transition
    history: list[Record]

    @property
    def state(self) -> State:
        return self.latest.state


class Outbox:
    """It has no reference to its commit: a cycle would leave every round's states to the garbage collector."""

    _exchange: Exchange | None = None
    has_cleared_tickets = False
    """Whether it has put tickets out of the way, so that the next look may find something else."""

    def __init__(self, shared: Shared, repo: Repository, time: Micros, now: datetime) -> None:
        self.lanes: set[str] = set()
        """Where this commit has left jobs waiting."""
        self._shared = shared
        self._repo = repo
        self._time = time
        self._now = now
        self._reset()

    @property
    def exchange(self) -> Exchange:
        """Made on first use, so that workflows without keys do not pay for it."""
        self._exchange = self._exchange or Exchange(self._repo)
        return self._exchange

    @property
    def has_new_listeners(self) -> bool:
        return self._exchange is not None and self._exchange.has_new_listeners

    def _reset(self) -> None:
        self.asked: dict[JobKey, tuple[Live, Action]] = {}
        """The actions that this commit's steps asked for, and that no worker has claimed."""
        self.worklist = Worklist()
        self._jobs = JobChanges(self._time)

    def take(self, live: Live, effects: Sequence[Effect]) -> None:
        instance_id, others = live.row.id, []
        for effect in effects:
            if isinstance(effect, _ACTIONS):
                self.asked[instance_id, effect.id] = live, effect
            elif isinstance(effect, DropAction):
                self.finish_job((instance_id, effect.id))
            elif isinstance(effect, _LISTENING):
                self.exchange.follow(instance_id, effect)
            elif not isinstance(effect, ScheduleResume):  # The instance's row takes that time from its state.
                others.append(effect)
        if others:
            entry_ids, task_ids = self.worklist.needs(instance_id, others)
            if missing := set(entry_ids) - self.entries(entry_ids).keys():
                raise Unprocessable(instance_id, f"its review entry {min(missing)} is missing from the store")
            self.worklist.tasks |= {task_id: self._repo.human_task(task_id) for task_id in task_ids}
            for effect in others:
                self.worklist.follow(effect, live.state, live.row.ref, self._now)
                if type(effect) is InstanceFinished and (action := awaited_by(live.row)):
                    self.worklist.notices.append(evolve(self.worklist.notices[-1], wakes=action))

    def entries(self, entry_ids: Sequence[str]) -> dict[str, ReviewEntry]:
        """Those that exist, as this commit has them, among others. Their instances must be locked."""
        known = self.worklist.entries
        if missing := [entry_id for entry_id in entry_ids if entry_id not in known]:
            known |= {entry.id: entry for entry in self._repo.entries(missing)}
        return known

    def finish_job(self, key: JobKey, *, held: bool = False) -> None:
        """`held` says that this commit's worker holds the job, outside any named queue."""
        if self.asked.pop(key, None) is None:
            self._jobs.finish(key, held)

    def claim_job(self, key: JobKey, worker: str) -> None:
        """One that this commit asked for must not be of a named queue."""
        self._jobs.claim(key, worker, is_new=self.asked.pop(key, None) is not None)

    def give_turns(self, lines: Iterable[Line]) -> None:
        """Has the workers look at these keys."""
        self._repo.add_tickets(dict.fromkeys(lines, 0), self._time, self._shared.new_id)

    def flush(self) -> None:
        lines = []
        for key, (live, action) in self.asked.items():
            lane = lane_of(action, key[0], wide=len(live.state.frames) > WIDE)
            self._wait(key, lane, action.queue, dump_effect(action), queue_key := queue_key_of(action))
            if queue_key:
                lines.append((lane, queue_key))
        if lines:
            self.give_turns(lines)
        subscribed = {*self._shared.subscribers, *self._repo.subscriptions()} if self.worklist.notices else ()
        for notice in self.worklist.notices:
            if notice.kind in subscribed or notice.wakes:
                key = (notice.instance_id, NOTICE_PREFIX + self._shared.new_id(self._time))
                self._wait(key, notice_lane(notice.channel), None, dump_record(evolve(notice, id=key[1])))
        self._repo.write_jobs(self._jobs)
        self._repo.write_worklist(self.worklist)
        if self._exchange:
            self._exchange.flush()
        self._reset()

    def _wait(
        self, key: JobKey, lane: str, queue: str | None, body: str, queue_key: str | None = None
    ) -> None:
        self.lanes.add(lane)
        self._jobs.wait(key, lane, queue, body, queue_key)

"""Which jobs a worker takes: those just asked for, and a fair share of those that wait."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Container, Mapping, Set
from typing import TypeAlias

from wfcore import Action, Begun
from wfcore.hosting import CHILD_ENDED, Notice
from wfcore.scheduling import QueueState
from wfcore.values.times import Micros
from wfcore_adapters.engine.repository import JobRow, Repository
from wfcore_adapters.engine.repository.jobs import JobKey, action_of
from wfcore_adapters.engine.repository.lanes import (
    HandlerCall,
    Lane,
    Risk,
    calls_of,
    lane_named,
    lane_of,
    queue_key_of,
    risk_of,
    target_of,
)
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.engine.runtime.outbox import Live
from wfcore_adapters.engine.worker import notices
from wfcore_adapters.engine.worker.allowances import Allowances, Freed, running_in
from wfcore_adapters.engine.worker.backlog import Backlog
from wfcore_adapters.engine.worker.jobs import ClaimedJob
from wfcore_adapters.engine.worker.older import OlderWork
from wfcore_adapters.engine.worker.room import Room
from wfcore_adapters.engine.worker.rotation import Rotation, next_turn
from wfcore_adapters.engine.worker.suspects import Process, Turns
from wfcore_adapters.stores.port import Lock

_MOST_PASSED_OVER = 1024


_Candidate: TypeAlias = tuple[Live, Action, str, Risk]
"""An action, with its target and its risk."""


class Claims:
    def __init__(
        self,
        worker_id: str,
        accepts: Callable[[HandlerCall], bool],
        notice_kinds: Container[str],
        concurrency: int,
        process: Process,
    ) -> None:
        self.turns = Turns(worker_id, process)
        self.lanes: deque[str] = deque()
        """Those that may have work for this worker, in the order of their turns."""
        self.throttled_until: Micros | None = None
        """When a queue's rate next lets waiting work through."""
        self.met_locked_queue = False
        """Whether it has passed over a queue since the last survey, because someone else had locked it."""
        self.most_transactions = 1
        self._worker_id = worker_id
        self._accepts = accepts
        self._notice_kinds = notice_kinds
        self._concurrency = concurrency
        self._older = OlderWork(concurrency)
        self._backlogs: dict[str, Backlog] = {}  # Of this round, by lane.

    def can_serve(self, name: str) -> bool:
        lane = lane_named(name)
        if lane.notice:
            return lane.notice == CHILD_ENDED or lane.notice in self._notice_kinds
        return all(map(self._accepts, lane.calls))

    def note(self, lanes: Collection[str]) -> None:
        self.lanes.extend(sorted(filter(self.can_serve, set(lanes).difference(self.lanes))))

    def survey(self, repo: Repository, now: Micros) -> list[Micros]:
        """Notes the lanes that have work now. Returns the times at which others will."""
        ready, later = [], []
        self.throttled_until, self.met_locked_queue = None, False
        # Tickets can outlast their jobs, and are cleared away like any others.
        for name in filter(self.can_serve, {*repo.lanes(), *repo.lanes_with_tickets()}):
            lane = lane_named(name)
            opens_at: Micros | None = now
            if lane.notice:
                first = repo.waiting_jobs(name, 1, Lock.NONE)
                opens_at = first[0].ready_at if first else None
            queue = repo.queue(lane.queue) if lane.queue else None
            throttled = None
            if lane.queue and lane.keyed:
                opens_at, throttled = next_turn(repo, name, lane.queue, queue or QueueState(), now)
            elif (
                lane.queue and queue and queue.allowance(running_in(repo, lane.queue, queue)[None], now) == 0
            ):
                opens_at = queue.reopens_at(now)
                throttled = None if opens_at == queue.paused_until else opens_at
            if throttled is not None:
                self.throttled_until = min(throttled, self.throttled_until or throttled)
            if opens_at is not None and opens_at <= now:
                ready.append(name)
            elif opens_at is not None:
                later.append(opens_at)
        self.lanes = deque(lane for lane in self.lanes if lane in ready)
        self.note(ready)
        return later

    def has_work(self, slots: int, held: Set[ClaimedJob]) -> bool:
        if not (self.lanes or self.turns.is_awaited):
            return False
        lanes = [lane_named(name) for name in self.lanes]
        risks = self.turns.allowed(held, {lane.risk for lane in lanes}, claiming=False)
        room = Room(slots, self._concurrency, held, risks, self.most_transactions)
        return any(room.allows(lane.target, lane.risk) for lane in lanes)

    def take(
        self, commit: Commit, slots: int, freed: Freed, held: Set[ClaimedJob], ended: Set[ClaimedJob]
    ) -> list[ClaimedJob]:
        """Claims up to `slots` jobs.

        Of the jobs that stay `held`, some have `ended`: they need no slot, but their outcomes are not safe yet.
        """
        asked = [
            (live, action, target_of(action), risk_of(action))
            for live, action in commit.outbox.asked.values()
            if action.queue is None and all(map(self._accepts, calls_of(action)))
        ]
        waiting = {risk for _, _, _, risk in asked}.union([lane_named(name).risk for name in self.lanes])
        risks = self.turns.allowed(held, waiting, claiming=True)
        room = Room(slots, self._concurrency, held - ended, risks, self.most_transactions)
        if not self.lanes:
            return self._take_asked(commit, room, asked)
        queues = Allowances(commit, freed)
        self._backlogs.clear()
        share = self._older.share_of(room.unreserved if room.unreserved > 0 else slots, commit.time)
        claimed = self._take_waiting(commit, room, queues, max(share, room.unreserved - len(asked)))
        self._older.served(max(share, len(claimed)), commit.time)
        claimed += self._take_asked(commit, room, asked)
        claimed += self._take_waiting(commit, room, queues, slots)
        for allowance in filter(None, queues.values()):
            allowance.write()
        self.met_locked_queue |= None in queues.values()
        return claimed

    def _take_asked(self, commit: Commit, room: Room, asked: list[_Candidate]) -> list[ClaimedJob]:
        chosen = []
        for live, action, target, risk in asked:
            if room.allows(target, risk):
                room.fill(target, 1)
                chosen.append((live, action, target, risk))
        return self._begin(commit, chosen)

    def _take_waiting(self, commit: Commit, room: Room, queues: Allowances, wanted: int) -> list[ClaimedJob]:
        claimed: list[ClaimedJob] = []
        # Slow targets gather slots, so those that have the fewest go first.
        for name in sorted(self.lanes, key=lambda name: room.by_target.get(lane_named(name).target, 0)):
            lane = lane_named(name)
            if not (offered := min(wanted - len(claimed), room.allows(lane.target, lane.risk))):
                continue
            taken = self._take_from(commit, name, queues, offered)
            room.fill(lane.target, len(taken))
            self.lanes.remove(name)
            if len(taken) == offered:  # Otherwise it is empty, or its queue is shut.
                self.lanes.append(name)
            claimed += taken
        return claimed

    def _take_from(self, commit: Commit, name: str, queues: Allowances, wanted: int) -> list[ClaimedJob]:
        lane, backlog = lane_named(name), self._backlogs.setdefault(name, Backlog(commit.repo, name))
        if lane.notice:
            return self._take_notices(commit, name, backlog.seen[None], wanted)
        claimed: list[ClaimedJob] = []
        allowance = queues[lane.queue] if lane.queue else None

        def take(shares: Mapping[str | None, int]) -> Counter[str | None]:
            taken = self._take_actions(commit, lane, backlog, shares, claimed)
            if allowance:
                for key, count in taken.items():
                    allowance.begun(key, count)
            return taken

        if not lane.queue:
            take({None: wanted})
        elif allowance and lane.keyed:
            Rotation(commit, name, allowance, backlog).serve(wanted, take)
        elif allowance and (most := allowance.allowed(None, wanted)):
            take({None: most})
        return claimed

    def _take_notices(self, commit: Commit, name: str, seen: set[JobKey], wanted: int) -> list[ClaimedJob]:
        lane = lane_named(name)
        found = commit.repo.waiting_jobs(name, wanted + len(seen), Lock.SKIP, ready_by=commit.time)
        rows = [row for row in found if row.key not in seen][:wanted]
        seen.update(row.key for row in rows)
        found_notices = filter(None, (notices.read(commit, row) for row in rows))
        claimed = [
            ClaimedJob((each.instance_id, each.id), each, None, lane.target, lane.risk)
            for each in found_notices
        ]
        for job in claimed:
            commit.outbox.claim_job(job.key, self._worker_id)
        return claimed

    def _take_actions(
        self,
        commit: Commit,
        lane: Lane,
        backlog: Backlog,
        shares: Mapping[str | None, int],
        claimed: list[ClaimedJob],
    ) -> Counter[str | None]:
        """Adds up to its share of each key's jobs to `claimed`, and returns how many."""
        taken, missing, beyond = Counter[str | None](), dict(shares), 0
        # The first jobs may belong to an instance that someone else has locked; those behind must not wait.
        while missing and beyond <= _MOST_PASSED_OVER:
            found = {key: backlog.next(key, count + beyond) for key, count in missing.items()}
            lives = commit.lock([row.instance_id for rows in found.values() for row in rows], Lock.SKIP)
            chosen = []
            for key, rows in found.items():
                for row in [row for row in rows if row.instance_id in lives][: missing[key]]:
                    backlog.seen[key].add(row.key)
                    if action := self._accepted_action(commit, row):
                        chosen.append((lives[row.instance_id], action, lane.target, lane.risk))
            claimed += (begun := self._begin(commit, chosen))
            taken.update(queue_key_of(job.work) for job in begun if not isinstance(job.work, Notice))
            missing = {
                key: shares[key] - taken[key]
                for key, count in missing.items()
                if taken[key] < shares[key] and len(found[key]) == count + beyond
            }
            beyond = 2 * beyond + max(missing.values(), default=0)
        return taken

    def _accepted_action(self, commit: Commit, row: JobRow) -> Action | None:
        """A lane of format 1 does not name the params. A job there that does not fit moves to one that does."""
        action = action_of(row)
        if all(map(self._accepts, calls_of(action))):
            return action
        commit.repo.move_jobs([row.key], lane_of(action, row.instance_id, wide=False))
        return None

    def _begin(self, commit: Commit, chosen: list[_Candidate]) -> list[ClaimedJob]:
        """Tells the core, which refuses an action that it has withdrawn meanwhile."""
        needing_a_step: dict[Live, list[Begun]] = {}
        for live, action, _, _ in chosen:
            if not commit.begin(live, action.id):
                needing_a_step.setdefault(live, []).append(Begun(action.id))
        refused, claimed = set(), []
        for live, events in needing_a_step.items():
            for refusal in commit.step(live, events).refused:
                assert isinstance(refusal.event, Begun)
                refused.add((live.row.id, refusal.event.id))
        for live, action, target, risk in chosen:
            if (key := (live.row.id, action.id)) in refused:
                commit.outbox.finish_job(key)
            else:
                commit.outbox.claim_job(key, self._worker_id)
                claimed.append(ClaimedJob(key, action, live.row, target, risk))
        return claimed

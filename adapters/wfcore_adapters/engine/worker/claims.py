"""Which jobs a worker takes: those just asked for, and a fair share of those that wait."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Container, Set
from typing import TypeAlias

from wfcore import Action, Begun
from wfcore.hosting import CHILD_ENDED
from wfcore.scheduling import QueueState
from wfcore.values.times import Micros
from wfcore_adapters.engine.repository import JobRow, Repository
from wfcore_adapters.engine.repository.jobs import JobKey, action_of
from wfcore_adapters.engine.repository.lanes import (
    HandlerCall,
    Risk,
    calls_of,
    lane_named,
    lane_of,
    risk_of,
    target_of,
)
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.engine.runtime.outbox import Live
from wfcore_adapters.engine.worker import notices
from wfcore_adapters.engine.worker.jobs import ClaimedJob
from wfcore_adapters.engine.worker.room import Room
from wfcore_adapters.engine.worker.suspects import Process, Turns
from wfcore_adapters.stores.port import Lock

# Carrying on with an instance that is already open is cheapest, but one slot in this many goes to older work.
_SHARE_FOR_OLDER = 8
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
        self._owed_to_older = 0
        # By lane, the jobs that this round has dealt with. The store shows them as waiting until it ends.
        self._seen: defaultdict[str, set[JobKey]] = defaultdict(set)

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
        for name in filter(self.can_serve, repo.lanes()):
            lane = lane_named(name)
            opens_at: Micros | None = now
            if lane.notice:
                first = repo.waiting_jobs(name, 1, Lock.NONE)
                opens_at = first[0].ready_at if first else None
            queue = repo.queue(lane.queue) if lane.queue else None
            if lane.queue and queue and queue.allowance(_running(repo, lane.queue, queue), now) == 0:
                opens_at = queue.reopens_at(now)
                if opens_at is not None and opens_at != queue.paused_until:
                    self.throttled_until = min(opens_at, self.throttled_until or opens_at)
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
        self, commit: Commit, slots: int, freed: dict[str, int], held: Set[ClaimedJob], ended: Set[ClaimedJob]
    ) -> list[ClaimedJob]:
        """Claims up to `slots` jobs. `freed` counts, per queue, the jobs that this commit finishes.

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
        queues = _Queues(commit, freed)
        self._seen.clear()
        usable = room.unreserved if room.unreserved > 0 else slots
        share, self._owed_to_older = divmod(self._owed_to_older + usable, _SHARE_FOR_OLDER)
        claimed = self._take_waiting(commit, room, queues, max(share, room.unreserved - len(asked)))
        claimed += self._take_asked(commit, room, asked)
        claimed += self._take_waiting(commit, room, queues, slots)
        queues.write()
        self.met_locked_queue |= bool(queues.passed_over)
        return claimed

    def _take_asked(self, commit: Commit, room: Room, asked: list[_Candidate]) -> list[ClaimedJob]:
        chosen = []
        for live, action, target, risk in asked:
            if room.allows(target, risk):
                room.fill(target, 1)
                chosen.append((live, action, target, risk))
        return self._begin(commit, chosen)

    def _take_waiting(self, commit: Commit, room: Room, queues: "_Queues", wanted: int) -> list[ClaimedJob]:
        claimed: list[ClaimedJob] = []
        # Slow targets gather slots, so those that have the fewest go first.
        for name in sorted(self.lanes, key=lambda name: room.by_target.get(lane_named(name).target, 0)):
            lane = lane_named(name)
            if not (offered := min(wanted - len(claimed), room.allows(lane.target, lane.risk))):
                continue
            most = queues.allowed(lane.queue, offered)
            taken = self._take_from(commit, name, most) if most else []
            queues.begun(lane.queue, len(taken))
            room.fill(lane.target, len(taken))
            self.lanes.remove(name)
            if len(taken) == offered:  # Otherwise it is empty, or its queue is shut.
                self.lanes.append(name)
            claimed += taken
        return claimed

    def _take_from(self, commit: Commit, name: str, wanted: int) -> list[ClaimedJob]:
        lane, seen = lane_named(name), self._seen[name]
        limit = wanted + len(seen)
        if lane.notice:
            found = commit.repo.waiting_jobs(name, limit, Lock.SKIP, ready_by=commit.time)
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
        claimed, most = [], limit + _MOST_PASSED_OVER
        # The first jobs may belong to an instance that someone else has locked; those behind must not wait.
        while len(claimed) < wanted and limit <= most:
            found = commit.repo.waiting_jobs(name, limit, Lock.SKIP)
            rows = [row for row in found if row.key not in seen]
            lives = commit.lock([row.instance_id for row in rows], Lock.SKIP)
            rows = [row for row in rows if row.instance_id in lives][: wanted - len(claimed)]
            seen.update(row.key for row in rows)
            actions = [(lives[row.instance_id], self._accepted_action(commit, row)) for row in rows]
            chosen = [(live, action, lane.target, lane.risk) for live, action in actions if action]
            claimed += self._begin(commit, chosen)
            if len(found) < limit:
                break
            limit *= 2
        return claimed

    def _accepted_action(self, commit: Commit, row: JobRow) -> Action | None:
        """A lane of format 1 does not name the params. A job there that does not fit moves to one that does."""
        action = action_of(row)
        if all(map(self._accepts, calls_of(action))):
            return action
        commit.repo.move_jobs([row.key], lane_of(action, row.instance_id, wide=False))
        return None

    def _begin(self, commit: Commit, chosen: list[_Candidate]) -> list[ClaimedJob]:
        """Tells the core, which refuses an action that it has withdrawn meanwhile."""
        by_instance: dict[Live, dict[str, _Candidate]] = {}
        for each in chosen:
            by_instance.setdefault(each[0], {})[each[1].id] = each
        claimed = []
        for live, own in by_instance.items():
            for refusal in commit.step(live, tuple(map(Begun, own))).refused:
                assert isinstance(refusal.event, Begun)
                del own[refusal.event.id]
                commit.outbox.finish_job((live.row.id, refusal.event.id))
            for _, action, target, risk in own.values():
                commit.outbox.claim_job(key := (live.row.id, action.id), self._worker_id)
                claimed.append(ClaimedJob(key, action, live.row, target, risk))
        return claimed


def _running(repo: Repository, name: str, queue: QueueState) -> int:
    return 0 if queue.concurrency is None else repo.count_running(name)


class _Queues:
    """The named queues that one commit draws on. One that someone else has locked allows nothing."""

    def __init__(self, commit: Commit, freed: dict[str, int]) -> None:
        self.passed_over: set[str] = set()
        self._commit = commit
        self._freed = freed
        self._states: dict[str, tuple[QueueState, int | None]] = {}
        self._begun: dict[str, int] = {}

    def allowed(self, name: str | None, wanted: int) -> int:
        if name is None:
            return wanted
        if name not in self._states:
            if name in self.passed_over or (queue := self._commit.repo.lock_queue_if_free(name)) is None:
                self.passed_over.add(name)
                return 0
            running = max(_running(self._commit.repo, name, queue) - self._freed.get(name, 0), 0)
            self._states[name] = queue, queue.allowance(running, self._commit.time)
        allowance = self._states[name][1]
        return wanted if allowance is None else min(wanted, allowance - self._begun.get(name, 0))

    def begun(self, name: str | None, count: int) -> None:
        if name is not None and count:
            self._begun[name] = self._begun.get(name, 0) + count

    def write(self) -> None:
        for name, count in self._begun.items():
            queue = self._states[name][0]
            if queue.rate is not None:
                self._commit.repo.put_queue(name, queue.after_beginning(count, self._commit.time))

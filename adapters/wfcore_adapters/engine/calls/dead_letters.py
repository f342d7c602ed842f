"""`engine.dead_letters`: work that the engine itself cannot process."""

from contextlib import suppress

from attrs import evolve

from wfcore import UNFINISHED, Cancel, GivenBack, KeptOutcome, Lost, Refused, Status, Wake
from wfcore.hosting import (
    Notice,
    forsaken,
    give_up,
    label_of,
    leave_behind,
    listening,
    stand_in,
    without_data,
)
from wfcore.review import ReviewEntry, instance_of
from wfcore.scheduling import QueueState, schedule_for
from wfcore_adapters.engine.calls import arguments
from wfcore_adapters.engine.calls.base import Calls, Connection
from wfcore_adapters.engine.repository import Repository
from wfcore_adapters.engine.repository.base import read_for, readable
from wfcore_adapters.engine.repository.controls import DAMAGED_QUEUE, DeadLetter
from wfcore_adapters.engine.repository.instances import awaited_by
from wfcore_adapters.engine.repository.jobs import action_of, is_notice
from wfcore_adapters.engine.repository.lanes import lane_of
from wfcore_adapters.engine.repository.worklist import task_in
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.errors import NotFound, Unprocessable
from wfcore_adapters.stores.port import Lock

_ASK_ANEW = "Its stored action was damaged before anyone began it, so it is made anew"
_MOST_RUNS = 1000


class DeadLetters(Calls[Connection]):
    def requeue(
        self, letter_id: str, *, actor: str | None = None, connection: Connection | None = None
    ) -> None:
        """Lets the work go on, with the outcomes that came meanwhile. It is refused while the fault remains."""

        def requeue(commit: Commit) -> None:
            if _reset_if_damaged(commit, letter_id, paused=False):
                return
            letter = _take(commit.repo, letter_id)
            try:
                if letter.job:
                    _requeue_notice(commit.repo, letter)
                else:
                    _requeue_instance(commit, letter, actor)
            except Unprocessable as fault:
                raise Refused(f"it still cannot be processed: {fault.reason}") from None

        arguments.actor(actor)
        self._runtime.command(requeue, connection)

    def remove(
        self, letter_id: str, *, actor: str | None = None, connection: Connection | None = None
    ) -> None:
        """Gives the work up. An instance ends as `failed` without its context; its history and entries stay.

        A damaged timer or queue is left paused.
        """

        def remove(commit: Commit) -> None:
            if _reset_if_damaged(commit, letter_id, paused=True):
                return
            letter = _take(commit.repo, letter_id)
            if letter.job:
                commit.outbox.finish_job((letter.instance_id, letter.job))
            else:
                _give_up(commit, letter, actor)

        arguments.actor(actor)
        self._runtime.command(remove, connection)

    def list(self, *, limit: int | None = None) -> list[DeadLetter]:
        """The `outcomes` come without their texts and outputs, which cannot be masked without the state."""

        def read(commit: Commit) -> list[DeadLetter]:
            repo = commit.repo
            damaged = [f"queue:{name}" for name, queue in repo.queues().items() if queue is DAMAGED_QUEUE]
            damaged += [f"timer:{name}" for name, schedule in repo.timers().items() if schedule is None]
            letters = []
            for name in sorted(damaged):
                reason = f"the stored {name.replace(':', ' ', 1)} cannot be read, so it stands still"
                letters.append(DeadLetter(id=name, instance_id="", reason=reason, created_at=commit.now))
            stored = repo.letters(limit)
            rows = {row.id: row for row in repo.instances([each.instance_id for each in stored])}
            for each in stored:
                letter = evolve(each, outcomes=tuple(map(without_data, each.outcomes)))
                row = rows.get(each.instance_id)
                letters.append(evolve(letter, workflow=row.workflow, ref=row.ref) if row else letter)
            return letters[:limit]

        arguments.count(limit, "limit")
        return self._runtime.read(read)


def _take(repo: Repository, letter_id: str) -> DeadLetter:
    repo.instance(instance_of(str(letter_id)), Lock.WAIT)
    if (letter := repo.letter(letter_id, Lock.WAIT)) is None:
        raise NotFound(f"there is no dead letter {letter_id!r:.80}")
    repo.remove_letter(letter_id)
    return letter


def _reset_if_damaged(commit: Commit, letter_id: str, *, paused: bool) -> bool:
    """Makes a timer or queue anew, if the id is that of a damaged one."""
    repo, (kind, _, name) = commit.repo, str(letter_id).partition(":")
    if kind == "queue" and repo.queue(name, Lock.WAIT) is DAMAGED_QUEUE:
        repo.put_queue(name, evolve(commit.shared.queues.get(name, QueueState()), paused=paused))
    elif kind != "timer" or repo.lock_timer(name) != {name: None}:
        return False
    elif timer := commit.shared.catalog.newest(repo, name).timer:
        # Any unfinished instance may be one of its runs, which the next must not overlap.
        runs = sorted(
            row.id for status in UNFINISHED for row in repo.instances_in(status, name, "", _MOST_RUNS)
        )
        schedule = schedule_for(timer, None, commit.now, from_files=name in commit.shared.catalog.own)
        repo.put_timer(name, evolve(schedule, paused=paused, runs=tuple(runs)))
    else:
        repo.remove_timer(name)
    repo.wake_workers()
    return True


def _requeue_notice(repo: Repository, letter: DeadLetter) -> None:
    for job in repo.jobs_of(letter.instance_id):
        if job.id == letter.job:
            repo.requeue_notice(evolve(read_for(job.instance_id, job.body, Notice), failures=0), job.ready_at)
            repo.wake_workers()


def _requeue_instance(commit: Commit, letter: DeadLetter, actor: str | None) -> None:
    repo, live = commit.repo, commit.one(letter.instance_id)
    # Reading them raises while one is still damaged.
    commit.outbox.entries([row.id for row in repo.entries_of(letter.instance_id)])
    for task in repo.list_tasks(None, letter.instance_id):
        task_in(task)
    jobs = [job for job in repo.jobs_of(letter.instance_id) if not is_notice(job)]
    waiting = {job.id: job for job in jobs if job.worker is None}
    losses = forsaken(live.state, waiting, held={job.id for job in jobs if job.worker})
    for wait in listening(live.state):
        commit.outbox.exchange.follow(live.row.id, wait)
    before = live.state
    # Each at its own time, so that waiting here does not count against a timeout.
    for kept in (*letter.outcomes, *(KeptOutcome(letter.created_at, each) for each in losses)):
        if commit.step(live, [kept.outcome], kept.at).refused and not isinstance(kept.outcome, Lost):
            commit.add_late_result(live, label_of(live.definition, before, kept.outcome.id), kept.outcome)
    for job in waiting.values():
        try:
            lane = lane_of(action_of(job), job.instance_id, wide=False)
            repo.move_jobs([job.key], lane, job.queue_key)
            if job.queue_key:
                commit.outbox.give_turns([(lane, job.queue_key)])
        except Unprocessable:
            commit.step(live, [GivenBack(job.id, _ASK_ANEW)])
            commit.outbox.finish_job(job.key)
    repo.wake_workers()
    commit.note(live, "Requeued from the dead letters", actor)
    # The ends of its children could not reach it meanwhile.
    ended = [awaited_by(row) for row in repo.children(live.row.id) if row.status not in UNFINISHED]
    commit.step(live, [Wake(action.partition(".")[2]) for action in ended if action])


def _give_up(commit: Commit, letter: DeadLetter, actor: str | None) -> None:
    repo = commit.repo
    if row := repo.instance(letter.instance_id):
        definition = commit.shared.catalog.version(repo, row.version).value_or(None)
        if definition is None:
            repo.put_definition(definition := stand_in(row.workflow))
        ended = give_up(definition, row.id, Status(row.status), letter.reason, commit.now, actor)
        repo.remove_live_work(row.id)
        commit.apply(commit.replace(row, definition, ended.state), ended)
        for child in sorted(each.id for each in repo.children(row.id) if each.status in UNFINISHED):
            with suppress(Unprocessable):  # It becomes a dead letter of its own.
                commit.step(commit.one(child), [Cancel(f"its parent {row.id} was given up", actor)])
    repo.remove_jobs([job.key for job in repo.jobs_of(letter.instance_id) if not is_notice(job)])
    for stored in repo.entries_of(letter.instance_id):
        if (entry := readable(stored.body, ReviewEntry)) is None:
            repo.remove_entry(stored.id)
        elif entry.is_open:
            commit.outbox.worklist.put(leave_behind(entry, commit.now))

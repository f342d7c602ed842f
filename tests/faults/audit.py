"""Watches what is really stored, past the engine and its caches."""

import re
from collections import Counter, defaultdict
from functools import lru_cache

from faults.dice import require
from faults.family import Family
from faults.flows import QUEUES, STARTED
from faults.transactions import Books
from support.random_runs import check_invariants
from wfcore.codec.parts import has_parts, join
from wfcore.codec.records import load_history, load_record
from wfcore.history import Kind
from wfcore.hosting import listening
from wfcore.review import ReviewEntry
from wfcore.state import Phase
from wfcore.tasks.waiting import waiting
from wfcore.values.times import SECOND
from wfcore_adapters.engine.repository.instances import awaited_by
from wfcore_adapters.engine.repository.jobs import NOTICE_PREFIX, action_of
from wfcore_adapters.engine.repository.lanes import queue_key_of
from wfcore_adapters.engine.repository.messages import content_of
from wfcore_adapters.stores.port import Delete, Insert, Is
from wfcore_adapters.stores.tables import (
    DEAD_LETTERS,
    ENTRIES,
    HISTORY,
    HUMAN_TASKS,
    INSTANCES,
    JOBS,
    LISTENERS,
    MESSAGES,
    PARTS,
    QUEUE_KEYS,
    TICKETS,
)

# Decoding a state costs as much as a step, and rows that disagree with it tend to stay that way.
_SHARE_OF_COMMITS_COMPARED = 0.15


@lru_cache(maxsize=64)
def entry_of(row):
    return load_record(row.body, ReviewEntry)


class Audit:
    def __init__(self, dice, database, world, flow):
        self.delivered = set()
        self.published = set()
        self.paused_queues = set()
        self._taken = set()
        self.child_keys = set()
        self.jobs_committed = set()
        self.family = Family(dice, flow, world, self.state_of)
        self._dice = dice
        self._rows = database.rows
        self._world = world
        self._definitions = {each.version: each for each in (flow.first, flow.second, *STARTED)}
        self._owed_notices = set()
        self._logged = defaultdict(str)
        self._held = set()
        self._skew, self._starts = dice.skew, defaultdict(list)
        self._timer_runs = []
        self._books = Books(dice, world)

    def state_of(self, instance_id):
        return self._state(self._rows(INSTANCES, Is("id", "=", instance_id))[0])

    def _state(self, row):
        parts = self._rows(PARTS, Is("instance_id", "=", row.id)) if has_parts(row.head) else ()
        return join(row.head, {part.name: part.body for part in parts}).unwrap().state

    def held_by(self, worker):
        return {(job.instance_id, job.id) for job in self._rows(JOBS, Is("worker", "=", worker))}

    def acknowledged(self, instance_id, mark):
        """The engine has taken over something with this mark, which its records must show from now on."""
        require(mark in self._logged[instance_id], f"{mark} was acknowledged, and {instance_id} lacks it")

    def times_logged(self, instance_id, mark):
        return self._logged[instance_id].count(mark)

    # After every commit

    def on_commit(self, changes):
        touched, claims = [], False
        self._books.check(changes)
        for change in changes:
            table = change.table
            if table is HISTORY:
                for instance_id, _, body in change.rows:
                    self._read_history(instance_id, load_history(body))
            elif table is INSTANCES:
                touched += [row[0] for row in change.rows]
                for row in change.rows if isinstance(change, Insert) else ():
                    if "timer" in row.origin:
                        self._check_timer_run(row.id, woken="user:timer" in row.origin)
                    if action := awaited_by(row):
                        self.family.born(row.id, action)
            elif table is ENTRIES:
                for row in change.rows:
                    self._owed_notices.add(("review_opened", row.id))
                    if row.overdue:
                        self._owed_notices.add(("review_overdue", row.id))
            elif table is HUMAN_TASKS and not isinstance(change, Delete):
                self._owed_notices.update(("task_opened", row.id) for row in change.rows)
            elif table is JOBS:
                claims = True
                self.jobs_committed.update(row[:2] for row in change.rows)
            elif table is DEAD_LETTERS:
                require(False, f"a dead letter appears: {change.rows[0].body}")
        self.family.check_parents(touched)
        if any(change.table in (MESSAGES, LISTENERS) for change in changes):
            self._check_marks()
        if claims:
            self._check_queues()
        if any(change.table in (JOBS, TICKETS, QUEUE_KEYS) for change in changes):
            self._check_tickets()
        if touched and self._dice.chance(_SHARE_OF_COMMITS_COMPARED):
            for row in self._rows(INSTANCES, Is("id", "in", touched)):
                self._check_rows_agree(row)

    def _read_history(self, instance_id, records):
        self._world.read_history(instance_id, records)
        for record in records:
            text = f"{record.kind} {record.task or ''} {record.actor or ''}: {record.message[:200]}"
            self._logged[instance_id] += text
            self._dice.say(f"    {instance_id} {text}")
            if record.kind is Kind.INSTANCE_FINISHED:
                self._owed_notices.add(("instance_finished", instance_id))
            elif record.kind is Kind.SIGNAL and record.message.endswith("by its key"):
                require(record.actor not in self._taken, f"the message {record.actor} is taken twice")
                self._taken.add(record.actor)
                self._dice.counts["seen: message taken"] += 1
            elif record.kind in (Kind.LATE_RESULT, Kind.MIGRATED):
                self._dice.counts[f"seen: {record.kind}"] += 1
            elif record.code in ("worker_lost", "timeout", "timer_timeout"):
                self._dice.counts[f"seen: {record.code}"] += 1
        self.family.read_history(instance_id, records)

    def _check_timer_run(self, new_run, *, woken):
        for state in map(self.state_of, self._timer_runs):
            idle = state.status.finished or state.only_waits_for_review
            require(idle, f"the timer's run {new_run} overlaps {state.id}")
        stands_for = self.state_of(new_run).context["scheduled_at"]
        is_regular = re.fullmatch(r".*[02468]:00Z", stands_for)
        require(woken or is_regular, f"the timer's run {new_run} stands for {stands_for}")
        self._timer_runs.append(new_run)
        self._dice.counts["seen: timer run"] += 1

    def _check_marks(self):
        """Of a message and a wait that belong together, one is still marked, or no worker would look again."""
        for row in self._rows(MESSAGES, Is("fate", "=", "kept")):
            for wait in self._rows(LISTENERS, Is("topic", "=", row.topic)):
                apart = wait.since > row.expires_at or row.published_at > (wait.due_at or row.published_at)
                require(apart or wait.unmatched, f"{wait.instance_id} waits for a message that is there")

    def _check_queues(self):
        """The limits hold for each key, and for the actions without one."""
        dice, jobs = self._dice, self._rows(JOBS, Is("worker", ">", ""))
        held = {
            (job.queue, queue_key_of(action_of(job)), job.instance_id, job.id) for job in jobs if job.queue
        }
        if dice.skew != self._skew:  # A rate is by the clock.
            self._skew, self._starts = dice.skew, defaultdict(list)
        for queue, key, *_ in sorted(held - self._held, key=str):
            is_paused = self.paused_queues & {(queue, None), (queue, key)}
            require(not is_paused, f"an action of the paused queue {queue} begins, with the key {key}")
            dice.counts["seen: claim with a key" if key else "seen: claim in a named queue"] += 1
            if rate := QUEUES[queue].get("rate"):
                self._starts[queue, key].append(dice.time)
                recent = sum(
                    at + QUEUES[queue]["per"] * SECOND > dice.time for at in self._starts[queue, key]
                )
                require(
                    recent <= rate, f"{queue} begins {recent} too soon after each other, with the key {key}"
                )
        self._held = held
        for (queue, key), running in Counter(each[:2] for each in held).items():
            most = QUEUES[queue].get("concurrency", running)
            require(running <= most, f"{queue} runs {running} at once, with the key {key}")

    def _check_tickets(self):
        lines = {ticket.line for ticket in self._rows(TICKETS)}
        for job in self._rows(JOBS, Is("line", ">", "")):
            # People note their command only after its commit.
            states = self._rows(QUEUE_KEYS, Is("queue", "=", job.queue), Is("queue_key", "=", job.queue_key))
            is_paused = any(each.expires_at is None for each in states)
            require(job.line in lines or is_paused, f"{job.id} of {job.instance_id} waits without a ticket")

    def _check_rows_agree(self, row):
        state, own = self._state(row), Is("instance_id", "=", row.id)
        check_invariants(self._definitions[row.version], state)
        columns = (state.status, state.planned, state.version)
        require(columns == (row.status, row.wake_at, row.version), f"the row of {row.id} belies its state")
        frames = [frame for _, frame in state.frames.items()]
        jobs = [job for job in self._rows(JOBS, own) if not job.id.startswith(NOTICE_PREFIX)]
        entries = [entry_of(entry) for entry in self._rows(ENTRIES, own) if entry.open_position]
        entries = [entry for entry in entries if not entry.left_behind]
        all_attempts = [(frame.attempts, frame.phase is Phase.ERROR) for frame in frames]
        all_attempts += [(attempts, False) for frame in frames for attempts in (frame.carried or {}).values()]
        pairs = {
            "jobs": (
                {(job.id, job.worker is not None, job.lane is None) for job in jobs},
                {(f.action, f.timeout_at is not None, f.timeout_at is not None) for f in frames if f.action},
            ),
            "human tasks": (
                {(task.id, task.assignee) for task in self._rows(HUMAN_TASKS, own)},
                {(f"{row.id}.{notes.open}", notes.assignee) for notes in map(waiting, frames) if notes.open},
            ),
            "listeners": (
                {each.id for each in self._rows(LISTENERS, own)},
                {each.id for each in listening(state)},
            ),
            "entries": (
                {(entry.effect_id, entry.status != "released") for entry in entries},
                {
                    (attempts.entry, parked)
                    for attempts, parked in all_attempts
                    if attempts and attempts.entry
                },
            ),
        }
        for name, (stored, wanted) in pairs.items():
            require(stored == wanted, f"{row.id} has the {name} {sorted(stored)}, not {sorted(wanted)}")
        return state

    # Once nothing is left to do

    def is_busy(self):
        unmatched = any(self._rows(table, Is("unmatched", ">", "")) for table in (MESSAGES, LISTENERS))
        return bool(unmatched or self._rows(JOBS) or self._rows(INSTANCES, Is("wake_at", ">", 0)))

    def _check_messages(self):
        untaken = self._rows(MESSAGES, Is("topic", ">", ""))
        fates = sorted([*self._taken, *(content_of(row).actor for row in untaken)])
        require(
            fates == sorted(self.published), f"of the messages {sorted(self.published)}, {fates} are known"
        )

    def check_at_rest(self):
        """Returns the unfinished states. With no job and no deadline, each waits for a person or a signal."""
        rows = self._rows(INSTANCES)
        states = [self._check_rows_agree(row) for row in rows]
        for state in states:
            kept = {signal.name for _, signal in state.signals.items()}
            awaited = {frame.signal[0] for _, frame in state.frames.items() if frame.signal}
            require(not kept & awaited, f"{state.id} waits for a signal that it has")
        self._check_messages()
        self.family.check_at_rest(states)
        require(all(each.opens_at for each in self._rows(TICKETS)), "a ticket is left without work")
        entries = [entry_of(row) for row in self._rows(ENTRIES) if row.open_position]
        known = {self._world.duty(e.instance_id, e.effect_id, e.task) for e in entries if e.unknown}
        for duty in self._world.doubts():
            require(duty in known, f"the unknown outcome of {duty[1]} of {duty[0]} has no open entry")
            self._dice.counts["seen: unknown outcome in review"] += 1
        missing = sorted(self._owed_notices - self.delivered)
        require(not missing, f"notices never arrived: {missing}")
        children = sum(row.workflow == "child" for row in rows)
        require(children <= len(self.child_keys), "a start action made two instances under one key")
        return [state for state in states if not state.status.finished]

"""One transaction's worth of steps: lock instances, step them, and write all that changed in bulk.

An instance's lock also guards its parts, history, jobs, review entries, human tasks and listeners. Callers wait
for locks in key order. Workers skip a locked instance, and queue briefly only for one whose lock keeps changing hands.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from functools import partial

from attrs import evolve
from returns.pipeline import is_successful

from wfcore import Definition, Event, Hold, Kind, Outcome, Record, State, Transition
from wfcore.codec import Stored, dump_record, has_parts, join, names_one_state, split
from wfcore.hosting import Draft, has_deadline_by, is_listening, keep, late_result
from wfcore.problems import unwrapped
from wfcore.values.times import SECOND, Micros, to_datetime, to_micros
from wfcore_adapters.engine.repository import InstanceRow, Repository
from wfcore_adapters.engine.repository.controls import DeadLetter
from wfcore_adapters.engine.repository.instances import Origin, Revision
from wfcore_adapters.engine.repository.jobs import is_notice
from wfcore_adapters.engine.runtime.exchange import Match
from wfcore_adapters.engine.runtime.outbox import Live, Outbox
from wfcore_adapters.engine.runtime.shared import Shared
from wfcore_adapters.errors import NotFound, Unprocessable
from wfcore_adapters.stores.port import Lock

# A wake-up that is further off is found by polling in good time.
_SOON = 5 * SECOND


def no_instance(instance_id: object) -> NotFound:
    return NotFound(f"there is no instance {instance_id!r:.80}")


class Overtaken(Unprocessable):
    """Without the lock, this means only that a commit came between the two reads."""


def _decoded(row: InstanceRow, parts: Mapping[str, str]) -> Stored:
    return unwrapped(join(row.head, parts), lambda problem: Unprocessable(row.id, str(problem)))


class Commit:
    tracebacks: tuple[tuple[str, str, str], ...] = ()
    """To log once it has committed: the instance, the task and the masked text."""
    on_commit: Callable[[], None] | None = None
    has_deployed = False

    def __init__(self, shared: Shared, repo: Repository) -> None:
        self.shared = shared
        self.repo = repo
        self.time = shared.time(repo)
        self.now = to_datetime(self.time)
        self.outbox = Outbox(shared, repo, self.time, self.now)
        self.soonest_wake: Micros | None = None
        self.written: dict[str, tuple[int, str, Stored]] = {}
        """The revision, head and state that each instance was last seen to have."""
        self.logged: list[tuple[State, list[Record]]] = []
        self._cache = shared.cache.get()
        self.opened: dict[str, Live] = {}

    # Opening

    def lock(self, instance_ids: Iterable[str], lock: Lock) -> dict[str, Live]:
        """Those of the instances that exist and, under `Lock.SKIP`, are free. It may hold others as well.

        One counts as free only together with the messages that it must get before its deadline fires.
        """
        missing = {instance_id for instance_id in instance_ids if instance_id not in self.opened}
        for row in self.repo.instances(list(missing), lock):
            live = self.open(row)
            if lock is Lock.SKIP and live.definition.keyed:
                messages = [message for _, message in self._messages_in_time(live, self.time)]
                if messages and len(self.repo.lock_untaken(messages, lock)) < len(messages):
                    del self.opened[row.id]
        return self.opened

    def one(self, instance_id: str, lock: Lock = Lock.WAIT) -> Live:
        if live := self.opened.get(instance_id):
            return live
        if (row := self.repo.instance(instance_id, lock)) is None:
            raise no_instance(instance_id)
        try:
            return self.open(row)
        except Overtaken:
            if lock is not Lock.NONE:
                raise
        # It is being written again and again, so its lock will soon be free.
        return self.one(instance_id)

    def named(self, name: str, lock: Lock = Lock.WAIT) -> Live:
        """By its id or its `ref`."""
        try:
            return self.one(name, lock)
        except NotFound:
            return self.one(self.repo.id_named(name), lock)

    def open(self, row: InstanceRow) -> Live:
        """Raises `Unprocessable` if its definition or state cannot be read."""
        if row.id not in self.opened:
            definition, stored = self.definition_of(row), self._cached_as(row) or self._decode(row)
            self.opened[row.id] = Live(row, definition, stored, stored, [])
        return self.opened[row.id]

    def create(self, definition: Definition, state: State, ref: str | None, origin: Origin) -> Live:
        names = (state.id, definition.id, definition.version, ref)
        row = InstanceRow(*names, "", None, self.time, 0, revision=0, origin=dump_record(origin), head="")
        return self.replace(row, definition, state)

    def replace(self, row: InstanceRow, definition: Definition, state: State) -> Live:
        """Opens the row with this state, whatever it has stored."""
        live = self.opened[row.id] = Live(row, definition, None, Stored(state, None), [])
        return live

    def definition_of(self, row: InstanceRow) -> Definition:
        if definition := self.shared.catalog.loaded.get(row.version):
            return definition
        return unwrapped(self.shared.catalog.version(self.repo, row.version), partial(Unprocessable, row.id))

    def state_reader(self, row: InstanceRow) -> Callable[[], State]:
        """Fetches the row's state now, and gives the way to decode it after the transaction."""
        live = self.opened.get(row.id)
        if known := live.stored if live and live.row == row else self._cached_as(row):
            return lambda: known.state
        found = self.repo.parts(row.id) if has_parts(row.head) else []
        return lambda: _decoded(row, {part.name: part.body for part in found}).state

    def _cached_as(self, row: InstanceRow) -> Stored | None:
        if (own := self.written.get(row.id)) and own[:2] == (row.revision, row.head):
            return own[2]  # Callers who share this commit often want the same instance.
        cached = self._cache.get(row.id)
        return cached.stored if cached and cached.head == row.head and names_one_state(row.head) else None

    def _decode(self, row: InstanceRow) -> Stored:
        if not has_parts(row.head):
            return _decoded(row, {})
        earlier = self._cache.get(row.id)
        joined = earlier and join(row.head, self._parts(row, earlier.revision), earlier.stored)
        # After a restore from a backup, what is cached may be no earlier form of what is stored.
        stored = joined.unwrap() if joined and is_successful(joined) else _decoded(row, self._parts(row))
        self.written[row.id] = row.revision, row.head, stored  # Worth keeping even if it only reads.
        return stored

    def _parts(self, row: InstanceRow, since: int = 0) -> dict[str, str]:
        parts = self.repo.parts(row.id, since)
        if any(part.revision > row.revision for part in parts):
            raise Overtaken(row.id, "its parts are newer than its head")
        return {part.name: part.body for part in parts}

    # Stepping

    def step(self, live: Live, events: Sequence[Event] = (), now: datetime | None = None) -> Draft:
        if live.definition.keyed:
            if events and type(events[0]) is Hold and self._messages_in_time(live, self.time):
                # What the message sets going must be held too, and no deadline may fire before it.
                self.step_at_once(live, events[:1], to_datetime(live.state.clock or 0))
                events = events[1:]
            self.deliver_in_time(live, Lock.WAIT, now)
        return self.step_at_once(live, events, now)

    def deliver_in_time(self, live: Live, lock: Lock, now: datetime | None = None) -> bool:
        """Before a deadline fires, gives the instance the messages that have come for it.

        Under `Lock.SKIP`, returns False if another transaction has one of them.
        """
        tried: list[Match] = []
        while (matches := self._messages_in_time(live, to_micros(now or self.now))) and matches != tried:
            tried = matches
            for wait, message in matches:
                was_listening = is_listening(live.state, wait.id)
                self.offer(live, (wait, message), lock, now)
                if not was_listening or is_listening(live.state, wait.id):
                    break  # Not taken, so the rest may pair anew.
        return not matches

    def _messages_in_time(self, live: Live, time: Micros) -> list[Match]:
        time = max(time, live.state.clock or time)
        is_due = live.definition.keyed and has_deadline_by(live.state, time)
        return self.outbox.exchange.matches_of(live.state, time) if is_due else []

    def offer(self, live: Live, match: Match, lock: Lock, now: datetime | None = None) -> bool:
        return self.outbox.exchange.offer(match, lock, lambda event: self.step_at_once(live, [event], now))

    def step_at_once(self, live: Live, events: Sequence[Event] = (), now: datetime | None = None) -> Draft:
        """Without looking for messages first."""
        try:
            time = to_micros(now) if now else self.time
            draft = Draft(
                live.definition, live.latest.state, now or self.now, time, events, lends_params=True
            )
        except Exception as error:
            raise Unprocessable.of(live.row.id, error) from error
        self.apply(live, draft)
        return draft

    def begin(self, live: Live, action_id: str) -> bool:
        """Whether the action could be marked as begun within the instance's last step."""
        draft = live.latest
        return type(draft) is Draft and not live.definition.keyed and draft.begin(action_id, self.time)

    def apply(self, live: Live, transition: Draft | Transition) -> None:
        live.latest = transition
        live.history += transition.history
        if transition.effects:
            self.outbox.take(live, transition.effects)

    def note(self, live: Live, text: str, actor: str | None) -> None:
        live.history.append(Record(self.now, Kind.NOTE, text, actor=actor))

    def add_late_result(self, live: Live, task: str, outcome: Outcome) -> None:
        line = late_result(live.definition, live.state, task, outcome, self.now)
        live.history.append(line)
        self.outbox.entries([row.id for row in self.repo.entries_of(live.row.id, task)])
        self.outbox.worklist.add_late_result(live.row.id, line)

    # Writing

    def flush(self, *, wake_workers: bool = True) -> None:
        """Writes everything since the last flush, and lets go of the instances."""
        # The states come last, so that a server can work on the rest while they are encoded.
        self.outbox.flush()
        self.repo.add_history([(live.row, live.history) for live in self.opened.values() if live.history])
        revisions: list[Revision] = []
        for live in self.opened.values():
            row, stored, head = live.row, live.stored, live.row.head
            texts: dict[str, str] = {}
            try:
                wake_at = (state := live.state).planned
                if stored is None or state is not stored.state:
                    head, texts, stored = split(state, stored)
                elif not live.history and wake_at == row.wake_at:
                    continue
            except Exception as error:
                raise Unprocessable.of(row.id, error) from error
            revisions.append((row, state, wake_at, head, texts))
            self.written[row.id] = row.revision + 1, head, stored
            if live.history:
                self.logged.append((state, live.history))
            if wake_at is not None and (self.soonest_wake is None or wake_at < self.soonest_wake):
                self.soonest_wake = wake_at
        self.opened = {}
        self.repo.write_revisions(revisions, self.time)
        due_soon = self.soonest_wake is not None and self.soonest_wake < self.time + _SOON
        if wake_workers and (due_soon or self.outbox.lanes or self.outbox.has_new_listeners):
            self.repo.wake_workers()

    def set_aside(self, fault: Unprocessable) -> None:
        """Makes a dead letter: hides the instance's deadline, listeners and waiting actions from the workers."""
        repo, instance_id = self.repo, fault.instance_id
        repo.instance(instance_id, Lock.WAIT)
        letter = repo.letter(instance_id) or DeadLetter(
            id=instance_id, instance_id=instance_id, reason=fault.reason, created_at=self.now
        )
        repo.put_letter(
            evolve(letter, outcomes=(*letter.outcomes, *(keep(each, self.now) for each in fault.outcomes)))
        )
        repo.stop_waking(instance_id)
        repo.remove_listeners(instance_id)
        repo.move_jobs(
            [job.key for job in repo.jobs_of(instance_id) if job.lane and not is_notice(job)],
            None,
        )
        repo.remove_jobs({(instance_id, outcome.id) for outcome in fault.outcomes})

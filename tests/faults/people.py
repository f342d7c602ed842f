"""Callers, reviewers and operators. Each acts through any host, on what they last saw."""

from faults.audit import entry_of
from faults.dice import require
from faults.flows import QUEUES
from support.random_workflows import COMPLETION, CORRECTION, KEYS, REQUESTER
from wfcore import Status
from wfcore.hosting import listening
from wfcore.problems import Refused
from wfcore.values.keys import identity
from wfcore_adapters.engine.repository.worklist import task_in
from wfcore_adapters.errors import NotFound
from wfcore_adapters.stores.port import Is
from wfcore_adapters.stores.tables import ENTRIES, HUMAN_TASKS, INSTANCES, JOBS, LISTENERS

_REVIEWERS = ("user:ann", "user:ann", "user:ann", "user:bob")
_LINES = {
    "complete": "Completed with",
    "claim": "Claimed",
    "give_back": "Given back",
    "delegate": "Delegated",
}


class People:
    def __init__(self, run):
        self._run, self._dice, self._audit = run, run.dice, run.audit
        self._rows = run.database.rows
        self._instances = {}
        self._unfinished_seen, self._entries_seen, self._tasks_seen = [], [], []

    def act(self):
        dice = self._dice
        if dice.chance(0.8):  # Otherwise they race with whatever has happened since they looked.
            self._look()
        weights = {self.start: 0.4 if self._unfinished_seen else 10, self._migrate: 0.3}
        weights[self._pause_or_resume] = 2 if self._audit.paused_queues else 0.2
        if self._unfinished_seen:
            weights |= {self._signal: 1, self._cancel: 8 if self._run.world.compensating() else 0.4}
        if self._run.flow.first.keyed:
            weights[self._publish] = 15 if self._rows(LISTENERS) else 1
        if self._entries_seen:
            weights[self._review] = 10
        if self._tasks_seen:
            weights |= {self._complete: 3, self._assign: 3}
        if self._run.flow.written.timer:
            weights[self.wake_timer] = 1
        dice.choices(list(weights), list(weights.values()))[0]()

    def _look(self):
        rows = self._rows(INSTANCES)
        self._unfinished_seen = [row.id for row in rows if not Status(row.status).finished]
        self._entries_seen = self._rows(ENTRIES, Is("open_position", ">", ""))
        self._tasks_seen = self._rows(HUMAN_TASKS)

    def _do(self, name, about, command):
        """Whether the command took effect, which the caller may not have been told."""
        dice, database, host = self._dice, self._run.database, self._dice.choice(self._run.hosts)
        if not host.survives(host.engine._runtime.register):
            return False
        dice.say(f"{name} {about} through {host.name}")
        before = database.commits
        try:
            answered = host.survives(lambda: command(host.engine))
        except (Refused, NotFound) as refusal:
            dice.say(f"refused: {refusal}")
            dice.counts["command refused"] += 1
            require(database.commits == before, "a refused command was committed")
            return False
        happened = database.commits > before
        require(happened or not answered or name == "migrate", f"{name} returned without a commit")
        dice.counts[f"command: {name}"] += happened
        return happened

    def _mark(self):
        return f"user:{self._dice.new_id(0)}."

    def _any_instance(self):
        return self._dice.choice(self._unfinished_seen)

    def any_ref(self):
        """Refs recur, as when a caller tries again after a lost answer."""
        return f"order:{self._dice.randint(1, len(self._instances) + 1)}"

    def note_instance(self, ref, ids):
        require(ids == [self._instances.setdefault(ref, *ids[:1])], f"{ref} has the instances {ids}")

    def start(self):
        ref, context = self.any_ref(), self._run.flow.written.context
        if self._do("start", ref, lambda engine: engine.start("random", context, ref=ref)):
            self.note_instance(ref, [row.id for row in self._rows(INSTANCES, Is("ref", "=", ref))])

    def _signal(self):
        self._send(self._any_instance(), self._dice.choice(self._run.flow.written.signals[:3]))

    def _send(self, instance_id, name):
        mark = self._mark()
        for _ in range(self._dice.choice([1, 1, 2])):
            if self._do(
                "signal",
                f"{name} to {instance_id}",
                lambda e: e.signal(instance_id, name, id=mark, actor=mark),
            ):
                times = self._audit.times_logged(instance_id, mark)
                require(times == 1, f"an acknowledged signal is in the history {times} times")

    def _publish(self):
        dice, mark = self._dice, self._mark()
        name, key = dice.choice(self._run.flow.written.signals[:3]), dice.choice(KEYS)
        if (listeners := self._rows(LISTENERS)) and dice.chance(0.8):
            wait = dice.choice(listening(self._audit.state_of(dice.choice(listeners).instance_id)))
            name, key = wait.name, wait.key
        keep = dice.choice([0, 30, "1d", "1d"])
        # A repeat counts as one only for as long as the id is kept.
        for _ in range(dice.choice([1, 2]) if keep == "1d" else 1):
            if self._do("publish", name, lambda e: e.publish(name, key, id=mark, keep=keep, actor=mark)):
                self._audit.published.add(mark)

    def _cancel(self):
        instance_id, mark = self._run.world.compensating() or self._any_instance(), self._mark()
        if self._do("cancel", instance_id, lambda engine: engine.cancel(instance_id, actor=mark)):
            self._audit.acknowledged(instance_id, mark)
            jobs = self._rows(JOBS, Is("instance_id", "=", instance_id))
            self._run.world.cancelled(instance_id, {job.id for job in jobs if job.worker})

    def _complete(self):
        task = self._dice.choice(self._tasks_seen)
        self._on_task(task, "complete", task.assignee or self._mark(), *COMPLETION)

    def _assign(self):
        """Several people at once, some of whom are excluded or do not hold the task."""
        dice, task = self._dice, self._dice.choice(self._tasks_seen)
        for _ in range(8):
            actor, to = dice.choices([REQUESTER, "user:2", "user:3"], [1, 3, 1], k=2)
            commands = [["claim"], ["give_back"], ["delegate", to], ["complete", *COMPLETION]]
            name, *given = dice.choices(commands, [3, 4, 3, 1])[0]
            self._on_task(task, name, actor, *given)

    def _on_task(self, seen, name, actor, *given):
        rows, line = self._rows(HUMAN_TASKS, Is("id", "=", seen.id)), f" {actor}: {_LINES[name]}"
        before = self._audit.times_logged(seen.instance_id, line)
        if self._do(f"{name} task", seen.id, lambda e: getattr(e.tasks, name)(seen.id, *given, actor=actor)):
            task = task_in(rows[0])
            require(
                not any(each in task.excluded for each in (actor, *given)), "an exclusion was passed over"
            )
            require(name == "delegate" or task.assignee in (None, actor), f"{actor} did not hold the task")
            times = self._audit.times_logged(seen.instance_id, line) - before
            require(times == 1, f"an acknowledged {name} is in the history {times} times")

    def _review(self):
        dice = self._dice
        entry = entry_of(dice.choice(self._entries_seen))
        name = dice.choices(["release", "confirm", "discard", "claim"], [8, 2, 1, 1])[0]
        options = {"revision": dice.choice([None, entry.revision])}
        if name == "release":
            options |= {"checked": dice.chance(0.6), "newest": dice.chance(0.2), "note": "looked"}
            options["set"] = dice.choice([None, CORRECTION])
        elif name != "claim":
            options["note" if name == "confirm" else "reason"] = "looked into it"
        self._decide(entry, name, dice.choice(_REVIEWERS), options)

    def _decide(self, entry, name, actor, options):
        stored = Is("id", "=", entry.id)
        revision = entry_of(self._rows(ENTRIES, stored)[0]).revision
        about = f"{entry.task} ({entry.id}) by {actor} {options}"
        if not self._do(name, about, lambda e: getattr(e.reviews, name)(entry.id, actor=actor, **options)):
            return
        line = entry_of(self._rows(ENTRIES, stored)[0]).log[revision : revision + 1]
        require(
            [(each.action, each.actor) for each in line] == [(name, actor)], f"the entry lacks the {name}"
        )
        if name in ("confirm", "discard") or options.get("checked"):
            world = self._run.world
            world.settle(world.duty(entry.instance_id, entry.effect_id, entry.task), done=name == "confirm")

    def _migrate(self):
        self._do("deploy", "version 2", lambda engine: engine.deploy(self._run.flow.second))
        self._do("migrate", "all", lambda engine: engine.migrate("random"))

    def wake_timer(self):
        self._do("wake", "the timer", lambda engine: engine.timers.wake("random", actor="user:timer"))

    def _pause_or_resume(self):
        dice, paused = self._dice, self._audit.paused_queues
        queue, key = dice.choice(list(QUEUES)), dice.choice([None, *KEYS])
        if paused and dice.chance(0.5):
            self._resume(*dice.choice(sorted(paused, key=str)))
        elif self._do("pause", (queue, key), lambda engine: engine.queues.pause(queue, key=key)):
            paused.add((queue, key and identity(key)))

    def _resume(self, queue, key):
        if self._do("resume", (queue, key), lambda engine: engine.queues.resume(queue, key=key)):
            self._audit.paused_queues.remove((queue, key))

    def make_way(self):
        """Lets all that has started come to rest."""
        for queue, key in sorted(self._audit.paused_queues, key=str):
            self._resume(queue, key)
        if self._run.flow.written.timer:
            self._do("pause", "the timer", lambda engine: engine.timers.pause("random"))

    def give_what_is_awaited(self, states):
        self._look()
        for state in states:
            for _, frame in state.frames.items():
                if frame.signal:
                    self._send(state.id, frame.signal[0])
        if self._tasks_seen:
            self._assign()
            self._look()
        if self._tasks_seen:
            self._complete()
        for entry in map(entry_of, self._entries_seen):
            self._decide(entry, "confirm", entry.assignee or _REVIEWERS[0], {})

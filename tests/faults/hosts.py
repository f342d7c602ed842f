"""The processes of a host: each a real engine and a real coordinator, taking turns instead of running threads."""

from contextlib import nullcontext
from dataclasses import dataclass

from attrs import evolve

from faults.dice import require
from faults.flows import QUEUES, STARTED
from faults.sharing import callers_beside
from faults.store import Crash
from faults.transactions import JoinableStore, perform_in_transaction
from wfcore import CallHandler, GivenBack, Lost, StartWorkflow, Succeeded
from wfcore.effects import is_transactional
from wfcore.hosting import NOTICE_KINDS, Notice
from wfcore.values.times import SECOND
from wfcore_adapters.engine.facade import Engine
from wfcore_adapters.engine.worker.coordinator import Coordinator
from wfcore_adapters.engine.worker.jobs import ClaimedJob, JobReport
from wfcore_adapters.engine.worker.pulses import JobLink
from wfcore_adapters.errors import StoreError
from wfcore_adapters.stores import tables


@dataclass(eq=False)
class Running:
    job: ClaimedJob
    deed: object
    """None for a notice."""
    times_out_at: float
    hangs_until: int = 0
    abandoned: bool = False


class Host:
    """It does what `worker.loop.Worker` does with its coordinator, one piece at a time."""

    def __init__(self, run, handlers):
        self._run, self._dice, self._handlers = run, run.dice, handlers
        self._boot()

    def _boot(self):
        run, dice = self._run, self._dice
        self.name = f"host-{dice.new_id(0)}"
        self.store = JoinableStore(run.database, dice, self.name)
        self.engine = Engine(
            self.store,
            clock=dice.now,
            settings={},
            queues=QUEUES,
            timer_retries=1,
            transaction=self.store.begin,
        )
        runtime = self.engine._runtime
        runtime.new_id = dice.new_id
        # It knows every version without parsing it, and starts whichever the store has as the newest.
        runtime.catalog.adopt([run.flow.first, run.flow.second, *STARTED])
        runtime.catalog.own.clear()
        for kind in NOTICE_KINDS:
            self.engine.subscribe(kind, self._receive)
        self.coordinator = Coordinator(
            runtime,
            lambda call: call.handler in self._handlers,
            run.lease,
            "worker",
            concurrency=run.concurrency,
            # Few storms last long enough for a grace to run out, so most hosts give none.
            seconds=dice.choice([None, None, lambda: dice.elapsed / SECOND]),
        )
        self.running = []
        self.paused_until = 0
        self._unlaunched = []
        self._echoes = []
        self._marks = {}
        self._must_look = True

    def survives(self, work):
        """Does `work`, and tells whether that returned. After a crash a new process takes this one's place."""
        try:
            work()
        except Crash:
            self._boot()
        except StoreError as error:
            self._dice.say(f"{self.name} is told: {error}")
            self._must_look = True
        else:
            return True
        return False

    @property
    def is_busy(self):
        coordinator = self.coordinator
        return bool(self.running or self._unlaunched or coordinator.reports or coordinator.in_doubt)

    # Rounds

    def turn(self, *, look):
        """Returns whether another turn is called for at once."""
        self.coordinator.progressed = False
        if self._dice.elapsed < self.paused_until:
            return False
        was_in_doubt = self.coordinator.in_doubt
        self.survives(lambda: self._turn(look))
        return was_in_doubt or self.coordinator.progressed or bool(self.coordinator.reports)

    def _turn(self, look):
        coordinator, dice = self.coordinator, self._dice
        coordinator.give_back(self._unlaunched)
        self._unlaunched = []
        if look or self._must_look:
            coordinator.survey()
            self._must_look = False
        self._time_out()
        for each in self.running:
            self._beat(each)
        flying = sum(not each.abandoned for each in self.running)
        slots = self._run.concurrency - flying
        renews = flying and coordinator.should_renew(holding=True)
        renews = renews or coordinator.pulses.are_due
        if not (coordinator.reports or coordinator.in_doubt or coordinator.has_work(slots) or renews):
            return
        dice.say(f"{self.name} begins a round with {len(coordinator.reports)} reports")
        is_shared = dice.strikes("callers share a round", self.name)
        with callers_beside(self._run, self) if is_shared else nullcontext():
            claimed = coordinator.round(
                slots, do_due_work=not dice.strikes("worker leaves its due work", self.name)
            )
        if claimed and dice.strikes("worker paused before launching", self.name):
            self._unlaunched = claimed
            self.pause()
        else:
            self.launch(claimed)
        self._check_round()

    def pause(self):
        self.paused_until = self._dice.elapsed + self._run.lease + self._dice.choice([1, 10, 50]) * SECOND

    def launch(self, claimed):
        run, dice = self._run, self._dice
        held = run.audit.held_by(self.coordinator.id) if claimed else ()
        for job in claimed:
            work = job.work
            if isinstance(work, Notice):
                require(job.key in run.audit.jobs_committed, f"{work.id} precedes its commit")
                self.running.append(Running(job, None, float("inf")))
                continue
            require(
                job.key in held,
                f"{work.label} of {job.key[0]} is performed without a claim in the store",
            )
            deed = run.world.begin(job.key[0], work, run.audit.state_of)
            run.world.check_details(deed)
            run.audit.family.check_result(job.key[0], work)
            dice.say(f"{self.name} launches {work.label} of {job.key[0]} as {deed.mark}")
            running = Running(job, deed, dice.elapsed + work.timeout.total_seconds() * SECOND)
            if dice.strikes("action hangs", deed.mark):
                running.hangs_until = running.times_out_at + dice.choice([-1, 1, 20]) * SECOND
            self.running.append(running)

    def _time_out(self):
        for each in self.running:
            late = self._dice.elapsed >= each.times_out_at or (
                self.coordinator.time > each.job.timeout_at and not each.job.has_new_beat
            )
            if late and not each.abandoned:
                each.abandoned = True
                self.coordinator.reports.append(JobReport(each.job, Lost(each.job.key[1], "timeout")))

    def _beat(self, running):
        """Even if it is abandoned, or its claim is lost."""
        job, dice = running.job, self._dice
        if isinstance(job.work, CallHandler) and dice.strikes("handler beats", running.deed.mark):
            JobLink(self.engine._runtime, job).beat(running.deed.mark)
            running.times_out_at = dice.elapsed + job.work.timeout.total_seconds() * SECOND

    def _check_round(self):
        reports, audit = self.coordinator.reports, self._run.audit
        in_hand = {report.job for report in reports}
        for job in [job for job in self._marks if job not in in_hand]:
            audit.acknowledged(job.key[0], self._marks.pop(job))
        require(tables.INSTANCES not in self.store.waited_for, f"{self.name} waits for an instance's lock")
        require(tables.QUEUES not in self.store.waited_for, f"{self.name} waits for a queue's lock")
        known = {job.key for job in (*in_hand, *self._unlaunched, *(each.job for each in self.running))}
        # As long as the worker renews its lease, nobody else would ever look at such a job.
        forgotten = sorted(audit.held_by(self.coordinator.id) - known)
        require(not forgotten, f"{self.name} holds {forgotten} and does not know it")
        actions = [each.job.work for each in self.running if each.deed and not each.abandoned]
        for suspect in (action for action in actions if action.after_loss):
            beside = [action.label for action in actions if action is not suspect and not action.safe]
            require(not beside, f"{suspect.label} follows a lost worker, and runs beside {beside}")

    # Outcomes

    def land(self, share):
        """Ends about that share of what is running, in any order. Returns whether anything ended."""
        dice = self._dice
        if dice.elapsed < self.paused_until:
            return False
        if self._echoes and dice.chance(0.5):
            self.coordinator.reports.append(self._echoes.pop())
        ending = [each for each in self.running if each.hangs_until <= dice.elapsed and dice.chance(share)]
        dice.shuffle(ending)
        for each in ending:
            if not self.survives(lambda each=each: self._end(each)):
                break
        return bool(ending)

    def _end(self, running):
        job, dice = running.job, self._dice
        if running is not self.running[0]:
            dice.counts["outcome reordered"] += 1
        self._beat(running)
        self.running.remove(running)
        if running.deed is None:
            outcome = self._really_perform(job)
        elif isinstance(job.work, StartWorkflow) and job.work.wait:
            outcome = self._ask_after_child(job, running.deed.mark)
        else:
            outcome, logged = self._run.world.perform(running.deed)
            if isinstance(job.work, StartWorkflow) and isinstance(outcome, Succeeded):
                self._run.audit.child_keys.add(job.work.idempotency_key)
                if not isinstance(started := self._really_perform(job), Succeeded):
                    outcome, logged = started, False
                if isinstance(started, GivenBack):
                    self._run.world.end_doubt(running.deed)
            if is_transactional(job.work):
                outcome, logged = perform_in_transaction(self.engine, job, running.deed, outcome), False
            if logged:
                self._marks[job] = running.deed.mark
            dice.counts["outcome late"] += running.abandoned
            dice.say(f"{self.name} hears of {running.deed.mark}: {type(outcome).__name__}")
        job.ended_in_time = not running.abandoned
        self.coordinator.reports.append(JobReport(job, outcome))
        if dice.strikes("outcome repeated", job.key):
            self._echoes.append(JobReport(job, evolve(outcome)))

    def _ask_after_child(self, job, mark):
        """Its target is the store, so no answer is made up. One may be lost, or the action given back."""
        dice = self._dice
        if dice.strikes("action postponed", mark):
            return GivenBack(job.work.id, mark)
        outcome = self._really_perform(job)
        dice.say(f"{self.name} hears of {mark}: {outcome}")
        if dice.strikes("reply lost", mark):
            return Lost(job.work.id, dice.choice(["worker_lost", "timeout"]))
        return outcome

    def _really_perform(self, job):
        outcome = self.engine._performers.perform(job)
        # A performer turns whatever is raised into an outcome, a crash and a broken promise included.
        if self.store.crashed:
            raise Crash
        said = (getattr(outcome, "code", ""), outcome.message.partition(":")[0])
        require({"Violation", "AssertionError"}.isdisjoint(said), outcome.message)
        return outcome

    def _receive(self, notice):
        if self._dice.strikes("subscriber fails", notice.id):
            raise ConnectionError
        self._dice.say(f"{self.name} delivers {notice.kind} for {notice.subject}")
        self._run.audit.delivered.add((notice.kind, notice.subject))

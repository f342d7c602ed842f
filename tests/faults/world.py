"""The outside world: what each action really did, and whether it was allowed to be performed."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import timedelta

from attrs import evolve

from faults.dice import require
from wfcore import CallWebhook, Failed, Lost, Postponed, StartWorkflow, Succeeded
from wfcore.effects import is_transactional
from wfcore.history import Kind
from wfcore.state import frame_of


@dataclass(eq=False)
class Deed:
    """One attempt as its target saw it. Its outcome carries the `mark`, by which the history is followed."""

    mark: str
    instance_id: str
    action: object
    duty: tuple
    """What it is an attempt at: one task, in one item and round."""
    checks: tuple | None
    """For a `<verify>` action, the duty that it asks about."""
    found: bool = False
    answered: bool = False
    """The target reported an error of its own, as with HTTP 500."""


class World:
    def __init__(self, dice, flow):
        self._dice = dice
        self._flow = flow
        self._facts = flow.written.actions
        self._deeds = {}
        self._attempts = {}
        self._done = set()
        self._took_effect = set()
        self._doubts = defaultdict(list)
        self._begun_before_cancel = {}
        self._requests = {}
        self._found_undone = set()
        self._compensating = Counter()

    def duty(self, instance_id, effect_id, label):
        facts = self._facts.get(label.partition("[")[0])
        return instance_id, label, frame_of(effect_id) if facts and facts.may_recur else 0

    def attempt(self, instance_id, action_id):
        return self._attempts[instance_id, action_id]

    def is_transactional(self, mark):
        return mark in self._deeds and is_transactional(self._deeds[mark].action)

    def doubts(self):
        """The unsafe duties that may have been carried out, and that nothing has settled."""
        return [duty for duty, deeds in self._doubts.items() if deeds]

    # Actions

    def begin(self, instance_id, action, state_of):
        facts, name = self._facts[action.task], f"{action.label} of {instance_id}"
        duty = self.duty(instance_id, action.id, action.label)
        require((instance_id, action.id) not in self._attempts, f"one attempt of {name} is performed twice")
        self._attempts[instance_id, action.id] = action
        if action.task not in self._flow.restarted:
            require(duty not in self._done, f"{name} is performed again after it succeeded")
        if not all(deed.answered for deed in self._doubts[duty]):
            require(facts.may_retry, f"{name} is repeated without permission")
            self._dice.counts["seen: repeat with permission"] += 1
        elif self._doubts[duty]:
            self._dice.counts["seen: repeat after the target's own error"] += 1
        self._check_key(action, duty, name)
        winds_up = action.task in self._flow.after_cancel or getattr(action, "cancel", None)
        if instance_id in self._begun_before_cancel and not winds_up:
            require(
                action.id in self._begun_before_cancel[instance_id], f"{name} begins after the cancellation"
            )
        checks = None
        if facts.role == "verify":
            task = next(task for task, other in self._facts.items() if other.check == action.task)
            holder = state_of(instance_id).frames[frame_of(action.id)].parent
            checks = self.duty(instance_id, str(holder), evolve(action, task=task).label)
        deed = Deed(f"#{len(self._deeds)}#", instance_id, action, duty, checks)
        self._deeds[deed.mark] = deed
        if not (facts.idempotent or checks or is_transactional(action)):
            self._doubts[duty].append(deed)
        return deed

    def _check_key(self, action, duty, name):
        key = action.idempotency_key
        if isinstance(action, StartWorkflow) and action.wait:  # Asking after the child is the same request.
            action = evolve(action, child=None, cancel=None, queue=None, safe=True)
        request = repr(evolve(action, id="", attempt=0, after_loss=False, queue_key=None))
        require(
            self._requests.setdefault(key, request) == request, f"one key of {name} goes with two requests"
        )
        for deed in self._doubts[duty]:
            require(deed.action.idempotency_key == key, f"{name} changes its key while it is in doubt")

    def check_details(self, deed):
        """A heartbeat's details are its deed's mark."""
        if deed.action.details is not None:
            earlier = self._deeds[deed.action.details]
            same = (earlier.duty, frame_of(earlier.action.id)) == (deed.duty, frame_of(deed.action.id))
            require(same, f"{deed.mark} is given the details of {earlier.mark}, which was other work")
            self._dice.counts["seen: details reach the next attempt"] += 1

    def perform(self, deed):
        """Returns the outcome, and whether the history must come to show its mark."""
        dice, action, mark = self._dice, deed.action, deed.mark
        if dice.strikes("action fails", mark):
            self.end_doubt(deed)
            wait = dice.choice([None, None, timedelta(seconds=15)])
            return Failed(action.id, mark, retry_after=wait), True
        if dice.strikes("target reports its own error", mark):
            if dice.chance(0.5):
                self._took_effect.add(deed.duty)
            deed.answered = True
            return Failed(action.id, mark, unknown=True, answered=True), False
        if dice.strikes("action postponed", mark):
            self.end_doubt(deed)
            return Postponed(action.id, mark, timedelta(seconds=dice.choice([0, 10]))), False
        if dice.strikes("reply lost", mark):
            if dice.chance(0.5):
                self._took_effect.add(deed.duty)
            return dice.choice([Lost(action.id, "reply_lost"), Failed(action.id, unknown=True)]), False
        if self._facts[action.task].expects and dice.strikes("action fails", mark):
            self.end_doubt(deed)
            return Succeeded(action.id, {"ok": False}, mark), False
        self._took_effect.add(deed.duty)
        deed.found = deed.checks in self._took_effect
        outputs = {"ok": True, "found": deed.found}
        if action.task == "work":  # A child's, which makes this its result.
            outputs["mark"] = mark
        if dice.chance(0.02):
            outputs["bulk"] = mark * 3000  # Makes the state one that is stored in parts.
        if isinstance(action, CallWebhook):
            outputs[f"{action.task}_status"] = dice.choice([200, 202])
        return Succeeded(action.id, outputs, mark), True

    def end_doubt(self, deed):
        if deed in self._doubts[deed.duty]:
            self._doubts[deed.duty].remove(deed)

    # What settles a doubt

    def read_history(self, instance_id, records):
        """A success counts from the commit that acknowledges it. Until then it is as good as unknown."""
        self._follow_compensations(instance_id, records)
        for record, following in zip(records, [*records[1:], None], strict=True):
            self._require_a_fresh_check(instance_id, record, records)
            deed = self._deeds.get(record.message) if record.kind is Kind.SUCCEEDED else None
            if deed is None:
                continue
            self.settle(deed.duty, done=True)
            if deed.checks and not deed.found:
                self.settle(deed.checks, done=False)
                self._found_undone.add(deed.checks)
                self._dice.counts["seen: check finds nothing"] += 1
            elif (
                deed.checks
                and following
                and (following.kind, following.task) == (record.kind, deed.checks[1])
            ):
                self.settle(deed.checks, done=True)
                self._dice.counts["seen: check finds it done"] += 1

    def _require_a_fresh_check(self, instance_id, record, records):
        """What a check has found undone is asked for again only in the commit that ends another check."""
        if record.kind is Kind.STARTED and (instance_id, record.task, 0) in self._found_undone:
            check = self._facts[record.task.partition("[")[0]].check
            checked = any((each.task or "").partition("[")[0] == check for each in records)
            checked |= any(
                "after checking" in each.message for each in records
            )  # A reviewer's word is newer.
            require(checked, f"{record.task} of {instance_id} is repeated on the word of an old check")
            self._dice.counts["seen: check just before a repeat"] += 1

    def _follow_compensations(self, instance_id, records):
        for record in records:
            if (record.task or "").startswith("compensate"):
                self._compensating[instance_id] += {Kind.ENTERED: 1, Kind.LEFT: -1}.get(record.kind, 0)
            elif record.kind is Kind.CANCEL and self._compensating[instance_id]:
                self._dice.counts["seen: compensation outlasts a cancellation"] += 1
            elif record.kind is Kind.INSTANCE_FINISHED:
                require(not self._compensating[instance_id], f"a compensation of {instance_id} is cut short")

    def compensating(self):
        """An instance that is in the middle of a compensation. That is brief, so people must make haste."""
        return next((instance_id for instance_id, count in self._compensating.items() if count), None)

    def settle(self, duty, *, done):
        self._found_undone.discard(duty)
        self._doubts.pop(duty, None)
        if done:
            self._done.add(duty)

    def cancelled(self, instance_id, begun):
        self._begun_before_cancel[instance_id] = begun

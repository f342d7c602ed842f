"""A strict workflow that passes the checker meets no undefined name and no value of the wrong kind, on any run."""

from collections import Counter
from datetime import UTC, datetime, timedelta

from attrs import evolve

import wfcore
from checking.typed_workflows import CHILD, HANDLERS, HOST, dice, pick, some_lines, typed_workflow
from wfcore.hosting import child_outcome, timeline
from wfcore.review import commands, decide, follow, open_entry

START = datetime(2030, 1, 7, tzinfo=UTC)
TYPE_ERRORS = ("expression", "bad_param", "bad_result")


class Run:
    """Real handlers, with failures, lost replies, timeouts, reviewers and cancelling in any order."""

    def __init__(self, definition):
        values = {
            "n": pick(0, 1, 5),
            "lines": some_lines(),
            "text": pick(None, "", "x"),
            "flag": pick(True, None),
        }
        self.definition, self.now = definition, START
        self.state = wfcore.start(definition, "run", values).unwrap()
        self.history, self.actions, self.humans, self.entries = [], {}, {}, {}
        self.wakes = []
        self.step()
        for _ in range(120):
            if not self.state.status.finished:
                self.go_on()

    def go_on(self):
        entries = [each for each in self.entries.values() if each.is_open and each.status != "released"]
        luck = dice.random()
        if luck < 0.01:
            self.step(wfcore.Cancel("no"))
        elif self.actions and luck < 0.9:
            action = self.actions.pop(pick(*self.actions))
            self.step(wfcore.Begun(action.id), self.outcome(action))
        elif self.wakes and luck < 0.5:
            self.step(self.wakes.pop())
        elif entries and luck < 0.7:
            self.review(pick(*entries))
        elif self.humans and luck < 0.8:
            data = pick({}, {"a": None}, {"a": "3"})
            self.step(wfcore.Complete(pick(*self.humans), "done", data, pick(None, "user:1")))
        else:
            self.now += timedelta(seconds=pick(1, 10))
            self.step(*pick([], [wfcore.Signal("line", {"sku": "s", "count": 1, "note": pick(None, "n")})]))

    def outcome(self, action):
        if dice.random() < 0.25:
            return pick(wfcore.Failed(action.id, "down", "down"), wfcore.Lost(action.id, "reply_lost"))
        if isinstance(action, wfcore.CallHandler):
            return HANDLERS[action.handler].perform(action, None)
        if isinstance(action, wfcore.StartWorkflow):
            return self.child_outcome(action)
        return wfcore.Succeeded(action.id, {f"{action.task}_message_id": "1", f"{action.task}_refused": []})

    def child_outcome(self, action):
        child = wfcore.start(CHILD, "child", action.params).value_or(None)
        if child is None:
            return wfcore.Failed(action.id, "The child refuses its inputs", "bad_param")
        if pick(True, False):
            self.wakes.append(wfcore.Wake(action.id))
        else:
            child = wfcore.step(CHILD, child, self.now).state
        return child_outcome(action, CHILD, child, in_doubt=False)

    def review(self, entry):
        command = commands.ReleaseEntry(actor="user:1", note="looked", checked=True)
        task = self.definition.tasks[entry.task_id]
        # To confirm such a task is to overrule a test that later tasks rely on.
        if entry.code not in ("failed", "loop_limit") and not getattr(task, "expect", None):
            command = pick(command, commands.ConfirmEntry(actor="user:1"))
        decision = decide(self.definition, self.state, entry, command, self.now, handlers=HOST.handlers)
        if decided := decision.value_or(None):
            self.entries[entry.effect_id] = decided.entry
            self.take(decided.transition)

    def step(self, *events):
        self.take(wfcore.step(self.definition, self.state, self.now, events))

    def take(self, transition):
        self.state = transition.state
        self.history += transition.history
        for effect in transition.effects:
            match effect:
                case wfcore.CallHandler() | wfcore.SendMail() | wfcore.StartWorkflow():
                    self.actions[effect.id] = effect
                case wfcore.OpenHumanTask():
                    self.humans[effect.id] = effect
                case wfcore.DropAction() | wfcore.CloseHumanTask():
                    self.actions.pop(effect.id, None), self.humans.pop(effect.id, None)
                case wfcore.CreateReviewEntry():
                    self.entries[effect.id] = open_entry(effect, self.state, None, self.now)
                case wfcore.UpdateReviewEntry():
                    self.entries[effect.id] = follow(self.entries[effect.id], effect, self.now)


def runs_of(seed, times=12):
    xml = typed_workflow(seed)
    definition = wfcore.parse(xml).unwrap()
    dice.seed(seed)
    return xml, [Run(definition) for _ in range(times)]


def mistakes_in(run):
    return [each for each in run.history if each.code in TYPE_ERRORS or "test failed" in each.message]


def test_a_workflow_that_passes_never_meets_a_mistake():
    seen = Counter()
    for seed in range(40):
        xml, runs = runs_of(seed)
        for run in runs:
            assert not mistakes_in(run), f"seed {seed}\n{xml}\n{timeline(run.history, since=START)}"
            seen.update(each.kind for each in run.history)
            seen["child"] += any(each.message == "child child stopped" for each in run.history)
    assert min(seen[kind] for kind in ("succeeded", "failed", "caught", "review", "withdrawn", "child")) > 0


def test_without_the_checker_such_workflows_do_meet_mistakes(monkeypatch):
    check = wfcore.check
    monkeypatch.setattr(wfcore, "check", lambda *given: evolve(check(*given), problems=()))
    assert all(any(map(mistakes_in, runs_of(seed, 3)[1])) for seed in range(3))

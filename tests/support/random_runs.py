"""Drives a random workflow through the core with random outcomes and events, and checks every step."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta

from attrs import evolve
from returns.pipeline import is_successful

import wfcore
from support.random_workflows import COMPLETION, CORRECTION, GOOD_OUTPUTS, REQUESTER, SECRET, random_workflow
from wfcore.codec.parts import join, split
from wfcore.hosting import Draft, listening, needed_outputs, timeline
from wfcore.review import commands, decide, follow, open_entry
from wfcore.state import ROOT, Phase, frame_of
from wfcore.tasks.child import Awaiting, ChildTask
from wfcore.tasks.waiting import waiting
from wfcore.values import size_of
from wfcore.values.times import to_micros

START = datetime(2030, 1, 7, tzinfo=UTC)


def awaits_child(frame):
    return (
        frame.phase is Phase.RUNNING and isinstance(frame.notes, Awaiting) and frame.notes.child is not None
    )


def check_invariants(definition, state):
    """Those at the top of `state.py`, and that the counters are right."""
    frames = dict(state.frames.items())
    assert (ROOT in frames) == bool(frames) == (not state.status.finished)
    children = Counter(frame.parent for frame in frames.values())
    for frame in frames.values():
        assert frame.live == children[frame.id], frame
        if frame.parent:
            parent = frames[frame.parent]
            assert parent.first <= frame.id < parent.first + parent.count, frame
        waits = (
            frame.due is not None
            or frame.action
            or frame.signal
            or waiting(frame).open
            or awaits_child(frame)
        )
        if frame.phase is Phase.ERROR:
            assert frame.attempts.entry, frame
            assert not waits, frame
        elif not frame.live:
            halted = definition.tasks[frame.task].holds_items and state.timer and state.timer.halted
            assert waits or frame.id in state.agenda or (halted and (state.errors or frames[ROOT].due)), frame
        if waits and frame.id != ROOT and not definition.tasks[frame.task].is_aside:
            task = definition.tasks[frame.task]
            is_hidden_from_the_timer = frame.withdrawn and isinstance(task, ChildTask)
            assert frame.phase is Phase.RETRYING or task.status(frame) or is_hidden_from_the_timer, frame
    assert state.errors == sum(frame.phase is Phase.ERROR for frame in frames.values())
    assert (state.status == "active_with_errors") == bool(state.errors)
    assert state.context_size == size_of(state.context)
    loops = [frame for frame in frames.values() if definition.tasks[frame.task].holds_items]
    for key, _ in state.items.items():
        assert any(loop.first <= key < loop.first + loop.count for loop in loops), "an item outlives its loop"
    marks = {getattr(frame.notes, "since", None) for frame in frames.values()} | {ROOT}
    for _, undo in state.undos.items():
        assert marks & set(undo.owners), "an undo outlives every block that may ask for it"


class RandomRun:
    def __init__(self, seed, *, depth=3):
        self.rng = random.Random(seed)
        self.flow = random_workflow(self.rng, depth=depth, children=seed % 4 == 2)
        self.definition = wfcore.parse(self.flow.xml).unwrap()
        self.state = wfcore.start(self.definition, "run", self.flow.context, timer=self.flow.timer).unwrap()
        self.now = START
        self.history = []
        self.planned = None
        self.queued, self.begun, self.over = {}, {}, []
        self.humans, self.entries = {}, {}
        self.listeners = {}
        self.succeeded = set()
        self.doubts = {}  # By frame and task: the action whose outcome is unknown.
        self.keys, self.asked = {}, {}
        self.stored, self.parts = None, {}

    def play(self, steps=40):
        try:
            self.step([])
            for _ in range(steps):
                if not self.state.status.finished:
                    self.disturb()
            self.calm_down()
        except Exception as error:
            error.add_note(f"{self.flow.xml}\n{timeline(self.history, since=START)}")
            raise
        return self

    # What happens

    def disturb(self):
        rng = self.rng
        self.now += timedelta(seconds=rng.choice([0, 0, 0, 0, 1, 5, 10, 10, 30, 400]))
        entries = [entry for entry in self.entries.values() if entry.is_open]
        if entries and rng.random() < 0.3:
            actor = "user:1"
            choices = [
                commands.ReleaseEntry(
                    actor=actor, note="looked", checked=rng.random() < 0.7, set=rng.choice([{}, CORRECTION])
                ),
                commands.ConfirmEntry(actor=actor),
                commands.DiscardEntry(actor=actor, note="not wanted"),
                commands.Claim(actor=actor),
            ]
            self.review(rng.choice(entries), rng.choices(choices, [6, 2, 1, 1])[0])
        elif self.listeners and rng.random() < 0.3:
            published_at = self.now - timedelta(seconds=rng.choice([0, 5, 400]))
            self.step([wfcore.Deliver(rng.choice(list(self.listeners)), published_at, rng.random())])
        else:
            self.step([event for _ in range(rng.choice([0, 1, 1, 1, 2, 4])) for event in self.events()])
        if self.queued and rng.random() < 0.6:
            self.step([wfcore.Begun(id) for id in self.queued])

    def events(self):
        rng, dice = self.rng, self.rng.random()
        if dice < 0.02:
            return [wfcore.Cancel(f"because of {SECRET}")]
        if dice < 0.15:
            return [
                wfcore.Signal(
                    rng.choice(self.flow.signals), [rng.random(), SECRET], rng.choice([None, "a", "b"])
                )
            ]
        if dice < 0.3 and self.humans:
            return [self.by_a_person(rng.choice(list(self.humans)))]
        if dice < 0.4 and (wakes := self.wakes()):
            return [rng.choice(wakes)]
        if self.begun and dice < 0.9:
            id = rng.choice(list(self.begun))
            return [wfcore.Heartbeat(id, {"at": SECRET})] if dice > 0.85 else [self.outcome(id)]
        if self.queued:
            id = rng.choice(list(self.queued))
            return rng.choice([[wfcore.Begun(id)], [wfcore.Begun(id), self.outcome(id)], [self.outcome(id)]])
        return []

    def by_a_person(self, id):
        rng, people = self.rng, [REQUESTER, "user:1", "user:2"]
        actor, command = rng.choice(people), rng.choice(["claim", "give_back", "delegate", None, None, None])
        if command:
            return wfcore.Assign(
                id, command, actor, rng.choice(people) if command == "delegate" else None, SECRET
            )
        return wfcore.Complete(id, *rng.choice([COMPLETION, ("maybe", {})]), rng.choice([actor, None]))

    def is_child(self, id):
        return getattr(self.asked[id], "wait", False)

    def wakes(self):
        parents = {frame.id for _, frame in self.state.frames.items() if awaits_child(frame)}
        return [wfcore.Wake(id) for id in self.asked if frame_of(id) in parents and self.is_child(id)]

    def success(self, id, outputs, *, ended=True):
        if self.is_child(id):
            own = {"instance": "child"} | ({"status": "completed", "result": outputs} if ended else {})
            outputs = {f"{self.asked[id].task}_{name}": value for name, value in own.items()}
        return wfcore.Succeeded(id, outputs)

    def outcome(self, id):
        rng = self.rng
        outputs = {
            "ok": rng.random() < 0.8,
            "found": rng.random() < 0.5,
            "bulk": "x" * rng.choice([1, 1, 9000]),
        }
        outcomes = [
            self.success(id, outputs, ended=outputs["found"]),
            wfcore.Failed(id, f"down: {SECRET}", retry_after=rng.choice([None, timedelta(seconds=15)])),
            wfcore.Postponed(id, after=timedelta(seconds=rng.choice([0, 10]))),
            wfcore.Lost(id, rng.choice(["worker_lost", "reply_lost"])),
        ]
        return rng.choices(outcomes, [6, 2, 1, 2])[0]

    def calm_down(self):
        """Once everything goes well, the instance must finish."""
        for _ in range(5000):
            if self.state.status.finished:
                assert self.queued == self.begun == self.humans == self.listeners == {}
                assert all(entry.left_behind for entry in self.entries.values() if entry.is_open)
                return
            parked = [
                e for e in self.entries.values() if e.is_open and not e.left_behind and e.status != "released"
            ]
            awaited = [frame.signal[0] for _, frame in self.state.frames.items() if frame.signal]
            if self.queued or self.begun:
                self.step([self.success(next(iter(self.begun or self.queued)), GOOD_OUTPUTS)])
            elif parked:
                self.step([])
                entry = self.entries[parked[0].effect_id]
                outputs = dict.fromkeys(needed_outputs(self.definition, self.state, entry.effect_id, {}), 0)
                self.review(entry, commands.ConfirmEntry(actor="user:1", outputs=outputs))
            elif wakes := self.wakes():
                self.step(wakes[:1])
            elif self.humans:
                task = next(iter(self.humans.values()))
                self.step([wfcore.Complete(task.id, *COMPLETION, task.assignee or "user:1")])
            elif awaited and self.state.resume_at is None:
                self.step([wfcore.Signal(awaited[0])])
            else:
                assert self.planned, "nothing can wake the instance"
                self.now = max(self.now, self.planned)
                self.step([])
        raise AssertionError("the instance does not finish")

    # What must hold

    def step(self, events):
        before, text = self.state, wfcore.dumps(self.state)
        written = repr(events)
        transition = wfcore.step(self.definition, before, self.now, events)
        assert (wfcore.dumps(before), repr(events)) == (text, written), "an argument was changed"
        assert wfcore.step(self.definition, wfcore.loads(text).unwrap(), self.now, events) == transition
        refused = [refusal.event for refusal in transition.refused]
        accepted = [event for event in events if not any(event is other for other in refused)]
        if refused and accepted:
            alone = wfcore.step(self.definition, before, self.now, accepted)
            assert evolve(transition, refused=()) == alone, "a refused event changed something"
        self.check_draft(before, events, transition)
        if self.planned and self.planned <= self.now and not events:
            self.planned = None
        self.follow(transition, accepted)

    def check_draft(self, before, events, transition):
        """An action that is begun within the step leaves just what a step of its own would."""
        draft = Draft(self.definition, before, self.now, to_micros(self.now), events, lends_params=True)
        asked = [effect.id for effect in transition.effects if isinstance(effect, wfcore.Action)]
        begun = [wfcore.Begun(each) for each in asked if draft.begin(each, to_micros(self.now))]
        after = wfcore.step(self.definition, transition.state, self.now, begun) if begun else transition
        assert not (begun and (after.refused or after.history))
        assert (draft.state, tuple(draft.history)) == (after.state, transition.history)
        assert draft.effects == [
            each for each in transition.effects if type(each) is not wfcore.ScheduleResume
        ]

    def review(self, entry, command):
        decided = decide(self.definition, self.state, entry, command, self.now)
        if is_successful(decided):
            self.entries[entry.effect_id] = decided.unwrap().entry
            if command.name != "claim":
                assert command.name != "release" or command.checked or not entry.unknown
                self.doubts.pop((frame_of(entry.effect_id), entry.task_id), None)
            self.follow(decided.unwrap().transition, [])

    def follow(self, transition, events):
        self.state = state = transition.state
        self.history += transition.history
        for event in events:
            self.follow_event(event)
        for effect in transition.effects:
            self.follow_effect(effect)
        check_invariants(self.definition, state)
        self.check_host_agrees()
        self.check_doubts()
        self.check_storage()
        shown = [
            transition.history,
            transition.refused and transition.refused[0].reason,
            self.entries,
            self.humans,
        ]
        assert SECRET not in repr(shown)
        awaited = {frame.attempts.lost for _, frame in state.frames.items() if frame.attempts}
        if over := [each for each in self.over if each not in awaited]:
            stale = wfcore.step(self.definition, state, START, [self.outcome(self.rng.choice(over))])
            assert (stale.state, stale.effects, stale.history, len(stale.refused)) == (state, (), (), 1)

    def follow_event(self, event):
        if isinstance(event, wfcore.Begun):
            self.begun[event.id] = self.queued.pop(event.id)
        elif isinstance(event, wfcore.Outcome):
            if event.id in self.over:  # The result of a lost worker, which ends the doubt.
                action = self.asked[event.id]
                self.doubts.pop((frame_of(event.id), action.task), None)
            else:
                action = self.finish(event.id)
            facts, place = self.flow.actions[action.task], (frame_of(event.id), action.task)
            if isinstance(event, wfcore.Lost):
                self.doubt(action)
            elif isinstance(event, wfcore.Succeeded) and (event.outputs.get("ok") or not facts.expects):
                self.doubts.pop(place, None)
                if not facts.may_recur:
                    self.succeeded.add(action.label)
                if facts.role == "verify":  # Either answer settles it, unless the test cannot be evaluated.
                    for key, doubted in list(self.doubts.items()):
                        if (self.flow.actions[doubted.task].check, doubted.item) == (
                            action.task,
                            action.item,
                        ):
                            del self.doubts[key]

    def follow_effect(self, effect):
        if isinstance(effect, wfcore.Action):
            assert effect.id not in (*self.queued, *self.begun, *self.over)
            assert effect.label not in self.succeeded, f"{effect.label} is asked for after it succeeded"
            if (frame_of(effect.id), effect.task) in self.doubts:
                assert self.flow.actions[effect.task].may_retry, f"{effect.label} is repeated blindly"
            assert self.keys.setdefault(effect.idempotency_key, effect.label) == effect.label
            assert effect.queue_key is None or (effect.queue and SECRET not in effect.queue_key)
            self.queued[effect.id] = self.asked[effect.id] = effect
        elif isinstance(effect, wfcore.DropAction):
            if effect.id in self.begun:
                self.doubt(self.begun[effect.id])
            self.finish(effect.id)
        elif isinstance(effect, wfcore.Listen):
            self.listeners[effect.id] = effect
        elif isinstance(effect, wfcore.StopListening):
            del self.listeners[effect.id]
        elif isinstance(effect, wfcore.OpenHumanTask):
            self.humans[effect.id] = effect
        elif isinstance(effect, wfcore.AssignHumanTask):
            assert effect.assignee not in self.humans[effect.id].excluded
            self.humans[effect.id] = evolve(self.humans[effect.id], assignee=effect.assignee)
        elif isinstance(effect, wfcore.CloseHumanTask):
            del self.humans[effect.id]
        elif isinstance(effect, wfcore.CreateReviewEntry):
            assert effect.id not in self.entries
            self.entries[effect.id] = open_entry(effect, self.state, None, self.now)
        elif isinstance(effect, wfcore.UpdateReviewEntry):
            assert self.entries[effect.id].is_open
            self.entries[effect.id] = follow(self.entries[effect.id], effect, self.now)
        elif isinstance(effect, wfcore.ScheduleResume):
            self.planned = effect.resume_at

    def finish(self, id):
        self.over.append(id)
        return self.begun.pop(id, None) or self.queued.pop(id)

    def doubt(self, action):
        facts = self.flow.actions[action.task]
        if not facts.idempotent and facts.role != "verify":
            self.doubts[frame_of(action.id), action.task] = action

    def check_host_agrees(self):
        """The effects alone must have told the host all that is live."""
        frames = [frame for _, frame in self.state.frames.items()]
        assert {frame.action for frame in frames} - {None} == {*self.queued, *self.begun}
        assert {waiting(frame).open for frame in frames} - {None} == set(self.humans)
        assert {wait.id: wait for wait in listening(self.state)} == self.listeners
        all_attempts = [
            attempts
            for frame in frames
            for attempts in (frame.attempts, *(frame.carried or {}).values())
            if attempts
        ]
        live = {id: entry for id, entry in self.entries.items() if entry.is_open and not entry.left_behind}
        assert {attempts.entry for attempts in all_attempts} - {None} == set(live)
        parked = {frame.attempts.entry for frame in frames if frame.phase is Phase.ERROR}
        assert parked == {id for id, entry in live.items() if entry.status != "released"}
        assert self.state.resume_at in (None, self.planned)

    def check_doubts(self):
        """An unknown outcome is still the instance's business, or it has an open entry."""
        for (frame_id, task), action in self.doubts.items():
            frame = self.state.frames.get(frame_id)
            attempts = frame and (frame.attempts if frame.task == task else (frame.carried or {}).get(task))
            entries = [e for e in self.entries.values() if e.is_open and e.unknown and e.task == action.label]
            assert (attempts and attempts.unknown) or entries, (
                f"the unknown outcome of {action.label} is forgotten"
            )

    def check_storage(self):
        text = wfcore.dumps(self.state)
        assert wfcore.loads(text).unwrap() == self.state
        before = self.stored
        head, changed, self.stored = split(self.state, before)
        self.parts = {name: part for name, part in (self.parts | changed).items() if part}
        assert join(head, self.parts).unwrap().state == self.state
        assert join(head, changed, before).unwrap().state == self.state

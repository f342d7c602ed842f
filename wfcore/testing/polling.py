"""Notices when all that is left of a simulation is a script that puts its task off for ever."""

from wfcore.definition import Task
from wfcore.effects import Action, task_label
from wfcore.events import Outcome, Postponed, Succeeded
from wfcore.state import Frame, Phase, State, next_deadline
from wfcore.tasks.wait import WaitTask
from wfcore.tasks.waiting import waiting
from wfcore.values.times import Micros

_MOST_POLLS_IN_AN_INSTANT = 100


class Endless(Exception):
    """The simulation would not come to an end."""


class Polling:
    def __init__(self) -> None:
        self._latest: dict[str, tuple[Micros, int]] = {}  # By label: when it last polled, and how often then.
        self._polls = 0

    def forget(self) -> None:
        self._latest.clear()
        self._polls = 0

    def note(self, task: Task, action: Action, outcome: Outcome, state: State, *, bounded: bool) -> None:
        """Takes a script's repeating outcome and the state after it. Raises `Endless` if there is no end."""
        held_back = isinstance(task, WaitTask) and not isinstance(outcome, Succeeded)
        if not (held_back or isinstance(outcome, Postponed)) or state.clock is None:
            return
        label = action.label
        time, count = self._latest.get(label, (None, 0))
        count = count + 1 if time == state.clock else 1
        self._latest[label] = (state.clock, count)
        if count > _MOST_POLLS_IN_AN_INSTANT and self._polls_on(label, state):
            raise Endless(
                f"{label} is postponed by 0 seconds for ever, so the clock cannot move; give it a delay"
            )
        self._polls += 1
        # Looking at every frame is costly, so it is done at the 1st, 2nd, 4th, 8th … poll.
        if bounded or self._polls & (self._polls - 1) or state.agenda:
            return
        timed = [frame for frame in state.frames.values() if next_deadline(frame) is not None]
        if not timed or not all(map(self._only_polls, timed)):
            return
        raise Endless(
            f"{task_label(timed[0].task, timed[0].item)} is put off for ever, because the last outcome of its "
            "script repeats; end the script with another outcome, or set a time to stop at (until)"
        )

    def _polls_on(self, label: str, state: State) -> bool:
        frames = (frame for frame in state.frames.values() if task_label(frame.task, frame.item) == label)
        return any(
            frame.attempts and frame.attempts.postponements > _MOST_POLLS_IN_AN_INSTANT for frame in frames
        )

    def _only_polls(self, frame: Frame) -> bool:
        polled = task_label(frame.task, frame.item) in self._latest
        running = frame.phase is Phase.RUNNING and not frame.withdrawn
        return polled and running and waiting(frame).expires is None

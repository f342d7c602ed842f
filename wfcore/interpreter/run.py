"""One step's private working copy of a state, and the moves that tasks make on it."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import datetime

from wfcore.definition import Definition, Task
from wfcore.effects import DropAction, Effect, UpdateReviewEntry, task_label
from wfcore.expressions import Scopes
from wfcore.history import STANDARD_MESSAGES, Kind, Record
from wfcore.state import CONTEXT, Attempts, Frame, Phase, State, Status, frame_of
from wfcore.values import BadValue, Value, Variables, differences, is_long, size_of, too_large
from wfcore.values.masking import Masker, shorten, texts_in
from wfcore.values.times import Micros, to_datetime, to_micros

# Overwritten sensitive inputs stay masked, but a loop that keeps overwriting one must not grow the state.
_FORMER_SECRETS_KEPT = 100


def masker_for(sensitive: Iterable[str], scopes: Scopes, former_secrets: Iterable[str]) -> Masker:
    current = texts_in([scope.get(name) for name in sensitive for scope in scopes])
    return Masker([*current, *former_secrets])


class Run:
    # Without slots, Python 3.11 is slower on an object with this many attributes.
    __slots__ = (
        "_compared", "_edited", "_maskers", "_own_scopes", "_removed", "agenda", "began_listening", "context",
        "context_size", "corrections", "definition", "deliverable", "effects", "entered", "errors", "failure",
        "former_secrets", "frames", "held", "history", "items", "lends_params", "now", "result", "sensitive", "serial",
        "signal_ids", "signals", "state", "status", "tasks", "time", "timer", "undos",
    )  # fmt: skip

    def __init__(
        self, definition: Definition, state: State, now: datetime, time: Micros | None = None
    ) -> None:
        self.definition = definition
        self.tasks = definition.tasks
        self.state = state
        self.now = now
        self.time = to_micros(now) if time is None else time
        if state.clock is not None and state.clock > self.time:
            self.time, self.now = state.clock, to_datetime(state.clock)
        self.status = state.status
        self.result = state.result
        self.context = state.context
        self.context_size = state.context_size
        self.serial = state.serial
        self.errors = state.errors
        self.corrections = state.corrections
        self.agenda = list(state.agenda)
        self.timer = state.timer
        self.former_secrets = state.former_secrets
        self.sensitive = state.sensitive
        self.frames = state.frames
        self.items = state.items
        self.undos = state.undos
        self.signals = state.signals
        self.signal_ids = state.signal_ids
        self.held = state.held
        self.failure = state.failure
        self.effects: list[Effect] = []
        self.history: list[Record] = []
        self.entered = 0
        self.began_listening = self.lends_params = False
        self._edited: dict[int, Frame] = {}
        self._removed: set[int] = set()
        self._own_scopes: set[int] = set()
        self.deliverable: list[tuple[int, str]] = []
        """A heap of kept signals that a wait may be listening for, each with its name."""
        self._maskers: dict[int, Masker] = {}
        self._compared: tuple[Value, Value, tuple[Value, Value]] | None = None

    def freeze(self) -> State:
        """The new state, after a `flush`."""
        state, status = self.state, self.status
        if status is state.status and bool(self.errors) is not bool(state.errors):
            status = Status.ACTIVE_WITH_ERRORS if self.errors else Status.ACTIVE
        return State(
            state.id, state.workflow, state.version, self.context, self.context_size,
            status, self.result, self.time, self.serial, self.errors,
            self.corrections, tuple(self.agenda), self.timer, self.former_secrets, self.sensitive,
            self.frames, self.items, self.undos, self.signals, self.signal_ids, self.held, state.untyped,
            self.failure,
        )  # fmt: skip

    def next_serial(self) -> int:
        self.serial += 1
        return self.serial

    def new_id(self, frame: Frame) -> str:
        """An id for an effect, from which `frame_named` finds the way back."""
        self.serial += 1
        return f"{frame.id}.{self.serial}"

    # Frames

    def peek(self, frame_id: int) -> Frame:
        """A live frame, for reading only."""
        return self._edited.get(frame_id) or self.frames[frame_id]

    def edit(self, frame_id: int) -> Frame:
        frame = self._edited.get(frame_id)
        if frame is None:
            frame = self._edited[frame_id] = self.frames[frame_id].copy()
        return frame

    def find(self, frame_id: int) -> Frame | None:
        """Like `peek`, for a frame that may be gone."""
        return None if frame_id in self._removed else self._edited.get(frame_id) or self.frames.get(frame_id)

    def take(self, frame_id: int) -> Frame | None:
        """Like `edit`, for a frame that may be gone."""
        return self._edited.get(frame_id) or (self.find(frame_id) and self.edit(frame_id))

    def frame_named(self, effect_id: str) -> Frame | None:
        return self.find(frame_of(effect_id))

    def flush(self) -> None:
        """Makes `frames` current, for a search. No frame from `edit` may be held across this."""
        if self._edited or self._removed:
            self.frames = self.frames.updated(self._edited, self._removed)
            self._edited, self._removed = {}, set()

    def ancestors(self, frame: Frame) -> Iterator[Frame]:
        while frame.parent:
            frame = self.peek(frame.parent)
            yield frame

    def children(self, frame: Frame) -> list[Frame]:
        ids = range(frame.first, frame.first + frame.count) if frame.live else ()
        return [child for child in map(self.find, ids) if child]

    def reserve(self, parent: Frame, count: int) -> None:
        """Sets ids aside for `count` children."""
        parent.first, parent.count = self.serial + 1, count
        self.serial += count

    def spawn(self, parent: Frame, task: Task, index: int | None = None) -> Frame:
        """Puts a child on the agenda: the one with that index among those reserved, or an only child."""
        if index is None:
            self.reserve(parent, 1)
        child_id = parent.first + (index or 0)
        parent.live += 1
        return self.add(
            Frame(
                child_id,
                parent.id,
                task.id,
                Phase.READY,
                parent.item,
                parent.scope,
                parent.last_step,
                parent.caught,
            )
        )

    def add(self, frame: Frame) -> Frame:
        self._edited[frame.id] = frame
        self.agenda.append(frame.id)
        return frame

    def remove(self, frame: Frame) -> None:
        self._edited.pop(frame.id, None)
        self._removed.add(frame.id)
        if frame.parent:
            self.edit(frame.parent).live -= 1

    def schedule(self, frame: Frame) -> None:
        frame.phase, frame.due = Phase.READY, None
        self.agenda.append(frame.id)

    def nudge(self, frame: Frame) -> None:
        """Has the running frame's `proceed` called."""
        if not self.agenda or self.agenda[-1] != frame.id:
            self.agenda.append(frame.id)

    def drop_action(self, frame: Frame) -> None:
        if frame.action:
            self.effects.append(DropAction(frame.action))
            frame.action = frame.timeout_at = None

    # Finishing a task

    def succeed(self, frame: Frame, message: str = "") -> None:
        self.log(Kind.SUCCEEDED, frame, message)
        self.advance(frame)

    def leave(self, frame: Frame) -> None:
        """Finishes a task that holds others."""
        self.log(Kind.LEFT, frame)
        self.advance(frame)

    def settle(self, frame: Frame) -> None:
        """The frame's task has succeeded, which ends its attempts and closes its entry."""
        attempts = frame.attempts
        if attempts is not None:
            frame.attempts = None
            if attempts.entry:
                self.effects.append(UpdateReviewEntry(attempts.entry, "succeeded"))
            if frame.carried is not None:
                sent = attempts.key, attempts.request, attempts.rendered_at
                again = Attempts(*sent, 0, attempts.number + 1, attempts.retries, attempts.digest, taken=True)
                frame.carried = {**frame.carried, frame.task: again}

    def advance(self, frame: Frame) -> None:
        if frame.attempts is not None:
            self.settle(frame)
        frame.notes = frame.due = None
        frame.first = frame.count = 0
        successor = self.definition.successors.get(frame.task)
        if successor is None or frame.withdrawn:
            frame.phase = Phase.ENDED
            self.agenda.append(frame.id)
        else:
            self.move(frame, successor)

    def move(self, frame: Frame, task: Task) -> None:
        frame.task, frame.phase = task.id, Phase.READY
        self.agenda.append(frame.id)
        if frame.carried:
            frame.carried = frame.carried.copy()
            frame.attempts = frame.carried.pop(task.id, None)

    # Variables

    def scopes(self, frame: Frame) -> Scopes:
        if frame.scope == CONTEXT and frame.caught is None:
            return (self.context,)
        scopes = [self._variables(scope) for scope in self.scope_ids(frame)]
        return [*scopes, frame.caught] if frame.caught else scopes

    def give_scope(self, frame: Frame, variables: Variables) -> None:
        frame.scope, frame.variables = frame.id, variables
        self._own_scopes.add(frame.id)

    def output(self, frame: Frame, values: Variables, *, checked: bool = True) -> None:
        """Writes to the frame's own scope. Raises `BadValue` past a limit, if `checked`, and writes nothing."""
        self._write(frame.scope, values, checked)

    def assign(self, frame: Frame, values: Variables) -> None:
        """Writes each name to the nearest scope that holds it, else to the frame's own. All or nothing."""
        if frame.scope == CONTEXT:
            self._write(CONTEXT, values, True)
            return
        chain = self.scope_ids(frame)
        by_scope: dict[int, Variables] = {CONTEXT: {}}
        for name, value in values.items():
            scope = next((scope for scope in chain if name in self._variables(scope)), frame.scope)
            by_scope.setdefault(scope, {})[name] = value
            if scope != CONTEXT:
                self._require_within_limits(scope, name, value)
        for scope, own in by_scope.items():
            if own:
                self._write(scope, own, True)

    def _require_within_limits(self, scope: int, name: str, value: Value) -> None:
        """Unlike the context, a scope has no total, so each of its variables is measured by itself."""
        limits, measured = self.definition.limits, self.peek(scope).measured or {}
        size = None
        if name in measured:
            old, old_size = measured[name]
            added, removed = self.differences(value, old)
            with suppress(BadValue):
                size = old_size + size_of([added], limits) - size_of([removed], limits)
        if size is None or size > limits.context_size:  # So a refusal is the same after a reload.
            size = size_of([value], limits)
        if name in measured or is_long(value):
            self.edit(scope).measured = measured | {name: (value, size)}

    def differences(self, new: Value, old: Value) -> tuple[Value, Value]:
        """Keeps its last answer, which an expression and then its assignment both need."""
        if not (self._compared and self._compared[0] is new and self._compared[1] is old):
            self._compared = new, old, differences(new, old)
        return self._compared[2]

    def forget(self, frame: Frame, names: Collection[str]) -> None:
        self._retire_secrets(frame.scope, names)
        for name in names:
            if name in self._variables(frame.scope):
                value = self._writable(frame.scope).pop(name)
                if frame.scope == CONTEXT:
                    self.context_size -= len(name) + 3 + size_of(value, self.definition.limits)

    def require_room(self, size: int) -> None:
        """Raises `BadValue` unless the context can grow by `size` bytes."""
        if size > 0 and self.context_size + size > self.definition.limits.context_size:
            raise BadValue(f"the context would be {too_large(self.definition.limits)}")

    def _write(self, scope: int, values: Variables, checked: bool) -> None:
        if scope == CONTEXT:
            context, limits, growth = self.context, self.definition.limits, 0
            for name, value in values.items():
                if name not in context:
                    growth += size_of(value, limits) + len(name) + 3
                elif type(old := context[name]) in (list, dict):
                    added, removed = self.differences(value, old)
                    growth += size_of(added, limits) - size_of(removed, limits)
                else:
                    growth += size_of(value, limits) - size_of(old, limits)
            if checked and growth > 0:
                self.require_room(growth)
            self.context_size += growth
        if self.definition.sensitive or self.sensitive:
            self._retire_secrets(scope, values)
        self._writable(scope).update(values)

    def mark_sensitive(self, frame: Frame, values: Variables) -> None:
        """These variables are masked from now on, and so are their values wherever they turn up."""
        self.sensitive = tuple(dict.fromkeys([*self.sensitive, *values]))
        if frame.scope != CONTEXT:  # There they stay until they are overwritten, and are remembered then.
            self.remember_secrets(values)
        self._maskers.clear()

    def _retire_secrets(self, scope: int, going: Collection[str]) -> None:
        if names := sorted(self.definition.sensitive.union(self.sensitive).intersection(going)):
            self.remember_secrets([self._variables(scope).get(name) for name in names])

    def remember_secrets(self, value: Value) -> None:
        texts = dict.fromkeys([*self.former_secrets, *texts_in(value)])
        self.former_secrets = tuple(texts)[-_FORMER_SECRETS_KEPT:]
        self._maskers.clear()

    def scope_ids(self, frame: Frame) -> list[int]:
        chain = [frame.scope]
        while chain[-1] != CONTEXT and not (owner := self.peek(chain[-1])).sealed:
            chain.append(self.peek(owner.parent).scope)
        return chain

    def _variables(self, scope: int) -> Variables:
        return self.context if scope == CONTEXT else self.peek(scope).variables or {}

    def _writable(self, scope: int) -> Variables:
        if scope == CONTEXT:
            if self.context is self.state.context:
                self.context = self.context.copy()
            return self.context
        owner = self.edit(scope)
        if scope not in self._own_scopes or owner.variables is None:
            self._own_scopes.add(scope)
            owner.variables = dict(owner.variables or {})
        return owner.variables

    # History

    def label(self, frame: Frame) -> str:
        return task_label(self.tasks[frame.task].name, frame.item)

    def masker(self, frame: Frame | None = None) -> Masker:
        """With `frame`, it also knows the sensitive outputs of the item or subflow around that."""
        if frame and frame.undo and frame.undo.secrets:
            names = (*self.definition.sensitive, *self.sensitive)
            return masker_for(names, [self.context], (*self.former_secrets, *frame.undo.secrets))
        scope = frame.scope if frame else CONTEXT
        if scope not in self._maskers:
            scopes = [self.context, *(self.scopes(frame) if frame and scope else ())]
            names = (*self.definition.sensitive, *self.sensitive)
            self._maskers[scope] = masker_for(names, scopes, self.former_secrets)
        return self._maskers[scope]

    def mask(self, text: str, frame: Frame | None = None, *, urls: bool = True) -> str:
        if not (self.definition.sensitive or self.sensitive or self.former_secrets or "://" in text):
            return text
        return str(self.masker(frame).value(text, urls=urls))

    def log(
        self,
        kind: Kind,
        frame: Frame | None = None,
        message: str = "",
        *,
        actor: str | None = None,
        code: str | None = None,
    ) -> None:
        text = shorten(self.mask(message, frame)) if message else STANDARD_MESSAGES[kind]
        if frame is None:
            self.history.append(Record(self.now, kind, text, None, None, actor, code))
            return
        code = code and self.masker(frame).code(code)
        label = self.label(frame) if frame.item or "." in frame.task else frame.task
        attempt = frame.attempts.number if frame.attempts else 1
        self.history.append(Record(self.now, kind, text, label, attempt, actor, code))

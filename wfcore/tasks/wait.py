"""`wait`: for a duration, until a time, or for a signal."""

import re
from collections.abc import Mapping

from attrs import evolve, frozen

from wfcore.checking import declared, types
from wfcore.checking.flow import Flow
from wfcore.definition import SignalNames
from wfcore.effects import Listen, StopListening
from wfcore.expressions import Expression, Template
from wfcore.history import Kind
from wfcore.interpreter import outputs, signals
from wfcore.interpreter.run import Run
from wfcore.parsing import Element, Reader, reads
from wfcore.state import Frame, TaskError, TaskStatus
from wfcore.tasks.deadlines import deadline_at, read_deadline, trace_deadline
from wfcore.tasks.keys import read_key, render_key, trace_key
from wfcore.tasks.waiting import WAITING, Waiting, WaitingTask, waiting
from wfcore.values import Value, Variables
from wfcore.values.spelling import is_near_miss
from wfcore.values.times import Micros, iso_text, to_datetime


@frozen(kw_only=True)
class WaitTask(WaitingTask):
    type = "wait"
    shape = WAITING.extended("for? until? signal? key?")
    live_status = TaskStatus.WAITING
    output_suffixes = ("payload",)

    length: Template | None = reads(read_deadline, "for")
    until: Expression | None = reads(Reader.expression, "until")
    signal: Template | None = reads(Reader.attribute_template, "signal")
    key: Template | None = reads(read_key, "key")

    def check_form(self, element: Element, reader: Reader) -> None:
        super().check_form(element, reader)
        if len(element.attributes.keys() & {"for", "until", "signal"}) != 1:
            reader.problem(element, "a wait needs exactly one of the attributes 'for', 'until' and 'signal'")
        elif "timeout" in element.attributes and "signal" not in element.attributes:
            reader.problem(element, "only a wait for a signal can have a timeout")
        elif "key" in element.attributes and "signal" not in element.attributes:
            reader.problem(element, "only a wait for a signal can have a key")
        elif "into" in element.attributes and "signal" not in element.attributes:
            reader.problem(element, "only a wait for a signal has an output to put into a variable")
        if self.signal and self.key:
            reader.keyed.add(_names_of(self.signal))
        if self.signal and self.signal.constant == "":
            reader.problem(element, "signal: needs a name")
        if self.signal:
            reader.awaited.add(_names_of(self.signal))
            if self.sensitive or reader.sensitive_inputs.intersection([*self.outputs, self.into]):
                reader.sensitive_signals.add(_names_of(self.signal))

    def signature(self) -> object:
        return self.signal is None, self.key is None, self.on_close is None

    def used_on_entry(self) -> Mapping[str, object]:
        ends = {"for": self.length, "until": self.until, "timeout": self.timeout, "zone": self.zone}
        return {"signal": self.signal, "key": self.key, **ends}

    def trace(self, flow: Flow) -> None:
        trace_deadline(flow, self.length, "for", zoned=bool(self.zone))
        trace_deadline(flow, self.until, "until", zoned=bool(self.zone))
        flow.value(self.signal)
        trace_key(flow, self.key, "key")
        payload = _payload_type(flow, self.signal) if self.signal else types.NULL
        self.trace_waiting(flow, {"payload": payload}, gives=self.signal is not None)

    def enter(self, run: Run, frame: Frame) -> None:
        closing = waiting(frame).closing  # After an error, what had already come is not lost.
        if self.signal:
            scopes = outputs.seen_by(run, frame)
            name, expires = self.signal.text(scopes, run.now), self.expiry(run, frame)
            key, place = render_key(self.key, scopes, run.now, "key") if self.key else None, run.next_serial()
            frame.notes, frame.due = Waiting(expires, (name, place), key=key), expires
            run.log(
                Kind.STARTED, frame, f"Waiting for the signal {name}{f' with the key {key}' if key else ''}"
            )
            if closing is None:
                _listen(run, frame, name, place)
        elif closing is None:
            frame.notes, frame.due = None, self._end(run, frame)
            run.log(Kind.STARTED, frame, f"Waiting until {iso_text(to_datetime(frame.due))}")
            if frame.due == run.time:
                closing = {"payload": None}
        if closing is not None:
            self.try_closing(run, frame, closing)

    def _end(self, run: Run, frame: Frame) -> Micros:
        if self.length:
            return deadline_at(run, frame, self.length, self.zone, "for")
        assert self.until is not None
        return deadline_at(run, frame, self.until, self.zone, "until")

    def on_due(self, run: Run, frame: Frame) -> None:
        expires = waiting(frame).expires
        if expires is not None and expires <= run.time:
            self.expire(run, frame)
        else:
            self.interrupt(run, frame, None)
            self.try_closing(run, frame, waiting(frame).closing or {"payload": None})

    def on_signal(self, run: Run, frame: Frame, payload: Value) -> None:
        self.interrupt(run, frame, None)
        self.renew(frame)
        self.try_closing(run, frame, {"payload": payload})

    def stay_open(self, run: Run, frame: Frame, message: str, again_at: Micros) -> None:
        frame.due = min(again_at, waiting(frame).expires or again_at)
        if signal := waiting(frame).signal:
            _listen(run, frame, *signal)

    def listens_under(self, frame: Frame) -> Listen | None:
        return waiting(frame).listening

    def interrupt(self, run: Run, frame: Frame, error: TaskError | None) -> None:
        if self.key and (listening := waiting(frame).listening):
            run.effects.append(StopListening(listening.id))
            frame.notes = evolve(waiting(frame), listening=None)

    def close(self, run: Run, frame: Frame, closing: Variables, message: str) -> None:
        if self.signal:
            outputs.give_own(run, frame, {"payload": closing["payload"]})
            frame.last_step = run.label(frame)
        run.succeed(frame, message or "The wait is over")


def _listen(run: Run, frame: Frame, name: str, place: int) -> None:
    notes = waiting(frame)
    if notes.key is not None:
        due_at = None if notes.expires is None else to_datetime(notes.expires)
        listening = Listen(run.new_id(frame), name, notes.key, run.now, due_at)
        frame.notes, run.began_listening = evolve(notes, listening=listening), True
        run.effects.append(listening)
    signals.listen(run, frame, name, place)


def _names_of(signal: Template) -> SignalNames:
    if signal.constant is not None:
        return SignalNames(signal.constant)
    start, end = re.split(r"\{[{%#]", signal.source)[0], re.split(r"[}%#]\}", signal.source)[-1]
    return SignalNames(start.strip(), end.strip())


def _payload_type(flow: Flow, signal: Template) -> types.Type:
    names, signals = _names_of(signal), flow.definition.signals
    if names.end is None and (payload := flow.definition.payload_of(names.start)):
        return declared.filled_type(payload)
    met = [each for each in signals if each.names.meets(names)]
    if signals and not met:
        hint = flow.findings.hint(str(names), [str(each.names) for each in signals])
        is_slip = any(is_near_miss(str(names), str(each.names)) for each in signals)
        flow.site(signal.at).fault(f"no <signal> declares {str(names)!r}{hint}", certain=is_slip)
    found = types.union(declared.filled_type(each.payload) for each in met)
    return found if any(each.names.covers(names) for each in met) else found | types.ANY

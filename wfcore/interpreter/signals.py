"""Signals: each goes to the wait that has listened longest, or is kept for the next."""

from heapq import heappop, heappush
from zlib import crc32

from attrs import evolve
from returns.result import Failure

from wfcore.definition import Definition, SignalNames
from wfcore.events import Deliver, Signal
from wfcore.history import Kind
from wfcore.interpreter.behaviour import ACCEPTED, Acceptance, task_at
from wfcore.interpreter.run import Run
from wfcore.problems import did_you_mean, quoted
from wfcore.state import Frame, KeptSignal
from wfcore.values import BadValue, Value, copy_of, size_of, to_value
from wfcore.values.masking import MASK

_ID_BUCKETS = 4096


def _listens_for(frame: Frame) -> tuple[str, int] | None:
    return frame.signal


def _kept_as(signal: KeptSignal) -> tuple[str, int]:
    return signal.name, 0


def _any(signal: KeptSignal) -> int:
    return 0


def _bucket(signal_id: str) -> int:
    return crc32(signal_id.encode(errors="surrogatepass")) % _ID_BUCKETS


def _identity(signal: Signal) -> str:
    return f"{len(signal.name)}\0{signal.name}{signal.id}"


def is_repeat(run: Run, signal: Signal) -> bool:
    seen = () if signal.id is None else run.signal_ids.get(_bucket(signal.id)) or ()
    return _identity(signal) in seen or signal.id in seen  # Format 1 kept ids without their names.


def receive(run: Run, signal: Signal) -> Acceptance:
    """Raises `BadValue` for a payload that does not fit."""
    definition, limits = run.definition, run.definition.limits
    payload = _fitted(run, signal.name, signal.payload)
    listener = _listener(run, signal.name)
    in_vain = "" if listener else _why_in_vain(definition, signal.name)
    if in_vain and (definition.strict or definition.signals):
        return Failure(in_vain)
    if listener is None and len(run.signals) >= limits.kept_signals:
        return Failure(f"the instance already keeps {limits.kept_signals:,} signals that nothing waits for")
    if signal.id is not None and signal.keep_id:
        bucket = _bucket(signal.id)
        run.signal_ids = run.signal_ids.updated(
            {bucket: (*(run.signal_ids.get(bucket) or ()), _identity(signal))}
        )
    if listener is None or run.deliverable:  # It must not overtake those.
        shown = _shown(run, None, signal.name, payload)
        run.log(Kind.SIGNAL, None, f"Signal {signal.name} received and kept{shown}", actor=signal.actor)
        if in_vain:
            run.log(Kind.WARNING, None, in_vain[0].upper() + in_vain[1:])
        run.signals = run.signals.updated({run.next_serial(): KeptSignal(signal.name, payload)})
        if listener is not None:
            heappush(run.deliverable, (run.serial, signal.name))
        return ACCEPTED
    frame = run.edit(listener)
    shown = _shown(run, frame, signal.name, payload)
    run.log(Kind.SIGNAL, frame, f"Signal {signal.name} received{shown}", actor=signal.actor)
    _hand_over(run, frame, payload)
    return ACCEPTED


def _shown(run: Run, listener: Frame | None, name: str, payload: Value) -> str:
    """For the history. Which wait will take a kept signal is not known, so any that could hides its payload."""
    if payload is None:
        return ""
    hidden = any(each.covers(SignalNames(name)) for each in run.definition.sensitive_signals)
    if hidden or (listener and task_at(run, listener).sensitive):
        return f": {MASK}"
    return f": {run.masker(listener).excerpt(payload)}"


def deliver(run: Run, message: Deliver) -> Acceptance:
    frame = run.frame_named(message.id)
    wait = frame and task_at(run, frame).listens_under(frame)
    if not (frame and wait and wait.id == message.id):
        return Failure("the wait no longer listens")
    if wait.due_at and message.published_at > wait.due_at:
        return Failure("the message was published after the wait's timeout")
    try:
        payload = _fitted(run, wait.name, message.payload, unquoted=True)  # It may be meant for someone else.
    except BadValue as problem:
        run.log(Kind.WARNING, frame, f"A message {wait.name} was not taken: {problem}")
        return Failure(str(problem))
    frame = run.edit(frame.id)
    shown = _shown(run, frame, wait.name, payload)
    run.log(Kind.SIGNAL, frame, f"Signal {wait.name} received by its key{shown}", actor=message.actor)
    _hand_over(run, frame, payload)
    return ACCEPTED


def _fitted(run: Run, name: str, given: object, *, unquoted: bool = False) -> Value:
    definition, limits = run.definition, run.definition.limits
    payload = to_value({"payload": given}, "signal", limits)["payload"]
    if declared := definition.signals and definition.payload_of(name):
        payload = (
            copy_of(declared.default)
            if payload is None and not declared.required
            else (evolve(declared, sensitive=True) if unquoted else declared).convert(payload, limits)
        )
    run.require_room(size_of(payload, limits))
    return payload


def _why_in_vain(definition: Definition, name: str) -> str:
    wanted = SignalNames(name)
    if wanted in definition.awaited or any(each.covers(wanted) for each in definition.awaited):
        return ""
    return f"no wait could take the signal {quoted(name)}{did_you_mean(name, map(str, definition.awaited))}"


def listen(run: Run, frame: Frame, name: str, place: int) -> None:
    """Has the frame wait for a signal. A lower `place` is served first."""
    frame.signal = (name, place)
    key = run.signals.first_named(_kept_as, name)
    if key is None:
        return
    oldest = run.signals.least(_any)
    if oldest and oldest[1] == key and not run.deliverable:
        _take(run, frame, key)
    else:  # Another branch may be about to listen for one that came earlier.
        heappush(run.deliverable, (key, name))


def deliver_oldest(run: Run) -> None:
    """Once every branch has come to rest, so that kept signals are taken in the order in which they came."""
    key, name = heappop(run.deliverable)
    if run.signals.get(key) and (listener := _listener(run, name)) is not None:
        _take(run, run.edit(listener), key)
        if (following := run.signals.first_named(_kept_as, name)) is not None:
            heappush(run.deliverable, (following, name))


def _listener(run: Run, name: str) -> int | None:
    run.flush()
    return run.frames.first_named(_listens_for, name)


def _take(run: Run, frame: Frame, key: int) -> None:
    kept, run.signals = run.signals[key], run.signals.updated({}, [key])
    _hand_over(run, frame, kept.payload)


def _hand_over(run: Run, frame: Frame, payload: Value) -> None:
    frame.signal = None
    task_at(run, frame).on_signal(run, frame, payload)

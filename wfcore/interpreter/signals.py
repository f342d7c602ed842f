"""Signals: each goes to the wait that has listened longest, or is kept for the next."""

from zlib import crc32

from wfcore.events import Signal
from wfcore.history import Kind
from wfcore.interpreter.run import Run
from wfcore.state import Frame, KeptSignal
from wfcore.values import size_of, to_value

_ID_BUCKETS = 4096


def _listens_for(frame: Frame) -> tuple[str, int] | None:
    return frame.signal


def _kept_as(signal: KeptSignal) -> tuple[str, int]:
    return signal.name, 0


def receive(run: Run, signal: Signal) -> str | None:
    """Returns why the signal is refused, if it is. Raises `BadValue` for a payload that does not fit."""
    limits = run.definition.limits
    bucket = crc32((signal.id or "").encode(errors="surrogatepass")) % _ID_BUCKETS
    seen = run.signal_ids.get(bucket) or ()
    if signal.id in seen:
        return None
    payload = to_value({"payload": signal.payload}, "signal", limits)["payload"]
    run.require_room(size_of(payload, limits))
    run.flush()
    listener = run.frames.first_named(_listens_for, signal.name)
    if listener is None and len(run.signals) >= limits.kept_signals:
        return f"the instance already keeps {limits.kept_signals:,} signals that nothing waits for"
    if signal.id is not None:
        run.signal_ids = run.signal_ids.updated({bucket: (*seen, signal.id)})
    if listener is None:
        run.log(Kind.SIGNAL, None, f"Signal {signal.name} received and kept", actor=signal.actor)
        run.signals = run.signals.updated({run.next_serial(): KeptSignal(signal.name, payload)})
        return None
    frame = run.edit(listener)
    run.log(Kind.SIGNAL, frame, f"Signal {signal.name} received", actor=signal.actor)
    frame.signal = None
    run.tasks[frame.task].on_signal(run, frame, payload)
    return None


def listen(run: Run, frame: Frame, name: str, place: int) -> None:
    """Hands the frame a kept signal at once, or has it wait for one. A lower `place` is served first."""
    key = run.signals.first_named(_kept_as, name)
    if key is None:
        frame.signal = (name, place)
        return
    kept, run.signals = run.signals[key], run.signals.updated({}, [key])
    run.tasks[frame.task].on_signal(run, frame, kept.payload)

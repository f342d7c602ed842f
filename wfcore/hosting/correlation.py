"""Which published message goes to which wait."""

from collections.abc import Iterable, Iterator
from itertools import count, islice
from typing import TypeVar

from attrs import frozen

from wfcore.definition import Definition, SignalNames
from wfcore.effects import Listen
from wfcore.state import State, frame_of, next_deadline
from wfcore.tasks.waiting import waiting
from wfcore.values.masking import MASK
from wfcore.values.times import Micros, to_micros

DEFAULT_KEEP = "1d"


@frozen
class Listener:
    """A wait that listens. `refused` has the positions of the messages that did not fit it."""

    instance_id: str
    id: str
    since: Micros
    due_at: Micros | None
    refused: tuple[str, ...] = ()


@frozen
class Publication:
    """What matching needs of a message. Its `position` is unique, and sorts in the order of publication."""

    position: str
    published_at: Micros
    expires_at: Micros


Message = TypeVar("Message", bound=Publication)


def listener_for(instance_id: str, wait: Listen) -> Listener:
    due_at = to_micros(wait.due_at) if wait.due_at else None
    return Listener(instance_id, wait.id, to_micros(wait.since), due_at)


def pairs(listeners: Iterable[Listener], messages: Iterable[Message]) -> Iterator[tuple[Listener, Message]]:
    """Each message with the oldest wait that is left for it. Both are of one name and key, and oldest first.

    A message reaches every wait that began before it expired, however late the two are matched.
    """
    free, unread = list[Listener](), iter(listeners)
    for message in messages:
        for place in count():
            if place == len(free):
                free += islice(unread, 1)
            if not free:
                return
            if place == len(free) or (wait := free[place]).since > message.expires_at:
                break
            in_time = wait.due_at is None or message.published_at <= wait.due_at
            if in_time and message.position not in wait.refused:
                yield free.pop(place), message
                break


def listening(state: State) -> list[Listen]:
    """The waits that can take a message."""
    return [wait for frame in state.frames.values() if frame.signal and (wait := waiting(frame).listening)]


def is_listening(state: State, effect_id: str) -> bool:
    frame = state.frames.get(frame_of(effect_id))
    wait = frame and waiting(frame).listening
    return wait is not None and wait.id == effect_id


def has_deadline_by(state: State, time: Micros) -> bool:
    soonest = state.frames.least(next_deadline)
    return soonest is not None and soonest[0] <= time


def shown_key(definitions: Iterable[Definition], name: str, key: str) -> str:
    """A message that no instance took is known to none, so its key is masked wherever it could be sensitive."""
    for definition in definitions:
        if any(names.covers(SignalNames(name)) for names in definition.keyed) and (
            definition.sensitive or any(task.sensitive for task in definition.tasks.values())
        ):
            return MASK
    return key

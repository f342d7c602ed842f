"""The messages of a simulation, kept and matched as the engine does."""

from collections.abc import Callable
from datetime import datetime

from attrs import evolve, frozen

from wfcore.effects import Effect, Listen, StopListening
from wfcore.events import Deliver
from wfcore.hosting import Listener, Publication, listener_for, pairs
from wfcore.interpreter.step import Transition
from wfcore.values import Value, to_value
from wfcore.values.keys import key_text
from wfcore.values.times import Duration, Micros, parse_duration, to_datetime, to_micros


@frozen
class _Message(Publication):
    payload: Value
    actor: str | None


class Published:
    def __init__(self) -> None:
        self._count = 0
        self._ids: dict[tuple[str, str], Micros] = {}  # Each with the time at which it expires.
        self._messages: dict[tuple[str, str], list[_Message]] = {}
        self._listeners: dict[tuple[str, str], dict[str, Listener]] = {}
        self._topics: dict[str, tuple[str, str]] = {}

    def add(
        self,
        now: datetime,
        name: str,
        key: object,
        payload: object,
        id: str | None,
        keep: Duration,
        actor: str | None,
    ) -> None:
        time, topic = to_micros(now), (name, key_text(to_value(key, "key")))
        message = _Message(
            f"{self._count:09}", time, time + parse_duration(keep), to_value(payload, "payload"), actor
        )
        if id is not None:
            if self._ids.get((name, str(id)), time - 1) >= time:
                return
            self._ids[name, str(id)] = message.expires_at
        self._count += 1
        self._messages.setdefault(topic, []).append(message)

    def follow(self, effect: Effect) -> None:
        if isinstance(effect, Listen):
            topic = self._topics[effect.id] = effect.name, effect.key
            self._listeners.setdefault(topic, {})[effect.id] = listener_for("", effect)
        elif isinstance(effect, StopListening):
            del self._listeners[self._topics.pop(effect.id)][effect.id]

    def offer_one(self, step: Callable[[Deliver], Transition]) -> bool:
        """The oldest message that a wait listens for. Returns whether there was one."""
        found = [
            pair
            for topic, messages in self._messages.items()
            if (pair := next(pairs(self._listeners.get(topic, {}).values(), messages), None))
        ]
        if not found:
            return False
        wait, message = min(found, key=lambda pair: pair[1].position)
        topic = self._topics[wait.id]
        if not step(
            Deliver(wait.id, to_datetime(message.published_at), message.payload, message.actor)
        ).refused:
            self._messages[topic].remove(message)
        elif wait.id in self._topics:
            self._listeners[topic][wait.id] = evolve(wait, refused=(*wait.refused, message.position))
        return True

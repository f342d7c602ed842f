"""Those who wait for instances to come to an end, in this process.

They hear of this process's commits at once. For those of others, one thread looks at all their instances together.
"""

import threading
from collections.abc import Callable, Iterable, Mapping
from time import monotonic
from typing import TypeAlias

from wfcore import State, WfcoreError

Tell: TypeAlias = Callable[[State | Exception], None]
"""It is called once, on any thread, and must not block."""
Look: TypeAlias = Callable[[list[str]], Mapping[str, State | Exception]]
"""Reads which of these instances have come to rest."""

_SHORTEST_PAUSE_SECONDS = 0.005
_LONGEST_PAUSE_SECONDS = 0.1
_MOST_OF_ITS_TIME = 0.05


def is_at_rest(state: State) -> bool:
    """Whether it has finished, or nothing but a reviewer can move it."""
    return not state.frames.size or (state.errors > 0 and state.only_waits_for_review)


class Waiters:
    def __init__(self) -> None:
        self.by_instance: dict[str, list[Tell]] = {}
        self._changed = threading.Condition(threading.Lock())
        self._thread: threading.Thread | None = None
        self._unseen: set[str] = set()
        self._added_at = 0.0
        self._told = 0

    def add(self, instance_id: str, tell: Tell, look: Look, is_under_way: Callable[[], bool]) -> None:
        """Unless this process knows that it `is_under_way`, the store is asked at once."""
        with self._changed:
            self.by_instance.setdefault(instance_id, []).append(tell)
            self._added_at = monotonic()
            if not is_under_way():
                self._unseen.add(instance_id)
                self._changed.notify()
            if self._thread is None:
                thread = threading.Thread(
                    target=self._watch, args=(look,), name="wfcore-results", daemon=True
                )
                thread.start()
                self._thread = thread

    def remove(self, instance_id: str, tell: Tell) -> None:
        with self._changed:
            if tell in (own := self.by_instance.get(instance_id, [])):
                own.remove(tell)
            if not own:
                self.by_instance.pop(instance_id, None)

    def tell(self, news: Iterable[tuple[str, State | Exception]]) -> None:
        with self._changed:
            told = [
                (tell, what) for instance_id, what in news for tell in self.by_instance.pop(instance_id, ())
            ]
            self._told += len(told)
        for tell, what in told:
            tell(what)

    def close(self) -> None:
        self.tell([(each, WfcoreError("the engine was closed")) for each in self.by_instance.copy()])
        with self._changed:
            thread, self._thread = self._thread, None
            self._changed.notify_all()
        if thread:
            thread.join()

    def _watch(self, look: Look) -> None:
        me, look_at = threading.current_thread(), monotonic() + _SHORTEST_PAUSE_SECONDS
        least, told = _SHORTEST_PAUSE_SECONDS, self._told
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._unseen or self._thread is not me, look_at - monotonic())
                if self._thread is not me or not (self.by_instance or monotonic() < self._added_at + 1):
                    self._thread = None if self._thread is me else self._thread
                    return
                is_due = (began := monotonic()) >= look_at
                ids, self._unseen = list(self.by_instance if is_due else self._unseen), set()
            try:
                found = look(ids) if ids else {}
            except Exception as error:
                found = dict.fromkeys(ids, error)
            self.tell(found.items())
            if is_due:
                # While this process's own commits bring all the news, looking only takes time from its worker.
                is_in_vain = not found and told != self._told
                least = min(2 * least, _LONGEST_PAUSE_SECONDS) if is_in_vain else _SHORTEST_PAUSE_SECONDS
                now, told = monotonic(), self._told
                # What was asked for just now is likely to end soon.
                pause = min(max((now - self._added_at) / 4, least), _LONGEST_PAUSE_SECONDS)
                look_at = now + max(pause, (now - began) / _MOST_OF_ITS_TIME)

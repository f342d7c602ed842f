"""What all of an engine's transactions share."""

import logging
import os
import threading
from array import array
from collections.abc import Callable
from datetime import datetime

from attrs import Factory, define, field

from wfcore import Limits
from wfcore.checking import Signature
from wfcore.hosting import Notice
from wfcore.scheduling import QueueState
from wfcore.values.times import Micros, to_micros
from wfcore_adapters.engine.repository import Repository
from wfcore_adapters.engine.runtime.catalog import Catalog
from wfcore_adapters.engine.runtime.secrets import KnownSecrets
from wfcore_adapters.engine.runtime.state_cache import StateCache
from wfcore_adapters.errors import ConfigurationError
from wfcore_adapters.forks import PerProcess
from wfcore_adapters.performers.handlers.handler import Handler

log = logging.getLogger("wfcore")
log.addHandler(logging.NullHandler())


class RisingIds:
    """24 hex digits: the time in milliseconds, then 48 random bits. Within a process each is above the last."""

    def __init__(self) -> None:
        self._last = 0
        self._lock = threading.Lock()
        self._chances = array("Q")

    def __call__(self, now: Micros) -> str:
        with self._lock:
            if not self._chances:  # Each call of `urandom` lets other threads cut in on a commit.
                self._chances.frombytes(os.urandom(2048))
            chance = self._chances.pop() >> 16
            # Half of the range is left for the ids that follow within the same millisecond.
            self._last = max((now // 1000) << 48 | chance >> 1, self._last + 1 + (chance >> 24))
            return f"{self._last:024x}"


@define(kw_only=True)
class Shared:
    clock: Callable[[], datetime] | None
    limits: Limits
    timer_retries: int
    queues: dict[str, QueueState]
    """The limits that this engine was given."""
    secrets: KnownSecrets
    catalog: Catalog
    cache: PerProcess[StateCache] = Factory(lambda: PerProcess(StateCache))
    subscribers: dict[str, list[Callable[[Notice], object]]] = Factory(dict)
    handlers: dict[str, Handler] = Factory(dict)
    registered: bool = False
    """Whether the store is known to have this engine's definitions, queues and subscriptions."""
    _ids: PerProcess[RisingIds] = field(init=False, factory=lambda: PerProcess(RisingIds))

    def signatures(self) -> dict[str, Signature]:
        return {name: handler.signature for name, handler in self.handlers.items()}

    def new_id(self, now: Micros) -> str:
        return self._ids.get()(now)

    def time(self, repo: Repository) -> Micros:
        if self.clock is None:
            return repo.now()
        now = self.clock()
        if not isinstance(now, datetime) or now.utcoffset() is None:
            raise ConfigurationError(f"clock must give a datetime with a time zone, not {now!r}")
        return to_micros(now)

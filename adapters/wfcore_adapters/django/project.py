"""The project's one engine."""

import inspect
import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial

from wfcore_adapters.django.database import STORE, Atomic
from wfcore_adapters.django.discovery import discover
from wfcore_adapters.django.handlers import ClosingConnections
from wfcore_adapters.django.setting import imported, section
from wfcore_adapters.engine import options
from wfcore_adapters.engine.facade import Engine
from wfcore_adapters.errors import ConfigurationError
from wfcore_adapters.forks import PerProcess
from wfcore_adapters.performers.handlers.context import context_factory

_KEYWORDS = inspect.signature(Engine).parameters.keys() - {"store", "transaction"}
_IMPORTED = {
    "around_handler",
    "clock",
    "webhook_performer",
    "mail_performer",
    "tracer_provider",
    "meter_provider",
}
_MAKING = PerProcess(threading.RLock)


class ProjectEngine(Engine):
    def __init__(self) -> None:
        given = section(known=sorted(_KEYWORDS | {"database", "console"}))
        keywords = {
            key: imported(given[key]) if key in _IMPORTED else given[key] for key in _KEYWORDS & given.keys()
        }
        handlers = {name: imported(each) for name, each in section("handlers").items()}
        (found, steps), atomic = discover(), Atomic()
        further = keywords.get("workflows", [])
        keywords |= {
            "workflows": [*found, *(further if isinstance(further, list | tuple) else [further])],
            "handlers": handlers,
            "around_handler": partial(
                ClosingConnections, context_factory(keywords.get("around_handler") or nullcontext)
            ),
        }
        STORE.open = lambda url: options.store(url, self._lease)
        super().__init__(STORE, transaction=atomic.begin, **keywords)
        self._runtime.ambient = atomic
        for name, step in steps:
            if name not in handlers:
                self._add_step(name, step)

    def _add_step(self, name: str, step: Callable[..., object]) -> None:
        """One that no Python workflow calls serves XML, or the instances of an older version."""
        if (known := self._performers.handlers.get(name)) is None:
            self.handler(name)(step)
        elif inspect.unwrap(known.function) is not inspect.unwrap(step):
            raise ConfigurationError(
                f"two functions are both the step `{name}`, in {known.function.__module__} and in "
                f"{step.__module__}; give one of them another name="
            )

    def forget_store(self) -> None:
        """After its tables were emptied, the workflows have to be deployed again."""
        self._runtime.registered = False
        self._runtime.catalog.confirmed_at.clear()


_made = cache(ProjectEngine)


def project_engine() -> ProjectEngine:
    """Raises `ConfigurationError` for as long as a workflow or the setting has a problem."""
    with _MAKING.get():
        return _made()

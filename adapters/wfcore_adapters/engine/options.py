"""The keywords that an `Engine` is made with. Each check raises `ConfigurationError`."""

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypedDict

from attrs import asdict, frozen

from wfcore import Limits
from wfcore.scheduling import QueueState
from wfcore.values.times import SECOND, Duration, Micros, parse_duration
from wfcore_adapters.engine.calls import arguments
from wfcore_adapters.engine.calls.arguments import option
from wfcore_adapters.engine.runtime.starting import checked_name
from wfcore_adapters.errors import ConfigurationError
from wfcore_adapters.performers.handlers.parameters import is_async
from wfcore_adapters.performers.network import Network
from wfcore_adapters.stores.port import Store
from wfcore_adapters.stores.urls import open_store

_SHORTEST_STALL_SECONDS = 5


@frozen(kw_only=True)
class Queue:
    """Across all workers, at most `concurrency` actions run at once and at most `rate` begin within any `per`."""

    concurrency: int | None = None
    rate: float | None = None
    per: Duration = 1


class QueueOptions(TypedDict, total=False):
    """A `Queue` as a plain mapping."""

    concurrency: int | None
    rate: float | None
    per: Duration


class Tracers(Protocol):
    """OpenTelemetry's `TracerProvider`."""

    def get_tracer(self, instrumenting_module_name: str) -> object: ...


class Meters(Protocol):
    """OpenTelemetry's `MeterProvider`."""

    def get_meter(self, name: str) -> object: ...


def whole_number(value: int, name: str, least: int) -> int:
    return arguments.whole_number(value, name, least, ConfigurationError)


def setting(given: str | None, name: str, settings: Mapping[str, str]) -> str | None:
    """The keyword, else `WFCORE_<NAME>` from the settings, else from the environment."""
    variable = f"WFCORE_{name.upper()}"
    return option(given or settings.get(variable) or os.environ.get(variable), str | None, name, "text")


def network(settings: Mapping[str, str], **given: str | os.PathLike[str] | None) -> Network:
    texts = {name: os.fspath(each) if isinstance(each, os.PathLike) else each for name, each in given.items()}
    return Network(**{name: setting(each, name, settings) for name, each in texts.items()})


def performer(given: Any, name: str) -> Any:
    if is_async(option(given, Callable, name)):
        raise ConfigurationError(f"{name} must be a plain function, not an async one: it runs on a thread")
    return given


def transaction(given: Any) -> Any:
    # What `@contextmanager` gives is callable too, as a decorator.
    if isinstance(given, AbstractContextManager) or not callable(given) or is_async(given):
        raise ConfigurationError(
            "transaction must be a plain function that makes a context manager, such as a sessionmaker's `begin`"
        )
    return given


def providers(tracers: Tracers | None, meters: Meters | None) -> tuple[object, object]:
    for given, name in ((tracers, "tracer"), (meters, "meter")):
        if given is not None and not hasattr(given, f"get_{name}"):
            raise ConfigurationError(f"{name}_provider must be OpenTelemetry's {name.capitalize()}Provider")
    return tracers, meters


def lease(given: Duration) -> Micros:
    if not (length := arguments.duration(given, "lease", ConfigurationError)):
        raise ConfigurationError("lease must be longer than 0")
    return length


def limits(given: Limits) -> Limits:
    for name, value in asdict(option(given, Limits, "limits", "a wfcore.Limits")).items():
        whole_number(value, f"limits.{name}", 0 if name == "kept_signals" else 1)
    return given


def store(given: str | Store, lease: Micros) -> Store:
    if isinstance(given, str):
        return open_store(given, stall_timeout=max(lease / SECOND, _SHORTEST_STALL_SECONDS))
    if not hasattr(given, "transact"):
        kind = type(given).__name__
        raise ConfigurationError(f"the store must be a URL such as sqlite:///app.db, or a Store, not {kind}")
    return given


def queues(given: Mapping[str, Queue | QueueOptions]) -> dict[str, QueueState]:
    option(given, Mapping, "queues", "a mapping of names to limits")
    return {name: _queue(name, each) for name, each in given.items()}


def _queue(name: str, given: Queue | QueueOptions) -> QueueState:
    try:
        checked_name(name or "", "its name", "erp")
        option(given, Queue | Mapping, f"the queue {name!r}", "a Queue(concurrency=…, rate=…)")
        queue = given if isinstance(given, Queue) else Queue(**given)
        if isinstance(queue.rate, str):
            raise ValueError('rate must be a number, as in Queue(rate=100, per="1m")')
        concurrency, rate, per = queue.concurrency, queue.rate, parse_duration(queue.per)
        if concurrency is not None and not (type(concurrency) is int and concurrency > 0):
            raise ValueError("concurrency must be a positive whole number")
        if not per or (rate is not None and not 0 < rate < 2**31):
            raise ValueError("rate and per must be positive")
    except (TypeError, ValueError) as error:
        raise ConfigurationError(f"the queue {name!r}: {error}") from None
    if rate is None:
        return QueueState(concurrency=concurrency, per=per)
    whole = max(int(rate), 1)  # 0.5 a second is one in two seconds.
    return QueueState(concurrency=concurrency, rate=whole, per=round(per * whole / rate))

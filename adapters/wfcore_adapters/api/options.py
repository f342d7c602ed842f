"""Checks the keywords that an `Engine` is made with."""

import os
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from attrs import asdict

from wfcore import Limits
from wfcore.times import SECOND, Micros
from wfcore_adapters.api import arguments
from wfcore_adapters.errors import ConfigurationError, InvalidInput
from wfcore_adapters.performers.parameters import is_async
from wfcore_adapters.stores import Store, open_store

T = TypeVar("T")

_SHORTEST_STALL_SECONDS = 5


def of_type(value: T, kind: object, name: str, wanted: str) -> T:
    return arguments.of_type(value, kind, name, wanted, ConfigurationError)


def function(value: T, name: str) -> T:
    return of_type(value, Callable, name, "a function")


def whole_number(value: int, name: str, least: int) -> int:
    return arguments.whole_number(value, name, least, ConfigurationError)


def settings(given: Mapping[str, str] | None) -> Mapping[str, str]:
    return os.environ if given is None else of_type(given, Mapping, "settings", "a mapping")


def setting(given: str | None, name: str, settings: Mapping[str, str]) -> str | None:
    """The keyword, else `WFCORE_<NAME>` from the settings, else from the environment."""
    variable = f"WFCORE_{name.upper()}"
    return of_type(given or settings.get(variable) or os.environ.get(variable), str | None, name, "text")


def performer(given: Any, name: str) -> Any:
    if is_async(function(given, name)):
        raise ConfigurationError(f"{name} must be a plain function, not an async one: it runs on a thread")
    return given


def providers(tracers: object, meters: object) -> tuple[object, object]:
    for given, name in ((tracers, "tracer"), (meters, "meter")):
        if given is not None and not hasattr(given, f"get_{name}"):
            raise ConfigurationError(f"{name}_provider must be OpenTelemetry's {name.capitalize()}Provider")
    return tracers, meters


def stop_event(given: object) -> None:
    if given is not None and not hasattr(given, "is_set"):
        raise InvalidInput(f"stop_event must be a threading.Event, not {type(given).__name__}")


def lease(given: object) -> Micros:
    length = arguments.duration(given, "lease", ConfigurationError)
    if not length:
        raise ConfigurationError("lease must be longer than 0")
    return length


def limits(given: Limits) -> Limits:
    for name, value in asdict(of_type(given, Limits, "limits", "a wfcore.Limits")).items():
        whole_number(value, f"limits.{name}", 0 if name == "kept_signals" else 1)
    return given


def store(given: str | Store, lease: Micros) -> Store:
    if isinstance(given, str):
        return open_store(given, stall_timeout=max(lease / SECOND, _SHORTEST_STALL_SECONDS))
    if not hasattr(given, "transact"):
        kind = type(given).__name__
        raise ConfigurationError(f"the store must be a URL such as sqlite:///app.db, or a Store, not {kind}")
    return given

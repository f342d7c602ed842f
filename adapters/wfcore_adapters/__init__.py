"""The engine that carries the core's decisions out: stores, workers, performers, command line and console."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wfcore_adapters.api.instances import Instance
    from wfcore_adapters.api.queues import Queue
    from wfcore_adapters.engine import Engine
    from wfcore_adapters.errors import (
        ConfigurationError,
        InvalidInput,
        NotFound,
        Refused,
        StoreError,
        WfcoreError,
    )
    from wfcore_adapters.performers.handler_api import Done, Fail, Postpone, Step
    from wfcore_adapters.runtime.jobs import Notice
    from wfcore_adapters.runtime.rows import HumanTask
    from wfcore_adapters.stores import Store

__all__ = [
    "ConfigurationError",
    "Done",
    "Engine",
    "Fail",
    "HumanTask",
    "Instance",
    "InvalidInput",
    "NotFound",
    "Notice",
    "Postpone",
    "Queue",
    "Refused",
    "Step",
    "Store",
    "StoreError",
    "WfcoreError",
]

_MODULES = {
    "api.instances": ["Instance"],
    "api.queues": ["Queue"],
    "engine": ["Engine"],
    "errors": ["ConfigurationError", "InvalidInput", "NotFound", "Refused", "StoreError", "WfcoreError"],
    "performers.handler_api": ["Done", "Fail", "Postpone", "Step"],
    "runtime.jobs": ["Notice"],
    "runtime.rows": ["HumanTask"],
    "stores": ["Store"],
}

if not TYPE_CHECKING:
    # Every pytest run of a host imports this package for its plugin, so a name is loaded only when it is used.
    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})

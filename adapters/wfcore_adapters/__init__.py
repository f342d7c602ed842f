"""The engine that carries the core's decisions out: stores, workers, performers, command line and console."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wfcore_adapters import flow as flow
    from wfcore_adapters.public import *  # noqa: F403
else:
    # Every pytest run of a host imports this package for its plugin, so the engine is loaded only when named.
    def __getattr__(name: str) -> object:
        if name == "__all__" or name[0].isupper():
            return getattr(import_module(f"{__name__}.public"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__getattr__("__all__")})

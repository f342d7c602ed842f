"""wfcore as a Django app. `engine` is the project's engine."""

from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from wfcore_adapters.engine.facade import Engine

__all__ = ["engine"]


class _OnFirstUse:
    """The modules that the engine is made from may import it. Unlike Django's lazy objects, it bears `isinstance`."""

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):  # Test runners probe all that a module holds.
            raise AttributeError(name)
        from wfcore_adapters.django.project import project_engine

        return getattr(project_engine(), name)


engine = cast("Engine", _OnFirstUse())

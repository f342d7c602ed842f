"""Finds workflows and steps in each app's `workflows.py` or `workflows/` folder."""

from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from types import FunctionType, ModuleType

from django.apps import AppConfig, apps

from wfcore.python.declarations import StepMark, Workflow, mark_of
from wfcore_adapters.engine.runtime.sources import Source
from wfcore_adapters.errors import ConfigurationError


def discover() -> tuple[list[Source], list[tuple[str, Callable[..., object]]]]:
    """The workflows, and the steps with their names."""
    apps.check_models_ready()
    sources: list[Source] = []
    steps: list[tuple[str, Callable[..., object]]] = []
    for app in apps.get_app_configs():
        if any(Path(app.path, "workflows").rglob("[!.]*.[xX][mM][lL]")):
            sources.append(Path(app.path, "workflows"))
        for value in [value for module in _modules_of(app) for value in vars(module).values()]:
            # `isinstance` would evaluate a lazy object.
            if type(value) is Workflow:
                sources.append(value)
            elif type(value) is FunctionType and isinstance(mark := mark_of(value), StepMark):
                steps.append((mark.name, value))
    return list(dict.fromkeys(sources)), steps


def _modules_of(app: AppConfig) -> Iterator[ModuleType]:
    root = Path(app.path)
    for file in [*root.glob("workflows.py"), *sorted((root / "workflows").rglob("*.py"))]:
        parts = file.relative_to(root).with_suffix("").parts
        if any("." in part for part in parts):  # Editors leave such files.
            continue
        module = import_module(".".join((app.name, *parts)).removesuffix(".__init__"))
        if getattr(module.__spec__, "_initializing", False):  # Its later workflows would be missed.
            raise ConfigurationError(
                f"{file}: the engine is made from this module, so it cannot be used while that is imported; "
                "mark handlers with @flow.step, and subscribe in your AppConfig.ready()"
            )
        yield module

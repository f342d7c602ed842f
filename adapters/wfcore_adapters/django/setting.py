"""The setting `WFCORE`: the engine's keywords, `database` and `console`."""

from collections.abc import Collection, Mapping
from typing import Any

from django.conf import settings
from django.utils.module_loading import import_string

from wfcore.problems import did_you_mean
from wfcore_adapters.errors import ConfigurationError


def database_alias() -> str:
    given = getattr(settings, "WFCORE", {})
    return str(given.get("database", "default")) if isinstance(given, Mapping) else "default"


def section(*path: str, known: Collection[str] | None = None) -> dict[str, Any]:
    """A copy of the setting, or of a mapping inside it."""
    given, name = getattr(settings, "WFCORE", {}), "WFCORE"
    for key in path:
        given, name = section().get(key, {}), f"{name}[{key!r}]"
    if not isinstance(given, Mapping):
        raise ConfigurationError(f"{name} must be a dict, not {type(given).__name__}")
    for key in given:
        if known is not None and key not in known:
            raise ConfigurationError(f"{name} takes no {key!r}{did_you_mean(str(key).lower(), known)}")
    return dict(given)


def imported(given: Any) -> Any:
    """Settings cannot import code that uses models, so a dotted path stands for a function."""
    try:
        return import_string(given) if isinstance(given, str) else given
    except ImportError as error:
        raise ConfigurationError(f"WFCORE names {given!r}, which cannot be imported: {error}") from error

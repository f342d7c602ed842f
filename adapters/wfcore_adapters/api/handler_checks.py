"""Whether an engine's handlers fit the definitions, which are given by where they came from."""

from collections.abc import Container, Mapping

from wfcore import Definition
from wfcore_adapters.errors import ConfigurationError
from wfcore_adapters.performers.handlers import Handler


def check_params(definitions: Mapping[str, Definition], handlers: Mapping[str, Handler]) -> None:
    """Raises `ConfigurationError` for each `<param>` that does not fit one of these handlers."""
    problems = [
        f"{place}:{use.line}:{use.column}: {misfit}"
        for place, definition in definitions.items()
        for use in definition.handler_uses
        if use.handler in handlers
        for misfit in handlers[use.handler].misfits(use.params, use.offered)
    ]
    if problems:
        raise ConfigurationError("\n".join(problems))


def unregistered(definitions: Mapping[str, Definition], handlers: Container[str]) -> list[str]:
    return [
        f"{place}:{use.line}:{use.column}: warning: the handler {use.handler!r} is not registered"
        for place, definition in definitions.items()
        for use in definition.handler_uses
        if use.handler not in handlers
    ]

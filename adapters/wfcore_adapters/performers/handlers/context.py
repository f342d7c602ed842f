"""Runs the host's functions inside its `around_handler`."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncContextDecorator,
    AsyncExitStack,
    ContextDecorator,
    contextmanager,
    suppress,
)
from functools import partial, wraps
from typing import Any, TypeAlias

from wfcore.values.hints import signature_of
from wfcore_adapters.errors import ConfigurationError
from wfcore_adapters.performers.handler_api import Fail
from wfcore_adapters.performers.handlers.parameters import is_async

Manager: TypeAlias = AbstractContextManager[object] | AbstractAsyncContextManager[object]
ContextFactory: TypeAlias = Callable[[], Manager]

_WANTED = "around_handler must be a context manager, or a function without arguments that makes one"


def context_factory(given: Any) -> ContextFactory:
    """Raises `ConfigurationError`."""
    make: ContextFactory = given
    if isinstance(given, ContextDecorator | AsyncContextDecorator) and hasattr(given, "gen"):
        # What `@contextmanager` gives can be entered once, so each call gets one made from the same function.
        made: Any = given
        if not hasattr(made, "func"):
            raise ConfigurationError(f"{_WANTED}; this one is used up, so pass its function")
        return partial(made.__class__, made.func, made.args, made.kwds)
    if isinstance(given, AbstractContextManager | AbstractAsyncContextManager):
        return lambda: given
    if inspect.isgeneratorfunction(given) or inspect.isasyncgenfunction(given):
        raise ConfigurationError(f"{_WANTED}; decorate this generator with @contextlib.contextmanager")
    if not callable(given) or is_async(given):
        raise ConfigurationError(_WANTED)
    try:
        with suppress(ValueError):  # Some built-ins have no signature.
            signature_of(given).bind()
    except TypeError:
        try:
            make()  # A decorator may supply the arguments.
        except TypeError as error:
            raise ConfigurationError(f"{_WANTED}: {error}") from None
    return make


class _Ending:
    """How a function ended. The manager sees what it raised, so that it can roll back, but must not hide that."""

    result: object = None
    error: BaseException | None = None
    returned = False

    @contextmanager
    def inside_manager(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.error = error
            raise
        self.returned = True

    @contextmanager
    def outside_manager(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self.returned:
                raise
            # Whether the manager failed to commit or only to clean up, nobody can tell.
            name = type(error).__name__
            raise Fail(
                f"the handler ran, and then around_handler raised {name}: {error}", name, unknown=True
            ) from error
        if self.error is not None:
            raise self.error


def in_context(
    make: ContextFactory, function: Callable[..., Any], admit: Callable[[], None] = lambda: None
) -> Callable[..., Any]:
    """`admit` comes between the two, since the manager may have waited long, say for a connection."""

    @wraps(function)
    def plain(*args: Any, **kwargs: Any) -> Any:
        ending = _Ending()
        with ending.outside_manager(), _plain(make()), ending.inside_manager():
            admit()
            ending.result = function(*args, **kwargs)
        return ending.result

    @wraps(function)
    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        ending, manager = _Ending(), make()
        async with AsyncExitStack() as stack:
            stack.enter_context(ending.outside_manager())
            if isinstance(manager, AbstractAsyncContextManager):
                await stack.enter_async_context(manager)
            else:
                stack.enter_context(_plain(manager))
            with ending.inside_manager():
                admit()
                ending.result = await function(*args, **kwargs)
        return ending.result

    return awaiting if is_async(function) else plain


def _plain(manager: object) -> AbstractContextManager[object]:
    if isinstance(manager, AbstractContextManager):
        return manager
    if isinstance(manager, AbstractAsyncContextManager):
        raise Fail(
            "around_handler is an async context manager, which a plain function cannot use", "configuration"
        )
    raise Fail(f"{_WANTED}, but it gave {type(manager).__name__}", "configuration")

"""Runs the host's functions inside its `around_handler`."""

import inspect
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, ContextDecorator
from functools import wraps
from typing import Any, TypeAlias

from wfcore_adapters.errors import ConfigurationError
from wfcore_adapters.performers.handler_api import Fail
from wfcore_adapters.performers.parameters import is_async

Manager: TypeAlias = AbstractContextManager[object] | AbstractAsyncContextManager[object]
Around: TypeAlias = Callable[[], Manager]

_WANTED = "around_handler must be a context manager, or a function without arguments that makes one"


def maker_of(given: Any) -> Around:
    """Raises `ConfigurationError`."""
    make: Around = given
    if isinstance(given, ContextDecorator) or hasattr(given, "_recreate_cm"):
        # What `@contextmanager` gives can be entered once. This is how it serves as a decorator all the same.
        make = given._recreate_cm
        try:
            make()
        except AttributeError:
            raise ConfigurationError(f"{_WANTED}; this one is used up, so pass its function") from None
    elif isinstance(given, AbstractContextManager | AbstractAsyncContextManager):
        return lambda: given
    elif inspect.isgeneratorfunction(given) or inspect.isasyncgenfunction(given):
        raise ConfigurationError(f"{_WANTED}; decorate this generator with @contextlib.contextmanager")
    elif not callable(given) or is_async(given):
        raise ConfigurationError(_WANTED)
    elif _declares_arguments(given):
        try:
            make()  # A decorator may supply them.
        except TypeError as error:
            raise ConfigurationError(f"{_WANTED}: {error}") from None
    return make


def _declares_arguments(function: Callable[..., object]) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return True
    except ValueError:  # Some built-ins have no signature.
        return False
    return False


class _Call:
    """Keeps a function's own ending, which the manager sees (so it can roll back) but must not hide."""

    def __init__(self) -> None:
        self._ending: tuple[object, BaseException | None] | None = None

    def run(self, function: Callable[..., Any], args: Any, kwargs: Any) -> None:
        try:
            self._ending = function(*args, **kwargs), None
        except BaseException as error:
            self._ending = None, error
            raise

    async def run_async(self, function: Callable[..., Any], args: Any, kwargs: Any) -> None:
        try:
            self._ending = await function(*args, **kwargs), None
        except BaseException as error:
            self._ending = None, error
            raise

    def doubt_if_it_returned(self, error: Exception) -> None:
        """Whether the manager failed to commit or only to clean up, nobody can tell."""
        if self._ending is not None and self._ending[1] is None:
            name = type(error).__name__
            raise Fail(f"the handler ran, and then around_handler raised {name}: {error}", name, unknown=True)

    def result(self) -> object:
        assert self._ending is not None
        result, error = self._ending
        if error is not None:
            raise error
        return result


def within(around: Around, function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def plain(*args: Any, **kwargs: Any) -> Any:
        call = _Call()
        try:
            with _plain(around()):
                call.run(function, args, kwargs)
        except Exception as error:
            call.doubt_if_it_returned(error)
            raise
        return call.result()

    @wraps(function)
    async def awaiting(*args: Any, **kwargs: Any) -> Any:
        call, manager = _Call(), around()
        try:
            if isinstance(manager, AbstractAsyncContextManager):
                async with manager:
                    await call.run_async(function, args, kwargs)
            else:
                with _plain(manager):
                    await call.run_async(function, args, kwargs)
        except Exception as error:
            call.doubt_if_it_returned(error)
            raise
        return call.result()

    return awaiting if is_async(function) else plain


def _plain(manager: object) -> AbstractContextManager[object]:
    if isinstance(manager, AbstractContextManager):
        return manager
    if isinstance(manager, AbstractAsyncContextManager):
        raise Fail(
            "around_handler is an async context manager, which a plain function cannot use", "configuration"
        )
    raise Fail(f"{_WANTED}, but it gave {type(manager).__name__}", "configuration")

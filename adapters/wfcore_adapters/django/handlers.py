"""Django closes its connections after a request. Around a handler, this does."""

from collections.abc import AsyncIterator, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
)
from typing import Any, cast

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.db import connections

from wfcore_adapters.performers.handlers.context import ContextFactory


class ClosingConnections:
    """Whatever CONN_MAX_AGE says: on a worker's many idle threads, they would use up the server's and go stale.

    It serves one call of a plain or an `async` handler, and `inner` is the project's own `around_handler`.
    """

    def __init__(self, inner: ContextFactory) -> None:
        self._plain, self._async = _around_plain(inner), _around_async(inner)

    def __enter__(self) -> None:
        self._plain.__enter__()

    def __exit__(self, *error: Any) -> bool | None:
        return self._plain.__exit__(*error)

    async def __aenter__(self) -> None:
        await self._async.__aenter__()

    async def __aexit__(self, *error: Any) -> bool | None:
        return await self._async.__aexit__(*error)


@contextmanager
def _around_plain(inner: ContextFactory) -> Iterator[None]:
    try:
        with cast(AbstractContextManager[object], inner()):
            yield
    finally:
        connections.close_all()


@asynccontextmanager
async def _around_async(inner: ContextFactory) -> AsyncIterator[None]:
    # Like a request under ASGI, it gets a thread of its own for the ORM.
    async with ThreadSensitiveContext(), AsyncExitStack() as stack:
        stack.push_async_callback(sync_to_async(connections.close_all))
        if isinstance(manager := inner(), AbstractAsyncContextManager):
            await stack.enter_async_context(manager)
        else:
            stack.enter_context(manager)
        yield

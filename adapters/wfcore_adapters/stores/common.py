"""What the built-in stores have in common: giving up on a transaction, and listeners in this process."""

from collections.abc import Callable

from wfcore_adapters.stores.port import StoreFailure

READ_ONLY = "A transaction that was opened with write=False tried to write."


class Abort(BaseException):
    """Carries a failure out through the caller's `work` to `transact`, which returns it.

    It is no `Exception`, so that `work` cannot mistake an outage for a fault of its own and carry on.
    """

    def __init__(
        self,
        message: str,
        *,
        transient: bool = False,
        in_doubt: bool = False,
        conflict: Exception | None = None,
    ) -> None:
        super().__init__(message)
        self.failure = StoreFailure(message, transient, in_doubt, conflict)


class Listeners:
    def __init__(self) -> None:
        self._wakes: dict[object, Callable[[], None]] = {}

    def add(self, wake: Callable[[], None]) -> Callable[[], None]:
        token = object()
        self._wakes[token] = wake

        def stop() -> None:
            self._wakes.pop(token, None)

        return stop

    def call(self) -> None:
        for wake in self._wakes.copy().values():
            wake()

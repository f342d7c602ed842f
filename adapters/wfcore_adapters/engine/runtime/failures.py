"""A store's failure, as the engine raises it."""

from typing import Any, cast

from wfcore_adapters.errors import StoreError
from wfcore_adapters.stores.port import StoreFailure
from wfcore_adapters.stores.sql.hosts import as_raised_by


class StoreFailed(StoreError):
    def __init__(self, failure: StoreFailure) -> None:
        doubt = " The commit may or may not have happened." if failure.in_doubt else ""
        super().__init__(failure.message + doubt)
        self.failure = failure


def store_error(failure: StoreFailure, connection: object) -> StoreFailed:
    """A conflict in a host's transaction is also the error of the host's library, which its retry loop catches."""
    if connection is None or failure.conflict is None:
        return StoreFailed(failure)
    known = as_raised_by(connection, failure.conflict)
    kind: Any = type(type(known).__name__, (StoreFailed, type(known)), {"__module__": __name__})
    error: StoreFailed = kind.__new__(kind, failure.message)
    for state in known.__reduce__()[2:]:  # psycopg2 keeps the SQLSTATE outside its `vars`.
        error.__setstate__(cast(dict[str, Any], state))
    vars(error).update(vars(known))
    error.args, error.failure, error.__cause__ = (failure.message,), failure, failure.conflict
    return error

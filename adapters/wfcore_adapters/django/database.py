"""The project's database as the engine's store, and Django's transactions as the ones to join."""

import os
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

from asgiref.sync import sync_to_async
from django.db import connections, transaction
from returns.result import Result

from wfcore_adapters.django.setting import database_alias
from wfcore_adapters.errors import ConfigurationError
from wfcore_adapters.forks import PerProcess
from wfcore_adapters.stores.lending import Lender, lender_of
from wfcore_adapters.stores.port import Store, StoreFailure, Transaction
from wfcore_adapters.stores.urls import open_store

T = TypeVar("T")


class Atomic:
    def __init__(self) -> None:
        self._alias = database_alias()

    def connection(self) -> Any:
        connection = connections[self._alias]
        return connection if connection.in_atomic_block else None

    def on_its_thread(self, call: Callable[[], T]) -> Awaitable[T]:
        return sync_to_async(call)()  # As the async ORM does, so an `atomic()` further out is found.

    @contextmanager
    def begin(self) -> Iterator[object]:
        with transaction.atomic(self._alias):
            yield connections[self._alias]


class ProjectStore:
    """It follows the database's name, which a test run changes after the project's modules are imported."""

    def __init__(self) -> None:
        self.open: Callable[[str], Store] = open_store
        self._by_name: dict[object, Store] = {}
        self._opening = PerProcess(threading.Lock)

    def _current(self) -> Store:
        if (alias := database_alias()) not in connections.settings:
            raise ConfigurationError(f"WFCORE names the database {alias!r}, which DATABASES does not have")
        if (name := connections.settings[alias]["NAME"]) not in self._by_name:
            with self._opening.get():
                if name not in self._by_name:
                    self._by_name[name] = self.open(_url_of(connections[alias]))
        return self._by_name[name]

    @property
    def lender(self) -> Lender | None:
        return lender_of(self._current())

    @property
    def has_one_writer(self) -> bool:
        return getattr(self._current(), "has_one_writer", False)

    def transact(
        self, work: Callable[[Transaction], T], *, write: bool = True, connection: Any = None
    ) -> Result[T, StoreFailure]:
        return self._current().transact(work, write=write, connection=connection)

    def listen(self, wake: Callable[[], None]) -> Callable[[], None]:
        return self._current().listen(wake)

    def close(self) -> None:
        for store in list(self._by_name.values()):
            store.close()


STORE = ProjectStore()


def is_in_memory(name: object) -> bool:
    return name == ":memory:" or "mode=memory" in str(name)


def _url_of(connection: Any) -> str:
    database = connection.settings_dict
    if connection.vendor == "sqlite":
        if is_in_memory(name := os.fspath(database["NAME"])) or name.startswith("file:"):
            raise ConfigurationError(
                f"wfcore needs the path of a file as the NAME of a SQLite database, also in TEST, not {name!r}"
            )
        return f"sqlite:///{quote(os.path.abspath(name))}"
    if connection.vendor != "postgresql":
        raise ConfigurationError(
            f"wfcore's Django app needs SQLite or PostgreSQL, not {database['ENGINE']}; "
            'name another of DATABASES in WFCORE["database"]'
        )
    for_libpq = {
        name: value
        for name, value in connection.get_connection_params().items()
        if isinstance(value, str | int | os.PathLike) and name != "prepare_threshold"
    }
    if role := database["OPTIONS"].get(
        "assume_role"
    ):  # The engine's tables get the same owner as the others.
        escaped = role.replace("\\", "\\\\").replace(" ", "\\ ")
        for_libpq["options"] = f"{for_libpq.get('options', '')} -c role={escaped}"
    return f"postgresql://?{urlencode(for_libpq, quote_via=quote)}"

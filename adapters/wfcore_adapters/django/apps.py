"""What the entry in `INSTALLED_APPS` sets up."""

from pathlib import Path
from typing import Any

from django.apps import AppConfig
from django.core import checks
from django.db import connections
from django.db.models.signals import post_migrate

from wfcore.problems import unwrapped
from wfcore_adapters.django.checks import check_workflows
from wfcore_adapters.django.database import STORE, Atomic, is_in_memory
from wfcore_adapters.django.setting import database_alias
from wfcore_adapters.errors import StoreError


class WfcoreConfig(AppConfig):
    name = "wfcore_adapters.django"
    label = "wfcore"

    def ready(self) -> None:
        checks.register(check_workflows, "wfcore")
        post_migrate.connect(_make_tables, sender=self)
        if (alias := database_alias()) in connections.settings:  # Or else the check says so.
            _prepare_for_tests(connections[alias])


def _make_tables(using: str, **_: object) -> None:
    """The first use would too. But a SQLite file can be put in WAL mode only outside a transaction."""
    if using == database_alias():
        opened = STORE.transact(lambda _: None, write=False, connection=Atomic().connection())
        STORE.close()  # A test database may be copied next.
        unwrapped(opened, lambda failure: StoreError(failure.message))


def _prepare_for_tests(connection: Any) -> None:
    database, destroy = connection.settings_dict, connection.creation.destroy_test_db
    if connection.vendor == "sqlite" and not database["TEST"]["NAME"] and not is_in_memory(database["NAME"]):
        # Django's default is a database in memory, which the engine's own connections could not share.
        file = Path(database["NAME"])
        database["TEST"]["NAME"] = str(file.with_name(f"test_{file.name}"))

    def close_and_destroy(*args: object, suffix: str | None = None, **kwargs: object) -> None:
        STORE.close()  # PostgreSQL drops no database that is in use, and Django sends no signal beforehand.
        destroy(*args, suffix=suffix, **kwargs)
        if connection.vendor == "sqlite" and suffix:
            _remove_log(connection.creation.get_test_db_clone_settings(suffix)["NAME"])

    connection.creation.destroy_test_db = close_and_destroy


def _remove_log(clone: str) -> None:
    """The processes of `test --parallel` end without closing, and the next run's clone would take their log up."""
    if not Path(clone).exists():
        for ending in ("-wal", "-shm"):
            Path(clone + ending).unlink(missing_ok=True)

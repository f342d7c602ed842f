"""The checker as a system check. It reads no database."""

from django.core.checks import CheckMessage, Error, Warning
from django.db import connections

from wfcore_adapters.django.project import project_engine
from wfcore_adapters.django.setting import database_alias
from wfcore_adapters.errors import ConfigurationError


def check_workflows(**_: object) -> list[CheckMessage]:
    try:
        engine = project_engine()
        lines = engine.warnings() + engine.handler_warnings()
    except ConfigurationError as error:
        return [Error(problem.at(file), id="wfcore.E001") for file, problem in error.problems]
    return [*(Warning(line, id="wfcore.W001") for line in lines), *_check_transaction_mode()]


def _check_transaction_mode() -> list[CheckMessage]:
    connection = connections[database_alias()]
    mode = connection.settings_dict["OPTIONS"].get("transaction_mode") or "DEFERRED"
    if connection.vendor != "sqlite" or mode.upper() != "DEFERRED":
        return []
    return [
        Warning(
            "On SQLite, an atomic() block that begins by reading cannot write once a worker has committed.",
            hint=f'Set "OPTIONS": {{"transaction_mode": "IMMEDIATE"}} in DATABASES[{connection.alias!r}].',
            id="wfcore.W002",
        )
    ]

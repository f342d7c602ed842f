"""Numbered migrations. Each is one file for both databases, in which `$name` is a field of the `Dialect`."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from string import Template
from typing import NamedTuple

from wfcore_adapters.stores.common import Abort
from wfcore_adapters.stores.port import Table
from wfcore_adapters.stores.sql.statements import Dialect


class VersionRow(NamedTuple):
    version: int


VERSIONS = "schema_versions"
VERSIONS_TABLE: Table[VersionRow, str] = Table(VERSIONS, VersionRow, ("version",))


@cache
def _migrations() -> list[Path]:
    return sorted(Path(__file__).parent.with_name("migrations").glob("[0-9]*.sql"))


def version_query(dialect: Dialect) -> str:
    return f"SELECT coalesce(max(version), 0) FROM {dialect.prefix}{VERSIONS}"


def versions_table(dialect: Dialect) -> str:
    return f"CREATE TABLE IF NOT EXISTS {dialect.prefix}{VERSIONS} (version integer PRIMARY KEY)"


def latest_version() -> int:
    return len(_migrations())


def is_current(version: int) -> bool:
    """Refuses a database that is newer than this code."""
    latest = latest_version()
    if version > latest:
        raise Abort(
            f"The database has schema version {version}, which is newer than the {latest} that this "
            "wfcore knows. It was left untouched: upgrade wfcore."
        )
    return version == latest


def migrate(dialect: Dialect, version: int, execute: Callable[[str], object]) -> None:
    """Brings the schema up from `version`. The caller holds a lock, and read `version` under it."""
    if is_current(version):
        return
    execute(versions_table(dialect))
    for number, path in enumerate(_migrations()[version:], version + 1):
        script = Template(path.read_text(encoding="utf-8")).substitute(dialect._asdict())
        for statement in script.split(";\n")[:-1]:
            execute(statement)
        execute(f"INSERT INTO {dialect.prefix}{VERSIONS} VALUES ({number})")

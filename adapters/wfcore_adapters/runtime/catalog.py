"""Definitions: the engine's own files, and the versions in the store."""

from base64 import b64decode, b64encode
from collections.abc import Iterable
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from returns.pipeline import is_successful

from wfcore import Definition, Limits, parse
from wfcore.problems import did_you_mean
from wfcore.schedules import schedule_for
from wfcore.times import to_micros
from wfcore_adapters.errors import ConfigurationError, NotFound
from wfcore_adapters.runtime.damage import read_schedule
from wfcore_adapters.runtime.rows import is_storable, timer_row
from wfcore_adapters.stores.port import Delete, Is, Lock, Put, Transaction
from wfcore_adapters.stores.tables import DEFINITIONS, TIMERS, WORKFLOWS, DefinitionRow, WorkflowRow

Source: TypeAlias = str | PathLike[str] | bytes | Definition
"""A file, a folder of `.xml` files, XML itself, or a parsed definition."""


def read_definitions(sources: Source | Iterable[Source], limits: Limits) -> dict[str, Definition]:
    """Each definition by where it came from. Raises `ConfigurationError` with every problem of every file."""
    found: dict[str, Definition] = {}
    places: dict[str, str] = {}
    problems: list[str] = []
    several = isinstance(sources, Iterable) and not isinstance(sources, str | bytes)
    for source in sources if several else [sources]:  # type: ignore[union-attr]
        if not isinstance(source, str | PathLike | bytes | Definition):
            problems.append(
                f"a workflow is given as a path, XML or a Definition, not {type(source).__name__}"
            )
            continue
        try:
            contents = _contents(source, limits)
        except OSError as error:
            problems.append(f"{error.filename}: {error.strerror}")
            continue
        except ValueError as error:
            problems.append(f"{source!r:.80} is not a path: {error}")
            continue
        for place, content in contents:
            parsed = None if isinstance(content, Definition) else parse(content, limits)
            if parsed is not None and not is_successful(parsed):
                problems += [f"{place or '<text>'}:{problem}" for problem in parsed.failure()]
                continue
            definition = content if isinstance(content, Definition) else parsed.unwrap()  # type: ignore[union-attr]
            place = place or f"<{definition.id}>"
            first = places.setdefault(definition.id, place)
            if found.setdefault(first, definition) != definition:
                problems.append(f"{place}: the workflow {definition.id!r} is also defined in {first}")
    if problems:
        raise ConfigurationError("\n".join(problems))
    return found


def _contents(source: Source, limits: Limits) -> list[tuple[str, bytes | str | Definition]]:
    if isinstance(source, Definition):  # Other workers will parse it under the engine's limits.
        return [("", source if source.limits == limits else source.source)]
    if isinstance(source, bytes) or (
        isinstance(source, str) and source.lstrip("\ufeff \t\r\n").startswith("<")
    ):
        return [("", source)]
    path = Path(source)
    files = [path]
    if path.is_dir():
        # Editors and macOS leave hidden files beside the real ones.
        files = sorted(
            file for file in path.rglob("[!.]*") if file.suffix.lower() == ".xml" and file.is_file()
        )
        if not files:
            raise FileNotFoundError(0, "the folder holds no .xml file", str(path))
    contents: list[tuple[str, bytes | str | Definition]] = []
    for file in files:
        with file.open("rb") as stream:
            contents.append((str(file), stream.read(limits.definition_size + 1)))
    return contents


class Catalog:
    """An engine starts a workflow from its own file where it has one, since that is what its handlers fit."""

    def __init__(self, limits: Limits) -> None:
        self.own: dict[str, Definition] = {}
        self._limits = limits
        self._by_version: dict[str, Definition] = {}

    def adopt(self, definitions: Iterable[Definition]) -> None:
        for definition in definitions:
            self.own[definition.id] = self._by_version[definition.version] = definition

    def version(self, tx: Transaction, version: str) -> Definition | str:
        """The definition, or why there is none."""
        definition = self._by_version.get(version)
        if definition is None:
            rows = tx.get(DEFINITIONS, [version])
            if not rows:
                return f"its definition, version {version}, is missing from the store"
            try:
                parsed = parse(b64decode(rows[0].source), self._limits)
            except ValueError as error:
                return f"its stored definition, version {version}, is damaged: {error}"
            if not is_successful(parsed):
                return f"its stored definition, version {version}, does not parse: {parsed.failure()[0]}"
            if parsed.unwrap().version != version:
                return f"its stored definition, version {version}, has been altered"
            definition = self._by_version[version] = parsed.unwrap()
        return definition

    def loaded(self, version: str) -> Definition:
        """For an instance that this engine has opened."""
        return self._by_version[version]

    def newest(self, tx: Transaction, workflow: str) -> Definition:
        rows = tx.get(WORKFLOWS, [workflow]) if is_storable(workflow) else []
        if not rows:
            known = [row.id for row in tx.find(WORKFLOWS, limit=200)]
            hint = did_you_mean(str(workflow), known) or ("" if known else "; nothing is deployed yet")
            raise NotFound(f"there is no workflow {workflow!r}{hint}")
        definition = self.version(tx, rows[0].version)
        if isinstance(definition, str):
            raise ConfigurationError(f"the workflow {workflow!r} cannot be used: {definition}")
        return definition

    def for_start(self, tx: Transaction, workflow: str) -> Definition:
        return self.own.get(workflow) or self.newest(tx, workflow)


def undeployed(tx: Transaction, definitions: Iterable[Definition]) -> list[Definition]:
    """Those that are not their workflow's newest version, or whose stored copy is missing or damaged."""
    by_id = {definition.id: definition for definition in definitions}
    current = {row.id: row.version for row in tx.get(WORKFLOWS, list(by_id))}
    stored = set(tx.get(DEFINITIONS, list(current.values())))
    return [
        definition
        for name, definition in sorted(by_id.items())
        if current.get(name) != definition.version or _row_of(definition) not in stored
    ]


def _row_of(definition: Definition) -> DefinitionRow:
    return DefinitionRow(definition.version, definition.id, b64encode(definition.source).decode())


def is_stored(tx: Transaction, definition: Definition) -> bool:
    return bool(tx.count(DEFINITIONS, [Is("version", "=", definition.version)]))


def deploy(tx: Transaction, definition: Definition, now: datetime) -> None:
    """Makes it the newest version of its workflow, with its timer."""
    name = definition.id
    newest = WorkflowRow(name, definition.version, to_micros(now))
    tx.write([Put(DEFINITIONS, [_row_of(definition)]), Put(WORKFLOWS, [newest])])
    earlier = [read_schedule(row) for row in tx.get(TIMERS, [name], Lock.WAIT)]
    if definition.timer:
        schedule = schedule_for(definition.timer, earlier[0] if earlier else None, now)
        tx.write([Put(TIMERS, [timer_row(name, schedule)])], wake=True)
    elif earlier:
        tx.write([Delete(TIMERS, ("workflow",), [(name,)])])

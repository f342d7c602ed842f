"""Reading the definitions that a host names."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from returns.pipeline import is_successful

from wfcore import Definition, Limits, parse
from wfcore_adapters.errors import ConfigurationError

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

"""Reading the definitions that a host names."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import TypeAlias, cast

from returns.pipeline import is_successful
from returns.result import Result, Success

from wfcore import Definition, Limits, Problem, Problems, parse
from wfcore_adapters.errors import ConfigurationError

Source: TypeAlias = str | PathLike[str] | bytes | Definition
"""A file, a folder of `.xml` files, XML itself, or a parsed definition."""


def read_definitions(
    sources: Source | Iterable[Source], limits: Limits
) -> tuple[dict[str, Definition], list[tuple[str | None, Problem]]]:
    """Each definition by where it came from. Then every problem of the files that do not parse."""
    found: dict[str, Definition] = {}
    places: dict[str, str] = {}
    problems: list[tuple[str | None, Problem]] = []
    is_many = isinstance(sources, Iterable) and not isinstance(sources, str | bytes)
    for source in cast(Iterable[Source], sources if is_many else [sources]):
        try:
            for place, parsed in _read(source, limits):
                if not is_successful(parsed):
                    problems += [(place or "<text>", problem) for problem in parsed.failure()]
                    continue
                definition = parsed.unwrap()
                place = place or f"<{definition.id}>"
                first = places.setdefault(definition.id, place)
                if found.setdefault(first, definition) != definition:
                    problems.append(
                        (place, Problem(f"the workflow {definition.id!r} is also defined in {first}"))
                    )
        except OSError as error:
            problems.append((str(error.filename), Problem(str(error.strerror))))
        except ValueError as error:
            problems.append((None, Problem(f"{source!r:.80} is not a path: {error}")))
    return found, problems


def _read(source: object, limits: Limits) -> Iterator[tuple[str, Result[Definition, Problems]]]:
    if isinstance(source, Definition):  # Other workers will parse it under the engine's limits.
        yield "", Success(source) if source.limits == limits else parse(source.source, limits)
    elif isinstance(source, bytes) or (isinstance(source, str) and source.lstrip("\ufeff \t\r\n")[:1] == "<"):
        yield "", parse(source, limits)
    elif isinstance(source, str | PathLike):
        for file in _files(Path(source)):
            with file.open("rb") as stream:
                yield str(file), parse(stream.read(limits.definition_size + 1), limits)
    else:
        kind = type(source).__name__
        raise ConfigurationError(
            [(None, Problem(f"a workflow is given as a path, XML or a Definition, not {kind}"))]
        )


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    # Editors and macOS leave hidden files beside the real ones.
    if files := sorted(
        file for file in path.rglob("[!.]*") if file.suffix.lower() == ".xml" and file.is_file()
    ):
        return files
    raise FileNotFoundError(0, "the folder holds no .xml file", str(path))

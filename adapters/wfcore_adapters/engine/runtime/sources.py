"""Reading the definitions that a host names."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import wraps
from inspect import isfunction
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias, cast

from attrs import Factory, define
from returns.pipeline import is_successful
from returns.result import Result, Success

from wfcore import Definition, Limits, Problem, Problems, parse
from wfcore.python.declarations import Workflow
from wfcore_adapters.errors import ConfigurationError
from wfcore_adapters.performers.handlers.parameters import is_async

Source: TypeAlias = str | PathLike[str] | bytes | Definition | Workflow[..., Any]
"""A file, a folder of `.xml` files, XML itself, a parsed definition, or a Python workflow."""


@define
class Found:
    definitions: dict[str, Definition] = Factory(dict)
    """By where each came from."""
    problems: list[tuple[str | None, Problem]] = Factory(list)
    """Of the sources that do not parse."""
    steps: dict[str, Callable[..., object]] = Factory(dict)
    _places: dict[str, str] = Factory(dict)

    def add(self, place: str, definition: Definition) -> None:
        first = self._places.setdefault(definition.id, place)
        if self.definitions.setdefault(first, definition) != definition:
            problem = Problem(f"the workflow {definition.id!r} is also defined in {first}")
            self.problems.append(definition.located(place, problem))


def read_definitions(sources: Source | Iterable[Source], limits: Limits) -> Found:
    found, workflows = Found(), list[Workflow[..., Any]]()
    is_many = isinstance(sources, Iterable) and not isinstance(sources, str | bytes)
    for source in cast(Iterable[Source], sources if is_many else [sources]):
        try:
            if isinstance(source, Workflow):
                workflows.append(source)
                continue
            for place, parsed in _read(source, limits):
                if is_successful(parsed):
                    found.add(place or f"<{parsed.unwrap().id}>", parsed.unwrap())
                else:
                    found.problems += [(place or "<text>", problem) for problem in parsed.failure()]
        except OSError as error:
            found.problems.append((str(error.filename), Problem(str(error.strerror))))
        except ValueError as error:
            found.problems.append((None, Problem(f"{source!r:.80} is not a path: {error}")))
    if workflows:
        _translate(found, workflows, limits)
    return found


def _translate(found: Found, workflows: list[Workflow[..., Any]], limits: Limits) -> None:
    """Each brings its steps, and the workflows that it starts."""
    from wfcore.python.translation import translate  # Only Python workflows pay for importing it.

    for workflow in workflows:
        translated = translate(workflow, limits)
        if not is_successful(translated):
            found.problems += translated.failure()
            continue
        made, source = translated.unwrap(), workflow.source
        found.add(f"{source.file}:{source.line}", made.definition)
        workflows += [each for each in made.children.values() if each not in workflows]
        for name, function in made.steps.items():
            if found.steps.setdefault(name, function) != function:
                message = f"two functions are both the step `{name}`; give one of them another name="
                found.problems.append((source.file, Problem(message, source.line, 1)))


def in_place_of(step: Callable[..., object] | None, fake: Callable[..., object]) -> Callable[..., object]:
    """A stand-in without annotations, such as a lambda or a mock, gets its arguments as the step would."""
    if step is None or fake is step or not callable(fake) or getattr(fake, "__annotations__", None):
        return fake

    async def awaiting(*args: object, **kwargs: object) -> object:
        return await cast(Awaitable[object], fake(*args, **kwargs))

    return wraps(step)(awaiting if is_async(fake) else lambda *args, **kwargs: fake(*args, **kwargs))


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
        hint = "; decorate it with @flow.workflow" if isfunction(source) else ""
        kinds = "a path, XML, a Definition or a flow.workflow"
        raise ConfigurationError(f"a workflow is given as {kinds}, not {type(source).__name__}{hint}")


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    # Editors and macOS leave hidden files beside the real ones.
    if files := sorted(
        file for file in path.rglob("[!.]*") if file.suffix.lower() == ".xml" and file.is_file()
    ):
        return files
    raise FileNotFoundError(0, "the folder holds no .xml file", str(path))

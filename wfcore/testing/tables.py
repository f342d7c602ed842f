"""Reading the tables of a scenario, with every problem noted and none raised.

A reader takes one value as written and returns what it means, or raises `ValueError` with the cause.
"""

from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any, TypeAlias

from wfcore.problems import did_you_mean
from wfcore.times import parse_duration
from wfcore.values import Value, Variables, kind_of, to_value

Reader: TypeAlias = Callable[[Any], Any]


def read_table(
    written: object, readers: Mapping[str, Reader], place: str, problems: list[str]
) -> dict[str, Any]:
    """What the good keys mean. `place` begins each message."""
    if not isinstance(written, Mapping):
        problems.append(f"{place}must be a table, not {written!r:.80}")
        return {}
    read = {}
    for key, value in written.items():
        if key not in readers:
            hint = did_you_mean(key, readers) or f"; the keys here are {', '.join(readers)}"
            problems.append(f"{place}unknown key {key!r:.80}{hint}")
            continue
        try:
            read[key] = readers[key](value)
        except ValueError as error:
            problems.append(f"{place}{key}: {error}")
    return read


def _of_type(kind: type, wanted: str) -> Reader:
    def read(written: object) -> Any:
        if not isinstance(written, kind):
            raise ValueError(f"must be {wanted}, not {written!r:.80}")
        return written

    return read


text = _of_type(str, "text in quotes")
flag = _of_type(bool, "true or false")
table = _of_type(Mapping, "a table")


def duration(written: object) -> timedelta:
    return timedelta(microseconds=parse_duration(written))


def count(written: object) -> int:
    if type(written) is not int or written < 0:
        raise ValueError(f"must be a whole number from 0, not {written!r:.80}")
    return written


def value(written: object) -> Value:
    return to_value(written, "the value")


def variables(written: object) -> Variables:
    read = value(written)
    if type(read) is not dict:
        raise ValueError(f"must be a table of names and values, not {kind_of(read)}")
    return read


def one_of(*options: str) -> Reader:
    words = [str(option) for option in options]  # An enum's members would be suggested by their repr.

    def read(written: object) -> str:
        if (word := str(text(written))) not in words:
            raise ValueError(f"{word!r:.80} is not one of {', '.join(words)}{did_you_mean(word, words)}")
        return word

    return read


def list_of(reader: Reader) -> Reader:
    def read(written: object) -> list[Any]:
        if not isinstance(written, list | tuple):
            raise ValueError(f"must be a list in square brackets, not {written!r:.80}")
        return [reader(element) for element in written]

    return read

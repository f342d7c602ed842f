"""Printing. All text passes through here, so that none from a user or a target can drive the terminal."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import IO, Any

import click

from wfcore.hosting import aligned, printable
from wfcore.values import Value
from wfcore.values.json_text import to_json
from wfcore.values.times import iso_text

# JSON lets these stand unescaped, but terminals obey them.
_OBEYED = re.compile("[\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


class CommandFailed(click.ClickException):
    """The work or check failed: exit status 1."""

    def show(self, file: IO[Any] | None = None) -> None:
        lines = self.message.split("\n")
        tell(*(lines if len(lines) > 1 else [f"Error: {self.message}"]))


def say(*lines: str) -> None:
    if lines:
        click.echo("\n".join(map(printable, lines)))


def say_block(text: str) -> None:
    """For text whose line breaks are our own."""
    say(*text.rstrip("\n").split("\n"))


def tell(*lines: str) -> None:
    """Remarks go to stderr, so that stdout holds only data."""
    if lines:
        click.echo("\n".join(map(printable, lines)), err=True)


def say_json(data: object) -> None:
    """Always UTF-8, whatever the locale."""
    text = _OBEYED.sub(lambda found: f"\\u{ord(found[0]):04x}", to_json(plain(data), indent=2))
    click.echo(text.encode() if hasattr(sys.stdout, "buffer") else text)  # A `StringIO` takes no bytes.


def wants_json() -> bool:
    return "wfcore.json" in click.get_current_context().meta


def report(data: object, *lines: str) -> None:
    if wants_json():
        say_json(data)
    else:
        say(*lines)


def plain(data: object) -> Value:
    """Records as objects, times as ISO text in UTC, and durations as seconds."""
    from cattrs import Converter  # Importing it would slow a crontab's idle pass down.

    converter = Converter()
    converter.register_unstructure_hook(datetime, iso_text)
    converter.register_unstructure_hook(timedelta, timedelta.total_seconds)
    return converter.unstructure(data)


def cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S}Z"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, tuple):
        value = ", ".join(value)
    return "-" if value is None or value == "" else printable(str(value))


def table(rows: Iterable[Sequence[object]], indent: str = "") -> list[str]:
    return [indent + line for line in aligned([tuple(map(cell, row)) for row in rows])]


def facts(named: Mapping[str, object]) -> list[str]:
    """One line for each that is set."""
    return table((f"{name}:", value) for name, value in named.items() if value not in (None, "", ()))


def section(title: str, rows: Iterable[Sequence[object]]) -> list[str]:
    lines = table(rows, "  ")
    return ["", f"{title}:", *lines] if lines else []


def values_section(title: str, values: Mapping[str, Value]) -> list[str]:
    """As JSON, which tells the text "7" from the number."""
    return section(title, ((name, to_json(value)) for name, value in values.items()))


def listing(records: Sequence[object], columns: str, empty: str, following: str | None = None) -> None:
    """Each record is a mapping or an attrs value. The table has the `columns` of it, and JSON has all."""
    if wants_json():
        say_json(list(records))
    elif records:
        names = columns.split()
        rows = (
            [each[name] if isinstance(each, Mapping) else getattr(each, name) for name in names]
            for each in records
        )
        say(*table([[name.upper() for name in names], *rows]))
    else:
        tell(empty)
    if following:
        tell(f"There are more. For the next page, add: --after {following}")

"""What people type: text, JSON and `name=value`, and the options that several commands have."""

import getpass
import json
import sys
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import click
from returns.pipeline import is_successful

from wfcore.problems import suggestion
from wfcore.review import corrected, path_named, value_at, with_correction
from wfcore.values import BadValue, Value, Variables, kind_of, too_large
from wfcore.values.json_text import from_json
from wfcore.values.limits import DEFAULT_LIMITS
from wfcore.values.times import parse_duration
from wfcore_adapters.errors import InvalidInput

# A file may be UTF-16 and indented, and so larger than the value that it holds.
_LARGEST_FILE = 4 * DEFAULT_LIMITS.context_size


class Pair(NamedTuple):
    """`name=text`, or `name:=JSON`, which has an exact type."""

    name: str
    value: Value
    exact: bool


class _Typed(click.ParamType):  # type: ignore[type-arg]  # It is generic only in later versions of click.
    """Read by a function that raises `ValueError` with the cause."""

    def __init__(self, name: str, read: Callable[[str], object]) -> None:
        self.name = name
        self._read = read

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._read(value)
        except UnicodeError:
            self.fail("it is not UTF-8 text; type or save it as UTF-8", param, ctx)
        except OSError as error:
            self.fail(f"{error.filename!r}: {error.strerror}", param, ctx)
        except ValueError as error:
            self.fail(str(error), param, ctx)


def _text(typed: str) -> str:
    """In an ASCII locale, Python hands other bytes over as surrogates."""
    return typed.encode(errors="surrogateescape").decode()


def _json(typed: str) -> Value:
    if typed != "-" and not typed.startswith("@"):
        return from_json(_text(typed), "the text")
    path = typed.removeprefix("@")
    name = "standard input" if path == "-" else repr(path)
    if path == "-" and sys.stdin is None:
        raise ValueError("standard input is closed")
    with click.open_file(path, "rb") as stream:
        content = stream.read(_LARGEST_FILE + 1)
    if len(content) > _LARGEST_FILE:
        raise BadValue(f"{name}: {too_large(DEFAULT_LIMITS)}")
    return from_json(content.decode(json.detect_encoding(content)), name)


def _object(typed: str) -> Value:
    value = _json(typed)
    if not isinstance(value, dict):
        raise BadValue(f'it must be a JSON object such as {{"order_id": 7}}, not {kind_of(value)}')
    return value


def _pair(typed: str) -> Pair:
    left, equals, right = typed.partition("=")
    name, exact = _text(left).removesuffix(":").strip(), left.endswith(":")
    if not name or not equals:  # What was typed may be a sensitive value, so it is not shown.
        raise ValueError("write it as name=text or name:=JSON")
    return Pair(name, _json(right) if exact else _text(right), exact)


def _duration(typed: str) -> str:
    parse_duration(typed)
    return typed


TEXT = _Typed("text", _text)
JSON = _Typed("json", _json)
OBJECT = _Typed("json", _object)
PAIR = _Typed("name=value", _pair)
DURATION = _Typed("duration", _duration)
PATH = click.Path(readable=False)  # The engine says what is wrong with a file, among its other problems.
COUNT = click.IntRange(1, 10**9)


def variables(whole: Variables | None, pairs: Iterable[Pair]) -> Variables:
    return {**(whole or {}), **{pair.name: pair.value for pair in pairs}}


def corrections(pairs: Iterable[Pair], present: Variables, option: str = "--set ") -> Variables:
    """A dotted name, as in `item.target`, changes one key of an object. Raises `InvalidInput`."""
    changed: Variables = {}
    for pair in pairs:
        seen = present | changed
        path = path_named(pair.name, seen)
        holder, current = value_at(seen, path[:-1]), value_at(seen, path)
        if not is_successful(current):
            if type(holder.value_or(None)) is not dict:
                raise InvalidInput(f"{option}{pair.name}: {current.failure()}")
            # A mistyped name would send the task again uncorrected.
            if not pair.exact and suggestion(str(path[-1]), holder.unwrap()):
                raise InvalidInput(f"{current.failure()} To add it, write {option}'{pair.name}:=JSON'")
        try:
            value = pair.value if pair.exact else corrected(pair.name, pair.value, current.value_or(None))
        except BadValue as problem:
            raise InvalidInput(f"{problem}. For another type, write {option}'{pair.name}:=JSON'") from None
        changed = with_correction(changed, present, path, value)
    return changed


def _login() -> str:
    try:
        return f"user:{getpass.getuser()}"
    except (KeyError, OSError):  # A container's user may have no name.
        return "user:local"


actor_option = click.option(
    "--actor",
    metavar="KIND:ID",
    envvar="WFCORE_ACTOR",
    default=_login,
    help="Who acts, for the history.  [default: WFCORE_ACTOR, else user:LOGIN]",
)
limit_option = click.option("--limit", type=COUNT, metavar="N", help="At most this many.")
after_option = click.option("--after", metavar="MARK", help="Go on where an earlier page ended.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Say what would happen, and change nothing.")

"""A state as a small head plus parts, so that a store writes and reads only what has changed.

A small state is all head. In a large one, each page of a table is a part, the context is one, and so is each
large variable of any scope. What a step left alone is the same object as before, so finding the changes costs
no more than making them. A removed part is reported with empty text.
"""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any, NamedTuple, TypeAlias

from returns.result import Failure, Result, Success

from wfcore.codec.records import as_variables
from wfcore.codec.states import (
    DAMAGE,
    TABLES,
    build,
    build_whole,
    describe_damage,
    dumps,
    read_head,
    read_rows,
    write_head,
    write_rows,
)
from wfcore.codec.text import decode, encode
from wfcore.problems import Problem
from wfcore.state import State
from wfcore.table import EMPTY, PagedTable
from wfcore.values import Value, Variables

_LARGEST_WHOLE_STATE = 8192
_MOST_WHOLE_ROWS = 64
_LARGEST_INLINE_VALUE = 512

_LargeValues: TypeAlias = dict[tuple[int, str], Value]
"""By the scope's frame (0 for the context) and the variable's name."""


class Stored(NamedTuple):
    """A state as a store has it. `large` holds each part's large variables; it is None for a whole state."""

    state: State
    large: Mapping[str, _LargeValues] | None


def split(state: State, previous: Stored | None) -> tuple[str, dict[str, str], Stored]:
    """The head, the parts that differ from `previous`, and what to pass as `previous` next time."""
    if previous is None or previous.large is None:
        rows = state.frames.size + state.items.size + state.undos.size
        if rows <= _MOST_WHOLE_ROWS and state.context_size <= _LARGEST_WHOLE_STATE:
            text = dumps(state)
            if len(text) <= _LARGEST_WHOLE_STATE:
                return text, {}, Stored(state, None)
        previous = None
    parts = _Parts(previous, {})
    if previous is None or state.context is not previous.state.context:
        parts.write("context", [(0, {"variables": state.context})], scoped=True)
    for name in TABLES:
        table: PagedTable[Any] = getattr(state, name)
        for number in table.pages_changed_since(getattr(previous.state, name) if previous else EMPTY):
            parts.write(
                f"{name}/{number}", write_rows(name, table.page(number).items()), scoped=name == "frames"
            )
    return encode(write_head(state) | {"parts": True}), parts.texts, Stored(state, parts.large)


def has_parts(head: str) -> bool:
    return head.endswith(',"parts":true}')


def join(head: str, texts: Mapping[str, str], previous: Stored | None = None) -> Result[Stored, Problem]:
    """The state from its head and all its parts or, with `previous`, from those written since."""
    try:
        fields = read_head(head)
        if not fields.pop("parts", False):
            return Success(Stored(build_whole(fields), None))
        previous = previous if previous and previous.large is not None else None
        parts = _Parts(previous, dict(texts))
        if previous is None or "context" in texts:
            fields["context"] = parts.read("context", scoped=True)[0][1]["variables"]
        else:
            fields["context"] = previous.state.context
        pages: dict[str, dict[int, dict[int, Any]]] = {name: {} for name in TABLES}
        for part in texts:
            name, _, number = part.partition("/")
            if name in TABLES:
                pages[name][int(number)] = read_rows(name, parts.read(part, scoped=name == "frames"))
        for name in TABLES:
            table: PagedTable[Any] = getattr(previous.state, name) if previous else EMPTY
            fields[name] = table.with_pages(pages[name]) if pages[name] else table
        return Success(Stored(build(fields), parts.large))
    except DAMAGE as error:
        return Failure(describe_damage(error))


def _value_part(owner: int, name: str) -> str:
    return f"value/{owner}/{blake2b(name.encode(errors='surrogatepass'), digest_size=12).hexdigest()}"


class _Parts:
    """The parts of one split or join. In a `scoped` part, a row's `large` lists the variables kept apart."""

    def __init__(self, previous: Stored | None, texts: dict[str, str]) -> None:
        self.texts = texts
        self._before = (previous and previous.large) or {}
        self.large = self._before

    def write(self, part: str, rows: list[tuple[int, Any]], *, scoped: bool) -> None:
        if scoped:
            before, large = self._before.get(part, {}), _LargeValues()
            for owner, row in rows:
                if row.get("variables"):
                    self._set_apart(owner, row, before, large)
            self.texts |= {_value_part(*gone): "" for gone in before.keys() - large.keys()}
            self._remember(part, large)
        self.texts[part] = encode(rows) if rows else ""

    def read(self, part: str, *, scoped: bool) -> list[tuple[int, Any]]:
        rows: list[tuple[int, Any]] = decode(self.texts[part] or "[]")
        if scoped:
            large = _LargeValues()
            for owner, row in rows:
                for name in row.pop("large", ()):
                    text = self.texts.get(_value_part(owner, name))
                    value = decode(text) if text else self._before[part][owner, name]
                    as_variables(row["variables"])[name] = large[owner, name] = value
            self._remember(part, large)
        return rows

    def _set_apart(self, owner: int, row: dict[str, Any], before: _LargeValues, large: _LargeValues) -> None:
        variables: Variables = row["variables"]
        apart = []
        for name, value in variables.items():
            kind = type(value)
            if not (kind is list or kind is dict or (kind is str and len(value) > _LARGEST_INLINE_VALUE)):
                continue
            if before.get((owner, name)) is not value:
                text = encode(value)
                if len(text) <= _LARGEST_INLINE_VALUE:
                    continue
                self.texts[_value_part(owner, name)] = text
            large[owner, name] = value
            apart.append(name)
        if apart:
            row["variables"], row["large"] = variables | dict.fromkeys(apart), apart

    def _remember(self, part: str, large: _LargeValues) -> None:
        known = self._before.get(part, {})
        if large.keys() != known.keys() or any(value is not known[key] for key, value in large.items()):
            if self.large is self._before:
                self.large = dict(self._before)
            assert isinstance(self.large, dict)
            self.large[part] = large
            if not large:
                del self.large[part]

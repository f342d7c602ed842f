"""A state as a small head plus parts, so that a store writes and reads only what has changed.

A small state is all head. In a large one, each page of a table is a part, the context is one, and so is each
large variable of any scope; one that keeps changing is several. What a step left alone is the same object as
before, so finding the changes costs no more than making them. A removed part is reported with empty text.

The head holds a checksum of all the parts. So a head names one state, and a state that is put together from an
earlier one and the parts written since is known to be the stored one, even after a restore from a backup.
"""

from collections.abc import Callable, Mapping
from hashlib import blake2b
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

from returns.result import Failure, Result, Success

from wfcore.codec import pieces
from wfcore.codec.records import as_variables
from wfcore.codec.states import (
    FROM_CONTEXT,
    TABLES,
    build,
    build_whole,
    describe_damage,
    read_head,
    read_rows,
    write_head,
    write_rows,
    write_whole,
)
from wfcore.codec.text import Encoded, decode, encode
from wfcore.problems import Problem
from wfcore.state import State
from wfcore.values import Value, Variables
from wfcore.values.table import EMPTY, PagedTable

_LARGEST_WHOLE_STATE = 8192
_MOST_WHOLE_ROWS = 64
_LARGEST_INLINE_VALUE = 512

_LargeValues: TypeAlias = dict[tuple[int, str], tuple[Value, int]]
"""By the scope's frame (0 for the context) and the variable's name: the value, and how many parts it takes."""


class Stored(NamedTuple):
    """A state as a store has it. `large` holds each part's large variables; it is None for a whole state."""

    state: State
    large: Mapping[str, _LargeValues] | None
    hashes: Mapping[str, int] = MappingProxyType({})
    """Of each part's name and text."""
    checksum: int = 0
    encoded: Mapping[int, Encoded] | None = None
    """Of a whole state: the lists and objects in its variables and requests, by their identity."""


def split(state: State, previous: Stored | None) -> tuple[str, dict[str, str], Stored]:
    """The head, the parts that differ from `previous`, and what to pass as `previous` next time."""
    if previous is None or previous.large is None:
        rows = state.frames.size + state.items.size + state.undos.size
        if rows <= _MOST_WHOLE_ROWS and state.context_size <= _LARGEST_WHOLE_STATE:
            whole, stored = write_whole(state), Stored(state, None)
            if state.context_size > _LARGEST_INLINE_VALUE:
                stored = Stored(
                    state, None, encoded=_encode_once(whole, (previous and previous.encoded) or {})
                )
            if len(text := encode(whole)) <= _LARGEST_WHOLE_STATE:
                return text, {}, stored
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
    stored = parts.stored(state)
    head = write_head(state) | {"checksum": f"{stored.checksum:x}", "parts": True}
    return encode(head), parts.texts, stored


def has_parts(head: str) -> bool:
    return head.endswith(',"parts":true}')


def may_be_cancelling(head: str, read_part: Callable[[str], str]) -> bool:
    """False for nearly every state that is not, without decoding it."""
    return '"cancel' in (read_part("frames/0") if has_parts(head) else head)


def names_one_state(head: str) -> bool:
    """Whether two equal heads always mean equal states."""
    return not has_parts(head) or '"checksum":"' in head[-60:]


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
        stored = parts.stored(build(fields))
        # Format 1 has no checksum, so only all of its parts together are known to be right.
        if fields.get("checksum", previous and "") not in (None, f"{stored.checksum:x}"):
            raise ValueError("its parts do not belong to its head")
        return Success(stored)
    except Exception as error:
        return Failure(describe_damage(error))


def _value_part(owner: int, name: str, piece: int = 0) -> str:
    first = f"value/{owner}/{blake2b(name.encode(errors='surrogatepass'), digest_size=12).hexdigest()}"
    return f"{first}/{piece}" if piece else first


def _places_of_values(row: dict[str, Any]) -> list[tuple[str, dict[str, Any], str]]:
    """Where a frame's row holds values by name: what goes before those names, the holder and its field."""
    attempts = row.get("trial") or {}
    places = (
        ("", row, "variables"),
        ("\0request ", attempts, "request"),
        ("\0earlier ", attempts, "earlier"),
    )
    return [(prefix, holder, field) for prefix, holder, field in places if holder.get(field)]


def _encode_once(whole: dict[str, Any], known: Mapping[int, Encoded]) -> dict[int, Encoded]:
    """Puts stand-ins for the lists and objects in, since a step leaves most of them as they were.

    A request that passes one of the context on, as most do, only names it.
    """
    used: dict[int, Encoded] = {}
    in_context = {id(value): name for name, value in whole["context"].items()}
    places = [place for _, row in whole.get("frames", ()) for place in _places_of_values(row)]
    for _, holder, field in [("", whole, "context"), *places]:
        values = holder[field] = dict(holder[field])
        for name, value in values.items():
            if type(value) is dict or type(value) is list:
                key = id(value)  # Its stand-in keeps it alive, so no other value can get that.
                if field == "request" and key in in_context:
                    values[name] = None
                    holder.setdefault(FROM_CONTEXT, {})[name] = in_context[key]
                else:
                    values[name] = used[key] = used.get(key) or known.get(key) or Encoded(value)
    return used


class _Parts:
    """The parts of one split or join. In a `scoped` part, a row's `large` lists the variables kept apart.

    Its `pieces` has the number of parts of each that takes several.
    """

    def __init__(self, previous: Stored | None, texts: dict[str, str]) -> None:
        self.texts = texts
        self._before = (previous and previous.large) or {}
        self._previous = previous
        self.large = self._before

    def stored(self, state: State) -> Stored:
        hashes, checksum = self._previous[2:4] if self._previous else ({}, 0)
        hashes = dict(hashes)
        for part, text in self.texts.items():
            checksum ^= hashes.pop(part, 0)
            if text:
                hashes[part] = int.from_bytes(blake2b(f"{part} {text}".encode(), digest_size=12).digest())
                checksum ^= hashes[part]
        return Stored(state, self.large, hashes, checksum)

    def write(self, part: str, rows: list[tuple[int, Any]], *, scoped: bool) -> None:
        if scoped:
            before, large = self._before.get(part, {}), _LargeValues()
            for owner, row in rows:
                for prefix, holder, field in _places_of_values(row):
                    if apart := self._set_apart(owner, prefix, holder[field], before, large):
                        holder[field] = holder[field] | dict.fromkeys(apart)
                        for name in apart:
                            row.setdefault("large", []).append(prefix + name)
                            if (count := large[owner, prefix + name][1]) > 1:
                                row.setdefault("pieces", {})[prefix + name] = count
            for key, (_, count) in before.items():
                for gone in range(large[key][1] if key in large else 0, count):
                    self.texts[_value_part(*key, gone)] = ""
            self._remember(part, large)
        self.texts[part] = encode(rows) if rows else ""

    def read(self, part: str, *, scoped: bool) -> list[tuple[int, Any]]:
        rows: list[tuple[int, Any]] = decode(self.texts[part] or "[]")
        if scoped:
            large = _LargeValues()
            for owner, row in rows:
                places = {prefix: holder[field] for prefix, holder, field in _places_of_values(row)}
                counts = row.pop("pieces", {})
                for name in row.pop("large", ()):
                    count = counts.get(name, 1)
                    value = self._read_value(part, (owner, name), count)
                    prefix = next((each for each in places if each and name.startswith(each)), "")
                    as_variables(places[prefix])[name.removeprefix(prefix)] = value
                    large[owner, name] = value, count
            self._remember(part, large)
        return rows

    def _read_value(self, part: str, key: tuple[int, str], count: int) -> Value:
        texts = [self.texts.get(_value_part(*key, piece)) for piece in range(count)]
        if all(texts):
            return pieces.joined([decode(text) for text in texts if text])
        old, old_count = self._before[part][key]
        if count == old_count and not any(texts):
            return old
        kept = pieces.cut(old, range(old_count))
        return pieces.joined([decode(text) if text else kept[piece] for piece, text in enumerate(texts)])

    def _set_apart(
        self, owner: int, prefix: str, values: Variables, before: _LargeValues, large: _LargeValues
    ) -> list[str]:
        apart = []
        for name, value in values.items():
            kind, key = type(value), (owner, prefix + name)
            if not (kind is list or kind is dict or (kind is str and len(value) > _LARGEST_INLINE_VALUE)):
                continue
            old, count = before.get(key, (None, 0))
            if old is not value:
                # Most values are written once, and would only lose by being cut.
                if (now := pieces.count_of(value) if count else 1) > 1:
                    changed = pieces.changed(value, old) if count > 1 else range(now)
                    for number, piece in zip(changed, pieces.cut(value, changed), strict=True):
                        self.texts[_value_part(*key, number)] = encode(piece)
                elif len(text := encode(value)) > _LARGEST_INLINE_VALUE:
                    self.texts[_value_part(*key)] = text
                else:
                    continue
                count = now
            large[key] = value, count
            apart.append(name)
        return apart

    def _remember(self, part: str, large: _LargeValues) -> None:
        known = self._before.get(part, {})
        if large.keys() != known.keys() or any(now[0] is not known[key][0] for key, now in large.items()):
            if self.large is self._before:
                self.large = dict(self._before)
            assert isinstance(self.large, dict)
            self.large[part] = large
            if not large:
                del self.large[part]

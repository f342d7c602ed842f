"""Variables as a list of single values, so that nobody has to read or edit JSON."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from wfcore.hosting import Temporaries
from wfcore.review import ValuePath
from wfcore.values import Value, Variables
from wfcore.values.fields import type_of
from wfcore.values.json_text import to_json
from wfcore.values.masking import MASK

TYPES = {
    "string": "Text",
    "integer": "Whole number",
    "decimal": "Exact amount",
    "number": "Number",
    "boolean": "Yes or no",
    "list": "List (JSON)",
    "object": "Object (JSON)",
}
_MOST_SHOWN = 200


class Leaf(NamedTuple):
    """A value that holds no others, and the keys and positions that lead to it."""

    path: ValuePath
    value: Value

    @property
    def label(self) -> str:
        return " › ".join(str(step + 1) if isinstance(step, int) else step[:200] for step in self.path)

    def label_among(self, temporaries: Temporaries) -> str:
        return Leaf((temporaries.label(str(self.path[0])), *self.path[1:]), None).label

    @property
    def text(self) -> str:
        return (
            self.value if isinstance(self.value, str) else "" if self.value is None else to_json(self.value)
        )

    @property
    def type(self) -> str | None:
        return type_of(self.value)

    @property
    def masked(self) -> bool:
        return isinstance(self.value, str) and MASK in self.value


class Excerpt(NamedTuple):
    leaves: list[Leaf]
    complete: bool


def leaves(value: Value, path: ValuePath) -> Iterator[Leaf]:
    if not value or not isinstance(value, dict | list):
        yield Leaf(path, value)
        return
    for key, member in value.items() if isinstance(value, dict) else enumerate(value):
        yield from leaves(member, (*path, key))


def excerpt(variables: Variables, find: str = "") -> Excerpt:
    """As much as a page can hold, of the values whose label or text has `find` in it.

    The variables take turns, so that one long list does not crowd the others out. Those of the innermost
    item come last in `variables`, and have the first turn.
    """
    wanted = find.strip().casefold()

    def matches(name: str) -> Iterator[Leaf]:
        for leaf in leaves(variables[name], (name,)):
            if not wanted or wanted in leaf.label.casefold() or wanted in leaf.text.casefold():
                yield leaf

    turns = _in_turns(matches(name) for name in reversed(variables))
    shown: dict[str | int, list[Leaf]] = {}
    for leaf in islice(turns, _MOST_SHOWN):
        shown.setdefault(leaf.path[0], []).append(leaf)
    return Excerpt([leaf for group in reversed(shown.values()) for leaf in group], next(turns, None) is None)


def _in_turns(sources: Iterator[Iterator[Leaf]]) -> Iterator[Leaf]:
    while True:
        unfinished = []
        for source in sources:
            if leaf := next(source, None):
                yield leaf
                unfinished.append(source)
        if not unfinished:
            return
        sources = iter(unfinished)


def differences(name: str, old: Value, new: Value) -> list[tuple[Leaf, Leaf]]:
    """The single values that a correction changed, before and after."""

    def compare(path: ValuePath, old: Value, new: Value) -> Iterator[tuple[Leaf, Leaf]]:
        if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
            for key in old:
                yield from compare((*path, key), old[key], new[key])
        elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            for index, pair in enumerate(zip(old, new, strict=True)):
                yield from compare((*path, index), *pair)
        elif repr(old) != repr(new):  # 12.5 and 12.50 are equal, but not the same amount as written.
            yield Leaf(path, old), Leaf(path, new)

    return list(islice(compare((name,), old, new), _MOST_SHOWN)) or [(Leaf((name,), old), Leaf((name,), new))]

"""An immutable map from integers whose cost per change does not grow with its size.

Keys fall into pages of 32, and pages into branches of 32. A new version shares every page that it did
not change, so a store finds what to write by identity, and a search reuses each page's earlier answer.
Most tables never outgrow one page's worth of entries, and until then a table is just a dict that is copied.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Generic, TypeAlias, TypeVar

V = TypeVar("V")
Rank: TypeAlias = tuple[int, int]
"""What a search sorts by, then the key."""

_PAGE_BITS = 5
_BRANCH_BITS = 10
_FEW = 32


class _Node:
    __slots__ = ("entries", "memo")

    def __init__(self, entries: dict[int, Any]) -> None:
        self.entries = entries
        self.memo: dict[object, Any] = {}


_NOTHING = _Node({})


class PagedTable(Generic[V]):
    __slots__ = ("_few", "_tree", "size")

    def __init__(self, few: dict[int, V] | None, tree: _Node | None = None, size: int = 0) -> None:
        self._few = few
        self._tree = tree
        self.size = size if few is None else len(few)

    @property
    def _root(self) -> _Node:
        if self._tree is None:
            self._tree = _NO_PAGES.updated(self._few or {})._root
        return self._tree

    def __len__(self) -> int:
        return self.size

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PagedTable) and list(self.items()) == list(other.items())

    def __repr__(self) -> str:
        return f"PagedTable({dict(self.items())!r})"

    def __getitem__(self, key: int) -> V:
        if self._few is not None:
            return self._few[key]
        value: V = self._root.entries[key >> _BRANCH_BITS].entries[key >> _PAGE_BITS].entries[key]
        return value

    def get(self, key: int) -> V | None:
        return (self.page(key >> _PAGE_BITS) if self._few is None else self._few).get(key)

    def page(self, number: int) -> Mapping[int, V]:
        branch: _Node = self._root.entries.get(number >> _PAGE_BITS, _NOTHING)
        page: _Node = branch.entries.get(number, _NOTHING)
        return page.entries

    def items(self) -> Iterable[tuple[int, V]]:
        """In key order."""
        if self._few is not None:
            return sorted(self._few.items())
        branches = (branch.entries for _, branch in sorted(self._root.entries.items()))
        pages = (page.entries for branch in branches for _, page in sorted(branch.items()))
        return (entry for page in pages for entry in sorted(page.items()))

    def values(self) -> list[V]:
        return [value for _, value in self.items()]

    def between(self, first: int, end: int, *, descending: bool = False) -> Iterator[tuple[int, V]]:
        """The entries with `first <= key < end`, in key order."""
        branches = range(first >> _BRANCH_BITS, (end >> _BRANCH_BITS) + 1)
        for number in reversed(branches) if descending else branches:
            pages = self._root.entries.get(number, _NOTHING).entries
            for page in sorted(pages, reverse=descending):
                if first >> _PAGE_BITS <= page <= end >> _PAGE_BITS:
                    entries = sorted(pages[page].entries.items(), reverse=descending)
                    yield from (entry for entry in entries if first <= entry[0] < end)

    def updated(self, put: Mapping[int, V], removed: Iterable[int] = ()) -> "PagedTable[V]":
        if self._few is not None and self.size + len(put) <= _FEW:
            few = {**self._few, **put}
            for key in removed:
                few.pop(key, None)
            return PagedTable(few) if put or len(few) < self.size else self
        pages: dict[int, dict[int, V]] = {}
        for key, value in put.items():
            if (number := key >> _PAGE_BITS) not in pages:
                pages[number] = {**self.page(number)}
            pages[number][key] = value
        for key in removed:
            if (number := key >> _PAGE_BITS) not in pages:
                pages[number] = {**self.page(number)}
            pages[number].pop(key, None)
        return self.with_pages(pages) if pages else self

    def with_pages(self, pages: Mapping[int, dict[int, V]]) -> "PagedTable[V]":
        """Replaces whole pages; an empty one goes."""
        size, root = self.size, self._root.entries.copy()
        branches: dict[int, dict[int, _Node]] = {}
        for number, entries in pages.items():
            if (parent := number >> _PAGE_BITS) not in branches:
                branches[parent] = root.pop(parent, _NOTHING).entries.copy()
            size += len(entries) - len(branches[parent].pop(number, _NOTHING).entries)
            if entries:
                branches[parent][number] = _Node(entries)
        for parent, branch in branches.items():
            if branch:
                root[parent] = _Node(branch)
        return PagedTable(None, _Node(root), size) if size else EMPTY

    def pages_changed_since(self, earlier: "PagedTable[V]") -> Iterator[int]:
        for branches in _differing(earlier._root, self._root).values() if self is not earlier else ():
            for number, (old, new) in _differing(*branches).items():
                # The pages of a table with few entries are made on demand, so only their values are shared.
                if old.entries.keys() != new.entries.keys() or any(
                    old.entries[key] is not value for key, value in new.entries.items()
                ):
                    yield number

    def least(self, measure: Callable[[V], int | None]) -> Rank | None:
        """The smallest measure and its key. `measure` must be a fixed function, since it keys the memo."""
        return _least(self._root, measure, 2) if self._few is None else _least_among(self._few, measure)

    def first_named(self, index: Callable[[V], tuple[str, int] | None], name: str) -> int | None:
        """The key of the lowest-ranked value that the fixed function `index` gives this name."""
        ranks = [
            found[name]
            for branch in self._root.entries.values()
            if name in _names_in_branch(branch, index)
            for page in branch.entries.values()
            if name in (found := _names_in_page(page, index))
        ]
        return min(ranks)[1] if ranks else None


def _differing(old: _Node, new: _Node) -> dict[int, tuple[_Node, _Node]]:
    if old is new:
        return {}
    return {
        number: (before, after)
        for number in sorted(old.entries.keys() | new.entries.keys())
        if (before := old.entries.get(number, _NOTHING)) is not (after := new.entries.get(number, _NOTHING))
    }


def _least(node: _Node, measure: Callable[[Any], int | None], height: int) -> Rank | None:
    if measure not in node.memo:
        if height:
            # Nearly all nodes below have their answer, and fetching it here saves a call for each.
            ranks = [
                below.memo[measure] if measure in below.memo else _least(below, measure, height - 1)
                for below in node.entries.values()
            ]
            node.memo[measure] = min(filter(None, ranks), default=None)
        else:
            node.memo[measure] = _least_among(node.entries, measure)
    least: Rank | None = node.memo[measure]
    return least


def _least_among(entries: dict[int, V], measure: Callable[[V], int | None]) -> Rank | None:
    least = None
    for key, value in entries.items():
        amount = measure(value)
        if amount is not None and (least is None or (amount, key) < least):
            least = (amount, key)
    return least


def _names_in_page(page: _Node, index: Callable[[Any], tuple[str, int] | None]) -> dict[str, Rank]:
    names: dict[str, Rank] | None = page.memo.get(index)
    if names is None:
        found = [(named[1], key, named[0]) for key, value in page.entries.items() if (named := index(value))]
        names = page.memo[index] = {name: (rank, key) for rank, key, name in sorted(found, reverse=True)}
    return names


def _names_in_branch(branch: _Node, index: Callable[[Any], tuple[str, int] | None]) -> set[str]:
    names: set[str] | None = branch.memo.get(index)
    if names is None:
        pages = (_names_in_page(page, index) for page in branch.entries.values())
        names = branch.memo[index] = set().union(*pages)
    return names


_NO_PAGES: PagedTable[Any] = PagedTable(None, _NOTHING)
EMPTY: PagedTable[Any] = PagedTable({}, _NOTHING)

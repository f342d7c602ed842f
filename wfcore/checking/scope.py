"""The variables at one place of a workflow, over all paths that lead there.

A path is walked in place and then taken back, so it costs what it changes, and not what there is.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple, TypeAlias

from wfcore.checking.types import ANY, MISSING, NEVER, Type, ValueKind, union

UNKNOWN_OUTPUTS = "*"
"""Is there once a handler has run whose outputs are not known."""
_LARGEST_FORK = 200


class Variable(NamedTuple):
    type: Type
    since: int = 0
    """When it was given. A handler with unknown outputs that ran later may have changed it."""
    is_output: bool = False
    """Whether it may go again, as the output of a task that is entered anew."""
    fork: "Fork | None" = None

    def __or__(self, other: "Variable") -> "Variable":
        return Variable(
            self.type | other.type, min(self.since, other.since), self.is_output or other.is_output
        )


Changes: TypeAlias = dict[str, Variable]
_ABSENT = Variable(MISSING, 2**62)


class Fork:
    """Paths that have met, with the types on each. A later test that tells them apart tells about all of these."""

    def __init__(self, paths: list[dict[str, Type]]) -> None:
        self.paths = paths


class Scope:
    """The context, an item's variables, which lie within `outer`, or a subflow's.

    `fixed` has the names that a handler with unknown outputs cannot make anything, with what it can make them.
    """

    def __init__(
        self, fixed: Mapping[str, Type], *, outer: "Scope | None" = None, open: bool = False
    ) -> None:
        self.outer = outer
        self.open: bool = outer.open if outer else open
        """Whether undeclared start values are in sight."""
        self.live = True
        """Whether any path leads here."""
        self.repeats = False
        self._shared: list[tuple[Changes, Callable[[str], bool]]] = outer._shared if outer else []
        self.assigned: Changes = {}
        """By `set_var`, which writes to an outer scope that has the name."""
        self.fixed = fixed
        self.caught: Mapping[str, Type] = outer.caught if outer else {}
        """What a name stands for beneath a catch, unless a variable has it."""
        self._variables: Changes = {}
        self._replaced: list[dict[str, Variable | None]] = []
        self._logs: list[Changes] = []

    # Reading

    def own(self, name: str) -> Variable:
        return self._variables.get(name, _ABSENT)

    def held(self, name: str) -> Variable:
        """As the workflow's own tasks have left it on this path."""
        found = self.own(name)
        if self.outer and found is _ABSENT:
            return self.outer.held(name)
        if self.outer and found.type.may_be_missing:
            further = self.outer.held(name)
            either = found._replace(type=found.type.without(ValueKind.MISSING)) | further
            return found if further is _ABSENT else either
        return found

    def known(self, name: str) -> Variable:
        """With what other branches and items may have done to it."""
        found = self.held(name)
        for writes, is_own in self._shared:
            if name in writes and not is_own(name):
                found |= writes[name]
        return found

    def read(self, name: str) -> Type:
        found = self.known(name)
        if name in self.caught and found.type.may_be_missing:
            return found.type.without(ValueKind.MISSING) | self.caught[name]
        if self._unknown_since() > found.since or (found.type.may_be_missing and self._unknown_since()):
            # That a handler might have put null there is nothing to warn of.
            return found.type | self.fixed.get(name, ANY).without(ValueKind.NULL)
        return found.type | ANY if self.open and found.type == MISSING else found.type

    def handler_may_give(self, name: str) -> bool:
        return bool(self._unknown_since()) and self.fixed.get(name) is not NEVER

    def _unknown_since(self) -> int:
        if any(UNKNOWN_OUTPUTS in writes and not is_own(UNKNOWN_OUTPUTS) for writes, is_own in self._shared):
            return _ABSENT.since
        # Its time is negative, so that the latest wins where paths meet.
        return max(-self.own(UNKNOWN_OUTPUTS).since, self.outer._unknown_since() if self.outer else 0, 0)

    def implied(self, name: str, keep: Callable[[Type], Type]) -> dict[str, Type]:
        """What follows for other variables if this one is as `keep` leaves it."""
        fork = self.known(name).fork
        if fork is None or not self._is_as_left(name):
            return {}
        paths = [path for path in fork.paths if keep(path[name]).kinds]
        others = [each for each in fork.paths[0] if each != name and self.known(each).fork is fork]
        if len(paths) in (0, len(fork.paths)):
            return {}
        return {each: union(path[each] for path in paths) for each in others if self._is_as_left(each)}

    def _is_as_left(self, name: str) -> bool:
        return self.read(name) == self.known(name).type

    # Writing

    def narrow(self, name: str, found: Type) -> None:
        """A test has said more about it. That is no write."""
        if name in self.caught and self.held(name).type.may_be_missing:  # An inner catch has another.
            return
        if found != (before := self.read(name)) or before != self.held(name).type:
            since = max(self.held(name).since, -self.held(UNKNOWN_OUTPUTS).since)
            self._set(name, Variable(found, since, self.own(name).is_output))

    def write(self, name: str, variable: Variable, *, perhaps: bool = False) -> None:
        if self.live:
            self._set(name, self.own(name) | variable if perhaps else variable)
            if self._logs:
                add(self._logs[-1], name, variable)

    def assign(self, name: str, variable: Variable, *, perhaps: bool = False) -> None:
        if self.outer and self.live:
            add(self.assigned, name, variable)
        self.write(name, variable, perhaps=perhaps)

    def write_perhaps(self, changes: Mapping[str, Variable]) -> None:
        for name, variable in changes.items():
            self.write(name, variable, perhaps=True)

    def reset(self, types: Mapping[str, Type], now: int) -> None:
        for name in {**self._variables, **types}:
            if self.own(name).type != types.get(name, MISSING):
                self._set(name, Variable(types[name], now) if name in types else _ABSENT)

    def _set(self, name: str, variable: Variable) -> None:
        if self._replaced and name not in self._replaced[-1]:
            self._replaced[-1][name] = self._variables.get(name)
        self._variables[name] = variable

    @contextmanager
    def logging(self) -> Iterator[Changes]:
        """Gathers all that is written within, which is what a variable may be at any moment of that."""
        self._logs.append(log := Changes())
        yield log
        self._logs.pop()
        for name, variable in log.items() if self._logs else ():
            add(self._logs[-1], name, variable)

    @contextmanager
    def repeating(self) -> Iterator[None]:
        before, self.repeats = self.repeats, True
        yield
        self.repeats = before

    @contextmanager
    def beside(self, writes: Changes, is_own: Callable[[str], bool] = lambda _: False) -> Iterator[None]:
        """Within, other work may make these writes at any time, apart from those that are this work's own."""
        self._shared.append((writes, is_own))
        yield
        self._shared.pop()

    # Paths

    def path(self, *walks: Callable[[], object]) -> Changes | None:
        """What these change, one after the other, without keeping that. None if nothing gets to the end."""
        was_live = self.live
        self._replaced.append(replaced := dict[str, Variable | None]())
        for walk in walks:
            walk()
        self._replaced.pop()
        changes = {name: self._variables[name] for name in replaced} if self.live else None
        for name, before in replaced.items():
            if before is None:
                del self._variables[name]
            else:
                self._variables[name] = before
        self.live = was_live
        return changes

    @property
    def depth(self) -> int:
        """Of the paths that are being walked, one within the other."""
        return len(self._replaced)

    def changes_since(self, depth: int) -> Changes:
        """For a path that jumps out of the inner ones, from under the branches beside it."""
        changed = chain(*self._replaced[depth:], *(writes for writes, _ in self._shared))
        return {name: self.known(name) for name in changed}

    def follow(self, *paths: Changes | None) -> None:
        """Goes on where any one of these paths ends."""
        ends = [each for each in paths if each is not None]
        self.live = bool(ends)
        found: dict[str, list[Variable]] = {}
        for changes in ends:
            for name, variable in changes.items():
                found.setdefault(name, []).append(variable)
        fork = None
        if len(ends) > 1 and 1 < len(found) <= _LARGEST_FORK // len(ends):
            fork = Fork([{name: end.get(name, self.held(name)).type for name in found} for end in ends])
        for name, (variable, *others) in found.items():
            for other in others if len(others) + 1 == len(ends) else (*others, self.own(name)):
                variable |= other
            self._set(name, variable._replace(fork=fork) if len(ends) > 1 else variable)


def add(changes: Changes, name: str, variable: Variable) -> None:
    changes[name] = changes[name] | variable if name in changes else variable

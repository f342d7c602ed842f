"""A walk through a workflow with types in place of values. Each task type says in `trace` what it reads and gives."""

from collections import ChainMap
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple, cast

from wfcore.checking import declared, types
from wfcore.checking.findings import PYTHON_ADVICE, XML_ADVICE, Absence, Finding, Finds, Site, Weight
from wfcore.checking.host import Host
from wfcore.checking.needs import Need
from wfcore.checking.scope import UNKNOWN_OUTPUTS, Changes, Scope, Variable, add
from wfcore.checking.types import ANY, MISSING, NEVER, Type, ValueKind
from wfcore.definition import Definition, Named, Task, Tasks
from wfcore.expressions import Expression, Template
from wfcore.problems import NOWHERE, Position
from wfcore.values.fields import Field

if TYPE_CHECKING:
    from wfcore.checking.reading import Reading

# After this many rounds, only its kinds are kept of what still changes in a loop, and at last not even those.
_MOST_EXACT_ROUNDS, _MOST_ROUNDS = 4, 8
_MOST_WALKS_OF_A_SUBFLOW = 16
_DEEPEST_WALK = 40


class Traceable(Task):
    """What the checker asks of a task type."""

    __slots__ = ()

    def trace(self, flow: "Flow") -> None:
        raise NotImplementedError

    def trace_confirmed(self, flow: "Flow") -> None:
        """What it still does once a reviewer has said that it succeeded."""


class Point(NamedTuple):
    """Where a running instance stands: `before` a task, `inside` it or past it, with the variables of its scope."""

    task: str
    place: Literal["before", "inside", "confirmed"]
    variables: tuple[tuple[str, Type], ...]


class Jumps(NamedTuple):
    """The paths that leave a loop's body early, each from the `depth` at which the loop began."""

    depth: int
    breaks: list[Changes]
    continues: list[Changes]


class _Walked(NamedTuple):
    """A subflow, with params of these types."""

    params: Mapping[str, Type]
    result: Type
    found: list[Finding | Absence]
    undone: Changes


class Flow:
    """With `points`, only what lies ahead of those is walked."""

    def __init__(self, definition: Definition, host: Host, points: Sequence[Point] = ()) -> None:
        self.definition = definition
        self.host = host
        self.findings = Finds(PYTHON_ADVICE if definition.is_python else XML_ADVICE)
        self.entered = 0
        """Counts the tasks that were walked, and so is the walk's time."""
        self.reached: set[str] = set()
        self.passed_over: dict[str, Task] = {}
        """The first tasks that no path led to, at some time."""
        self.conditions: dict[Position, tuple[Expression, bool]] = {}
        """Each `when`, and whether it can hold."""
        self.ever: dict[str, list[Type]] = {}
        self.met_unknown_outputs = False
        self.undone: Changes = {}
        """What the undos within the `try_catch` at hand give, wherever they are run."""
        self.result = NEVER
        """Of the subflow at hand."""
        self.silent_handlers: Collection[str] = ()
        """The tasks whose handlers count as giving nothing, if nothing else is known of them."""
        self._points = {point.task: point for point in points}
        self._ahead: dict[str, Point] = {}
        self._own = dict.fromkeys(
            (name for task in definition.tasks.values() for name in task.outputs), NEVER
        )
        self._fields = {each.name: each for each in definition.inputs}
        self._inputs = {each.name: self._input_type(each) for each in definition.inputs}
        self.scope = Scope(ChainMap(self._own, self._inputs), open=not (definition.strict or points))
        self._summaries: dict[str, tuple[Changes, int]] = {}
        self._subflows: dict[str, list[_Walked]] = {}
        self._put_off: dict[str, Mapping[str, Type]] = {}
        self._depth = 0
        self._loops: list[Jumps] = []

    def _input_type(self, field: Field) -> Type:
        return declared.filled_type(field) | (
            NEVER if field.required or self.definition.strict else types.SELDOM_NULL
        )

    def walk(self) -> None:
        self._ahead = dict(self._points)
        self.set(self._inputs)
        self.task(self.definition.root)
        while self._put_off:
            self.subflow(*self._put_off.popitem())

    # Tasks

    def tasks(self, tasks: Tasks, *, expected: bool = True) -> None:
        """Unless they are `expected` to run, it is not worth a remark that they never begin."""
        for task in tasks:
            if expected and not self.scope.live:
                self.passed_over[task.id] = task
            expected = self.scope.live
            self.task(task)

    def task(self, task: Task) -> None:
        point = self._ahead.pop(task.id, None) if self._ahead else None
        if point:
            self.scope.reset(dict(point.variables), self.entered + 1)
            self.scope.live = point.place != "inside"
        elif not self.scope.live:
            return
        outer, self.findings.task = self.findings.task, task.name
        self.reached.add(task.id)
        self.entered += 1
        self._depth += 1
        traced = cast(Traceable, task)
        (traced.trace_confirmed if point and point.place == "confirmed" else traced.trace)(self)
        self._depth -= 1
        self.findings.task = outer

    def end(self, result: Type | None = None) -> None:
        """The path goes no further. With a `result`, it returns."""
        self.result |= result or NEVER
        self.scope.live = False

    def jump(self, *, ends_loop: bool) -> None:
        if self.scope.live:
            loop = self._loops[-1]
            (loop.breaks if ends_loop else loop.continues).append(self.scope.changes_since(loop.depth))

    def either(self, *walks: Callable[[], object]) -> None:
        self.scope.follow(*map(self.scope.path, walks))

    def site(self, at: Position) -> Site:
        return Site(self.findings, at)

    # Expressions

    def reading(self, source: Expression | Template, refuses_null: bool = False) -> "Reading":
        from wfcore.checking.reading import Reading  # It imports Jinja.

        return Reading(source, self.scope, self.findings, refuses_null)

    def value(self, source: Expression | Template | None, *, refuses_null: bool = False) -> Type:
        """With `refuses_null`, it becomes text in a mail, a URL or a header."""
        if source is None or not self.scope.live:
            return NEVER if self.scope.live else ANY
        if isinstance(source, Template) and source.constant is not None:
            return types.type_of(source.constant)
        found = self.reading(source, refuses_null).value({})
        return found if found.kinds else ANY

    def values(self, templates: Named) -> dict[str, Type]:
        return {name: self.value(template) for name, template in templates}

    def require(self, source: Expression | Template | None, need: Need, attribute: str) -> Type:
        found = self.value(source)
        if source is not None:
            self.site(source.at).fit(found, need, source.source.strip()[:80], attribute)
        return found

    def test(
        self, test: Expression, local: Mapping[str, Type] | None = None
    ) -> tuple[Changes | None, Changes | None]:
        """The paths on which it holds, and does not."""
        if not self.scope.live:
            return None, None

        def learn(facts: Mapping[str, Type]) -> None:
            for name in facts.keys() - (local or {}).keys():
                self.scope.narrow(name, facts[name])

        holds, fails = (
            None if each is None else self.scope.path(partial(learn, each))
            for each in self.reading(test).test(local or {})
        )
        return holds, fails

    def condition(
        self, when: Expression, local: Mapping[str, Type] | None = None
    ) -> tuple[Changes | None, Changes | None]:
        """Like `test`, for one that is there in vain unless it can hold."""
        paths = self.test(when, local)
        if paths[0] is not None or when.at not in self.conditions:
            self.conditions[when.at] = when, paths[0] is not None
        return paths

    # Variables

    def note(self, name: str, found: Type, at: Position) -> None:
        self.findings.given.setdefault(name, at)
        self.ever.setdefault(name, []).append(found)

    def set(self, values: Mapping[str, Type], at: Position = NOWHERE) -> None:
        """Variables of the workflow's own."""
        for name, found in values.items():
            self.note(name, found, at)
            self.scope.assign(name, Variable(found, self.entered))

    def give(
        self, outputs: Mapping[str, Type], at: Position, *, perhaps: bool = False, own: bool = False
    ) -> None:
        """One with `MISSING` is given only now and then. `own` ones are named after their task."""
        scope, stays = self.scope, self.definition.is_python
        for name, found in outputs.items():
            if own:
                self._own[name] = NEVER
            is_input = name in self._inputs and scope.fixed is not self._own and not stays
            if is_input and not self._inputs[name].is_unknown:
                self.site(at).fit(
                    found,
                    declared.need_of(self._fields[name]),
                    f"the output {name}",
                    "the input that it replaces",
                )
                found = self._inputs[name] | found.only(MISSING.kinds)
            before = scope.own(name)
            is_output = not stays and (before.is_output or before.type.may_be_missing)
            self.note(name, there := found.without(ValueKind.MISSING), at)
            scope.write(
                name, Variable(there, self.entered, is_output), perhaps=perhaps or found.may_be_missing
            )

    def note_undone(self, changes: Changes) -> None:
        for name, variable in changes.items():
            add(self.undone, name, variable)

    def is_named_after_task(self, name: str) -> bool:
        return name in self._own

    def give_unknown(self, task: Task) -> None:
        if task.id not in self.silent_handlers:
            self.met_unknown_outputs = True
            self.scope.write(UNKNOWN_OUTPUTS, Variable(ANY, -self.entered - 1))
            self.entered += 1

    def take_away(self, names: Iterable[str], *, perhaps: bool = False) -> None:
        for name in names:
            if (before := self.scope.own(name)).type != MISSING and (before.is_output or not perhaps):
                self.scope.write(name, Variable(MISSING, self.entered), perhaps=perhaps)

    # What is walked more than once

    def settle(self, key: str, walk: Callable[[Changes], Changes]) -> None:
        """Walks with what the last walk gave, until that is nothing new. The scope must be as before after each.

        What was gathered is kept for the next visit, so that nested loops do not multiply their rounds.
        """
        (known, rounds), mark = self._summaries.get(key, ({}, 0)), len(self.findings.found)
        early: dict[object, Finding] = {}
        while True:
            grown, carried = dict(known), dict(known)
            if UNKNOWN_OUTPUTS in known:
                self.entered += 1
                carried[UNKNOWN_OUTPUTS] = Variable(ANY, -self.entered)
            for name, variable in walk(carried).items():
                add(grown, name, Variable(variable.type, 0, variable.is_output))
            if rounds >= _MOST_EXACT_ROUNDS:
                grown = {name: _widened(each, known.get(name), rounds) for name, each in grown.items()}
            found: dict[object, Finding] = {
                (each.problem.line, each.problem.column): each
                for each in self.findings.found[mark:]
                if isinstance(each, Finding) and each.weight is not Weight.REMARK
            }
            if grown == known or rounds == _MOST_ROUNDS:
                # What a mistake gives is unknown, which hides that mistake from the later rounds.
                hidden = (each for place, each in early.items() if place not in found)
                self.findings.found += [each._replace(weight=Weight.DOUBT) for each in hidden]
                return
            early |= found
            rounds += 1
            known = grown
            self._summaries[key] = known, rounds
            if not self._points:  # An instance's next round is as real as any later one.
                del self.findings.found[mark:]

    def repeatedly(self, key: str, walk: Callable[[], object]) -> None:
        """For what may begin again at any point, with all that it has written until then."""
        scope, ends = self.scope, list[Changes | None]()

        def attempt(earlier: Changes) -> Changes:
            with scope.logging() as written:
                ends[:] = [scope.path(partial(scope.write_perhaps, earlier), walk)]
            return written

        with scope.repeating():
            if scope.live:
                self.settle(key, attempt)
            else:  # A running instance's attempt is taken up only once.
                attempt({})
        scope.follow(*ends)

    @contextmanager
    def looping(self) -> Iterator[Jumps]:
        self._loops.append(Jumps(self.scope.depth, [], []))
        yield self._loops[-1]
        self._loops.pop()

    def item(self, variables: Mapping[str, Type], at: Position, walk: Callable[[], object]) -> Changes:
        """Walks in a scope within the present one. Returns what `set_var` may have written to the latter."""
        outer, scope = self.scope, Scope(self._own, outer=self.scope)
        self.scope, scope.live = scope, outer.live
        self.give(variables, at)
        walk()
        self.scope = outer
        return {
            name: each
            for name, each in scope.assigned.items()
            if name not in variables and outer.known(name).type != MISSING
        }

    def subflow(self, name: str, params: Mapping[str, Type]) -> Type:
        """Its result; `NEVER` if it never comes back."""
        walks = self._subflows.setdefault(name, [])
        if self._depth > _DEEPEST_WALK:
            self._put_off[name] = dict.fromkeys({**self._put_off.get(name, {}), **params}, ANY)
            return ANY
        if len(walks) >= _MOST_WALKS_OF_A_SUBFLOW:
            params = dict.fromkeys(params, ANY)
        is_resumed = not self.scope.live and self._depth > 0
        walked = None if is_resumed else next((each for each in walks if each.params == params), None)
        if walked is None:
            walked = self._walk_subflow(name, params, is_resumed)
            walks += [] if is_resumed else [walked]
        self.findings.found += walked.found
        self.note_undone(walked.undone)
        return walked.result

    def _walk_subflow(self, name: str, params: Mapping[str, Type], is_resumed: bool) -> _Walked:
        outer = self.scope, self.result, self._summaries, self.findings.found
        self.scope, self.result, self._summaries, self.findings.found = Scope(self._own), NEVER, {}, []
        tasks, undone, self.undone = self.definition.subflows[name], self.undone, {}
        self.set(params, tasks[0].at)
        self.scope.live = not is_resumed
        self.tasks(tasks)
        result = self.result | (types.NULL if self.scope.live else NEVER)
        walked = _Walked(params, result, list(dict.fromkeys(self.findings.found)), self.undone)
        self.undone = undone
        self.scope, self.result, self._summaries, self.findings.found = outer
        return walked


def _widened(grown: Variable, known: Variable | None, rounds: int) -> Variable:
    if grown == known:
        return grown
    only_kinds = grown._replace(type=types.plain(*grown.type.kinds))
    return (
        only_kinds
        if only_kinds == known or rounds < _MOST_ROUNDS - 1
        else grown._replace(type=grown.type | ANY)
    )

"""One function's translation in progress: its names, the tasks so far, and the ways to add more."""

import ast
import re
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn, TypeAlias, TypeVar

from attrs import Factory, define

from wfcore.definition import DISCARD, SourcePlace
from wfcore.python import shapes
from wfcore.python.declarations import Source, Workflow
from wfcore.python.markup import Level, Tag, Term
from wfcore.python.shapes import Shape

T = TypeVar("T")
Function: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef

RESULT = "<result>"
"""Under this name, a function's result has a shape as its variables do."""
RESERVED = frozenset({"now", "null", "none", "true", "false", "error", "range", "scheduled_at"})
"""Names that mean something in expressions. A variable of such a name is stored with a `_` after it."""
_OUTPUTS = ("index", "result", "results", "payload", "instance", "status", "outcome", "data", "actor")
_LONGEST_ID = 60


class Untranslatable(Exception):
    def __init__(self, origin: SourcePlace, message: str) -> None:
        super().__init__(message)
        self.origin = origin


@define
class Unit:
    """All of one pass over a workflow. Passes repeat until no variable's shape grows."""

    workflow: Workflow[..., Any]
    known: dict[tuple[str, str], Shape]
    """By subflow and variable."""
    has_grown: bool = False
    names: set[str] = Factory(set)
    """Of the variables."""
    ids: set[str] = Factory(set)
    counts: dict[tuple[str, str], int] = Factory(dict)
    steps: dict[str, Callable[..., object]] = Factory(dict)
    children: dict[str, Workflow[..., Any]] = Factory(dict)
    signals: dict[str, tuple[object, Tag]] = Factory(dict)
    subflows: "dict[object, tuple[FunctionBody, Tag | None]]" = Factory(dict)
    """Each has no element until it is done."""

    def unused(self, kind: str, wanted: str, is_taken: Callable[[str], bool]) -> str:
        """`wanted`, or that with a number after it."""
        while True:
            count = self.counts[kind, wanted] = self.counts.get((kind, wanted), 0) + 1
            if not is_taken(name := wanted if count == 1 else f"{wanted}_{count}"):
                return name


class FunctionBody:
    """`value` and `run` are the two recursions, which `translation` ties to the modules that know the syntax."""

    def __init__(
        self,
        unit: Unit,
        source: Source,
        node: Function,
        name: str,
        outer: "FunctionBody | None" = None,
    ) -> None:
        self.unit = unit
        self.source = source
        self.node = node
        self.name = name
        """Of its subflow. Empty for the workflow itself."""
        self.outer = outer
        """The workflow's body, for a function that is defined in it."""
        self.variables = variables_of(node)
        self.captures: set[str] = set()
        """The variables of `outer` that it reads."""
        self.fallbacks: dict[str, Term] = {}
        """For those that may have no value yet."""
        self.definitions: set[Function] = set()
        self.functions: dict[str, Function] = {}
        self.aliases: ChainMap[str, Term] = ChainMap()
        """The names of comprehensions, lambdas and `except`."""
        self.comprehended: list[str] = []
        self.tasks: list[Tag] = []
        self.retry: Tag | None = None
        self.error: Term | None = None
        """What a bare `raise` raises."""
        # What an expression's place says about it.
        self.ready: dict[ast.AST, Term] = {}  # It was translated ahead, to keep the order.
        self.awaited: dict[ast.AST, bool | None] = {}
        self.iterated: set[ast.AST] = set()  # It may be a range or a view.
        self.consumed: set[ast.AST] = set()  # It may be a generator.
        self.searched: set[ast.AST] = set()  # It may be a set.
        unit.names.update(map(self.stored, self.variables))

    def value(self, node: ast.expr, into: str | None = None) -> Term:
        """Adds the tasks that the expression needs. One that is just a task may put its result `into` that variable."""
        raise NotImplementedError

    def run(self, nodes: Sequence[ast.stmt]) -> None:
        raise NotImplementedError

    def whole(self) -> list[Tag]:
        if not isinstance(self.node.body[-1], ast.Return | ast.Raise):
            self.learn(RESULT, shapes.NONE)
        return self.block(self.node, lambda: self.run(self.node.body))

    def origin(self, node: ast.AST) -> SourcePlace:
        return SourcePlace(self.source.file, getattr(node, "lineno", 1), getattr(node, "col_offset", 0) + 1)

    def refuse(self, node: ast.AST, message: str) -> NoReturn:
        raise Untranslatable(self.origin(node), message)

    def needs_step(self, node: ast.AST, what: str) -> NoReturn:
        self.refuse(node, f"{what}; move this into a step")

    # Names

    def has(self, name: str) -> bool:
        """Whether the name is the function's own, and not its module's."""
        is_own = name in self.aliases or name in self.variables or name in self.functions
        return is_own or bool(self.outer and (name in self.outer.variables or name in self.outer.functions))

    def function_named(self, name: str) -> Function | None:
        return (
            None
            if name in self.variables or name in self.aliases
            else (self.outer or self).functions.get(name)
        )

    @staticmethod
    def stored(name: str) -> str:
        return f"{name}_" if name.rstrip("_") in RESERVED else name

    def read(self, node: ast.Name) -> Term:
        if node.id in self.aliases:
            return self.aliases[node.id]
        if node.id == DISCARD:
            self.refuse(node, "`_` keeps no value; give it a name")
        return (
            self.variable(node.id)
            if node.id in self.variables or not self.outer
            else self.captured(node, node.id)
        )

    def variable(self, name: str) -> Term:
        return Term(self.stored(name), self.unit.known.get((self.name, name), shapes.NEVER), is_sure=True)

    def captured(self, node: ast.AST, name: str) -> Term:
        """A variable of the workflow's own body."""
        if self.outer is None:
            return self.variable(name)
        if name in self.variables:
            self.refuse(
                node, f"this function's own `{name}` hides the one that another reads; rename one of them"
            )
        self.captures.add(name)
        term, fallback = self.outer.variable(name), self.fallbacks.get(name)
        return term.filtered("default", term.shape, fallback) if fallback else term

    def learn(self, name: str, shape: Shape) -> None:
        known = self.unit.known.get((self.name, name), shapes.NEVER)
        if (grown := shapes.joined(known, shape)) != known:
            self.unit.known[self.name, name], self.unit.has_grown = grown, True

    @contextmanager
    def aliasing(self, aliases: Mapping[str, Term]) -> Iterator[None]:
        self.aliases = self.aliases.new_child(dict(aliases))
        yield
        self.aliases = self.aliases.parents

    def fresh(self, wanted: str) -> str:
        """A name that no other variable has."""
        names, hidden = self.unit.names, {*RESERVED, *self.comprehended}
        names.add(name := self.unit.unused("variable", wanted, lambda each: each in names or each in hidden))
        return name

    def temporary(self, about: str) -> str:
        return self.fresh(f"_{about.lstrip('_')}")

    def new_id(self, wanted: str) -> str:
        unit, word = self.unit, re.sub(r"\W+", "_", wanted)[:_LONGEST_ID]

        def is_taken(name: str) -> bool:  # A task's outputs must not hide a variable.
            return name in unit.ids or any(f"{name}_{each}" in unit.names for each in _OUTPUTS)

        unit.ids.add(name := unit.unused("task", word if word.isidentifier() else f"_{word}", is_taken))
        return name

    # Tasks

    def element(
        self,
        node: ast.AST,
        tag: str,
        children: Iterable[Tag] = (),
        text: str | None = None,
        /,
        **attributes: str | None,
    ) -> Tag:
        """A trailing `_` in an attribute's name is dropped."""
        named = {name.rstrip("_"): value for name, value in attributes.items()}
        return Tag(tag, self.origin(node), named, list(children), text)

    def task(
        self,
        node: ast.AST,
        kind: str,
        about: str,
        children: Iterable[Tag] = (),
        /,
        **attributes: str | None,
    ) -> Tag:
        """Adds a task, whose id is made from `about`."""
        self.tasks.append(
            self.element(node, "task", children, type=kind, id=self.new_id(about), **attributes)
        )
        return self.tasks[-1]

    def add(self, tasks: Iterable[Tag]) -> None:
        self.tasks += tasks

    def assign(self, node: ast.AST, values: Sequence[tuple[str, Term]], about: str | None = None) -> None:
        children = [self.element(node, "var", (), term.template, name=name) for name, term in values]
        self.task(node, "set_var", f"set_{(about or values[0][0]).strip('_')}".rstrip("_"), children)

    def give(self, node: ast.AST, name: str, term: Term) -> None:
        """Assigns it, unless a task has done so, or nothing would come of it."""
        if term.code != name and (name != DISCARD or not term.is_sure):
            self.assign(node, [(name, term)])

    def kept(self, node: ast.AST, term: Term, about: str = "value") -> Term:
        """Evaluates it now, if that can fail."""
        if term.is_sure:
            return term
        self.assign(node, [(name := self.temporary(about), term)])
        return Term(name, term.shape, is_sure=True)

    def apart(self, make: Callable[[], T]) -> tuple[list[Tag], T]:
        """The tasks that `make` adds, for another place."""
        outer, self.tasks = self.tasks, []
        made = make()
        own, self.tasks = self.tasks, outer
        return own, made

    def block(self, node: ast.AST, make: Callable[[], object]) -> list[Tag]:
        """Like `apart`, for a place that cannot be empty."""
        nothing = Term("null", shapes.NONE)
        return self.apart(make)[0] or self.apart(lambda: self.assign(node, [(DISCARD, nothing)]))[0]

    def without_tasks(self, node: ast.AST, make: Callable[[], T]) -> T:
        tasks, made = self.apart(make)
        if tasks:
            self.refuse(
                node, "no step and no flow.now() can be called here; assign its result to a variable first"
            )
        return made

    def in_order(self, node: ast.AST, makers: Iterable[Callable[[], Term]]) -> list[Term]:
        """Operands from left to right. One that fails does so before any step to its right is called."""
        terms: list[Term] = []
        for make in makers:
            tasks, term = self.apart(make)
            if tasks:
                terms = [self.kept(node, each) for each in terms]
                self.tasks += tasks
            terms.append(term)
        return terms

    def values(self, node: ast.AST, operands: Iterable[ast.expr]) -> list[Term]:
        return self.in_order(node, [partial(self.value, each) for each in operands])

    def guarded(self, node: ast.AST, test: Term, tasks: list[Tag], otherwise: Sequence[Tag] = ()) -> None:
        """Adds tasks that run only if the test holds, and others for where it does not."""
        if tasks or otherwise:
            rest = [self.element(node, "otherwise", otherwise)] if otherwise else []
            when = self.element(node, "when", tasks, test=test.code)
            self.task(node, "choice", f"if_{subject_of(test)}", [when, *rest])


def syntax_of(source: Source) -> Function:
    origin = SourcePlace(source.file, source.line, 1)
    if hasattr(source.function, "__wrapped__"):
        raise Untranslatable(
            origin, "this function is never run, so its other decorator would have no effect; remove that"
        )
    if source.text is None:
        raise Untranslatable(
            origin, "the function's source cannot be read; define it in a module, and ship the .py file"
        )
    is_indented = source.text[:1].isspace()  # Dedenting would change a text of several lines.
    try:
        node = ast.parse("if True:\n" * is_indented + source.text).body[0]
    except SyntaxError:
        node = ast.Pass()
    node = node.body[0] if isinstance(node, ast.If) else node
    if not isinstance(node, Function) or node.name != source.function.__name__:
        raise Untranslatable(origin, "a workflow or a subflow is a function that is written with `def`")
    return ast.increment_lineno(node, source.line - 1 - is_indented)


def subject_of(term: Term) -> str:
    """The first variable in it, to name a task by."""
    found = re.search(r"(?<![\w'])(?!(?:not|true|false|null)\b)_*([^\W\d_]\w*)", term.code)
    return found[1] if found else "so"


def negated(term: Term) -> Term:
    return Term(f"not {term.within(Level.FILTERED)}", shapes.BOOL, Level.NOT, term.is_sure)


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """All beneath it, without what is inside other functions and without the names that comprehensions bind."""
    for child in ast.iter_child_nodes(node):
        if not (isinstance(node, ast.comprehension) and child is node.target):
            yield child
            if not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
                yield from own_nodes(child)


def variables_of(function: Function) -> set[str]:
    found = {each.arg for each in own_nodes(function.args) if isinstance(each, ast.arg)}
    names = (each for each in own_nodes(function) if isinstance(each, ast.Name))
    return found | {each.id for each in names if not isinstance(each.ctx, ast.Load)}

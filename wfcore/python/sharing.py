"""Where Python shares what a workflow copies: a list under two names, and the variables of `flow.each`'s items."""

import ast
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from wfcore.python import actions, comprehensions, constants, shapes
from wfcore.python.body import FunctionBody, own_nodes, variables_of

_COPYING = (len, sum, sorted, list, tuple, dict, any, all, enumerate, zip, reversed, str, repr, bool)
_NEW_VALUES = (ast.List, ast.Dict, ast.ListComp, ast.DictComp, ast.BinOp)
_PASSING_ON = (
    ast.BoolOp,
    ast.IfExp,
    ast.List,
    ast.Tuple,
    ast.Dict,
    ast.keyword,
    ast.Await,
    ast.Call,
    ast.Lambda,
)
_LOOKING = (ast.If, ast.While, ast.Compare, ast.UnaryOp, ast.FormattedValue, ast.Raise)
_OUTER = "the items of flow.each are independent, so they cannot assign the outer `{}`; {}"
_BUILD_ANEW = "build a new value and assign it, or move this into a step"
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Use(NamedTuple):
    node: ast.Name
    around: tuple[ast.AST, ...]
    """Innermost first, up to the function's statement."""

    @property
    def is_binding(self) -> bool:
        return not isinstance(self.node.ctx, ast.Load)


Uses: TypeAlias = dict[str, list[Use]]


def _names_in(target: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(target) if isinstance(each, ast.Name)}


def _uses(node: ast.AST, around: tuple[ast.AST, ...], hidden: frozenset[str]) -> Iterator[Use]:
    if isinstance(node, ast.Name) and node.id not in hidden:
        yield Use(node, around)
    own: set[str] = set()
    if isinstance(node, _FUNCTIONS):
        own = variables_of(node)
    elif isinstance(node, ast.Lambda):
        own = {each.arg for each in node.args.args}
    elif loops := getattr(node, "generators", None):
        own = {name for loop in loops for name in _names_in(loop.target)}
        yield from (
            use for use in _uses(loops[0].iter, (loops[0], node, *around), hidden) if use.node.id in own
        )
    for child in ast.iter_child_nodes(node):
        yield from _uses(child, (node, *around), hidden | own if own else hidden)


def uses_in(body: FunctionBody) -> Uses:
    """Those of the function's own variables."""
    found: Uses = {name: [] for name in body.variables}
    for use in (use for statement in body.node.body for use in _uses(statement, (), frozenset())):
        found.get(use.node.id, []).append(use)
    return found


def _parameters(body: FunctionBody) -> set[str]:
    return {each.arg for each in own_nodes(body.node.args) if isinstance(each, ast.arg)}


def check_items(body: FunctionBody, uses: Uses, loop: ast.For) -> None:
    """What an item of `flow.each` assigns is its own."""
    targets = _names_in(loop.target)
    for name, own in uses.items():
        binding = next((use for use in own if use.is_binding and loop in use.around), None)
        if binding is None or name == "_":
            continue
        others = [
            use
            for use in own
            if _is_outside(use, loop) and not _is_another_loops(body, use, own, binding, name in targets)
        ]
        if name in _parameters(body) or any(use.is_binding for use in others):
            advice = (
                "give it another name"
                if name in targets
                else "collect the values with a comprehension, or use a plain `for`"
            )
            body.refuse(
                binding.node,
                _OUTER.format(name, advice),
            )
        for use in others:
            body.refuse(
                use.node,
                f"`{name}` belongs to the items of a flow.each; collect the values with a comprehension",
            )


def _is_outside(use: Use, loop: ast.For) -> bool:
    return loop not in use.around or loop.iter in (use.node, *use.around)


def _is_another_loops(body: FunctionBody, use: Use, uses: list[Use], binding: Use, is_target: bool) -> bool:
    for loop in use.around:
        if isinstance(loop, ast.For) and loop not in binding.around and not _is_outside(use, loop):
            if comprehensions.is_each(body, loop.iter) and any(
                each.is_binding and loop in each.around for each in uses
            ):
                return True
            if is_target and use.node.id in _names_in(loop.target):
                return True
    return False


def is_scalar(body: FunctionBody, uses: Uses, target: ast.expr) -> bool:
    """Whether it is a variable that always starts as a fixed number or text, and so never becomes a list."""
    if not isinstance(target, ast.Name) or target.id in _parameters(body):
        return False
    values = (
        _assigned(use)
        for use in uses[target.id]
        if use.is_binding and not isinstance(use.around[0], ast.AugAssign)
    )
    return all(each and type(constants.known(body, each)) in shapes.SCALARS for each in values)


def check_change(body: FunctionBody, uses: Uses, target: ast.expr, advice: str = _BUILD_ANEW) -> str:
    """For a list or dict that is changed in place, which becomes a new value under its name. Gives that name."""
    if not isinstance(target, ast.Name) or target.id not in uses or target.id in body.aliases:
        body.refuse(
            target, f"a workflow changes a list or dict in place only under a name of its own; {advice}"
        )
    name = target.id
    change = next(use for use in uses[name] if use.node is target)
    anew = [use for use in uses[name] if _is_new(body, _assigned(use))]
    new = [use for use in anew if _comes_before(body, _statement(use), change)]
    if not new and body.name and name in _parameters(body):
        body.refuse(target, f"`{name}` is its caller's too, who would not see the change; {advice}")
    since = new[-1] if new else None
    for loop in change.around:
        is_each = isinstance(loop, ast.For) and comprehensions.is_each(body, loop.iter)
        if is_each and not (since and loop in since.around):
            body.refuse(
                target, _OUTER.format(name, "collect the values with a comprehension, or use a plain `for`")
            )
    loops = [
        each
        for each in change.around
        if isinstance(each, ast.For | ast.While) and not (since and each in since.around)
    ]
    for use in uses[name]:
        is_between = (not since or _place(since.node) < _place(use.node)) and _place(use.node) < _end(change)
        is_anywhere = any(isinstance(each, _FUNCTIONS) for each in use.around)
        goes_through = any(
            isinstance(each, ast.For) and each.iter in (use.node, *use.around) for each in change.around
        )
        may_precede = is_between or is_anywhere or any(each in use.around for each in loops)
        is_shared = may_precede and _is_shared(body, use) and not _is_handed_on(body, use, anew)
        if use is not change and (goes_through or is_shared):
            body.refuse(
                target,
                f"`{name}` is shared at line {use.node.lineno}, where the change would not be seen; {advice}",
            )
    return name


def _place(node: ast.Name) -> tuple[int, int]:
    return node.lineno, node.col_offset


def _statement(use: Use) -> ast.stmt:
    return next(each for each in use.around if isinstance(each, ast.stmt))


def _end(use: Use) -> tuple[int, int]:
    statement = _statement(use)
    return statement.end_lineno or 0, statement.end_col_offset or 0


def _after(body: FunctionBody, statement: ast.stmt, use: Use) -> list[ast.stmt]:
    """The rest of the statement's block, if that is one around the use."""
    for holder in (*use.around, body.node):
        for block in (getattr(holder, each, None) for each in ("body", "orelse")):
            if isinstance(block, list) and statement in block:
                return block[block.index(statement) + 1 :]
    return []


def _comes_before(body: FunctionBody, statement: ast.stmt, use: Use) -> bool:
    """Whether every path to the use passes that statement."""
    return any(later in use.around for later in _after(body, statement, use))


def _is_handed_on(body: FunctionBody, use: Use, anew: list[Use]) -> bool:
    """Whether the variable starts afresh straight after this use, as a full batch does."""
    statement = _statement(use)
    return isinstance(statement, ast.Expr | ast.Assign) and any(
        _after(body, statement, use)[:1] == [each.around[0]]
        and isinstance(value := _assigned(each), ast.List | ast.Dict)
        and not any(isinstance(part, ast.Name) for part in ast.walk(value))
        for each in anew
    )


def _assigned(use: Use) -> ast.expr | None:
    """What this use assigns to the variable alone, if it does."""
    statement = _statement(use)
    if not isinstance(statement, ast.Assign | ast.AnnAssign):
        return None
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    match targets, statement.value:
        case [use.node], value:
            return value
        case [ast.Tuple(elts=names)], ast.Tuple(elts=values) if use.node in names and not any(
            isinstance(each, ast.Starred) for each in values
        ):
            return dict(zip(names, values, strict=False)).get(use.node)
    return None


def _is_new(body: FunctionBody, value: ast.expr | None) -> bool:
    """Whether nothing else has a name for it."""
    if isinstance(value, ast.Await):
        return _is_new(body, value.value)
    if isinstance(value, ast.IfExp):
        return _is_new(body, value.body) and _is_new(body, value.orelse)
    if isinstance(value, ast.Call):
        function = constants.known(body, value.func)
        is_method = isinstance(value.func, ast.Attribute) and value.func.attr in (
            "copy",
            "split",
            "rsplit",
            "splitlines",
        )
        return is_method or actions.is_action(function) or any(function is each for each in _COPYING)
    return isinstance(value, _NEW_VALUES) or isinstance(getattr(value, "slice", None), ast.Slice)


def _is_shared(body: FunctionBody, use: Use) -> bool:
    """Whether the value may have another name afterwards."""
    parent = use.around[0]
    if use.is_binding:
        return not (isinstance(parent, ast.AugAssign) or _is_new(body, _assigned(use)))
    if isinstance(
        parent,
        ast.Subscript | ast.Attribute | ast.BinOp | ast.For | ast.comprehension | ast.Starred | ast.AugAssign,
    ):
        return False
    if isinstance(parent, ast.Call):
        function = constants.known(body, parent.func)
        takes_element = len(parent.args) == 1 and (function is min or function is max)
        is_method = isinstance(parent.func, ast.Attribute) and parent.func.attr in (
            "join",
            "extend",
            "update",
        )
        if takes_element or is_method or any(function is each for each in _COPYING):
            return False
    inner: ast.AST = use.node
    for holder in use.around:
        if isinstance(holder, _LOOKING) or getattr(holder, "test", None) is inner:
            return False
        if isinstance(holder, ast.Call) and actions.is_action(constants.known(body, holder.func)):
            return False  # What an action is given goes through storage.
        if not isinstance(holder, _PASSING_ON):
            return not isinstance(holder, ast.Return) or any(
                isinstance(each, _FUNCTIONS) for each in use.around
            )
        inner = holder
    return True

"""A statement, by its kind: branches, loops and `with` blocks."""

import ast
from collections.abc import Sequence
from functools import partial
from typing import Any

from wfcore.definition import DISCARD
from wfcore.python import (
    actions,
    arguments,
    assignments,
    comprehensions,
    constants,
    errors,
    operators,
    records,
    shapes,
    sharing,
    vocabulary,
)
from wfcore.python.arguments import Arguments
from wfcore.python.body import RESULT, FunctionBody, negated, subject_of
from wfcore.python.markup import Level, Tag, Term

DEFAULT_ROUNDS = 10_000
_ANY_LENGTH = 100_000_000  # No context holds a longer list.
_NOT_HERE: dict[type, str] = {
    ast.Assert: "a workflow has no `assert`; use flow.require, or raise flow.Fail",
    ast.Match: "a workflow has no `match`; use `if` and `elif`",
    ast.Delete: "a workflow has no `del`; assign None, or build a new value",
    **dict.fromkeys((ast.Import, ast.ImportFrom), "import at the top of the module"),
    **dict.fromkeys(
        (ast.Global, ast.Nonlocal), "a workflow's function assigns only its own variables; return the value"
    ),
    **dict.fromkeys(
        (ast.FunctionDef, ast.AsyncFunctionDef),
        "define a function directly in the workflow's body, or as a flow.subflow",
    ),
}


def run(body: FunctionBody, uses: sharing.Uses, node: ast.stmt) -> None:
    match node:
        case ast.Pass() | ast.Expr(value=ast.Constant()) | ast.AnnAssign(value=None):
            pass
        case ast.Expr():
            if not assignments.change(body, uses, node.value):
                body.give(node, DISCARD, body.value(node.value, DISCARD))
        case ast.Assign():
            assignments.assign(body, uses, node.targets, node.value)
        case ast.AnnAssign(value=ast.expr() as value):
            assignments.assign(body, uses, [node.target], value)
        case ast.AugAssign():
            assignments.augment(body, uses, node)
        case ast.Return():
            _return(body, node)
        case ast.If():
            _choice(body, node)
        case ast.While() | ast.For() if node.orelse:
            body.refuse(
                node.orelse[0], "a workflow has no `else` on a loop; set a variable before the `break`"
            )
        case ast.While():
            _while(body, node)
        case ast.For():
            _for(body, uses, node)
        case ast.Break() | ast.Continue():
            body.task(node, kind := type(node).__name__.lower(), kind)
        case ast.Try():
            errors.attempt(body, node)
        case ast.Raise():
            errors.throw(body, node)
        case ast.With():
            _with(body, node, node.items)
        case ast.FunctionDef() | ast.AsyncFunctionDef() if node in body.definitions:
            pass
        case _:
            body.refuse(
                node, _NOT_HERE.get(type(node), "a workflow has no such statement; move this into a step")
            )


def _return(body: FunctionBody, node: ast.Return) -> None:
    term = body.value(node.value) if node.value else Term("null", shapes.NONE)
    body.learn(RESULT, term.shape)
    if not body.name:
        records.survives(body, node, term, actions.result_of(body.source.function), "the workflow's result")
    value = [] if term.code == "null" else [body.element(node, "value", (), term.template)]
    body.task(node, "return", "return", value)


def _test(body: FunctionBody, node: ast.expr) -> Term:
    """It may begin with a `:=`. One further in could change what has been read already."""
    first = node
    while isinstance(first, ast.BoolOp | ast.Compare | ast.BinOp | ast.UnaryOp):
        first = next(each for each in ast.iter_child_nodes(first) if isinstance(each, ast.expr))
    if isinstance(first, ast.NamedExpr) and node not in body.ready:
        assignments.bind(
            body, first.target, body.value(first.value, assignments.variable_for(body, first.target))
        )
        body.ready[first] = body.variable(first.target.id)
    return operators.condition(body, node)


def _choice(body: FunctionBody, node: ast.If) -> None:
    first = _test(body, node.test)
    test, branch, children = first, node, list[Tag]()
    while True:
        children.append(
            body.element(branch, "when", body.apart(partial(body.run, branch.body))[0], test=test.code)
        )
        following = branch.orelse[0] if len(branch.orelse) == 1 else None
        if not isinstance(following, ast.If):
            otherwise = body.apart(partial(body.run, branch.orelse))[0]
            break
        otherwise, test = body.apart(partial(_test, body, following.test))
        if otherwise:  # Its steps run only once the earlier tests have failed.
            body.ready[following.test] = test
            otherwise += body.apart(partial(_choice, body, following))[0]
            break
        branch = following
    children += [body.element(branch.orelse[0], "otherwise", otherwise)] if otherwise else []
    body.task(node, "choice", f"if_{subject_of(first)}", children)


def _while(body: FunctionBody, node: ast.While) -> None:
    most = body.unit.workflow.options.get("max_rounds", DEFAULT_ROUNDS)
    steps, test = body.apart(partial(_test, body, node.test))

    def one_round() -> None:
        if steps:
            body.tasks += steps
            body.task(node, "break", f"until_{subject_of(test)}", when=negated(test).code)
        body.run(node.body)

    bound = None if most == DEFAULT_ROUNDS and not steps else str(most + bool(steps))
    tasks = body.block(node, one_round)
    body.task(
        node, "while", f"while_{subject_of(test)}", tasks, test="true" if steps else test.code, max=bound
    )


def _for(body: FunctionBody, uses: sharing.Uses, node: ast.For) -> None:
    items, options = comprehensions.items_of(body, node.iter)
    element = shapes.elements_of(items.shape)
    about = (
        next((each.id for each in ast.walk(node.target) if isinstance(each, ast.Name)), "").strip("_")
        or "item"
    )
    if options is not None:
        sharing.check_items(body, uses, node)
        is_plain = isinstance(node.target, ast.Name) and node.target.id != DISCARD
        name = (
            body.stored(about if not isinstance(node.target, ast.Name) else node.target.id)
            if is_plain
            else body.temporary(about)
        )
        tasks = body.block(node, partial(_round, body, node, Term(name, element, is_sure=True)))
        body.task(node, "for_each", f"each_{about}", tasks, items=items.code, as_=name, **options)
        return
    # A `while` over positions, since its rounds share their variables and wait for each other, as Python's do.
    at, start = body.temporary(f"{about}_at"), list[tuple[str, Term]]()
    root = items.code.partition(".")[0]
    is_changed = any(
        use.is_binding and node in use.around
        for name, own in uses.items()
        if body.stored(name) == root
        for use in own
    )
    if is_changed or not items.code.replace(".", "").isidentifier():
        start.append((name := body.temporary(f"{about}_in"), items))
        items = Term(name, items.shape, is_sure=True)
    body.assign(node, [*start, (at, Term("0", shapes.INT))], about=f"{about}_first")
    current, following = (
        Term(f"{items.within(Level.ATOM)}[{at}]", element, is_sure=True),
        (at, Term(f"{at} + 1", shapes.INT)),
    )
    tasks = body.block(node, partial(_round, body, node, current, following))
    body.task(
        node, "while", f"for_{about}", tasks, test=f"{at} < {items.code} | length", max=str(_ANY_LENGTH)
    )


def _round(body: FunctionBody, node: ast.For, element: Term, *also: tuple[str, Term]) -> None:
    assignments.bind(body, node.target, element, *also)
    body.run(node.body)


def _with(body: FunctionBody, node: ast.With, items: Sequence[ast.withitem]) -> None:
    if not items:
        body.run(node.body)
        return
    call, inside = items[0].context_expr, partial(_with, body, node, items[1:])
    kind: Any = constants.known(body, call.func) if isinstance(call, ast.Call) else None
    blocks = (vocabulary.retry, vocabulary.review, vocabulary.after, vocabulary.restart)
    if not isinstance(call, ast.Call) or not any(kind is each for each in blocks) or items[0].optional_vars:
        own = ", ".join(f"flow.{each.__name__}" for each in blocks)
        advice = "move this into a step, give that an undo with flow.action, and see flow.on_cancel"
        body.refuse(call, f"a workflow has `with` only for {own}, and without `as`; {advice}")
    given = Arguments(body, call, kind, ahead=kind is vocabulary.after)
    outer = body.retry
    if kind is vocabulary.retry:
        body.retry = _retry(body, call, given)
        inside()
    elif kind is vocabulary.restart:
        body.retry = None  # It goes around the whole, which it sends back to the start.
        tasks = body.block(node, inside)
        body.task(node, "sequence", f"restart_{errors.first_action(tasks)}", tasks, restart="true")
        body.retry = outer
        actions.retried(body, node)
    else:
        extra = (_review if kind is vocabulary.review else _reminder)(body, call, given)
        tasks = body.block(node, inside)
        if len(tasks) == 1 and _takes(tasks[0], extra):
            tasks[0].children.append(extra)
            body.tasks += tasks
        else:
            body.task(node, "sequence", f"with_{errors.first_action(tasks)}", [extra, *tasks])
    body.retry = outer


def _takes(task: Tag, extra: Tag) -> bool:
    """Whether the element can stand on the task itself, so that a reminder ends with a wait's timeout."""
    return extra.tag == "after" or not any(each.tag == extra.tag for each in task.children)


def _retry(body: FunctionBody, node: ast.Call, given: Arguments) -> Tag:
    attributes = given.options("max", "backoff", "factor", "cap", "jitter", "unknown")
    if when := given.get("when"):
        test = body.without_tasks(when, partial(arguments.called, body, when, errors.ERROR))
        attributes["when"] = operators.truth(body, when, test).code
    return body.element(node, "retry", **attributes)


def _review(body: FunctionBody, node: ast.Call, given: Arguments) -> Tag:
    hints = body.without_tasks(node, partial(given.prose, "next_step", "target_id", "state"))
    return body.element(node, "review", **given.options("owner", "deputy", "escalate_after"), **hints)


def _reminder(body: FunctionBody, node: ast.Call, given: Arguments) -> Tag:
    work, timing = given.nodes["remind"], given.templates("delay", "every", "zone")
    tasks = body.block(work, lambda: body.give(work, DISCARD, arguments.called(body, work, into=DISCARD)))
    return body.element(node, "after", tasks, for_=timing.pop("delay"), **timing, **given.options("max"))

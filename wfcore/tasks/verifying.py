"""A `<verify>` asks about the request that was sent, whatever has become of the variables since."""

import re
from collections import ChainMap
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import TypeAlias

from wfcore.definition import Task
from wfcore.expressions import Expression, ExpressionError, Scopes
from wfcore.interpreter import outputs
from wfcore.interpreter.run import Run
from wfcore.state import NO_ATTEMPTS, ROOT, Frame, Question, Request
from wfcore.values import Variables
from wfcore.values.times import Micros, to_datetime

_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*")

Render: TypeAlias = Callable[[Scopes, datetime], Request]


def question(run: Run, frame: Frame, render: Render, test: Expression) -> Question:
    """For the moment in which the action's request is rendered."""
    scopes = outputs.seen_by(run, frame)
    return Question(run.time, _rendered(render, scopes, run.time), _named_by(test, run, frame, scopes))


def request(run: Run, sender: Frame, render: Render, now: datetime) -> Request:
    """Where the variables are as they were, it is rendered anew, since it may ask about the time up to `now`."""
    asked, scopes = question_of(sender), outputs.seen_by(run, sender)
    if (
        asked
        and asked.request is not None
        and repr(_rendered(render, scopes, asked.at)) != repr(asked.request)
    ):
        return asked.request
    return render(scopes, now)


def holds(run: Run, sender: Frame, check: Task, test: Expression, given: Iterable[str]) -> bool:
    """`given` names the outputs that the check has just given. Raises `ExpressionError`."""
    asked, scopes = question_of(sender), run.scopes(sender)
    answer = {name: scopes[0][name] for name in given}
    then = (
        {name: value for name, value in asked.variables.items() if name not in check.outputs} if asked else {}
    )
    return test.holds((answer, then, _named_by(test, run, sender, scopes)), run.now)


def question_of(sender: Frame) -> Question | None:
    return sender.undo.question if sender.undo else (sender.attempts or NO_ATTEMPTS).question


def names_in(source: str) -> list[str]:
    """All that may be variables."""
    return _NAME.findall(source)


def _rendered(render: Render, scopes: Scopes, at: Micros) -> Request | None:
    try:
        return render(scopes, to_datetime(at))
    except ExpressionError:
        return None


def _named_by(test: Expression, run: Run, frame: Frame, scopes: Scopes) -> Variables:
    """The variables that the test may name, without what checks have answered about other requests."""
    owners = ChainMap(*(run.peek(scope or ROOT).output_of or {} for scope in run.scope_ids(frame)))
    answers = {name for name, owner in owners.items() if owner in run.tasks and run.tasks[owner].is_check}
    names = (name for name in names_in(test.source) if name not in answers)
    return {name: scope[name] for name in names for scope in scopes[::-1] if name in scope}

"""`start`: a new instance from its inputs."""

from returns.result import Failure, Result, Success

from wfcore.definition import Definition
from wfcore.problems import Problem, Problems, did_you_mean, quoted
from wfcore.state import State, TimerRun
from wfcore.values import BadValue, size_of, to_value, too_large
from wfcore.values.fields import Field, fill
from wfcore.values.records import Named

DEFAULT_TIMER_RETRIES = 3
_MOST_UNDECLARED = 20


def start(
    definition: Definition,
    instance_id: str,
    context: Named | None = None,
    *,
    timer: bool = False,
    timer_retries: int = DEFAULT_TIMER_RETRIES,
    sensitive: tuple[str, ...] = (),
) -> Result[State, Problems]:
    """A new instance, which its first `step` sets going. With `timer`, it is a run of the workflow's timer.

    `sensitive` holds texts that it masks besides those of its own sensitive inputs.
    """
    if not isinstance(instance_id, str):
        return Failure(
            Problems([Problem(f"the instance's id must be text, not {type(instance_id).__name__}")])
        )
    try:
        values = to_value({} if context is None else context, "context", definition.limits)
    except BadValue as error:
        return Failure(Problems([Problem(str(error))]))
    if type(values) is not dict:
        return Failure(Problems([Problem("the context must be an object that maps names to values")]))
    inputs, strict = definition.inputs_for(values), definition.strict
    problems = []
    if inputs or strict:
        wrong = fill(
            inputs, values, definition.limits, prefix="the input ", keeps_null=not strict, refuses_slips=True
        )
        if strict and (wrong or len(values) > len(inputs)):  # Otherwise it holds exactly the inputs.
            # One that is taken for a slip has been named already.
            wrong += _undeclared(
                inputs, [name for name in values if not any(repr(name) in each for each in wrong)]
            )
        problems = [*map(Problem, wrong)]
    timer_run = None
    if timer and definition.timer is None:
        problems.append(Problem(f"the workflow {definition.id} has no <timer>"))
    elif timer and definition.timer:
        timer_run = TimerRun(timer_retries if definition.timer.retries is None else definition.timer.retries)
    try:
        size = size_of(values, definition.limits)
    except BadValue:
        problems.append(Problem(f"with its inputs converted, the context is {too_large(definition.limits)}"))
    if problems:
        return Failure(Problems(problems))
    names = instance_id, definition.id, definition.version
    return Success(State(*names, values, size, timer=timer_run, former_secrets=sensitive))


def _undeclared(inputs: tuple[Field, ...], values: list[str]) -> list[str]:
    names = dict.fromkeys(each.name for each in inputs)
    others = [name for name in values if name not in names][:_MOST_UNDECLARED]
    return [
        f"the workflow is strict, and has no input {quoted(name)}{did_you_mean(name, names)}"
        for name in others
    ]

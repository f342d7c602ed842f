"""A task's outputs: giving them, and taking those of an earlier round or attempt away.

Its outputs are the variables named after it, and those that its handler was the last to give. A variable
that an input or a `set_var` made is the workflow's, and a handler only updates it.
"""

from collections.abc import Iterable

from attrs import evolve

from wfcore.definition import DISCARD, Task
from wfcore.expressions import Scopes
from wfcore.history import Kind
from wfcore.interpreter.run import Run
from wfcore.state import CONTEXT, NO_ATTEMPTS, ROOT, Frame, Request
from wfcore.values import Value, Variables
from wfcore.values.fields import Mistyped, fill
from wfcore.values.masking import texts_in

# Masking these would garble every status and name in the history, and they give nothing away.
_NEVER_SENSITIVE = ("status", "encoding", "outcome", "actor")


def give(run: Run, frame: Frame, values: Variables, *, checked: bool = True) -> None:
    """Raises `BadValue` past a limit, if `checked`, and then gives none."""
    task = run.tasks[frame.task]
    if task.into == DISCARD:
        return
    definition, replaced = run.definition, None
    is_typed = checked and frame.scope == CONTEXT and not (definition.is_python or run.state.untyped)
    if is_typed and (inputs := [each.name for each in definition.inputs if each.name in values]):
        values = as_declared(run, values, "an output replaces an input, so ", sensitive=task.sensitive)
        replaced = [name for name in inputs if repr(values[name]) != repr(run.context.get(name))]
    if definition.repeats and not definition.is_python:
        holder, present = run.peek(frame.scope or ROOT), run.scopes(frame)[0]
        owners = holder.output_of or {}
        own = [
            name for name in values if (name not in present or name in owners) and name not in task.outputs
        ]
        run.output(frame, values, checked=checked)
        if any(owners.get(name) != task.id for name in own):
            run.edit(holder.id).output_of = owners | dict.fromkeys(own, task.id)
    else:  # No output is given twice, or each stays as an assignment does.
        run.output(frame, values, checked=checked)
    if task.sensitive:
        run.mark_sensitive(frame, secret_among(task, values))
    if replaced:
        run.log(Kind.NOTE, frame, f"Its output has replaced the input {', '.join(replaced)}")


def give_own(run: Run, frame: Frame, by_suffix: Variables) -> None:
    """For a task that is no action, and has made sure of the room."""
    task = run.tasks[frame.task]
    values = {f"{task.id}_{suffix}": value for suffix, value in by_suffix.items()}
    if task.into:
        values = {task.into: by_suffix if len(by_suffix) > 1 else next(iter(by_suffix.values()))}
    give(run, frame, values, checked=False)


def as_declared(run: Run, values: Variables, why: str = "", *, sensitive: bool = False) -> Variables:
    """With the inputs among them converted to their types. Raises `Mistyped`."""
    values, definition = dict(values), run.definition
    given = tuple([each for each in definition.inputs if each.name in values])
    hidden, keeps_null = sensitive or not values.keys().isdisjoint(run.sensitive), not definition.strict
    if problems := fill(given, values, definition.limits, prefix="", sensitive=hidden, keeps_null=keeps_null):
        raise Mistyped(why + "; ".join(problems))
    return values


def as_one(task: Task, values: Variables) -> Value:
    """For `into`: a handler's result, or the outputs without the task's id before their names."""
    if values.keys() <= {result := f"{task.id}_result"}:
        return values.get(result)
    names = {f"{task.id}_{suffix}": suffix for suffix in task.output_suffixes if suffix != "result"}
    return {names.get(name, name): value for name, value in values.items()}


def secret_among(task: Task, values: Variables) -> Variables:
    """Those of a task's outputs that people must not see."""
    public = {f"{task.id}_{suffix}" for suffix in _NEVER_SENSITIVE}
    return {name: value for name, value in values.items() if task.sensitive and name not in public}


def pass_on_sensitivity(run: Run, frame: Frame, name: str, value: Value) -> None:
    """For a value that leaves an item or a subflow, whose own variables are about to go."""
    if run.sensitive:
        secrets = texts_in([run.scopes(frame)[0].get(each) for each in run.sensitive])
        if not set(secrets).isdisjoint(texts_in(value)):
            run.mark_sensitive(frame, {name: None})


def secrets_within(run: Run, frame: Frame, request: Request | None) -> tuple[str, ...]:
    """The sensitive outputs that a request holds, for one that is sent when they are gone."""
    secrets = texts_in([scope.get(name) for name in run.sensitive for scope in run.scopes(frame)])
    return tuple(each for each in dict.fromkeys(secrets) if any(each in text for text in texts_in(request)))


def disown(run: Run, frame: Frame, names: Iterable[str]) -> None:
    """These variables are the workflow's from now on."""
    for scope in run.scope_ids(frame):
        owners = run.peek(scope or ROOT).output_of
        if owners and not owners.keys().isdisjoint(names):
            run.edit(scope or ROOT).output_of = {name: owners[name] for name in owners if name not in names}


def set_aside(run: Run, frame: Frame, task: Task) -> None:
    """Takes the task's outputs out of its scope as it is entered. Its own templates still see them."""
    present, names = run.context if frame.scope == CONTEXT else run.scopes(frame)[0], task.outputs
    if owners := run.peek(frame.scope or ROOT).output_of:
        names += tuple(name for name, owner in owners.items() if owner == task.id)
    if not present.keys().isdisjoint(names):
        earlier = {name: present[name] for name in names if name in present}
        attempts = frame.attempts or NO_ATTEMPTS
        frame.attempts = evolve(attempts, earlier=(attempts.earlier or {}) | earlier)
        run.forget(frame, earlier)


def seen_by(run: Run, frame: Frame) -> Scopes:
    """The variables that the task's templates see, which keeps a loop's cursor through every retry."""
    scopes = run.scopes(frame)
    if frame.attempts is None or not frame.attempts.earlier:
        return scopes
    return (scopes[0], frame.attempts.earlier, *scopes[1:])


def correct(run: Run, frame: Frame, values: Variables) -> None:
    """Applies a reviewer's corrections to what `seen_by` gives. Raises `BadValue`, and then applies none."""
    attempts = frame.attempts or NO_ATTEMPTS
    earlier = attempts.earlier or {}
    aside = {name: values[name] for name in values if name in earlier and name not in run.scopes(frame)[0]}
    inner = {name for scope in run.scopes(frame) if scope is not run.context for name in scope}
    if CONTEXT in run.scope_ids(frame):
        # A `set_var` may have given an input another type.
        names = [
            each.name
            for each in run.definition.inputs
            if each.name in values.keys() - inner and each.fits(run.context.get(each.name))
        ]
        values = values | as_declared(run, {name: values[name] for name in names})
    run.assign(frame, {name: value for name, value in values.items() if name not in aside})
    if aside:
        run.edit(frame.id).attempts = evolve(attempts, earlier=earlier | aside)

"""`wfcore tasks`: the open human tasks."""

from collections.abc import Callable
from typing import Any

import click

from wfcore import Field
from wfcore.review import refuse_ambiguous
from wfcore.values import BadValue, Variables
from wfcore.values.json_text import to_json
from wfcore_adapters.cli.arguments import (
    OBJECT,
    PAIR,
    Pair,
    actor_option,
    after_option,
    limit_option,
    variables,
)
from wfcore_adapters.cli.base import ListingGroup
from wfcore_adapters.cli.engines import open_engine
from wfcore_adapters.cli.instances import report_status
from wfcore_adapters.cli.output import facts, listing, report, section
from wfcore_adapters.engine.facade import Engine
from wfcore_adapters.errors import InvalidInput

task_argument = click.argument("task_id", metavar="ID")
_note_option = click.option("--note", default="", help="Why, for the history.")


@click.group(cls=ListingGroup)
def tasks() -> None:
    """List, show, claim, delegate and complete human tasks."""


@tasks.command("list")
@click.option("--role", help="Only this role's.")
@click.option("--assignee", metavar="KIND:ID", help="Only those that this person holds.")
@click.option("--instance", "instance_id", metavar="ID", help="Only this instance's.")
@limit_option
@after_option
def list_tasks(**filters: Any) -> None:
    """List the open tasks, oldest first."""
    page = open_engine().tasks.list(**filters)
    listing(page, "id workflow task role assignee outcomes due_at title", "No open tasks.", page.next)


@tasks.command()
@task_argument
def show(task_id: str) -> None:
    """Show a task, with its outcomes and fields."""
    task = open_engine().tasks.get(task_id)
    known = {
        "Task": f"{task.id} ({task.task} in {task.workflow})",
        "Title": task.title,
        "Instance": task.instance_id,
        "Ref": task.ref,
        "Role": task.role,
        "Assignee": task.assignee,
        "Excluded": task.excluded,
        "Opened": task.created_at,
        "Due": task.due_at,
        "Outcomes": task.outcomes,
        "Being checked" if task.being_checked else "Last answer": task.answer
        and f"{task.answer.outcome} {to_json(task.answer.data)}, by {task.answer.actor or 'someone'}",
        "Turned down": task.message,
    }
    fields = ((each.name, each.type, _need(each)) for each in task.fields)
    description = ([line.strip()] for line in task.description.split("\n") if line.strip())
    report(task, *facts(known), *section("Description", description), *section("Fields", fields))


@tasks.command()
@task_argument
@click.argument("outcome", required=False)
@click.option("--data", type=OBJECT, help="The fields: a JSON object, @file or -.")
@click.option("--field", "fields", type=PAIR, multiple=True, help="One field: name=text or name:=JSON.")
@actor_option
def complete(
    task_id: str,
    outcome: str | None,
    data: Variables | None,
    fields: tuple[Pair, ...],
    actor: str,
) -> None:
    """Complete a task with one of its outcomes."""
    engine = open_engine()
    task = engine.tasks.get(task_id)
    instance_id, texts = task.instance_id, {pair.name: pair.value for pair in fields if not pair.exact}
    for field in task.fields:
        if field.name in texts:
            try:
                refuse_ambiguous(field, texts[field.name])
            except BadValue as problem:
                raise InvalidInput(f"the field {problem}") from None
    engine.tasks.complete(task_id, outcome, variables(data, fields), actor=actor)
    checking = any(each.id == task_id for each in engine.tasks.list(instance_id=instance_id))
    done = (
        "The task closes once a worker has run its on_close handler." if checking else "Completed the task."
    )
    report_status(engine.instance(instance_id), done)


@tasks.command()
@task_argument
@actor_option
def claim(task_id: str, actor: str) -> None:
    """Take a task, so that nobody else completes it."""
    _assign(task_id, lambda engine: engine.tasks.claim(task_id, actor=actor))


@tasks.command("give-back")
@task_argument
@_note_option
@actor_option
def give_back(task_id: str, note: str, actor: str) -> None:
    """Leave a task that you hold to its role."""
    _assign(task_id, lambda engine: engine.tasks.give_back(task_id, actor=actor, note=note))


@tasks.command()
@task_argument
@click.option("--to", metavar="KIND:ID", required=True, help="The person who takes over.")
@_note_option
@actor_option
def delegate(task_id: str, to: str, note: str, actor: str) -> None:
    """Give a task to another person, whoever holds it."""
    _assign(task_id, lambda engine: engine.tasks.delegate(task_id, to, actor=actor, note=note))


def _need(field: Field) -> str:
    if field.required_for:
        return f"required for {', '.join(field.required_for)}"
    return "required" if field.required else "optional"


def _assign(task_id: str, command: Callable[[Engine], None]) -> None:
    engine = open_engine()
    command(engine)
    task = engine.tasks.get(task_id)
    report(task, f"The task is held by {task.assignee or 'nobody'}.")

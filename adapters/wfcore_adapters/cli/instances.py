"""Commands that start, show and address instances."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from wfcore import Status
from wfcore.hosting import LiveStep, timeline
from wfcore.values import Value, Variables
from wfcore.values.json_text import to_json
from wfcore_adapters.cli.arguments import (
    COUNT,
    JSON,
    OBJECT,
    PAIR,
    PATH,
    TEXT,
    Pair,
    actor_option,
    after_option,
    variables,
)
from wfcore_adapters.cli.base import Command
from wfcore_adapters.cli.engines import has_app, names_file, one_source, open_engine
from wfcore_adapters.cli.output import (
    cell,
    facts,
    listing,
    report,
    section,
    values_section,
)
from wfcore_adapters.engine.calls.instances import Instance
from wfcore_adapters.engine.facade import Engine

F = TypeVar("F", bound=Callable[..., Any])

_LISTED = ("id", "workflow", "version", "status", "ref", "actor", "labels", "created_at", "updated_at")

instance_argument = click.argument("instance_id", metavar="ID")
label_option = click.option("--label", "labels", type=PAIR, multiple=True, help="A label, as tenant=north.")


def start_options(command: F) -> F:
    """The arguments of `started`."""
    options = [
        click.argument("workflow", type=PATH),
        click.option("--context", type=OBJECT, help="The start values: a JSON object, @file or -."),
        click.option(
            "--input", "inputs", type=PAIR, multiple=True, help="One value: name=text or name:=JSON."
        ),
        click.option(
            "--ref", metavar="KIND:ID", help="Your record. A second start finds the first instance."
        ),
        click.option("--again", is_flag=True, help="Start anew if the instance of --ref has finished."),
        label_option,
        actor_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


def started(
    workflow: str,
    context: Variables | None,
    inputs: tuple[Pair, ...],
    labels: tuple[Pair, ...],
    sends: bool = False,
    **origin: Any,
) -> tuple[Engine, str]:
    """Deploys `workflow` first if it is a file."""
    is_file = names_file(workflow)
    engine = open_engine(create=is_file or has_app(), sends=sends)
    name = engine.deploy(one_source(workflow))[0].id if is_file else TEXT(workflow)
    return engine, engine.start(name, variables(context, inputs), labels=variables(None, labels), **origin)


def summary(instance: Instance) -> dict[str, object]:
    return {name: getattr(instance, name) for name in (*_LISTED, "resume_at")}


def _status_text(instance: Instance) -> str:
    return f"{instance.status}, being cancelled" if instance.cancelling else instance.status


def details(instance: Instance) -> dict[str, object]:
    return summary(instance) | {
        "processing": instance.processing,
        "held": instance.held,
        "cancelling": instance.cancelling,
        "tasks": instance.tasks,
        "progress": instance.progress,
        "open_reviews": instance.open_reviews,
        "context": instance.masked_context,
        "result": instance.masked_result,
    }


@click.command(cls=Command)
@start_options
def start(**given: Any) -> None:
    """Start an instance, and print its id.

    WORKFLOW is a deployed workflow's id, or a file to deploy first. Its actions are left to `worker` or
    `cron-resume`.
    """
    _, instance_id = started(**given)
    report({"id": instance_id}, instance_id)


@click.command("list", cls=Command)
@click.option("--workflow", help="Only this workflow's.")
@click.option("--status", type=click.Choice([status.value for status in Status]))
@click.option("--ref", metavar="KIND:ID", help="Only this record's.")
@label_option
@click.option("--limit", type=COUNT, metavar="N", default=100, help="At most this many.  [default: 100]")
@after_option
def list_instances(labels: tuple[Pair, ...], **filters: Any) -> None:
    """List instances, newest first."""
    page = open_engine().instances(labels=variables(None, labels), **filters)
    columns = "id workflow status ref created_at resume_at"
    listing([summary(each) for each in page], columns, "No instances.", page.next)


def _step_row(step: LiveStep) -> tuple[str, str]:
    others = f" and {step.count - 1:,} more" if step.count > 1 else ""
    return step.task + others, step.text + (f"; {step.then} at {cell(step.due_at)}" if step.due_at else "")


@click.command(cls=Command)
@instance_argument
def show(instance_id: str) -> None:
    """Show an instance: its status, live tasks and context."""
    engine = open_engine()
    instance = engine.instance(instance_id)
    standing = engine.standing(instance.id)
    known = {
        "Instance": instance.id,
        "Workflow": f"{instance.workflow}, version {instance.version}",
        "Status": _status_text(instance),
        "Held": "unsafe actions wait for review, after a restore" if instance.held else None,
        "Ref": instance.ref,
        "Labels": tuple(f"{name}={value}" for name, value in instance.labels.items()),
        "Started": instance.created_at,
        "Started by": instance.actor,
        "Last change": instance.updated_at,
        "Resumes": instance.resume_at,
        "Result": None if instance.masked_result is None else to_json(instance.masked_result),
    }
    report(
        details(instance) | {"standing": standing},
        *facts(known),
        *section("Live tasks", map(_step_row, standing.steps)),
        *values_section("Progress", instance.progress),
        *section("Open review entries", ([entry_id] for entry_id in instance.open_reviews)),
        *values_section("Context", instance.masked_context),
    )


@click.command(cls=Command)
@instance_argument
@click.option("--last", type=COUNT, metavar="N", help="Only this many of the newest records.")
def history(instance_id: str, last: int | None) -> None:
    """Print what has happened in an instance, oldest first."""
    records = open_engine().history(instance_id, last=last)
    report(records, *timeline(records).split("\n"))


@click.command(cls=Command)
@instance_argument
@click.argument("name")
@click.option("--payload", type=JSON, help="Any JSON, @file or -.")
@click.option("--id", "signal_id", help="A repeat of a signal with this id is ignored.")
@actor_option
def signal(instance_id: str, name: str, payload: Value, signal_id: str | None, actor: str) -> None:
    """Send a signal to an instance.

    One that nothing waits for yet is kept.
    """
    engine = open_engine()
    instance_id = _id_of(engine, instance_id)
    engine.signal(instance_id, name, payload, id=signal_id, actor=actor)
    report_status(engine.instance(instance_id), "Sent the signal.")


@click.command(cls=Command)
@instance_argument
@click.option("--reason", default="", help="Why, for the history.")
@actor_option
def cancel(instance_id: str, reason: str, actor: str) -> None:
    """Cancel an instance.

    It ends once its begun actions have reported and its <on_cancel> tasks have run.
    """
    engine = open_engine()
    instance_id = _id_of(engine, instance_id)
    engine.cancel(instance_id, reason, actor=actor)
    report_status(engine.instance(instance_id), "Asked for the cancellation.")


def _id_of(engine: Engine, name: str) -> str:
    """Once its instance has finished, a ref may name another."""
    return engine.instance(name).id if engine.instances(ref=name, limit=1) else name


def report_status(instance: Instance, done: str) -> None:
    report(details(instance), f"{done} The instance {instance.id} is {_status_text(instance)}.")

"""Commands that look after an installation: timers, queues, dead letters and old instances."""

import attrs
import click

from wfcore.problems import counted, did_you_mean
from wfcore_adapters.cli.arguments import COUNT, DURATION, actor_option, dry_run_option, limit_option
from wfcore_adapters.cli.base import Command, ListingGroup
from wfcore_adapters.cli.engines import has_app, open_engine
from wfcore_adapters.cli.output import cell, listing, report
from wfcore_adapters.engine.calls.queues import Queues
from wfcore_adapters.engine.calls.timers import TimerInfo
from wfcore_adapters.errors import NotFound

_workflow_argument = click.argument("workflow")
_queue_argument = click.argument("name")
_key_option = click.option(
    "--key", metavar="KEY", help="Only this queue_key, or the one with this fingerprint."
)
_letter_argument = click.argument("letter_id", metavar="ID")


@click.group(cls=ListingGroup)
def timers() -> None:
    """List, wake, pause and resume timers."""


@timers.command("list")
def list_timers() -> None:
    """List the workflows that start by themselves."""
    columns = "workflow cron zone status next_at last_run last_status"
    listing(open_engine().timers.list(), columns, "No timers.")


@timers.command()
@_workflow_argument
@actor_option
def wake(workflow: str, actor: str) -> None:
    """Have a worker start one run now, even of a paused timer."""
    _report_timer(open_engine(create=has_app()).timers.wake(workflow, actor=actor))


@timers.command("pause")
@_workflow_argument
def pause_timer(workflow: str) -> None:
    """Start no further runs."""
    _report_timer(open_engine(create=has_app()).timers.pause(workflow))


@timers.command("resume")
@_workflow_argument
def resume_timer(workflow: str) -> None:
    """Start runs again."""
    _report_timer(open_engine(create=has_app()).timers.resume(workflow))


def _report_timer(timer: TimerInfo) -> None:
    following = f" Its next run is due at {cell(timer.next_at)}." if timer.next_at else ""
    if timer.next_at and timer.waits_for:
        following += f" It must wait until the run {timer.waits_for} has ended."
    report(timer, f"The timer of {timer.workflow} is {timer.status}.{following}")


@click.group(cls=ListingGroup)
def queues() -> None:
    """List, pause and resume named queues and their keys."""


@queues.command("list")
def list_queues() -> None:
    """List the queues, with their limits and backlog."""
    columns = "name waiting running concurrency rate per paused paused_until"
    listing(open_engine().queues.list(), columns, "No queues.")


@queues.command("keys")
@_queue_argument
@_key_option
@click.option("--limit", type=COUNT, default=100, show_default=True, metavar="N", help="At most this many.")
def list_keys(name: str, key: str | None, limit: int) -> None:
    """List a queue's keys: the paused first, then by their backlog."""
    found = _queues_with(name).keys(name, key=key, limit=limit)
    listing(found, "key waiting running paused paused_until", "No key has an action or a pause.")


@queues.command("pause")
@_queue_argument
@_key_option
def pause_queue(name: str, key: str | None) -> None:
    """Begin no further action of a queue, or of one of its keys."""
    named = open_engine(create=True).queues
    is_known = any(each.name == name for each in named.list()) if key is None else named.keys(name, key=key)
    named.pause(name, key=key)
    remark = "" if is_known else " No action is waiting in it." if key is None else " No action has it."
    report({"name": name, "paused": True}, f"Paused {_subject(name, key)}.{remark}")


@queues.command("resume")
@_queue_argument
@_key_option
def resume_queue(name: str, key: str | None) -> None:
    """End a pause, also one from Retry-After."""
    named = _queues_with(name)
    if key is not None and not named.keys(name, key=key):
        raise NotFound(f"that key has no action and no pause; see: wfcore queues keys {name}")
    named.resume(name, key=key)
    report({"name": name, "paused": False}, f"Resumed {_subject(name, key)}.")


def _queues_with(name: str) -> Queues:
    named = open_engine().queues
    if name not in (known := [each.name for each in named.list()]):
        raise NotFound(f"there is no queue {name!r:.80}{did_you_mean(name, known)}")
    return named


def _subject(name: str, key: str | None) -> str:
    """It does not repeat the key, which may be sensitive."""
    return f"the queue {name}" if key is None else f"that key of the queue {name}"


@click.group("dead-letters", cls=ListingGroup)
def dead_letters() -> None:
    """List, requeue and remove what cannot be processed."""


@dead_letters.command("list")
@limit_option
def list_letters(limit: int | None) -> None:
    """List the dead letters."""
    # Without a readable state, nothing can mask the outcomes that were kept, so they are only counted.
    letters = [
        attrs.asdict(letter, recurse=False) | {"outcomes": len(letter.outcomes)}
        for letter in open_engine().dead_letters.list(limit=limit)
    ]
    listing(letters, "id workflow ref created_at outcomes reason", "No dead letters.")


@dead_letters.command()
@_letter_argument
@actor_option
def requeue(letter_id: str, actor: str) -> None:
    """Let the work go on, once its fault is mended."""
    open_engine().dead_letters.requeue(letter_id, actor=actor)
    report({"id": letter_id}, f"Requeued {letter_id}.")


@dead_letters.command()
@_letter_argument
@actor_option
def remove(letter_id: str, actor: str) -> None:
    """Give the work up. An instance ends as failed."""
    open_engine().dead_letters.remove(letter_id, actor=actor)
    report({"id": letter_id}, f"Removed {letter_id}.")


@click.command(cls=Command)
@click.option(
    "--older-than", type=DURATION, required=True, help="Finished at least this long ago, such as 90d."
)
@dry_run_option
def purge(older_than: str, dry_run: bool) -> None:
    """Remove finished instances, with their history, and expired messages.

    One with an open review entry stays.
    """
    count = open_engine().purge(older_than, dry_run=dry_run)
    line = f"{'Would remove' if dry_run else 'Removed'} {counted(count, 'instance')}."
    report({"removed": count, "dry_run": dry_run}, line)

"""`wfcore review`: the review queue."""

import sys
from collections.abc import Callable, Mapping
from functools import partial, wraps
from typing import Any, TypeAlias

import click

from wfcore import Refused, WfcoreError
from wfcore.review import EntryStatus, LogLine, ReviewEntry
from wfcore.values import Variables
from wfcore.values.json_text import to_json
from wfcore_adapters.cli.arguments import (
    OBJECT,
    PAIR,
    Pair,
    actor_option,
    after_option,
    corrections,
    limit_option,
)
from wfcore_adapters.cli.base import ListingGroup
from wfcore_adapters.cli.engines import open_engine
from wfcore_adapters.cli.output import (
    facts,
    listing,
    plain,
    report,
    say,
    say_json,
    section,
    tell,
    values_section,
    wants_json,
)
from wfcore_adapters.engine.calls.reviews import Reviews
from wfcore_adapters.errors import InvalidInput, NotFound

Results: TypeAlias = Mapping[str, ReviewEntry | WfcoreError]

_role_option = click.option("--role", "roles", multiple=True, help="Only what this role is responsible for.")
_note_option = click.option("--note", default="", help="Why, for the entry's log.")


@click.group(cls=ListingGroup)
def review() -> None:
    """Work the review queue of failed tasks."""


@review.command("list")
@click.option("--status", type=click.Choice([status.value for status in EntryStatus]))
@click.option("--instance", "instance_id", metavar="ID", help="Only this instance's.")
@click.option("--disturbance", metavar="ID", help="Only the cases of this disturbance.")
@_role_option
@click.option("--assignee", metavar="KIND:ID", help="Only those that this person holds.")
@click.option("--overdue", is_flag=True, help="Only the overdue ones.")
@click.option("--all", "include_closed", is_flag=True, help="Closed entries too.")
@limit_option
@after_option
def list_entries(roles: tuple[str, ...], **filters: Any) -> None:
    """List the open entries, oldest first."""
    page = open_engine().reviews.list(roles=roles or None, **filters)
    columns = "id workflow task status assignee unknown overdue code error"
    listing(page, columns, "No entries.", page.next)


@review.command()
@_role_option
def disturbances(roles: tuple[str, ...]) -> None:
    """List the open entries by common cause, the largest group first."""
    found = open_engine().reviews.disturbances(roles=roles or None)
    listing(found, "id count workflow task code since error", "No disturbances.")


@review.command()
@click.argument("entry_id", metavar="ID")
def show(entry_id: str) -> None:
    """Show an entry, the variables that its task sees, and its log."""
    reviews = open_engine().reviews
    entry = reviews.get(entry_id)
    seen = reviews.variables(entry_id) if entry.is_open else {}
    known = {
        "Entry": entry.id,
        "Status": _status(entry) + (", overdue" if entry.overdue else ""),
        "Task": f"{entry.task} in {entry.workflow}, version {entry.version}",
        "Instance": entry.instance_id,
        "Ref": entry.ref,
        "Failed": entry.failed_at,
        "Cause": f"{entry.error} (code {entry.code})",
        "Outcome": "unknown: the action may have taken effect" if entry.unknown else None,
        "Left behind": "the workflow has gone on without this task" if entry.left_behind else None,
        "Next step": entry.next_step,
        "To confirm, give": tuple(needed := reviews.needed_outputs(entry_id)),
        "Last step": entry.last_step,
        "State": entry.state,
        "Target id": entry.target_id,
        "Owner": entry.owner,
        "Deputy": entry.deputy,
        "Assignee": entry.assignee,
        "Resent": entry.resent_at,
    }
    log = [(line.at, line.action, line.actor, _log_text(line)) for line in entry.log]
    report(
        plain(entry) | {"variables": seen, "needed_outputs": needed},
        *facts(known),
        *section("Late results", ([text] for text in entry.late_results)),
        *values_section("Variables", seen),
        *section("Log", log),
    )


def _on_entries(act: Callable[..., Results]) -> click.Command:
    """Makes a command that takes entries or a disturbance. `act` gets the queue, the ids and its own options."""

    @review.command(act.__name__.replace("_", "-"))
    @click.argument("ids", nargs=-1, metavar="ID...")
    @click.option("--disturbance", metavar="ID", help="All the cases of this disturbance.")
    @actor_option
    @wraps(act)
    def command(ids: tuple[str, ...], disturbance: str | None, **options: Any) -> None:
        if bool(ids) == (disturbance is not None):
            raise click.UsageError("Name either entries or one --disturbance.")
        reviews = open_engine().reviews
        chosen = list(dict.fromkeys(ids)) or [entry.id for entry in reviews.list(disturbance=disturbance)]
        if not chosen:
            raise NotFound(f"there is no disturbance {disturbance!r:.80}")
        _report(act(reviews, chosen, **options), single=len(ids) == 1)

    return command


@_on_entries
def claim(reviews: Reviews, ids: list[str], **options: Any) -> Results:
    """Take entries on, so that nobody else acts on them."""
    return _each(ids, partial(reviews.claim, **options))


@_on_entries
@click.option("--note", default="", help="The text to add to the log.")
@click.option("--state", help="The case's business state.")
@click.option("--target-id", help="The record's id in the target system.")
@click.option("--next-step", help="What is to be done next.")
def note(reviews: Reviews, ids: list[str], **options: Any) -> Results:
    """Add to the log, or update the business fields."""
    return _each(ids, partial(reviews.note, **options))


@_on_entries
@click.option("--note", required=True, help="What must be fixed.")
@click.option("--where", default="", help="In which system or record.")
def request_correction(reviews: Reviews, ids: list[str], **options: Any) -> Results:
    """Say what must be fixed before a release."""
    return _each(ids, partial(reviews.request_correction, **options))


@_on_entries
@click.option("--to", metavar="KIND:ID", help="The person who takes over.")
@click.option("--role", help="The role that owns it from now on.")
@_note_option
def handover(reviews: Reviews, ids: list[str], **options: Any) -> Results:
    """Give entries to another person, another role, or both."""
    return _each(ids, partial(reviews.handover, **options))


@_on_entries
@click.option(
    "--set", "pairs", type=PAIR, multiple=True, help="A correction: name=text keeps the type; or name:=JSON."
)
@click.option(
    "--checked", is_flag=True, help="You checked that an unknown outcome took no effect. Needs --note."
)
@click.option(
    "--verify", is_flag=True, help="Have <verify> find out again what became of an unknown outcome."
)
@click.option("--newest", is_flag=True, help="Move the instance to the newest definition first.")
@click.option("--record-version", help="The version of your record that is sent, for the log.")
@_note_option
def release(
    reviews: Reviews, ids: list[str], pairs: tuple[Pair, ...], record_version: str | None, **options: Any
) -> Results:
    """Run the failed task again, corrected if need be.

    A worker performs it. The entry closes on the result.
    """
    if options["checked"] and len(ids) > 1:
        raise click.UsageError(
            "--checked is for one entry. For several, use --verify, or `wfcore review settle`."
        )
    if not pairs and record_version is None:
        return reviews.release_many(ids, **options)

    def correct_and_release(entry_id: str) -> ReviewEntry:
        # The correction builds on what is read here, so it must not land on an entry that has moved on.
        revision = reviews.get(entry_id).revision
        changes = corrections(pairs, reviews.variables(entry_id, mask=False))
        return reviews.release(
            entry_id, set=changes, record_version=record_version, revision=revision, **options
        )

    return _each(ids, correct_and_release)


@_on_entries
@click.option("--outputs", type=OBJECT, help="The task's outputs: a JSON object, @file or -.")
@_note_option
def confirm(reviews: Reviews, ids: list[str], **options: Any) -> Results:
    """Say that the result is there. Nothing is sent again."""
    return _each_known(reviews, ids, partial(reviews.confirm, **options))


@_on_entries
@click.option("--reason", required=True, help="Why, for the entry's log.")
def discard(reviews: Reviews, ids: list[str], **options: Any) -> Results:
    """Give the case up: drop its item, or else cancel its instance."""
    return _each_known(reviews, ids, partial(reviews.discard, **options))


@review.command()
@click.argument("results", type=OBJECT)
@click.option("--disturbance", metavar="ID", help="Lets RESULTS name its cases by their refs.")
@click.option("--note", required=True, help="Where the results come from.")
@actor_option
def settle(results: Variables, disturbance: str | None, note: str, actor: str) -> None:
    """Settle unknown outcomes, with a result for each.

    RESULTS is a JSON object, @file or -. For each entry it has true or the task's outputs if it took effect, and
    false if it did not, which runs it again. Entries that it leaves out stay open.
    """
    reviews, by_ref = open_engine().reviews, dict[str | None, list[str]]()
    for entry in reviews.list(disturbance=disturbance) if disturbance else ():
        by_ref.setdefault(entry.ref, []).append(entry.id)
    by_id: Variables = {}
    for name, result in results.items():
        entry_id, *others = by_ref.get(name, [name])
        if others or entry_id in by_id:
            raise InvalidInput(
                f"{name} does not stand for one entry of its own; name the entries by their ids"
            )
        by_id[entry_id] = result
    _report(reviews.settle(by_id, note, actor=actor), single=False)


def _each(ids: list[str], act: Callable[[str], ReviewEntry]) -> Results:
    """Each entry is judged on its own."""
    results: dict[str, ReviewEntry | WfcoreError] = {}
    for entry_id in ids:
        try:
            results[entry_id] = act(entry_id)
        except WfcoreError as refusal:
            results[entry_id] = refusal
    return results


def _each_known(reviews: Reviews, ids: list[str], act: Callable[[str], ReviewEntry]) -> Results:
    def act_unless_unknown(entry_id: str) -> ReviewEntry:
        if len(ids) > 1 and reviews.get(entry_id).unknown:
            raise Refused(
                "its outcome is unknown, so it needs a result of its own; see `wfcore review settle`"
            )
        return act(entry_id)

    return _each(ids, act_unless_unknown)


def _report(results: Results, *, single: bool) -> None:
    refused = {entry_id: each for entry_id, each in results.items() if isinstance(each, WfcoreError)}
    if single and refused:
        raise next(iter(refused.values()))
    if wants_json():
        records = [
            {"id": entry_id, "refused": str(each)} if entry_id in refused else each
            for entry_id, each in results.items()
        ]
        say_json(records[0] if single else records)
    else:
        say(*(f"{each.id}: {_status(each)}" for each in results.values() if isinstance(each, ReviewEntry)))
    if refused:
        tell(*(f"{entry_id}: refused: {reason}" for entry_id, reason in refused.items()))
        sys.exit(1)


def _status(entry: ReviewEntry) -> str:
    return f"{entry.status} ({entry.resolution})" if entry.resolution else entry.status


def _log_text(line: LogLine) -> str:
    return f"{line.note} {to_json(line.details) if line.details else ''}".strip()

"""`engine.reviews`: what people do with review entries. The rules are in `wfcore.review`."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from attrs import evolve

from wfcore import Refused, WfcoreError
from wfcore.problems import unwrapped
from wfcore.review import ReviewEntry, commands, decide
from wfcore.values.records import Named
from wfcore_adapters.engine.calls import arguments
from wfcore_adapters.engine.calls.base import Connection, owner_of
from wfcore_adapters.engine.calls.review_lists import ReviewLists, entry_of, known_roles
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.engine.runtime.starting import checked_name, newest_definition
from wfcore_adapters.errors import Incomplete, InvalidInput, NotFound
from wfcore_adapters.stores.port import Lock

_RELEASES_PER_COMMIT = 200
_FREE_TEXTS = ("note", "where", "state", "target_id", "next_step", "record_version")


class Reviews(ReviewLists[Connection]):
    """A command returns the entry as it then is, or raises `Refused` with the reason and changes nothing.

    With `revision`, an entry's as someone saw it, the command is refused if the entry has changed since.
    """

    def claim(
        self, entry_id: str, *, actor: str, revision: int | None = None, connection: Connection | None = None
    ) -> ReviewEntry:
        return self._command(entry_id, commands.Claim(actor=actor, revision=revision), connection)

    def note(
        self,
        entry_id: str,
        note: str = "",
        *,
        actor: str,
        state: str | None = None,
        target_id: str | None = None,
        next_step: str | None = None,
        revision: int | None = None,
        connection: Connection | None = None,
    ) -> ReviewEntry:
        command = commands.Note(
            actor=actor, note=note, state=state, target_id=target_id, next_step=next_step, revision=revision
        )
        return self._command(entry_id, command, connection)

    def request_correction(
        self,
        entry_id: str,
        note: str,
        *,
        actor: str,
        where: str = "",
        revision: int | None = None,
        connection: Connection | None = None,
    ) -> ReviewEntry:
        """`note` says what must be fixed, and `where` in which system or record."""
        command = commands.RequestCorrection(actor=actor, note=note, where=where, revision=revision)
        return self._command(entry_id, command, connection)

    def handover(
        self,
        entry_id: str,
        to: str | None = None,
        *,
        actor: str,
        role: str | None = None,
        note: str = "",
        revision: int | None = None,
        connection: Connection | None = None,
    ) -> ReviewEntry:
        """To the person `to`, to the owning `role`, or both."""
        to, role = checked_name(to, "to", "user:4"), checked_name(role, "role", "purchasing")
        command = commands.Handover(actor=actor, to=to, role=role, note=note, revision=revision)
        return self._command(entry_id, command, connection)

    def release(
        self,
        entry_id: str,
        *,
        actor: str,
        set: Named | None = None,
        checked: bool = False,
        verify: bool = False,
        newest: bool = False,
        record_version: str | None = None,
        note: str = "",
        revision: int | None = None,
        connection: Connection | None = None,
    ) -> ReviewEntry:
        """Runs the task again, with the variables in `set` corrected and, with `newest`, on the newest definition.

        `checked` states that an action whose outcome is unknown did not take effect. `verify` has its `<verify>`
        find that out: the task then succeeds, runs again, or comes back.
        """
        command = commands.ReleaseEntry(
            actor=actor,
            set=arguments.variables(set, "set", self._runtime.limits),
            checked=checked,
            verify=verify,
            record_version=record_version,
            note=note,
            revision=revision,
        )
        return self._command(entry_id, command, connection, newest)

    def release_many(
        self,
        entry_ids: Iterable[str],
        *,
        actor: str,
        set: Named | None = None,
        checked: bool = False,
        verify: bool = False,
        newest: bool = False,
        note: str = "",
        connection: Connection | None = None,
    ) -> dict[str, ReviewEntry | WfcoreError]:
        """Releases a chosen group, judging each on its own. Gives each id's entry, or why it was not released.

        One word cannot stand for several unknown outcomes: those take `verify`, or `settle`.
        """
        corrections = arguments.variables(set, "set", self._runtime.limits)
        release = commands.ReleaseEntry(
            actor=actor, set=corrections, checked=checked, verify=verify, note=note
        )
        command, given = _checked(release, newest), arguments.many(entry_ids, "entry_ids")
        ids = dict.fromkeys(arguments.text(each, "an entry's id") for each in given)
        if checked and len(ids) > 1:
            raise InvalidInput(
                "checked is for one entry; settle several with a result for each, or with verify"
            )
        return self._judge_each(ids, partial(_carry_out, command=command, newest=newest), connection)

    def settle(
        self,
        results: Mapping[str, bool | Named],
        note: str,
        *,
        actor: str,
        revisions: Mapping[str, int] | None = None,
        connection: Connection | None = None,
    ) -> dict[str, ReviewEntry | WfcoreError]:
        """Settles unknown outcomes by what the target says of each entry. `note` says where that comes from.

        True, or the task's outputs, confirms the entry. False has the task run again. `revisions` are by entry.
        """

        def settle(commit: Commit, entry_id: str) -> ReviewEntry:
            owner_of(commit, entry_id, "review entry")
            command = commands.settlement(
                entry_of(commit, entry_id), given[entry_id], actor, note, seen.get(entry_id)
            )
            return _carry_out(commit, entry_id, unwrapped(command, Refused), False)

        given = arguments.variables(results, "results", self._runtime.limits)
        for entry_id, result in given.items():
            arguments.of_type(
                result, bool | dict, f"the result of {entry_id:.80}", "true, false or the task's outputs"
            )
        seen = arguments.of_type(revisions or {}, Mapping, "revisions", "a mapping")
        arguments.actor(actor or "")
        if not arguments.text(note, "note").strip():
            raise Incomplete("settling needs a note: say where the results come from")
        return self._judge_each(given, settle, connection)

    def _judge_each(
        self,
        entry_ids: Iterable[str],
        act: Callable[[Commit, str], ReviewEntry],
        connection: Connection | None,
    ) -> dict[str, ReviewEntry | WfcoreError]:
        def judge(commit: Commit, entry_id: str) -> ReviewEntry | WfcoreError:
            try:
                return act(commit, entry_id)
            except (NotFound, Refused) as refusal:
                return refusal

        ids, results = list(entry_ids), dict[str, ReviewEntry | WfcoreError]()
        for first in range(0, len(ids), _RELEASES_PER_COMMIT):
            results |= self._each(ids[first : first + _RELEASES_PER_COMMIT], judge, connection)
        return results

    def confirm(
        self,
        entry_id: str,
        note: str = "",
        *,
        actor: str,
        outputs: Named | None = None,
        revision: int | None = None,
        connection: Connection | None = None,
    ) -> ReviewEntry:
        """The result is there: the task counts as succeeded, and is not sent again."""
        outputs = arguments.variables(outputs, "outputs", self._runtime.limits)
        command = commands.ConfirmEntry(actor=actor, note=note, outputs=outputs, revision=revision)
        return self._command(entry_id, command, connection)

    def discard(
        self,
        entry_id: str,
        reason: str = "",
        *,
        actor: str,
        revision: int | None = None,
        connection: Connection | None = None,
    ) -> ReviewEntry:
        """Drops the innermost item around the task or, outside any, cancels the instance. It needs a reason."""
        return self._command(
            entry_id, commands.DiscardEntry(actor=actor, note=reason, revision=revision), connection
        )

    def _command(
        self, entry_id: str, command: commands.Command, connection: Connection | None, newest: bool = False
    ) -> ReviewEntry:
        arguments.text(entry_id, "an entry's id")
        command = _checked(command, newest)
        return self._runtime.command(lambda commit: _carry_out(commit, entry_id, command, newest), connection)


def _texts_of(command: commands.Command) -> dict[str, Any]:
    return {name: text for name in _FREE_TEXTS if (text := getattr(command, name, None)) is not None}


def _checked(command: commands.Command, newest: bool) -> commands.Command:
    arguments.actor(command.actor or "")
    arguments.flag(newest, "newest")
    for flag in ("checked", "verify"):
        arguments.flag(getattr(command, flag, False), flag)
    if command.revision is not None:
        arguments.whole_number(command.revision, "revision", 0)
    texts: dict[str, Any] = {"note": ""}
    for name, text in _texts_of(command).items():  # An id or a version is often a number.
        texts[name] = str(text) if type(text) is int else arguments.text(text, name)
    return evolve(command, **texts)


def _carry_out(commit: Commit, entry_id: str, command: commands.Command, newest: bool) -> ReviewEntry:
    live = owner_of(commit, entry_id, "review entry")
    commit.deliver_in_time(live, Lock.WAIT)
    entry = entry_of(commit, entry_id)
    hide = commit.shared.secrets.hide
    texts: dict[str, Any] = {name: hide(live.definition, text) for name, text in _texts_of(command).items()}
    command = evolve(command, **texts)
    target = newest_definition(commit, entry.workflow) if newest else None
    decided = decide(
        live.definition,
        live.state,
        entry,
        command,
        commit.now,
        newest=target,
        handlers=commit.shared.signatures(),
        roles=known_roles(commit) if isinstance(command, commands.Handover) and command.role else (),
    )
    decision = unwrapped(decided, Incomplete if decided == commands.completeness(command) else Refused)
    live.definition = target or live.definition
    commit.outbox.worklist.put(decision.entry)
    commit.apply(live, decision.transition)
    return entry_of(commit, entry_id)

"""What all groups of calls share."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Generic

from typing_extensions import TypeVar

from wfcore import Event, Refused
from wfcore.review import instance_of
from wfcore_adapters.engine.calls import arguments
from wfcore_adapters.engine.repository import EntryRow, HumanTaskRow, Repository
from wfcore_adapters.engine.repository.base import is_storable
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.engine.runtime.outbox import Live
from wfcore_adapters.engine.runtime.runtime import Runtime
from wfcore_adapters.errors import NotFound, Unprocessable
from wfcore_adapters.stores import port
from wfcore_adapters.stores.port import Lock

T = TypeVar("T")
Row = TypeVar("Row", EntryRow, HumanTaskRow)
Connection = TypeVar("Connection", bound=port.AnyConnection, default=port.Connection)
"""What `connection=` takes: a plain one on the engine, and an async one too on `engine.aio`."""


class Page(list[T]):
    """Pass `next` as `after` for the following page. It is None on the last."""

    def __init__(self, items: Iterable[T] = (), next: str | None = None) -> None:
        super().__init__(items)
        self.next = next


class Calls(Generic[Connection]):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def _each(
        self,
        ids: Iterable[str],
        work: Callable[[Commit, str], T],
        connection: Connection | None,
        write: bool = True,
    ) -> dict[str, T | Unprocessable]:
        """For instances or their records, in one commit, without those that cannot be processed."""

        def all_of(commit: Commit) -> dict[str, T]:
            commit.lock(map(instance_of, filter(is_storable, left)), Lock.WAIT if write else Lock.NONE)
            commit.outbox.entries([each for each in left if "." in each])  # In one query.
            return {each: work(commit, each) for each in left}

        left, results = list(ids), dict[str, T | Unprocessable]()
        while left:
            try:
                return results | (self._runtime.command if write else self._runtime.read)(all_of, connection)
            except Unprocessable as fault:
                results |= {each: fault for each in left if instance_of(each) == fault.instance_id}
                left = [each for each in left if each not in results]
        return results

    def _send(
        self, instance_id: str, event: Callable[[Commit, Live], Event | None], connection: Connection | None
    ) -> None:
        def work(commit: Commit) -> None:
            if made := event(commit, live := commit.named(instance_id)):
                send(commit, live, made)

        arguments.text(instance_id, "an instance's id")
        self._runtime.short_command(work, connection)

    def _id_named(self, name: str | None, connection: Connection | None) -> str | None:
        return name and self._runtime.query(partial(Repository.id_named, name=name), connection)

    def _page(
        self, rows: list[Row], read: Callable[[Row], T], limit: int | None, connection: Connection | None
    ) -> Page[T]:
        """The instance of a damaged record becomes a dead letter, so that it is not overlooked."""
        page = Page[T](next=rows[limit - 1].position if limit and len(rows) > limit else None)
        for row in rows[:limit]:
            try:
                page.append(read(row))
            except Unprocessable as fault:
                if connection is None and not self._runtime.query(
                    partial(Repository.letter, letter_id=row.instance_id)
                ):
                    self._runtime.set_aside(fault)
        return page


def send(commit: Commit, live: Live, event: Event) -> None:
    for refusal in commit.step(live, [event]).refused:
        raise Refused(refusal.reason)


def owner_of(commit: Commit, record_id: str, kind: str) -> Live:
    """Locks the instance that a human task or a review entry belongs to."""
    try:
        return commit.one(instance_of(record_id))
    except NotFound:
        raise NotFound(f"there is no {kind} {record_id!r:.80}") from None

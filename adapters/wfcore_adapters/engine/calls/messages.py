"""Publishing messages, and listing those that no wait took."""

from datetime import datetime
from typing import TypeVar

from attrs import frozen

from wfcore.hosting import DEFAULT_KEEP, shown_key
from wfcore.python.vocabulary import Signal
from wfcore.values.times import Duration, to_datetime
from wfcore_adapters.engine.calls import arguments
from wfcore_adapters.engine.calls.base import Calls, Connection, Page
from wfcore_adapters.engine.repository.messages import Content, content_of
from wfcore_adapters.engine.runtime.commit import Commit
from wfcore_adapters.engine.runtime.starting import checked_name

T = TypeVar("T")

_DAMAGED = Content("(damaged)", "")


@frozen
class ExpiredMessage:
    """Without its payload. The key is masked if a workflow that waits for this name has sensitive values."""

    name: str
    key: str
    id: str | None
    actor: str | None
    published_at: datetime
    expired_at: datetime


class Messages(Calls[Connection]):
    def publish(
        self,
        name: str | Signal[T],
        key: object,
        payload: T | None = None,
        *,
        id: str | None = None,
        keep: Duration = DEFAULT_KEEP,
        actor: str | None = None,
        connection: Connection | None = None,
    ) -> None:
        """Stores a message, which a worker gives to the oldest wait for this signal and key.

        It also reaches a wait that begins within `keep`. For as long, a repeat of its name and `id` is ignored.
        """

        def store(commit: Commit) -> None:
            if commit.repo.add_message(content, commit.time, length, commit.shared.new_id(commit.time)):
                commit.repo.wake_workers()

        checked_name(called := arguments.signal_name(name, "a message's name"), "a message's name", "payment")
        limits, length = self._runtime.limits, arguments.duration(keep, "keep")
        text = arguments.key(key, limits)
        known_as = checked_name(None if id is None else str(id), "a message's id", "payment:17")
        content = Content(
            called, text, arguments.data(payload, "payload", limits), known_as, arguments.actor(actor)
        )
        self._runtime.short_command(store, connection)

    def expired_messages(self, *, limit: int | None = 100, after: str | None = None) -> Page[ExpiredMessage]:
        """Those for which no wait came within their `keep`, oldest first, until they are purged."""

        def read(commit: Commit) -> Page[ExpiredMessage]:
            repo, catalog = commit.repo, commit.shared.catalog
            rows = repo.expired_messages(commit.time, after or "", most)
            versions = {*map(repo.newest_version, repo.workflows())} if rows else set()
            newest = [catalog.version(repo, each).value_or(None) for each in versions if each]
            definitions = [*catalog.own.values(), *filter(None, newest)]
            page = Page[ExpiredMessage](
                next=rows[limit - 1].position if limit and len(rows) > limit else None
            )
            for row in rows[:limit]:
                content = content_of(row) or _DAMAGED
                key = shown_key(definitions, content.name, content.key)
                times = to_datetime(row.published_at), to_datetime(row.expires_at)
                page.append(ExpiredMessage(content.name, key, content.id, content.actor, *times))
            return page

        most = arguments.one_more(limit, after)
        return self._runtime.read(read)

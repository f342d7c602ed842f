"""Commands for messages, which find their wait by its key."""

from typing import Any

import click

from wfcore.hosting import DEFAULT_KEEP
from wfcore.values import Value
from wfcore_adapters.cli.arguments import DURATION, JSON, actor_option, after_option, limit_option
from wfcore_adapters.cli.base import Command
from wfcore_adapters.cli.engines import has_app, open_engine
from wfcore_adapters.cli.output import CommandFailed, listing, report
from wfcore_adapters.stores.memory import MemoryStore


@click.command(cls=Command)
@click.argument("name")
@click.argument("key")
@click.option("--payload", type=JSON, help="Any JSON, @file or -.")
@click.option("--id", help="A repeat of a message with this id is ignored.")
@click.option("--keep", type=DURATION, default=DEFAULT_KEEP, show_default=True, help="For a wait to come.")
@actor_option
def publish(name: str, key: str, payload: Value, **options: Any) -> None:
    """Publish a message for the oldest wait with this signal and key.

    A worker delivers it.
    """
    engine = open_engine(create=has_app())
    if isinstance(engine.store, MemoryStore):  # With a mistyped --db, it would be lost.
        raise CommandFailed("nothing was published")
    engine.publish(name, key, payload, **options)
    report({"name": name, "id": options["id"]}, "Published the message. A worker delivers it.")


@click.command("expired-messages", cls=Command)
@limit_option
@after_option
def expired_messages(limit: int | None, after: str | None) -> None:
    """List the messages that no wait took, without their payloads."""
    page = open_engine().expired_messages(limit=limit, after=after)
    listing(page, "name key id published_at expired_at", "No expired messages.", page.next)

"""The engine that `--db` or `--app` names."""

import os
import re
import sys
import traceback
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import click

from wfcore import Definition, WfcoreError
from wfcore.python.declarations import Workflow
from wfcore.values.masking import Masker
from wfcore_adapters.cli.output import CommandFailed, tell
from wfcore_adapters.engine.facade import Engine
from wfcore_adapters.engine.runtime.sources import Source
from wfcore_adapters.errors import ConfigurationError
from wfcore_adapters.performers.addresses import parse_mailbox
from wfcore_adapters.performers.network import parse_proxy_url
from wfcore_adapters.performers.smtp_url import parse_smtp_url
from wfcore_adapters.stores import MemoryStore, open_store
from wfcore_adapters.stores.port import Store
from wfcore_adapters.stores.sqlite import SqliteStore

# A mistyped URL must not become a file's name. One letter before the colon is a Windows drive.
_SCHEME = re.compile(r"\s*[A-Za-z][A-Za-z0-9+]+:|.*://")


def open_engine(*, create: bool = False, sends: bool = False) -> Engine:
    """It is closed when the command ends. Without `create`, a missing SQLite file reads as empty."""
    ctx = click.get_current_context()
    if lent := _lent():
        return lent
    if not sends:
        _overlook_settings_for_sending()
    engine = ctx.with_resource(_app() or Engine(_store()))
    if not create and (path := file_yet_to_be_made(engine)):
        tell(f"There is no database at {path} yet.")
        return ctx.with_resource(Engine(MemoryStore()))
    return engine


def file_yet_to_be_made(engine: Engine) -> Path | None:
    path = Path(engine.store.path) if isinstance(engine.store, SqliteStore) else None
    return path if path and path.parent.is_dir() and not path.exists() else None


def checking_engine() -> Engine:
    """For work on files alone. It has the handlers and limits of `--app`, if that is given."""
    if lent := _lent():
        return lent
    _overlook_settings_for_sending()
    return click.get_current_context().with_resource(_app() or Engine(MemoryStore()))


def has_app() -> bool:
    return "wfcore.app" in click.get_current_context().meta


def names_file(flow: str) -> bool:
    """Whether an argument that may also be a workflow's id names a source."""
    return flow.lower().endswith(".xml") or os.sep in flow or ":" in flow or os.path.isfile(flow)


def source_named(argument: str) -> Source:
    """A file, a folder, or a Python workflow as `module:function`."""
    if (
        ":" not in os.path.splitdrive(argument)[1]
        or argument.lower().endswith(".xml")
        or os.path.exists(argument)
    ):
        return Path(argument)
    found = imported("A Python workflow", argument, "module:function, as in shop.flows:fulfil")
    if not isinstance(found, Workflow):
        raise CommandFailed(f"{argument} is no workflow; decorate a function with @flow.workflow")
    return found


def one_source(argument: str) -> Source:
    if os.path.isdir(argument):
        raise ConfigurationError(f"{argument} is a folder; name one workflow's file")
    return source_named(argument)


def read_flow(engine: Engine, argument: str) -> Definition:
    return engine.validate(one_source(argument))[0]


def _lent() -> Engine | None:
    """The engine that a running program has passed as `obj`. It goes on using that, so it stays open."""
    ctx = click.get_current_context()
    return None if "wfcore.db" in ctx.meta else ctx.find_object(Engine)


def _overlook_settings_for_sending() -> None:
    """In the environment, where an app's engine looks too. A good URL stays, so that its login is masked."""
    unused = ["WFCORE_NO_PROXY", "WFCORE_CA_BUNDLE", "WFCORE_CLIENT_CERT", "WFCORE_CLIENT_KEY"]
    parsers = {
        "WFCORE_SMTP": parse_smtp_url,
        "WFCORE_MAIL_FROM": parse_mailbox,
        "WFCORE_PROXY": parse_proxy_url,
    }
    for name, parse in parsers.items():
        try:
            parse(os.environ.get(name, ""))
        except (ConfigurationError, ValueError):
            unused.append(name)
    for name in unused:
        if value := os.environ.get(name):
            os.environ[name] = ""
            click.get_current_context().call_on_close(partial(os.environ.update, {name: value}))


def _store() -> Store:
    given = click.get_current_context().meta.get("wfcore.db") or os.environ.get("WFCORE_DB") or "wfcore.db"
    return open_store(given) if _SCHEME.match(given) else SqliteStore(os.path.expanduser(given))


def _app() -> Engine | None:
    ctx = click.get_current_context()
    name = ctx.meta.get("wfcore.app")
    if name is None:
        return None
    if "wfcore.db" in ctx.meta:
        raise click.UsageError("Give --db or --app, not both: an app's engine has its own database.")
    engine = imported("--app", name, "module:engine, as in shop.flows:engine", call=True)
    if not isinstance(engine, Engine):
        raise CommandFailed(f"--app {name} is of type {type(engine).__name__}, not an Engine")
    return engine


def imported(option: str, name: str, form: str, *, call: bool = False) -> Any:
    """What `module:name` stands for. With `call`, a function stands for what it returns."""
    if not re.fullmatch(r"[\w.]+:[\w.]+", name) or ".py:" in name:
        raise click.UsageError(f"{option} has the form {form}, not {name!r}.")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        found = resolve_name(name)
        return found() if call and callable(found) and not isinstance(found, type) else found
    except WfcoreError:
        raise
    except Exception as error:
        raise CommandFailed(f"{option} {name} cannot be loaded: {_cause(error)}") from None


def _cause(error: Exception) -> str:
    """With the app's line that failed, in place of a traceback."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.name == "<module>"]
    place = f" (from {own[-1].filename}, line {own[-1].lineno})" if own else ""
    return Masker().text(f"{type(error).__name__}: {error}") + place

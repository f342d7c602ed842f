"""Hearing of other processes' commits, on a connection and a thread of its own."""

import logging
import threading
from collections.abc import Callable
from contextlib import closing
from time import monotonic

import psycopg

from wfcore_adapters.stores.common import Abort
from wfcore_adapters.stores.postgres.server import Server

_log = logging.getLogger(__name__)

_CHECKS_EVERY = 0.1


def relay(server: Server, channel: str, wake: Callable[[], None], stopped: threading.Event) -> None:
    while not stopped.is_set():
        try:
            with closing(server.connect()) as session:
                if not session.is_direct:  # A pooler would hand the notifications to its other clients.
                    return
                news, renew_at = True, 0.0  # Something may have been committed while nobody listened.
                while True:
                    if monotonic() >= renew_at:  # Only an exchange shows that a connection has gone silent.
                        session.run(f'LISTEN "{channel}"')
                        renew_at = monotonic() + server.patience
                    if stopped.is_set():
                        return
                    if news:
                        wake()
                    news = session.is_notified_within(_CHECKS_EVERY)
        except (Abort, psycopg.Error) as error:
            _log.debug("Listening to PostgreSQL failed, and will be tried again: %s", error)
            stopped.wait(1)

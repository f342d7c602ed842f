"""Sockets on which one deadline bounds a whole exchange, however slowly the peer drips."""

import os
import re
import socket
import ssl
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

from wfcore_adapters.performers.handler_api import Fail

T = TypeVar("T")
_Address: TypeAlias = tuple[socket.AddressFamily, socket.SocketKind, int, str, Any]

# A target that does not answer should fail as unreachable, well before the action's timeout.
_LONGEST_CONNECT = 30.0
_CONNECT_SHARE = 0.9
_LONGEST_WAIT = 1_000_000.0  # `poll` takes milliseconds as a 32-bit integer.
_CERTIFICATE_ALERT = re.compile(r"alert (?:unknown ca|(?:bad |unsupported )?certificate)")


class TimedSocket(socket.socket):
    """`deadline` is on the monotonic clock. `ended` says that the peer has closed its side.

    `torn` says that the end was not orderly, so that some of what the peer wrote may be missing.
    """

    deadline = 0.0
    ended = False
    torn = False
    bytes_sent = 0

    def arm(self) -> None:
        self.settimeout(seconds_until(self.deadline))

    def recv_into(self, *arguments: Any, **options: Any) -> int:
        self.arm()
        count = super().recv_into(*arguments, **options)
        self.ended = count == 0
        return count

    def sendall(self, data: Any, flags: int = 0, /) -> None:
        rest = memoryview(data)
        while rest:
            self.arm()
            count = self.send(rest[:65536], flags)
            self.bytes_sent += count
            rest = rest[count:]


class _TimedTlsSocket(TimedSocket, ssl.SSLSocket):
    def recv_into(self, *arguments: Any, **options: Any) -> int:
        try:
            return super().recv_into(*arguments, **options)
        except ssl.SSLError as error:
            # Many servers close without TLS's close_notify. Whether that matters depends on what came before.
            if not (self.ended or isinstance(error, ssl.SSLEOFError) or "UNEXPECTED_EOF" in str(error)):
                raise
            self.ended = self.torn = True
            return 0


def seconds_until(deadline: float) -> float:
    """Raises `TimeoutError` once it has passed."""
    left = deadline - time.monotonic()
    if left <= 0:
        raise TimeoutError("timed out")
    return min(left, _LONGEST_WAIT)


def resolve(host: str, port: int, permits: Callable[[str], bool] | None) -> Sequence[_Address]:
    """At least one address. Raises `OSError`."""
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    if allowed := [each for each in found if permits is None or permits(str(each[4][0]))]:
        return allowed
    raise PermissionError(
        "the URL's host comes from the context, and is neither a public address nor in allow_hosts"
    )


def connect(
    host: str, port: int, deadline: float, permits: Callable[[str], bool] | None = None
) -> TimedSocket:
    """Raises `OSError`. The name is resolved once, so the address that `permits` saw is the one used."""
    return first_to_connect(resolve(host, port, permits), deadline, _connect_to)


def first_to_connect(
    targets: Sequence[T], deadline: float, attempt: Callable[[T, float], TimedSocket]
) -> TimedSocket:
    """Each attempt has its share of the time, as a deadline of its own. Raises the last one's `OSError`."""
    for tried, target in enumerate(targets):
        share = seconds_until(deadline) * _CONNECT_SHARE / (len(targets) - tried)
        try:
            sock = attempt(target, time.monotonic() + min(share, _LONGEST_CONNECT))
        except OSError as error:
            failure = error
        else:
            sock.deadline = deadline
            return sock
    raise failure


def _connect_to(address: _Address, until: float) -> TimedSocket:
    sock = TimedSocket(*address[:3])
    try:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.settimeout(seconds_until(until))
        sock.connect(address[4])
    except OSError:
        sock.close()
        raise
    return sock


class Tls:
    """Verifies certificates against the system's authorities and those in `ca_bundle`.

    The files are read on first use, and again once they have changed.
    """

    def __init__(self, ca_bundle: str | None = None, cert: str | None = None, key: str | None = None) -> None:
        self._ca_bundle, self._cert, self._key = ca_bundle, cert, key
        self._loaded: tuple[list[int], ssl.SSLContext] | None = None

    def secure(self, sock: TimedSocket, host: str) -> TimedSocket:
        """Takes `sock` over, and closes it if the handshake fails. Raises `Fail` for a file that is unusable."""
        with sock:
            context = self._context()
            sock.settimeout(min(seconds_until(sock.deadline) * _CONNECT_SHARE, _LONGEST_CONNECT))
            secured = context.wrap_socket(sock, server_hostname=host.rstrip("."), suppress_ragged_eofs=False)
        assert isinstance(secured, TimedSocket)
        secured.deadline = sock.deadline
        return secured

    def _context(self) -> ssl.SSLContext:
        files = [path for path in (self._ca_bundle, self._cert, self._key) if path]
        with _reading(*files):
            changed_at = [os.stat(path).st_mtime_ns for path in files]
        if self._loaded is None or self._loaded[0] != changed_at:
            context = ssl.create_default_context()
            context.sslsocket_class = _TimedTlsSocket
            context.options &= ~getattr(ssl, "OP_IGNORE_UNEXPECTED_EOF", 0)  # Some Pythons set it.
            if self._ca_bundle:
                with _reading(self._ca_bundle):
                    context.load_verify_locations(self._ca_bundle)
            if self._cert:
                with _reading(self._cert, self._key):
                    context.load_cert_chain(self._cert, self._key, _no_password)
            self._loaded = changed_at, context
        return self._loaded[1]


@contextmanager
def _reading(*paths: str | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        files = " and ".join(filter(None, paths))
        raise Fail(f"{files} cannot be used for TLS: {error}", "configuration") from None


def _no_password() -> str:
    """OpenSSL would ask for one on the terminal, and wait."""
    raise OSError("the key is encrypted")


def refused_our_certificate(error: BaseException) -> bool:
    """In TLS 1.3 the client writes before it learns of that. The server has then read none of it."""
    return isinstance(error, ssl.SSLError) and bool(_CERTIFICATE_ALERT.search(str(error)))

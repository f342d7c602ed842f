"""One HTTP exchange, on urllib3's connections.

urllib3's pool is left out, because it cannot say whether a request went out, and would connect
behind the address guard's back. A request is never written twice.
"""

import re
import time
from functools import partial

from urllib3 import HTTPHeaderDict, HTTPResponse
from urllib3.connection import HTTPConnection
from urllib3.util import wait_for_read

from wfcore import CallWebhook, Failed, Limits, Lost, Outcome
from wfcore.replies import UnusableReply, is_success, judge_reply
from wfcore_adapters.performers.addresses import AddressGuard
from wfcore_adapters.performers.credentials import Secrets
from wfcore_adapters.performers.idle import IdleConnections
from wfcore_adapters.performers.network import Network
from wfcore_adapters.performers.sockets import TimedSocket, Tls, connect, refused_our_certificate
from wfcore_adapters.performers.webhook.reply import FinalResponse, read_body, retry_after
from wfcore_adapters.performers.webhook.request import Endpoint, HttpRequest
from wfcore_adapters.performers.webhook.tunnel import tunnel

# A request that crosses the server's close has an unknown outcome. Servers keep an idle connection for
# two seconds or more unless they say otherwise, so we stop using it first.
_IDLE_SECONDS = 1.0
_SHORT_KEEP_ALIVE = re.compile(r"timeout=[01]\b", re.IGNORECASE)
# Some close after every reply without saying so. A connection's first reuse leaves them this long to do it.
_PROBATION_SECONDS = 0.01


class _Connection(HTTPConnection):
    auto_open = 0
    response_class = FinalResponse

    def __init__(self, endpoint: Endpoint, sock: TimedSocket) -> None:
        super().__init__(endpoint.host, endpoint.port)
        self.sock = self.wire = sock  # `sock` is cleared when a reply announces the end.
        self.on_probation_until: float | None = None

    def is_alive(self) -> bool:
        """Anything to read on an idle connection is its end, or a reply that nobody asked for."""
        wait = max(0.0, (self.on_probation_until or 0.0) - time.monotonic())
        return not wait_for_read(self.wire, timeout=wait)


class HttpClient:
    def __init__(self, guard: AddressGuard, limits: Limits, network: Network) -> None:
        self._guard = guard
        self._limits = limits
        self._network = network
        self._tls = Tls(network.ca_bundle, network.client_cert, network.client_key)
        self._anonymous_tls = Tls(network.ca_bundle) if network.client_cert else self._tls
        self._idle: IdleConnections[_Connection] = IdleConnections(_IDLE_SECONDS)

    def send(self, call: CallWebhook, request: HttpRequest, secrets: Secrets, deadline: float) -> Outcome:
        """The reply's data is masked; messages are not yet."""
        # Guarded calls share only connections that passed the guard.
        key = request.endpoint, call.guarded
        try:
            connection = self._reuse(key) or self._open(request.endpoint, call.guarded, deadline)
        except OSError as error:
            return _unreachable(call, request, error)
        wire = connection.wire
        wire.deadline, wire.bytes_sent = deadline, 0
        response = None
        try:
            response, written = _exchange(connection, request)
            data = read_body(response, wire, secrets, self._limits)
        except Exception as error:
            connection.close()
            if response is not None:
                response.close()
            if not wire.bytes_sent or (response is None and refused_our_certificate(error)):
                return _unreachable(call, request, error)
            return _without_reply(call, request, response, error, time.monotonic() >= deadline)
        if (
            written
            and connection.sock
            and not _SHORT_KEEP_ALIVE.search(response.headers.get("Keep-Alive", ""))
        ):
            connection.on_probation_until = (
                connection.on_probation_until or time.monotonic() + _PROBATION_SECONDS
            )
            self._idle.keep(connection, key)
        else:
            connection.close()
        headers = secrets.mask_data(dict(response.headers.itermerged()))
        return judge_reply(call, response.status, data, retry_after(response.headers), headers)

    def close(self) -> None:
        for connection in self._idle.take_all():
            connection.close()

    def _reuse(self, key: tuple[Endpoint, bool]) -> _Connection | None:
        while (connection := self._idle.take(key)) and not connection.is_alive():
            connection.close()
        return connection

    def _open(self, endpoint: Endpoint, guarded: bool, deadline: float) -> _Connection:
        host, port = endpoint.host, endpoint.port
        permits = partial(self._guard.permits, host, port) if guarded else None
        proxy = self._network.proxy_for(host, port)
        sock = (
            tunnel(proxy, host, port, deadline, permits) if proxy else connect(host, port, deadline, permits)
        )
        # Whoever fills the context must not be able to call a partner in our name.
        tls = self._anonymous_tls if guarded and not self._guard.has(host, port) else self._tls
        return _Connection(endpoint, tls.secure(sock, host) if endpoint.secure else sock)


def _exchange(connection: _Connection, request: HttpRequest) -> tuple[HTTPResponse, bool]:
    """The reply with its body still unread, and whether all of the request was written."""
    headers = HTTPHeaderDict(request.headers)
    written = True
    try:
        connection.request(request.method, request.target, request.body, headers, preload_content=False)
    except OSError:
        if not connection.wire.bytes_sent:
            raise
        written = False  # A server may refuse a large body and close without reading it all.
        connection.wire.torn = True  # The reset is reported once, so reading will see an orderly end.
    response = connection.getresponse()
    # http.client takes the end of the stream for the end of the headers.
    if connection.wire.ended or response.status < 200:
        response.close()
        raise UnusableReply("it ended before its headers did")
    return response, written


def _unreachable(call: CallWebhook, request: HttpRequest, error: Exception) -> Failed:
    return Failed(call.id, f"nothing was sent to {request.endpoint}: {error}", "unreachable")


def _without_reply(
    call: CallWebhook, request: HttpRequest, response: HTTPResponse | None, error: Exception, late: bool
) -> Outcome:
    cause = "the timeout passed" if late else _cause(error)
    if response is not None and not is_success(response.status, call.accept):
        # The status has already said what became of the request.
        return judge_reply(call, response.status, f"(no usable body: {cause})", retry_after(response.headers))
    reply = "no usable reply came" if response is None else f"its HTTP {response.status} reply is unusable"
    message = f"the request was sent to {request.endpoint}, but {reply}: {cause}"
    return Lost(call.id, "timeout" if late else "reply_lost", message)


def _cause(error: BaseException) -> str:
    # Not the libraries' own texts, which quote the peer in pieces: half a secret would escape masking.
    while error.__cause__ is not None:
        error = error.__cause__
    if isinstance(error, OSError | UnusableReply):
        return str(error)
    return f"it is cut off or not valid HTTP ({type(error).__name__})"

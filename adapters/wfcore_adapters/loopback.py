"""Small HTTP and SMTP servers on 127.0.0.1 that record what they receive, for demos and tests."""

import email
import email.policy
import socket
import socketserver
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.message import EmailMessage
from http.server import BaseHTTPRequestHandler
from typing import Any, Self

from attrs import frozen

from wfcore.values import Value
from wfcore.values.json_text import from_json, to_json


class LoopbackServer(socketserver.TCPServer):
    """Serves each connection on a thread of its own while it is entered as a context manager."""

    request_queue_size = 256

    def __init__(self, handler: Callable[[Any, Any, Self], socketserver.BaseRequestHandler]) -> None:
        super().__init__(("127.0.0.1", 0), handler)
        self.port: int = self.server_address[1]
        self.connections_accepted = 0
        self._open: set[socket.socket] = set()
        self._stopping = False
        self._acceptor = threading.Thread(target=self._accept, daemon=True)

    def __enter__(self) -> Self:
        self._acceptor.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        socket.create_connection(("127.0.0.1", self.port)).close()  # Wakes the acceptor.
        self._acceptor.join()
        self.server_close()
        self.drop_connections()

    def drop_connections(self) -> None:
        for connection in self._open.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        while True:
            connection, peer = self.get_request()
            if self._stopping:
                connection.close()
                return
            self.connections_accepted += 1
            self._open.add(connection)
            threading.Thread(target=self._serve, args=(connection, peer), daemon=True).start()

    def _serve(self, connection: socket.socket, peer: Any) -> None:
        with connection, suppress(OSError):  # A client may go away at any time.
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.finish_request(connection, peer)
        self._open.discard(connection)


@frozen
class Request:
    """`path` includes the query. The names in `headers` are in lower case."""

    method: str
    path: str
    headers: Mapping[str, str]
    body: bytes

    @property
    def json(self) -> Value:
        return from_json(self.body, "the request's body") if self.body else None


class HttpExchange(BaseHTTPRequestHandler):
    """Reads each request of a connection, and leaves the reply to its server."""

    protocol_version = "HTTP/1.1"
    server: "HttpServer"

    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, body)
        self.server.requests.append(request)
        self.server.answer(request, self)

    do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_GET

    def reply(self, status: int, body: bytes, headers: Mapping[str, str]) -> None:
        body = b"" if status in (204, 304) else body
        lines = [f"{name}: {value}\r\n" for name, value in {**headers, "Content-Length": len(body)}.items()]
        head = f"HTTP/1.1 {status} {self.responses.get(status, [''])[0]}\r\n{''.join(lines)}\r\n"
        self.wfile.write(head.encode() + (b"" if self.command == "HEAD" else body))

    def log_message(self, format: str, *args: object) -> None:
        """Quiet: `requests` is the log."""


class HttpServer(LoopbackServer):
    """`respond` gives the status and the value to send as JSON; None is an empty body. Headers may follow."""

    def __init__(
        self, respond: Callable[[Request], tuple[int, Value] | tuple[int, Value, Mapping[str, str]]]
    ) -> None:
        super().__init__(HttpExchange)
        self.url = f"http://127.0.0.1:{self.port}"
        self.requests: list[Request] = []
        self.respond = respond

    def answer(self, request: Request, exchange: HttpExchange) -> None:
        reply = self.respond(request)
        status, value, headers = reply if len(reply) == 3 else (*reply, {})
        body = b"" if value is None else to_json(value).encode()
        exchange.reply(status, body, {"Content-Type": "application/json", **headers})


class _SmtpSession(socketserver.StreamRequestHandler):
    server: "SmtpServer"

    def handle(self) -> None:
        self._say("220 wfcore loopback")
        for line in self.rfile:
            verb = line[:4].upper()
            if verb == b"EHLO":
                self._say("250-loopback\r\n250-8BITMIME\r\n250 SMTPUTF8")
            elif verb == b"DATA":
                self._receive()
            elif verb == b"QUIT":
                self._say("221 Bye")
                return
            elif verb in (b"HELO", b"MAIL", b"RCPT", b"RSET", b"NOOP"):
                self._say("250 OK")
            else:
                self._say("502 Not implemented")

    def _receive(self) -> None:
        self._say("354 End with a dot on a line of its own")
        lines: list[bytes] = []
        for line in self.rfile:
            if line == b".\r\n":
                text = b"".join(lines).decode(errors="replace").replace("\r\n", "\n")
                self.server.messages.append(email.message_from_string(text, policy=email.policy.default))
                self._say("250 OK")
                return
            lines.append(line.removeprefix(b"."))

    def _say(self, reply: str) -> None:
        self.wfile.write(f"{reply}\r\n".encode())


class SmtpServer(LoopbackServer):
    """Accepts every mail into `messages`, and delivers none."""

    def __init__(self) -> None:
        super().__init__(_SmtpSession)
        self.url = f"smtp://127.0.0.1:{self.port}"
        self.messages: list[EmailMessage] = []

"""HTTP and SMTP servers on loopback that can be told to misbehave. Each is a context manager."""

import asyncio
import email
import email.policy
import http.client
import select
import socket
import socketserver
import ssl
import struct
import threading
from contextlib import suppress

import trustme
from aiosmtpd.smtp import SMTP, AuthResult

from wfcore.values.json_text import to_json
from wfcore_adapters.loopback import HttpServer


def reply(status=200, body=None, headers=None):
    """A whole reply. Bytes go as they are, any other body as JSON."""
    labels = {} if isinstance(body, bytes) else {"Content-Type": "application/json"}
    data = body if isinstance(body, bytes) else to_json(body).encode()
    return lambda request, exchange: exchange.reply(status, data, {**labels, **(headers or {})})


def raw(data):
    """Writes these bytes and closes the connection."""

    def act(request, exchange):
        exchange.wfile.write(data)
        exchange.close_connection = True

    return act


drop = raw(b"")


def reset(data):
    """Writes these bytes and resets the connection."""

    def act(request, exchange):
        raw(data)(request, exchange)
        exchange.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    return act


def drip(start, forever=b"x"):
    """Writes `start`, then `forever` again and again, until the client or the server stops."""

    def act(request, exchange):
        exchange.wfile.write(start)
        while not exchange.server.stopped.wait(0.01):
            exchange.wfile.write(forever)

    return act


hang = drip(b"", b"")


class ScriptedHttp(HttpServer):
    """Answers by its script, whose last entry repeats. An entry is a function of request and exchange."""

    def __init__(self, *script, tls=None):
        super().__init__(respond=None)
        self.script = list(script) or [reply()]
        self.stopped = threading.Event()
        self._tls = tls
        self._lock = threading.Lock()
        if tls:
            self.url = self.url.replace("http:", "https:")

    def answer(self, request, exchange):
        with self._lock:
            act = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        act(request, exchange)

    def finish_request(self, connection, peer):
        if self._tls is None:
            return super().finish_request(connection, peer)
        with self._tls.wrap_socket(connection.dup(), server_side=True) as secured:
            return super().finish_request(secured, peer)

    def __exit__(self, *details):
        self.stopped.set()
        super().__exit__(*details)


class Authority:
    """A certificate authority. Clients trust it while `SSL_CERT_FILE` is its `file`."""

    def __init__(self, folder):
        self._ca = trustme.CA()
        self.file = str(folder / "ca.pem")
        self._ca.cert_pem.write_to_path(self.file)

    def server_context(self, name="127.0.0.1", clients=None):
        """With `clients`, it demands a certificate of that authority."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._ca.issue_cert(name).configure_cert(context)
        if clients:
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(clients.file)
        return context

    def issue(self, name):
        return self._ca.issue_cert(name)


class TunnelProxy(socketserver.ThreadingTCPServer):
    """Tunnels to the port that is asked for, always on 127.0.0.1. With `answer`, it writes that and waits instead."""

    daemon_threads = True

    def __init__(self, answer=None):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.targets, self.logins = [], []
        self._answer = answer

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *details):
        self.shutdown()
        super().__exit__(*details)

    def finish_request(self, client, peer):
        with client.makefile("rb") as head, suppress(OSError):
            self.targets.append(target := head.readline().decode().removeprefix("CONNECT ").split()[0])
            self.logins.append(http.client.parse_headers(head)["Proxy-Authorization"])
            if self._answer is not None:
                client.sendall(self._answer)
                return client.recv(1)
            with socket.socket() as server:
                if server.connect_ex(("127.0.0.1", int(target.rpartition(":")[2]))):
                    return client.sendall(b"HTTP/1.1 502 Bad Gateway\r\n\r\n")
                for each in (client, server):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                client.sendall(b"HTTP/1.0 200 Connection established\r\n\r\n")
                while data := (source := select.select([client, server], [], [])[0][0]).recv(65536):
                    (server if source is client else client).sendall(data)
        return None


class MailServer:
    """aiosmtpd on a free port. Further keywords go to its `SMTP` class.

    `refuse` maps recipients to replies. Past `most` recipients of a mail, the reply is `too_many`.
    `after_data` is the reply to a mail, or "drop" or "hang";
    a mail is recorded unless that reply refuses it.
    """

    def __init__(
        self,
        *,
        tls=None,
        starttls=None,
        login=None,
        refuse=None,
        after_data="250 OK",
        most=1000,
        too_many="452 4.5.3 Too many recipients",
        **options,
    ):
        self.envelopes = []
        self.encrypted = []
        self.sessions = []
        self.refuse = refuse or {}
        self.after_data = after_data
        self._most, self._too_many = most, too_many
        self._tls = tls
        self._login = login
        self._options = {"hostname": "test", "tls_context": starttls, "enable_SMTPUTF8": True, **options}
        if login:
            self._options.update(authenticator=self._authenticate, auth_require_tls=False)

    @property
    def messages(self):
        texts = [envelope.content.decode().replace("\r\n", "\n") for envelope in self.envelopes]
        return [email.message_from_string(text, policy=email.policy.default) for text in texts]

    def __enter__(self):
        ready = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(ready)], daemon=True)
        self._thread.start()
        ready.wait()
        self.url = f"{'smtps' if self._tls else 'smtp'}://127.0.0.1:{self.port}"
        return self

    def __exit__(self, *details):
        self.drop_connections()
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def drop_connections(self):
        async def abort():
            for session in self.sessions:
                if session.transport:
                    session.transport.abort()
            await asyncio.sleep(0)

        asyncio.run_coroutine_threadsafe(abort(), self._loop).result()

    async def _serve(self, ready):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        server = await self._loop.create_server(self._session, "127.0.0.1", 0, ssl=self._tls)
        self.port = server.sockets[0].getsockname()[1]
        ready.set()
        await self._stop.wait()
        server.close()

    def _session(self):
        self.sessions.append(SMTP(self, loop=self._loop, **self._options))
        return self.sessions[-1]

    def _authenticate(self, server, session, envelope, mechanism, given):
        user, password = given.login.decode(), given.password.decode()
        if (user, password) == self._login:
            return AuthResult(success=True, auth_data=user)
        return AuthResult(
            success=False, handled=False, message=f"535 No user {user} with password {password}"
        )

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self._login and not session.authenticated:
            return "530 Log in first"
        if len(envelope.rcpt_tos) >= self._most:
            return self._too_many
        if address not in self.refuse:
            envelope.rcpt_tos.append(address)
        return self.refuse.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        if self.after_data[0] not in "45":
            self.envelopes.append(envelope)
            self.encrypted.append(server.transport.get_extra_info("ssl_object") is not None)
        if self.after_data == "drop":
            server.transport.abort()
        if self.after_data in ("drop", "hang"):
            await self._stop.wait()
        return self.after_data

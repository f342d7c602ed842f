"""One SMTP transaction. Until the closing dot is out the server has taken nothing, so failures are plain."""

import re
import smtplib
import ssl
import time
from contextlib import suppress
from ipaddress import ip_address

from wfcore.effects import SendMail
from wfcore.events import Failed, Lost, Outcome, Succeeded
from wfcore_adapters.performers.credentials import base64_text
from wfcore_adapters.performers.handler_api import Fail
from wfcore_adapters.performers.idle import IdleConnections
from wfcore_adapters.performers.mail_message import Envelope
from wfcore_adapters.performers.smtp_url import SmtpUrl
from wfcore_adapters.performers.sockets import TimedSocket, Tls, connect

_IDLE_SECONDS = 10.0
_GOODBYE_SECONDS = 0.2
_CLOSING = 421


class _Session(smtplib.SMTP):
    """smtplib on a socket that we have connected."""

    def __init__(self, sock: TimedSocket) -> None:
        # An address is always a valid name for EHLO, and needs no slow look-up.
        own = sock.getsockname()[0].partition("%")[0]
        super().__init__(local_hostname=f"[IPv6:{own}]" if ":" in own else f"[{own}]")
        self.command_encoding = "utf-8"
        self.use(sock)

    def use(self, sock: TimedSocket) -> None:
        """Drops whatever was read ahead, which must not carry over into TLS."""
        self.sock = self.wire = sock
        self.file = None

    def greet(self) -> None:
        self.helo_resp = self.ehlo_resp = None
        self.ehlo_or_helo_if_needed()


def _text(reply: bytes | str) -> str:
    return " ".join((reply if isinstance(reply, str) else reply.decode(errors="replace")).split())


def _expect(reply: tuple[int, bytes], *good: int) -> None:
    if reply[0] not in good:
        raise smtplib.SMTPResponseException(*reply)


def _is_refusal(status: int) -> bool:
    return 400 <= status < 600


class SmtpClient:
    def __init__(self, url: SmtpUrl) -> None:
        self._url = url
        self._tls = Tls()
        self._idle: IdleConnections[_Session] = IdleConnections(_IDLE_SECONDS)

    def send(self, mail: SendMail, envelope: Envelope, deadline: float) -> Outcome:
        """Raises `Fail` only while nothing has been sent. Messages are not yet masked."""
        session = None
        try:
            session = self._resume(envelope, deadline)
            if session is None:
                session = self._open(deadline)
                self._begin(session, envelope)
            refused = _name_recipients(session, envelope)
            _expect(session.docmd("DATA"), 354)
            content = re.sub(rb"(?m)^\.", b"..", envelope.content).removesuffix(b"\r\n")
            session.send(content + b"\r\n.\r\n")
        except BaseException as error:
            if session is not None:
                session.close()
            if isinstance(error, OSError):  # smtplib's errors are among them.
                return self._failure(mail, error)
            raise
        return self._verdict(session, mail, envelope, refused)

    def close(self) -> None:
        deadline = time.monotonic() + _GOODBYE_SECONDS
        for session in self._idle.take_all():
            session.wire.deadline = deadline
            with suppress(OSError):
                session.quit()
            session.close()

    def _resume(self, envelope: Envelope, deadline: float) -> _Session | None:
        """A kept session with the transaction begun. If it will not begin, a fresh one gets to say why."""
        session = self._idle.take()
        if session is not None:
            session.wire.deadline = min(deadline, time.monotonic() + _IDLE_SECONDS)
            try:
                self._begin(session, envelope)
            except (OSError, Fail):
                session.close()
                return None
            session.wire.deadline = deadline
        return session

    def _open(self, deadline: float) -> _Session:
        url = self._url
        sock = connect(url.host, url.port, deadline)
        session = _Session(sock)
        try:
            if url.encryption == "tls":
                session.use(self._tls.secure(sock, url.host))
            _expect(session.getreply(), 220)
            session.greet()
            if url.encryption in ("where_offered", "starttls") and session.has_extn("starttls"):
                _expect(session.docmd("STARTTLS"), 220)
                session.use(self._tls.secure(sock, url.host))
                session.greet()
            elif url.encryption == "starttls":
                raise Fail(f"the mail server {url} does not offer STARTTLS", "configuration")
            if url.user:
                self._log_in(session)
        except BaseException:
            session.close()
            raise
        return session

    def _log_in(self, session: _Session) -> None:
        url, wire = self._url, session.wire
        if not isinstance(wire, ssl.SSLSocket) and not ip_address(wire.getpeername()[0]).is_loopback:
            raise Fail(
                f"the connection to {url} is not encrypted, so the login was not sent", "configuration"
            )
        # By hand where we can, because smtplib's login takes only ASCII.
        offered = session.esmtp_features.get("auth", "").upper().split()
        if "PLAIN" in offered:
            reply = session.docmd("AUTH", "PLAIN " + base64_text(f"\0{url.user}\0{url.password}"))
        elif "LOGIN" in offered:
            _expect(session.docmd("AUTH", "LOGIN"), 334)
            _expect(session.docmd(base64_text(url.user)), 334)
            reply = session.docmd(base64_text(url.password))
        elif "CRAM-MD5" in offered:
            reply = session.login(url.user, url.password)
        else:
            raise Fail(f"the mail server {url} offers no login by password", "configuration")
        _expect(reply, 235)

    def _begin(self, session: _Session, envelope: Envelope) -> None:
        options = ""
        if envelope.international:
            if not session.has_extn("smtputf8"):
                cause = f"an address is not ASCII before its @, and {self._url} does not offer SMTPUTF8"
                raise Fail(cause, "bad_address")
            options = " SMTPUTF8 BODY=8BITMIME"
        if session.has_extn("size"):
            options += f" SIZE={len(envelope.content)}"
        _expect(session.docmd("MAIL", f"FROM:<{envelope.sender.address}>{options}"), 250)

    def _failure(self, mail: SendMail, error: OSError) -> Failed:
        if isinstance(error, smtplib.SMTPResponseException) and _is_refusal(error.smtp_code):
            return Failed(mail.id, f"SMTP {error.smtp_code}: {_text(error.smtp_error)}", str(error.smtp_code))
        return Failed(mail.id, f"nothing was sent to the mail server {self._url}: {error}", "unreachable")

    def _verdict(
        self, session: _Session, mail: SendMail, envelope: Envelope, refused: dict[str, str]
    ) -> Outcome:
        try:
            status, reply = session.getreply()
            cause = _text(reply)
        except OSError as error:  # Also smtplib's own 500 for an endless line, which is no refusal.
            status, cause = 0, str(error)
        if 200 <= status < 300:
            self._idle.keep(session)
            outputs = {f"{mail.task}_message_id": envelope.message_id, f"{mail.task}_refused": list(refused)}
            message = f"SMTP {status}" + (f", but refused for {_listed(refused)}" if refused else "")
            return Succeeded(mail.id, outputs, message)
        session.close()
        if _is_refusal(status):
            return self._failure(mail, smtplib.SMTPResponseException(status, cause))
        late = time.monotonic() >= session.wire.deadline
        message = f"the mail was sent to {self._url}, but no usable reply came: {cause}"
        return Lost(mail.id, "timeout" if late else "reply_lost", message)


def _name_recipients(session: _Session, envelope: Envelope) -> dict[str, str]:
    """The refused ones with the server's words. Raises if none is left."""
    refused, statuses = {}, []
    for mailbox in envelope.recipients:
        status, reply = session.docmd("RCPT", f"TO:<{mailbox.address}>")
        if _is_refusal(status) and status != _CLOSING:
            refused[mailbox.written] = f"{status} {_text(reply)}"
            statuses.append(status)
        else:
            _expect((status, reply), 250, 251, 252)
    if len(statuses) == len(envelope.recipients):
        # The lowest status, so that a temporary refusal of anyone makes a retry look worthwhile.
        raise smtplib.SMTPResponseException(min(statuses), f"refused for {_listed(refused)}")
    return refused


def _listed(refused: dict[str, str]) -> str:
    return ", ".join(f"{address} ({reply})" for address, reply in refused.items())

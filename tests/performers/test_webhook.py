import base64
import gzip
import os
import socket
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from decimal import Decimal
from unittest.mock import ANY

import pytest
from standardwebhooks import Webhook

from support.actions import webhook_call
from support.servers import ScriptedHttp, drip, drop, hang, raw, reply, reset
from wfcore import Limits
from wfcore.effects import Header
from wfcore.events import Failed, Lost, Succeeded
from wfcore.replies import UnusableReply, read_reply
from wfcore_adapters.performers.webhook import WebhookPerformer

OK = b"HTTP/1.1 200 OK\r\n"
JSON = {"Content-Type": "application/json"}
CLOSING_JSON = OK + b"Content-Type: application/json\r\n\r\n"
CLOSING_XML = OK + b"Content-Type: text/xml\r\n\r\n"
GZIP = {"Content-Encoding": "gzip"}


def in_charset(charset, body):
    return reply(200, body, {"Content-Type": f"text/plain; charset={charset}"})


@pytest.fixture
def performer(enter):
    return lambda settings=None, **options: enter(closing(WebhookPerformer(settings or {}, **options)))


@pytest.fixture
def answer(enter, performer):
    """The outcome of one call that is answered in the given way."""

    def call(act, **changes):
        server = enter(ScriptedHttp(act))
        outcome = performer(limits=Limits(reply_size=1000))(webhook_call(server.url, **changes))
        assert len(server.requests) == 1
        return outcome

    return call


def test_the_request_and_its_signature(enter, performer):
    server, key = enter(ScriptedHttp(reply(201, {"total": Decimal("12.50")}))), "whsec_" + "c2VjcmV0" * 4
    settings = {
        "URL": server.url.replace("//", "//ann:p%40ss@") + "/api/?v=2\n",
        "KEY": key,
        "T": "tok-123\n",
    }
    headers = Header("X-Token", "Bearer", "T"), Header("X-Name", "Zoë 東"), Header("Content-Length", "1")
    call = webhook_call("/a%2Fb?q=é", base="URL", headers=headers, body='{"n": "é"}', sign="KEY")
    outputs = {"t_status": 201, "t_response": {"total": Decimal("12.50")}, "t_headers": ANY}
    assert performer(settings)(call) == Succeeded("a1", outputs, "HTTP 201")
    [request] = server.requests
    assert (request.method, request.path) == ("POST", "/api/a%2Fb?v=2&q=%C3%A9")
    assert request.headers["authorization"] == "Basic " + base64.b64encode(b"ann:p@ss").decode()
    assert request.headers["x-token"] == "Bearer tok-123"
    assert request.headers["x-name"].encode("latin-1").decode() == "Zoë 東"
    assert request.headers["idempotency-key"] == request.headers["webhook-id"] == "key-1"
    assert Webhook(key).verify(request.body, dict(request.headers)) == {"n": "é"}


def test_what_follows_a_base_cannot_change_the_host(enter, performer):
    server, other = enter(ScriptedHttp()), enter(ScriptedHttp())
    performer({"URL": server.url})(webhook_call(f"@127.0.0.1:{other.port}/x", base="URL"))
    assert (len(server.requests), other.requests) == (1, [])


@pytest.mark.parametrize(
    ("act", "expected"),
    [
        (reply(200, b'{"a": 1}', {"Content-Type": "text/html"}), {"a": 1}),
        (reply(200, b"<p>OK</p>", JSON), "<p>OK</p>"),
        (reply(200, b"\xef\xbb\xbf[1]", JSON), [1]),
        (reply(200, b"1234", JSON), 1234),
        (reply(200, b"1234"), "1234"),
        (reply(200, b"Zo\xeb", {"Content-Type": "text/plain; charset=ISO-8859-1"}), "Zoë"),
        (reply(200, b"ok", {"Content-Type": "text/plain; charset=none"}), "ok"),
        (in_charset('"Shift_JIS"', "東京".encode("shift_jis")), "東京"),
        (in_charset("latin-1", "\ufeffZoë".encode()), "Zoë"),
        (in_charset("utf-16le", "\ufeffZoë".encode("utf-16-be")), "Zoë"),
        *[(in_charset(name, rb"a\x41"), r"a\x41") for name in ("unicode_escape", "hex", "idna", "undefined")],
        (reply(200, "\ufffd".encode()), "\ufffd"),
        (
            reply(200, b"<?xml version='1.0' encoding='latin1'?>\xeb"),
            "<?xml version='1.0' encoding='latin1'?>ë",
        ),
        (reply(200, b"<?xml version='1.0' encoding='utf-16'?>a"), "<?xml version='1.0' encoding='utf-16'?>a"),
        (reply(200, b"[1, "), "[1, "),
        (reply(200, b"", JSON), None),
        (raw(OK + b"\r\n"), None),
        (raw(OK + b"\r\n[INFO] done"), "[INFO] done"),
        (raw(CLOSING_JSON + b"[1]\n[2]\n"), "[1]\n[2]\n"),
        (raw(CLOSING_XML + b"<a/>"), "<a/>"),
        (
            raw(b"HTTP/1.1 102 Wait\r\n\r\nHTTP/1.1 100 Go\r\n\r\nHTTP/1.1 103 Hint\r\n\r\n" + OK + b"\r\n1"),
            "1",
        ),
        (reply(204, b""), None),
        (reply(200, b"x" * 1000), "x" * 1000),
        (reply(200, gzip.compress(b"[1]"), GZIP), [1]),
        (reply(200, zlib.compress(b"[1]"), {"Content-Encoding": "deflate"}), [1]),
        (raw(OK + b"\r\n[1]"), [1]),
        (raw(OK + b"Transfer-Encoding: chunked\r\n\r\n3\r\n[1]\r\n0\r\n\r\n"), [1]),
        (raw(b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + OK + b"\r\n[1]"), [1]),
    ],
)
def test_bodies(answer, act, expected):
    assert answer(act).outputs == {"t_status": ANY, "t_response": expected, "t_headers": ANY}


@pytest.mark.parametrize(
    ("label", "body"),
    [
        ("application/pdf", b"%PDF\x00\xe2\xe3\n"),
        ("text/plain", b"Zo\xeb"),
        ("text/plain", b"\xff\xfea\x00"),
        ("text/plain; charset=none", b"K\xf6ln"),
        ("text/plain; charset=windows-1252", b"\x81"),
        ("text/plain; charset=utf-16", b"\xff\xfea\x00b"),
        ("application/json", b'{"city": "K\xf6ln"}'),
    ],
)
def test_what_does_not_decode_is_kept_whole(answer, label, body):
    expected = {"t_status": 200, "t_response": base64.b64encode(body).decode(), "t_encoding": "base64"}
    assert answer(reply(200, body, {"Content-Type": label})).outputs == expected | {"t_headers": ANY}


def test_a_refusal_that_does_not_decode_is_not_patched(answer):
    assert answer(reply(400, b"K\xf6ln")).message == r"HTTP 400: K\xf6ln"
    assert answer(reply(400, b"\x89PNG\0")).message == "HTTP 400: (5 bytes)"


@pytest.mark.parametrize("codec", ["utf-8", "latin-1", "utf-16-le", "utf-16-be"])
def test_a_secret_is_kept_out_of_base64(enter, performer, codec):
    def body(password):
        return b"\xff\xd8" + f"<{password}>".encode(codec) + b"\xff"

    url = enter(ScriptedHttp(reply(200, body("pässword-1")))).url.replace("//", "//ann:p%C3%A4ssword-1@")
    outcome = performer({"URL": url})(webhook_call("", base="URL"))
    assert base64.b64decode(outcome.outputs["t_response"]) == body("***")


def test_json_without_a_length_is_refused_wherever_it_is_cut():
    whole = '{"a": [true, false, null, -1.5e+3, "é\\n\\u00e9\\ud83d\\ude00"],\n "b": {}}'.encode()
    for label in ("application/json", ""):
        for length in range(1, len(whole)):
            with pytest.raises(UnusableReply):
                read_reply(whole[:length], label, "closed", Limits())
        assert read_reply(whole, label, "closed", Limits())["b"] == {}


@pytest.mark.parametrize(
    ("rest", "says_goodbye", "expected"),
    [
        (b"\r\n1,2", True, "1,2"),
        (b"\r\n1,2", False, "reply_lost"),
        (b"\r\n", False, "reply_lost"),
        (b"Content-Type: application/json\r\n\r\n12", False, "reply_lost"),
        (b"Content-Length: 3\r\nConnection: close\r\n\r\n1,2", False, "1,2"),
        (b"\r\n[1]", False, [1]),
        (b"Content-Type: text/xml\r\n\r\n<a/>", False, "<a/>"),
        (b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(b"1,2", mtime=0), False, "1,2"),
    ],
)
def test_without_close_notify_a_body_must_show_its_own_end(
    enter, performer, authority, rest, says_goodbye, expected
):
    def act(request, exchange):
        raw(OK + rest)(request, exchange)
        if says_goodbye:
            exchange.connection.unwrap()
        else:
            exchange.connection.shutdown(socket.SHUT_WR)

    outcome = performer()(webhook_call(enter(ScriptedHttp(act, tls=authority.server_context())).url))
    assert (outcome.code if isinstance(outcome, Lost) else outcome.outputs["t_response"]) == expected


def test_statuses(answer):
    assert answer(reply(503, b"down")) == Failed("a1", "HTTP 503: down", "503")
    assert answer(reply(504, b"")).unknown
    assert answer(reply(404), accept=(404,)).outputs["t_status"] == 404
    assert answer(reply(307, b"", {"Location": "/elsewhere"})).code == "307"
    assert answer(reply(200, b"x" * 5000), method="HEAD", body=None).outputs["t_response"] is None
    assert answer(reply(500, b"x" * 5000)).code == "500"


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        ("120", 120),
        ("9" * 5000, 365 * 86400),
        ("Mon, 07 Jan 2030 00:02:00 GMT", 120),
        ("Mon Jan  7 00:02:00 2030", 120),
        ("Sun, 06 Jan 2030 00:00:00 GMT", 0),
        ("soon", None),
        ("-5", None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_retry_after(answer, written, seconds):
    outcome = answer(reply(429, b"", {"Retry-After": written, "Date": "Mon, 07 Jan 2030 00:00:00 GMT"}))
    assert outcome.retry_after == (None if seconds is None else timedelta(seconds=seconds))


@pytest.mark.parametrize(
    "act",
    [
        drop,
        raw(b"nonsense\r\n"),
        raw(OK),
        raw(OK + b"Content-Ty"),
        raw(OK + b"Content-Length: 10\r\n\r\n"),
        raw(OK + b"Content-Length: 10\r\n\r\n12345"),
        raw(OK + b"Transfer-Encoding: chunked\r\n\r\n3\r\n[1]\r\n"),
        raw(OK + b'Content-Type: application/json\r\n\r\n{"a": '),
        raw(OK + b"Transfer-Encoding: chunked\r\n\r\n01\r\na\r\n0"),
        raw(OK + b"Transfer-Encoding: gzip, chunked\r\n\r\n1\r\na\r\n0\r\n\r\n"),
        raw(b"HTTP/1.1 103 Early Hints\r\n\r\n"),
        raw(b"HTTP/1.1 101 Switching Protocols\r\n\r\n"),
        reset(OK + b"\r\n1,2"),
        raw(OK + b"\r\nZo\xc3"),
        raw(OK + b"Content-Encoding: gzip\r\n\r\n"),
        raw(CLOSING_JSON),
        raw(CLOSING_JSON + b'{"city": "K\xf6ln", '),
        raw(CLOSING_JSON + b"[1]\n[2"),
        raw(CLOSING_XML + b"<a><b>1</b>"),
        reply(200, b'{"a": ', JSON),
        reply(200, b'{"a": NaN}', JSON),
        reply(200, b"[1e99999999999999999999]", JSON),
        reply(200, b"[" * 200 + b"]" * 200, JSON),
        reply(200, b"x" * 1001),
        drip(OK + b"\r\n", b"x" * 100_000),
        reply(200, gzip.compress(b"x" * 500_000), GZIP),
        reply(200, gzip.compress(b"12345")[:-8], GZIP),
        reply(200, zlib.compress(b"12345")[:-4], {"Content-Encoding": "deflate"}),
        reply(200, b"12345", {"Content-Encoding": "br"}),
    ],
)
def test_an_unusable_reply_is_an_unknown_outcome(answer, act):
    outcome = answer(act)
    assert (type(outcome), outcome.code) == (Lost, "reply_lost")


@pytest.mark.parametrize("act", [hang, drip(OK + b"X-Slow: "), drip(OK + b"Content-Length: 1000\r\n\r\n")])
@pytest.mark.parametrize("secure", [False, True])
def test_the_timeout_covers_the_whole_exchange(enter, performer, authority, act, secure):
    server, send = (
        enter(ScriptedHttp(reply(), act, tls=authority.server_context() if secure else None)),
        performer(),
    )
    send(webhook_call(server.url))
    outcome = send(webhook_call(server.url, timeout=0.2))
    assert (type(outcome), outcome.code) == (Lost, "timeout")


def test_an_early_refusal_of_a_large_body_is_read(enter, performer, monkeypatch):
    def refuse(exchange):
        exchange.close_connection = True
        exchange.reply(413, b"too large", {})

    monkeypatch.setattr("wfcore_adapters.loopback.HttpExchange.do_POST", refuse)
    assert performer()(webhook_call(enter(ScriptedHttp()).url, body="x" * 15_000_000)).code == "413"


def test_nothing_sent_is_a_plain_failure(enter, performer, authority, closed_port):
    misnamed = enter(ScriptedHttp(tls=authority.server_context("other.test")))
    for url, cause in [(f"http://127.0.0.1:{closed_port}", "refused"), (misnamed.url, "certificate")]:
        outcome = performer()(webhook_call(url))
        assert (type(outcome), outcome.code, outcome.unknown) == (Failed, "unreachable", False)
        assert cause in outcome.message
    assert misnamed.requests == []


def test_an_unknown_authority_is_refused(enter, performer, authority, monkeypatch):
    server = enter(ScriptedHttp(tls=authority.server_context()))
    assert isinstance(performer()(webhook_call(server.url)), Succeeded)
    monkeypatch.delenv("SSL_CERT_FILE")
    assert performer()(webhook_call(server.url)).code == "unreachable"


@pytest.mark.parametrize(
    ("changes", "code", "words"),
    [
        ({"base": "NOPE"}, "configuration", "NOPE is missing"),
        ({"base": "BAD"}, "configuration", "BAD is not a usable URL"),
        ({"sign": "BAD"}, "configuration", "whsec_"),
        ({"headers": (Header("A", "", "LINES"),)}, "configuration", "line break"),
        ({"headers": (Header("A", "x\r\n B: y"),)}, "bad_request", "header 'A'"),
        ({"body": "\ud800"}, "bad_request", "surrogate"),
        ({"url": "ftp://ann:hunter2@127.0.0.1/"}, "bad_request", "http://"),
    ],
)
def test_a_request_that_cannot_be_made(enter, performer, changes, code, words):
    server = enter(ScriptedHttp())
    settings = {"BAD": "http://ann:hunter2/x@127.0.0.1", "LINES": "hunter2\nmore"}
    outcome = performer(settings)(webhook_call(**{"url": server.url, **changes}))
    assert (outcome.code, server.connections_accepted) == (code, 0)
    assert words in outcome.message
    assert "hunter2" not in outcome.message


@pytest.mark.parametrize("status", [200, 401])
def test_echoed_secrets_are_masked(enter, performer, status):
    basic = base64.b64encode(b"admin:pa/ss word").decode()
    leaks = ["tok-é-123", "pa/ss word", "pa%2Fss%20word", basic, "query-key", "inner-pass", "cookie-value"]

    def echo(request, exchange):
        data = {"padding": "x" * 5000, "seen": [*leaks, dict(request.headers)], "role": "admin", "version": 2}
        reply(status, data)(request, exchange)

    server = enter(ScriptedHttp(echo))
    settings = {
        "URL": server.url.replace("//", "//admin:pa%2Fss%20word@") + "?api_key=query-key&version=2",
        "A": "Bearer tok-é-123",
        "B": base64.b64encode(b"bob:inner-pass").decode(),
        "C": "session=cookie-value; theme=dark",
    }
    headers = Header("X-A", "", "A"), Header("X-B", "Basic", "B"), Header("Cookie", "", "C")
    outcome = performer(settings)(webhook_call("", base="URL", headers=headers))
    assert [leak for leak in [*leaks, settings["B"], "tok-"] if leak in repr(outcome)] == []
    if status == 200:
        assert (outcome.outputs["t_response"]["role"], outcome.outputs["t_response"]["version"]) == (
            "admin",
            2,
        )


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"])
def test_the_guard_refuses_loopback_however_it_is_spelled(enter, performer, host):
    server = enter(ScriptedHttp())
    outcome = performer()(webhook_call(f"http://{host}:{server.port}", guarded=True))
    assert (outcome.code, server.connections_accepted) == ("unreachable", 0)
    assert "allow_hosts" in outcome.message


def test_a_kept_connection_does_not_bypass_the_guard(enter, performer):
    server, send = enter(ScriptedHttp()), performer()
    assert isinstance(send(webhook_call(server.url)), Succeeded)
    assert send(webhook_call(server.url, guarded=True)).code == "unreachable"
    assert isinstance(performer(allow_hosts=["127.0.0.1"])(webhook_call(server.url, guarded=True)), Succeeded)
    assert len(server.requests) == 2


@pytest.fixture
def patient(monkeypatch):
    """Keeps a busy machine from ageing a connection out in the middle of a test."""
    monkeypatch.setattr("wfcore_adapters.performers.webhook.client._IDLE_SECONDS", 60)


@pytest.mark.parametrize("secure", [False, True])
def test_connections_are_reused_and_dead_ones_replaced(enter, performer, authority, patient, secure):
    server, send = enter(ScriptedHttp(tls=authority.server_context() if secure else None)), performer()
    outcomes = [send(webhook_call(server.url)) for _ in range(3)]
    assert server.connections_accepted == 1
    server.drop_connections()
    outcomes.append(send(webhook_call(server.url)))
    assert [type(outcome) for outcome in outcomes] == [Succeeded] * 4
    assert (server.connections_accepted, len(server.requests)) == (2, 4)


def test_a_server_that_closes_unannounced_causes_no_unknown_outcome(enter, performer, monkeypatch):
    monkeypatch.setattr("wfcore_adapters.performers.webhook.client._PROBATION_SECONDS", 10)
    server, send = enter(ScriptedHttp(raw(OK + b"Content-Length: 0\r\n\r\n"))), performer()
    assert {type(send(webhook_call(server.url))) for _ in range(30)} == {Succeeded}


def test_a_request_on_a_kept_connection_is_never_sent_again(enter, performer):
    server, send = enter(ScriptedHttp(reply(), drop, reply())), performer()
    send(webhook_call(server.url))
    assert send(webhook_call(server.url)).code == "reply_lost"
    assert len(server.requests) == 2


def test_threads_get_their_own_replies(enter, performer):
    server = enter(ScriptedHttp(lambda request, exchange: reply(200, request.json)(request, exchange)))
    with ThreadPoolExecutor(8) as threads:
        outcomes = threads.map(performer(), [webhook_call(server.url, body=str(n)) for n in range(200)])
        assert [outcome.outputs["t_response"] for outcome in outcomes] == list(range(200))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_opens_its_own_connection(enter, performer, patient):
    server, send = enter(ScriptedHttp()), performer()
    send(webhook_call(server.url))
    if (child := os.fork()) == 0:
        try:
            send(webhook_call(server.url))
            send.close()
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    send(webhook_call(server.url))
    assert (server.connections_accepted, len(server.requests)) == (2, 3)

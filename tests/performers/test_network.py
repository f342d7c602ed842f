"""Webhooks through a proxy, and with a company's own certificates."""

import base64
import os
import socket
import ssl
import subprocess
import sys
from contextlib import closing

import pytest
from cryptography.hazmat.primitives import serialization

from support.actions import webhook_call
from support.engines import call, everything_stored, raising
from support.servers import Authority, ScriptedHttp, TunnelProxy, drop, reply
from wfcore import Failed, Lost, Succeeded
from wfcore_adapters import ConfigurationError, Engine
from wfcore_adapters.performers import addresses
from wfcore_adapters.performers.network import Network
from wfcore_adapters.performers.webhook import WebhookPerformer

HOOK = '<task type="webhook" id="hook"><url base="ERP_URL">/orders</url></task>'


@pytest.fixture
def company(tmp_path):
    """An authority that the system does not know."""
    (tmp_path / "company").mkdir()
    return Authority(tmp_path / "company")


@pytest.fixture
def identity(company, tmp_path):
    issued = company.issue("worker.example.org")
    files = {"client_cert": str(tmp_path / "cert.pem"), "client_key": str(tmp_path / "key.pem")}
    issued.cert_chain_pems[0].write_to_path(files["client_cert"])
    issued.private_key_pem.write_to_path(files["client_key"])
    return files


@pytest.fixture
def performer(enter):
    def make(allow_hosts=(), **network):
        return enter(closing(WebhookPerformer({}, allow_hosts, network=Network(**network))))

    return make


@pytest.fixture
def proxy(enter):
    return enter(TunnelProxy())


def named(server):
    return server.url.replace("127.0.0.1", "localhost")


def place(url):
    return url.partition("//")[2]


def assert_never_sent(outcome, cause, code="unreachable"):
    assert (type(outcome), outcome.code, outcome.unknown) == (Failed, code, False), outcome
    assert cause in outcome.message


@pytest.mark.parametrize("secure", [False, True])
def test_the_proxy_gets_the_name_and_the_login_and_the_target_neither(
    enter, performer, proxy, company, secure
):
    server = enter(ScriptedHttp(tls=(secure and company.server_context("localhost")) or None))
    perform = performer(proxy=proxy.url.replace("//", "//ann:p%40ss@"), ca_bundle=company.file)
    assert type(perform(webhook_call(named(server) + "/a"))) is Succeeded
    assert proxy.targets == [place(named(server))]
    assert proxy.logins == ["Basic " + base64.b64encode(b"ann:p@ss").decode()]
    [request] = server.requests
    assert (request.path, "proxy-authorization" in request.headers) == ("/a", False)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (b"HTTP/1.1 407 No ann:secret\r\nContent-Length: 5\r\n\r\n", "gave no tunnel: it answered HTTP 407"),
        (b"HTTP/1.1 504 Timeout\r\n\r\n", "it answered HTTP 504"),
        (b"ann:secret\r\n", "not valid HTTP"),
        (b"HTTP/1.1 200 OK\r\n", "timed out"),
        (b"", "timed out"),
    ],
)
def test_without_a_tunnel_nothing_was_sent(enter, performer, closed_port, answer, cause):
    perform = performer(proxy=enter(TunnelProxy(answer)).url)
    timeout = 0.2 if cause == "timed out" else 60
    outcome = perform(webhook_call(f"http://127.0.0.1:{closed_port}", timeout=timeout))
    assert_never_sent(outcome, cause)
    assert "secret" not in outcome.message


def test_never_sent_is_told_from_no_answer(enter, performer, proxy, closed_port):
    server, nowhere = enter(ScriptedHttp(drop)), f"http://127.0.0.1:{closed_port}"
    assert_never_sent(performer(proxy=nowhere)(webhook_call(server.url)), f"the proxy {place(nowhere)}")
    assert_never_sent(performer(proxy=proxy.url)(webhook_call(nowhere)), "HTTP 502")
    assert server.requests == []
    assert type(performer(proxy=proxy.url)(webhook_call(server.url))) is Lost
    assert len(server.requests) == 1


def test_a_guarded_url_tunnels_to_the_address_that_was_checked(enter, performer, proxy, company):
    server = enter(ScriptedHttp(tls=company.server_context("localhost")))
    guarded, network = (
        webhook_call(named(server), guarded=True),
        {"proxy": proxy.url, "ca_bundle": company.file},
    )
    assert_never_sent(performer(**network)(guarded), "neither a public address nor in allow_hosts")
    assert proxy.targets == []
    assert type(performer(["127.0.0.1"], **network)(guarded)) is Succeeded
    assert (proxy.targets, server.requests[0].headers["host"]) == ([place(server.url)], place(named(server)))


def test_a_guarded_name_that_only_the_proxy_could_resolve_is_refused(
    performer, proxy, closed_port, monkeypatch
):
    def resolve(host, *arguments, known=socket.getaddrinfo, **options):
        if host == "localhost":
            raise socket.gaierror("Name or service not known")
        return known(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    guarded = webhook_call(f"http://localhost:{closed_port}", guarded=True)
    assert_never_sent(performer(["localhost"], proxy=proxy.url)(guarded), "not known")
    assert proxy.targets == []


def test_no_proxy_names_what_is_reached_directly(enter, performer, proxy):
    network = Network("http://127.0.0.1:3128", ".corp.example, erp.example:8443,10.0.0.0/8 ::1,")
    direct = [
        ("corp.example", 80),
        ("a.b.corp.example.", 80),
        ("erp.example", 8443),
        ("10.1.2.3", 80),
        ("::1", 80),
    ]
    others = [("notcorp.example", 80), ("erp.example", 443), ("11.1.2.3", 80), ("a.10.1.2.3.example", 80)]
    assert [each for each in direct + others if network.proxy_for(*each)] == others
    outcome = performer(proxy=proxy.url, no_proxy="127.0.0.1")(webhook_call(enter(ScriptedHttp()).url))
    assert (type(outcome), proxy.targets) == (Succeeded, [])


def test_a_bundle_adds_to_the_systems_authorities(enter, performer, company, authority):
    own, public = (enter(ScriptedHttp(tls=each.server_context())) for each in (company, authority))
    assert_never_sent(performer()(webhook_call(own.url)), "certificate verify failed")
    perform = performer(ca_bundle=company.file)
    assert [type(perform(webhook_call(each.url))) for each in (own, public)] == [Succeeded] * 2


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_refused_client_certificate_means_never_sent(
    enter, performer, company, authority, identity, version
):
    def server_for(clients):
        context = authority.server_context(clients=clients)
        context.maximum_version = version
        return enter(ScriptedHttp(tls=context))

    ours, theirs = server_for(company), server_for(authority)
    assert_never_sent(performer()(webhook_call(ours.url)), "")
    assert_never_sent(performer(**identity)(webhook_call(theirs.url, body="x" * 1_000_000)), "")
    assert type(performer(**identity)(webhook_call(ours.url))) is Succeeded
    assert (len(ours.requests), theirs.requests) == (1, [])


def test_a_host_from_the_context_gets_the_certificate_only_if_listed(
    enter, performer, company, authority, identity, monkeypatch
):
    monkeypatch.setattr(addresses, "is_public", lambda address: address == "127.0.0.1")
    server = enter(ScriptedHttp(tls=authority.server_context(clients=company)))
    guarded = webhook_call(server.url, guarded=True)
    assert_never_sent(performer(**identity)(guarded), "")
    assert type(performer(["127.0.0.1"], **identity)(guarded)) is Succeeded


def test_an_unusable_key_is_named_and_its_replacement_is_read(
    enter, performer, company, authority, identity, tmp_path
):
    server = enter(
        ScriptedHttp(reply(headers={"Connection": "close"}), tls=authority.server_context(clients=company))
    )
    perform, file = performer(**identity), tmp_path / "key.pem"
    good = file.read_bytes()
    encrypted = serialization.load_pem_private_key(good, None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"x"),
    )
    for second, (key, cause) in enumerate(
        [(good, ""), (encrypted, "is encrypted"), (b"?", str(file)), (good, "")]
    ):
        file.write_bytes(key)
        os.utime(file, (second, second))
        outcome = perform(webhook_call(server.url))
        if cause:
            assert_never_sent(outcome, cause, "configuration")
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"proxy": "https://ann:s3cret@localhost"}, "Write http://"),
        ({"proxy": "ann:s3cret@localhost:3128"}, "Write http://"),
        ({"proxy": "http://ann:s3cret/x@localhost"}, "percent-encoded"),
        ({"proxy": {"https": "s3cret"}}, "proxy must be text"),
        ({"no_proxy": "a/b"}, "no_proxy: 'a/b'"),
        ({"ca_bundle": "missing.pem"}, "WFCORE_CA_BUNDLE"),
        ({"client_cert": "-----BEGIN s3cret"}, "path of an existing PEM file"),
        ({"client_key": __file__}, "needs `client_cert`"),
    ],
)
def test_a_bad_keyword_is_named_without_its_secret(options, cause):
    with pytest.raises(ConfigurationError, match=cause) as raised:
        Engine("sqlite:///:memory:", **options)
    assert "s3cret" not in str(raised.value)


def test_the_proxys_password_is_masked_in_a_handlers_error(proxy):
    url = proxy.url.replace("//", "//svc-user:s3%2Fcret@")
    handlers = {"work": raising(OSError(f"tried {url} and s3/cret"))}
    with Engine("sqlite:///:memory:", workflows=call(), handlers=handlers, proxy=url) as engine:
        engine.start("a")
        engine.run_due()
        assert ("tried" in (stored := everything_stored(engine)), "cret" in stored) == (True, False)


def test_the_usual_variables_change_no_route(enter, proxy, monkeypatch):
    for name in ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"):
        monkeypatch.setenv(name, proxy.url)
    server = enter(ScriptedHttp())
    with Engine("sqlite:///:memory:", workflows=HOOK, settings={"ERP_URL": server.url}) as engine:
        engine.start("hook")
        engine.run_due()
    assert (len(server.requests), proxy.targets) == (1, [])


def test_the_command_line_takes_them_from_the_environment(enter, proxy, company, identity, tmp_path):
    def wfcore(*arguments, **changes):
        command = [sys.executable, "-m", "wfcore_adapters", *arguments]
        env = os.environ | {f"WFCORE_{name.upper()}": value for name, value in (network | changes).items()}
        return subprocess.run(command, cwd=tmp_path, env=env | {"ERP_URL": server.url}, capture_output=True)

    server = enter(ScriptedHttp(tls=company.server_context(clients=company)))
    network = {"proxy": proxy.url, "ca_bundle": company.file, **identity}
    (tmp_path / "hook.xml").write_text(HOOK)
    assert wfcore("start", "hook.xml", proxy="?", client_cert="missing.pem").returncode == 0
    assert b"WFCORE_PROXY" in wfcore("cron-resume", proxy="?").stderr
    assert wfcore("cron-resume").returncode == 0
    assert (len(server.requests), proxy.targets) == (1, [place(server.url)])

import http.client
import smtplib

import pytest

from wfcore_adapters.loopback import HttpServer, SmtpServer


def test_http_answers_records_and_ends_its_connections():
    with HttpServer(lambda request: (201, {"got": request.json})) as server:
        client = http.client.HTTPConnection(server.url.removeprefix("http://"))
        for number in "12":
            client.request("PUT", "/orders?a=1", number)
            response = client.getresponse()
            assert (response.status, response.read().decode()) == (201, f'{{"got": {number}}}')
    assert [(each.method, each.path) for each in server.requests] == [("PUT", "/orders?a=1")] * 2
    assert server.connections_accepted == 1
    assert client.sock.recv(1) == b""
    client.close()


def test_smtp_records_and_ends_its_connections():
    with SmtpServer() as server:
        client = smtplib.SMTP("127.0.0.1", server.port, "test")
        client.sendmail("a@example.org", ["b@example.org"], "Subject: Hi\n\n.dot\n")
    assert [(each["Subject"], each.get_content()) for each in server.messages] == [("Hi", ".dot\n")]
    with pytest.raises(smtplib.SMTPServerDisconnected):
        client.noop()

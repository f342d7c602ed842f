import socket
from contextlib import ExitStack

import pytest

from support.servers import Authority


@pytest.fixture
def enter():
    """Enters a context manager until the test ends."""
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def authority(tmp_path, monkeypatch):
    trusted = Authority(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", trusted.file)
    return trusted


@pytest.fixture
def closed_port(enter):
    """A port that is ours, and on which nothing listens."""
    sock = enter(socket.socket())
    sock.bind(("127.0.0.1", 0))
    return sock.getsockname()[1]

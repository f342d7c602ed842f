"""A connection through a proxy.

Plain HTTP is tunnelled too. A proxy that forwards a request answers for its target, and its error would not say
whether the request got there.
"""

import http.client
from collections.abc import Callable

from wfcore_adapters.performers.credentials import base64_text
from wfcore_adapters.performers.network import ProxyUrl
from wfcore_adapters.performers.sockets import TimedSocket, connect, first_to_connect, resolve
from wfcore_adapters.performers.webhook.reply import FinalResponse


def tunnel(
    proxy: ProxyUrl, host: str, port: int, deadline: float, permits: Callable[[str], bool] | None
) -> TimedSocket:
    """Raises `OSError`. With `permits`, the proxy is given the address that was checked, and never the name."""
    targets = [host] if permits is None else [str(each[4][0]) for each in resolve(host, port, permits)]
    return first_to_connect(targets, deadline, lambda target, until: _open(proxy, target, port, until))


def _open(proxy: ProxyUrl, host: str, port: int, until: float) -> TimedSocket:
    sock = None
    try:
        sock = connect(proxy.host, proxy.port, until)
        _ask(sock, proxy, f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
    except (OSError, http.client.HTTPException) as error:
        if sock is not None:
            sock.close()
        # http.client's texts quote the proxy, which may quote the login.
        cause = error if isinstance(error, OSError) else "its reply is not valid HTTP"
        raise OSError(f"the proxy {proxy.host}:{proxy.port} gave no tunnel: {cause}") from None
    return sock


def _ask(sock: TimedSocket, proxy: ProxyUrl, authority: str) -> None:
    lines = [f"CONNECT {authority} HTTP/1.1", f"Host: {authority}", "User-Agent: wfcore"]
    if proxy.user or proxy.password:
        lines.append(f"Proxy-Authorization: Basic {base64_text(f'{proxy.user}:{proxy.password}')}")
    sock.sendall("\r\n".join([*lines, "", ""]).encode())
    # In HTTP and TLS the client speaks first, so this cannot read ahead into the tunnel.
    with FinalResponse(sock, method="CONNECT") as response:
        response.begin()
    if not 200 <= response.status < 300:
        raise OSError(f"it answered HTTP {response.status}")
    if sock.ended:
        raise OSError("it closed the connection")

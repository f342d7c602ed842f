"""How webhooks leave a company's network: the proxy, and the files for TLS. Nothing here connects."""

import os
from urllib.parse import unquote, urlsplit

from attrs import field, frozen

from wfcore_adapters.errors import ConfigurationError
from wfcore_adapters.performers.addresses import HostList, ascii_host


@frozen
class ProxyUrl:
    host: str
    port: int
    user: str = field(repr=False)
    password: str = field(repr=False)


def parse_proxy_url(text: str) -> ProxyUrl:
    """Raises `ConfigurationError`, showing no part of the URL: in a malformed one, any may be the password."""
    try:
        text.encode()  # Refuses the lone surrogates that stand for an environment's undecodable bytes.
        url = urlsplit(text.strip())
        if url.scheme == "http" and not (url.path.strip("/") or url.query or url.fragment):
            login = unquote(url.username or ""), unquote(url.password or "")
            return ProxyUrl(ascii_host(url.hostname or ""), url.port or 80, *login)
    except ValueError:
        pass
    raise ConfigurationError(
        "the proxy's URL (`proxy`, WFCORE_PROXY) is malformed. Write http://user:password@host:3128, also for "
        "https targets, with any of / ? # [ ] % in the login percent-encoded"
    )


class Network:
    """Raises `ConfigurationError`."""

    def __init__(
        self,
        proxy: str | None = None,
        no_proxy: str | None = None,
        ca_bundle: str | None = None,
        client_cert: str | None = None,
        client_key: str | None = None,
    ) -> None:
        self.proxy = parse_proxy_url(proxy) if proxy else None
        entries = (no_proxy or "").replace(",", " ").split()
        self._direct = HostList([entry.removeprefix("*.").removeprefix(".") for entry in entries], "no_proxy")
        self.ca_bundle = _file(ca_bundle, "ca_bundle")
        self.client_cert = _file(client_cert, "client_cert")
        self.client_key = _file(client_key, "client_key")
        if client_key and not client_cert:
            raise ConfigurationError("`client_key` needs `client_cert` (WFCORE_CLIENT_CERT) too")

    def proxy_for(self, host: str, port: int) -> ProxyUrl | None:
        """A name in `no_proxy` also stands for the names below it."""
        labels = host.split(".")
        domains = (".".join(labels[first:]) for first in range(len(labels)))
        return None if any(self._direct.has(domain, port) for domain in domains) else self.proxy


def _file(path: str | None, name: str) -> str | None:
    """The message leaves the path out, since it may be a key that was given in its place."""
    if path and not os.path.isfile(path):
        raise ConfigurationError(f"`{name}` (WFCORE_{name.upper()}) must be the path of an existing PEM file")
    return os.path.abspath(path) if path else None

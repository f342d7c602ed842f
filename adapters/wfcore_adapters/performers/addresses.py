"""Host names, mailboxes, and which addresses a URL from the context may reach. Nothing here connects."""

import re
import unicodedata
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from attrs import frozen

from wfcore_adapters.errors import ConfigurationError

_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
# `is_global` is wrong about these in some Python versions.
_NOT_PUBLIC = [ip_network(text) for text in ("192.0.0.0/24", "192.88.99.0/24", "2002::/16", "3fff::/20")]
_HOST_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}\.?")
# Python's codec follows IDNA 2003, which would turn straße.de into strasse.de: another owner's domain.
_DEVIATIONS = frozenset("ßς\u200c\u200d")
_LOCAL_PART = re.compile(r'[^\s\x00-\x1f\x7f"(),:;<>@\[\\\]]+|"(?:[ !#-\[\]-~]|\\[ -~])*"')


def is_public(address: str) -> bool:
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        if ip.ipv4_mapped or ip in _NAT64:
            return is_public(str(IPv4Address(ip.packed[-4:])))
        if ip not in _GLOBAL_UNICAST:
            return False
    return ip.is_global and not ip.is_multicast and not any(ip in network for network in _NOT_PUBLIC)


def ascii_host(host: str) -> str:
    """The name as DNS knows it, or an IP address. Raises `ValueError`."""
    if ":" in host:
        return str(IPv6Address(host))
    name = host.lower()
    if not name.isascii():
        labels = unicodedata.normalize("NFC", name).split(".")
        name = b".".join(map(_ascii_label, labels)).decode()
    if not _HOST_NAME.fullmatch(name):
        raise ValueError("not a host name")
    return name


def _ascii_label(label: str) -> bytes:
    return b"xn--" + label.encode("punycode") if _DEVIATIONS.intersection(label) else label.encode("idna")


class HostList:
    """Names or addresses, with a port or not, and networks. `keyword` is where they were given."""

    def __init__(self, entries: Sequence[str], keyword: str) -> None:
        self._networks: list[IPv4Network | IPv6Network] = []
        self._hosts: set[tuple[str, int | None]] = set()
        for entry in [entries] if isinstance(entries, str) else entries:
            try:
                self._add(entry.strip())
            except (AttributeError, ValueError):
                forms = "erp.internal, erp.internal:8443, 10.0.0.7 or 10.0.0.0/8"
                raise ConfigurationError(f"{keyword}: {entry!r} is not of a form such as {forms}") from None

    def _add(self, entry: str) -> None:
        try:
            self._networks.append(ip_network(entry.strip("[]"), strict=False))
        except ValueError:
            host, port = entry.rsplit(":", 1) if ":" in entry else (entry, None)
            self._hosts.add((ascii_host(host.strip("[]")).rstrip("."), None if port is None else int(port)))

    def has(self, host: str, port: int) -> bool:
        """`host` is a name, which is not resolved, or an address."""
        if any((host.rstrip("."), listed) in self._hosts for listed in (port, None)):
            return True
        try:
            return any(ip_address(host) in network for network in self._networks)
        except ValueError:
            return False


class AddressGuard(HostList):
    """Permits public addresses and `allow_hosts`."""

    def __init__(self, allow_hosts: Sequence[str]) -> None:
        super().__init__(allow_hosts, "allow_hosts")

    def permits(self, host: str, port: int, address: str) -> bool:
        """`address` is what `host` resolved to."""
        return self.has(host, port) or self.has(address, port) or is_public(address)


@frozen
class Mailbox:
    """`address` is ready for the wire: its domain is ASCII. `written` is the same as it was given."""

    name: str
    address: str
    written: str


def parse_mailbox(text: str) -> Mailbox:
    """Reads `ann@example.org` or `Ann <ann@example.org>`. Raises `ValueError`.

    The standard parser is of no use here: it splits `Doe, Ann <…>` in two and repairs what it cannot read.
    """
    name, written = "", text.strip()
    if written.endswith(">") and "<" in written:
        name, written = (part.strip() for part in written[:-1].rsplit("<", 1))
    if len(name) > 1 and name[0] == name[-1] == '"':
        name = re.sub(r"\\(.)", r"\1", name[1:-1])
    local, _, domain = written.rpartition("@")
    try:
        if _LOCAL_PART.fullmatch(local) and len(written.encode()) <= 254 and ":" not in domain:
            return Mailbox(name, f"{local}@{ascii_host(domain)}", written)
    except ValueError:
        pass
    raise ValueError(f"{text!r} is not a mail address such as ann@example.org or Ann <ann@example.org>")

"""Pure functions: nothing here resolves a name or connects."""

import pytest

from wfcore_adapters.errors import ConfigurationError
from wfcore_adapters.performers.addresses import AddressGuard, ascii_host, is_public, parse_mailbox


def test_public_addresses():
    public = "93.184.216.34 2606:2800:220:1::1 ::ffff:93.184.216.34 64:ff9b::5db8:d822"
    others = """0.0.0.0 10.0.0.1 100.64.0.1 127.0.0.1 169.254.0.1 172.16.0.1 192.0.0.100 192.168.0.1
        198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1
        2001::1 2002:a00:1:: fc00::1 fe80::1%eth0 fec0::1 ff0e::1"""
    assert [address for address in f"{public} {others}".split() if is_public(address)] == public.split()


@pytest.mark.parametrize(
    ("entry", "permitted"),
    [
        *[(entry, True) for entry in ["ERP.internal", "erp.internal:8443", "10.0.0.7", "10.0.0.7:8443"]],
        ("10.0.0.0/8", True),
        *[(entry, False) for entry in ["internal", "erp.internal:80", "10.0.0.8", "::1", "[::1]:8443"]],
    ],
)
def test_allow_hosts(entry, permitted):
    assert AddressGuard([entry]).permits("erp.internal", 8443, "10.0.0.7") is permitted


@pytest.mark.parametrize("entry", ["", "https://erp.internal", "*.internal", "10.0.0.0/99"])
def test_a_malformed_allowed_host_is_refused(entry):
    with pytest.raises(ConfigurationError, match="allow_hosts"):
        AddressGuard([entry])


def test_international_domains_keep_their_owner():
    assert ascii_host("Bücher.example") == "xn--bcher-kva.example"
    assert ascii_host("straße.example") == "xn--strae-oqa.example"


@pytest.mark.parametrize(
    ("text", "name", "address"),
    [
        (" ann+x@Example.org ", "", "ann+x@example.org"),
        ("Doe, Ann <ann@example.org>", "Doe, Ann", "ann@example.org"),
        ('"Ann \\"A\\" <x>" <"a b"@example.org>', 'Ann "A" <x>', '"a b"@example.org'),
    ],
)
def test_mailboxes(text, name, address):
    mailbox = parse_mailbox(text)
    assert (mailbox.name, mailbox.address) == (name, address)


@pytest.mark.parametrize(
    "text", ["", "ann", "ann@", "a@x.org, b@x.org", "a\r\nb@x.org", "\ud800@x.org", "a@x y"]
)
def test_what_is_no_mailbox(text):
    with pytest.raises(ValueError, match="is not a mail address"):
        parse_mailbox(text)

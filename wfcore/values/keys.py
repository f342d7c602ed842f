"""The keys by which a message finds its wait, and a queue tells its tenants apart."""

import re
from hashlib import blake2b

from wfcore.values import Value, kind_of
from wfcore.values.masking import texts_in

LONGEST_KEY = 500
_FINGERPRINT = re.compile("#[0-9a-f]{24}")


def key_text(key: Value) -> str:
    """So 7 and "7" are one key. Raises `ValueError`, which does not show it."""
    if key is None or isinstance(key, bool | list | dict):
        raise ValueError(f"a key must be text or a number, not {kind_of(key)}")
    text = next(texts_in(key))
    if not text.strip():
        raise ValueError("a key must not be empty")
    if len(text) > LONGEST_KEY:
        raise ValueError(f"a key must have at most {LONGEST_KEY} characters")
    return text


def fingerprint(key: str) -> str:
    """Stands for the key without showing it."""
    return "#" + blake2b(key.encode(errors="surrogatepass"), digest_size=12).hexdigest()


def identity(shown: str) -> str:
    """The same for a key in clear and for its fingerprint."""
    return shown if _FINGERPRINT.fullmatch(shown) else fingerprint(shown)


def as_shown(key: str, *, sensitive: bool) -> str:
    """A key that looks like a fingerprint is hidden too, or it could pass for another."""
    return fingerprint(key) if sensitive or _FINGERPRINT.fullmatch(key) else key

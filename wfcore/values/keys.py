"""The keys by which a message finds its wait."""

from wfcore.values import Value, kind_of
from wfcore.values.masking import texts_in

LONGEST_KEY = 500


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

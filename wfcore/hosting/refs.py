"""Which refs someone may mean by what they typed. A ref's kind is how it begins: `order:` or `INV-`."""

import re
from collections.abc import Iterable

_KIND = re.compile(r"[^:]*:|\D*(?=\d)", re.ASCII)
_SEPARATORS = " :#-_/"
_PAST_COLON, _PAST_DIGITS = ";", ":"


def kind_of_ref(ref: str) -> tuple[str, str]:
    """Also the least text that sorts after the refs which are like it, where the next kind may begin."""
    if (found := _KIND.match(ref)) is None:
        return "", ref + "\x01"
    kind = found[0]
    return kind, kind[:-1] + _PAST_COLON if kind.endswith(":") else kind + _PAST_DIGITS


def refs_meant(typed: str, kinds: Iterable[str]) -> list[str]:
    """The text under each kind, whether or not it begins with that kind in some spelling."""
    typed = typed.strip()
    refs = {typed}
    for kind in {"", *kinds}:
        word, rests = kind.rstrip(_SEPARATORS), [typed.lstrip("# ")]
        if word and rests[0][: len(word)].lower() == word.lower():
            rests.append(rests[0][len(word) :].lstrip(_SEPARATORS))
        refs.update(kind + each for rest in rests if rest for each in (rest, rest.lower(), rest.upper()))
    return sorted(refs)

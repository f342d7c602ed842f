"""Names that are so close that one must be a slip for the other. That is enough to refuse, so it is narrow."""

import re
from collections.abc import Iterable

_LONGEST = 60
_SLIPS_OF_ID = frozenset({"i", "di", "idd", "iid"})
_ENDINGS = "sdrny"  # As in `lines`, `charged`, `payer`, `taken` and `county`.


class Spellings:
    """Finds a near miss among any number of names, in a time that does not grow with them."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_rest: dict[str, list[str]] = {}
        for name in sorted(names):
            for rest in _rests(name):
                self._by_rest.setdefault(rest, []).append(name)

    def meant_by(self, written: str) -> str | None:
        candidates = (name for rest in _rests(written) for name in self._by_rest.get(rest, ())[:50])
        return next((name for name in candidates if is_near_miss(written, name)), None)


def _letters(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "").replace(" ", "")


def _rests(name: str) -> list[str]:
    """Its letters, and those without each one."""
    letters = _letters(name) if len(name) <= _LONGEST else ""
    return [letters, *(letters[:at] + letters[at + 1 :] for at, each in enumerate(letters) if each.isalpha())]


def is_near_miss(written: str, known: str) -> bool:
    """`dryrun`, `emial`, `amout` and `custumer` are. `lines`, `line2`, `mail` and `height` have their own sense."""
    if _letters(written) == _letters(known):
        return written != known and bool(_letters(known))
    words = [re.split("[_. -]", name.lower()) for name in (written, known)]
    differing = [pair for pair in zip(*words, strict=False) if pair[0] != pair[1]]
    if len(words[0]) != len(words[1]) or len(differing) != 1:
        return False
    if len(words[0]) > 1 and "id" in differing[0]:  # It is too short for the rule, and ends so many names.
        return not _SLIPS_OF_ID.isdisjoint(differing[0])
    return _is_slip(*sorted(differing[0], key=len))


def _is_slip(short: str, long: str) -> bool:
    at = next((at for at, letter in enumerate(short) if letter != long[at]), len(short))
    if not (long[at].isalpha() and len(long) >= 3):
        return False
    if len(short) < len(long):
        is_ending = at == len(short) and long[at] in _ENDINGS and not short.endswith(long[at])
        return len(long) >= 4 and (at > 0 or len(long) > 5) and short[at:] == long[at + 1 :] and not is_ending
    if short[at + 1 :] == long[at + 1 :]:
        return len(long) >= 6 and 0 < at < len(long) - 1 and short[at].isalpha()
    return short[at : at + 2] == long[at : at + 2][::-1] and short[at + 2 :] == long[at + 2 :]

"""A long list, object or text in pieces of a fixed length, so that one that grows in a loop is not rewritten whole."""

from collections.abc import Sequence
from itertools import chain
from operator import is_not

from wfcore.values import Value

# Stored states depend on these.
_LENGTHS: dict[type, int] = {list: 128, dict: 128, str: 8192}


def count_of(value: Value) -> int:
    return -(-len(value) // _LENGTHS[type(value)])


def cut(value: Value, numbers: Sequence[int]) -> list[Value]:
    length = _LENGTHS[type(value)]
    places = [slice(number * length, (number + 1) * length) for number in numbers]
    if type(value) is not dict:
        return [value[place] for place in places]
    keys = [*value]
    return [{key: value[key] for key in keys[place]} for place in places]


def joined(pieces: list[Value]) -> Value:
    first = pieces[0]
    if len(pieces) == 1:
        return first
    if type(first) is dict:
        return dict(chain.from_iterable(map(dict.items, pieces)))
    return "".join(pieces) if type(first) is str else [*chain.from_iterable(pieces)]


def changed(new: Value, old: Value) -> Sequence[int]:
    """The pieces of `new` that `old` does not have. Members count by identity, since 1, 1.0 and true are equal."""
    numbers, length = range(count_of(new)), _LENGTHS[type(new)]
    if type(new) is not type(old):
        return numbers
    if type(new) is dict:
        (keys, old_keys), (new, old) = ([*new], [*old]), ([*new.values()], [*old.values()])
    else:
        keys = old_keys = []

    def differs(number: int) -> bool:
        place = slice(number * length, (number + 1) * length)
        mine, other = new[place], old[place]
        if type(mine) is str:
            return bool(mine != other)
        return len(mine) != len(other) or any(map(is_not, mine, other)) or keys[place] != old_keys[place]

    return [*filter(differs, numbers)]

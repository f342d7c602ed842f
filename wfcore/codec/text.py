"""Values as stored text, from which every one comes back exactly.

The text is plain JSON that any database can hold. Three tags cover what JSON or UTF-8 cannot say:
`{"$wf.decimal": "1.50"}`, `{"$wf.text": hex}` for text with surrogates, and `{"$wf.pairs": [[key, value]]}` for
an object with such a key or one that looks like a tag.
"""

import json
from decimal import Decimal
from functools import partial
from typing import Any

import orjson

from wfcore.values.texts import SURROGATE

_TAG = "$wf."
_QUOTED_TAG = '"$wf.'
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_LONG_NUMBER = b"0" * 19  # orjson would read such an integer as a float.


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a value")


def _untag(members: dict[str, Any]) -> Any:
    if len(members) == 1:
        [(key, member)] = members.items()
        if key == "$wf.decimal":
            return Decimal(member)
        if key == "$wf.text":
            return bytes.fromhex(member).decode(errors="surrogatepass")
        if key == "$wf.pairs":
            return dict(member)
    return members


_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False, allow_nan=False, separators=(",", ":"))
_DECODER = json.JSONDecoder(parse_constant=_refuse_constant, object_hook=_untag)


class Encoded:
    """Stands for a value within what `encode` takes, and is written without another look at that value."""

    __slots__ = ("fragment", "tags", "value")

    def __init__(self, value: Any) -> None:
        text = encode(value)
        self.value, self.fragment, self.tags = value, orjson.Fragment(text), text.count(_QUOTED_TAG)


def encode(data: Any) -> str:
    """Nearly all data needs no tag, or only those of decimals, and is written without a walk in Python."""
    tags: list[int] = []
    try:
        text = orjson.dumps(data, partial(_stand_in, tags)).decode()
        if text.count(_QUOTED_TAG) == sum(tags):
            return text
    except orjson.JSONEncodeError:  # It has no way to write surrogates, or integers beyond 64 bits.
        pass
    return _ENCODER.encode(_tagged(data))


def _stand_in(tags: list[int], thing: Decimal | Encoded) -> object:
    if isinstance(thing, Encoded):
        tags.append(thing.tags)
        return thing.fragment
    tags.append(1)
    return {"$wf.decimal": Decimal.__str__(thing)}


def decode(text: str) -> Any:
    data = text.encode()
    if _QUOTED_TAG in text or _LONG_NUMBER in data.translate(_DIGITS_AS_ZEROS):
        return _DECODER.decode(text)
    return orjson.loads(data)


def _tagged(data: Any) -> Any:
    if isinstance(data, Encoded):
        return _tagged(data.value)
    if isinstance(data, Decimal):
        return {"$wf.decimal": str(data)}
    if isinstance(data, str) and SURROGATE.search(data):
        return {"$wf.text": data.encode(errors="surrogatepass").hex()}
    if isinstance(data, list | tuple):
        return [_tagged(element) for element in data]
    if not isinstance(data, dict):
        return data
    if any(key.startswith(_TAG) or SURROGATE.search(key) for key in data):
        return {"$wf.pairs": [[_tagged(key), _tagged(member)] for key, member in data.items()]}
    return {key: _tagged(member) for key, member in data.items()}

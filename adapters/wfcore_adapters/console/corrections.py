"""The fields in which a reviewer corrects variables, and what a sent form changes.

A field's name holds its value's path and a digest of the text that it began with. So an untouched field is known
as such even if another branch of the workflow has changed the variable since the page was made.
"""

import json
import re
from collections.abc import Iterator
from hashlib import blake2b
from typing import NamedTuple

from werkzeug.datastructures import MultiDict

from wfcore.corrections import corrected
from wfcore.fields import Field
from wfcore.masking import MASK
from wfcore.values import BadValue, Value, Variables
from wfcore_adapters.console.values import TYPES, Leaf, Path
from wfcore_adapters.console.wording import UNTYPABLE, escaped

_PREFIX = "set:"
_LONGEST_TEXT = 5000
_ESCAPE = re.compile(r"\\(\\|u[0-9a-fA-F]{4})")


class Box(NamedTuple):
    """The form field for one masked `Leaf`."""

    leaf: Leaf

    @property
    def editable(self) -> bool:
        keys = [step for step in self.leaf.path if isinstance(step, str)]
        return max(map(len, [self.leaf.text, *keys])) <= _LONGEST_TEXT and not any(
            MASK in key for key in keys
        )

    @property
    def has_escapes(self) -> bool:
        return not self.leaf.masked and bool(UNTYPABLE.search(self.leaf.text))

    @property
    def text(self) -> str:
        """A masked value's field begins empty: asterisks must never replace the real thing."""
        if self.leaf.masked:
            return ""
        return escaped(self.leaf.text.replace("\\", "\\\\")) if self.has_escapes else self.leaf.text

    @property
    def name(self) -> str:
        return f"{_PREFIX}{_digest(self.text)}:{json.dumps(self.leaf.path).encode().hex()}"

    def read(self, typed: str, current: Value) -> Value:
        if self.leaf.masked and MASK in typed:
            raise BadValue(
                f"the value of {self.leaf.label} is hidden: type all of the new one, without {MASK}"
            )
        if self.has_escapes:
            typed = _ESCAPE.sub(lambda found: json.loads(f'"{found[0]}"'), typed)
        return corrected(f"the value of {self.leaf.label}", typed, current)


def touched(form: MultiDict[str, str]) -> list[tuple[str, str]]:
    """The names and texts of the boxes whose text was changed."""
    boxes = ((name, text.replace("\r\n", "\n")) for name, text in form.items() if name.startswith(_PREFIX))
    return [(name, text) for name, text in boxes if name.split(":")[1] != _digest(text)]


def corrections(form: MultiDict[str, str], shown: Variables, clear: Variables) -> Variables:
    """The variables that the form changes, whole. `shown` are the masked ones. Raises `BadValue`."""
    changed: Variables = {}
    for name, typed in touched(form):
        try:
            path: Path = tuple(json.loads(bytes.fromhex(name.rpartition(":")[2])))
            box, variable = Box(Leaf(path, _at(shown, path))), str(path[0])
        except (LookupError, TypeError, ValueError):
            raise BadValue("a value that you corrected is no longer there; look at the data again") from None
        if box.name != name:
            raise BadValue(f"the value of {box.leaf.label} has changed meanwhile; look at it again")
        value = box.read(typed, _at(clear, path))
        changed[variable] = _replaced(changed.get(variable, clear[variable]), path[1:], value)
    return changed | named_values(form, clear)


def named_values(form: MultiDict[str, str], current: Variables) -> Variables:
    """Rows of name, value and type. Without a type, a value gets that of the variable that it replaces."""
    found: Variables = {}
    for name, text, kind in _rows(form):
        if not name:
            raise BadValue("a value needs a name")
        label = f"the value of {name}"
        found[name] = (
            Field(label, kind, required=True).convert(text)
            if kind in TYPES
            else corrected(label, text, current.get(name))
        )
    return found


def _rows(form: MultiDict[str, str]) -> Iterator[tuple[str, str, str]]:
    for name, text, kind in zip(*map(form.getlist, ("name", "value", "type")), strict=False):
        if name.strip() or text:
            yield name.strip(), text, kind


def _digest(text: str) -> str:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=8).hexdigest()


def _at(value: Value, path: Path) -> Value:
    for step in path:
        value = value[step]
    return value


def _replaced(whole: Value, path: Path, value: Value) -> Value:
    if not path:
        return value
    copy = whole.copy()
    copy[path[0]] = _replaced(whole[path[0]], path[1:], value)
    return copy

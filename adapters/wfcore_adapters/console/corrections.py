"""The fields in which a reviewer corrects variables, and what a sent form changes.

A field's name holds its value's path and a digest of the text that it began with. So an untouched field is known
as such even if another branch of the workflow has changed the variable since the page was made.
"""

import re
from collections.abc import Iterator, Mapping
from hashlib import blake2b
from typing import NamedTuple

from returns.pipeline import is_successful
from werkzeug.datastructures import MultiDict
from werkzeug.exceptions import BadRequest

from wfcore import Field
from wfcore.review import ValuePath, corrected, path_named, refuse_ambiguous, value_at, with_correction
from wfcore.values import BadValue, Value, Variables
from wfcore.values.fields import field_type
from wfcore.values.masking import MASK
from wfcore_adapters.console.forms import SECRET, reading
from wfcore_adapters.console.values import TYPES, Leaf
from wfcore_adapters.console.wording import UNTYPABLE, escaped, sentence

_NAME = re.compile(rf"(?:{SECRET})?set:(?P<digest>[0-9a-f]+):(?P<path>.+)")
_LONGEST_TEXT = 5000
_ESCAPE = re.compile(r"\\\\|\\u([0-9a-fA-F]{4})")


class ValueBox(NamedTuple):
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
        steps = (str(step) if isinstance(step, int) else f"k{_bytes(step).hex()}" for step in self.leaf.path)
        return f"{SECRET if self.leaf.masked else ''}set:{_digest(self.text)}:{'.'.join(steps)}"

    def read(self, typed: str, current: Value) -> Value:
        if self.leaf.masked and MASK in typed:
            raise BadValue(
                f"the value of {self.leaf.label} is hidden: type all of the new one, without {MASK}"
            )
        if self.has_escapes:
            typed = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else "\\", typed)
        return corrected(f"the value of {self.leaf.label}", typed, current)


class Edit(NamedTuple):
    """A box whose text was changed."""

    name: str
    path: ValuePath
    text: str


def edits(form: MultiDict[str, str]) -> list[Edit]:
    found = []
    for name, sent in form.items():
        text = sent.replace("\r\n", "\n")
        if (box := _NAME.fullmatch(name)) and box["digest"] != _digest(text):
            found.append(Edit(name, _path(box["path"]), text))
    return found


def boxes(leaves: list[Leaf], form: MultiDict[str, str], shown: Variables) -> list[ValueBox]:
    """For `leaves`, and before them for any other value that the form has corrected."""
    listed = {leaf.path for leaf in leaves}
    edited = ((edit.path, value_at(shown, edit.path)) for edit in edits(form) if edit.path not in listed)
    others = [Leaf(path, value.unwrap()) for path, value in edited if is_successful(value)]
    return [ValueBox(leaf) for leaf in (*others, *leaves)]


def corrections(form: MultiDict[str, str], shown: Variables, clear: Variables) -> Variables:
    """The variables that the form changes, whole. `shown` are the masked ones. Raises `BadValue`."""
    changed: Variables = {}
    for name, path, typed in edits(form):
        masked_value, current = value_at(shown, path), value_at(clear, path)
        if not (is_successful(masked_value) and is_successful(current)):
            raise BadValue("a value that you corrected is no longer there; look at the data again")
        box = ValueBox(Leaf(path, masked_value.unwrap()))
        if box.name != name:
            raise BadValue(f"the value of {box.leaf.label} has changed meanwhile; look at it again")
        with reading(name):
            changed = with_correction(changed, clear, path, box.read(typed, current.unwrap()))
    return changed | named_corrections(form, clear | changed)


def named_corrections(form: MultiDict[str, str], variables: Variables) -> Variables:
    """The variables that rows of name, value and type change. Only a row with a type may add a value."""
    changed: Variables = {}
    for field, name, text, kind in _rows(form):
        with reading(field):
            path = path_named(_named(name), variables)
            current, holder = value_at(variables, path), value_at(variables, path[:-1]).value_or(None)
            if not is_successful(current) and not (kind in TYPES and type(holder) is dict):
                advice = " To add it, choose its kind." if type(holder) is dict else ""
                raise BadValue(sentence(current.failure()) + advice)
            value = (
                _value(name, text, kind)
                if kind in TYPES
                else corrected(f"the value of {name}", text, current.unwrap())
            )
            changed = with_correction(changed, variables, path, value)
    return changed


def outputs(form: MultiDict[str, str], needed: Mapping[str, str]) -> Variables:
    """Rows of name, value and type, as a task's outputs. `needed` has the labels of those that must be given."""
    found: Variables = {}
    for field, name, text, kind in _rows(form):
        with reading(field):
            if name in needed and not text.strip():
                raise BadValue(f"a later step needs “{needed[name]}”: give it, or null if it is not known")
            label = needed.get(name) or _named(name)
            found[name] = None if text.strip() == "null" else _value(label, text, kind)
    return found


def _named(name: str) -> str:
    if not name:
        raise BadValue("a value needs a name")
    return name


def _value(name: str, text: str, kind: str) -> Value:
    field = Field(f"the value of {name}", field_type(kind) or "string", required=True, sensitive=True)
    refuse_ambiguous(field, text)
    return field.convert(text)


def _rows(form: MultiDict[str, str]) -> Iterator[tuple[str, str, str, str]]:
    """Each with the name by which the page marks it."""
    for position, (name, text, kind) in enumerate(
        zip(*map(form.getlist, ("name", "value", "type")), strict=False)
    ):
        if name.strip() or text:
            yield f"row:{position}", name.strip(), text, kind


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _digest(text: str) -> str:
    return blake2b(_bytes(text), digest_size=8).hexdigest()


def _path(written: str) -> ValuePath:
    try:
        return tuple(
            bytes.fromhex(step[1:]).decode(errors="surrogatepass") if step.startswith("k") else int(step)
            for step in written.split(".")
        )
    except ValueError:
        raise BadRequest("The form is damaged. Reload the page and try again.") from None

"""Which attributes and children an element may have. The parser and the XSD both draw on this."""

from collections.abc import Mapping
from functools import reduce
from typing import NamedTuple

from wfcore.values.fields import FIELD_TYPES


class Attribute(NamedTuple):
    required: bool
    options: tuple[str, ...]
    """The values that it may have; empty where the grammar allows any."""


class Shape(NamedTuple):
    """Each child has a mark as in a pattern: none for exactly one, `?` optional, `*` any number, `+` at least one."""

    attributes: Mapping[str, Attribute]
    children: Mapping[str, tuple[str, "Shape | None"]]
    text: bool

    def extended(self, attributes: str = "", **children: "tuple[str, Shape | None]") -> "Shape":
        more = shape(attributes, **children)
        return Shape({**self.attributes, **more.attributes}, {**self.children, **more.children}, self.text)


def shape(attributes: str = "", **children: tuple[str, Shape | None]) -> Shape:
    """`shape("name join?=all|first", param=("*", PARAM))`. A trailing `_` in a child's name is dropped."""
    declared = {}
    for name, _, options in (attribute.partition("=") for attribute in attributes.split()):
        declared[name.rstrip("?")] = Attribute(
            not name.endswith("?"), tuple(options.replace("|", " ").split())
        )
    return Shape(declared, {name.rstrip("_"): child for name, child in children.items()}, False)


def text_shape(attributes: str = "") -> Shape:
    return shape(attributes)._replace(text=True)


# A <task> has no shape here: it depends on the task's type.
SOME_TASKS: tuple[str, Shape | None] = ("+", None)
ANY_TASKS: tuple[str, Shape | None] = ("*", None)
ONE_TASK: tuple[str, Shape | None] = ("", None)

TEXT = text_shape()
NAMED_TEXT = text_shape("name")
FIELD = shape(f"name type?={'|'.join(FIELD_TYPES)}")
_DESCRIBED = FIELD.extended(f"of?={'|'.join(FIELD_TYPES)} default? nullable?=true|false")
_DEEPEST_FIELDS = 5
DESCRIBED = reduce(
    lambda inner, _: _DESCRIBED.extended(field=("*", inner)), range(_DEEPEST_FIELDS), _DESCRIBED
)
REVIEW = shape("owner? deputy? escalate_after? next_step? target_id? state?")
TASK = shape("type id", review=("?", REVIEW), after=("*", shape("for every? max? zone?", task=SOME_TASKS)))
WORKFLOW = shape(
    "id title? on_error?=review|fail idempotent?=true|false strict?=true|false dialect?=python",
    input=("*", DESCRIBED.extended("sensitive?=true|false")),
    signal=("*", DESCRIBED),
    review=("?", REVIEW),
    timer=("?", shape("cron? zone? retries? retry_after? timeout? catch_up?=once|all|none unknown?=repeat")),
    on_cancel=("?", shape(task=ANY_TASKS)),
    subflow=("*", shape("id", task=SOME_TASKS)),
    task=SOME_TASKS,
)

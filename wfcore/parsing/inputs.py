"""What a workflow declares that it is given: `<input>`s and `<signal>`s. Defaults are worked out while parsing."""

from attrs import evolve

from wfcore.definition import DeclaredSignal, SignalNames
from wfcore.expressions import ExpressionError
from wfcore.expressions.budget import Bounds, Meter
from wfcore.expressions.errors import Undefined
from wfcore.parsing.reader import Reader
from wfcore.parsing.xml import Element
from wfcore.values import BadValue
from wfcore.values.fields import Field, field_type
from wfcore.values.limits import Limits

_MOST_SIGNALS = 200  # Each wait is held against each of them.
_STEPS_FOR_ALL_DEFAULTS = 500_000


class Declarations:
    def __init__(self, reader: Reader, limits: Limits) -> None:
        self._reader = reader
        self._limits = limits
        # One budget for all, so that many small defaults cannot add up to a long parse or a huge definition.
        self._meter = Meter(None, Bounds(steps=_STEPS_FOR_ALL_DEFAULTS))

    def inputs(self, workflow: Element) -> tuple[Field, ...]:
        elements = self._reader.distinct(workflow, "input")
        return tuple(self._field(each, self._reader.name(each, "name", variable=True)) for each in elements)

    def signals(self, workflow: Element) -> tuple[DeclaredSignal, ...]:
        declared: list[DeclaredSignal] = []
        for element in self._reader.distinct(workflow, "signal"):
            if len(declared) == _MOST_SIGNALS:
                self._reader.problem(element, f"a workflow may declare at most {_MOST_SIGNALS} signals")
                break
            name = self._reader.value(element, "name", _signal_name) or ""
            payload = evolve(self._field(element, "payload"), sensitive=True)
            declared.append(DeclaredSignal(SignalNames.of(name), payload, element.position()))
        return tuple(declared)

    def _field(self, element: Element, name: str) -> Field:
        reader, meter = self._reader, self._meter
        fields = tuple(self._field(each, each.get("name")) for each in reader.distinct(element, "field"))
        kind, of = (field_type(element.get(each).strip()) for each in ("type", "of"))
        kind = kind or ("list" if of else "object" if fields else None)
        if of and kind != "list":
            reader.problem(element, 'of: is the type of a list\'s elements, so it needs type="list"')
        elif fields and (of or kind) not in ("object", None if of else "list"):
            reader.problem(element, "only an object, or a list of objects, has <field>s")
        required, sensitive = "default" not in element.attributes, reader.flag(element, "sensitive")
        declared = Field(
            name, kind, required, None, sensitive, fields, nullable=reader.flag(element, "nullable")
        )
        if kind == "list" and (of or fields):
            declared = evolve(declared, fields=(), element=Field("", of or "object", True, fields=fields))
        template = reader.attribute_template(element, "default")
        # A spent budget is reported only once.
        if template is None or (meter.steps < 0 and template.constant is None):
            return declared
        try:
            return evolve(declared, default=declared.convert(template.value_within(meter), self._limits))
        except Undefined as error:
            reader.problem(element, f"default: it is fixed, so it cannot use other values ({error})")
        except (BadValue, ExpressionError) as error:
            reader.problem(
                element, f"default: {error}{' for all defaults together' if meter.steps < 0 else ''}"
            )
        return declared


def _signal_name(text: str) -> str:
    if not text or "{{" in text or text.count("*") > 1:
        raise ValueError("must be a fixed name such as paid, or have one * for what varies, as in shipped:*")
    return text

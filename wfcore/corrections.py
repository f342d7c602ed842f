"""What a reviewer types, as the value that it means."""

from decimal import Decimal

from wfcore.fields import Field
from wfcore.values import BadValue, Value

_TYPES = {bool: "boolean", int: "integer", float: "number", Decimal: "decimal", list: "list", dict: "object"}


def corrected(name: str, typed_text: str, current_value: Value) -> Value:
    """`typed_text` with the type of the value that it replaces, and with every digit as typed.

    It stays text where that value is text, null or missing (None). Raises `BadValue`, whose message never
    shows either value, since the variable may be sensitive.
    """
    field = Field(name, _TYPES.get(type(current_value), "string"), required=True, sensitive=True)
    try:
        return field.convert(typed_text)
    except BadValue as problem:
        raise BadValue(f"{str(problem).removesuffix(', not text')}, like its present value") from None

"""What a heartbeat may carry."""

from wfcore.values import BadValue, Value, to_value, too_large
from wfcore.values.limits import Limits

# Small, because they are written again and again.
_LIMITS = Limits(context_size=64 * 2**10)
_TOO_LARGE = f"the details are larger than a heartbeat's limit of {_LIMITS.context_size:,} bytes"


def to_details(data: object) -> Value:
    """A private copy. Raises `BadValue`."""
    try:
        return to_value(data, "details", _LIMITS)
    except BadValue as problem:
        raise BadValue(str(problem).replace(too_large(_LIMITS), _TOO_LARGE)) from None

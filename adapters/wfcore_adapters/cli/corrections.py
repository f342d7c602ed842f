"""`--set`, as the variables that a release writes."""

from collections.abc import Iterable

from wfcore.corrections import corrected
from wfcore.problems import did_you_mean
from wfcore.values import BadValue, Value, Variables, kind_of
from wfcore_adapters import InvalidInput
from wfcore_adapters.cli.arguments import Pair


def corrections(pairs: Iterable[Pair], present: Variables) -> Variables:
    """A dotted name, as in `item.target`, changes one key of an object. Raises `InvalidInput`."""
    changed: Variables = {}
    for pair in pairs:
        path = pair.name.split(".")
        changed[path[0]] = _with_change(present | changed, path, pair)[path[0]]
    return changed


def _with_change(holder: Value, path: list[str], pair: Pair) -> Variables:
    key, *rest = path
    if not isinstance(holder, dict):
        raise InvalidInput(f"--set {pair.name}: {kind_of(holder)} has no key {key!r}")
    if key not in holder:
        hint = did_you_mean(key, holder)
        if rest:
            raise InvalidInput(f"the task sees no {key!r}{hint}")
        if hint and not pair.exact:  # A mistyped name would send the task again uncorrected.
            raise InvalidInput(f"the task sees no {key!r}{hint} To add it, write --set '{pair.name}:=JSON'")
    if rest:
        return holder | {key: _with_change(holder[key], rest, pair)}
    try:
        return holder | {key: pair.value if pair.exact else corrected(pair.name, pair.value, holder.get(key))}
    except BadValue as problem:
        raise InvalidInput(f"{problem}. For another type, write --set '{pair.name}:=JSON'") from None

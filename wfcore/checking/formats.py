"""A `%` format that is known, tried out on a sample of each kind that its values may have."""

import re
from collections.abc import Mapping, Sequence

from wfcore.checking.findings import Site
from wfcore.checking.types import LISTS, MISSING, OBJECTS, Type, ValueKind, described
from wfcore.expressions.budget import DEFAULT_BOUNDS, Meter
from wfcore.expressions.errors import ExpressionError
from wfcore.expressions.printf import printf
from wfcore.values import Value

_SAMPLES: Mapping[ValueKind, Value] = {
    ValueKind.TEXT: "a",
    ValueKind.INTEGER: 1,
    ValueKind.FRACTION: 1.5,
    ValueKind.TRUE: True,
    ValueKind.FALSE: False,
    ValueKind.LIST: [],
    ValueKind.OBJECT: {},
    ValueKind.NULL: None,
}
_MOST_TRIED = 20


def fill(site: Site, path: str, format: Type, given: Sequence[Type], named: Mapping[str, Type]) -> None:
    if len(format.literals) != 1 or format.kinds != {ValueKind.TEXT} or len(given) + len(named) > _MOST_TRIED:
        return
    [pattern] = map(str, format.literals)
    if re.search("%[^a-z]{0,9}[0-9]{4}", pattern):  # So wide a result is not worth building.
        return
    values: list[tuple[int | str, Type]] = [*enumerate(given), *named.items()]

    def fault_with(changed: Mapping[int | str, Value]) -> str:
        """An integer fits every placeholder."""
        positional = [changed.get(at, 1) for at in range(len(given))]
        try:
            printf(
                Meter(None, DEFAULT_BOUNDS),
                pattern,
                positional,
                {name: changed.get(name, 1) for name in named},
            )
        except ExpressionError as error:
            return str(error)
        return ""

    if fault := fault_with({}):
        site.fault(f"{path}: {fault}", certain=True)
        return
    for key, value in values:
        kinds = frozenset() if value.is_unknown else value.possible
        if unfit := frozenset(kind for kind in kinds if fault_with({key: _SAMPLES[kind]})):
            site.fault(f"{path}: its placeholder does not take {described(unfit)}", certain=unfit == kinds)


def fill_from(site: Site, path: str, format: Type, values: Type) -> None:
    """For `format % values`, where a list or an object holds several."""
    if values.kinds == LISTS and values.positions:
        fill(site, path, format, values.positions, {})
    elif values.kinds == OBJECTS and len(values.variants) == 1 and values.variants[0].rest == MISSING:
        fill(site, path, format, (), values.variants[0].fields)
    elif not values.possible & (LISTS | OBJECTS):
        fill(site, path, format, [values], {})

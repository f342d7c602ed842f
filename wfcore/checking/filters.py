"""What each filter and test takes and gives. Its arguments are known by the names that they have when it runs."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from attrs import evolve

from wfcore.checking import formats, narrowing, operations, types
from wfcore.checking.findings import Site
from wfcore.checking.needs import ANYTHING, DURATION, ZONE, Need, only
from wfcore.checking.types import (
    ANY,
    BOOLEANS,
    INTEGER,
    INTEGERS,
    LISTS,
    NEVER,
    NUMBERS,
    OBJECTS,
    TEXT,
    TEXTS,
    Type,
    ValueKind,
    list_of,
    tuple_of,
)
from wfcore.expressions.filters.predicates import TEST_SYMBOLS
from wfcore.expressions.filters.registry import parameters_of
from wfcore.expressions.filters.times import parse_holiday, parse_time_of_day, parse_weekday
from wfcore.problems import quoted

_TEXT, _INTEGER = only("text", TEXTS), only("an integer", INTEGERS)
_NUMBER, _LIST, _OBJECT = only("a number", NUMBERS), only("a list", LISTS), only("an object", OBJECTS)
_SEQUENCE, _SIZED = (
    only("a list or text", LISTS | TEXTS),
    only("a list, an object or text", LISTS | OBJECTS | TEXTS),
)
_NUMERAL = only("a number or text", NUMBERS | TEXTS | BOOLEANS)
_LIST_OR_NULL = only("a list", LISTS | {ValueKind.NULL})
_ARGUMENTS: Mapping[str, Need] = {
    **dict.fromkeys(("base", "precision", "length", "leeway", "linecount", "days"), _INTEGER),
    **dict.fromkeys(("count", "indent"), only("an integer", INTEGERS | {ValueKind.NULL})),
    **dict.fromkeys(("method", "by", "end", "format", "text"), _TEXT),
    **dict.fromkeys(("chars", "separator"), only("text", TEXTS | {ValueKind.NULL})),
    "attribute": only("a path", TEXTS | INTEGERS | {ValueKind.NULL}),
    "width": only("an integer", INTEGERS | TEXTS),
    "num": _NUMBER,
    "duration": DURATION,
    "zone": ZONE,
    "time_of_day": only("a time of day such as 09:00", TEXTS, parse_time_of_day),
    "holidays": evolve(_LIST_OR_NULL, element=only("a date", TEXTS, parse_holiday)),
    "weekend": evolve(_LIST_OR_NULL, element=only("a day's name such as Sat", TEXTS, parse_weekday)),
}
_TEST_SUBJECTS: Mapping[str, Need] = {
    **dict.fromkeys(("even", "odd"), _INTEGER),
    **dict.fromkeys(("lower", "upper", "startingwith", "endingwith"), _TEXT),
    "divisibleby": _NUMBER,
}
_TIMES = (types.DATE, types.DATETIME)
_WRITING = frozenset(("string", "safe", "e", "escape", "center", "replace", "urlencode"))


class Call(NamedTuple):
    """`rest` has the arguments that have no name. `refuses_null` is as in `Meter`."""

    site: Site
    path: str
    value: Type
    named: Mapping[str, Type]
    rest: Sequence[Type]
    refuses_null: bool

    def keys(self) -> Type:
        """Of each element, what its `attribute` leads to."""
        found, paths = self.value.elements, narrowing.values_of(self.named.get("attribute", types.NULL))
        if paths is None or len(paths) != 1:
            return ANY
        covered = "default" in self.named or bool(
            self.rest and self.rest[0].literals & {"defined", "undefined"}
        )
        for key in () if paths[0] is None or not found.kinds else str(paths[0]).split("."):
            path = f"{self.path}: an element's {paths[0]}"
            if key.removeprefix("-").isdecimal() and len(key) < 10 and ValueKind.OBJECT not in found.kinds:
                found = operations.element(
                    self.site, found, types.type_of(int(key)), path.__str__, covered=covered
                )
            else:
                found = operations.member(self.site, found, key, path.__str__, covered=covered)
        return narrowing.defined(found) | self.named["default"] if "default" in self.named else found

    def ordered(self) -> Type:
        keys = self.keys()
        operations.order(self.site, keys, keys, self.path)
        return keys

    def written(self, found: Type) -> Type:
        if self.refuses_null:
            operations.write_without_null(self.site, found, lambda: f"a value in {self.path}")
        return TEXT


_Rule: TypeAlias = tuple[Need, Type | Callable[[Call], Type]]


def _pairs(call: Call) -> Type:
    return list_of(tuple_of([TEXT, operations.values(call.value)]))


def _same_list(call: Call) -> Type:
    return list_of(call.value.elements)


def _sum(call: Call) -> Type:
    total, terms = call.named.get("start", INTEGER), call.keys()
    need = _LIST if total.kinds == LISTS else _NUMBER
    call.site.fit(total, need, "the start", call.path)
    call.site.fit(terms, need, "an element", call.path)
    return list_of(total.elements | terms.elements) if need is _LIST else _as_number(total | terms)


def _as_number(found: Type) -> Type:
    return ANY if found.is_unknown or not found.kinds & NUMBERS else types.plain(*found.kinds & NUMBERS)


def _format(call: Call) -> Type:
    formats.fill(call.site, call.path, call.value, call.rest, call.named)
    return call.written(types.union([*call.rest, *call.named.values()]))


def _sort(call: Call) -> Type:
    paths = narrowing.values_of(call.named.get("attribute", types.NULL))
    several = str(paths[0]).split(",") if paths and len(paths) == 1 and "," in str(paths[0]) else ()
    for each in [call._replace(named={"attribute": types.type_of(path.strip())}) for path in several] or [
        call
    ]:
        each.ordered()
    return _same_list(call)


def _map(call: Call) -> Type:
    if "attribute" in call.named and not call.rest:
        return list_of(call.keys())
    [name] = call.rest[0].literals
    return list_of(
        filtered(
            call.site, str(name), call.path, call.value.elements, call.rest[1:], call.named, call.refuses_null
        )
    )


def _chosen(keep: bool) -> Callable[[Call], Type]:
    def choose(call: Call) -> Type:
        name, *arguments = call.rest or [NEVER]
        subject = call.keys()
        keeps: tuple[narrowing.Keep, narrowing.Keep] = narrowing.truthy, narrowing.falsy
        for test in name.literals:
            keeps = tested(call.site, str(test), call.path, subject, arguments, {})
        narrow = keeps[0 if keep else 1]
        attribute = narrowing.values_of(call.named.get("attribute", types.NULL)) or [0]
        if attribute != [None] and not (len(attribute) == 1 and str(attribute[0]).isidentifier()):
            return _same_list(call)
        return list_of(
            (narrow if attribute == [None] else narrowing.by_member(attribute[0], narrow))(
                call.value.elements
            )
        )

    return choose


def _each(names: str, need: Need, result: Type | Callable[[Call], Type]) -> dict[str, _Rule]:
    return dict.fromkeys(names.split(), (need, result))


RULES: Mapping[str, _Rule] = {
    **_each("capitalize lower upper title trim truncate indent strftime", _TEXT, TEXT),
    **_each(
        " ".join(_WRITING), ANYTHING, lambda call: call.written(call.value | call.named.get("new", NEVER))
    ),
    **_each("plus minus", _TEXT, lambda call: types.DATETIME if call.value == types.DATETIME else TEXT),
    **_each("abs round", _NUMBER, lambda call: _as_number(call.value)),
    **_each("count length", _SIZED, INTEGER),
    **_each("first last", _SEQUENCE, lambda call: operations.visited(call.value)),
    **_each("min max", _LIST, lambda call: call.ordered() and call.value.elements),
    **_each("items dictsort", _OBJECT, _pairs),
    **_each("select selectattr", _LIST, _chosen(True)),
    **_each("reject rejectattr", _LIST, _chosen(False)),
    **_each("d default", ANYTHING, lambda call: _defaulted(call.value, call.named)),
    "at_time": (_TEXT, types.DATETIME),
    "batch": (
        _LIST,
        lambda call: list_of(
            list_of(call.value.elements | call.named.get("fill_with", NEVER).without(ValueKind.NULL))
        ),
    ),
    "decimal": (_NUMERAL, types.FRACTION),
    "float": (_NUMERAL, types.FRACTION),
    "format": (_TEXT, _format),
    "groupby": (_LIST, lambda call: list_of(tuple_of([call.ordered(), _same_list(call)]))),
    "int": (_NUMERAL, INTEGER),
    "join": (_LIST, lambda call: call.written(call.keys())),
    "keys": (_OBJECT, list_of(TEXT)),
    "list": (_SIZED, lambda call: list_of(operations.visited(call.value))),
    "map": (_LIST, _map),
    "plus_business_days": (_TEXT, lambda call: call.value if call.value in _TIMES else TEXT),
    "reverse": (_SEQUENCE, lambda call: sliced(call.value)),
    "sort": (_LIST, _sort),
    "split": (_TEXT, list_of(TEXT)),
    "sum": (_LIST, _sum),
    "tojson": (ANYTHING, TEXT),
    "unique": (_LIST, lambda call: call.keys() and _same_list(call)),
    "values": (_OBJECT, lambda call: list_of(operations.values(call.value))),
    "wordcount": (_TEXT, INTEGER),
}


def sliced(found: Type) -> Type:
    if found.is_unknown or not found.kinds & (LISTS | TEXTS):
        return ANY
    return (list_of(found.elements) if ValueKind.LIST in found.kinds else NEVER) | (
        TEXT if ValueKind.TEXT in found.kinds else NEVER
    )


def _defaulted(value: Type, named: Mapping[str, Type]) -> Type:
    also_if_false = named.get("boolean", types.FALSE)
    kept = narrowing.defined(value) if narrowing.falsy(also_if_false).kinds else narrowing.truthy(value)
    is_used = value.may_be_missing or narrowing.truthy(also_if_false).kinds
    return kept | named.get("default_value", types.type_of("")) if is_used else kept


def _bound(
    site: Site, kind: str, name: str, path: str, given: Sequence[Type], named: Mapping[str, Type]
) -> tuple[dict[str, Type], Sequence[Type]]:
    names = parameters_of(kind, name)
    arguments = {**dict(zip(names, given, strict=False)), **named}
    for parameter in names:
        if parameter in arguments and parameter in _ARGUMENTS:
            site.fit(arguments[parameter], _ARGUMENTS[parameter], f"the {parameter}", path)
    return arguments, given[len(names) :]


def filtered(
    site: Site,
    name: str,
    path: str,
    value: Type,
    given: Sequence[Type],
    named: Mapping[str, Type],
    refuses_null: bool,
) -> Type:
    need, result = RULES[name]
    arguments, rest = _bound(site, "filter", name, path, given, named)
    fallback = arguments.get("default") if need is _NUMERAL else None
    site.fit(value, ANYTHING if fallback else need, "the value", path)
    if isinstance(result, Type):
        return result | fallback if fallback and not value.kinds <= NUMBERS else result
    if need is not ANYTHING and not value.possible & need.takes:
        return ANY if value.possible else NEVER
    return result(Call(site, path, value, arguments, rest, refuses_null))


def tested(
    site: Site, name: str, path: str, value: Type, given: Sequence[Type], named: Mapping[str, Type]
) -> tuple[narrowing.Keep, narrowing.Keep]:
    """What is left of the value where the test holds, and where it does not."""
    if name in ("defined", "undefined"):
        keeps = narrowing.defined, narrowing.undefined
        return keeps if name == "defined" else (keeps[1], keeps[0])
    if name in narrowing.KIND_TESTS:
        return narrowing.of_kind(name)
    if symbol := TEST_SYMBOLS.get(name):
        return comparison(site, symbol, path, value, [*given, *named.values()][0])
    _bound(site, "test", name, path, given, named)
    site.fit(value, _TEST_SUBJECTS[name], "the value", path)
    return narrowing.defined, narrowing.defined


def comparison(
    site: Site, symbol: str, path: str, left: Type, right: Type
) -> tuple[narrowing.Keep, narrowing.Keep]:
    if symbol in ("in", "not in"):
        operations.contain(site, left, right, path)
        _compare_options(site, path, left, right.elements)
        _compare_options(site, path, right.elements, left)
    elif symbol in ("==", "!="):
        _compare_options(site, path, left, right)
        _compare_options(site, path, right, left)
    else:
        operations.order(site, left, right, path)
    return narrowing.compared(symbol, right, True), narrowing.compared(symbol, right, False)


def _compare_options(site: Site, path: str, declared: Type, other: Type) -> None:
    if declared.options and not (declared.is_unknown or other.options or other.is_unknown):
        options = [str(each) for each in declared.options]
        for value in sorted(other.literals - {*declared.options, *declared.literals, ""}, key=str):
            hint = site.findings.hint(str(value), options) or f"; it is one of {', '.join(options):.200}"
            site.fault(f"{path}: there is no {quoted(value)}{hint}", certain=True)

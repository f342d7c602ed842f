"""The text of SQL statements, built once for each shape. Values only ever travel as parameters."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from wfcore_adapters.stores.layout import Shape, best_index, kinds
from wfcore_adapters.stores.port import Change, Delete, Insert, Lock, Put, Table, Update

_cached = lru_cache(maxsize=2048)


class Dialect(NamedTuple):
    prefix: str  # Goes before the name of a table.
    index_prefix: str
    mark: str  # With a number after it, a parameter.
    member: str  # Tests for membership of the list that `{}` stands for.
    hint: str  # Makes a query use the index `{}`.
    locks_rows: bool
    text: str  # The type of a text column.
    narrow: str  # Options for a table of short rows.
    busy: str  # Options for a table whose rows are updated again and again.
    fence: str  # Goes before a clause that only PostgreSQL needs, and comments it out elsewhere.


def _names(table: Table[Any], columns: Iterable[str]) -> list[str]:
    names = []
    for column in columns:
        if column not in table.columns:
            raise ValueError(f"The table {table.name} has no column {column!r}.")
        names.append(f'"{column}"')
    return names


def _listed(table: Table[Any], columns: Iterable[str]) -> str:
    return ", ".join(_names(table, columns))


def index_name(dialect: Dialect, table: Table[Any], index: tuple[str, ...]) -> str:
    return f"{dialect.index_prefix}{table.name}_by_{'_'.join(index)}"


def _source(dialect: Dialect, table: Table[Any], index: tuple[str, ...]) -> str:
    hint = "" if index == table.key else dialect.hint.format(index_name(dialect, table, index))
    return f"{dialect.prefix}{table.name}{hint}"


def _where(dialect: Dialect, table: Table[Any], shape: Shape, order: tuple[str, ...] = ()) -> str:
    tests = []
    for number, (column, operator) in enumerate(shape, 1):
        if operator not in ("=", "<", "<=", ">", ">=", "in"):
            raise ValueError(f"{operator!r} is not an operator.")
        value = f"{dialect.mark}{number}"
        test = dialect.member.format(value) if operator == "in" else f"{operator} {value}"
        tests.append(f"{_listed(table, [column])} {test}")
    unconstrained = [column for column in order if column not in dict(shape)]
    tests += [f'"{column}" IS NOT NULL' for column in unconstrained if kinds(table)[column].nullable]
    return " WHERE " + " AND ".join(tests) if tests else ""


@_cached
def select(
    dialect: Dialect,
    table: Table[Any],
    shape: Shape,
    order: tuple[str, ...],
    descending: bool,
    limited: bool,
    lock: Lock,
) -> str:
    sorting = ", ".join(name + " DESC" * descending for name in _names(table, order))
    sorting = sorting and f" ORDER BY {sorting}"
    limit = f" LIMIT {dialect.mark}{len(shape) + 1}" * limited
    where = _where(dialect, table, shape, order)
    rows = f"FROM {_source(dialect, table, best_index(table, shape, order))}{where}"
    query = f"SELECT {_listed(table, table.columns)} {rows}"
    if lock is Lock.NONE or not dialect.locks_rows:
        return f"{query}{sorting}{limit}"
    if lock is Lock.SKIP:
        return f"{query}{sorting}{limit} FOR UPDATE SKIP LOCKED"
    # Those who wait take their locks in key order, whatever order they asked for, so they cannot deadlock.
    key = _listed(table, table.key)
    if limited:
        query += f" {'AND' if where else 'WHERE'} ({key}) IN (SELECT {key} {rows}{sorting}{limit})"
    query += f" ORDER BY {key} FOR UPDATE"
    return f"SELECT * FROM ({query}) AS locked{sorting}" if order else query


@_cached
def count(dialect: Dialect, table: Table[Any], shape: Shape, by: tuple[str, ...]) -> str:
    names = _names(table, by)
    # A partial index lacks the rows of the group None, so only a condition may lead to one.
    index = best_index(table, shape, tuple(column for column in by if not kinds(table)[column].nullable))
    rows = f"FROM {_source(dialect, table, index)}{_where(dialect, table, shape)}"
    return f"SELECT {', '.join([*names, 'count(*)'])} {rows}" + f" GROUP BY {', '.join(names)}" * bool(by)


@_cached
def distinct(dialect: Dialect, table: Table[Any], column: str) -> str:
    """Hops through the index from each value to the next."""
    name = _listed(table, [column])
    source = _source(dialect, table, best_index(table, (), (column,)))

    least = -(2**63) if kinds(table)[column].integer else "''"

    def first(test: str) -> str:
        return f"(SELECT {name} FROM {source} WHERE {name} {test} ORDER BY {name} LIMIT 1)"

    return (
        f"WITH RECURSIVE hops(found) AS (SELECT {first(f'>= {least}')} "
        f"UNION ALL SELECT {first('> found')} FROM hops WHERE found IS NOT NULL) "
        "SELECT found FROM hops WHERE found IS NOT NULL ORDER BY found"
    )


@_cached
def add(dialect: Dialect, table: Table[Any]) -> str:
    return f"{_write(dialect, Insert, table, table.columns, False)} ON CONFLICT DO NOTHING"


def columns_of(change: Change) -> tuple[str, ...]:
    """The columns that the cells of a change's rows belong to."""
    if isinstance(change, Update):
        return change.table.key + tuple(change.columns)
    return tuple(change.columns) if isinstance(change, Delete) else change.table.columns


def write(dialect: Dialect, change: Change, *, arrays: bool = False) -> str:
    """Takes one row of the change as its parameters; with `arrays` (PostgreSQL), all rows, by column."""
    kind: type = type(change)
    return _write(dialect, kind, change.table, columns_of(change), arrays)


@_cached
def _write(dialect: Dialect, kind: type, table: Table[Any], columns: tuple[str, ...], arrays: bool) -> str:
    target, names, width = dialect.prefix + table.name, _names(table, columns), len(table.key)
    cells = [f"{dialect.mark}{number}" for number in range(1, len(columns) + 1)]
    first_test, given = "{} = {}", ""
    if arrays:
        types = ("bigint" if kinds(table)[column].integer else "text" for column in columns)
        lists = ", ".join(f"{cell}::{type_}[]" for cell, type_ in zip(cells, types, strict=True))
        cells = [f"given{number}" for number in range(len(columns))]
        given = f"unnest({lists}) AS given({', '.join(cells)})"
        # Unlike `=`, this can be joined only by looking each row up, however small the table once was.
        first_test = "{} = ANY(ARRAY[{}])"
    equations = [f"{name} = {cell}" for name, cell in zip(names, cells, strict=True)]
    tests = [first_test.format(names[0], cells[0]), *equations[1:]]
    if kind is Delete:
        return f"DELETE FROM {target}{given and ' USING '}{given} WHERE {' AND '.join(tests)}"
    if kind is Update:
        sets = ", ".join(equations[width:])
        return f"UPDATE {target} SET {sets}{given and ' FROM '}{given} WHERE {' AND '.join(tests[:width])}"
    rows = f"SELECT * FROM {given}" if arrays else f"VALUES ({', '.join(cells)})"
    statement = f"INSERT INTO {target} ({', '.join(names)}) {rows}"
    if kind is Put:
        sets = ", ".join(f"{name} = excluded.{name}" for name in names[width:])
        statement += (
            f" ON CONFLICT ({', '.join(names[:width])}) DO {f'UPDATE SET {sets}' if sets else 'NOTHING'}"
        )
    return statement

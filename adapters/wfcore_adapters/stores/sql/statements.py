"""The text of SQL statements, built once for each shape. Values only ever travel as parameters."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from wfcore_adapters.stores.layout import Conditions, best_index, kinds
from wfcore_adapters.stores.port import AnyTable, Change, Delete, Insert, Lock, Put, Update

_cached = lru_cache(maxsize=2048)


class Dialect(NamedTuple):
    """How one database's SQL differs from another's."""

    mark: str  # The driver's placeholder, such as `?` or `%s`. Statements here have a number after it.
    prefix: str = "wfcore_"  # Goes before the name of a table.
    index_prefix: str = "wfcore_"
    quote: str = '"'  # Goes around the name of a column.
    member: str = "IN ({})"  # Tests for membership of the list that `{}` stands for.
    hint: str = ""  # Makes a query use the index `{}`.
    key_hint: str = ""  # Makes a query use the primary key.
    on_add: str = "ON CONFLICT DO NOTHING"  # Keeps an existing row. `{}` is the first column of its key.
    on_put: str = "ON CONFLICT ({key}) DO UPDATE SET {sets}"  # Replaces an existing row.
    new_value: str = "excluded.{}"  # In those `sets`, what was given for the column `{}`.
    # Only for a `DbApiStore`:
    wait: str = " FOR UPDATE"  # Ends a query that locks its rows.
    skip: str = " FOR UPDATE SKIP LOCKED"
    now: str = ""  # The server's time in microseconds since 1970. Without it, this machine's clock counts.
    # Only for the built-in stores and their migrations:
    lateral: bool = False  # One statement can lock or merge pages, with PostgreSQL's LATERAL and arrays.
    text: str = "text"  # The type of a text column.
    narrow: str = ""  # Options for a table of short rows.
    busy: str = ""  # Options for a table whose rows are updated again and again.
    fence: str = ""  # Goes before a clause that only PostgreSQL needs, and comments it out elsewhere.


def _names(table: AnyTable, columns: Iterable[str], quote: str) -> list[str]:
    names = []
    for column in columns:
        if column not in table.columns:
            raise ValueError(f"The table {table.name} has no column {column!r}.")
        names.append(f"{quote}{column}{quote}")
    return names


def _listed(table: AnyTable, columns: Iterable[str], quote: str = '"') -> str:
    return ", ".join(_names(table, columns, quote))


def index_name(dialect: Dialect, table: AnyTable, index: tuple[str, ...]) -> str:
    return f"{dialect.index_prefix}{table.name}_by_{'_'.join(index)}"


def _source(dialect: Dialect, table: AnyTable, index: tuple[str, ...]) -> str:
    hint = dialect.key_hint if index == table.key else dialect.hint.format(index_name(dialect, table, index))
    return f"{dialect.prefix}{table.name}{hint}"


class _Test(NamedTuple):
    column: str
    operator: str
    value: str  # As SQL.


def _tests(dialect: Dialect, shape: Conditions) -> list[_Test]:
    for _, operator in shape:
        if operator not in ("=", "<", "<=", ">", ">=", "in"):
            raise ValueError(f"{operator!r} is not an operator.")
    return [_Test(*condition, f"{dialect.mark}{number}") for number, condition in enumerate(shape, 1)]


def _rows(dialect: Dialect, table: AnyTable, index: tuple[str, ...], tests: list[_Test]) -> str:
    """FROM and WHERE. Tests on columns outside `index` are disguised, so that they attract no other."""
    clauses = []
    for column, operator, value in tests:
        test = dialect.member.format(value) if operator == "in" else f"{operator} {value}"
        clause = f"{_listed(table, [column], dialect.quote)} {test}"
        clauses.append(clause if column in index else f"coalesce({clause}, false)")
    return f"FROM {_source(dialect, table, index)}" + f" WHERE {' AND '.join(clauses)}" * bool(clauses)


def _steered(
    table: AnyTable, index: tuple[str, ...], tests: list[_Test]
) -> tuple[list[_Test], tuple[str, ...]]:
    """Hides from PostgreSQL that `tests` fix the first columns of `index`, and returns those columns too.

    Sorting by them as well then changes no result, but rules out walking another index for its order and
    filtering, which the planner likes, and which reads the whole table where few rows match.
    """
    values = {test.column: test.value for test in tests if test.operator == "="}
    fixed = tuple(takewhile(values.__contains__, index))[:2]
    hidden = [_Test(column, "in", _array(table, column, f"ARRAY[{values[column]}]")) for column in fixed[:1]]
    hidden += [_Test(column, "BETWEEN", f"{values[column]} AND {values[column]}") for column in fixed[1:]]
    replaced = [_Test(column, "=", values[column]) for column in fixed]
    return hidden + [test for test in tests if test not in replaced], fixed


@_cached
def select(
    dialect: Dialect,
    table: AnyTable,
    shape: Conditions,
    order: tuple[str, ...],
    descending: bool,
    limited: bool,
    lock: Lock | None,
) -> str:
    """With None for `lock`, only the keys, each with the transaction that last locked its row (PostgreSQL)."""
    index, everything = best_index(table, shape, order), _listed(table, table.columns, dialect.quote)
    limit = f" LIMIT {dialect.mark}{len(shape) + 1}" * limited
    tests = _tests(dialect, shape)
    tests += [_Test(c, "IS NOT", "NULL") for c in order if kinds(table)[c].nullable and c not in dict(shape)]
    has_rival = any(other[:1] == order[:1] and other != index for other in (table.key, *table.indexes))

    def sorting(*first: str) -> str:
        names = ", ".join(
            name + " DESC" * descending for name in _names(table, (*first, *order), dialect.quote)
        )
        return names and f" ORDER BY {names}"

    def page(columns: str, tests: list[_Test]) -> str:
        tests, fixed = _steered(table, index, tests) if has_rival and dialect.lateral else (tests, ())
        return f"SELECT {columns} {_rows(dialect, table, index, tests)}{sorting(*fixed)}{limit}"

    if lock is None:
        return page(f"{_listed(table, table.key)}, xmax::text", tests)
    if not dialect.lateral:
        return page(everything, tests)
    if lock is Lock.SKIP:
        return f"{page(everything, tests)} FOR UPDATE SKIP LOCKED"
    if lock is Lock.WAIT:
        # Locks are taken in key order, whatever order was asked for, so those who wait cannot deadlock.
        key = _listed(table, table.key)
        if not limited and index == table.key and not order:
            return f"{page(everything, tests)} ORDER BY {key} FOR UPDATE"
        same_row = [_Test(column, "=", f'chosen."{column}"') for column in table.key]
        return (
            f"SELECT locked.* FROM (SELECT * FROM ({page(key, tests)}) AS page ORDER BY {key}) AS chosen, "
            f"LATERAL (SELECT {everything} {_rows(dialect, table, table.key, same_row + tests)} FOR UPDATE) "
            f"AS locked{sorting()}"
        )
    choice = next((t for t in tests if t.operator == "in" and t.column in index[:-1]), None)
    if not (choice and order and limited):
        return page(everything, tests)
    # An index is in order only within one value, so this merges a page for each. SQLite does so by itself.
    one_value = [_Test(test.column, "=", "choice") if test is choice else test for test in tests]
    return (
        f"SELECT pages.* FROM (SELECT DISTINCT unnest({_array(table, choice.column, choice.value)})) "
        f"AS choices(choice), LATERAL ({page(everything, one_value)}) AS pages{sorting()}{limit}"
    )


@_cached
def as_one_cell(table: AnyTable, query: str) -> str:
    """The rows of a `select` as one JSON array (SQLite)."""
    return f"SELECT json_group_array(json_array({_listed(table, table.columns)})) FROM ({query})"


def _array(table: AnyTable, column: str, value: str) -> str:
    return f"{value}::{'bigint' if kinds(table)[column].integer else 'text'}[]"


@_cached
def count(dialect: Dialect, table: AnyTable, shape: Conditions, by: tuple[str, ...]) -> str:
    names = _names(table, by, dialect.quote)
    # A partial index lacks the rows of the group None, so only a condition may lead to one.
    index = best_index(table, shape, tuple(column for column in by if not kinds(table)[column].nullable))
    rows = _rows(dialect, table, index, _tests(dialect, shape))
    return f"SELECT {', '.join([*names, 'count(*)'])} {rows}" + f" GROUP BY {', '.join(names)}" * bool(by)


@_cached
def distinct(dialect: Dialect, table: AnyTable, column: str) -> str:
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
def add(dialect: Dialect, table: AnyTable) -> str:
    on_add = dialect.on_add.format(_listed(table, table.key[:1], dialect.quote))
    return f"{_write(dialect, Insert, table, table.columns, False, 1)} {on_add}"


def columns_of(change: Change) -> tuple[str, ...]:
    """The columns that the cells of a change's rows belong to."""
    if isinstance(change, Update):
        return change.table.key + tuple(change.columns)
    return tuple(change.columns) if isinstance(change, Delete) else change.table.columns


def write(dialect: Dialect, change: Change, *, arrays: bool = False, rows: int = 1) -> str:
    """Takes the cells of that many `rows` (SQLite) as its parameters; with `arrays` (PostgreSQL), all, by column."""
    kind: type = type(change)
    return _write(dialect, kind, change.table, columns_of(change), arrays, rows)


@_cached
def _write(
    dialect: Dialect, kind: type, table: AnyTable, columns: tuple[str, ...], arrays: bool, count: int
) -> str:
    target, names, width = dialect.prefix + table.name, _names(table, columns, dialect.quote), len(table.key)
    numbers = range(1, len(columns) + 1)
    cells, first_test, given = [f"{dialect.mark}{number}" for number in numbers], "{} = {}", ""
    rows = f"VALUES ({', '.join(cells)})"
    if arrays:
        lists = ", ".join(_array(table, column, cell) for column, cell in zip(columns, cells, strict=True))
        cells = [f"given{number}" for number in numbers]
        given = f"unnest({lists}) AS given({', '.join(cells)})"
        # Unlike `=`, this can be joined only by looking each row up, however small the table once was.
        rows, first_test = f"SELECT * FROM {given}", "{} = ANY(ARRAY[{}])"
    elif count > 1:
        rows = "VALUES " + ", ".join([f"({', '.join('?' * len(columns))})"] * count)
        cells, given = [f"given.column{number}" for number in numbers], f"({rows}) AS given"
    equations = [f"{name} = {cell}" for name, cell in zip(names, cells, strict=True)]
    tests = [first_test.format(names[0], cells[0]), *equations[1:]]
    if kind is Delete and count > 1:
        return f"DELETE FROM {target} WHERE ({', '.join(names)}) IN (SELECT * FROM {given})"
    if kind is Delete:
        return f"DELETE FROM {target}{given and ' USING '}{given} WHERE {' AND '.join(tests)}"
    if kind is Update:
        sets = ", ".join(equations[width:])
        return f"UPDATE {target} SET {sets}{given and ' FROM '}{given} WHERE {' AND '.join(tests[:width])}"
    insert = f"INSERT INTO {target} ({', '.join(names)}) {rows}"
    if kind is not Put:
        return insert
    if sets := ", ".join(f"{name} = {dialect.new_value.format(name)}" for name in names[width:]):
        return f"{insert} {dialect.on_put.format(key=', '.join(names[:width]), sets=sets)}"
    return f"{insert} {dialect.on_add.format(names[0])}"

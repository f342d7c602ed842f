"""What holds for the source as a whole, and what import-linter and the type checkers cannot say."""

import ast
import inspect
import typing
from collections import defaultdict
from graphlib import TopologicalSorter
from itertools import combinations
from pathlib import Path

import attrs
import grimp
import pytest

import wfcore
import wfcore_adapters
from wfcore.state import Cancelling
from wfcore.tasks import TASK_TYPES
from wfcore_adapters.engine import calls
from wfcore_adapters.stores import tables

_SOURCES = [path for package in (wfcore, wfcore_adapters) for path in Path(package.__path__[0]).rglob("*.py")]


def test_no_import_cycle_remains_counting_late_and_type_checking_imports():
    graph = grimp.build_graph("wfcore", "wfcore_adapters", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(_SOURCES)


def test_no_two_public_classes_share_a_name():
    places = defaultdict(list)
    # Authors write these with `flow.` before them, and Django prescribes the name of a management command.
    for path in (each for each in _SOURCES if each.stem not in ("vocabulary", "declarations", "wfcore")):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                places[node.name].append(path.name)
    assert {name: files for name, files in places.items() if len(files) > 1} == {}


def test_every_type_in_a_result_of_the_engine_is_exported():
    groups = [
        calls.EngineCalls,
        calls.HumanTasks,
        calls.Reviews,
        calls.Timers,
        calls.Queues,
        calls.DeadLetters,
    ]
    pending, found = list(groups), set()
    while pending:
        hint = pending.pop()
        pending += typing.get_args(hint)
        kind = typing.get_origin(hint) or hint
        if inspect.isclass(kind) and kind.__module__.startswith("wfcore") and kind not in found:
            found.add(kind)
            if kind is not wfcore.Definition:  # Hosts read its id, version, title and inputs.
                pending += _handed_out_by(kind)
    exported = {getattr(package, name) for package in (wfcore, wfcore_adapters) for name in package.__all__}
    assert len(found) > 20
    assert found - exported == set(groups)


def _handed_out_by(kind):
    members = (
        getattr(each, "fget", getattr(each, "func", each))
        for name, each in inspect.getmembers(kind)
        if name[0] != "_"
    )
    returned = [typing.get_type_hints(each).get("return") for each in members if inspect.isfunction(each)]
    return returned + [field.type for field in (attrs.fields(kind) if attrs.has(kind) else ())]


@pytest.mark.parametrize(
    "name", [name for name, value in vars(tables).items() if isinstance(value, tables.Table)]
)
def test_the_column_type_of_a_table_lists_its_columns(name):
    table, (row, columns) = getattr(tables, name), typing.get_args(tables.__annotations__[name])
    assert (row, typing.get_args(columns)) == (table.row, table.columns)
    assert table in tables.TABLES


def test_stored_notes_can_be_told_apart_by_their_keys():
    kinds = {Cancelling, *filter(None, (each.notes_type for each in TASK_TYPES.values()))}
    for pair in combinations(kinds, 2):
        required = {
            each.name for kind in pair for each in attrs.fields(kind) if each.default is attrs.NOTHING
        }
        assert not all(required <= attrs.fields_dict(kind).keys() for kind in pair), pair


def test_a_definition_cannot_be_changed():
    definition = wfcore.parse('<task type="call" id="pay" handler="pay"/>').unwrap()
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        definition.tasks["pay"].handler = "refund"
    with pytest.raises(TypeError, match="cannot be changed"):
        del definition.tasks["pay"]
    assert all(
        attrs.has(kind) and kind.__setattr__ is type(definition).__setattr__ for kind in TASK_TYPES.values()
    )

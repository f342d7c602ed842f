"""`dumps` and `loads`: a whole state as one text."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from returns.result import Failure, Result, Success

from wfcore.codec.records import converter, reader, writer
from wfcore.codec.text import decode, encode
from wfcore.problems import Problem
from wfcore.state import ROOT, Frame, KeptSignal, State, Undo
from wfcore.values.table import EMPTY

FORMAT = 2

TABLES: dict[str, Any] = {
    "frames": Frame,
    "items": Any,
    "undos": Undo,
    "signals": KeptSignal,
    "signal_ids": tuple[str, ...],
}
"""The state's paged fields, and what each holds."""

FROM_CONTEXT = "from_context"
"""Beside a request in a whole state: the params that are left null, each with the variable that has its value."""

_LOSSES_OF_FORMAT_1 = ("timeout", "reply_lost", "worker_lost", "timer_timeout", "500", "502", "504")


class OtherFormat(ValueError):
    pass


def write_rows(table: str, entries: Iterable[tuple[int, Any]]) -> list[tuple[int, Any]]:
    write = writer(TABLES[table])
    return [(key, write(value)) for key, value in entries]


def read_rows(table: str, rows: Iterable[tuple[int, Any]]) -> dict[int, Any]:
    kind = TABLES[table]
    read = reader(kind)
    if kind is Frame:
        rows = [(key, _with_doubts(row)) for key, row in rows]
    return {int(key): read(value, kind) for key, value in rows}


def _with_doubts(frame: dict[str, Any]) -> dict[str, Any]:
    """Format 1, whose attempts have a `digest`, noted a doubt only where it made a repeat unsafe."""
    for attempts in filter(None, [frame.get("trial"), *(frame.get("carried") or {}).values()]):
        attempts["corrections"] = attempts.get("corrections") or 0
        if "digest" in attempts and "taken" not in attempts:
            error, unknown = attempts.get("error"), attempts.get("unknown")
            if unknown and unknown["code"] == "500":
                unknown["answered"] = True
            lost = error and (attempts.get("unchecked") or error["code"] in _LOSSES_OF_FORMAT_1)
            attempts |= {"doubt": unknown or (error if lost else None), "taken": True}
    return frame


@cache
def _head_hooks() -> tuple[Callable[[State], dict[str, Any]], Callable[[Any, Any], State]]:
    from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override

    omitted: Any = {name: override(omit=True) for name in (*TABLES, "context")}
    given: Any = {name: override(struct_hook=lambda value, _: value) for name in TABLES}
    write = make_dict_unstructure_fn(State, converter(), _cattrs_omit_if_default=True, **omitted)
    return write, make_dict_structure_fn(State, converter(), **given)


def write_head(state: State) -> dict[str, Any]:
    """All but the context and the tables."""
    return {"format": FORMAT, **_head_hooks()[0](state)}


def read_head(text: str) -> dict[str, Any]:
    head: dict[str, Any] = decode(text)
    if head["format"] not in range(1, FORMAT + 1):
        raise OtherFormat(
            f"the state has format {head['format']!r:.20}, and this release reads formats 1 to {FORMAT}"
        )
    return head | {"untyped": True} if head["format"] == 1 else head


def build(head: dict[str, Any]) -> State:
    """From a head whose context and tables are in place."""
    state = _head_hooks()[1](head, State)
    if state.clock is not None and state.status.finished == (state.frames.get(ROOT) is not None):
        raise ValueError(f"its frames do not fit its status {state.status}")
    return state


def build_whole(head: dict[str, Any]) -> State:
    for _, frame in head.get("frames", ()):
        if attempts := frame.get("trial"):
            for param, variable in attempts.get(FROM_CONTEXT, {}).items():
                attempts["request"][param] = head["context"][variable]
    for name in TABLES:
        if name in head:
            head[name] = EMPTY.updated(read_rows(name, head[name]))
    return build(head)


def describe_damage(error: Exception, what: str = "state") -> Problem:
    """A hook or the JSON reader may raise anything for text that is not ours."""
    if isinstance(error, OtherFormat):
        return Problem(str(error))
    cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
    return Problem(f"not a readable {what}: {cause:.200}")


def write_whole(state: State) -> dict[str, Any]:
    whole = write_head(state)
    whole["context"] = state.context
    for name in TABLES:
        if (table := getattr(state, name)).size:
            whole[name] = write_rows(name, table.items())
    return whole


def dumps(state: State) -> str:
    """Versioned JSON text. It holds sensitive inputs in clear."""
    return encode(write_whole(state))


def loads(text: str) -> Result[State, Problem]:
    try:
        return Success(build_whole(read_head(text)))
    except Exception as error:
        return Failure(describe_damage(error))

"""`<subflow>`s, and the checks on the `run` tasks that name them."""

from wfcore.definition import Tasks
from wfcore.parsing.reader import Reader
from wfcore.parsing.xml import Element

_MOST_NAMES_SHOWN = 8


def read_subflows(workflow: Element, reader: Reader) -> dict[str, Tasks]:
    """Call this once all other tasks are read, so that every `run` is known."""
    subflows: dict[str, Tasks] = {}
    for element in workflow.all("subflow"):
        reader.subflow = reader.flow_id(element)
        if reader.subflow and reader.subflow in subflows:
            reader.problem(element, f"there is already a <subflow> with the id {reader.subflow!r:.80}")
        subflows[reader.subflow] = reader.body(element)
    reader.subflow = None
    reader.salvage()
    calls: dict[str, dict[str, Element]] = {name: {} for name in subflows}
    for call, caller in reader.subflow_calls:
        called = call.get("subflow").strip()
        if called in subflows:
            if caller is not None:
                calls[caller].setdefault(called, call)
        elif "subflow" in call.attributes:
            reader.problem(call, f"there is no <subflow> {called!r:.80}{reader.hint(called, subflows)}")
    _report_recursion(calls, reader)
    return subflows


def _report_recursion(calls: dict[str, dict[str, Element]], reader: Reader) -> None:
    """Reports each `run` that closes a cycle, using `calls` up. `graphlib` would find only the first."""
    for first in calls:
        path, places = [first], {first: 0}
        while path:
            if not calls[path[-1]]:
                del places[path.pop()]
                continue
            called, call = calls[path[-1]].popitem()
            if called in places:
                names = path[places[called] : places[called] + _MOST_NAMES_SHOWN]
                names += [called] if names[-1] == path[-1] else ["…", path[-1], called]
                reader.problem(call, f"subflows may not recurse: {' runs '.join(names):.400}")
            else:
                places[called] = len(path)
                path.append(called)

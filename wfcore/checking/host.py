"""What the checker is told of a workflow's surroundings."""

from collections.abc import Collection, Mapping

from attrs import Factory, frozen

from wfcore.checking.needs import Signature
from wfcore.definition import Definition


@frozen(kw_only=True)
class Host:
    """A handler that is not here may take and give anything."""

    handlers: Mapping[str, Signature] = Factory(dict)
    workflows: Mapping[str, Definition | None] = Factory(dict)
    """Those that a task may start. None for one whose definition is not at hand."""
    has_all_workflows: bool = False
    queues: Collection[str] = ()
    """Those that have limits."""

"""Every query and write of the engine. No other module knows the store's tables."""

from wfcore_adapters.engine.repository.controls import ControlQueries
from wfcore_adapters.engine.repository.instances import InstanceQueries
from wfcore_adapters.engine.repository.jobs import JobQueries
from wfcore_adapters.engine.repository.messages import MessageQueries
from wfcore_adapters.engine.repository.tickets import TicketQueries
from wfcore_adapters.engine.repository.worklist import WorklistQueries
from wfcore_adapters.stores.tables import (
    EntryRow,
    HumanTaskRow,
    InstanceColumn,
    InstanceRow,
    JobRow,
    ListenerRow,
    MessageRow,
    WorkerRow,
)

__all__ = [
    "EntryRow", "HumanTaskRow", "InstanceColumn", "InstanceRow", "JobRow", "ListenerRow", "MessageRow",
    "Repository", "WorkerRow",
]  # fmt: skip


class Repository(InstanceQueries, JobQueries, TicketQueries, WorklistQueries, MessageQueries, ControlQueries):
    """Within one transaction. A write is sent at once, though the store may hold it back until the commit."""

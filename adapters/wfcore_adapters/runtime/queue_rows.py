"""The rows of named queues. A host's open transaction can hold one's lock, so workers never wait for it."""

from wfcore import Definition
from wfcore.codec.records import dump_record
from wfcore.queues import QueueState
from wfcore.tasks.action import ActionTask
from wfcore_adapters.runtime.damage import read_queue
from wfcore_adapters.stores.port import Lock, Put, Transaction
from wfcore_adapters.stores.tables import QUEUES, QueueRow


def add_queues(tx: Transaction, definition: Definition) -> None:
    """Done on deploying: a worker can skip a row that is locked, but not one that is being inserted."""
    names = {task.queue for task in definition.tasks.values() if isinstance(task, ActionTask) and task.queue}
    for name in sorted(names - {row.name for row in tx.get(QUEUES, list(names))}):
        tx.add(QUEUES, queue_row(name, QueueState()))


def locked_queue(tx: Transaction, name: str) -> QueueState:
    while not (rows := tx.get(QUEUES, [name], Lock.WAIT)):
        tx.add(QUEUES, queue_row(name, QueueState()))
    return read_queue(rows[0])


def locked_queue_if_free(tx: Transaction, name: str) -> QueueState | None:
    if rows := tx.get(QUEUES, [name], Lock.SKIP):
        return read_queue(rows[0])
    return None if tx.get(QUEUES, [name]) else locked_queue(tx, name)


def put_queue(tx: Transaction, name: str, queue: QueueState, *, wake: bool = False) -> None:
    tx.write([Put(QUEUES, [queue_row(name, queue)])], wake=wake)


def queue_row(name: str, queue: QueueState) -> QueueRow:
    return QueueRow(name, dump_record(queue))

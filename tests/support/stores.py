"""Small writes and reads for tests of stores."""

from wfcore_adapters.stores import Insert
from wfcore_adapters.stores.tables import QUEUES, QueueRow


def insert(*names, wake=False):
    return lambda transaction: transaction.write(
        [Insert(QUEUES, [QueueRow(n, "") for n in names])], wake=wake
    )


def read_names(transaction):
    return [row.name for row in transaction.find(QUEUES, order=["name"])]


def names(store, **options):
    return store.transact(read_names, write=False, **options).unwrap()

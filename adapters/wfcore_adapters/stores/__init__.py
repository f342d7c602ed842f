"""Where instances are kept: the `Store` protocol, the built-in stores, and what one of your own is made of."""

from wfcore_adapters.stores.layout import kinds
from wfcore_adapters.stores.memory import MemoryStore
from wfcore_adapters.stores.port import (
    Cell,
    Change,
    Delete,
    Insert,
    Is,
    Key,
    Lock,
    Put,
    Store,
    StoreFailure,
    Table,
    Transaction,
    Update,
)
from wfcore_adapters.stores.sql.dbapi import DbApiStore
from wfcore_adapters.stores.sql.statements import Dialect, index_name
from wfcore_adapters.stores.tables import TABLES
from wfcore_adapters.stores.urls import open_store

__all__ = [
    "TABLES", "Cell", "Change", "DbApiStore", "Delete", "Dialect", "Insert", "Is", "Key", "Lock", "MemoryStore",
    "Put", "Store", "StoreFailure", "Table", "Transaction", "Update", "index_name", "kinds", "open_store",
]  # fmt: skip

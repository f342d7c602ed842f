"""The engine that carries the core's decisions out: stores, workers, performers, command line and console."""

from wfcore_adapters.api.instances import Instance
from wfcore_adapters.api.queues import Queue
from wfcore_adapters.engine import Engine
from wfcore_adapters.errors import (
    ConfigurationError,
    InvalidInput,
    NotFound,
    Refused,
    StoreError,
    WfcoreError,
)
from wfcore_adapters.performers.handler_api import Done, Fail, Postpone, Step
from wfcore_adapters.runtime.jobs import Notice
from wfcore_adapters.runtime.rows import HumanTask
from wfcore_adapters.stores import Store

__all__ = [
    "ConfigurationError",
    "Done",
    "Engine",
    "Fail",
    "HumanTask",
    "Instance",
    "InvalidInput",
    "NotFound",
    "Notice",
    "Postpone",
    "Queue",
    "Refused",
    "Step",
    "Store",
    "StoreError",
    "WfcoreError",
]

"""What `wfcore_adapters` exports: the engine, and every type that its calls take, give or raise."""

from wfcore import Refused, WfcoreError
from wfcore.hosting import Concern, Health, HumanTask, LiveStep, Notice, Standing, Submission
from wfcore.review import EntryStatus, LogLine, Resolution, ReviewEntry
from wfcore_adapters.engine.calls.base import Page
from wfcore_adapters.engine.calls.instances import Instance
from wfcore_adapters.engine.calls.messages import ExpiredMessage
from wfcore_adapters.engine.calls.overview import ActiveHour, Overview, WorkerInfo
from wfcore_adapters.engine.calls.queues import QueueInfo, QueueKeyInfo
from wfcore_adapters.engine.calls.review_lists import Disturbance, ReviewCounts
from wfcore_adapters.engine.calls.timers import TimerInfo
from wfcore_adapters.engine.calls.upkeep import Migration
from wfcore_adapters.engine.facade import Engine
from wfcore_adapters.engine.options import Queue
from wfcore_adapters.engine.repository.controls import DeadLetter
from wfcore_adapters.errors import (
    ConfigurationError,
    InstanceCancelled,
    InstanceFailed,
    InvalidInput,
    NeedsReview,
    NoResult,
    NotFound,
    StillRunning,
    StoreError,
)
from wfcore_adapters.performers.handler_api import Done, Fail, Postpone, Step
from wfcore_adapters.stores.port import Connection, Store

__all__ = [
    "ActiveHour", "Concern", "ConfigurationError", "Connection", "DeadLetter", "Disturbance", "Done",
    "Engine", "EntryStatus", "ExpiredMessage", "Fail", "Health", "HumanTask", "Instance", "InstanceCancelled",
    "InstanceFailed", "InvalidInput", "LiveStep", "LogLine", "Migration", "NeedsReview", "NoResult",
    "NotFound", "Notice", "Overview", "Page", "Postpone", "Queue", "QueueInfo", "QueueKeyInfo", "Refused",
    "Resolution", "ReviewCounts", "ReviewEntry", "Standing", "Step", "StillRunning", "Store", "StoreError",
    "Submission", "TimerInfo", "WfcoreError", "WorkerInfo",
]  # fmt: skip

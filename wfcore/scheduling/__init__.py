"""When work may happen: a timer's times, a retry's delay, and a queue's limits."""

from wfcore.scheduling.backoff import Backoff
from wfcore.scheduling.queues import QueueState
from wfcore.scheduling.schedules import Schedule, schedule_for
from wfcore.scheduling.timers import SCHEDULED_AT, Timer

__all__ = ["SCHEDULED_AT", "Backoff", "QueueState", "Schedule", "Timer", "schedule_for"]

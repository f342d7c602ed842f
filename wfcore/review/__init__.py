"""The review queue's rules, as pure functions over entries."""

from wfcore.review import commands
from wfcore.review.decide import Decision, decide
from wfcore.review.entry import EntryStatus, LogLine, Resolution, ReviewEntry
from wfcore.review.tracking import entry_id, escalate, follow, open_entry, record_late_result

__all__ = [
    "Decision",
    "EntryStatus",
    "LogLine",
    "Resolution",
    "ReviewEntry",
    "commands",
    "decide",
    "entry_id",
    "escalate",
    "follow",
    "open_entry",
    "record_late_result",
]

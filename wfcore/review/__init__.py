"""The review queue's rules, as pure functions over entries."""

from wfcore.review import commands
from wfcore.review.corrections import ValuePath, corrected, steps_of, value_at, with_correction
from wfcore.review.deciding import Decision, decide
from wfcore.review.entry import EntryStatus, EntryStatusName, LogLine, Resolution, ReviewEntry
from wfcore.review.tracking import escalate, follow, instance_of, open_entry, record_id, record_late_result

__all__ = [
    "Decision", "EntryStatus", "EntryStatusName", "LogLine", "Resolution", "ReviewEntry", "ValuePath",
    "commands", "corrected", "decide", "escalate", "follow", "instance_of", "open_entry", "record_id",
    "record_late_result", "steps_of", "value_at", "with_correction",
]  # fmt: skip

"""The review queue's rules, as pure functions over entries."""

from wfcore.review import commands
from wfcore.review.corrections import (
    ValuePath,
    corrected,
    path_named,
    refuse_ambiguous,
    steps_of,
    value_at,
    with_correction,
)
from wfcore.review.deciding import Decision, decide
from wfcore.review.entry import EntryStatus, EntryStatusName, LogLine, Resolution, ReviewEntry
from wfcore.review.loops import loops_around, without_lists
from wfcore.review.roles import roles_in
from wfcore.review.tracking import escalate, follow, instance_of, open_entry, record_id, record_late_result

__all__ = [
    "Decision", "EntryStatus", "EntryStatusName", "LogLine", "Resolution", "ReviewEntry", "ValuePath",
    "commands", "corrected", "decide", "escalate", "follow", "instance_of", "loops_around", "open_entry",
    "path_named", "record_id", "record_late_result", "refuse_ambiguous", "roles_in", "steps_of", "value_at",
    "with_correction", "without_lists",
]  # fmt: skip

"""The stored form: JSON text. `text` writes values, `records` attrs classes, `messages` events and effects,
`states` a whole state, `parts` a large state, and `pieces` a long value in that."""

from wfcore.codec.parts import Stored, has_parts, join, may_be_cancelling, names_one_state, split
from wfcore.codec.records import dump_history, dump_record, load_history, load_record

__all__ = [
    "Stored", "dump_history", "dump_record", "has_parts", "join", "load_history", "load_record",
    "may_be_cancelling", "names_one_state", "split",
]  # fmt: skip

"""What a host keeps, shows and decides around an instance's state. The engine and the simulators share it."""

from wfcore.hosting.answers import Submission, accepted_completion, answer_being_checked, was_task_of
from wfcore.hosting.children import (
    child_never_started,
    child_outcome,
    children_alone_awaited,
    failure_in,
    has_children,
)
from wfcore.hosting.correlation import (
    DEFAULT_KEEP,
    Listener,
    Publication,
    has_deadline_by,
    is_listening,
    listener_for,
    listening,
    pairs,
    shown_key,
)
from wfcore.hosting.fencing import rejection
from wfcore.hosting.health import (
    Concern,
    Health,
    LateWork,
    QueueFacts,
    Symptoms,
    TimerFacts,
    judge_health,
    usual_patience,
)
from wfcore.hosting.history_text import aligned, printable, timeline
from wfcore.hosting.recovery import (
    forsaken,
    give_up,
    keep,
    label_of,
    late_result,
    leave_behind,
    stand_in,
    without_data,
)
from wfcore.hosting.refs import kind_of_ref, refs_meant
from wfcore.hosting.standing import LiveStep, QueuePlace, Standing, standing_of
from wfcore.hosting.temporaries import Temporaries
from wfcore.hosting.worklist import CHILD_ENDED, NOTICE_KINDS, HumanTask, Notice, NoticeKind, Worklist
from wfcore.interpreter.inspection import is_out, is_wanted, masked, masker, progress, variables_at
from wfcore.interpreter.step import Draft
from wfcore.migration import judge_change, needed_outputs

__all__ = [
    "CHILD_ENDED",
    "DEFAULT_KEEP",
    "NOTICE_KINDS",
    "Concern",
    "Draft",
    "Health",
    "HumanTask",
    "LateWork",
    "Listener",
    "LiveStep",
    "Notice",
    "NoticeKind",
    "Publication",
    "QueueFacts",
    "QueuePlace",
    "Standing",
    "Submission",
    "Symptoms",
    "Temporaries",
    "TimerFacts",
    "Worklist",
    "accepted_completion",
    "aligned",
    "answer_being_checked",
    "child_never_started",
    "child_outcome",
    "children_alone_awaited",
    "failure_in",
    "forsaken",
    "give_up",
    "has_children",
    "has_deadline_by",
    "is_listening",
    "is_out",
    "is_wanted",
    "judge_change",
    "judge_health",
    "keep",
    "kind_of_ref",
    "label_of",
    "late_result",
    "leave_behind",
    "listener_for",
    "listening",
    "masked",
    "masker",
    "needed_outputs",
    "pairs",
    "printable",
    "progress",
    "refs_meant",
    "rejection",
    "shown_key",
    "stand_in",
    "standing_of",
    "timeline",
    "usual_patience",
    "variables_at",
    "was_task_of",
    "without_data",
]  # fmt: skip

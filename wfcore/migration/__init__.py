"""Going on from a state that someone changes: moving an instance, starting one in the middle, or correcting it."""

from wfcore.migration.moving import migrate
from wfcore.migration.outlook import NO_HANDLERS, Handlers, judge_change, needed_outputs
from wfcore.migration.restarting import start_at

__all__ = ["NO_HANDLERS", "Handlers", "judge_change", "migrate", "needed_outputs", "start_at"]

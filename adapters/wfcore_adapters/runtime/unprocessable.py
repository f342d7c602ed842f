"""The one way in which a single instance can spoil a commit."""

from wfcore import Outcome
from wfcore_adapters.errors import StoreError


class Unprocessable(StoreError):
    """The engine cannot read, step or write this instance. The commit is undone, and it becomes a dead letter."""

    def __init__(self, instance_id: str, reason: str) -> None:
        super().__init__(f"instance {instance_id} cannot be processed: {reason}")
        self.instance_id = instance_id
        self.reason = reason
        self.outcomes: list[Outcome] = []
        """Those that were being recorded, which the dead letter keeps."""

    @classmethod
    def of(cls, instance_id: str, error: Exception) -> "Unprocessable":
        """Names the fault and where it arose, but not its text, which could hold a sensitive value."""
        trace = error.__traceback__
        while trace and trace.tb_next:
            trace = trace.tb_next
        place = f" in {trace.tb_frame.f_globals.get('__name__')}, line {trace.tb_lineno}" if trace else ""
        return cls(instance_id, f"{type(error).__name__}{place}")

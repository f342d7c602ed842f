"""What the engine raises to its callers."""

from collections.abc import Sequence

from wfcore import Outcome, Problem, Refused, WfcoreError


class ConfigurationError(WfcoreError):
    """A setting, URL, handler or definition cannot be used as given. `problems` has each cause with its file."""

    def __init__(self, cause: str | Sequence[tuple[str | None, Problem]]) -> None:
        self.problems = [(None, Problem(cause))] if isinstance(cause, str) else cause
        super().__init__("\n".join(problem.at(file) for file, problem in self.problems))


class InvalidInput(WfcoreError, ValueError):
    """A value given to a command is not acceptable."""


class NotFound(WfcoreError, LookupError):
    """There is no such workflow, instance, task or entry."""


class StoreError(WfcoreError):
    """The database could not be opened, read or written."""


class Incomplete(Refused, InvalidInput):
    """A review command lacks something that its rule asks for, such as a reason."""


class Unprocessable(StoreError):
    """The engine cannot read, step or write one instance. The commit is undone, and it becomes a dead letter."""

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


class NoResult(WfcoreError):
    """The instance has no result to give, or none yet."""

    def __init__(self, message: str, instance_id: str = "") -> None:
        super().__init__(message)
        self.instance_id = instance_id


class InstanceFailed(NoResult):
    """`code` and `reason` are those of its error, masked."""

    code = reason = ""


class InstanceCancelled(NoResult):
    reason = ""


class NeedsReview(NoResult):
    """It goes on only once a person has dealt with its `entries`, or has requeued it as a dead letter."""

    entries: tuple[str, ...] = ()


class StillRunning(NoResult, TimeoutError):
    """The caller's time has run out. The instance goes on."""

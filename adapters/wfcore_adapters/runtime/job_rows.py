"""What one commit does to the rows of jobs, with as few writes as that allows."""

from wfcore.times import Micros
from wfcore_adapters.runtime.jobs import JobKey, removal, slot_of
from wfcore_adapters.stores.port import Change, Put, Update
from wfcore_adapters.stores.tables import JOBS, JobRow


class JobRows:
    def __init__(self, time: Micros) -> None:
        self._time = time
        self._finished: set[JobKey] = set()
        self._vacated: dict[tuple[str, str], JobKey] = {}  # The slots that the worker holds and is done with.
        self._new: dict[JobKey, JobRow] = {}
        self._claimed: dict[JobKey, tuple[str, str, None, str]] = {}
        self._carried_on: dict[JobKey, tuple[str, str, str]] = {}

    def wait(self, key: JobKey, lane: str, queue: str | None, body: str) -> None:
        self._new[key] = JobRow(*slot_of(key), lane, self._time, None, queue, body, key[1])

    def claim(self, key: JobKey, worker: str, *, is_new: bool) -> None:
        """A job claimed as it is asked for needs no body: if its worker is lost, the core asks anew."""
        slot = slot_of(key)
        if not is_new:
            self._claimed[key] = (*slot, None, worker)
        elif slot in self._vacated:
            self._carried_on[key] = (*slot, key[1])
        else:
            self._new[key] = JobRow(*slot, None, self._time, worker, None, "", key[1])

    def finish(self, key: JobKey, held: bool) -> None:
        if held:
            self._vacated[slot_of(key)] = key
            return
        self._finished.add(key)
        for pending in (self._new, self._claimed, self._carried_on):
            pending.pop(key, None)

    def changes(self) -> list[Change]:
        taken = {row[:2] for rows in (self._new, self._claimed, self._carried_on) for row in rows.values()}
        gone = [key for slot, key in self._vacated.items() if slot not in taken]
        return [
            removal(gone + [key for key in self._finished if slot_of(key) not in taken]),
            Put(JOBS, list(self._new.values())),
            Update(JOBS, ("lane", "worker"), list(self._claimed.values())),
            Update(JOBS, ("id",), list(self._carried_on.values())),
        ]

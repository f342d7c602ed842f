"""How many actions of a named queue may begin."""

from attrs import evolve, frozen

from wfcore.values.times import SECOND, Micros

# Starts are remembered in this many slices of the rate's window, each counted until its end has passed out.
_SLICES = 20


@frozen(kw_only=True)
class QueueState:
    """At most `concurrency` actions run at once, and at most `rate` begin in any span of length `per`.

    Each key has a state of its own. That of the queue itself serves the actions without one.
    """

    concurrency: int | None = None
    rate: int | None = None
    per: Micros = SECOND
    paused: bool = False
    paused_until: Micros | None = None
    recent: tuple[tuple[Micros, int], ...] = ()  # The latest start of each slice, and how many it had.
    key: str | None = None  # As it may be shown, if that is known.

    def for_key(self, own: "QueueState | None") -> "QueueState":
        """The queue's limits, with the key's own pauses and starts."""
        return evolve(own or QueueState(), concurrency=self.concurrency, rate=self.rate, per=self.per)

    def matters_until(self) -> Micros | None:
        """From then on, a key with this state is like one never seen. None while it is paused."""
        if self.paused:
            return None
        return max([self.paused_until or 0, *(at + self.per for at, _ in self.recent)])

    def is_paused(self, now: Micros) -> bool:
        return self.paused or (self.paused_until is not None and now < self.paused_until)

    def allowance(self, running: int, now: Micros) -> int | None:
        """How many may begin now; None for any number."""
        if self.is_paused(now):
            return 0
        bounds = []
        if self.concurrency is not None:
            bounds.append(self.concurrency - running)
        if self.rate is not None:
            bounds.append(self.rate - sum(count for _, count in self._counting(now)))
        return max(min(bounds), 0) if bounds else None

    def reopens_at(self, now: Micros) -> Micros | None:
        """When time alone next raises the allowance."""
        if self.paused:
            return None
        if self.paused_until is not None and now < self.paused_until:
            return self.paused_until
        return min((at + self.per for at, _ in self._counting(now)), default=None)

    def after_beginning(self, count: int, now: Micros) -> "QueueState":
        if self.rate is None:
            return self
        recent, width = self._counting(now), max(self.per // _SLICES, 1)
        if recent and recent[-1][0] // width == now // width:
            count += recent.pop()[1]
        return evolve(self, recent=(*recent, (now, count)))

    def after_retry_after(self, until: Micros) -> "QueueState":
        return evolve(self, paused_until=max(until, self.paused_until or until))

    def _counting(self, now: Micros) -> list[tuple[Micros, int]]:
        return [(at, count) for at, count in self.recent if at + self.per > now]

"""Tickets, which say whose turn it is among the keys of a lane.

Whoever leaves a keyed job waiting adds one, and so needs no lock. Only a worker that has the queue's lock takes
any away, and it looks for the key's jobs afterwards. So no job is left without a ticket.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

from wfcore.values.times import Micros
from wfcore_adapters.engine.repository.base import Queries, digest
from wfcore_adapters.engine.repository.lanes import lane_named
from wfcore_adapters.stores.port import Is
from wfcore_adapters.stores.tables import TICKETS, TicketRow

Line: TypeAlias = tuple[str, str]
"""A lane, and a key's fingerprint."""


class TicketQueries(Queries):
    def lanes_with_tickets(self) -> list[str]:
        return self._in(TICKETS).distinct("lane")

    def tickets(self, lane: str, limit: int | None = None) -> list[TicketRow]:
        """In the order of their turns."""
        return self._in(TICKETS).find(Is("lane", "=", lane), order="position", limit=limit)

    def held_back(self, queue: str) -> list[Line]:
        lanes = [lane for lane in self.lanes_with_tickets() if lane_named(lane).queue == queue]
        return [(lane, each.queue_key) for lane in lanes for each in self.tickets(lane) if each.opens_at]

    def add_tickets(
        self, opening: Mapping[Line, Micros], now: Micros, new_id: Callable[[Micros], str]
    ) -> None:
        """In this order, and behind all whose time comes earlier."""
        self._in(TICKETS).insert(
            [
                TicketRow(digest(*line), f"{max(at, now):015x}{new_id(now)}", *line, at)
                for line, at in opening.items()
            ]
        )

    def remove_tickets(self, lines: Iterable[Line]) -> None:
        self._in(TICKETS).delete("line", [digest(*line) for line in lines])

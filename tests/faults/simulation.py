"""One seed's run: a storm of faults, then calm, in which everything must come to rest."""

import traceback
from collections import Counter
from typing import NamedTuple

from faults.audit import Audit
from faults.dice import Dice, Violation, require
from faults.flows import STARTED, flow_for
from faults.hosts import Host
from faults.people import People
from faults.store import Database
from faults.world import World
from support.random_workflows import HANDLERS
from wfcore.values.times import DAY, HOUR, SECOND
from wfcore_adapters.engine.runtime.shared import log

_MOST_CALM_TURNS = 3000
_MOST_HELPINGS = 300


class Result(NamedTuple):
    seed: int
    violation: str | None
    counts: Counter
    trace: str


def simulate(seed, *, traced=False):
    """The trace is kept where something went wrong, or with `traced`."""
    dice, flow, violation = Dice(seed), flow_for(seed), None
    was_disabled, log.disabled = log.disabled, True
    try:
        Run(dice, flow).play()
    except Violation as broken:
        violation = str(broken)
    except Exception as error:
        violation = f"{type(error).__name__}: {error}"
        dice.say(traceback.format_exc())
    finally:
        log.disabled = was_disabled
    trace = f"{flow.first.source.decode()}\n{dice.trace()}" if traced or violation else ""
    return Result(seed, violation, dice.counts, trace)


class Run:
    def __init__(self, dice, flow):
        self.dice, self.flow = dice, flow
        self.lease = dice.choice([10, 20, 60]) * SECOND  # On either side of the shortest action timeout.
        self.concurrency = dice.choice([1, 2, 4, 16, 16])
        self.database = Database()
        self.world = World(dice, flow)
        self.audit = Audit(dice, self.database, self.world, flow)
        self.database.on_commit = self.audit.on_commit
        others = [
            dice.choice([HANDLERS, HANDLERS, HANDLERS[:1]]) for _ in range(dice.choice([0, 1, 1, 1, 2]))
        ]
        self.hosts = [Host(self, handlers) for handlers in (HANDLERS, *others)]
        self.people = People(self)

    def play(self):
        dice, first = self.dice, self.hosts[0]
        while not first.survives(lambda: first.engine.deploy(self.flow.first, *STARTED)):
            dice.elapsed += SECOND
        self.people.wake_timer() if self.flow.written.timer and dice.chance(0.7) else self.people.start()
        patience = 3 if self.flow.has_children else 1  # A child takes several rounds to start, and to report.
        for _ in range(dice.choice([8, 16, 16, 32]) * patience):
            self._storm()
        dice.stop_faults()
        for host in self.hosts:
            host.store.away_until = 0
        self.people.make_way()
        waiting = self._come_to_rest()
        if dice.chance(0.15 * patience):
            self._finish(waiting)

    def _storm(self):
        dice = self.dice
        host = dice.choice(self.hosts)
        dice.elapsed += dice.choice([0, 0, 0, 1, 1, 3, 10]) * SECOND
        if dice.strikes("clock jumps forward"):
            dice.skew += dice.choice([15 * SECOND, 100 * SECOND, HOUR, DAY + HOUR])
        if dice.strikes("clock jumps back"):
            dice.skew -= dice.choice([SECOND, 15 * SECOND, 100 * SECOND, HOUR])
        if host.is_busy and dice.strikes("worker paused past its lease", host.name):
            host.pause()
            dice.elapsed += self.lease
        if dice.chance(0.9 if self.world.compensating() else 0.35):
            self.people.act()
        host.land(0.7)
        if not host.turn(look=not host.running or dice.chance(0.3)) and dice.chance(0.3):
            dice.elapsed += dice.choice([5, 15, 30]) * SECOND

    def _come_to_rest(self):
        """Only the first host looks for work. The others leave once they have nothing in hand."""
        dice, first, look = self.dice, self.hosts[0], True
        for _ in range(_MOST_CALM_TURNS):
            busy = [first, *(host for host in self.hosts[1:] if host.is_busy)]
            if any([host.land(1) | host.turn(look=look) for host in busy]):  # noqa: C419 - each has its turn.
                look = False
            elif not look:
                look = True
            elif self.audit.is_busy() or any(host.is_busy for host in busy):
                dice.elapsed += self._until_something_happens(busy)
            else:
                return self.audit.check_at_rest()
        raise Violation("the work does not come to rest")

    def _until_something_happens(self, hosts):
        dice = self.dice
        moments = [host.paused_until for host in hosts]
        moments += [
            at for host in hosts for each in host.running for at in (each.hangs_until, each.times_out_at)
        ]
        waits = [at - dice.elapsed for at in moments]
        waits += [host.coordinator.next_at - dice.time for host in hosts if host.coordinator.next_at]
        waits = [int(wait) for wait in waits if 0 < wait < float("inf")]
        require(waits, "work is left, and no worker expects to do it")
        return min(waits)

    def _finish(self, waiting):
        for _ in range(_MOST_HELPINGS):
            if not waiting:
                self.dice.counts["seen: people see everything through"] += 1
                return
            self.people.give_what_is_awaited(waiting)
            waiting = self._come_to_rest()
        raise Violation("an instance does not finish, though it gets all that it waits for")

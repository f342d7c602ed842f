"""What every part of one run shares: the seed's choices, the clock, the trace and the counts."""

import random
from collections import Counter
from datetime import UTC, datetime
from itertools import count

from wfcore.values.times import SECOND, to_datetime, to_micros

START = to_micros(datetime(2030, 1, 7, tzinfo=UTC))

# How likely each is at every opportunity, before the seed scales it.
FAULTS = {
    "crash before a commit": 0.015,
    "crash after a commit": 0.015,
    "answer lost, commit happened": 0.05,
    "answer lost, commit did not happen": 0.03,
    "commit refused": 0.02,
    "store away": 0.01,
    "row locked": 0.1,
    "worker paused past its lease": 0.04,
    "worker paused before launching": 0.03,
    "worker leaves its due work": 0.05,
    "callers share a round": 0.06,
    "clock jumps forward": 0.02,
    "clock jumps back": 0.02,
    "action fails": 0.12,
    "target reports its own error": 0.1,
    "action postponed": 0.1,
    "reply lost": 0.2,
    "action hangs": 0.06,
    "handler beats": 0.3,
    "outcome repeated": 0.2,
    "subscriber fails": 0.15,
}


class Violation(Exception):
    """A promise of the engine does not hold."""


def require(condition, broken):
    if not condition:
        raise Violation(broken)


class Dice(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.elapsed = 0
        """Real time, which never jumps."""
        self.skew = 0
        self.counts = Counter()
        self._lines = []
        self._ids = count(1)
        # Each run leaves some kinds out, so that the frequent ones do not always mask the rare.
        scale = self.choice([0.5, 1, 1, 2])
        self._odds = {kind: odds * scale * self.choice([0, 1, 1, 2]) for kind, odds in FAULTS.items()}

    @property
    def time(self):
        """The store's."""
        return START + self.elapsed + self.skew

    def now(self):
        return to_datetime(self.time)

    def new_id(self, _now):
        return f"{next(self._ids):04}"

    def chance(self, probability):
        return self.random() < probability

    def strikes(self, fault, where=""):
        if self.random() >= self._odds[fault]:
            return False
        self.counts[fault] += 1
        self.say(f"FAULT {fault} {where}")
        return True

    def stop_faults(self):
        self._odds = dict.fromkeys(FAULTS, 0)
        self.say("the faults stop")

    def say(self, text):
        self._lines.append((self.time, text))

    def trace(self):
        return "\n".join(f"{(at - START) / SECOND:9.1f}  {text}".rstrip() for at, text in self._lines)

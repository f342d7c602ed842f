"""Getting Python's interpreter lock back soon, while SQLite's write lock is held.

Every call of sqlite3 lets go of the interpreter lock. Beside threads that compute, getting it back takes a switch
interval (5 ms) for each of them, and a transaction of a millisecond would keep other processes out for many seconds.
"""

import sys
from collections.abc import Callable

from wfcore_adapters.tuning import tuned

_SHORT_SECONDS = 0.0001  # With much less, the waiting threads only trample on each other.


def _shorten_turns() -> Callable[[], None]:
    usual = sys.getswitchinterval()
    sys.setswitchinterval(min(usual, _SHORT_SECONDS))

    def restore() -> None:
        if sys.getswitchinterval() < 1.01 * _SHORT_SECONDS:  # Python cuts it down to whole microseconds.
            sys.setswitchinterval(usual + 1e-7)

    return restore


SHORT_TURNS = tuned(_shorten_turns)

"""Keeping Python's cycle collector out of a busy worker's rounds.

A round makes a new state for each instance before the old ones go. The collector takes that for growth, and walks
the new ones again and again, although none is part of a cycle. By the next round the count is back where it was.
"""

import gc
from collections.abc import Callable

from wfcore_adapters.tuning import tuned

_OBJECTS_PER_ROUND = 20_000  # It still runs, for the sake of the host's own cycles.


def _collect_rarely() -> Callable[[], None]:
    usual = gc.get_threshold()
    if usual[0]:  # Zero means never.
        gc.set_threshold(max(usual[0], _OBJECTS_PER_ROUND))

    def restore() -> None:
        if gc.get_threshold()[0] == _OBJECTS_PER_ROUND:
            gc.set_threshold(usual[0])

    return restore


RARE_COLLECTIONS = tuned(_collect_rarely)

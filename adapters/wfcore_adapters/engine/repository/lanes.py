"""Work for workers: actions and notices, and the lanes in which they wait.

Jobs share a lane when the same workers and limits apply to them. Workers serve lanes in turn, and each in
order, so a paused queue, a missing handler or a backlog holds up no other lane. In a keyed lane,
the jobs of each key form a line.
"""

import json
import re
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

from wfcore import Action, CallHandler, CallWebhook, SendMail
from wfcore.values.keys import identity
from wfcore_adapters.engine.repository.base import digest

# The actions of an instance with more live frames than this wait apart from those of ordinary ones.
WIDE = 32
_WIDE_LANES = 8
TRANSACTIONS = "a transaction"  # The one target of all transactional calls.
# A look at the store costs more with every lane, and the context may name any number of hosts.
_LANES_FOR_ANY_HOST = 256
_HOST = re.compile(r"//(?:[^/?#]*@)?([^/?#]*)")


class Risk(StrEnum):
    """What the death of its worker means for a job."""

    SAFE = "safe"  # It is just run again.
    UNSAFE = "unsafe"  # It costs a review.
    SUSPECT = "suspect"  # It is safe, and may have caused one.
    ALONE = "alone"  # It may have caused one, and cannot afford another's.


class HandlerCall(NamedTuple):
    """A handler, with the names of the params that it gets and of those that it may ask for."""

    handler: str
    params: tuple[str, ...] | None = None  # Format 1 did not note them.
    offered: tuple[str, ...] = ()


class Lane(NamedTuple):
    queue: str | None
    calls: tuple[HandlerCall, ...]
    notice: str | None = None
    bulk: int = 0
    target: str = ""
    risk: Risk = Risk.UNSAFE
    keyed: bool = False


@lru_cache(maxsize=1024)
def lane_name(lane: tuple[object, ...]) -> str:
    return json.dumps(lane, ensure_ascii=False, separators=(",", ":"))


@lru_cache(maxsize=1024)
def lane_named(name: str) -> Lane:
    try:
        queue, calls, notice, bulk, *rest = json.loads(name)
        # The ordinary lanes of notices end there, and so do all that earlier releases made.
        target, risk, *keyed = rest or ((f"notice {notice}", Risk.SAFE) if notice else ("", Risk.UNSAFE))
        read = (
            HandlerCall(each) if isinstance(each, str) else HandlerCall(each[0], *map(tuple, each[1:]))
            for each in calls
        )
        return Lane(queue, tuple(read), notice, bulk, str(target), Risk(risk), any(keyed))
    except (LookupError, TypeError, ValueError):  # No worker serves it, and `missing_handlers` shows it.
        return Lane(None, (HandlerCall(f"<damaged lane {name!r:.80}>"),))


def calls_of(action: Action) -> tuple[HandlerCall, ...]:
    if isinstance(action, CallHandler):
        return (HandlerCall(action.handler, tuple(action.params), tuple(action.offered)),)
    files = action.attachments if isinstance(action, SendMail) else ()
    return tuple(sorted({HandlerCall(file.handler, tuple(file.params)) for file in files}))


def target_of(action: Action) -> str:
    """Actions with the same target are likely to be slow together."""
    if isinstance(action, CallHandler):
        return TRANSACTIONS if action.transactional else action.handler
    if not isinstance(action, CallWebhook):
        return "mail server" if isinstance(action, SendMail) else "this store"
    if action.base:
        return f"base {action.base}"
    found = _HOST.search(action.url)
    host = crc32(ascii(found and found[1].lower()).encode())  # Not its name, which may be sensitive.
    return f"host {host % _LANES_FOR_ANY_HOST if action.guarded else host}"


def risk_of(action: Action) -> Risk:
    if not action.after_loss:
        return Risk.SAFE if action.safe else Risk.UNSAFE
    # Each loss counts as an attempt, so all that died together share one more death at most.
    return Risk.SUSPECT if action.safe and action.attempt <= 2 else Risk.ALONE


def lane_of(action: Action, instance_id: str, *, wide: bool) -> str:
    keyed = action.queue_key is not None  # More lanes would give its key more turns.
    bulk = 1 + crc32(instance_id.encode()) % _WIDE_LANES if wide and not keyed else 0
    lane = Lane(action.queue, calls_of(action), None, bulk, target_of(action), risk_of(action), keyed)
    return lane_name(lane)


def queue_key_of(action: Action) -> str | None:
    """As the store knows it."""
    return action.queue_key and identity(action.queue_key)


def line_of(lane: str | None, queue_key: str | None) -> str | None:
    return digest(lane, queue_key) if lane and queue_key else None


def notice_lane(kind: str, risk: Risk = Risk.SAFE) -> str:
    rest = () if risk is Risk.SAFE else (f"notice {kind}", risk)
    return lane_name((None, (), kind, 0, *rest))

"""Whether an installation does its work: the one verdict of the engine, the console and the command line."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal, NamedTuple, TypeAlias

from attrs import frozen

from wfcore.problems import counted
from wfcore.scheduling import QueueState
from wfcore.state import Status
from wfcore.values.times import MINUTE, SECOND, Micros, duration_text, to_datetime

_PATIENCE = MINUTE
# Long enough for a crontab that calls every five minutes.
_PATIENCE_WITH_CRON = 10 * MINUTE

ConcernKind: TypeAlias = Literal[
    "no_worker", "untaken_work", "overdue_deadlines", "overdue_timer", "failed_timer_run", "paused_queue",
    "dead_letters",
]  # fmt: skip


@frozen
class Concern:
    """`subject` is the handler, timer or queue, where there is one."""

    kind: ConcernKind
    message: str
    subject: str = ""


@frozen
class Health:
    """`patience` is how many seconds work may be due before that is a concern."""

    ok: bool
    concerns: tuple[Concern, ...]
    patience: float
    worker_seen_at: datetime | None


class LateWork(NamedTuple):
    """Actions or notices that no limit holds back, the oldest of which has waited `since`."""

    subject: str
    what: str
    amount: int
    since: Micros


class TimerFacts(NamedTuple):
    workflow: str
    due_at: Micros | None
    held_up: bool
    last_status: Status | None


class QueueFacts(NamedTuple):
    name: str
    state: QueueState
    keys: Sequence[QueueState]


@frozen(kw_only=True)
class Symptoms:
    """What a host has found at `now`. Whatever is late has been so for longer than `patience`."""

    now: Micros
    patience: Micros
    worker_seen_at: Micros | None
    late_work: Sequence[LateWork] = ()
    abandoned: int = 0  # Actions whose worker is gone.
    overdue_instances: int = 0
    timers: Sequence[TimerFacts] = ()
    queues: Sequence[QueueFacts] = ()
    dead_letters: int = 0


def usual_patience(now: Micros, cron_seen_at: Micros | None) -> Micros:
    uses_cron = cron_seen_at is not None and now - cron_seen_at <= _PATIENCE_WITH_CRON
    return _PATIENCE_WITH_CRON if uses_cron else _PATIENCE


def judge_health(found: Symptoms) -> Health:
    concerns = (*_of_workers(found), *_of_timers(found), *_of_queues(found))
    if found.dead_letters:
        message = f"The engine has set aside {counted(found.dead_letters, 'dead letter')}."
        concerns += (Concern("dead_letters", message),)
    seen_at = None if found.worker_seen_at is None else to_datetime(found.worker_seen_at)
    return Health(not concerns, concerns, found.patience / SECOND, seen_at)


def _age(found: Symptoms, since: Micros) -> str:
    age = found.now - since
    return duration_text(age - age % (MINUTE if age >= MINUTE else SECOND))


def _of_workers(found: Symptoms) -> Iterator[Concern]:
    if found.worker_seen_at is None:
        yield Concern("no_worker", "No worker or cron call has been seen yet.")
    elif found.now - found.worker_seen_at > max(found.patience, _PATIENCE):  # An idle one reports less often.
        yield Concern(
            "no_worker", f"No worker or cron call has been seen for {_age(found, found.worker_seen_at)}."
        )
    alike = defaultdict[tuple[str, str], list[LateWork]](list)
    for work in found.late_work:
        alike[work.subject, work.what].append(work)
    for (subject, what), works in sorted(alike.items()):
        amount, age = sum(each.amount for each in works), _age(found, min(each.since for each in works))
        message = f"No worker has taken {counted(amount, what)} for {subject}; the oldest has waited {age}."
        yield Concern("untaken_work", message, subject)
    if found.abandoned:
        message = f"No worker has taken over {counted(found.abandoned, 'action')} from one that is gone."
        yield Concern("untaken_work", message)
    if found.overdue_instances:
        message = f"A wait, retry or deadline is overdue in {counted(found.overdue_instances, 'instance')}."
        yield Concern("overdue_deadlines", message)


def _of_timers(found: Symptoms) -> Iterator[Concern]:
    for name, due_at, held_up, last_status in found.timers:
        if due_at is not None and found.now - due_at > found.patience:
            cause = "an earlier run has not ended" if held_up else "no worker has started it"
            yield Concern(
                "overdue_timer", f"The timer of {name} is {_age(found, due_at)} overdue: {cause}.", name
            )
        if last_status in (Status.FAILED, Status.ACTIVE_WITH_ERRORS):
            fate = "has failed" if last_status is Status.FAILED else "has a failed step that waits for review"
            yield Concern("failed_timer_run", f"The last run of {name} {fate}.", name)


def _of_queues(found: Symptoms) -> Iterator[Concern]:
    later = found.now + found.patience  # A short pause that a target asks for is routine.
    for name, state, keys in found.queues:
        if state.is_paused(later):
            by = "" if state.paused else " at its target's request"
            yield Concern("paused_queue", f"The queue {name} is paused{by}.", name)
        if paused := sum(key.is_paused(later) for key in keys):
            yield Concern("paused_queue", f"The queue {name} is paused for {counted(paused, 'key')}.", name)

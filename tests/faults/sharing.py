"""Callers whose starts share a worker's round."""

from contextlib import contextmanager
from functools import partial

from faults.dice import require
from wfcore_adapters.engine.calls.commands import starting_one
from wfcore_adapters.engine.runtime.failures import StoreFailed
from wfcore_adapters.errors import InvalidInput
from wfcore_adapters.stores.port import Is
from wfcore_adapters.stores.tables import INSTANCES


@contextmanager
def callers_beside(run, host):
    """Those whom the round has not taken give up waiting."""
    dice, lobby, answers = run.dice, host.engine._runtime.lobby.get(), []

    def ids_of(ref):
        return [row.id for row in run.database.rows(INSTANCES, Is("ref", "=", ref))]

    def hear(ref, is_wrong, answer):
        answers.append((ref, is_wrong, answer, ids_of(ref)))

    refs = sorted({run.people.any_ref() for _ in range(dice.choice([1, 2, 3]))})
    before = {ref: ids_of(ref) for ref in refs}
    coordinator = host.coordinator  # A crash gives the host another.
    coordinator.lobby = lobby
    lobby.offer_rounds(lambda: None)
    for ref in refs:
        is_wrong = dice.chance(0.2)
        context = {"x": object()} if is_wrong else run.flow.written.context
        lobby.submit(starting_one("random", context, ref=ref), partial(hear, ref, is_wrong))
    dice.say(f"{', '.join(refs)} wait for a round of {host.name}")
    try:
        yield
    finally:
        left = len(lobby.waiting)
        lobby.waiting.clear()
        lobby.withdraw_offer()
        coordinator.lobby = None
        require(
            len(answers) + left == len(refs), f"of {len(refs) - left} callers, {len(answers)} are answered"
        )
        for ref, is_wrong, answer, ids_then in answers:
            if isinstance(answer, StoreFailed):
                seen = "in doubt" if answer.failure.in_doubt else "failed"
                require(answer.failure.in_doubt or ids_of(ref) == before[ref], f"{ref} is told of a failure")
            elif is_wrong:
                seen = "refused"
                require(isinstance(answer, InvalidInput), f"a wrong start gets {answer!r}")
                require(ids_of(ref) == before[ref], "a refused start was committed")
            else:
                seen = "made"
                require([answer] == ids_then, f"{ref} is told {answer!r}, while the store has {ids_then}")
            dice.counts[f"seen: shared start {seen}"] += 1
        for ref in filter(ids_of, refs):
            run.people.note_instance(ref, ids_of(ref))

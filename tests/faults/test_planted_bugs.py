"""The checks can fail: each of these bugs, put into the engine or the core, is found."""

from collections import Counter
from importlib import import_module

import pytest
from attrs import evolve

from faults.simulation import simulate
from wfcore import Begun, UpdateReviewEntry
from wfcore.history import Kind
from wfcore.interpreter import asking, decisions, entries, errors
from wfcore.interpreter.behaviour import ACCEPTED
from wfcore.scheduling import QueueState
from wfcore.tasks.action import ActionTask
from wfcore.tasks.child import ChildTask
from wfcore.tasks.compensate import CompensateTask
from wfcore_adapters.engine.repository import Repository
from wfcore_adapters.engine.runtime.failures import StoreFailed
from wfcore_adapters.engine.runtime.lobby import Party
from wfcore_adapters.engine.worker import children, notices, outcomes, transactions
from wfcore_adapters.engine.worker.backlog import Backlog
from wfcore_adapters.engine.worker.coordinator import Coordinator
from wfcore_adapters.engine.worker.matching import Matching
from wfcore_adapters.stores import StoreFailure

_MOST_SEEDS = 3000


def no_fencing(patch):
    """An earlier attempt's outcome passes for the current one's."""
    step = import_module("wfcore.interpreter.step")
    apply = step._apply_to_attempt

    def unfenced(run, event):
        frame = run.frame_named(event.id)
        stale = frame and frame.action and not isinstance(event, Begun)
        return apply(run, evolve(event, id=frame.action) if stale else event)

    patch(step, "_apply_to_attempt", unfenced)


def rejected_writes_commit(patch):
    """A transactional handler's writes commit though the core has rejected its result."""
    patch(transactions, "rejection", lambda call, transition: None)


def launch_before_the_commit(patch):
    """What a round claimed is under way even if its commit then fails."""
    work, round, claimed = Coordinator._work, Coordinator.round, []

    def eager_work(self, *arguments):
        done = work(self, *arguments)
        claimed.extend(done.claimed)
        return done

    def eager_round(self, *arguments, **options):
        claimed.clear()
        try:
            return round(self, *arguments, **options)
        except StoreFailed:
            if not claimed or self.in_doubt:
                raise
            return list(claimed)

    patch(Coordinator, "_work", eager_work)
    patch(Coordinator, "round", eager_round)


def repeat_after_worker_lost(patch):
    doubt = ActionTask._note_doubt

    def trusting(self, frame, error):
        doubt(self, frame, error)
        if error.code == "worker_lost":
            frame.attempts = evolve(frame.attempts, unknown=None)

    patch(ActionTask, "_note_doubt", trusting)


def plain_retry_repeats_anything(patch):
    patch(errors, "may_repeat", lambda attempts, even_unknown: True)


def request_in_doubt_rendered_anew(patch):
    patch(asking, "_frozen_request", lambda *_: None)


def key_kept_for_another_request(patch):
    patch(asking, "_was_sent", lambda *_: True)


def no_second_check(patch):
    patch(ActionTask, "enter", ActionTask._ask)


def compensation_withdrawn(patch):
    patch(CompensateTask, "outlasts_withdrawal", lambda self, frame: False)


def no_entry_for_a_task_left_behind(patch):
    def forget(run, frame):
        all_attempts = (frame.attempts, *(frame.carried or {}).values())
        run.effects += [
            UpdateReviewEntry(each.entry, "withdrawn") for each in all_attempts if each and each.entry
        ]

    patch(entries, "abandon", forget)


def lost_commit_treated_as_failed(patch):
    patch(Coordinator, "_resolve", lambda self, _: setattr(self, "_in_doubt", None))


def confirmed_action_sent_again(patch):
    patch(ActionTask, "on_confirm", lambda self, run, frame: run.schedule(frame))


def cancellation_only_logged(patch):
    patch(decisions, "cancel", lambda run, event: run.log(Kind.CANCEL, None, actor=event.actor) or ACCEPTED)


def outcome_for_a_locked_instance_dropped(patch):
    record = outcomes.record
    patch(outcomes, "record", lambda *arguments: ([], record(*arguments)[1]))


def notice_dropped_when_its_subscriber_fails(patch):
    patch(notices, "record", lambda commit, key, *_: commit.outbox.finish_job(key))


def message_left_after_it_was_taken(patch):
    patch(Repository, "take_message", lambda self, row: None)


def locked_instance_counts_as_matched(patch):
    settle = Matching._settle
    patch(Matching, "_settle", lambda self, topic: settle(self, topic) or True)


def running_actions_of_a_key_not_counted(patch):
    count = Repository.count_running
    patch(Repository, "count_running", lambda self, queue: Counter({None: count(self, queue)[None]}))


def starts_of_a_key_forgotten_early(patch):
    patch(QueueState, "matters_until", lambda self: None if self.paused else self.paused_until or 0)


def key_with_locked_jobs_loses_its_ticket(patch):
    patch(Backlog, "emptied", lambda self, keys: self._read_to_the_end)


def end_of_a_child_not_told(patch):
    patch(children, "wake_parent", lambda commit, action: None)


def child_not_cancelled(patch):
    start = children.start
    patch(
        children, "start", lambda commit, action, **rest: start(commit, evolve(action, cancel=None), **rest)
    )


def callers_told_before_the_commit(patch):
    work = Party.work
    patch(Party, "work", lambda self, commit: (work(self, commit), self._committed()))


def doubt_of_a_shared_commit_kept_from_its_callers(patch):
    failed = Party.failed
    patch(Party, "failed", lambda self, error: failed(self, StoreFailed(StoreFailure("It failed."))))


def child_dropped_with_its_wait(patch):
    patch(ChildTask, "outlasts_withdrawal", lambda self, frame: False)


def child_started_by_each_repeat(patch):
    patch(Repository, "take_start_key", lambda self, key, instance_id, again: instance_id)


def ended_child_asked_again_by_a_retry(patch):
    patch(ChildTask, "_failed", ActionTask._failed)


def result_of_a_child_lost(patch):
    patch(import_module("wfcore.hosting.children"), "copy_of", lambda result: None)


@pytest.mark.parametrize(
    ("plant", "symptom"),
    [
        (no_fencing, "has the jobs"),
        (rejected_writes_commit, "a commit has the writes of"),
        (launch_before_the_commit, "is performed without a claim"),
        (repeat_after_worker_lost, "is repeated without permission"),
        (plain_retry_repeats_anything, "is repeated without permission"),
        (request_in_doubt_rendered_anew, "changes its key while it is in doubt"),
        (key_kept_for_another_request, "goes with two requests"),
        (no_second_check, "on the word of an old check"),
        (compensation_withdrawn, "is cut short"),
        (no_entry_for_a_task_left_behind, "has no open entry"),
        (lost_commit_treated_as_failed, "and does not know it"),
        (confirmed_action_sent_again, "again after it succeeded"),
        (cancellation_only_logged, "begins after the cancellation"),
        (outcome_for_a_locked_instance_dropped, "was acknowledged"),
        (notice_dropped_when_its_subscriber_fails, "notices never arrived"),
        (message_left_after_it_was_taken, "is taken twice"),
        (locked_instance_counts_as_matched, "waits for a message that is there"),
        (running_actions_of_a_key_not_counted, "at once, with the key #"),
        (starts_of_a_key_forgotten_early, "after each other, with the key #"),
        (key_with_locked_jobs_loses_its_ticket, "waits without a ticket"),
        (callers_told_before_the_commit, "while the store has []"),
        (doubt_of_a_shared_commit_kept_from_its_callers, "is told of a failure"),
        (end_of_a_child_not_told, "waits for ever"),
        (child_not_cancelled, "runs on, though its wait is over"),
        (child_dropped_with_its_wait, "behind"),
        (child_started_by_each_repeat, "has two children"),
        (ended_child_asked_again_by_a_retry, "hears again of a child's end"),
        (result_of_a_child_lost, "and its children gave"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_the_checks_catch(plant, symptom):
    with pytest.MonkeyPatch.context() as patching:
        plant(patching.setattr)
        results = map(simulate, range(_MOST_SEEDS))
        caught = next((result for result in results if symptom in (result.violation or "")), None)
    assert caught, f"{_MOST_SEEDS} seeds did not find it"
    print(f"{plant.__name__}: found by seed {caught.seed}: {caught.violation}")
    assert simulate(caught.seed).violation is None

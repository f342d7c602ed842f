import asyncio
import threading

import pytest

from support.engines import PATIENCE, WAIT, call, working
from wfcore_adapters import (
    Fail,
    InstanceCancelled,
    InstanceFailed,
    NeedsReview,
    NotFound,
    Refused,
    StillRunning,
    WfcoreError,
)
from wfcore_adapters.engine.runtime.runtime import Runtime
from wfcore_adapters.errors import Unprocessable

RETURN = '<task type="return" id="done"><value>{{ hold_payload }}</value></task>'


@pytest.mark.parametrize("elsewhere", [False, True])
def test_it_waits_for_a_worker_in_this_engine_or_another(make, elsewhere):
    tasks = call("a", 'into="hold_payload"', n="n"), RETURN
    engine = make(*tasks, work=lambda n: n + 1)
    with working(make(*tasks, work=lambda n: n + 1) if elsewhere else engine):
        ids = [engine.start("w", {"n": n}, ref=f"order:{n}") for n in range(3)]
        assert [engine.result(each, timeout=PATIENCE) for each in (*ids, "order:1")] == [1, 2, 3, 2]


def test_many_async_callers_take_no_thread_and_share_their_looks(make, monkeypatch):
    engine, other, reads = make(WAIT, RETURN), make(WAIT, RETURN), []
    ids = engine.start_many("w", [{}] * 300)

    def counted(runtime, *given, read=Runtime.read):
        reads.append(threading.current_thread().name)
        return read(runtime, *given)

    async def main():
        threads = threading.active_count()
        waiting = asyncio.gather(*(engine.aio.result(each, timeout=PATIENCE) for each in ids))
        await asyncio.sleep(0)
        assert threading.active_count() <= threads + 1
        for number, each in enumerate(ids):
            other.signal(each, "go", number)
        return await waiting

    other.overview(), other.run_due()
    monkeypatch.setattr(Runtime, "read", counted)
    assert asyncio.run(main()) == list(range(300))
    assert set(reads) == {"wfcore-results"}


def test_it_names_what_became_of_an_instance_without_a_result(make):
    def work():
        raise Fail("the card is blocked", "blocked")

    failing = f'<workflow id="failing" on_error="fail">{call()}</workflow>'
    engine = make(call(), work=work, workflows=[failing])
    failed, cancelled, reviewed = engine.start("failing"), engine.start("w"), engine.start("w")
    engine.cancel(cancelled, "a duplicate")
    engine.run_due()
    with pytest.raises(InstanceFailed, match="failed: the card is blocked") as failure:
        engine.result(failed)
    assert (failure.value.instance_id, failure.value.code) == (failed, "blocked")
    with pytest.raises(InstanceCancelled, match="was cancelled: a duplicate"):
        engine.result(cancelled)
    with pytest.raises(NeedsReview, match="waits for review: a: the card is blocked") as waiting:
        asyncio.run(engine.aio.result(reviewed))
    assert waiting.value.entries == engine.instance(reviewed).open_reviews
    with pytest.raises(NotFound, match="commit first"):
        engine.result("nothing")


def test_a_dead_letter_is_not_waited_for(make):
    engine = make(WAIT)
    engine._runtime.set_aside(Unprocessable(started := engine.start("w"), "damaged"))
    with pytest.raises(NeedsReview, match="is a dead letter"):
        engine.result(started, timeout=PATIENCE)


def test_a_timeout_leaves_the_instance_and_no_waiter(make):
    engine = make(WAIT, RETURN)
    started = engine.start("w")
    with pytest.raises(StillRunning):
        engine.result(started, timeout=0)
    with pytest.raises(TimeoutError, match="goes on"):
        asyncio.run(engine.aio.result(started, timeout=0.01))
    assert engine._runtime.waiters.get().by_instance == {}
    engine.signal(started, "go", 5)
    assert engine.result(started, timeout=0) == 5


def test_closing_the_engine_ends_the_wait(make):
    engine = make(WAIT)
    started = engine.start("w")

    async def main():
        waiting = asyncio.ensure_future(engine.aio.result(started))
        await asyncio.sleep(0)
        await engine.aio.close()
        await waiting

    with pytest.raises(WfcoreError, match="the engine was closed"):
        asyncio.run(main())


def test_it_is_refused_where_it_could_never_end(make, host):
    engine = make(WAIT)
    started = engine.start("w", connection=host)
    for options in ({"connection": host}, {}):
        with pytest.raises(Refused, match="commit first"):
            engine.result(started, timeout=PATIENCE, **options)
    host.commit()
    engine.signal(started, "go")
    assert engine.result(started) is None


def test_a_transactional_handler_cannot_wait_for_one(make):
    def work():
        engine.result(engine.start("other"))

    engine = make(
        call("a", 'transactional="true"'), work=work, workflows=[f'<workflow id="other">{WAIT}</workflow>']
    )
    engine.start("w")
    engine.run_due()
    assert "commit first" in engine.reviews.list()[0].error

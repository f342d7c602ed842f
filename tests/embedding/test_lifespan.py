"""`engine.aio.lifespan` runs the worker for as long as an application is served."""

import asyncio
import threading

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from wfcore_adapters import Engine, StoreError, WfcoreError
from wfcore_adapters.engine.worker.loop import Worker

FLOW = '<workflow id="order"><task type="call" id="ship" handler="ship"/></workflow>'
PATIENCE = 60


def test_fastapi_runs_the_worker_on_its_loop(db_url):
    loops, shipped = [], threading.Event()

    async def ship():
        loops.append(asyncio.get_running_loop())
        shipped.set()

    engine = Engine(db_url, workflows=FLOW, handlers={"ship": ship})
    app = FastAPI(lifespan=engine.aio.lifespan)

    @app.post("/orders")
    async def order() -> str:
        loops.append(asyncio.get_running_loop())
        return await engine.aio.start("order")

    with TestClient(app) as client:
        started = client.post("/orders").json()
        assert shipped.wait(PATIENCE)
    with engine:
        assert (engine.instance(started).status, loops[0]) == ("completed", loops[1])


@pytest.mark.parametrize("ending", ["returns", "raises", "is cancelled"])
def test_the_worker_drains_however_the_block_ends(sqlite_url, ending):
    async def main():
        async def ship():
            begun.set()
            await finish.wait()

        async def serve():
            async with engine.aio.lifespan():
                await engine.aio.start("order")
                await begun.wait()
                leaving.set()
                if ending == "raises":
                    raise KeyError
                if ending == "is cancelled":
                    serving.cancel()
                    await asyncio.sleep(PATIENCE)

        begun, leaving, finish = asyncio.Event(), asyncio.Event(), asyncio.Event()
        engine.handler(ship)
        serving = asyncio.create_task(serve())
        await leaving.wait()
        assert not (await asyncio.wait([serving], timeout=0.1))[0]
        finish.set()
        [outcome] = await asyncio.gather(serving, return_exceptions=True)
        return type(outcome).__name__

    with Engine(sqlite_url, workflows=FLOW) as engine:
        expected = {"returns": "NoneType", "raises": "KeyError", "is cancelled": "CancelledError"}[ending]
        assert (asyncio.run(main()), engine.instances()[0].status) == (expected, "completed")


def test_a_store_that_cannot_work_keeps_the_application_from_starting(tmp_path):
    engine = Engine(f"sqlite:///{tmp_path}/missing/app.db")
    with pytest.raises(StoreError, match="folder does not exist"):
        TestClient(FastAPI(lifespan=engine.aio.lifespan)).__enter__()


def test_a_database_that_is_away_is_waited_for(own_postgres_server):
    async def main():
        shipped = asyncio.Event()

        @engine.handler
        async def ship():
            shipped.set()

        own_postgres_server.stop()
        async with engine.aio.lifespan():
            own_postgres_server.start()
            await engine.aio.start("order")
            await asyncio.wait_for(shipped.wait(), PATIENCE)

    with Engine(own_postgres_server.url, workflows=FLOW) as engine:
        asyncio.run(main())
        assert engine.instances()[0].status == "completed"


def test_a_worker_that_dies_is_reported_at_once_and_raises_in_the_end(sqlite_url, monkeypatch):
    async def main():
        reported = asyncio.Queue()
        asyncio.get_running_loop().set_exception_handler(lambda _, report: reported.put_nowait(report))
        async with Engine(sqlite_url).aio.lifespan():
            reports.append(await asyncio.wait_for(reported.get(), PATIENCE))

    reports = []
    monkeypatch.setattr(Worker, "_breakdown", lambda *_: "its handlers hang")
    with pytest.raises(WfcoreError, match="its handlers hang") as raised:
        asyncio.run(main())
    assert [(report["exception"], "worker has died" in report["message"]) for report in reports] == [
        (raised.value, True)
    ]

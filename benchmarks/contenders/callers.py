"""wfcore under async callers: `python -m benchmarks.contenders.callers URL CALLERS STEP_SECONDS [CONCURRENCY]`.

It prints steps a second. The peer is put under the same load, `steps_a_second`, in `restate_service.py`.
"""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable, Iterator

from benchmarks.contenders.durable import STEPS

WORKFLOWS = 3000
_LEAST_WARM_UP = 300
_PATIENCE_SECONDS = 300


def adding_one(step_seconds: float) -> Callable[[int], Awaitable[int]]:
    async def add_one(number: int) -> int:
        if step_seconds:
            await asyncio.sleep(step_seconds)
        return number + 1

    return add_one


async def steps_a_second(
    call: Callable[[int], Awaitable[object]], callers: int, warmed_up: Callable[[], object] = bool
) -> float:
    """Each caller begins its next workflow when it has the result of its last."""

    async def caller(numbers: Iterator[int]) -> None:
        for number in numbers:
            if (result := await call(number)) != number + STEPS:
                raise RuntimeError(f"the workflow for {number} gave {result!r}")

    async def run(count: int) -> float:
        numbers, began = iter(range(count)), time.perf_counter()
        async with asyncio.timeout(_PATIENCE_SECONDS), asyncio.TaskGroup() as group:
            for _ in range(callers):
                group.create_task(caller(numbers))
        return count * STEPS / (time.perf_counter() - began)

    await run(max(callers, _LEAST_WARM_UP))
    warmed_up()
    return await run(WORKFLOWS)


async def measure(
    url: str, callers: int, step_seconds: float, concurrency: int = 0, warmed_up: Callable[[], object] = bool
) -> float:
    from wfcore_adapters import Engine, flow

    add_one = flow.step(adding_one(step_seconds))

    # The steps are written out, so that no loop is timed with them.
    @flow.workflow
    async def count(number: int) -> int:
        number = await add_one(number)
        number = await add_one(number)
        number = await add_one(number)
        number = await add_one(number)
        number = await add_one(number)
        number = await add_one(number)
        number = await add_one(number)
        number = await add_one(number)
        number = await add_one(number)
        return await add_one(number)

    engine = Engine(url, workflows=count, **({"concurrency": concurrency} if concurrency else {}))

    async def call(number: int) -> object:
        return await engine.aio.result(await engine.aio.start(count(number)))

    async with engine.aio.lifespan():
        return await steps_a_second(call, callers, warmed_up)


if __name__ == "__main__":
    url, count, seconds, *slots = sys.argv[1:]
    print(asyncio.run(measure(url, int(count), float(seconds), *map(int, slots))))

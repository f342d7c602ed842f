"""Restate under async callers. It takes SERVER PARTITIONS CALLERS STEP_SECONDS, and prints steps a second.

The callers are in this process. Restate's server and the service are two more. `running.py` starts it, in a network
that has only loopback.
"""

import asyncio
import os
import resource
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import aiohttp
import restate

from benchmarks.contenders.callers import adding_one, steps_a_second
from benchmarks.contenders.durable import STEPS

_HOST = "127.0.0.1"
_START_SECONDS = 60


def application() -> object:
    """Granian calls it, in the service's process."""
    add_one, bench = adding_one(float(os.environ["STEP_SECONDS"])), restate.Service("bench")

    @bench.handler()
    async def count(context: restate.Context, number: int) -> int:
        for index in range(STEPS):
            number = await context.run_typed(f"step{index}", add_one, number=number)
        return number

    return restate.app([bench])


def _free_ports(count: int) -> list[int]:
    with ExitStack() as held:  # All at once, so that they differ.
        return [held.enter_context(socket.create_server((_HOST, 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def _running(command: list[str], **environment: str) -> Iterator[None]:
    with subprocess.Popen(command, env=os.environ | environment, stdout=sys.stderr) as process:
        try:
            yield
        finally:
            process.terminate()


async def _measure(admin: str, ingress: str, service: str, callers: int) -> float:
    unlimited = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(connector=unlimited, raise_for_status=True) as session:

        async def post(url: str, body: object) -> object:
            async with session.post(url, json=body) as response:
                return await response.json()

        async def once_up(url: str, body: object) -> object:
            while True:
                with suppress(aiohttp.ClientError):
                    return await post(url, body)
                await asyncio.sleep(0.1)

        handler = f"{ingress}/bench/count"
        async with asyncio.timeout(_START_SECONDS):
            await once_up(f"{admin}/deployments", {"uri": service})
            await once_up(handler, 0)
        return await steps_a_second(lambda number: post(handler, number), callers)


def main(server: str, partitions: str, callers: str, step_seconds: str) -> None:
    # Each caller has a connection, and the usual limit is 1,024 files.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    node, admin, ingress, service = _free_ports(4)
    granian = [
        *(sys.executable, "-m", "granian", "--factory", f"{__spec__.name}:application", "--interface=asgi"),
        *(f"--host={_HOST}", f"--port={service}", "--log-level=error", "--workers-kill-timeout=1"),
        *("--http=2", f"--http2-max-concurrent-streams={2 * int(callers)}"),  # No caller waits for a stream.
    ]
    with (
        tempfile.TemporaryDirectory(prefix="wfcore-bench-") as folder,
        _running(granian, STEP_SECONDS=step_seconds),
        _running(
            [server, "--no-logo", "--listen-mode=tcp", f"--bind-ip={_HOST}", f"--bind-port={node}"],
            RESTATE_ADVERTISED_HOST=_HOST,
            RESTATE_ADMIN__BIND_ADDRESS=f"{_HOST}:{admin}",
            RESTATE_INGRESS__BIND_ADDRESS=f"{_HOST}:{ingress}",
            RESTATE_BASE_DIR=folder,
            RESTATE_DEFAULT_NUM_PARTITIONS=partitions,
            RESTATE_LOG_FILTER="error,octocrab=off",  # Its look for a newer release fails.
            RESTATE_DISABLE_TELEMETRY="true",
            DO_NOT_TRACK="1",
        ),
    ):
        urls = (f"http://{_HOST}:{port}" for port in (admin, ingress, service))
        print(asyncio.run(_measure(*urls, int(callers))))


if __name__ == "__main__":
    main(*sys.argv[1:])

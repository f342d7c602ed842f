from contextlib import ExitStack

import pytest

from wfcore_adapters.engine.facade import Engine
from workers.harness import Books, Children, World


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path)
    yield world
    world.open_gate()


@pytest.fixture
def books(db_url, request):
    books = Books(db_url if db_url.startswith("sqlite") else request.getfixturevalue("postgres_server").url)
    yield books
    books.run("DROP TABLE bookings")


@pytest.fixture
def children(world):
    children = Children(world)
    yield children
    for child in children.started:
        child.kill()
        child.join()
        child.close()


@pytest.fixture
def engine_on(world):
    """Makes engines that have the world's handlers unless they are given others, and closes them."""
    with ExitStack() as engines:

        def make(url, *workflows, **options):
            options.setdefault("handlers", world.handlers)
            return engines.enter_context(Engine(url, workflows=workflows, **options))

        yield make

from contextlib import ExitStack

import pytest

from support.definitions import workflow
from support.engines import Clock
from wfcore_adapters import Engine


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def make(db_url, clock):
    """Makes engines on the test's database: the workflow `w` of these tasks, with `work` as its handler."""
    with ExitStack() as stack:

        def make(*tasks, work=None, workflows=(), **options):
            options = {"clock": clock, "settings": {}, "handlers": {"work": work} if work else {}} | options
            own = [workflow(*tasks)] if tasks else []
            return stack.enter_context(Engine(db_url, workflows=[*own, *workflows], **options))

        yield make

from contextlib import closing

import pytest

from wfcore_adapters.stores import open_store

pytest.register_assert_rewrite("wfcore_adapters.stores.contract", "wfcore_adapters.testing.contract")


@pytest.fixture
def store(db_url):
    with closing(open_store(db_url)) as store:
        yield store

import os
import uuid
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from support.postgres import NoPostgres, PostgresServer, with_options

settings.register_profile(
    "wfcore", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("wfcore")


def _fail_if_skipped(report):
    if os.environ.get("WFCORE_TEST_NO_SKIPS") == "1" and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"WFCORE_TEST_NO_SKIPS=1 forbids this. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))


def _new_server():
    pytest.importorskip("psycopg")
    try:
        return PostgresServer()
    except NoPostgres as reason:
        pytest.skip(str(reason))


@pytest.fixture(scope="session")
def postgres_server():
    """The server that tests share. Use only its `.url`: it may be the one in WFCORE_TEST_POSTGRES."""
    if url := os.environ.get("WFCORE_TEST_POSTGRES"):
        yield SimpleNamespace(url=url)
    else:
        with _new_server() as server:
            yield server


@pytest.fixture
def own_postgres_server():
    """A server for one test, which may stop, crash and restart it."""
    with _new_server() as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    """A store's URL with a fresh `?schema=`. Drivers reach the same database at `postgres_server.url`."""
    import psycopg

    schema = f"test_{uuid.uuid4().hex}"
    yield with_options(postgres_server.url, schema=schema)
    with psycopg.connect(postgres_server.url, autocommit=True, options="-c lock_timeout=30s") as connection:
        connection.execute(f"DROP SCHEMA IF EXISTS {schema} CASCADE")


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'wfcore.db'}"


@pytest.fixture(params=["sqlite", "postgres"])
def db_url(request):
    return request.getfixturevalue(f"{request.param}_url")

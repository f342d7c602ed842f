"""Transactional calls through SQLAlchemy's and Django's ORMs, in transactions that the host supplies."""

import pytest
import sqlalchemy
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, sessionmaker

from wfcore_adapters import Step
from workers.harness import call, run_script, workflow

FLOW = workflow("flow", call("book", "book", transactional="true"))


class Base(DeclarativeBase):
    pass


class Booking(Base):
    __tablename__ = "bookings"
    instance_id: Mapped[str] = mapped_column(primary_key=True)
    task: Mapped[str]


@pytest.fixture
def database(books):
    url = f"sqlite:///{books.address}" if books.on_sqlite else books.address.replace(":", "+psycopg:", 1)
    database = sqlalchemy.create_engine(url)
    yield database
    database.dispose()


def test_through_a_session_of_sqlalchemy(db_url, engine_on, books, database):
    def book(step: Step):
        step.connection.add(Booking(instance_id=step.instance_id, task=step.task))
        step.connection.flush()
        if step.ref == "refused":
            key = "REFERENCES tree DEFERRABLE INITIALLY DEFERRED"
            table = f"CREATE TABLE tree (id integer PRIMARY KEY, parent integer {key})"
            for statement in (table, "INSERT INTO tree VALUES (1, 2)"):
                step.connection.execute(sqlalchemy.text(statement))
        elif step.ref != "good":
            getattr(step.connection, step.ref)()

    if books.on_sqlite:
        sqlalchemy.event.listen(database, "connect", lambda raw, _: raw.execute("PRAGMA foreign_keys = ON"))
    engine = engine_on(db_url, FLOW, handlers={"book": book}, transaction=sessionmaker(database).begin)
    *bad, good = [engine.start("flow", ref=ref) for ref in ("commit", "rollback", "close", "refused", "good")]
    engine.run_due()
    assert books.count() == {(good, "book"): 1}
    assert engine.instance(good).status == "completed"
    assert {(each.instance_id, each.unknown) for each in engine.reviews.list()} == {
        (each, False) for each in bad
    }


@pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)
def test_without_foreign_keys_nothing_would_stop_a_commit_on_sqlite(db_url, engine_on, database):
    engine = engine_on(db_url, FLOW, transaction=database.begin)
    engine.start("flow")
    engine.run_due()
    assert "PRAGMA foreign_keys = ON" in engine.reviews.list()[0].error


def test_through_the_orm_of_django(db_url, books):
    script = """
import django
from django.conf import settings
from django.db import connection, models, transaction
from psycopg.conninfo import conninfo_to_dict
url, address = sys.argv[1:]
database = {"ENGINE": "django.db.backends.sqlite3", "NAME": address}
if not url.startswith("sqlite"):
    options = conninfo_to_dict(address)
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": options.pop("dbname"), "OPTIONS": options}
settings.configure(DATABASES={"default": database})
django.setup()
class Booking(models.Model):
    instance_id, task = models.TextField(primary_key=True), models.TextField()
    class Meta:
        app_label, db_table = "shop", "bookings"
@contextmanager
def atomic():
    with transaction.atomic():
        yield connection
@contextmanager
def fresh_connections():
    try:
        yield
    finally:
        connection.close()
endings = {
    "good": lambda: None,
    "raises": lambda: 1 / 0,
    "commits": transaction.commit,
    "commits in SQL": lambda: connection.cursor().execute("COMMIT"),
    "rolls back": lambda: transaction.set_rollback(True),
}
def book(step: Step):
    with transaction.atomic():
        Booking.objects.create(instance_id=step.ref, task=step.task)
    transaction.on_commit(lambda: print(step.ref))
    endings[step.ref]()
source = workflow("flow", call("book", "book", transactional="true"))
options = {"transaction": atomic, "around_handler": fresh_connections}
with Engine(url, workflows=[source], handlers={"book": book}, **options) as engine:
    for ref in endings:
        engine.start("flow", ref=ref)
    engine.run_due()
    assert statuses(engine) == {"completed": 1, "active_with_errors": 4}
"""
    assert run_script(script, db_url, books.address) == "good\n"
    assert books.count() == {("good", "book"): 1}

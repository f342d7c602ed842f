import asyncio
import sqlite3
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from wfcore.problems import Refused
from wfcore.testing import Endless, fails, lost, succeeds
from wfcore_adapters.engine.facade import Engine
from wfcore_adapters.errors import ConfigurationError, InvalidInput
from wfcore_adapters.loopback import HttpServer, SmtpServer
from wfcore_adapters.performers.handler_api import Postpone
from wfcore_adapters.testing import SimulatedEngine

CALL = '<task type="call" id="work" handler="work"/>'
BOOK = """<task type="webhook" id="book" timeout="30s"><url base="ERP">/orders?x=1</url>
  <header name="Authorization" secret="TOKEN">Bearer</header><field name="sum">{{ '1.10' | decimal }}</field></task>"""
MAIL = """<task type="email" id="tell"><to>{{ to | default('ann@example.org') }}</to><subject>Grüße</subject>
  <body>Hello</body><attachment name="a.csv" handler="file"><param name="n">7</param></attachment></task>"""
FILE = {"file": lambda n: f"number\n{n}\n"}


def flow(*tasks):
    return f'<workflow id="flow">{"".join(tasks)}</workflow>'


def retried(task):
    return f'<task type="try_catch" id="block"><try>{task}</try><retry max="3" backoff="60,300"/></task>'


def seconds(engine, records):
    return [(record.at - engine.started_at).total_seconds() for record in records]


def test_advance_visits_every_deadline_and_its_end():
    seen = []
    loop = f'<task type="while" id="loop" test="true"><task type="wait" id="nap" for="1d"/>{CALL}</task>'
    engine = SimulatedEngine(flow(loop), {"work": lambda: seen.append(engine.now.day)})
    engine.start("flow")
    assert (engine.advance("3d"), seen) == (3, [8, 9, 10])
    assert (engine.advance(timedelta(hours=23)), engine.now) == (0, datetime(2030, 1, 10, 23, tzinfo=UTC))


def test_timers_queue_rates_and_overdue_entries_keep_simulated_time():
    timer = flow('<timer cron="0 6 * * *"/>', BOOK.replace("timeout", 'queue="erp" timeout'))
    engine = SimulatedEngine(timer, queues={"erp": {"rate": 1, "per": 60}})
    engine.start_many("flow", [{}, {}])
    engine.script("book", 500, 200)
    notices = []
    engine.subscribe("review_overdue", notices.append)
    engine.advance("1d12h")
    assert seconds(engine, engine.webhooks) == [0, 60, 6 * 3600, 30 * 3600]
    assert seconds(engine, notices) == [24 * 3600]


def test_handlers_run_on_the_calling_thread_and_async_ones_share_a_loop():
    seen = []

    async def work():
        await asyncio.sleep(0)
        seen.append((threading.current_thread(), asyncio.get_running_loop()))

    plain = '<task type="call" id="plain" handler="plain"/>'
    engine = SimulatedEngine(flow(CALL, plain), {"work": work, "plain": threading.get_ident})
    ids = engine.start_many("flow", [{}, {}])
    assert engine.run_due() == 4
    assert seen == [(threading.current_thread(), seen[0][1])] * 2
    assert engine.instance(ids[0]).context == {"plain_result": threading.get_ident()}


def test_an_async_test_can_drive_it_both_ways():
    async def test():
        loop = asyncio.get_running_loop()

        async def work():
            return asyncio.get_running_loop() is loop

        engine = SimulatedEngine(flow(CALL), {"work": work})
        first = await engine.aio.start("flow")
        await engine.aio.run_due()
        second = engine.start("flow")
        engine.advance(1)
        return [engine.instance(each).context["work_result"] for each in (first, second)]

    assert asyncio.run(test()) == [True, False]


def test_max_steps_and_a_stop_event_bound_a_pass():
    engine = SimulatedEngine(flow(BOOK))
    engine.start_many("flow", [{}] * 3)
    (stop := threading.Event()).set()
    assert engine.run_due(stop_event=stop) == 0
    assert [engine.run_due(0), engine.run_due(2), engine.run_due(2)] == [0, 2, 1]


def test_replies_follow_the_script():
    engine = SimulatedEngine(flow(retried(BOOK)))
    engine.script("book", 503, fails("slow down", code="429", retry_after=900), (201, {"id": 5}))
    instance_id = engine.start("flow")
    engine.advance("1h")
    assert seconds(engine, engine.webhooks) == [0, 60, 960]
    assert len({call.idempotency_key for call in engine.webhooks}) == 1
    last = engine.webhooks[-1]
    assert (last.instance_id, last.attempt, last.path) == (instance_id, 3, "/orders?x=1")
    assert (last.body, float(last.json["sum"])) == ('{"sum": 1.10}', 1.1)
    assert engine.instance(instance_id).context == {
        "book_status": 201,
        "book_response": {"id": 5},
        "book_headers": {},
    }


@pytest.mark.parametrize(
    ("reply", "code", "unknown"),
    [
        (404, "404", False),
        (504, "504", True),
        (lost(), "reply_lost", True),
        (succeeds(after=31), "timeout", True),
        (lambda call: succeeds(after=31), "timeout", True),
    ],
)
def test_a_reply_is_judged_as_a_real_one(reply, code, unknown):
    engine = SimulatedEngine(flow(BOOK)).script("book", reply)
    engine.start("flow")
    engine.advance(30)
    assert [(entry.code, entry.unknown) for entry in engine.reviews.list()] == [(code, unknown)]


def test_a_cancellation_awaits_a_slow_reply():
    engine = SimulatedEngine(flow(BOOK)).script("book", succeeds(after=20))
    instance_id = engine.start("flow")
    engine.advance(5)
    engine.cancel(instance_id)
    engine.advance(14)
    assert engine.instance(instance_id).processing
    engine.advance(1)
    assert engine.instance(instance_id).status == "cancelled"


def test_an_item_has_its_own_script_and_a_function_sees_the_request():
    engine = SimulatedEngine(flow(f'<task type="for_each" id="all" items="[1, 2, 3]">{BOOK}</task>'))
    engine.script("book", lambda call: (500, call.task)).script("book[1]", 200)
    engine.start("flow")
    engine.run_due()
    assert [entry.error for entry in engine.reviews.list()] == ["HTTP 500: book[0]", "HTTP 500: book[2]"]


def test_it_agrees_with_the_real_engine_on_real_servers(sqlite_url):
    def run(engine):
        instance_id = engine.start("flow")
        engine.run_due()
        context = engine.instance(instance_id).context
        assert context.pop("tell_message_id").endswith("@shop.example>")
        del context["book_headers"]  # Those are the server's own.
        return context, [(record.kind, record.task, record.message) for record in engine.history(instance_id)]

    reply = (201, {"echo": "t0ken-t0ken"})
    with HttpServer(lambda request: reply) as erp, SmtpServer() as smtp:
        options = {
            "workflows": flow(BOOK, MAIL),
            "handlers": FILE,
            "settings": {"ERP": erp.url, "TOKEN": "t0ken-t0ken"},
            "mail_from": "shop@shop.example",
        }
        simulated = SimulatedEngine(**options).script("book", reply)
        with Engine(sqlite_url, smtp=smtp.url, **options) as real:
            assert run(simulated) == run(real)
    [call], [request], [mail] = simulated.webhooks, erp.requests, simulated.mails
    assert call.url == f"{erp.url}/orders?x=1"
    assert call.headers["authorization"] == request.headers["authorization"]
    assert mail.message["Subject"] == smtp.messages[0]["Subject"] == mail.subject
    assert (mail.to, mail.attachments) == (["ann@example.org"], {"a.csv": "number\n7\n"})


def test_a_refused_mail_is_not_among_those_sent():
    engine = SimulatedEngine(flow(retried(MAIL)), FILE).script("tell", (451, "try later"), 250)
    instance_id = engine.start("flow")
    engine.advance("1h")
    [mail] = engine.mails
    assert engine.instance(instance_id).context == {"tell_message_id": mail.message_id, "tell_refused": []}
    assert "SMTP 451: try later (code 451)" in engine.timeline(instance_id)


def test_what_could_not_be_sent_fails_as_it_really_would():
    engine = SimulatedEngine([flow(MAIL), BOOK], FILE, settings={"ERP": "ftp://erp"})
    engine.start("flow", {"to": "ann@exa..mple"})
    engine.start("book")
    engine.run_due()
    assert (len(engine.reviews.list()), engine.mails, engine.webhooks) == (2, [], [])


def test_it_reads_no_environment_and_shares_nothing(monkeypatch):
    for name in ("WFCORE_SMTP", "WFCORE_MAIL_FROM", "ERP", "TOKEN"):
        monkeypatch.setenv(name, "not usable")
    one, other = (SimulatedEngine(flow(BOOK, MAIL), FILE) for _ in range(2))
    other.script("book", 500)
    one.start("flow")
    one.advance("1d")
    assert "not usable" not in repr(one.webhooks + one.mails)
    assert (len(one.mails), other.mails, other.instances(), other.now) == (1, [], [], other.started_at)


def test_with_a_store_it_joins_the_hosts_transaction(sqlite_url):
    with (
        SimulatedEngine(flow(BOOK), store=sqlite_url) as engine,
        closing(sqlite3.connect(sqlite_url.removeprefix("sqlite:///"))) as host,
    ):
        engine.start("flow", connection=host)
        host.commit()
        assert engine.advance("1d") == 1


@pytest.mark.parametrize(
    ("task", "reply", "message"),
    [
        ("bok", 200, "did you mean 'book'"),
        ("work", 200, "work is a call"),
        ("book[0]", 200, "no for_each"),
        ("book", {"id": 5}, "is not a reply"),
        ("book", True, "is not a reply"),
    ],
)
def test_a_slip_in_a_script_is_refused(task, reply, message):
    engine = SimulatedEngine()
    engine.deploy(flow(CALL, BOOK))
    with pytest.raises(InvalidInput, match=message):
        engine.script(task, reply)


def test_other_slips_are_refused():
    with pytest.raises(ConfigurationError, match="time zone"):
        SimulatedEngine(start=datetime.fromisoformat("2030-01-01"))
    with pytest.raises(ConfigurationError, match="its own smtp"):
        SimulatedEngine(smtp="smtp://localhost")
    with pytest.raises(InvalidInput, match="not a duration"):
        SimulatedEngine().advance("3 days")
    with pytest.raises(Refused, match="advance"):
        SimulatedEngine().run_forever()


def test_a_handler_cannot_move_the_clock():
    engine = SimulatedEngine(flow(CALL), {"work": lambda: engine.advance(5)})
    engine.start("flow")
    engine.run_due()
    assert (engine.reviews.list()[0].code, engine.now) == ("Refused", engine.started_at)


def test_polling_without_a_delay_does_not_hang():
    engine = SimulatedEngine(flow(CALL), {"work": lambda: Postpone(after=0)})
    engine.start("flow")
    with pytest.raises(Endless, match="work keeps being postponed"):
        engine.advance(1)


def test_the_report_names_missing_handlers_and_masks_tracebacks():
    def work(pin):
        raise ValueError(f"bad {pin}")

    task = '<task type="call" id="work" handler="work"><param name="pin">{{ pin }}</param></task>'
    engine = SimulatedEngine([flow('<input name="pin" sensitive="true"/>', task), MAIL], {"work": work})
    engine.start("flow", {"pin": "s3cret-pin"})
    engine.start("tell")
    engine.run_due()
    assert "ValueError: bad ***" in engine.report()
    assert "s3cret-pin" not in engine.report()
    assert engine.report().endswith("lacks: file")

"""The overview and an instance's pages say what is true, on both databases."""

import html
import re
from datetime import timedelta
from decimal import Decimal

import pytest

from support.engines import call, damage
from wfcore_adapters import Engine, Fail, Postpone, Queue, Step
from wfcore_adapters.stores.tables import INSTANCES

PAID = '<task type="wait" id="payment" signal="paid" timeout="3d"/>'


@pytest.fixture
def store_url(db_url):
    return db_url


@pytest.fixture
def engine(db_url, clock):
    def work(step: Step, **params):
        if params.get("answer") == "no":
            raise Fail("The carrier refused", retry_after=params.get("pause"))
        if params.get("answer") == "later":
            raise Postpone(after="1h")

    with Engine(
        db_url, handlers={"work": work}, queues={"slow": Queue(rate=1, per="1h")}, clock=clock
    ) as engine:
        yield engine


@pytest.fixture
def start(engine):
    def start(*tasks, ref="order:1037", head="", **context):
        engine.deploy(f'<workflow id="order" {head}>{"".join(tasks)}</workflow>'.encode())
        instance_id = engine.start("order", context, ref=ref)
        engine.run_due()
        return f"/instances/{instance_id}"

    return start


def text(page, part=None):
    markup = re.search(rf'id="{part}">(.*?)</section>' if part else "<main(.*)", page.text, re.S)
    return " ".join(html.unescape(re.sub("<.*?>", " ", markup[1])).split())


def states(page):
    return dict(re.findall(r'data-task="(\w+)".*?class="state">(.*?)<', page.text, re.S))


@pytest.mark.parametrize("dialect", ["", 'dialect="python"'])
def test_a_step_in_a_paused_queue_waits_and_says_why(engine, olga, start, dialect):
    engine.queues.pause("erp")
    page = olga.get(address := start(call("book", 'queue="erp"'), PAID, head=dialect))
    assert "Book waits, because the queue erp is paused." in text(page, "standing")
    assert states(page) == {"book": "waiting: queue paused", "payment": ""}
    assert "Book Queued for a worker" in text(page, "timeline")
    assert "The queue erp is paused." in text(olga.get("/overview"))
    engine.queues.resume("erp")
    assert states(olga.get(address))["book"] == "waiting for a worker"
    engine.run_due()
    page = olga.get(address)
    assert "Payment waits for the signal paid. It times out in 3 days" in text(page, "standing")
    assert "Next run" not in page.text


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        (
            call(attributes='queue="slow"') + call("b", 'queue="slow"'),
            "B waits for its turn in the queue slow",
        ),
        (call(answer="'later'"), "A is not finished yet. It is asked again in "),
        (
            call(answer="'no'", pause="'2h'", attributes='queue="erp"', id="b").join(
                ['<task type="try_catch" id="t"><try>', '</try><retry max="1" backoff="3h"/></task>']
            ),
            "B has failed, and waits for a retry. It is tried again in 3 hours",
        ),
        ('<task type="wait" id="rest" for="2d"/>', "Rest waits for its time. It goes on in 2 days"),
        (
            '<task type="human" id="ask" role="lead"><after for="2d">' + call() + "</after></task>",
            "Ask waits for an answer from the role lead. Ask has a reminder planned. It is sent in 2 days",
        ),
    ],
    ids=["rate", "postponed", "retry", "time", "person"],
)
def test_each_kind_of_wait_is_named(olga, start, task, expected):
    assert expected in text(olga.get(start(task)), "standing")


def test_a_key_is_paused_and_resumed_from_the_overview(engine, olga, start):
    engine.queues.pause("erp", key="north")
    address = start(call("book", 'queue="erp" queue_key="{{ shop }}"'), shop="north")
    assert "the queue erp is paused for its key" in text(olga.get(address), "standing")
    page = olga.send(olga.get("/overview"), "queue:resume", target="erp")
    assert "The queue erp, for the key north, is resumed." in text(page)
    assert engine.run_due() == 1


@pytest.mark.parametrize("padding", ["", "x" * 20_000], ids=["small", "large"])
def test_a_cancelled_order_is_not_active_while_it_cleans_up(olga, start, padding):
    shipping = f'<task type="sequence" id="shipping">{PAID}</task>'
    tidying = '<on_cancel><task type="human" id="refund"/></on_cancel>'
    page = olga.send(olga.get(start(shipping, tidying, padding=padding)), "cancel", note="Withdrawn")
    assert "is being cancelled. It ends once" in text(page)
    assert re.findall(r'class="badge (\w+)', page.text) == ["being_cancelled", "open"]
    assert states(page) == {
        "shipping": "not finished",
        "payment": "not finished",
        "refund": "waiting for a person",
    }
    assert re.findall(r'class="badge (\w+)', olga.get("/instances").text) == ["being_cancelled"]


@pytest.mark.parametrize("instead", ["", PAID], ids=["nothing", "a wait"])
def test_an_approval_that_timed_out_is_not_done(engine, clock, olga, start, instead):
    address = start(
        f'<task type="human" id="approval" timeout="1d"><on_timeout>{instead}</on_timeout></task>'
    )
    clock.ahead = timedelta(days=2)
    engine.run_due()
    assert states(olga.get(address))["approval"] == "timed out"


def test_a_loop_counts_its_items(engine, olga, start):
    body = '<task type="wait" id="packed" signal="packed:{{ item }}"/>' + call("ship")
    address = start(f'<task type="for_each" id="each" items="rows">{body}</task>', rows=["a", "b"])
    olga.send(olga.get(address), "signal")
    engine.run_due()
    page = olga.get(address)
    expected = {"each": "1 of 2 items finished", "packed": "1 done, 1 waiting for a signal", "ship": "1 done"}
    assert states(page) == expected
    assert 'class="box partly" data-task="ship"' in page.text
    olga.send(page, "signal")
    engine.run_due()
    assert states(olga.get(address)) == {"each": "done", "packed": "2 done", "ship": "2 done"}


def test_an_entry_brings_its_business_state_and_next_step(olga, start):
    task = (
        '<task type="fail" id="ship"><review state="Paid, not shipped" next_step="Ring the customer"/></task>'
    )
    shown = text(olga.get(start(task)), "standing")
    assert "1 step has failed. Nothing happens until someone decides." in shown
    assert "Business state Paid, not shipped Next step Ring the customer" in shown


def test_only_an_awaited_signal_is_offered_and_taken(engine, olga, start):
    page = olga.get(
        start(
            PAID, PAID.replace("payment", "rest").replace("paid", "shipped"), PAID.replace("payment", "again")
        )
    )
    assert re.findall(r'<option value="(paid|shipped)"', page.text) == ["paid"]
    wrong = olga.send(page, "signal", payload="1.000", type="decimal")
    assert ('aria-invalid="true"' in wrong.text, 'value="1.000"' in wrong.text) == (True, True)
    olga.send(page, "signal", payload='{"kg": 1.50}', type="object")
    assert repr(engine.instance("order:1037").context["payment_payload"]) == "{'kg': Decimal('1.50')}"
    assert "does not wait for the signal 'paid' now" in text(olga.send(page, "signal", once="another"))
    assert [record.actor for record in engine.history("order:1037") if record.kind == "signal"] == [
        "user:olga"
    ]


def test_a_secret_in_the_name_of_a_signal_stays_hidden(olga, start):
    tasks = '<input name="pin" sensitive="true"/>', '<task type="wait" id="w" signal="ok:{{ pin }}"/>'
    page = olga.get(start(*tasks, pin="s3cret-pin"))
    assert ("the signal ok:***" in text(page), "s3cret" in page.text) == (True, False)


def test_run_now_says_when_it_must_wait(engine, olga):
    engine.deploy(f'<workflow id="nightly"><timer/>{PAID}</workflow>'.encode())
    assert "starts as soon as" in text(olga.send(olga.get("/overview"), "timer:wake", target="nightly"))
    engine.run_due()
    page = olga.send(olga.get("/overview"), "timer:wake", target="nightly")
    assert "It must wait until the one under way has ended." in text(page)
    assert "once the run under way has ended" in text(page, "timers")


def test_the_overview_warns_of_untaken_work_and_names_a_dead_letter(engine, clock, olga, start):
    start(call(handler="absent"))
    assert "Nothing is held up." in text(olga.get("/overview"))
    start(call(attributes='queue="erp"', answer="'later'"), ref="order:1038")
    damage(engine, INSTANCES, "head", ref="order:1038")
    clock.ahead = timedelta(hours=2)
    engine.run_due()
    page = olga.get("/overview")
    assert "No worker has taken 1 action for absent; the oldest has waited 2h." in text(page)
    assert "order:1038 Order" in text(page, "dead-letters")
    assert "Started 2 Ended 0 Failures 0" in text(page, "activity")


def test_a_case_is_found_by_its_number(olga, start):
    address = start(PAID)
    start(PAID, ref="order:11037")
    for typed in ("1037", "%231037", "Order:1037", address.rpartition("/")[2]):
        assert re.findall(r">(order:\d+)</a>", olga.get(f"/instances?ref={typed}").text) == ["order:1037"]


def test_a_parent_and_its_children_link_to_each_other(engine, olga, start):
    engine.deploy(f'<workflow id="parcel">{PAID}</workflow>'.encode())
    child = '<task type="start" id="send" workflow="parcel" wait="true"><ref>parcel:{{ item }}</ref></task>'
    address = start(f'<task type="for_each" id="each" items="rows">{child}</task>', rows=[1, 2])
    engine.signal("parcel:1", "paid")
    engine.run_due()
    page, second = olga.get(address), engine.instance("parcel:2")
    assert f'waits for <a href="/instances/{second.id}">its child</a>' in page.text
    assert text(page, "children") == "Its children parcel:2 Active Parcel parcel:1 Completed Parcel"
    assert f'Child of</dt><dd><a href="{address}">order:1037</a>' in olga.get(f"/instances/{second.id}").text
    assert re.findall(r">(parcel:\d)</a>", olga.get(f"{address}/children").text) == ["parcel:2", "parcel:1"]


def test_untaken_messages_are_listed_without_their_content(engine, clock, olga):
    engine.publish("paid", "INV-<7>", {"card": "4111"}, keep="1h", actor="bank")
    engine.run_due()
    assert "None here" in text(olga.get("/overview/messages"))
    clock.ahead = timedelta(hours=2)
    assert "no wait took: 1." in text(olga.get("/overview"))
    shown = text(olga.get("/overview/messages"))
    assert ("paid INV-<7>" in shown, "by bank" in shown, "4111" in shown) == (True, True, False)


def test_what_is_running_is_listed_with_its_progress(engine, clock, olga, start):
    seen = []

    @engine.handler("load")
    def load(step: Step):
        if step.details is None:
            step.heartbeat({"rows": 70})
            raise Postpone(after="1m")
        seen.extend([text(olga.get("/overview/progress")), states(olga.get(address))])

    address = start(call("load", handler="load"))
    assert "Nothing is running" in text(olga.get("/overview/progress"))
    clock.ahead = timedelta(minutes=2)
    engine.run_due()
    assert ("order:1037 Order load › rows: 70" in seen[0], seen[1]) == (True, {"load": "running"})


def test_an_operator_sets_variables(engine, olga, start):
    address = start(
        '<input name="pin" sensitive="true"/>',
        PAID,
        price=Decimal("1.50"),
        to={"city": "Kiel"},
        pin="old-pin",
    )
    rows = {"name": ["price", "pin", "to › city"], "value": ["4.25", "new-pin", "Ulm"], "type": ["", "", ""]}
    page = olga.send(olga.get(f"{address}/repair"), "set_variables", note=" ", **rows)
    assert (page.status_code, 'value="4.25"' in page.text, "-pin" in page.text) == (422, True, False)
    page = olga.send(page, "set_variables", note="Agreed by phone", **rows)
    assert re.search("Set price, pin, to: Agreed by phone .* by user:olga", text(page, "timeline"))
    assert engine.instance("order:1037").context == {
        "price": Decimal("4.25"),
        "pin": "new-pin",
        "to": {"city": "Ulm"},
    }


def test_an_operator_starts_again_at_a_step_once(engine, olga, start):
    address = start(call("charge"), PAID)
    engine.cancel("order:1037", "By mistake")
    form = olga.get(f"{address}/repair")
    page = olga.send(form, "start_at", task="payment")
    assert states(page) == {"charge": "", "payment": "waiting for a signal"}
    assert "is already at work on this" in text(olga.send(form, "start_at", task="payment"))


def test_an_operator_moves_an_instance_that_fits(engine, olga, start):
    address = f"{start(PAID)}/repair"
    assert "There is no newer version." in text(olga.get(address), "version")
    engine.deploy(f'<workflow id="order">{call()}</workflow>'.encode())
    assert "It cannot move" in text(olga.get(address), "version")
    [newest] = engine.deploy(f'<workflow id="order">{PAID}{call()}</workflow>'.encode())
    olga.send(olga.get(address), "migrate")
    assert engine.instance("order:1037").version == newest.version


def test_the_new_pages_need_their_roles(person, start):
    address = start(PAID)
    for page in ("/overview/messages", "/overview/progress", f"{address}/children"):
        assert [person(name).get(page).status_code for name in ("ann", "vic")] == [403, 200]
    assert person("vic").get(f"{address}/repair").status_code == 403
    assert person("vic").post(f"{address}/repair", command="migrate").status_code == 403

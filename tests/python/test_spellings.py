"""What a workflow can say besides plain Python."""

import asyncio
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from functools import partial
from unittest.mock import Mock

import pytest
from pydantic import BaseModel

from wfcore import Refused
from wfcore.testing import Simulation, fails, succeeds
from wfcore_adapters import InstanceCancelled, InstanceFailed, NeedsReview, NoResult, flow
from wfcore_adapters.testing import SimulatedEngine

done = []


@pytest.fixture(autouse=True)
def _nothing_done():
    done.clear()


@dataclass
class Receipt:
    number: int
    amount: Decimal


class Payment(BaseModel):
    amount: Decimal
    note: str | None = None


@flow.step
def note(text: str) -> str:
    done.append(text)
    return text.upper()


@flow.step(timeout="30s")
def charge(amount: Decimal) -> Receipt:
    if amount <= 0:
        raise flow.Fail("nothing to charge", code="empty", unknown=amount < 0)
    return Receipt(len(done), amount)


paid = flow.Signal("paid", Payment)
stop = flow.Signal("stop")


def started(call, handlers=None, **options):
    engine = SimulatedEngine(call.workflow, handlers, **options)
    run = engine.start(call)
    engine.run_due()
    assert engine.warnings() == []
    return engine, run


def result_of(call, handlers=None):
    engine, run = started(call, handlers)
    engine.advance("365d")
    return engine.result(run)


def test_a_signal_arrives_as_its_type_or_as_none_after_the_timeout():
    @flow.workflow
    def collect() -> Payment | None:
        return paid.wait(timeout=timedelta(days=14))

    engine, run = started(collect())
    engine.signal(run, paid, Payment(amount=Decimal("5.10")))
    assert engine.result(run) == Payment(amount=Decimal("5.10"))
    assert result_of(collect()) is None


def test_a_payload_that_does_not_fit_is_refused_and_text_is_converted():
    @flow.workflow
    def collect(order: int) -> Decimal:
        return paid.wait(key=order).amount * 2

    engine, run = started(collect(7))
    with pytest.raises(Refused, match="amount is required"):
        engine.signal(run, "paid", {})
    engine.publish(paid, 7, {"amount": "0.10"})
    assert engine.result(run) == Decimal("0.20")


def test_branches_give_their_results_and_a_race_only_the_winners():
    @flow.workflow
    def both(amount: Decimal) -> tuple[str, int, bool]:
        def pay() -> Receipt:
            flow.sleep("1h")
            return charge(amount)

        text, receipt = flow.parallel(lambda: note("first"), pay)
        payment, stopped, _ = flow.race(paid.wait, stop.wait, lambda: flow.sleep("9d"))
        return text, receipt.number, payment is None and stopped is True

    engine, run = started(both(Decimal(3)))
    engine.signal(run, stop)
    engine.advance("2h")
    assert engine.result(run) == ("FIRST", 1, True)


def test_an_undo_gets_its_steps_result_and_runs_in_reverse():
    @flow.workflow
    def trip() -> str:
        try:
            for place in ["hotel", "car"]:
                flow.action(note(place), undo=lambda booked: note(f"free {booked}"))
            charge(Decimal(0))
        except flow.Failed as error:
            flow.compensate()
            return f"{error.task}: {error.code}"
        return "booked"

    assert result_of(trip()) == "charge: empty"
    assert done == ["hotel", "car", "free CAR", "free HOTEL"]


def test_cancelling_runs_its_function_with_the_variables_so_far():
    @flow.workflow
    def order() -> None:
        stage = "new"

        @flow.on_cancel
        def tidy() -> None:
            note(f"cancelled while {stage}")

        stage = note("held")
        stop.wait()

    engine, run = started(order())
    engine.cancel(run, "not wanted")
    with pytest.raises(InstanceCancelled, match="not wanted"):
        engine.result(run)
    assert done == ["held", "cancelled while HELD"]


@pytest.mark.parametrize(("found", "result"), [(Receipt(9, Decimal(1)), 9), (None, -1)])
def test_a_check_gives_the_result_of_a_step_without_an_answer(found, result):
    @flow.step
    def look_up() -> Receipt | None:
        return found

    @flow.workflow
    def pay() -> int:
        receipt = Receipt(-1, Decimal(0))
        try:  # noqa: SIM105
            receipt = flow.action(charge(Decimal(-1)), verify=look_up)
        except flow.Failed:
            pass
        return receipt.number

    assert result_of(pay()) == result


def test_a_result_that_is_not_as_expected_is_not_assigned():
    @flow.workflow
    def pay() -> tuple[str, str]:
        text = "before"
        try:
            text = flow.action(note("a"), expect=lambda text: text == "B")
        except flow.Failed as error:
            return text, error.code
        return text, ""

    assert result_of(pay()) == ("before", "unexpected_result")


def test_an_unknown_outcome_passes_except_failed_and_goes_to_review():
    @flow.workflow(owner="sales")
    def pay(amount: Decimal) -> int:
        with flow.review(next_step=f"Ask the bank about {amount}"):
            try:
                receipt = charge(amount)
            except flow.Failed:
                return 0
        return receipt.number

    engine, run = started(pay(Decimal(-5)))
    with pytest.raises(NeedsReview, match="charge: nothing to charge") as waiting:
        engine.result(run)
    entry = engine.reviews.get(waiting.value.entries[0])
    assert (entry.owner, entry.next_step, entry.unknown) == ("sales", "Ask the bank about -5", True)
    assert list(engine.reviews.needed_outputs(entry.id)) == ["receipt"]
    engine.reviews.confirm(entry.id, actor="user:1", outputs={"receipt": Receipt(4, Decimal(5))}, note="Seen")
    assert engine.result(run) == 4


def test_a_confirmation_in_a_loop_needs_this_rounds_result():
    @flow.workflow
    def pay() -> None:
        for amount in (1, 0):
            receipt = charge(Decimal(amount))
            note(f"{receipt.amount}")

    engine, _ = started(pay())
    [entry] = engine.reviews.list()
    with pytest.raises(Refused, match="give these: receipt"):
        engine.reviews.confirm(entry.id, actor="user:1", note="Seen")


def test_a_reviewer_corrects_a_variable_by_its_name():
    @flow.workflow
    def pay(amount: Decimal) -> Decimal:
        flow.require(amount < 100, f"{amount} is above the limit", code="too_much")
        return charge(amount).amount

    engine, run = started(pay(Decimal(500)))
    [entry] = engine.reviews.list()
    assert (entry.code, entry.error) == ("too_much", "500 is above the limit")
    engine.reviews.release(entry.id, actor="user:1", set={"amount": "50.00"})
    assert engine.result(run) == Decimal("50.00")


def test_a_person_answers_with_a_form_and_is_reminded_meanwhile():
    @dataclass
    class Budget:
        limit: Decimal
        remark: str | None = None

    @flow.step
    def record(data: Budget, order: int) -> None:
        done.append((data, order))

    @flow.workflow
    def approve(order: int, requester: str) -> str:
        with flow.after("4h", lambda: note("remind"), every="1d", max=2):
            answer = flow.ask(
                f"Approve order {order}", Budget, outcomes=["yes", "no"], role="lead", exclude=requester,
                timeout="9d", on_close=partial(record, order=order),
            )  # fmt: skip
        if answer is None or answer.outcome == "no":
            raise flow.Fail("not approved", code="refused")
        return f"{answer.actor} {answer.data.limit} {answer.data.remark}"

    engine, run = started(approve(7, "user:1"))
    engine.advance("5d")
    [task] = engine.tasks.list()
    assert (task.task, task.title, task.role, task.excluded) == (
        "answer",
        "Approve order 7",
        "lead",
        ("user:1",),
    )
    engine.tasks.complete(task.id, "yes", {"limit": "9.50"}, actor="user:2")
    assert engine.result(run) == "user:2 9.50 None"
    assert done == ["remind", "remind", (Budget(Decimal("9.50")), 7)]
    with pytest.raises(InstanceFailed) as failure:
        result_of(approve(8, "user:1"))
    assert (failure.value.code, failure.value.reason) == ("refused", "not approved")


def test_values_in_a_url_and_a_mail_stay_values():
    @flow.workflow
    def tell(name: str) -> int:
        reply = flow.webhook(
            f"/people/{name}?a={{b}}",
            base="CRM",
            method="GET",
            headers={"Authorization": flow.Secret("TOKEN", "Bearer")},
        )
        flow.email(to=["a@example.org"], subject=f"{{{{ {name} }}}}", html=f"<b>{name}</b>")
        return reply.status + reply.response["extra"]

    engine = SimulatedEngine(tell, settings={"TOKEN": "s3cret"}).script("get_people", (200, {"extra": 1}))
    assert engine.result(engine.start(tell("<i>/x"))) == 201
    [request], [mail] = engine.webhooks, engine.mails
    assert (request.path, request.headers["authorization"]) == (
        "/people/%3Ci%3E%2Fx?a=%7Bb%7D",
        "Bearer s3cret",
    )
    assert (mail.subject, mail.html) == ("{{ <i>/x }}", "<b>&lt;i&gt;/x</b>")


@flow.workflow
def ship(amount: Decimal, express: bool = False) -> Receipt:
    if express:
        raise flow.Fail("no express", code="slow")
    return charge(amount)


def test_a_child_comes_with_its_parent_and_gives_a_typed_result():
    @flow.workflow  # noqa: RET503
    def parent() -> tuple[Decimal, str, str]:
        other = flow.start(ship(Decimal(1)), ref="other")
        try:
            flow.child(ship(Decimal(2), express=True))
        except flow.Failed as error:
            return flow.child(ship(Decimal("2.5"))).amount + 1, error.code, other
        flow.stop()

    engine, run = started(parent())
    amount, code, other = engine.result(run)
    assert (amount, code) == (Decimal("3.5"), "slow")
    assert engine.result(ship.run(other)) == engine.result(ship.run("other")) == Receipt(0, Decimal(1))
    with pytest.raises(NoResult, match="is one of ship, not of parent"):
        engine.result(parent.run(other))


def test_times_come_from_the_clock_and_the_calendar():
    @flow.workflow(timer=flow.Timer(cron="30 2 * * *"))
    def nightly() -> tuple[str, timedelta, date]:
        began = flow.now()
        flow.sleep_until(flow.at_time(flow.plus_business_days(began, 1), "09:00", "Europe/Berlin"))
        return (
            flow.strftime(flow.scheduled_at(), "%F %R"),
            flow.now() - began,
            flow.plus(date(2030, 1, 31), "P1M"),
        )

    engine = SimulatedEngine(nightly)
    engine.advance("33h")
    first = engine.instances()[-1]
    assert engine.result(nightly.run(first.id)) == (
        "2030-01-07 02:30",
        timedelta(hours=29.5),
        date(2030, 2, 28),
    )


def test_a_restart_loads_its_data_afresh():
    amounts = iter([Decimal(0), Decimal(4)])

    @flow.step
    def load() -> Decimal:
        return next(amounts)

    @flow.workflow
    def pay() -> Decimal:
        with flow.retry(max=1, backoff=[timedelta(seconds=5)]), flow.restart():
            amount = load()
            receipt = charge(amount)
        return receipt.amount

    assert result_of(pay()) == 4


def test_independent_items_pass_one_that_waits_for_review_and_a_plain_loop_does_not():
    @flow.workflow
    def independent(amounts: list[Decimal]) -> None:
        for amount in flow.each(amounts, concurrency=2):
            receipt = charge(amount)
            note(f"{receipt.amount}")

    @flow.workflow
    def in_order(amounts: list[Decimal]) -> list[str]:
        return [note(f"{charge(amount).amount}") for amount in amounts]

    amounts = [Decimal(1), Decimal(0), Decimal(3)]
    assert [entry.task for entry in started(independent(amounts))[0].reviews.list()] == ["charge[1]"]
    assert sorted(done) == ["1", "3"]
    done.clear()
    started(in_order(amounts))
    assert done == ["1"]


@pytest.mark.parametrize(("options", "ending"), [({}, "loop_limit"), ({"max_rounds": 10_001}, None)])
def test_a_loop_has_a_bound_that_no_except_takes(options, ending):
    @flow.workflow(**options)
    def spin() -> int:
        rounds = 0
        try:
            while rounds < 10_001:
                rounds += 1
        except (flow.Failed, flow.Unknown):
            return -1
        return rounds

    run = Simulation(spin()).run()
    assert [entry.code for entry in run.reviews] == ([ending] if ending else [])
    assert run.result == (None if ending else 10_001)


def test_an_async_workflow_awaits_its_async_steps():
    @flow.step
    async def fetch(n: int) -> int:
        await asyncio.sleep(0)
        return n + flow.current_step().attempt

    @flow.subflow
    async def twice(n: int) -> int:
        return await fetch(await fetch(n))

    @flow.workflow
    async def total(n: int) -> int:
        first, second = flow.parallel(lambda: fetch(n), lambda: twice(n))
        return first + second + flow.action(await fetch(0), timeout="1m") + len(note("x"))

    assert result_of(total(10)) == 11 + 12 + 1 + 1


def test_a_step_is_a_plain_function_that_can_reach_its_step():
    @flow.step
    def where() -> tuple[str, str | None]:
        return flow.current_step().task, flow.current_step().ref

    @flow.workflow
    def asking() -> tuple[str, str | None]:
        return where()

    engine = SimulatedEngine(asking)
    assert engine.result(engine.start(asking(), ref="order:7")) == ("where", "order:7")
    assert where() == ("", None)
    with pytest.raises(Refused, match="only in the body of a workflow"):
        flow.sleep("1h")


def test_a_test_replaces_a_step_by_name_and_gets_typed_arguments():
    @flow.step
    def book(receipt: Receipt) -> int:
        raise AssertionError

    @flow.workflow
    def pay() -> int:
        return book(charge(Decimal(2)))

    fake = Mock(return_value=5)
    assert result_of(pay(), {"book": fake, "charge": lambda amount: Receipt(1, amount * 2)}) == 5
    fake.assert_called_once_with(receipt=Receipt(1, Decimal(4)))


def test_a_simulation_scripts_steps_by_their_names():
    @flow.workflow
    def pay(amount: Decimal) -> str:
        with flow.retry(max=1, backoff="1m"):
            receipt = charge(amount)
        return note(f"{receipt.number}")

    run = Simulation(pay(Decimal(1)), reload=True).script(
        "charge", fails("busy"), succeeds(Receipt(3, Decimal(1)))
    )
    run.script("note", succeeds({"note_result": "noted"})).run()
    run.expect(result="noted", calls=["0 charge", "60 charge", "60 note"])
    assert run.context["receipt"] == {"number": 3, "amount": 1}


def test_a_start_by_name_is_converted_and_keeps_none_apart_from_the_default():
    @flow.workflow(sensitive=["iban"])
    def pay(payments: list[Payment], iban: str = "DE02", limit: int | None = 5) -> tuple[Decimal, int | None]:
        return payments[0].amount / 3, limit

    engine = SimulatedEngine(pay)
    by_name = engine.start("pay", {"payments": [{"amount": "1.00"}]})
    assert engine.result(by_name) == [Decimal("1.00") / 3, 5]
    assert engine.instance(by_name).masked_context["iban"] == "***"
    assert engine.result(engine.start(pay([Payment(amount=Decimal(3))], limit=None))) == (1, None)

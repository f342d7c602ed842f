"""How the fixtures in `v1/` were made. They are never regenerated.

They stand for what users have on disk, so when a test of them fails, it is the code that must change. A later
format gets a folder of its own, from a script like this one, which reaches into the engine of format 1:

    PYTHONPATH=tests python tests/stored/make_v1.py NEW_FOLDER
"""

import sys
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import wfcore
from stored.fixtures import flows_of
from stored.making import Maker
from support.engines import damage
from wfcore_adapters.engine.options import Queue
from wfcore_adapters.engine.worker.coordinator import Coordinator
from wfcore_adapters.engine.worker.jobs import JobReport
from wfcore_adapters.performers.handler_api import Fail, Postpone, Step
from wfcore_adapters.stores import tables

AMOUNT = {"amount": Decimal("12.50")}
ACTIONS = ("call", "webhook", "email", "start")
ODD = {
    "decimals": [Decimal("1.50"), Decimal("-0.00"), Decimal("1E+30")],
    "integers": [2**70, -(2**70), 2**63, 0],
    "floats": [0.1, 1.0, 1e300],
    "texts": ["a\0b", "\ud800", "Zoë 🧾 \u2028", '"$wf.decimal"', "'; --\\"],
    "tag_like": [{"$wf.decimal": "1"}, {"$wf.text": "00"}, {"$wf.pairs": []}],
    "keys": {"\udfff": 1, "\0": 2, "": 3},
    "plain": [None, True, [], {}],
}


class MakerOfVersion1(Maker):
    def __init__(self, path):
        workflows = [source.encode() for source in flows_of(1).values()]
        super().__init__(path, workflows, {"erp": Queue(concurrency=2, rate=5, per="1m")})
        self.repairs = []

    def work(self, step: Step, **_):
        print(step.ref, step.task, step.attempt, step.idempotency_key)
        if step.workflow == "dead_letter":
            self.repairs.append(damage(self.engine, tables.INSTANCES, "head", id=step.instance_id))
            return {"fetched": Decimal("7.70")}
        if step.workflow in ("postponed", "on_close"):
            raise Postpone("Still packing", after="15m")
        if step.task == "pay" or (step.ref, step.task) == ("case:unknown", "send"):
            raise Fail("No reply", code="reply_lost", unknown=True)
        if step.task == "load" and self.clock.now.second:
            raise Postpone(after="15m")
        if step.task == "send":
            raise Fail("ERP is down", code="503")
        return None

    def entry(self, case):
        return self.engine.reviews.list(instance_id=self.ids[case])[0].id

    def make(self):
        self.clock.now -= timedelta(minutes=1)
        self.engine.run_due()  # Sets the timer, for midnight UTC.
        self.clock.advance("1m")
        self.start_cases()
        self.engine.run_due()
        self.ids["timer"] = self.engine.timers.list()[0].last_run
        self.repairs.pop()()
        self.clock.advance(5)
        self.send_events()
        self.engine.run_due()
        self.lose_a_worker()
        self.leave_undone()
        del self.ids["dead_letter"]  # Its outcome is in the database alone.

    def start_cases(self):
        self.start("retry", actor="user:19", labels={"tenant": "nörth", "language": "de"})
        for case in ("done", "stopped", "failed", "postponed", "restart", "verify", "left_behind", "race"):
            self.start(case)
        for case in ("few", "subflow", "sleep", "signals", "on_close", "on_cancel", "dead_letter"):
            self.start(case)
        for case in ("new", "in_review", "correction_required", "released", "closed", "unknown"):
            self.start(case, workflow="review")
        for case in ("undo_owed", "compensating"):
            self.start(case, workflow="saga")
        self.start("while", {"n": 0})
        self.start(
            "many", {"range_of_items": list(range(150)), "bad": [3, 4], "large": "x" * 600, "total": 0}
        )
        self.start("odd", ODD, "signals")
        self.start("timeout_ahead", {"patience": "30m"}, "on_timeout")
        self.start("timed_out", {"patience": 1}, "on_timeout")
        self.start("human_on_close", workflow="human")

    def send_events(self):
        engine = self.engine
        engine.reviews.claim(self.entry("in_review"), actor="user:3")
        engine.reviews.request_correction(
            self.entry("correction_required"), "Wrong sum", actor="user:3", where="ERP"
        )
        engine.reviews.discard(self.entry("closed"), "Ordered twice", actor="user:3")
        engine.cancel(self.ids["on_cancel"], "Customer withdrew", actor="user:4")
        engine.tasks.complete(engine.tasks.list()[0].id, "reject", {"limit": "1.10"}, actor="user:5")
        self.signal("compensating")
        self.signal("few", "go:1", 1)
        self.signal("on_close", payload={"parcel": 7})
        self.signal("signals", "paid", "first", id="bank-1")
        self.signal("signals", "paid", "second", id="bank-2")
        self.signal("many", "paid", "first", id="bank-1")
        self.signal("odd", "paid", ODD, id="bank-1")
        self.signal("odd", "paid", "second")

    def lose_a_worker(self):
        for kind in ACTIONS:
            self.start(f"{kind}_begun", AMOUNT | {"child": "begun"}, kind)
        self.start("chain")
        worker = Coordinator(
            self.engine._runtime, lambda call: call.handler in ("held", "bill"), 30_000_000, "worker"
        )
        worker.survey()
        [first] = [job for job in worker.round(64, do_due_work=False) if job.work.task == "first"]
        worker.reports.append(JobReport(first, wfcore.Succeeded(first.work.id)))
        worker.round(64, do_due_work=False)  # The chain's second action takes over the row of its first.
        self.signal("race")

    def leave_undone(self):
        engine = self.engine
        for kind in ACTIONS:
            self.start(f"{kind}_unclaimed", AMOUNT | {"child": "unclaimed"}, kind)
        corrected = {"amount": 13, "token": "other-token"}
        engine.reviews.release(self.entry("released"), actor="user:3", set=corrected, record_version="r2")
        engine.queues.pause("erp")
        self.start("queued")
        self.start("yielded", {"n": 0})
        engine.subscribe("task_opened", print)
        self.start("human")


if __name__ == "__main__":
    MakerOfVersion1.write(Path(sys.argv[1]))

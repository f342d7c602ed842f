"""How the fixtures in `v2/` were made, with the engine of format 2. Once that is released, they never change.

PYTHONPATH=tests python -m stored.make_v2 NEW_FOLDER
"""

import sys
from decimal import Decimal
from pathlib import Path

from stored.cases_v2 import CHANGED, LONG
from stored.fixtures import AMOUNT, flows_of
from stored.making import Maker
from wfcore_adapters import flow
from wfcore_adapters.engine.options import Queue
from wfcore_adapters.engine.repository.instances import awaited_by
from wfcore_adapters.engine.worker.coordinator import Coordinator
from wfcore_adapters.engine.worker.pulses import JobLink
from wfcore_adapters.performers.handler_api import Fail, Postpone, Step

IN_DOUBT = ("frozen", "verify", "verify_again")
CHILDREN = {"parent": "child", "unwoken_parent": "ended_child", "cancelled_parent": "cancelled_child"}


@flow.step
def weigh(parcel: str) -> int:
    return {"a": 1, "b": 5}[parcel]


@flow.step
def rate(parcel: str) -> int:
    if parcel == "b":
        raise Postpone(after="15m")
    return 2


@flow.workflow(name="python")
def postage(parcels: list[str]) -> int:
    total = 0
    for parcel in parcels:
        total += weigh(parcel) * rate(parcel)
    return total


class MakerOfVersion2(Maker):
    def __init__(self, path):
        workflows = [postage, *(source.encode() for source in flows_of(2).values())]
        super().__init__(path, workflows, {"erp": Queue(concurrency=1, rate=1, per="10m")})
        self.keys = {}

    def work(self, step: Step, after=None, **_):
        if step.task == "page":
            if after:
                raise Fail("ERP is down")
            return {"cursor": 7}
        if step.task == "pay":
            self.keys[step.instance_id] = step.idempotency_key
            raise Fail("No reply", code="reply_lost", unknown=True)
        return {"log_in": {"token": "s3cret-token"}, "look_up": {"found": False}}.get(step.task)

    def make(self):
        self.start_cases()
        self.engine.run_due()
        self.clock.advance(5)
        self.send_events()
        self.engine.run_due()
        self.lose_a_worker()
        self.leave_undone()

    def start_cases(self):
        engine = self.engine
        for case in (*IN_DOUBT, "sensitive", "held", "taken", "reminders", "assigned", "answered", "failed"):
            self.start(case)
        self.start("cursor")
        self.start("passed_on", {"amount": LONG["list"]}, "frozen")
        self.start("held_action", workflow="held")
        for case in ("listening", "unmatched", "kept", "expired"):
            self.start(case, {"key": case}, "keyed")
        engine.publish("paid", "kept", Decimal("1.50"), id="bank-1")
        engine.publish("paid", "taken", "first", id="bank-2")
        engine.publish("paid", "expired", "too early", id="bank-3", keep=2, actor="bank")
        for case in ("caught", "catching"):
            self.start(case, workflow="catches")
        for case in ("cancel_awaits", "cancel_undoes"):
            self.start(case, workflow="cancel")
        for case, child in CHILDREN.items():
            self.start(case, {"amount": AMOUNT, "child": child}, "parent")
        engine.queues.pause("erp", key="acme")
        self.start("key_paused", {"tenant": "acme"}, "tenant")
        self.start("key_served", {"tenant": "globex"}, "tenant")
        self.start("large", LONG)
        self.start("python", {"parcels": ["a", "b", "c"]})

    def send_events(self):
        engine = self.engine
        for case in CHILDREN.values():
            self.ids[case] = engine.instances(ref=f"case:{case}")[0].id
        for case in IN_DOUBT:
            engine.set_variables(self.ids[case], {"amount": 99}, actor="user:3")
        engine.set_variables(self.ids["large"], CHANGED, actor="user:3")  # Which puts them in pieces.
        for case in ("held_action", "listening", "unmatched"):
            self.signal(case)
        for case in ("held", "held_action"):
            engine.hold(self.ids[case], actor="user:3")
        tasks = {task.workflow: task.id for task in engine.tasks.list()}
        engine.tasks.delegate(tasks["assigned"], "user:3", actor="user:7", note="On leave")
        engine.tasks.complete(tasks["answered"], "reject", {"limit": "1.10"}, actor="user:5")
        self.signal("caught", "sold_out")
        for case in ("cancel_undoes", "cancelled_parent"):
            engine.cancel(self.ids[case], "Customer withdrew", actor="user:4")
        self.start("key_limited", {"tenant": "globex"}, "tenant")

    def lose_a_worker(self):
        for case in ("broken", "heartbeat", "transactional"):
            self.start(case)
        runtime = self.engine._runtime
        worker = Coordinator(
            runtime, lambda call: call.handler == "held", 30_000_000, "worker", concurrency=64
        )
        worker.survey()
        [load] = [job for job in worker.round(64, do_due_work=False) if job.work.task == "load"]
        JobLink(runtime, load).beat({"rows": 300, "sum": AMOUNT})
        worker.round(0, do_due_work=False)
        self.signal("catching", "sold_out")
        self.signal("broken", "enough")
        self.engine.cancel(self.ids["cancel_awaits"], "Customer withdrew", actor="user:4")

    def leave_undone(self):
        self.signal("ended_child")
        self.engine.publish("paid", "unmatched", "just in")
        self.start("key_ready", {"tenant": "initech"}, "tenant")

    def record(self, case, database):
        """Also its listening waits, the action that its end wakes, and the key that `pay` saw."""
        instance_id = self.ids[case]
        listeners = database.execute("SELECT id FROM wfcore_listeners WHERE instance_id = ?", [instance_id])
        [row] = self.engine._runtime.read(lambda commit: commit.repo.instances([instance_id]))
        more = {
            "listeners": [listener["id"] for listener in listeners],
            "wakes": awaited_by(row),
            "key": self.keys.get(instance_id),
        }
        return super().record(case, database) | {name: value for name, value in more.items() if value}

    def files(self, database):
        return super().files(database) | {"python.xml": self.engine.definition("python").source}


if __name__ == "__main__":
    MakerOfVersion2.write(Path(sys.argv[1]))

"""What the fixtures of version 1 hold and how each case ends, worked out from `v1/flows.toml` and not from a run."""

from decimal import Decimal

from stored.fixtures import AMOUNT, APPROVAL, APPROVED, GO, Case, Fixtures

RETRY_KEY = "8593cd0c85178eeb2f67cfa0edd3c8e0"
"""The idempotency key that the handler of the case `retry` saw in its first attempt."""

# Compare these by `repr`, which tells 1.50 from 1.5 and 1.0 from 1.
ODD = {
    "decimals": [Decimal("1.50"), Decimal("-0.00"), Decimal("1E+30")],
    "integers": [2**70, -(2**70), 2**63, 0],
    "floats": [0.1, 1.0, 1e300],
    "texts": ["a\0b", "\ud800", "Zoë 🧾 \u2028", '"$wf.decimal"', "'; --\\"],
    "tag_like": [{"$wf.decimal": "1"}, {"$wf.text": "00"}, {"$wf.pairs": []}],
    "keys": {"\udfff": 1, "\0": 2, "": 3},
    "plain": [None, True, [], {}],
}


_ACTIONS = {"call": "charge", "webhook": "book", "email": "tell", "start": "spawn"}
_UNDONE = {"guard_error": "Sold out", "guard_attempts": 1}

CASES = {
    **{f"{kind}_unclaimed": Case({task: "executing"}, task) for kind, task in _ACTIONS.items()},
    # Of what a lost worker had begun, only the idempotent is repeated.
    "call_begun": Case({"charge": "executing"}),
    "webhook_begun": Case({"book": "executing"}),
    "email_begun": Case({"tell": "executing"}),
    "start_begun": Case({"spawn": "executing"}, "spawn"),
    "chain": Case({"second": "executing"}, "second"),
    "race": Case({"slow": "executing"}, "after"),
    "postponed": Case({"poll": "executing"}, "poll"),
    "retry": Case({"guard": "waiting", "send": "waiting"}, "send", {"amount": AMOUNT}),
    "restart": Case({"load": "executing"}, "load send"),
    "verify": Case({"pay": "executing", "look_up": "executing"}, "look_up", {"found": True}),
    "unknown": Case({"send": "error"}, confirmed=True),
    "new": Case({"send": "error"}, "send", {"token": "s3cret-token"}),
    "in_review": Case({"send": "error"}, "send"),
    "correction_required": Case({"send": "error"}, "send"),
    "released": Case({"send": "executing"}, "send", {"amount": 13, "token": "other-token"}),
    "closed": Case({}, status="cancelled"),
    "left_behind": Case({}, context={"why": "No reply"}),
    "undo_owed": Case({"hold": "waiting"}, "refund unreserve", _UNDONE, GO),
    "compensating": Case({"refund": "executing"}, "refund unreserve", _UNDONE),
    "while": Case({"later": "executing"}, "later later", {"n": 3}),
    "yielded": Case({}, context={"n": 10100}),
    "few": Case(
        {"hold[1]": "waiting", "hold[2]": "waiting"},
        context={"each_results": [11, 22, 33, 44]},
        signals=(("go:4", 4, None), ("go:3", 3, None), ("go:2", 2, None)),
    ),
    "many": Case(
        {"check[3]": "error", "check[4]": "error"},
        context={"each_results": list(range(0, 300, 2)), "total": 150 * 600, "one_payload": "first"},
        correction={"bad": []},
    ),
    "subflow": Case({"rate": "executing"}, "rate", {"total_result": [Decimal("25.00"), False]}),
    "sleep": Case({"nap": "waiting"}, context={"woke": "2030-01-07T02:00:00Z"}),
    "signals": Case(
        {"hold": "waiting"},
        context={"one_payload": "first", "two_payload": "second", "three_payload": "third"},
        signals=(("paid", "repeat", "bank-1"), ("paid", "third", "bank-3"), *GO),
    ),
    "odd": Case({"hold": "waiting"}, "", ODD | {"one_payload": ODD}, (("paid", None, None), *GO)),
    "on_close": Case({"hold": "waiting"}, "hold", {"hold_payload": {"parcel": 7}}),
    "human": Case({"approval": "open"}, "approval", APPROVED, answer=APPROVAL),
    "human_on_close": Case(
        {"approval": "open"},
        "approval",
        {
            "approval_outcome": "reject",
            "approval_data": {"limit": Decimal("1.10")},
            "approval_actor": "user:5",
        },
    ),
    "timeout_ahead": Case({"hold": "waiting"}, "remind"),
    "timed_out": Case({"remind": "executing"}, "remind"),
    "on_cancel": Case({"apologise": "executing"}, "apologise unreserve", status="cancelled"),
    "timer": Case({"send": "waiting"}, "send"),
    "queued": Case({"export": "executing"}, "export"),
    "done": Case({}, context={"amount": AMOUNT}),
    "stopped": Case({}, status="stopped"),
    "failed": Case({}, status="failed"),
}


# The others are the dead letter's instance and the two that `start` tasks make.
V1 = Fixtures(1, CASES, others=3)

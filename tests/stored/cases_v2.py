"""What the fixtures of version 2 hold and how each case ends, worked out from `v2/flows.toml` and not from a run."""

from decimal import Decimal

from stored.fixtures import APPROVAL, APPROVED, GO, Case, Fixtures

TOKEN = "s3cret-token"
LONG = {"large": "x" * 8200, "list": list(range(200)), "named": {str(n): n for n in range(130)}}
CHANGED = {"large": "x" * 8199 + "y", "list": list(range(201)), "named": {str(n): n for n in range(131)}}
_WHY = {"why": ["no_stock", "Sold out", "refuse"]}
_SHIPPED = {"ship_status": "completed", "ship_result": Decimal("25.00")}
_CHECKED = {"found": True, "amount": 99}

CASES = {
    # In these three, `amount` was set to 99 after `pay` had got no answer.
    "frozen": Case({"guard": "waiting", "pay": "waiting"}, "pay", {"amount": 99}),
    "verify": Case({"pay": "executing", "look_up": "executing"}, "look_up", _CHECKED),
    "verify_again": Case({"guard": "waiting", "pay": "waiting"}, "look_up", _CHECKED),
    # Its request names the variable in place of a second copy.
    "passed_on": Case({"guard": "waiting", "pay": "waiting"}, "pay", {"amount": LONG["list"]}),
    "sensitive": Case({"hold": "waiting"}, "use", {"token": TOKEN}, GO),
    "cursor": Case({"page": "error"}, "page", {"cursor": "end"}),  # Its second round was refused.
    "held": Case({"hold": "waiting"}, signals=GO),
    "held_action": Case({"send": "error"}, confirmed=True),
    "listening": Case({"one": "waiting"}, "", {"one_payload": "new"}, published=("new",)),
    "unmatched": Case({"one": "waiting"}, "", {"one_payload": "just in"}, kept=("just in",)),
    "kept": Case({"hold": "waiting"}, "", {"one_payload": Decimal("1.50")}, GO, kept=(Decimal("1.50"),)),
    "taken": Case({"two": "waiting"}, "", {"one_payload": "first", "two_payload": "new"}, published=("new",)),
    "expired": Case({"hold": "waiting"}, "chase", signals=GO),
    "reminders": Case({"nap": "waiting"}, "remind remind"),  # One of its three rounds is over.
    "assigned": Case({"approval": "open"}, "", APPROVED | {"approval_actor": "user:3"}, answer=APPROVAL),
    "answered": Case(
        {"approval": "open"},
        "approval",
        {
            "approval_outcome": "reject",
            "approval_data": {"limit": Decimal("1.10")},
            "approval_actor": "user:5",
        },
    ),
    "caught": Case({"hold": "waiting"}, "", _WHY, GO),
    # These three await a withdrawn action, whose worker is lost.
    "catching": Case({"slow": "executing"}, "", _WHY, GO),
    "broken": Case({"slow[1]": "executing"}, "after", {"each_results": [10, None, None]}),
    "cancel_awaits": Case({"slow": "executing"}, "log_out apologise", status="cancelled"),
    "cancel_undoes": Case({"log_out[0]": "executing"}, "log_out apologise", status="cancelled"),
    "heartbeat": Case({"load": "executing"}, "load"),
    "transactional": Case({"post": "executing"}, "post"),
    "parent": Case({"ship": "waiting"}, context=_SHIPPED),
    "child": Case({"hold": "waiting"}, signals=GO),
    "unwoken_parent": Case({"ship": "waiting"}, context=_SHIPPED),
    "ended_child": Case({}),
    "cancelled_parent": Case({"ship": "waiting"}, status="cancelled"),
    "cancelled_child": Case({"recall": "waiting"}, signals=(("back", None, None),), status="cancelled"),
    "key_served": Case({}),  # It has used up its key's rate.
    "key_limited": Case({"export": "executing"}, "export"),
    "key_paused": Case({"export": "executing"}, "export"),
    "key_ready": Case({"export": "executing"}, "export"),
    "failed": Case({}, status="failed"),
    "large": Case({"hold[1]": "waiting"}, "", CHANGED | {"each_results": [8200, 8201, 8202]}, GO),
    # The first parcel gave 1 * 2. The second has weighed 5, and its rate is postponed.
    "python": Case({"rate": "executing"}, "rate weigh rate", {"total": 2 + 5 * 10 + 3 * 10}),
}

V2 = Fixtures(2, CASES)

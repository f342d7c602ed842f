from datetime import timedelta

import pytest

from support.actions import webhook_call
from wfcore.events import Failed, Succeeded
from wfcore.replies import judge_reply

CALL = webhook_call("/", accept=(404,))


@pytest.mark.parametrize("status", [200, 299, 404])
def test_success(status):
    outputs = {"t_status": status, "t_response": [1], "t_headers": {}}
    assert judge_reply(CALL, status, [1]) == Succeeded("a1", outputs, f"HTTP {status}")


@pytest.mark.parametrize(("method", "redirects"), [("POST", [301, 302, 303]), ("GET", [])])
def test_each_status_has_its_row(method, redirects):
    call = webhook_call("/", method=method)
    failures = {status: judge_reply(call, status, None) for status in range(300, 600)}
    no_answer = [status for status, each in failures.items() if each.unknown and not each.answered]
    assert no_answer == [*redirects, 502, 504, *range(520, 528)]
    own_errors = [status for status, each in failures.items() if each.unknown and each.answered]
    assert own_errors == [500, *range(505, 520), *range(528, 600)]


def test_a_refusal_shows_its_body_and_keeps_retry_after():
    delay = timedelta(seconds=5)
    assert judge_reply(CALL, 429, {"a": 1}, delay) == Failed(
        "a1", 'HTTP 429: {"a": 1}', "429", retry_after=delay
    )
    assert judge_reply(CALL, 500, " ").message == "HTTP 500"

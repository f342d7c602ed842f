from datetime import timedelta

import pytest

from support.actions import webhook_call
from wfcore.events import Failed, Succeeded
from wfcore.replies import judge_reply

CALL = webhook_call("/", accept=(404,))


@pytest.mark.parametrize("status", [200, 299, 404])
def test_success(status):
    outputs = {"t_status": status, "t_response": [1]}
    assert judge_reply(CALL, status, [1]) == Succeeded("a1", outputs, f"HTTP {status}")


def test_only_gateway_errors_are_unknown():
    statuses = [status for status in range(300, 600) if status != 404]
    assert [status for status in statuses if judge_reply(CALL, status, None).unknown] == [502, 504]


def test_a_refusal_shows_its_body_and_keeps_retry_after():
    delay = timedelta(seconds=5)
    assert judge_reply(CALL, 429, {"a": 1}, delay) == Failed(
        "a1", 'HTTP 429: {"a": 1}', "429", retry_after=delay
    )
    assert judge_reply(CALL, 500, " ").message == "HTTP 500"

"""A target's answer as an outcome. The names of all the outputs of actions are made here."""

from base64 import b64encode
from collections.abc import Mapping
from datetime import timedelta
from types import MappingProxyType

from wfcore.effects import CallHandler, CallWebhook, SendMail, StartWorkflow
from wfcore.events import Failed, Succeeded
from wfcore.repeats import verdict_of_status, with_verdict
from wfcore.values import Value
from wfcore.values.json_text import to_json

# A cookie is a credential, and the others only describe the transport.
_NOT_KEPT = frozenset(
    ["set-cookie", "connection", "keep-alive", "transfer-encoding", "content-encoding", "content-length"]
)


def is_success(status: int, accept: tuple[int, ...]) -> bool:
    return 200 <= status < 300 or status in accept


def refusal_text(status: int, response: Value | bytes) -> str:
    if isinstance(response, bytes):
        # Not as base64, in which masking would not recognise a secret.
        binary = b"\0" in response
        response = f"({len(response):,} bytes)" if binary else response.decode(errors="backslashreplace")
    body = "" if response is None else response if isinstance(response, str) else to_json(response)
    return f"HTTP {status}: {body}" if body.strip() else f"HTTP {status}"


def judge_reply(
    call: CallWebhook,
    status: int,
    response: Value | bytes,
    retry_after: timedelta | None = None,
    headers: Mapping[str, str] = MappingProxyType({}),
) -> Succeeded | Failed:
    """The outcome of a complete reply, whose body is `response`: parsed JSON, text, or bytes that are no text."""
    if is_success(status, call.accept):
        outputs = {f"{call.task}_status": status, f"{call.task}_response": response}
        lowered = ((name.lower(), value) for name, value in headers.items())
        outputs[f"{call.task}_headers"] = {name: value for name, value in lowered if name not in _NOT_KEPT}
        if isinstance(response, bytes):
            encoded = b64encode(response).decode()
            outputs |= {f"{call.task}_response": encoded, f"{call.task}_encoding": "base64"}
        return Succeeded(call.id, outputs, f"HTTP {status}")
    failure = Failed(call.id, refusal_text(status, response), str(status), retry_after=retry_after)
    return with_verdict(failure, verdict_of_status(status, call.method))


def handler_returned(call: CallHandler, value: Value, message: str = "") -> Succeeded:
    """An object's members are the outputs, and any other value but null is `<id>_result`."""
    if call.whole or type(value) is not dict:
        value = {} if value is None else {f"{call.task}_result": value}
    return Succeeded(call.id, value, message)


def mail_taken(mail: SendMail, message_id: str, refused: list[str], message: str) -> Succeeded:
    return Succeeded(
        mail.id, {f"{mail.task}_message_id": message_id, f"{mail.task}_refused": refused}, message
    )


def workflow_started(start: StartWorkflow, instance_id: str) -> Succeeded:
    return Succeeded(
        start.id, {f"{start.task}_instance": instance_id}, f"Started {start.workflow} {instance_id}"
    )

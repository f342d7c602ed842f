"""A scripted success as the target would have given it, for both simulators."""

from collections.abc import Callable

from wfcore.effects import Action, CallWebhook, SendMail, StartWorkflow
from wfcore.events import Failed, Outcome, Succeeded
from wfcore.replies import judge_reply, mail_taken, workflow_started
from wfcore.state import Status
from wfcore.testing.scripts import Scripted, succeeds
from wfcore.values import Value, copy_of


def answer(
    action: Action, scripted: Outcome, message_id: str = "", mask: Callable[[Value], Value] = copy_of
) -> Outcome:
    """Judges `<id>_status` among the outputs as a real status, and adds the outputs that the script left out."""
    if not isinstance(scripted, Succeeded):
        return scripted
    task, given = action.task, dict(scripted.outputs)
    real: Outcome = scripted
    if isinstance(action, CallWebhook):
        status = int(str(given.pop(f"{task}_status", 200)))
        response, headers = (mask(given.pop(f"{task}_{each}", None)) for each in ("response", "headers"))
        real = judge_reply(action, status, response, headers=headers or {})
    elif isinstance(action, SendMail):
        status, text = int(str(given.pop(f"{task}_status", 250))), given.pop(f"{task}_response", None)
        if status >= 300:
            return Failed(action.id, f"SMTP {status}: {text}" if text else f"SMTP {status}", str(status))
        message_id = message_id or f"<{action.idempotency_key}@simulated.invalid>"
        real = mail_taken(action, message_id, [], f"SMTP {status}")
    elif isinstance(action, StartWorkflow):
        real = started(action)
        if action.wait:
            given = {f"{task}_status": Status.COMPLETED.value, f"{task}_result": None} | given
    if not isinstance(real, Succeeded):
        return real
    return Succeeded(action.id, {**real.outputs, **given}, scripted.message or real.message)


def started(action: StartWorkflow) -> Succeeded:
    return workflow_started(action, action.idempotency_key[:24])


def replied(task: str, status: int, body: object) -> Scripted:
    return succeeds({f"{task}_status": status, f"{task}_response": body})

"""Effects as the interpreter would make them, for testing performers alone."""

from datetime import timedelta

from wfcore.effects import CallHandler, CallWebhook, SendMail
from wfcore_adapters.performers.handler_api import Step

STEP = Step("i1", "order", "shopOrder:7", {}, "t", 1, "key-1")


def _attempt(timeout=20):
    return "a1", "t", (), 1, "key-1", timedelta(seconds=timeout), None


def handler_call(params, offered=None):
    return CallHandler(*_attempt(), "h", params, offered or {})


def webhook_call(url, timeout=20, **changes):
    usual = {"method": "POST", "base": None, "guarded": False, "headers": (), "body": "{}", "sign": None}
    return CallWebhook(*_attempt(timeout), url=url, **{**usual, "accept": (), **changes})


def mail_call(timeout=20, **changes):
    usual = {"sender": None, "to": ("ann@example.org",), "subject": "Hello", "body": "Text", "html": None}
    empty = dict.fromkeys(["cc", "bcc", "reply_to", "attachments"], ())
    return SendMail(*_attempt(timeout), **{**usual, **empty, **changes})

"""`email`: a mail, with attachments that handlers make when it is sent."""

from datetime import datetime
from types import MappingProxyType
from typing import TypeAlias, TypedDict, cast

from attrs import frozen

from wfcore.checking import handlers, types
from wfcore.checking.flow import Flow
from wfcore.checking.needs import Need, only
from wfcore.definition import Named
from wfcore.effects import Attachment, SendMail
from wfcore.expressions import (
    ExpressionError,
    Scopes,
    Template,
    render_addresses,
    render_html,
    render_line,
    render_text,
)
from wfcore.parsing import NAMED_TEXT, TEXT, Element, Reader, reads, shape
from wfcore.tasks.action import ACTION, ActionTask, EffectHead
from wfcore.tasks.base import evaluate_all, stored_rows
from wfcore.values import Variables
from wfcore.values.times import ANY_TIME

_RECIPIENTS = ("to", "cc", "bcc")
_ADDRESS_TAGS = ("from", *_RECIPIENTS, "reply_to")
_ADDRESS = Need(name="a mail address", takes=types.TEXTS | types.NULLS)
_ADDRESSES = Need(
    name="a mail address or a list of them", takes=_ADDRESS.takes | types.LISTS, element=_ADDRESS
)
_Addresses = TypedDict(
    "_Addresses",
    {"from": list[str], "to": list[str], "cc": list[str], "bcc": list[str], "reply_to": list[str]},
)


class MailRequest(_Addresses):
    subject: str
    body: str | None
    html: str | None
    attachments: list[tuple[str, str, Variables]]


_File: TypeAlias = tuple[Template | None, str, Named]
"""An attachment's name, handler and params."""


def _addresses(reader: Reader, element: Element) -> Named:
    """By their element's tag."""
    if not any(child.text.strip() for tag in _RECIPIENTS for child in element.all(tag)):
        reader.problem(element, "a mail needs an address in <to>, <cc> or <bcc>")
    found = [(child, reader.template(child)) for tag in _ADDRESS_TAGS for child in element.all(tag)]
    for child, template in found:
        try:
            if template.constant:
                render_addresses(template, (), ANY_TIME)
        except ExpressionError as error:
            reader.problem(child, f"<{child.tag}>: {error}")
    return tuple((child.tag, template) for child, template in found)


def _attachments(reader: Reader, element: Element) -> tuple[_File, ...]:
    return tuple(
        (
            reader.attribute_template(child, "name"),
            reader.uses_handler(child, "handler"),
            reader.params(child),
        )
        for child in element.all("attachment")
    )


@frozen(kw_only=True)
class EmailTask(ActionTask[MailRequest]):
    type = "email"
    output_types = MappingProxyType({"message_id": types.TEXT, "refused": types.list_of(types.TEXT)})
    output_suffixes = tuple(output_types)
    shape = ACTION.extended(
        from_=("?", TEXT),
        to=("*", TEXT),
        cc=("*", TEXT),
        bcc=("*", TEXT),
        reply_to=("*", TEXT),
        subject=("?", TEXT),
        body=("?", TEXT),
        html=("?", TEXT),
        attachment=("*", shape("name handler", param=("*", NAMED_TEXT))),
    )

    addresses: Named = reads(_addresses)
    subject: Template | None = reads(Reader.child_template, "subject")
    body: Template | None = reads(Reader.child_template, "body")
    html: Template | None = reads(Reader.child_template, "html")
    attachments: tuple[_File, ...] = reads(_attachments)

    def trace_request(self, flow: Flow) -> None:
        for tag, template in self.addresses:
            if template.lone:
                flow.require(template, _ADDRESSES, f"<{tag}>")
            else:  # Between commas, null stands for no recipient.
                flow.value(template, refuses_null=not {",", ";"} & set(template.source))
        for text in (self.subject, self.body, self.html, *(name for name, _, _ in self.attachments)):
            flow.value(text, refuses_null=True)
        for _, handler, params in self.attachments:
            handlers.trace_params(flow, handler, params)
            made = handlers.result_of(flow, handler)
            flow.site(self.at).fit(
                made, only("bytes or text", types.TEXTS), f"the result of {handler!r}", "a file"
            )

    def render(self, scopes: Scopes, now: datetime) -> MailRequest:
        found: dict[str, list[str]] = {tag: [] for tag in _ADDRESS_TAGS}
        for tag, template in self.addresses:
            found[tag] += render_addresses(template, scopes, now)
        if not any(found[tag] for tag in _RECIPIENTS):
            raise ExpressionError("the mail has no recipient: <to>, <cc> and <bcc> are all empty")
        if len(found["from"]) > 1:
            raise ExpressionError("<from> must be one address")
        return {
            **cast(_Addresses, found),
            "subject": render_line(self.subject, scopes, now) if self.subject else "",
            "body": render_text(self.body, scopes, now) if self.body else None,
            "html": render_html(self.html, scopes, now) if self.html else None,
            "attachments": stored_rows(
                (render_line(name, scopes, now), handler, evaluate_all(params, scopes, now))
                for name, handler, params in self.attachments
                if name
            ),
        }

    def effect(self, head: EffectHead, request: MailRequest) -> SendMail:
        return SendMail(
            *head,
            sender=next(iter(request["from"]), None),
            to=tuple(request["to"]),
            cc=tuple(request["cc"]),
            bcc=tuple(request["bcc"]),
            reply_to=tuple(request["reply_to"]),
            subject=request["subject"],
            body=request["body"],
            html=request["html"],
            attachments=tuple(Attachment(*attachment) for attachment in request["attachments"]),
        )

"""`webhook`: an HTTP request."""

import re
from collections.abc import Mapping
from datetime import datetime
from types import MappingProxyType
from typing import TypedDict

from attrs import evolve, frozen

from wfcore.checking import types
from wfcore.checking.flow import Flow
from wfcore.definition import Named
from wfcore.effects import CallWebhook, Header
from wfcore.events import Failed, Outcome, Succeeded
from wfcore.expressions import ExpressionError, Scopes, Template, render_body, render_line, render_url
from wfcore.expressions.body import check_content_type, fields_as_body, fields_as_query
from wfcore.expressions.budget import Meter
from wfcore.interpreter.run import Run
from wfcore.parsing import NAMED_TEXT, TEXT, Element, Reader, reads, text_shape
from wfcore.repeats import verdict_of_status, with_verdict
from wfcore.replies import is_success
from wfcore.replies.outcomes import refusal_text
from wfcore.tasks.action import ACTION, ActionTask, EffectHead
from wfcore.tasks.base import evaluate_all, stored_rows
from wfcore.tasks.doubts import read_idempotent
from wfcore.values.content_types import FORM, media_type
from wfcore.values.times import ANY_TIME

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_ONLY_READING = ("GET", "HEAD")
_STATUS = re.compile("[1-5][0-9][0-9]")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class WebhookRequest(TypedDict):
    url: str
    guarded: bool
    headers: list[tuple[str, str, str | None]]
    body: str | None


def _method(element: Element) -> str:
    return method.text.strip().upper() if (method := element.one("method")) else "POST"


def _idempotent(reader: Reader, element: Element) -> bool:
    return read_idempotent(reader, element, harmless=_method(element) in _ONLY_READING)


def _headers(reader: Reader, element: Element) -> tuple[tuple[str, Template, str | None], ...]:
    """Each one's name, value and secret."""
    return tuple(
        (
            reader.value(each, "name", _header_name) or "",
            reader.template(each),
            reader.setting(each, "secret"),
        )
        for each in element.all("header")
    )


def _fields(reader: Reader, element: Element) -> Named:
    return tuple((each.get("name"), reader.template(each)) for each in reader.distinct(element, "field"))


def _header_name(text: str) -> str:
    if not _HEADER_NAME.fullmatch(text):
        raise ValueError(f"{text!r:.80} is not a header name such as X-Request-Id")
    return text


def _statuses(text: str) -> tuple[int, ...]:
    statuses = text.replace(",", " ").split()
    if not all(map(_STATUS.fullmatch, statuses)):
        raise ValueError(f"{text!r:.80} is not a list of HTTP statuses such as 404,409")
    return tuple(map(int, statuses))


@frozen(kw_only=True)
class WebhookTask(ActionTask[WebhookRequest]):
    type = "webhook"
    output_types = MappingProxyType(
        {
            "status": types.INTEGER,
            "response": types.ANY,
            "encoding": types.TEXT | types.MISSING,
            "headers": types.record({}, types.TEXT),
        }
    )
    output_suffixes = tuple(output_types)
    shape = ACTION.extended(
        "sign? accept?",
        url=("", text_shape("base?")),
        method=("?", TEXT),
        header=("*", text_shape("name secret?")),
        field=("*", NAMED_TEXT),
        body=("?", TEXT),
    )

    idempotent: bool = reads(_idempotent)
    method: str = reads(lambda _, element: _method(element))
    base: str | None = reads(lambda reader, element: reader.setting(element.one_or_empty("url"), "base"))
    url: Template = reads(lambda reader, element: reader.template(element.one_or_empty("url")))
    headers: tuple[tuple[str, Template, str | None], ...] = reads(_headers)
    fields: Named = reads(_fields)
    body: Template | None = reads(Reader.child_template, "body")
    sign: str | None = reads(Reader.setting, "sign")
    accept: tuple[int, ...] = reads(lambda reader, element: reader.value(element, "accept", _statuses) or ())

    def check_form(self, element: Element, reader: Reader) -> None:
        if (method := element.one("method")) and self.method not in _METHODS:
            known = f"{', '.join(_METHODS)}{reader.hint(self.method, _METHODS)}"
            reader.problem(method, f"<method>: {method.text.strip()!r:.80} is not one of {known}")
        if self.fields and self.body:
            reader.problem(element, "a webhook has either <field>s or a <body>, not both")
        if (url := element.one("url")) and self.url.constant == url.text.strip():
            try:
                render_url(self.url, (), ANY_TIME, has_base="base" in url.attributes)
            except ExpressionError as error:
                reader.problem(url, f"<url>: {error}")
        try:
            self._check_fixed_body()
        except ExpressionError as error:
            reader.problem_unless_stored(element, str(error))

    def _content_type(self) -> Template | None:
        """As declared for its body. None if it declares none, or has no body."""
        if not (self.body or (self.fields and self.method not in _ONLY_READING)):
            return None
        return next((value for name, value, _ in self.headers if name.lower() == "content-type"), None)

    def _check_fixed_body(self) -> None:
        template = self._content_type()
        declared = template.constant if template else None
        if template and declared is None:
            return
        if declared is not None:
            check_content_type(declared, for_fields=bool(self.fields))
        if self.body and self.body.constant is not None:
            render_body(self.body, (), ANY_TIME, declared)
        elif self.fields and declared:
            fixed = {name: value.constant or "" for name, value in self.fields}
            fields_as_body(Meter(None, self.url.bounds), fixed, declared)

    def trace_request(self, flow: Flow) -> None:
        for template in (self.url, *(value for _, value, _ in self.headers)):
            flow.value(template, refuses_null=True)
        declared = self._content_type()
        is_form = declared is not None and media_type(declared.constant or "") == FORM
        for _, template in self.fields:
            flow.value(template, refuses_null=is_form or self.only_reads)
        flow.value(self.body, refuses_null=is_form)

    def render(self, scopes: Scopes, now: datetime) -> WebhookRequest:
        url, guarded = render_url(self.url, scopes, now, has_base=self.base is not None)
        headers = [(name, render_line(value, scopes, now), secret) for name, value, secret in self.headers]
        declared = next((value for name, value, _ in headers if name.lower() == "content-type"), None)
        if declared is not None and (template := self._content_type()) and template.constant is None:
            check_content_type(declared, for_fields=bool(self.fields))
        body = content_type = None
        if self.fields:
            in_query = self.method in _ONLY_READING
            meter = Meter(now, self.url.bounds, refuses_null=in_query or media_type(declared or "") == FORM)
            if meter.refuses_null:
                fields = {name: template.value_within(meter, scopes) for name, template in self.fields}
            else:
                fields = evaluate_all(self.fields, scopes, now)
            if in_query:
                url = fields_as_query(meter, fields, url)
            else:
                body, content_type = fields_as_body(meter, fields, declared)
        elif self.body:
            body, content_type = render_body(self.body, scopes, now, declared)
        if content_type and declared is None:
            headers.append(("Content-Type", content_type, None))
        return {"url": url, "guarded": guarded, "headers": stored_rows(headers), "body": body}

    def effect(self, head: EffectHead, request: WebhookRequest) -> CallWebhook:
        headers = tuple(Header(*header) for header in request["headers"])
        url, guarded, body = request["url"], request["guarded"], request["body"]
        return CallWebhook(*head, self.method, self.base, url, guarded, headers, body, self.sign, self.accept)

    def judge(self, run: Run, outcome: Outcome) -> Outcome:
        if isinstance(outcome, Succeeded) and (status := self._status(outcome)) is not None:
            if is_success(status, self.accept):
                return self._with_needed_headers(run, outcome) if self.sensitive else outcome
            outcome = Failed(
                outcome.id, refusal_text(status, outcome.outputs.get(f"{self.id}_response")), str(status)
            )
        if isinstance(outcome, Failed) and not outcome.unknown and _STATUS.fullmatch(outcome.code):
            return with_verdict(outcome, verdict_of_status(int(outcome.code), self.method))
        return outcome

    def _with_needed_headers(self, run: Run, outcome: Succeeded) -> Succeeded:
        """Every value becomes a secret, and a rate limit of 500 must not mask that number everywhere."""
        name, source = f"{self.id}_headers", run.definition.source
        if not isinstance(headers := outcome.outputs.get(name), Mapping):
            return outcome
        named = {key: value for key, value in headers.items() if str(key).encode(errors="replace") in source}
        return evolve(outcome, outputs={**outcome.outputs, name: named})

    @property
    def only_reads(self) -> bool:
        return self.method in _ONLY_READING

    def target(self) -> object:
        return self.method, self.base

    def only_accepted(self, outcome: Succeeded) -> bool:
        return self._status(outcome) == 202

    def _status(self, outcome: Succeeded) -> int | None:
        status = outcome.outputs.get(f"{self.id}_status") if isinstance(outcome.outputs, Mapping) else None
        return status if isinstance(status, int) else None

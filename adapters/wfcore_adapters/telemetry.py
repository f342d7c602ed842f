"""OpenTelemetry spans and metrics. The engine imports this only once the host has imported OpenTelemetry."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter

from attrs import evolve
from opentelemetry import metrics, trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from wfcore import (
    Action,
    CallHandler,
    CallWebhook,
    Failed,
    Header,
    Kind,
    Lost,
    Outcome,
    Postponed,
    Record,
    SendMail,
    State,
)
from wfcore.values.masking import Masker, shorten

# Not the host's propagators, which would also send its baggage to strangers.
_W3C = TraceContextTextMapPropagator()
# The SDK's default buckets suit milliseconds. These are the ones for HTTP, and more for long handlers.
_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 30, 60, 300, 900, 3600)


def trace_headers() -> dict[str, str]:
    """Those of W3C Trace Context for the current span, and none without one."""
    headers: dict[str, str] = {}
    _W3C.inject(headers)
    return headers


class Telemetry:
    """A provider that is None is the process's global one."""

    def __init__(self, tracers: trace.TracerProvider | None, meters: metrics.MeterProvider | None) -> None:
        self._tracer = trace.get_tracer("wfcore", tracer_provider=tracers)
        meter = metrics.get_meter("wfcore", meter_provider=meters)
        self._durations = meter.create_histogram(
            "wfcore.action.duration",
            "s",
            "How long actions took",
            explicit_bucket_boundaries_advisory=_BUCKETS,
        )
        self._started = meter.create_counter("wfcore.instances.started", "{instance}", "Instances started")
        self._finished = meter.create_counter("wfcore.instances.finished", "{instance}", "Instances finished")
        self._errors = meter.create_counter("wfcore.errors", "{error}", "Failed attempts, caught or not")
        self._set_aside = meter.create_counter("wfcore.dead_letters", "{instance}", "Instances set aside")

    @contextmanager
    def action(
        self,
        workflow: str,
        instance_id: str,
        action: Action,
        started_in: str | None,
        find_masker: Callable[[], Masker | None],
    ) -> Iterator[Callable[[Outcome], Outcome]]:
        """The span is current inside. Pass the outcome through what this yields. Without a masker, it has no text.

        `started_in` is a traceparent. It is linked, and no parent: an instance may outlive its request by months.
        """
        place = {"wfcore.workflow": workflow, "wfcore.task": action.task}
        attributes: dict[str, str | int] = {
            **place,
            "wfcore.instance_id": instance_id,
            "wfcore.attempt": action.attempt,
        }
        if action.item:
            attributes["wfcore.item"] = action.label
        if isinstance(action, CallHandler):
            attributes["wfcore.handler"] = action.handler

        def ended(outcome: Outcome) -> Outcome:
            result = {"wfcore.outcome": _name_of(outcome)}
            span.set_attributes(result)
            self._durations.record(perf_counter() - began, place | result)
            if isinstance(outcome, Failed | Lost):
                if hide := find_masker():
                    span.set_attribute("error.type", _exportable(hide.code(outcome.code)))
                span.set_status(
                    trace.StatusCode.ERROR, _exportable(hide.text(outcome.message)) if hide else None
                )
            return outcome

        began = perf_counter()
        with self._tracer.start_as_current_span(
            f"{workflow}/{action.task}",
            kind=trace.SpanKind.CLIENT
            if isinstance(action, CallWebhook | SendMail)
            else trace.SpanKind.INTERNAL,
            attributes=attributes,
            links=_links_to(started_in),
            record_exception=False,  # Its text is not masked.
            set_status_on_exception=False,
        ) as span:
            yield ended

    def traced(self, call: CallWebhook) -> CallWebhook:
        """With the headers of the current span, unless the workflow sets its own."""
        headers = trace_headers()
        if any(header.name.lower() in headers for header in call.headers):
            return call
        return evolve(call, headers=(*call.headers, *(Header(*each) for each in headers.items())))

    def count(self, state: State, records: list[Record]) -> None:
        workflow = {"wfcore.workflow": state.workflow}
        for record in records:
            if record.kind is Kind.INSTANCE_STARTED:
                self._started.add(1, workflow)
            elif record.kind is Kind.INSTANCE_FINISHED:
                self._finished.add(1, workflow | {"wfcore.status": state.status.value})
            elif record.kind is Kind.FAILED:
                self._errors.add(1, workflow)

    def count_dead_letter(self) -> None:
        self._set_aside.add(1)


def _links_to(traceparent: str | None) -> list[trace.Link]:
    span = trace.get_current_span(_W3C.extract({"traceparent": traceparent or ""}, Context()))
    return [trace.Link(context)] if (context := span.get_span_context()).is_valid else []


def _name_of(outcome: Outcome) -> str:
    if isinstance(outcome, Failed | Lost):
        return "unknown" if isinstance(outcome, Lost) or outcome.unknown else "failed"
    return "postponed" if isinstance(outcome, Postponed) else "succeeded"


def _exportable(text: str) -> str:
    """An exporter drops its whole batch over one lone surrogate."""
    return shorten(text).encode(errors="backslashreplace").decode()

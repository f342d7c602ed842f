import asyncio
import subprocess
import sys

import pytest
from opentelemetry import trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from standardwebhooks import Webhook

from support.engines import call, everything_stored, raising
from support.servers import ScriptedHttp, reply
from wfcore_adapters.performers.handler_api import Fail
from wfcore_adapters.testing import SimulatedEngine


@pytest.fixture
def spans():
    return InMemorySpanExporter()


@pytest.fixture
def tracers(spans):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(spans))
    return provider


def test_each_action_has_a_span_that_is_current_in_its_handler(make, tracers, spans):
    current = []

    def work():
        current.append(trace.get_current_span().get_span_context())

    async def awaiting():
        work()

    handlers = {"work": work, "awaiting": awaiting}
    engine = make(call(), call("b", handler="awaiting"), handlers=handlers, tracer_provider=tracers)
    started = engine.start("w")
    engine.run_due()
    first, second = sorted(spans.get_finished_spans(), key=lambda span: span.name)
    assert (current, first.name, second.parent) == ([first.context, second.context], "w/a", None)
    assert dict(first.attributes) == {
        "wfcore.instance_id": started,
        "wfcore.workflow": "w",
        "wfcore.task": "a",
        "wfcore.handler": "work",
        "wfcore.attempt": 1,
        "wfcore.outcome": "succeeded",
    }


@pytest.mark.parametrize("is_async", [False, True])
def test_spans_link_to_the_request_that_started_the_instance_or_its_parent(tracers, spans, is_async):
    flows = ['<task type="start" id="parent" workflow="child"/>', call("child")]
    web = SimulatedEngine(flows, {"work": lambda: None})  # It has no provider of its own.
    with tracers.get_tracer("web").start_as_current_span("POST /orders") as request:
        traced = asyncio.run(web.aio.start("parent")) if is_async else web.start("parent")
    untraced = web.start("parent")
    SimulatedEngine(flows, {"work": lambda: None}, store=web.store, tracer_provider=tracers).run_due()
    links = {
        span.attributes["wfcore.instance_id"]: [
            (link.context.trace_id, link.context.span_id) for link in span.links
        ]
        for span in spans.get_finished_spans()[1:]
    }
    children = {each.actor.removeprefix("instance:"): each.id for each in web.instances(workflow="child")}
    link = [(request.context.trace_id, request.context.span_id)]
    assert links == {traced: link, children[traced]: link, untraced: [], children[untraced]: []}


def test_each_attempt_of_a_webhook_carries_its_own_span_outside_the_signature(make, tracers, spans):
    hook = """<task type="try_catch" id="t"><try><task type="webhook" id="a" idempotent="true" sign="KEY">
      <url base="URL">/a</url><field name="n">1</field></task></try><retry max="1" backoff="0"/></task>
      <task type="webhook" id="b"><url base="URL">/b</url><header name="TraceParent">mine</header></task>"""
    key = "whsec_" + "c2VjcmV0" * 4
    with ScriptedHttp(reply(504), reply()) as server:
        engine = make(hook, settings={"URL": server.url, "KEY": key}, tracer_provider=tracers)
        engine.start("w")
        engine.run_due()
    *attempts, own = server.requests
    assert (len(attempts), own.headers["traceparent"]) == (2, "mine")
    for request, span in zip(attempts, spans.get_finished_spans(), strict=False):
        ids = [f"{span.context.trace_id:032x}", f"{span.context.span_id:016x}"]
        assert (request.headers["traceparent"].split("-")[1:3], span.kind) == (ids, trace.SpanKind.CLIENT)
        assert Webhook(key).verify(request.body, dict(request.headers)) == {"n": "1"}
        assert ids[0] not in everything_stored(engine)
    assert len({request.headers["idempotency-key"] for request in attempts}) == 1


def test_durations_are_in_seconds(make, monkeypatch):
    monkeypatch.setattr("wfcore_adapters.telemetry.perf_counter", iter([10, 10.25]).__next__)
    reader = InMemoryMetricReader()
    engine = make(call(), work=lambda: None, meter_provider=MeterProvider([reader], shutdown_on_exit=False))
    engine.start("w")
    engine.run_due()
    metrics = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    [metric] = [each for each in metrics if each.name == "wfcore.action.duration"]
    [point] = metric.data.data_points
    assert (metric.unit, point.sum, point.explicit_bounds[point.bucket_counts.index(1)]) == ("s", 0.25, 0.25)


def test_a_spans_error_is_masked(make, tracers, spans):
    work = raising(Fail("s3cr3t and mailpass \ud800", code="s3cr3t", unknown=True))
    options = {"tracer_provider": tracers, "smtp": "smtp://user:mailpass@127.0.0.1"}
    engine = make('<input name="pin" sensitive="true"/>', call(), work=work, **options)
    engine.start("w", {"pin": "s3cr3t"})
    engine.run_due()
    [span] = spans.get_finished_spans()
    assert (span.status.is_ok, span.status.description, span.events) == (False, "*** and *** \\ud800", ())
    assert (span.attributes["error.type"], span.attributes["wfcore.outcome"]) == ("***", "unknown")


def test_metrics(make):
    reader = InMemoryMetricReader()
    engine = make(
        call(n="n"), work=lambda n: 1 // n, meter_provider=MeterProvider([reader], shutdown_on_exit=False)
    )
    engine.start_many("w", [{"n": 1}, {"n": 1}, {"n": 0}])
    engine.run_due()
    assert {
        (metric.name, *point.attributes.values()): getattr(point, "value", None) or point.count
        for metric in reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
        for point in metric.data.data_points
    } == {
        ("wfcore.instances.started", "w"): 3,
        ("wfcore.instances.finished", "w", "completed"): 2,
        ("wfcore.errors", "w"): 1,
        ("wfcore.action.duration", "w", "a", "succeeded"): 2,
        ("wfcore.action.duration", "w", "a", "failed"): 1,
    }


SCRIPT = """
import sys
from wfcore_adapters import Engine

engine = Engine("sqlite:///:memory:", workflows=sys.argv[1], handlers={"work": lambda: None})
def run():
    engine.start("a")
    engine.run_due()
run()
assert "opentelemetry" not in sys.modules
from opentelemetry import metrics, trace
from opentelemetry.sdk.trace import TracerProvider, export
run()
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter(formatter=lambda s: s.name)))
run()
"""


def test_nothing_is_imported_until_the_host_sets_a_provider():
    done = subprocess.run([sys.executable, "-c", SCRIPT, call()], capture_output=True, text=True)
    assert (done.stderr, done.stdout) == ("", "a/a")

"""OpenTelemetry's Python SDK sends spans, metrics and logs to the server."""

import re
import socket

import psycopg
import pytest
from conftest import PASSWORD
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor

RESOURCE = Resource({"service.name": "shop"})


@pytest.fixture
def query(serve, monkeypatch):
    """Sets the SDK's variables as the manual does, and gives a function that runs SQL."""
    with socket.create_server(("127.0.0.1", 0)) as vacant:
        http = vacant.getsockname()[1]
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{http}")
    headers = f"authorization=Bearer%20{PASSWORD},tine-feed=shop"
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", headers)
    with serve("--pg", "0", "--http", str(http), TINE_PASSWORD=PASSWORD) as line:
        port = re.search(r":(\d+)/", line)[1]
        url = f"postgresql://tine:{PASSWORD}@127.0.0.1:{port}/tine"
        with psycopg.connect(url, autocommit=True) as connection:
            yield lambda text: connection.execute(text).fetchall()
            connection.execute("DROP FEED IF EXISTS shop")


def check_out(processor, times):
    provider = TracerProvider(resource=RESOURCE)
    provider.add_span_processor(processor)
    tracer = provider.get_tracer("till")
    for number in range(times):
        with tracer.start_as_current_span("checkout", attributes={"items": number}) as span:
            span.add_event("scanned")
            with tracer.start_as_current_span("pay"):
                pass
    provider.shutdown()


@pytest.mark.parametrize(
    ("processor", "compression", "times"),
    [(SimpleSpanProcessor, None, 5), (BatchSpanProcessor, Compression.Gzip, 900)],
)
def test_spans_keep_their_parents_events_and_attributes(query, processor, compression, times):
    check_out(processor(OTLPSpanExporter(compression=compression)), times)
    assert query("SELECT type_space, live FROM feeds WHERE feed = 'shop'") == [("otlp", True)]
    assert query("SELECT count(*) FROM events WHERE feed = 'shop'") == [(times,)]
    pairs = """
        WITH spans AS (SELECT * FROM intervals WHERE feed = 'shop')
        SELECT a.thread, a.name, b.name, count(*), sum((a.args ->> 'items')::int)::int
        FROM spans a JOIN spans b ON b.parent_id = a.id GROUP BY 1, 2, 3"""
    assert query(pairs) == [("shop", "checkout", "pay", times, sum(range(times)))]


def test_metrics_and_logs(query):
    meters = MeterProvider([PeriodicExportingMetricReader(OTLPMetricExporter())], RESOURCE)
    meters.get_meter("till").create_counter("orders").add(3, {"region": "north"})
    meters.shutdown()
    logs = LoggerProvider(RESOURCE)
    logs.add_log_record_processor(SimpleLogRecordProcessor(OTLPLogExporter()))
    logs.get_logger("till").emit(body="out of paper")
    logs.shutdown()
    samples = query("SELECT DISTINCT thread, value FROM samples WHERE feed = 'shop'")
    assert samples == [("orders region=north", 3.0)]
    assert query("SELECT args ->> 'body' FROM events WHERE feed = 'shop'") == [("out of paper",)]


def test_a_wrong_password_stores_nothing(query):
    exporter = OTLPSpanExporter(headers={"authorization": "Bearer guess"})
    check_out(SimpleSpanProcessor(exporter), 1)
    assert query("SELECT feed FROM feeds WHERE feed IN ('shop', 'otlp')") == []

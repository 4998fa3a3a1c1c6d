"""The installed command against real Jaeger, directly and through the real Collector."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otelbridge.export.batch import Batch
from otelbridge.export.exporter import Receipt
from tests.export.batches import batch_of, send
from tests.real.servers import ROOT, show_trace
from tests.receivers import PROTOCOLS, parse_json, spans_of

CORPUS = ROOT.parent / "shared" / "corpus"
INPUTS = ["sample", *(["claude-code", "codex", "treeship"] if CORPUS.is_dir() else [])]


@pytest.fixture(scope="module")
def replay(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")

    def run(*arguments, status=0):
        command = [Path(sys.executable).with_name("otelbridge"), "replay", *arguments]
        done = subprocess.run(command, env={"HOME": str(home)}, capture_output=True, encoding="utf-8")
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture(scope="module", params=INPUTS)
def sessions(request, replay):
    """The arguments that name some sessions, and the traces that they give in a file."""
    arguments = ["--sample"] if request.param == "sample" else corpus_entries(request.param)
    return arguments, traces_in(replay(*arguments, "--output", "-").stdout)


@pytest.fixture
def sample(replay, jaeger):
    """The sample's trace id and spans, once Jaeger has them."""
    [(trace_id, spans)] = traces_in(replay("--sample", "--output", "-").stdout).items()
    replay("--sample", "--endpoint", jaeger.endpoint())
    jaeger.trace(trace_id, len(spans))
    return trace_id, spans


def corpus_entries(agent):
    cases = {
        file.parent: json.loads(file.read_text()) for file in sorted(CORPUS.glob(f"{agent}/*/expected.json"))
    }
    return [folder / case["entry"] for folder, case in cases.items() if "refused" not in case]


def plain(value):
    kind = value.WhichOneof("value")
    return (
        [plain(each) for each in value.array_value.values] if kind == "array_value" else getattr(value, kind)
    )


def traces_in(lines):
    """Trace id to span id to what Jaeger should show, in its unit of time: microseconds."""
    traces = {}
    for group in (group for line in lines.splitlines() for group in parse_json(line).resource_spans):
        [service] = [plain(pair.value) for pair in group.resource.attributes if pair.key == "service.name"]
        for span in (span for scope in group.scope_spans for span in scope.spans):
            spans = traces.setdefault(span.trace_id.hex(), {})
            assert span.span_id.hex() not in spans
            spans[span.span_id.hex()] = {
                "service": service,
                "name": span.name,
                "parents": [span.parent_span_id.hex()] if span.parent_span_id else [],
                "start": span.start_time_unix_nano // 1000,
                "duration": (span.end_time_unix_nano - span.start_time_unix_nano) // 1000,
                "failed": span.status.code == span.status.STATUS_CODE_ERROR,
                "events": Counter(event.name for event in span.events),
                "attributes": {pair.key: plain(pair.value) for pair in span.attributes},
                "event attributes": [
                    (p.key, plain(p.value)) for event in span.events for p in event.attributes
                ],
            }
    assert traces
    return traces


def assert_same_span(shown, processes, expected):
    tags = {tag["key"]: tag["value"] for tag in shown["tags"]}
    fields = [field for log in shown["logs"] for field in log["fields"]]
    assert expected == expected | {
        "service": processes[shown["processID"]]["serviceName"],
        "name": shown["operationName"],
        "parents": [link["spanID"] for link in shown["references"] if link["refType"] == "CHILD_OF"],
        "start": shown["startTime"],
        "duration": shown["duration"],
        "failed": tags.get("error", False),
        "events": Counter(field["value"] for field in fields if field["key"] == "event"),
        # Jaeger gives an array as its JSON text.
        "attributes": {
            key: json.loads(tags[key]) if isinstance(value, list) else tags[key]
            for key, value in expected["attributes"].items()
        },
    }


@pytest.mark.parametrize("route", ["direct", "collector"])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_jaeger_shows_the_tree_that_a_file_gets(sessions, protocol, route, replay, jaeger, start_collector):
    arguments, traces = sessions
    entry = jaeger
    if route == "collector":
        entry = start_collector("collector.yaml", BACKEND_ENDPOINT=jaeger.endpoint("grpc"))
    replay(*arguments, "--endpoint", entry.endpoint(protocol), "--protocol", protocol)

    warned = []
    for trace_id, spans in traces.items():
        trace = jaeger.trace(trace_id, len(spans))
        assert sorted(shown["spanID"] for shown in trace["spans"]) == sorted(spans)
        assert not trace["warnings"]
        for shown in trace["spans"]:
            expected = spans[shown["spanID"]]
            assert_same_span(shown, trace["processes"], expected)
            may_outlive = expected["attributes"].get("otelbridge.outlives_parent")
            warned += [
                (expected["attributes"]["gen_ai.conversation.id"], expected["name"], warning)
                for warning in shown["warnings"] or ()
                if not (may_outlive and "clock skew" in warning)
            ]
    assert warned == []
    assert set().union(*map(jaeger.search, jaeger.services())) == set(traces)


@pytest.mark.parametrize(
    "key",
    [
        "otelbridge.file.written",
        "otelbridge.file.relative_path",
        "file.name",
        "otelbridge.session.short_id",
        "otelbridge.error.fingerprint",
    ],
)
def test_one_tag_search_finds_the_session(sample, jaeger, key):
    trace_id, spans = sample
    found = {
        (span["service"], value)
        for span in spans.values()
        for name, value in [*span["attributes"].items(), *span["event attributes"]]
        if name == key
    }
    assert found
    for service, value in found:
        assert jaeger.search(service, {key: value}) == {trace_id}
        assert jaeger.search(service, {key: f"{value}-other"}) == set()


def test_the_page_draws_every_span_and_marks_the_failed_ones(sample, page, tmp_path):
    trace_id, spans = sample
    rows = show_trace(page, trace_id, tmp_path / "sample.png")
    assert Counter(rows) == Counter(span["name"] for span in spans.values())
    marked = page.locator(".span-row:has(.SpanBarRow--errorIcon) .endpoint-name").all_text_contents()
    assert marked
    assert Counter(marked) == Counter(span["name"] for span in spans.values() if span["failed"])


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_batch_over_jaegers_own_limit_is_halved(jaeger, protocol, compression):
    count = 6 if protocol == "grpc" else 22
    receipt = send(
        None,
        batch_of(["x" * 2**20] * count),
        endpoint=jaeger.endpoint(protocol),
        protocol=protocol,
        environ={"OTEL_EXPORTER_OTLP_COMPRESSION": compression},
    )
    assert receipt == Receipt(count)
    assert len(jaeger.trace("ab" * 16, count)["spans"]) == count


def test_sending_to_jaegers_page_fails_and_names_the_right_ports(replay, jaeger):
    error = replay("--sample", "--endpoint", jaeger.url, status=1).stderr
    assert "web page" in error
    assert "4318" in error
    assert "Traceback" not in error


def test_jaeger_does_warn_of_a_misshapen_trace(jaeger):
    """Without this, a Jaeger that had stopped warning would pass the comparison above."""
    request = ExportTraceServiceRequest.FromString(batch_of(["root", "late", "orphan", "instant"]).payload)
    root, late, orphan, instant = spans_of(request)
    for span, start, end in ((root, 1, 9), (late, 8, 10), (orphan, 2, 3), (instant, 4, 4)):
        span.start_time_unix_nano, span.end_time_unix_nano = start * 10**9, end * 10**9
    late.parent_span_id = instant.parent_span_id = root.span_id
    orphan.parent_span_id = b"\xff" * 8
    send(None, Batch(request.SerializeToString(), 4), endpoint=jaeger.endpoint(), protocol="http/protobuf")
    shown = jaeger.trace(root.trace_id.hex(), 4)["spans"]
    assert {span["operationName"] for span in shown if span["warnings"]} == {"late", "orphan", "instant"}

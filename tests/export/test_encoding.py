from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2

from otelbridge.export.batch import MAX_BATCH_BYTES
from otelbridge.export.encoding import Batcher, encode_span, join
from otelbridge.spans.span import Link, SpanEvent
from tests.support import Received

TRACE, SPAN, PARENT = b"t" * 16, b"s" * 8, b"p" * 8
values = (
    st.text(max_size=300)
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False)
    | st.sampled_from([True, False, 0, 1, 0.0, 1.0])
    | st.lists(st.text(), max_size=3).map(tuple)
)
attributes = st.dictionaries(st.sampled_from(["a", "é", "k" * 200]), values)


def plain(value):
    if value.HasField("array_value"):
        return tuple(map(plain, value.array_value.values))
    return getattr(value, value.WhichOneof("value"))


def as_dict(pairs):
    return {pair.key: plain(pair.value) for pair in pairs}


def exactly(attributes):
    """1, 1.0 and True are equal, and their representations are not."""
    return {key: repr(value) for key, value in attributes.items()}


def batches(spans, resource=None):
    batcher = Batcher(resource or {})
    return [*batcher.add(map(encode_span, spans)), *batcher.flush()]


@settings(derandomize=True, max_examples=200)
@given(attributes, st.text(), st.none() | st.text())
def test_the_official_parser_reads_back_what_was_encoded(attributes, name, error):
    events, links = [SpanEvent("seen", 15, attributes)], [Link(TRACE, PARENT, "turn")]
    span = Received("model", name, attributes, 10, 20, TRACE, SPAN, PARENT, error, events, links)
    (batch,) = batches([span], attributes)
    (resource,) = ExportTraceServiceRequest.FromString(batch.payload).resource_spans
    (read,) = resource.scope_spans[0].spans
    for pairs in read.attributes, read.events[0].attributes, resource.resource.attributes:
        assert exactly(as_dict(pairs)) == exactly(attributes)
    assert (read.trace_id, read.span_id, read.parent_span_id, read.name) == (TRACE, SPAN, PARENT, name)
    assert (read.start_time_unix_nano, read.events[0].time_unix_nano, read.end_time_unix_nano) == (10, 15, 20)
    assert (read.kind, read.flags & 1) == (trace_pb2.Span.SPAN_KIND_CLIENT, 1)
    assert (read.status.code, read.status.message) == (0 if error is None else 2, error or "")
    assert (read.links[0].span_id, as_dict(read.links[0].attributes)) == (
        PARENT,
        {"otelbridge.link.relation": "turn"},
    )


@given(st.permutations([1, True, 1.0, 0, False, 0.0, -0.0, 2, 2.0]))
def test_equal_values_keep_their_own_types(numbers):
    (batch,) = batches([Received("tool", "", {"n": number}, 1, 2, TRACE, SPAN) for number in numbers])
    spans = ExportTraceServiceRequest.FromString(batch.payload).resource_spans[0].scope_spans[0].spans
    assert [repr(as_dict(span.attributes)["n"]) for span in spans] == list(map(repr, numbers))


def test_values_are_right_however_many_keys_and_lengths_have_come_before():
    many = [{"text": "x" * n, "count": 2 ** (n % 63) - n % 2, f"key {n}": ("x",)} for n in range(1200)]
    (batch,) = batches([Received("tool", "", attributes, 1, 2, TRACE, SPAN) for attributes in many])
    spans = ExportTraceServiceRequest.FromString(batch.payload).resource_spans[0].scope_spans[0].spans
    assert [as_dict(span.attributes) for span in spans] == many


def test_batches_are_bounded_in_bytes_and_join_into_one_request():
    made = batches([Received("tool", "x" * 30_000, {}, 1, 2, TRACE, SPAN)] * 100)
    assert len(made) == 4 and max(len(batch.payload) for batch in made) <= MAX_BATCH_BYTES
    joined = join(made)
    request = ExportTraceServiceRequest.FromString(joined.payload)
    assert (
        joined.items == sum(len(resource.scope_spans[0].spans) for resource in request.resource_spans) == 100
    )

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otelbridge.formats import format_named, reader
from otelbridge.formats.base import Context, Header
from otelbridge.formats.repair import repair

TORN = json.dumps(
    {
        "first": None,
        "text": 'say "{\\"x\\": 1}" é\n',
        "list": [{"type": "inner"}, 12.5],
        "last": {"type": "inner"},
    }
).encode()
WHOLE = {"first": 1, "type": "whole"}


def records(line):
    return [json.loads(record) for record in repair(line).records]


@pytest.mark.parametrize("cut", range(1, len(TORN)))
def test_a_record_torn_at_any_byte_costs_only_itself(cut):
    whole = json.dumps(WHOLE).encode()
    assert records(TORN[:cut]) == []
    assert records(TORN[:cut] + whole) == [WHOLE]
    assert records(whole + TORN[:cut] + whole + TORN[:cut]) == [WHOLE, WHOLE]
    assert repair(TORN[:cut] + whole).faults == ["a cut-off record"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (b'{"a":1}{"b":2} {"c":3}\r', [{"a": 1}, {"b": 2}, {"c": 3}]),
        (b'\xef\xbb\xbf{"a":1}', [{"a": 1}]),
        (b'{"a":"caf\xe9"}', [{"a": "caf\ufffd"}]),
        (b'{"a":"\\ud83d!"}', [{"a": "\ufffd!"}]),
        (b'{"a":NaN}', [{"a": None}]),
        (b'{"a":"raw\ttab"}', [{"a": "raw\ttab"}]),
        (b"  \r", []),
    ],
)
def test_blemishes_lose_nothing(line, expected):
    assert (records(line), repair(line).faults) == (expected, [])


def test_what_is_lost_is_named():
    assert repair(b'\0\0{"a":1}') == ([b'{"a":1}'], ["NUL bytes"])
    assert repair(b"[1]").faults == ["not a JSON object"]
    assert repair(b"hello").faults == ["not JSON"]
    assert repair(b'{"a":' * 100_000).faults == ["nested too deeply, or a number too long"]


@settings(derandomize=True, max_examples=300)
@given(
    st.lists(st.sampled_from([b"{", b"}", b'"', b"\\", b":", b",", b"[", b"]", b"a", b"1", b"\0", b"\xff"]))
)
def test_any_bytes_give_only_objects(pieces):
    assert all(isinstance(record, dict) for record in records(b"".join(pieces)))


@pytest.mark.parametrize("chunk_size", [7, 10_000])
def test_a_line_over_the_limit_is_skipped_and_reading_goes_on(monkeypatch, chunk_size):
    monkeypatch.setattr(reader, "MAX_LINE_BYTES", 200)
    skips = []
    lines = reader.Reader(format_named("claude-code"), Context(Header("s")), lambda *skip: skips.append(skip))
    data = b'{"type":"user","message":{"content":"%s"}}\n{"type":"novel"}\n' % (b"x" * 300)
    for start in range(0, len(data), chunk_size):
        assert lines.feed(data[start : start + chunk_size]) == []
    assert [line for line, _ in skips] == [1, 2]
    assert skips[1][1] == "unknown record type 'novel'"

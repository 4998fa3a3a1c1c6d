"""What must hold of every format. Each has a sample in tests/fixtures/NAME."""

import codecs
import gzip
import json
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from otelbridge.errors import OtelbridgeError
from otelbridge.export.encoding import encode_span
from otelbridge.formats import format_names
from otelbridge.inputs.opening import read_chunks
from otelbridge.inputs.reading import SessionReader
from otelbridge.inputs.sessions import Finder
from otelbridge.spans.options import Options
from tests.chunking import essence, in_pieces
from tests.support import FIXTURES, Spans, check_shape, replay

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CATALOG = tomllib.loads((Path(__file__).parents[2] / "scripts" / "catalog.toml").read_text())
TYPES = {"string": str, "int": int, "double": float, "bool": bool, "string[]": tuple}
seeded = settings(
    derandomize=True,
    max_examples=25,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


class Sample:
    """A copy of a format's sample, whose text files a test may write again."""

    def __init__(self, name, folder):
        self.name, self.folder = name, shutil.copytree(FIXTURES / name, folder)
        finder = Finder()
        finder.add(self.folder)
        transcripts = [transcript for session in finder.sessions() for transcript in session.transcripts]
        assert {transcript.format for transcript in transcripts} == {name}
        self.lines = {t.path: lines_of(t.path) for t in transcripts if not t.database_key}
        self.spans = replay(self.folder, content="full")

    def rewrite(self, change):
        for path, lines in self.lines.items():
            path.write_bytes(change(lines))
        return replay(self.folder, content="full")

    def whatever_is_left(self):
        """A damaged sample may be refused, but only with a message."""
        finder, spans = Finder(), Spans()
        finder.add(self.folder)
        for session in finder.sessions():
            try:
                spans += [
                    span for _, settled in SessionReader(session).spans(Options("full")) for span in settled
                ]
            except OtelbridgeError as error:
                assert str(self.folder) in str(error)
        check_shape(spans)
        assert all(map(encode_span, spans))
        return spans


def lines_of(path):
    return [line + b"\n" for line in b"".join(read_chunks(path)).split(b"\n") if line.strip()]


@pytest.fixture(params=format_names())
def sample(request, tmp_path):
    return Sample(request.param, tmp_path / "sample")


def test_counting_alone_gives_the_same_tree_times_and_usage(sample):
    def counted(spans):
        fields = "kind", "parent_id", "start", "end", "usage", "cost", "usage_incomplete", "skill"
        return {span.span_id: [getattr(span, field) for field in fields] for span in spans}

    assert counted(replay(sample.folder, counts_only=True)) == counted(sample.spans)


def test_the_sample_is_read_whole_and_all_that_it_emits_is_in_the_catalog(sample):
    assert sample.spans.skips.examples == []
    listed = {
        name: TYPES.get(kind)  # a metric's kind is no attribute's type
        for group in CATALOG["attributes"].values()
        for name, (kind, _) in group.items()
    }
    for span in sample.spans:
        assert {event.name for event in span.events} <= CATALOG["span_events"].keys()
        for attributes in span.attributes, *(event.attributes for event in span.events):
            assert {name: type(value) for name, value in attributes.items()}.items() <= listed.items()


@pytest.mark.parametrize(
    "save",
    [
        lambda lines: codecs.BOM_UTF8 + b"".join(lines),
        lambda lines: b"".join(lines).replace(b"\n", b"\r\n"),
        lambda lines: b"".join(lines).replace(b"\n", b"\r"),
        lambda lines: b"".join(lines).decode().encode("utf-16"),
        lambda lines: "\n".join(
            json.dumps(json.loads(line), indent=2, sort_keys=True) for line in lines
        ).encode(),
        lambda lines: b"".join(lines).rstrip(),
        lambda lines: gzip.compress(b"".join(lines)),
        lambda lines: b"".join(map(zstd.compress, lines)),
        lambda lines: b"".join(line * 2 for line in lines),
        lambda lines: b"".join(lines * 2),
    ],
    ids=[
        "mark",
        "crlf",
        "cr",
        "utf-16",
        "pretty and sorted",
        "no last newline",
        "gzip",
        "zstd frames",
        "each record twice",
        "all again",
    ],
)
def test_however_it_is_saved_or_repeated_the_spans_are_the_same(sample, save):
    assert sample.rewrite(save) == sample.spans


def test_whole_numbers_with_a_point_count_the_same(sample):
    def as_floats(lines):
        return "".join(json.dumps(json.loads(line, parse_int=float)) + "\n" for line in lines).encode()

    spans = sample.rewrite(as_floats)
    assert (spans.kinds, spans.tokens, spans.skips.count) == (sample.spans.kinds, sample.spans.tokens, 0)


def test_unknown_fields_change_nothing(sample):
    spans = sample.rewrite(lambda lines: b"".join(b'{"novel":[{"a":null}],' + line[1:] for line in lines))
    assert (spans, spans.skips.count) == (sample.spans, 0)


@settings(seeded, max_examples=10)
@given(random=st.randoms(use_true_random=True))
def test_any_chunking_gives_the_same_spans_and_so_does_following_it_live(sample, random):
    whole = replay(sample.folder)
    assert sorted(map(repr, in_pieces(sample.folder, random))) == sorted(map(repr, whole))
    assert essence(in_pieces(sample.folder, random, live=True)) == essence(whole)


@seeded
@given(data=st.data())
def test_a_cut_at_any_byte_costs_only_what_follows_the_last_whole_record(sample, data):
    if not sample.lines:
        pytest.skip("the sample is a database")
    path = data.draw(st.sampled_from(sorted(sample.lines)))
    text = b"".join(sample.lines[path])
    if path.suffix == ".json":  # one document, which keeps the messages ahead of the cut
        path.write_bytes(text[: data.draw(st.integers(0, len(text) - 1))])
        left = sample.whatever_is_left()
        path.write_bytes(text)
        assert all(kept <= whole for kept, whole in zip(left.tokens, sample.spans.tokens, strict=True))
        return
    cut = data.draw(st.integers(0, len(text) - 1))
    path.write_bytes(text[: text.rfind(b"\n", 0, cut + 1) + 1])
    expected = sample.whatever_is_left()
    path.write_bytes(text[:cut])
    assert essence(sample.whatever_is_left()) == essence(expected)
    path.write_bytes(text)


def test_a_piece_of_a_torn_record_never_refuses_its_file(tmp_path):
    sample = Sample("dsh", tmp_path / "sample")
    torn = b'{"type":"assistant/message","data":{"chunk":{"type":"block-start"}\n'
    spans = sample.rewrite(lambda lines: b"".join([*lines, torn]))
    assert spans == sample.spans and spans.skips.count


def places_in(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


@settings(seeded, max_examples=40)
@given(random=st.randoms(use_true_random=True))
def test_values_of_the_wrong_type_never_crash_it_or_break_the_tree(sample, random):
    wrong = [None, True, -1, 2**70, 1.5, "", "x\ud83d", [], [[1]], {}, {"a": {}}]
    for path, lines in sample.lines.items():
        records = list(map(json.loads, lines))
        for holder, key in random.sample(list(places_in(records)), 5):
            holder[key] = random.choice(wrong)
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    assert all(count >= 0 for count in sample.whatever_is_left().tokens)

"""Damage to a header, a document or a compressed frame costs only what it touches."""

import gzip
import json
import shutil
import sys

import pytest

from tests.claude import Transcript
from tests.support import FIXTURES, replay

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def counts(path):
    spans = replay(path)
    return spans.kinds, spans.tokens


@pytest.mark.parametrize(
    ("name", "pattern", "line", "kept"),
    [
        ("codex", "*09-07-56*", 0, -20),
        ("dsh", "fc*/session*", 0, -2),
        ("gemini", "b040*", 0, 70),
        ("gemini", "b040*", 0, 0),
        ("gemini", "session-2026*", 0, 70),
        ("gemini", "session-179*", 1, 10),
        ("pi", "*09-06-14*", 0, 0),
        ("pi", "*09-06-14*", 0, 90),
        ("omp", "*09-06-21*.jsonl", 1, 0),
    ],
)
def test_a_torn_header_leaves_subagents_and_forks_in_their_places(tmp_path, name, pattern, line, kept):
    folder = shutil.copytree(FIXTURES / name, tmp_path / name)
    (path,) = folder.rglob(pattern)
    lines = path.read_bytes().split(b"\n")
    lines[line] = lines[line][:kept]
    path.write_bytes(b"\n".join(lines))
    assert counts(folder) == counts(FIXTURES / name)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(("source", "key"), [("atif/*.json", "steps"), ("opencode/*/*cdefe*", "messages")])
def test_a_document_that_was_cut_off_keeps_its_whole_records(tmp_path, source, key, indent):
    (original,) = FIXTURES.glob(source)
    document = json.loads(original.read_bytes())
    records = document.pop(key)[:3]
    path = tmp_path / "session.json"
    path.write_text(json.dumps(document | {key: records}))
    expected = counts(path)
    text = json.dumps(document | {key: [*records, {"message": "cut here"}]}, indent=indent)
    path.write_text(text[: text.index(" here")])
    assert counts(path) == expected
    assert expected[0]["model"] > 0
    assert replay(path).skips.examples == [f"{path}:1: a cut-off record"]


@pytest.mark.parametrize("compress", [gzip.compress, zstd.compress])
@pytest.mark.parametrize("kept", [2, 12, 100])
@pytest.mark.parametrize("torn", [1, 3, 5])
def test_an_interrupted_frame_costs_only_itself(tmp_path, compress, kept, torn):
    main = Transcript()
    main.user("tidy the cart")
    for _ in range(5):
        main.say()
    frames = [compress(json.dumps(record).encode() + b"\n") for record in main.records]
    frames[torn] = frames[torn][:kept]
    path = tmp_path / "session.jsonl.z"
    path.write_bytes(b"".join(frames))
    spans = replay(path)
    assert (spans.kinds["model"], spans.tokens[1]) == (4, 200)
    assert any("cut off or damaged" in skip for skip in spans.skips.examples)


def test_a_copy_of_a_store_adds_nothing(tmp_path):
    for name in "events.jsonl", "events (1).jsonl":
        shutil.copy(FIXTURES / "rightkit" / "events.jsonl", tmp_path / name)
    assert counts(tmp_path) == counts(FIXTURES / "rightkit")

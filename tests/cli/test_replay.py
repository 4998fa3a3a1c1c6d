import codecs
import gzip
import json
import re
import shlex
import shutil
import sys
import time

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otelbridge.cli import otelbridge
from otelbridge.export import settings
from otelbridge.inputs import parallel
from tests.claude import SESSION, Transcript
from tests.receivers import Reply, closed_port, parse_json, receiver, spans_of
from tests.support import SAMPLE, environment, run


@pytest.fixture
def transcript(tmp_path):
    main = Transcript()
    main.user("tidy the café menu")
    main.use("one", "Bash", {"command": "make \x1b[2Jcafé"})
    main.say()
    return main.save(tmp_path / "project")


def written(done):
    return [span for line in done.stdout.splitlines() for span in spans_of(parse_json(line))]


def attribute(span, key):
    return next(pair.value for pair in span.attributes if pair.key == key)


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf", "http/json"])
def test_it_says_what_it_sent_where(tmp_path, protocol):
    with receiver(protocol) as backend:
        flags = "--endpoint", backend.endpoint, "--protocol", protocol, "--header", "x-team=shop"
        done = run(tmp_path, "replay", "--sample", *flags, env={"OTEL_SERVICE_NAME": "agents"})
    closing = done.stderr.splitlines()[-1]
    assert (done.returncode, len(backend.spans)) == (0, 29)
    assert closing.startswith("Sent 29 spans of 1 session to") and backend.spans[0].trace_id.hex() in closing
    (request,) = backend.requests
    assert request.headers["x-team"] == "shop"
    assert attribute(request.message.resource_spans[0].resource, "service.name").string_value == "agents"


def test_with_no_backend_it_draws_the_tree_and_keeps_escapes_as_text(transcript, monkeypatch, capsys):
    monkeypatch.setattr(settings, "is_listening", lambda destination: False)
    monkeypatch.setattr("os.environ", environment(transcript.parent))
    otelbridge.main(["replay", str(transcript)], standalone_mode=False)
    out, err = capsys.readouterr()
    assert [line[8:].split("  ")[0] for line in out.splitlines()[:2]] == [
        "session claude-code shop main 6c1d52be",
        "└─ invoke_agent claude-code #1",
    ]
    assert "make \\x1b[2Jcafé" in out
    assert "nothing was sent" in err and f"otelbridge report {shlex.quote(str(transcript))}" in err


def test_an_unreachable_endpoint_is_one_line_and_a_failure(tmp_path, transcript):
    with closed_port() as port:
        done = run(tmp_path, "replay", transcript, "--endpoint", f"127.0.0.1:{port}")
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert f"127.0.0.1:{port}" in done.stderr


def test_rejected_spans_fail_the_run(tmp_path, transcript):
    with receiver("http/protobuf", [Reply(rejected=2, message="too old")]) as backend:
        done = run(tmp_path, "replay", transcript, "--endpoint", backend.endpoint)
    assert done.returncode == 1 and "rejected 2 spans: too old" in done.stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file" if sys.platform != "win32" else "(not find|not found)"),
        (b"", "empty"),
        (b'{\n"a": 1,\n"b"}', "not valid JSON: line 3"),
        (b'{"a": 1}\n', "known format"),
        (bytes(range(256)), "known format"),
    ],
)
def test_a_file_that_is_no_transcript_is_one_line_and_a_failure(tmp_path, content, cause):
    path = tmp_path / "input.jsonl"
    if content is not None:
        path.write_bytes(content)
    done = run(tmp_path, "replay", path, "--output", tmp_path / "out.pb")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and str(path) in line and re.search(cause, line)
    assert not (tmp_path / "out.pb").exists()


def test_in_a_folder_other_files_are_passed_over_and_a_bad_one_stops_nothing(tmp_path, transcript):
    (transcript.parent / "notes.json").write_text('{"type": "user"}')
    assert run(tmp_path, "replay", transcript.parent, "-o", "-").returncode == 0
    bomb = Transcript("0b7e4f11-52c8-4c6a-9a3d-e18f20d7b645")
    bomb.user("hello")
    head = (json.dumps(bomb.records[0]) + "\n").encode() * 10
    (transcript.parent / "bomb.gz").write_bytes(gzip.compress(head) + gzip.compress(b" " * 2**24) * 20)
    done = run(tmp_path, "replay", transcript.parent, "-o", "-")
    assert (done.returncode, len(written(done))) == (1, 5)
    assert "bomb.gz: it expands" in done.stderr


def test_skips_name_file_and_line_and_fail_a_strict_run(tmp_path, transcript):
    transcript.write_bytes(transcript.read_bytes() + b'{"type":"novel"}\n{"type":"user","mess')
    done = run(tmp_path, "replay", transcript, "-o", "-")
    assert (done.returncode, len(written(done))) == (0, 5)
    assert f"{transcript}:5: unknown record type 'novel'" in done.stderr
    assert f"{transcript}:6: a cut-off record" in done.stderr
    assert run(tmp_path, "replay", transcript, "-o", "-", "--strict").returncode == 1


def records_of(data):
    return [json.loads(line) for line in data.splitlines()]


@pytest.mark.parametrize(
    "save",
    [
        lambda data: codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: b"\n" + data.replace(b"\n", b"\n\n").rstrip(),
        lambda data: data.decode().encode("utf-16"),
        lambda data: gzip.compress(data),
        lambda data: json.dumps(records_of(data)).encode(),
        lambda data: "\n".join(
            json.dumps(r, indent=2, ensure_ascii=False) for r in records_of(data)
        ).encode(),
    ],
    ids=["windows", "cr", "blank lines", "utf-16", "gzip", "array", "pretty"],
)
def test_however_it_was_saved_even_on_standard_input_the_spans_are_the_same(tmp_path, transcript, save):
    done = run(tmp_path, "replay", "-", "-o", "-", "--strict", stdin=save(transcript.read_bytes()))
    assert (done.returncode, done.stdout) == (0, run(tmp_path, "replay", transcript, "-o", "-").stdout)


def test_shift_to_now_keeps_durations_and_the_original_start_under_new_ids(tmp_path, transcript):
    before = time.time_ns() - 1000
    plain, shifted = (
        written(run(tmp_path, "replay", transcript, "-o", "-", *f)) for f in ([], ["--shift-to-now"])
    )
    assert before <= shifted[-1].end_time_unix_nano <= time.time_ns()
    assert (
        len({b.start_time_unix_nano - a.start_time_unix_nano for a, b in zip(plain, shifted, strict=True)})
        == 1
    )
    assert attribute(shifted[-1], "otelbridge.original_start").string_value == "2026-03-09T10:00:01.000Z"
    assert not {span.span_id for span in plain} & {span.span_id for span in shifted}


def test_own_prices(tmp_path, transcript):
    prices = tmp_path / "prices.toml"
    prices.write_text('["claude-*"]\ninput = 1000\noutput = 2000\n')
    root = written(run(tmp_path, "replay", transcript, "-o", "-", "--prices", prices))[-1]
    assert attribute(root, "otelbridge.total.cost.usd").double_value == 0.22
    prices.write_text('["claude-*"]\ninput = 1\noutput = 2\ncached = 3\n')
    done = run(tmp_path, "replay", transcript, "-o", "-", "--prices", prices)
    assert done.returncode == 2 and "cached" in done.stderr


def test_the_output_is_never_a_transcript(tmp_path, transcript):
    before = transcript.read_bytes()
    assert run(tmp_path, "replay", "--sample", "--output", transcript).returncode == 2
    assert transcript.read_bytes() == before


@pytest.mark.parametrize(
    "flags", [[], ["x", "--format", "nope"], ["x", "-o", "-", "--endpoint", "127.0.0.1:1"]]
)
def test_wrong_usage_exits_2(tmp_path, flags):
    assert run(tmp_path, "replay", *flags).returncode == 2


def test_several_cores_write_what_one_does(tmp_path):
    padding = {"type": "summary", "summary": "x" * parallel._BYTES_PER_WORKER}
    for number in range(3):
        main = Transcript(SESSION[:-1] + str(number))
        main.user("hello")
        main.say()
        main.records.append(padding)
        main.save(tmp_path / "in")
    shutil.copytree(SAMPLE, tmp_path / "in" / "sample")
    for jobs in "12":
        assert (
            run(tmp_path, "replay", tmp_path / "in", "-o", tmp_path / f"{jobs}.pb", "--jobs", jobs).returncode
            == 0
        )
    assert (tmp_path / "1.pb").read_bytes() == (tmp_path / "2.pb").read_bytes()
    assert len(spans_of(ExportTraceServiceRequest.FromString((tmp_path / "2.pb").read_bytes()))) == 29 + 9

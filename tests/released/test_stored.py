"""What releases stored is carried on. Each wrote the files in its folder itself; never write them again.

Their `watch` and `serve` had read `sessions-then`, with the backend down: a session that was closed once and
is now inside a sub-agent, and a fork of it. `sessions-now` has the same files later.
"""

import json
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import fields
from importlib.resources import files
from pathlib import Path

import jsonschema
import msgspec
import pytest

from otelbridge.config import Settings
from otelbridge.formats.base import Header
from otelbridge.inputs.collector.files import HeaderRow
from tests.claude import SESSION
from tests.receivers import receiver
from tests.serve.support import Rig, records_of, shipped_files
from tests.support import run
from tests.watch.support import (
    Watch,
    attributes,
    check_whole,
    configure,
    environment,
    of_kind,
    replayed,
    state_of,
    stop_follower,
    wait_for,
)

RELEASED = Path(__file__).parent / "0.1.0"
THEN = "/tmp/home/sessions"  # where the transcripts were


def moved(value, folder):
    if isinstance(value, str | bytes):
        text = value if isinstance(value, str) else value.decode("latin-1")
        text = re.sub(
            rf"{THEN}((?:/[\w-]+)*?/[\w-]+\.jsonl)?", lambda it: str(folder / (it[1] or "")[1:]), text
        )
        return text if isinstance(value, str) else text.encode("latin-1")
    if isinstance(value, dict):
        return {moved(key, folder): moved(item, folder) for key, item in value.items()}
    return [moved(item, folder) for item in value] if isinstance(value, list) else value


def check_totals(spans, closed=4):
    """The spans that the release had made keep its attributes, so only their ids can be compared."""
    at_rest = replayed(RELEASED / "sessions-now")
    kinds = "turn", "model", "tool", "agent"
    assert sorted(it.span_id for it in of_kind(spans, *kinds)) == sorted(
        it.span_id for it in of_kind(at_rest, *kinds)
    )
    assert {span.parent_span_id for span in spans} - {span.span_id for span in spans} == {b""}
    roots = [attributes(root) for root in of_kind(spans, "session")]
    assert len(roots) == closed and sum(root["otelbridge.total.tool_calls"] for root in roots) == 8
    assert sum(attributes(span)["gen_ai.usage.output_tokens"] for span in of_kind(spans, "model")) == 750


@pytest.fixture(params=["0.1.0", "a57e4b9"])
def release(request):
    return RELEASED.with_name(request.param)


@pytest.fixture
def watched(tmp_path, release):
    """The state folder as it was, but for the transcripts' paths."""
    folder, state = tmp_path / "sessions", shutil.copytree(release / "watch", state_of(tmp_path))
    beginnings = state / "watching.json"
    beginnings.write_text(json.dumps(moved(json.loads(beginnings.read_text()), folder)))
    with closing(sqlite3.connect(state / "outbox.db")) as db, db:
        for key, value in db.execute("SELECT * FROM cursors").fetchall():
            value = msgspec.msgpack.encode(moved(msgspec.msgpack.decode(value), folder))
            db.execute(
                "UPDATE cursors SET key = ?, value = ? WHERE key = ?", (moved(key, folder), value, key)
            )
    return shutil.copytree(RELEASED / "sessions-now", folder)


def test_watch_goes_on(tmp_path, watched):
    with receiver("http/protobuf") as backend:
        configure(tmp_path, backend)
        for _ in range(2):
            assert run(tmp_path, "watch", watched, "--once").returncode == 0
    check_totals(backend.spans)


@pytest.mark.parametrize("release", ["a57e4b9"], indirect=True)
def test_metrics_and_logs_go_on(tmp_path, watched):
    with receiver("http/protobuf") as backend:
        configure(tmp_path, backend, 'signals = ["traces", "metrics", "logs"]')
        assert run(tmp_path, "watch", watched, "--once").returncode == 0
    costs = [point.value for point in backend.points if point.metric == "otelbridge.cost"]
    assert sum(costs) == pytest.approx(
        sum(attributes(it).get("otelbridge.cost.usd", 0) for it in backend.spans)
    )
    assert len(backend.logs) == len({it.SerializeToString() for it in backend.logs}) > 8


@pytest.mark.parametrize("command", [["replay", "--sample"], ["doctor"]], ids=lambda it: it[0])
def test_commands_that_keep_no_state_leave_an_old_outbox_as_it_is(tmp_path, watched, command):
    before = (state_of(tmp_path) / "outbox.db").read_bytes()
    with receiver("http/protobuf") as backend:
        configure(tmp_path, backend)
        said = run(tmp_path, *command).stdout
    assert backend.requests and (command != ["doctor"] or "spans" in said)
    assert (state_of(tmp_path) / "outbox.db").read_bytes() == before


def test_a_file_does_not_get_what_waited_for_a_backend(tmp_path, watched):
    run(tmp_path, "watch", watched, "--once", "--output", tmp_path / "spans.jsonl")
    test_watch_goes_on(tmp_path, watched)


def test_a_fork_whose_original_went_before_the_upgrade_repeats_nothing(tmp_path, watched):
    (watched / f"{SESSION}.jsonl").unlink()
    shutil.rmtree(watched / SESSION)
    with receiver("http/protobuf") as backend:
        configure(tmp_path, backend)
        run(tmp_path, "watch", watched, "--once")
    calls = sorted(attributes(span)["gen_ai.tool.call.id"] for span in of_kind(backend.spans, "tool"))
    assert calls == ["call1", "call10", "call11", "call12", "call2", "grep"]


def test_serve_goes_on(tmp_path, release):
    now = RELEASED / "sessions-now"
    with closing(Rig(shutil.copytree(release / "serve", tmp_path / "state"))) as rig:
        for path in shipped_files(now):
            rig.send(records_of(f"{THEN}/{path.relative_to(now).as_posix()}", path.read_bytes()))
        check_totals(rig.finish(), 4 if release == RELEASED else 3)  # only 0.1.0 had closed the fork


def test_the_inbox_stores_all_of_a_header_that_can_travel():
    assert {field.name for field in fields(Header)} - {"references"} == set(HeaderRow.__struct_fields__)


def test_the_configuration_file_means_the_same():
    settings = Settings(RELEASED / "config.toml", environ={})
    assert str(settings.destination) == "https://otel.example.com:443/v1/traces (http/json)"
    assert (settings.destination.headers, settings.options.content) == ((("x-team", "payments"),), "none")


def shape(value, path=""):
    """Each field's path, with its type."""
    if isinstance(value, dict):
        return {it for key, item in value.items() for it in shape(item, f"{path}.{key}")}
    if isinstance(value, list):
        return {it for item in value for it in shape(item, f"{path}[]")}
    return set() if value is None else {(path, float if type(value) is int else type(value))}


def test_the_reports_json_keeps_its_fields_and_its_schema_takes_an_old_one(tmp_path):
    old, new = (RELEASED / "report.json").read_text(), run(tmp_path, "report", "--sample", "--json").stdout
    assert shape(json.loads(old)) - shape(json.loads(new)) == set()
    schema = (files("otelbridge.report") / "report.v1.schema.json").read_text()
    jsonschema.validate(json.loads(old), json.loads(schema))


def as_installed_here(line):
    return [sys.executable, *shlex.split(line)[1:]]


@pytest.mark.parametrize(
    ("agent", "name"),
    [
        ("claude-code", "claude-settings.json"),
        ("codex", "codex-hooks.json"),
        ("gemini", "gemini-settings.json"),
    ],
)
def test_installed_hooks_still_run_and_can_be_taken_out(tmp_path, agent, name):
    settings = tmp_path / f".{name.replace('-', '/')}"
    settings.parent.mkdir()
    shutil.copy(RELEASED / name, settings)
    line = json.loads(settings.read_text())["hooks"]["SessionEnd"][0]["hooks"][0]["command"]
    path = RELEASED / "sessions-now" / f"{SESSION}.jsonl"
    payload = json.dumps({"transcript_path": str(path), "hook_event_name": "SessionEnd"}).encode()
    with receiver("http/protobuf") as backend:
        configure(tmp_path, backend)
        subprocess.run(as_installed_here(line), input=payload, env=environment(tmp_path), check=True)
        wait_for(lambda: of_kind(backend.spans, "session"))
        stop_follower(tmp_path)
    check_whole(backend.spans, path)
    assert run(tmp_path, "uninstall", agent).returncode == 0 and not settings.exists()


def test_the_service_still_starts(tmp_path):
    (line,) = [it for it in (RELEASED / "otelbridge.service").read_text().splitlines() if "ExecStart=" in it]
    program, arguments = line.split(" watch")
    assert program.endswith("python -P -m otelbridge")
    with receiver("http/protobuf") as backend:
        configure(tmp_path, backend)
        with Watch(tmp_path, *shlex.split(arguments)) as watch:
            assert backend.endpoint in watch.said

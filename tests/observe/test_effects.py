"""What real processes do under each observer, as it stands on their calls."""

import json
import os
import re
import signal
import socket
import sys

import pytest

from tests.observe.support import OBSERVERS, agent, below, posix, spans_in, strace

PYTHON = f'"{sys.executable}" -S'
SCRIPT = """
import os, socket, sys, time
open(".env").read()
open(f"{sys.argv[1]}.txt", "w").write("x")
os.remove(f"{sys.argv[1]}.old")
server = socket.create_server(("127.0.0.1", 0))
open(f"../{sys.argv[1]}.port", "w").write(str(server.getsockname()[1]))
client = socket.create_connection(("127.0.0.1", int(sys.argv[2])))
time.sleep(0.8)
"""
SERVER = """
import socket
server = socket.create_server(("127.0.0.1", 0))
while True:
    open("../log", "w").close()
    server.accept()[0].send(b"hi")
"""


@pytest.mark.parametrize("observer", OBSERVERS)
def test_a_scripts_effects_stand_on_its_call(place, observer):
    for name in ".env", "a.old", "b.old":
        place.write(name, "DEBUG=1")
    place.write("work.py", SCRIPT)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        spans = place.observe(observer, *(f"{PYTHON} work.py {name} {port}" for name in "ab"))
    for call, name in (spans.tool("c1"), "a"), (spans.tool("c2"), "b"):
        outside = {str(place.home / f"{name}.port")} if observer == "strace" else set()
        assert place.listed(call, "files.written") == {f"{name}.txt"} | outside
        assert place.listed(call, "files.deleted") == {f"{name}.old"}
        assert call.attributes.get("otelbridge.effects.incomplete", False) == (observer == "poll")
        if sys.platform != "win32" or "otelbridge.ports.opened" in call.attributes:  # Wine lists no sockets
            assert place.listed(call, "ports.opened") == {f"{(place.home / f'{name}.port').read_text()}/tcp"}
            assert place.listed(call, "network.connections") == {f"127.0.0.1:{port}"}
        if observer == "strace":
            own = f"{sys.prefix}/pyvenv.cfg"  # listed unless the folder has a usual name
            assert place.listed(call, "files.read") - {own} == {".env", "work.py"}
            assert place.listed(call, "risks") == {"secret_read"}
            assert call.attributes["otelbridge.effects.evidence"] == "observed"
    assert spans.root.attributes["otelbridge.observer"] == observer
    assert "otelbridge.effects.unattributed" not in spans.root.attributes


@strace
def test_parallel_calls_a_background_job_and_a_hook_are_told_apart(place):
    place.write("late.sh", "sleep 0.3; echo > late.txt")
    spans = place.observe(
        "strace",
        "sh late.sh &",
        {"hook": "echo > hooked.txt"},
        ["sh -c 'sleep 0.5; echo > one.txt'", "sh -c 'sleep 0.5; echo > two.txt'"],
    )
    written = [place.listed(spans.tool(f"c{number}"), "files.written") for number in (1, 2, 3)]
    assert written == [set(), {"one.txt"}, {"two.txt"}]
    job = below(spans, spans.tool("c1"))[0]
    assert (job.name, place.listed(job, "files.written")) == ("process sh late.sh", {"late.txt"})
    assert job.attributes["otelbridge.outlives_parent"]
    assert spans.root.attributes["otelbridge.effects.unattributed"] == 1


@posix
def test_polling_gives_no_call_a_change_that_two_could_have_made(place):
    place.write("slow.sh", "sleep 0.4; echo > $1; sleep 0.4")
    spans = place.observe("poll", ["sh slow.sh one.txt", "sh slow.sh two.txt"])
    assert [place.listed(call, "files.written") for call in spans.of("tool")] == [set(), set()]
    assert spans.root.attributes["otelbridge.effects.unattributed"] == 2


@strace
def test_slow_and_failed_steps_are_spans_under_the_call(place):
    place.write("pre-commit", "#!/bin/sh\nsleep 0.3\ngrep -q x /dev/null\n./lint")
    place.write("lint", "#!/bin/sh\nexit 4")
    spans = place.observe("strace", "./pre-commit; exit $?")
    hook, sleep, lint = below(spans, spans.tool("c1"))
    assert [it.name for it in (hook, sleep, lint)] == ["process pre-commit", "process sleep", "process lint"]
    assert spans.parent(sleep) is spans.parent(lint) is hook
    assert 0.3e9 < sleep.end - sleep.start < hook.end - hook.start
    assert (lint.attributes["process.exit.code"], lint.attributes["error.type"]) == (4, "nonzero_exit")
    assert spans.root.attributes["otelbridge.total.tool_errors"] == 1


@strace
def test_libraries_caches_and_build_output_are_counted_by_folder(place):
    place.write(
        "build.sh",
        "mkdir -p node_modules/a dist out\n"
        "for n in $(seq 30); do echo > node_modules/a/$n; echo > dist/$n; done\n"
        "echo > out/report.txt; echo a > a.py; sed -i s/a/b/ a.py; rm $(mktemp)",
    )
    call = place.observe("strace", "sh build.sh").tool("c1")
    assert place.listed(call, "files.written") == {"out/report.txt", "a.py"}
    assert place.listed(call, "files.deleted") == set()
    folded = call.attributes["otelbridge.files.folded"]
    assert folded[:2] == tuple(f"30 written in {place.project}/{it}" for it in ("dist", "node_modules"))
    assert any(re.fullmatch(r"\d+ read in (/usr)?/lib\w*", it) for it in folded)


@strace
def test_what_was_seen_replaces_what_the_command_suggests(place):
    place.write("kept.db", "data")
    opened = f"""{PYTHON} -c "open('kept.db', 'r+').read()" """
    spans = place.observe("strace", "test -e none && echo > never.txt; true", opened, "echo > 'a\"<é>, b'")
    assert [place.listed(call, "files.written") for call in spans.of("tool")] == [set(), set(), {'a"<é>, b'}]


@strace
def test_risks_inside_a_script_fail_check_and_reach_every_reader(place):
    (place.home / ".aws").mkdir()
    (place.home / ".aws/credentials").write_text("[default]")
    place.write("bin/git", "#!/bin/sh")
    place.write("bin/aws", "#!/bin/sh\nread line < ~/.aws/credentials; true")
    place.write("test.sh", "cat ~/.aws/credentials; bin/git push --force origin main; echo > made.txt")
    spans = place.observe("strace", "sh test.sh", "bin/aws s3 ls")
    assert place.listed(spans.tool("c1"), "risks") == {"secret_read", "destructive_git"}
    assert place.listed(spans.tool("c2"), "risks") == set()
    checked = place.otelbridge("check", "--last", "--fail-on", "secret_read")
    assert checked.returncode == 3 and ".aws/credentials" in checked.stdout + checked.stderr
    assert "made.txt" in place.otelbridge("report", "--last", "--json").stdout
    (row,) = json.loads(place.otelbridge("blame", "made.txt", "--json").stdout)
    assert (row["evidence"], row["command"]) == ("observed", "sh test.sh")


@posix
@pytest.mark.parametrize("observer", OBSERVERS)
def test_no_secret_content_or_environment_is_kept(place, observer):
    place.environ |= {"DB_PASSWORD": "swordfish", "PLAIN": "in-the-environment"}
    place.write("key.txt", "Xk29fjq0Zr")
    place.write("tool", "#!/bin/sh\nsleep 0.3")
    place.write(
        "go.sh",
        './tool sync $DB_PASSWORD $(cat key.txt) "some words" https://me:pw1@a.example/T0k?x=1 key.txt',
    )
    spans = place.observe(observer, "sh go.sh; echo file-content > a.txt")
    (kept,) = place.kept
    for private in "swordfish", "in-the-environment", "Xk29", "some words", "pw1", "T0k", "file-content":
        assert private not in kept.read_text()
    (tool,) = [it for it in spans.of("process") if it.name.startswith("process tool")]
    assert tool.attributes["otelbridge.command"] == "tool sync … https://a.example/… key.txt"
    assert (kept.stat().st_mode & 0o777, kept.parent.stat().st_mode & 0o777) == (0o600, 0o700)


@strace
def test_an_excluded_projects_files_are_not_kept(place):
    (place.home / "private").mkdir()
    (place.home / "config.toml").write_text('exclude = ["~/private"]')
    place.environ["OTELBRIDGE_CONFIG"] = str(place.home / "config.toml")
    place.write("go.sh", "cd ../private; touch merger.txt; sleep 0.2")
    call = place.observe("strace", "sh go.sh").tool("c1")
    assert "merger" not in place.kept[0].read_text() and "private" not in place.kept[0].read_text().replace(
        str(place.home), ""
    )
    assert call.attributes["otelbridge.effects.incomplete"]


@posix
@pytest.mark.parametrize("observer", OBSERVERS)
def test_a_server_that_is_left_running_is_named_and_goes_on(place, observer):
    place.write("serve.py", SERVER)
    spans = place.observe(observer, f"{PYTHON} serve.py & sleep 0.5")
    pid, port = re.search(
        r"pid (\d+): python\S* -S serve.py, which listened on (\d+)/tcp", place.done.stderr
    ).groups()
    try:
        for _ in range(2):  # it opens a file in between, which must still work
            with socket.create_connection(("127.0.0.1", int(port)), 5) as client:
                assert client.recv(2) == b"hi"
    finally:
        os.kill(int(pid), signal.SIGKILL)
    assert any(it.attributes.get("otelbridge.unfinished") for it in below(spans, spans.tool("c1")))


@strace
def test_observations_count_beside_a_transcript_on_another_machine(place, tmp_path_factory):
    place.write("go.sh", "echo > made.txt")
    artifact = tmp_path_factory.mktemp("artifact")
    place.otelbridge("run", "--keep-in", artifact, "-o", place.home / "run.json", *agent("sh go.sh"))
    (transcript,) = place.home.glob(".claude/projects/*/*.jsonl")
    transcript.rename(artifact / "record.jsonl")
    place.environ["OTELBRIDGE_STATE_DIR"] = str(place.home / "other")
    assert place.otelbridge("replay", artifact, "--strict", "-o", place.home / "later.json").returncode == 0
    assert spans_in(place.home / "later.json") == spans_in(place.home / "run.json")
    assert place.listed(spans_in(place.home / "later.json").tool("c1"), "files.written") == {"made.txt"}

"""What differs between Linux, macOS and Windows."""

import json
import os
import plistlib
import socket
import sys
from contextlib import closing
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

import pytest

from otelbridge.export.measuring import OUTBOX_AGE, Point
from otelbridge.export.timeline import Timeline
from otelbridge.inputs.homes import agent_folders
from otelbridge.inputs.sessions import Finder
from otelbridge.storage.database import _uri
from otelbridge.storage.paths import openable
from tests.claude import Transcript
from tests.support import run
from tests.watch.support import call_hook, check_whole, configure, follower_of, wait_for


def session(cwd="/home/dev/shop"):
    log = Transcript(cwd=cwd)
    log.user("Go")
    log.use("a", "Bash", {"command": "ls"})
    log.say()
    return log


def test_a_session_at_a_path_as_long_as_claude_coworks(tmp_path, backend):
    deep = tmp_path.joinpath(".claude", "projects", *["folder" * 15] * 4)
    main = session()
    main.call("task", "Task", {"prompt": "Look"})
    child = main.child("a1")
    child.user("Look")
    child.say()
    main.result("task", outcome={"agentId": "a1", "status": "completed"}, after=10)
    main.say()
    for log in child, main:
        path = log.save(Path(openable(str(deep))))
    assert len(str(path)) > 435
    assert run(tmp_path, "watch", "--once", "--from-start").returncode == 0
    check_whole(backend.spans, path)
    (row,) = json.loads(run(tmp_path, "sessions", "--json").stdout)
    assert row["tool_calls"] == 2


@pytest.mark.parametrize("closed", [".cursor", ".cursor/projects", ".cursor/projects/shop/agent-transcripts"])
def test_a_folder_that_cannot_be_read_is_named(tmp_path, monkeypatch, closed):
    (tmp_path / ".cursor/projects/shop/agent-transcripts").mkdir(parents=True)

    def refusing(function):  # permissions would not stop root
        def call(path, *arguments, **more):
            if Path(path).is_relative_to(tmp_path / closed):
                raise PermissionError(13, "Permission denied", path)
            return function(path, *arguments, **more)

        return call

    with monkeypatch.context() as patch:
        for name in "stat", "listdir", "scandir":
            patch.setattr(os, name, refusing(getattr(os, name)))
        finder = Finder()
        for place in agent_folders({}, tmp_path)["cursor"]:
            finder.add(place)
    assert len(finder.problems) == 1 and "Permission denied" in finder.problems[0]


@pytest.mark.parametrize(
    ("path", "uri"),
    [
        (r"\\server\home\dev\a b#.db", "file:////server/home/dev/a%20b%23.db"),
        (r"\\?\UNC\server\home\a.db", "file:////server/home/a.db"),
        (r"\\?\C:\Users\a.db", "file:///C:/Users/a.db"),
    ],
)
def test_sqlite_is_given_no_host(path, uri):
    assert _uri(PureWindowsPath(path)) == uri


def test_piped_output_keeps_every_letter(tmp_path):
    path = session("/home/dev/Łódź").save(tmp_path)
    plain = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert "Łódź" in run(tmp_path, "usage", path, "--by", "project", env=plain).stdout


def test_a_follower_leaves_the_projects_folder_free(tmp_path, backend, monkeypatch):
    (project := tmp_path / "project").mkdir()
    with monkeypatch.context() as patch:
        patch.chdir(project)
        call_hook(tmp_path, session().save(tmp_path), "Stop", "--config", "../.config/otelbridge/config.toml")
    wait_for(lambda: backend.spans)
    project.rmdir()
    assert follower_of(tmp_path)


def test_a_headers_command_is_found_without_its_suffix(tmp_path, backend):
    is_windows = sys.platform == "win32"
    program = tmp_path / ("token.cmd" if is_windows else "token")
    program.write_text("@echo x-token=1" if is_windows else "#!/bin/sh\necho x-token=1")
    program.chmod(0o700)
    configure(tmp_path, backend, 'headers_command = ["token"]')
    run(tmp_path, "replay", "--sample", env={"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"})
    assert backend.requests[0].headers["x-token"] == "1"


def test_services(tmp_path):
    job = plistlib.loads(run(tmp_path, "install", "launchd").stdout.encode())
    assert job["EnvironmentVariables"]["PATH"] == os.environ["PATH"]
    text = run(tmp_path, "install", "schtasks", "--state-dir", tmp_path / "Łódź & co").stdout
    task = {it.tag.partition("}")[2]: it.text for it in ElementTree.fromstring(text.encode("ascii")).iter()}
    assert task["Arguments"] == f'-P -m otelbridge watch --state-dir "{tmp_path / "Łódź & co"}"'
    assert Path(task["Command"]).is_file() and task["ExecutionTimeLimit"] == "PT0S"


def test_the_end_hook_asks_for_time_and_a_file_that_codex_would_ignore_is_named(tmp_path):
    run(tmp_path, "install", "codex")
    settings = json.loads((path := tmp_path / ".codex" / "hooks.json").read_text())
    assert settings["hooks"]["SessionEnd"][0]["hooks"][0]["timeout"] == 3
    path.write_text(json.dumps(settings | {"$schema": "x"}))
    assert "unknown key '$schema'" in run(tmp_path, "install", "codex").stderr


def instances(home, state, monkeypatch, host="laptop"):
    """Those of a point in the past, and of one in the future."""
    monkeypatch.setenv("OTELBRIDGE_STATE_DIR", str(home))
    monkeypatch.setattr(socket, "gethostname", lambda: host)
    for variable in "GITHUB_ACTIONS", "GITLAB_CI":
        monkeypatch.delenv(variable, raising=False)
    with closing(Timeline(state, print)) as timeline:
        points = [Point(OUTBOX_AGE, (), time, 1) for time in (10**18, 4 * 10**18)]
        timeline.place(points)
        return [it["service.instance.id"] for some, it in timeline.instance.split(points, {}) for _ in some]


def test_a_sender_outlasts_its_hosts_name_and_its_state_folder_and_is_no_other_machines(
    tmp_path, monkeypatch
):
    first = instances(tmp_path / "a", tmp_path / "one", monkeypatch)
    assert instances(tmp_path / "a", tmp_path / "one", monkeypatch, "renamed") == first == first[::-1]
    assert instances(tmp_path / "a", tmp_path / "two", monkeypatch) == first
    assert instances(tmp_path / "b", tmp_path / "three", monkeypatch) != first


def test_points_that_a_release_may_have_sent_keep_its_instance(tmp_path, monkeypatch):
    released = Path(__file__).parent / "released" / "a57e4b9" / "watch" / "timeline.db"
    (tmp_path / "timeline.db").write_bytes(released.read_bytes())
    monkeypatch.setattr(os, "getuid", lambda: 1000, raising=False)
    past, future = instances(tmp_path, tmp_path, monkeypatch)
    assert past == "a67922be16dc5c" != future  # what a57e4b9 gives for this host and user
    assert instances(tmp_path, tmp_path, monkeypatch, "renamed") == [past, future]

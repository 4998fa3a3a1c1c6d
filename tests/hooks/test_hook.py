import json
import subprocess
import sys
import time
from contextlib import nullcontext

import pytest

from otelbridge.live.hooks.announcements import read_announcements
from otelbridge.live.hooks.entry import announce
from tests.claude import Transcript
from tests.receivers import Reply
from tests.support import run
from tests.watch.support import (
    Watch,
    append,
    attributes,
    call_hook,
    check_whole,
    configure,
    environment,
    follower_of,
    of_kind,
    replayed,
    state_of,
    wait_for,
)

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


@pytest.fixture
def main():
    transcript = Transcript()
    transcript.user("Go")
    transcript.use("a", "Bash", {"command": "ls"})
    transcript.say()
    return transcript


def projects(home):
    return home / ".claude" / "projects" / "shop"


def test_one_follower_sends_the_announced_session_as_it_goes_and_ends_with_it(tmp_path, backend, main):
    other = Transcript("7c1d52be-93f4-4a07-8d1e-2b7a40c5e913")
    other.user("Not announced")
    other.say()
    path = projects(tmp_path) / f"{main.session}.jsonl"
    call_hook(tmp_path, path, "SessionStart", OTEL_EXPORTER_OTLP_PROTOCOL="a project's own")
    follower = wait_for(lambda: follower_of(tmp_path))
    other.save(path.parent)
    main.save(path.parent)
    wait_for(lambda: len(backend.spans) == 4)
    append(path, [main.user("More"), main.call("t", "Task", {"prompt": "Look"})])
    child = main.child("a1")
    child.user("Look")
    child.use("r", "Read", {"file_path": "a"})
    child.save(path.parent)
    wait_for(lambda: len(of_kind(backend.spans, "tool")) == 2)
    assert follower_of(tmp_path) == follower
    call_hook(tmp_path, path, "SessionEnd")
    wait_for(lambda: not follower_of(tmp_path))
    check_whole(backend.spans, path)
    (root,) = map(attributes, of_kind(backend.spans, "session"))
    assert (root["otelbridge.session.phase"], root["otelbridge.session.end_reason"]) == ("ended", "exit")
    assert not any("otelbridge.timed_out" in attributes(span) for span in backend.spans)


def test_a_session_joins_the_trace_that_it_started_under_and_stays_there(tmp_path, backend, main):
    path = main.save(projects(tmp_path))
    call_hook(tmp_path, path, "SessionEnd", TRACEPARENT=f"00-{TRACE}-{PARENT}-01")
    wait_for(lambda: of_kind(backend.spans, "session"))
    assert {span.span_id for span in backend.spans} == {span.span_id for span in replayed(path)}
    append(path, [main.user("More"), main.say()])
    call_hook(tmp_path, path, "SessionEnd", TRACEPARENT=f"00-{'1' * 32}-{'2' * 16}-01")
    wait_for(lambda: len(of_kind(backend.spans, "session")) == 2)
    assert {span.trace_id.hex() for span in backend.spans} == {TRACE}
    assert {root.parent_span_id.hex() for root in of_kind(backend.spans, "session")} == {PARENT}


@pytest.mark.parametrize("traceparent", [f"00-{'0' * 32}-{PARENT}-01", '00-"}\\'])
def test_a_traceparent_that_is_not_valid_is_ignored(tmp_path, backend, main, traceparent):
    path = main.save(projects(tmp_path))
    call_hook(tmp_path, path, "SessionEnd", TRACEPARENT=traceparent)
    wait_for(lambda: of_kind(backend.spans, "session"))
    check_whole(backend.spans, path)


@pytest.mark.parametrize("first", ["watch", "hook"])
def test_hooks_and_watch_together_send_each_span_once(tmp_path, backend, main, first):
    path = main.save(projects(tmp_path))
    if first == "hook":
        call_hook(tmp_path, path)
        wait_for(lambda: backend.spans)
    with Watch(tmp_path, "--from-start") as watch:
        follower = wait_for(lambda: follower_of(tmp_path))
        assert sys.platform == "win32" or (follower == watch.process.pid) == (first == "watch")
        append(path, [main.user("More"), main.say()])
        call_hook(tmp_path, path, "SessionEnd")
        wait_for(lambda: of_kind(backend.spans, "session"))
    run(tmp_path, "watch", "--once")
    check_whole(backend.spans, path)


def test_a_resumed_session_is_followed_though_its_hook_came_before_its_records(tmp_path, backend, main):
    path = main.save(projects(tmp_path))
    run(tmp_path, "watch", "--once", "--from-start")
    call_hook(tmp_path, path, "UserPromptSubmit")
    wait_for(lambda: follower_of(tmp_path))
    time.sleep(1)
    append(path, [main.user("More"), main.say()])
    wait_for(lambda: len(of_kind(backend.spans, "turn")) == 2)


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
def test_a_note_names_a_transcript_as_watch_does_even_through_a_link(tmp_path, main):
    path = main.save(projects(tmp_path))
    (tmp_path / "link").symlink_to(path.parent)
    announce(str(tmp_path), str(tmp_path / "link" / path.name), b"")
    assert list(read_announcements(tmp_path)) == [str(path.resolve())]


def test_it_does_not_wait_for_a_backend_that_hangs(tmp_path, backend, main):
    backend.script.append(Reply("hang"))
    path = main.save(projects(tmp_path))
    call_hook(tmp_path, path)
    wait_for(lambda: backend.requests)
    call_hook(tmp_path, path)
    assert not backend.stopping.is_set() and not backend.spans
    backend.stopping.set()
    wait_for(lambda: len(backend.spans) == 4)


def test_a_broken_configuration_sends_nothing_until_it_is_mended(tmp_path, backend, main):
    configure(tmp_path, backend, 'exlude = ["/home"]')
    path = main.save(projects(tmp_path))
    call_hook(tmp_path, path, "SessionEnd")
    wait_for(lambda: (state_of(tmp_path) / "hook.failure").exists() and not follower_of(tmp_path))
    assert "exlude" in (state_of(tmp_path) / "hook.log").read_text() and not backend.requests
    configure(tmp_path, backend)
    assert run(tmp_path, "watch", "--once").returncode == 0
    check_whole(backend.spans, path)


@pytest.mark.parametrize(
    "payload",
    [b"", b"not json", b"[]", b'{"transcript_path": null}', b'{"transcript_path": 3}', b"\xff\0" * 99],
)
@pytest.mark.parametrize("arguments", [[], ["--state-dir"]])
def test_it_is_silent_and_exits_0_whatever_it_is_given(tmp_path, payload, arguments):
    done = run(tmp_path, "hook", *arguments, stdin=payload)
    assert (done.returncode, done.stdout, done.stderr, list(tmp_path.iterdir())) == (0, "", "", [])


def test_it_is_silent_where_it_cannot_write(tmp_path):
    call_hook(tmp_path, tmp_path / "a.jsonl", "Stop", "--state-dir", __file__)


@pytest.mark.skipif(sys.platform == "win32", reason="there it needs subprocess")
def test_it_imports_next_to_nothing(tmp_path, backend, main):
    program = """
import io, json, os, sys, zlib
before = set(sys.modules)
sys.argv = ["otelbridge", "hook"]
from otelbridge.__main__ import main
main()
print(*(name for name in set(sys.modules) - before if not name.startswith("otelbridge")))
"""
    payload = json.dumps({"transcript_path": str(main.save(tmp_path)), "prompt": "private"})
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, input=payload, env=environment(tmp_path), capture_output=True, text=True)
    assert done.stdout.split() == ["fcntl"]
    assert not [it for it in (state_of(tmp_path) / "notes").glob("*.json") if "private" in it.read_text()]
    wait_for(lambda: backend.spans)


def other_session(home, number):
    transcript = Transcript(f"7c1d52be-93f4-4a07-8d1e-{number:012}")
    transcript.user(f"Prompt of project {number}")
    transcript.use("a", "Bash", {"command": f"ls project{number}"})
    transcript.say()
    return transcript.save(projects(home))


def sent_text(backend):
    return "".join(map(str, backend.spans))


@pytest.mark.parametrize("way", ["variable", "flag", "file"])
def test_each_session_has_its_own_hooks_settings(tmp_path, backend, way):
    own = tmp_path / "own.toml"
    own.write_text(configure(tmp_path, backend, 'content = "full"').read_text())
    configure(tmp_path, backend, 'content = "none"')
    arguments = {"flag": ["--content=full"], "file": ["--config", str(own)]}.get(way, [])
    variables = {"OTELBRIDGE_CONTENT": "full"} if way == "variable" else {}
    call_hook(tmp_path, other_session(tmp_path, 1), "Stop", *arguments, **variables)
    wait_for(lambda: len(backend.spans) == 4)
    call_hook(tmp_path, other_session(tmp_path, 2), OTEL_RESOURCE_ATTRIBUTES="team=two")
    call_hook(tmp_path, other_session(tmp_path, 3), OTELBRIDGE_CONTENT="commands")
    wait_for(lambda: len(backend.spans) == 12)
    text = sent_text(backend)
    assert [f"Prompt of project {number}" in text for number in (1, 2, 3)] == [True, False, False]
    assert [f"ls project{number}" in text for number in (1, 2, 3)] == [True, False, True]
    groups = [group for request in backend.requests for group in request.message.resource_spans]
    assert sum(len(it.scope_spans[0].spans) for it in groups if "team" in attributes(it.resource)) == 4


@pytest.mark.parametrize("under_watch", [True, False])
def test_a_hook_chooses_its_sessions_names_and_limits(tmp_path, backend, under_watch):
    with Watch(tmp_path, tmp_path / ".config") if under_watch else nullcontext():
        wait_for(lambda: not under_watch or follower_of(tmp_path))
        path = other_session(tmp_path, 1)
        call_hook(tmp_path, path, "Stop", "--span-names", "plain", OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT="9")
        (tool,) = wait_for(lambda: of_kind(backend.spans, "tool"))
    assert tool.name == "execute_tool Bash ls" and len(attributes(tool)["otelbridge.command"]) <= 9


def test_watch_shows_no_more_of_a_session_than_its_hook_allows(tmp_path, backend):
    with Watch(tmp_path, tmp_path, "--content", "full", "--format", "claude-code"):
        wait_for(lambda: follower_of(tmp_path))
        path = projects(tmp_path) / f"7c1d52be-93f4-4a07-8d1e-{1:012}.jsonl"
        call_hook(tmp_path, path, "SessionStart", OTELBRIDGE_CONTENT="none")
        other_session(tmp_path, 1)
        other_session(tmp_path, 2)
        wait_for(lambda: len(backend.spans) == 8)
    assert [f"project{number}" in sent_text(backend) for number in (1, 2)] == [False, True]


def test_once_takes_over_the_session_of_an_agent_that_was_killed(tmp_path, backend, main):
    main.user("More")
    main.call("b", "Bash", {"command": "sleep 1000"})
    call_hook(tmp_path, path := main.save(projects(tmp_path)), "UserPromptSubmit")
    wait_for(lambda: backend.spans and follower_of(tmp_path))
    assert run(tmp_path, "watch", "--once", "--stale-after", "0").returncode == 0
    check_whole(backend.spans, path)
    wait_for(lambda: not follower_of(tmp_path))

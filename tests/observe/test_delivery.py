"""Beside `watch`, hooks and earlier runs, each span goes once, with what was observed."""

import json
import sys

import pytest

from tests.observe.support import OBSERVERS, agent, below, posix, received, strace
from tests.receivers import closed_port
from tests.watch.support import Watch, check_whole

pytestmark = posix
STEPS = "sh work.sh one.txt", "sleep 0.3 &", "sh work.sh two.txt", {"hook": "sleep 1"}


@pytest.fixture(autouse=True)
def work(place, monkeypatch):
    place.write("work.sh", "sleep 0.2; echo > $1; sleep 0.2")
    monkeypatch.setenv("OTELBRIDGE_STATE_DIR", place.environ["OTELBRIDGE_STATE_DIR"])


def check(place, backend):
    check_whole(backend.spans, place.home / ".claude/projects")
    assert place.listed(received(backend.spans).tool("c1"), "files.written") == {"one.txt"}


@pytest.mark.parametrize("observer", OBSERVERS)
def test_beside_watch(place, backend, observer):
    (place.home / ".claude/projects").mkdir(parents=True)
    with Watch(place.home):
        done = place.otelbridge("run", "--observer", observer, *agent(*STEPS))
    assert "Sent" in done.stderr and len([it for it in backend.requests if it.spans]) > 1
    check(place, backend)


@strace
def test_beside_hooks(place, backend):
    transcript = place.home / ".claude/projects/shop/6c1d52be-93f4-4a07-8d1e-2b7a40c5e913.jsonl"
    place.write("event.json", json.dumps({"transcript_path": str(transcript), "hook_event_name": "Stop"}))
    hook = {"hook": f"{sys.executable} -m otelbridge hook < event.json"}
    done = place.otelbridge("run", *agent(hook, *STEPS, {"hook": "sleep 1"}))
    assert "Left running" not in done.stderr
    check(place, backend)
    assert "otelbridge.effects.unattributed" not in received(backend.spans).root.attributes


@strace
def test_a_resumed_session_sends_only_what_is_new(place, backend):
    place.environ["TRACEPARENT"] = f"00-{'a' * 32}-{'b' * 16}-01"
    assert "a" * 32 in place.otelbridge("run", *agent(STEPS[0])).stderr
    place.environ["FIRST_CALL"] = "2"
    place.otelbridge("run", *agent(STEPS[2]))
    ids = [(it.trace_id, it.span_id) for it in backend.spans]
    assert len(set(ids)) == len(ids) and {trace for trace, _ in ids} == {b"\xaa" * 16}
    for it in backend.spans:
        it.parent_span_id = it.parent_span_id.replace(b"\xbb" * 8, b"")
    calls = received(backend.spans).of("tool")
    assert [place.listed(call, "files.written") for call in calls] == [{"one.txt"}, {"two.txt"}]


def test_a_backend_that_is_down_leaves_the_exit_code(place):
    with closed_port() as port:
        done = place.otelbridge("run", "--endpoint", f"http://127.0.0.1:{port}", *agent("true", {"exit": 4}))
    assert done.returncode == 4 and "for the next run" in done.stderr


SDK_AGENT = """
import contextvars, subprocess, threading
from otelbridge import sdk
sdk.configure()

def work(name):
    with sdk.tool_call("build", id=name):
        subprocess.run(["sh", "work.sh", "/dev/null"], cwd=".")
        subprocess.run(["sh", "../own.sh"], cwd=name)

with sdk.session("mine"), sdk.turn("Fix it"):
    threads = [threading.Thread(target=contextvars.copy_context().run, args=(work, it)) for it in "ab"]
    [it.start() for it in threads]
    [it.join() for it in threads]
"""


@strace
def test_an_sdk_agent_gets_its_child_processes(place, backend):
    place.write("own.sh", "cat ../.env > made.txt")
    for name in ".env", "a/keep", "b/keep":
        place.write(name, "")
    program = place.write("mine.py", SDK_AGENT)
    done = place.otelbridge("run", "-o", place.home / "none.json", sys.executable, program)
    assert done.returncode == 0 and "no session" not in done.stderr, done.stderr
    spans = received(backend.spans)
    for name in "ab":
        call = spans.tool(name)
        assert place.listed(call, "files.written") == {f"{name}/made.txt"}
        assert place.listed(call, "risks") == {"secret_read"}
        assert [it.name for it in below(spans, call)][:3] == ["process sh", "process sleep", "process sleep"]

"""Each destination gets what is meant for it, once, and nothing that is meant for another."""

import pytest

from tests.claude import Transcript
from tests.receivers import Reply, receiver
from tests.support import run
from tests.watch.support import (
    Watch,
    attributes,
    call_hook,
    check_whole,
    configure,
    followers_of,
    of_kind,
    state_of,
    wait_for,
)


def session(home, number, turns=1):
    transcript = Transcript(f"7c1d52be-93f4-4a07-8d1e-{number:012}")
    for turn in range(turns):
        transcript.user("Go")
        transcript.use(f"call{turn}", "Bash", {"command": "ls"})
        transcript.say()
    return transcript.save(home / ".claude" / "projects" / "shop")


def sent(backend, is_chosen=lambda request: True):
    return [span for it in backend.requests if it.accepted and is_chosen(it) for span in it.spans]


def once(home, *flags):
    return run(home, "watch", "--once", *flags)


@pytest.fixture
def other():
    with receiver("http/protobuf") as second:
        yield second


TENANTS = {
    "path": lambda url, name: (["--endpoint", f"{url}/{name}"], {}),
    "query": lambda url, name: (["--endpoint", f"{url}?api_key={name}"], {}),
    "header": lambda url, name: (["--header", f"x-scope-orgid={name}"], {}),
    "token": lambda url, name: (["--header", "x-team=a", "--header", f"authorization=Bearer {name}"], {}),
    "variable": lambda url, name: ([], {"OTEL_EXPORTER_OTLP_HEADERS": f"authorization={name}"}),
}


def as_tenant(name):
    return lambda request: name in f"{request.path} {request.headers}"


@pytest.mark.parametrize("way", TENANTS)
@pytest.mark.parametrize("outage", [True, False])
def test_two_tenants_of_one_host(tmp_path, other, way, outage):
    other.default = Reply("busy" if outage else "ok")
    paths = {name: session(tmp_path, number) for number, name in enumerate(("hunter1", "hunter2"))}

    def hook(name, event):
        flags, variables = TENANTS[way](other.endpoint, name)
        call_hook(
            tmp_path, paths[name], event, *flags, OTEL_EXPORTER_OTLP_ENDPOINT=other.endpoint, **variables
        )

    for name in paths:
        hook(name, "Stop")
        wait_for(lambda name=name: any(map(as_tenant(name), other.requests)))
    other.default = Reply()
    for name in paths:
        hook(name, "SessionEnd")
    wait_for(lambda: len(of_kind(other.spans, "session")) == 2 and not followers_of(tmp_path))
    for name, path in paths.items():
        check_whole(sent(other, as_tenant(name)), path)
    if way != "path":
        stored = b"".join(it.read_bytes() for it in state_of(tmp_path).rglob("*") if it.is_file())
        assert b"hunter" not in stored and b"hunter".hex().encode() not in stored


def test_a_hook_with_a_renewed_token_sends_what_waited_and_not_the_past(tmp_path, other):
    def hook(turns, token, event):
        flags = "--endpoint", other.endpoint, "--header", f"authorization={token}"
        call_hook(tmp_path, session(tmp_path, 1, turns), event, *flags)

    hook(1, "expiring", "Stop")
    wait_for(lambda: len(other.spans) == 4)
    other.default = Reply("unauthenticated")
    hook(2, "expiring", "Stop")
    wait_for(lambda: not other.requests[-1].accepted)
    hook(2, "renewed", "Stop")
    wait_for(lambda: any(map(as_tenant("renewed"), other.requests)))
    other.default = Reply()
    hook(3, "renewed", "SessionEnd")
    wait_for(lambda: of_kind(other.spans, "session") and not followers_of(tmp_path))
    check_whole(other.spans, session(tmp_path, 1, 3))
    assert len(sent(other, as_tenant("expiring"))) == 4


def test_watch_leaves_a_session_whose_hook_names_another_destination(tmp_path, backend, other):
    with Watch(tmp_path, tmp_path, "--format", "claude-code"):
        path = tmp_path / ".claude" / "projects" / "shop" / f"7c1d52be-93f4-4a07-8d1e-{1:012}.jsonl"
        call_hook(tmp_path, path, "SessionStart", "--endpoint", other.endpoint)
        call_hook(tmp_path, session(tmp_path, 1), "SessionEnd", "--endpoint", other.endpoint)
        ordinary = session(tmp_path, 2)
        wait_for(lambda: of_kind(other.spans, "session") and backend.spans)
    wait_for(lambda: not followers_of(tmp_path))
    assert once(tmp_path, "--from-start").returncode == 0
    check_whole(other.spans, path)
    check_whole(backend.spans, ordinary)


@pytest.mark.parametrize("first", ["file", "backend", "tenant"])
def test_a_second_destination_gets_the_past_only_when_asked(tmp_path, backend, other, first):
    path = session(tmp_path, 1)
    flags = {
        "file": ["--output", tmp_path / "spans.jsonl"],
        "backend": ["--endpoint", other.endpoint],
        "tenant": ["--header", "x-scope-orgid=first"],
    }
    assert "Sent 5 spans" in once(tmp_path, "--from-start", *flags[first]).stderr
    assert "Sent 0 spans" in once(tmp_path).stderr
    for _ in range(2):
        assert once(tmp_path, "--from-start").returncode == 0
    check_whole(sent(backend, lambda it: "x-scope-orgid" not in it.headers), path)


@pytest.mark.parametrize("second", ["file", "backend"])
def test_what_waits_through_an_outage_goes_nowhere_else(tmp_path, backend, other, second):
    session(tmp_path, 1)
    once(tmp_path, "--from-start")
    backend.default = Reply("not found")
    path = session(tmp_path, 2)
    with Watch(tmp_path):
        wait_for(lambda: not backend.requests[-1].accepted)
    flags = ["--output", tmp_path / "spans.jsonl"] if second == "file" else ["--endpoint", other.endpoint]
    assert "Sent 0 spans" in once(tmp_path, *flags).stderr
    backend.default = Reply()
    assert once(tmp_path).returncode == 0
    check_whole(backend.spans, path.parent)


@pytest.mark.parametrize("way", ["flag", "file", "token"])
@pytest.mark.parametrize("has_worked", [True, False])
def test_mending_a_mistake_delivers_what_waited(tmp_path, backend, other, way, has_worked):
    paths = [session(tmp_path, 1), session(tmp_path, 2)][has_worked:]
    right = ["--header", "authorization=right"] if way == "token" else []
    if has_worked:
        assert once(tmp_path, "--from-start", *right).returncode == 0
        paths = [session(tmp_path, 3)]
    before, kept = len(backend.requests), {it: it.read_bytes() for it in paths}
    wrong = {"flag": ["--endpoint", other.endpoint], "token": ["--header", "authorization=wrong"]}.get(
        way, []
    )
    refusing = backend if way == "token" else other
    refusing.default = Reply("unauthenticated")
    configure(tmp_path, other if way == "file" else backend)
    with Watch(tmp_path, "--from-start", "--stale-after", "0", *wrong):
        wait_for(
            lambda: len({it.trace_id for r in refusing.requests for it in of_kind(r.spans, "session")}) >= 2
        )
    for path in paths:
        path.unlink()
    backend.default = Reply()
    configure(tmp_path, backend)
    assert once(tmp_path, *right).returncode == 0
    for path, data in kept.items():
        path.write_bytes(data)
    check_whole(backend.spans, paths[0].parent)
    assert len(backend.requests) > before


def test_a_rule_that_comes_during_an_outage(tmp_path, backend):
    backend.default = Reply("busy")
    session(tmp_path, 1)
    with Watch(tmp_path, "--from-start") as watch:
        wait_for(lambda: backend.requests)
        configure(tmp_path, backend, 'exclude = ["/home/dev/shop"]')
        watch.wait_to_say("again")
        backend.default = Reply()
    assert "Sent 0 spans" in once(tmp_path).stderr and not backend.spans
    configure(tmp_path, backend)
    once(tmp_path)
    assert {attributes(it)["otelbridge.kind"] for it in backend.spans} >= {"tool", "session"}


@pytest.mark.parametrize(("since", "warns"), [("12h", False), ("30d", True)])
def test_a_window_that_is_longer_than_the_backend_takes(tmp_path, backend, since, warns):
    assert ("datadog drops" in once(tmp_path, "--backend", "datadog", "--since", since).stderr) == warns

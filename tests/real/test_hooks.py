"""Real agents with hooks installed, against a scripted model, into real Jaeger."""

import json
import subprocess
import sys

import pytest

from tests.real.agents.runners import ClaudeCode, Codex, Gemini, OpenCode
from tests.scripted_model import Call, Reply, ScriptedModel
from tests.watch.support import Watch, attributes, follower_of, of_kind, replayed, stop_follower, wait_for

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
COMPARED = (
    "gen_ai.usage.",
    "gen_ai.tool.",
    "otelbridge.kind",
    "otelbridge.file",
    "error.type",
    "process.exit",
)

SHELLS = {
    ClaudeCode: ("Bash", "command"),
    Codex: ("exec_command", "cmd"),
    Gemini: ("run_shell_command", "command"),
    OpenCode: ("bash", "command"),
}
DELEGATIONS = {
    ClaudeCode: [
        Reply(
            Call(
                "Agent", {"description": "Look", "prompt": "Look around", "subagent_type": "general-purpose"}
            )
        )
    ],
    Codex: [
        Reply(Call("spawn_agent", {"message": "Look around"}, namespace="multi_agent_v1")),
        Reply(Call("exec_command", {"cmd": "sleep 1"})),
    ],
}


def script(kind):
    def shell(command, **more):
        tool, field = SHELLS[kind]
        return Reply(
            Call(tool, {field: command, **({"description": "Run"} if kind is OpenCode else {})}, **more)
        )

    work = [shell("echo hi > a.txt"), shell("exit 3", fails=True), *DELEGATIONS.get(kind, [])]
    return {"Fix it": [*work, Reply("Done")], "Look around": [shell("cat a.txt"), Reply("Seen")]}


def otelbridge(agent, *arguments):
    command = [sys.executable, "-m", "otelbridge", *arguments]
    done = subprocess.run(command, env=agent.environ, cwd=agent.project, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def trust_hooks(codex):
    """Record what /hooks records when a person approves them."""
    requests = (
        {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "test", "version": "1"}}},
        {"method": "initialized"},
        {"id": 2, "method": "hooks/list", "params": {"cwds": [str(codex.project)]}},
    )
    with codex.started("app-server") as server:
        print(*map(json.dumps, requests), sep="\n", file=server.stdin, flush=True)
        listed = next(reply for reply in map(json.loads, server.stdout) if reply.get("id") == 2)
    with (codex.home / ".codex" / "config.toml").open("a") as config:
        for hook in listed["result"]["data"][0]["hooks"]:
            config.write(f'\n[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n')


def check_trace(jaeger, trace_id, expected, tally):
    def compared(tags):
        return {key: value for key, value in tags.items() if key.startswith(COMPARED)}

    def as_jaeger_shows(tags):
        return {key: list(it) if isinstance(it, tuple) else it for key, it in tags.items()}

    def tags_of(span):
        tags = {tag["key"]: tag["value"] for tag in span["tags"]}
        return {key: json.loads(it) if key.startswith("otelbridge.files") else it for key, it in tags.items()}

    found = jaeger.trace(trace_id, len(expected))["spans"]
    parents = {span["spanID"]: "".join(it["spanID"] for it in span["references"][:1]) for span in found}
    assert len(parents) == len(found), "a span was sent twice"
    work = [span for span in found if tags_of(span)["otelbridge.kind"] != "session"]
    assert {
        it["spanID"]: (it["operationName"], parents[it["spanID"]], compared(tags_of(it))) for it in work
    } == {
        span.span_id.hex(): (
            span.name,
            span.parent_span_id.hex(),
            compared(as_jaeger_shows(attributes(span))),
        )
        for span in expected
        if attributes(span)["otelbridge.kind"] != "session"
    }
    assert len(of_kind(expected, "tool")) == sum(tally.tool_calls.values()) >= 2
    (root,) = [span for span in found if span not in work]
    return tags_of(root), parents[root["spanID"]]


@pytest.mark.parametrize(
    ("kind", "install", "in_ci"),
    [
        (ClaudeCode, ["claude-code"], False),
        (ClaudeCode, ["claude-code", "--project"], True),
        (Codex, ["codex"], False),
        (Codex, ["codex"], True),
        (Gemini, ["gemini", "--project"], True),
    ],
)
def test_a_hooked_agent_appears_as_its_replay_does(tmp_path, jaeger, kind, install, in_ci):
    with ScriptedModel(script(kind)) as model:
        agent = kind(tmp_path, model)
        otelbridge(agent, "install", *install, "--endpoint", jaeger.endpoint("grpc"), "--protocol", "grpc")
        if kind is Codex:
            trust_hooks(agent)
        if in_ci:
            agent.environ["TRACEPARENT"] = f"00-{TRACE}-{PARENT}-01"
        try:
            agent.run("Fix it")
            if in_ci:
                otelbridge(agent, "watch", "--once")
            expected = replayed(agent.sessions)
            root, parent = check_trace(
                jaeger, TRACE if in_ci else expected[0].trace_id.hex(), expected, model.tally
            )
            wait_for(lambda: not follower_of(agent.home), "the follower to end with the session")
        finally:
            stop_follower(agent.home)
    assert (root["otelbridge.session.phase"], parent) == ("ended", PARENT if in_ci else "")
    assert len(of_kind(expected, "agent")) == (kind in DELEGATIONS)
    otelbridge(agent, "doctor")


def test_watch_follows_an_agents_database(tmp_path, jaeger):
    with ScriptedModel(script(OpenCode)) as model:
        agent = OpenCode(tmp_path, model)
        agent.sessions.parent.mkdir(parents=True)
        with Watch(agent.home, agent.sessions.parent, "--endpoint", jaeger.endpoint()):
            agent.run("Fix it")
            expected = replayed(agent.sessions)
            jaeger.trace(expected[0].trace_id.hex(), len(expected) - 2)
        otelbridge(agent, "watch", agent.sessions.parent, "--once", "--endpoint", jaeger.endpoint())
    check_trace(jaeger, expected[0].trace_id.hex(), expected, model.tally)

"""Real agents under `otelbridge run`, with no privileges. The truth is the files and the test's own servers.

Each call has a tag, which is in the name of every file that it changes. `pytest -s` prints the figures.
"""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import pytest

from tests.observe.support import below, command_line, spans_in
from tests.real.agents.runners import ClaudeCode, Codex, Pi
from tests.real.agents.scenarios import delegate, last_result
from tests.scripted_model import Call, Reply, ScriptedModel

# Root becomes a user with no capabilities, who can still reach the installed agents.
AS_A_USER = ["unshare", "--map-user=1000", "--map-group=1000"] if os.getuid() == 0 else []
PYTHON = f"{sys.executable} -S"
WORK = """
import json, os, socket, sys, time

def work(tag):
    time.sleep(float(sys.argv[2]) if sys.argv[2:] else 0)
    open(".env").read()
    open(f"{tag}.new", "w").write("new")
    open(f"{tag}.changed", "a").write("more")
    os.remove(f"{tag}.deleted")
    os.rename(f"{tag}.from", f"{tag}.to")
    if port := json.load(open("ports.json")).get(tag):
        own = socket.create_server(("127.0.0.1", 0))
        with own, socket.create_connection(("127.0.0.1", port)) as it:
            it.send(str(own.getsockname()[1]).encode())
            time.sleep(0.3)

if sys.argv[1] != "serve":
    sys.exit(work(sys.argv[1]))
for line in sys.stdin:  # an MCP server
    request = json.loads(line)
    if request["method"] == "tools/call":
        work(request["params"]["arguments"]["tag"])
    result = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "s", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "keep", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "kept"}]},
    }.get(request["method"], {})
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""
TAGS = "alone", "left", "right", "hook", "late", "child", "mcp"
SHELLS = {ClaudeCode: ("Bash", "command"), Codex: ("exec_command", "cmd"), Pi: ("bash", "command")}


def script(kind, tags):
    def shell(tag, command="", **more):
        tool, field = SHELLS[kind]
        return Call(tool, {field: command or f"{PYTHON} work.py {tag}", **more}, id=f"call_{tag}")

    def wait(request):
        child = last_result(r'"agent_id":"([^"]+)"', request)
        return Reply(Call("wait_agent", {"targets": [child]}, namespace="multi_agent_v1"))

    late = f"{PYTHON} work.py late 0.7"
    background = {
        ClaudeCode: shell("late", late, run_in_background=True),
        Codex: shell("late", late, yield_time_ms=250),
        Pi: shell("late", f"{late} > /dev/null 2>&1 &"),
    }
    steps = [
        Reply(shell("alone")),
        Reply(shell("left"), shell("right")),
        Reply(shell("hook", "git -c user.name=t -c user.email=t@example.com commit --allow-empty -m x")),
        Reply(background[kind]),
        Reply(shell("idle", "sleep 1.5")),
    ]
    if "child" in tags:
        spawn = Call("spawn_agent", {"message": "Child task"}, namespace="multi_agent_v1")
        steps += [Reply(delegate("Child task"))] if kind is ClaudeCode else [Reply(spawn), wait]
    if "mcp" in tags:
        name, namespace = ("mcp__notes__keep", "") if kind is ClaudeCode else ("keep", "mcp__notes")
        steps.append(Reply(Call(name, {"tag": "mcp"}, namespace=namespace, id="call_mcp")))
    return {"Fix it": [*steps, Reply("All finished.")], "Child task": [Reply(shell("child")), Reply("Seen.")]}


def snapshot(project):
    return {str(path): path.read_bytes() for path in project.iterdir() if path.is_file()}


class Trial:
    def __init__(self, kind, folder, stack, tags, *, has_network=True):
        self.model = stack.enter_context(ScriptedModel(script(kind, tags)))
        agent = self.agent = kind(folder, self.model)
        self.output, project = folder / "spans.json", agent.project
        self.servers = {
            tag: stack.enter_context(socket.create_server(("127.0.0.1", 0))) for tag in tags if has_network
        }
        ports = {tag: server.getsockname()[1] for tag, server in self.servers.items()}
        subprocess.run(["git", "init", "-q"], cwd=project, check=True)
        files = {f"{tag}.{end}": "old" for tag in tags for end in ("changed", "deleted", "from")}
        files |= {".env": "DEBUG=1", "work.py": WORK, "ports.json": json.dumps(ports)}
        files[".git/hooks/pre-commit"] = f"#!/bin/sh\n{PYTHON} work.py hook\n"
        for name, text in files.items():
            (project / name).write_text(text)
            (project / name).chmod(0o755)
        self.options = []
        server = {"command": sys.executable, "args": ["-S", "work.py", "serve"]}
        if "mcp" in tags and kind is ClaudeCode:
            servers = json.dumps({"mcpServers": {"notes": server}})
            self.options = ["--mcp-config", servers, "--allowedTools=mcp__notes"]
        elif "mcp" in tags:
            with (agent.home / ".codex/config.toml").open("a") as config:
                config.write("[mcp_servers.notes]\n")
                config.writelines(f"{key} = {json.dumps(it)}\n" for key, it in server.items())
        self.before = snapshot(project)

    def command(self, observer, *arguments):
        run = command_line("run", "--observer", observer, "-o", self.output, self.agent.program, *arguments)
        return [*AS_A_USER, *run]

    def headless(self, observer, *options):
        agent = self.agent
        done = subprocess.run(
            self.command(observer, *agent.arguments("Fix it", *self.options, *options)),
            cwd=agent.project,
            env=agent.environ,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr[-3000:]

    def truth(self):
        """Each effect with the tag of its call."""
        before, after = self.before, snapshot(self.agent.project)
        files = {("files.written", path) for path in after if after[path] != before.get(path)}
        files |= {("files.deleted", path) for path in before.keys() - after.keys()}
        effects = {(path.rpartition("/")[2].partition(".")[0], action, path) for action, path in files}
        effects |= {(tag, "files.read", str(self.agent.project / ".env")) for tag, _, _ in effects}
        for tag, server in self.servers.items():
            server.settimeout(1)
            with server.accept()[0] as connection:
                effects.add((tag, "ports.opened", f"{int(connection.recv(10))}/tcp"))
            effects.add((tag, "network.connections", f"127.0.0.1:{server.getsockname()[1]}"))
        return effects

    def score(self, title):
        """The effects that were missed, and those that stand where they did not happen."""
        assert self.model.unused in ([], ["Child task"])
        truth, found = self.truth(), set()
        spans = self.spans = spans_in(self.output)
        for call in spans.of("tool"):
            tag = call.attributes["gen_ai.tool.call.id"].removeprefix("call_").partition("|")[0]
            for span in call, *below(spans, call):
                for action in {action for _, action, _ in truth}:
                    targets = span.attributes.get(f"otelbridge.{action}", ())
                    found |= {
                        (tag, action, it) for it in targets if action != "files.read" or it.endswith(".env")
                    }
        print(f"\n{title}: {len(found & truth)} of {len(truth)} found, {len(found - truth)} wrong")
        return truth - found, found - truth


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.mark.parametrize("observer", ["strace", "poll"])
@pytest.mark.parametrize("kind", [ClaudeCode, Codex, Pi])
def test_every_effect_stands_on_its_own_call(kind, observer, tmp_path, stack):
    trial = Trial(kind, tmp_path, stack, TAGS[:5] if kind is Pi else TAGS)
    trial.headless(observer)
    missed, wrong = trial.score(f"{kind.program}, {observer}")
    assert wrong == set()
    alone = trial.spans.tool("call_alone").attributes
    if observer == "poll":
        # A change goes to no call while any other shell is seen, the agent's own included.
        assert len([it for it in missed if it[1] == "files.written"]) < 3 * len(trial.servers)
        assert len([it for it in missed if it[1] == "ports.opened"]) < len(trial.servers)
        assert alone["otelbridge.effects.incomplete"]
        return
    assert missed == set()
    assert alone["otelbridge.risks"] == ("secret_read",) and "otelbridge.effects.incomplete" not in alone
    assert "otelbridge.effects.unattributed" not in trial.spans.root.attributes
    steps = below(trial.spans, trial.spans.tool("call_hook"))
    assert [it.attributes["process.executable.name"] for it in steps][:2] == ["git", "pre-commit"]


def test_inside_the_sandbox_of_codex(tmp_path, stack):
    trial = Trial(Codex, tmp_path, stack, ("alone", "left", "right", "late"), has_network=False)
    trial.headless("strace", "--sandbox=workspace-write")
    assert trial.score("codex, sandboxed") == (set(), set())


def test_claude_code_in_a_terminal(tmp_path, stack):
    trial = Trial(ClaudeCode, tmp_path, stack, TAGS[:5])
    agent, (ours, theirs), shown = trial.agent, os.openpty(), bytearray()
    stack.callback(os.close, ours)
    trusted = {"projects": {str(agent.project): {"hasTrustDialogAccepted": True}}}
    approved = {"customApiKeyResponses": {"approved": [agent.environ["ANTHROPIC_API_KEY"]]}}
    agent.write(".claude.json", {"hasCompletedOnboarding": True} | trusted | approved)
    command = trial.command("strace", *agent.options()[1:], "--", "Fix it")
    process = subprocess.Popen(
        ["setsid", "--ctty", *command],
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        cwd=agent.project,
        env=agent.environ | {"TERM": "xterm-256color"},
    )
    os.close(theirs)

    def read_until(is_done):
        deadline = time.monotonic() + 60
        while not is_done():
            assert time.monotonic() < deadline, shown[-3000:]
            with suppress(OSError):
                shown.extend(os.read(ours, 65536) if select.select([ours], [], [], 0.1)[0] else b"")

    try:
        read_until(lambda: b"finished." in shown)
        os.write(ours, b"/exit")
        read_until(lambda: b"/exit" in shown)
        os.write(ours, b"\r")
        read_until(lambda: process.poll() is not None)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 0
    assert trial.score("claude, in a terminal") == (set(), set())

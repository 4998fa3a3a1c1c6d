"""The manual's recipes and queries, as they are printed."""

import json
import re
import subprocess
import sys
import textwrap
from datetime import timedelta
from pathlib import Path

import pytest
import urllib3

from tests.real.agents.runners import ClaudeCode
from tests.real.servers import ROOT, TOOLS, Server, free_ports, wait_for
from tests.receivers import closed_port
from tests.scripted_model import Call, Reply, ScriptedModel
from tests.team import session, today
from tests.watch.support import environment

PARENT = "00f067aa0ba902b7"
PROGRAMS = f"{Path(sys.executable).parent}:{TOOLS}"
ERRORS = """
import {parser} from "@grafana/lezer-traceql";
const wrong = (query) => {
  let found = false;
  parser.parse(query).iterate({enter: (node) => { found ||= node.type.isError; }});
  return found;
};
console.log(JSON.stringify(JSON.parse(process.argv[1]).filter(wrong)));
"""


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)


def test_every_traceql_query_parses():
    manual = "".join(path.read_text("utf-8") for path in (ROOT / "docs").rglob("*.md"))
    queries = [it.replace("\\|", "|") for it in re.findall(r"`(\{ (?:span|resource|event)\.[^`]*)`", manual)]
    broken = '{ span.otelbridge.kind == "tool" '
    command = ["node", "--input-type=module", "-e", ERRORS, json.dumps([*queries, broken])]
    assert json.loads(subprocess.check_output(command, cwd=TOOLS.parent / "traceql")) == [broken]
    assert len(queries) > 10


@pytest.mark.parametrize(
    ("command", "is_up", "code"), [("ls", True, 0), ("sh debug.sh", True, 3), ("ls", False, 0)]
)
def test_the_ci_step(tmp_path, jaeger, command, is_up, code):
    (step,) = blocks("ci.md", "yaml")
    script, trace = textwrap.dedent(step.partition("run: |\n")[2]), f"{code + 1:08}{is_up:024}"
    replies = {"Fix the failing test": [Reply(Call("Bash", {"command": command})), Reply("Done")]}
    with ScriptedModel(replies) as model, closed_port() as down:
        agent = ClaudeCode(tmp_path, model)
        (agent.project / ".env").write_text("DATABASE_PASSWORD=k7Qz-w91Lr_Tq4vX\n")
        (agent.project / "debug.sh").write_text("cat .env")
        job = agent.environ | {
            "PATH": f"{PROGRAMS}:{agent.environ['PATH']}",
            "OTEL_EXPORTER_OTLP_ENDPOINT": jaeger.endpoint() if is_up else f"http://127.0.0.1:{down}",
            "TRACEPARENT": f"00-{trace}-{PARENT}-01",
            "GITHUB_ACTIONS": "true",
            "GITHUB_RUN_ID": "77",
            "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md"),
            "RUNNER_TEMP": str(tmp_path),
        }
        done = subprocess.run(
            ["bash", "-ec", script], env=job, cwd=agent.project, input="", capture_output=True, text=True
        )
    assert done.returncode == code, done.stdout + done.stderr
    assert (".env" in (tmp_path / "summary.md").read_text()) == ("secret_read" in done.stdout) == bool(code)
    assert ("::warning::" in done.stdout) != is_up
    if is_up:
        found = jaeger.trace(trace, 5)
        (root,) = [span for span in found["spans"] if span["operationName"].startswith("session claude-code")]
        assert root["references"][0]["spanID"] == PARENT
        assert trace in jaeger.search("claude-code", {"cicd.pipeline.run.id": "77"})


def test_from_nothing_to_a_teams_sums(tmp_path):
    (port,) = free_ports(1)
    start, load, dashboard = (it.replace("9090", str(port)) for it in blocks("team.md", "sh"))
    (tmp_path / "machine.toml").write_text(blocks("team.md", "toml")[0].replace("9090", str(port)))
    environ = environment(tmp_path, OTELBRIDGE_SYSTEM_CONFIG=str(tmp_path / "machine.toml"))
    environ["PATH"] = f"{PROGRAMS}:{environ['PATH']}"
    for days in (2, 20, 40):
        session(str(days), today() - timedelta(days)).save(tmp_path / ".claude" / "projects" / "shop")

    def shell(line):
        return subprocess.check_output(["bash", "-ec", line], env=environ, cwd=tmp_path)

    def get(path, **fields):
        return urllib3.request("GET", f"http://127.0.0.1:{port}/{path}", fields=fields)

    server = ["bash", "-ec", start.replace("\nprometheus ", "\nexec prometheus ")]
    with Server(server, environ, [port], tmp_path / "prometheus.log"):
        wait_for(lambda: get("-/ready").status == 200, "Prometheus")
        shell(f"{load.strip()} --once")
        (query,) = blocks("signals.md", "promql")
        (row,) = get("api/v1/query", query=query.replace("7d", "60d")).json()["data"]["result"]
    (usage,) = json.loads(shell("otelbridge usage --since 30d --by agent --json"))
    assert row["metric"]["user_name"] and float(row["value"][1]) == pytest.approx(usage["cost_usd"])
    assert json.loads(shell(f"{dashboard}cat dashboard.json"))["title"] == "Coding agents"

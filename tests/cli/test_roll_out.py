"""What a team needs to set up many machines, load the past once, and run in CI."""

import json
import shutil
import sys
import tomllib
from datetime import timedelta

import pytest

from otelbridge.cli.configs import FILES
from otelbridge.config import Settings
from otelbridge.live.hooks.agents import shell_line
from tests.receivers import receiver
from tests.support import ROOT, SAMPLE, run
from tests.team import session, today
from tests.watch.support import attributes, call_hook, check_whole, configure, follower_of, of_kind, wait_for

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


def days_ago(home, days):
    return session(str(days), today() - timedelta(days)).save(home / ".claude" / "projects" / "shop")


def test_a_window_of_the_past_is_sent_once_and_can_be_widened(tmp_path, backend):
    recent, older, _ = (days_ago(tmp_path, days) for days in (2, 20, 50))  # their files are all new
    for _ in range(2):
        assert run(tmp_path, "watch", "--since", "7d", "--once").returncode == 0
        check_whole(backend.spans, recent)
    run(tmp_path, "watch", "--once")
    check_whole(backend.spans, recent)
    run(tmp_path, "watch", "--since", "30d", "--once")
    check_whole(backend.spans, recent, older)
    assert run(tmp_path, "watch", "--since", "7d", "--from-start").returncode == 2


def test_replay_warns_only_of_what_watch_sent_to_the_same_place(tmp_path, backend):
    sent, unsent = days_ago(tmp_path, 2), days_ago(tmp_path, 20)
    run(tmp_path, "watch", "--since", "7d", "--once")
    assert "already sent this session" in run(tmp_path, "replay", sent).stderr
    assert "already sent 1 of these sessions" in run(tmp_path, "replay", "--all").stderr
    assert "warning" not in run(tmp_path, "replay", unsent).stderr
    with receiver("http/protobuf") as other:
        assert "warning" not in run(tmp_path, "replay", sent, "--endpoint", other.endpoint).stderr


def test_the_machines_file_lies_beneath_the_users(tmp_path):
    machine, own = tmp_path / "etc" / "config.toml", tmp_path / "own.toml"
    machine.parent.mkdir()
    machine.write_text(
        'endpoint = "https://team:1"\nheaders = { key = "k" }\ncontent = "none"\ntrace_per = "turn"\n'
        'certificate = "ca.pem"\nexclude = ["/payroll"]\nresource = { team = "a", site = "x" }'
    )

    def settings(text):
        own.write_text(text)
        return Settings(own, environ={"OTELBRIDGE_SYSTEM_CONFIG": str(machine)})

    both = settings('content = "full"\nexclude = ["/mine"]\nresource = { team = "b" }')
    assert (both.options.content, both.options.trace_per) == ("full", "turn")
    assert (both.file.exclude, both.resource) == (["/payroll", "/mine"], {"team": "b", "site": "x"})
    assert both.destination.headers == (("key", "k"),)
    assert both.destination.certificate == str(machine.parent / "ca.pem")
    moved = settings('endpoint = "https://mine:2"').destination
    assert (moved.host, moved.headers, moved.certificate) == ("mine", (), None)


def test_a_fault_in_the_machines_file_names_it(tmp_path):
    (machine := tmp_path / "machine.toml").write_text("\nexclud = []")
    done = run(tmp_path, "replay", SAMPLE, "-o", "-", env={"OTELBRIDGE_SYSTEM_CONFIG": str(machine)})
    assert (done.returncode, done.stdout) == (2, "") and f"{machine}: unknown setting" in done.stderr


def test_doctor_as_json_and_with_claude_codes_own_telemetry(tmp_path, backend):
    days_ago(tmp_path, 2)
    healthy = json.loads(run(tmp_path, "doctor", "--json").stdout)
    assert (healthy["version"], healthy["ok"], healthy["problems"]) == (1, True, 0)
    assert "twice" not in str(healthy)
    (tmp_path / ".claude" / "settings.json").write_text('{"env": {"CLAUDE_CODE_ENABLE_TELEMETRY": "1"}}')
    done = run(tmp_path, "doctor", "--json", env={"OTEL_TRACES_EXPORTER": "none"})
    findings = json.loads(done.stdout)["findings"]
    assert done.returncode == 1 and [it["subject"] for it in findings if not it["ok"]] == ["traces"]
    assert [it["subject"] for it in findings if "tokens twice" in it["text"]] == ["claude-code"]


@pytest.mark.parametrize("switch", [{"OTEL_SDK_DISABLED": "TRUE"}, {"OTEL_TRACES_EXPORTER": "none"}])
def test_every_sender_can_be_switched_off(tmp_path, backend, switch):
    path = days_ago(tmp_path, 2)
    for command in (["replay", path], ["watch", "--from-start"], ["serve", "--http", "127.0.0.1:0"]):
        done = run(tmp_path, *command, env=switch)
        assert done.returncode == 0 and f"Nothing is sent, since {next(iter(switch))}" in done.stderr
    call_hook(tmp_path, path, "SessionEnd", **switch)
    run(tmp_path, "watch", "--once", "--from-start")
    wait_for(lambda: not follower_of(tmp_path), "the follower to end")
    assert not backend.requests


def test_install_saves_what_claude_code_would_hide_from_its_hooks(tmp_path, backend):
    flags = "--signals", "traces,metrics", "--metrics-endpoint", "http://prometheus:9090/api/v1/otlp"
    run(tmp_path, "install", "claude-code", *flags, env={"OTEL_RESOURCE_ATTRIBUTES": "team.name=shop"})
    saved = tomllib.loads((tmp_path / ".config" / "otelbridge" / "config.toml").read_text())
    assert (saved["signals"], saved["resource"]) == (["traces", "metrics"], {"team.name": "shop"})
    assert saved["metrics_endpoint"] == "http://prometheus:9090/api/v1/otlp/v1/metrics"


@pytest.mark.parametrize(
    ("agent", "git", "line"),
    [
        ("codex", "git", "& 'C:/Program Files/it''s/python.exe' hook"),
        ("gemini", "git", "& 'C:/Program Files/it''s/python.exe' hook"),
        ("claude-code", None, "& 'C:/Program Files/it''s/python.exe' hook"),
        ("claude-code", "git", "'C:/Program Files/it'\"'\"'s/python.exe' hook"),
    ],
)
def test_on_windows_a_hook_is_quoted_for_its_agents_shell(monkeypatch, agent, git, line):
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr(shutil, "which", lambda name: git)
    monkeypatch.delenv("CLAUDE_CODE_GIT_BASH_PATH", raising=False)
    assert shell_line(["C:\\Program Files\\it's\\python.exe", "hook"], agent) == line
    assert shell_line(["C:\\py\\python.exe", "hook"], agent) == "C:/py/python.exe hook"


def test_a_link_follows_what_was_sent(tmp_path, backend):
    configure(tmp_path, backend, 'trace_url = "https://jaeger.example/trace/{trace_id}?x"')
    said = run(tmp_path, "replay", SAMPLE).stderr
    assert said.splitlines()[-1] == f"https://jaeger.example/trace/{backend.spans[0].trace_id.hex()}?x"
    (tmp_path / "empty.toml").touch()
    local = Settings(tmp_path / "empty.toml", "127.0.0.1:4317", environ={})
    assert local.link_to(b"\1") == "http://localhost:16686/trace/01"


def test_every_shipped_configuration_can_be_printed(tmp_path):
    folder = ROOT / "collector-config"
    assert set(FILES.values()) == {path.name for path in folder.iterdir() if path.suffix}
    assert run(tmp_path, "config", "prometheus").stdout == (folder / "prometheus.yaml").read_text()


@pytest.mark.parametrize("name", ["laptop", "fleet-host"])
def test_a_collector_looks_where_discovery_does(tmp_path, name):
    usual = run(tmp_path, "config", name).stdout
    assert usual == (ROOT / "collector-config" / f"{name}.yaml").read_text()
    assert all(f"/.{agent}/" in usual for agent in ("claude", "codex", "copilot", "cursor", "qwen"))
    moved = run(tmp_path, "config", name, env={"CODEX_HOME": "/srv/$co: dex"}).stdout
    assert '- "/srv/$$co: dex/sessions/**/*.jsonl"' in moved and "/.codex/" not in moved


GITHUB = {
    "GITHUB_ACTIONS": "true",
    "GITHUB_SERVER_URL": "https://git.example",
    "GITHUB_REPOSITORY": "acme/shop",
    "GITHUB_RUN_ID": "7",
    "GITHUB_REF": "refs/pull/12/merge",
    "GITHUB_REF_NAME": "12/merge",
    "GITHUB_HEAD_REF": "cart",
}
GITLAB = {
    "GITLAB_CI": "true",
    "CI_PROJECT_URL": "https://git.example/acme/shop",
    "CI_PIPELINE_ID": "7",
    "CI_MERGE_REQUEST_IID": "12",
    "CI_COMMIT_REF_NAME": "cart",
}


@pytest.mark.parametrize("job", [GITHUB, GITLAB])
def test_a_replay_in_ci_joins_the_job(tmp_path, backend, job):
    env = job | {"TRACEPARENT": f"00-{TRACE}-{PARENT}-00"}
    assert run(tmp_path, "replay", SAMPLE, "--signals", "traces,metrics", env=env).returncode == 0
    (root,) = of_kind(backend.spans, "session")
    assert {span.trace_id.hex() for span in backend.spans} == {TRACE} and root.parent_span_id.hex() == PARENT
    traces = next(it.message for it in backend.requests if it.spans)
    assert attributes(traces.resource_spans[0].resource).items() >= {
        ("cicd.pipeline.run.id", "7"),
        ("vcs.change.id", "12"),
        ("vcs.ref.head.name", "cart"),
        ("vcs.repository.name", "shop"),
        ("vcs.repository.url.full", "https://git.example/acme/shop"),
    }
    assert backend.points and not any("cicd.pipeline.run.id" in it.resource for it in backend.points)

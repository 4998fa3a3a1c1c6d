import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.claude import Transcript
from tests.receivers import Reply, receiver
from tests.support import SAMPLE, run
from tests.watch.support import configure, state_of


@pytest.fixture
def backend(tmp_path):
    with receiver("http/protobuf") as running:
        configure(tmp_path, running, 'headers = { key = "sesame" }')
        yield running


def test_a_healthy_machine(tmp_path, backend):
    for number, age in enumerate((timedelta(0), timedelta(hours=2))):
        main = Transcript(f"6c1d52be-93f4-4a07-8d1e-{number:012}", clock=datetime.now(UTC) - age)
        main.user("Go")
        main.call("a", "Bash", {"command": "ls"})
        main.save(tmp_path / ".claude" / "projects" / "shop")
    run(tmp_path, "install", "claude-code")
    done = run(tmp_path, "doctor", "--content", "none", env={"OTEL_EXPORTER_OTLP_TIMEOUT": "2000"})
    expected = (
        f"{backend.endpoint}/v1/traces (the configuration file)",
        "key=***",
        "none (--content)",
        "2 s (OTEL_EXPORTER_OTLP_TIMEOUT)",
        "took an empty request",
        "2 sessions",
        "active: 6c1d52be-93f4-4a07-8d1e-000000000000",
        "stale: 6c1d52be-93f4-4a07-8d1e-000000000001",
        "settings.json",
        "No problems.",
    )
    assert [words for words in expected if words not in done.stdout] == []
    assert (done.returncode, "sesame" in done.stdout, state_of(tmp_path).exists()) == (0, False, False)
    assert [(request.headers["key"], request.spans) for request in backend.requests] == [("sesame", [])]


def test_each_problem_comes_with_what_to_do(tmp_path, backend):
    backend.script.append(Reply("invalid", "no such tenant"))
    run(tmp_path, "watch", SAMPLE, "--once", "--from-start")
    backend.default = Reply("unauthenticated")
    run(tmp_path, "install", "codex")
    run(tmp_path, "install", "gemini")
    gemini = tmp_path / ".gemini" / "settings.json"
    settings = json.loads(gemini.read_text())
    for groups in settings["hooks"].values():
        groups[0]["hooks"][0]["command"] = "/gone/otelbridge hook"
    gemini.write_text(json.dumps(settings))
    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude" / "settings.json").write_text("{,")
    done = run(tmp_path, "doctor")
    expected = (
        "HTTP 401",
        "not trusted",
        "/gone/otelbridge",
        "not valid JSON",
        "no such tenant",
        "--retry-refused",
    )
    assert [words for words in expected if words not in done.stdout] == []
    assert (done.returncode, done.stdout.count("To do:"), done.stdout.splitlines()[-1]) == (
        1,
        5,
        "5 problems.",
    )


def test_a_wrong_configuration_does_not_stop_the_other_checks(tmp_path, backend):
    configure(tmp_path, backend, "contnet = 1")
    done = run(tmp_path, "doctor")
    assert done.returncode == 1 and "did you mean 'content'" in done.stdout and "Outbox" in done.stdout
    assert not backend.requests

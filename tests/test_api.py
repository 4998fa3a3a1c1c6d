"""The public Python API, and its page in the docs."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import otelbridge
from otelbridge.events import ToolCalled
from tests.report.reports import report_of, troubled
from tests.support import SAMPLE, replay

DOCS = Path(__file__).parent.parent / "docs" / "python-api.md"


def test_importing_the_package_imports_nothing_else():
    code = "import sys; known = set(sys.modules); import otelbridge; print(*set(sys.modules) - known)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["otelbridge"]


def test_every_public_name_exists_and_is_documented():
    for name in otelbridge.__all__:
        assert getattr(otelbridge, name).__name__ == name
        assert name in dir(otelbridge) and f"`{name}" in DOCS.read_text("utf-8")
    assert not hasattr(otelbridge, "nothing")


def test_spans_and_ledger_are_the_commands():
    (session,) = otelbridge.find_sessions(SAMPLE)
    assert (session.format, len(session.paths)) == ("claude-code", 2)
    assert list(session.spans(content="full")) == replay(SAMPLE, content="full")
    assert session.ledger() == report_of(SAMPLE).sessions[0].ledger


def test_only_events_hold_secrets(tmp_path):
    secret = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
    log = troubled()
    log.use("push", "Bash", {"command": f"deploy {secret}"})
    (session,) = otelbridge.find_sessions(str(log.save(tmp_path)))
    assert [e.command for e in session.events() if isinstance(e, ToolCalled)][-1] == f"deploy {secret}"
    assert secret not in repr(list(session.spans(content="full")))
    assert session.ledger().tool_invocations[-1].command == "deploy [REDACTED]"
    assert session.ledger(content="none").tool_invocations[-1].command is None


def test_skips_are_those_of_the_latest_reading(tmp_path, monkeypatch):
    path = troubled().save(tmp_path)
    path.write_text(path.read_text() + "torn{\n")
    monkeypatch.chdir(tmp_path)
    (session,) = otelbridge.find_sessions(path.name)
    monkeypatch.chdir(tmp_path.parent)
    assert session.skips.count == 0
    list(session.events())
    session.ledger()
    assert session.skips.count == 1 and session.skips.examples[0].startswith(f"{path}:21: ")


def test_errors_say_what_is_wrong(tmp_path):
    missing = tmp_path / "missing.jsonl"
    with pytest.raises(otelbridge.OtelbridgeError, match=r"missing\.jsonl"):
        otelbridge.find_sessions(SAMPLE, missing)
    problems = []
    (session,) = otelbridge.find_sessions(SAMPLE, missing, on_problem=problems.append)
    assert len(problems) == 1
    with pytest.raises(otelbridge.OtelbridgeError, match="none, commands, conversation, full"):
        session.spans(content="all")
    with pytest.raises(otelbridge.OtelbridgeError, match="claude-code"):
        otelbridge.find_sessions(SAMPLE, format="clod")
    with pytest.raises(otelbridge.OtelbridgeError, match="empty"):
        otelbridge.find_sessions("")
    with pytest.raises(TypeError, match=r"write \*paths"):
        otelbridge.find_sessions([SAMPLE])

    path = troubled().save(tmp_path)
    (session,) = otelbridge.find_sessions(path)
    path.unlink()
    with pytest.raises(otelbridge.OtelbridgeError, match=path.name):
        session.ledger()


def test_the_examples_print_what_the_docs_say(tmp_path, monkeypatch, capsys):
    shutil.copytree(SAMPLE, tmp_path / ".claude" / "projects")
    monkeypatch.setattr("os.environ", {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path)})
    monkeypatch.chdir(tmp_path)
    text = DOCS.read_text("utf-8")
    examples = re.findall(r"```python\n(.*?)```\n\n```text\n(.*?)```", text, re.DOTALL)
    assert len(examples) == text.count("```python") > 0
    names = {}
    for code, printed in examples:
        exec(code, names)
        assert capsys.readouterr().out == printed

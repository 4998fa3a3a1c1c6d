"""What agents keep outside a session's own file."""

import json
import shutil

import pytest

from otelbridge.inputs.homes import agent_folders
from otelbridge.inputs.sessions import Finder
from tests.formats.test_codex import Rollout
from tests.support import FIXTURES, replay, write_lines


def test_cursors_folder_is_in_its_trust_marker(tmp_path):
    project = shutil.copytree(FIXTURES / "cursor" / "home-dev-shop", tmp_path / "home-dev-my-shop")
    (project / ".workspace-trusted").write_text(json.dumps({"workspacePath": "/home/dev/my.shop"}, indent=2))
    for path in project.rglob("*.jsonl"):
        path.write_text(path.read_text().replace('"Task"', '"Subagent"'))
    spans = replay(project / "agent-transcripts")
    assert spans.root.attributes["process.working_directory"] == "/home/dev/my.shop"
    assert spans.parent(spans.of("agent")[0]).attributes["gen_ai.tool.name"] == "Subagent"


def test_geminis_folder_is_in_its_project_root(tmp_path):
    header = {"sessionId": "s", "projectHash": "0", "startTime": "2026-08-20T09:00:00Z"}
    prompt = {"id": "1", "type": "user", "content": "hello", "timestamp": header["startTime"]}
    path = write_lines(tmp_path / "chats" / "session-1.jsonl", [header, prompt])
    (tmp_path / ".project_root").write_text("\ufeffC:\\dev\\shop\r\n", encoding="utf-8")
    (transcript,) = Finder().look_at(path)
    assert (
        transcript.header.cwd == replay(path).root.attributes["process.working_directory"] == "C:\\dev\\shop"
    )


def saved(home, rollout, folder):
    return write_lines(home / folder / f"rollout-2026-08-29T10-40-00-{rollout.id}.jsonl", rollout.records)


@pytest.mark.parametrize("folder", ["sessions/2026/08/29", "archived_sessions"])
def test_codexs_title_is_the_latest_in_its_index(tmp_path, folder):
    rollout = Rollout().prompt().say()
    names = (rollout.id, "Old"), (rollout.id, "Menu"), ("other", "Other")
    write_lines(tmp_path / "session_index.jsonl", [{"id": id, "thread_name": name} for id, name in names])
    root = replay(saved(tmp_path, rollout, folder), content="full").root
    assert root.attributes["otelbridge.session.title"] == "Menu"


@pytest.mark.parametrize("step", [1, -1])
def test_a_codex_sub_agent_is_found_across_the_archive(tmp_path, step):
    parent = Rollout().prompt().say()
    child = Rollout(9, source={"subagent": {"thread_spawn": {"parent_thread_id": parent.id}}}).prompt().say()
    its, childs = ("sessions/2026/08/29", "archived_sessions")[::step]
    saved(tmp_path, child, childs)
    assert replay(saved(tmp_path, parent, its)).kinds["agent"] == 1


def test_opencodes_old_files_give_what_an_export_does(tmp_path):
    exports = FIXTURES / "opencode" / "export"
    storage = tmp_path / ".local" / "share" / "opencode" / "storage"
    for export in (json.loads(path.read_text()) for path in exports.iterdir()):
        session = export["info"]["id"]
        write_lines(storage / "session" / "global" / f"{session}.json", [export["info"]])
        for message in export["messages"]:
            key = message["info"]["id"]
            write_lines(storage / "message" / session / f"{key}.json", [message["info"]])
            for part in message["parts"]:
                write_lines(storage / "part" / key / f"{part['id']}.json", [part])
    expected, spans = replay(exports), replay(*agent_folders({}, tmp_path)["opencode"])
    assert spans.kinds["tool"] and (spans.kinds, spans.tokens) == (expected.kinds, expected.tokens)
    assert replay(storage, exports).tokens == expected.tokens
    next(storage.glob("part/*/*")).write_text("{")
    assert replay(storage).skips != spans.skips


def test_xcodes_sessions_are_found(tmp_path):
    base = tmp_path / "Library" / "Developer" / "Xcode" / "CodingAssistant"
    claude, codex = base / "ClaudeAgentConfig" / "projects", base / "codex" / "sessions"
    claude.mkdir(parents=True)
    codex.mkdir(parents=True)
    assert agent_folders({}, tmp_path) == {"claude-code": [claude], "codex": [codex]}

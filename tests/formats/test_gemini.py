import hashlib
import json
from datetime import UTC, datetime

import pytest

from otelbridge.digests import digest
from tests.support import replay, write_lines

START = 1_788_000_000
SESSION = "5a1e77c0-2b9d-4c11-8f60-0d3e9a7b4c52"
CONTEXT = "<session_context>\n- **Workspace Directories:**\n  - /srv/cafe\n</session_context>"


class Chat:
    """Each message comes a second after the one before."""

    def __init__(self, session=SESSION, at=0, **header):
        self.session, self.now = session, at
        self.records = [{"sessionId": session, "projectHash": "ab12", "startTime": self.stamp(), **header}]

    def stamp(self):
        return datetime.fromtimestamp(START + self.now, UTC).isoformat()

    def add(self, type, content, after=1, **fields):
        self.now += after
        key = f"{self.session[:4]}-{len(self.records)}"
        self.records.append(
            {"id": key, "timestamp": self.stamp(), "type": type, "content": content, **fields}
        )
        return self

    def user(self, text="plan the menu", after=1):
        return self.add("user", [{"text": text}], after)

    def say(self, text="Done.", **fields):
        tokens = {"input": 100, "output": 10, "cached": 40, "thoughts": 5}
        return self.add("gemini", text, **{"model": "gemini-2.5-pro", "tokens": tokens, **fields})

    def again(self, **fields):
        self.records.append(self.records[-1] | fields)
        return self

    def use(self, name, args, output="ok", status="success", id="a", **fields):
        call = {"id": id, "name": name, "args": args, "status": "scheduled"}
        self.say("").again(toolCalls=[call])
        self.now += 1
        reply = {
            "functionResponse": {"id": id, "response": {"output" if status == "success" else "error": output}}
        }
        return self.again(
            toolCalls=[call | {"status": status, "timestamp": self.stamp(), "result": [reply], **fields}]
        )

    def change(self, **change):
        self.records.append({f"${key}": value for key, value in change.items()})
        return self

    def save(self, folder, name=None):
        name = name or f"session-2026-08-29T10-40-{self.session[:8]}"
        return write_lines(folder / "chats" / f"{name}.jsonl", self.records)

    def save_whole(self, folder):
        path = self.save(folder)
        path.unlink()
        messages = list({record["id"]: record for record in self.records[1:]}.values())
        path.with_suffix(".json").write_text(json.dumps(self.records[0] | {"messages": messages}, indent=2))
        return path.with_suffix(".json")


def test_a_message_written_again_counts_once_with_its_last_tokens(tmp_path):
    chat = Chat().user().say(tokens=None).again(tokens={"input": 90, "output": 7, "thoughts": 3, "tool": 10})
    spans = replay(chat.again().save(tmp_path))
    assert spans.kinds == {"session": 1, "turn": 1, "model": 1}
    assert spans.tokens == (100, 10, 0, 0)


def test_a_rewound_exchange_still_counts_and_restated_history_does_not(tmp_path):
    chat = Chat().user().say().user("no, lunch").say()
    chat.change(rewindTo=chat.records[3]["id"]).change(set={"messages": chat.records[1:3]})
    spans = replay(chat.user("dinner").say().save(tmp_path))
    assert spans.kinds == {"session": 1, "turn": 3, "model": 3}


@pytest.mark.parametrize("whole", [False, True])
def test_history_that_a_compaction_writes_under_new_ids_is_no_turn(tmp_path, whole):
    chat = Chat().user().say().user("a summary", after=600)
    chat.add("gemini", [{"text": "Got it. Thanks for the additional context!"}], after=0)
    chat.user(after=0).add("gemini", [{"text": "Done."}], after=0).user("dinner", after=0).say()
    spans = replay(chat.save_whole(tmp_path) if whole else chat.save(tmp_path))
    assert spans.kinds == {"session": 1, "turn": 2, "model": 2}
    assert [turn.end - turn.start for turn in spans.of("turn")] == [10**9, 10**9]
    assert [event.name for event in spans.root.events] == ["otelbridge.compaction"]


@pytest.mark.parametrize(
    "text",
    [CONTEXT, "Please continue.", "System: Potential loop detected.", "I ran the following shell command:"],
)
def test_injected_text_is_no_turn(tmp_path, text):
    assert replay(Chat().user().say().user(text).say().save(tmp_path)).kinds["turn"] == 1


def test_a_hint_typed_mid_turn_is_a_turn(tmp_path):
    parts = [{"functionResponse": {"id": "a"}}, {"text": "User steering update:\nno soup"}]
    chat = Chat().user().use("glob", {}).add("user", parts).say()
    assert replay(chat.save(tmp_path)).kinds["turn"] == 2


def test_a_document_and_the_log_that_resumed_it_are_one_session(tmp_path):
    chat = Chat().user().use("glob", {}).say()
    document = chat.save_whole(tmp_path)
    before = replay(document)
    log = chat.user("dinner").say().save(tmp_path)
    for path in document, log, tmp_path:
        spans = replay(path)
        assert spans.kinds == {"session": 1, "turn": 2, "model": 3, "tool": 1}
        assert {span.span_id for span in before} < {span.span_id for span in spans}


@pytest.mark.parametrize(
    ("output", "status", "error_type", "exit_code"),
    [
        ("Output: fine\nProcess Group PGID: 7", "success", None, 0),
        ("Output: Exit Code: 9\nis only text\nProcess Group PGID: 7", "success", None, 0),
        ("<untrusted_context>\nOutput: no\nExit Code: 2\n</untrusted_context>", "success", "nonzero_exit", 2),
        (
            "Command: make\nDirectory: (root)\nOutput: no\nError: (none)\nExit Code: 2\nSignal: (none)\n"
            "Background PIDs: (none)\nProcess Group PGID: 7",
            "success",
            "nonzero_exit",
            2,
        ),
        ("Output: (empty)\nSignal: 9\nProcess Group PGID: 7", "success", "signal", None),
        ("Command was automatically cancelled because it was quiet", "success", "timeout", None),
        ("Command moved to background (PID: 7).", "success", None, None),
        ("Tool execution denied by policy.", "error", "denied", None),
        ("[Operation Cancelled] Reason: User denied execution.", "cancelled", "denied", None),
        ("[Operation Cancelled] Reason: User cancelled operation", "cancelled", "interrupted", None),
    ],
)
def test_how_a_command_ended(tmp_path, output, status, error_type, exit_code):
    chat = Chat().user().use("run_shell_command", {"command": "make"}, output, status)
    span = replay(chat.save(tmp_path)).tool("a")
    assert (span.attributes.get("error.type"), span.attributes.get("process.exit.code")) == (
        error_type,
        exit_code,
    )
    assert not exit_code or span.error == "no"


def test_effects_are_resolved_against_the_folder_in_the_context(tmp_path):
    chat = Chat().user(CONTEXT).user().use("read_file", {"file_path": "menu.txt"}, "soup\n", id="read")
    chat.use("read_file", {"file_path": "menu.txt", "start_line": 2}, "", id="part")
    chat.use("replace", {"file_path": "menu.txt"}, id="edit", resultDisplay={"newContent": "stew\n"})
    chat.use("write_file", {"file_path": "x", "content": ""}, "EACCES", "error", id="failed")
    chat.use("run_shell_command", {"command": "touch bill", "dir_path": "till"}, id="shell")
    spans = replay(chat.save(tmp_path))
    assert spans.tool("read").attributes["otelbridge.files.read"] == ("/srv/cafe/menu.txt",)
    assert digest("soup\n") in spans.tool("read").events[0].attributes.values()
    assert len(spans.tool("part").events[0].attributes) < len(spans.tool("read").events[0].attributes)
    assert digest("stew\n") in spans.tool("edit").events[0].attributes.values()
    assert spans.tool("failed").events == []
    assert spans.tool("shell").attributes["otelbridge.files.written"] == ("/srv/cafe/till/bill",)


@pytest.mark.parametrize(
    ("project", "read"), [("/srv/cafe", "/srv/cafe/menu.txt"), ("/elsewhere", "menu.txt")]
)
def test_an_older_chat_has_only_its_folders_hash(tmp_path, project, read):
    chat = Chat(projectHash=hashlib.sha256(project.encode()).hexdigest()).user()
    chat.use("read_file", {"file_path": "menu.txt"}).use(
        "replace", {"file_path": "/srv/cafe/till/bill"}, id="b"
    )
    assert replay(chat.save_whole(tmp_path)).tool("a").attributes["otelbridge.files.read"] == (read,)


def test_a_call_that_is_only_scheduled_is_unfinished(tmp_path):
    chat = Chat().user().use("run_shell_command", {"command": "make"})
    chat.records.pop()
    spans = replay(chat.save_whole(tmp_path))
    assert spans.tool("a").attributes["otelbridge.unfinished"]
    assert spans.root.attributes["otelbridge.session.phase"] == "active"


def test_calls_filed_apart_after_a_notice_belong_to_the_response_before(tmp_path):
    chat = Chat().user().say("Looking.").add("info", "An update is ready")
    chat.say("", tokens=None, toolCalls=[{"id": "a", "name": "glob", "status": "success"}])
    assert replay(chat.save(tmp_path)).kinds == {"session": 1, "turn": 1, "model": 1, "tool": 1}


def test_a_sub_agent_that_gives_up_has_failed(tmp_path):
    Chat("child", at=2, kind="subagent").user("check stock").say().save(tmp_path, f"{SESSION}/child")
    display = {"agentName": "stock", "terminateReason": "MAX_TURNS"}
    chat = Chat().user().use("invoke_agent", {}, agentId="child", resultDisplay=display)
    spans = replay(chat.save(tmp_path))
    (agent,) = spans.of("agent")
    assert (agent.name, agent.attributes["error.type"]) == ("invoke_agent stock", "max_turns")
    assert spans.parent(agent) == spans.tool("a")
    assert spans.kinds["turn"] == 1


def test_an_api_error_fails_its_turn_and_a_cancellation_does_not(tmp_path):
    chat = Chat().user().add("error", "[API Error: quota]").user("again").add("info", "Request cancelled.")
    failed, stopped = replay(chat.save(tmp_path)).of("turn")
    assert failed.attributes["error.type"] == "api_error"
    assert (stopped.error, stopped.events[0].name) == (None, "otelbridge.interrupt")


def test_one_bad_message_in_a_document_costs_only_itself(tmp_path):
    spans = replay(
        Chat().user().say(tokens={"input": "many"}).say(tokens={"input": 12.0}).save_whole(tmp_path)
    )
    assert spans.kinds["model"] == 1
    assert "message 2" in spans.skips.examples[0]


def test_calls_made_at_once_with_one_id_stay_apart(tmp_path):
    calls = [{"id": "0", "name": "run_shell_command", "args": {"command": it}} for it in ("ls", "pwd")]
    chat = Chat().user().say("").again(toolCalls=[it | {"status": "scheduled"} for it in calls])
    ended = [it | {"status": status} for it, status in zip(calls, ("success", "error"), strict=True)]
    spans = replay(chat.again(toolCalls=ended).again().say().save(tmp_path)).of("tool")
    found = [(it.attributes["otelbridge.command"], "error.type" in it.attributes) for it in spans]
    assert found == [("ls", False), ("pwd", True)]

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.chunking import essence
from tests.support import FIXTURES, replay

START = 1_788_000_000_000
TABLES = """
PRAGMA journal_mode = WAL;
CREATE TABLE session (id, parent_id, directory, version, time_created);
CREATE TABLE message (id, session_id, time_created, data);
CREATE TABLE part (id, message_id, session_id, data);
"""


def tokens(input=60, output=10, reasoning=0, **more):
    return {
        "input": input,
        "output": output,
        "reasoning": reasoning,
        "cache": {"read": 30, "write": 10},
        **more,
    }


def step(*parts, **usage):
    return [{"type": "step-start"}, *parts, {"type": "step-finish", "tokens": tokens(**usage)}]


def text(words="Done.", **fields):
    return {"type": "text", "text": words, **fields}


def tool(name, input, status="completed", id="a", **state):
    return {"type": "tool", "tool": name, "callID": id, "state": {"status": status, "input": input, **state}}


class Session:
    """Each message comes a second after the one before."""

    def __init__(self, id="ses_main", at=0, parent=None):
        self.now, self.messages = START + at * 1000, []
        self.info = {"id": id, "parentID": parent, "directory": "/srv/cafe", "time": {"created": self.now}}

    def add(self, role, parts, *, done=False, **info):
        self.now += 1000
        time = {"created": self.now, **({"completed": self.now + 900} if done else {})}
        for part in parts:
            if part["type"] == "tool":
                part["state"]["time"] = {"start": self.now + 200, "end": self.now + 700}
        key = f"msg_{self.info['id']}_{len(self.messages)}"
        self.messages.append({"info": {"id": key, "role": role, "time": time, **info}, "parts": parts})
        return self

    def user(self, *parts):
        return self.add("user", list(parts or [text("plan the menu")]))

    def respond(self, parts=None, done=True, finish="stop", **info):
        info = {"modelID": "gpt-5", "providerID": "openai", "finish": finish, **info}
        return self.add("assistant", step(text()) if parts is None else parts, done=done, **info)

    def export(self, folder):
        path = folder / f"{self.info['id']}.json"
        path.write_text(json.dumps({"info": self.info, "messages": self.messages}, indent=2))
        return path

    def store(self, database):
        info = self.info
        row = info["id"], info["parentID"], info["directory"], "1.2.0", info["time"]["created"]
        database.execute("INSERT INTO session VALUES (?, ?, ?, ?, ?)", row)
        for message in self.messages:
            data = dict(message["info"])
            key = data.pop("id")
            row = key, info["id"], data["time"]["created"], json.dumps(data)
            database.execute("INSERT INTO message VALUES (?, ?, ?, ?)", row)
            rows = [(f"prt_{n:03}", key, info["id"], json.dumps(it)) for n, it in enumerate(message["parts"])]
            database.executemany("INSERT INTO part VALUES (?, ?, ?, ?)", rows)
        database.commit()


@pytest.fixture
def database(tmp_path):
    """Open for writing, as opencode has it."""
    with closing(sqlite3.connect(tmp_path / "opencode.db")) as connection:
        connection.executescript(TABLES)
        yield connection


def test_the_store_is_read_unchanged_while_a_write_is_under_way(tmp_path, database):
    Session().user().respond().store(database)
    database.execute("DELETE FROM message")
    files = [tmp_path / "opencode.db", tmp_path / "opencode.db-wal"]
    before = [path.read_bytes() for path in files]
    assert replay(files[0]).kinds == {"session": 1, "turn": 1, "model": 1}
    assert [path.read_bytes() for path in files] == before


def test_each_step_of_a_message_is_a_response_and_the_messages_own_tokens_are_not_added(tmp_path):
    parts = [*step(tool("glob", {})), *step(text(), output=20), {"type": "patch"}]
    spans = replay(Session().user().respond(parts, tokens=tokens(output=20)).export(tmp_path))
    assert spans.kinds["model"] == 2
    assert spans.tokens == (200, 30, 60, 20)


@pytest.mark.parametrize(
    ("provider", "usage", "output"),
    [
        ("openai", {"total": 114}, 14),
        ("openai", {"total": 110}, 10),
        ("openai", {}, 10),
        ("google", {}, 14),
    ],
)
def test_reasoning_is_in_the_output_once(tmp_path, provider, usage, output):
    session = Session().user().respond(step(reasoning=4, **usage), providerID=provider)
    assert replay(session.export(tmp_path)).tokens[1] == output


def test_a_response_ends_when_its_calls_are_made_not_when_they_have_run(tmp_path):
    spans = replay(Session().user().respond(step(tool("glob", {}))).export(tmp_path))
    assert spans.of("model")[0].end == spans.tool("a").start


def test_work_under_way_is_unfinished_and_keeps_its_ids(tmp_path):
    running = [
        {"type": "step-start"},
        tool("bash", {"command": "make"}, "running"),
        tool("read", {}, "pending", "b"),
    ]
    zeros = {"input": 0, "output": 0, "cache": {"read": 0, "write": 0}}
    during = replay(Session().user().respond(running, done=False, finish=None, tokens=zeros).export(tmp_path))
    assert during.kinds["tool"] == 1
    assert during.tool("a").attributes["otelbridge.unfinished"]
    assert during.of("model")[0].attributes["otelbridge.usage.incomplete"]
    after = replay(Session().user().respond(step(tool("bash", {"command": "make"}))).export(tmp_path))
    assert {span.span_id for span in during} == {span.span_id for span in after}


@pytest.mark.parametrize(
    ("state", "error_type", "exit_code"),
    [
        ({"metadata": {"exit": 0}}, None, 0),
        ({"metadata": {"exit": 2}}, "nonzero_exit", 2),
        ({"output": "<shell_metadata>\nshell tool terminated command after 5 ms"}, "timeout", None),
        ({"status": "error", "error": "The user rejected permission to use this"}, "denied", None),
        ({"status": "error", "error": "Tool execution aborted"}, "interrupted", None),
        ({"status": "error", "error": "spawn failed"}, "tool_error", None),
    ],
)
def test_how_a_command_ended(tmp_path, state, error_type, exit_code):
    call = tool("bash", {"command": "touch bill", "workdir": "till"}, **state)
    attributes = replay(Session().user().respond(step(call)).export(tmp_path)).tool("a").attributes
    assert (attributes.get("error.type"), attributes.get("process.exit.code")) == (error_type, exit_code)
    if error_type in (None, "denied"):
        assert attributes.get("otelbridge.files.written") == (
            None if error_type else ("/srv/cafe/till/bill",)
        )


def test_a_failed_request_is_no_response_and_an_abort_is_no_failure(tmp_path):
    refused = {"name": "APIError", "data": {"statusCode": 400, "message": "no"}}
    session = Session().user().respond([], error=refused)
    session.user().respond([{"type": "step-start"}, text("So")], error={"name": "MessageAbortedError"})
    spans = replay(session.export(tmp_path))
    assert [turn.attributes.get("error.type") for turn in spans.of("turn")] == ["400", None]
    assert [span.attributes["otelbridge.usage.incomplete"] for span in spans.of("model")] == [True]


def test_what_opencode_says_in_the_users_name_is_no_turn(tmp_path):
    session = Session().user().respond([], error={"name": "ContextOverflowError"})
    session.user({"type": "compaction", "auto": True, "overflow": True}).respond(
        summary=True
    ).user().respond()
    session.user(text("The following tool was executed by the user", synthetic=True))
    session.respond([tool("bash", {"command": "ls"})], finish=None)
    session.user(text('<task id="ses_child" state="completed">', synthetic=True)).respond()
    spans = replay(session.export(tmp_path))
    assert spans.kinds == {"session": 1, "turn": 1, "wakeup": 2, "model": 3}
    assert [it.attributes["otelbridge.wakeup.cause"] for it in spans.of("wakeup")] == [
        "compaction",
        "notification",
    ]


def test_a_command_that_starts_a_sub_agent_is_a_turn_with_no_response_of_its_own(tmp_path, database):
    call = tool("task", {"subagent_type": "stock"}, metadata={"sessionId": "ses_child"})
    Session().user({"type": "subtask", "prompt": "check stock"}).respond([call]).store(database)
    Session("ses_child", at=2, parent="ses_main").user().respond().store(database)
    spans = replay(tmp_path / "opencode.db")
    assert spans.kinds == {"session": 1, "turn": 1, "tool": 1, "agent": 1, "model": 1}
    assert spans.parent(spans.of("agent")[0]) == spans.tool("a")


def test_a_fork_read_alone_leaves_out_its_copy(tmp_path):
    fork = Session("ses_fork", at=60)
    fork.messages += Session().user().respond().messages
    assert replay(fork.user().respond().export(tmp_path)).kinds == {"session": 1, "turn": 1, "model": 1}


def test_a_damaged_row_costs_only_itself(tmp_path, database):
    Session().user().respond(step(text(), tool("glob", {}))).store(database)
    database.execute("UPDATE part SET data = '{\"type\": \"te' WHERE id = 'prt_001'")
    database.commit()
    spans = replay(tmp_path / "opencode.db")
    assert spans.kinds == {"session": 1, "turn": 1, "model": 1, "tool": 1}
    assert spans.skips.count == 1


@pytest.mark.parametrize("in_both_tables", [False, True])
def test_the_newer_message_table(tmp_path, database, in_both_tables):
    session = Session()
    if in_both_tables:
        session.user().respond(step(tool("bash", {}, metadata={"exit": 2}), reasoning=4, total=114))
    session.store(database)
    state = {
        "status": "completed",
        "input": {"command": "make"},
        "content": [text("no"), text("Command exited with code 2.")],
        "structured": {"exit": 2},
    }
    call = {"type": "tool", "id": "a", "name": "bash", "state": state, "time": {"created": START + 30}}
    response = {"model": {"id": "gpt-5"}, "tokens": tokens(reasoning=4), "content": [call]}
    database.execute("CREATE TABLE session_message (id, session_id, type, seq, time_created, data)")
    for seq, (kind, data) in enumerate(
        [("model-switched", {}), ("user", {"text": "go"}), ("assistant", response)]
    ):
        row = f"msg_{seq}", kind, seq, START, json.dumps(data | {"time": {"created": START + seq}})
        database.execute("INSERT INTO session_message VALUES (?, 'ses_main', ?, ?, ?, ?)", row)
    database.commit()
    spans = replay(tmp_path / "opencode.db")
    assert spans.kinds == {"session": 1, "turn": 1, "model": 1, "tool": 1}
    assert spans.tokens == (100, 14, 30, 10)
    assert spans.tool("a").attributes["process.exit.code"] == 2
    assert in_both_tables or spans.tool("a").error == "no"


@pytest.mark.parametrize(("kind", "read"), [("file", ("/srv/cafe/till",)), ("directory", None)])
def test_listing_a_folder_reads_no_file(tmp_path, kind, read):
    call = tool("read", {"filePath": "till"}, output=f"<path>/srv/cafe/till</path>\n<type>{kind}</type>")
    spans = replay(Session().user().respond(step(call)).export(tmp_path))
    assert spans.tool("a").attributes.get("otelbridge.files.read") == read


def test_a_steps_patch_gives_its_command_the_changes_that_no_edit_made(tmp_path):
    def bash(id, command):
        return tool("bash", {"command": command}, id=id, metadata={"exit": 0})

    def patch(*names):
        return {"type": "patch", "files": [f"/work/{name}" for name in names]}

    session = Session()
    session.user(text("go"))
    write = tool("write", {"filePath": "/work/edited"}, id="write")
    calls = write, bash("script", "./make"), bash("rm", "rm -r /work/old")
    session.respond([*step(*calls), patch("edited", "made", "old/a")])
    session.respond([*step(bash("one", "./one"), bash("two", "./two")), patch("either")])
    spans = replay(session.export(tmp_path))
    assert spans.tool("script").attributes["otelbridge.files.written"] == ("/work/made",)
    assert "otelbridge.effects.incomplete" not in spans.tool("script").attributes
    assert "/work/old/a" in spans.tool("rm").attributes["otelbridge.files.deleted"]
    assert spans.tool("one").attributes["otelbridge.effects.incomplete"]
    assert spans.of("turn")[0].attributes["otelbridge.files.written"] == ("/work/either",)
    assert spans.kinds["model"] == 2


def test_a_store_that_opencode_2_took_over_counts_each_message_once(tmp_path):
    with closing(sqlite3.connect(shutil.copy(FIXTURES / "opencode/opencode.db", tmp_path))) as store:
        store.execute(
            "ATTACH ? AS new", [str(shutil.copy(FIXTURES / "opencode2/opencode.db", tmp_path / "new"))]
        )
        store.executescript(
            """
            DROP TABLE session_message;
            CREATE TABLE session_message AS SELECT * FROM new.session_message;
            CREATE TABLE session_v2 AS SELECT * FROM new.session_v2;
            INSERT INTO session_v2 (id, parent_id, directory, version, time_created)
                SELECT id, parent_id, directory, version, time_created FROM session;
            INSERT INTO session_message (id, session_id, type, time_created, data)
                SELECT id, session_id, json_extract(data, '$.role'), time_created, data FROM message;
            """
        )
    apart = [span for name in ("opencode", "opencode2") for span in replay(FIXTURES / name / "opencode.db")]
    assert essence(replay(tmp_path / "opencode.db")) == essence(apart)


def test_an_export_of_kilo_is_told_by_its_version(tmp_path):
    export = json.loads(max((FIXTURES / "opencode/export").iterdir()).read_text())
    export["info"]["version"] = "7.7.7"
    (tmp_path / "export.json").write_text(json.dumps(export))
    assert replay(tmp_path).root.agent_name == "kilo"

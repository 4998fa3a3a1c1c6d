import hashlib
import json
import shutil

import pytest

from tests.claude import SESSION, Transcript, usage
from tests.support import replay, write_lines

OTHER = "0b7e4f11-52c8-4c6a-9a3d-e18f20d7b645"
SECOND = 1_000_000_000


@pytest.fixture
def main():
    transcript = Transcript()
    transcript.user("tidy the cart")
    return transcript


def text(words):
    return {"type": "text", "text": words}


def sha(content):
    return "sha256:" + hashlib.sha256(content.encode()).hexdigest()


def notification(task, summary="done", status="completed"):
    return (
        f"<task-notification>\n<task-id>{task}</task-id>\n<status>{status}</status>\n"
        f"<summary>{summary}</summary>\n</task-notification>"
    )


def test_a_streamed_response_counts_once_with_its_last_usage(main, tmp_path):
    main.say("Looking.", stop=None, id="msg_a", tokens=usage(5, 2, 100, 20))
    main.call("one", "Read", {"file_path": "a.py"}, id="msg_a", tokens=usage(5, 2, 100, 20), stop=None)
    main.result("one")
    main.call("two", "Read", {"file_path": "b.py"}, id="msg_a", tokens=usage(5, 90, 100, 20))
    main.result("two")
    spans = replay(main.save(tmp_path))
    (model,) = spans.of("model")
    assert spans.tokens == (125, 90, 100, 20)
    assert "otelbridge.usage.incomplete" not in model.attributes
    assert (model.start, model.end - model.start) == (spans.of("turn")[0].start, 4 * SECOND)


def test_a_count_from_the_start_of_the_stream_is_kept_and_marked(main, tmp_path):
    main.say("word " * 200, stop=None, tokens=usage(output=3))
    spans = replay(main.save(tmp_path))
    assert spans.tokens[1] == 3
    assert spans.of("model")[0].attributes["otelbridge.usage.incomplete"] is True
    assert spans.root.attributes["otelbridge.total.incomplete_calls"] == 1


@pytest.mark.parametrize(
    ("content", "fields"),
    [
        ("<command-name>/status</command-name>", {}),
        ("<local-command-stdout>ok</local-command-stdout>", {}),
        ("<bash-input>ls</bash-input>", {}),
        ("<system-reminder>mind the tests</system-reminder>", {}),
        ([text("<ide_opened_file>cart.py</ide_opened_file>")], {}),
        ([text("[Request interrupted by user]")], {}),
        ("anything", {"isMeta": True}),
        ("a summary", {"isCompactSummary": True}),
        ("a message", {"origin": {"kind": "channel"}}),
        ('<teammate-message teammate_id="a">hello</teammate-message>', {}),
        (notification("b1"), {}),
    ],
)
def test_what_no_person_typed_to_the_model_is_no_turn(main, tmp_path, content, fields):
    main.say()
    main.user(content, **fields)
    assert replay(main.save(tmp_path)).kinds == {"session": 1, "turn": 1, "model": 1}


def test_prompts_in_all_their_forms_are_turns(main, tmp_path):
    main.say()
    main.user("<command-message>init</command-message>\n<command-name>/init</command-name>")
    main.user("Write a guide.", isMeta=True)
    main.use("one", "Glob", {})
    main.add(
        "attachment", attachment={"type": "queued_command", "prompt": "be brief", "commandMode": "prompt"}
    )
    main.say()
    main.user([text("<ide_selection>line 4</ide_selection>"), text("fix this")])
    main.user([{"type": "image"}])
    turns = replay(main.save(tmp_path), content="full").of("turn")
    prompts = [
        json.loads(turn.attributes["gen_ai.input.messages"])[0]["parts"][0]["content"] for turn in turns[:4]
    ]
    assert prompts == ["tidy the cart", "/init", "be brief", "fix this"]
    assert [turn.attributes["otelbridge.turn.index"] for turn in turns] == [1, 2, 3, 4, 5]


def test_a_background_command_is_matched_to_its_notification_which_wakes_the_agent(main, tmp_path):
    main.use("one", "Bash", {"command": "make all"}, outcome={"backgroundTaskId": "b1"})
    main.say()
    notice = notification("b1", 'Background command "Build" failed with exit code 2', "failed")
    main.add("queue-operation", after=30, operation="enqueue", content=notice)
    main.user(notice, after=60)
    main.say()
    spans = replay(main.save(tmp_path))
    (process,) = spans.of("process")
    assert (process.name, process.end - process.start) == ("process make all", 32 * SECOND)
    assert process.attributes["otelbridge.background.exit_code"] == 2
    assert spans.parent(process) is spans.tool("one")
    assert [span.attributes["otelbridge.wakeup.cause"] for span in spans.of("wakeup")] == ["notification"]


def test_failed_attempts_are_events_and_giving_up_fails_the_turn(main, tmp_path):
    main.add("system", subtype="api_error", error={"status": 529}, retryAttempt=1, retryInMs=512.7)
    main.model = "<synthetic>"
    main.say("API Error: overloaded", isApiErrorMessage=True)
    spans = replay(main.save(tmp_path))
    (turn,) = spans.of("turn")
    assert spans.of("model") == []
    assert turn.attributes["error.type"] == "api_error"
    assert turn.events[0].attributes == {
        "error.type": "529",
        "otelbridge.retry.attempt": 1,
        "otelbridge.retry.in_ms": 513,
    }


@pytest.mark.parametrize(
    ("output", "error_type", "exit_code"),
    [
        ("Exit code 127\nsh: nope: not found", "nonzero_exit", 127),
        ("The user doesn't want to proceed with this tool use. They said: no way", "denied", None),
        ("<tool_use_error>InputValidationError</tool_use_error>", "invalid", None),
        ("it broke", "tool_error", None),
    ],
)
def test_recorded_failures(main, tmp_path, output, error_type, exit_code):
    main.use("one", "Bash", {"command": "nope"}, output, error=True)
    span = replay(main.save(tmp_path)).tool("one")
    assert (span.attributes["error.type"], span.attributes.get("process.exit.code")) == (
        error_type,
        exit_code,
    )
    assert span.attributes["otelbridge.error.evidence"] == "recorded"
    assert "no way" not in repr(span)


def test_file_tools_have_effects_and_digests_only_when_they_succeed(main, tmp_path):
    whole = {"file": {"content": "a = 1\n", "numLines": 2, "totalLines": 2}}
    main.use("read", "Read", {"file_path": "/etc/hosts"}, outcome=whole)
    main.use("part", "Read", {"file_path": "a.py"}, outcome={"file": {**whole["file"], "totalLines": 9}})
    main.use("write", "Write", {"file_path": "../b.py", "content": "b"})
    edit = {"file_path": "c.py", "old_string": "1", "new_string": "2"}
    main.use("edit", "Edit", edit, outcome={"originalFile": "1 1"})
    main.use("refused", "Write", {"file_path": "d.py", "content": "d"}, error=True)
    main.use("fetch", "WebFetch", {"url": "https://docs.example.test/page"})
    spans = replay(main.save(tmp_path))
    seen = {
        span.attributes["gen_ai.tool.call.id"]: (
            event.attributes[event.name],
            event.attributes.get("otelbridge.file.digest"),
        )
        for span in spans.of("tool")
        for event in span.events[:1]
    }
    assert seen == {
        "read": ("/etc/hosts", sha("a = 1\n")),
        "part": ("/home/dev/shop/a.py", None),
        "write": ("/home/dev/b.py", sha("b")),
        "edit": ("/home/dev/shop/c.py", sha("2 1")),
        "fetch": ("docs.example.test:443", None),
    }


def test_skills_servers_and_questions(main, tmp_path):
    main.use("skill", "Skill", {"skill": "release"})
    main.use("mcp", "mcp__tracker__get_issue", {}, outcome={"status": 200, "file": 3, "task": []})
    main.use("ask", "AskUserQuestion", {}, after=40)
    spans = replay(main.save(tmp_path))
    assert spans.tool("skill").name == "execute_tool Skill release"
    assert spans.tool("mcp").attributes["otelbridge.mcp.server"] == "tracker"
    assert spans.tool("ask").attributes["otelbridge.wait.person_ms"] == 40_000


@pytest.mark.parametrize("layout", ["folder", "flat", "inline"])
@pytest.mark.parametrize("named", [True, False])
def test_sub_agents_stand_under_their_calls_in_every_layout(main, tmp_path, layout, named):
    for name in ("left", "right"):
        main.call(name, "Task", {"subagent_type": name, "prompt": f"look {name}"}, id="msg_a")
    children = {name: main.child(f"a{name}") for name in ("right", "left")}
    for name, child in children.items():
        child.user(f"look {name}")
        child.use(f"{name}-read", "Read", {"file_path": name})
    for records in zip(*(child.records for child in children.values()), strict=True):
        if layout == "inline":
            main.records += [{**record, "agentId": None} for record in records]
    for name, child in children.items():
        if layout == "folder":
            child.save(tmp_path)
        elif layout == "flat":
            write_lines(tmp_path / f"agent-a{name}.jsonl", child.records)
        main.result(name, outcome={"agentId": f"a{name}"} if named else None, after=5)
    spans = replay(main.save(tmp_path))
    assert spans.kinds == {"session": 1, "turn": 1, "model": 3, "tool": 4, "agent": 2}
    for name in children:
        agent = spans.parent(spans.tool(f"{name}-read"))
        assert (agent.name, spans.parent(agent)) == (f"invoke_agent {name}", spans.tool(name))
    assert spans.of("turn")[0].attributes["otelbridge.total.model_calls"] == 3


def test_another_sessions_flat_agent_is_left_out(main, tmp_path):
    stranger = Transcript(OTHER, "a1")
    stranger.say()
    write_lines(tmp_path / "agent-a1.jsonl", stranger.records)
    assert replay(main.save(tmp_path)).kinds == {"session": 1, "turn": 1}


def test_a_sub_agent_read_alone_has_no_turn(main, tmp_path):
    child = main.child("a1")
    child.user("look around")
    child.say()
    spans = replay(child.save(tmp_path))
    assert spans.kinds == {"session": 1, "agent": 1, "model": 1}
    assert spans.root.attributes["gen_ai.conversation.id"] == SESSION


def test_history_repeated_in_the_file_or_in_a_side_question_counts_once(main, tmp_path):
    answer = main.say()
    main.records *= 2
    aside = main.child("aside_question-1")
    aside.add("assistant", message=answer["message"])
    aside.say()
    aside.save(tmp_path)
    spans = replay(main.save(tmp_path))
    assert [spans.parent(span).kind for span in spans.of("model")] == ["turn", "agent"]
    assert spans.kinds["turn"] == 1


@pytest.mark.parametrize(
    "stamp", [{}, {"sessionId": OTHER}, {"sessionId": OTHER, "forkedFrom": {"sessionId": SESSION}}]
)
def test_a_fork_leaves_out_what_it_copied_and_links_to_the_original(main, tmp_path, stamp):
    main.say()
    original = replay(main.save(tmp_path)).root
    fork = Transcript(OTHER, clock=main.clock)
    fork.records = [{**record, **stamp} for record in main.records]
    fork.user("try another way")
    fork.say()
    spans = replay(fork.save(tmp_path))
    assert spans.kinds == {"session": 1, "turn": 1, "model": 1}
    assert [(link.trace_id, link.span_id) for link in spans.root.links] == [
        (original.trace_id, original.span_id)
    ]
    assert replay(tmp_path).kinds == {"session": 2, "turn": 2, "model": 2}

    main.save(tmp_path).unlink()
    assert replay(tmp_path).kinds["model"] == (1 if "forkedFrom" in stamp else 2)


def test_ids_do_not_depend_on_the_files_name_or_folder(main, tmp_path):
    main.say()
    path = main.save(tmp_path / "one")
    moved = shutil.copy(path, tmp_path / "notes.txt")
    assert replay(moved) == replay(path)
    assert replay(tmp_path) == replay(path)


def test_a_fork_that_marks_only_its_responses_is_known_even_alone_and_when_it_is_the_smaller(main, tmp_path):
    main.records[0]["turnOrigin"] = "human"
    for _ in range(10):
        main.add("attachment", after=0, attachment={"type": "date"})
    main.use("a", "Glob", {})
    main.say()
    fork = Transcript(OTHER, clock=main.clock)
    for record in main.records:
        mark = {"requestSessionId": SESSION} if record["type"] == "assistant" else {}
        fork.records.append(record | {"sessionId": OTHER} | mark)
    fork.user("try another way")
    fork.say()
    assert replay(fork.save(tmp_path)).kinds == {"session": 1, "turn": 1, "model": 1}

    main.records.insert(
        0, {"type": "call-started", "sessionId": SESSION, "timestamp": "2026-03-09T10:00:02Z"}
    )
    main.user("go on " * 500)
    assert replay(main.save(tmp_path)).kinds == {"session": 1, "turn": 2, "model": 2, "tool": 1}


def test_unknown_kinds_of_record_are_reported(main, tmp_path):
    main.records.append({"type": "weather-state", "sessionId": SESSION})
    main.add("telegram")
    spans = replay(main.save(tmp_path))
    assert [example.rpartition(": ")[2] for example in spans.skips.examples] == [
        "unknown record type 'weather-state'",
        "unknown record type 'telegram'",
    ]


def test_a_response_starts_when_its_request_was_sent(main, tmp_path):
    main.records.append({"type": "api-request", "id": "r1", "timestamp": "2026-03-09T10:00:08Z"})
    main.say(after=9, requestRef="r1")
    (response,) = replay(main.save(tmp_path)).of("model")
    assert response.end - response.start == 2 * SECOND


@pytest.mark.parametrize(
    ("stated", "error_type"),
    [
        ({"toolDenialKind": "user-rejected", "toolCallEnded": "stopped_during_run"}, "interrupted"),
        ({"toolDenialKind": "permission-rule"}, "denied"),
        ({"permissionDecision": {"decision": "reject"}}, "denied"),
        ({"permissionDecision": {"decision": "accept"}}, "tool_error"),
    ],
)
def test_a_stated_cause_of_failure_decides_whether_the_command_ran(main, tmp_path, stated, error_type):
    main.use("a", "Bash", {"command": "touch list; make"}, "no", error=True)
    main.records[-1] |= stated
    attributes = replay(main.save(tmp_path)).tool("a").attributes
    assert attributes["error.type"] == error_type
    assert ("otelbridge.files.written" in attributes) == (error_type != "denied")


def test_a_sub_agents_results_have_only_their_text(main, tmp_path):
    child = main.child("a1")
    child.user("look around")
    child.use("run", "Bash", {"command": "make"}, "Command running in background with ID: b7. Output is")
    child.use("ask", "Agent", {"prompt": "dig"}, "Async agent launched.\nagentId: a2 (internal)")
    grandchild = child.child("a2")
    grandchild.user("the task, reworded")
    grandchild.say(after=60)
    child.user(notification("b7", "failed with exit code 2", "failed"))
    for transcript in child, grandchild:
        transcript.save(tmp_path)
    spans = replay(main.save(tmp_path))
    assert spans.parent(spans.of("process")[0]) == spans.tool("run")
    assert spans.parent(spans.of("agent")[1]) == spans.tool("ask")


def test_a_skill_that_runs_in_a_sub_agent_is_its_parent(main, tmp_path):
    main.call("a", "Skill", {"skill": "audit"})
    child = main.child("a1")
    child.user("the skill's text", isMeta=True)
    child.say()
    child.save(tmp_path)
    main.result("a", outcome={"status": "forked", "agentId": "a1"}, after=3)
    spans = replay(main.save(tmp_path))
    (agent,) = spans.of("agent")
    assert (spans.parent(agent), agent.end - agent.start) == (spans.tool("a"), SECOND)


def test_the_log_of_side_requests_is_no_sub_agent(main, tmp_path):
    log = main.child("model-calls")
    log.user("summarise", isMeta=True)
    main.save(tmp_path)
    write_lines(tmp_path / SESSION / "subagents/model-calls/calls.jsonl.record", log.records)
    assert replay(tmp_path).kinds == {"session": 1, "turn": 1}


def test_a_persons_own_command_is_a_turn_only_if_the_model_answers_it(main, tmp_path):
    main.say()
    for _ in range(2):
        main.user("<bash-input>ls</bash-input>")
        main.user("<bash-stdout>cart.py</bash-stdout>", turnOrigin="human")
    main.say()
    assert replay(main.save(tmp_path)).kinds == {"session": 1, "turn": 2, "model": 2}


@pytest.mark.parametrize("missing", ["input_tokens", "output_tokens"])
def test_usage_with_a_count_missing_is_marked(main, tmp_path, missing):
    main.say(tokens=usage() | {missing: None})
    assert replay(main.save(tmp_path)).of("model")[0].attributes["otelbridge.usage.incomplete"]


@pytest.mark.parametrize("length", [7, 8, 9, 64])
def test_a_session_that_has_no_response_yet_is_recognised_at_any_length(tmp_path, length):
    main = Transcript()
    main.user("hello", turnOrigin="human")
    for _ in range(length - 1):
        main.add("attachment")
    assert replay(main.save(tmp_path / "subagents")).kinds == {"session": 1, "turn": 1}


@pytest.mark.parametrize("has_file", [True, False])
def test_a_subagent_counts_once_from_its_file_or_else_from_progress_records(main, tmp_path, has_file):
    main.call("task", "Task", {"prompt": "look around", "subagent_type": "Explore"})
    child = main.child("a1")
    child.user("look around")
    child.use("read", "Read", {"file_path": "a.py"})
    for record in child.records:
        inner = {key: record[key] for key in ("type", "message", "uuid", "timestamp")}
        data = {"type": "agent_progress", "agentId": "a1", "message": inner}
        main.add("progress", data=data, parentToolUseID="task")
    main.add("progress", data={"type": "mcp_progress", "message": "half way"}, parentToolUseID="task")
    main.result("task", outcome={"agentId": "a1"})
    if has_file:
        child.say()
        child.save(tmp_path)
    spans = replay(main.save(tmp_path))
    (agent,) = spans.of("agent")
    assert (spans.kinds["model"], spans.kinds["turn"], spans.skips.count) == (2 + has_file, 1, 0)
    assert (spans.parent(agent), spans.parent(spans.tool("read"))) == (spans.tool("task"), agent)


def test_pictures_filed_ahead_of_a_prompt_belong_to_it(main, tmp_path):
    main.say()
    main.user([{"type": "image"}])
    main.user([text("what is this?")], after=0)
    main.say()
    main.user([{"type": "image"}])
    main.say()
    spans = replay(main.save(tmp_path), content="full")
    assert spans.kinds == {"session": 1, "turn": 3, "model": 3}
    assert "what is this?" in spans.of("turn")[1].attributes["gen_ai.input.messages"]


def test_a_prompt_repeated_under_a_new_uuid_counts_once_but_one_typed_again_counts_again(main, tmp_path):
    main.say()
    main.records += [record | {"uuid": f"new {record['uuid']}"} for record in main.records]
    main.user("tidy the cart")
    assert replay(main.save(tmp_path)).kinds == {"session": 1, "turn": 2, "model": 1}


def test_records_with_no_session_id_take_the_one_in_the_name(main, tmp_path):
    main.say()
    main.add("relocated")
    for record in main.records:
        del record["sessionId"]
    spans = replay(main.save(tmp_path))
    assert (spans.root.attributes["gen_ai.conversation.id"], spans.kinds["model"]) == (SESSION, 1)
    assert spans.skips.count == 0

"""What newer versions of Claude Code record about calls, prompts and the session."""

import pytest

from otelbridge.inputs.sessions import Finder
from tests.claude import Transcript, usage
from tests.support import replay, write_lines

OTHER = "0b7e4f11-52c8-4c6a-9a3d-e18f20d7b645"


@pytest.fixture
def main():
    transcript = Transcript()
    transcript.user("tidy the cart")
    return transcript


def note(transcript, kind, after=0, **fields):
    """A record that is no message."""
    record = transcript.add(kind, after)
    transcript.records[-1] = {key: record[key] for key in ("type", "timestamp", "sessionId")} | fields


def test_the_files_that_a_script_changed_are_recorded_effects(main, tmp_path):
    made, gone = "/home/dev/shop/made.txt", "/home/dev/shop/old.txt"
    diff = {
        "files": [{"filePath": made}],
        "moreFiles": 1,
        "changedFiles": [made, gone],
        "deletedFiles": [gone],
    }
    command = {"command": "python3 make.py > /var/log/make"}
    main.use("all", "Bash", command, outcome={"bashEditDiff": diff})
    main.use("cut", "Bash", command, outcome={"bashEditDiff": diff | {"moreFiles": 300}})
    spans = replay(main.save(tmp_path))
    whole = spans.tool("all").attributes
    assert whole["otelbridge.files.written"] == (made, "/var/log/make")
    assert whole["otelbridge.files.deleted"] == (gone,)
    assert "/var/log/make" in whole["otelbridge.effects.inferred"]
    assert made not in whole["otelbridge.effects.inferred"]
    assert "otelbridge.effects.incomplete" not in whole
    assert spans.tool("cut").attributes["otelbridge.effects.incomplete"]


def test_a_wait_for_approval_is_not_the_tools_time_nor_that_of_the_call_behind_it(main, tmp_path):
    main.call("write", "Write", {"file_path": "a"}, id="msg_1")
    main.call("read", "Read", {"file_path": "b"}, id="msg_1", after=0)
    note(main, "call-started", 60, toolUseId="write")
    main.result("write")["permissionDecision"] = {"decision": "accept", "source": "user_temporary"}
    main.result("read", after=2)["permissionDecision"] = {"decision": "accept", "source": "config"}
    note(main, "call-started", 2, toolUseId="early")
    main.call("early", "Bash", {"command": "true"}, after=-1)
    main.result("early", after=4)
    main.call("no", "Bash", {"command": "rm a"})
    main.result("no", error=True, after=30)["permissionDecision"] = {
        "decision": "reject",
        "source": "user_reject",
    }
    main.use("search", "WebSearch", {"query": "carts"}, outcome={"durationSeconds": 0.25})
    spans = replay(main.save(tmp_path))
    keys = "tool.run_ms", "wait.person_ms", "approved", "decided_by"
    assert [tuple(span.attributes.get(f"otelbridge.{key}") for key in keys) for span in spans.of("tool")] == [
        (1000, 60_000, True, "person"),
        (2000, None, True, "rule"),
        (3000, None, None, None),
        (None, 30_000, False, "person"),
        (250, None, None, None),
    ]


def test_commits_and_pull_requests_are_recorded_or_read_from_the_output(main, tmp_path):
    url = "https://github.com/dev/shop/pull/7"
    done = {"commit": {"sha": "ab21908"}, "pr": {"number": 7}}
    main.use("told", "Bash", {"command": "./ship"}, outcome={"gitOperation": done})
    output = f"[main (root-commit) 9f00d1e] work\n{url}"
    main.use("read", "Bash", {"command": "git -C . commit -m work && gh pr create --fill"}, output)
    main.use("shown", "Bash", {"command": "cat log"}, output)
    spans = replay(main.save(tmp_path))
    keys = "otelbridge.commits", "otelbridge.pull_requests"
    assert [tuple(map(span.attributes.get, keys)) for span in spans.of("tool")] == [
        (("ab21908",), ("7",)),
        (("9f00d1e",), (url,)),
        (None, None),
    ]
    events = [event.attributes for event in spans.tool("read").events]
    assert {"otelbridge.commit": "9f00d1e", "otelbridge.effects.evidence": "inferred"} in events


def test_a_slash_command_names_its_skill(main, tmp_path):
    main.say()
    main.user("<command-message>ship</command-message><command-name>/ship</command-name><command-args>now")
    main.say()
    turns = replay(main.save(tmp_path)).of("turn")
    assert [span.attributes.get("gen_ai.skill.name") for span in turns] == [None, "ship"]


def test_prompts_that_only_the_queue_holds_are_turns_once(main, tmp_path):
    main.call("a", "Bash", {"command": "sleep 9"})
    for content in "/model", '{"task_id":"b1"}', "<task-notification>", "in bold", "in red":
        note(main, "queue-operation", 1, operation="enqueue", content=content)
    main.result("a")
    for _ in range(3):
        note(main, "queue-operation", operation="remove")
    main.add("attachment", attachment={"type": "queued_command", "prompt": "in red"})
    main.call("b", "Bash", {"command": "sleep 9"})
    note(main, "queue-operation", 1, operation="enqueue", content="no, wait")
    note(main, "queue-operation", 1, operation="popAll", content="no, wait")
    main.result("b")
    main.say()
    turns = replay(main.save(tmp_path), content="full").of("turn")
    assert len(turns) == 3
    assert "in bold" in turns[1].attributes["gen_ai.input.messages"]


def test_a_persons_title_beats_a_generated_one_and_is_exported_only_in_full(main, tmp_path):
    def title(**options):
        return replay(main.save(tmp_path), **options).root.attributes.get("otelbridge.session.title")

    main.records.insert(0, {"type": "summary", "summary": "Own", "leafUuid": main.say()["uuid"]})
    main.records.append({"type": "summary", "summary": "Another session's", "leafUuid": "elsewhere"})
    assert (title(), title(content="full")) == (None, "Own")
    note(main, "custom-title", customTitle="Mine")
    note(main, "ai-title", aiTitle="Generated")
    assert title(content="full") == "Mine"


def test_history_that_a_branch_marks_once_is_a_copy_wherever_it_stands(main, tmp_path):
    main.say()
    fork = Transcript(OTHER, clock=main.clock)
    copies = [record | {"sessionId": OTHER} for record in main.records]
    fork.records = [copy | {"forkedFrom": {"sessionId": main.session}} for copy in copies] + copies
    fork.user("another way")
    fork.say()
    assert replay(fork.save(tmp_path)).kinds == {"session": 1, "turn": 1, "model": 1}


def test_a_sub_agent_in_a_worktrees_folder_comes_with_its_session(main, tmp_path):
    main.call("a", "Agent", {"prompt": "look"})
    child = main.child("a1")
    child.user("look")
    child.say()
    child.save(tmp_path / "-home-dev-shop--claude-worktrees-try")
    main.result("a", outcome={"status": "completed", "agentId": "a1"}, after=3)
    assert replay(main.save(tmp_path / "-home-dev-shop")).kinds["agent"] == 1


def test_so_do_those_of_many_sessions_in_folders_of_any_name(tmp_path):
    finder = Finder()
    for number in range(20):
        main = Transcript(f"{OTHER[:-2]}{number:02}")
        main.user("Look")
        child = main.child(f"a{number}")
        child.user("look")
        child.save(tmp_path / f"-home-dev-[{number % 3}]")
        finder.add(main.save(tmp_path / "-home-dev-shop"))
    assert [len(session.transcripts) for session in finder.sessions()] == [2] * 20


def test_a_file_of_snapshots_is_refused_for_having_no_messages(tmp_path):
    finder = Finder()
    finder.add(write_lines(tmp_path / "a.jsonl", [{"type": "file-history-snapshot", "snapshot": {}}]))
    assert finder.problems == [f"{tmp_path / 'a.jsonl'}: a Claude Code file with no messages"]


def streamed(kind, **fields):
    return {"type": kind, "session_id": OTHER, **fields}


def said(message_id, block, given, **fields):
    message = {"id": message_id, "model": "claude-sonnet-4-5", "content": [block], "usage": usage(given, 1)}
    return streamed("assistant", message=message, uuid=message_id, **fields)


@pytest.mark.parametrize("is_resumed", [False, True])
def test_a_stream_has_turns_sub_agents_and_the_rest_of_its_usage_as_overhead(tmp_path, is_resumed):
    call = {"type": "tool_use", "id": "t1", "name": "Task", "input": {"subagent_type": "Explore"}}
    counted = {"claude-sonnet-4-5": {"inputTokens": 450, "outputTokens": 90}}
    totals = {"modelUsage": counted}
    if is_resumed:
        earlier = {"claude-sonnet-4-5": {"inputTokens": 9450, "outputTokens": 990}}
        totals = {"modelUsage": earlier, "model_usage_since_last_result": counted}
    records = [
        streamed("system", subtype="init", claude_code_version="2.1.220", cwd="/srv", uuid="i"),
        streamed("rate_limit_event"),
        said("msg_1", call, 100),
        said("msg_2", {"type": "text", "text": "Here."}, 200, parent_tool_use_id="t1"),
        streamed("user", message={"content": [{"type": "tool_result", "tool_use_id": "t1"}]}, uuid="r"),
        streamed("result", subtype="error_max_turns", is_error=True, uuid="e", **totals),
    ]
    spans = replay(write_lines(tmp_path / "run.jsonl", records * 2))
    assert spans.kinds == {"session": 1, "turn": 1, "model": 2, "tool": 1, "agent": 1, "overhead": 1}
    assert (spans.tokens[:2], spans.skips.count) == ((450, 90), 0)
    assert spans.parent(spans.of("agent")[0]) == spans.tool("t1")
    assert spans.parent(spans.of("overhead")[0]).attributes["error.type"] == "error_max_turns"


def test_a_prompt_is_taken_ahead_of_an_older_notification(main, tmp_path):
    main.call("a", "Bash", {"command": "sleep 9"})
    for content in "<task-notification>", "in bold":
        note(main, "queue-operation", 1, operation="enqueue", content=content)
    note(main, "queue-operation", operation="remove")
    main.result("a")
    main.say()
    assert replay(main.save(tmp_path)).kinds["turn"] == 2


@pytest.mark.parametrize(("delay", "turns"), [(2, 3), (3600, 2)], ids=["behind a hook", "after a crash"])
def test_a_prompt_may_be_queued_before_its_turns_own_is_recorded(main, tmp_path, delay, turns):
    main.say()
    note(main, "queue-operation", 1, operation="enqueue", content="in bold")
    main.user("print the menu", after=delay)
    main.use("a", "Bash", {"command": "ls"})
    note(main, "queue-operation", operation="remove")
    main.say()
    assert replay(main.save(tmp_path)).kinds["turn"] == turns


def test_a_prompt_may_follow_the_editors_context_in_one_text(main, tmp_path):
    context = "<ide_opened_file>a.py</ide_opened_file>\n<ide_selection>x\ny</ide_selection>"
    for text in context, f"{context} round it":
        main.say()
        main.user(text)
    main.say()
    assert replay(main.save(tmp_path)).kinds["turn"] == 2


def test_a_compaction_begins_with_its_request_and_not_with_old_reminders(main, tmp_path):
    compaction = main.child("acompact-1")
    compaction.user("<system-reminder>the build failed</system-reminder>")
    compaction.user("Summarise.", after=1200)
    compaction.say(after=87)
    compaction.save(tmp_path)
    main.say(after=1300)
    (agent,) = replay(main.save(tmp_path)).of("agent")
    assert agent.end - agent.start == 87 * 10**9


@pytest.mark.parametrize("counts_only", [False, True])
def test_a_results_words_name_a_sub_agent_whose_file_is_missing(main, tmp_path, counts_only):
    words = [{"type": "text", "text": "Found it."}, {"type": "text", "text": "agentId: a1\ntool_uses: 3"}]
    main.use("a", "Agent", {"prompt": "look"}, words)
    root = replay(main.save(tmp_path), counts_only=counts_only).root
    assert root.attributes["otelbridge.total.missing_agents"] == 1

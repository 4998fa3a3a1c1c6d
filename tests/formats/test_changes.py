"""What edits changed, and the other facts that views need of events."""

import json

import pytest

from otelbridge import events as ev
from otelbridge.engine.parsing import read_alone
from otelbridge.formats.changes import changes_of, hunks
from otelbridge.formats.usual_tools import usual_call
from otelbridge.inputs.sessions import Finder
from otelbridge.inputs.transcripts import chunks_of, source_of
from otelbridge.spans.titles import title_of
from tests.claude import Transcript
from tests.formats.test_codex import Rollout
from tests.support import FIXTURES, replay, write_lines


def events_in(path, kind=ev.Event):
    finder = Finder()
    finder.add(path)
    transcripts = [it for session in finder.sessions() for it in session.transcripts]
    return [e for it in transcripts for e in read_alone(source_of(it), chunks_of(it)) if isinstance(e, kind)]


def changes_in(path):
    calls = {(it.agent, it.id): it for it in events_in(path, ev.ToolCalled)}
    return [
        it for end in events_in(path, ev.ToolReturned) for it in changes_of(calls[end.agent, end.id], end)
    ]


def asked(name, arguments, **result):
    return changes_of(usual_call("a", name, arguments), ev.ToolReturned(id="a", **result))


@pytest.mark.parametrize(
    "agent",
    [
        "claude-code",
        "cline",
        "codex",
        "copilot",
        "dsh",
        "gemini",
        "kilo",
        "omp",
        "opencode",
        "opencode2",
        "pi",
        "qwen",
    ],
)
def test_each_recorded_agents_new_file_has_its_line(agent):
    change = next(it for it in changes_in(FIXTURES / agent) if it.path.endswith("a.txt"))
    assert (change.added, change.removed) == (1, 0)
    assert hunks(change).splitlines()[1:] == ["+one"]


def test_only_the_lines_that_differ_count():
    (change,) = asked(
        "Edit", {"file_path": "a", "old_string": "a\nb\nc\nd\ne", "new_string": "a\nB\nc\ne\nf"}
    )
    assert (change.added, change.removed, change.partial) == (2, 2, False)
    assert hunks(change) == "@@\n a\n-b\n+B\n c\n-d\n e\n+f\n"


def test_what_the_record_lacks_is_marked_and_a_failure_changes_nothing():
    write = {"file_path": "a", "content": "1\n2\n"}
    assert [(it.added, it.partial) for it in asked("Write", write)] == [(2, True)]
    assert asked("Edit", {"path": "a", "old_string": "x", "new_string": "y", "replace_all": True})[0].partial
    assert asked("Write", write, error_type="denied") == ()


def test_a_patch_gives_each_files_change():
    patch = (
        "*** Begin Patch\n*** Add File: new\n+1\n++2\n*** Update File: a\n*** Move to: b\n"
        "@@ def f\n x\n--y\n+z\n*** End of File\n*** Delete File: old\n*** End Patch"
    )
    new, moved, gone = asked("apply_patch", patch)
    assert (new.kind, hunks(new)) == ("created", "@@ -0,0 +1,2 @@\n+1\n++2\n")
    assert moved == ev.Change("b", 1, 1, "@@ def f\n x\n--y\n+z\n", moved_from="a")
    assert (gone.path, gone.kind, gone.partial) == ("old", "deleted", True)
    diff = "--- a/x\n+++ b/x\n@@ -1 +1 @@\n-1\n+2\n--- a/y\n+++ /dev/null\n@@ -1 +0,0 @@\n-3\n"
    counts = [(it.path, it.added, it.removed, it.kind) for it in asked("apply_patch", {"patch": diff})]
    assert counts == [("x", 1, 1, ""), ("y", 0, 1, "deleted")]


def test_claude_codes_own_patch_beats_the_arguments(tmp_path):
    main = Transcript()
    main.user("go")
    hunk = {"oldStart": 4, "oldLines": 2, "newStart": 4, "newLines": 1, "lines": ["-a", "--- b", "+c"]}
    outcome = {"type": "update", "structuredPatch": [hunk]}
    main.use("a", "Write", {"file_path": "f", "content": "1\n2\n3\nc\n"}, outcome=outcome)
    assert changes_in(main.save(tmp_path)) == [ev.Change("f", 1, 2, "@@ -4,2 +4,1 @@\n-a\n--- b\n+c\n")]


def test_a_runs_mode_command_shell_and_limit(tmp_path):
    main = Transcript()
    main.user("/tmp is full", permissionMode="bypassPermissions")
    main.say()
    main.user("<command-name>/ship</command-name><command-args>it now</command-args>")
    main.use("a", "PowerShell", {"command": "ls"})
    main.use("b", "Bash", {"command": "ls"})
    main.add("attachment", attachment={"type": "max_turns_reached", "maxTurns": 2})
    path = main.save(tmp_path)
    assert "bypass" in [it.permission_mode for it in events_in(path, ev.SessionDescribed)]
    assert [it.command for it in events_in(path, ev.TurnStarted)] == ["", "/ship"]
    assert [it.shell for it in events_in(path, ev.ToolCalled)] == ["powershell", "posix"]
    assert [it.limit for it in events_in(path, ev.TurnEnded)] == ["", "turns"]


def test_codex_names_its_shell_once_or_in_the_call(tmp_path):
    rollout = Rollout().user("<environment_context><shell>powershell</shell></environment_context>").prompt()
    rollout.call("a", cmd="ls").call("b", "shell", command=["C:\\Windows\\cmd.exe", "/c", "dir"])
    calls = events_in(write_lines(tmp_path / "r.jsonl", rollout.records), ev.ToolCalled)
    assert [(it.shell, it.command) for it in calls] == [("powershell", "ls"), ("cmd", "dir")]


@pytest.mark.parametrize("at_once", [False, True])
def test_different_calls_with_one_id_are_each_counted(tmp_path, at_once):
    main, commands = Transcript(), ["ls", "git push -f", "pwd" if at_once else "ls"]
    main.user("go")
    for number, command in enumerate(commands):
        main.call("same", "Bash", {"command": command}, id="msg_1" if at_once else None)
        if not at_once:
            main.result("same", f"Exit code {number + 1}", error=True)
    for number in range(3 * at_once):
        main.result("same", f"Exit code {number + 1}", error=True)
    main.records += main.records[1:]  # which are only repeats
    tools = [span.attributes for span in replay(main.save(tmp_path)).of("tool")]
    assert [(it["otelbridge.command"], it["process.exit.code"]) for it in tools] == list(
        zip(commands, (1, 2, 3), strict=True)
    )
    assert "destructive_git" in tools[1]["otelbridge.risks"]


@pytest.mark.parametrize(
    ("name", "arguments", "command", "effects"),
    [
        ("mcp__desktop-commander__start_process", {"command": "rm -r x"}, "rm -r x", []),
        ("mcp__fs__read_multiple_files", {"paths": [".env", "b"]}, "", ["read .env", "read b"]),
        ("mcp__fs__move_file", {"source": "a", "destination": "b"}, "", ["deleted a", "written b"]),
        ("mcp__serena__create_text_file", {"relative_path": "a"}, "", ["written a"]),
        ("mcp__fs__edit_file", {"path": "a", "dryRun": True}, "", []),
        ("mcp__github__delete_file", {"path": "a", "repo": "shop"}, "", []),
        ("mcp__notes__create", {"title": "a"}, "", []),
    ],
)
def test_an_mcp_servers_shell_and_file_tools(name, arguments, command, effects):
    call = usual_call("a", name, json.dumps(arguments))
    assert (call.command, [f"{it.action} {it.target}" for it in call.effects]) == (command, effects)
    assert (call.touch == "other") == (not command and not effects)


@pytest.mark.parametrize(
    ("program", "printed", "typed", "command"),
    [
        ("bash -i", "$ ", ["git push", " -f\n"], "git push -f"),
        ("bash", "$ ", ["rm -r x\x03ls -l\n"], "ls -l"),
        ("cd db && psql shop", "shop=# ", ["DROP TABLE a;\n"], "psql shop <<'TYPED'\nDROP TABLE a;\nTYPED"),
        ("bash", "[sudo] password for dev: ", ["correct horse\n"], ""),
        ("bash", "", ["hunter2\n"], ""),
        ("npm init", "name: ", ["my shop\n"], ""),
    ],
)
def test_what_codex_types_is_a_command_only_where_it_is_one(tmp_path, program, printed, typed, command):
    running = f"Wall time: 1 seconds\nProcess running with session ID 7\nOutput:\n{printed}"
    rollout = Rollout().prompt().call("a", cmd=program).output("a", running)
    for chars in typed:
        rollout.call(chars, "write_stdin", session_id=7, chars=chars).output(chars, running)
    assert events_in(write_lines(tmp_path / "r.jsonl", rollout.records), ev.ToolCalled)[-1].command == command


def test_sessions_that_open_with_one_command_get_different_titles():
    assert (
        title_of("", "/review", ["yes", "/commit-and-push", "look at the VAT"], "vat")
        == "/review: look at the VAT"
    )
    assert title_of("", "/review", [], "vat") == "/review on vat"
    assert title_of("", "/review 12", ["look at the VAT"], "vat") == "/review 12"


def test_a_parent_says_how_many_calls_each_sub_agent_made(tmp_path):
    main = Transcript()
    main.user("go")
    main.use("a", "Agent", {}, outcome={"agentId": "c1", "status": "completed", "totalToolUseCount": 4})
    main.use("b", "Agent", {}, "agentId: c2\n<usage>total_tokens: 9\ntool_uses: 5\nduration_ms: 1</usage>")
    main.use("c", "Agent", {}, outcome={"agentId": "c3", "status": "async_launched"})
    main.user(
        "<task-notification><task-id>c3</task-id><usage><tool_uses>6</tool_uses></usage></task-notification>"
    )
    stated = [it for it in events_in(main.save(tmp_path), ev.AgentSpawned) if it.tool_calls]
    assert [(it.call_id, it.child, it.tool_calls) for it in stated] == [
        ("a", "c1", 4),
        ("b", "c2", 5),
        ("c", "c3", 6),
    ]


def test_geminis_calls_with_one_id_are_each_counted(tmp_path):
    records = [{"sessionId": "s", "projectHash": "0"}]
    for command in "ls", "pwd":
        call = {"id": "same", "name": "run_shell_command", "args": {"command": command}, "status": "success"}
        records += [{"id": command, "type": "gemini", "tokens": {"input": 9}, "toolCalls": [call]}] * 2
    calls = events_in(write_lines(tmp_path / "chat.jsonl", records), ev.ToolCalled)
    assert [(it.id, it.command) for it in calls] == [("same", "ls"), ("same#2", "pwd")]

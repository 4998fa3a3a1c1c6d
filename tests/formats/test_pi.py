from datetime import UTC, datetime

import pytest

from otelbridge.digests import digest
from otelbridge.inputs.transcripts import recognise
from tests.support import replay, write_lines

START = 1_788_000_000
USAGE = {"input": 10, "output": 5, "cacheRead": 200, "cacheWrite": 30}
NO_USAGE = dict.fromkeys(USAGE, 0)


def stamp(second):
    return datetime.fromtimestamp(START + second, UTC).isoformat()


class Session:
    """Each entry comes a second after the one before."""

    def __init__(self, id="cafe", at=0, omp=False, **header):
        self.now, self.name, self.entries = at, f"2026-08-29T10-40-00-000Z_{id}", []
        header = {"type": "session", "version": 3, "id": id, "timestamp": stamp(at), "cwd": "/srv", **header}
        self.head = [{"type": "title", "v": 1, "title": "Menu", "pad": " "}, header] if omp else [header]

    def add(self, type, **fields):
        self.now += 1
        parent = self.entries[-1]["id"] if self.entries else None
        entry = {"type": type, "id": f"{self.now:08x}", "parentId": parent, "timestamp": stamp(self.now)}
        self.entries.append(entry | fields)
        return self

    def message(self, role, **fields):
        return self.add("message", message={"role": role, **fields})

    def prompt(self, **fields):
        return self.message("user", content="plan the menu", **fields)

    def say(self, stop="stop", content=({"type": "text", "text": "Done."},), usage=USAGE, **fields):
        began = (START + self.now + 0.25) * 1000
        fields |= {"provider": "openai-codex", "model": "gpt-5", "timestamp": began}
        return self.message("assistant", content=content, usage=usage, stopReason=stop, **fields)

    def tool(self, call_id, name, arguments, text="ok", **result):
        self.say("toolUse", [{"type": "toolCall", "id": call_id, "name": name, "arguments": arguments}])
        content = [{"type": "text", "text": text}]
        return self.message("toolResult", toolCallId=call_id, toolName=name, content=content, **result)

    def save(self, folder, name=""):
        return write_lines(folder / f"{name or self.name}.jsonl", self.head + self.entries)


def test_every_branch_counts_with_the_cache_in_its_input(tmp_path):
    session = Session().prompt().say().prompt().say().message("bashExecution", command="ls").prompt()
    session.entries[-1]["parentId"] = session.entries[1]["id"]
    spans = replay(session.say().save(tmp_path))
    assert (spans.kinds, spans.tokens) == ({"session": 1, "turn": 3, "model": 3}, (720, 15, 600, 90))
    response = spans.of("model")[0]
    assert (response.end - response.start, response.attributes["gen_ai.provider.name"]) == (
        750_000_000,
        "openai",
    )
    assert spans.root.agent_name == "pi"


@pytest.mark.parametrize(
    ("text", "result", "code", "failed"),
    [
        ("no rule\n\nCommand exited with code 2", {"isError": True}, 2, True),
        ("the log says\nCommand exited with code 2", {}, 0, False),
        ("slow\n\nCommand timed out after 5 seconds", {"isError": True}, None, True),
        ("no rule", {"isError": True, "details": {"exitCode": 3}}, 3, True),
    ],
)
def test_exit_codes(tmp_path, text, result, code, failed):
    session = Session().prompt().tool("a", "bash", {"command": "make"}, text, **result)
    span = replay(session.save(tmp_path)).tool("a")
    assert (span.attributes.get("process.exit.code"), span.error is not None) == (code, failed)


@pytest.mark.parametrize(
    ("name", "arguments", "details", "effects"),
    [
        ("read", {"path": "@menu.txt"}, {}, {"files.read": "/srv/menu.txt"}),
        ("read", {"path": "menu.txt:10-20"}, {}, {"files.read": "/srv/menu.txt"}),
        ("read", {"path": "menu"}, {"resolvedPath": "/srv/a/menu"}, {"files.read": "/srv/a/menu"}),
        ("read", {"path": "."}, {"isDirectory": True}, {}),
        ("read", {"path": "skill://baking"}, {}, {}),
        ("read", {"path": "https://till.example/a"}, {}, {"network.connections": "till.example:443"}),
        ("write", {"path": "menu.txt", "content": "tea"}, {}, {"files.written": "/srv/menu.txt"}),
        ("edit", {"path": "menu.txt"}, {"diff": ""}, {"files.written": "/srv/menu.txt"}),
        (
            "edit",
            {"input": "..."},
            {"perFileResults": [{"path": "a", "op": "delete"}, {"path": "b", "op": "update"}]},
            {"files.deleted": "/srv/a", "files.written": "/srv/b"},
        ),
    ],
)
def test_effects(tmp_path, name, arguments, details, effects):
    session = Session().prompt().tool("a", name, arguments, details=details)
    spans = replay(session.tool("failed", name, arguments, isError=True).save(tmp_path))

    def found(call_id):
        attributes = spans.tool(call_id).attributes
        keys = "files.read", "files.written", "files.deleted", "network.connections"
        return {key: target for key in keys for target in attributes.get(f"otelbridge.{key}", ())}

    assert (found("a"), found("failed")) == (effects, {})


def test_a_failed_request_fails_its_turn_unless_retried(tmp_path):
    session = Session().prompt().say("error", [], NO_USAGE).say().prompt().say("error", [], NO_USAGE)
    spans = replay(session.prompt().say("aborted", usage=NO_USAGE).save(tmp_path))
    assert [span.error is not None for span in spans.of("turn")] == [False, True, False]
    assert [span.attributes.get("otelbridge.usage.incomplete") for span in spans.of("model")] == [None, True]
    assert "wakeup" not in spans.kinds


def test_side_calls_and_nested_calls_count(tmp_path):
    nested = {
        "calls": [{"id": "1", "name": "read", "arguments": {"path": "a"}, "status": "ok", "durationMs": 5}]
    }
    session = Session().prompt().tool("a", "script", {}, usage=USAGE, nestedCalls=nested).say()
    session.add("compaction", tokensBefore=9000, usage=USAGE).add("usage", kind="cache_warm", usage=USAGE)
    spans = replay(session.add("compaction", tokensBefore=10).save(tmp_path))
    assert spans.kinds == {"session": 1, "turn": 1, "model": 5, "tool": 2}
    assert spans.tool("a/1").attributes["otelbridge.files.read"] == ("/srv/a",)


@pytest.mark.parametrize("named", ["cafe", r"C:\pi\2026-08-29T10-40-00-000Z_cafe.jsonl"])
def test_a_fork_omits_its_copy_and_links_to_the_original(tmp_path, named):
    original, fork = Session().prompt().say(), Session("bar", 100, parentSession=named)
    fork.entries = list(original.entries)
    spans = replay(fork.prompt().say().save(tmp_path))
    assert spans.kinds == {"session": 1, "turn": 1, "model": 1}
    assert spans.root.attributes["otelbridge.session.forked_from"] == "cafe"


@pytest.mark.parametrize("version", [1, 3])
def test_repeats_change_nothing(tmp_path, version):
    session = Session().prompt().tool("a", "ls", {}).say().prompt().say()
    if version == 1:
        session.entries = [
            {k: v for k, v in it.items() if k not in ("id", "parentId")} for it in session.entries
        ]
    path = session.save(tmp_path)
    once = replay(path)
    assert once.kinds == {"session": 1, "turn": 2, "model": 3, "tool": 1}
    assert replay(write_lines(path, (session.head + session.entries) * 2)) == once


def test_omp_tells_a_persons_input_from_its_own(tmp_path):
    session = Session(omp=True).prompt(attribution="user").add("model_usage", model="gpt-5-nano", usage=USAGE)
    session.add("custom", customType="tool_execution_start", data={"toolCallId": "a"}).say()
    session.add("custom_message", customType="async-result", content="done", attribution="agent").say()
    session.add("custom_message", customType="skill-prompt", content="bake", attribution="user")
    session.prompt(attribution="agent").add("custom", customType="session_exit", data={"kind": "signal"})
    session.say("aborted", [], NO_USAGE, errorMessage="Previous OMP process exited")
    spans = replay(session.save(tmp_path))
    assert (spans.root.agent_name, spans.skips.count) == ("omp", 0)
    assert spans.kinds == {"session": 1, "turn": 2, "wakeup": 1, "model": 3}
    assert spans.of("wakeup")[0].attributes["otelbridge.wakeup.cause"] == "async-result"


@pytest.mark.parametrize("names_parent", [True, False])
def test_omp_subagents_stand_under_their_task_calls(tmp_path, names_parent):
    def worker(id, parent):
        header = {"parentSession": f"/elsewhere/{parent}.jsonl"} if names_parent else {}
        return Session(id, 2, omp=True, **header).add("session_init", agent=id).prompt(attribution="agent")

    main = Session(omp=True).prompt()
    main.tool("a", "task", {}, details={"results": [], "progress": [{"id": "Soup"}]}).say()
    cook = worker("cook", main.name).tool("b", "task", {}, details={"results": [{"id": "Soup.Salt"}]})
    cook.save(tmp_path / main.name, "Soup")
    worker("taster", f"{main.name}/Soup").say().save(tmp_path / main.name / "Soup", "Soup.Salt")
    spans = replay(main.save(tmp_path))
    parents = {span.name: spans.parent(span) for span in spans.of("agent")}
    assert parents == {"invoke_agent cook": spans.tool("a"), "invoke_agent taster": spans.tool("b")}
    assert (spans.kinds["turn"], spans.kinds["model"]) == (1, 4)


def test_an_unknown_entry_is_counted(tmp_path):
    spans = replay(Session().prompt().add("weather").add("label").say().save(tmp_path))
    assert spans.skips.count == 1 and spans.skips.examples[0].endswith(":3: unknown record type 'weather'")


@pytest.mark.parametrize("text", ["Tool bash not found", 'Validation failed for tool "bash":'])
def test_a_call_that_never_ran_has_no_effects(tmp_path, text):
    session = Session().prompt().tool("a", "bash", {"command": "touch bill"}, text, isError=True)
    attributes = replay(session.save(tmp_path)).tool("a").attributes
    assert (attributes["error.type"], attributes.get("otelbridge.files.written")) == ("invalid", None)


def test_only_a_file_that_was_read_whole_has_a_digest(tmp_path):
    session = Session().prompt().tool("whole", "read", {"path": "menu"}, "soup\n")
    session.tool("part", "read", {"path": "menu", "limit": 1}, "soup\n")
    session.tool("cut", "read", {"path": "menu"}, "soup\n", details={"truncation": {}})
    tools = replay(session.save(tmp_path)).of("tool")
    assert [digest("soup\n") in span.events[0].attributes.values() for span in tools] == [True, False, False]


@pytest.mark.parametrize("has_original", [True, False])
def test_a_wrong_clock_in_a_forks_copy_does_not_end_the_copy(tmp_path, has_original):
    original = Session().prompt().say().prompt().say()
    original.entries[0]["timestamp"] = stamp(10**9)
    fork = Session("fork", 100, parentSession=f"/elsewhere/{original.name}.jsonl")
    fork.entries = list(original.entries)
    if has_original:
        original.save(tmp_path)
    kinds = replay(fork.prompt().say().save(tmp_path)).kinds
    assert (kinds["model"], kinds["turn"]) == (1, 1 if has_original else 2)


def test_another_agents_tree_of_messages_is_not_taken_for_pis(tmp_path):
    message = {"role": "user", "content": [{"type": "tool_result"}]}
    entry = {"type": "message", "id": "b", "parentId": "a", "timestamp": stamp(0), "message": message}
    assert recognise(write_lines(tmp_path / "other.jsonl", [entry])) == []


def test_an_extensions_sub_agent_stands_under_the_call_that_names_its_file(tmp_path):
    main, scout = Session(), Session("scout", at=2)
    scout.prompt()
    scout.say()
    path = scout.save(tmp_path, f"{main.name}/f6aa/run-0/session")
    main.prompt()
    details = {"results": [{"agent": "scout", "sessionFile": f"/elsewhere/{path.relative_to(tmp_path)}"}]}
    main.tool("a", "subagent", {}, details=details, usage=USAGE)
    main.add("session_info", name="Menu")
    spans = replay(main.save(tmp_path), content="full")
    assert spans.kinds == {"session": 1, "turn": 1, "model": 2, "tool": 1, "agent": 1}
    assert spans.parent(spans.of("agent")[0]) == spans.tool("a")
    assert spans.root.attributes["otelbridge.session.title"] == "Menu"

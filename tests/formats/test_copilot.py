import sqlite3
from contextlib import closing

import pytest

from tests.support import replay, write_lines

START = 1_788_000_000


class Session:
    """Each event comes a second after the one before. Like older versions, it has no usage records."""

    def __init__(self, id="cafe"):
        self.id, self.records = id, []
        self.add("session.start", sessionId=id, context={"cwd": "/srv"})

    def add(self, type, **data):
        number = len(self.records)
        envelope = {"id": f"{self.id}{number}", "parentId": None, "timestamp": (START + number) * 1000}
        self.records.append({"type": type, "data": data, **envelope})
        return self

    def say(self, *calls, output=10):
        requests = [{"toolCallId": id, "name": name, "arguments": given} for id, name, given in calls]
        self.add("assistant.message", model="gpt-5-mini", outputTokens=output, toolRequests=requests)
        return self if calls else self.add("assistant.turn_end")

    def exchange(self):
        return self.add("user.message", content="plan the menu").say()

    def shut_down(self, given, output, **more):
        counts = {"usage": {"inputTokens": given, "outputTokens": output}, **more}
        return self.add("session.shutdown", modelMetrics={"gpt-5-mini": counts})

    def save(self, folder):
        return write_lines(folder / "session-state" / self.id / "events.jsonl", self.records)


@pytest.mark.parametrize("second_total", [(3000, 20), (2000, 10)], ids=["goes on", "starts afresh"])
def test_input_that_only_the_total_holds_is_overhead(tmp_path, second_total):
    session = Session().exchange().shut_down(1000, 10).add("session.resume").exchange()
    assert replay(session.save(tmp_path)).root.attributes["otelbridge.total.incomplete_calls"] == 1
    spans = replay(session.shut_down(*second_total).save(tmp_path))
    assert spans.tokens[:2] == (3000, 20)
    assert "otelbridge.total.incomplete_calls" not in spans.root.attributes


def test_the_cost_is_that_of_the_credits(tmp_path):
    root = replay(Session().exchange().shut_down(1000, 10, totalNanoAiu=5e8).save(tmp_path)).root
    assert root.attributes["otelbridge.total.cost.usd"] == pytest.approx(0.005)


def test_a_compaction_is_an_event(tmp_path):
    session = Session().exchange().add("model.model_call_success").add("session.compaction_complete")
    spans = replay(session.save(tmp_path))
    assert ([event.name for event in spans.root.events], spans.skips.count) == (["otelbridge.compaction"], 0)


def test_a_fork_counts_neither_the_events_nor_the_total_that_it_copied(tmp_path):
    original, fork = Session().exchange().shut_down(1000, 10), Session("fork")
    fork.records += original.records[1:]
    original.save(tmp_path)
    spans = replay(fork.exchange().shut_down(1500, 20).save(tmp_path))
    assert (spans.kinds["turn"], spans.tokens[:2]) == (1, (500, 10))


def test_a_refusal_a_command_left_running_and_a_persons_own_command(tmp_path):
    session = Session().add("user.message", content="serve it")
    session.say(("no", "bash", {"command": "rm menu"}), ("slow", "bash", {"command": "make"}))
    session.add("permission.requested", requestId="r", permissionRequest={"toolCallId": "no"})
    session.add("permission.completed", requestId="r", result={"kind": "denied-interactively-by-user"})
    session.add("tool.execution_complete", toolCallId="no", success=False, error={"code": "rejected"})
    running = {"content": "<command with shellId: 7 is still running after 30 seconds.>"}
    session.add("tool.execution_complete", toolCallId="slow", success=True, result=running).say()
    session.add("system.notification", kind={"type": "shell_completed", "shellId": "7", "exitCode": 2}).say()
    for kind in "tool.user_requested", "tool.execution_start", "tool.execution_complete":
        session.add(kind, toolCallId="own", toolName="local_shell")
    spans = replay(session.save(tmp_path))
    assert spans.kinds == {"session": 1, "turn": 1, "wakeup": 1, "model": 3, "tool": 2, "process": 1}
    keys = "error.type", "otelbridge.decided_by", "otelbridge.wait.person_ms", "otelbridge.files.deleted"
    assert list(map(spans.tool("no").attributes.get, keys)) == ["denied", "person", 1000, None]
    assert spans.of("process")[0].attributes["otelbridge.background.exit_code"] == 2


def total_cost(spans):
    return pytest.approx(spans.root.attributes["otelbridge.total.cost.usd"])


def test_a_compaction_counts_once_with_or_without_the_total(tmp_path):
    used = {
        "inputTokens": 500,
        "outputTokens": 40,
        "model": "gpt-5-mini",
        "copilotUsage": {"totalNanoAiu": 2e8},
    }
    session = Session().exchange().add("session.compaction_complete", compactionTokensUsed=used)
    assert replay(session.save(tmp_path)).tokens[:2] == (500, 50)
    details = {"input": {"tokenCount": 1500}, "output": {"tokenCount": 50}}
    spans = replay(session.shut_down(1000, 10, totalNanoAiu=5e8, tokenDetails=details).save(tmp_path))
    assert (spans.tokens[:2], total_cost(spans)) == ((1500, 50), 0.005)


def test_without_a_shutdown_the_cost_is_that_of_the_last_checkpoint(tmp_path):
    session = Session().exchange().shut_down(1000, 10, totalNanoAiu=5e8).add("session.resume")
    for credits in 7e8, 9e8:
        session.exchange().add("session.usage_checkpoint", totalNanoAiu=credits)
    spans = replay(session.save(tmp_path))
    assert (total_cost(spans), spans.root.attributes["otelbridge.total.incomplete_calls"]) == (0.009, 2)


def test_the_store_has_the_input_of_a_run_that_did_not_shut_down(tmp_path):
    session = Session().exchange().shut_down(1000, 10).add("session.resume").exchange()
    rows = [("cafe", START + 2, 1000), ("cafe", START + 7, 2000), ("other", START + 7, 4000)]
    with closing(sqlite3.connect(tmp_path / "session-store.db")) as store, store:
        store.execute(
            "CREATE TABLE assistant_usage_events(session_id, created_at, input_tokens, output_tokens, model)"
        )
        store.executemany("INSERT INTO assistant_usage_events VALUES (?, ?, ?, 10, 'gpt-5-mini')", rows)
    spans = replay(session.save(tmp_path))
    assert spans.tokens[:2] == (3000, 20)
    assert "otelbridge.total.incomplete_calls" not in spans.root.attributes
    assert replay(session.exchange().save(tmp_path)).tokens[:2] == (1000, 30)  # it lacks a response


def test_calls_made_at_once_with_one_id_stay_apart(tmp_path):
    session = Session().add("user.message", content="look")
    session.say(*[("call_0", "bash", {"command": command}) for command in ("ls", "pwd")])
    for _ in range(2):
        session.add("tool.execution_start", toolCallId="call_0", toolName="bash")
    for code in 0, 3:
        session.add("tool.execution_complete", toolCallId="call_0", shellExecution={"exitCode": code})
    calls = replay(session.say().save(tmp_path)).of("tool")
    found = [(it.attributes["otelbridge.command"], it.attributes["process.exit.code"]) for it in calls]
    assert found == [("ls", 0), ("pwd", 3)]

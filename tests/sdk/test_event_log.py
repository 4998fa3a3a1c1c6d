import contextlib
import os
import sys
from pathlib import Path

import pytest

from otelbridge import events as ev
from otelbridge import find_sessions, sdk
from otelbridge.sdk import event_log
from tests.sdk.support import effects, outline, shaped, totals
from tests.support import replay, write_lines

SECRET = "ghp_" + "a1B2" * 9
SCRIPT = f"python - <<'EOF'\nopen('made.txt', 'w').write('private {SECRET}')\nEOF"
ANSWER = {
    "model": "claude-sonnet-4-5",
    "content": [{"type": "thinking", "thinking": "private"}, {"type": "text", "text": f"private {SECRET}"}],
    "usage": {"input_tokens": 10, "cache_read_input_tokens": 5, "output_tokens": 2},
}


def by_hand():
    with sdk.session("shop"):
        with sdk.turn(f"private {SECRET}"):
            sdk.model_call(lambda: ANSWER)()
            with sdk.tool_call("Bash", {"command": SCRIPT}, id="same"):
                sdk.record_result("private " * 50)
            with sdk.tool_call("Bash", command=f"pytest --token {SECRET} | tail > shown.txt", id="same"):
                sdk.record_result("private\nFAILED a.py::b - boom")
            with (
                contextlib.suppress(KeyError),
                sdk.tool_call("Write", {"path": "never", "content": "private"}),
            ):
                raise KeyError("private")
            with sdk.tool_call("Task"), sdk.sub_agent("Explore", "private"):
                sdk.model_call(lambda: ANSWER)()
                sdk.tool_call("save")(Path("seen.txt").write_text)("private")
                sdk.record_effect("port", 8080)
        with sdk.turn():
            sdk.record_effect("deleted", "old.txt")


def by_events():
    with sdk.EventStream("shop") as stream:
        stream.emit(ev.TurnStarted(id="t", prompt=f"private {SECRET}"))
        stream.emit(ev.ModelResponded(id="r", model="gpt-5", usage=ev.Usage(10, 2), text="private"))
        stream.emit(ev.ToolCalled(id="c", name="sh", touch="shell", command=SCRIPT, arguments="private"))
        with stream.inside("c"):
            Path("seen.txt").write_text("")
        stream.emit(ev.TextStreamed(text="private"), ev.ToolReturned(id="c", output="private", exit_code=0))
        stream.emit(
            ev.ToolCalled(id="d", name="Task"), ev.AgentSpawned(call_id="d", child="a", prompt="private")
        )
        stream.emit(ev.AgentStarted(agent="a", name="Explore", prompt="private"))
        stream.emit(ev.ModelResponded(agent="a", id="r", model="gpt-5", usage=ev.Usage(7, 1)))
        stream.emit(ev.AgentEnded(agent="a"))
        stream.emit(ev.ToolReturned(id="d"))
        stream.emit(ev.TurnEnded())


def facts(span):
    kept = "error.", "gen_ai.usage.", "otelbridge.error.", "otelbridge.effects.evidence", "otelbridge.result."
    kept += "otelbridge.reasoning.", "otelbridge.tool.", "otelbridge.cost.", "process.", "otelbridge.command"
    attributes = {key: value for key, value in span.attributes.items() if key.startswith(kept)}
    return span.name, span.start, effects(span), totals(span), attributes


@pytest.mark.parametrize("content", ["none", "commands", "conversation", "full"])
@pytest.mark.parametrize("agent", [by_hand, by_events])
def test_a_replay_of_the_log_agrees_with_the_live_spans(spans, tmp_path, agent, content):
    sdk.configure(content=content, observe=True, event_log="logs")
    agent()
    live, logged = shaped(spans), replay(tmp_path / "logs", content=content, span_names="plain")
    assert outline(logged) == outline(live)
    for kind in live.kinds:
        assert [facts(span) for span in logged.of(kind)] == [facts(span) for span in live.of(kind)]
    assert str(tmp_path / "made.txt") in effects(logged.of("tool")[0])["files.written"]
    assert logged.parent(logged.of("agent")[0]).name == "execute_tool Task"

    (file,) = (tmp_path / "logs").iterdir()
    text = file.read_text()
    assert SECRET not in text
    assert ("private" in text) == (content in ("conversation", "full"))
    assert ("| tail" in text) == (content != "none" and agent is by_hand)
    if sys.platform != "win32":
        assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)


def test_raw_events_give_the_spans_of_their_replay(spans, tmp_path):
    fixtures = Path(__file__).parents[1] / "fixtures"
    for session in find_sessions(fixtures / "claude-code", fixtures / "codex"):
        before = len(spans)
        with sdk.EventStream(session.format, id=session.id) as stream:
            stream.emit(*(event for event in session.events() if event.time))
        live = [span for span in spans if span.attributes["gen_ai.conversation.id"] == session.id]
        expected = list(session.spans())
        assert len(spans) - before == len(expected)
        (root,) = [span for span in live if span.parent is None]
        assert totals(root) == totals(expected[-1])


def test_a_stream_sends_spans_as_they_settle_and_names_wrong_events(spans, caplog):
    with pytest.raises(KeyError), sdk.EventStream("a") as stream:
        stream.emit(
            ev.TurnStarted(id="t"), "text", ev.ToolCalled(id=None, name="x"), ev.ToolCalled(id="c", name="x")
        )
        with stream.inside("c"), spans.provider.get_tracer("host").start_as_current_span("query"):
            pass
        stream.emit(ev.ToolReturned(id="c", time=5))
        assert spans.parent(spans[1]) is spans[0]
        raise KeyError
    stream.emit(ev.TurnEnded())
    assert shaped(spans).of("turn")[0].attributes["error.type"] == "KeyError"
    for said in ("not a str", "ToolCalled is ignored", "not in nanoseconds", "after their session's end"):
        assert said in caplog.text


def test_runs_with_one_id_are_one_session(spans, tmp_path):
    sdk.configure(event_log="logs")
    for _ in range(3):
        with sdk.session("chat", id="7"), sdk.turn():
            sdk.model_call(lambda: ANSWER)()
    logged = replay(tmp_path / "logs")
    assert (logged.kinds, logged.tokens) == ({"session": 1, "turn": 3, "model": 3}, (45, 6, 15, 0))


def test_the_folder_is_bounded_and_only_our_files_are_deleted(spans, tmp_path, monkeypatch, caplog):
    theirs = write_lines(tmp_path / "logs" / "theirs.jsonl", [{}])
    os.utime(theirs, (1, 1))
    monkeypatch.setattr(event_log, "MAX_BYTES", 40_000)
    sdk.configure(event_log="logs")
    for calls in (*[5] * 20, 100):
        with sdk.turn():
            for _ in range(calls):
                sdk.tool_call(lambda: 0)()
    assert theirs.exists()
    theirs.unlink()
    assert 20_000 < sum(file.stat().st_size for file in theirs.parent.iterdir()) <= 40_000
    assert replay(theirs.parent).of("session")[-1].attributes["otelbridge.log.truncated"]
    assert "is not logged" in caplog.text


def test_a_log_that_cannot_be_written_loses_no_span(spans, tmp_path, caplog):
    (tmp_path / "file").write_text("")
    sdk.configure(event_log="file/logs")
    sdk.tool_call(lambda: 0)()
    assert len(spans) == 3
    assert "cannot write an event log" in caplog.text

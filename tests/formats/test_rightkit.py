import contextlib
import json
import sqlite3

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import replay, write_lines


def log(session, *events):
    return [
        {
            "$kind": kind,
            "sessionId": session,
            "seq": seq,
            "createdAt": f"2026-08-20T09:00:{second:02}Z",
            **fields,
        }
        for seq, (second, kind, fields) in enumerate(events, 1)
    ]


def call(id, name, **arguments):
    return {"id": id, "name": name, "argumentsJson": json.dumps(arguments)}


def said(*calls):
    return "assistantMessageCompleted", {"message": {"$kind": "assistant", "content": "", "toolCalls": calls}}


def used(tokens):
    return "turnUsage", {
        "inputTokens": tokens,
        "cachedInputTokens": 5,
        "outputTokens": 10,
        "reasoningTokens": 4,
    }


def result(id, summary="ok", error=False):
    return "toolResultAdded", {
        "result": {"$kind": "tool", "toolCallId": id, "summary": summary, "isError": error}
    }


TESTS, WRITE = call("c1", "shell", command="pytest"), call("c2", "write_file", path="a.py", content="x")
MAIN = log(
    "main",
    (0, "sessionStarted", {}),
    (0, "providerRouteUpdated", {"provider": "openai", "model": "gpt-5"}),
    (1, "userMessageSubmitted", {"text": "mend the tests"}),
    (2, *used(100)),
    (2, *said(TESTS, WRITE)),
    (2, "usageUpdated", {"promptTokens": 100, "completionTokens": 10}),
    (3, "toolApprovalRequested", {"call": TESTS}),
    (9, "toolApprovalResolved", {"toolCallId": "c1", "approved": True}),
    (9, "toolCallStarted", {"call": TESTS}),
    (11, *result("c1", "[exit 1]\n1 failed", error=True)),
    (12, "toolApprovalRequested", {"call": WRITE}),
    (13, "toolApprovalResolved", {"toolCallId": "c2", "approved": False}),
    (14, "humanSteeringInjected", {"contentPreview": "ask a helper"}),
    (15, *said(call("c3", "spawn_subagent"))),
    (16, "subAgentSpawned", {"subSessionId": "helper", "role": "reviewer"}),
    (20, "subAgentCompleted", {"subSessionId": "helper", "success": True}),
    (20, *result("c3")),
    (21, *used(2000)),
    (22, "sessionTurnFinished", {"turnId": "t1", "status": "completed"}),
)
HELPER = log(
    "helper",
    (16, "userMessageSubmitted", {"text": "review"}),
    (17, *said(call("c1", "read_file", path="/shop/a.py"))),
    (17, *used(30)),
    (18, *result("c1")),
)


def check(spans):
    assert spans.kinds == {"session": 1, "turn": 2, "model": 3, "tool": 4, "agent": 1}
    assert (spans.tokens, spans.skips.count) == ((2130, 30, 15, 0), 0)
    tests, write, spawn, read = sorted(spans.of("tool"), key=lambda span: (span.start, span.end))
    assert (tests.attributes["process.exit.code"], tests.attributes["otelbridge.wait.person_ms"]) == (1, 6000)
    assert write.attributes["error.type"] == "denied" and "otelbridge.files.written" not in write.attributes
    assert (spans.parent(read).name, spans.parent(spans.parent(read))) == ("invoke_agent reviewer", spawn)
    assert read.attributes["otelbridge.files.read"] == ("/shop/a.py",)
    assert spans.of("model")[1].end == spawn.start


def test_json_lines_in_one_file_or_several_bare_or_in_envelopes(tmp_path):
    check(
        replay(
            write_lines(tmp_path / "one" / "all.jsonl", sorted(MAIN + HELPER, key=lambda e: e["createdAt"]))
        )
    )
    write_lines(tmp_path / "helper.jsonl", HELPER)
    wrapped = [{"schemaVersion": 1, "eventId": "e", "correlation": {}, "event": event} for event in MAIN]
    check(replay(write_lines(tmp_path / "main.jsonl", wrapped * 2)))


@pytest.mark.parametrize("in_use", [False, True])
def test_the_store_is_read_without_a_trace_and_spilled_payloads_are_fetched(tmp_path, in_use):
    columns = "(session_id, seq INTEGER, kind, payload_json, created_at)"
    with contextlib.closing(sqlite3.connect(tmp_path / "store.db")) as store:
        store.executescript(
            f"PRAGMA journal_mode=WAL; CREATE TABLE events {columns};"
            f"CREATE TABLE events_quarantine {columns};"
            "CREATE TABLE sessions (id, workspace_root); INSERT INTO sessions VALUES ('main', '/shop');"
        )
        for event in reversed(MAIN + HELPER):
            row = [event["sessionId"], event["seq"], event["$kind"], json.dumps(event), "1787216400"]
            if event["$kind"] == "assistantMessageCompleted":
                store.execute("INSERT INTO events_quarantine VALUES (?, ?, ?, ?, ?)", row)
                row[3] = json.dumps({"$kind": event["$kind"], "oversizedPayloadSpilled": True})
            store.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?)", row)
        store.commit()
        if not in_use:
            store.close()
        before = {path.name: path.stat().st_size for path in tmp_path.iterdir()}
        spans = replay(tmp_path / "store.db")
        assert {path.name: path.stat().st_size for path in tmp_path.iterdir()} == before
    check(spans)
    assert spans.root.attributes["process.working_directory"] == "/shop"


projections = st.builds(
    lambda kind, seq: {"$kind": kind, "sessionId": "main", "seq": seq, "createdAt": "2026-01-01T00:00:00Z"},
    st.sampled_from(["assistantDelta", "toolOutputDelta", "streamResyncRequired", "persistenceFailed"]),
    st.integers(0, 25),
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.integers(0, len(MAIN)), projections), max_size=30))
def test_live_projections_dropped_repeated_or_reordered_change_no_span(tmp_path_factory, insertions):
    folder, noisy = tmp_path_factory.mktemp("log"), list(MAIN)
    for position, projection in insertions:
        noisy.insert(position, projection)
    spans = replay(write_lines(folder / "noisy", noisy))
    assert spans == replay(write_lines(folder / "durable", MAIN))
    assert spans.skips.count == 0


def test_an_unknown_event_is_durable_so_it_takes_its_number_and_is_reported(tmp_path):
    events = log("main", (0, "userMessageSubmitted", {"text": "hello"}), (1, "somethingNew", {}))
    spans = replay(write_lines(tmp_path / "log", [*events, events[1]]))
    assert [example.rpartition("log:")[2] for example in spans.skips.examples] == [
        "2: unknown event kind 'somethingNew'"
    ]


@pytest.mark.parametrize(("total", "overhead"), [(100, []), (130, [30])])
def test_what_the_running_total_holds_beyond_the_responses_is_overhead(tmp_path, total, overhead):
    events = log(
        "main",
        (0, "sessionStarted", {"title": "Mend"}),
        (1, "userMessageSubmitted", {"text": "mend the tests"}),
        (2, "usageUpdated", {"promptTokens": total, "completionTokens": 10}),
        (2, *used(100)),
        (3, "sessionTurnFinished", {}),
    )
    spans = replay(write_lines(tmp_path / "events.jsonl", events), content="full")
    assert [span.attributes["gen_ai.usage.input_tokens"] for span in spans.of("overhead")] == overhead
    assert spans.root.attributes["otelbridge.session.title"] == "Mend"

import json
from pathlib import Path

from tests.support import FIXTURES, replay, write_lines


def trace_id(index):
    return f"{0xA00 + index:032x}"


def span_id(index):
    return f"{0xB00 + index:016x}"


def log(*events):
    """As Treeship's command writes: a new trace id each time. Events are a second apart."""
    return [
        {
            "session_id": "ssn_cafe",
            "event_id": f"evt_{index}",
            "timestamp": f"2026-08-29T10:00:{10 + index}Z",
            "sequence_no": index,
            "trace_id": trace_id(index),
            "span_id": span_id(index),
            "agent_name": event["agent_instance_id"].rstrip("12"),
            **event,
        }
        for index, event in enumerate([{"type": "session.started", "agent_instance_id": "operator"}, *events])
    ]


def event(type, by="chef", **fields):
    return {"type": f"agent.{type}", "agent_instance_id": by, **fields}


def spans_of(tmp_path, *events):
    return replay(write_lines(tmp_path / "events.jsonl", log(*events)))


def length(span):
    return (span.end - span.start) / 1e9


def test_a_session_is_one_trace_and_spans_keep_their_ids(tmp_path):
    spans = spans_of(tmp_path, event("called_tool", tool_name="order", parent_span_id="f" * 16))
    (call,) = spans.of("tool")
    assert {span.trace_id.hex() for span in spans} == {trace_id(0)}
    assert (spans.root.span_id.hex(), call.span_id.hex()) == (span_id(0), span_id(1))
    assert spans.parent(call) is spans.root
    assert call.attributes["otelbridge.source.trace_id"] == trace_id(1)


def test_calls_are_logged_at_their_end_and_fail_in_meta(tmp_path):
    call = event("called_tool", tool_name="order", duration_ms=250)
    spans = spans_of(tmp_path, call, call | {"meta": {"is_error": True}})
    assert [(length(span), span.error is not None) for span in spans.of("tool")] == [
        (0.25, False),
        (0.25, True),
    ]
    assert spans.tool("evt_1").end - spans.root.start == 10**9


def test_a_decision_that_only_names_the_model_is_no_response(tmp_path):
    named = event("decision", model="gpt-5")
    spans = spans_of(tmp_path, named, event("decision", tokens_in=50, tokens_out=4), named | {"tokens_in": 9})
    assert spans.tokens == (59, 4, 0, 0)
    assert [span.attributes.get("otelbridge.usage.incomplete") for span in spans.of("model")] == [None, True]
    assert spans.of("model")[0].name == "chat gpt-5"


def test_only_instances_with_a_parent_are_subagents(tmp_path):
    spans = spans_of(
        tmp_path,
        event("started"),
        event("spawned", "cook1", spawned_by_agent_instance_id="chef"),
        event("started", "cook1", parent_agent_instance_id="chef"),
        event("spawned", "cook2", spawned_by_agent_instance_id="cook1"),
        event("failed", "cook2", reason="burnt"),
        event("handoff", "cook1", from_agent_instance_id="cook1", to_agent_instance_id="chef"),
        event("wrote_file", "git-reconcile", file_path="old.txt", operation="deleted"),
    )
    first, second = spans.of("agent")
    assert (first.span_id.hex(), spans.parent(first), spans.parent(second)) == (span_id(2), spans.root, first)
    assert (first.error, second.attributes["error.type"]) == (None, "agent_failed")
    assert [note.name for note in first.events] == ["otelbridge.handoff"]
    assert spans.root.attributes["otelbridge.files.deleted"] == ("old.txt",)


def test_a_decision_starts_when_the_subagent_before_it_has_returned(tmp_path):
    spawned = event("spawned", "cook1", spawned_by_agent_instance_id="chef")
    spans = spans_of(tmp_path, spawned, event("completed", "cook1"), event("decision", tokens_in=5))
    assert spans.of("model")[0].start == spans.of("agent")[0].end


def test_completions_find_their_own_starts(tmp_path):
    def process(type, by, command, **fields):
        return event(f"{type}_process", by, process_name="make", command=command, **fields)

    spans = spans_of(
        tmp_path,
        process("started", "chef", "make soup", pid=1),
        process("started", "waiter", "make soup", pid=2),
        process("started", "waiter", "make tea", pid=3),
        process("completed", "waiter", "make tea", exit_code=3),
        process("completed", "waiter", "make soup", exit_code=2),
        process("completed", "operator", "make bill", exit_code=4, duration_ms=500),
    )
    found = [span.attributes for span in spans.of("process")]
    codes = [(it.get("process.pid"), it.get("process.exit.code")) for it in found]
    assert codes == [(1, None), (2, 2), (3, 3), (None, 4)]
    assert found[0]["otelbridge.unfinished"] is True


def test_an_effect_stands_on_the_call_that_it_names(tmp_path):
    spans = spans_of(
        tmp_path,
        event("called_tool", tool_name="serve", parent_span_id=span_id(0)),
        event("opened_port", port=8080, parent_span_id=span_id(1)),
        event("connected_network", destination="::1", port=443, parent_span_id=span_id(0)),
        event("connected_network", destination="till.example"),
    )
    assert spans.tool("evt_1").attributes["otelbridge.ports.opened"] == ("8080/tcp",)
    assert "otelbridge.unfinished" not in spans.tool("evt_1").attributes
    assert spans.root.attributes["otelbridge.network.connections"] == ("[::1]:443", "till.example")


def test_an_intent_and_its_report_are_one_call(tmp_path):
    def intent(name):
        return event("called_tool", tool_name=name, meta={"phase": "intent"})

    spans = spans_of(
        tmp_path,
        *[intent("Glob"), event("called_tool", tool_name="Glob")],
        *[intent("Read"), event("read_file", file_path="/srv/menu.txt")],
        *[intent("Bash"), event("completed_process", process_name="make tea", exit_code=1)],
    )
    assert [(length(span), span.error is not None) for span in spans.of("tool")] == [
        (1, False),
        (1, False),
        (1, True),
    ]
    assert spans.tool("evt_3").attributes["otelbridge.files.read"] == ("/srv/menu.txt",)


def test_repeats_change_nothing_and_unknown_events_are_counted(tmp_path):
    records = log(event("read_file", file_path="/a"), event("decision", tokens_in=5), event("sang"))
    path = tmp_path / "events.jsonl"
    once = replay(write_lines(path, records))
    assert once.skips.examples == [f"{path}:4: unknown record type 'agent.sang'"]
    assert replay(write_lines(path, records * 2)) == once


def test_the_ledger_is_treeships_own():
    """The file is what `SideEffects::from_events` of treeship-core 0.32.0 makes of the fixture."""
    theirs = json.loads(Path(__file__).with_name("treeship_side_effects.json").read_text())
    spans = replay(FIXTURES / "treeship")

    def ours(*keys):
        return sorted(
            it for span in spans for key in keys for it in span.attributes.get(f"otelbridge.{key}", ())
        )

    def listed(kind, form):
        return sorted(map(form.format_map, theirs[kind]))

    assert ours("files.read") == listed("files_read", "{file_path}")
    assert ours("files.written", "files.deleted") == listed("files_written", "{file_path}")
    assert ours("ports.opened") == listed("ports_opened", "{port}/{protocol}")
    assert ours("network.connections") == listed("network_connections", "{destination}:{port}")
    assert ours("processes") == listed("processes", "{process_name}")
    names = sorted(span.attributes["gen_ai.tool.name"] for span in spans.of("tool"))
    assert names == listed("tool_invocations", "{tool_name}")

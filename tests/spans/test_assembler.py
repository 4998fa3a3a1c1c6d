import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otelbridge import events as ev
from otelbridge.spans.assembler import Assembler
from otelbridge.spans.options import Options
from tests.support import Spans, check_shape

T0 = 1_780_000_000_000_000_000
SECOND = 1_000_000_000


def at(seconds):
    return T0 + round(seconds * SECOND)


def assemble(events, **options):
    assembler = Assembler("s", "agent", Options(**options))
    spans = Spans(assembler.feed(events) + assembler.finish())
    check_shape(spans)
    return spans


def response(id, time, output=5, agent=""):
    return ev.ModelResponded(id=id, time=at(time), agent=agent, model="gpt-5", usage=ev.Usage(100, output))


def delegation(child_ends, background=False):
    return [
        ev.TurnStarted(id="t", time=at(0)),
        ev.ToolCalled(id="c", name="Task", time=at(1)),
        ev.AgentSpawned(call_id="c", child="a", name="Explore", background=background),
        ev.ToolReturned(id="c", time=at(5)),
        ev.AgentStarted(agent="a", time=at(2)),
        response("m", child_ends, agent="a"),
    ]


def test_a_call_widens_over_clock_jitter_but_not_over_work_that_outlives_it():
    assert assemble(delegation(5.2)).tool("c").end == at(5.2)
    for spans in assemble(delegation(60)), assemble(delegation(5.2, background=True)):
        assert spans.tool("c").end == at(5)
        assert spans.of("agent")[0].attributes["otelbridge.outlives_parent"] is True
        assert spans.root.end == spans.of("agent")[0].end


def test_with_a_trace_for_each_turn_sub_agents_follow_their_turn():
    events = delegation(4)
    spans = assemble(events[4:] + events[:4] + [ev.TurnStarted(id="u", time=at(9))], trace_per="turn")
    first, second = spans.of("turn")
    assert len({first.trace_id, second.trace_id, spans.root.trace_id}) == 3
    assert {span.trace_id for span in spans if span.kind in ("tool", "agent", "model")} == {first.trace_id}
    assert (first.parent_id, first.links[0].span_id) == (b"", spans.root.span_id)


def test_a_sub_agent_is_found_by_its_call_and_leaves_the_roots_times_exact():
    events = [
        *delegation(4)[:2],
        ev.AgentSpawned(call_id="c"),
        ev.AgentStarted(agent="a", parent="s", call_id="c"),
    ]
    spans = assemble([*events, response("m", 3, agent="a")])
    assert spans.parent(spans.of("agent")[0]) is spans.tool("c")
    assert "otelbridge.time.estimated" not in spans.root.attributes


def test_a_calls_relative_folder_starts_from_the_sessions():
    call = ev.ToolCalled(id="c", name="sh", time=at(1), command="touch a", cwd="..")
    spans = assemble([ev.SessionDescribed(cwd="/work/shop"), call, ev.ToolReturned(id="c", time=at(2))])
    assert spans.tool("c").attributes["otelbridge.files.written"] == ("/work/a",)


def test_a_call_with_no_result_ends_at_the_last_known_time():
    call = ev.ToolCalled(id="c", name="Write", time=at(1), effects=(ev.Effect("written", "/a"),))
    spans = assemble([ev.TurnStarted(id="t", time=at(0)), call, ev.TurnEnded(time=at(7))])
    assert (spans.tool("c").end, spans.tool("c").attributes["otelbridge.unfinished"]) == (at(7), True)
    assert "otelbridge.files.written" not in spans.tool("c").attributes
    assert spans.root.attributes["otelbridge.session.phase"] == "active"


def test_a_result_before_its_call_and_a_clock_that_steps_back():
    result = ev.ToolReturned(id="c", time=at(-90), exit_code=3)
    spans = assemble(
        [ev.TurnStarted(id="t", time=at(0)), result, ev.ToolCalled(id="c", name="x", time=at(1))]
    )
    assert spans.tool("c").attributes["process.exit.code"] == 3
    assert spans.tool("c").end - spans.tool("c").start == 1000


def test_a_source_with_no_times_gets_marked_stand_ins():
    spans = assemble([ev.TurnStarted(id="t"), ev.ModelResponded(id="m"), ev.ToolCalled(id="c", name="x")])
    assert all(span.attributes["otelbridge.time.estimated"] for span in spans)
    assert spans.of("model")[0].attributes["otelbridge.usage.incomplete"] is True


def test_waiting_for_approval_is_told_apart_from_running():
    spans = assemble(
        [
            ev.ToolCalled(id="c", name="x", time=at(0)),
            ev.ApprovalRequested(call_id="c", time=at(1)),
            ev.ApprovalResolved(call_id="c", time=at(31)),
            ev.ToolReturned(id="c", time=at(33)),
        ]
    )
    assert spans.tool("c").attributes["otelbridge.wait.person_ms"] == 30_000


def test_reasoning_counters():
    def edit(id):
        return ev.ToolCalled(id=id, name="Edit", touch="edit")

    events = [ev.ModelResponded(id="1", text="I will edit.", reasoning="hm", reasoning_blocks=1), edit("a")]
    events += [ev.ModelResponded(id="2", reasoning_blocks=1), edit("b"), ev.ModelResponded(id="3"), edit("c")]
    counters = {key: value for key, value in assemble(events).root.attributes.items() if ".reasoning." in key}
    assert list(counters.values()) == [2, 1, 3, 2]


def test_a_salt_changes_supplied_ids_too():
    started = ev.SessionStarted(time=at(0), ids=ev.SuppliedIds("ab" * 16, "cd" * 8))
    assert assemble([started]).root.trace_id.hex() == "ab" * 16
    salted = assemble([started], salt="x").root
    assert salted.trace_id.hex() != "ab" * 16
    assert salted.attributes["otelbridge.source.trace_id"] == "ab" * 16


class TestLive:
    @pytest.fixture
    def live(self):
        return Assembler("s", "agent", Options())

    def kinds(self, spans):
        return [span.kind for span in spans]

    def test_records_settle_spans(self, live):
        call = ev.ToolCalled(id="c", name="x", time=at(1))
        assert live.feed([ev.TurnStarted(id="t", time=at(0)), response("1", 1), call]) == []
        assert self.kinds(live.feed([ev.ToolReturned(id="c", time=at(2))])) == ["tool"]
        assert self.kinds(live.feed([response("2", 3)])) == ["model"]
        assert live.catch_up() == live.feed([ev.TurnEnded(time=at(4))]) == []
        assert self.kinds(live.catch_up()) == ["model", "turn"]
        assert live.catch_up() == []
        live.feed([ev.SessionEnded(time=at(5))])
        assert self.kinds(live.catch_up()) == ["session"]
        assert live.catch_up() == live.finish() == []

    def test_a_sub_agent_waits_for_its_end_and_its_parent(self, live):
        events = delegation(4)
        assert live.feed([*events[4:], ev.AgentEnded(agent="a")]) + live.catch_up() == []
        live.feed(events[:4])
        assert self.kinds(live.catch_up()) == ["model", "agent", "tool"]

    def test_after_a_time_out_late_usage_is_a_difference_under_a_further_root(self, live):
        live.feed([ev.TurnStarted(id="t", time=at(0)), response("1", 1, output=2)])
        first = Spans(live.finish(timed_out=True))
        assert all(span.attributes["otelbridge.timed_out"] for span in first)
        second = Spans(live.feed([response("1", 900, output=50), ev.TurnEnded()]) + live.finish())
        assert (first.tokens, second.tokens) == ((100, 2, 0, 0), (0, 48, 0, 0))
        assert first.root.trace_id == second.root.trace_id
        check_shape(first + second)


names = st.sampled_from("abc")
anywhere = {
    "time": st.sampled_from([0, at(0), at(1), at(50), at(-90)]),
    "agent": st.sampled_from(["", "", "a", "b"]),
}
supplied = st.none() | st.builds(ev.SuppliedIds, names, names, names)
any_event = st.one_of(
    st.builds(ev.SessionStarted, ids=supplied, **anywhere),
    st.builds(ev.SessionEnded, **anywhere),
    st.builds(ev.TurnStarted, id=names, **anywhere),
    st.builds(ev.TurnEnded, **anywhere),
    st.builds(ev.ModelResponded, id=names, usage=st.builds(ev.Usage, st.integers(0, 3)), **anywhere),
    st.builds(ev.ToolCalled, id=names, name=names, **anywhere),
    st.builds(ev.ToolReturned, id=names, background_id=names, **anywhere),
    st.builds(ev.BackgroundEnded, background_id=names, **anywhere),
    st.builds(
        ev.AgentSpawned, call_id=names, child=st.sampled_from(["", "a", "b"]), prompt=names, **anywhere
    ),
    st.builds(ev.AgentStarted, parent=names, call_id=names, prompt=names, **anywhere),
    st.builds(ev.AgentEnded, **anywhere),
    st.builds(ev.ProcessStarted, id=names, name=names, **anywhere),
    st.builds(ev.ProcessEnded, id=names, name=names, duration_ms=st.none() | st.just(5), **anywhere),
    st.builds(ev.EffectRecorded, effect=st.just(ev.Effect("read", "/a")), call_id=names, **anywhere),
    st.builds(ev.ContextCompacted, **anywhere),
)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(any_event, max_size=25), st.sampled_from(["session", "turn"]))
def test_any_events_at_all_make_a_sound_tree_with_true_totals(events, trace_per):
    spans = assemble(events, trace_per=trace_per)
    if spans:
        assert spans.root.attributes["otelbridge.total.input_tokens"] == spans.tokens[0]
        assert spans.root.attributes["otelbridge.total.tool_calls"] == len(spans.of("tool"))


@settings(derandomize=True, max_examples=400, deadline=None)
@given(
    st.lists(any_event | st.sampled_from(["catch up", "time out", "pause"]), max_size=25),
    st.sampled_from(["session", "turn"]),
)
def test_live_spans_are_given_once_never_change_and_all_find_their_parents(steps, trace_per):
    live, spans, as_given = Assembler("s", "agent", Options(trace_per=trace_per)), [], []
    for step in [*steps, "time out"]:
        was_open = live.is_open or live.has_open_calls
        if isinstance(step, str):
            keep_calls = step == "pause"
            settled = (
                live.catch_up() if step == "catch up" else live.finish(timed_out=True, keep_calls=keep_calls)
            )
            assert was_open or not settled
            assert step == "catch up" or not live.is_open
        else:
            settled = live.feed([step])
        spans += settled
        as_given += map(repr, settled)
    assert as_given == list(map(repr, spans))
    ids = {(span.trace_id, span.span_id) for span in spans}
    assert len(ids) == len(spans)
    assert all((span.trace_id, span.parent_id) in ids for span in spans if span.parent_id)


def test_a_log_that_keeps_no_output_can_state_what_was_learnt_from_it():
    seen = ev.EffectRecorded(effect=ev.Effect("read", "/a"), call_id="c", evidence="observed")
    result = ev.ToolReturned(id="c", error_type="failed_output", output_tokens=70, error_fingerprint="ab12")
    attributes = assemble([ev.ToolCalled(id="c", name="x"), seen, result]).tool("c").attributes
    keys = "effects.evidence", "result.tokens", "error.fingerprint", "error.evidence"
    assert [attributes[f"otelbridge.{key}"] for key in keys] == ["observed", 70, "ab12", "inferred"]


def test_a_turn_has_the_provider_of_its_first_response():
    spans = assemble([ev.TurnStarted(id="t"), *(ev.ModelResponded(id=name, provider=name) for name in "ab")])
    assert spans.of("turn")[0].attributes["gen_ai.provider.name"] == "a"

"""Claude Code's own count, and what was really bought."""

import random

import pytest

from otelbridge.spans.prices import Prices, Rates
from tests.chunking import essence, in_pieces
from tests.claude import START, Transcript, usage
from tests.support import replay

OTHER = "0b7e4f11-52c8-4c6a-9a3d-e18f20d7b645"
SONNET, HAIKU = "claude-sonnet-4-5", "claude-haiku-4-5"
PRICES = {SONNET: (3, 15), HAIKU: (1, 5)}


@pytest.fixture
def main():
    transcript = Transcript()
    transcript.user("tidy the cart")
    return transcript


def exits(transcript, seconds=10, began=START, dearer=1, **models):
    """Each of `models` is input and output tokens."""
    counted = {}
    for key, (given, written) in models.items():
        name = {"sonnet": SONNET, "haiku": HAIKU}.get(key, key)
        rates = PRICES.get(name, PRICES[SONNET])
        cost = dearer * (given * rates[0] + written * rates[1]) / 1e6
        counted[name] = {"inputTokens": given, "outputTokens": written, "costUSD": cost}
    state = {"startTime": began.timestamp() * 1000, "totalDuration": seconds * 1000, "modelUsage": counted}
    transcript.records.append({"type": "cost-state", "sessionId": transcript.session, **state})


def overhead(spans):
    keys = "request.model", "usage.input_tokens", "usage.output_tokens"
    return [tuple(span.attributes[f"gen_ai.{key}"] for key in keys) for span in spans.of("overhead")]


def cost(spans):
    return pytest.approx(sum(span.attributes.get("otelbridge.cost.usd", 0) for span in spans))


def test_what_no_response_holds_is_overhead_and_in_the_totals(main, tmp_path):
    main.say(tokens=usage(1000, 100))
    exits(main, sonnet=(1500, 130), haiku=(200, 10))
    spans = replay(main.save(tmp_path))
    assert sorted(overhead(spans)) == [(HAIKU, 200, 10), (SONNET, 500, 30)]
    assert {spans.parent(span).kind for span in spans.of("overhead")} == {"session"}
    totals = spans.root.attributes
    assert (totals["otelbridge.total.model_calls"], totals["otelbridge.total.input_tokens"]) == (1, 1700)
    assert totals["otelbridge.total.cost.usd"] == cost(spans) == 0.0067
    assert totals["otelbridge.total.overhead_cost.usd"] == pytest.approx(0.0022)


def test_the_agents_own_cost_wins_unless_the_user_has_prices(main, tmp_path):
    main.say(tokens=usage(1000, 100))
    exits(main, dearer=2, sonnet=(2000, 200))
    assert cost(replay(main.save(tmp_path))) == 0.018
    assert cost(replay(main.save(tmp_path), prices=Prices({"claude-*": Rates(1, 0)}))) == 0.002


def test_a_model_newer_than_the_price_list_costs_what_the_agent_says(main, tmp_path):
    main.say(tokens=usage(1000, 100))
    main.model = "claude-unlisted"
    main.say(tokens=usage(2000, 200))
    exits(main, sonnet=(1000, 100), **{"claude-unlisted": (2000, 200)})
    spans = replay(main.save(tmp_path))
    assert overhead(spans) == [("claude-unlisted", 0, 0)]
    assert spans.root.attributes["otelbridge.total.cost.usd"] == cost(spans) == 0.0135
    assert "otelbridge.total.unpriced_calls" not in spans.root.attributes
    assert cost(replay(main.save(tmp_path), prices=Prices({"claude-*": Rates(1, 0)}))) == 0.003


@pytest.mark.parametrize(
    ("model", "of_all", "of_model"),
    [
        ("claude-unlisted", {"hasUnknownModelCost": True}, {}),
        ("claude-unlisted", {}, {"costBasis": "unknown"}),
        ("qwen3:14b", {}, {}),
    ],
)
def test_a_cost_that_the_agent_guessed_is_not_taken(main, tmp_path, model, of_all, of_model):
    main.model = model
    main.say(tokens=usage(1000, 100))
    exits(main, **{model: (1000, 100)})
    main.records[-1] |= of_all
    main.records[-1]["modelUsage"][model] |= of_model
    spans = replay(main.save(tmp_path))
    assert not overhead(spans) and "otelbridge.total.cost.usd" not in spans.root.attributes


@pytest.mark.parametrize(
    "name", [f"{SONNET}[1m]", f"{SONNET}-20250929", f"us.anthropic.{SONNET}-20250929-v1:0", "our-alias"]
)
def test_a_model_under_another_name_is_not_counted_twice(main, tmp_path, name):
    main.say(tokens=usage(1000, 100))
    exits(main, haiku=(200, 10), **{name: (1000, 100)})
    assert overhead(replay(main.save(tmp_path))) == [(HAIKU, 200, 10)]


def test_resumes_and_sub_agents_give_the_same_overhead_live_and_in_replay(main, tmp_path):
    for run in 1, 2:
        main.call(f"t{run}", "Agent", {"prompt": "look"}, tokens=usage(100, 50))
        child = main.child(f"a{run}")
        child.user("look")
        child.say(tokens=usage(300, 50))
        child.save(tmp_path)
        main.result(f"t{run}", outcome={"status": "completed", "agentId": f"a{run}"}, after=3)
        main.say(tokens=usage(100, 50))
        exits(main, 10 * run, sonnet=(500 * run + 7 * run**2, 150 * run))
        main.user("more", after=600)
    spans = replay(main.save(tmp_path))
    assert overhead(spans) == [(SONNET, 7, 0), (SONNET, 21, 0)]
    for seed in range(5):
        assert essence(in_pieces(tmp_path, random.Random(seed), live=True)) == essence(spans)


def test_a_run_that_was_killed_is_in_no_total_and_hides_no_later_overhead(main, tmp_path):
    main.say(tokens=usage(1000, 100))
    exits(main, sonnet=(1000, 100))
    main.user("killed", after=600)
    main.say(tokens=usage(5000, 100))
    main.user("again", after=600)
    main.say(tokens=usage(1000, 100))
    exits(main, 20, sonnet=(2040, 204))
    assert overhead(replay(main.save(tmp_path))) == [(SONNET, 40, 4)]


def test_a_total_below_the_responses_gives_nothing(main, tmp_path):
    main.say(tokens=usage(1000, 100))
    exits(main, sonnet=(10, 1))
    assert overhead(replay(main.save(tmp_path))) == []


def test_a_fork_leaves_out_its_originals_overhead(main, tmp_path):
    main.say(tokens=usage(1000, 100))
    exits(main, sonnet=(1500, 150))
    fork = Transcript(OTHER, clock=main.clock)
    fork.records = [
        record | {"sessionId": OTHER, "requestSessionId": main.session} for record in main.records[:2]
    ]
    fork.user("another way", after=60)
    fork.say(tokens=usage(2000, 200))
    exits(fork, 20, sonnet=(3507, 351))
    main.user("go on", after=600)
    main.say(tokens=usage(10, 10))
    exits(main, 20, sonnet=(1510, 160))
    alone = replay(fork.save(tmp_path))
    assert (overhead(alone), alone.tokens[:2]) == ([], (2000, 200))
    main.save(tmp_path)
    assert overhead(replay(tmp_path)) == [(SONNET, 500, 50), (SONNET, 7, 1)]


def test_a_placeholder_has_an_estimate_until_a_total_completes_it(main, tmp_path):
    main.say("word " * 700, stop=None, tokens=usage(1000, 2))
    spans = replay(main.save(tmp_path))
    assert spans.tokens[1] == 2
    assert spans.of("model")[0].attributes["otelbridge.usage.estimated_output_tokens"] == 1000
    assert spans.root.attributes["otelbridge.total.estimated_output_tokens"] == 1000
    exits(main, sonnet=(1000, 900))
    spans = replay(main.save(tmp_path))
    assert spans.tokens[1] == 900
    assert spans.of("overhead")[0].attributes["otelbridge.overhead.completes"] == 1
    doubts = {"otelbridge.total.estimated_output_tokens", "otelbridge.total.incomplete_calls"}
    assert not doubts & spans.root.attributes.keys()


@pytest.mark.parametrize(
    ("bought", "dollars"),
    [
        ({}, 0.75),
        ({"speed": "fast"}, 1.5),
        ({"inference_geo": "us"}, 0.825),
        ({"speed": "fast", "inference_geo": "us"}, 1.65),
        ({"inference_geo": "us", "server_tool_use": {"web_search_requests": 3}}, 0.855),
    ],
)
def test_what_was_bought_is_priced(tmp_path, bought, dollars):
    main = Transcript(model="claude-opus-5", clock=START.replace(month=12))
    main.user("hello")
    main.say(tokens=usage(100_000, 10_000) | bought)
    assert cost(replay(main.save(tmp_path))) == dollars


def test_an_advisors_round_is_a_response_and_its_call_a_tool_call(main, tmp_path):
    advice = usage(4000, 400) | {"type": "advisor_message", "model": HAIKU}
    tokens = usage(1000, 100) | {"iterations": [usage(1000, 100) | {"type": "message"}, advice]}
    failed = {"type": "advisor_tool_result_error", "error_code": "unavailable"}
    for block in (
        {"type": "server_tool_use", "id": "s1", "name": "advisor", "input": {}},
        {"type": "advisor_tool_result", "tool_use_id": "s1", "content": {"type": "advisor_result"}},
        {"type": "server_tool_use", "id": "s2", "name": "advisor", "input": {}},
        {"type": "advisor_tool_result", "tool_use_id": "s2", "content": failed},
        {"type": "text", "text": "Done."},
    ):
        main.respond(block, id="msg_1", tokens=tokens, stop="end_turn")
    spans = replay(main.save(tmp_path))
    assert sorted(span.name for span in spans.of("model")) == [f"chat {HAIKU}", f"chat {SONNET}"]
    assert cost(spans) == 0.0105
    assert [span.attributes.get("error.type") for span in spans.of("tool")] == [None, "tool_error"]
    assert spans.tool("s1").attributes["gen_ai.tool.type"] == "extension"
    assert spans.root.attributes["otelbridge.session.phase"] == "idle"


def test_a_gateway_that_reuses_one_id(main, tmp_path):
    main.say("Looking.", id="relay", stop=None, tokens=usage(0, 0))
    main.call("a", "Agent", {"prompt": "look"}, id="relay", tokens=usage(800, 60))
    child = main.child("a1")
    child.user("look")
    child.say(id="relay", tokens=usage(300, 40))
    main.result("a", after=3)
    main.call("b", "Read", {}, id="relay", tokens=usage(800, 60))  # still the first response
    main.result("b")
    main.say(id="relay", tokens=usage(900, 50))
    child.save(tmp_path)
    spans = replay(main.save(tmp_path))
    assert (spans.kinds["model"], spans.tokens[:2]) == (3, (2000, 150))


def test_words_with_no_model_id_or_usage_are_no_model_call(main, tmp_path):
    main.add("assistant", message={"role": "assistant", "content": "Imported."})
    assert replay(main.save(tmp_path)).kinds == {"session": 1, "turn": 1}


@pytest.mark.parametrize("with_total", [False, True])
def test_a_searchs_fee_is_paid_once(main, tmp_path, with_total):
    main.call("a", "WebSearch", {"query": "VAT"}, tokens=usage(1000, 100))
    main.result("a", outcome={"searchCount": 2})
    if with_total:
        exits(main, sonnet=(1000, 100), haiku=(200, 10))
        main.records[-1]["modelUsage"][HAIKU] |= {"webSearchRequests": 2, "costUSD": 0.02025}
    spans = replay(main.save(tmp_path))
    assert cost(spans) == 0.0245 + 0.00025 * with_total
    assert sum(span.attributes.get("otelbridge.usage.web_searches", 0) for span in spans) == 2


def test_a_sub_agents_failed_request_is_no_model_call(main, tmp_path):
    main.call("a", "Task", {"prompt": "look"})
    main.add(
        "progress", parentToolUseID="a", data={"agentId": "c1", "message": main.child("c1").user("look")}
    )
    said = [{"type": "text", "text": "API Error: 500"}]
    main.result("a", outcome={"agentId": "c1", "status": "completed", "content": said, "usage": usage(0, 0)})
    spans = replay(main.save(tmp_path))
    (agent,) = spans.of("agent")
    assert (spans.kinds["model"], agent.attributes["error.type"]) == (1, "api_error")
    assert [event.name for event in agent.events] == ["otelbridge.model.failed"]


def test_a_sub_agents_answer_with_no_tokens_is_still_a_model_call(main, tmp_path):
    main.call("a", "Task", {"prompt": "look"})
    main.add(
        "progress", parentToolUseID="a", data={"agentId": "c1", "message": main.child("c1").user("look")}
    )
    said = [{"type": "text", "text": "Found it."}]
    main.result("a", outcome={"agentId": "c1", "status": "completed", "content": said, "usage": usage(0, 0)})
    assert replay(main.save(tmp_path)).kinds["model"] == 2


@pytest.mark.parametrize(("last", "has_file", "read"), [(30, False, 330), (300, False, 300), (30, True, 330)])
def test_a_sub_agents_last_response_is_counted_once(main, tmp_path, last, has_file, read):
    main.call("a", "Task", {"prompt": "look"})
    child = main.child("c1")
    child.user("look")
    child.call("b", "Grep", {"pattern": "x"}, tokens=usage(read=300))
    child.result("b")
    for record in child.records:
        main.add("progress", parentToolUseID="a", data={"agentId": "c1", "message": record})
    main.result("a", outcome={"agentId": "c1", "status": "completed", "usage": usage(read=last)})
    if has_file:
        child.say(tokens=usage(read=last))
        child.save(tmp_path)
    spans = replay(main.save(tmp_path))
    assert spans.tokens[2] == read
    assert all("otelbridge.cost.usd" in span.attributes for span in spans.of("model"))

"""Real clients and frameworks against a scripted model. Each trace must equal the model's own tally."""

import json
import textwrap
from collections import Counter
from contextlib import ExitStack

import pytest

from tests.real.servers import free_ports, wait_for
from tests.real.test_serve import collector, metrics_receiver
from tests.receivers import receiver
from tests.scripted_model import Call, Fail, Reply, ScriptedModel
from tests.sdk.support import ROOT, effects, python, totals
from tests.support import Received, Spans, check_shape, replay

EXAMPLES = ROOT / "examples"
KINDS = "input", "output", "cache_read", "cache_write"
# Dollars for a million tokens of each kind, from the makers' price lists.
PRICES = {"claude-sonnet-4-5": (3, 15, 0.3, 3.75), "gpt-5": (1.25, 10, 0.125, 0)}
# How a backend adds up usage: by the conventions' name, else by OpenInference's.
SUMMED = (
    ("gen_ai.usage.input_tokens", "llm.token_count.prompt"),
    ("gen_ai.usage.output_tokens", "llm.token_count.completion"),
)
SHARED_PROVIDER = """
    from opentelemetry import trace
    trace.set_tracer_provider(sdk.tracer_provider("shared"))
"""


@pytest.fixture
def traced(tmp_path):
    """Run the pieces of a program. Gives our spans, with the others as `others` and the model as `model`."""

    def run(script, *pieces, arguments=(), complete=True):
        program = pieces[0] if not isinstance(pieces[0], str) else "\n".join(map(textwrap.dedent, pieces))
        with ScriptedModel(script, side=None) as model, receiver("http/protobuf") as backend:
            done = python(tmp_path, program, *arguments, **variables(model, backend.endpoint))
        assert "otelbridge" not in done.stderr, done.stderr
        assert "Failed to detach" not in done.stderr, done.stderr
        assert (model.unused, model.other_requests) == ([], [])
        everything = Spans(map(as_span, backend.spans))
        spans = Spans(span for span in everything if span.kind)
        spans.others, spans.model = [span for span in everything if not span.kind], model
        for span in spans:
            while span.parent_id and not everything.parent(span).kind:
                span.parent_id = everything.parent(span).parent_id
        for session in spans.of("session"):
            check_shape([span for span in spans if span.trace_id == session.trace_id])
        if complete:
            check_tally(spans, model.tally)
            for names, served in zip(SUMMED, model.tally.tokens, strict=False):
                found = (
                    span.attributes.get(names[0]) or span.attributes.get(names[1], 0) for span in everything
                )
                assert sum(found) == served
        return spans

    return run


def variables(model, endpoint):
    return {
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": "scripted-key",
        "OPENAI_BASE_URL": f"{model.url}/v1",
        "OPENAI_API_KEY": "scripted-key",
        "LANGSMITH_TRACING": "false",
        "PYDANTIC_AI_NO_BANNER": "1",
        "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint,
    }


def check_tally(spans, tally):
    total = sum(map(Counter, map(totals, spans.of("session"))), Counter())
    assert tuple(total[f"{kind}_tokens"] for kind in KINDS) == tally.tokens
    assert (total["model_calls"], total["incomplete_calls"]) == (len(tally.responses), 0)
    assert (total["tool_calls"], total["tool_errors"]) == (len(tally.calls), tally.tool_errors)
    assert Counter(span.attributes["gen_ai.tool.name"] for span in spans.of("tool")) == tally.tool_calls
    cost = 0
    for served in tally.responses:
        given, output, read, written, _ = served.usage
        counts = given - read - written, output, read, written
        cost += sum(n * price for n, price in zip(counts, PRICES[served.request.model], strict=True)) / 1e6
    assert total["cost.usd"] == pytest.approx(cost)
    assert sum(span.attributes.get("otelbridge.cost.usd", 0) for span in spans) == pytest.approx(cost)


def as_span(found):
    def plain(value):
        kind = value.WhichOneof("value")
        return (
            [*map(plain, value.array_value.values)]
            if kind == "array_value"
            else kind and getattr(value, kind)
        )

    attributes = {pair.key: plain(pair.value) for pair in found.attributes}
    times = found.start_time_unix_nano, found.end_time_unix_nano
    ids = found.trace_id, found.span_id, found.parent_span_id
    return Received(attributes.get("otelbridge.kind"), found.name, attributes, *times, *ids)


def paths(spans):
    """How many spans stand at each place in the tree. Parallel work has no order."""

    def path(span):
        name = span.name.removeprefix("invoke_agent ").removeprefix("execute_tool ").partition(" claude")[0]
        return name if span.kind == "turn" else f"{path(spans.parent(span))} > {name.removesuffix(' gpt-5')}"

    return Counter(path(span) for span in spans if span.kind in ("model", "tool"))


def check_effects(spans, folder):
    (writing,) = [span for span in spans.of("tool") if span.name.endswith("echo")]
    assert effects(writing)["files.written"] == [str(folder / "a.txt")]
    risks = [span.attributes.get("otelbridge.risks") for span in spans.of("tool")]
    assert list(filter(None, risks)) == [["secret_read"]]


def shell_script(*more, fails=True):
    calls = Call("shell", {"command": "echo a > a.txt"}), Call("shell", {"command": "cat .env"}, fails=fails)
    return {"Count": [Reply("Looking.", *calls, *more), Reply("One.")]}


def delegating_script():
    return shell_script(Call("plan", {"task": "Plan it"})) | {"Plan it": [Reply("A plan.")]}


DELEGATING = {
    "coder > chat": 2,
    "coder > shell echo": 1,
    "coder > shell cat": 1,
    "coder > plan": 1,
    "coder > plan > planner > chat": 1,
}


def example(name, ending="print("):
    """An example's source, up to its run."""
    return (EXAMPLES / name).read_text().rpartition(ending)[0]


# The clients


@pytest.mark.parametrize("name", ["anthropic_client", "openai_client"])
def test_a_clients_example(traced, tmp_path, name):
    script = shell_script(fails=name == "anthropic_client")  # OpenAI's results have no mark for a failure
    spans = traced(script, EXAMPLES / f"{name}.py", arguments=["Count"])
    assert paths(spans) == {f"{name} > chat": 2, f"{name} > shell echo": 1, f"{name} > shell cat": 1}
    check_effects(spans, tmp_path)


EVERY_WAY = """
    import asyncio

    def plain(api, request):
        api.create(**request)
        api.with_raw_response.create(**request).parse()
        with api.with_streaming_response.create(**request) as response:
            response.parse()
        check(list(api.create(**request, stream=True)))
        check(list(api.with_raw_response.create(**request, stream=True).parse()))
        with api.with_streaming_response.create(**request, stream=True) as response:
            assert "Yes" in "".join(response.iter_lines())
        with api.stream(**request) as stream:
            stream.until_done()
        with sdk.model_call() as call:
            call.record_response(api.create(**request))
        check(list(sdk.model_call(api.create)(**request, stream=True)))

    async def concurrent(api, request):
        async def streamed():
            check([event async for event in await api.create(**request, stream=True)])

        async def managed():
            async with api.stream(**request) as stream:
                await stream.until_done()

        await asyncio.gather(api.create(**request), api.create(**request), streamed(), managed())

    with sdk.session("every"), sdk.turn():
        plain(api, request)
        asyncio.run(concurrent(async_api, request))
"""
APIS = {
    "messages": """
        from anthropic import Anthropic, AsyncAnthropic
        api, async_api = Anthropic().messages, AsyncAnthropic().beta.messages
        request = dict(model="claude-sonnet-4-5", max_tokens=9, messages=[{"role": "user", "content": "Hi"}])
        sdk.instrument_anthropic(), sdk.instrument_anthropic()
        def check(events): assert events[-1].type == "message_stop"
    """,
    "chat": """
        from openai import AsyncOpenAI, OpenAI
        api, async_api = OpenAI().chat.completions, AsyncOpenAI().chat.completions
        request = dict(model="gpt-5", messages=[{"role": "user", "content": "Hi"}])
        sdk.instrument_openai(), sdk.instrument_openai()
        def check(chunks): assert [chunk.choices[0].delta.content for chunk in chunks] == ["", "Yes", None]
    """,
    "responses": """
        from openai import AsyncOpenAI, OpenAI
        api, async_api = OpenAI().responses, AsyncOpenAI().responses
        request = dict(model="gpt-5", input="Hi")
        sdk.instrument_openai()
        def check(events): assert events[-1].type == "response.completed"
    """,
}


@pytest.mark.parametrize("api", APIS)
def test_every_way_to_call_a_client(traced, tmp_path, api):
    setting = "sdk.configure(content='full', event_log='logs')"
    spans = traced({"Hi": [Reply("Yes")] * 13}, setting, APIS[api], EVERY_WAY)
    assert paths(spans) == {"every > chat": 13}
    for span in spans.of("model"):
        assert json.loads(span.attributes["gen_ai.output.messages"])[0]["parts"][0]["content"] == "Yes"
        assert span.attributes["gen_ai.response.id"] and span.attributes["gen_ai.response.finish_reasons"]
    assert replay(tmp_path / "logs").tokens == spans.tokens


def test_the_anthropic_client_beside_its_own_spans(traced):
    spans = traced({"Hi": [Reply("Yes")] * 13}, SHARED_PROVIDER, APIS["messages"], EVERY_WAY, complete=False)
    check_tally(spans, spans.model.tally)
    summed = sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in [*spans, *spans.others])
    unparsed = spans.model.tally.responses[5]  # the client's span has no usage where the host reads the bytes
    assert summed == spans.model.tally.tokens[0] - unparsed.usage.input


def test_streams_that_are_left_and_requests_that_fail(traced):
    program = """
        import asyncio, gc, anthropic

        async def leave():
            async for event in await async_api.create(**request, stream=True):
                break

        with sdk.session("left"), sdk.turn():
            for event in api.create(**request, stream=True):
                break
            asyncio.run(leave())
            api.create(**request, stream=True).close()
            api.create(**request, stream=True)
            gc.collect()
            try:
                api.create(**request)
            except anthropic.BadRequestError:
                pass
    """
    spans = traced({"Hi": [*[Reply("Yes")] * 4, Fail(400)]}, APIS["messages"], program, complete=False)
    found = [span.attributes for span in spans.of("model")]
    read = [served.usage.input for served in spans.model.tally.responses[:2]]
    assert [one.get("gen_ai.usage.input_tokens") for one in found] == [*read, None, None, None]
    assert [one.get("error.type") for one in found] == [None] * 4 + ["BadRequestError"]
    assert (totals(spans.root)["model_calls"], totals(spans.root)["incomplete_calls"]) == (4, 2)


def test_openai_streams_keep_the_hosts_choice_and_suit_a_strict_server(traced):
    def strict(request):
        return Fail(400, "Unknown: stream_options") if "stream_options" in request.body else Reply("Yes")

    program = """
        assert list(api.create(**request, stream=True, stream_options={"include_usage": True}))[-1].usage
        check(list(api.create(**request, stream=True, stream_options={"include_usage": False})))
        check(list(api.create(**request, stream=True)))
        check(list(api.create(**request, stream=True)))
    """
    spans = traced({"Hi": [Reply("Yes"), Reply("Yes"), *[strict] * 3]}, APIS["chat"], program, complete=False)
    assert ["otelbridge.usage.incomplete" in span.attributes for span in spans.of("model")] == [0, 1, 1, 1]
    assert len(spans.model.tally.failures) == 1


def test_tools_that_are_traced_by_hand_are_not_added_again(traced):
    program = """
        with sdk.turn():
            asked = api.create(**request)
            for call in asked.output:
                with sdk.tool_call(call.name, call.arguments):
                    pass
            for _ in range(2):
                ids = [call.call_id for call in asked.output]
                results = [dict(type="function_call_output", call_id=one, output="") for one in ids]
                asked = api.create(model="gpt-5", input=[{"role": "user", "content": "Hi"}, *results])
    """
    traced(
        {"Hi": [Reply(Call("by_hand", {})), Reply(Call("not", {})), Reply("Yes")]}, APIS["responses"], program
    )


# pydantic-ai


def test_the_pydantic_ai_example(traced, tmp_path):
    spans = traced(delegating_script(), EXAMPLES / "pydantic_ai_agent.py", arguments=["Count"])
    assert paths(spans) == DELEGATING
    check_effects(spans, tmp_path)


@pytest.mark.parametrize(
    "model", ["anthropic:claude-sonnet-4-5", "openai-chat:gpt-5", "openai-responses:gpt-5"]
)
def test_pydantic_ai_streams_beside_the_clients_instrumentation(traced, model):
    source = example("pydantic_ai_agent.py").replace("anthropic:claude-sonnet-4-5", model)
    program = """
        import asyncio
        sdk.instrument_anthropic(), sdk.instrument_openai(), sdk.instrument_pydantic_ai()

        async def main():
            async def ignore(context, events):
                async for event in events:
                    pass
            await coder.run("Count", event_stream_handler=ignore)
            async with planner.run_stream("Again") as result:
                assert await result.get_output() == "Yes"
            await planner.run("Last")

        asyncio.run(main())
    """
    spans = traced(delegating_script() | {"Again": [Reply("Yes")]}, source, program)
    assert paths(spans) == DELEGATING | {"planner > chat": 2}
    assert len(spans.of("session")) == 3


@pytest.mark.parametrize("ours", [True, False])
def test_pydantic_ais_own_spans(traced, tmp_path, ours):
    source = example("pydantic_ai_agent.py").replace("anthropic:claude-sonnet-4-5", "openai-chat:gpt-5")
    source = source if ours else source.replace("sdk.instrument_pydantic_ai()", "")
    program = """
        Agent.instrument_all()
        with sdk.session("coder"), sdk.turn():
            coder.run_sync("Count")
    """
    spans = traced(delegating_script(), SHARED_PROVIDER, source, program)
    check_effects(spans, tmp_path)
    assert len(spans.of("agent")) == 2 * ours


def test_pydantic_ai_calls_that_are_invalid_or_wait_for_approval(traced):
    program = """
        from pydantic_ai import Agent, ApprovalRequired, DeferredToolRequests
        sdk.instrument_pydantic_ai()
        agent = Agent("openai-chat:gpt-5", output_type=[str, DeferredToolRequests])

        @agent.tool_plain
        def write_file(path: str) -> str:
            raise ApprovalRequired

        assert agent.run_sync("Write").output.approvals
    """
    script = [Reply(Call("write_file", {"wrong": 1}, fails=True)), Reply(Call("write_file", {"path": "a"}))]
    invalid, waiting = traced({"Write": script}, program).of("tool")
    assert invalid.attributes["error.type"] == "invalid"
    assert (waiting.attributes["otelbridge.unfinished"], effects(waiting)) == (True, {})


def test_the_collectors_metrics_count_each_token_once(tmp_path):
    """pydantic-ai's run, its request and the Anthropic client all have spans with usage."""
    source = example("pydantic_ai_agent.py").replace("sdk.instrument_pydantic_ai()", "")
    program = """
        from pydantic_ai import InstrumentationSettings
        Agent.instrument_all(InstrumentationSettings(use_aggregated_usage_attribute_names=False))
        with sdk.session("coder"), sdk.turn():
            coder.run_sync("Count")
    """
    with ExitStack() as stack:
        model = stack.enter_context(ScriptedModel(delegating_script(), side=None))
        backend, (grpc, http) = stack.enter_context(receiver("grpc")), free_ports(2)
        url, metrics = stack.enter_context(metrics_receiver())
        environ = {"OTLP_GRPC_PORT": grpc, "OTLP_HTTP_PORT": http, "METRICS_ENDPOINT": url}
        environ |= {
            "BACKEND_ENDPOINT": backend.endpoint,
            "BACKEND_INSECURE": "true",
            "METRICS_INTERVAL": "500ms",
        }
        stack.enter_context(collector(tmp_path, "collector.yaml metrics.yaml", [grpc, http], **environ))
        program = "\n".join(map(textwrap.dedent, (SHARED_PROVIDER, source, program)))
        python(tmp_path, program, **variables(model, f"http://127.0.0.1:{http}"))
        wait_for(lambda: metrics()["tool_calls"] == 3 and "agent.cost.usd" in metrics(), "the metrics")
        wait_for(lambda: metrics()["agent.tokens.input"] >= model.tally.tokens[0], "the tokens")
        assert tuple(metrics()[f"agent.tokens.{kind}"] for kind in KINDS) == model.tally.tokens


# LangChain and LangGraph


def test_the_langgraph_example(traced, tmp_path):
    spans = traced(delegating_script(), EXAMPLES / "langgraph_agent.py", arguments=["Count"])
    assert paths(spans) == DELEGATING
    check_effects(spans, tmp_path)


GRAPHS = """
    import asyncio
    from langchain.chat_models import init_chat_model
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.types import Command, interrupt

    model = init_chat_model("openai:gpt-5", stream_usage=True)

    def review(state):
        with sdk.tool_call("by_hand"):
            model.invoke("Review it")

    inner = StateGraph(MessagesState).add_node(review).add_edge(START, "review").compile()
    outer = StateGraph(MessagesState).add_node("coding", coder).add_node("reviewer", inner)
    outer.add_node("ask", lambda state: interrupt("Sure?") and None).add_edge(["coding", "reviewer"], "ask")
    team = outer.add_edge(START, "coding").add_edge(START, "reviewer").compile(InMemorySaver(), name="team")
    given, config = {"messages": [("user", "Count")]}, {"configurable": {"thread_id": "chat-7"}}

    async def streamed():
        async for chunk in team.astream(given, config, stream_mode="messages", subgraphs=True):
            pass
        await model.ainvoke("Alone")

    async def awaited():
        await team.ainvoke(given, config)
        async for chunk in model.astream("Alone"):
            pass
"""
RUNS = {
    "plain": "team.invoke(given, config); model.invoke('Alone')",
    "streamed": "list(team.stream(given, config, stream_mode='messages')); list(model.stream('Alone'))",
    "async": "asyncio.run(awaited())",
    "async streamed": "asyncio.run(streamed())",
    "with the clients": "sdk.instrument_anthropic(); sdk.instrument_openai(); asyncio.run(streamed())",
}


@pytest.mark.parametrize("run", RUNS)
def test_parallel_sub_graphs_and_tools(traced, run):
    script = delegating_script() | {"Review it": [Reply(Call("by_hand", {}))], "Alone": [Reply("Yes")]}
    spans = traced(script, example("langgraph_agent.py"), GRAPHS, RUNS[run])
    by_hand = {"team > reviewer > by_hand": 1, "team > reviewer > by_hand > chat": 1, "agent > chat": 1}
    assert paths(spans) == {f"team > {path}": count for path, count in DELEGATING.items()} | by_hand
    assert spans.of("session")[0].attributes["gen_ai.conversation.id"] == "chat-7"
    assert [span.name for span in spans if "error.type" in span.attributes] == ["execute_tool shell cat"]


def test_chains_batches_failures_and_cancellation(traced):
    program = """
        import asyncio, contextlib
        from langchain_core.prompts import ChatPromptTemplate
        from langchain_openai import ChatOpenAI

        sdk.instrument_langchain()
        prompt, model = ChatPromptTemplate([("user", "{input}")]), ChatOpenAI(model="gpt-5")
        prompt.invoke("Nothing")
        chain = (prompt | model).with_config(run_name="chain")
        with sdk.session("batch"), sdk.turn():
            chain.batch(["Hi"] * 3)
        with contextlib.suppress(Exception):
            chain.invoke("Fail")

        async def forever(request):
            task.cancel()
            await asyncio.sleep(60)

        async def main():
            global task
            from openai import DefaultAsyncHttpxClient
            client = DefaultAsyncHttpxClient(event_hooks={"request": [forever]})
            slow = (prompt | ChatOpenAI(model="gpt-5", http_async_client=client)).with_config(run_name="slow")
            task = asyncio.create_task(slow.ainvoke("Never"))
            with contextlib.suppress(asyncio.CancelledError):
                await task

        asyncio.run(main())
    """
    spans = traced({"Hi": [Reply("Yes")] * 3, "Fail": [Fail(400)]}, program)
    assert paths(spans) == {"batch > chat": 3, "chain > chat": 1, "slow > chat": 1}
    failures = [span.attributes.get("error.type") for span in spans.of("turn")]
    assert [failures[0], bool(failures[1]), failures[2]] == [None, True, "interrupted"]
    assert not any("otelbridge.unfinished" in span.attributes for span in spans)


# Beside OpenInference


def openinference(name):
    return f"""
        from openinference.instrumentation.{name.lower()} import {name}Instrumentor
        {name}Instrumentor().instrument()
    """


@pytest.mark.parametrize("order", ["theirs first", "ours first", "theirs alone"])
@pytest.mark.parametrize("api", ["messages", "chat"])
def test_a_client_beside_openinference(traced, api, order):
    theirs, ours = openinference("OpenAI" if api == "chat" else "Anthropic"), APIS[api]
    if api == "messages":  # that client's own spans would be a third copy
        ours = ours.replace("Anthropic()", "Anthropic(open_telemetry=False)")
    streams = order != "theirs alone" or api == "messages"  # OpenInference does not ask OpenAI for usage
    if order == "theirs alone":
        ours = ours.replace("sdk.instrument_", "bool or sdk.instrument_")
    program = f"""
        with sdk.session("both"), sdk.turn():
            api.create(**request)
            with sdk.model_call() as call:
                call.record_response(api.create(**request))
            if {streams}:
                check(list(api.create(**request, stream=True)))
    """
    spans = traced(
        {"Hi": [Reply("Yes")] * (2 + streams)},
        SHARED_PROVIDER,
        *((ours, theirs) if order == "ours first" else (theirs, ours)),
        program,
    )
    assert len(spans.others) == len(spans.of("model")) > 1


@pytest.mark.parametrize("ours", [True, False])
def test_langgraph_beside_openinference(traced, tmp_path, ours):
    source = example("langgraph_agent.py").replace("anthropic:claude-sonnet-4-5", "openai:gpt-5")
    source = source if ours else source.replace("sdk.instrument_langchain()", "")
    program = """
        import asyncio
        with sdk.session("coder"), sdk.turn():
            coder.invoke({"messages": [("user", "Count")]})
            asyncio.run(planner.ainvoke({"messages": [("user", "Again")]}))
    """
    script = shell_script(fails=ours)  # their spans do not show a failure that the tool handles
    check_effects(traced(script, SHARED_PROVIDER, openinference("LangChain"), source, program), tmp_path)


# Leaving early


def test_frameworks_streams_that_are_left_end_their_turns(traced):
    program = """
        import asyncio
        from langchain.agents import create_agent
        from pydantic_ai import Agent

        sdk.instrument_langchain(), sdk.instrument_pydantic_ai()
        graph = create_agent("anthropic:claude-sonnet-4-5", name="graph")
        agent, given = Agent("anthropic:claude-sonnet-4-5", name="agent"), {"messages": [("user", "Hi")]}

        async def main():
            async with agent.run_stream("Hi") as result:
                async for text in result.stream_text(debounce_by=None):
                    break
            async for update in graph.astream(given):
                break
            await graph.ainvoke(given)

        for update in graph.stream(given):
            break
        asyncio.run(main())
    """
    spans = traced({}, program, complete=False)
    assert (paths(spans), len(spans.of("session"))) == ({"graph > chat": 3, "agent > chat": 1}, 4)
    assert sum(totals(span)["input_tokens"] for span in spans.of("session")) == spans.model.tally.tokens[0]

"""Real clients and both agent SDKs, against a scripted model, as real Jaeger shows them."""

import json
from collections import Counter

import pytest

from tests.real.agents.runners import ClaudeCode
from tests.real.servers import wait_for
from tests.scripted_model import Call, Fail, Reply, ScriptedModel
from tests.sdk.support import ROOT, effects, outline, python, totals
from tests.support import Received, Spans, check_shape, replay

EXAMPLES = ROOT / "examples"


@pytest.fixture
def traced(tmp_path, jaeger):
    """Run a program against a script. Gives the one trace in Jaeger, checked against the model's tally."""

    def run(program, script, service, *arguments, protocol="http/protobuf", side=None):
        with ScriptedModel(script, side=side) as model:
            variables = ClaudeCode(tmp_path, model).environ | {
                "OPENAI_BASE_URL": f"{model.url}/v1",
                "OPENAI_API_KEY": "scripted-key",
                "OTEL_EXPORTER_OTLP_ENDPOINT": jaeger.endpoint(protocol),
                "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
            }
            done = python(tmp_path / "project", program, *arguments, **variables)
        assert "otelbridge:" not in done.stderr
        assert model.unused == []
        assert not [path for path in model.other_requests if "openai.com" in path], "a trace was uploaded"
        (trace_id,) = wait_for(lambda: jaeger.search(service, {"otelbridge.kind": "session"}), "the session")
        spans = Spans(map(as_span, jaeger.trace(trace_id)["spans"]))
        sessions = spans.of("session")
        for session in sessions:
            session.attributes["host"], session.parent_id = (
                session.parent_id and spans.parent(session).name,
                b"",
            )
        check_shape([span for span in spans if span.kind])
        assert spans.tokens == model.tally.tokens
        total = sum(map(Counter, map(totals, sessions)), Counter())
        kinds = "input", "output", "cache_read", "cache_write"
        assert tuple(total[f"{kind}_tokens"] for kind in kinds) == model.tally.tokens
        assert total["model_calls"] == len(model.tally.responses)
        assert total["tool_errors"] == model.tally.tool_errors
        assert total["cost.usd"] > 0
        return spans

    return run


def as_span(found):
    assert not found.get("warnings")
    tags = {tag["key"]: tag["value"] for tag in found["tags"]}
    for key, value in tags.items():
        if key.startswith("otelbridge.files.") and isinstance(value, str):
            tags[key] = json.loads(value)
    parents = [ref["spanID"] for ref in found["references"] if ref["refType"] == "CHILD_OF"]
    start = found["startTime"] * 1000
    ids = found["traceID"].zfill(32), found["spanID"].zfill(16), "".join(id.zfill(16) for id in parents)
    end = start + found["duration"] * 1000
    span = Received(
        tags.get("otelbridge.kind"), found["operationName"], tags, start, end, *map(bytes.fromhex, ids)
    )
    span.events = [{field["key"]: field["value"] for field in log["fields"]} for log in found["logs"]]
    return span


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_a_plain_loop(traced, protocol):
    calls = (
        Call("shell", {"command": "echo a > a.txt"}),
        Call(
            "shell",
            {
                "command": "cat gone",
            },
            fails=True,
        ),
    )
    script = {"Count": [Reply("Looking.", *calls), Reply("One.")]}
    spans = traced(EXAMPLES / "plain_loop.py", script, "plain-loop", "Count", protocol=protocol)
    assert outline(spans) == [
        "session plain-loop",
        " invoke_agent plain-loop",
        "  chat claude-sonnet-4-5",
        "  execute_tool shell echo",
        "  execute_tool shell cat",
        "  chat claude-sonnet-4-5",
    ]
    assert spans.of("tool")[1].attributes["process.exit.code"] == 1


def test_usage_counts_once_when_the_anthropic_client_traces_itself(traced):
    program = """
        from anthropic import Anthropic
        from opentelemetry import trace

        trace.set_tracer_provider(sdk.tracer_provider("both"))
        client = Anthropic()
        request = dict(model="claude-sonnet-4-5", max_tokens=9, messages=[{"role": "user", "content": "Hi"}])
        with sdk.session("both"), sdk.turn():
            with sdk.model_call() as call:
                call.record_response(client.messages.create(**request))
            with sdk.model_call() as call, client.messages.stream(**request) as stream:
                call.record_response(stream.get_final_message())
            client.messages.create(**request)
    """
    spans = traced(program, {"Hi": [Reply("a"), Reply("b"), Reply("c")]}, "both")
    assert [span.attributes.get("otelbridge.usage.elsewhere") for span in spans.of("model")] == [True] * 3


def test_the_claude_agent_sdk(traced, tmp_path):
    task = {"description": "Look", "prompt": "Look about", "subagent_type": "general-purpose"}
    script = {
        "Note it": [
            Reply("Noting.", Call("mcp__notes__note", {"text": "one"}), thinking="Hm."),
            Reply(Call("Agent", task | {"run_in_background": False})),
            Reply("Noted."),
        ],
        "Look about": [
            Reply(Call("Read", {"file_path": str(tmp_path / "gone")}, fails=True)),
            Reply(Call("mcp__notes__note", {"text": "two"})),
            Reply("Seen."),
        ],
    }
    spans = traced(EXAMPLES / "claude_agent.py", script, "claude-code", "Note it", side=())
    replayed = replay(tmp_path / "home" / ".claude" / "projects", span_names="plain")
    assert outline(spans) == outline(replayed)
    assert spans.kinds == {"session": 1, "turn": 1, "model": 6, "tool": 4, "agent": 1}
    assert spans.parent(spans.of("agent")[0]).name == "execute_tool Agent"
    notes = [span for span in spans.of("tool") if span.name.endswith("note")]
    assert [effects(span) for span in notes] == [
        {"files.written": [str(tmp_path / "project" / "note.txt")]}
    ] * 2
    assert notes[0].attributes["otelbridge.effects.evidence"] == "observed"


def test_a_claude_client_with_turns_a_background_agent_and_a_log(traced, tmp_path):
    program = """
        import asyncio
        from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient

        sdk.configure(event_log="logs")
        sdk.instrument_claude_agent_sdk()
        sdk.instrument_claude_agent_sdk()

        async def main():
            options = ClaudeAgentOptions(
                model="claude-sonnet-4-5",
                permission_mode="default",
                allowed_tools=["Bash", "Agent"],
                include_partial_messages=True,
            )
            async with ClaudeSDKClient(options) as client:
                for prompt in ("First", "Second"):
                    await client.query(prompt)
                    async for message in client.receive_response():
                        pass
                async for message in client.receive_response():  # the background agent wakes it
                    pass

        asyncio.run(main())
    """
    task = {"description": "Look", "prompt": "Look about", "subagent_type": "general-purpose"}
    script = {
        "First": [
            Reply(Call("Bash", {"command": "echo a > a.txt; exit 3"}, fails=True)),
            Reply("x" * 400_000),
        ],
        "Second": [Reply(Call("Agent", task | {"run_in_background": True})), Reply("Started.")],
        "Look about": [Reply(Call("Bash", {"command": "sleep 0.3"})), Reply("Seen.")],
    }
    spans = traced(program, script, "claude-code", side=())
    assert (spans.kinds["turn"], spans.kinds["agent"], spans.kinds["wakeup"]) == (2, 1, 1)
    logged = replay(tmp_path / "project" / "logs", span_names="plain")
    assert (outline(logged), logged.tokens) == (outline(spans), spans.tokens)


def test_a_cancelled_claude_query_marks_its_turn(traced):
    program = """
        import asyncio, contextlib, os
        from claude_agent_sdk import ClaudeAgentOptions, query

        sdk.instrument_claude_agent_sdk()

        async def ask():
            options = ClaudeAgentOptions(
                model="claude-sonnet-4-5", permission_mode="default", allowed_tools=["Bash"]
            )
            async for message in query(prompt="Wait", options=options):
                pass

        async def main():
            task = asyncio.create_task(ask())
            while not os.path.exists("begun"):
                await asyncio.sleep(0.02)
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task
            assert task.cancelled()

        asyncio.run(main())
    """
    script = {"Wait": [Reply(Call("Bash", {"command": "sleep 1; touch begun; sleep 20"}))]}
    spans = traced(program, script, "claude-code", side=())
    assert spans.of("turn")[0].attributes["error.type"] == "interrupted"
    assert spans.of("tool")[0].attributes["otelbridge.unfinished"]


def test_resumed_and_forked_claude_sessions_repeat_nothing(traced):
    program = """
        import asyncio
        from claude_agent_sdk import ClaudeAgentOptions, query

        sdk.instrument_claude_agent_sdk()

        async def ask(**options):
            options = ClaudeAgentOptions(model="claude-sonnet-4-5", **options)
            return [message async for message in query(prompt="Hi", options=options)][-1].session_id

        async def main():
            first = await ask()
            await ask(resume=first)
            await ask(resume=first, fork_session=True)

        with sdk.tracer_provider("host").get_tracer("host").start_as_current_span("request"):
            asyncio.run(main())
    """
    spans = traced(program, {}, "claude-code", side=())
    assert spans.kinds == {None: 1, "session": 3, "turn": 3, "model": 3}
    assert {span.attributes["host"] for span in spans.of("session")} == {"request"}


def openai_script():
    return {
        "Note it": [
            Reply(Call("plan", {"input": "Plan it"})),
            Reply(Call("transfer_to_writer", {})),
            Reply(Call("note", {"text": "one"}), thinking="Hm."),
            Reply("Noted."),
        ],
        "Plan it": [Reply("A plan.")],
    }


OPENAI_OUTLINE = [
    "session triage",
    " invoke_agent triage",
    "  chat gpt-5",
    "  execute_tool plan",
    "   invoke_agent planner",
    "    chat gpt-5",
    "  chat gpt-5",
    "  chat gpt-5",
    "  execute_tool note",
    "  chat gpt-5",
]


@pytest.mark.parametrize("streams", [False, True])
def test_the_openai_agents_sdk(traced, tmp_path, streams):
    program = EXAMPLES / "openai_agent.py"
    if streams:
        program = (
            program.read_text()
            .partition("print(")[0]
            .replace("observe=True", "observe=True, event_log='logs'")
        )
        program += (
            "import asyncio\n"
            "async def main():\n"
            "    async for event in Runner.run_streamed(triage, sys.argv[1]).stream_events(): pass\n"
            "asyncio.run(main())\n"
        )
    spans = traced(program, openai_script(), "triage", "Note it")
    assert outline(spans) == OPENAI_OUTLINE
    speakers = [span.attributes["gen_ai.agent.name"] for span in spans.of("model")]
    assert speakers == ["triage", "planner", "triage", "writer", "writer"]
    assert [event["otelbridge.handoff.to"] for event in spans.of("turn")[0].events] == ["writer"]
    note = spans.of("tool")[1]
    assert note.attributes["gen_ai.tool.call.id"] == "call_004_0"
    assert effects(note) == {"files.written": [str(tmp_path / "project" / "note.txt")]}
    if streams:
        logged = replay(tmp_path / "project" / "logs", span_names="plain")
        assert (outline(logged), logged.tokens) == (OPENAI_OUTLINE, spans.tokens)


def test_openai_runs_that_fail_or_share_a_trace(traced):
    program = """
        import asyncio, agents, openai
        from agents import Agent, GuardrailFunctionOutput, Runner, function_tool, input_guardrail

        agents.set_tracing_disabled(True)
        sdk.instrument_openai_agents()

        @function_tool
        def broken() -> str:
            raise ValueError("private words")

        @input_guardrail(run_in_parallel=False)
        async def check(context, agent, given):
            await Runner.run(Agent(name="checker", model="gpt-5"), "Check")
            return GuardrailFunctionOutput(None, False)

        async def main():
            with agents.trace("desk", group_id="chat-7"):
                first = Agent(name="a", model="gpt-5", tools=[broken], input_guardrails=[check])
                await Runner.run(first, "One")
                try:
                    await Runner.run(Agent(name="b", model="gpt-5"), "Two")
                except openai.BadRequestError:
                    pass

        asyncio.run(main())
    """
    script = {"One": [Reply(Call("broken", {}, fails=True)), Reply("Sorry.")], "Two": [Fail(400)]}
    spans = traced(program, script | {"Check": [Reply("Fine.")]}, "desk")
    assert spans.root.attributes["gen_ai.conversation.id"] == "chat-7"
    assert [span.attributes.get("error.type") for span in spans.of("turn")] == [None, "BadRequestError"]
    assert [span.name for span in spans.of("agent")] == ["invoke_agent checker"]
    assert spans.parent(spans.of("agent")[0]) is spans.of("turn")[0]
    assert "private words" not in repr(spans)

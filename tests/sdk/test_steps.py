import asyncio
import contextlib
import inspect
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import Decision, Sampler, SamplingResult
from opentelemetry.trace import get_current_span

from otelbridge import sdk
from otelbridge.sdk import pricing
from otelbridge.spans.describe import Describer
from tests.sdk.support import effects, outline, shaped, totals

SECRET = "ghp_" + "a1B2" * 9


def test_the_shape_and_its_totals(spans, tmp_path):
    with sdk.session("shop", id="s1", version="2"):
        with sdk.turn("Fix it"):
            with sdk.model_call("claude-sonnet-4-5") as call:
                call.record_usage(input=1000, output=100, cache_read=400)
            with sdk.tool_call("Bash", {"command": "pytest > log.txt"}, id="c1") as tool:
                tool.record_result("FAILED test_a.py::test_b - boom", exit_code=1)
            with sdk.tool_call("Task"), sdk.sub_agent("Explore"), sdk.model_call("unheard-of"):
                sdk.record_usage(input=7, output=3)
        with sdk.turn(), sdk.model_call("gpt-5"):
            pass
    found = shaped(spans)
    assert outline(found) == [
        "session shop",
        " invoke_agent shop",
        "  chat claude-sonnet-4-5",
        "  execute_tool Bash pytest",
        "  execute_tool Task",
        "   invoke_agent Explore",
        "    chat unheard-of",
        " invoke_agent shop",
        "  chat gpt-5",
    ]
    assert {span.attributes["gen_ai.conversation.id"] for span in found} == {"s1"}
    assert totals(found.root) == {
        "turns": 2,
        "agents": 1,
        "model_calls": 3,
        "tool_calls": 2,
        "tool_errors": 1,
        "input_tokens": 1007,
        "output_tokens": 103,
        "cache_read_tokens": 400,
        "cache_write_tokens": 0,
        "cost.usd": pytest.approx((600 * 3 + 400 * 0.3 + 100 * 15) / 1e6),
        "unpriced_calls": 2,
        "incomplete_calls": 1,
    }
    assert [totals(span)["input_tokens"] for span in found.of("turn") + found.of("agent")] == [1007, 0, 7]
    assert effects(found.tool("c1")) == {
        "files.written": [str(tmp_path / "log.txt")],
        "processes": ["pytest"],
    }
    assert found.tool("c1").attributes["error.type"] == "nonzero_exit"


@pytest.mark.parametrize("step", [sdk.turn, sdk.tool_call, sdk.model_call, sdk.sub_agent])
def test_work_with_no_session_gets_one(spans, step):
    with step():
        pass
    assert [span.attributes["otelbridge.kind"] for span in spans][:2] == ["session", "turn"]
    assert len(shaped(spans)) == (2 if step is sdk.turn else 3)
    assert not get_current_span().is_recording()


def test_an_agent_run_as_a_tool_is_a_sub_agent(spans):
    with sdk.session("outer"), sdk.turn(), sdk.tool_call("ask"), sdk.session("inner"), sdk.turn():  # noqa: SIM117
        with sdk.model_call("m"):
            pass
    assert outline(shaped(spans))[2:] == ["  execute_tool ask", "   invoke_agent inner", "    chat m"]


def test_the_hosts_spans_are_around_and_inside(spans):
    tracer = spans.provider.get_tracer("host")
    with tracer.start_as_current_span("request"), sdk.tool_call("t"), tracer.start_as_current_span("query"):
        pass
    assert spans.parent(spans.of("session")[0]).name == "request"
    assert (spans[-1].name, spans.parent(spans[-1]).name) == ("query", "execute_tool t")


def test_a_sampler_sees_attributes_and_what_it_drops_is_not_described(monkeypatch):
    seen = []

    class Dropping(Sampler):
        def should_sample(self, context, trace_id, name, kind=None, attributes=None, *rest):
            seen.append(dict(attributes))
            return SamplingResult(Decision.DROP)

        def get_description(self):
            return ""

    monkeypatch.delattr(Describer, "tool")
    monkeypatch.delattr(Describer, "model")
    sdk.configure(tracer_provider=TracerProvider(Dropping(), shutdown_on_exit=False))
    with sdk.session("a", id="s"), sdk.turn(), sdk.tool_call("t") as tool, sdk.model_call("gpt-5"):
        tool.record_result("x")
    assert [attributes["otelbridge.kind"] for attributes in seen] == ["session", "turn", "tool", "model"]
    assert (seen[2]["gen_ai.tool.name"], seen[3]["gen_ai.request.model"]) == ("t", "gpt-5")


@pytest.mark.parametrize(
    "usage",
    [
        {
            "input_tokens": 10,
            "cache_read_input_tokens": 60,
            "cache_creation_input_tokens": 30,
            "output_tokens": 5,
        },
        {
            "input_tokens": 100,
            "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
            "output_tokens": 5,
        },
        SimpleNamespace(
            prompt_tokens=100, completion_tokens=5, cache_read_input_tokens=60, cache_creation_input_tokens=30
        ),
    ],
)
def test_input_includes_the_cache_once(spans, usage):
    with sdk.model_call() as call:
        call.record_usage(usage)
    sdk.model_call(lambda: {"id": "r1", "model": "gpt-5", "usage": usage})()
    assert shaped(spans).tokens == (200, 10, 120, 60)
    assert spans.of("model")[1].name == "chat gpt-5"


def test_a_streams_later_counts_replace_earlier_ones(spans):
    with sdk.model_call():
        sdk.record_usage({"input_tokens": 10, "cache_read_input_tokens": 5, "output_tokens": 1})
        sdk.record_usage({"input_tokens": None, "output_tokens": 40})
    assert shaped(spans).tokens == (15, 40, 5, 0)


@pytest.mark.parametrize("content", ["none", "commands", "full"])
def test_content_levels(spans, content):
    sdk.configure(content=content)
    with pytest.raises(ValueError, match="raised"), sdk.turn(f"asked {SECRET}"):  # noqa: SIM117
        with sdk.tool_call("run", {"why": "argued"}, command=["deploy", "flagged", SECRET]):
            raise ValueError(f"raised {SECRET}")
    text = repr(shaped(spans))
    assert SECRET not in text
    shown = {"none": [], "commands": ["flagged"], "full": ["asked", "argued", "flagged", "raised"]}[content]
    assert [word for word in ("asked", "argued", "flagged", "raised") if word in text] == shown
    assert {span.attributes["error.type"] for span in spans} == {"ValueError"}


def test_cancellation_passes_through_and_marks_the_span(spans):
    @sdk.tool_call
    async def slow():
        await asyncio.sleep(60)

    async def main():
        async with sdk.turn():
            task = asyncio.create_task(slow())
            await asyncio.sleep(0)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task

    asyncio.run(main())
    assert [span.attributes.get("error.type") for span in spans] == [None, None, "interrupted"]


def test_a_failed_request_is_no_response(spans):
    with sdk.turn(), pytest.raises(TimeoutError), sdk.model_call("gpt-5"):
        raise TimeoutError
    found = shaped(spans)
    assert totals(found.root)["model_calls"] == 0
    assert found.of("model")[0].attributes["error.type"] == "TimeoutError"
    assert [event.name for event in found.of("turn")[0].events] == ["otelbridge.model.failed"]


def test_a_decorated_tool_records_arguments_and_result(spans):
    sdk.configure(content="full")

    class Tools:
        @sdk.tool_call()
        def shell(self, command, client=None):
            return subprocess.run([sys.executable, "-c", "exit(4)"], check=True)

    with pytest.raises(subprocess.CalledProcessError):
        Tools().shell("make", client=threading.Lock())
    attributes = spans.of("tool")[0].attributes
    assert attributes["gen_ai.tool.call.arguments"] == '{"client":"<lock>","command":"make"}'
    assert (spans.of("tool")[0].name, attributes["process.exit.code"]) == ("execute_tool shell make", 4)
    assert list(inspect.signature(Tools().shell).parameters) == ["command", "client"]


def test_a_generators_step_is_current_only_inside_it(spans):
    @sdk.sub_agent
    def talk():
        with sdk.tool_call("inner"):
            heard = yield 1
            assert get_current_span().name == "execute_tool inner"
        return heard

    @sdk.model_call("m")
    async def stream():
        yield 1
        sdk.record_usage(input=1, output=2)
        yield 2
        yield 3

    async def read():
        pieces = stream()
        assert [await anext(pieces), await asyncio.ensure_future(anext(pieces))] == [1, 2]
        assert get_current_span() is turn.span
        await pieces.aclose()

    with sdk.turn() as turn:
        talking = talk()
        next(talking)
        assert get_current_span() is turn.span
        with pytest.raises(StopIteration, match="bye"):
            talking.send("bye")
        asyncio.run(read())
    found = shaped(spans)
    assert outline(found)[2:] == ["  invoke_agent talk", "   execute_tool inner", "  chat m"]
    assert found.tokens == (1, 2, 0, 0)
    assert all(span.error is None for span in found)


def test_threads_keep_their_parent_and_their_counts(spans):
    with sdk.turn(), ThreadPoolExecutor(8) as pool:
        list(pool.map(sdk.in_context(sdk.tool_call("t")(str)), range(400)))
    assert totals(shaped(spans).root)["tool_calls"] == 400


def test_a_task_that_outlives_its_turn(spans):
    with sdk.session("a"):
        with sdk.turn():
            late_tool, late_turn = (sdk.in_context(step(lambda: 0)) for step in (sdk.tool_call, sdk.turn))
        late_tool()
        late_turn()
    found = shaped(spans)
    assert found.of("tool")[0].attributes["otelbridge.outlives_parent"]
    assert (totals(found.root)["tool_calls"], totals(found.root)["turns"]) == (1, 2)


def test_nothing_waits_for_the_price_table_but_the_sessions_end(spans, monkeypatch):
    may_load = threading.Event()
    monkeypatch.setattr(pricing, "loader", pricing.PriceLoader())
    monkeypatch.setattr(pricing, "load_list_prices", may_load.wait)
    with sdk.session():
        with sdk.turn(), sdk.model_call("gpt-5") as call:
            call.record_usage(input=1_000, output=0)
        assert call.span.is_recording()
        may_load.set()
    assert totals(shaped(spans).of("turn")[0])["cost.usd"] == pytest.approx(0.00125)


def test_wrong_values_are_named_and_nothing_else_is_lost(spans, caplog):
    circle = []
    circle.append(circle)
    with sdk.session(7, id="\ud83d"), sdk.turn(None):
        sdk.record_usage(input=1)
        with sdk.model_call(None) as call:
            call.record_usage(object(), input=-1, output=5)
            call.record_response(None)
        with sdk.tool_call("\ud83d" * 9000, {1: circle, "a": 2}, id=5, touch="poke") as tool:
            tool.record_result(b"\xff", exit_code="x")
            tool.record_effect("eaten", "a")
            for number in range(2_500):
                sdk.record_effect("read", f"/{number}")
    found = shaped(spans)
    assert found.tokens == (0, 5, 0, 0)
    assert found.tool("5").attributes["otelbridge.effects.dropped"] == 500
    for said in (
        "outside model_call",
        "no token counts",
        "input must be",
        "touch must be",
        "expected one of read",
    ):
        assert said in caplog.text


def test_a_fault_of_ours_is_logged_and_never_raised(spans, monkeypatch, caplog):
    monkeypatch.delattr(Describer, "tool")
    assert sdk.tool_call(lambda: 3)() == 3
    assert len(spans) == 3
    assert [record.levelname for record in caplog.records] == ["ERROR"]
    caplog.clear()


@pytest.mark.parametrize(("setting", "said"), [("exclude = ['/']", ""), ("exclud = []", "tracing is off")])
def test_an_excluded_project_or_wrong_settings_give_nothing(
    spans, tmp_path, monkeypatch, caplog, setting, said
):
    (tmp_path / "c.toml").write_text(setting.replace("/", tmp_path.as_posix()))
    monkeypatch.setenv("OTELBRIDGE_CONFIG", str(tmp_path / "c.toml"))
    sdk.configure(event_log="logs")
    assert sdk.tool_call(lambda: 3)() == 3
    assert (len(spans), (tmp_path / "logs").exists()) == (0, False)
    assert said in caplog.text


class TestOtherInstrumentation:
    @staticmethod
    def chat(spans, **more):
        usage = {
            "gen_ai.usage.input_tokens": 100,
            "gen_ai.usage.output_tokens": 10,
            "gen_ai.response.id": "r",
        }
        attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-5"} | usage | more
        return spans.provider.get_tracer("other").start_as_current_span("other", attributes=attributes)

    @pytest.mark.parametrize(
        "where", ["inside", "inside, unrecorded", "around", "before", "alone", "still open"]
    )
    def test_usage_counts_once(self, spans, where):
        response = {"id": "r", "usage": {"input_tokens": 100, "output_tokens": 10}}
        with sdk.turn():
            if where.startswith("inside"):
                with sdk.model_call("gpt-5") as call, self.chat(spans):
                    call.record_response(None if "unrecorded" in where else response)
            elif where == "around":
                with self.chat(spans), sdk.model_call("gpt-5") as call:
                    call.record_response(response)
            elif where == "still open":
                with sdk.model_call("gpt-5") as call:
                    attributes = {"gen_ai.operation.name": "chat"}
                    stream = spans.provider.get_tracer("other").start_span("other", attributes=attributes)
                    call.record_response(response)
                stream.set_attribute("gen_ai.usage.input_tokens", 100)
                stream.end()
            else:
                with self.chat(spans):
                    pass
                if where == "before":
                    sdk.model_call(lambda: response)()
        assert sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in spans) == 100
        total = totals(spans.of("session")[0])
        assert (total["model_calls"], total["input_tokens"], total["output_tokens"]) == (1, 100, 10)
        assert total["cost.usd"] == pytest.approx(0.000225)

    def test_two_layers_count_once_in_our_totals(self, spans):
        with sdk.turn(), self.chat(spans), self.chat(spans):
            pass
        assert totals(shaped(spans).root)["input_tokens"] == 100

    def test_openinferences_names_are_read(self, spans):
        usage = {"prompt": 100, "completion": 10, "prompt_details.cache_read": 30}
        attributes = {f"llm.token_count.{name}": count for name, count in usage.items()}
        with sdk.turn(), sdk.model_call("gpt-5") as call:
            spans.provider.get_tracer("other").start_span("other", attributes=attributes).end()
            call.record_usage(input=100, output=10, cache_read=30)
        (ours,) = spans.of("model")
        assert "gen_ai.usage.input_tokens" not in ours.attributes
        assert ours.attributes["otelbridge.usage.cache_read.input_tokens"] == 30

    @pytest.mark.parametrize("ours", ["none", "inside", "around"])
    def test_a_tool_counts_once_and_has_its_risks(self, spans, ours):
        arguments = '{"command": "cat .env"}'
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "bash"}
        attributes["gen_ai.tool.call.arguments"] = arguments
        theirs = spans.provider.get_tracer("other").start_as_current_span("other", attributes=attributes)
        own = sdk.tool_call("bash", arguments)
        with sdk.turn(), contextlib.ExitStack() as stack:
            for step in {"none": [theirs], "inside": [theirs, own], "around": [own, theirs]}[ours]:
                stack.enter_context(step)
        assert [span.attributes["otelbridge.risks"] for span in spans.of("tool")] == [("secret_read",)]


@pytest.mark.parametrize(
    "details",
    [
        {"cache_read": 350, "cache_creation": 60},
        {"flex_cache_read": 350, "flex_cache_creation": 60, "flex": 650},
        {
            "cache_read": 350,
            "cache_creation": 0,
            "ephemeral_5m_input_tokens": 20,
            "ephemeral_1h_input_tokens": 40,
        },
    ],
)
def test_langchains_usage_has_its_cache_counts(spans, details):
    usage = {"input_tokens": 1000, "output_tokens": 20, "input_token_details": details}
    with sdk.turn():
        with sdk.model_call("gpt-5"):
            sdk.record_usage(usage)
        sdk.model_call(lambda: SimpleNamespace(usage_metadata=usage))()
    assert shaped(spans).tokens == (2000, 40, 700, 120)


def test_risks_are_judged_by_each_sessions_own_project(spans):
    for project in ("/srv/a", "/srv/b"):
        with sdk.session(cwd=project), sdk.turn(), sdk.tool_call("write_file", {"path": "/srv/a/x"}):
            pass
    assert [span.attributes.get("otelbridge.risks") for span in spans.of("tool")] == [
        None,
        ("outside_project",),
    ]


def test_what_changes_a_price_is_read_from_a_response(spans):
    usage = {"input_tokens": 10, "output_tokens": 1}
    searches = {"server_tool_use": {"web_search_requests": 2}}
    with sdk.turn():
        sdk.model_call(lambda: {"usage": usage, "service_tier": "flex"})()
        sdk.model_call(lambda: {"usage": usage | searches | {"speed": "fast", "inference_geo": "us"}})()
    keys = "otelbridge.price.tier", "otelbridge.price.region", "otelbridge.usage.web_searches"
    found = [[span.attributes.get(key) for key in keys] for span in spans.of("model")]
    assert found == [["flex", None, None], ["fast", "us", 2]]

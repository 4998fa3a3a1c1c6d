"""What programs and logs made with a release rely on. Additions pass; removals and changes fail."""

import inspect
import pkgutil

import pytest

from tests.sdk.support import effects, outline, totals
from tests.support import FIXTURES, replay

COUNTS = "*, input=None, output=None, cache_read=None, cache_write=None, reasoning=None"
PUBLIC = {
    "configure": "*, content=None, observe=False, event_log=None, outbox=None, endpoint=None, "
    "tracer_provider=None",
    "session": "name='', *, id='', version='', cwd=''",
    "turn": "prompt=''",
    "sub_agent": "name='', prompt=''",
    "model_call": "model='', *, provider=''",
    "tool_call": "name='', arguments=None, *, id='', command='', touch=None, cwd=''",
    "record_usage": f"usage=None, /, {COUNTS}",
    "record_response": "response",
    "record_result": "output=None, *, exit_code=None, error=''",
    "record_effect": "action, target",
    "ModelCall.record_usage": f"self, usage=None, /, {COUNTS}",
    "ModelCall.record_response": "self, response",
    "ToolCall.record_result": "self, output=None, *, exit_code=None, error=''",
    "ToolCall.record_effect": "self, action, target",
    "Scope.__enter__": "self",
    "in_context": "function",
    "subprocess_env": "env=None",
    "tracer_provider": "service_name=''",
    "flush": "timeout=5.0",
    "instrument_anthropic": "",
    "instrument_claude_agent_sdk": "",
    "instrument_langchain": "",
    "instrument_openai": "",
    "instrument_openai_agents": "",
    "instrument_pydantic_ai": "",
    "EventStream": "name='', *, id=''",
    "EventStream.emit": "self, *events",
    "EventStream.inside": "self, call_id, agent=''",
    "EventStream.close": "self",
    "testing.capture": "",
    "testing.Captured.of": "self, kind",
    "testing.Captured.parent": "self, span",
}


def accepts_all_calls(function, pinned):
    before = inspect.signature(eval(f"lambda {pinned}: None")).parameters
    now = inspect.signature(function).parameters
    in_order = [name for name, it in before.items() if it.kind < it.KEYWORD_ONLY]
    return (
        list(now)[: len(in_order)] == in_order
        and all(name in now and now[name].default == it.default for name, it in before.items())
        and all(now[name].kind in (it.kind, it.POSITIONAL_OR_KEYWORD) for name, it in before.items())
        and all(it.default is not it.empty for name, it in now.items() if name not in before)
    )


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_keeps_its_arguments(name):
    assert accepts_all_calls(pkgutil.resolve_name(f"otelbridge.sdk.{name}"), PUBLIC[name])


def test_the_check_tells_an_addition_from_a_change():
    assert accepts_all_calls(lambda a, b=1, more=0, *, c=2: None, "a, b=1, *, c=2")
    for changed in (
        lambda b, a=1: 0,
        lambda a: 0,
        lambda a, b=2: 0,
        lambda a, *, b=1: 0,
        lambda a, b=1, *, c: 0,
    ):
        assert not accepts_all_calls(changed, "a, b=1")


def test_a_log_of_the_first_release_replays_to_its_totals():
    spans = replay(FIXTURES.parent / "sdk" / "fixtures" / "first-release", span_names="plain")
    assert outline(spans) == [
        "session shop",
        " invoke_agent shop",
        "  chat claude-sonnet-4-5",
        "  execute_tool Bash pytest",
        "  execute_tool Task",
        "   invoke_agent Explore",
        "    chat gpt-5",
        "    execute_tool Read",
        " invoke_agent shop",
    ]
    assert spans.tokens == (1500, 70, 1000, 100)
    total = totals(spans.root)
    assert [total[key] for key in ("turns", "model_calls", "tool_calls", "tool_errors")] == [2, 2, 3, 1]
    sonnet, gpt = 100 * 3 + 1000 * 0.3 + 100 * 3.75 + 40 * 15, 300 * 1.25 + 30 * 10
    assert total["cost.usd"] == pytest.approx((sonnet + gpt) / 1e6)
    assert effects(spans.tool("c3")) == {"files.read": ["/srv/shop/cart.py"]}
    assert spans.of("turn")[1].attributes["error.type"] == "TimeoutError"

"""tests/real/test_llm_backends.py also checks messages against the conventions' schemas."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otelbridge import events as ev
from otelbridge.formats.usual_tools import usual_call
from otelbridge.redaction import Redactor
from otelbridge.spans.dialects import Dialect
from otelbridge.spans.json_text import fitted
from tests.claude import Transcript
from tests.spans.test_content_filter import exported
from tests.spans.test_privacy import TOKEN
from tests.support import FIXTURES, replay, run

# What the conventions require of each kind of part, besides its type.
REQUIRED = {"text": "content", "reasoning": "content", "tool_call": "name", "tool_call_response": "response"}


def messages(span, side):
    found = json.loads(span.attributes.get(f"gen_ai.{side}.messages", "[]"))
    for message in found:
        assert message["role"] in (("assistant",) if side == "output" else ("user", "tool"))
        assert side == "input" or message["finish_reason"]
        assert all(isinstance(part[REQUIRED[part["type"]]], str) for part in message["parts"])
    return found


def parts(span, side):
    return [part for message in messages(span, side) for part in message["parts"]]


def text(content):
    return {"type": "text", "content": content}


@pytest.fixture
def session(tmp_path):
    main = Transcript()
    main.user("Why?")
    main.respond({"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Looking."}, id="one")
    main.call("read", "Read", {"file_path": "a.py"}, id="one")
    main.result("read", "CONTENTS")
    main.call("task", "Task", {"subagent_type": "Explore", "prompt": "Find it"})
    child = main.child("a1")
    child.user("Find it")
    child.say("Found.")
    child.save(tmp_path)
    main.result("task", "Found.", after=3, outcome={"agentId": "a1"})
    main.say("Because.")
    return main.save(tmp_path)


def test_each_response_has_what_is_new_to_it(session):
    spans = replay(session, content="full")
    first, second, _, last = spans.of("model")
    call = {"type": "tool_call", "id": "read", "name": "Read", "arguments": {"file_path": "a.py"}}
    assert parts(first, "input") == [text("Why?")]
    assert parts(first, "output") == [{"type": "reasoning", "content": "Hm."}, text("Looking."), call]
    assert parts(second, "input") == [{"type": "tool_call_response", "id": "read", "response": "CONTENTS"}]
    assert [messages(it, "output")[0]["finish_reason"] for it in (first, last)] == ["tool_call", "stop"]
    for kind, asked, answered in ("turn", "Why?", "Because."), ("agent", "Find it", "Found."):
        (span,) = spans.of(kind)
        assert (parts(span, "input"), parts(span, "output")) == ([text(asked)], [text(answered)])


def test_the_conversation_level_has_no_contents_arguments_or_reasoning(session):
    spans = replay(session, content="conversation")
    first, second, *_ = spans.of("model")
    assert parts(first, "output") == [text("Looking."), {"type": "tool_call", "id": "read", "name": "Read"}]
    assert parts(second, "input") == [{"type": "tool_call_response", "id": "read", "response": "[omitted]"}]
    assert "CONTENTS" not in repr(spans) and "Hm." not in repr(spans)
    assert not any("messages" in key for span in replay(session) for key in span.attributes)


@pytest.mark.parametrize(
    "name", ["claude-code", "codex", "copilot", "dsh", "gemini", "opencode", "pi", "qwen"]
)
def test_every_call_is_in_one_output_and_every_result_in_one_input_at_most(name):
    spans = replay(FIXTURES / name, content="full")
    for span in spans:
        messages(span, "input")
    calls = sorted(span.call_id for span in spans.of("tool"))
    asked, answered = (
        sorted(part["id"] for span in spans.of("model") for part in parts(span, side) if "id" in part)
        for side in ("output", "input")
    )
    assert asked == calls and answered
    assert all(answered.count(id) <= calls.count(id) for id in answered)


def test_long_arguments_are_cut_redacted_and_still_json():
    arguments = {"content": f'say "{TOKEN}"\n' * 9000, "password": "Tr0ub4dor9", "file_path": "/a.py"}
    events = ev.ModelResponded(id="r"), usual_call("c", "Write", arguments), ev.ToolReturned(id="c")
    call, response, *_ = spans = exported(events, "full", Redactor())
    shown = json.loads(call.attributes["gen_ai.tool.call.arguments"])
    assert shown["file_path"] == "/a.py" and shown["content"].endswith("[cut]")
    assert parts(response, "output")[0]["arguments"] == shown
    assert "Tr0ub4" not in repr(spans) and TOKEN[4:12] not in repr(spans)


def test_a_diff_hides_a_secret_of_several_lines():
    body = "MIIEowIBAAKCAQEAx4mQ\nabcdefghijklmnop"
    key = "-----BEGIN RSA " + f"PRIVATE KEY-----\n{body}\n-----END RSA PRIVATE KEY-----"
    events = usual_call("c", "Write", {"file_path": "k", "content": key}), ev.ToolReturned(id="c")
    spans = exported(events, "full", Redactor())
    assert spans[0].changes[0].diff and all(line not in repr(spans) for line in body.split())


@pytest.mark.parametrize("limit", [2, 40, 120, 300])
def test_a_value_limit_holds_everywhere_and_leaves_messages_valid(tmp_path, limit):
    main = Transcript(cwd="/home/" + "d" * 400)
    main.user('é"\n' * 2000)
    main.use("c", "Write", {"file_path": "a", "content": "\\" * 5000}, "z" * 5000)
    main.say("y" * 5000)
    spans = replay(main.save(tmp_path), content="full", dialect=Dialect(value_limit=limit))
    for span in spans:
        messages(span, "input"), messages(span, "output")
        json.loads(span.attributes.get("gen_ai.tool.call.arguments", "{}"))
        for holder in span, *span.events:
            for value in holder.attributes.values():
                assert all(
                    len(it) <= limit for it in (value if type(value) is tuple else [value]) if type(it) is str
                )
    assert limit < 100 or parts(spans.of("turn")[0], "input")[0]["content"].endswith("[cut]")


def test_the_limit_comes_from_the_standard_variables(tmp_path):
    def replayed(**env):
        return run(tmp_path, "replay", "--sample", "-o", "-", env=env)

    assert "/home/dev/shop" not in replayed(OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT="12").stdout
    both = replayed(OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT="12", OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT="99")
    assert "/home/dev/shop" in both.stdout
    wrong = replayed(OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT="-1")
    assert wrong.returncode == 2 and "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT" in wrong.stderr


values = st.recursive(
    st.none() | st.integers(-9, 10**9) | st.text(max_size=200),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(values), st.integers(2, 500))
def test_fitted_json_is_json_within_its_limit(value, limit):
    shown = fitted(value, limit)
    assert len(shown) <= limit and isinstance(json.loads(shown), list)
    assert json.loads(fitted(value, 10**7)) == value

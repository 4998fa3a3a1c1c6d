"""Trimmed recordings of real agents, against the tally of the script that they followed."""

import json

import pytest

from otelbridge.digests import digest
from tests.scripted_model.counting import counts_of
from tests.support import FIXTURES, replay

AGENTS = ["claude-code", "codex", "dsh", "gemini", "omp", "opencode", "opencode2", "pi"]
NEVER_FORKED = ["cline", "copilot", "dsh", "qwen"]
AGENTS += ["cline", "copilot", "kilo", "qwen"]
STORES = "opencode/opencode.db", "opencode2/opencode.db", "kilo/kilo.db"


@pytest.mark.parametrize("place", [*AGENTS, *STORES, "opencode/export", "opencode2/export"])
def test_the_spans_match_the_tally(place):
    spans = replay(FIXTURES / place)
    expected = json.loads((FIXTURES / place.partition("/")[0] / "expected.json").read_text())
    assert spans.skips.examples == []
    assert counts_of(spans) == expected
    assert len(spans.of("agent")) == expected["subagents"]
    doubts = {"otelbridge.unfinished", "otelbridge.usage.incomplete"}
    assert [span.name for span in spans if doubts & span.attributes.keys()] == []


@pytest.mark.parametrize("name", AGENTS)
def test_the_same_work_looks_the_same_from_every_agent(name):
    spans = replay(FIXTURES / name)
    assert {span.attributes["gen_ai.agent.name"] for span in spans.of("session")} == {name.removesuffix("2")}
    (failed,) = [span for span in spans.of("tool") if span.attributes.get("process.exit.code")]
    assert failed.attributes["otelbridge.touch"] == "shell"
    assert failed.attributes["otelbridge.command"] == "echo broken; exit 3"
    assert (failed.attributes["error.type"], failed.error) == ("nonzero_exit", "broken")
    (wrote,) = [span for span in spans.of("tool") if "otelbridge.files.written" in span.attributes]
    assert wrote.attributes["otelbridge.touch"] == "edit"
    assert digest("one\n") in wrote.events[0].attributes.values()
    assert not any("otelbridge.files.deleted" in span.attributes for span in spans)


@pytest.mark.parametrize("name", [name for name in AGENTS if name not in NEVER_FORKED])
def test_the_fork_is_the_one_that_leaves_out_the_copy(name):
    spans = replay(FIXTURES / name, content="full")
    (fork,) = [span for span in spans.of("session") if "otelbridge.session.forked_from" in span.attributes]
    own = [span for span in spans if span.trace_id == fork.trace_id]
    assert sorted(span.kind for span in own) == ["model", "session", "turn"]
    assert "Try another way" in str(own)
    (original,) = [span for span in spans.of("session") if span is not fork]
    assert [link.span_id for link in fork.links] == [original.span_id]

"""What Phoenix and MLflow make of a replayed session, read back through their APIs."""

import json
import subprocess
from collections import Counter

import pytest

from tests.claude import Transcript, usage
from tests.real.llm_backends import MLflow, Phoenix, python_of
from tests.real.servers import wait_for
from tests.support import FIXTURES, replay, run

MODEL = "claude-sonnet-4-5"
# Four responses, each with these tokens. Half of the writes are kept for an hour.
TOKENS = usage(fresh=10, output=50, read=1000, written=200) | {
    "cache_creation": {"ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 100}
}
PRICES = {"input": 3, "output": 15, "cache_read": 0.3, "cache_write": 3.75, "cache_write_1h": 6}
COST = 4 * (10 * 3 + 50 * 15 + 1000 * 0.3 + 100 * 3.75 + 100 * 6) / 1e6
SPANS = 9


@pytest.fixture(scope="module")
def phoenix(tmp_path_factory):
    with Phoenix(tmp_path_factory.mktemp("phoenix")) as server:
        yield server


@pytest.fixture(scope="module")
def mlflow(tmp_path_factory):
    with MLflow(tmp_path_factory.mktemp("mlflow")) as server:
        yield server


def send(tmp_path, session_id, server, *flags):
    main = Transcript(session_id, model=MODEL)
    main.user("Why is the total off?")
    main.call("read", "Read", {"file_path": "cart.py"}, tokens=TOKENS)
    main.result("read", "def total(): ...")
    main.call("test", "Bash", {"command": "pytest"}, tokens=TOKENS)
    main.result("test", "Exit code 1\nE   AssertionError", error=True)
    main.say("It rounds twice.", tokens=TOKENS)
    main.user("Thanks")
    main.say("Welcome.", tokens=TOKENS)
    flags = "--endpoint", server.url, "--content", "full", *flags
    done = run(
        tmp_path, "replay", main.save(tmp_path), *flags, env={"OTEL_RESOURCE_ATTRIBUTES": "user.name=dev"}
    )
    assert done.returncode == 0, done.stderr
    return done.stderr.rpartition("trace ")[2].split()[0]


SESSION = """query($id: String!) { getProjectSessionById(sessionId: $id) {
  userId numTraces firstInput { value } lastOutput { value } tokenUsage { prompt completion }
  costSummary { total { cost tokens } } costDetailSummaryEntries { tokenType value { tokens } }
  traces(first: 9) { edges { node { spans(first: 99) { edges { node {
    spanKind statusCode attributes input { value } output { value } } } } } } } } }"""


def session_in(phoenix, session_id, count):
    def whole():
        found = phoenix.ask(SESSION, id=session_id)["getProjectSessionById"]
        traces = found["traces"]["edges"] if found else []
        spans = [span["node"] for trace in traces for span in trace["node"]["spans"]["edges"]]
        return len(spans) >= count and found["costSummary"]["total"]["tokens"] == 4 * 1260 and (found, spans)

    return wait_for(whole, "Phoenix to store and price the spans")


def test_phoenix_shows_the_session(phoenix, tmp_path):
    send(tmp_path, "whole", phoenix)
    session, spans = session_in(phoenix, "whole", SPANS)
    assert Counter(span["spanKind"] for span in spans) == {"agent": 3, "llm": 4, "tool": 2}
    assert [span["spanKind"] for span in spans if span["statusCode"] == "ERROR"] == ["tool"]
    assert (session["userId"], session["tokenUsage"]) == ("dev", {"prompt": 4 * 1210, "completion": 4 * 50})
    by_kind = {it["tokenType"]: it["value"]["tokens"] for it in session["costDetailSummaryEntries"]}
    assert by_kind == {"input": 40, "output": 200, "cache_read": 4000, "cache_write": 800}
    turns = {(it["input"]["value"], it["output"]["value"]) for it in spans if it["spanKind"] == "agent"}
    assert {("Why is the total off?", "It rounds twice."), ("Thanks", "Welcome.")} <= turns
    models = [json.loads(span["attributes"])["llm"] for span in spans if span["spanKind"] == "llm"]
    assert {model["model_name"] for model in models} == {MODEL}
    inputs = {model["input_messages"][0]["message"]["content"] for model in models}
    assert inputs == {
        "Why is the total off?",
        "def total(): ...",
        "E   AssertionError",
        "Thanks",
    }
    calls = [
        call for model in models for call in model["output_messages"][0]["message"].get("tool_calls", ())
    ]
    assert sorted(call["tool_call"]["function"]["name"] for call in calls) == ["Bash", "Read"]


def test_phoenix_lists_each_turn_and_no_other(phoenix, tmp_path):
    send(tmp_path, "turns", phoenix, "--trace-per", "turn")
    session, _ = session_in(phoenix, "turns", SPANS - 1)
    assert session["numTraces"] == 2
    assert (session["firstInput"]["value"], session["lastOutput"]["value"]) == (
        "Why is the total off?",
        "Welcome.",
    )


def test_phoenix_has_our_cost_once_it_knows_the_price_of_an_hours_cache(phoenix, tmp_path):
    costs = [
        {
            "tokenType": name,
            "costPerMillionTokens": price,
            "kind": "COMPLETION" if name == "output" else "PROMPT",
        }
        for name, price in PRICES.items()
    ]
    create = "mutation($it: CreateModelMutationInput!) { createModel(input: $it) { model { id } } }"
    phoenix.ask(create, it={"name": "ours", "namePattern": MODEL, "costs": costs})
    attempts = iter(range(1000))

    def has_our_cost():  # it reads its prices again every few seconds
        session_id = f"priced-{next(attempts)}"
        send(tmp_path, session_id, phoenix, "--backend", "phoenix")
        return session_in(phoenix, session_id, SPANS)[0]["costSummary"]["total"]["cost"] == pytest.approx(
            COST
        )

    wait_for(has_our_cost, "Phoenix to show our cost")


# Phoenix ships models that are generated from the conventions' JSON schemas.
VALIDATE = """
import importlib.util, json, pathlib, sys
package = pathlib.Path(importlib.util.find_spec("phoenix").origin).parent
sys.path.insert(0, str(package / "trace" / "gen_ai" / "__generated__"))
import models
for side, text in json.load(sys.stdin):
    schema = models.InputMessages if side == "input" else models.OutputMessages
    for message in schema.model_validate_json(text).root:
        print(*(type(part).__name__ for part in message.parts))
"""


@pytest.mark.parametrize("content", ["conversation", "full"])
def test_messages_are_valid_by_the_conventions_schemas(content):
    spans = replay(
        *(FIXTURES / it for it in ("claude-code", "codex", "gemini", "opencode", "pi")), content=content
    )
    found = [
        (side, text)
        for span in spans
        for side in ("input", "output")
        if (text := span.attributes.get(f"gen_ai.{side}.messages"))
    ]
    command = [python_of("phoenix"), "-c", VALIDATE]
    done = subprocess.run(command, input=json.dumps(found), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    # A malformed part would pass as a GenericPart.
    assert set(done.stdout.split()) - {"ReasoningPart"} == {
        "TextPart",
        "ToolCallRequestPart",
        "ToolCallResponsePart",
    }


def test_mlflow_shows_the_session_with_our_cost(mlflow, tmp_path):
    trace_id = send(tmp_path, "whole", mlflow, "--header", "x-mlflow-experiment-id=0")
    trace = mlflow.request("GET", "/api/3.0/mlflow/traces/get", fields={"trace_id": f"tr-{trace_id}"})[
        "trace"
    ]
    info = trace["trace_info"]
    facts = info["trace_metadata"]
    assert (facts["mlflow.trace.session"], facts["mlflow.trace.user"]) == ("whole", "dev")
    assert json.loads(facts["mlflow.trace.cost"])["total_cost"] == pytest.approx(COST)
    assert json.loads(facts["mlflow.trace.tokenUsage"]) == {
        "input_tokens": 4 * 1210,
        "output_tokens": 4 * 50,
        "total_tokens": 4 * 1260,
        "cache_read_input_tokens": 4000,
        "cache_creation_input_tokens": 800,
    }
    assert "Why is the total off?" in info["request_preview"] and "Welcome." in info["response_preview"]
    spans = [{it["key"]: it["value"] for it in span["attributes"]} for span in trace["spans"]]
    kinds = Counter(span["mlflow.spanType"]["string_value"] for span in spans)
    assert kinds == {"AGENT": 3, "CHAT_MODEL": 4, "TOOL": 2}
    assert {span["mlflow.llm.model"]["string_value"] for span in spans if "mlflow.llm.model" in span} == {
        MODEL
    }
    assert all("mlflow.spanInputs" in span and "mlflow.spanOutputs" in span for span in spans)
    failed = [span["name"] for span in trace["spans"] if span["status"].get("code") == "STATUS_CODE_ERROR"]
    assert failed == ["execute_tool Bash pytest"]

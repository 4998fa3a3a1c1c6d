import json

import pytest

from otelbridge.config import Settings
from otelbridge.spans.dialects import Dialect
from tests.claude import Transcript, usage
from tests.receivers import receiver
from tests.support import replay, run


@pytest.fixture
def session(tmp_path):
    main = Transcript()
    main.user("Why?")
    main.say("Because.", tokens=usage(fresh=10, output=50, read=1000, written=200))
    return main.save(tmp_path)


def response(session, backend):
    return replay(session, dialect=Dialect(backend)).of("model")[0].attributes


def test_our_cost_is_sent_under_the_names_that_backends_take(session):
    found = response(session, "generic")
    costs = found["gen_ai.usage.cost"], found["gen_ai.cost.estimated_total"]
    assert [*costs, json.loads(found["mlflow.llm.cost"])["total_cost"]] == pytest.approx([0.00183] * 3)
    assert found["gen_ai.usage.input_tokens"] == 1210


def test_backends_that_add_the_cache_to_the_input_get_it_once(session):
    assert response(session, "signoz")["gen_ai.usage.input_tokens"] == 10
    assert (
        sum(json.loads(response(session, "langfuse")["langfuse.observation.usage_details"]).values()) == 1260
    )
    counts = json.loads(response(session, "langsmith")["langsmith.usage_metadata"])
    assert (counts["total_tokens"], counts["input_token_details"]["cache_read"]) == (1260, 1000)


@pytest.mark.parametrize(
    ("endpoint", "backend", "trace_per"),
    [
        ("https://api.smith.langchain.com/otel", "langsmith", "turn"),
        ("https://ingest.us.signoz.cloud", "signoz", "session"),
        ("https://not-signoz.cloud", "generic", "session"),
    ],
)
def test_a_hosted_backend_is_known_by_its_domain(tmp_path, endpoint, backend, trace_per):
    (tmp_path / "c.toml").touch()
    options = Settings(tmp_path / "c.toml", endpoint, environ={}).options
    assert (options.dialect.backend, options.trace_per) == (backend, trace_per)


def test_replay_warns_of_a_session_older_than_the_backend_takes(session, tmp_path):
    with receiver("http/protobuf") as backend:
        flags = "replay", session, "--endpoint", backend.endpoint
        assert "datadog drops older spans" in run(tmp_path, *flags, "--backend", "datadog").stderr
        assert "drops" not in run(tmp_path, *flags, "--backend", "datadog", "--shift-to-now").stderr
        assert "drops" not in run(tmp_path, *flags).stderr


def test_a_session_that_was_left_long_ago_is_not_said_to_be_open(tmp_path):
    main = Transcript()
    main.user("Go")
    main.call("c", "Bash", {"command": "make"})
    assert "still be open" not in run(tmp_path, "replay", main.save(tmp_path), "-o", "-").stderr

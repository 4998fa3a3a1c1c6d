"""An agent's own cost, for a model that has no listed price."""

import json

import pytest

from tests.support import replay, write_lines

TIME = 1_788_000_000_000


def pi(model, cost):
    usage = {"input": 1000, "output": 100, "cost": {"total": cost}}
    message = {"role": "assistant", "model": model, "usage": usage, "content": [], "stopReason": "stop"}
    header = {"type": "session", "version": 3, "id": "s", "cwd": "/srv", "timestamp": "2026-08-29T10:00:00Z"}
    return [header, {"type": "message", "id": "a", "parentId": None, "timestamp": TIME, "message": message}]


def opencode(model, cost):
    info = {"id": "m", "role": "assistant", "modelID": model, "time": {"created": TIME, "completed": TIME}}
    info |= {"tokens": {"input": 1000, "output": 100}, "cost": cost}
    return [{"info": {"id": "ses_1", "time": {"created": TIME}}, "messages": [{"info": info, "parts": []}]}]


def cline(model, cost):
    metrics = {"inputTokens": 1000, "outputTokens": 100, "cost": cost}
    return [
        {
            "sessionId": "s",
            "updated_at": "",
            "messages": [{"role": "assistant", "ts": TIME, "metrics": metrics}],
        }
    ]


@pytest.mark.parametrize("records", [pi, opencode, cline])
@pytest.mark.parametrize(
    ("model", "recorded", "cost"),
    [("house-7", 0.5, 0.5), ("house-7", 0, None), ("claude-sonnet-4-5", 0.5, 0.0045), ("glm-4.7-free", 0, 0)],
)
def test_it_is_taken_only_where_the_list_has_none(tmp_path, records, model, recorded, cost):
    (tmp_path / "s.json").write_text(json.dumps({"model": model}))  # Cline's messages may name none
    (response,) = replay(write_lines(tmp_path / "s.messages.json", records(model, recorded))).of("model")
    assert response.attributes.get("otelbridge.cost.usd") == cost

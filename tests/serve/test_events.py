"""The event service."""

import json
import re
import subprocess
import sys

import pytest

from otelbridge import events as ev
from otelbridge.formats.wire import parse_message, to_message
from otelbridge.live.serve.intake import Refusal
from otelbridge.v1.events_pb2 import SessionEvent
from otelbridge.v1.ingest_pb2 import AppendRequest, ResumeRequest
from tests.receivers import receiver
from tests.serve.support import kind_of, serving, wait_for
from tests.support import FIXTURES
from tests.watch.support import essence, replayed

LOG = FIXTURES / "otelbridge" / "events.jsonl"


@pytest.fixture
def events():
    messages = [parse_message(json.loads(line)) for line in LOG.read_text().splitlines()]
    for number, message in enumerate(messages, 1):
        message.sequence = number
    return messages


def append(rig, events, session=""):
    request = AppendRequest(session_id=session, events=events, resource={"team": "ci"})
    return rig.intake.append(request.SerializeToString())


def resume(rig, session):
    return rig.intake.resume(ResumeRequest(session_id=session).SerializeToString()).accepted_sequence


def test_a_client_resumes_from_the_last_accepted_number(rig, events):
    session = events[0].session_id
    assert resume(rig, session) == 0
    assert append(rig, events[:2]).accepted_sequence == 2
    assert append(rig, events[4:]).accepted_sequence == 2
    rig.wait(5).restart()
    assert resume(rig, session) == 2
    assert append(rig, events[1:4]).accepted_sequence == len(events)
    assert essence(rig.finish()) == essence(replayed(LOG))
    assert rig.resources[0]["team"] == "ci"
    assert resume(rig.wait(30 * 86_400), session) == append(rig, events).accepted_sequence == len(events)
    assert len(rig.finish()) == len(replayed(LOG))


def test_bad_and_live_events_take_their_numbers(rig, events):
    session, count = events[0].session_id, len(events)
    others = [
        SessionEvent(sequence=count + 1),
        to_message(ev.TurnStarted(id="t"), "another", count + 2),
        to_message(ev.TextStreamed(text="never stored"), session, count + 3),
    ]
    response = append(rig, events + others, session)
    assert (response.accepted_sequence, response.rejected) == (count + 3, 2)
    assert response.error_message == f"event {count + 1}: an event of an unknown type"
    (file,) = rig.inbox.files.where("1")
    assert not any(b"never stored" in chunk.data for chunk in rig.inbox.files.chunks(file.id))
    assert essence(rig.finish()) == essence(replayed(LOG))


@pytest.mark.parametrize(
    ("event", "outcome"),
    [(SessionEvent(), "malformed"), (SessionEvent(session_id="s", version=2), "too_new")],
)
def test_refusals_store_nothing(rig, event, outcome):
    with pytest.raises(Refusal) as caught:
        append(rig, [event])
    assert caught.value.outcome == outcome
    assert rig.inbox.files.where("1") == []


def test_the_documented_client(tmp_path):
    page = (FIXTURES.parents[1] / "docs" / "collector.md").read_text(encoding="utf-8")
    (code,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    with (
        receiver("http/protobuf") as backend,
        serving(tmp_path, backend.endpoint, "--reorder-wait=0.2") as server,
    ):
        for _ in range(2):
            subprocess.run([sys.executable, "-c", code.replace("127.0.0.1:4327", server.grpc)], check=True)
        wait_for(lambda: len(backend.spans) >= 4)
        assert sorted(map(kind_of, backend.spans)) == ["model", "session", "tool", "turn"]


def test_an_excluded_sessions_client_is_told_to_go_on(make_rig, events):
    rig = make_rig(config='include = ["/home/dev/elsewhere"]')
    append(rig, events[:3])
    assert append(rig.wait(5), events[3:]).accepted_sequence == len(events)
    assert rig.finish() == [] and rig.counts["records ignored"] == len(events) - 3

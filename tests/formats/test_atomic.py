import json

import pytest

from otelbridge.formats.base import parse_time
from tests.claude import SESSION, Transcript
from tests.support import replay

RECORD = {
    "session_id": SESSION,
    "view_name": "quiet-brook-19c4",
    "phase": "ended",
    "turn_count": 3,
    "agent_name": "claude-code",
    "agent_display_name": "Claude Code",
    "agent_vendor": "anthropic",
    "model": "claude-sonnet-4-5",
    "started_at": "2026-03-09T09:59:00.123456789Z",
    "last_interaction": "2026-03-09T10:20:00Z",
    "ended_at": "2026-03-09T10:30:00Z",
    "first_prompt": "PRIVATE",
    "mac_key": "PRIVATE",
    "files_touched": ["src/cart.py"],
}


def save(repository, **changes):
    path = repository / ".atomic" / "sessions" / "record.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({key: value for key, value in (RECORD | changes).items() if value}, indent=2))
    return path


def test_a_record_alone_is_a_root_with_its_lifecycle_and_files(tmp_path):
    (root,) = replay(save(tmp_path, view_name=None, stack_name="older"), content="full")
    expected = {
        "otelbridge.session.phase": "ended",
        "otelbridge.session.turn_count": 3,
        "otelbridge.session.model": "claude-sonnet-4-5",
        "otelbridge.atomic.view": "older",
        "gen_ai.provider.name": "anthropic",
        "otelbridge.files.written": (str(tmp_path / "src" / "cart.py"),),
    }
    assert root.attributes.items() >= expected.items()
    assert (root.agent_name, root.end) == ("claude-code", parse_time(RECORD["ended_at"]))
    assert "PRIVATE" not in repr(root)


@pytest.mark.parametrize(
    ("phase", "shown"), [("idle", "idle"), ("active", "active"), ("active_recorded", "active")]
)
def test_a_session_entered_again_ends_at_its_last_interaction_and_goes_stale(tmp_path, phase, shown):
    path, last = (
        save(tmp_path, phase=phase, ended_at=None, files_touched=None),
        parse_time(RECORD["last_interaction"]),
    )
    fresh, stale = (replay(path, now=last + minutes * 60 * 10**9).root for minutes in (29, 31))
    assert (fresh.attributes["otelbridge.session.phase"], fresh.end) == (shown, last)
    assert [root.attributes.get("otelbridge.session.stale") for root in (fresh, stale)] == [None, True]


@pytest.mark.parametrize("moved", [False, True])
def test_a_record_and_its_transcript_are_one_trace(tmp_path, moved):
    main = Transcript()
    main.user("tidy the cart")
    main.say()
    transcript = main.save(tmp_path / "home")
    record = save(tmp_path / "shop", transcript_path="/gone/away.jsonl" if moved else str(transcript))
    for spans in [replay(tmp_path)] + [replay(record)] * (not moved):
        assert spans.kinds == {"session": 1, "turn": 1, "model": 1}
        assert spans.root.trace_id == replay(transcript).root.trace_id
        assert spans.root.attributes["otelbridge.session.phase"] == "ended"
        assert spans.root.attributes["process.working_directory"] == "/home/dev/shop"

"""Each limit in docs/limits.md, tried from both sides under a cap on memory and CPU time."""

import gzip
import json
import resource
import subprocess
import sys

import pytest

from tests.claude import Transcript
from tests.receivers import parse_json, spans_of

MIB = 1024 * 1024
MEMORY, SECONDS = 1024 * MIB, 20


def replay(path):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))

    command = [sys.executable, "-m", "otelbridge", "replay", path, "--output", "-"]
    done = subprocess.run(
        command, env={"HOME": str(path.parent)}, preexec_fn=cap, capture_output=True, text=True
    )
    assert done.returncode in (0, 1) and "Traceback" not in done.stderr, done.stderr
    done.spans = [span for line in done.stdout.splitlines() for span in spans_of(parse_json(line))]
    return done


def session(folder, middle=b"", command=None):
    """Something odd between two turns, both of which must survive it."""
    main = Transcript()
    for _ in range(8):
        main.say(stop=None)
    if command:
        main.use("odd", "Bash", {"command": command})
    main.user("last")
    path = main.save(folder)
    *head, last = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([*head, middle, last]))
    return path


def last_turn_survives(done):
    return any(pair.key == "otelbridge.turn.index" for span in done.spans for pair in span.attributes)


@pytest.mark.parametrize(("size", "skipped"), [(63, False), (300, True)])
def test_line_length(tmp_path, size, skipped):
    done = replay(session(tmp_path, b'{"type":"summary","summary":"%s"}\n' % (b"x" * size * MIB)))
    assert last_turn_survives(done)
    assert (":9: a line of over 64 MiB" in done.stderr) == skipped


@pytest.mark.parametrize(("depth", "skipped"), [(500, False), (1_000_000, True)])
def test_nesting(tmp_path, depth, skipped):
    done = replay(session(tmp_path, b'{"type":"summary","deep":%s%s}\n' % (b"[" * depth, b"]" * depth)))
    assert last_turn_survives(done)
    assert (":9: nested too deeply" in done.stderr) == skipped


@pytest.mark.parametrize("filling", [b"\n", b"x\n", b"\0"])
def test_expansion(tmp_path, filling):
    path = session(tmp_path)
    path.write_bytes(gzip.compress(path.read_bytes()) + gzip.compress(filling * 8 * MIB) * 500)
    done = replay(path)
    assert done.returncode == 1 and "expands to more than 200 times its size" in done.stderr


def test_document_size(tmp_path):
    path = tmp_path / "large.json"
    path.write_bytes(b'{\n"steps": "%s"}' % (b"x" * 300 * MIB))
    assert "a JSON document of over" in replay(path).stderr


@pytest.mark.parametrize(
    "command",
    ["$(" * 2_000_000, "a=$a$a;" * 2_000, "rm " + "{a,b}" * 3_000, "cat a|" * 900_000],
    ids=range(4),
)
def test_a_monstrous_command_costs_only_its_own_effects(tmp_path, command):
    assert last_turn_survives(replay(session(tmp_path, command=command)))


def test_effects_on_one_span_still_fit_a_request(tmp_path):
    effects = ({"effect": {"action": "written", "target": f"/data/{n}"}} for n in range(20_000))
    path = tmp_path / "events.jsonl"
    path.write_text(
        "".join(json.dumps({"sessionId": "s", "effectRecorded": effect}) + "\n" for effect in effects)
    )
    (root,) = replay(path).spans
    dropped = next(
        pair.value.int_value for pair in root.attributes if pair.key == "otelbridge.effects.dropped"
    )
    assert root.ByteSize() < 1_000_000 and len(root.events) + dropped == 20_000 and len(root.events) > 3_000


def test_a_very_long_session_gets_a_hint(tmp_path):
    main = Transcript()
    for _ in range(5_100):
        main.user("again")
        main.say()
    done = replay(main.save(tmp_path))
    assert len(done.spans) == 10_201 and "--trace-per turn" in done.stderr

"""`otelbridge report`, run as its users run it."""

import json
import os
import re
import shlex
import uuid

import jsonschema
import pytest

from otelbridge.report.model import schema
from tests.claude import Transcript, usage
from tests.report.reports import fail, hostile, troubled
from tests.support import run

OUTPUTS = [(), ("--details",), ("--json",), ("--ledger",), ("--html", "-")]


@pytest.fixture
def transcript(tmp_path):
    return troubled().save(tmp_path / "logs")


def said(done):
    assert done.returncode == 0, done.stderr
    return " ".join(done.stdout.split())


def test_findings_come_first(tmp_path, transcript):
    text = said(run(tmp_path, "report", transcript, "--details"))
    expected = [
        "Repeated failures: the same error again and again",
        "3x /tmp/2/cart.py:9: KeyError: 'price' pytest -q took 1m30s and $",
        "To do: Fix the cause",
        "Cache rebuilds: once, 60,000 cached tokens were paid for again, for about $0.21 extra",
        "after 1h00m idle",
        "Deletions: latest first - old.py",
        "Totals",
        "estimated at list prices",
        "Cost by kind",
        "What filled the context",
        "Cost by turn",
        "Waiting for the next prompt 1h00m",
        "Tool time includes any wait for approval: 8 of 8 calls",
        "cart.py 3 0 ~500",
        "4 of 5 commands may have changed files unseen",
        "example.com:443",
        "Other errors",
        "40.0s for Bash pytest pytest -q includes any approval",
        "61,010 at the peak",
    ]
    places = [text.index(phrase) for phrase in expected]
    assert places == sorted(places)
    assert "at least" not in text


def test_the_short_report_tells_the_story_on_one_screen(tmp_path):
    log = troubled()
    for number in range(9):
        log.use(f"push{number}", "Bash", {"command": f"# Ship it\nngrok http 808{number}\necho done"})
        log.use(f"slow{number}", "Bash", {"command": "make"}, after=400)
        fail(log, f"lint{number}", "npm run lint", "Error: no parser", after=100)
    log.use("edit", "Edit", {"file_path": "a.py", "old_string": "a", "new_string": "b\nc"})
    log.say("All fixed.")
    path = log.save(tmp_path)
    done = run(tmp_path, "report", path, "--content", "conversation", env={"COLUMNS": "80"})
    assert len(done.stdout.splitlines()) <= 36
    for phrase in (
        "Asked Fix the cart Answered All fixed. Outcome Completed",
        "Changed +2 -1 lines, 1 file written, 1 file deleted (wrote a.py)",
        "ngrok http 8088 ↵ echo done",
        "Also, with --details:",
    ):
        assert phrase in said(done)
    assert "Fix the cart" not in said(run(tmp_path, "report", path))


@pytest.mark.parametrize("how", ["file", "folder", "last", "sample"])
def test_each_finding_has_a_command_that_opens_it(tmp_path, how):
    folder = tmp_path / ".claude" / "projects" / "my shop"
    path = troubled().save(folder)
    troubled(session=str(uuid.UUID(int=7))).save(folder)
    named = {"file": path, "folder": folder}.get(how, f"--{how}")
    commands = re.findall(r"otelbridge (show .* --span \w+)", run(tmp_path, "report", named).stdout)
    assert len(commands) >= 2
    for command in commands[:2]:
        words = [word.strip('"') for word in shlex.split(command, posix=os.name != "nt")]
        assert f"Span {words[-1]}" in said(run(tmp_path, *words))


def test_totals_say_at_least_where_a_price_is_unknown(tmp_path):
    log = troubled()
    log.model = "house-model"
    log.say(tokens=usage(read=61_000))
    path = log.save(tmp_path)
    text = said(run(tmp_path, "report", path))
    assert "Cost at least $" in text and "No price is known for house-model" in text
    (tmp_path / "prices.toml").write_text("[house-model]\ninput = 1\noutput = 2\n")
    assert "at least" not in said(run(tmp_path, "report", path, "--prices", tmp_path / "prices.toml"))


@pytest.mark.parametrize("columns", [80, 140])
def test_a_folder_lists_its_sessions_within_the_width(tmp_path, transcript, columns):
    other = str(uuid.UUID(int=7))
    troubled(session=other, cwd="/home/dev/" + "長い名前" * 30).save(transcript.parent)
    done = run(tmp_path, "report", transcript.parent, env={"COLUMNS": str(columns)})
    assert "Errors that recur: in more than one session" in said(done)
    rows = re.findall(r"(?m)^  2026-03-09 \d\d:\d\d  (\S+) .*\$0\.\d+\r?$", done.stdout)
    assert sorted(rows) == [other[:13], transcript.stem[:13]]
    assert max(len(line) for line in done.stdout.splitlines() if "otelbridge show" not in line) <= columns
    turns = run(tmp_path, "report", transcript.parent, "--details").stdout.partition("Cost by turn")[2]
    assert sorted(re.findall(r"(?m)^  ([12]) +(\w{8}-\w{4}) ", turns)) == [
        (turn, id[:13]) for turn in "12" for id in (other, transcript.stem)
    ]


def test_json_follows_the_schema_and_holds_the_ledger(tmp_path, transcript):
    report = json.loads(run(tmp_path, "report", transcript, "--json", "--html", tmp_path / "r.html").stdout)
    jsonschema.validate(report, schema())
    (deleted,) = report["sessions"][0]["ledger"]["files_deleted"]
    assert (deleted["target"], deleted["evidence"]) == ("/home/dev/shop/old.py", "inferred")
    assert (deleted["at"]["agent"], deleted["at"]["time"]) == ("claude-code", "2026-03-09T10:01:44Z")
    exported = run(tmp_path, "replay", transcript, "-o", "-").stdout
    assert deleted["at"]["span_id"] in exported and report["sessions"][0]["trace_id"] in exported
    assert deleted["at"]["span_id"] in (tmp_path / "r.html").read_text("utf-8")
    lines = run(tmp_path, "report", "-", "--ledger", stdin=transcript.read_bytes()).stdout
    assert re.search(
        rf"{deleted['at']['span_id']} +claude-code +inferred +deleted +/home/dev/shop/old.py", lines
    )


@pytest.mark.parametrize("output", OUTPUTS, ids=str)
def test_content_levels_and_redaction_hold(tmp_path, output):
    secret = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
    log = Transcript()
    log.user(f"PROMPT-WORDS {secret}")
    fail(log, "a", f"make COMMAND-WORDS {secret}", f"error: ERROR-WORDS {secret}")
    log.use("b", "Read", {"file_path": f"/srv/{secret}"}, "RESULT-WORDS")
    path = log.save(tmp_path)
    texts = {
        level: said(run(tmp_path, "report", path, "--content", level, *output))
        for level in ("none", "commands", "full")
    }
    assert not any(secret in text for text in texts.values())
    assert "-WORDS" not in texts["none"]
    assert set(re.findall(r"(\w+)-WORDS", texts["commands"])) - {"ERROR"} == {"COMMAND"}
    assert ("PROMPT-WORDS" in texts["full"]) == ("--ledger" not in output)


def test_the_configuration_file_applies(tmp_path, transcript):
    config = tmp_path / "config.toml"
    config.write_text('redact = ["old[.]py"]\ntrace_per = "turn"\n')
    text = said(run(tmp_path, "report", transcript, "--config", config))
    assert "old.py" not in text and "Deletions" in text
    config.write_text('exclude = ["/home/dev/shop"]\n')
    done = run(tmp_path, "report", transcript, "--config", config)
    assert (done.returncode, done.stdout) == (1, "") and "1 session left out" in done.stderr


@pytest.mark.parametrize("output", [(), ("--details",), ("--ledger",)], ids=str)
def test_escapes_and_markup_stay_text(tmp_path, output):
    done = run(
        tmp_path, "report", hostile().save(tmp_path), "--content", "full", *output, env={"COLUMNS": "300"}
    )
    assert done.stdout.replace("\n", "").replace("\r", "").isprintable()
    assert r"[bold red]\x1b]0;t\x07\x1b[2J\u202e" in done.stdout


def test_colour_only_where_wanted_and_any_encoding(tmp_path):
    path = troubled(cwd="/home/dev/café").save(tmp_path)
    red = re.compile(r"\x1b\[(1;)?31m")
    assert red.search(run(tmp_path, "report", path, env={"FORCE_COLOR": "1"}).stdout)
    assert not red.search(run(tmp_path, "report", path, env={"FORCE_COLOR": "1", "NO_COLOR": "1"}).stdout)
    text = said(run(tmp_path, "report", path, env={"PYTHONIOENCODING": "ascii"}))
    assert text.isascii() and r"caf\xe9" in text


def test_the_page_is_private_and_replaces_only_a_page(tmp_path, transcript):
    page = tmp_path / "report.html"
    page.write_text("<!DOCTYPE html><p>an earlier one")
    assert run(tmp_path, "report", transcript, "--html", page).returncode == 0
    assert page.read_text("utf-8").startswith("<!doctype html>")
    assert os.name == "nt" or page.stat().st_mode & 0o777 == 0o600

    before = transcript.read_bytes()
    os.link(transcript, tmp_path / "linked.html")
    begun, torn = tmp_path / "begun.jsonl", tmp_path / "torn"
    begun.touch()
    torn.write_bytes(b'<p>"}\n' + before)
    for target in (
        transcript,
        begun,
        torn,
        tmp_path / "linked.html",
        tmp_path,
        tmp_path / "no" / "r.html",
        "",
    ):
        done = run(tmp_path, "report", "--sample", "--html", target)
        assert done.returncode == 2 and "--html" in done.stderr
    assert transcript.read_bytes() == before
    assert not list(tmp_path.glob(".otelbridge-*"))


def test_damage_is_named_and_costs_only_itself(tmp_path, transcript):
    with transcript.open("a") as file:
        file.write("torn{\n")
    done = run(tmp_path, "report", transcript, tmp_path / "missing.jsonl")
    assert done.returncode == 1 and "missing.jsonl" in done.stderr and f"{transcript}:21" in done.stderr
    for phrase in ("Repeated failures", "1 damaged or unknown record", "lacks 1 input"):
        assert phrase in done.stdout
    assert run(tmp_path, "report", transcript).returncode == 0
    assert run(tmp_path, "report", transcript, "--strict", "--html", tmp_path / "r.html").returncode == 1
    assert not (tmp_path / "r.html").exists()


def test_outputs_cannot_share_standard_output(tmp_path):
    done = run(tmp_path, "report", "--sample", "--json", "--html", "-")
    assert done.returncode == 2 and "Choose one" in done.stderr

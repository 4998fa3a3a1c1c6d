"""`otelbridge show`, as its users run it."""

import contextlib
import csv
import io
import json
import queue
import re
import shutil
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta

import pytest

from tests.claude import Transcript, usage
from tests.report.reports import fail, hostile, troubled
from tests.support import FIXTURES, environment, replay, run

SECRET = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


def shown(home, *arguments, **settings):
    done = run(home, "show", *arguments, **settings)
    assert done.returncode == 0, done.stderr
    return done.stdout


def in_order(text, *phrases):
    position = 0
    for phrase in phrases:
        assert phrase in text[position:], f"{phrase!r} is not in:\n{text[position:]}"
        position = text.index(phrase, position) + len(phrase)


def id_of(path, call_id):
    return replay(path).tool(call_id).span_id.hex()


def edit(log, call_id, name, start, lines):
    old, new = (sum(line[0] != sign for line in lines) for sign in "+-")
    hunk = {"oldStart": start, "oldLines": old, "newStart": start, "newLines": new, "lines": lines}
    path = f"/home/dev/shop/{name}"
    arguments = {"file_path": path, "old_string": "a", "new_string": "b"}
    log.use(call_id, "Edit", arguments, outcome={"filePath": path, "structuredPatch": [hunk]})


@pytest.fixture
def session(tmp_path):
    log = Transcript()
    log.user("Fix the cart\nand the tax")
    log.respond({"type": "thinking", "thinking": "I wonder"}, {"type": "text", "text": "**Looking** at it."})
    fail(log, "test", "# try it\ncd tests\npytest -q # quietly\necho done", "E   KeyError: 'price'", after=4)
    edit(log, "edit", "cart.py", 1, [" one", "-two", "+\t2"])
    log.call("task", "Task", {"prompt": "Look around", "description": "Survey"})
    child = log.child("a1")
    child.user("Look around")
    child.use("grep", "Grep", {"pattern": "needle"})
    child.use("push", "Bash", {"command": "git push -f"})
    child.say("Child's answer")
    child.save(tmp_path)
    log.result("task", after=9)
    log.add("system", subtype="compact_boundary", compactMetadata={"trigger": "auto", "preTokens": 150_000})
    log.use("remove", "Bash", {"command": "rm old.py"})
    log.user("[Request interrupted by user]")
    log.user("Go on")
    log.say("All fixed.")
    return log.save(tmp_path)


def test_a_session_reads_in_order_with_its_subagents_folded(tmp_path, session):
    text = shown(tmp_path, session, env={"TZ": "UTC"})
    in_order(
        text,
        "Turn 1",
        "> Fix the cart\n> and the tax",
        "Reasoning I wonder",
        "**Looking** at it.",
        f"{id_of(session, 'test')[:8]}   4.0s FAIL Bash ",
        "cd tests ↵ pytest -q # quietly ↵ echo done -> exit 1: E",
        "ok   Edit cart.py -> +1 -1\n",
        "Task Survey",
        "Sub-agent",
        "git push -f -> HIGH RISK destructive_git",
        "Context compacted from 150,000 tokens (auto)",
        "rm old.py -> deleted old.py",
        "Interrupted",
        "> Go on",
        "All fixed.",
        "Completed, 2 turns, 6 calls",
    )
    assert "needle" not in text and "\x1b" not in text
    in_order(shown(tmp_path, session, "--unfold"), "> Look around", "Grep needle", "Child's answer")
    in_order(shown(tmp_path, session, "--span", id_of(session, "task")), "prompt: Look around", "Sub-agent")
    agent = replay(session).of("agent")[0].span_id.hex()
    in_order(shown(tmp_path, session, "--span", agent), "Look around", "Grep needle", "Child's answer")


@pytest.mark.parametrize(
    "folder", [it for it in sorted(FIXTURES.glob("*")) if it.is_dir()], ids=lambda it: it.name
)
def test_every_format_shows_all_its_prompts_replies_and_calls(tmp_path, folder):
    text, spans = shown(tmp_path, folder, "--unfold"), replay(folder, content="full")
    for span in spans:
        if span.kind in ("turn", "tool", "agent", "process"):
            assert span.span_id.hex()[:8] in text
        said = span.reply if span.kind == "model" else span.prompt
        assert all(line.strip() in text for line in said.split("\n"))


def test_a_step_is_whole_and_redacted(tmp_path):
    log, long = Transcript(), "".join(f"line {number}\n" for number in range(9_000))
    log.user("Go")
    log.use("cat", "Bash", {"command": f"cat <<EOF\n{long}EOF"}, f"{long}{SECRET}\nthe end")
    log.use("write", "Write", {"file_path": "a.txt", "content": f"{long}{SECRET}\n"})
    path = log.save(tmp_path)
    text = shown(tmp_path, path, "--span", id_of(path, "cat")[:6].upper())
    in_order(text, "Arguments", "line 8999", "Result", "line 8999\n  [REDACTED]\n  the end")
    in_order(shown(tmp_path, path, "--changes"), "a secret is redacted", "+line 8999\n+[REDACTED]\n")
    (row,) = json.loads(shown(tmp_path, path, "--span", id_of(path, "cat"), "--json"))
    assert row["result"] == f"{long}[REDACTED]\nthe end"


def test_a_span_is_found_among_sessions_or_the_fault_is_named(tmp_path, session):
    troubled(session="11111111-93f4-4a07-8d1e-2b7a40c5e913").save(tmp_path)
    assert "KeyError" in shown(tmp_path, tmp_path, "--span", id_of(session, "test")[:8])
    assert "All fixed" not in shown(tmp_path, tmp_path, "--session", "1111")
    firsts = [span.span_id.hex()[0] for span in replay(session)]
    for start, code, said in (
        ("0123456789", 1, "no span's id starts with 0123456789"),
        (max(firsts, key=firsts.count), 1, "several spans' ids"),
        ("xyz", 2, "hexadecimal"),
        ("", 2, "hexadecimal"),
    ):
        done = run(tmp_path, "show", session, "--span", start)
        assert (done.returncode, done.stdout) == (code, "") and said in done.stderr


def test_changes_apply_as_a_patch_and_say_what_they_lack(tmp_path):
    log = Transcript()
    log.user("Go")
    edit(log, "first", "cart.py", 1, [" one", "-two", "+\t2", " three"])
    edit(log, "other", "dos.txt", 1, ["-a\r", "+b\r"])
    edit(log, "second", "cart.py", 2, [" \t2", "-three", "+3"])
    log.use("failed", "Edit", {"file_path": "cart.py", "old_string": "x", "new_string": "NEVER"}, error=True)
    log.use("sed", "Bash", {"command": "sed -i s/a/b/ tax.py"})
    log.use("make", "Bash", {"command": "./generate.sh"})
    text = shown(tmp_path, log.save(tmp_path), "--changes")
    in_order(text, "3 edits of 2 files: +3 -3", "does not hold", "tax.py: written", "unseen", "./generate.sh")
    in_order(text, "--- a/cart.py", "+\t2", "--- a/cart.py", "+3", "--- a/dos.txt", "+b\r\n")
    assert "NEVER" not in text
    if git := shutil.which("git"):  # Wine has none
        (tmp_path / "cart.py").write_bytes(b"one\ntwo\nthree\n")
        (tmp_path / "dos.txt").write_bytes(b"a\r\n")
        subprocess.run(
            [git, "apply"], input=text.encode(), cwd=tmp_path, env=environment(tmp_path), check=True
        )
        assert (tmp_path / "cart.py").read_bytes() == b"one\n\t2\n3\n"
        assert (tmp_path / "dos.txt").read_bytes() == b"b\r\n"


def test_rows_are_flat_add_up_and_are_safe_in_a_spreadsheet(tmp_path, session):
    rows, spans = json.loads(shown(tmp_path, session, "--json")), replay(session)
    assert sorted(row["span_id"] for row in rows) == sorted(span.span_id.hex() for span in spans)
    assert not any(isinstance(value, list | dict) for row in rows for value in row.values())
    assert sum(row["cost_usd"] or 0 for row in rows) == pytest.approx(spans.root.totals.cost)
    assert [row["kind"] for row in rows[:3]] == ["session", "turn", "model"]
    (push,) = [row for row in rows if row["call_id"] == "push"]
    assert (push["turn"], push["agent_id"], push["risk_severity"]) == (1, "a1", "high")
    table = list(csv.DictReader(io.StringIO(shown(tmp_path, session, "--csv"), newline="")))
    assert [list(row) for row in table] == [list(row) for row in rows]
    assert table[1]["prompt"] == "Fix the cart\nand the tax"

    log = Transcript()
    log.user("=1+1;@x\n+cmd")
    assert "\"'=1+1;'@x\n'+cmd\"" in shown(tmp_path, log.save(tmp_path / "other"), "--csv")


@pytest.mark.parametrize("view", [(), ("--changes",), ("--json",), ("--csv",)], ids=str)
def test_content_narrows_it_and_an_export_s_settings_do_not(tmp_path, view):
    log = Transcript()
    log.user(f"PROMPT-WORDS {SECRET}")
    log.use("make", "Bash", {"command": f"./make COMMAND-WORDS {SECRET}"})
    edit(log, "edit", "a.py", 1, ["+DIFF-WORDS", f"+{SECRET} hush"])
    path, config = log.save(tmp_path), tmp_path / "config.toml"
    config.write_text('content = "none"\nexport_paths = false\nredact = ["hush"]\n')
    whole = shown(tmp_path, path, "--config", config, *view)
    assert ("PROMPT-WORDS" if not view else "DIFF-WORDS") in whole
    assert SECRET not in whole and "hush" not in whole
    assert set(re.findall(r"(\w+)-WORDS", shown(tmp_path, path, "--content", "commands", *view))) == {
        "COMMAND"
    }
    assert "-WORDS" not in shown(tmp_path, path, "--content", "none", *view)


def test_escapes_stay_text_in_any_view_and_encoding(tmp_path):
    log = hostile()
    edit(log, "edit", "a\x1b[2J\nb", 1, ["+\x1b[2J\rgone"])
    path = log.save(tmp_path)
    for view in (
        (),
        ("--changes",),
        ("--csv",),
        ("--span", id_of(path, "tool")),
        ("--span", id_of(path, "edit")),
    ):
        text = shown(tmp_path, path, *view)
        assert text.replace("\r\n", "").replace("\n", "").isprintable() and r"\x1b[2J" in text
    assert shown(tmp_path, path, env={"PYTHONIOENCODING": "ascii"}).isascii()


def test_with_no_path_the_latest_session_is_shown(tmp_path):
    troubled().save(tmp_path / ".claude" / "projects" / "shop")
    assert "> Fix the cart" in shown(tmp_path)


class Running:
    """A transcript that grows."""

    def __init__(self, folder):
        self.folder, self.log = folder, Transcript(clock=datetime.now(UTC) - timedelta(seconds=70))
        self._written = {}
        self.log.user("Build it")
        self.path = self.write(self.log)

    def write(self, log):
        if log not in self._written:
            self._written[log] = log.save(self.folder), len(log.records)
        path, count = self._written[log]
        with path.open("a", encoding="utf-8") as file:
            file.writelines(json.dumps(record) + "\n" for record in log.records[count:])
        self._written[log] = path, len(log.records)
        return path


@contextlib.contextmanager
def following(home, *arguments):
    """Gives a function that waits for a line with some words, and returns all the lines up to it."""
    command = [sys.executable, "-m", "otelbridge", "show", "--follow", *map(str, arguments)]
    lines = queue.Queue()

    def until(words):
        seen = [lines.get(timeout=60)]
        while words not in seen[-1]:
            seen.append(lines.get(timeout=60))
        return "".join(seen)

    with subprocess.Popen(
        command, env=environment(home), stdout=subprocess.PIPE, encoding="utf-8"
    ) as process:
        reader = threading.Thread(target=lambda: list(map(lines.put, process.stdout)))
        reader.start()
        try:
            yield until
        finally:
            process.kill()
            reader.join()


def test_following_shows_each_step_once_as_it_happens(tmp_path):
    running = Running(tmp_path / "logs")
    log = running.log
    with following(tmp_path, running.path) as until:
        text = until("Waiting for the model")
        log.respond({"type": "text", "text": "Building."}, id="one")
        log.call("make", "Bash", {"command": "make all"}, id="one", tokens=usage(0, 1000, read=50_000))
        running.write(log)
        text += until("Running 1 call | $0.0300 | context 25% full (50,000 of 200,000)")
        assert re.search(r" 1m\d\ds \.\.\.  Bash make all", text)

        log.result("make", after=6)
        log.call("task", "Task", {"prompt": "Look"})
        child = log.child("a1")
        child.user("Look")
        child.use("read", "Read", {"file_path": "/home/dev/shop/a.py"})
        running.write(log)
        running.write(child)
        text += until("ok   [subagent] Read a.py")
        child.say("Seen.")
        log.result("task", after=9, outcome={"agentId": "a1"})
        log.say("Built.")
        running.write(child)
        running.write(log)
        text += until("Idle for")
        assert f"${replay(running.path).root.totals.cost:.4f}" in text.splitlines()[-1]

        log.records.pop(0)  # the file is rewritten
        log.records.insert(0, {"type": "summary"})
        log.user("Again")
        log.save(running.folder)
        text += until("> Again")
    for once in "> Build it", "Building.", "6.0s ok   Bash make all", "ok   Task", "Built.", "Turn 1 ended":
        assert text.count(once) == 1, text
    assert not (tmp_path / ".local").exists()


def test_following_as_json_gives_a_line_for_each_settled_step(tmp_path):
    running = Running(tmp_path)
    with following(tmp_path, running.path, "--json") as until:
        running.log.use("make", "Bash", {"command": "make"})
        running.log.say()
        running.write(running.log)
        rows = list(map(json.loads, until('"kind":"turn"').splitlines()))
    assert [(row["kind"], row["turn"]) for row in rows] == [
        (it, 1) for it in ("tool", "model", "model", "turn")
    ]

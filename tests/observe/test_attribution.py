"""From stored records to spans. These need no observer, and fix version 1 of the file."""

import json

import pytest

from otelbridge.observations import call_key, command_key, server_key
from tests.claude import SESSION, START, Transcript
from tests.observe.support import below
from tests.support import replay

SHOP = "/home/dev/shop"


class Observed:
    """A run's file. Times are seconds from the session's start; a call made first lasts from 2 to 3."""

    def __init__(self, folder, observer="strace", version=1):
        self.folder, self.transcript = folder, Transcript()
        self.transcript.user("Fix it")
        header = {"otelbridge_observations": version, "observer": observer, "time": at(0), "project": SHOP}
        self.lines = [header, ["started", at(0), 1, 0, 100], ["agent", at(0.5), 1]]
        self.count = 1

    def process(self, start, end, command="", *, parent=1, script="", keys=(), code=0, cwd=SHOP):
        self.count += 1
        program, keys = (command or "sh").split()[0], [*keys, command_key(script or command)]
        self.lines.append(["started", at(start), self.count, parent, 100 + self.count])
        self.lines.append(["executed", at(start), self.count, program, command, cwd, keys, bool(script)])
        self.lines += [["exited", at(end), self.count, code]] if end else []
        return self.count

    def act(self, time, process, action, target, *more):
        target = target if action in ("port", "connection") else f"{SHOP}/{target}"
        self.lines.append(["acted", at(time), process, action, target, *more])

    def spans(self, tail="", **options):
        self.transcript.say()
        path = self.folder / f"{SESSION}.observed" / "1.jsonl"
        path.parent.mkdir(exist_ok=True)
        self.lines.append(["stopped", at(60), 0, ""])
        path.write_text("".join(json.dumps(line) + "\n" for line in self.lines) + tail)
        return replay(self.transcript.save(self.folder), **options)


def at(seconds):
    return int(START.timestamp()) * 10**9 + round(seconds * 1e9)


def written(span):
    return [it.removeprefix(f"{SHOP}/") for it in span.attributes.get("otelbridge.files.written", ())]


@pytest.fixture
def run(tmp_path):
    return Observed(tmp_path)


def twins(run, keys=((), ())):
    for call in "ab":
        run.transcript.call(call, "Bash", {"command": "make"}, after=1 if call == "a" else 0)
    for call, its in zip("ab", keys, strict=True):
        run.transcript.result(call, after=1 if call == "a" else 0)
        run.act(2.5, run.process(2.1, 2.9, script="make", keys=its), "written", f"{call}.out")
    return run.spans()


def test_two_calls_that_nothing_tells_apart_get_nothing(run):
    spans = twins(run)
    assert [written(call) for call in spans.of("tool")] == [[], []]
    assert all(call.attributes["otelbridge.effects.incomplete"] for call in spans.of("tool"))
    assert spans.root.attributes["otelbridge.effects.unattributed"] == 2


def test_a_calls_id_tells_them_apart(run):
    spans = twins(run, ([call_key("b")], [call_key("a")]))
    assert (written(spans.tool("a")), written(spans.tool("b"))) == (["b.out"], ["a.out"])


def test_a_command_that_another_call_runs_inside_is_not_taken(run):
    run.transcript.call("outer", "Bash", {"command": "make"})
    run.transcript.use("inner", "Bash", {"command": "pytest"})
    run.transcript.result("outer")
    run.act(
        3.5,
        run.process(3.2, 3.8, script="pytest", parent=run.process(2.1, 4.9, script="make")),
        "written",
        "x",
    )
    spans = run.spans()
    assert (written(spans.tool("outer")), written(spans.tool("inner"))) == (["x"], [])


def test_a_denied_call_gets_nothing(run):
    denial = "The user doesn't want to proceed with this tool use. The tool use was rejected."
    run.transcript.use("a", "Bash", {"command": "make"}, denial, error=True)
    run.act(2.5, run.process(2.1, 2.9, script="make"), "written", "x")
    assert written(run.spans().tool("a")) == []


def test_an_mcp_server_works_for_the_call_that_waits_for_it(run):
    run.transcript.use("a", "mcp__my_notes__keep", {})
    server = run.process(0.1, None, "node server.js", keys=[server_key("my-notes")])
    other = run.process(0.1, None, "node other.js", keys=[server_key("other")])
    for time, process, name in (1.5, server, "before"), (2.5, server, "during"), (2.5, other, "other"):
        run.act(time, process, "written", name)
    spans = run.spans()
    assert written(spans.tool("a")) == ["during"]
    assert spans.root.attributes["otelbridge.effects.unattributed"] == 2


def test_the_agents_own_work_is_left_out(run):
    run.transcript.use("a", "Write", {"file_path": f"{SHOP}/a.py", "content": ""})
    run.act(1.5, 1, "connection", "api.anthropic.com:443")
    for action, name in (
        ("written", "a.tmp"),
        ("deleted", "a.tmp"),
        ("written", "a.py"),
        ("written", "../.claude.json"),
    ):
        run.act(2.5, 1, action, name)
    assert "otelbridge.effects.unattributed" not in run.spans().root.attributes


def test_process_spans_are_bounded_and_keep_the_cause_of_a_failure(run):
    run.transcript.use("a", "Bash", {"command": "make"})
    make = run.process(2.1, 2.9, "make", code=2)
    for _ in range(80):
        run.process(2.2, 2.8, "cc -c a.c", parent=make)
    run.process(2.81, 2.82, "ld", parent=make, code=1)
    spans = run.spans()
    steps = below(spans, spans.tool("a"))
    assert len(steps) == 50 and steps[-1].name == "process ld"
    assert spans.tool("a").attributes["otelbridge.processes.dropped"] == 32


def test_many_reads_are_counted_by_folder_but_a_secret_is_listed(run):
    run.transcript.use("a", "Bash", {"command": "pytest"})
    process = run.process(2.1, 2.9, "pytest")
    for name in *(f"src/deep/{number}.py" for number in range(150)), "src/.env":
        run.act(2.5, process, "read", name)
    found = run.spans().tool("a").attributes
    assert found["otelbridge.files.read"] == (f"{SHOP}/src/.env",)
    assert found["otelbridge.files.folded"] == (f"150 read in {SHOP}/src",)


def test_an_address_gets_the_name_that_the_command_gave(run):
    run.transcript.use("a", "Bash", {"command": "curl https://example.com/a"})
    run.act(2.5, run.process(2.1, 2.9, script="curl https://example.com/a"), "connection", "192.0.2.7:443")
    assert run.spans().tool("a").attributes["otelbridge.network.connections"] == ("example.com:443",)


def test_what_a_daemon_does_for_a_call_stays_unseen(run):
    run.transcript.use("a", "Bash", {"command": "./up.sh"})
    run.process(2.2, 2.8, "docker compose up", parent=run.process(2.1, 2.9, script="./up.sh"))
    assert run.spans().tool("a").attributes["otelbridge.effects.incomplete"]


def test_settings_hide_commands_and_paths_here_too(run):
    from otelbridge.spans.text import WithoutPaths

    run.transcript.use("a", "Bash", {"command": "make"})
    process = run.process(2.2, 2.8, "merger.sh merger.txt", parent=run.process(2.1, 2.9, "make"))
    run.act(2.5, process, "written", "merger.txt")
    run.lines.append(["folded", at(2.5), process, "read", f"{SHOP}/merger", 3])
    assert not any("otelbridge.command" in it.attributes for it in run.spans(content="none"))
    spans = run.spans(redactor=WithoutPaths())
    assert len(spans.of("process")) == 2
    assert "merger" not in repr([(it.name, it.attributes, it.events) for it in spans])


def test_a_record_with_no_times_gets_its_effects_by_order(run):
    for call, start in ("a", 10), ("b", 20):
        run.transcript.use(call, "Bash", {"command": "make"})
        run.act(start, run.process(start, start + 5, script="make"), "written", f"{call}.out")
    for record in run.transcript.records[1:]:
        del record["timestamp"]
    calls = run.spans().of("tool")
    assert [(call.name, written(call)) for call in calls] == [
        ("execute_tool Bash make", [f"{it}.out"]) for it in "ab"
    ]


def test_polling_knows_a_job_whose_shell_was_too_brief_to_name(tmp_path):
    run = Observed(tmp_path, "poll")
    run.transcript.use("a", "Bash", {"command": "node late.js &"})
    run.transcript.use("b", "Bash", {"command": "sleep 1"})
    run.lines += [["started", at(2.1), 50, 1, 150], ["exited", at(2.1), 50, None]]
    run.process(2.1, 6, "node late.js", parent=50)
    run.process(4.1, 4.9, script="sleep 1")
    run.act(4.5, 0, "written", "late.txt")
    spans = run.spans()
    assert [it.name for it in below(spans, spans.tool("a"))] == ["process node late.js"]
    assert written(spans.tool("b")) == []


def test_a_damaged_line_is_named_and_the_rest_counts(run):
    run.transcript.use("a", "Bash", {"command": "make"})
    run.lines.append(["acted", "soon"])
    run.act(2.5, run.process(2.1, 2.9, "make"), "written", "x")
    spans = run.spans(tail='["acted", 17')
    assert written(spans.tool("a")) == ["x"]
    assert spans.skips.count == 1 and "1.jsonl:4: not an observation" in spans.skips.examples[0]


def test_a_later_version_is_refused_and_the_session_stays(tmp_path):
    run = Observed(tmp_path, version=2)
    run.transcript.use("a", "Bash", {"command": "echo > x"})
    spans = run.spans()
    assert written(spans.tool("a")) == ["x"]
    assert spans.skips.count == 1 and "needs a later otelbridge" in spans.skips.examples[0]


def test_a_process_that_is_found_twice_gets_one_span(tmp_path):
    run = Observed(tmp_path, "poll")
    run.transcript.use("a", "Bash", {"command": "git commit"})
    top = run.process(2.1, 2.9, "git commit", keys=[call_key("a")])
    unseen = run.process(2.2, 2.8, parent=top, script="hook")
    run.process(2.3, 2.7, "git status", parent=unseen, keys=[call_key("a")])
    spans = run.spans()
    assert len(below(spans, spans.tool("a"))) == len(spans.of("process")) == 2

"""What leads a report, and what does not."""

import msgspec
import pytest

from otelbridge.report.findings import findings
from otelbridge.report.model import CostByKind
from otelbridge.report.views import view_of
from otelbridge.spans.prices import Prices, Rates
from tests.claude import Transcript, usage
from tests.report.reports import fail, report_of, troubled

PRICES = Prices({"claude-*": Rates(input=10, output=50, cache_read=1, cache_write=12.5)})


@pytest.fixture
def log():
    log = Transcript()
    log.user("Go")
    return log


def summary_of(log, folder, **options):
    log.save(folder)
    return report_of(folder, prices=PRICES, **options).summary


def leading(log, folder):
    blocks = findings(summary_of(log, folder), None, "/home/dev/shop", 5).leading
    assert all(block.advice for block in blocks)
    return {block.key: [row.cells[1] for row in block.rows] for block in blocks}


def test_risks_lead_and_the_rest_follow_by_what_they_cost(tmp_path):
    log = troubled()
    log.use("push", "Bash", {"command": "git push -f"})
    assert list(leading(log, tmp_path)) == ["risks", "rebuilds", "failures", "deletions"]
    for attempt in range(2):
        fail(log, f"slow{attempt}", "make", "error: no rule", after=110)
    assert list(leading(log, tmp_path)) == ["risks", "ending", "failures", "rebuilds", "deletions"]
    assert leading(log, tmp_path)["failures"][0] == "error: no rule"


def test_every_kind_of_risk_is_seen_before_any_is_seen_twice(log, tmp_path):
    log.use("many", "Bash", {"command": "docker volume rm a; terraform destroy; rm -rf .; ngrok http 80"})
    assert leading(log, tmp_path)["risks"][1] == "Public tunnel: ngrok http"


def test_the_ordinary_failures_of_a_session_lead_nothing(log, tmp_path):
    for n in range(5):
        refusal = "<tool_use_error>File has not been read yet.</tool_use_error>"
        log.use(f"edit{n}", "Edit", {"file_path": "a"}, refusal, error=True, after=20)
        cancelled = "<tool_use_error>Sibling tool call errored</tool_use_error>"
        log.use(f"sibling{n}", "Bash", {"command": "make"}, cancelled, error=True, after=20)
        log.use(f"no{n}", "Bash", {"command": "make"}, "The user doesn't want to", error=True, after=20)
        for command in "cat a | grep x", "git grep x", "ls gone":
            fail(log, f"{command}{n}", command, "", after=20)
        fail(log, f"silent{n}", f"./check {n}", "", after=20)
    log.use("move", "Bash", {"command": "git mv a.py b.py && mv c d.txt && gzip e.csv"})
    log.add("system", after=3000, subtype="informational")
    log.use("last", "Bash", {"command": "make"})
    assert leading(log, tmp_path) == {}
    summary = summary_of(log, tmp_path)
    assert {failure.kind for failure in summary.failures} == {
        "refusal",
        "cancelled",
        "declined",
        "no_match",
        "error",
    }
    assert (summary.deletions, summary.totals.repeated_errors) == ([], 0)
    assert findings(summary, None, None, 5).clear.startswith("Nothing here needs attention.")


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("mise run lint", "a.go:1:2: undefined: x"),
        ("bash check.sh", "error: no"),
        ("./check.sh | grep x; source env.sh", "error: no"),
        ("timeout 5 sh run.sh", "error: no"),
        ("git add a && git commit -m x", ""),
    ],
)
def test_a_task_that_fails_is_no_search_that_found_nothing(log, tmp_path, command, output):
    fail(log, "task", command, output)
    assert list(leading(log, tmp_path)) == ["ending"]


@pytest.mark.parametrize("command", ["mise run test", "sed -i s/a/b/ a.py", "echo 1 > a.py"])
def test_a_session_does_not_end_on_a_failure_that_work_follows(log, tmp_path, command):
    fail(log, "test", "pytest", "E   KeyError: 1")
    log.use("then", "Bash", {"command": command})
    assert leading(log, tmp_path) == {}


def test_a_verdict_that_names_no_error_is_not_the_same_error_again(log, tmp_path):
    for attempt in "ab":
        log.use(attempt, "Bash", {"command": "go test ./... | tail -2"}, "ok  \tshop\t1s\nFAIL", after=100)
    log.use("fix", "Edit", {"file_path": "a"})
    assert leading(log, tmp_path) == {}


def test_a_path_that_is_deleted_again_and_again_is_one_row(log, tmp_path):
    for attempt in "abc":
        log.use(attempt, "Bash", {"command": "rm notes.md"})
    (block,) = findings(summary_of(log, tmp_path), None, "/home/dev/shop", 5).leading
    assert [row.cells[:2] for row in block.rows] == [["3x", "notes.md"]]


def test_only_a_deletion_that_loses_something_leads(log, tmp_path):
    log.use("new", "Write", {"file_path": "scratch.py", "content": ""})
    log.use("old", "Edit", {"file_path": "edited.py"})
    log.use("rm", "Bash", {"command": "rm -r scratch.py edited.py back.py /tmp/a build/* docs/*.md"})
    log.use("back", "Write", {"file_path": "back.py", "content": ""})
    assert sorted(leading(log, tmp_path)["deletions"]) == ["docs/*.md", "edited.py"]
    deletions = summary_of(log, tmp_path).deletions
    assert [entry.target[15:] for entry in deletions if entry.pattern] == ["docs/*.md", "build/*"]


def test_a_session_that_ends_on_a_failure_says_so_until_something_else_is_done(log, tmp_path):
    fail(log, "test", "pytest", "E   KeyError: 1")
    log.use("look", "Bash", {"command": "cat a | head"})
    assert leading(log, tmp_path) == {"ending": ["E KeyError: 1"]}
    log.use("fix", "Edit", {"file_path": "a"})
    assert leading(log, tmp_path) == {}


def test_a_failure_costs_the_output_and_cache_reads_of_the_response_that_made_it(log, tmp_path):
    log.call("a", "Bash", {"command": "make"}, id="both", tokens=usage(0, 1000, read=50_000, written=9_000))
    log.call("b", "Bash", {"command": "ls"}, id="both", tokens=usage(0, 1000, read=50_000, written=9_000))
    log.result("a", "Exit code 2\nerror: no", error=True)
    log.result("b")
    assert summary_of(log, tmp_path).failures[0].cost_usd == 0.05  # half of 0.05 and 0.05


def test_a_large_result_is_paid_for_until_the_context_is_compacted(log, tmp_path):
    log.call("big", "Read", {"file_path": "a.log"}, tokens=usage(0, written=1_000))
    log.result("big", "x" * 80_000)
    log.say(tokens=usage(0, read=1_000, written=21_000), stop=None)
    for _ in range(3):
        log.say(tokens=usage(0, read=22_000), stop=None)
    log.add("system", subtype="compact_boundary")
    log.say(tokens=usage(0, written=30_000))
    (result,) = summary_of(log, tmp_path).large_results
    assert (result.responses, result.cost_usd) == (4, 0.31)  # 20,000 at 12.5, and three times at 1


def test_cost_by_kind_and_by_turn(log, tmp_path):
    log.say(tokens=usage(fresh=1_000, output=100))
    log.user("Delegate")
    log.call("task", "Task", {"prompt": "Look"}, tokens=usage(0, 100, read=10_000, written=2_000))
    child = log.child("a1")
    child.user("Look")
    child.say(tokens=usage(0, 200, written=4_000))
    child.save(tmp_path)
    log.result("task", after=5)
    summary = summary_of(log, tmp_path, content="full")
    assert summary.cost_by_kind == CostByKind(0.01, 0.075, 0.01, 0.02)
    assert [(t.index, t.prompt, t.spend.cost_usd) for t in summary.turns] == [
        (2, "Delegate", 0.1),
        (1, "Go", 0.015),
    ]
    assert "Delegate" not in str(msgspec.json.encode(summary_of(log, tmp_path)))


def test_estimated_output_commits_and_evidence_are_shown(log, tmp_path):
    log.say("word " * 800, tokens=usage(output=1), stop=None)
    command = {"command": "git commit -m x && gh pr create --fill && cat a"}
    log.use("ship", "Bash", command, "[main 1a2b3c4] x\nhttps://github.com/a/b/pull/7")
    log.use("read", "Read", {"file_path": "b"})
    log.save(tmp_path)
    view = view_of(report_of(tmp_path), 5, 5)
    figures = {figure.label: (figure.value, figure.detail) for figure in view.figures}
    assert figures["Tokens out"][0] == "at least 101" and figures["Tokens out"][1].startswith("about 1,")
    assert "1 commit, 1 pull request" in [table.lead for table in view.tables]
    tables = {table.key: [row.cells for row in table.rows] for table in view.tables}
    assert ["1a2b3c4", "commit", "inferred"] in tables["changes"]
    assert ["Files read", "2", "2", "1"] in tables["ledger"]


def test_calls_that_wait_together_are_one_wait(log, tmp_path):
    for name in "ab":
        log.call(name, "Edit", {"file_path": name}, id="both")
    log.result("a", after=300)
    log.result("b")
    (block,) = findings(summary_of(log, tmp_path), None, None, 5).leading
    assert [(row.cells[0], row.detail) for row in block.rows] == [("5m01s", "most likely for its approval")]


def test_sessions_are_listed_by_title_only_with_full_content(log, tmp_path):
    log.say()
    log.save(tmp_path)
    troubled(session="11111111-93f4-4a07-8d1e-2b7a40c5e913").save(tmp_path)
    for content, titles in ("full", ["Fix the cart", "Go"]), ("commands", []):
        rows = view_of(report_of(tmp_path, content=content), 5, 5).tables[0].rows
        assert sorted(it for row in rows for it in row.cells if it in ("Go", "Fix the cart")) == titles

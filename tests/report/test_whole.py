"""Reports of every recorded session agree with its spans, and with the schema."""

import json
import uuid
from datetime import timedelta
from importlib.resources import files

import jsonschema
import msgspec
import pytest

from otelbridge.report import page, page_data, summary
from otelbridge.report.ledger import ACTIONS
from otelbridge.report.model import schema
from tests.claude import START, Transcript
from tests.report.reports import page_of, report_of, troubled
from tests.support import FIXTURES, SAMPLE, replay

SCHEMA = json.loads((files("otelbridge.report") / "report.v1.schema.json").read_text())
FOLDERS = [SAMPLE, *sorted(path for path in FIXTURES.glob("*") if path.is_dir())]


def test_the_shipped_schema_is_fresh():
    fix = "run: python -m otelbridge.report.model > otelbridge/report/report.v1.schema.json"
    assert schema() == SCHEMA, fix


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_report_counts_what_replay_exports(folder):
    report, spans = report_of(folder), replay(folder)
    jsonschema.validate(json.loads(msgspec.json.encode(report)), SCHEMA)
    spend, totals = report.summary.spend, report.summary.totals

    def total(name):
        return sum(root.attributes.get(f"otelbridge.total.{name}", 0) for root in spans.of("session"))

    assert (
        spend.input_tokens,
        spend.output_tokens,
        spend.cache_read_tokens,
        spend.cache_write_tokens,
    ) == spans.tokens
    assert (spend.cost_usd or 0) == pytest.approx(total("cost.usd"), abs=1e-9)
    ours = (
        spend.calls,
        spend.incomplete_calls,
        totals.turns,
        totals.subagents,
        totals.tool_calls,
        totals.tool_errors,
    )
    assert ours == tuple(
        map(total, ("model_calls", "incomplete_calls", "turns", "agents", "tool_calls", "tool_errors"))
    )
    assert sum(msgspec.structs.astuple(report.summary.cost_by_kind)) == pytest.approx(
        spend.cost_usd or 0, abs=1e-6
    )
    assert report.summary.cost_by_kind.overhead_usd == pytest.approx(total("overhead_cost.usd"), abs=1e-6)
    assert sum(agent.spend.input_tokens for agent in report.summary.agents) == spend.input_tokens
    assert sum(model.calls for model in report.summary.models.values()) == spend.calls

    rows = [
        row for session in report.sessions for rows in msgspec.structs.astuple(session.ledger) for row in rows
    ]
    for action in ACTIONS:
        ids = [s.span_id.hex() for s in spans for effect in s.effects if effect.action == action]
        if action == "tool":
            ids = [span.span_id.hex() for span in spans.of("tool")]
        assert sorted(row.at.span_id for row in rows if row.action == action) == sorted(ids)
        assert report.summary.ledger_counts[action].entries == len(ids)


def test_a_background_process_has_its_later_end_in_the_ledger(tmp_path):
    log = Transcript()
    log.user("Build")
    arguments = {"command": "make all", "run_in_background": True}
    log.use(
        "start",
        "Bash",
        arguments,
        "Command running in background with ID: b1",
        outcome={"backgroundTaskId": "b1"},
    )
    log.say()
    words = 'Background command "x" failed with exit code 2'
    notice = f"<task-id>b1</task-id><status>failed</status><summary>{words}</summary>"
    log.user(f"<task-notification>{notice}</task-notification>", after=58)
    log.say()
    log.save(tmp_path)
    (process,) = report_of(tmp_path).sessions[0].ledger.processes
    assert (process.target, process.exit_code, process.duration_ms) == ("make", 2, 60_000)


def days(folder, count):
    for day in range(count):
        troubled(session=str(uuid.UUID(int=day + 1)), clock=START + timedelta(days=day)).save(folder)


def test_merged_lists_are_cut_and_their_totals_are_not(tmp_path, monkeypatch):
    monkeypatch.setattr(summary, "KEPT", 1)
    days(tmp_path, 12)
    report = report_of(tmp_path)
    whole = report.summary
    assert [entry.at.session_id for entry in whole.deletions] == [report.sessions[-1].id]
    assert (whole.ledger_counts["deleted"].entries, whole.ledger_counts["deleted"].distinct) == (12, 1)
    assert (whole.totals.cache_rebuilds, whole.totals.repeated_errors, len(whole.failures)) == (12, 12, 1)
    assert [tally.count for tally in whole.touched if tally.action == "read"] == [36]
    assert {session.summary.touched[0].count for session in report.sessions} == {3}


def data_in(html):
    parts = (part.partition('">') for part in html.split('<script type="application/json" id="data-')[1:])
    return {name: json.loads(rest.partition("</script>")[0]) for name, _, rest in parts}


def test_a_full_page_keeps_the_latest_sessions_waterfalls_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MAX_SPANS", 50)
    days(tmp_path, 4)
    data = data_in(page_of(tmp_path))
    assert list(data) == ["index", "view-0", "view-1", "view-2", "view-3", "trace-2", "trace-3"]
    assert "the latest 42 of 84 spans" in data["index"]["shortfall"]


def test_a_huge_session_keeps_its_latest_spans_with_their_parents(tmp_path, monkeypatch):
    monkeypatch.setattr(page_data, "MAX_SPANS", 6)
    days(tmp_path, 1)
    trace = data_in(page_of(tmp_path))["trace-0"]
    assert [span["kind"] for span in trace["spans"]].count("turn") == 2
    assert {span["parent"] for span in trace["spans"]} <= {"", *(span["id"] for span in trace["spans"])}
    assert (len(trace["spans"]), trace["omitted"]) == (6, 15)

"""A report's advice and estimates follow from the record."""

import uuid

import pytest

from otelbridge.report import summary as summaries
from otelbridge.report.model import ContextCost
from otelbridge.report.views import view_of
from tests.claude import Transcript, usage
from tests.report.reports import fail, report_of, troubled
from tests.report.test_ranking import PRICES


def view(folder, *logs):
    for log in logs:
        log.save(folder)
    return view_of(report_of(folder, prices=PRICES), 5, 5)


def finding(folder, log, key):
    (block,) = [block for block in view(folder, log).findings if block.key == key]
    return block


def begun(**fields):
    log = Transcript()
    log.user("Go", **fields)
    return log


def test_a_run_that_ended_on_a_failure_is_never_crowded_out(tmp_path, monkeypatch):
    monkeypatch.setattr(summaries, "KEPT", 1)
    failed = begun()
    fail(failed, "test", "pytest", "E   KeyError: 1")
    failed.say()
    both = view(tmp_path, failed, troubled(session=str(uuid.UUID(int=1))))
    assert both.findings[0].key == "ending" and "Nothing here" not in both.clear
    assert sorted(both.story[0].value.split(", ")) == ["1 completed", "1 ended on a failure"]


@pytest.mark.parametrize(
    ("mode", "tool", "advice"),
    [
        ("bypassPermissions", "Edit", "No person held that call up: look for a slow hook"),
        ("bypassPermissions", "Bash", "Run slow commands in the background, or give them a time limit."),
        ("default", "Edit", "If a call waited for your approval"),
    ],
)
def test_approval_is_blamed_only_where_it_could_be_asked(tmp_path, mode, tool, advice):
    log = begun(permissionMode=mode)
    log.use("slow", tool, {"file_path": "a", "command": "make"}, after=300)
    log.user("And now", permissionMode="plan")
    block = finding(tmp_path, log, "slow")
    assert block.advice.startswith(advice)
    assert ("approval" in block.lead) == (mode == "default")


@pytest.mark.parametrize(
    ("kept", "idle", "advice"),
    [("1h", 4000, "lasts an hour"), ("1h", 600, "no pause explains"), ("5m", 600, "five minutes")],
)
def test_a_pause_explains_a_miss_only_past_the_life_of_that_cache(tmp_path, kept, idle, advice):
    log = begun()
    log.say(tokens=usage(written=60_000) | {"cache_creation": {f"ephemeral_{kept}_input_tokens": 60_000}})
    log.user("Go on", after=idle)
    log.say(tokens=usage(written=61_000))
    block = finding(tmp_path, log, "rebuilds")
    assert advice in block.advice
    assert ("idle" in block.rows[0].cells[1]) == (advice != "no pause explains")


@pytest.mark.parametrize(
    ("error", "cause"), [("authentication_failed", "login had expired"), ("rate_limit", "usage limit")]
)
def test_a_stall_names_the_failure_before_it(tmp_path, error, cause):
    log = begun()
    log.use("make", "Bash", {"command": "make"})
    log.say("API Error", error=error, isApiErrorMessage=True)["message"]["model"] = "<synthetic>"
    log.user("Go on", after=7 * 3600)
    log.say()
    (row,) = finding(tmp_path, log, "stalls").rows
    assert row.cells[0] == "7h00m" and cause in row.cells[1]


def test_the_context_is_priced_by_what_filled_it(tmp_path):
    log = begun()
    log.call("read", "Read", {"file_path": "a"}, tokens=usage(0, 0, written=10_000))
    log.result("read", "x" * 16_000)
    log.say(tokens=usage(0, 0, read=10_000, written=50_000))
    log.user("Another task")
    for _ in range(100):
        log.say(tokens=usage(0, 0, read=60_000), stop="pause_turn")
    log.save(tmp_path)
    summary = report_of(tmp_path, prices=PRICES).summary
    # Each is written once at 12.5 and then read at 1: the start 101 times, and the others 100.
    assert summary.context_cost == ContextCost(1.135, 0.45, 5.175, 10_000)
    assert [(it.tokens, it.responses, it.cost_usd) for it in summary.large_results] == [(4_000, 101, 0.45)]
    (start,) = summary.fresh_starts
    assert (start.turn, start.tokens, start.responses) == (2, 50_000, 100)
    assert start.saving_usd == pytest.approx(5 - 0.115)  # less writing the start again
    assert "into turn 2" in finding(tmp_path, log, "history").rows[0].cells[1]


def test_the_likely_cost_stands_beside_the_recorded_one(tmp_path):
    log = begun()
    log.say("word " * 8_000, tokens=usage(1_000, output=1), stop=None)
    cost = view(tmp_path, log).figures[-1]
    spend = report_of(tmp_path, prices=PRICES).summary.spend
    assert (
        spend.missing_cost_usd == pytest.approx(spend.missing_output_tokens * 50e-6)
        and spend.missing_cost_usd
    )
    assert cost.value.startswith("at least $0.010")
    assert cost.detail.startswith(f"likely about ${spend.cost_usd + spend.missing_cost_usd:.2f}, estimated")


def test_a_missing_subagent_makes_totals_lower_bounds(tmp_path):
    log = begun()
    log.use("task", "Task", {"prompt": "Look"}, outcome={"agentId": "a1", "totalToolUseCount": 3})
    log.say()
    shown = view(tmp_path, log)
    bounded = [figure.label for figure in shown.figures if figure.value.startswith("at least")]
    assert bounded == ["Tool calls", "Model calls", "Tokens in", "Tokens out", "Cost"]
    assert "1 sub-agent is missing" in shown.clear and "Nothing here" not in shown.clear

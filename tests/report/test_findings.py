"""Each finding, against numbers worked out by hand."""

from datetime import timedelta

import pytest

from otelbridge.report.findings import findings
from otelbridge.spans.prices import Prices, Rates
from tests.claude import START, Transcript, usage
from tests.report.reports import fail, report_of, troubled

PRICES = Prices({"claude-*": Rates(input=10, output=50, cache_read=1, cache_write=12.5, cache_write_1h=20)})


def summary_of(tmp_path, *logs, **options):
    for log in logs:
        log.save(tmp_path)
    return report_of(tmp_path, **options).summary


def responses(*usages, **settings):
    log = Transcript(**settings)
    for tokens in usages:
        log.user("Go")
        log.say(tokens=tokens)
    return log


def compact(log, before):
    log.add("system", subtype="compact_boundary", compactMetadata={"trigger": "auto", "preTokens": before})


def test_failures_group_across_paths_and_lines_and_sum_their_time(tmp_path):
    repeated, single = summary_of(tmp_path, troubled()).failures
    assert (repeated.count, repeated.duration_ms, repeated.sources) == (3, 90_000, ["Bash pytest"])
    assert repeated.line == "/tmp/2/cart.py:9: KeyError: 'price'"
    assert repeated.at.time - repeated.first_time == timedelta(seconds=56)
    assert (single.count, single.command) == (1, "npm test")


def test_denials_group_by_tool_whatever_the_person_said(tmp_path):
    log = Transcript()
    log.user("Go")
    stock = "The user doesn't want to proceed with this tool use. The tool use was rejected. The user said: "
    for words in ("not that", "use tabs"):
        log.use(words, "Edit", {"file_path": "/a"}, stock + words, error=True, after=30)
    summary = summary_of(tmp_path, log)
    (denied,) = summary.failures
    assert (denied.count, denied.error_type, denied.fingerprint) == (2, "denied", None)
    assert (summary.time.held_ms, summary.time.tool_ms) == (60_000, 0)


def test_an_error_recurs_only_across_sessions(tmp_path):
    troubled().save(tmp_path)
    assert report_of(tmp_path).recurring_errors == []
    later = Transcript("11111111-93f4-4a07-8d1e-2b7a40c5e913", clock=START + timedelta(days=1))
    later.user("Again")
    fail(later, "again", "make check", "/srv/cart.py:70: KeyError: 'price'", after=5)
    later.save(tmp_path)
    report = report_of(tmp_path)
    (error,) = report.recurring_errors
    assert (error.count, error.duration_ms, error.sources) == (4, 95_000, ["Bash pytest", "Bash make"])
    assert error.session_ids == [session.id for session in report.sessions]
    assert error.last.command == "make check"


def test_a_rebuild_costs_the_difference_from_a_cache_read(tmp_path):
    summary = summary_of(tmp_path, troubled(), prices=PRICES)
    (rebuild,) = summary.cache_rebuilds
    assert (rebuild.tokens, rebuild.idle_ms, rebuild.model_changed) == (60_000, 3_600_000, False)
    assert rebuild.extra_cost_usd == summary.totals.rebuild_cost_usd == 0.69  # 60,000 at 12.5 - 1


@pytest.mark.parametrize(
    ("after", "lost", "extra"),
    [
        (usage(read=50_000, written=9_000), None, None),  # growth
        (usage(read=45_500, written=9_000), None, None),  # under a tenth
        (usage(read=20_000, fresh=0), None, None),  # a shorter prompt, all from the cache
        (usage(read=10_000, written=45_000), 40_000, 0.46),
        (usage(written=30_000, fresh=0), 30_000, 0.345),  # no more is lost than is sent
        (usage(fresh=52_000), 50_000, 0.45),  # where caches are not written for a fee
        (usage(written=50_000) | {"cache_creation": {"ephemeral_1h_input_tokens": 50_000}}, 50_000, 0.95),
    ],
)
def test_what_counts_as_a_rebuild(tmp_path, after, lost, extra):
    summary = summary_of(tmp_path, responses(usage(read=40_000, written=10_000), after), prices=PRICES)
    assert [(r.tokens, r.extra_cost_usd) for r in summary.cache_rebuilds] == ([(lost, extra)] if lost else [])


def test_a_small_or_unused_cache_is_never_rebuilt(tmp_path):
    log = responses(usage(read=4_000), usage(fresh=90_000), usage(fresh=91_000))
    assert summary_of(tmp_path, log).cache_rebuilds == []


def test_a_rebuild_at_an_unknown_price_has_no_cost(tmp_path):
    summary = summary_of(tmp_path, responses(usage(read=50_000), usage(written=50_000), model="house-model"))
    assert (summary.totals.unpriced_rebuilds, summary.totals.rebuild_cost_usd) == (1, None)
    assert findings(summary, None, None, 5).details[0].lead.endswith("at no known price")


def test_sub_agents_of_one_name_have_a_cache_each(tmp_path):
    log = responses(usage(read=90_000))
    children = [log.child(name) for name in ("a1", "a2")]
    for child, size in zip(children, (50_000, 20_000), strict=True):
        child.user("Look")
        child.say(tokens=usage(written=size), stop=None)
        child.say(tokens=usage(read=size))
    log.user("More", after=60)
    log.say(tokens=usage(read=90_000))
    summary = summary_of(tmp_path, log, *children)
    assert summary.cache_rebuilds == []
    assert [(g.at.agent_id, g.peak_tokens) for g in summary.context] == [
        ("", 90_010),
        ("a1", 50_010),
        ("a2", 20_010),
    ]
    assert [(a.subagent, a.runs, a.spend.calls) for a in summary.agents] == [(False, 1, 2), (True, 2, 4)]


def test_a_compaction_is_no_rebuild(tmp_path):
    log = responses(usage(written=20_000), usage(read=20_000, written=130_000))
    log.user("More")
    compact(log, 155_000)
    log.say(tokens=usage(written=30_000))
    summary = summary_of(tmp_path, log)
    assert summary.cache_rebuilds == []
    assert [(c.trigger, c.tokens_before, c.tokens_after) for c in summary.compactions] == [
        ("auto", 155_000, 30_010)
    ]
    assert [(g.first_tokens, g.peak_tokens, g.last_tokens) for g in summary.context] == [
        (20_010, 150_010, 30_010)
    ]


def test_what_may_be_hidden_is_said(tmp_path):
    log = Transcript()
    log.user("Go")
    log.use("script", "Bash", {"command": "./clean.sh"})
    log.use("fetch", "WebFetch", {"url": "https://a.test"}, "Request failed", error=True)
    _, (block,), clear = findings(summary_of(tmp_path, log), None, None, 5)
    assert clear.endswith("1 command may have changed files unseen.")
    assert block.rows[0].cells[1] == "WebFetch failed" and "--content full" in block.notes[0]
    (block,) = findings(summary_of(tmp_path, content="full"), None, None, 5).details
    assert (block.rows[0].cells[1], block.notes) == ("Request failed", [])


def test_files_read_again_cost_all_but_their_first_reading(tmp_path):
    (reread,) = summary_of(tmp_path, troubled()).rereads
    assert (reread.path, reread.reads, reread.tokens, reread.repeat_tokens) == (
        "/home/dev/shop/cart.py",
        3,
        600,
        500,
    )


@pytest.mark.parametrize("content", ["none", "commands", "full"])
def test_counts_are_the_same_at_every_content_level(tmp_path, content):
    summary = summary_of(tmp_path, troubled(), content=content)
    assert (summary.totals.commands, summary.totals.incomplete_commands) == (5, 4)
    assert [failure.count for failure in summary.failures] == [3, 1]
    assert [entry.target for entry in summary.deletions] == ["/home/dev/shop/old.py"]

"""A report in words and tables, the same for the terminal and the page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from otelbridge.report.blocks import Figure, View, at_least, cost_of, joined, lasting, one_line, relative
from otelbridge.report.findings import findings
from otelbridge.report.model import Report, SessionReport, Summary
from otelbridge.report.tables import cached_share, is_timed, project_of, sessions_table, tables_of
from otelbridge.report.wording import OUTCOME_OF_SESSION
from otelbridge.words import counted, dollars

_FILES_NAMED = 2
_PHASES = {"active": "may still be running", "stale": "stopped without finishing"}


def view_of(report: Report, limit: int, sessions_limit: int) -> View:
    """Each finding has at most `limit` rows, and each table twice that."""
    sessions, summary = report.sessions, report.summary
    if len(sessions) == 1:
        view = session_view(sessions[0], summary, limit)
    else:
        blocks, details, clear = findings(summary, report.recurring_errors, None, limit)
        facts = [joined(*sorted({session.agent for session in sessions}))]
        if repositories := set(map(project_of, sessions)) - {""}:
            facts.append(counted(len(repositories), "project"))
        timed = (session.at for session in sessions if is_timed(session.summary))
        start = min(timed, key=lambda at: at.time, default=None)
        tables = [
            sessions_table(sessions, sessions_limit),
            *tables_of(summary, None, 2 * limit, several=True),
        ]
        title = counted(len(sessions), "session")
        story, notes = [_outcomes(sessions), _changed(summary)], list(_notes(summary))
        view = View(title, facts, start, story, _figures(summary), blocks, clear, details, tables, notes)
        view.gaps += _gaps(summary)
        view.notes.append("Times are summed over the sessions, which may overlap.")
    if report.skipped_records:
        view.gaps.append(f"{counted(report.skipped_records, 'damaged or unknown record')} had to be skipped.")
    if report.unread_inputs:
        view.gaps.append(
            f"This report lacks {counted(report.unread_inputs, 'input')} that could not be read."
        )
    return view


def session_view(session: SessionReport, summary: Summary, limit: int) -> View:
    blocks, details, clear = findings(summary, None, session.folder, limit)
    facts = session.folder, session.branch and f"on {session.branch}", _PHASES.get(session.phase)
    said = {"Asked": session.prompt, "Answered": session.reply}
    return View(
        f"{session.agent} session {session.id}",
        list(filter(None, facts)),
        session.at if is_timed(summary) else None,
        [
            *(Figure(label, one_line(text)) for label, text in said.items() if text),
            Figure("Outcome", _outcome(session)),
            _changed(summary, session.folder),
        ],
        _figures(summary),
        blocks,
        clear,
        details,
        tables_of(summary, session.folder, 2 * limit),
        [*_notes(summary), f"In a backend, this session is trace {session.trace_id}."],
        list(_gaps(summary)),
    )


def _outcome(session: SessionReport) -> str:
    if session.summary.totals.failed_endings and session.outcome not in ("failed", "limit"):
        return "Ended on a failure"
    return OUTCOME_OF_SESSION.get(session.outcome or "", "Not recorded")


def _outcomes(sessions: list[SessionReport]) -> Figure:
    counts = Counter(map(_outcome, sessions)).most_common()
    return Figure("Outcome", joined(*(f"{count:,} {outcome.lower()}" for outcome, count in counts)))


def _changed(summary: Summary, folder: str | None = None) -> Figure:
    totals, counts = summary.totals, summary.ledger_counts
    parts = joined(
        f"+{totals.lines_added:,} -{totals.lines_removed:,} lines"
        * bool(totals.lines_added + totals.lines_removed),
        *(
            f"{counted(counts[action].distinct, 'file')} {action}"
            for action in ("written", "deleted")
            if counts[action].distinct
        ),
        counted(totals.commits, "commit") if totals.commits else "",
        counted(totals.pull_requests, "pull request") if totals.pull_requests else "",
    )
    written = [relative(it.target, folder) for it in summary.touched if it.action == "written" and folder]
    most = "wrote " * bool(written) + joined(*written[:_FILES_NAMED], "..." * (len(written) > _FILES_NAMED))
    return Figure(
        "Changed", at_least(totals.missing_subagents) + parts if parts else "Nothing on record", most
    )


def _figures(summary: Summary) -> list[Figure]:
    totals, spend, time = summary.totals, summary.spend, summary.time

    def some(count: int, noun: str) -> str:
        return counted(count, noun) if count else ""

    floor, has_usage = at_least(spend.incomplete_calls), spend.input_tokens or spend.output_tokens
    lacking = at_least(totals.missing_subagents)
    troubles = (f"{count:,} {what}" for count, what in _troubles(summary) if count)
    figures = [
        Figure("Wall time", lasting(time.wall_ms), f"{lasting(time.model_ms + time.tool_ms)} in calls")
        if is_timed(summary)
        else Figure("Wall time", "unknown", "the times shown are stand-ins"),
        Figure(
            "Turns",
            f"{totals.turns:,}",
            joined(some(totals.subagents, "sub-agent"), some(totals.interrupts, "interrupt")),
        ),
        Figure("Tool calls", f"{lacking}{totals.tool_calls:,}", joined(*troubles)),
        Figure("Model calls", f"{lacking}{spend.calls:,}", some(totals.failed_requests, "failed request")),
    ]
    if not has_usage:
        return [*figures, Figure("Tokens", "unknown", "no usage recorded")]
    priced = "no known price" if spend.cost_usd is None else "estimated at list prices"
    if spend.missing_cost_usd:
        priced = f"likely about {dollars((spend.cost_usd or 0) + spend.missing_cost_usd)}, {priced}"
    estimate = f"about {spend.output_tokens + spend.missing_output_tokens:,}, estimated"
    overhead = summary.cost_by_kind.overhead_usd
    return [
        *figures,
        Figure("Tokens in", f"{floor}{spend.input_tokens:,}", f"{cached_share(spend)} from the cache"),
        Figure(
            "Tokens out", f"{floor}{spend.output_tokens:,}", estimate if spend.missing_output_tokens else ""
        ),
        Figure(
            "Cost", cost_of(spend), joined(priced, f"{dollars(overhead)} of it overhead" if overhead else "")
        ),
    ]


def _troubles(summary: Summary) -> tuple[tuple[int, str], ...]:
    return (summary.totals.tool_errors, "failed"), (summary.totals.unfinished_calls, "unfinished")


def _notes(summary: Summary) -> Iterator[str]:
    spend = summary.spend
    if spend.cost_usd is not None:
        yield "Costs are estimates at list prices, or at your own where given; not a bill."
    if (incomplete := spend.incomplete_calls - summary.totals.missing_subagents) > 0:
        yield f"Usage is missing or incomplete for {incomplete:,} of {counted(spend.calls, 'model call')}."
    if spend.missing_cost_usd:
        yield "The likely cost adds an estimate of the output whose recorded count is a placeholder."
    if summary.cost_by_kind.overhead_usd and summary.cost_by_kind.overhead_usd == spend.cost_usd:
        yield "No response has a listed price, so the agent's own figure is all shown as overhead."


def _gaps(summary: Summary) -> Iterator[str]:
    if unpriced := [
        name for name, used in summary.models.items() if used.input_tokens and used.cost_usd is None
    ]:
        yield f"No price is known for {joined(*unpriced[:5])}; --prices FILE supplies your own."

"""The answers of `sessions`, `usage` and `blame`, for a person."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import pairwise, takewhile
from operator import eq

from otelbridge.cli.tables import Column, can_print, print_table
from otelbridge.cli.terminal import say
from otelbridge.history.answers import BlameRow, SessionRow, UsageRow
from otelbridge.history.rows import Summary
from otelbridge.words import counted, duration

_SHORTEST_ID, _BAR_WIDTH = 8, 20
_WITHOUT = {"subagent": "(main agent)", "skill": "(no skill)"}
_EIGHTHS = " ▏▎▍▌▋▊▉█"


def short_ids(ids: Iterable[str]) -> dict[str, str]:
    """The shortest start of each that no other has."""
    lengths = dict.fromkeys(sorted(ids), _SHORTEST_ID)
    for first, second in pairwise(list(lengths)):
        if first[:_SHORTEST_ID] == second[:_SHORTEST_ID]:
            lengths[second] = len(list(takewhile(bool, map(eq, first, second)))) + 2
            lengths[first] = max(lengths[first], lengths[second])
    return {id: id[: length + 8 * id.startswith("session-")] for id, length in lengths.items()}


def draw_sessions(rows: Sequence[SessionRow], found: int, short: Mapping[str, str]) -> None:
    times = [duration(round((row.end - row.start).total_seconds() * 1e9)) for row in rows]
    columns = [
        Column("Session", [short[row.id] + "*" * row.kept for row in rows], colour="cyan"),
        Column("Started", [_local(row.start) for row in rows]),
        Column("Time", times, is_number=True, dispensable=3),
        *_cost_columns(rows),
        Column("Failed", [str(row.failures or "") for row in rows], True, dispensable=2, colour="red"),
        Column("Outcome", [row.outcome for row in rows], dispensable=4),
        Column("Agent", [row.agent for row in rows], dispensable=5),
        Column("Model", [_models(row.models) for row in rows], dispensable=6),
        Column("Project", [row.project[-24:] for row in rows], dispensable=1),
        Column("Title", list(map(_title, rows)), is_elastic=True),
    ]
    if any(row.match not in ("", row.title) for row in rows):
        columns.append(
            Column("Match", [row.match * (row.match != row.title) for row in rows], is_elastic=True)
        )
    print_table(columns)
    _explain_costs(rows)
    _conclude(rows, found, "session")
    if row := next((row for row in rows if not row.kept), None):
        say(f"Next: otelbridge show {short[row.id]}, or report or replay with that id")
        if row.resume:
            say(f"To go on with it{f', in {row.folder}' * bool(row.folder)}: {row.resume}")


def draw_usage(
    rows: Sequence[UsageRow], by: str, sessions: Mapping[str, Summary], short: Mapping[str, str]
) -> None:
    def tokens(title: str, field: str, dispensable: int = 0) -> Column:
        counts = [getattr(row, field) for row in rows]
        return Column(title, [f"{it:,}" for it in (*counts, sum(counts))], True, dispensable=dispensable)

    costs = [row.cost_usd for row in rows if row.cost_usd is not None]
    total = UsageRow(key="Total", cost_usd=sum(costs) if costs else None)
    total.is_lower_bound = any(row.is_lower_bound for row in rows)
    if any(row.likely_cost_usd for row in rows):
        total.likely_cost_usd = sum(row.likely_cost_usd or row.cost_usd or 0 for row in rows)
    shown = [sessions[row.key] for row in rows] if by == "session" else []
    keys = [f"{short[it.id]}{'*' if it.kept else ' '} {_title(it)}" for it in shown]
    keys = keys or [row.key or _WITHOUT.get(by, "(unknown)") for row in rows]
    sizes = [row.cost_usd or 0 if costs else row.input_tokens + row.output_tokens for row in rows]
    largest = max(sizes) or 1
    print_table(
        [
            Column(
                "Week of" if by == "week" else by.title(), [*keys, total.key], is_elastic=True, narrowest=40
            ),
            tokens("Tokens in", "input_tokens"),
            tokens("Cache read", "cache_read_tokens", 2),
            tokens("Cache write", "cache_write_tokens", 3),
            tokens("Tokens out", "output_tokens"),
            *_cost_columns([*rows, total]),
            Column("", [*(_bar(size / largest) for size in sizes), ""], dispensable=1, colour="cyan"),
        ],
        bold_last=True,
    )
    _explain_costs(rows)
    _explain_kept(shown)


def draw_blame(rows: Sequence[BlameRow], found: int, short: Mapping[str, str]) -> None:
    print_table(
        [
            Column("Time", [_local(row.time) for row in rows]),
            Column("Session", [short[row.session_id] + "*" * row.kept for row in rows], colour="cyan"),
            Column("Span", [row.span_id for row in rows], dispensable=2),
            Column("Action", [row.action for row in rows]),
            Column("Evidence", [row.evidence for row in rows], dispensable=1),
            Column("Target", [row.target for row in rows], is_elastic=True, keeps_end=True),
            Column("With", [row.command or row.tool for row in rows], is_elastic=True),
        ]
    )
    _conclude(rows, found, "row")
    if row := next((row for row in reversed(rows) if not row.kept), None):
        say(f"Next: otelbridge show {short[row.session_id]} --span {row.span_id}")


def _conclude(rows: Sequence[SessionRow | BlameRow], found: int, noun: str) -> None:
    _explain_kept(rows)
    if found > len(rows):
        say(f"{len(rows):,} of {counted(found, noun)}; --limit 0 shows all.")


def _models(models: Sequence[str]) -> str:
    return "".join(models[:1])[-28:] + f" +{len(models) - 1}" * (len(models) > 1)


def _title(session: SessionRow | Summary) -> str:
    return session.title or (f"(on {session.branch})" if session.branch else "(untitled)")


def _explain_kept(rows: Sequence[SessionRow | BlameRow | Summary]) -> None:
    if any(row.kept for row in rows):
        say("* Kept without its transcript.")


def _explain_costs(rows: Sequence[SessionRow | UsageRow]) -> None:
    floor = " + means at least: some usage or price is missing." * any(row.is_lower_bound for row in rows)
    say(f"Costs are estimates at list prices.{floor}")
    if any(row.likely_cost_usd for row in rows):
        say(
            "Likely is an estimate: where an output count is a placeholder, it goes by the response's length."
        )


def _cost_columns(rows: Sequence[SessionRow | UsageRow]) -> list[Column]:
    digits = 2 if any((row.cost_usd or 0) >= 1 for row in rows) else 4
    costs = [
        "- " if row.cost_usd is None else f"${row.cost_usd:,.{digits}f}{'+' if row.is_lower_bound else ' '}"
        for row in rows
    ]
    likely = [f"~${row.likely_cost_usd:,.{digits}f}" if row.likely_cost_usd else "" for row in rows]
    return [
        Column("Cost", costs, is_number=True),
        *[Column("Likely", likely, True, dispensable=1)] * any(likely),
    ]


def _local(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def _bar(share: float) -> str:
    whole, eighths = divmod(round(share * _BAR_WIDTH * 8), 8)
    return (_EIGHTHS[8] * whole + _EIGHTHS[eighths]).rstrip() if can_print(_EIGHTHS) else "#" * whole

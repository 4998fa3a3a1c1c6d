"""A report's tables: where the money and the time went, and what was touched."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import structs

from otelbridge.effects.paths import base_name
from otelbridge.report.blocks import Block, Column, Row, command_line, cost_of, lasting, one_line, relative
from otelbridge.report.model import Action, Place, SessionReport, Spend, Summary
from otelbridge.words import counted, dollars

LEDGER_TITLES: dict[Action, str] = {
    "written": "Files written",
    "deleted": "Files deleted",
    "read": "Files read",
    "port": "Ports opened",
    "connection": "Connections",
    "process": "Processes",
    "tool": "Tool invocations",
}
_CARRIED = 3
_SPEND = [Column("Calls"), Column("Input"), Column("Cached", optional=True), Column("Output"), Column("Cost")]


def is_timed(summary: Summary) -> bool:
    return 2 * summary.time.estimated_spans < summary.totals.spans


def tables_of(summary: Summary, folder: str | None, limit: int, *, several: bool = False) -> list[Block]:
    tables = [
        *(table(summary) for table in (_turns, _models, _agents, _time, _tools, _changes)),
        _rereads(summary, folder),
    ]
    for table in tables:
        if table.key != "time":
            table.total = max(table.total, len(table.rows))
            del table.rows[limit:]
    tables = [
        _kinds(summary),
        _filling(summary, folder, several),
        *tables,
        *_ledger(summary, folder, limit // 2),
    ]
    for table in tables:
        if several and table.rows and all(row.at for row in table.rows):
            if table.key.startswith("touched-"):  # such a row counts many sessions, and names the last
                table.columns.insert(-1, Column("Its session", "session", optional=True))
            else:
                table.columns.insert(1, Column("Session", "session"))
    return [table for table in tables if table.rows]


def cached_share(spend: Spend) -> str:
    # Rounded down: 100% would say that nothing was paid in full.
    return f"{spend.cache_read_tokens * 100 // spend.input_tokens}%" if spend.input_tokens else "-"


def _spend_row(name: str, spend: Spend, whole: Spend) -> Row:
    floor = "+" if spend.incomplete_calls else ""
    tokens = [f"{spend.input_tokens:,}{floor}", cached_share(spend), f"{spend.output_tokens:,}{floor}"]
    share = (spend.cost_usd or 0) / whole.cost_usd if whole.cost_usd else None
    return Row([name, f"{spend.calls:,}", *tokens, cost_of(spend)], share=share)


def _kinds(summary: Summary) -> Block:
    kinds, whole = summary.cost_by_kind, summary.spend.cost_usd
    parts = {
        "Fresh input": kinds.input_usd,
        "Cache writes": kinds.cache_write_usd,
        "Cache reads": kinds.cache_read_usd,
        "Output": kinds.output_usd,
        "Overhead": kinds.overhead_usd,
        "Searches and other fees": kinds.other_usd,
    }
    rows = [
        Row([name, dollars(part), f"{part / whole:.0%}"], share=part / whole)
        for name, part in parts.items()
        if whole and part >= 0.00005
    ]
    notes = []
    if kinds.overhead_usd:
        notes.append(
            "Overhead is in the agent's own total and in no recorded response: titles, compactions, "
            "and whatever an incomplete count left out."
        )
    return Block(
        "kinds",
        "Cost by kind",
        "",
        rows,
        [Column("Kind", "name"), Column("Cost"), Column("Share")],
        notes=notes,
    )


def _filling(summary: Summary, folder: str | None, several: bool) -> Block:
    cost = summary.context_cost
    size = "" if several or not cost.start_tokens else f", {cost.start_tokens:,} tokens"
    parts = {
        f"Its start: instructions, tools and first prompt{size}": cost.start_usd,
        "Tools' results": cost.results_usd,
        "Later prompts, replies and calls": cost.other_usd,
    }
    whole = sum(parts.values())
    rows = [
        Row([name, f"~{dollars(part)}", f"{part / whole:.0%}"], share=part / whole)
        for name, part in parts.items()
        if part >= 0.00005
    ]

    def where(at: Place) -> str:
        return f" of session {short_id(at.session_id)}" if several else ""

    notes = [
        f"~{dollars(it.cost_usd)} for a result of {it.source}{where(it.at)}, {it.tokens:,} tokens in "
        f"{counted(it.responses, 'request')}: {command_line(relative(it.subject or '', folder))}".rstrip(": ")
        for it in summary.large_results[:_CARRIED]
        if it.cost_usd
    ]
    notes += (
        f"A new session at turn {it.turn}{where(it.at)} would have saved up to {dollars(it.saving_usd)}."
        for it in summary.fresh_starts[:1]
    )
    columns = [Column("", "name"), Column("Cost"), Column("Share")]
    return Block(
        "filling", "What filled the context", "every request pays for it", rows, columns, notes=notes
    )


def _turns(summary: Summary) -> Block:
    dearest = max((turn.spend.cost_usd or 0 for turn in summary.turns), default=0)
    rows = [
        Row(
            [
                one_line(f"{turn.index or 'Wakeup'}{f': {turn.prompt}' if turn.prompt else ''}"),
                lasting(turn.duration_ms),
                f"{turn.spend.calls:,}",
                f"{turn.tool_calls:,}",
                cost_of(turn.spend),
            ],
            turn.at,
            share=(turn.spend.cost_usd or 0) / dearest,
        )
        for turn in summary.turns
        if dearest and len(summary.turns) > 1
    ]
    columns = [
        Column("Turn", "words"),
        Column("Time"),
        Column("Calls"),
        Column("Tools", optional=True),
        Column("Cost"),
        Column("Began", "time"),
        Column("Span", "span", optional=True),
    ]
    return Block(
        "turns",
        "Cost by turn",
        "dearest first, with its sub-agents",
        rows,
        columns,
        summary.totals.turns * bool(rows),
    )


def _changes(summary: Summary) -> Block:
    rows = [Row([c.target, c.kind.replace("_", " "), c.evidence], c.at) for c in summary.changes]
    columns = [Column("", "name"), Column("Kind", "text"), Column("Evidence", "text"), Column("Time", "time")]
    columns.append(Column("Span", "span", optional=True))
    totals = summary.totals
    lead = f"{counted(totals.commits, 'commit')}, {counted(totals.pull_requests, 'pull request')}"
    return Block("changes", "Commits and pull requests", lead, rows, columns)


def _models(summary: Summary) -> Block:
    rows = [_spend_row(name, spend, summary.spend) for name, spend in summary.models.items()]
    notes = ["+ means at least."] if summary.spend.incomplete_calls else []
    return Block("models", "Cost by model", "", rows, [Column("Model", "name"), *_SPEND], notes=notes)


def _agents(summary: Summary) -> Block:
    rows = [
        _spend_row(
            f"{agent.name} ({counted(agent.runs, 'run') if agent.subagent else 'main'})",
            agent.spend,
            summary.spend,
        )
        for agent in summary.agents
        if len(summary.agents) > 1 and summary.spend.calls
    ]
    return Block("agents", "Cost by agent", "each one's own calls", rows, [Column("Agent", "name"), *_SPEND])


def _time(summary: Summary) -> Block:
    time = summary.time
    parts = {
        "Models responding": time.model_ms,
        "Tools running": time.tool_ms,
        "Waiting for a person, in a turn": time.person_ms,
        "Approval or queueing before a tool ran": time.held_ms,
        "Waiting for the next prompt": time.between_turns_ms,
        "Other, or not recorded": time.other_ms,
    }
    rows = [
        Row([name, lasting(part), f"{part / time.wall_ms:.0%}"], share=part / time.wall_ms)
        for name, part in parts.items()
        if part and is_timed(summary)
    ]
    notes = []
    if calls := time.calls_including_approval:
        notes.append(
            f"Tool time includes any wait for approval: {calls:,} of "
            f"{counted(summary.totals.tool_calls, 'call')} did not record the two apart."
        )
    if time.model_sum_ms + time.tool_sum_ms > time.model_ms + time.tool_ms + 1000:
        notes.append(
            "Some work ran in parallel and counts once here. Call by call, models took "
            f"{lasting(time.model_sum_ms)} and tools {lasting(time.tool_sum_ms)}."
        )
    if time.estimated_spans:
        notes.append(f"Times are stand-ins for {counted(time.estimated_spans, 'span')} that recorded none.")
    columns = [Column("", "name"), Column("Time"), Column("Share")]
    return Block("time", "Where the time went", lasting(time.wall_ms), rows, columns, notes=notes)


def _tools(summary: Summary) -> Block:
    longest = max((use.run_ms for use in summary.tools.values()), default=0)
    rows = [
        Row(
            [name, f"{use.calls:,}", f"{use.errors or '':}", lasting(use.run_ms), f"~{use.result_tokens:,}"],
            share=use.run_ms / longest if longest else None,
        )
        for name, use in summary.tools.items()
    ]
    columns = [Column("Tool", "name"), *map(Column, ("Calls", "Failed", "Time", "Result tokens"))]
    return Block("tools", "Tools", "time summed call by call, without sub-agents' work", rows, columns)


def _rereads(summary: Summary, folder: str | None) -> Block:
    rows = [
        Row([relative(r.path, folder), f"{r.reads:,}", f"{r.writes:,}", f"~{r.repeat_tokens:,}"], r.at)
        for r in summary.rereads
    ]
    columns = [Column("File", "name"), *map(Column, ("Reads", "Writes", "Tokens after the first"))]
    columns.append(Column("Span", "span", optional=True))
    lead = "three times or more in a session, whole or in part"
    return Block("rereads", "Files read again and again", lead, rows, columns, summary.totals.reread_files)


def _ledger(summary: Summary, folder: str | None, limit: int) -> Iterator[Block]:
    counts, totals = summary.ledger_counts, summary.totals
    rows = [
        Row([title, *(f"{count:,}" for count in structs.astuple(counts[action]))])
        for action, title in LEDGER_TITLES.items()
    ]
    notes = []
    if totals.incomplete_commands:
        notes.append(
            f"{totals.incomplete_commands:,} of {counted(totals.commands, 'command')} may have changed "
            "files unseen: a script or test runner can do anything."
        )
    elif totals.commands:
        notes.append("Every command shows the files that it changed.")
    yield Block(
        "ledger",
        "Ledger",
        "",
        rows,
        [Column("", "name"), *map(Column, ("Rows", "Distinct", "Inferred"))],
        notes=notes,
    )
    place = [Column("Agent", "agent", True), Column("Last", "time"), Column("Span", "span", True)]
    for action, title in LEDGER_TITLES.items():
        if action not in ("tool", "deleted"):  # those have a block of their own
            rows = [
                Row(
                    [
                        relative(tally.target, folder) + " (a pattern)" * tally.pattern,
                        f"{tally.count:,}",
                        tally.evidence,
                    ],
                    tally.at,
                )
                for tally in [tally for tally in summary.touched if tally.action == action][:limit]
            ]
            columns = [Column("", "name"), Column("Times"), Column("Evidence", "text"), *place]
            yield Block(f"touched-{action}", title, "", rows, columns, counts[action].distinct)


def sessions_table(sessions: list[SessionReport], limit: int) -> Block:
    has_titles = any(session.title for session in sessions)

    def row(session: SessionReport) -> Row:
        summary = session.summary
        totals = summary.totals
        counts = totals.turns, totals.tool_calls, totals.tool_errors, totals.risks
        wall = lasting(summary.time.wall_ms) if is_timed(summary) else "unknown"
        names = [
            short_id(session.id),
            session.agent,
            project_of(session),
            *[session.title or ""] * has_titles,
        ]
        order: list[float | str] = [session.at.time.timestamp(), *names, summary.time.wall_ms, *counts]
        cells = [*names, wall, *(f"{count:,}" for count in counts), cost_of(summary.spend)]
        return Row(cells, session.at, order=[*order, summary.spend.cost_usd or 0])

    columns = [
        Column("Started", "time"),
        Column("Session", "text"),
        Column("Agent", "text", optional=True),
        Column("Project", "text" if has_titles else "name", optional=has_titles),
        *[Column("Title", "words")] * has_titles,
        Column("Time"),
        Column("Turns", optional=True),
        Column("Tools", optional=True),
        Column("Failed"),
        Column("Risks", optional=True),
        Column("Cost"),
    ]
    latest = sorted(sessions, key=lambda session: session.at.time, reverse=True)[:limit]
    return Block("sessions", "Sessions", "latest first", list(map(row, latest)), columns, len(sessions))


def project_of(session: SessionReport) -> str:
    return session.project or base_name(session.repository or "")


def placed_cells(at: Place, time: str) -> dict[str, str]:
    """By the kind of their columns."""
    return {"time": time, "agent": at.agent, "span": at.span_id, "session": short_id(at.session_id)}


def short_id(session_id: str) -> str:
    """Enough to find the file by. Ids that begin with a time differ only after their first eight letters."""
    return session_id[:13]

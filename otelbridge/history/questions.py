"""`sessions` and `usage`, over the sessions that a command has chosen."""

from __future__ import annotations

import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cache
from operator import attrgetter
from typing import Literal

from otelbridge.history.answers import SessionRow, UsageRow, moment
from otelbridge.history.pricing import Pricing
from otelbridge.history.projects import ProjectNames
from otelbridge.history.rows import Charge, Summary, Tally
from otelbridge.history.search import Search
from otelbridge.history.store import Store

Grouping = Literal[
    "day", "week", "month", "project", "branch", "model", "agent", "subagent", "skill", "session"
]
Order = Literal["start", "cost", "time", "failures"]

_PERIODS: dict[str, Callable[[date], str]] = {
    "day": date.isoformat,
    "week": lambda day: (day - timedelta(day.weekday())).isoformat(),
    "month": lambda day: day.isoformat()[:7],
}


@dataclass
class Selection:
    store: Store
    rows: dict[int, Summary]  # those that were active within the window
    projects: ProjectNames
    pricing: Pricing
    since: int
    until: int
    notes: list[str] = field(default_factory=list)  # how the answer is to be read
    found: int = 0  # sessions, before any limit

    def sessions(self, search: str, sort: Order, limit: int | None = None) -> list[SessionRow]:
        """Latest or largest first."""
        rows, wanted = self.rows, Search(search) if search.strip() else None
        matches = [id for id, text in self._texts(rows) if wanted.finds(rows[id], text)] if wanted else rows
        sizes: dict[Order, Callable[[int], int]] = {
            "start": lambda id: 0,
            "cost": lambda id: sum(it.picodollars or 0 for it in self._tallies(id)),
            "time": lambda id: rows[id].end - rows[id].start,
            "failures": lambda id: rows[id].failures,
        }
        ids = sorted(matches, key=lambda id: (sizes[sort](id), rows[id].start, rows[id].id), reverse=True)
        self.found = len(ids)
        if not wanted:
            return [self._session(id, "") for id in ids[:limit]]
        return [self._session(id, wanted.best_line(rows[id], text)) for id, text in self._texts(ids[:limit])]

    def usage(self, by: Grouping) -> list[UsageRow]:
        """Periods in order, and anything else dearest first."""
        groups: defaultdict[str, list[Tally]] = defaultdict(list)
        sessions: defaultdict[str, set[int]] = defaultdict(set)
        key_of = self._key_of(by)
        for id, session in self.rows.items():
            for tally in self._tallies(id):
                groups[key := key_of(session, tally)].append(tally)
                sessions[key].add(id)
        rows = [_sum(groups[key], key, len(sessions[key])) for key in sorted(groups)]
        return (
            rows if by in _PERIODS else sorted(rows, key=lambda it: (-(it.cost_usd or 0), -it.input_tokens))
        )

    def _key_of(self, by: Grouping) -> Callable[[Summary, Tally], str]:
        if by in _PERIODS:
            period = cache(lambda quarter: _PERIODS[by](date.fromtimestamp(quarter * 900)))
            return lambda session, tally: period(tally.quarter)
        if by == "project":
            return lambda session, tally: self.projects.name_of(session)
        get = attrgetter("id" if by == "session" else by)
        if by in ("agent", "session"):
            return lambda session, tally: get(session)
        return lambda session, tally: get(tally)

    def _tallies(self, id: int) -> list[Tally]:
        """A response counts at its own end."""
        row = self.rows[id]
        if self.since <= row.start and row.end < self.until:
            return row.tallies
        (charges,) = self.store.each("charges", [id], list[Charge])
        return self.pricing.tallies(charges, self.since, self.until)

    def _texts(self, ids: Collection[int]) -> Iterable[tuple[int, str]]:
        return zip(ids, self.store.each("texts", ids, str), strict=True)

    def _session(self, id: int, match: str) -> SessionRow:
        session, tallies = self.rows[id], self._tallies(id)
        usage, models = _sum(tallies), Counter[str]()
        for tally in tallies:
            if tally.model:
                models[tally.model] += tally.picodollars or 0
        return SessionRow(
            id=session.id,
            agent=session.agent,
            title=session.title,
            project=self.projects.name_of(session),
            branch=session.branch,
            start=moment(session.start),
            end=moment(session.end),
            cost_usd=usage.cost_usd,
            is_lower_bound=usage.is_lower_bound,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            turns=session.turns,
            tool_calls=session.tool_calls,
            failures=session.failures,
            trace_id=session.trace_id.hex(),
            paths=list(map(os.fsdecode, session.paths)),
            kept=session.kept,
            match=match,
            likely_cost_usd=usage.likely_cost_usd,
            folder=session.folder or session.checkout,
            models=[model for model, _ in models.most_common()],
            outcome=session.outcome,
            resume=_resume(session),
            lines_added=session.lines_added,
            lines_removed=session.lines_removed,
        )


def _resume(session: Summary) -> str | None:
    is_possible = session.resume and not session.kept and not session.id.startswith("-")
    return session.resume.replace("{}", shlex.quote(session.id)) if is_possible else None


def _sum(tallies: Iterable[Tally], key: str = "", sessions: int = 1) -> UsageRow:
    row, picodollars, estimated = UsageRow(key=key, sessions=sessions), None, 0
    for it in tallies:
        row.input_tokens += it.input
        row.output_tokens += it.output
        row.cache_read_tokens += it.cache_read
        row.cache_write_tokens += it.cache_write
        row.model_calls += it.calls
        row.is_lower_bound |= it.is_lower_bound
        if it.picodollars is not None:
            picodollars = (picodollars or 0) + it.picodollars
            estimated += it.estimated
    if picodollars is not None:
        row.cost_usd = picodollars / 1e12
        row.likely_cost_usd = (picodollars + estimated) / 1e12 if estimated else None
    return row

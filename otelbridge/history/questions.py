"""The three questions, over the sessions that a command has chosen."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cache
from typing import Any, Literal

from otelbridge.history.answers import BlameRow, SessionRow, UsageRow
from otelbridge.history.projects import ProjectNames
from otelbridge.history.rows import END_OF_PROMPTS, Call, Charge, Effect, Summary
from otelbridge.history.store import Store
from otelbridge.history.targets import Target, fold

Grouping = Literal["day", "week", "month", "project", "branch", "model", "agent", "session"]
Order = Literal["start", "cost", "time", "failures"]

_QUARTER_HOUR = 900 * 10**9  # every time zone's midnight falls on one
_EPOCH = datetime.fromtimestamp(0, UTC)
_MATCH_LENGTH, _BEFORE_MATCH = 160, 8  # a narrow column still shows the word
_ORDERS: dict[Order, Callable[[SessionRow], Any]] = {
    "start": lambda row: row.start,
    "cost": lambda row: row.cost_usd or 0,
    "time": lambda row: row.end - row.start,
    "failures": lambda row: row.failures,
}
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
    since: int
    until: int

    def sessions(self, search: str, sort: Order) -> list[SessionRow]:
        """Latest or largest first."""
        matches = self._search(search) if search.strip() else dict.fromkeys(self.rows, "")
        found = [self._session(self.rows[id], charges, matches[id]) for id, charges in self._charges(matches)]
        found.sort(key=lambda row: (row.start, row.id), reverse=True)
        return sorted(found, key=_ORDERS[sort], reverse=True)

    def usage(self, by: Grouping) -> list[UsageRow]:
        """Periods in order, and anything else dearest first."""
        groups: defaultdict[str, _Sum] = defaultdict(_Sum)
        period = cache(lambda quarter: _PERIODS[by](date.fromtimestamp(quarter * 900)))
        for id, charges in self._charges(self.rows):
            session, shares = self.rows[id], defaultdict[str, list[Charge]](list)
            if by in _PERIODS:
                for charge in charges:
                    shares[period(charge.time // _QUARTER_HOUR)].append(charge)
            elif by in ("model", "branch"):
                for charge in charges:
                    shares[getattr(charge, by)].append(charge)
            elif charges:
                names = {"agent": session.agent, "session": session.id}
                shares[names[by] if by in names else self.projects.name_of(session)] = charges
            for key, share in shares.items():
                groups[key].add(share, is_mended=sum(charge.incomplete for charge in charges) <= 0)
        rows = [groups[key].row(key) for key in sorted(groups)]
        return (
            rows if by in _PERIODS else sorted(rows, key=lambda it: (-(it.cost_usd or 0), -it.input_tokens))
        )

    def blame(self, text: str) -> list[BlameRow]:
        """In order of time."""
        target = Target(text, self.projects)
        clues = target.clues
        texts = zip(self.rows, map(fold, self.store.each("texts", self.rows, str)), strict=True)
        ids = [id for id, text in texts if any(clue in text.partition(END_OF_PROMPTS)[2] for clue in clues)]
        here, elsewhere = list[BlameRow](), list[BlameRow]()
        for id, calls in zip(ids, self.store.each("calls", ids, list[Call]), strict=True):
            session = self.rows[id]
            for call, effect in ((it, effect) for it in calls for effect in it.effects):
                if self.since <= effect.time < self.until and any(
                    clue in fold(effect.target) for clue in clues
                ):
                    if target.is_touched(effect, session):
                        here.append(self._blamed(session, call, effect))
                    elif target.ending and target.ends(effect, session):
                        elsewhere.append(self._blamed(session, call, effect))
        names_a_file = any(
            row.action in ("read", "written", "deleted") and not row.is_pattern for row in here
        )
        return sorted(here if names_a_file else here + elsewhere, key=lambda row: (row.time, row.session_id))

    def _charges(self, ids: Iterable[int]) -> Iterator[tuple[int, list[Charge]]]:
        """A response counts at its own end."""
        for id, charges in zip(ids, self.store.each("charges", ids, list[Charge]), strict=True):
            row = self.rows[id]
            is_inside = self.since <= row.start and row.end < self.until
            yield id, charges if is_inside else [it for it in charges if self.since <= it.time < self.until]

    def _search(self, search: str) -> dict[int, str]:
        """Sessions that hold every word and every quoted phrase, each with its best line."""
        terms = [fold(phrase or word) for phrase, word in re.findall(r'"([^"]+)"|(\S+)', search)]
        matches = {}
        for (id, row), text in zip(self.rows.items(), self.store.each("texts", self.rows, str), strict=True):
            whole = f"{row.title}\n{text}\n{row.branch}\n{row.checkout}"
            folded = fold(whole)
            if all(term in folded for term in terms):
                matches[id] = _best_line(whole.replace(END_OF_PROMPTS, "\n"), folded, terms)
        return matches

    def _session(self, session: Summary, charges: list[Charge], match: str) -> SessionRow:
        usage = _Sum().add(charges, is_mended=False).row("")
        return SessionRow(
            id=session.id,
            agent=session.agent,
            title=session.title,
            project=self.projects.name_of(session),
            branch=session.branch,
            start=_moment(session.start),
            end=_moment(session.end),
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
        )

    def _blamed(self, session: Summary, call: Call, effect: Effect) -> BlameRow:
        return BlameRow(
            time=_moment(effect.time),
            session_id=session.id,
            span_id=call.span_id.hex(),
            action=effect.action,
            target=effect.target,
            evidence=effect.evidence,
            command=call.command or None,
            tool=call.tool,
            is_pattern=effect.is_pattern,
            agent=session.agent,
            project=self.projects.name_of(session),
            title=session.title,
            trace_id=session.trace_id.hex(),
            kept=session.kept,
        )


class _Sum:
    def __init__(self) -> None:
        self._row = UsageRow(key="")
        self._picodollars: int | None = None  # whole numbers add up to the same in any order

    def add(self, charges: Sequence[Charge], *, is_mended: bool) -> _Sum:
        """One session's share. `is_mended` says that the agent's own total has made up for all its gaps."""
        row, incomplete = self._row, 0
        for charge in charges:
            row.input_tokens += charge.input
            row.output_tokens += charge.output
            row.cache_read_tokens += charge.cache_read
            row.cache_write_tokens += charge.cache_write
            row.model_calls += charge.is_call
            incomplete += charge.incomplete
            if charge.picodollars is not None:
                self._picodollars = (self._picodollars or 0) + charge.picodollars
            elif charge.input or charge.output:
                row.is_lower_bound = True
        row.sessions += 1
        row.is_lower_bound |= incomplete > 0 and not is_mended
        return self

    def row(self, key: str) -> UsageRow:
        self._row.key = key
        self._row.cost_usd = None if self._picodollars is None else self._picodollars / 1e12
        return self._row


def _best_line(text: str, folded: str, terms: list[str]) -> str:
    lines = zip(text.split("\n"), folded.replace(END_OF_PROMPTS, "\n").split("\n"), strict=True)
    line, plain = max(lines, key=lambda pair: sum(term in pair[1] for term in terms))
    start = max(min((plain.find(term) for term in terms if term in plain), default=0) - _BEFORE_MATCH, 0)
    return "…" * bool(start) + line[start : start + _MATCH_LENGTH].strip()


def _moment(nanoseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=nanoseconds // 1000)
